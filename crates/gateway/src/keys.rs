//! A home's private keys, in files that only their owner can read.

use std::path::Path;

use ed25519_dalek::SigningKey;
use hearthgate_log::LogKey;
pub(crate) use hearthgate_types::files::create_file;
pub(crate) use hearthgate_types::files::read_private;
use hearthgate_types::{Bytes, Problem};

use crate::HomeError;

pub(crate) const DIR: &str = "keys";
const CONSORTIUM: &str = "consortium.key";
const HEADER: &str = "hearthgate-key-v1";

pub(crate) struct Keys {
    /// Signs checkpoints.
    pub(crate) log: LogKey,
    /// Signs the changes made from the command line.
    pub(crate) ledger: SigningKey,
}

impl Keys {
    pub(crate) fn generate(home: &Path) -> Result<(), HomeError> {
        let origin = new_origin();
        ["log.key", "ledger.key"].iter().try_for_each(|name| create_key(&home.join(DIR).join(name), &origin))
    }

    pub(crate) fn load(home: &Path) -> Result<Self, HomeError> {
        let (origin, secret) = read_key(&home.join(DIR).join("log.key"))?;
        let (_, ledger) = read_key(&home.join(DIR).join("ledger.key"))?;
        Ok(Self { log: LogKey::new(&origin, &secret)?, ledger: SigningKey::from_bytes(&ledger) })
    }
}

/// A receipt shows its log's name, so the name says nothing about the home.
pub(crate) fn new_origin() -> String {
    format!("hearthgate/{:032x}", rand::random::<u128>())
}

/// Makes the key that speaks to a consortium, unless it is there. It shares nothing with the home's other keys.
pub(crate) fn make_consortium(home: &Path) -> Result<(), HomeError> {
    let path = home.join(DIR).join(CONSORTIUM);
    if path.exists() { Ok(()) } else { create_key(&path, "consortium") }
}

pub(crate) fn consortium(home: &Path) -> Result<SigningKey, HomeError> {
    Ok(SigningKey::from_bytes(&read_key(&home.join(DIR).join(CONSORTIUM))?.1))
}

fn create_key(path: &Path, origin: &str) -> Result<(), HomeError> {
    Ok(create_file(path, &format!("{HEADER} {origin} {}\n", Bytes::<32>(rand::random())), 0o600)?)
}

fn read_key(path: &Path) -> Result<(String, [u8; 32]), HomeError> {
    let text = read_private(path)?;
    let key = match text.split_whitespace().collect::<Vec<_>>()[..] {
        [HEADER, origin, secret] => Bytes::parse(secret).map(|secret| (origin.to_owned(), secret.0)),
        _ => None,
    };
    Ok(key.ok_or_else(|| Problem::new(path.display(), "this key is damaged, or is from a newer hearthgate"))?)
}
