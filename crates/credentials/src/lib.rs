//! Private attribute credentials: a holder proves what issuers vouch for, and not who they are.
//!
//! An [`Issuer`] signs attributes over a secret that only the holder's [`Wallet`] knows. The wallet answers a
//! home's [`Ask`] with a [`Presentation`], which signs one [`Call`]. The home screens it into [`Evidence`]
//! without any curve arithmetic, and only then verifies it.
//!
//! Time is an argument. Keys, blinding and proofs draw on the system's randomness inside the BBS library.

mod bbs;
mod card;
mod cast;
mod evidence;
mod fault;
mod issuer;
mod presentation;
mod site;
mod terms;
mod wallet;

pub use bbs::Flaw;
pub use card::{Card, IssuerId, Listing};
pub use cast::Cast;
pub use evidence::{Evidence, PSEUDONYM, Proved};
pub use fault::Fault;
pub use issuer::{Application, Enrolled, Grant, Issued, Issuer};
pub use presentation::{Ask, Asked, Call, Disclosed, Nonce, Part, Presentation};
pub use site::Site;
pub use terms::Terms;
pub use wallet::Wallet;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use sha2::{Digest, Sha256};

/// The version of a file or message. Any other is refused by name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Version;

impl Serialize for Version {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u32(1)
    }
}

impl<'de> Deserialize<'de> for Version {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match u32::deserialize(deserializer)? {
            1 => Ok(Self),
            other => Err(de::Error::custom(format_args!("this is version {other}, and this hearthgate reads 1"))),
        }
    }
}

/// A name for some bytes: 128 bits of their SHA-256, in hex.
fn fingerprint(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().take(16).map(|byte| format!("{byte:02x}")).collect()
}

/// Whether [`fingerprint`] could have given this text.
pub fn is_fingerprint(text: &str) -> bool {
    text.len() == 32 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}
