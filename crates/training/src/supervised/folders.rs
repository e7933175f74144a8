//! Finds pictures and their classes, in folders as people keep them.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hearthgate_types::Problem;
use unicode_normalization::UnicodeNormalization;

use super::{Inputs, Read, cars, key, note};

const MOST_FILES: usize = 1_000_000;
const MOST_DEPTH: usize = 16;
const ENDINGS: [&str; 5] = ["jpg", "jpeg", "jpe", "jfif", "png"];
/// What archivers, file servers and desktops leave behind, beside names that start with a dot.
const LITTER: [&str; 6] = ["__macosx", "@eadir", "#recycle", "$recycle.bin", "thumbs.db", "desktop.ini"];

/// Which part of a set that comes in parts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    Training,
    /// For training with privacy. No picture or row may then decide whether loading fails, or how another is read.
    Private,
    Testing,
}

/// Pictures, each with its place in `classes`.
pub(super) struct Listing {
    pub(super) classes: Vec<String>,
    pub(super) pictures: Vec<(PathBuf, usize)>,
    pub(super) notes: Vec<String>,
}

/// The pictures that a model is to be given, each with the number of its class there if that is wanted.
pub(super) struct Chosen {
    pub(super) root: PathBuf,
    pub(super) pictures: Vec<(PathBuf, Option<usize>)>,
    /// How many there are of all classes. A limit on the chosen ones would let a task count a class.
    pub(super) listed: usize,
    pub(super) private: bool,
    pub(super) notes: Vec<String>,
}

/// Goes through folders, and meets no file twice: privacy is promised for each picture once.
#[derive(Default)]
struct Walk {
    met: HashSet<(u64, u64)>,
    visits: usize,
    strays: Vec<PathBuf>,
    too_deep: Vec<PathBuf>,
}

/// The pictures in a folder for each class, or in Stanford Cars' layout.
pub(super) fn list(root: &Path, part: Part) -> Result<Listing, Problem> {
    if let Some(listing) = cars::list(root, part)? {
        return Ok(listing);
    }
    let root = descend(root, part)?;
    let (mut walk, mut found) = (Walk::default(), BTreeMap::<String, (String, Vec<PathBuf>)>::new());
    walk.met.extend(fs::metadata(&root).map(|about| (about.dev(), about.ino())));
    for entry in entries(&root)? {
        let mut pictures = Vec::new();
        if entry.is_dir() {
            walk.visit(entry.clone(), 0, &mut pictures)?;
        } else {
            walk.strays.push(entry.clone());
        }
        if !pictures.is_empty() {
            let name = name(&entry);
            found.entry(key(&name)).or_insert((name, Vec::new())).1.append(&mut pictures);
        }
    }
    if found.is_empty() && part != Part::Private {
        let problem = Problem::new(root.display(), "it holds no folder with JPEG or PNG pictures");
        return Err(problem.hint("put the pictures of each class in a folder that has the class's name"));
    }
    let (classes, pictures): (Vec<_>, Vec<_>) = found.into_values().unzip();
    let pictures = pictures.into_iter().enumerate().flat_map(|(class, all)| all.into_iter().map(move |it| (it, class)));
    Ok(Listing {
        classes,
        pictures: pictures.collect(),
        notes: walk.notes("that are no JPEG or PNG in a class's folder"),
    })
}

/// The pictures of these classes, or with no part, all pictures.
pub(super) fn choose(root: &Path, part: Option<Part>, classes: &[String]) -> Result<Chosen, Problem> {
    let Some(part) = part else {
        let (mut walk, mut pictures) = (Walk::default(), Vec::new());
        if fs::metadata(root).map_err(|error| Problem::new(root.display(), error))?.is_file() {
            pictures.push(root.into());
        } else {
            walk.visit(root.into(), 0, &mut pictures)?;
        }
        let (listed, pictures) = (pictures.len(), pictures.into_iter().map(|path| (path, None)).collect());
        return Ok(Chosen {
            root: root.into(),
            pictures,
            listed,
            private: false,
            notes: walk.notes("that are no JPEG or PNG"),
        });
    };
    let Listing { classes: found, pictures, mut notes } = list(root, part)?;
    let (listed, private) = (pictures.len(), part == Part::Private);
    let numbers = BTreeMap::from_iter(classes.iter().enumerate().map(|(number, class)| (key(class), number)));
    let known = Vec::from_iter(found.iter().map(|class| numbers.get(&key(class)).copied()));
    let pictures = Vec::from_iter(pictures.into_iter().filter_map(|(path, at)| Some((path, Some(known[at]?)))));
    if pictures.is_empty() && !private {
        let problem = Problem::new(root.display(), "none of its folders is named for a class of the task");
        return Err(problem.hint(note("the task's classes", classes.iter()).unwrap_or_default()));
    }
    let unknown = Vec::from_iter(found.iter().zip(&known).filter(|(_, number)| number.is_none()).map(|it| it.0));
    notes.extend(note("left out, classes that the task does not have", unknown.into_iter()));
    let present = BTreeSet::from_iter(pictures.iter().filter_map(|(_, class)| *class));
    let absent = Vec::from_iter((0..classes.len()).filter(|class| !present.contains(class)).map(|at| &classes[at]));
    notes.extend(note("classes with no picture here", absent.into_iter()));
    Ok(Chosen { root: root.into(), pictures, listed, private, notes })
}

impl Chosen {
    /// What was read, given for each picture why it could not be, if it could not.
    pub(super) fn finish(mut self, inputs: Inputs, faults: Vec<Option<String>>) -> Result<Read, Problem> {
        let (mut answers, mut names, mut failed) = (Vec::new(), Vec::new(), Vec::new());
        for ((path, class), fault) in self.pictures.into_iter().zip(faults) {
            match (fault, class) {
                (Some(fault), _) => failed.push(format!("{} ({})", path.display(), fault.trim())),
                (None, Some(class)) => answers.push(class as f32),
                (None, None) => names.push(path.display().to_string()),
            }
        }
        let failed = note("left out, pictures that cannot be read", failed.iter());
        if answers.is_empty() && names.is_empty() && !self.private {
            let problem = Problem::new(self.root.display(), "there is no JPEG or PNG picture that can be read");
            return Err(Problem { hint: failed, ..problem });
        }
        self.notes.extend(failed);
        Ok(Read { inputs, answers, names, notes: self.notes })
    }
}

impl Walk {
    fn visit(&mut self, path: PathBuf, depth: usize, pictures: &mut Vec<PathBuf>) -> Result<(), Problem> {
        self.visits += 1;
        if self.visits > MOST_FILES {
            return Err(Problem::new(path.display(), format_args!("there are more than {MOST_FILES} files")));
        }
        let ending = path.extension().unwrap_or_default().to_ascii_lowercase();
        match fs::metadata(&path) {
            Ok(about) if !self.met.insert((about.dev(), about.ino())) => {}
            Ok(about) if about.is_file() && ENDINGS.iter().any(|known| ending == *known) => pictures.push(path),
            Ok(about) if about.is_dir() && depth >= MOST_DEPTH => self.too_deep.push(path),
            Ok(about) if about.is_dir() => match entries(&path) {
                Ok(entries) => entries.into_iter().try_for_each(|entry| self.visit(entry, depth + 1, pictures))?,
                Err(_) => self.strays.push(path),
            },
            _ => self.strays.push(path),
        }
        Ok(())
    }

    fn notes(&self, why: &str) -> Vec<String> {
        let lists =
            [(format!("files {why}"), &self.strays), (format!("folders over {MOST_DEPTH} deep"), &self.too_deep)];
        let told = |(what, paths): (String, &Vec<PathBuf>)| {
            note(&format!("left out, {what}"), paths.iter().map(|path| path.display()))
        };
        lists.into_iter().filter_map(told).collect()
    }
}

/// Goes into `train` or `test` if the set comes in such parts, as Stanford Cars' repack does under `car_data`.
fn descend(root: &Path, part: Part) -> Result<PathBuf, Problem> {
    const TRAINING: [&str; 2] = ["train", "training"];
    const TESTING: [&str; 5] = ["test", "testing", "val", "valid", "validation"];
    let root = ["car_data/car_data", "car_data"]
        .map(|inner| root.join(inner))
        .into_iter()
        .find(|it| it.is_dir())
        .unwrap_or(root.into());
    let folders = Vec::from_iter(entries(&root)?.into_iter().filter(|entry| entry.is_dir()));
    let find = |names: &[&str]| names.iter().find_map(|wanted| folders.iter().find(|it| key(&name(it)) == *wanted));
    // Beside `car` and `bus`, `train` is a class.
    let is_part = |folder: &PathBuf| TRAINING.iter().chain(&TESTING).any(|part| key(&name(folder)) == *part);
    let is_split = folders.iter().all(is_part) || find(&TRAINING).is_some() && find(&TESTING).is_some();
    let wanted = if part == Part::Testing { find(&TESTING).or(find(&TRAINING)) } else { find(&TRAINING) };
    Ok(wanted.filter(|_| is_split).cloned().unwrap_or(root))
}

/// What is in a folder, in order, without litter.
fn entries(folder: &Path) -> Result<Vec<PathBuf>, Problem> {
    let listed =
        fs::read_dir(folder).and_then(|entries| entries.take(MOST_FILES + 1).map(|it| Ok(it?.path())).collect());
    let mut paths: Vec<PathBuf> = listed.map_err(|error| Problem::new(folder.display(), error))?;
    paths.retain(|path| !name(path).starts_with('.') && !LITTER.contains(&&*name(path).to_lowercase()));
    paths.sort();
    Ok(paths)
}

fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().trim().nfc().collect()
}
