//! The tags and times of long stretches of the log, so that a search for something rare skips most of it.
//!
//! A summary covers 16 full blocks, or 16 summaries of the level below. Each is written once, when its stretch is
//! complete, and again when bodies in it are removed. A stretch without one is searched block by block.

use std::collections::BTreeSet;
use std::ops::Range;

use hearthgate_log::Tag;
use rusqlite::{OptionalExtension, Row, params};

use crate::block::TILE;
use crate::{Reader, StoreError};

const LEVELS: u8 = 4;

/// What a block or a stretch must have to be worth opening.
pub(crate) struct Wanted {
    pub(crate) tags: Vec<Tag>,
    /// In seconds.
    pub(crate) since: i64,
    pub(crate) until: i64,
}

/// The `n`th stretch of its level.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Stretch {
    level: u8,
    n: u64,
}

/// The earliest and the latest time, and the sorted tags.
type Summary = (i64, i64, Vec<u8>);

impl Wanted {
    /// Reads a row that starts with `earliest, latest, tags`.
    pub(crate) fn may_be_in(&self, row: &Row<'_>) -> rusqlite::Result<bool> {
        let tags = row.get_ref(2)?.as_blob().unwrap_or_default().as_chunks().0;
        Ok(row.get::<_, i64>(0)? <= self.until
            && row.get::<_, i64>(1)? >= self.since
            && self.tags.iter().all(|tag| tags.binary_search(&tag.0).is_ok()))
    }
}

impl Stretch {
    /// The stretches that hold an entry, the shortest first.
    pub(crate) fn around(index: u64) -> impl DoubleEndedIterator<Item = Self> {
        (1..=LEVELS).map(move |level| Self { level, n: index / (TILE << (4 * level)) })
    }

    pub(crate) fn entries(self) -> Range<u64> {
        let width = TILE << (4 * self.level);
        self.n.saturating_mul(width)..self.n.saturating_add(1).saturating_mul(width)
    }
}

impl Reader {
    /// Checks that no summary hides an entry from searches, and so from erasure.
    pub fn check_summaries(&self) -> Result<(), StoreError> {
        let size = self.head()?.size;
        let query = "SELECT earliest, latest, tags, level, n FROM summaries WHERE level BETWEEN 1 AND ?";
        let mut query = self.connection.prepare(query)?;
        let mut rows = query.query([LEVELS])?;
        while let Some(row) = rows.next()? {
            let stretch = Stretch { level: row.get(3)?, n: row.get(4)? };
            if stretch.entries().end > size || Summary::try_from(row)? != self.summary(stretch)? {
                return Err(StoreError::bad_entry(
                    stretch.entries().start,
                    "it or a later one is hidden from searches",
                ));
            }
        }
        Ok(())
    }

    pub(crate) fn rules_out(&self, stretch: Stretch, wanted: &Wanted) -> Result<bool, StoreError> {
        let query = "SELECT earliest, latest, tags FROM summaries WHERE level = ? AND n = ?";
        let mut query = self.connection.prepare_cached(query)?;
        Ok(query.query_row(params![stretch.level, stretch.n], |row| wanted.may_be_in(row)).optional()? == Some(false))
    }

    /// Writes the summaries of those stretches that are complete. Lower levels sort first, as they must.
    pub(crate) fn summarise(&self, stretches: &BTreeSet<Stretch>, size: u64) -> Result<(), StoreError> {
        for &stretch in stretches.iter().filter(|stretch| stretch.entries().end <= size) {
            let (earliest, latest, tags) = self.summary(stretch)?;
            let mut replace = self.connection.prepare_cached("REPLACE INTO summaries VALUES (?, ?, ?, ?, ?)")?;
            replace.execute(params![stretch.level, stretch.n, earliest, latest, tags])?;
        }
        Ok(())
    }

    fn summary(&self, stretch: Stretch) -> Result<Summary, StoreError> {
        let (source, range) = match stretch.level {
            1 => ("blocks WHERE first >= ?2 AND first < ?3 AND ?1 = 0", stretch.entries()),
            _ => ("summaries WHERE level = ?1 AND n >= ?2 AND n < ?3", stretch.n * 16..(stretch.n + 1) * 16),
        };
        let mut query = self.connection.prepare_cached(&format!("SELECT earliest, latest, tags FROM {source}"))?;
        let (mut earliest, mut latest, mut tags, mut parts) = (i64::MAX, i64::MIN, Vec::<[u8; 2]>::new(), 0);
        for part in query.query_map(params![stretch.level - 1, range.start, range.end], |row| Summary::try_from(row))? {
            let part = part?;
            (earliest, latest, parts) = (earliest.min(part.0), latest.max(part.1), parts + 1);
            tags.extend(part.2.as_chunks().0);
        }
        if parts != 16 {
            return Err(StoreError::bad_entry(stretch.entries().start, "its stretch of the index has a gap"));
        }
        tags.sort_unstable();
        tags.dedup();
        Ok((earliest, latest, tags.into_flattened()))
    }
}
