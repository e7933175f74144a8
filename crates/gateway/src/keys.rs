//! A home's private keys, in files that only their owner can read.

use std::path::Path;

use ed25519_dalek::SigningKey;
use hearthgate_log::LogKey;
pub(crate) use hearthgate_types::files::create_file;
pub use hearthgate_types::files::read_private;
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

fn read_key(path: &Path) -> Result<(String, [u8; 32]), HomeError> {
    let text = read_private(path)?;
    let key = match text.split_whitespace().collect::<Vec<_>>()[..] {
        [HEADER, origin, secret] => Bytes::parse(secret).map(|secret| (origin.to_owned(), secret.0)),
        _ => None,
    };
    Ok(key.ok_or_else(|| Problem::new(path.display(), "this key is damaged, or is from a newer hearthgate"))?)
}
