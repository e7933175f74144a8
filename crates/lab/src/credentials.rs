//! `hearthgate-lab credentials`: what a presentation costs beside its library, and what a flood of bad ones does.

mod bare;

use std::fmt;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use hearthgate_credentials::{Ask, Call, Cast, Presentation, Wallet};
use jiff::tz::TimeZone;
use serde::Serialize;

use self::bare::Bare;
use crate::figures::median;
use crate::gateway::Gateway;
use crate::load::{Script, Until};
use crate::process::Process;
use crate::workload::Setup;

const TRADE: &str = "/presentations/token";
/// Fewer than one pseudonym may make at a stretch.
const PRESENTATIONS: usize = 101;
/// The ordinary load, as in `bench`.
const CLIENTS: usize = 64;
/// A flood has this long to build up before it is measured, and goes on for as long after.
const LEAD: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub(crate) struct Credentials {
    #[command(flatten)]
    setup: Setup,
    /// The connections of each flood
    #[arg(long, value_delimiter = ',', default_values_t = [64, 1000])]
    flooders: Vec<usize>,
    /// Seconds in a round
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u64).range(1..=60))]
    seconds: u64,
    /// Rounds, each without the flood and then with it
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
}

#[derive(Serialize)]
pub(crate) struct Report {
    cost: Cost,
    floods: Vec<Flood>,
}

#[derive(Serialize)]
struct Cost {
    bytes: usize,
    make_ms: f64,
    bare_ms: f64,
    check_ms: f64,
    check_ratio: f64,
    /// From connecting to having a token, with the record on disk.
    served_ms: f64,
    served_ratio: f64,
}

#[derive(Serialize)]
struct Flood {
    kind: Kind,
    connections: usize,
    refused_per_second: f64,
    decisions_alone: f64,
    decisions_meanwhile: f64,
    ratio: f64,
    peak_mib: f64,
    records_of_the_flood: u64,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    /// The dearest to refuse: its nonce and its first proof are sound.
    False,
    /// The cheapest to refuse, and so the quickest to come again.
    Short,
    /// Just past the limit.
    Oversized,
}

/// A technician before a running gateway that trusts their issuers.
struct Visitor {
    cast: Cast,
    wallet: Wallet,
}

impl Credentials {
    pub(crate) fn run(self) -> anyhow::Result<Report> {
        rlimit::increase_nofile_limit(u64::MAX)?;
        let gateway = Gateway::new(&self.setup, 10)?;
        let (expected, _) = gateway.check()?;
        let server = gateway.serve()?;
        let visitor = Visitor::new(&gateway, server.address)?;
        let cost = visitor.cost(server.address)?;
        server.stop()?;
        let mut floods = Vec::new();
        for kind in [Kind::False, Kind::Short, Kind::Oversized] {
            for &connections in &self.flooders {
                // A new process each time, so that each has its own peak.
                let server = gateway.serve()?;
                let script = gateway.singles(&server, &expected);
                floods.push(self.flood(&gateway, &server, script, &visitor, kind, connections)?);
            }
        }
        Ok(Report { cost, floods })
    }

    fn flood(
        &self,
        gateway: &Gateway,
        server: &Process,
        mut script: Script,
        visitor: &Visitor,
        kind: Kind,
        connections: usize,
    ) -> anyhow::Result<Flood> {
        let (window, before) = (Duration::from_secs(self.seconds), gateway.records()?);
        let (mut rounds, mut decided) = (Vec::new(), 0);
        for _ in 0..self.rounds {
            let alone = script.run(CLIENTS, Until::Elapsed(window))?;
            let mut bad = visitor.present(&ask(server.address)?)?;
            let last = &mut bad.credentials.last_mut().context("there is no proof")?.proof;
            match kind {
                Kind::False => last[200] ^= 1,
                Kind::Short => last.truncate(100),
                Kind::Oversized => last.resize(Presentation::BYTES * 5 / 8, 1),
            }
            let mut flood = Script::refused(server.address, TRADE, &format!("{} {bad}", Presentation::SCHEME));
            let (meanwhile, refused) = thread::scope(|scope| {
                let flooder = scope.spawn(|| flood.run(connections, Until::Elapsed(window + 2 * LEAD)));
                thread::sleep(LEAD);
                let meanwhile = script.run(CLIENTS, Until::Elapsed(window));
                anyhow::Ok((meanwhile?, flooder.join().map_err(|_| anyhow!("the flood's thread failed"))??))
            })?;
            decided += alone.decisions + meanwhile.decisions;
            rounds.push([alone, meanwhile, refused].map(|run| run.per_second()));
        }
        let column = |at: usize| median(rounds.iter().map(|round| round[at]));
        Ok(Flood {
            kind,
            connections,
            refused_per_second: column(2),
            decisions_alone: column(0),
            decisions_meanwhile: column(1),
            ratio: median(rounds.iter().map(|[alone, meanwhile, _]| meanwhile / alone)),
            peak_mib: server.peak_mib()?,
            records_of_the_flood: gateway.records()?.checked_sub(before + decided).context("records are missing")?,
        })
    }
}

impl Visitor {
    fn new(gateway: &Gateway, address: SocketAddr) -> anyhow::Result<Self> {
        let (mut cast, ask) = (Cast::new()?, ask(address)?);
        for listing in cast.listings() {
            gateway.write("card.json", &serde_json::to_string(&listing.card)?)?;
            gateway.output(&format!("trust add card.json --for {}", listing.vouched()))?;
        }
        Ok(Self { wallet: cast.technician("Ada", &[&ask.audience], ask.day, ask.time)?, cast })
    }

    fn present(&self, ask: &Ask) -> anyhow::Result<Presentation> {
        Ok(self.wallet.present(&ask.audience, ask, &Cast::attributes(), &Call::new("POST", TRADE, b""), ask.time)?)
    }

    /// The contenders take turns on each presentation, and a ratio is the median of the turns' own.
    fn cost(&self, address: SocketAddr) -> anyhow::Result<Cost> {
        let (bare, listings) = ([Bare::new()?, Bare::new()?], self.cast.listings());
        let (mut turns, mut text) = (Vec::new(), String::new());
        for _ in 0..PRESENTATIONS {
            let ask = ask(address)?;
            // `init` gave the home this machine's zone.
            let now = ask.time.to_zoned_datetime(TimeZone::system());
            let make = timed(|| self.present(&ask).map(|made| text = made.to_string()))?;
            let bare = timed(|| Ok(bare.iter().try_for_each(Bare::verify)?))?;
            let check = timed(|| {
                let (presentation, call) = (Presentation::parse(text.as_bytes())?, Call::new("POST", TRADE, b""));
                Ok(presentation.screen(&ask.audience, call, &listings, &now)?.verify().map(drop)?)
            })?;
            let head = format!("POST {TRADE} HTTP/1.0\r\nAuthorization: {} {text}", Presentation::SCHEME);
            let served = timed(|| exchange(address, &head).map(drop))?;
            turns.push([make, bare, check, served, check / bare, served / bare]);
        }
        let [make_ms, bare_ms, check_ms, served_ms, check_ratio, served_ratio] =
            std::array::from_fn(|at| median(turns.iter().map(|turn| turn[at])));
        Ok(Cost { bytes: text.len(), make_ms, bare_ms, check_ms, check_ratio, served_ms, served_ratio })
    }
}

fn timed(work: impl FnOnce() -> anyhow::Result<()>) -> anyhow::Result<f64> {
    let started = Instant::now();
    work().map(|()| started.elapsed().as_secs_f64() * 1000.0)
}

fn ask(address: SocketAddr) -> anyhow::Result<Ask> {
    Ok(serde_json::from_str(&exchange(address, "GET /presentations/ask HTTP/1.0")?)?)
}

/// The body of the answer to a request that has none. It must be a 200.
fn exchange(address: SocketAddr, head: &str) -> anyhow::Result<String> {
    let (mut stream, mut response) = (TcpStream::connect(address)?, String::new());
    stream.set_read_timeout(Some(Duration::from_secs(60)))?;
    stream.write_all(format!("{head}\r\n\r\n").as_bytes())?;
    stream.read_to_string(&mut response)?;
    ensure!(response.split(' ').nth(1) == Some("200"), "the gateway answered {response:.500}");
    Ok(response.split_once("\r\n\r\n").context("the answer has no body")?.1.into())
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Cost { bytes, make_ms, bare_ms, check_ms, check_ratio, served_ms, served_ratio } = self.cost;
        writeln!(f, "A presentation of two credentials has {bytes} bytes, and takes {make_ms:.1} ms to make.")?;
        writeln!(
            f,
            "The library's two verifications alone: {bare_ms:.2} ms. The whole check: {check_ms:.2} ms, {check_ratio:.2}×."
        )?;
        writeln!(
            f,
            "From connecting to having a token, with the record on disk: {served_ms:.2} ms, {served_ratio:.2}×.\n"
        )?;
        writeln!(
            f,
            "| Bad proofs | Connections | Refused a second | Decisions alone | Meanwhile | Ratio | Peak, MiB | Its records |"
        )?;
        writeln!(f, "|---|---|---|---|---|---|---|---|")?;
        self.floods.iter().try_for_each(|it| {
            writeln!(
                f,
                "| {:?} | {} | {:.0} | {:.0} | {:.0} | {:.2} | {:.0} | {} |",
                it.kind,
                it.connections,
                it.refused_per_second,
                it.decisions_alone,
                it.decisions_meanwhile,
                it.ratio,
                it.peak_mib,
                it.records_of_the_flood
            )
        })
    }
}
