// Follows the links to every kind of page, in a full home and in an empty one. Each page gets axe-core at two widths,
// light and dark, and must let a keyboard reach all of its controls. With SCREENSHOTS set to a folder, they are saved there.

import assert from "node:assert/strict";
import { join } from "node:path";
import { addApp, audit, DESKTOP, PHONE, press, Stage, sees } from "./stage.js";

/**
 * @param {import("./stage.js").Page} page
 * @param {string} home
 */
async function tour(page, home) {
  /** One address for each kind of page. It grows while it is walked. */
  const kinds = new Map([["/", "/"]]);
  for (const [kind, address] of kinds) {
    await page.goto(address);
    const links = await page.locator("a[href^='/']:not([download], [href^='/log/'])").all();
    for (const href of await Promise.all(links.map((link) => link.getAttribute("href")))) {
      const found = (href ?? "").replace(/\?.*/, "").replace(/\d+/, "N");
      if (href && !kinds.has(found)) kinds.set(found, href);
    }
    // Contrast depends on the scheme and layout on the width, so two runs cover both; a picture is of all four.
    for (const [width, viewport] of Object.entries({ desktop: DESKTOP, phone: PHONE })) {
      for (const colorScheme of /** @type {const} */ (["light", "dark"])) {
        await page.setViewportSize(viewport);
        await page.emulateMedia({ colorScheme, reducedMotion: "reduce" });
        if ((width === "phone") === (colorScheme === "dark")) await audit(page);
        const name = `${home}${kind.replaceAll("/", "-")}-${width}-${colorScheme}.png`;
        if (process.env.SCREENSHOTS) await page.screenshot({ path: join(process.env.SCREENSHOTS, name), fullPage: true });
      }
    }
    await everyControlTakesTheFocus(page);
  }
  return [...kinds.keys()];
}

/** @param {import("./stage.js").Page} page */
async function everyControlTakesTheFocus(page) {
  const unreached = await page.evaluateHandle(() => {
    const all = [...document.querySelectorAll("a, button, input, select, textarea, summary")];
    const left = new Set(all.filter((control) => control.checkVisibility()));
    document.addEventListener("focusin", ({ target }) => {
      const framed = [target, target instanceof Element && target.closest(".editor")];
      const marked = framed.some((it) => it instanceof Element && getComputedStyle(it).outlineStyle !== "none");
      if (marked) left.delete(/** @type {Element} */ (target));
    });
    return left;
  });
  const left = () => unreached.evaluate((all) => [...all].filter((it) => it.isConnected).map((it) => it.outerHTML));
  // A date takes several presses, and a live page may gain a row meanwhile.
  for (let round = 0; round < 4 && (await left()).length > 0; round++) {
    for (let presses = (await left()).length + 10; presses > 0; presses--) await page.keyboard.press("Tab");
  }
  assert.deepEqual(await left(), [], page.url());
}

await Stage.play(async (stage) => {
  const link = await stage.demo();
  const page = await stage.phone();
  await page.goto(link);
  const seen = await tour(page, "owner");
  for (const deep of ["/activity/N", "/people/person", "/people/grid", "/devices/device", "/devices/found", "/rules/edit"]) {
    assert.ok(seen.includes(deep), `${deep} is not among ${seen}`);
  }
  for (const [role, devices] of Object.entries({ Child: 4, Guest: 4, Aggregator: 4 })) {
    await press(page, role);
    await page.getByRole("button", { name: role, pressed: true }).waitFor();
    // While the grid dims large loads, the aggregator has the heat pump too.
    assert.equal(await page.locator(".tile:not([data-key='Heat pump'])").count(), devices, role);
    await audit(page);
  }
  await press(page, "Child");
  await page.getByRole("switch", { name: "Desk lamp" }).click();
  await sees(page, /You turned (on|off) Desk lamp/);
  assert.deepEqual((await tour(page, "child")).sort(), ["/", "/account", "/activity", "/activity/N", "/approvals", "/more"]);
});

await Stage.play(async (stage) => {
  stage.run("init");
  await stage.serve();
  const page = await stage.phone();
  await page.goto("/");
  await audit(page);
  const owner = await stage.join("owner");
  await addApp(owner);
  await tour(owner, "empty");
});
