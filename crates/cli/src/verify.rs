//! `hearthgate verify`.

use std::io::Write;
use std::path::{Path, PathBuf};

use hearthgate_gateway::records;
use hearthgate_log::{Body, Entry, PublicKey, Receipt};
use hearthgate_types::{Problem, Source};

use crate::output::{Out, plain};

#[derive(clap::Args)]
pub(crate) struct Verify {
    /// The public key from `hearthgate log key`, or a file that holds it
    #[arg(long)]
    key: String,
    /// The receipt, or - for standard input
    receipt: PathBuf,
}

impl Verify {
    pub(crate) fn run(self, out: &mut Out) -> anyhow::Result<()> {
        let key = read_key(&self.key)?;
        let receipt = Receipt::open(&read_proof(&self.receipt)?, &key)
            .map_err(|error| Problem::new(self.receipt.display(), error))?;
        let size = receipt.checkpoint.size();
        writeln!(out, "The receipt is valid: record {} of {size} in the log {}.", receipt.index, key.origin())?;
        if let Ok(entry) = Entry::parse(&receipt.entry) {
            writeln!(out, "{}  {}", entry.time, records::text(&entry.body))?;
            if let Body::Visit(visit) = &entry.body {
                crate::visit::check(receipt.index, visit, entry.time, out)?;
            }
        }
        Ok(writeln!(out, "{}", plain(&String::from_utf8_lossy(&receipt.entry)))?)
    }
}

pub(crate) fn read_key(key: &str) -> anyhow::Result<PublicKey> {
    let text = if Path::new(key).exists() { Source::read(key.as_ref())?.text } else { key.into() };
    Ok(text.parse().map_err(|error| Problem::new("--key", error).hint("give what `hearthgate log key` prints"))?)
}

/// Reads a receipt or a checkpoint, and undoes what mail and editors do to the ends of its lines.
pub(crate) fn read_proof(path: &Path) -> anyhow::Result<String> {
    let source = Source::read(if path == Path::new("-") { Path::new("/dev/stdin") } else { path })?;
    Ok(source.text.trim().lines().map(|line| format!("{}\n", line.trim_end())).collect())
}
