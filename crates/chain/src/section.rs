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
    #[serde(deserialize_with = "crate::counted")]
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

    /// The most bytes that it takes in a message.
    pub fn size(&self) -> usize {
        (self.forks.len() + 1) * size_of::<Fork>()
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

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::{decode, encode};

    type Model = BTreeMap<Vec<u8>, Vec<u8>>;

    /// Few and short, so that keys collide and start one another.
    fn key() -> impl Strategy<Value = Vec<u8>> {
        vec(select(vec![0, 1, b'a', b'b', 0x80, 0xff]), 0..5)
    }

    fn model() -> impl Strategy<Value = Model> {
        proptest::collection::btree_map(key(), vec(any::<u8>(), 0..3), 0..40)
    }

    fn under(model: &Model, prefix: &[u8]) -> Vec<Row> {
        model.clone().into_iter().filter(|(key, _)| key.starts_with(prefix)).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 256, ..ProptestConfig::default() })]

        #[test]
        fn trie_and_its_old_clones_agree_with_a_map(steps in vec((key(), any::<Option<u8>>(), any::<bool>()), 0..80), prefix in key()) {
            let (mut trie, mut model, mut kept) = (Trie::new(), Model::new(), Vec::new());
            for (key, value, keep) in steps {
                match value {
                    Some(value) => {
                        trie.insert(&key, &[value]);
                        model.insert(key.clone(), vec![value]);
                    }
                    None => prop_assert_eq!(trie.remove(&key), model.remove(&key).is_some()),
                }
                prop_assert_eq!(trie.get(&prefix), model.get(&prefix).map(Vec::as_slice));
                if keep {
                    kept.push((trie.clone(), model.clone(), trie.root()));
                }
            }
            for (old, rows, root) in kept {
                prop_assert_eq!(old.len(), rows.len());
                prop_assert_eq!(root, rows.iter().rev().collect::<Trie>().root());
                prop_assert!(!old.shares(&trie, &prefix) || under(&rows, &prefix) == under(&model, &prefix));
                let section = old.prove(&prefix);
                prop_assert_eq!(&section.rows, &under(&rows, &prefix));
                prop_assert_eq!(section.check(&root), Ok(old.fingerprint(&prefix)));
            }
            for (index, key) in model.keys().enumerate() {
                prop_assert!(trie.after(key).map(|row| row.0).eq(model.keys().skip(index + 1)));
            }
        }

        #[test]
        fn no_path_proves_other_rows_than_all_the_true_ones(model in model(), prefix in key(), extra in key(), pick: usize) {
            let trie: Trie = model.iter().collect();
            let truth = under(&model, &prefix);
            let mut added = model.clone();
            added.insert([prefix.as_slice(), &extra].concat(), b"forged".to_vec());
            let mut forgeries = vec![Vec::new(), under(&added, &prefix), under(&model, &extra)];
            if !truth.is_empty() {
                let pick = pick % truth.len();
                forgeries.push([&truth[..pick], &truth[pick + 1..]].concat());
                forgeries.push([&truth[..=pick], &truth[pick..]].concat());
            }
            let near = (0..=255).step_by(51).map(|byte| [prefix.as_slice(), &[byte]].concat());
            for other in model.keys().cloned().chain(near).chain([prefix.clone(), extra]) {
                for rows in forgeries.iter().filter(|rows| **rows != truth) {
                    let forged = Section { prefix: prefix.clone(), rows: rows.clone(), path: trie.path(&other) };
                    prop_assert!(forged.check(&trie.root()).is_err());
                }
            }
        }

        #[test]
        fn damaged_proof_is_refused_or_still_true(model in model(), prefix in key(), bit in 0..8_u8) {
            let trie: Trie = model.iter().collect();
            let bytes = encode(&trie.prove(&prefix));
            for index in 0..bytes.len() {
                let mut damaged = bytes.clone();
                damaged[index] ^= 1_u8 << bit;
                if let Ok(section) = decode::<Section>("", &damaged) && section.check(&trie.root()).is_ok() {
                    prop_assert_eq!(under(&model, &section.prefix), section.rows);
                }
            }
        }
    }

    #[test]
    fn proof_shows_no_neighbour() {
        let trie: Trie =
            [("home/ash", "mine"), ("home/birchwood", "secret"), ("home/c", "secret")].into_iter().collect();
        for prefix in ["home/ash", "home/beech", "home/cedar", "home/elm", "order/"] {
            let section = trie.prove(prefix.as_bytes());
            section.check(&trie.root()).unwrap();
            let text = encode(&section).escape_ascii().to_string();
            assert!(!text.contains("irc") && !text.contains("wood") && !text.contains("secret"), "{text}");
        }
    }

    #[test]
    fn deepest_forged_rows_do_not_overflow_the_stack() {
        let key = |bit: usize| [vec![0; bit / 8], vec![0x80 >> (bit % 8)]].concat();
        let keys = (0..MAX_KEY_BYTES * 8).map(key).chain((0..MAX_KEY_BYTES).map(|length| vec![0; length]));
        let rows = keys.map(|key| (key, Vec::new())).collect::<Model>().into_iter().collect();
        let forged = Section { prefix: Vec::new(), rows, path: Path { forks: Vec::new(), end: End::Rows } };
        assert!(forged.check(&[1; 32]).is_err());
    }
}
