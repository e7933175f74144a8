//! The folder of a home that `init` or `restore` is making.
//!
//! The settings are written first, under another name, and get their own last. So no command takes what a crash
//! leaves for a home, and the next of them knows that it may clear it away.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{self, Path, PathBuf};

use hearthgate_types::Problem;
use hearthgate_types::files::sync_folder_of;

use crate::keys::{self, create_file};
use crate::{HomeError, Settings, starter};

pub(crate) const DATABASE_FILES: [&str; 5] =
    ["hearthgate.db", "hearthgate.db-wal", "hearthgate.db-shm", "hearthgate.db-journal", "hearthgate.turn"];

pub(crate) struct Founding {
    dir: PathBuf,
    /// Locked, so that a second one waits.
    folder: File,
    draft: &'static str,
}

/// What a home is made of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Plan {
    Starter,
    Empty,
    Backup,
}

impl Founding {
    /// Fails if the folder holds anything that a home needs the name of, or any of a backup's `files`.
    pub(crate) fn begin(dir: &Path, settings: &str, plan: Plan, files: &[&Path]) -> Result<Self, HomeError> {
        let folder = make_folder(dir).and_then(|()| File::open(dir)).map_err(HomeError::file(dir))?;
        folder.lock().map_err(HomeError::file(dir))?;
        let is_there = |name: &Path| dir.join(name).symlink_metadata().is_ok();
        for earlier in Plan::ALL {
            let draft = Path::new(earlier.draft());
            if is_there(draft) && !is_there(Path::new(Settings::FILE)) {
                for name in earlier.parts(files).into_iter().chain([draft]).filter(|name| is_there(name)) {
                    let path = dir.join(name);
                    let removed = if path.is_dir() { fs::remove_dir_all(&path) } else { fs::remove_file(&path) };
                    removed.map_err(HomeError::file(&path))?;
                }
            }
        }
        let mut needed = [Path::new(Settings::FILE)].into_iter().chain(plan.parts(files));
        if let Some(name) = needed.find(|name| is_there(name)) {
            let (command, hint) = match plan {
                Plan::Backup => ("restore", "move that folder aside, or pick another with --dir"),
                Plan::Starter | Plan::Empty => ("init", "pick another folder with --dir"),
            };
            let cause = format!("it holds {} already, and {command} replaces nothing", name.display());
            return Err(Problem::new(dir.display(), cause).hint(hint).into());
        }
        create_file(&dir.join(plan.draft()), settings, 0o600)?;
        for name in [keys::DIR].into_iter().chain((plan == Plan::Starter).then_some(starter::DIR)) {
            let path = dir.join(name);
            make_folder(&path).map_err(HomeError::file(&path))?;
        }
        Ok(Self { dir: dir.into(), folder, draft: plan.draft() })
    }

    /// Makes the folder a home. All else in it must have been synced.
    pub(crate) fn finish(self) -> Result<(), HomeError> {
        let path = self.dir.join(Settings::FILE);
        let renamed = self.folder.sync_all().and_then(|()| fs::rename(self.dir.join(self.draft), &path));
        renamed.and_then(|()| self.folder.sync_all()).map_err(HomeError::file(&path))
    }
}

impl Plan {
    pub(crate) const ALL: [Self; 3] = [Self::Starter, Self::Empty, Self::Backup];

    /// The name of the unfinished settings.
    pub(crate) fn draft(self) -> &'static str {
        match self {
            Self::Starter => "hearthgate.toml.init",
            Self::Empty => "hearthgate.toml.init-empty",
            Self::Backup => "hearthgate.toml.restoring",
        }
    }

    /// The names that were free when they were written.
    fn parts<'a>(self, files: &[&'a Path]) -> Vec<&'a Path> {
        let mut parts = Vec::from_iter(DATABASE_FILES.into_iter().chain([keys::DIR, "authority.crt"]).map(Path::new));
        match self {
            Self::Starter => parts.push(Path::new(starter::DIR)),
            Self::Empty => {}
            Self::Backup => parts.extend_from_slice(files),
        }
        parts
    }
}

/// Makes a private folder, and any that are missing above it, so that a power cut leaves them.
pub(crate) fn make_folder(path: &Path) -> io::Result<()> {
    let path = path::absolute(path)?;
    let missing = path.ancestors().take_while(|folder| !folder.exists()).count();
    DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
    path.ancestors().take(missing).try_for_each(sync_folder_of)
}
