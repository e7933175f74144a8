//! The shared log: a second tree, of only the requests that a consortium had a say in.

use hearthgate_log::{Frontier, Hash, Subtrees, leaf_hash};
use rusqlite::{OptionalExtension, params};

use crate::{Reader, StoreError, Writer};

/// Reads the shared log.
pub struct SharedLog<'a>(&'a Reader);

impl Reader {
    /// The shared log.
    pub fn shared(&self) -> SharedLog<'_> {
        SharedLog(self)
    }
}

impl SharedLog<'_> {
    /// The number of records, those that were pruned included.
    pub fn size(&self) -> Result<u64, StoreError> {
        let mut query = self.0.connection.prepare_cached("SELECT coalesce(max(n) + 1, 0) FROM shared")?;
        Ok(query.query_row([], |row| row.get(0))?)
    }

    /// One record, unless it was pruned.
    pub fn record(&self, index: u64) -> Result<Option<String>, StoreError> {
        let mut query = self.0.connection.prepare_cached("SELECT record FROM shared WHERE n = ?")?;
        Ok(query.query_row([index], |row| row.get(0)).optional()?)
    }

    /// The latest records, newest first.
    pub fn latest(&self, count: usize) -> Result<Vec<(u64, String)>, StoreError> {
        let mut query = self.0.connection.prepare_cached("SELECT n, record FROM shared ORDER BY n DESC LIMIT ?")?;
        Ok(query.query_map([count], |row| row.try_into())?.collect::<Result<_, _>>()?)
    }
}

impl Subtrees for SharedLog<'_> {
    type Error = StoreError;

    fn subtree(&self, level: u8, n: u64) -> Result<Hash, StoreError> {
        let mut query = self.0.connection.prepare_cached("SELECT hash FROM shared_tree WHERE level = ? AND n = ?")?;
        let hash = query.query_row(params![level, n], |row| row.get(0)).optional()?;
        hash.map(Hash).ok_or_else(|| StoreError::Damaged(format!("the shared log lacks record {}", n << level)))
    }
}

impl Writer<'_> {
    /// Appends a record to the shared log.
    pub fn share(&mut self, record: &str) -> Result<(), StoreError> {
        let (log, connection) = (self.reader().shared(), &self.reader().connection);
        let (index, leaf) = (log.size()?, leaf_hash(record.as_bytes()));
        let mut hashes = vec![(0, index, leaf)];
        Frontier::load(&log, index)?.push(leaf, |level, n, hash| hashes.push((level, n, hash)));
        for (level, n, hash) in hashes {
            connection
                .prepare_cached("INSERT INTO shared_tree VALUES (?, ?, ?)")?
                .execute(params![level, n, hash.0])?;
        }
        connection.prepare_cached("INSERT INTO shared VALUES (?, ?)")?.execute(params![index, record])?;
        Ok(())
    }

    /// Drops the records before one that stays, and the hashes that no later proof needs.
    pub fn prune_shared(&mut self, before: u64) -> Result<(), StoreError> {
        let connection = &self.reader().connection;
        connection.execute("DELETE FROM shared WHERE n < ?", [before])?;
        connection.execute("DELETE FROM shared_tree WHERE ((n | 1) + 1) << level <= ?", [before])?;
        Ok(())
    }

    /// Starts the shared log afresh, so that one consortium's audit cannot draw another's records.
    pub fn clear_shared(&mut self) -> Result<(), StoreError> {
        Ok(self.reader().connection.execute_batch("DELETE FROM shared; DELETE FROM shared_tree;")?)
    }
}
