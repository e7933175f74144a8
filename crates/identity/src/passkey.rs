//! Passkeys (WebAuthn). Each must verify its user, and be one that the browser can find without a name.

use hearthgate_types::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use webauthn_rs::prelude::{
    self as webauthn, DiscoverableAuthentication, PasskeyRegistration, PublicKeyCredential, Url, Uuid,
};
use webauthn_rs::{Webauthn, WebauthnBuilder};

use crate::Account;

const MOST: usize = 20;
const REFUSED: &str = "The passkey was not accepted.";

/// A passkey of an account.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Passkey {
    /// What its owner knows it by.
    pub name: String,
    /// The scheme, host and port at which it works. Another program on the same host must not be able to borrow it.
    pub origin: String,
    /// When it was added.
    pub added: Timestamp,
    credential: webauthn::Passkey,
}

/// The address at which a browser reaches the gateway, if passkeys can work there.
pub struct Site {
    webauthn: Webauthn,
    origin: String,
}

/// A challenge that was sent to a browser. It must be used once.
pub enum Challenge {
    /// To make a passkey.
    Register(PasskeyRegistration),
    /// To use one.
    Prove(DiscoverableAuthentication),
}

/// A browser's answer to a challenge to use a passkey.
pub struct Assertion(PublicKeyCredential);

impl Site {
    /// The error says, for a person, why passkeys cannot work at this origin.
    pub fn new(origin: &str) -> Result<Self, &'static str> {
        let url = Url::parse(origin).map_err(|_| "Passkeys cannot work at this address.")?;
        let host = url
            .domain()
            .ok_or("Passkeys cannot work at a bare IP address: browsers allow them only at a host name.")?;
        if url.scheme() != "https" && host != "localhost" {
            return Err("Passkeys need HTTPS.");
        }
        let webauthn = WebauthnBuilder::new(host, &url).and_then(|builder| builder.rp_name("hearthgate").build());
        Ok(Self { webauthn: webauthn.map_err(|_| "Passkeys cannot work at this address.")?, origin: origin.into() })
    }

    /// The options for `navigator.credentials.create`.
    pub fn ask_to_register(&self, account: &Account) -> Result<(Value, Challenge), &'static str> {
        if account.passkeys.len() >= MOST {
            return Err("An account holds at most 20 passkeys.");
        }
        let (name, known) =
            (&account.user.id, account.passkeys.iter().map(|it| it.credential.cred_id().clone()).collect());
        let started =
            self.webauthn.start_passkey_registration(Uuid::from_bytes(account.handle.0), name, name, Some(known));
        let (options, state) = started.map_err(|_| REFUSED)?;
        let mut options = json!(options.public_key);
        options["authenticatorSelection"] =
            json!({ "residentKey": "required", "requireResidentKey": true, "userVerification": "required" });
        Ok((options, Challenge::Register(state)))
    }

    /// Checks the browser's answer, and adds the passkey to the account.
    pub fn register(
        &self,
        account: &mut Account,
        challenge: Challenge,
        answer: &str,
        name: String,
        now: Timestamp,
    ) -> Result<(), &'static str> {
        let (Challenge::Register(state), Ok(answer)) = (challenge, serde_json::from_str(answer)) else {
            return Err(REFUSED);
        };
        let credential = self.webauthn.finish_passkey_registration(&answer, &state).map_err(|_| REFUSED)?;
        account.passkeys.push(Passkey { name, origin: self.origin.clone(), added: now, credential });
        Ok(())
    }

    /// The options for `navigator.credentials.get`. They are the same for everyone, so they name no account.
    pub fn ask_to_prove(&self) -> Result<(Value, Challenge), &'static str> {
        let (options, state) = self.webauthn.start_discoverable_authentication().map_err(|_| REFUSED)?;
        Ok((json!(options.public_key), Challenge::Prove(state)))
    }

    /// Reads the browser's answer, and the handle of the account that it claims.
    pub fn read(&self, answer: &str) -> Option<(Bytes<16>, Assertion)> {
        let answer = serde_json::from_str(answer).ok()?;
        let (handle, _) = self.webauthn.identify_discoverable_authentication(&answer).ok()?;
        Some((Bytes(handle.into_bytes()), Assertion(answer)))
    }

    /// Whether one of the account's passkeys signed the challenge. It notes the passkey's counter, which shows up a clone.
    pub fn prove(&self, account: &mut Account, challenge: Challenge, Assertion(answer): &Assertion) -> bool {
        let Challenge::Prove(state) = challenge else { return false };
        let Some(passkey) = account
            .passkeys
            .iter_mut()
            .find(|it| it.origin == self.origin && it.credential.cred_id()[..] == *answer.get_credential_id())
        else {
            return false;
        };
        let result = self.webauthn.finish_discoverable_authentication_v2(answer, state, &passkey.credential);
        result.is_ok_and(|result| result.user_verified() && passkey.credential.update_credential(&result).is_some())
    }
}

impl Passkey {
    /// A name for it that no other passkey has.
    pub fn id(&self) -> String {
        self.credential.cred_id().iter().take(32).map(|byte| format!("{byte:02x}")).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bare_address_is_named_as_the_reason() {
        for origin in ["https://192.168.1.9:8640", "http://127.0.0.1:8640", "https://[fd00::1]"] {
            assert!(Site::new(origin).err().is_some_and(|why| why.contains("bare IP address")), "{origin}");
        }
        assert!(Site::new("http://localhost:8640").is_ok() && Site::new("https://gateway.local").is_ok());
    }
}
