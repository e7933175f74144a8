//! The nonces of signed requests, so that each is accepted once.
//!
//! Nothing here reads a clock, so no jump of one can make a nonce usable again. A signer's latest nonces
//! are kept whole. Of older ones only the times that they were signed at are kept, as a few spans, and
//! whatever is signed at such a time is refused. One high-water mark would do that too, but requests made
//! while a clock was years ahead would then bar every honest one for years.

use rusqlite::params;

use crate::{Reader, StoreError, Writer};

/// At least this many of a signer's nonces are kept whole.
const KEPT: i64 = 8192;
/// They are pruned this many at a time.
const STEP: i64 = 1024;
const SPANS: usize = 16;

/// What makes a signed request unique.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Nonce {
    /// A hash of the signer's name. Signers are kept apart, so that a busy one costs the others nothing.
    pub signer: [u8; 16],
    /// A hash of the nonce.
    pub value: [u8; 16],
    /// When the signer says that it signed, in Unix seconds.
    pub created: i64,
}

impl Reader {
    /// Whether a nonce has been used, or may have been.
    pub fn is_spent(&self, nonce: &Nonce) -> Result<bool, StoreError> {
        let query = "SELECT 1 FROM nonces WHERE signer = ?1 AND value = ?2
                     UNION ALL SELECT 1 FROM pruned_nonces WHERE signer = ?1 AND ?3 BETWEEN first AND last";
        Ok(self.connection.prepare_cached(query)?.exists(params![nonce.signer, nonce.value, nonce.created])?)
    }
}

impl Writer<'_> {
    /// Uses a nonce up, and says whether it was fresh.
    pub fn spend(&mut self, nonce: &Nonce) -> Result<bool, StoreError> {
        if self.reader().is_spent(nonce)? {
            return Ok(false);
        }
        let insert = "INSERT INTO nonces SELECT ?1, coalesce(max(number), 0) + 1, ?2, ?3 FROM nonces WHERE signer = ?1
                      RETURNING number";
        let row = params![nonce.signer, nonce.value, nonce.created];
        let number: i64 = self.reader().connection.prepare_cached(insert)?.query_row(row, |row| row.get(0))?;
        if number > KEPT && number % STEP == 0 {
            self.prune(nonce, number - KEPT)?;
        }
        Ok(true)
    }

    fn prune(&mut self, latest: &Nonce, through: i64) -> Result<(), StoreError> {
        let connection = &self.reader().connection;
        let take = |statement, arguments: &[&dyn rusqlite::ToSql]| -> rusqlite::Result<Vec<(i64, i64)>> {
            connection.prepare(statement)?.query_map(arguments, |row| row.try_into())?.collect()
        };
        let old = "DELETE FROM nonces WHERE signer = ? AND number <= ? RETURNING created, created";
        let mut spans = take(old, params![latest.signer, through])?;
        spans.extend(take("DELETE FROM pruned_nonces WHERE signer = ? RETURNING first, last", params![latest.signer])?);
        for (first, last) in cover(spans, latest.created) {
            connection.execute("INSERT INTO pruned_nonces VALUES (?, ?, ?)", params![latest.signer, first, last])?;
        }
        Ok(())
    }
}

/// Covers the spans with at most [`SPANS`], by closing the narrowest gaps. The gap that holds `now` stays open.
fn cover(mut spans: Vec<(i64, i64)>, now: i64) -> Vec<(i64, i64)> {
    spans.sort_unstable();
    spans.dedup_by(|next, span| {
        let overlaps = next.0 <= span.1;
        if overlaps {
            span.1 = span.1.max(next.1);
        }
        overlaps
    });
    while spans.len() > SPANS {
        let gaps = (1..spans.len()).map(|at| (at, spans[at - 1].1..spans[at].0));
        let Some((at, _)) = gaps.min_by_key(|(_, gap)| (gap.contains(&now), gap.end - gap.start)) else { break };
        spans[at - 1].1 = spans.remove(at).1;
    }
    spans
}
