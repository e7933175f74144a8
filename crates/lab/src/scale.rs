//! `hearthgate-lab scale`: the same home with a short log and with a very long one.

use std::fmt::{self, Display};
use std::thread::sleep;
use std::time::Instant;

use anyhow::ensure;
use serde::Serialize;

use crate::bench::SETTLE;
use crate::figures::{median, milliseconds};
use crate::gateway::Gateway;
use crate::load::Until;
use crate::workload::Setup;

const BATCH: usize = 500;
const CONNECTIONS: usize = 4;
/// Quick things are timed this often, and the median is reported.
const REPEATS: usize = 5;

#[derive(clap::Args)]
pub(crate) struct Scale {
    #[command(flatten)]
    setup: Setup,
    /// Records in the long log
    #[arg(long, default_value_t = 10_000_000)]
    records: u64,
    /// Records in the short log
    #[arg(long, default_value_t = 10_000)]
    small: u64,
}

#[derive(Serialize)]
pub(crate) struct Report {
    seed: u64,
    small: Figures,
    full: Figures,
}

/// Files are in the system's cache, as far as they fit.
#[derive(Serialize)]
struct Figures {
    records: u64,
    filled_per_second: f64,
    filling_peak_mib: f64,
    start_ms: f64,
    idle_mib: f64,
    bytes_per_record: f64,
    receipt_ms: f64,
    search_ms: f64,
    search_without_match_ms: f64,
    verify_s: f64,
    export_s: f64,
}

impl Scale {
    pub(crate) fn run(self) -> anyhow::Result<Report> {
        ensure!(self.records >= self.small + BATCH as u64, "--records must be at least {BATCH} more than --small");
        let gateway = Gateway::new(&self.setup, 0)?;
        let (expected, _) = gateway.check()?;
        let small = measure(&gateway, &expected, self.small)?;
        Ok(Report { seed: self.setup.seed, small, full: measure(&gateway, &expected, self.records)? })
    }
}

/// Fills the log to `size` records, or part of a batch more, and then measures.
fn measure(gateway: &Gateway, expected: &[bool], size: u64) -> anyhow::Result<Figures> {
    eprintln!("filling the log to {size} records");
    let (before, server) = (gateway.records()?, gateway.serve()?);
    let until = Until::Decisions(size.saturating_sub(before));
    let filled = gateway.batches(&server, expected, BATCH).run(CONNECTIONS, until)?;
    let filling_peak_mib = server.peak_mib()?;
    server.stop()?;
    let records = gateway.records()?;
    ensure!(records - before == filled.decisions, "{} answers, but {} records", filled.decisions, records - before);

    eprintln!("measuring");
    let (mut starts, mut idle) = (Vec::new(), Vec::new());
    for _ in 0..REPEATS {
        let started = Instant::now();
        let server = gateway.serve()?;
        starts.push(milliseconds(started));
        sleep(SETTLE);
        idle.push(server.resident_mib()?);
        server.stop()?;
    }
    let seconds = |arguments: &str| anyhow::Ok(gateway.time(arguments)?.as_secs_f64());
    let quick_ms = |arguments: &str| {
        let times = (0..REPEATS).map(|_| seconds(arguments)).collect::<Result<Vec<_>, _>>()?;
        anyhow::Ok(median(times) * 1e3)
    };
    Ok(Figures {
        records,
        filled_per_second: filled.per_second(),
        filling_peak_mib,
        start_ms: median(starts),
        idle_mib: median(idle),
        bytes_per_record: gateway.bytes()? as f64 / records as f64,
        receipt_ms: quick_ms(&format!("log receipt {}", records / 3))?,
        search_ms: quick_ms("log search --person guest0 --device ev0 --outcome deny")?,
        search_without_match_ms: seconds("log search --person nobody")? * 1e3,
        verify_s: seconds("log verify")?,
        export_s: seconds("log export")?,
    })
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut row = |name: &str, decimals: usize, figure: fn(&Figures) -> f64| {
            writeln!(f, "{name:32} {:12.decimals$} {:12.decimals$}", figure(&self.small), figure(&self.full))
        };
        row("records", 0, |it| it.records as f64)?;
        row("filled, records/s", 0, |it| it.filled_per_second)?;
        row("peak while filling, MiB", 1, |it| it.filling_peak_mib)?;
        row("start-up, ms", 1, |it| it.start_ms)?;
        row("idle, MiB", 1, |it| it.idle_mib)?;
        row("bytes/record", 0, |it| it.bytes_per_record)?;
        row("log receipt, ms", 1, |it| it.receipt_ms)?;
        row("log search, newest 50, ms", 1, |it| it.search_ms)?;
        row("log search, no match, ms", 1, |it| it.search_without_match_ms)?;
        row("log verify, s", 2, |it| it.verify_s)?;
        row("log export, s", 2, |it| it.export_s)
    }
}
