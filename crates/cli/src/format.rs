//! The forms in which the log is printed.

use std::io::Write;

use hearthgate_gateway::records;
use hearthgate_log::Entry;
use hearthgate_store::{Line, StoreError};
use hearthgate_types::RecordIndex;
use jiff::tz::TimeZone;

use crate::output::{self, Out};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    /// A line for a person to read
    Text,
    /// JSON Lines: each entry as it is in the log, with its index
    #[value(alias = "json")]
    Jsonl,
    /// A table for a spreadsheet
    Csv,
}

impl Format {
    pub(crate) fn start(self, out: &mut Out) -> anyhow::Result<()> {
        if self == Self::Csv { Ok(records::csv_header(out)?) } else { Ok(()) }
    }

    pub(crate) fn write(
        self,
        out: &mut Out,
        index: RecordIndex,
        line: Line<'_>,
        zone: &TimeZone,
    ) -> anyhow::Result<()> {
        match (self, line) {
            (Self::Jsonl, Line::Entry(bytes)) => {
                let members =
                    bytes.strip_prefix(b"{").ok_or_else(|| StoreError::bad_entry(index.0, "it is not JSON"))?;
                write!(out, r#"{{"index":{index},"#)?;
                out.write_all(members)?;
                out.write_all(b"\n")?;
            }
            (Self::Jsonl, Line::RemovedBy(by)) => {
                writeln!(out, r#"{{"index":{index},"kind":"removed","removed_by":{by}}}"#)?
            }
            (Self::Text, Line::Entry(bytes)) => {
                let entry = Entry::parse(bytes).map_err(|error| StoreError::bad_entry(index.0, error))?;
                writeln!(out, "{:>6}  {}  {}", index.0, output::local(entry.time, zone), records::text(&entry.body))?;
            }
            (Self::Text, Line::RemovedBy(by)) => writeln!(out, "{:>6}  removed by record {by}", index.0)?,
            (Self::Csv, line) => records::csv(out, index, line, zone)?,
        }
        Ok(())
    }
}
