//! The JSON files of issuers and holders.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::anyhow;
use hearthgate_types::files::{read_private, sync_folder_of};
use hearthgate_types::{Problem, Source};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

/// A file with a secret in it. Only its owner can read it, and a crash leaves it either old or new.
pub(crate) struct PrivateFile {
    path: PathBuf,
    /// `issuer` or `wallet`, which is also its command and its option.
    kind: &'static str,
}

impl PrivateFile {
    pub(crate) fn new(path: Option<PathBuf>, kind: &'static str) -> anyhow::Result<Self> {
        let default = || Some(std::env::home_dir()?.join(format!(".hearthgate-{kind}.json")));
        Ok(Self { path: path.or_else(default).ok_or_else(|| anyhow!("name the file with --{kind}"))?, kind })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn create(&self, value: &impl Serialize) -> anyhow::Result<()> {
        if self.path.symlink_metadata().is_ok() {
            return Err(self.fault("it is there already, and a secret is never replaced").into());
        }
        let path = std::path::absolute(&self.path).map_err(|error| self.fault(error))?;
        Ok(write(&path, value, false).map_err(|error| self.fault(error))?)
    }

    pub(crate) fn read<T: DeserializeOwned>(&self) -> anyhow::Result<T> {
        let text = read_private(&self.existing()?)?;
        // The parser's own message, and the line at fault, could quote the secret.
        let unreadable = |error: serde_json::Error| {
            let place = format!("{}:{}", self.path.display(), error.line());
            Problem::new(
                place,
                format_args!("this is no {} file, or it is damaged, or from a newer hearthgate", self.kind),
            )
        };
        Ok(serde_json::from_str(&text).map_err(unreadable)?)
    }

    /// Changes it on disk, and only then gives the result: an issuer must know of all that it has handed out.
    pub(crate) fn change<T: Serialize + DeserializeOwned, R>(
        &self,
        change: impl FnOnce(&mut T) -> Result<R, Problem>,
    ) -> anyhow::Result<R> {
        let path = self.existing()?;
        // The file itself is replaced, so the lock is on its folder.
        let _lock =
            File::open(folder(&path)).and_then(|it| it.lock().map(|()| it)).map_err(|error| self.fault(error))?;
        let mut value = self.read()?;
        let result = change(&mut value)?;
        write(&path, &value, true).map_err(|error| self.fault(error))?;
        Ok(result)
    }

    fn existing(&self) -> Result<PathBuf, Problem> {
        let hint = format!("make one with `hearthgate {0} create`, or name it with --{0}", self.kind);
        fs::canonicalize(&self.path).map_err(|error| self.fault(error).hint(hint))
    }

    fn fault(&self, cause: impl std::fmt::Display) -> Problem {
        Problem::new(self.path.display(), cause)
    }
}

/// Reads a card, an application or credentials. `-` is standard input.
pub(crate) fn read_public<T: DeserializeOwned>(path: &Path, what: &str) -> Result<T, Problem> {
    let source = Source::read(if path == Path::new("-") { Path::new("/dev/stdin") } else { path })?;
    // It may be a wallet or an issuer's file, given by mistake, so no line of it is shown.
    serde_json::from_str(&source.text).map_err(|error| {
        Problem { excerpt: None, ..source.json_problem(&error) }.hint(format_args!("it must be {what}"))
    })
}

fn write(path: &Path, value: &impl Serialize, replace: bool) -> std::io::Result<()> {
    let mut file = NamedTempFile::new_in(folder(path))?;
    file.write_all((serde_json::to_string_pretty(value)? + "\n").as_bytes())?;
    file.as_file().sync_all()?;
    if replace { file.persist(path) } else { file.persist_noclobber(path) }?;
    sync_folder_of(path)
}

fn folder(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
