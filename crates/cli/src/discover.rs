//! `hearthgate device discover`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{anyhow, ensure};
use hearthgate_contracts::{devices, entities};
use hearthgate_devices::home_assistant::HomeAssistant;
use hearthgate_devices::{Announced, Broker, Dispatcher};
use hearthgate_dialects::{Directory, Proposal};
use hearthgate_gateway::settings::MqttSettings;
use hearthgate_gateway::{Gateway, Home};
use hearthgate_types::{EntityId, Problem, Source};
use serde_json::{Value, json};

use crate::output::{self, Out};
use crate::place::Place;
use crate::serve::runtime;

#[derive(clap::Args)]
pub(crate) struct Discover {
    /// Read saved announcements instead: Zigbee2MQTT's bridge/devices, Home Assistant's /api/states,
    /// or messages from `mosquitto_sub -F %j`
    #[arg(long = "file", value_name = "FILE", num_args = 1..)]
    files: Vec<PathBuf>,
    /// The broker [default: from hearthgate.toml]
    #[arg(long, value_name = "ADDR", value_parser = MqttSettings::check_upstream, conflicts_with = "files")]
    mqtt_upstream: Option<String>,
    /// Register these proposals. NAME=NEW registers one under another name
    #[arg(long, value_name = "NAME", num_args = 1.., value_delimiter = ',')]
    accept: Vec<String>,
    /// Register every proposal
    #[arg(long, conflicts_with = "accept")]
    accept_all: bool,
    /// List each thing that was skipped, instead of summing them up
    #[arg(long)]
    skipped: bool,
    /// Print JSON
    #[arg(long, conflicts_with_all = ["accept", "accept_all"])]
    json: bool,
}

impl Discover {
    pub(crate) fn run(self, place: &Place, mut home: Home, out: &mut Out) -> anyhow::Result<()> {
        let directory = Directory::new(&home.settings().dialects, devices::bindings(&home.reader().state()?)?)?;
        let mut announced = Announced::default();
        for path in &self.files {
            announced.read(&Source::read(path)?, &directory)?;
        }
        if self.files.is_empty() {
            announced = runtime()?.block_on(listen(&home, &directory, self.mqtt_upstream.as_deref()))?;
        }
        let (proposals, skipped) = if self.accept.is_empty() {
            let known = entities::all(&home.reader().state()?, Some(EntityId::DEVICE))?;
            let known: BTreeSet<_> = known.into_iter().map(|device| device.uid).collect();
            let found = announced.new_devices(&directory, |name| known.contains(&name.entity()));
            (found.proposals, found.skipped)
        } else {
            (self.choose(&announced.findings(&directory).proposals)?, Vec::new())
        };
        let rating = |proposal: &Proposal| announced.rating(proposal);
        if self.json {
            let proposals =
                proposals.iter().map(|it| json!({ "name": it.name, "address": it.binding, "ratedW": rating(it) }));
            let skipped = skipped.iter().map(|it| json!({ "source": it.place, "cause": it.message }));
            return output::json(
                out,
                &json!({ "proposals": Value::from_iter(proposals), "skipped": Value::from_iter(skipped) }),
            );
        }
        let rows = proposals.iter().map(|proposal @ Proposal { name, binding, .. }| {
            let options = binding.options.iter().map(|(key, value)| format!("{key}={value}"));
            let details: Vec<_> = options.chain(rating(proposal).map(|watts| format!("ratedW={}", watts.0))).collect();
            [
                name.to_string(),
                binding.kind.to_string(),
                format!("{} {}", binding.dialect, binding.topic),
                details.join(" "),
            ]
        });
        if !proposals.is_empty() {
            output::table(out, ["name", "kind", "address", "details"], rows)?;
        }
        if self.accept.is_empty() {
            self.show_skipped(&skipped, out)?;
        }
        if proposals.is_empty() {
            return Ok(writeln!(out, "There is no new device.")?);
        }
        if self.accept.is_empty() && !self.accept_all {
            let next = "Nothing has changed. Check each kind, then add --accept NAME... or --accept-all.";
            return Ok(writeln!(out, "\n{} proposed. {next}", proposals.len())?);
        }
        let change = announced.acceptance(&home.reader().state()?, proposals)?;
        place.commit(&mut home, change, out)
    }

    fn choose(&self, proposals: &[Proposal]) -> anyhow::Result<Vec<Proposal>> {
        let choose = |wanted: &String| {
            let (name, new) = wanted.split_once('=').unwrap_or((wanted, wanted));
            let proposal = proposals.iter().find(|proposal| proposal.name.0 == name);
            let proposal =
                proposal.ok_or_else(|| anyhow!("--accept: {name:?} is not proposed; run it without --accept"))?;
            Ok(Proposal { name: new.into(), ..proposal.clone() })
        };
        self.accept.iter().map(choose).collect()
    }

    fn show_skipped(&self, skipped: &[Problem], out: &mut Out) -> anyhow::Result<()> {
        if skipped.is_empty() {
            return Ok(());
        }
        if self.skipped {
            writeln!(out)?;
            return Ok(output::table(
                out,
                ["skipped", "because"],
                skipped.iter().map(|it| [it.place.clone(), it.message.clone()]),
            )?);
        }
        let mut causes = BTreeMap::<_, Vec<_>>::new();
        for problem in skipped {
            // Causes that differ only in a quoted name are one cause.
            causes.entry(problem.message.split('"').step_by(2).collect::<String>()).or_default().push(problem);
        }
        writeln!(out, "\n{} skipped; --skipped lists them all.", skipped.len())?;
        let rows = causes.values().map(|same| [same.len().to_string(), same[0].place.clone(), same[0].message.clone()]);
        Ok(output::table(out, ["count", "such as", "because"], rows)?)
    }
}

async fn listen(home: &Home, directory: &Directory, upstream: Option<&str>) -> anyhow::Result<Announced> {
    let gateway = Arc::new(Gateway::start(home)?);
    let home_assistant = HomeAssistant::start(home, gateway.clone())?;
    let broker = match upstream.or(home.settings().mqtt.upstream.as_deref()) {
        Some(upstream) => Some(Arc::new(Broker::start(gateway.clone(), upstream).await?)),
        None => None,
    };
    ensure!(
        broker.is_some() || home_assistant.is_some(),
        "there is nothing to ask: set upstream under [mqtt] or url under [home_assistant] in hearthgate.toml, or use --file"
    );
    Dispatcher::new(gateway, broker, home_assistant).announced(directory).await.map_err(anyhow::Error::msg)
}
