//! `hearthgate mosquitto`.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{anyhow, ensure};
use hearthgate_contracts::{Change, devices, entities, policies};
use hearthgate_dialects::{Directory, Grant};
use hearthgate_gateway::{Home, starter};
use hearthgate_policy::{Entity, RuleFiles, Rules};
use hearthgate_types::{EntityId, Source};

use crate::output::{self, Out};
use crate::place::Place;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Add the users of an acl_file or a dynamic-security file, and write their rights as policies for you to apply
    Import(Import),
}

#[derive(clap::Args)]
pub(crate) struct Import {
    file: PathBuf,
    /// Where to write the policies [default: the home's rules/mosquitto.cedar]
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Replace that file if it holds something else
    #[arg(long)]
    force: bool,
}

impl Command {
    pub(crate) fn run(self, place: &Place, out: &mut Out) -> anyhow::Result<()> {
        let Self::Import(import) = self;
        import.run(place, out)
    }
}

impl Import {
    fn run(self, place: &Place, out: &mut Out) -> anyhow::Result<()> {
        let mut home = place.open()?;
        let state = home.reader().state()?;
        let (bindings, in_force) = (devices::bindings(&state)?, policies::current(&state)?);
        if bindings.is_empty() {
            output::note(
                "warning: rules carry over only for registered devices; run `hearthgate device discover` first",
            );
        }
        let import =
            Directory::new(&home.settings().dialects, bindings)?.import_mosquitto(&Source::read(&self.file)?)?;
        ensure!(import != Default::default(), "{}: it names no user and has no rule", self.file.display());
        let mut new = Vec::new();
        for user in import.users.iter().map(EntityId::user) {
            if entities::get(&state, &user)?.is_none() {
                new.push(Entity::new(user));
            }
        }
        let path = self.output.clone().unwrap_or_else(|| home.dir().join(starter::DIR).join("mosquitto.cedar"));
        let apply =
            (!import.grants.is_empty()).then(|| self.write(&home, in_force, &path, &import.policy)).transpose()?;

        if !import.grants.is_empty() {
            let rows = import.grants.iter().map(|Grant { user, device, actions }| {
                [user.clone(), device.to_string(), Vec::from_iter(actions.iter().copied()).join(", ")]
            });
            output::table(out, ["user", "device", "may"], rows)?;
            writeln!(out)?;
        }
        if !import.left_out.is_empty() {
            writeln!(out, "Not carried over:")?;
            for problem in &import.left_out {
                writeln!(out, "  {}", output::plain(&format!("{}: {}", problem.place, problem.message)))?;
            }
            writeln!(out)?;
        }
        writeln!(
            out,
            "Users: {} in the file, {} new. Their passwords stay with the broker.",
            import.users.len(),
            new.len()
        )?;
        if !new.is_empty() {
            place.commit(&mut home, Change::Import(new), out)?;
        }
        let Some(files) = apply else { return Ok(writeln!(out, "No rule carries over, so no policy was written.")?) };
        let files: Vec<_> = files.iter().map(|path| quoted(path)).collect();
        let (dir, files) = (quoted(home.dir()), files.join(" "));
        writeln!(out, "Wrote {}, which is not in force yet. Read it, then run:", quoted(&path))?;
        writeln!(out, "  hearthgate --dir {dir} policy diff {files}")?;
        Ok(writeln!(out, "  hearthgate --dir {dir} policy apply {files}")?)
    }

    /// Writes the policies if they are valid beside those in force, and gives all the files to apply.
    fn write(&self, home: &Home, mut rules: RuleFiles, path: &Path, policy: &str) -> anyhow::Result<Vec<PathBuf>> {
        let text = format!("// Imported from Mosquitto. A forbid in another file overrides these.\n\n{policy}");
        // A second import takes the place of the first.
        let own = path.canonicalize().ok();
        rules.policies.retain(|source| own.is_none() || Path::new(&source.name).canonicalize().ok() != own);
        rules.policies.push(Source::new(path.display().to_string(), &text));
        Rules::check(&rules)?;
        rules.policies.pop();
        ensure!(
            self.force || !path.exists() || holds(path, &text),
            "{} holds something else; add --force to replace it, or name another file with --output",
            path.display()
        );
        save(path, &text)?;

        // `policy apply` replaces all policies, so each one in force needs a file that still holds it.
        let folder = home.dir().join(starter::DIR);
        let version = policies::history(&home.reader().state()?)?.len();
        let mut files = Vec::new();
        for (at, source) in rules.policies.iter().enumerate() {
            let places = [PathBuf::from(&source.name), folder.join(&source.name), home.dir().join(&source.name)];
            let found = places.into_iter().find(|path| holds(path, &source.text));
            let copy = folder.join(format!("version-{version}-{}.cedar", at + 1));
            files.push(found.map_or_else(|| save(&copy, &source.text).map(|()| copy), Ok)?);
        }
        files.push(path.into());
        Ok(files)
    }
}

fn holds(path: &Path, text: &str) -> bool {
    path.is_file() && Source::read(path).is_ok_and(|source| source.text == text)
}

fn save(path: &Path, text: &str) -> anyhow::Result<()> {
    let saved = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, text));
    saved.map_err(|error| anyhow!("{}: {error}", path.display()))
}

/// A path as a shell takes it.
fn quoted(path: &Path) -> String {
    let text = output::plain(&path.to_string_lossy());
    let plain = text.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
    if plain { text } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
