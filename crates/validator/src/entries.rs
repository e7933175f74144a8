//! The minimal entries, chained by hash so that they can be checked after their blocks are pruned.

use hearthgate_chain::{Hash, Trie};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::encode;

/// Where the state holds the link to the newest batch.
pub(crate) const KEY: &str = "node/entries";

/// Names a batch, and through it all earlier ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Link {
    pub(crate) height: u64,
    hash: Hash,
}

impl Link {
    pub(crate) fn newest(state: &Trie) -> Option<Self> {
        postcard::from_bytes(state.get(KEY.as_bytes())?).ok()
    }
}

/// The entries of one block.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Batch {
    pub(crate) height: u64,
    pub(crate) previous: Option<Link>,
    pub(crate) entries: Vec<Vec<u8>>,
}

impl Batch {
    pub(crate) fn link(&self) -> Link {
        Link { height: self.height, hash: Sha256::digest(encode(self)).into() }
    }
}
