// From an empty folder to a lamp that is switched, and a receipt for that. Only the keyboard is used.

import assert from "node:assert/strict";
import { join } from "node:path";
import { audit, code, PASSWORD, Stage, sees, tabTo } from "./stage.js";

await Stage.play(async (stage) => {
  stage.run("init");
  await stage.broker();
  const lamp = { friendly_name: "Porch", ieee_address: "0x00124b0000000001", definition: { exposes: [{ type: "light" }] } };
  stage.report("zigbee2mqtt/bridge/devices", JSON.stringify([lamp]));
  stage.report("zigbee2mqtt/Porch", '{"state":"OFF","brightness":127}');
  const heard = await stage.listen();
  const link = await (await stage.serve())(/\/join\/\S+/);

  const page = await stage.phone();
  /** @type {(role: "button" | "link" | "switch", name: string | RegExp, key?: string) => Promise<void>} */
  const use = async (role, name, key = "Enter") => {
    await tabTo(page, page.getByRole(role, { name, exact: true }).first());
    await page.keyboard.press(key);
  };
  /** @type {(label: string, text: string) => Promise<void>} */
  const type = async (label, text) => {
    await tabTo(page, page.getByLabel(label).first());
    await page.keyboard.press("Control+A");
    await page.keyboard.type(text);
  };

  await page.goto(link);
  await audit(page);
  await type("Name", "Ada");
  await type("New password", `${PASSWORD}\n`);
  await sees(page, "No devices yet");
  await use("link", "Add a passkey or an authenticator app");
  await use("button", "Add an authenticator app");
  await type("The code that the app shows", `${code(await page.locator("#key").innerText())}\n`);
  await sees(page, "An authenticator app was added");

  await use("link", "My devices");
  await use("link", "Add devices");
  await use("link", "Look for new devices");
  await type("Name", "Porch light\n");
  await sees(page, "Porch light was added");
  await use("link", "Devices");
  await use("link", /^Porch light/);
  await type("Room", "Outside\n");
  await sees(page, "Saved.");

  await use("link", "My devices");
  await sees(page, "Off · Outside");
  await use("switch", "Porch light", "Space");
  await heard(/^zigbee2mqtt\/\S+\/set .*"ON"/);
  stage.report("zigbee2mqtt/Porch", '{"state":"ON"}');
  await sees(page, "On · Outside");
  await sees(page, "50%");
  assert.equal(await page.evaluate(() => document.activeElement?.ariaChecked), "true", "the focus outlasts an update");
  await page.keyboard.press("Tab");
  await page.keyboard.press("End");
  await heard(/^zigbee2mqtt\/\S+\/set .*brightness/);

  await use("link", "Activity");
  await use("link", /^Ada turned on Porch light/);
  await tabTo(page, page.locator(".rule summary"));
  await page.keyboard.press("Enter");
  await sees(page, 'permit (principal in Role::"owner", action, resource);');
  await page.goto("/activity?outcome=allow&device=Porch+light");
  await page.getByRole("link", { name: /^Ada turned on Porch light/ }).last().press("Enter");
  await sees(page, "Porch light reported back");
  const [download] = await Promise.all([page.waitForEvent("download"), use("link", "Download the receipt")]);
  const receipt = join(stage.folder, "receipt");
  await download.saveAs(receipt);
  assert.match(stage.run(["verify", "--key", stage.run("log key"), receipt]), /Ada switchOn Porch light/);
});
