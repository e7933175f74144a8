//! Users' files, and files that hold keys.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use crate::limits::FILE_BYTES;
use crate::{Problem, Source};

/// Reads a user's file, unless it is past the size limit.
pub fn read_bytes(path: &Path) -> Result<Vec<u8>, Problem> {
    let failed = |error| Problem::new(path.display(), error);
    let file = File::open(path).map_err(failed)?;
    let size = file.metadata().map_err(failed)?.len();
    let mut bytes = Vec::new();
    if size <= FILE_BYTES {
        bytes.reserve_exact(size as usize);
        // A pipe has no size, and may never end.
        file.take(FILE_BYTES + 1).read_to_end(&mut bytes).map_err(failed)?;
    }
    if size.max(bytes.len() as u64) > FILE_BYTES {
        return Err(Problem::new(path.display(), format_args!("the file is larger than {} MiB", FILE_BYTES >> 20)));
    }
    Ok(bytes)
}

/// Writes a new file through to the disk. It never replaces one.
pub fn create_file(path: &Path, text: &str, mode: u32) -> Result<(), Problem> {
    let write = || {
        let mut file = OpenOptions::new().write(true).create_new(true).mode(mode).open(path)?;
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
        sync_folder_of(path)
    };
    write().map_err(|error| Problem::new(path.display(), error))
}

/// Makes a file's name outlast a power cut.
pub fn sync_folder_of(path: &Path) -> io::Result<()> {
    std::path::absolute(path)?.parent().map_or(Ok(()), |folder| File::open(folder)?.sync_all())
}

/// Reads a file that holds a secret, unless others can read it too.
pub fn read_private(path: &Path) -> Result<String, Problem> {
    if fs::metadata(path).map_err(|error| Problem::new(path.display(), error))?.mode() & 0o077 != 0 {
        let problem = Problem::new(path.display(), "other users can read or write this secret");
        return Err(problem.hint("run `chmod 600` on it"));
    }
    Ok(Source::read(path)?.text)
}
