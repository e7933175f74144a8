//! `hearthgate-lab bench`: the gateway and OPA take turns at the same requests.

use std::fmt::{self, Display};
use std::num::NonZero;
use std::path::PathBuf;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, ensure};
use serde::Serialize;

use crate::figures::median;
use crate::gateway::Gateway;
use crate::load::{Script, Until};
use crate::opa::Opa;
use crate::process::Process;
use crate::workload::Setup;

const FEW_POLICIES: usize = 10;
const BATCH: usize = 100;
const BATCH_CONNECTIONS: usize = 8;
/// How long a server is left alone before its memory counts as idle.
pub(crate) const SETTLE: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub(crate) struct Bench {
    #[command(flatten)]
    setup: Setup,
    /// Open Policy Agent
    #[arg(long, value_name = "FILE", default_value = "opa")]
    opa: PathBuf,
    /// The length of one round
    #[arg(long, default_value = "5")]
    seconds: NonZero<u64>,
    /// Rounds for each contender
    #[arg(long, default_value = "5")]
    rounds: NonZero<usize>,
    /// Keep-alive connections
    #[arg(long, default_value = "64")]
    connections: NonZero<usize>,
    /// Policies in the large case
    #[arg(long, default_value_t = 10_000)]
    policies: usize,
    /// Leave out OPA
    #[arg(long)]
    no_opa: bool,
    /// Train no model first, so that nothing is scored
    #[arg(long)]
    no_model: bool,
    /// Leave out the large case
    #[arg(long)]
    no_large: bool,
    /// Leave out the batch endpoint
    #[arg(long)]
    no_batch: bool,
}

#[derive(Serialize)]
pub(crate) struct Report {
    seed: u64,
    seconds: u64,
    rounds: usize,
    distinct_requests: usize,
    allowed_share: f64,
    hearthgate: Figures,
    opa: Option<Figures>,
    large: Option<Figures>,
    batch: Option<Figures>,
    /// The median of the rounds' own ratios, since the machine's speed drifts.
    ratio_to_opa: Option<f64>,
    large_to_small: Option<f64>,
    /// Start-up included.
    check_per_second: f64,
}

/// Rates, latencies and processor time are medians over the rounds.
#[derive(Serialize)]
struct Figures {
    name: String,
    connections: usize,
    per_second: f64,
    per_second_by_round: Vec<f64>,
    p50_ms: f64,
    p99_ms: f64,
    cpu_us_per_decision: f64,
    idle_mib: f64,
    peak_mib: f64,
    /// Whether a model scored the requests.
    scored: bool,
    /// Each is in the log.
    decisions: u64,
    bytes_per_record: f64,
}

/// What a server has written down.
enum Log {
    Gateway(Gateway),
    Opa(Opa),
}

/// One server, which idles while the others have their round.
struct Contender {
    name: String,
    server: Process,
    log: Log,
    /// Records and bytes before it started.
    before: (u64, u64),
    script: Script,
    connections: usize,
    idle_mib: f64,
    decisions: u64,
    rounds: Vec<Round>,
}

struct Round {
    per_second: f64,
    p50_ms: f64,
    p99_ms: f64,
    cpu_us: f64,
}

impl Bench {
    pub(crate) fn run(self) -> anyhow::Result<Report> {
        let gateway = Gateway::new(&self.setup, FEW_POLICIES)?;
        let (expected, elapsed) = gateway.check()?;
        let mut opa = (!self.no_opa).then(|| self.opa(&gateway.workload.requests, &expected)).transpose()?;
        let mut ours = self.gateway(gateway, &expected, None)?;
        let another = |policies, batch| self.gateway(Gateway::new(&self.setup, policies)?, &expected, batch);
        let mut large = (!self.no_large).then(|| another(self.policies, None)).transpose()?;
        let mut batch = (!self.no_batch).then(|| another(FEW_POLICIES, Some(BATCH))).transpose()?;

        for _ in 0..self.rounds.get() {
            for contender in [Some(&mut ours), opa.as_mut(), large.as_mut(), batch.as_mut()].into_iter().flatten() {
                contender.round(Duration::from_secs(self.seconds.get()))?;
            }
        }
        Ok(Report {
            seed: self.setup.seed,
            seconds: self.seconds.get(),
            rounds: self.rounds.get(),
            distinct_requests: expected.len(),
            allowed_share: expected.iter().filter(|allowed| **allowed).count() as f64 / expected.len() as f64,
            ratio_to_opa: opa.as_ref().map(|opa| ours.ratio_to(opa)),
            large_to_small: large.as_ref().map(|large| large.ratio_to(&ours)),
            check_per_second: expected.len() as f64 / elapsed.as_secs_f64(),
            hearthgate: ours.finish()?,
            opa: opa.map(Contender::finish).transpose()?,
            large: large.map(Contender::finish).transpose()?,
            batch: batch.map(Contender::finish).transpose()?,
        })
    }

    fn gateway(&self, gateway: Gateway, expected: &[bool], batch: Option<usize>) -> anyhow::Result<Contender> {
        if !self.no_model {
            gateway.train(expected)?;
        }
        let before = (gateway.records()?, gateway.bytes()?);
        let server = gateway.serve()?;
        let (name, script, connections) = match batch {
            Some(size) => (format!("batches of {size}"), gateway.batches(&server, expected, size), BATCH_CONNECTIONS),
            None => {
                let name = format!("{} policies", gateway.workload.rules());
                (name, gateway.singles(&server, expected), self.connections.get())
            }
        };
        Contender::new(format!("hearthgate, {name}"), server, Log::Gateway(gateway), before, script, connections)
    }

    fn opa(&self, requests: &[String], expected: &[bool]) -> anyhow::Result<Contender> {
        let opa = Opa::new(&self.opa, &self.setup)?;
        let server = opa.serve()?;
        let script = Opa::script(&server, requests, expected);
        Contender::new("OPA, decision log on".into(), server, Log::Opa(opa), (0, 0), script, self.connections.get())
    }
}

impl Contender {
    /// Warms it up with each distinct request, which also shows that it decides as the others do.
    fn new(
        name: String,
        server: Process,
        log: Log,
        before: (u64, u64),
        mut script: Script,
        connections: usize,
    ) -> anyhow::Result<Self> {
        sleep(SETTLE);
        let idle_mib = server.resident_mib()?;
        let decisions = script.run(connections, script.once()).context(name.clone())?.decisions;
        Ok(Self { name, server, log, before, script, connections, idle_mib, decisions, rounds: Vec::new() })
    }

    fn round(&mut self, length: Duration) -> anyhow::Result<()> {
        if let Log::Gateway(_) = self.log {
            // OPA does not sync its log, and what it left to the system would slow our syncs.
            std::process::Command::new("sync").status()?;
        }
        let cpu = self.server.cpu()?;
        let run = self.script.run(self.connections, Until::Elapsed(length)).context(self.name.clone())?;
        let cpu_us = (self.server.cpu()? - cpu).as_secs_f64() * 1e6 / run.decisions as f64;
        eprintln!("round {}: {:>8.0}/s  {}", self.rounds.len() + 1, run.per_second(), self.name);
        self.decisions += run.decisions;
        let (p50_ms, p99_ms) = (run.latency_ms(50), run.latency_ms(99));
        self.rounds.push(Round { per_second: run.per_second(), p50_ms, p99_ms, cpu_us });
        Ok(())
    }

    fn ratio_to(&self, other: &Self) -> f64 {
        median(self.rounds.iter().zip(&other.rounds).map(|(ours, theirs)| ours.per_second / theirs.per_second))
    }

    fn finish(self) -> anyhow::Result<Figures> {
        let Self { name, server, log, before, connections, idle_mib, decisions, rounds, .. } = self;
        let peak_mib = server.peak_mib()?;
        server.stop()?;
        let (after, scored) = match log {
            Log::Gateway(gateway) => ((gateway.records()?, gateway.bytes()?), gateway.is_scoring()?),
            Log::Opa(opa) => (opa.logged()?, false),
        };
        let records = after.0 - before.0;
        ensure!(records == decisions, "{name}: {decisions} answers, but {records} records");
        let middle = |figure: fn(&Round) -> f64| median(rounds.iter().map(figure));
        Ok(Figures {
            name,
            connections,
            per_second: middle(|round| round.per_second),
            per_second_by_round: rounds.iter().map(|round| round.per_second).collect(),
            p50_ms: middle(|round| round.p50_ms),
            p99_ms: middle(|round| round.p99_ms),
            cpu_us_per_decision: middle(|round| round.cpu_us),
            idle_mib,
            peak_mib,
            scored,
            decisions,
            bytes_per_record: after.1.saturating_sub(before.1) as f64 / records as f64,
        })
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rounds, seconds, distinct_requests, allowed_share, .. } = self;
        write!(f, "Medians of {rounds} rounds of {seconds} s, ")?;
        writeln!(f, "over {distinct_requests} distinct requests, {:.0}% of them allowed.", allowed_share * 100.0)?;
        writeln!(f, "{} model scored the gateway's requests.", if self.hearthgate.scored { "A" } else { "No" })?;
        writeln!(f, "Every answer was the one that `hearthgate check` gives, and has its record.\n")?;
        writeln!(f, "{:28} clients  decisions/s  p50 ms  p99 ms  CPU µs  idle MiB  peak MiB  bytes/record", "")?;
        for it in [&self.hearthgate].into_iter().chain(&self.opa).chain(&self.large).chain(&self.batch) {
            write!(
                f,
                "{:28} {:7} {:12.0} {:7.2} {:7.2}",
                it.name, it.connections, it.per_second, it.p50_ms, it.p99_ms
            )?;
            write!(f, " {:7.1} {:9.1} {:9.1}", it.cpu_us_per_decision, it.idle_mib, it.peak_mib)?;
            writeln!(f, " {:13.0}", it.bytes_per_record)?;
        }
        writeln!(f)?;
        if let Some(ratio) = self.ratio_to_opa {
            writeln!(f, "hearthgate against OPA: {ratio:.2}×")?;
        }
        if let Some(ratio) = self.large_to_small {
            writeln!(f, "Many policies against few: {ratio:.2}×")?;
        }
        writeln!(f, "`hearthgate check`, start-up included: {:.0} decisions/s", self.check_per_second)
    }
}
