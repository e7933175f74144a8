//! Accounts, sessions and other records that hold secrets or come and go. They have no history, and stay out of the log.

use jiff::Timestamp;
use rusqlite::{OptionalExtension, params};

use crate::{Reader, StoreError, Writer};

impl Reader {
    /// One value, whether or not it has expired.
    pub fn kept(&self, key: &str) -> Result<Option<String>, StoreError> {
        let mut query = self.connection.prepare_cached("SELECT value FROM kept WHERE key = ?")?;
        Ok(query.query_row([key], |row| row.get(0)).optional()?)
    }

    /// The keys that start with `prefix` and their values, of one owner or of all.
    pub fn kept_under(&self, prefix: &str, owner: Option<&str>) -> Result<Vec<(String, String)>, StoreError> {
        let whose = if owner.is_some() { "owner = ?2" } else { "?2 IS NULL" };
        let query =
            format!("SELECT key, value FROM kept WHERE {whose} AND key >= ?1 AND key < ?1 || x'ff' ORDER BY key");
        let mut query = self.connection.prepare_cached(&query)?;
        Ok(query.query_map(params![prefix, owner], |row| row.try_into())?.collect::<Result<_, _>>()?)
    }
}

impl Writer<'_> {
    /// Adds or replaces a value.
    pub fn keep(&mut self, key: &str, owner: &str, expires: Option<Timestamp>, value: &str) -> Result<(), StoreError> {
        let mut replace = self.reader().connection.prepare_cached("REPLACE INTO kept VALUES (?, ?, ?, ?)")?;
        replace.execute(params![key, owner, expires.map(Timestamp::as_second), value])?;
        Ok(())
    }

    /// Removes a value.
    pub fn discard(&mut self, key: &str) -> Result<(), StoreError> {
        self.reader().connection.prepare_cached("DELETE FROM kept WHERE key = ?")?.execute([key])?;
        Ok(())
    }

    /// Removes an owner's values whose keys start with `prefix`.
    pub fn discard_owned(&mut self, owner: &str, prefix: &str) -> Result<usize, StoreError> {
        let delete = "DELETE FROM kept WHERE owner = ?2 AND key >= ?1 AND key < ?1 || x'ff'";
        Ok(self.reader().connection.execute(delete, [prefix, owner])?)
    }

    /// Removes what has expired, so that a clock that goes back cannot revive it.
    pub fn discard_expired(&mut self, now: Timestamp) -> Result<(), StoreError> {
        self.reader().connection.prepare_cached("DELETE FROM kept WHERE expires < ?")?.execute([now.as_second()])?;
        Ok(())
    }
}
