//! `hearthgate-lab doors`: each command, endpoint, MQTT operation and page, in a home and on a very large site.

mod list;
mod place;
mod plan;

use std::fmt::{self, Display};
use std::time::{Duration, Instant};

use anyhow::Context;
use serde::Serialize;

use self::list::{DOORS, Door};
use self::place::{Place, Sample};
use self::plan::Size;
use crate::figures::median;
use crate::guard::site;

const HOME: Size = Size { devices: 20, policies: 10, records: 2000 };
/// A door gets no further round once it has taken this long.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub(crate) struct Doors {
    #[command(flatten)]
    programs: site::Options,
    #[command(flatten)]
    site: Size,
    /// The same seed gives the same people, devices, rules and requests
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How often each door is tried in each place, at most
    #[arg(long, default_value_t = 11, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Only the doors whose names hold this text
    #[arg(long, value_name = "TEXT", default_value = "")]
    only: String,
}

/// Each pair is of the home, and then of the site.
#[derive(Serialize)]
pub(crate) struct Report {
    seed: u64,
    sizes: [Size; 2],
    /// The gateway's memory when it has just started, and the most that it held until the last door.
    idle_mib: [f64; 2],
    peak_mib: [f64; 2],
    /// The highest ratio first.
    doors: Vec<Timing>,
}

#[derive(Serialize)]
struct Timing {
    name: String,
    rounds: usize,
    /// The first round, which may fill a cache.
    first_ms: [f64; 2],
    median_ms: [f64; 2],
    /// The median of the rounds' own ratios.
    ratio: f64,
    /// Of the answer.
    bytes: [usize; 2],
    /// Of a command, as far as looking every few milliseconds finds it.
    peak_mib: [Option<f64>; 2],
}

impl Doors {
    pub(crate) fn run(self) -> anyhow::Result<Report> {
        eprintln!("building a home and a site");
        let build = |size| Place::build(&self.programs, size, self.seed);
        let ((home, home_rules), (site, site_rules)) = (build(HOME)?, build(self.site)?);
        let (mut places, mut doors) = ([home, site], Vec::new());
        doors.push(Timing::new("policy apply, all rules new".into(), &[[home_rules, site_rules]]));
        let idle_mib = [places[0].gateway()?.resident_mib()?, places[1].gateway()?.resident_mib()?];
        for door in DOORS.iter().filter(|door| door.to_string().contains(&self.only)) {
            eprintln!("{door}");
            doors.push(self.measure(&mut places, door).with_context(|| door.to_string())?);
        }
        doors.sort_by(|a, b| b.ratio.total_cmp(&a.ratio));
        let peak_mib = [places[0].gateway()?.peak_mib()?, places[1].gateway()?.peak_mib()?];
        Ok(Report { seed: self.seed, sizes: [HOME, self.site], idle_mib, peak_mib, doors })
    }

    fn measure(&self, [home, site]: &mut [Place; 2], door: &Door) -> anyhow::Result<Timing> {
        let (started, mut rounds) = (Instant::now(), Vec::new());
        while rounds.is_empty() || (rounds.len() < self.rounds as usize && started.elapsed() < PATIENCE) {
            rounds.push([home.enter(door)?, site.enter(door)?]);
        }
        Ok(Timing::new(door.to_string(), &rounds))
    }
}

impl Timing {
    fn new(name: String, rounds: &[[Sample; 2]]) -> Self {
        Self {
            name,
            rounds: rounds.len(),
            first_ms: rounds[0].each_ref().map(|sample| sample.ms),
            median_ms: [0, 1].map(|at| median(rounds.iter().map(|round| round[at].ms))),
            ratio: median(rounds.iter().map(|[home, site]| site.ms / home.ms)),
            bytes: rounds[0].each_ref().map(|sample| sample.answer.len()),
            peak_mib: [0, 1].map(|at| rounds.iter().filter_map(|round| round[at].peak_mib).reduce(f64::max)),
        }
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (at, place) in ["home", "site"].into_iter().enumerate() {
            let (size, idle, peak) = (self.sizes[at], self.idle_mib[at], self.peak_mib[at]);
            writeln!(f, "The {place} has {size}. Its gateway starts with {idle:.0} MiB, and peaks at {peak:.0}.")?;
        }
        writeln!(f, "\n   ratio  home, ms  site, ms first, ms        KB  MiB rounds")?;
        self.doors.iter().try_for_each(|Timing { name, rounds, first_ms, median_ms, ratio, bytes, peak_mib }| {
            let ([home, site], first, weight) = (median_ms, first_ms[1], bytes[1] as f64 / 1e3);
            let peak = peak_mib[1].map(|peak| format!("{peak:.0}")).unwrap_or_default();
            writeln!(f, "{ratio:8.1} {home:9.2} {site:9.2} {first:9.2} {weight:9.1} {peak:>4} {rounds:6}  {name}")
        })
    }
}
