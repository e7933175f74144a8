//! The Merkle tree. Hashing and proofs are `tlog_tiles`'; this file feeds it stored hashes.

use std::cell::Cell;

pub use tlog_tiles::record_hash as leaf_hash;
use tlog_tiles::{EMPTY_HASH, HashReader, node_hash, split_stored_hash_index};

use crate::{Hash, LogError};

/// The roots of the perfect subtrees that make up a tree, largest first. Appending needs nothing else.
#[derive(Clone, Debug, Default)]
pub struct Frontier {
    size: u64,
    roots: Vec<Hash>,
}

/// Where the hashes of a tree are kept.
pub trait Subtrees {
    /// Why one cannot be read.
    type Error: From<LogError>;

    /// The root of the `n`th run of 2<sup>`level`</sup> leaves.
    fn subtree(&self, level: u8, n: u64) -> Result<Hash, Self::Error>;
}

impl Subtrees for [Hash] {
    type Error = LogError;

    fn subtree(&self, level: u8, n: u64) -> Result<Hash, LogError> {
        let leaves = self.chunks_exact(1 << level).nth(n as usize).ok_or(LogError::Unproven)?;
        let mut frontier = Frontier::default();
        leaves.iter().for_each(|&leaf| frontier.push(leaf, |_, _, _| {}));
        Ok(frontier.root())
    }
}

impl Frontier {
    /// The frontier of the first `size` leaves of a stored tree.
    pub fn load<S: Subtrees + ?Sized>(stored: &S, size: u64) -> Result<Self, S::Error> {
        let levels = (0..64).rev().filter(|level| size >> level & 1 == 1);
        let roots = levels.map(|level| stored.subtree(level, (size >> level) - 1)).collect::<Result<_, _>>()?;
        Ok(Self { size, roots })
    }

    /// The number of leaves.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Adds a leaf, and reports the level, number and root of each subtree that it completes.
    pub fn push(&mut self, leaf: Hash, mut completed: impl FnMut(u8, u64, Hash)) {
        let mut hash = leaf;
        for level in 1..=self.size.trailing_ones() as u8 {
            hash = self.roots.pop().map_or(hash, |left| node_hash(left, hash));
            completed(level, self.size >> level, hash);
        }
        self.roots.push(hash);
        self.size += 1;
    }

    /// The tree's root hash.
    pub fn root(&self) -> Hash {
        self.roots.iter().rev().copied().reduce(|right, left| node_hash(left, right)).unwrap_or(EMPTY_HASH)
    }
}

/// The proof that leaf `index` is in the tree of `size` leaves.
pub fn prove_inclusion<S: Subtrees + ?Sized>(stored: &S, size: u64, index: u64) -> Result<Vec<Hash>, S::Error> {
    Reader::run(stored, |reader| tlog_tiles::prove_record(size, index, reader))
}

/// The proof that the tree of `old` leaves is the start of the tree of `size` leaves.
pub fn prove_consistency<S: Subtrees + ?Sized>(stored: &S, size: u64, old: u64) -> Result<Vec<Hash>, S::Error> {
    Reader::run(stored, |reader| tlog_tiles::prove_tree(size, old, reader))
}

/// Checks that `leaf` is at `index` in the tree with this size and root.
pub fn check_inclusion(proof: &[Hash], tree: (u64, Hash), index: u64, leaf: Hash) -> Result<(), LogError> {
    check(tree.0, || tlog_tiles::check_record(&proof.to_vec(), tree.0, tree.1, index, leaf))
}

/// Checks that the tree `old` is the start of `tree`. Each is a size and a root.
pub fn check_consistency(proof: &[Hash], tree: (u64, Hash), old: (u64, Hash)) -> Result<(), LogError> {
    check(tree.0, || tlog_tiles::check_tree(&proof.to_vec(), tree.0, tree.1, old.0, old.1))
}

fn check(size: u64, run: impl FnOnce() -> Result<(), tlog_tiles::Error>) -> Result<(), LogError> {
    // The library's arithmetic overflows on sizes that no log reaches.
    if size < 1 << 62 && run().is_ok() { Ok(()) } else { Err(LogError::Unproven) }
}

/// Carries the store's own error past the library, whose error type has no room for it.
struct Reader<'a, S: Subtrees + ?Sized> {
    stored: &'a S,
    error: Cell<Option<S::Error>>,
}

impl<'a, S: Subtrees + ?Sized> Reader<'a, S> {
    fn run<T>(stored: &'a S, prove: impl FnOnce(&Self) -> Result<T, tlog_tiles::Error>) -> Result<T, S::Error> {
        let reader = Self { stored, error: Cell::new(None) };
        prove(&reader)
            .map_err(|error| reader.error.take().unwrap_or_else(|| LogError::malformed("the tree", error).into()))
    }
}

impl<S: Subtrees + ?Sized> HashReader for Reader<'_, S> {
    fn read_hashes(&self, indexes: &[u64]) -> Result<Vec<Hash>, tlog_tiles::Error> {
        let places = indexes.iter().map(|&index| split_stored_hash_index(index));
        places.map(|(level, n)| self.stored.subtree(level, n)).collect::<Result<_, _>>().map_err(|error| {
            self.error.set(Some(error));
            tlog_tiles::Error::IndexesNotInTree
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

        #[test]
        fn appended_tree_proves_each_leaf_and_each_earlier_tree(size in 1..300_u64, pick: u64) {
            let leaves: Vec<_> = (0..size).map(|n| leaf_hash(&n.to_be_bytes())).collect();
            let index = pick % size;
            let mut frontier = Frontier::load(&leaves[..], index + 1).unwrap();
            let old = (index + 1, frontier.root());
            for &leaf in &leaves[index as usize + 1..] {
                frontier.push(leaf, |level, n, hash| assert_eq!(Ok(hash), leaves.subtree(level, n)));
            }
            let tree = (size, frontier.root());
            let proof = prove_inclusion(&leaves[..], size, index).unwrap();
            prop_assert_eq!(check_inclusion(&proof, tree, index, leaves[index as usize]), Ok(()));
            prop_assert!(check_inclusion(&proof, tree, index, leaf_hash(b"other")).is_err());
            let proof = prove_consistency(&leaves[..], size, old.0).unwrap();
            prop_assert_eq!(check_consistency(&proof, tree, old), Ok(()));
        }
    }
}
