//! Makes each transaction count once, in bounded state for each signer.

use hearthgate_chain::Key;
use jiff::Timestamp;

use super::Inadmissible;
use crate::{State, StateError, Writes};

/// A stamp may be this far from the ledger's time.
pub(super) const FRESH_SECONDS: i64 = 60;
/// So many of a signer's transactions may overtake an earlier one.
const WINDOW: usize = 64;

/// The stamps that a signer has used: one that covers all before it, then each later one.
pub(super) struct Stamps {
    key: String,
    used: Vec<i64>,
}

impl Stamps {
    pub(super) fn load(state: &dyn State, signer: Key) -> Result<Self, StateError> {
        let key = format!("stamps/{signer}");
        let bytes = state.get(&key)?.unwrap_or_else(|| i64::MIN.to_be_bytes().into());
        Ok(Self { key, used: bytes.as_chunks().0.iter().copied().map(i64::from_be_bytes).collect() })
    }

    pub(super) fn with(mut self, stamp: i64, time: Timestamp) -> Result<Self, Inadmissible> {
        if stamp.abs_diff(time.as_microsecond()) > FRESH_SECONDS.unsigned_abs() * 1_000_000 {
            return Err(Inadmissible::Untimely);
        }
        match self.used.binary_search(&stamp) {
            Ok(_) | Err(0) => return Err(Inadmissible::Replayed),
            Err(at) => self.used.insert(at, stamp),
        }
        // A stamp that is no longer fresh needs no place of its own.
        let stale = self.used.partition_point(|&used| used < time.as_microsecond() - FRESH_SECONDS * 1_000_000);
        self.used.drain(..stale.saturating_sub(1).max(self.used.len().saturating_sub(WINDOW + 1)));
        Ok(self)
    }

    pub(super) fn save(self, writes: &mut Writes) {
        writes.0.insert(self.key, Some(self.used.into_iter().flat_map(i64::to_be_bytes).collect()));
    }
}
