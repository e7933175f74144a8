// The real gateway on a temporary home, and a real Chromium. `HEARTHGATE` names the program.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import axe from "axe-core";
import { chromium } from "playwright-core";

/** @typedef {import("playwright-core").Page} Page */

export const PASSWORD = "kettle lantern river oak";
export const PHONE = { width: 390, height: 844 };
export const DESKTOP = { width: 1280, height: 860 };
const PROGRAM = process.env.HEARTHGATE ?? "hearthgate";

export class Stage {
  folder = mkdtempSync(join(tmpdir(), "hearthgate-journey-"));
  /** The address of the console. */
  url = "";
  /** The port of the broker, if there is one. */
  brokerPort = "";
  /** What the programs have written to standard error. */
  logged = "";
  /** @type {import("node:child_process").ChildProcess[]} */
  #children = [];
  /** @type {import("playwright-core").Browser | undefined} */
  #browser;
  /** @type {string[]} What scripts threw, what the content security policy blocked, and what was asked of other hosts. */
  #faults = [];

  /**
   * Plays a journey, and then ends all that it started.
   * @param {(stage: Stage) => Promise<void>} journey
   */
  static async play(journey) {
    const stage = new Stage();
    try {
      await journey(stage);
      assert.deepEqual(stage.#faults, []);
    } finally {
      await stage.#browser?.close();
      await Promise.all(stage.#children.filter((child) => child.kill()).map((child) => once(child, "exit")));
      rmSync(stage.folder, { recursive: true });
    }
  }

  /**
   * The output of a command that must succeed.
   * @param {string | string[]} words A string is split at its spaces.
   */
  run(words) {
    const all = ["--dir", join(this.folder, "home"), ...(Array.isArray(words) ? words : words.split(" "))];
    return execFileSync(PROGRAM, all, { encoding: "utf8", stdio: "pipe" }).trim();
  }

  /** @returns {Record<string, any>[]} */
  entries() {
    return this.run("log export").split("\n").map((line) => JSON.parse(line));
  }

  /** @param {string} name */
  read(name) {
    return readFileSync(join(this.folder, name), "utf8");
  }

  /** @param {(text: string) => string} change */
  settings(change) {
    writeFileSync(join(this.folder, "home/hearthgate.toml"), change(this.read("home/hearthgate.toml")));
  }

  /**
   * Starts a program, and gives a function that waits for its next line that fits a pattern.
   * @param {string} program
   * @param {string[]} words
   * @param {"stdout" | "stderr"} [stream]
   */
  start(program, words, stream = "stdout") {
    const env = { ...process.env, TMPDIR: this.folder, HEARTHGATE_DIR: join(this.folder, "home") };
    const child = spawn(program, words, { env, stdio: ["ignore", "pipe", "pipe"] });
    child.stderr.on("data", (text) => {
      this.logged += text;
    });
    this.#children.push(child);
    const lines = createInterface(child[stream])[Symbol.asyncIterator]();
    return async (/** @type {RegExp} */ pattern) => {
      const late = setTimeout(() => child.kill(), 120_000).unref();
      for (let line = await lines.next(); !line.done; line = await lines.next()) {
        const found = pattern.exec(line.value)?.[0];
        if (found) {
          clearTimeout(late);
          return found;
        }
      }
      assert.fail(`${program} never printed ${pattern}\n${this.logged}`);
    };
  }

  /** Starts Mosquitto on loopback. */
  async broker() {
    const probe = createServer().listen(0, "127.0.0.1");
    await once(probe, "listening");
    this.brokerPort = String(/** @type {import("node:net").AddressInfo} */ (probe.address()).port);
    await once(probe.close(), "close");
    await this.start("mosquitto", ["-p", this.brokerPort], "stderr")(/running/);
  }

  /**
   * Publishes a device's state, retained.
   * @param {string} topic
   * @param {string} payload
   */
  report(topic, payload) {
    execFileSync("mosquitto_pub", ["-h", "127.0.0.1", "-p", this.brokerPort, "-r", "-t", topic, "-m", payload]);
  }

  /** Listens at the broker as the devices would, and gives a function that waits for a message. */
  async listen() {
    this.report("ready", "yes");
    const heard = this.start("mosquitto_sub", ["-h", "127.0.0.1", "-p", this.brokerPort, "-v", "-t", "#"]);
    await heard(/^ready/);
    return heard;
  }

  /** Serves the home, and gives a function that waits for what the gateway prints. */
  async serve() {
    const upstream = this.brokerPort ? ["--mqtt-upstream", `127.0.0.1:${this.brokerPort}`] : [];
    const printed = this.start(PROGRAM, ["serve", "--listen", "127.0.0.1:0", ...upstream]);
    this.url = await printed(/https?:\S+/);
    return printed;
  }

  /** Starts the demo, and gives its link. */
  async demo() {
    const link = await this.start(PROGRAM, ["demo"])(/http:\S+\/demo\/\S+/);
    this.url = new URL(link).origin;
    return link;
  }

  /**
   * A phone with an empty profile.
   * @param {import("playwright-core").BrowserContextOptions} [options]
   */
  async phone(options) {
    const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
    this.#browser ??= await chromium.launch({ executablePath, args: ["--disable-quic"] });
    const context = await this.#browser.newContext({ viewport: PHONE, baseURL: this.url, ...options });
    context.setDefaultTimeout(Number(process.env.PATIENCE_MS ?? 60_000));
    const page = await context.newPage();
    page.on("pageerror", (error) => this.#faults.push(error.message));
    page.on("dialog", (dialog) => this.#faults.push(`a script opened ${dialog.message()}`));
    page.on("console", (line) => line.text().includes("Content Security Policy") && this.#faults.push(line.text()));
    page.on("request", (it) => new URL(it.url()).port !== new URL(this.url).port && this.#faults.push(it.url()));
    return page;
  }

  /**
   * Invites a registered user, who makes an account on a new phone.
   * @param {string} user
   */
  async join(user) {
    return joinBy(await this.phone({ ignoreHTTPSErrors: true }), this.run(["account", "invite", user, "--url", this.url]));
  }
}

/**
 * @param {Page} page
 * @param {string} link
 */
export async function joinBy(page, link) {
  await page.goto(link);
  await page.getByLabel("New password").fill(PASSWORD);
  await press(page, "Create account");
  await sees(page, "Hello,");
  return page;
}

/**
 * @param {Page} page
 * @param {string} name
 */
export async function signIn(page, name) {
  await page.goto("/signin");
  await page.getByLabel("Name").fill(name);
  await page.getByLabel("Password").fill(PASSWORD);
  await press(page, "Sign in");
}

/**
 * Adds an authenticator app, and gives its key.
 * @param {Page} page
 */
export async function addApp(page) {
  await page.goto("/account");
  await press(page, "Add an authenticator app");
  const key = await page.locator("#key").innerText();
  await page.getByLabel("The code that the app shows").fill(code(key));
  await press(page, "Add the app");
  await sees(page, "An authenticator app was added");
  return key;
}

/**
 * @param {string} key
 * @param {string} [when]
 */
export function code(key, when = "now") {
  return execFileSync("oathtool", ["--totp", "--base32", "--now", when, key], { encoding: "utf8" }).trim();
}

/**
 * Clicks the button or the link with this name.
 * @param {Page | import("playwright-core").Locator} place
 * @param {string | RegExp} name
 */
export function press(place, name) {
  return place.getByRole("button", { name, exact: true }).or(place.getByRole("link", { name, exact: true })).first().click();
}

/**
 * Waits until this text shows.
 * @param {Page | import("playwright-core").Locator} place
 * @param {string | RegExp} text
 */
export function sees(place, text) {
  return place.getByText(text).filter({ visible: true }).first().waitFor();
}

/**
 * Presses Tab until the focus is on `target`. It fails if a keyboard cannot get there.
 * @param {Page} page
 * @param {import("playwright-core").Locator} target
 */
export async function tabTo(page, target) {
  for (let presses = 0; !(await target.evaluate((element) => element === document.activeElement)); presses++) {
    assert.ok(presses < 150, `Tab does not reach ${target}`);
    await page.keyboard.press("Tab");
  }
}

/**
 * Fails if axe-core finds a serious fault, or if the page is wider than the screen.
 * @param {Page} page
 */
export async function audit(page) {
  await page.evaluate(axe.source);
  /** @type {import("axe-core").AxeResults} */
  const { violations } = await page.evaluate("axe.run({ resultTypes: ['violations'] })");
  const serious = violations.filter((fault) => fault.impact === "serious" || fault.impact === "critical");
  const told = serious.map((fault) => `${fault.id}: ${fault.nodes[0].html} ${fault.nodes[0].failureSummary}`);
  assert.deepEqual(told, [], `${page.url()}: ${told}`);
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${page.url()} is too wide`);
}
