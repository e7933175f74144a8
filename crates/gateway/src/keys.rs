//! A home's private keys, in files that only their owner can read.

use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use ed25519_dalek::SigningKey;
use hearthgate_log::LogKey;
use hearthgate_types::{Bytes, Problem};

use crate::HomeError;

pub(crate) const DIR: &str = "keys";
const HEADER: &str = "hearthgate-key-v1";

pub(crate) struct Keys {
    /// Signs checkpoints.
    pub(crate) log: LogKey,
    /// Signs the changes made from the command line.
    pub(crate) ledger: SigningKey,
}

impl Keys {
    pub(crate) fn generate(home: &Path) -> Result<(), HomeError> {
        // A receipt shows the log's name, so the name says nothing about the home.
        let origin = format!("hearthgate/{:032x}", rand::random::<u128>());
        for name in ["log.key", "ledger.key"] {
            let secret = Bytes::<32>(rand::random());
            create_file(&home.join(DIR).join(name), &format!("{HEADER} {origin} {secret}\n"), 0o600)?;
        }
        Ok(())
    }

    pub(crate) fn load(home: &Path) -> Result<Self, HomeError> {
        let (origin, secret) = read_key(&home.join(DIR).join("log.key"))?;
        let (_, ledger) = read_key(&home.join(DIR).join("ledger.key"))?;
        Ok(Self { log: LogKey::new(&origin, &secret)?, ledger: SigningKey::from_bytes(&ledger) })
    }
}

/// Writes a new file through to the disk. It never replaces one.
pub(crate) fn create_file(path: &Path, text: &str, mode: u32) -> Result<(), HomeError> {
    let write = || {
        let mut file = OpenOptions::new().write(true).create_new(true).mode(mode).open(path)?;
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
        path.parent().filter(|parent| *parent != Path::new("")).map_or(Ok(()), |parent| File::open(parent)?.sync_all())
    };
    write().map_err(HomeError::file(path))
}

/// Reads a file that holds a secret, unless others can read it too.
pub fn read_private(path: &Path) -> Result<String, HomeError> {
    if fs::metadata(path).map_err(HomeError::file(path))?.mode() & 0o077 != 0 {
        let problem = Problem::new(path.display(), "other users can read or write this secret");
        return Err(problem.hint("run `chmod 600` on it").into());
    }
    fs::read_to_string(path).map_err(HomeError::file(path))
}

fn read_key(path: &Path) -> Result<(String, [u8; 32]), HomeError> {
    let text = read_private(path)?;
    let key = match text.split_whitespace().collect::<Vec<_>>()[..] {
        [HEADER, origin, secret] => Bytes::parse(secret).map(|secret| (origin.to_owned(), secret.0)),
        _ => None,
    };
    Ok(key.ok_or_else(|| Problem::new(path.display(), "this key is damaged, or is from a newer hearthgate"))?)
}
