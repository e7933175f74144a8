//! The state, the entries and recent outcomes in SQLite. It is always as of one block that has a certificate.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hearthgate_chain::{Finality, Genesis, Trie};
use rusqlite::{Connection, OptionalExtension, Params, Row, params};
use serde::de::DeserializeOwned;

use crate::entries::{Batch, Link};
use crate::execution::Effects;
use crate::saving::Record;
use crate::{NodeError, Tip, encode};

const FILE: &str = "ledger.db";
/// In SQLite's `user_version`. It covers all of the data folder.
const VERSION: u32 = 1;
const TABLES: &str = "
    CREATE TABLE head (ledger BLOB NOT NULL, finality BLOB) STRICT;
    CREATE TABLE state (key BLOB PRIMARY KEY, value BLOB NOT NULL) STRICT;
    CREATE TABLE handovers (height INTEGER PRIMARY KEY, finality BLOB NOT NULL) STRICT;
    CREATE TABLE outcomes (height INTEGER PRIMARY KEY, record BLOB NOT NULL) STRICT;
    CREATE TABLE entries (height INTEGER PRIMARY KEY, batch BLOB NOT NULL) STRICT;
    -- The newest batch of each stretch of entries that a snapshot skipped.
    CREATE TABLE gaps (height INTEGER PRIMARY KEY, link BLOB NOT NULL) STRICT;
";

type Failure = Box<dyn std::error::Error>;

/// A validator's database.
pub struct Database {
    connection: Connection,
    path: PathBuf,
}

impl Database {
    /// Opens the database in a data folder, or makes an empty one.
    pub fn open(data: &Path, genesis: &Genesis) -> Result<Self, NodeError> {
        let path = data.join(FILE);
        let open = || -> Result<Connection, Failure> {
            fs::create_dir_all(data)?;
            let mut connection = Connection::open(&path)?;
            connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")?;
            let transaction = connection.transaction()?;
            match transaction.pragma_query_value(None, "user_version", |row| row.get(0))? {
                0 => {
                    transaction.execute_batch(TABLES)?;
                    transaction.execute("INSERT INTO head (ledger) VALUES (?)", [genesis.id()])?;
                    transaction.pragma_update(None, "user_version", VERSION)?;
                }
                VERSION => {}
                newer => return Err(format!("format {newer} is from a newer hearthgate; upgrade to read it").into()),
            }
            if transaction.query_one("SELECT ledger != ? FROM head", [genesis.id()], |row| row.get(0))? {
                return Err("it belongs to another genesis file; put the first one back".into());
            }
            transaction.commit()?;
            Ok(connection)
        };
        Ok(Self { connection: open().map_err(|error| NodeError::at(&path, error))?, path })
    }

    /// Calls `each` with every entry, oldest first. Gives false if some have yet to be fetched.
    pub fn entries(&self, each: &mut dyn FnMut(&[u8]) -> bool) -> Result<bool, NodeError> {
        self.rows("SELECT batch FROM entries ORDER BY height", [], |row| {
            let Batch { entries, .. } = decode(row)?;
            Ok(entries.iter().all(|entry| each(entry)))
        })?;
        Ok(self.gap()?.is_none())
    }

    /// The saved head, checked against its certificate, or `founded` if there is none yet.
    pub(crate) fn resume(&mut self, founded: Tip) -> Result<Tip, NodeError> {
        let Some(finality) = self.first::<Finality>("SELECT finality FROM head WHERE finality NOT NULL")? else {
            self.save(&founded, &[], true, 0)?;
            return Ok(founded);
        };
        let (mut state, mut succession) = (Trie::new(), founded.succession);
        self.rows("SELECT finality FROM handovers ORDER BY height", [], |row| {
            succession.follow(&decode(row)?)?;
            Ok(true)
        })?;
        self.rows("SELECT key, value FROM state", [], |row| {
            state.insert(row.get_ref(0)?.as_blob()?, row.get_ref(1)?.as_blob()?);
            Ok(true)
        })?;
        let agreed = finality == founded.finality || succession.check(&finality).is_ok();
        if !agreed || state.root() != finality.header.state {
            let cause = "the state is damaged; move this file away, and the validator fetches it from the others";
            return Err(NodeError::at(&self.path, cause));
        }
        Ok(Tip { state, finality, succession })
    }

    /// Moves to `head` in one transaction, and forgets outcomes below `oldest`.
    pub(crate) fn save(
        &mut self,
        head: &Tip,
        records: &[Arc<Record>],
        restored: bool,
        oldest: u64,
    ) -> Result<(), NodeError> {
        self.write(|database| {
            let mut put =
                database.prepare_cached("INSERT INTO state VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = ?2")?;
            if restored {
                database.execute("DELETE FROM state", [])?;
                head.state.scan(&[]).try_for_each(|row| put.execute(row).map(drop))?;
            }
            for key in records.iter().flat_map(|record| &record.effects.written).collect::<BTreeSet<_>>() {
                match head.state.get(key.as_bytes()) {
                    Some(value) => put.execute((key.as_bytes(), value))?,
                    None => database.execute("DELETE FROM state WHERE key = ?", [key.as_bytes()])?,
                };
            }
            for Record { height, finality, effects } in records.iter().map(Arc::as_ref) {
                if !effects.outcomes.is_empty() {
                    let record = encode(&(height, finality, effects.outcomes.scan(&[]).collect::<Vec<_>>()));
                    database.prepare_cached("INSERT INTO outcomes VALUES (?, ?)")?.execute(params![height, record])?;
                }
                effects.entries.iter().try_for_each(|batch| put_batch(database, batch))?;
            }
            if restored {
                // Blocks applied after the snapshot have their entries, so the gap starts below the last that links out.
                let held = records.iter().rev().filter_map(|record| record.effects.entries.as_ref());
                let mut link = Link::newest(&head.state);
                for batch in held {
                    link = if link.is_some_and(|link| link.height == batch.height) { batch.previous } else { link };
                }
                put_gap(database, link)?;
            }
            let mut put = database.prepare_cached("INSERT OR IGNORE INTO handovers VALUES (?, ?)")?;
            for handover in head.succession.handovers().iter().rev() {
                if put.execute(params![handover.header.height, encode(handover)])? == 0 {
                    break;
                }
            }
            database.execute("DELETE FROM outcomes WHERE height < ?", [oldest])?;
            database.execute("UPDATE head SET finality = ?", [encode(&head.finality)]).map(drop)
        })
    }

    /// Calls `each` with the saved outcomes at or below `height`, newest first, while it gives true.
    pub(crate) fn records(&self, height: u64, each: &mut dyn FnMut(Record) -> bool) -> Result<(), NodeError> {
        self.rows("SELECT record FROM outcomes WHERE height <= ? ORDER BY height DESC", [bounded(height)], |row| {
            let (height, finality, rows): (_, _, Vec<(&[u8], &[u8])>) =
                postcard::from_bytes(row.get_ref(0)?.as_blob()?)?;
            let effects = Arc::new(Effects { outcomes: rows.into_iter().collect(), ..Effects::default() });
            Ok(each(Record { height, finality, effects }))
        })
    }

    /// Batches at or below `height`, newest first, until they pass `bytes`.
    pub(crate) fn batches(&self, height: u64, bytes: usize) -> Result<Vec<Batch>, NodeError> {
        let (mut batches, mut taken) = (Vec::new(), 0);
        self.rows("SELECT batch FROM entries WHERE height <= ? ORDER BY height DESC", [bounded(height)], |row| {
            taken += row.get_ref(0)?.as_blob()?.len();
            batches.push(decode(row)?);
            Ok(taken < bytes)
        })?;
        Ok(batches)
    }

    /// The newest batch that is missing.
    pub(crate) fn gap(&self) -> Result<Option<Link>, NodeError> {
        self.first("SELECT link FROM gaps ORDER BY height DESC")
    }

    /// Keeps as many of `batches` as hang from `gap`, and says whether any did.
    pub(crate) fn fill(&mut self, gap: Link, batches: &[Batch]) -> Result<bool, NodeError> {
        let mut link = Some(gap);
        self.write(|database| {
            for batch in batches {
                if link != Some(batch.link()) {
                    break;
                }
                put_batch(database, batch)?;
                link = batch.previous;
            }
            database.execute(
                "DELETE FROM gaps WHERE height BETWEEN ? AND ?",
                [link.map_or(0, |link| link.height), gap.height],
            )?;
            put_gap(database, link)
        })?;
        Ok(link != Some(gap))
    }

    fn write(&mut self, work: impl FnOnce(&Connection) -> rusqlite::Result<()>) -> Result<(), NodeError> {
        let written = self.connection.transaction().and_then(|transaction| {
            work(&transaction)?;
            transaction.commit()
        });
        written.map_err(|error| NodeError::at(&self.path, error))
    }

    fn rows(
        &self,
        query: &str,
        parameters: impl Params,
        mut each: impl FnMut(&Row) -> Result<bool, Failure>,
    ) -> Result<(), NodeError> {
        let read = || -> Result<(), Failure> {
            let mut statement = self.connection.prepare_cached(query)?;
            let mut rows = statement.query(parameters)?;
            while let Some(row) = rows.next()?
                && each(row)?
            {}
            Ok(())
        };
        read().map_err(|error| NodeError::at(&self.path, error))
    }

    fn first<T: DeserializeOwned>(&self, query: &str) -> Result<Option<T>, NodeError> {
        let mut first = None;
        self.rows(query, [], |row| {
            first = Some(decode(row)?);
            Ok(false)
        })?;
        Ok(first)
    }
}

fn put_batch(database: &Connection, batch: &Batch) -> rusqlite::Result<()> {
    let mut put = database.prepare_cached("INSERT OR IGNORE INTO entries VALUES (?, ?)")?;
    put.execute(params![batch.height, encode(batch)]).map(drop)
}

/// Notes that a batch is missing, unless it is here.
fn put_gap(database: &Connection, link: Option<Link>) -> rusqlite::Result<()> {
    let Some(link) = link else { return Ok(()) };
    let held = database.query_one("SELECT 1 FROM entries WHERE height = ?", [link.height], |_| Ok(())).optional()?;
    if held.is_none() {
        database.execute("INSERT OR IGNORE INTO gaps VALUES (?, ?)", params![link.height, encode(&link)])?;
    }
    Ok(())
}

fn decode<T: DeserializeOwned>(row: &Row) -> Result<T, Failure> {
    Ok(postcard::from_bytes(row.get_ref(0)?.as_blob()?)?)
}

fn bounded(height: u64) -> i64 {
    height.try_into().unwrap_or(i64::MAX)
}
