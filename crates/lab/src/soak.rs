//! `hearthgate-lab soak`: whether the gateway's memory stays flat under a long, mixed load.

mod round;

use std::fmt::{self, Display};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, ensure};
use serde::Serialize;

use self::round::Load;
use crate::figures::median;
use crate::guard::site::{self, Site};

/// A round starts this often, or when the last has ended.
const PACE: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub(crate) struct Soak {
    #[command(flatten)]
    site: site::Options,
    /// How long the load lasts. The first half is warm-up
    #[arg(long, default_value_t = 30.0)]
    minutes: f64,
}

#[derive(Serialize)]
pub(crate) struct Report {
    rounds: usize,
    records: u64,
    /// The gateway's share of one core.
    cores: f64,
    peak_mib: f64,
    minutes: Vec<Minute>,
    /// By least squares, over the readings of the second half.
    mib_per_hour: f64,
}

/// The medians of a minute's readings.
#[derive(Serialize)]
struct Minute {
    resident_mib: f64,
    open_files: f64,
}

/// Taken after each round.
struct Reading {
    minute: f64,
    resident_mib: f64,
    open_files: usize,
}

impl Soak {
    pub(crate) fn run(self) -> anyhow::Result<Report> {
        ensure!(self.minutes > 0.0, "--minutes must be above 0");
        let site = Site::start(&self.site)?;
        let (load, started, mut readings) = (Load::new(&site)?, Instant::now(), Vec::new());
        let minute = || started.elapsed().as_secs_f64() / 60.0;
        while minute() < self.minutes {
            let (next, number) = (Instant::now() + PACE, readings.len());
            load.round(number).with_context(|| format!("round {number}"))?;
            thread::sleep(next.saturating_duration_since(Instant::now()));
            let open_files = fs::read_dir(format!("/proc/{}/fd", site.gateway.child.id()))?.count();
            let minute = minute().min(self.minutes.next_down());
            readings.push(Reading { minute, resident_mib: site.gateway.resident_mib()?, open_files });
        }
        let (cores, peak_mib) = (site.gateway.cpu()?.div_duration_f64(started.elapsed()), site.gateway.peak_mib()?);
        site.run("log verify")?;
        let minutes = readings.chunk_by(|a, b| a.minute.floor() == b.minute.floor()).map(|readings| Minute {
            resident_mib: median(readings.iter().map(|it| it.resident_mib)),
            open_files: median(readings.iter().map(|it| it.open_files as f64)),
        });
        let warm = readings.iter().filter(|it| it.minute >= self.minutes / 2.0);
        Ok(Report {
            rounds: readings.len(),
            records: site.records()?,
            cores,
            peak_mib,
            minutes: minutes.collect(),
            mib_per_hour: 60.0 * slope(&Vec::from_iter(warm.map(|it| [it.minute, it.resident_mib]))),
        })
    }
}

fn slope(points: &[[f64; 2]]) -> f64 {
    let [x, y] = [0, 1].map(|axis| points.iter().map(|point| point[axis]).sum::<f64>() / points.len() as f64);
    let covariance: f64 = points.iter().map(|point| (point[0] - x) * (point[1] - y)).sum();
    covariance / points.iter().map(|point| (point[0] - x).powi(2)).sum::<f64>()
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rounds, records, cores, peak_mib, minutes, mib_per_hour } = self;
        writeln!(
            f,
            "{rounds} rounds made {records} records, and the log verifies. The gateway took {cores:.2} cores.\n"
        )?;
        writeln!(f, "minute  resident, MiB  open files")?;
        for (number, Minute { resident_mib, open_files }) in (1..).zip(minutes) {
            writeln!(f, "{number:6} {resident_mib:14.1} {open_files:11.0}")?;
        }
        writeln!(
            f,
            "\nThe peak is {peak_mib:.1} MiB. In the second half, memory changes by {mib_per_hour:+.1} MiB an hour."
        )
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn slope_is_by_least_squares() {
        assert_eq!(super::slope(&[[0.0, 7.0], [1.0, 12.0], [2.0, 11.0]]), 2.0);
    }
}
