// A rule is edited with a fault, mended, previewed, applied and rolled back.

import assert from "node:assert/strict";
import { audit, DESKTOP, press, Stage, sees } from "./stage.js";

await Stage.play(async (stage) => {
  const link = await stage.demo();
  const page = await stage.phone({ viewport: DESKTOP });
  const mayDim = async (/** @type {string} */ answer) => {
    await page.goto("/rules/try");
    await page.getByLabel("Person").fill("Mia");
    await page.getByLabel("Device").fill("Desk lamp");
    await page.getByLabel("Wants to").selectOption("setLevel");
    await page.getByLabel("Value").fill("40");
    await press(page, "Try it");
    await sees(page, answer);
  };
  await page.goto(link);
  await mayDim("Mia may set Desk lamp to 40%");

  await press(page, "Edit");
  const editor = page.getByLabel("ours.cedar");
  const before = await editor.inputValue();
  const rule = '@reason("Lights out")\nforbid (principal in Role::"child", action, resource is Device)\nwhen { resource.kind == "light" };\n';
  await editor.fill(rule.replace("kind", "knid") + before);
  await sees(page, "Line 3 of ours.cedar");
  assert.deepEqual(await page.locator(".editor mark").allInnerTexts(), ["3"]);
  await audit(page);

  await editor.fill(`forbid (principal, action == Action::"signIn", resource);\n${before}`);
  await press(page, "Preview the change");
  await press(page, "Apply these rules");
  await sees(page, "these rules would shut you out");

  await editor.fill(rule + before);
  await sees(page, "No faults");
  await press(page, "Preview the change");
  await sees(page, /^[1-9]\d* of the latest .* would have ended differently/);
  await sees(page.getByRole("listitem").filter({ hasText: "Mia asking to set Desk lamp" }), "Refused");
  await audit(page);
  await press(page, "Apply these rules");
  await sees(page, "The rules are in force, as version 3");
  await mayDim("Lights out");

  await press(page, "History");
  await press(page.getByRole("listitem").filter({ hasText: "Version 2" }), "Roll back");
  await sees(page, "Version 4, back to version 2");
  await sees(page.getByRole("listitem").first(), "Alex");
  await mayDim("Mia may set Desk lamp to 40%");
  await press(page, "Edit");
  assert.equal(await editor.inputValue(), before);
});
