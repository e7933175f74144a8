//! What the learner keeps of a task, in the home's `learning/ID/`. The id is the consent's.

use std::fs::{self, DirBuilder, File};
use std::io::{self, BufReader, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use hearthgate_contracts::consents;
use hearthgate_gateway::Home;
use hearthgate_gateway::learning::Consent;
use hearthgate_learning::weights;
use hearthgate_types::files::sync_folder_of;

const DIR: &str = "learning";

/// A task's folder in a home.
pub struct Shelf(PathBuf);

/// A global model that the home holds.
pub struct Kept {
    /// The round that made it, or 0 if that is not known.
    pub round: u32,
    /// Its weights.
    pub weights: Vec<f32>,
}

impl Shelf {
    /// The folder need not exist yet.
    pub fn of(home: &Home, consent: &Consent) -> Self {
        Self(home.dir().join(DIR).join(&consent.id))
    }

    /// The latest global model, once a round has finished.
    pub fn model(&self) -> anyhow::Result<Option<Kept>> {
        let Some(&round) = self.rounds()?.iter().max() else { return Ok(None) };
        let path = self.model_file(round);
        let weights = File::open(&path).map_err(Into::into).and_then(|file| weights::read_model(BufReader::new(file)));
        Ok(Some(Kept { round, weights: weights.with_context(|| path.display().to_string())? }))
    }

    /// Where the features of the home's images are kept while the task runs.
    pub(crate) fn cache(&self) -> PathBuf {
        self.0.join("cache")
    }

    pub(crate) fn outbox(&self) -> PathBuf {
        self.0.join("update")
    }

    pub(crate) fn has_model(&self, round: u32) -> bool {
        self.model_file(round).exists()
    }

    /// Replaces the model.
    pub(crate) fn keep_model(&self, round: u32, weights: &[f32]) -> anyhow::Result<()> {
        replace(&self.model_file(round), &[&weights::encode_model(weights)?])?;
        let others = self.rounds()?.into_iter().filter(|&other| other != round);
        others.map(|other| self.model_file(other)).try_for_each(|path| remove(&path))
    }

    /// Removes all that came from the home's data.
    pub(crate) fn clear(&self) -> anyhow::Result<()> {
        [self.outbox(), unfinished(&self.outbox()), self.cache()].iter().try_for_each(|path| remove(path))
    }

    /// Clears the folders of tasks that the owner has left, and removes those that the home has forgotten.
    pub(crate) fn tidy(home: &Home, is_in_use: impl Fn(&str) -> bool) -> anyhow::Result<()> {
        let (known, dir) = (consents::all(&home.reader().state()?)?, home.dir().join(DIR));
        let is_id = |name: &String| name.len() == 32 && name.bytes().all(|digit| digit.is_ascii_hexdigit());
        for id in names(&dir)?.iter().filter(|name| is_id(name) && !is_in_use(name)) {
            match known.iter().find(|consent| consent.id == *id) {
                Some(consent) if consent.ended.is_none() => {}
                Some(consent) => Self::of(home, consent).clear()?,
                None => remove(&dir.join(id))?,
            }
        }
        Ok(())
    }

    /// A crash may leave an older model beside the latest.
    fn rounds(&self) -> anyhow::Result<Vec<u32>> {
        let round = |name: &String| name.strip_prefix("round-")?.strip_suffix(".weights")?.parse().ok();
        Ok(names(&self.0)?.iter().filter_map(round).collect())
    }

    fn model_file(&self, round: u32) -> PathBuf {
        self.0.join(format!("round-{round}.weights"))
    }
}

/// Writes a file through to the disk. A crash leaves the old one whole, or the new one.
pub(crate) fn replace(path: &Path, parts: &[&[u8]]) -> anyhow::Result<()> {
    let write = || -> io::Result<()> {
        let (folder, draft) = (path.parent().ok_or(ErrorKind::NotFound)?, unfinished(path));
        // A new folder must reach the disk too: the task's in `learning`, and that in the home.
        let to_sync = if folder.exists() { 1 } else { 3 };
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let mut file = File::create(&draft)?;
        parts.iter().try_for_each(|part| file.write_all(part))?;
        file.sync_all()?;
        fs::rename(draft, path)?;
        path.ancestors().take(to_sync).try_for_each(sync_folder_of)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// One name serves every write in the folder, so crashes leave no more than one such file.
fn unfinished(path: &Path) -> PathBuf {
    path.with_file_name("unfinished")
}

fn remove(path: &Path) -> anyhow::Result<()> {
    match if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) } {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.with_context(|| format!("cannot remove {}", path.display())),
    }
}

fn names(folder: &Path) -> anyhow::Result<Vec<String>> {
    let listed = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
    match listed {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        listed => {
            let names: Vec<_> = listed.with_context(|| folder.display().to_string())?;
            Ok(names.into_iter().filter_map(|name| name.into_string().ok()).collect())
        }
    }
}
