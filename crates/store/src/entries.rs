//! Reads entries and proofs.

use std::ops::Range;

use hearthgate_log::{Filter, Hash, Heading, PublicKey, Receipt, Subtrees, prove_inclusion};
use hearthgate_types::RecordIndex;
use rusqlite::{OptionalExtension, params};

use crate::block::{self, COLUMNS, TILE, TILE_LEVEL};
use crate::summaries::{Stretch, Wanted};
use crate::{Block, Line, Reader, StoreError};

/// Which entries a scan visits, and in what order.
#[derive(Clone, Debug, Default)]
pub struct Scan {
    /// The conditions. With any, entries whose bodies were removed are left out.
    pub filter: Filter,
    /// The lowest index to look at.
    pub first: u64,
    /// Start from the end of the log.
    pub newest_first: bool,
}

impl Reader {
    /// The block that holds an entry.
    pub fn block(&self, index: u64) -> Result<Block, StoreError> {
        let query = format!("SELECT {COLUMNS} FROM blocks WHERE first <= ? ORDER BY first DESC LIMIT 1");
        let mut query = self.connection.prepare_cached(&query)?;
        let block = query.query_and_then([index], Block::from_row)?.next().transpose()?;
        block.filter(|block| index < block.end()).ok_or_else(|| StoreError::bad_entry(index, "it is missing"))
    }

    /// An entry's bytes, or the erasure or expiry that removed them.
    pub fn entry(&self, index: RecordIndex) -> Result<Result<Vec<u8>, RecordIndex>, StoreError> {
        match self.block(index.0)?.lines().find(|&(at, _)| at == index) {
            Some((_, Line::Entry(bytes))) => Ok(Ok(bytes.to_vec())),
            Some((_, Line::RemovedBy(remover))) => Ok(Err(remover)),
            None => Err(StoreError::bad_entry(index.0, "it is missing")),
        }
    }

    /// The receipt for an entry, against the latest checkpoint. A receipt that would not verify is never given out.
    pub fn receipt(&self, index: RecordIndex, entry: Vec<u8>, key: &PublicKey) -> Result<Receipt, StoreError> {
        let checkpoint = key.open(&self.head()?.checkpoint)?;
        let receipt = Receipt { proof: prove_inclusion(self, checkpoint.size(), index.0)?, entry, index, checkpoint };
        receipt.check().map_err(|error| StoreError::bad_entry(index.0, error))?;
        Ok(receipt)
    }

    /// Visits the matching entries that were in the log at the start, until `visit` gives false.
    /// It holds no transaction between blocks, so a slow reader does not make the write-ahead log grow.
    pub fn scan<E: From<StoreError>>(
        &self,
        scan: &Scan,
        visit: impl FnMut(RecordIndex, Line<'_>) -> Result<bool, E>,
    ) -> Result<(), E> {
        self.scan_part(scan, u64::MAX, usize::MAX, visit).map(drop)
    }

    /// As [`Reader::scan`], for the entries before `end`. It also stops once it has opened blocks that hold `budget`
    /// entries, and gives the range that is left to look at.
    pub fn scan_part<E: From<StoreError>>(
        &self,
        scan: &Scan,
        end: u64,
        mut budget: usize,
        mut visit: impl FnMut(RecordIndex, Line<'_>) -> Result<bool, E>,
    ) -> Result<Range<u64>, E> {
        let filter = &scan.filter;
        let needles = filter.needles();
        let needles: Vec<_> = needles.iter().map(memchr::memmem::Finder::new).collect();
        let matches = |index: RecordIndex, line: Line<'_>| match line {
            _ if *filter == Filter::default() => Ok(true),
            Line::Entry(bytes) if needles.iter().all(|needle| needle.find(bytes).is_some()) => Heading::parse(bytes)
                .map(|entry| filter.matches(&entry))
                .map_err(|it| StoreError::bad_entry(index.0, it)),
            _ => Ok(false),
        };
        let since = filter.since.map_or(i64::MIN, |time| time.as_second());
        let wanted =
            Wanted { tags: filter.tags(), since, until: filter.until.map_or(i64::MAX, |time| time.as_second()) };
        let mut left = scan.first..self.head()?.size.min(end);
        while let Some(block) = self.next_block(scan, &wanted, &mut left)? {
            if budget == 0 {
                break;
            }
            budget = budget.saturating_sub(block.leaves().len());
            let mut lines: Vec<_> = block.lines().filter(|(index, _)| left.contains(&index.0)).collect();
            if scan.newest_first {
                lines.reverse();
            }
            for (index, line) in lines {
                if matches(index, line)? && !visit(index, line)? {
                    scan.pass(&mut left, index.0..index.0 + 1);
                    return Ok(left);
                }
            }
            scan.pass(&mut left, block.first..block.end());
        }
        Ok(left)
    }

    /// The nearest block in `left` whose tags and times allow a match. What is ruled out on the way leaves `left`.
    fn next_block(&self, scan: &Scan, wanted: &Wanted, left: &mut Range<u64>) -> Result<Option<Block>, StoreError> {
        let edge = |range: &Range<u64>| if scan.newest_first { range.end - 1 } else { range.start };
        'left: while !left.is_empty() {
            let at = edge(left);
            if scan.filter == Filter::default() {
                return self.block(at).map(Some);
            }
            // A stretch is asked once, as the scan enters it.
            for stretch in Stretch::around(at).rev().filter(|stretch| edge(&stretch.entries()) == at) {
                if self.rules_out(stretch, wanted)? {
                    scan.pass(left, stretch.entries());
                    continue 'left;
                }
            }
            let near = Stretch::around(at).next().map_or(left.clone(), Stretch::entries);
            let order = if scan.newest_first { "DESC" } else { "ASC" };
            let mut query = self.connection.prepare_cached(&format!(
                "SELECT earliest, latest, tags, first FROM blocks
                 WHERE first >= ?1 - ?1 % {TILE} AND first < ?2 AND first + count > ?1 ORDER BY first {order}"
            ))?;
            let mut rows = query.query(params![left.start.max(near.start), left.end.min(near.end)])?;
            while let Some(row) = rows.next()? {
                if wanted.may_be_in(row)? {
                    return self.block(row.get(3)?).map(Some);
                }
            }
            scan.pass(left, near);
        }
        Ok(None)
    }
}

impl Scan {
    /// Moves past the entries that have been dealt with.
    fn pass(&self, left: &mut Range<u64>, done: Range<u64>) {
        if self.newest_first { left.end = done.start } else { left.start = done.end }
    }
}

impl Subtrees for Reader {
    type Error = StoreError;

    fn subtree(&self, level: u8, n: u64) -> Result<Hash, StoreError> {
        let (start, end) = (n << level, (n + 1) << level);
        let missing = || StoreError::Damaged(format!("the hashes of entries {start} to {} are missing", end - 1));
        if level >= TILE_LEVEL {
            let mut query = self.connection.prepare_cached("SELECT hash FROM subtrees WHERE level = ? AND n = ?")?;
            return query.query_row(params![level, n], |row| row.get(0)).optional()?.map(Hash).ok_or_else(missing);
        }
        let query = "SELECT leaves FROM blocks WHERE first >= ? AND first < ? ORDER BY first";
        let mut leaves = Vec::new();
        for row in self.connection.prepare_cached(query)?.query_map([start - start % TILE, end], |row| row.get(0))? {
            let bytes: Vec<u8> = row?;
            leaves.extend(block::hashes(&bytes));
        }
        leaves.subtree(level, n % (TILE >> level)).map_err(|_| missing())
    }
}
