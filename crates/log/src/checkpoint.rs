//! The log's key, and the C2SP checkpoints that it signs.

use std::fmt;
use std::str::FromStr;

use aws_lc_rs::signature::Ed25519KeyPair;
use ed25519_dalek::{SignatureError, SigningKey};
use signed_note::{Note, Signer, StandardVerifier, Verifier, VerifierList};

use crate::{Frontier, Hash, LogError};

/// The private key of a log.
pub struct LogKey {
    /// Every commit signs, and this signs faster than `signed_note`'s own signer.
    pair: Ed25519KeyPair,
    id: u32,
    public: PublicKey,
}

/// A signed-note verifier key: `origin+id+key`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicKey {
    text: String,
    origin: String,
}

/// A size and root hash that the log's key has signed.
#[derive(Clone, Debug, PartialEq)]
pub struct Checkpoint {
    size: u64,
    root: Hash,
    note: String,
}

impl LogKey {
    /// The key with this secret, for the log named `origin`.
    pub fn new(origin: &str, secret: &[u8; 32]) -> Result<Self, LogError> {
        let text = signed_note::new_ed25519_verifier_key(origin, &SigningKey::from_bytes(secret).verifying_key());
        let pair =
            Ed25519KeyPair::from_seed_unchecked(secret).map_err(|error| LogError::malformed("the log's key", error))?;
        Ok(Self { pair, id: verifier(&text)?.key_id(), public: text.parse()? })
    }

    /// Its public half.
    pub fn public(&self) -> &PublicKey {
        &self.public
    }

    /// Signs the tree as it stands.
    pub fn sign(&self, tree: &Frontier) -> Result<Checkpoint, LogError> {
        let (size, root) = (tree.size(), tree.root());
        let body = tlog_tiles::Checkpoint::new(&self.public.origin, size, root, "").map_err(malformed)?;
        let mut note = Note::new(&body.to_bytes(), &[]).map_err(malformed)?;
        note.add_sigs(&[self]).map_err(malformed)?;
        Ok(Checkpoint { size, root, note: String::from_utf8(note.to_bytes()).map_err(malformed)? })
    }
}

impl Signer for LogKey {
    fn name(&self) -> &str {
        &self.public.origin
    }

    fn key_id(&self) -> u32 {
        self.id
    }

    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, SignatureError> {
        Ok(self.pair.try_sign(message).map_err(|_| SignatureError::new())?.as_ref().into())
    }
}

impl PublicKey {
    /// The name of the log.
    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// Reads a checkpoint, which this key must have signed for its own log.
    pub fn open(&self, text: &str) -> Result<Checkpoint, LogError> {
        let note = Note::from_bytes(text.as_bytes()).map_err(malformed)?;
        note.verify(&VerifierList::new(vec![Box::new(verifier(&self.text)?)])).map_err(|_| LogError::Unsigned)?;
        let body = tlog_tiles::Checkpoint::from_bytes(note.text()).map_err(malformed)?;
        if body.origin() != self.origin {
            return Err(malformed(format_args!("it is of the log {:?}, not {:?}", body.origin(), self.origin)));
        }
        Ok(Checkpoint { size: body.size(), root: *body.hash(), note: text.into() })
    }
}

impl FromStr for PublicKey {
    type Err = LogError;

    fn from_str(text: &str) -> Result<Self, LogError> {
        Ok(Self { origin: verifier(text.trim())?.name().into(), text: text.trim().into() })
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Checkpoint {
    /// The number of entries that it covers.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Its size and root hash.
    pub fn tree(&self) -> (u64, Hash) {
        (self.size, self.root)
    }

    /// The signed note.
    pub fn note(&self) -> &str {
        &self.note
    }
}

fn verifier(text: &str) -> Result<StandardVerifier, LogError> {
    StandardVerifier::new(text).map_err(|error| LogError::malformed("the public key", error))
}

fn malformed(cause: impl ToString) -> LogError {
    LogError::malformed("the checkpoint", cause)
}
