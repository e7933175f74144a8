//! A persistent binary Merkle trie over raw keys.
//!
//! A key is read as nine bits a byte (a one, then the byte) and a closing zero, so a key may be the start of another
//! and the order is that of the bytes. A fork stands at the first bit in which the keys beneath it differ. Between
//! forks, each byte is hashed on its own: that lets a proof of absence open the one byte at which a neighbour's key
//! parts from the prefix, and no more of it.

use std::fmt;
use std::sync::{Arc, OnceLock};

use crate::section::{End, Fork};
use crate::{Hash, Path, Section, hash};

/// The hash of no rows.
pub(crate) const EMPTY: Hash = [0; 32];
pub(crate) const BITS_PER_BYTE: usize = 9;

/// An ordered map of bytes to bytes with a Merkle root. A clone costs nothing and shares all that neither side
/// changes. Hashes are computed when first asked for, so many writes share the cost of their common path.
#[derive(Clone, Default)]
pub struct Trie {
    root: Option<Arc<Node>>,
    len: usize,
}

#[derive(Clone)]
struct Node {
    /// Covers the key's bytes from the parent's on, so it is cleared when the node gets another parent.
    hash: OnceLock<Hash>,
    kind: Kind,
}

#[derive(Clone)]
enum Kind {
    /// The key and the value share one allocation.
    Leaf {
        key_len: u32,
        row: Arc<[u8]>,
    },
    Fork {
        bit: u32,
        children: [Arc<Node>; 2],
    },
}

impl Trie {
    /// An empty trie.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many rows it holds.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it holds no row.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The value at `key`.
    pub fn get(&self, key: &[u8]) -> Option<&[u8]> {
        let (found, value) = self.root.as_ref()?.nearest(key);
        (found == key).then_some(value)
    }

    /// Sets the value at `key`. A row can be proven if its key has at most [`crate::MAX_KEY_BYTES`].
    pub fn insert(&mut self, key: &[u8], value: &[u8]) {
        let leaf = Node::new(Kind::Leaf { key_len: key.len() as u32, row: [key, value].concat().into() });
        let parting = match &self.root {
            Some(root) => parting_bit(key, root.nearest(key).0),
            None => None,
        };
        self.len += usize::from(self.root.is_none() || parting.is_some());
        match &mut self.root {
            Some(root) => Node::place(root, key, parting, leaf),
            None => self.root = Some(leaf),
        }
    }

    /// Removes the row at `key`, and says whether there was one.
    pub fn remove(&mut self, key: &[u8]) -> bool {
        if self.get(key).is_none() {
            return false;
        }
        self.len -= 1;
        match &mut self.root {
            Some(root) if self.len > 0 => Node::remove(root, key),
            _ => self.root = None,
        }
        true
    }

    /// The rows whose keys start with `prefix`, in the order of their keys.
    pub fn scan<'a>(&'a self, prefix: &[u8]) -> impl Iterator<Item = (&'a [u8], &'a [u8])> + use<'a> {
        Self::rows(self.under(prefix).into_iter().collect())
    }

    /// The rows that follow the one at `key`, which must exist.
    pub fn after<'a>(&'a self, key: &[u8]) -> impl Iterator<Item = (&'a [u8], &'a [u8])> + use<'a> {
        let (mut pending, mut node) = (Vec::new(), self.root.as_deref());
        while let Some(Node { kind: Kind::Fork { bit, children }, .. }) = node {
            let side = side(key, *bit);
            pending.extend((side == 0).then_some(&*children[1]));
            node = Some(&children[side]);
        }
        Self::rows(pending)
    }

    /// The rows beneath these nodes, last node first.
    fn rows(mut pending: Vec<&Node>) -> impl Iterator<Item = (&[u8], &[u8])> {
        std::iter::from_fn(move || {
            loop {
                let node = pending.pop()?;
                match &node.kind {
                    Kind::Leaf { .. } => return Some(node.nearest(&[])),
                    Kind::Fork { children: [low, high], .. } => pending.extend([&**high, &**low]),
                }
            }
        })
    }

    /// The hash of all rows. It does not depend on the order in which they were written.
    pub fn root(&self) -> Hash {
        self.root.as_ref().map_or(EMPTY, |root| root.cached(0))
    }

    /// The hash of the rows under `prefix`, whatever else the trie holds.
    pub fn fingerprint(&self, prefix: &[u8]) -> Hash {
        self.under(prefix).map_or(EMPTY, |node| node.hash_from(prefix.len()))
    }

    /// Whether both tries share the very memory of the rows under `prefix`, so that none of them can differ.
    pub fn shares(&self, other: &Self, prefix: &[u8]) -> bool {
        self.under(prefix).map(std::ptr::from_ref) == other.under(prefix).map(std::ptr::from_ref)
    }

    /// All rows under `prefix`, with the proof that there are no others.
    pub fn prove(&self, prefix: &[u8]) -> Section {
        let rows = self.scan(prefix).map(|(key, value)| (key.to_vec(), value.to_vec())).collect();
        Section { prefix: prefix.to_vec(), rows, path: self.path(prefix) }
    }

    /// The way from the root to the rows under `prefix`.
    pub fn path(&self, prefix: &[u8]) -> Path {
        let mut forks = Vec::new();
        let Some(mut node) = self.root.as_deref() else { return Path { forks, end: End::Empty } };
        let (key, value) = node.nearest(prefix);
        let shared = shared_bytes(key, prefix);
        while let Kind::Fork { bit, children } = &node.kind
            && node.byte() < prefix.len().min(shared + 1)
        {
            let side = side(prefix, *bit);
            forks.push(Fork { bit: *bit, other: children[1 - side].cached(node.byte()) });
            node = &children[side];
        }
        let end = match key.get(shared) {
            _ if shared == prefix.len() => End::Rows,
            Some(&byte) => End::Parts { at: shared as u32, byte, rest: node.hash_from(shared + 1) },
            None => End::Shorter { at: shared as u32, value: hash(&[value]) },
        };
        Path { forks, end }
    }

    fn under(&self, prefix: &[u8]) -> Option<&Node> {
        let mut node = self.root.as_deref()?;
        while let Kind::Fork { bit, children } = &node.kind
            && node.byte() < prefix.len()
        {
            node = &children[side(prefix, *bit)];
        }
        node.nearest(prefix).0.starts_with(prefix).then_some(node)
    }
}

impl<K: AsRef<[u8]>, V: AsRef<[u8]>> FromIterator<(K, V)> for Trie {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(rows: I) -> Self {
        let mut trie = Self::new();
        rows.into_iter().for_each(|(key, value)| trie.insert(key.as_ref(), value.as_ref()));
        trie
    }
}

impl fmt::Debug for Trie {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Trie({} rows)", self.len)
    }
}

impl Node {
    fn new(kind: Kind) -> Arc<Self> {
        Arc::new(Self { hash: OnceLock::new(), kind })
    }

    /// The node for changing: a copy if it is shared, and without its hash.
    fn open(slot: &mut Arc<Self>) -> &mut Kind {
        let node = Arc::make_mut(slot);
        node.hash.take();
        &mut node.kind
    }

    /// Puts `leaf` beside the keys that it parts from at the bit `parting`, or else in place of the same key.
    fn place(slot: &mut Arc<Self>, key: &[u8], parting: Option<u32>, leaf: Arc<Self>) {
        match (Self::open(slot), parting) {
            (Kind::Fork { bit, children }, _) if parting.is_none_or(|parting| *bit < parting) => {
                Self::place(&mut children[side(key, *bit)], key, parting, leaf);
            }
            (_, None) => *slot = leaf,
            (_, Some(bit)) => {
                let mut children = [leaf, slot.clone()];
                children.swap(0, side(key, bit));
                *slot = Self::new(Kind::Fork { bit, children });
            }
        }
    }

    fn remove(slot: &mut Arc<Self>, key: &[u8]) {
        let Kind::Fork { bit, children } = Self::open(slot) else { return };
        let side = side(key, *bit);
        match children[side].kind {
            Kind::Fork { .. } => Self::remove(&mut children[side], key),
            Kind::Leaf { .. } => *slot = Self::new(children[1 - side].kind.clone()),
        }
    }

    /// The row that the bits of `key` lead to. No other shares a longer start with `key`.
    fn nearest(&self, key: &[u8]) -> (&[u8], &[u8]) {
        let mut node = self;
        loop {
            match &node.kind {
                Kind::Leaf { key_len, row } => return row.split_at(*key_len as usize),
                Kind::Fork { bit, children } => node = &children[side(key, *bit)],
            }
        }
    }

    /// How many bytes all keys beneath have in common.
    fn byte(&self) -> usize {
        match self.kind {
            Kind::Leaf { key_len, .. } => key_len as usize,
            Kind::Fork { bit, .. } => bit as usize / BITS_PER_BYTE,
        }
    }

    fn cached(&self, parent_byte: usize) -> Hash {
        *self.hash.get_or_init(|| self.hash_from(parent_byte))
    }

    fn hash_from(&self, from: usize) -> Hash {
        let byte = self.byte();
        let own = match &self.kind {
            Kind::Leaf { row, .. } => leaf_hash(&hash(&[&row[byte..]])),
            Kind::Fork { bit, children: [low, high] } => fork_hash(*bit, &[low.cached(byte), high.cached(byte)]),
        };
        if from == byte { own } else { bytes_hash(&self.nearest(&[]).0[from..byte], own) }
    }
}

pub(crate) fn leaf_hash(value: &Hash) -> Hash {
    hash(&[&[0], value])
}

pub(crate) fn fork_hash(bit: u32, children: &[Hash; 2]) -> Hash {
    hash(&[&[1], &bit.to_be_bytes(), children.as_flattened()])
}

pub(crate) fn bytes_hash(bytes: &[u8], beneath: Hash) -> Hash {
    bytes.iter().rfold(beneath, |beneath, &byte| hash(&[&[2, byte], &beneath]))
}

/// Which child of a fork at `bit` leads to `key`.
pub(crate) fn side(key: &[u8], bit: u32) -> usize {
    let bit = bit as usize;
    usize::from(symbol(key, bit / BITS_PER_BYTE) >> (8 - bit % BITS_PER_BYTE) & 1)
}

fn symbol(key: &[u8], index: usize) -> u16 {
    key.get(index).map_or(0, |&byte| 0x100 | u16::from(byte))
}

fn shared_bytes(first: &[u8], second: &[u8]) -> usize {
    first.iter().zip(second).take_while(|(first, second)| first == second).count()
}

fn parting_bit(first: &[u8], second: &[u8]) -> Option<u32> {
    let byte = shared_bytes(first, second);
    let highest = (symbol(first, byte) ^ symbol(second, byte)).checked_ilog2()?;
    Some((byte * BITS_PER_BYTE) as u32 + 8 - highest)
}
