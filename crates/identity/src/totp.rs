//! Codes from an authenticator app (RFC 6238), each good once.

use hearthgate_types::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use totp_rs::{Builder, Secret};

/// A secret shared with an app, and the last time step whose code was used.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Totp {
    secret: Bytes<20>,
    spent: u64,
}

impl Totp {
    /// `secret` must be random.
    pub fn new(secret: [u8; 20]) -> Self {
        Self { secret: Bytes(secret), spent: 0 }
    }

    /// The secret as an app wants it typed.
    pub fn key(&self) -> String {
        Secret::new_stack(self.secret.0).to_base32()
    }

    /// The `otpauth:` address for an app's scanner.
    pub fn url(&self, user: &str) -> Option<String> {
        let named = self.builder().with_issuer(Some("hearthgate")).with_account_name(user.replace(':', " "));
        named.build().ok()?.to_url().ok()
    }

    /// Accepts the code of now or of the step on either side, unless it or a later one was used.
    /// So a clock that goes back revives no code.
    pub fn spend(&mut self, code: &str, now: Timestamp) -> bool {
        let code: String = code.split_whitespace().collect();
        let step =
            u64::try_from(now.as_second()).ok().and_then(|now| self.builder().build_noncompliant().check(&code, now));
        step.filter(|&step| step > self.spent).map(|step| self.spent = step).is_some()
    }

    fn builder(&self) -> Builder {
        Builder::new().with_secret(Secret::new_stack(self.secret.0)).with_skew(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    // The secret, times and codes of RFC 6238, appendix B.
    #[test]
    fn code_is_accepted_once_and_never_after_a_later_one() {
        let mut totp = Totp::new(*b"12345678901234567890");
        let at = |second| Timestamp::from_second(second).unwrap();
        assert!(!totp.spend("287082", at(120)));
        assert!(totp.spend("287 082", at(59)));
        assert!(!totp.spend("287082", at(59)));
        assert!(totp.spend("050471", at(1_111_111_111)));
        assert!(!totp.spend("081804", at(1_111_111_109)));
    }
}
