//! The proof that some rows are all the rows under a prefix.

use serde::{Deserialize, Serialize};

use crate::trie::{BITS_PER_BYTE, EMPTY, bytes_hash, fork_hash, leaf_hash, side};
use crate::{ChainError, Hash, Trie};

/// The longest key in a proof. It bounds the depth of the trie that a checker builds from untrusted rows.
pub const MAX_KEY_BYTES: usize = 512;

/// A key and its value.
pub type Row = (Vec<u8>, Vec<u8>);

/// All rows under a prefix, with their proof. Of other rows it holds hashes, and at most one byte of one key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Section {
    /// What the keys start with.
    pub prefix: Vec<u8>,
    /// The rows, by rising key.
    pub rows: Vec<Row>,
    /// The way to them from the root.
    pub path: Path,
}

/// The way from a trie's root to a prefix.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Path {
    pub(crate) forks: Vec<Fork>,
    pub(crate) end: End,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Fork {
    pub(crate) bit: u32,
    /// The hash of the side not taken.
    pub(crate) other: Hash,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum End {
    /// The prefix is reached, and has rows.
    Rows,
    /// The trie has no rows at all.
    Empty,
    /// After `at` bytes of the prefix, all keys on the way go on with another byte.
    Parts { at: u32, byte: u8, rest: Hash },
    /// After `at` bytes of the prefix, the only key on the way ends.
    Shorter { at: u32, value: Hash },
}

impl Section {
    /// Checks the rows against a trie's root, and gives their [`Trie::fingerprint`].
    pub fn check(&self, root: &Hash) -> Result<Hash, ChainError> {
        let Self { prefix, rows, path } = self;
        if !rows.iter().all(|(key, _)| key.starts_with(prefix) && key.len() <= MAX_KEY_BYTES)
            || !rows.is_sorted_by(|first, second| first.0 < second.0)
        {
            return Err(ChainError::Unproven(prefix.clone()));
        }
        let fingerprint = rows.iter().map(|(key, value)| (key, value)).collect::<Trie>().fingerprint(prefix);
        path.check(prefix, &fingerprint, root)?;
        Ok(fingerprint)
    }
}

impl Path {
    /// Checks that the rows under `prefix`, in the trie with `root`, have this fingerprint.
    pub fn check(&self, prefix: &[u8], fingerprint: &Hash, root: &Hash) -> Result<(), ChainError> {
        match self.root(prefix, fingerprint) {
            Some(reached) if reached == *root => Ok(()),
            _ => Err(ChainError::Unproven(prefix.to_vec())),
        }
    }

    fn root(&self, prefix: &[u8], fingerprint: &Hash) -> Option<Hash> {
        let (mut at, mut hash) = match (&self.end, *fingerprint == EMPTY) {
            (End::Rows, false) => (prefix.len(), *fingerprint),
            (End::Empty, true) => return self.forks.is_empty().then_some(EMPTY),
            (&End::Parts { at, byte, rest }, true) if *prefix.get(at as usize)? != byte => {
                (at as usize, bytes_hash(&[byte], rest))
            }
            (&End::Shorter { at, value }, true) if (at as usize) < prefix.len() => (at as usize, leaf_hash(&value)),
            _ => return None,
        };
        for &Fork { bit, other } in self.forks.iter().rev() {
            let byte = bit as usize / BITS_PER_BYTE;
            // A fork past the prefix would have rows under the prefix on its other side.
            prefix.get(byte)?;
            let mut children = [bytes_hash(prefix.get(byte..at)?, hash), other];
            children.swap(0, side(prefix, bit));
            (at, hash) = (byte, fork_hash(bit, &children));
        }
        Some(bytes_hash(&prefix[..at], hash))
    }
}
