//! A signed call, as it travels and as blocks hold it: a version byte, the signer's key,
//! the stamp, the signature, and the call as JSON.

use std::ops::Deref;
use std::sync::Arc;

use ed25519_dalek::{Signer, SigningKey};
use hearthgate_chain::Key;
use sha2::{Digest, Sha256};

use super::Call;
use crate::StateError;

/// The largest transaction.
pub const ENVELOPE_BYTES: usize = 256 << 10;

const VERSION: u8 = 1;
const HEAD: usize = 1 + 32 + 8 + 64;

/// A transaction that is well formed. Its signature may be bad.
#[derive(Clone, Debug)]
pub struct Envelope(Arc<Parts>);

#[derive(Debug)]
struct Parts {
    bytes: Vec<u8>,
    id: [u8; 32],
    signer: Key,
    stamp: i64,
    call: Call,
}

/// A transaction whose signature is good for one ledger.
#[derive(Clone, Debug)]
pub struct Verified {
    envelope: Envelope,
    ledger: [u8; 32],
}

/// Why a transaction can be in no block.
#[derive(Debug, thiserror::Error)]
pub enum Inadmissible {
    /// It is not a transaction.
    #[error("the transaction is malformed: {0}")]
    Malformed(String),
    /// Its signature is bad, or was made for another consortium.
    #[error("the transaction is not signed for this consortium")]
    Unsigned,
    /// Its signer may not take part.
    #[error("the signer is not accepted: {0}")]
    Stranger(&'static str),
    /// Its stamp is far from the ledger's time.
    #[error("the transaction's time is more than a minute from the consortium's; check this machine's clock")]
    Untimely,
    /// Its stamp has been used, or is too far behind the signer's others to tell.
    #[error("the transaction has run already, or too many later ones have")]
    Replayed,
    /// The host is at fault.
    #[error(transparent)]
    State(#[from] StateError),
}

impl Envelope {
    /// Signs a call for the ledger with this id. The stamp is the time in Unix microseconds, and must differ
    /// from the key's other stamps.
    pub fn sign(key: &SigningKey, ledger: &[u8; 32], stamp: i64, call: &Call) -> Result<Self, Inadmissible> {
        let json = crate::state::encode("the call", call)?;
        let signature = key.sign(&message(ledger, stamp, &json)).to_bytes();
        Self::decode(
            &[&[VERSION][..], key.verifying_key().as_bytes(), &stamp.to_be_bytes(), &signature, &json].concat(),
        )
    }

    /// Reads a transaction's bytes.
    pub fn decode(bytes: &[u8]) -> Result<Self, Inadmissible> {
        let malformed = |cause: &str| Inadmissible::Malformed(format!("{cause:.200}"));
        if bytes.len() > ENVELOPE_BYTES {
            return Err(malformed(&format!("it is larger than {} KiB", ENVELOPE_BYTES >> 10)));
        }
        let parts = || {
            let ([version], rest) = bytes.split_first_chunk()?;
            let (signer, rest) = rest.split_first_chunk()?;
            Some((*version, Key(*signer), i64::from_be_bytes(*rest.first_chunk()?), bytes.get(HEAD..)?))
        };
        let (version, signer, stamp, json) = parts().ok_or_else(|| malformed("it is too short"))?;
        if version != VERSION {
            return Err(malformed(&format!("it has format version {version}, which this hearthgate does not know")));
        }
        let call: Call = serde_json::from_slice(json).map_err(|error| malformed(&error.to_string()))?;
        call.check_free_values().map_err(|cause| malformed(&format!("it holds {cause}")))?;
        Ok(Self(Arc::new(Parts { bytes: bytes.into(), id: Sha256::digest(bytes).into(), signer, stamp, call })))
    }

    /// Checks the signature.
    pub fn verify(self, ledger: &[u8; 32]) -> Result<Verified, Inadmissible> {
        let (key, message, signature) = self.claim(ledger);
        if !key.signed(&message, signature) {
            return Err(Inadmissible::Unsigned);
        }
        Ok(Verified { envelope: self, ledger: *ledger })
    }

    /// Checks many signatures, which is quicker than checking each unless one is bad.
    pub fn verify_all(envelopes: Vec<Self>, ledger: &[u8; 32]) -> Vec<Result<Verified, Inadmissible>> {
        let good = envelopes.len() > 1 && Key::all_signed(envelopes.iter().map(|envelope| envelope.claim(ledger)));
        let each =
            |envelope: Self| if good { Ok(Verified { envelope, ledger: *ledger }) } else { envelope.verify(ledger) };
        envelopes.into_iter().map(each).collect()
    }

    fn claim(&self, ledger: &[u8; 32]) -> (Key, Vec<u8>, &[u8]) {
        let (head, json) = self.0.bytes.split_at(HEAD);
        (self.0.signer, message(ledger, self.0.stamp, json), &head[HEAD - 64..])
    }

    /// Its exact bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.0.bytes
    }

    /// The SHA-256 of its bytes.
    pub fn id(&self) -> [u8; 32] {
        self.0.id
    }

    /// The key that it claims to be signed by.
    pub fn signer(&self) -> Key {
        self.0.signer
    }

    /// When its signer says that it signed, in Unix microseconds.
    pub fn stamp(&self) -> i64 {
        self.0.stamp
    }

    /// What it asks for.
    pub fn call(&self) -> &Call {
        &self.0.call
    }
}

impl Verified {
    pub(super) fn ledger(&self) -> &[u8; 32] {
        &self.ledger
    }
}

impl Deref for Verified {
    type Target = Envelope;

    fn deref(&self) -> &Envelope {
        &self.envelope
    }
}

fn message(ledger: &[u8; 32], stamp: i64, json: &[u8]) -> Vec<u8> {
    [b"hearthgate call v1\n".as_slice(), ledger, &stamp.to_be_bytes(), json].concat()
}

#[cfg(test)]
mod tests {
    use hearthgate_types::Json;

    use super::*;
    use crate::consortium::governance::Setting;
    use crate::resources::Resource;

    #[test]
    fn value_that_would_unfold_in_memory_is_no_transaction() {
        let sign = |text: String| {
            let value = Json::parse(text.as_bytes()).unwrap();
            let call = Call::Set(Setting::Resource("r".into(), Some(Resource::Threshold { value })));
            Envelope::sign(&SigningKey::from_bytes(&[1; 32]), &[0; 32], 0, &call).is_ok()
        };
        let list = |item: &str, count| format!("[{}]", vec![item; count].join(","));
        assert_eq!(
            [list("0", 255), list("0", 256), list("{}", 15), list("{}", 16)].map(sign),
            [true, false, true, false]
        );
    }
}
