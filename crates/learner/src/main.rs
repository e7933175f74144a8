//! `hearthgate-learner`: arguments and output.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use hearthgate_meter::{DateOrder, Options, Reading, Stamps, Unit, Values};
use hearthgate_types::{files, terminal};

/// Works with a home's meter data.
#[derive(Parser)]
#[command(name = "hearthgate-learner", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show how a meter's export is understood
    Read(Read),
}

#[derive(Args)]
struct Read {
    /// The export: a table with a row for each reading
    file: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print every hour's kWh: as CSV, or within the JSON
    #[arg(long)]
    hourly: bool,
    /// The column to read, by heading or by number from 1; repeat it to add columns up
    #[arg(long, value_name = "NAME")]
    column: Vec<String>,
    /// Read only the rows that have this cell, such as a register's name; repeat it to add series up
    #[arg(long, value_name = "TEXT")]
    rows: Vec<String>,
    /// kWh, Wh or MWh for energy; kW or W for mean power
    #[arg(long)]
    unit: Option<Unit>,
    /// What the numbers are: intervals or totals
    #[arg(long, value_name = "KIND")]
    values: Option<Values>,
    /// What a row's time marks: the start or the end of its interval
    #[arg(long, value_name = "start|end")]
    stamps: Option<Stamps>,
    /// dmy, mdy or ymd
    #[arg(long, value_name = "ORDER")]
    date_order: Option<DateOrder>,
    /// The decimal mark
    #[arg(long, value_name = "MARK", value_parser = [".", ","])]
    decimal: Option<String>,
    /// The text's encoding, such as utf-16le or windows-1250
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// The home's time zone, such as Europe/Vienna
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,
}

fn main() -> ExitCode {
    let Command::Read(read) = Arguments::parse().command;
    match read.run(&mut io::BufWriter::new(io::stdout().lock())) {
        // The reader, such as `head`, has all that it wants.
        Err(error) if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) => ExitCode::SUCCESS,
        Err(error) => {
            terminal::note(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
        Ok(()) => ExitCode::SUCCESS,
    }
}

impl Read {
    fn run(self, out: &mut impl Write) -> anyhow::Result<()> {
        let Self { file, json, hourly, column, rows, unit, values, stamps, date_order, decimal, encoding, timezone } =
            self;
        let decimal = decimal.and_then(|mark| mark.chars().next());
        let options = Options { columns: column, rows, unit, values, stamps, date_order, decimal, encoding, timezone };
        let reading = hearthgate_meter::read(&file.display().to_string(), &files::read_bytes(&file)?, &options)?;
        if json {
            let mut account = serde_json::to_value(&reading)?;
            if hourly {
                account["hourly"] = serde_json::to_value(&reading.hourly)?;
            }
            writeln!(out, "{account:#}")?;
        } else if hourly {
            writeln!(out, "start,kwh")?;
            for hour in &reading.hourly {
                writeln!(out, "{},{}", hour.start, hour.kwh.map(|kwh| format!("{kwh:.6}")).unwrap_or_default())?;
            }
        } else {
            describe(&reading, out)?;
        }
        Ok(out.flush()?)
    }
}

fn describe(reading: &Reading, out: &mut impl Write) -> io::Result<()> {
    let Reading { total_kwh, unplaced_kwh, hours, gap_hours, encoding, separator, rows, stamps, .. } = reading;
    let mut line = |name: &str, text: String| writeln!(out, "{name:8}{}", terminal::plain(&text));
    line("Total", format!("{total_kwh:.3} kWh"))?;
    line("Period", format!("{} to {}", reading.from.strftime("%F %R"), reading.to.strftime("%F %R")))?;
    line("Hours", format!("{hours}, of which {gap_hours} are gaps; {unplaced_kwh:.3} kWh of the total fall in those"))?;
    line("File", format!("{rows} rows, {encoding}, separated by {separator:?}"))?;
    let (columns, step) = (reading.time_columns.join(", "), reading.step_seconds);
    let step = if step % 60.0 == 0.0 { format!("{} min", step / 60.0) } else { format!("{step:.0} s") };
    line("Times", format!("{columns}: the {stamps} of each interval, usually every {step}"))?;
    for series in &reading.series {
        let label = series.label.as_ref().map(|label| format!(" ({label})")).unwrap_or_default();
        let values = match (series.values, series.unit) {
            (Values::Totals, _) => "running total",
            (Values::Intervals, Unit::Watts | Unit::Kilowatts) => "mean power",
            (Values::Intervals, _) => "energy of each interval",
        };
        let (unit, mark, kwh) = (series.unit, series.decimal, series.kwh);
        line("Series", format!("{}{label}: {values} in {unit}, decimal mark {mark:?}, {kwh:.3} kWh", series.column))?;
    }
    reading.notes.iter().try_for_each(|note| line("Note", note.clone()))
}
