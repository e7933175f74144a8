// Each way to sign in. The first argument picks one.

import assert from "node:assert/strict";
import { addApp, audit, code, joinBy, PASSWORD, press, Stage, sees, signIn } from "./stage.js";

/**
 * @param {import("./stage.js").Page} page
 * @param {string} given
 */
async function confirm(page, given) {
  await page.getByLabel("Code").fill(given);
  await press(page, "Confirm");
}

/** @type {Record<string, (stage: Stage) => Promise<void>>} */
const ways = {
  async codes(stage) {
    stage.run("user add kid --role child");
    await stage.serve();
    const page = await stage.join("kid");
    const key = await addApp(page);
    await sees(page, "Passkeys cannot work at a bare IP address");
    await press(page, "Make new codes");
    const recovery = await page.locator("#codes li").first().innerText();
    await page.goto("/more");
    await press(page.getByRole("main"), "Sign out");
    await sees(page, "Locked out?");
    await signIn(page, "Kid");
    await sees(page, "Hello, kid");

    for (const [given, factor] of [[code(key, "now + 30 seconds"), "authenticator app"], [recovery, "recovery code"]]) {
      for (const first of [true, false]) {
        await page.context().clearCookies();
        await signIn(page, "kid");
        await confirm(page, given);
        await sees(page, first ? "Hello, kid" : "That code is wrong, or has been used");
        if (first) await page.goto("/account").then(() => sees(page, `password and ${factor}`));
      }
    }
    await audit(page);
    assert.ok(["db", "db-wal"].every((file) => !stage.read(`home/hearthgate.${file}`).includes(PASSWORD)));
    assert.ok(![stage.run("log export"), stage.logged].some((text) => text.includes(key)));
  },

  async passkey(stage) {
    await stage.serve();
    stage.url = stage.url.replace("127.0.0.1", "localhost");
    const page = await stage.join("owner");
    await page.goto("/people");
    await sees(page, "Administration needs two factors");
    const devtools = await page.context().newCDPSession(page);
    await devtools.send("WebAuthn.enable");
    const { authenticatorId } = await devtools.send("WebAuthn.addVirtualAuthenticator", {
      options: { protocol: "ctap2", transport: "internal", hasResidentKey: true, hasUserVerification: true, isUserVerified: true },
    });
    await press(page, "Add a passkey or an authenticator app");
    await press(page, "Add a passkey");
    await sees(page, "A passkey was added");

    await page.context().clearCookies();
    await signIn(page, "owner");
    await press(page, "Use a passkey");
    await sees(page, "Hello, owner");

    await page.context().clearCookies();
    await page.goto("/");
    await press(page, "Sign in with a passkey");
    await press(page, "Approvals");
    await sees(page, "It used a passkey, and was let in");

    await page.context().clearCookies();
    await devtools.send("WebAuthn.setUserVerified", { authenticatorId, isUserVerified: false });
    await page.goto("/");
    await press(page, "Sign in with a passkey");
    await sees(page, "The passkey was not");
    const factors = stage.entries().filter((entry) => entry.event === "signedIn").map((entry) => entry.factors);
    assert.deepEqual(factors, [["password"], ["password", "passkey"], ["passkey"]]);
  },

  async approval(stage) {
    const name = "<img/src=x>&amp;";
    await stage.serve();
    const owner = await stage.join("owner");
    await addApp(owner);
    await owner.goto("/people");
    await owner.getByLabel("Name").fill(name);
    await press(owner, "Make an invitation");
    await sees(owner, `An invitation for ${name}`);
    const resident = await joinBy(await stage.phone(), await owner.locator("#link").innerText());

    await resident.context().clearCookies();
    await signIn(resident, name);
    const request = await resident.locator("#request").innerText();
    await audit(resident);
    await sees(owner, "An unusual sign-in as");
    await press(owner, /^Approvals/);
    await sees(owner, request);
    await press(owner, "Approve");
    await sees(resident, `Hello, ${name}`);

    await owner.goto(`/people/person?${new URLSearchParams({ name })}`);
    await press(owner.getByRole("listitem").filter({ hasText: "password and approval" }), "End");
    await sees(resident, "Locked out?");
  },

  async tls(stage) {
    stage.settings((text) => text.replace("[http]", "[http]\nalways_tls = true"));
    await stage.serve();
    stage.url = stage.url.replace("127.0.0.1", "localhost");
    const cookies = await (await stage.join("owner")).context().cookies();
    assert.equal(cookies.length, 2);
    for (const { name, secure, httpOnly } of cookies) assert.ok(name.startsWith("__Host-") && secure && httpOnly, name);
  },
};

await Stage.play((stage) => {
  stage.run("init");
  return ways[process.argv[2]](stage);
});
