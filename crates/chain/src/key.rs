//! Ed25519 public keys.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use ed25519_zebra::{Signature, VerificationKey, batch};
use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::SeedableRng;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{ChainError, hash};

const LABEL: &str = "ed25519:";

/// An Ed25519 public key. As text it is `ed25519:` and 43 characters of URL-safe base64. Keys sort by their bytes, as
/// consensus sorts its signers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(pub [u8; 32]);

impl Key {
    /// Whether `signature` is this key's over `message`. The rules are ZIP-215's, which consensus uses: under stricter
    /// ones, a faulty validator could cast a vote that its peers count and light clients do not.
    pub fn signed(&self, message: &[u8], signature: &[u8]) -> bool {
        let (Ok(key), Ok(signature)) = (VerificationKey::try_from(self.0), Signature::from_slice(signature)) else {
            return false;
        };
        key.verify(&signature, message).is_ok()
    }

    /// Whether [`Key::signed`] holds for each key, message and signature. For many it takes about half the time.
    pub fn all_signed<'a>(claims: impl IntoIterator<Item = (Self, impl AsRef<[u8]>, &'a [u8])>) -> bool {
        let (mut batch, mut seed) = (batch::Verifier::new(), [0; 32]);
        for (key, message, signature) in claims {
            let Ok(parsed) = Signature::from_slice(signature) else { return false };
            seed = hash(&[&seed, &key.0, signature, message.as_ref()]);
            batch.queue((key.0.into(), parsed, message.as_ref()));
        }
        // The weights come from all that they weigh, so no forgery can be made to fit them.
        batch.verify(ChaCha20Rng::from_seed(seed)).is_ok()
    }

    /// Whether only the holder of a private key can sign for this one. Mistyped bytes often are no key at all, and
    /// anybody can sign for the few keys of small order.
    pub fn is_sound(&self) -> bool {
        // With R the identity and S zero, a signature holds exactly for the keys of small order.
        let mut blank = [0; 64];
        blank[0] = 1;
        VerificationKey::try_from(self.0).is_ok() && !self.signed(b"", &blank)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{LABEL}{}", BASE64_URL_SAFE_NO_PAD.encode(self.0))
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl FromStr for Key {
    type Err = ChainError;

    fn from_str(text: &str) -> Result<Self, ChainError> {
        // The text is not echoed: it may be a private key pasted by mistake.
        (text.trim().strip_prefix(LABEL))
            .and_then(|text| BASE64_URL_SAFE_NO_PAD.decode(text).ok()?.try_into().ok())
            .map(Self)
            .ok_or_else(|| ChainError::malformed("the public key", "it should be \"ed25519:\" and 43 characters"))
    }
}

impl Serialize for Key {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() { serializer.collect_str(self) } else { self.0.serialize(serializer) }
    }
}

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
        } else {
            Deserialize::deserialize(deserializer).map(Self)
        }
    }
}
