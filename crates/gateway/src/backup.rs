//! Copies a home into one file, while it is served.

use std::fs::{self, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};

use hearthgate_log::Checkpoint;
use hearthgate_store::{Backup, KeySource, SavedFile, Store};
use hearthgate_types::files::sync_folder_of;
use hearthgate_types::limits::FILE_BYTES;
use hearthgate_types::{Problem, Source};
use tempfile::TempPath;

use crate::founding::{DATABASE_FILES, Plan};
use crate::home::DATABASE;
use crate::keys::{self, Keys};
use crate::{Authority, Home, HomeError, Settings, audit};

/// The learner fetches or works out again all that it keeps in its folder. The settings are read apart.
const UNWANTED: [&str; 3] = [Settings::FILE, "learning", "lost+found"];

/// A backup that is on disk.
#[derive(Debug)]
pub struct BackedUp {
    /// The end of the log in it.
    pub checkpoint: Checkpoint,
    /// Files of the user's own that it does not hold, each with the cause.
    pub left_out: Vec<Problem>,
}

impl Home {
    /// Writes a backup to a new file. It gets that name only once it has been verified, synced and read back,
    /// so a crash leaves at most a hidden folder beside it.
    pub fn back_up(&self, destination: &Path) -> Result<BackedUp, HomeError> {
        let scratch = tempfile::Builder::new()
            .prefix(".hearthgate-backup-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(self.folder_for(destination)?)
            .map_err(HomeError::file(destination))?;
        let (copy, failed) = (scratch.path().join(DATABASE), |error| Problem::new(destination.display(), error));

        let lock = keys::lock(self.dir())?;
        let (made, keys) = (self.clock().now(), Keys::load(self.dir())?);
        let (mut files, left_out) = gather(self.dir())?;
        // An editor may have saved the settings as UTF-16.
        let bytes = Source::read(&self.dir().join(Settings::FILE))?.text.into_bytes();
        files.push(SavedFile { name: Settings::FILE.into(), mode: 0o600, bytes });
        self.store.check()?;
        self.reader().copy_to(&copy).map_err(failed)?;
        let store = Store::open(&copy).map_err(failed)?;
        let key = keys.log.signer_of(&store.reader().head()?.checkpoint)?;
        if keys.ledger(&store.reader().state()?)?.1.is_none() {
            let path = keys::path(self.dir(), keys::LEDGER);
            return Err(Problem::new(path.display(), "it is not the key that signs this home's changes").into());
        }
        drop(lock);

        let checkpoint = audit::verify(&store, key.public(), None)?.checkpoint;
        drop(store);
        Backup::pack(&copy, made, &files).map_err(failed)?;
        Backup::open(&copy)?;
        let publish = || {
            TempPath::try_from_path(&copy)?.persist_noclobber(destination)?;
            sync_folder_of(destination)
        };
        publish().map_err(HomeError::file(destination))?;
        Ok(BackedUp { checkpoint, left_out })
    }

    /// Empties the write-ahead log of what was erased. Waiting inside SQLite for a backup would hold up every decision.
    pub(crate) fn scrub(&self) -> Result<(), HomeError> {
        let _lock = keys::lock(self.dir())?;
        Ok(self.store.scrub()?)
    }

    fn folder_for(&self, destination: &Path) -> Result<PathBuf, HomeError> {
        let refuse = |cause, hint| Err(Problem::new(destination.display(), cause).hint(hint).into());
        if destination.symlink_metadata().is_ok() {
            return refuse("it is there already, and a backup replaces nothing", "name a file that does not exist yet");
        }
        let path = path::absolute(destination).map_err(HomeError::file(destination))?;
        let folder = path.parent().unwrap_or(&path);
        let folder = folder.canonicalize().map_err(HomeError::file(folder))?;
        if folder.starts_with(self.dir().canonicalize().map_err(HomeError::file(self.dir()))?) {
            return refuse("it is inside the home's folder", "keep backups on another disk");
        }
        Ok(folder)
    }
}

/// The home's files other than the database, smallest first, and those that are unreadable or too much.
fn gather(home: &Path) -> Result<(Vec<SavedFile>, Vec<Problem>), HomeError> {
    let (mut found, mut left_out, mut names) = (Vec::<(PathBuf, Metadata)>::new(), Vec::new(), vec![PathBuf::new()]);
    let mut leave_out = |name: &Path, error: io::Error| {
        use ErrorKind::{FileTooLarge, NotFound, PermissionDenied, Unsupported};
        match error.kind() {
            NotFound | PermissionDenied | FileTooLarge | Unsupported if !is_ours(name) => {
                left_out.push(Problem::new(home.join(name).display(), error));
                Ok(())
            }
            _ => Err(HomeError::file(&home.join(name))(error)),
        }
    };
    while let Some(name) = names.pop() {
        let mut look = || -> io::Result<()> {
            let path = home.join(&name);
            let metadata = if is_ours(&name) { path.metadata() } else { path.symlink_metadata() }?;
            if metadata.is_symlink() {
                return Err(io::Error::new(ErrorKind::Unsupported, "it is a link, and may lead out of the home"));
            } else if metadata.is_dir() {
                for entry in fs::read_dir(path)? {
                    names.extend(Some(name.join(entry?.file_name())).filter(|name| is_wanted(name)));
                }
            } else if metadata.is_file() {
                found.push((name.clone(), metadata));
            }
            Ok(())
        };
        look().or_else(|error| leave_out(&name, error))?;
    }

    found.sort_by_key(|(_, metadata)| metadata.len());
    let (mut files, mut total) = (Vec::new(), 0);
    for (name, metadata) in found {
        total += metadata.len();
        let cause = || format!("a backup takes at most {} MiB of files besides the database", FILE_BYTES >> 20);
        let too_much = || Err(io::Error::new(ErrorKind::FileTooLarge, cause()));
        match if total > FILE_BYTES { too_much() } else { fs::read(home.join(&name)) } {
            Ok(bytes) => files.push(SavedFile { name, mode: metadata.permissions().mode() & 0o777, bytes }),
            Err(error) => leave_out(&name, error)?,
        }
    }
    Ok((files, left_out))
}

fn is_wanted(name: &Path) -> bool {
    let ends_in = |extension: &str| name.extension().is_some_and(|own| own == extension);
    let is_lock = ends_in("lock") && name.parent() == Some(Path::new(""));
    let mut unwanted = UNWANTED.into_iter().chain(DATABASE_FILES).chain(Plan::ALL.map(Plan::draft));
    !(is_lock || ends_in(keys::DRAFT) || unwanted.any(|unwanted| name == Path::new(unwanted)))
}

/// Whether a home cannot do without it.
fn is_ours(name: &Path) -> bool {
    name.starts_with(keys::DIR) || name == Path::new("") || name == Authority::certificate_path(Path::new(""))
}
