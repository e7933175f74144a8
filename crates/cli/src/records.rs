//! Log entries as lines of text, JSON and CSV.

use std::io::Write;

use hearthgate_log::{Body, Entry};
use hearthgate_store::{Line, StoreError};
use hearthgate_types::{EntityId, RecordIndex, Request};
use jiff::tz::TimeZone;
use smol_str::SmolStr;

use crate::entity::attributes;
use crate::output::{self, Out, short};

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

const COLUMNS: [&str; 12] = [
    "index", "time", "kind", "decision", "outcome", "subject", "action", "resource", "context", "rules", "by", "detail",
];

impl Format {
    pub(crate) fn start(self, out: &mut Out) -> anyhow::Result<()> {
        if self == Self::Csv { csv_row(out, COLUMNS.map(String::from)) } else { Ok(()) }
    }

    pub(crate) fn write(
        self,
        out: &mut Out,
        index: RecordIndex,
        line: Line<'_>,
        zone: &TimeZone,
    ) -> anyhow::Result<()> {
        let parse = |bytes| Entry::parse(bytes).map_err(|error| StoreError::bad_entry(index.0, error));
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
                let entry = parse(bytes)?;
                writeln!(out, "{:>6}  {}  {}", index.0, output::local(entry.time, zone), text(&entry.body))?;
            }
            (Self::Text, Line::RemovedBy(by)) => writeln!(out, "{:>6}  removed by record {by}", index.0)?,
            (Self::Csv, line) => {
                let mut row: [String; COLUMNS.len()] = Default::default();
                row[0] = index.to_string();
                match line {
                    Line::Entry(bytes) => fill(&mut row, &parse(bytes)?, zone),
                    Line::RemovedBy(by) => (row[2], row[11]) = ("removed".into(), format!("removed by record {by}")),
                }
                csv_row(out, row)?;
            }
        }
        Ok(())
    }
}

/// The request in a few words, then its reason or the rules that allowed it.
pub(crate) fn decision(request: &Request, rules: &[SmolStr], reason: Option<&str>) -> String {
    let (subject, resource) =
        (short(&request.subject.entity, EntityId::USER), short(&request.resource.entity, EntityId::DEVICE));
    let asked = format!("{subject} {} {resource} {}", request.action.name, attributes(&request.context));
    let why = reason.map_or_else(|| rules.join(", "), str::to_owned);
    output::plain(&if why.is_empty() { asked.trim_end().into() } else { format!("{} ({why})", asked.trim_end()) })
}

pub(crate) fn text(body: &Body<'_>) -> String {
    let (kind, by, detail) = describe(body);
    match body {
        Body::Decision(it) => {
            let observed = if it.observed && !it.decision { " [observe mode: forwarded anyway]" } else { "" };
            format!("{:<7} {}{observed}", it.outcome, decision(&it.request, &it.rules, it.reason.as_deref()))
        }
        _ if by.is_empty() => format!("{kind:<7} {}", output::plain(&detail)),
        _ => format!("{kind:<7} {}", output::plain(&format!("{detail} (by {by})"))),
    }
}

/// The kind of entry, who is behind it, and what else it says.
fn describe<'a>(body: &'a Body<'_>) -> (&'static str, &'a str, String) {
    match body {
        Body::Decision(it) => ("decision", &it.caller, it.reason.as_deref().unwrap_or_default().into()),
        Body::Search(it) => {
            ("search", &it.caller, format!("{} results for a search by {:?}", it.results, it.target).to_lowercase())
        }
        Body::Report(it) => {
            let event = format!("{:?}", it.event).to_lowercase();
            ("report", "", format!("record {}: {event} {}", it.record, it.detail).trim_end().into())
        }
        Body::Account(it) => {
            let who = it.about.first().map_or("an unknown name".into(), |user| short(user, EntityId::USER));
            let parts = [it.detail.clone()].into_iter().chain(it.address.map(|address| format!("from {address}")));
            let parts: Vec<_> =
                parts.chain([it.factors.join("+")]).chain(it.reasons.clone()).filter(|part| !part.is_empty()).collect();
            ("account", "", format!("{who} {}: {}", it.event, parts.join("; ")))
        }
        Body::Flood(it) => {
            let who = it.about.first().map_or("many subjects".into(), |subject| short(subject, EntityId::USER));
            let samples: Vec<_> = it.samples.iter().map(|(what, count)| format!("{count} × {what}")).collect();
            ("flood", "", format!("{} more refusals of {who}: {}", it.refusals, samples.join(", ")))
        }
        Body::Visit(it) => ("visit", "", format!("{} proves {}", it.holder(), it.summary())),
        Body::Change(it) => ("change", &it.by, it.what.clone()),
        Body::Erasure(it) => ("erasure", &it.by, format!("erase {} records of one person", it.records.len())),
        Body::Expiry { before, count } => ("expiry", "", format!("retention removes {count} records before {before}")),
    }
}

fn fill(row: &mut [String; COLUMNS.len()], entry: &Entry<'_>, zone: &TimeZone) {
    let [_, time, kind, decision, outcome, subject, action, resource, context, rules, by, detail] = row;
    let described = describe(&entry.body);
    *time = format!("{:.3}", entry.time.display_with_offset(zone.to_offset(entry.time)));
    (*kind, *by, *detail) = (described.0.into(), described.1.into(), described.2);
    if let Some((request, _)) = entry.body.request() {
        *subject = short(&request.subject.entity, EntityId::USER);
        *resource = short(&request.resource.entity, EntityId::DEVICE);
        (*action, *context) = (request.action.name.to_string(), attributes(&request.context));
    }
    if let Body::Decision(it) = &entry.body {
        (*decision, *outcome, *rules) = (it.decision.to_string(), it.outcome.to_string(), it.rules.join(" "));
    }
}

/// Marks the cells that a spreadsheet would run as formulas. Quoting all text keeps a `;` from starting a cell.
fn csv_row(out: &mut Out, row: [String; COLUMNS.len()]) -> anyhow::Result<()> {
    let cells = row.iter().map(|cell| {
        let mark =
            if cell.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) { "'" } else { "" };
        format!("{mark}{}", output::plain(cell))
    });
    let mut line =
        csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).buffer_capacity(512).from_writer(Vec::new());
    line.write_record(cells)?;
    Ok(out.write_all(&line.into_inner()?)?)
}
