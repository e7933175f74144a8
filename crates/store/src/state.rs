//! The ledger's state. Every version of a key is kept, so a record can be decided again as it was then.

use hearthgate_contracts::{State, StateError, Writes};
use hearthgate_types::{Bytes, RecordIndex};
use rusqlite::{OptionalExtension, params};
use sha2::{Digest, Sha256};

use crate::{Head, Reader, StoreError};

/// The state just after one change.
pub struct StateAt<'a> {
    reader: &'a Reader,
    change: RecordIndex,
}

/// A state, with the digest of every version up to it.
#[derive(Clone, Copy)]
pub struct Mark {
    state: RecordIndex,
    ledger: Bytes<32>,
}

/// What was written between two states, if that can be known.
pub struct Delta(pub Option<Writes>);

impl Head {
    /// The state at this end of the log.
    pub fn mark(&self) -> Mark {
        Mark { state: self.state, ledger: self.ledger }
    }
}

impl Delta {
    /// False only if every key that starts with `prefix` is as it was.
    pub fn touches(&self, prefix: &str) -> bool {
        self.0.as_ref().is_none_or(|writes| writes.0.keys().any(|key| key.starts_with(prefix)))
    }
}

impl Reader {
    /// The state just after the change at this index.
    pub fn state_at(&self, change: RecordIndex) -> StateAt<'_> {
        StateAt { reader: self, change }
    }

    /// The state now.
    pub fn state(&self) -> Result<StateAt<'_>, StoreError> {
        Ok(self.state_at(self.head()?.state))
    }

    /// Whether a key that starts with `prefix` differs between two states.
    pub fn changed(&self, prefix: &str, a: RecordIndex, b: RecordIndex) -> Result<bool, StoreError> {
        let query = "SELECT 1 FROM state INDEXED BY state_by_change
                     WHERE since > ?2 AND since <= ?3 AND key >= ?1 AND key < ?1 || x'ff'";
        Ok(self.connection.prepare_cached(query)?.exists(params![prefix, a.min(b).0, a.max(b).0])?)
    }

    /// The writes that lead from one state to a later one. An erasure deletes even the trace of a removal, so they
    /// count only if they also lead from the one's digest to the other's.
    pub fn delta(&self, from: Option<Mark>, to: Option<Mark>) -> Result<Delta, StoreError> {
        let Some((from, to)) = from.zip(to) else { return Ok(Delta(None)) };
        let query = "SELECT since, key, value FROM state INDEXED BY state_by_change
                     WHERE since > ? AND since <= ? ORDER BY since, key";
        let mut query = self.connection.prepare_cached(query)?;
        let (mut digest, mut writes) = (from.ledger, Writes::default());
        for row in query.query_map([from.state.0, to.state.0], |row| <(u64, String, Option<Vec<u8>>)>::try_from(row))? {
            let (since, key, value) = row?;
            digest = chain(digest, RecordIndex(since), &key, value.as_deref());
            writes.0.insert(key, value);
        }
        Ok(Delta((digest == to.ledger).then_some(writes)))
    }

    /// The last change that removed a key.
    pub fn last_removal(&self, key: &str) -> Result<Option<RecordIndex>, StoreError> {
        let mut query =
            self.connection.prepare_cached("SELECT max(since) FROM state WHERE key = ? AND value IS NULL")?;
        Ok(query.query_row([key], |row| row.get::<_, Option<u64>>(0))?.map(RecordIndex))
    }

    /// The digest of every version of every key, worked out afresh.
    pub(crate) fn ledger_digest(&self) -> Result<Bytes<32>, StoreError> {
        let mut query = self.connection.prepare("SELECT since, key, value FROM state ORDER BY since, key")?;
        let (mut digest, mut rows) = (Bytes([0; 32]), query.query([])?);
        while let Some(row) = rows.next()? {
            let (key, value): (String, Option<Vec<u8>>) = (row.get(1)?, row.get(2)?);
            digest = chain(digest, RecordIndex(row.get(0)?), &key, value.as_deref());
        }
        Ok(digest)
    }

    /// Fails unless the state is the one that the change `last` left, with this digest.
    pub(crate) fn check_ledger(&self, last: RecordIndex, digest: Bytes<32>) -> Result<(), StoreError> {
        let later = self.connection.prepare("SELECT 1 FROM state WHERE since > ?")?.exists([last.0])?;
        if later || self.ledger_digest()? != digest {
            return Err(StoreError::Damaged("the registries or policies were changed outside the log".into()));
        }
        Ok(())
    }
}

impl StateAt<'_> {
    /// The change that made this state.
    pub fn change(&self) -> RecordIndex {
        self.change
    }
}

impl State for StateAt<'_> {
    fn get(&self, key: &str) -> Result<Option<Vec<u8>>, StateError> {
        let query = "SELECT value FROM state WHERE key = ? AND since <= ? ORDER BY since DESC LIMIT 1";
        let mut query = self.reader.connection.prepare_cached(query).map_err(unreadable)?;
        Ok(query.query_row(params![key, self.change.0], |row| row.get(0)).optional().map_err(unreadable)?.flatten())
    }

    fn scan(&self, prefix: &str) -> Result<Vec<(String, Vec<u8>)>, StateError> {
        // With `max`, SQLite takes the other columns from the row that has the maximum. No UTF-8 text holds 0xff.
        let query = "SELECT key, value, max(since) FROM state WHERE key >= ?1 AND key < ?1 || x'ff' AND since <= ?2
                     GROUP BY key HAVING value IS NOT NULL ORDER BY key";
        let mut query = self.reader.connection.prepare_cached(query).map_err(unreadable)?;
        let rows = query.query_map(params![prefix, self.change.0], |row| Ok((row.get(0)?, row.get(1)?)));
        rows.and_then(Iterator::collect).map_err(unreadable)
    }
}

/// Adds one version of one key to the ledger's digest.
pub(crate) fn chain(digest: Bytes<32>, since: RecordIndex, key: &str, value: Option<&[u8]>) -> Bytes<32> {
    let hasher = Sha256::new_with_prefix(digest.0).chain_update(since.0.to_be_bytes());
    let hasher = hasher.chain_update((key.len() as u64).to_be_bytes()).chain_update(key);
    Bytes(hasher.chain_update([u8::from(value.is_some())]).chain_update(value.unwrap_or_default()).finalize().into())
}

fn unreadable(error: rusqlite::Error) -> StateError {
    StateError(StoreError::from(error).to_string())
}
