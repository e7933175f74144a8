// What the pages cannot do without script: passkeys, and news while a page is open.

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

for (const form of document.forms) {
  if (form.dataset.challenge) {
    form.hidden = false;
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      usePasskey(form).catch((/** @type {Error} */ error) => say("problem", `The passkey was not used: ${error.message}`));
    });
  }
}

if (document.body.dataset.events) {
  const events = new EventSource(document.body.dataset.events);
  events.addEventListener("notice", (event) => say("problem", event.data));
  events.addEventListener("ended", () => location.assign("/account"));
  // A form may renew the session, which ends this stream while the next page is still on its way.
  document.addEventListener("submit", () => events.close());
}
