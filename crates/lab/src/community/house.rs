//! One home: a real gateway, a real broker, and a simulated charger that speaks as evcc does.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use super::Story;
use crate::gateway::finish;
use crate::guard::client::Client;
use crate::guard::site::{self, DEVICE, GATEWAY, PASSWORD};
use crate::process::Process;

const RATED_W: u32 = 11_000;
/// Three phases of 230 V.
const WATTS_AN_AMPERE: f64 = 690.0;
const REPORT_EVERY: Duration = Duration::from_millis(500);

pub(super) struct House {
    pub(super) name: &'static str,
    program: PathBuf,
    folder: PathBuf,
    drawn_w: Arc<AtomicU32>,
    gateway: Option<Process>,
    broker: Process,
}

impl House {
    pub(super) fn build(name: &'static str, program: &Path, mosquitto: &Path, story: &Story) -> anyhow::Result<Self> {
        let (program, folder) = (program.to_owned(), story.folder.to_owned());
        let broker_folder = folder.join(format!("{name}-broker"));
        fs::create_dir(&broker_folder)?;
        let broker = site::mosquitto(mosquitto, &broker_folder)?;
        let house = Self { name, program, folder, drawn_w: charger(broker.address)?, gateway: None, broker };
        finish(house.command("init"))?;
        finish(
            house.command(&format!("device add --dialect evcc --topic 1 --kind charger --rated-w {RATED_W} charger")),
        )?;
        Ok(house)
    }

    pub(super) fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(&self.program);
        command.current_dir(&self.folder).args(["--dir", self.name]).args(arguments.split(' '));
        command
    }

    pub(super) fn serve(&mut self) -> anyhow::Result<()> {
        let address = self.broker.address;
        let child = (self.command(&format!("serve --listen 127.0.0.1:0 --mqtt-upstream {address}")))
            .envs([("HEARTHGATE_MQTT_USERNAME", GATEWAY), ("HEARTHGATE_MQTT_PASSWORD", PASSWORD)])
            .stdout(Stdio::null())
            .stderr(File::create(self.folder.join(format!("{}.log", self.name)))?)
            .spawn()?;
        self.gateway = Some(Process { child, address });
        Ok(())
    }

    pub(super) fn drawn_w(&self) -> u32 {
        self.drawn_w.load(Relaxed)
    }
}

/// Draws all that it may, and says so. Its threads end when the broker does.
fn charger(broker: SocketAddr) -> anyhow::Result<Arc<AtomicU32>> {
    let mut commands = Client::subscribed(broker, DEVICE, "evcc/loadpoints/1/maxCurrent/set", 0)?.patient()?;
    let mut reports = Client::connect(broker, DEVICE)?;
    let drawn = Arc::new(AtomicU32::new(RATED_W));
    let (set, read) = (drawn.clone(), drawn.clone());
    thread::spawn(move || -> anyhow::Result<()> {
        loop {
            let amperes: f64 = str::from_utf8(commands.payload()?)?.parse()?;
            // Like a real one, it goes in steps of a tenth of an ampere.
            set.store(RATED_W.min(((amperes * 10.0).floor() / 10.0 * WATTS_AN_AMPERE) as u32), Relaxed);
        }
    });
    thread::spawn(move || -> anyhow::Result<()> {
        loop {
            reports.publish("evcc/loadpoints/1/chargePower", read.load(Relaxed).to_string().as_bytes(), 0)?;
            thread::sleep(REPORT_EVERY);
        }
    });
    Ok(drawn)
}
