//! `hearthgate-lab guard`: the same MQTT traffic straight to Mosquitto and through the guard, by turns.

pub(crate) mod client;
pub(crate) mod site;

use std::fmt::{self, Display};
use std::fs::File;
use std::io::Write;
use std::net::SocketAddr;
use std::num::NonZero;
use std::thread;
use std::time::Instant;

use anyhow::{anyhow, ensure};
use serde::Serialize;

use self::client::Client;
use self::site::{DEVICE, PERSON, Site};
use crate::bench::SETTLE;
use crate::figures::median;

pub(crate) const STATE_TOPIC: &str = "tele/plug/SENSOR";
pub(crate) const STATE: &[u8] =
    br#"{"Time":"2027-01-01T12:00:00","ENERGY":{"Total":12.345,"Power":1840,"Voltage":231,"Current":7.965}}"#;
pub(crate) const COMMAND_TOPIC: &str = "cmnd/plug/POWER";
/// Unacknowledged messages at one time, as in Mosquitto's and Paho's clients.
const WINDOW: usize = 20;
/// A round of delays has this many turns,
const TURNS: usize = 10;
/// each of this many commands, one at a time.
const COMMANDS: usize = 30;

#[derive(clap::Args)]
pub(crate) struct Guard {
    #[command(flatten)]
    site: site::Options,
    /// Messages of state in one round at QoS 0. QoS 1 gets a quarter as many
    #[arg(long, default_value = "100000")]
    messages: NonZero<usize>,
    /// Rounds for each path
    #[arg(long, default_value = "7")]
    rounds: NonZero<usize>,
    /// Connections to hold open
    #[arg(long, default_value_t = 1000)]
    connections: usize,
}

#[derive(Serialize)]
pub(crate) struct Report {
    rounds: usize,
    state_qos0: Rate,
    state_qos1: Rate,
    commands: Rate,
    delay: Delay,
    connections: usize,
    idle_mib: f64,
    connections_mib: f64,
}

/// Messages that reach a subscriber each second.
#[derive(Serialize)]
struct Rate {
    direct_per_second: f64,
    guarded_per_second: f64,
    /// The median of the rounds' own ratios, since the machine's speed drifts.
    ratio: f64,
}

/// From a command's publication to its arrival at the device: a round trip through the broker.
#[derive(Serialize)]
struct Delay {
    direct_us: f64,
    guarded_us: f64,
    added_us: f64,
    /// One page, appended and synced, in the home's folder.
    sync_us: f64,
}

impl Guard {
    pub(crate) fn run(self) -> anyhow::Result<Report> {
        // Mosquitto inherits it.
        rlimit::increase_nofile_limit(self.connections as u64 + 1024)?;
        let site = Site::start(&self.site)?;
        thread::sleep(SETTLE);
        let (idle_mib, connections_mib) = self.memory(&site)?;
        let (messages, before) = (self.messages.get(), site.records()?);
        let state = |qos, count| self.rate(&site, |at| flow(at, [DEVICE, PERSON], (STATE_TOPIC, STATE), qos, count));
        let (state_qos0, state_qos1) = (state(0, messages)?, state(1, messages.div_ceil(4))?);
        ensure!(site.records()? == before, "state traffic wrote to the log");
        let delay = self.delay(&site)?;
        let count = messages.div_ceil(20);
        let commands = self.rate(&site, |at| flow(at, [PERSON, DEVICE], (COMMAND_TOPIC, b"ON"), 1, count))?;
        let (rounds, connections) = (self.rounds.get(), self.connections);
        ensure!(
            site.records()? - before == (rounds * (TURNS * COMMANDS + count)) as u64,
            "not every command has one record"
        );
        Ok(Report { rounds, state_qos0, state_qos1, commands, delay, connections, idle_mib, connections_mib })
    }

    /// Each connection has subscribed, and has had a message.
    fn memory(&self, site: &Site) -> anyhow::Result<(f64, f64)> {
        let idle = site.gateway.resident_mib()?;
        let reader = |_| Client::subscribed(site.gateway.address, PERSON, STATE_TOPIC, 0);
        let mut readers = (0..self.connections).map(reader).collect::<anyhow::Result<Vec<_>>>()?;
        Client::connect(site.gateway.address, DEVICE)?.publish(STATE_TOPIC, STATE, 0)?;
        readers.iter_mut().try_for_each(Client::receive)?;
        thread::sleep(SETTLE);
        Ok((idle, site.gateway.resident_mib()? - idle))
    }

    fn rate(&self, site: &Site, round: impl Fn(SocketAddr) -> anyhow::Result<f64>) -> anyhow::Result<Rate> {
        let both = |_| Ok((round(site.broker.address)?, round(site.gateway.address)?));
        let rounds = (0..self.rounds.get()).map(both).collect::<anyhow::Result<Vec<_>>>()?;
        Ok(Rate {
            direct_per_second: median(rounds.iter().map(|round| round.0)),
            guarded_per_second: median(rounds.iter().map(|round| round.1)),
            ratio: median(rounds.iter().map(|(direct, guarded)| guarded / direct)),
        })
    }

    fn delay(&self, site: &Site) -> anyhow::Result<Delay> {
        let mut file = File::create(site.folder.path().join("sync"))?;
        let (mut direct, mut guarded, mut syncs) = (Vec::new(), Vec::new(), Vec::new());
        // Short turns, since a disk's speed drifts quickly.
        for _ in 0..self.rounds.get() * TURNS {
            for (address, times) in [(site.broker.address, &mut direct), (site.gateway.address, &mut guarded)] {
                let mut device = Client::subscribed(address, DEVICE, COMMAND_TOPIC, 0)?;
                let mut person = Client::connect(address, PERSON)?;
                times.extend(timed(|| person.publish(COMMAND_TOPIC, b"ON", 0).and_then(|()| device.receive()))?);
            }
            syncs.extend(timed(|| Ok(file.write_all(&[1; 4096]).and_then(|()| file.sync_all())?))?);
        }
        let (direct_us, guarded_us) = (median(direct), median(guarded));
        Ok(Delay { direct_us, guarded_us, added_us: guarded_us - direct_us, sync_us: median(syncs) })
    }
}

/// Messages a second from one client to another, each in a write of its own. None may be lost.
fn flow(at: SocketAddr, [from, to]: [&str; 2], message: (&str, &[u8]), qos: u8, count: usize) -> anyhow::Result<f64> {
    let (mut reader, mut writer) = (Client::subscribed(at, to, message.0, qos)?, Client::connect(at, from)?);
    let started = Instant::now();
    let reading = thread::spawn(move || (0..count).try_for_each(|_| reader.receive()));
    for sent in 0..count {
        if qos > 0 && sent >= WINDOW {
            writer.acknowledged()?;
        }
        writer.publish(message.0, message.1, qos)?;
    }
    reading.join().map_err(|_| anyhow!("the subscriber failed"))??;
    let elapsed = started.elapsed();
    (0..usize::from(qos) * WINDOW.min(count)).try_for_each(|_| writer.acknowledged())?;
    Ok(count as f64 / elapsed.as_secs_f64())
}

/// Microseconds for each of some runs.
fn timed(mut work: impl FnMut() -> anyhow::Result<()>) -> anyhow::Result<Vec<f64>> {
    let once = |_| {
        let started = Instant::now();
        work().map(|()| started.elapsed().as_secs_f64() * 1e6)
    };
    (0..COMMANDS).map(once).collect()
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rounds, connections, idle_mib, connections_mib, .. } = self;
        writeln!(
            f,
            "Medians of {rounds} rounds. Every message arrived; each command has a record, and no state has.\n"
        )?;
        writeln!(f, "{:16} {:>11} {:>11} {:>6}", "messages/s", "Mosquitto", "guarded", "ratio")?;
        let rates = [
            ("state, QoS 0", &self.state_qos0),
            ("state, QoS 1", &self.state_qos1),
            ("commands, QoS 1", &self.commands),
        ];
        for (name, it) in rates {
            writeln!(f, "{name:16} {:11.0} {:11.0} {:6.2}", it.direct_per_second, it.guarded_per_second, it.ratio)?;
        }
        let Delay { direct_us, guarded_us, added_us, sync_us } = self.delay;
        writeln!(f, "\nOne command reaches its device in {direct_us:.0} µs, and guarded in {guarded_us:.0} µs.")?;
        let budget = sync_us + direct_us;
        writeln!(
            f,
            "The guard adds {added_us:.0} µs. A sync ({sync_us:.0} µs) and a direct trip make {budget:.0} µs."
        )?;
        writeln!(f, "{connections} connections add {connections_mib:.1} MiB to the gateway's {idle_mib:.1} MiB.")
    }
}
