//! A home's private keys, in files that only their owner can read.
//!
//! While a key is being replaced, its file holds both the old and the new one, and the database says which is in force.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use ed25519_dalek::SigningKey;
use hearthgate_contracts::{State, certificates};
use hearthgate_log::{LogError, LogKey, PublicKey};
use hearthgate_store::{KeySource, StoreError};
pub(crate) use hearthgate_types::files::create_file;
pub(crate) use hearthgate_types::files::read_private;
use hearthgate_types::files::sync_folder_of;
use hearthgate_types::{Bytes, Problem};
use parking_lot::Mutex;

use crate::HomeError;

pub(crate) const DIR: &str = "keys";
pub(crate) const LOG: &str = "log.key";
pub(crate) const LEDGER: &str = "ledger.key";
pub(crate) const CONSORTIUM: &str = "consortium.key";
/// Ends the name of a file that is about to replace another. No file of the user's would.
pub(crate) const DRAFT: &str = "hearthgate-draft";
const HEADER: &str = "hearthgate-key-v1";

pub(crate) struct Keys {
    /// Signs checkpoints.
    pub(crate) log: LogKeys,
    /// The file of the key that signs changes.
    ledger: PathBuf,
}

/// The log's key, which another process may replace at any time.
pub(crate) struct LogKeys {
    path: PathBuf,
    /// The file's first key when the home was opened.
    first: LogKey,
    /// Those that have signed since. A read that began before a handover still needs the earlier one.
    later: Mutex<Vec<LogKey>>,
}

/// One line of a key file.
pub(crate) struct Secret {
    /// The log or the ledger that it signs for.
    pub(crate) origin: String,
    bytes: [u8; 32],
}

impl Keys {
    pub(crate) fn generate(home: &Path) -> Result<(), HomeError> {
        let origin = new_origin();
        [LOG, LEDGER].iter().try_for_each(|name| create_key(&path(home, name), &origin))
    }

    pub(crate) fn load(home: &Path) -> Result<Self, HomeError> {
        let (log, ledger) = (path(home, LOG), path(home, LEDGER));
        let first = read_first(&log)?.log_key()?;
        read_first(&ledger)?;
        Ok(Self { log: LogKeys { path: log, first, later: Mutex::default() }, ledger })
    }

    /// The key that signs changes in this state, with its next sequence number. A ledger's first has none yet.
    pub(crate) fn ledger(&self, state: &dyn State) -> Result<(Secret, Option<u64>), HomeError> {
        for secret in read_all(&self.ledger)? {
            if let Some(sequence) = certificates::next_sequence(state, &secret.signer())? {
                return Ok((secret, Some(sequence)));
            }
        }
        Ok((read_first(&self.ledger)?, None))
    }
}

impl LogKeys {
    /// The key that checks this checkpoint. If the home has none such, one that will refuse it.
    pub(crate) fn public(&self, checkpoint: &str) -> PublicKey {
        self.signer_of(checkpoint).as_ref().unwrap_or(&self.first).public().clone()
    }
}

impl KeySource for LogKeys {
    fn signer_of(&self, checkpoint: &str) -> Result<LogKey, StoreError> {
        let signed = |key: &LogKey| checkpoint.is_empty() || key.public().is_named_in(checkpoint);
        let mut later = self.later.lock();
        if let Some(key) = later.iter().rev().chain([&self.first]).find(|key| signed(key)) {
            return Ok(key.clone());
        }
        for secret in read_all(&self.path).map_err(io::Error::other)? {
            let key = secret.log_key()?;
            if signed(&key) {
                later.push(key.clone());
                return Ok(key);
            }
        }
        Err(StoreError::Damaged(format!("its last checkpoint is not signed by the key in {}", self.path.display())))
    }
}

impl Secret {
    pub(crate) fn random(origin: &str) -> Self {
        Self { origin: origin.into(), bytes: rand::random() }
    }

    pub(crate) fn log_key(&self) -> Result<LogKey, LogError> {
        LogKey::new(&self.origin, &self.bytes)
    }

    pub(crate) fn signing_key(&self) -> SigningKey {
        SigningKey::from_bytes(&self.bytes)
    }

    pub(crate) fn signer(&self) -> Bytes<32> {
        Bytes(self.signing_key().verifying_key().to_bytes())
    }

    pub(crate) fn line(&self) -> String {
        format!("{HEADER} {} {}\n", self.origin, Bytes(self.bytes))
    }
}

pub(crate) fn path(home: &Path, name: &str) -> PathBuf {
    home.join(DIR).join(name)
}

/// A receipt shows its log's name, so the name says nothing about the home.
pub(crate) fn new_origin() -> String {
    format!("hearthgate/{:032x}", rand::random::<u128>())
}

/// Makes the key that speaks to a consortium, unless it is there. It shares nothing with the home's other keys.
pub(crate) fn make_consortium(home: &Path) -> Result<(), HomeError> {
    let path = path(home, CONSORTIUM);
    if path.exists() { Ok(()) } else { create_key(&path, "consortium") }
}

pub(crate) fn consortium(home: &Path) -> Result<SigningKey, HomeError> {
    Ok(read_first(&path(home, CONSORTIUM))?.signing_key())
}

/// Waits until no other process is replacing a key or copying the home, and keeps them out until it is dropped.
pub(crate) fn lock(home: &Path) -> Result<File, HomeError> {
    let path = home.join(DIR);
    File::open(&path).and_then(|folder| folder.lock().map(|()| folder)).map_err(HomeError::file(&path))
}

/// Adds a key to a file, has `put_in_force` do that, and then takes the others out. Hold the [`lock`].
///
/// A crash at any point leaves the key that is in force in the file. No key is taken out after a failure,
/// since a commit that failed may be on the disk all the same.
pub(crate) fn replace<T>(
    path: &Path,
    new: &str,
    put_in_force: impl FnOnce() -> Result<T, HomeError>,
) -> Result<T, HomeError> {
    replace_file(path, format!("{}\n{new}", read_private(path)?.trim_end()).as_bytes(), 0o600)?;
    let value = put_in_force()?;
    replace_file(path, new.as_bytes(), 0o600).map(|()| value)
}

/// A crash leaves the file either old or new. It keeps its owner, so that root can work on a service's home.
pub(crate) fn replace_file(path: &Path, bytes: &[u8], mode: u32) -> Result<(), HomeError> {
    let draft = path.with_added_extension(DRAFT);
    let write = || {
        remove_if_there(&draft)?;
        let mut file = OpenOptions::new().write(true).create_new(true).mode(mode).open(&draft)?;
        let own = file.metadata()?.uid();
        if let Some(owner) = fs::metadata(path).ok().map(|old| old.uid()).filter(|&owner| owner != own) {
            fchown(&file, Some(owner), None)?;
        }
        file.write_all(bytes)?;
        file.sync_all()?;
        fs::rename(&draft, path)?;
        sync_folder_of(path)
    };
    write().map_err(HomeError::file(path))
}

pub(crate) fn remove_if_there(path: &Path) -> io::Result<()> {
    fs::remove_file(path).or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

fn create_key(path: &Path, origin: &str) -> Result<(), HomeError> {
    Ok(create_file(path, &Secret::random(origin).line(), 0o600)?)
}

fn read_first(path: &Path) -> Result<Secret, Problem> {
    read_all(path)?.into_iter().next().ok_or_else(|| unreadable(path))
}

fn read_all(path: &Path) -> Result<Vec<Secret>, Problem> {
    let text = read_private(path)?;
    let words: Vec<_> = text.split_whitespace().collect();
    let keys = words.chunks(3).map(|line| match *line {
        [HEADER, origin, secret] => {
            Bytes::parse(secret).map(|secret| Secret { origin: origin.into(), bytes: secret.0 })
        }
        _ => None,
    });
    keys.collect::<Option<_>>().ok_or_else(|| unreadable(path))
}

fn unreadable(path: &Path) -> Problem {
    Problem::new(path.display(), "this key is damaged, or is from a newer hearthgate")
}
