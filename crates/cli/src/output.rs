//! What commands write.

use std::io::{self, BufWriter, Write};

use hearthgate_gateway::Committed;
pub(crate) use hearthgate_gateway::records::{plain, short};
pub(crate) use hearthgate_types::terminal::{local, note, table};
use serde::Serialize;

pub(crate) type Out = BufWriter<io::Stdout>;

pub(crate) fn stdout() -> Out {
    BufWriter::with_capacity(64 * 1024, io::stdout())
}

pub(crate) fn json(out: &mut Out, value: &impl Serialize) -> anyhow::Result<()> {
    Ok(writeln!(out, "{}", serde_json::to_string_pretty(value)?)?)
}

pub(crate) fn committed(out: &mut Out, committed: &Committed) -> anyhow::Result<()> {
    committed.warnings.iter().for_each(|warning| note(format_args!("warning: {warning}")));
    Ok(writeln!(out, "record {}: {}", committed.record, plain(&committed.what))?)
}
