//! A person's factors.

use std::net::IpAddr;

use hearthgate_types::{Bytes, EntityId, Hours};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use crate::passkey::Passkey;
use crate::{RecoveryCodes, Second, Totp};

/// The browsers, and the addresses, that an account remembers.
const REMEMBERED: usize = 20;

/// What one user signs in with. It holds secrets, so it has no `Debug`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Account {
    /// The user in the registry.
    pub user: EntityId,
    /// A random name for the account, which passkeys carry in place of the user's.
    pub handle: Bytes<16>,
    /// The password's Argon2id hash.
    pub password: String,
    /// The authenticator app, once a code from it has been accepted.
    pub totp: Option<Totp>,
    /// The passkeys.
    pub passkeys: Vec<Passkey>,
    /// The recovery codes that are left.
    pub recovery: RecoveryCodes,
    /// The keys of the browsers that have completed a sign-in, the most recently used last.
    pub browsers: Vec<u64>,
    /// The addresses from which sign-ins were completed, the most recent last.
    pub addresses: Vec<IpAddr>,
    /// The hours in which the user says that they sign in.
    pub hours: Vec<Hours>,
}

impl Account {
    /// An account with only a password.
    pub fn new(user: EntityId, handle: [u8; 16], password: String) -> Self {
        let (passkeys, browsers, hours) = (Vec::new(), Vec::new(), Vec::new());
        Self {
            user,
            handle: Bytes(handle),
            password,
            totp: None,
            passkeys,
            recovery: RecoveryCodes::default(),
            browsers,
            addresses: Vec::new(),
            hours,
        }
    }

    /// Whether it can be asked for a second factor.
    pub fn has_second_factor(&self) -> bool {
        self.totp.is_some() || !self.passkeys.is_empty() || self.recovery.left() > 0
    }

    /// Uses up a code from the authenticator app or a recovery code, and says which it was.
    pub fn spend(&mut self, code: &str, now: Timestamp) -> Option<Second> {
        if self.totp.as_mut().is_some_and(|totp| totp.spend(code, now)) {
            return Some(Second::Totp);
        }
        self.recovery.spend(code).then_some(Second::RecoveryCode)
    }

    /// Remembers where a sign-in was completed.
    pub fn remember(&mut self, browser: u64, address: IpAddr) {
        bring_to_end(&mut self.browsers, browser);
        bring_to_end(&mut self.addresses, address);
    }
}

/// Forgets the one that has gone unused longest if there are too many.
fn bring_to_end<T: PartialEq>(known: &mut Vec<T>, used: T) {
    known.retain(|other| *other != used);
    known.drain(..known.len().saturating_sub(REMEMBERED - 1));
    known.push(used);
}

/// The form of a name that finds its account and its throttle, so that no spelling gets fresh tries.
pub fn fold(name: &str) -> String {
    name.trim().chars().take(256).nfkc().flat_map(char::to_lowercase).nfkc().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_name_is_one_account() {
        for spelling in ["ZOË", " zoe\u{308} ", "Ｚｏë"] {
            assert_eq!(fold(spelling), "zoë");
        }
    }
}
