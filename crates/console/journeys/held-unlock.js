// An agent asks to unlock the door, and a resident approves that with a fresh code.

import assert from "node:assert/strict";
import { addApp, audit, code, press, Stage, sees, signIn } from "./stage.js";

await Stage.play(async (stage) => {
  stage.run("init");
  stage.run("user add Sam --role resident");
  stage.run("device add door --kind lock --dialect zigbee2mqtt --topic door");
  await stage.broker();
  const heard = await stage.listen();
  await stage.serve();

  const owner = await stage.join("owner");
  await addApp(owner);
  await owner.goto("/people/agent");
  await owner.getByLabel("The agent’s name").fill("Assistant");
  await owner.getByLabel("door").check();
  await press(owner, "Make the token");
  const headers = { authorization: `Bearer ${await owner.locator("#token").innerText()}`, "content-type": "application/json" };
  const unlock = async () => {
    const body = JSON.stringify({ device: "door", action: "unlock" });
    const ending = await (await fetch(`${stage.url}/commands`, { method: "POST", headers, body })).json();
    assert.equal(ending.outcome, "held");
    return ending.record;
  };

  const resident = await stage.join("Sam");
  const key = await addApp(resident);
  await resident.goto("/more");
  await press(resident.getByRole("main"), "Sign out");
  await signIn(resident, "Sam");
  await press(resident, "Approvals");
  await sees(resident, "Nothing is waiting");
  await unlock();
  await sees(resident, "Assistant asks to unlock door");
  await press(resident, "Refuse");
  await sees(resident, "The request was turned down");

  const record = await unlock();
  await resident.getByLabel("Code").fill("000000");
  await audit(resident);
  await press(resident, "Approve");
  await sees(resident, "That code is wrong");
  assert.ok(!stage.entries().some((entry) => entry.request?.action.name === "unlock" && entry.decision));
  await resident.getByLabel("Code").fill(code(key, "now + 30 seconds"));
  await press(resident, "Approve");
  await sees(resident, "Approved, and carried out");
  await heard(/^zigbee2mqtt\/door\/set .*"UNLOCK"/);
  stage.report("zigbee2mqtt/door", '{"state":"UNLOCK"}');

  await owner.goto(`/activity/${record}`);
  for (const step of ["Agent needs approval", "was approved", "Assistant unlocked door", "door reported back", /^Unlocked$/]) {
    await sees(owner, step);
  }
  await audit(owner);
});
