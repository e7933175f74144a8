//! A run of entries that share one row.
//!
//! Each commit adds a small block. When the log reaches a multiple of [`TILE`] entries, the
//! blocks since the last multiple become one compressed block. Similar entries compress
//! to a few bytes each, so a record costs little more than its hash and its salt.

use std::cell::RefCell;

use hearthgate_log::{Hash, Heading, Leaf, Tag};
use hearthgate_types::RecordIndex;
use hearthgate_types::limits::ENTRY_BYTES;
use jiff::Timestamp;
use rusqlite::{Connection, Row, params};

use crate::StoreError;

/// The height of the subtree over a full block.
pub(crate) const TILE_LEVEL: u8 = 8;
/// The entries in a full block.
pub(crate) const TILE: u64 = 1 << TILE_LEVEL;

/// A block with more text than this is compressed. A sync takes longer with each page that it writes.
const PLAIN_BYTES: usize = 3000;

pub(crate) const COLUMNS: &str = "first, count, earliest, latest, tags, leaves, packed, bodies, root";

/// Consecutive entries, with their leaf hashes and what a search can find them by.
#[derive(Debug)]
pub struct Block {
    pub(crate) first: u64,
    pub(crate) leaves: Vec<Hash>,
    /// The root of the whole tree up to its last entry, so that a check can tell in which block the log goes wrong.
    pub(crate) root: Hash,
    /// One line for each entry.
    bodies: Vec<u8>,
    tags: Vec<Tag>,
    /// The range of the entries' times, in seconds.
    earliest: i64,
    latest: i64,
}

/// What the log holds at one index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Line<'a> {
    /// The entry's exact bytes.
    Entry(&'a [u8]),
    /// The erasure or expiry that removed its body.
    RemovedBy(RecordIndex),
}

impl Block {
    /// The lowest level of the tree whose hashes are stored, apart from the leaves.
    pub const STORED_LEVEL: u8 = TILE_LEVEL;

    pub(crate) fn new(first: u64) -> Self {
        Self {
            first,
            root: Hash::default(),
            leaves: Vec::new(),
            bodies: Vec::new(),
            tags: Vec::new(),
            earliest: i64::MAX,
            latest: i64::MIN,
        }
    }

    /// The index after its last entry.
    pub fn end(&self) -> u64 {
        self.first + self.leaves.len() as u64
    }

    /// The root of the whole tree up to its last entry.
    pub fn root(&self) -> Hash {
        self.root
    }

    /// The leaf hash of each entry.
    pub fn leaves(&self) -> &[Hash] {
        &self.leaves
    }

    /// Each entry with its index. A damaged block may have more or fewer lines than leaves.
    pub fn lines(&self) -> impl Iterator<Item = (RecordIndex, Line<'_>)> {
        let mut start = 0;
        let lines = memchr::memchr_iter(b'\n', &self.bodies).map(move |end| {
            let line = &self.bodies[std::mem::replace(&mut start, end + 1)..end];
            let digits = line.first().is_some_and(u8::is_ascii_digit).then_some(line);
            let remover = digits.and_then(|digits| str::from_utf8(digits).ok()?.parse().ok());
            remover.map_or(Line::Entry(line), |index| Line::RemovedBy(RecordIndex(index)))
        });
        (self.first..).map(RecordIndex).zip(lines)
    }

    /// Whether a search by this entry's time, entities or outcome would open this block.
    pub fn indexes(&self, entry: &Heading) -> bool {
        (self.earliest..=self.latest).contains(&entry.time.as_second())
            && entry.tags().all(|tag| self.tags.binary_search(&tag).is_ok())
    }

    /// The earliest and the latest time of its entries.
    pub(crate) fn seconds(&self) -> [i64; 2] {
        [self.earliest, self.latest]
    }

    pub(crate) fn push(&mut self, leaf: &Leaf) {
        self.leaves.push(leaf.hash);
        self.push_line(&leaf.bytes);
        self.index(leaf.time, leaf.tags.iter().copied());
    }

    pub(crate) fn extend(&mut self, next: Self) {
        self.leaves.extend(next.leaves);
        self.bodies.extend(next.bodies);
        self.tags.extend(next.tags);
        self.earliest = self.earliest.min(next.earliest);
        self.latest = self.latest.max(next.latest);
    }

    /// The same block without the bodies that `doomed` picks, or their tags.
    pub(crate) fn without(
        &self,
        remover: RecordIndex,
        doomed: impl Fn(RecordIndex, &[u8]) -> bool,
    ) -> Result<Self, StoreError> {
        let mut kept = Self { leaves: self.leaves.clone(), root: self.root, ..Self::new(self.first) };
        for (index, line) in self.lines() {
            match line {
                Line::RemovedBy(earlier) => kept.push_line(earlier.to_string().as_bytes()),
                Line::Entry(bytes) if doomed(index, bytes) => kept.push_line(remover.to_string().as_bytes()),
                Line::Entry(bytes) => {
                    let entry = Heading::parse(bytes).map_err(|error| StoreError::bad_entry(index.0, error))?;
                    kept.push_line(bytes);
                    kept.index(entry.time, entry.tags());
                }
            }
        }
        Ok(kept)
    }

    pub(crate) fn save(&mut self, connection: &Connection) -> Result<(), StoreError> {
        self.tags.sort_unstable();
        self.tags.dedup();
        let tags: Vec<u8> = self.tags.iter().flat_map(|tag| tag.0).collect();
        let leaves: Vec<[u8; 32]> = self.leaves.iter().map(|leaf| leaf.0).collect();
        // Part of a tile is soon unpacked and packed again with the rest, so speed counts for more than its size.
        let level = if self.leaves.len() as u64 == TILE { 1 } else { -3 };
        let packed = (self.bodies.len() > PLAIN_BYTES).then(|| compress(&self.bodies, level)).transpose()?;
        let mut insert = connection.prepare_cached("REPLACE INTO blocks VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
        let (count, bodies) = (leaves.len(), packed.as_ref().unwrap_or(&self.bodies));
        let (earliest, latest) = (self.earliest, self.latest);
        insert.execute(params![
            self.first,
            count,
            earliest,
            latest,
            tags,
            leaves.as_flattened(),
            packed.is_some(),
            bodies,
            self.root.0
        ])?;
        Ok(())
    }

    /// Reads a row of [`COLUMNS`].
    pub(crate) fn from_row(row: &Row<'_>) -> Result<Self, StoreError> {
        let first = row.get(0)?;
        let blob = |column| row.get_ref(column)?.as_blob().map_err(|error| StoreError::bad_entry(first, error));
        let leaves = hashes(blob(5)?);
        if leaves.is_empty() || leaves.len() != row.get::<_, usize>(1)? {
            return Err(StoreError::bad_entry(first, "its block has the wrong number of hashes"));
        }
        let bodies = if row.get(6)? { decompress(blob(7)?) } else { Ok(blob(7)?.to_vec()) };
        Ok(Self {
            first,
            leaves,
            bodies: bodies
                .map_err(|error| StoreError::bad_entry(first, format_args!("its block is unreadable: {error}")))?,
            tags: blob(4)?.as_chunks().0.iter().copied().map(Tag).collect(),
            root: Hash(row.get(8)?),
            earliest: row.get(2)?,
            latest: row.get(3)?,
        })
    }

    fn push_line(&mut self, line: &[u8]) {
        self.bodies.extend_from_slice(line);
        self.bodies.push(b'\n');
    }

    fn index(&mut self, time: Timestamp, tags: impl Iterator<Item = Tag>) {
        self.tags.extend(tags);
        self.earliest = self.earliest.min(time.as_second());
        self.latest = self.latest.max(time.as_second());
    }
}

pub(crate) fn hashes(bytes: &[u8]) -> Vec<Hash> {
    bytes.as_chunks().0.iter().copied().map(Hash).collect()
}

fn compress(bodies: &[u8], level: i32) -> std::io::Result<Vec<u8>> {
    thread_local!(static CONTEXT: RefCell<zstd::bulk::Compressor<'static>> = RefCell::default());
    CONTEXT.with_borrow_mut(|context| {
        context.set_compression_level(level)?;
        context.compress(bodies)
    })
}

fn decompress(packed: &[u8]) -> std::io::Result<Vec<u8>> {
    let size = zstd::zstd_safe::get_frame_content_size(packed).ok().flatten().unwrap_or(0);
    thread_local!(static CONTEXT: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default());
    CONTEXT.with_borrow_mut(|context| context.decompress(packed, size.min(TILE * (ENTRY_BYTES as u64 + 1)) as usize))
}
