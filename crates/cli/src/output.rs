//! Writes for a terminal, on which other people's text must stay text.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};

use hearthgate_gateway::Committed;
pub(crate) use hearthgate_gateway::records::{plain, short};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;

pub(crate) type Out = BufWriter<io::Stdout>;

pub(crate) fn stdout() -> Out {
    BufWriter::with_capacity(64 * 1024, io::stdout())
}

/// Writes to standard error.
pub(crate) fn note(text: impl Display) {
    let lines: Vec<_> = text.to_string().lines().map(plain).collect();
    // There is nowhere left to report a failure.
    let _ = writeln!(io::stderr(), "{}", lines.join("\n"));
}

pub(crate) fn local(time: Timestamp, zone: &TimeZone) -> String {
    zone.to_datetime(time).strftime("%F %T").to_string()
}

pub(crate) fn table<const N: usize>(
    out: &mut Out,
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    let rows = rows.into_iter().map(|row| row.map(|cell| plain(&cell)));
    let rows: Vec<_> = std::iter::once(header.map(str::to_uppercase)).chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|at| rows.iter().map(|row| row[at].chars().count().min(48)).max().unwrap_or(0));
    for row in &rows {
        let cells: Vec<_> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        writeln!(out, "{}", cells.join("  ").trim_end())?;
    }
    Ok(())
}

pub(crate) fn json(out: &mut Out, value: &impl Serialize) -> anyhow::Result<()> {
    Ok(writeln!(out, "{}", serde_json::to_string_pretty(value)?)?)
}

pub(crate) fn committed(out: &mut Out, committed: &Committed) -> anyhow::Result<()> {
    committed.warnings.iter().for_each(|warning| note(format_args!("warning: {warning}")));
    Ok(writeln!(out, "record {}: {}", committed.record, plain(&committed.what))?)
}
