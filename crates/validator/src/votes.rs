//! Keeps a validator that has lost its journal from voting twice in one view.
//!
//! One file, among consensus's own, holds a height. It says that every vote this key has cast after that block is in the
//! journal beside it. Making a key writes 0. If the file is missing, so is the journal, and the validator only watches
//! until a block is final that was proposed after it started: no earlier life of it can have voted in a later view.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use hearthgate_chain::Header;
use hearthgate_types::files::sync_folder_of;

use crate::NodeError;
use crate::ledger::MAX_AHEAD_MS;

/// Consensus's folder within the data folder.
pub(crate) const FOLDER: &str = "consensus";
const FILE: &str = "votes-kept-since";
/// Validators whose clocks differ by more than this cannot connect.
const MAX_CLOCK_GAP_MS: i64 = 5_000;

/// Starts the data folder of a key that has just been made.
pub fn never_voted(data: &Path) -> Result<(), NodeError> {
    Votes { path: data.join(FOLDER).join(FILE), since: None, fresh_after_ms: 0 }.keep_since(0)
}

pub(crate) struct Votes {
    path: PathBuf,
    since: Option<u64>,
    /// A block with a later time was surely proposed after this process started.
    fresh_after_ms: i64,
}

impl Votes {
    pub(crate) fn open(data: &Path, now: Duration) -> Result<Self, NodeError> {
        let path = data.join(FOLDER).join(FILE);
        let since = match fs::read_to_string(&path) {
            Ok(text) => text.trim().parse().ok(),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(NodeError::at(&path, error)),
        };
        if since.is_none() {
            tracing::warn!(
                "this key's earlier votes are not on this disk; it will vote once the others make a new block"
            );
        }
        Ok(Self { path, since, fresh_after_ms: now.as_millis() as i64 + MAX_AHEAD_MS + MAX_CLOCK_GAP_MS })
    }

    pub(crate) fn known(&self) -> bool {
        self.since.is_some()
    }

    /// Whether to vote after `head`. It gives up the epochs before, whose journals may then be deleted.
    pub(crate) fn allow(&mut self, head: &Header, epoch_length: u64) -> Result<bool, NodeError> {
        let boundary = ((head.height + 1) / epoch_length * epoch_length).saturating_sub(1);
        match self.since {
            None if head.height > 0 && head.time_ms > self.fresh_after_ms => self.keep_since(head.height)?,
            Some(since) if since < boundary => self.keep_since(boundary)?,
            _ => {}
        }
        Ok(self.since.is_some_and(|since| since <= head.height))
    }

    fn keep_since(&mut self, height: u64) -> Result<(), NodeError> {
        let folder = self.path.parent().unwrap_or(&self.path);
        let write = || {
            fs::create_dir_all(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            writeln!(file, "{height}")?;
            file.as_file().sync_all()?;
            file.persist(&self.path)?;
            sync_folder_of(&self.path)
        };
        write().map_err(|error| NodeError::at(&self.path, error))?;
        self.since = Some(height);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn block(height: u64, time_ms: i64) -> Header {
        Header { height, time_ms, ..Header::default() }
    }

    #[test]
    fn empty_disk_waits_for_a_block_from_after_the_start() {
        let data = tempfile::tempdir().unwrap();
        let mut votes = Votes::open(data.path(), Duration::from_secs(100)).unwrap();
        assert!(!votes.allow(&block(0, 200_000), 8).unwrap());
        assert!(!votes.allow(&block(50, 107_000), 8).unwrap());
        assert!(votes.allow(&block(51, 107_001), 8).unwrap());

        let mut restarted = Votes::open(data.path(), Duration::from_secs(200)).unwrap();
        assert!(!restarted.allow(&block(50, 107_000), 8).unwrap());
        assert!(restarted.allow(&block(51, 107_001), 8).unwrap());
    }

    #[test]
    fn older_database_does_not_vote_in_an_epoch_whose_journal_is_gone() {
        let data = tempfile::tempdir().unwrap();
        never_voted(data.path()).unwrap();
        let open = || Votes::open(data.path(), Duration::from_secs(100)).unwrap();
        assert!(open().allow(&block(0, 0), 8).unwrap());
        assert!(open().allow(&block(15, 1), 8).unwrap());
        assert!(!open().allow(&block(14, 1), 8).unwrap());
    }
}
