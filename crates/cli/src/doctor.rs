//! `hearthgate doctor`.

use std::io::Write;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::ensure;
use hearthgate_devices::doctor::{self, Addresses, Finding, Health};
use hearthgate_gateway::Gateway;
use hearthgate_gateway::settings::MqttSettings;

use crate::control::Call;
use crate::output::{self, Out};
use crate::place::Place;
use crate::serve::{address, runtime};

#[derive(clap::Args)]
pub(crate) struct Doctor {
    /// The guard's address, as given to `serve` [default: from hearthgate.toml]
    #[arg(long, value_name = "ADDR", value_parser = address)]
    mqtt_listen: Vec<SocketAddr>,
    /// The broker, as given to `serve` [default: from hearthgate.toml]
    #[arg(long, value_name = "ADDR", value_parser = MqttSettings::check_upstream)]
    mqtt_upstream: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Doctor {
    pub(crate) fn run(self, place: &Place, out: &mut Out) -> anyhow::Result<()> {
        let mut home = place.open()?;
        let mqtt = &home.settings().mqtt;
        let addresses = Addresses {
            guard: if self.mqtt_listen.is_empty() { mqtt.listen.clone() } else { self.mqtt_listen },
            broker: self.mqtt_upstream.or_else(|| mqtt.upstream.clone()),
        };
        // Whatever keeps the facts from being read is one of the findings.
        let facts = Call::Facts.make(&home, addresses.broker.as_deref()).unwrap_or_default();
        let gateway = Arc::new(Gateway::start(&home)?);
        let findings = runtime()?.block_on(doctor::examine(&mut home, &gateway, &place.by, &addresses, &facts))?;
        if self.json {
            output::json(out, &findings)?;
        } else {
            findings.iter().try_for_each(|finding| show(finding, out))?;
        }
        let failures = findings.iter().filter(|finding| finding.health == Health::Failure).count();
        ensure!(failures == 0, "{failures} of {} checks failed", findings.len());
        Ok(())
    }
}

fn show(Finding { check, health, found, advice }: &Finding, out: &mut Out) -> std::io::Result<()> {
    let mark = match health {
        Health::Ok => "ok",
        Health::Warning => "warn",
        Health::Failure => "FAIL",
    };
    let advice = advice.iter().map(|advice| format!("to do: {advice}"));
    let mut lines = found.lines().map(String::from).chain(advice).map(|line| output::plain(line.trim()));
    writeln!(out, "{mark:4}  {check:14}  {}", lines.next().unwrap_or_default())?;
    lines.try_for_each(|line| writeln!(out, "{:22}{line}", ""))?;
    out.flush()
}
