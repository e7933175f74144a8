// A guest pass is made, used, exceeded, and ends.

import assert from "node:assert/strict";
import { addApp, audit, press, Stage, sees } from "./stage.js";

/** Long enough for a slow machine to get through the steps that need the pass. */
const SECONDS = 40;

await Stage.play(async (stage) => {
  stage.run("init --time-zone UTC");
  stage.run("device add wallbox --kind charger --rated-w 11000 --dialect evcc --topic loadpoints/1 --option phases=1");
  stage.run("device add lamp --kind light --dialect tasmota --topic lamp");
  stage.run("device add door --kind lock --dialect zigbee2mqtt --topic door");
  await stage.broker();
  const heard = await stage.listen();
  await stage.serve();
  const [owner, guest] = [await stage.join("owner"), await stage.phone()];
  await addApp(owner);

  await owner.goto("/people");
  await press(owner, "Give a guest pass");
  await owner.getByLabel("Who is it for?").fill("Noor");
  await owner.getByText("Limit the power or the hours").click();
  await owner.getByLabel("Most power").fill("3.7");
  await press(owner, "Make the pass");
  await sees(owner, "Pick at least one device");
  await owner.getByLabel("wallbox").check();
  await owner.getByLabel("Until").fill(new Date(Date.now() + SECONDS * 1000).toISOString().slice(0, 19).replace(/:00$/, ""));
  await press(owner, "Make the pass");
  await owner.getByRole("img", { name: "The link, as a QR code" }).waitFor();
  const link = await owner.locator("#link").innerText();

  await guest.goto(link);
  await press(guest, "Open my devices");
  await sees(guest, "wallbox · up to 3.7 kW");
  assert.deepEqual(await guest.locator(".tile h2").allInnerTexts(), ["wallbox"]);
  await guest.getByRole("slider", { name: "Power" }).fill("2300");
  await heard(/^evcc\/loadpoints\/1\/maxCurrent\/set 10$/);
  await sees(guest, "You set wallbox to 2.3 kW");
  await guest.getByRole("slider", { name: "Power" }).fill("6900");
  await sees(guest, "Not allowed. The pass allows up to 3.7 kW.");
  await audit(guest);
  await audit(owner);

  await guest.getByText("Your session or your access has ended").waitFor({ timeout: (SECONDS + 30) * 1000 });
  await guest.goto(link);
  await sees(guest, "This pass has ended");
  const asked = stage.entries().filter((entry) => entry.request?.action.name === "setPower");
  assert.deepEqual(
    asked.map((entry) => [entry.request.context.powerW, entry.outcome]),
    [[2300, "allow"], [6900, "deny"]],
  );
});
