// What the pages cannot do without script: passkeys, staying up to date, and controls that do not reload the page.

const POLL_MS = 2000;
/** A slider or an editor is sent once it has been left alone this long. */
const SETTLE_MS = 350;

/**
 * Asks the gateway for a challenge, has the browser answer it, and sends the form.
 * @param {HTMLFormElement} form
 * @returns {Promise<void>}
 */
async function usePasskey(form) {
  const field = (/** @type {string} */ name) => /** @type {HTMLInputElement} */ (form.elements.namedItem(name));
  const body = new URLSearchParams({ csrf: field("csrf").value });
  const response = await fetch(form.dataset.challenge ?? "", { method: "POST", body });
  if (response.redirected) {
    return location.assign(response.url);
  }
  /** @type {{ ticket: string, options: PublicKeyCredentialCreationOptionsJSON }} */
  const { ticket, options } = await response.json();
  const credential = options.user
    ? await navigator.credentials.create({ publicKey: PublicKeyCredential.parseCreationOptionsFromJSON(options) })
    : await navigator.credentials.get({ publicKey: PublicKeyCredential.parseRequestOptionsFromJSON(options) });
  field("ticket").value = ticket;
  field("credential").value = JSON.stringify(credential);
  form.submit();
}

/**
 * @param {string} id
 * @param {string} text
 * @returns {void}
 */
function say(id, text) {
  document.getElementById(id)?.replaceChildren(text);
}

/**
 * Makes `shown` look like `fresh`. It keeps the elements that it can, so that the focus and what was typed stay.
 * @param {Element} shown
 * @param {Element} fresh
 * @returns {void}
 */
function morph(shown, fresh) {
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (["open", "style", "hidden"].includes(name) || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  if (shown instanceof HTMLInputElement && shown.type === "range" && shown !== dragged) shown.value = shown.defaultValue;
  // A request that has come or gone must not hand its buttons, and the focus on them, to its neighbour.
  const key = (/** @type {Node} */ node) =>
    node instanceof Element ? `${node.nodeName} ${node.getAttribute("data-key") ?? node.getAttribute("data-challenge")}` : "text";
  const wanted = [...fresh.childNodes];
  const keys = new Set(wanted.map(key));
  for (const old of [...shown.childNodes].filter((old) => !keys.has(key(old)))) old.remove();
  wanted.forEach((node, at) => {
    const old = shown.childNodes[at];
    if (!old || key(old) !== key(node)) shown.insertBefore(node, old ?? null);
    else if (old instanceof Element && node instanceof Element) morph(old, node);
    else if (old.nodeValue !== node.nodeValue) old.nodeValue = node.nodeValue;
  });
  while (shown.childNodes.length > wanted.length) shown.lastChild?.remove();
}

/** Counts the requests, so that a slow answer cannot undo a later one. */
let asked = 0;
/** Whether a command is on its way. */
let commanding = false;
/** @type {HTMLInputElement | undefined} The slider that is being moved. */
let dragged;
let timer = 0;
let toastTimer = 0;

/**
 * Asks for a page, and takes over the parts that `selector` picks.
 * @param {string} selector
 * @param {string} address
 * @param {RequestInit} request
 * @returns {Promise<Document | undefined>}
 */
async function update(selector, address, request) {
  const turn = ++asked;
  const response = await fetch(address, request);
  if (response.redirected) return void location.assign(response.url);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const shown of turn === asked ? document.querySelectorAll(selector) : []) {
    const fresh = page.getElementById(shown.id);
    if (fresh) morph(shown, fresh);
  }
  dress();
  return page;
}

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} [button]
 * @returns {RequestInit}
 */
function posting(form, button) {
  const fields = [...new FormData(form, button)].map(([name, value]) => [name, String(value)]);
  return { method: "POST", body: new URLSearchParams(fields) };
}

/**
 * Shows a message over the page for a while, so that nothing moves under a finger.
 * @param {string} news
 * @param {string} problem
 * @returns {void}
 */
function toast(news, problem) {
  document.querySelector(".messages")?.classList.add("toast");
  say("news", news);
  say("problem", problem);
  clearTimeout(toastTimer);
  if (news || problem) toastTimer = window.setTimeout(() => toast("", ""), problem ? 12_000 : 4000);
}

/**
 * Sends a device's form, and shows what came of it.
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} button
 * @returns {Promise<void>}
 */
async function command(form, button) {
  const request = posting(form, button);
  [commanding, dragged] = [true, undefined];
  form.ariaBusy = "true";
  try {
    const page = await update("[data-live]", form.action, request);
    const text = (/** @type {string} */ id) => page?.getElementById(id)?.textContent ?? "";
    toast(text("news"), text("problem"));
    // A real device takes a moment to report.
    setTimeout(poll, 500);
  } catch {
    toast("", "The gateway cannot be reached. It may or may not have the command.");
  }
  form.ariaBusy = null;
  commanding = false;
}

/** @returns {Promise<void>} */
async function poll() {
  if (document.hidden || commanding || dragged || !document.querySelector("[data-live]")) return;
  const request = { headers: { "x-unattended": "1" } };
  const reached = await update("[data-live], [data-echo]", location.href, request).then(() => true, () => false);
  document.body.classList.toggle("offline", !reached);
}

/**
 * Shows what only works with script, and paints each slider up to its thumb.
 * @returns {void}
 */
function dress() {
  for (const part of document.querySelectorAll("[data-challenge], [data-copy]")) part.removeAttribute("hidden");
  for (const slider of document.querySelectorAll("input")) {
    const [min, max] = [Number(slider.min), Number(slider.max)];
    if (slider.type === "range") slider.style.setProperty("--at", `${(100 * (slider.valueAsNumber - min)) / (max - min)}%`);
  }
}

/**
 * @param {() => void} job
 * @returns {void}
 */
function whenSettled(job) {
  clearTimeout(timer);
  timer = window.setTimeout(job, SETTLE_MS);
}

document.addEventListener("input", ({ target }) => {
  if (target instanceof HTMLInputElement && target.dataset.unit) {
    dragged = target;
    clearTimeout(timer);
    const amount = target.dataset.unit === "W" ? `${target.valueAsNumber / 1000} kW` : `${target.value}%`;
    target.parentElement?.querySelector(".amount")?.replaceChildren(amount);
    dress();
  } else if (target instanceof HTMLTextAreaElement && target.form) {
    const form = target.form;
    target.rows = Math.max(8, target.value.split("\n").length);
    // What was previewed is no longer what would be applied.
    form.querySelector("[value=apply]")?.remove();
    whenSettled(() => void update("[data-checked]", form.action, posting(form)).catch(() => {}));
  }
});

// A slider that is let go where it started has no change to report.
document.addEventListener("pointerup", () => {
  if (dragged?.value === dragged?.defaultValue) dragged = undefined;
});

document.addEventListener("change", ({ target }) => {
  if (target instanceof HTMLInputElement && target.dataset.unit) whenSettled(() => target.form?.requestSubmit());
});

document.addEventListener("click", ({ target }) => {
  const text = target instanceof HTMLElement && document.getElementById(target.dataset.copy ?? "")?.textContent;
  if (text) void navigator.clipboard.writeText(text).then(() => toast("Copied.", ""));
});

const events = document.body.dataset.events ? new EventSource(document.body.dataset.events) : undefined;
events?.addEventListener("notice", (event) => say("problem", event.data));
events?.addEventListener("ended", () => location.assign("/signin"));

document.addEventListener("submit", (event) => {
  const form = /** @type {HTMLFormElement} */ (event.target);
  if (form.closest(".tile")) {
    event.preventDefault();
    return void command(form, event.submitter);
  }
  // A form may renew the session, which ends the stream and fails a poll while the next page is still on its way.
  events?.close();
  clearTimeout(timer);
  commanding = true;
  if (form.dataset.challenge) {
    event.preventDefault();
    usePasskey(form).catch((/** @type {Error} */ error) => {
      commanding = false;
      say("problem", `The passkey was not used: ${error.message}`);
    });
  }
});

window.addEventListener("pageshow", () => {
  commanding = false;
});
document.addEventListener("visibilitychange", poll);
setInterval(poll, POLL_MS);
dress();
// Reloading the answer to a form must not send the form again.
history.replaceState(null, "", location.href);
