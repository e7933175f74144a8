//! Commands that wait for approval. They are kept apart from the log, since one may carry a PIN.

use hearthgate_types::RecordIndex;
use rusqlite::params;

use crate::{Reader, StoreError, Writer};

impl Reader {
    /// Every parked command, with the record that held it, oldest first.
    pub fn parked(&self) -> Result<Vec<(RecordIndex, String)>, StoreError> {
        let mut query = self.connection.prepare_cached("SELECT record, command FROM holds ORDER BY record")?;
        Ok(query.query_map([], |row| Ok((RecordIndex(row.get(0)?), row.get(1)?)))?.collect::<Result<_, _>>()?)
    }
}

impl Writer<'_> {
    /// Parks a command under the record that holds it.
    pub fn park(&mut self, record: RecordIndex, command: &str) -> Result<(), StoreError> {
        self.reader().connection.execute("INSERT INTO holds VALUES (?, ?)", params![record.0, command])?;
        Ok(())
    }

    /// Takes a parked command away, and says whether it was there.
    pub fn release(&mut self, record: RecordIndex) -> Result<bool, StoreError> {
        Ok(self.reader().connection.execute("DELETE FROM holds WHERE record = ?", [record.0])? == 1)
    }
}
