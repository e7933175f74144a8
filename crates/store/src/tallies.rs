//! How many requests and sign-ins each quarter of an hour had, so that a chart reads no entries.
//!
//! A block is counted when it is full, and a removed body is taken out again. The counts name nobody.

use std::collections::BTreeMap;

use hearthgate_log::{Heading, Mark};
use hearthgate_types::Outcome;
use jiff::Timestamp;
use rusqlite::params;

use crate::block::{COLUMNS, TILE};
use crate::{Block, Line, Reader, StoreError};

/// Every time zone's hours and days begin on a quarter.
const QUARTER_SECONDS: i64 = 900;

/// The counts of some span of time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Requests that were allowed.
    pub allowed: i64,
    /// Requests that were held.
    pub held: i64,
    /// Requests that were refused. Those of a flood that have no record are left out.
    pub refused: i64,
    /// Completed sign-ins.
    pub sign_ins: i64,
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.allowed += other.allowed;
        self.held += other.held;
        self.refused += other.refused;
        self.sign_ins += other.sign_ins;
    }
}

impl Reader {
    /// Visits the counts from `since` on, each with the start of its quarter. A quarter may come more than once.
    /// Call it inside a read transaction, or a block that fills meanwhile is missed.
    pub fn tallies(&self, since: Timestamp, mut visit: impl FnMut(Timestamp, Tally)) -> Result<(), StoreError> {
        let first = since.as_second().div_euclid(QUARTER_SECONDS);
        let mut visit = |quarter: i64, tally| {
            let start = Timestamp::from_second(quarter.saturating_mul(QUARTER_SECONDS));
            start.into_iter().filter(|_| quarter >= first).for_each(|start| visit(start, tally));
        };
        let mut query = self.connection.prepare_cached("SELECT * FROM tallies WHERE quarter >= ?")?;
        for row in query.query_map([first], |row| row.try_into())? {
            let (quarter, allowed, held, refused, sign_ins) = row?;
            visit(quarter, Tally { allowed, held, refused, sign_ins });
        }
        let size = self.head()?.size;
        let mut query = self.connection.prepare_cached(&format!("SELECT {COLUMNS} FROM blocks WHERE first >= ?"))?;
        for block in query.query_and_then([size - size % TILE], Block::from_row)? {
            count(&block?)?.into_iter().for_each(|(quarter, tally)| visit(quarter, tally));
        }
        Ok(())
    }

    /// Adds a full block's entries to the counts, or with a `sign` of -1 takes them out.
    pub(crate) fn add_to_tallies(&self, block: &Block, sign: i64) -> Result<(), StoreError> {
        if block.leaves().len() as u64 != TILE {
            return Ok(());
        }
        let mut add = self.connection.prepare_cached(
            "INSERT INTO tallies VALUES (?1, ?2 * ?6, ?3 * ?6, ?4 * ?6, ?5 * ?6) ON CONFLICT DO UPDATE
             SET (allowed, held, refused, sign_ins)
               = (allowed + ?2 * ?6, held + ?3 * ?6, refused + ?4 * ?6, sign_ins + ?5 * ?6)",
        )?;
        for (quarter, Tally { allowed, held, refused, sign_ins }) in count(block)? {
            add.execute(params![quarter, allowed, held, refused, sign_ins, sign])?;
            if sign < 0 {
                let delete = "DELETE FROM tallies WHERE quarter = ? AND allowed + held + refused + sign_ins <= 0";
                self.connection.prepare_cached(delete)?.execute([quarter])?;
            }
        }
        Ok(())
    }
}

/// A busy log fills a block within one quarter, and then no entry is parsed.
fn count(block: &Block) -> Result<BTreeMap<i64, Tally>, StoreError> {
    let [earliest, latest] = block.seconds().map(|second| second.div_euclid(QUARTER_SECONDS));
    let mut quarters = BTreeMap::<_, Tally>::new();
    for (index, line) in block.lines() {
        let Line::Entry(bytes) = line else { continue };
        let Some(mark) = Mark::of(bytes) else { continue };
        let quarter = if earliest == latest {
            earliest
        } else {
            let heading = Heading::parse(bytes).map_err(|error| StoreError::bad_entry(index.0, error))?;
            heading.time.as_second().div_euclid(QUARTER_SECONDS)
        };
        let tally = quarters.entry(quarter).or_default();
        match mark {
            Mark::Decision(Outcome::Allow) => tally.allowed += 1,
            Mark::Decision(Outcome::Hold) => tally.held += 1,
            Mark::Decision(Outcome::Deny) => tally.refused += 1,
            Mark::SignIn => tally.sign_ins += 1,
        }
    }
    Ok(quarters)
}
