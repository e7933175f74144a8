//! `hearthgate device discover`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{anyhow, ensure};
use hearthgate_contracts::devices::{self, NewDevice};
use hearthgate_contracts::{Change, entities, policies};
use hearthgate_devices::Broker;
use hearthgate_devices::home_assistant::{Entities, HomeAssistant};
use hearthgate_dialects::{Directory, Proposal};
use hearthgate_gateway::settings::MqttSettings;
use hearthgate_gateway::{Gateway, Home};
use hearthgate_types::{EntityId, Object, Problem, Source};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::output::{self, Out};
use crate::place::Place;
use crate::serve::runtime;

const FORMS: &str = "give Zigbee2MQTT's bridge/devices, Home Assistant's /api/states, \
                     or messages as `mosquitto_sub -F %j` writes them";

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

/// What bridges, devices and Home Assistant say that there is.
#[derive(Default)]
struct Announced {
    messages: BTreeMap<String, Vec<u8>>,
    entities: Entities,
    has_broker: bool,
}

impl Discover {
    pub(crate) fn run(self, place: &Place, mut home: Home, out: &mut Out) -> anyhow::Result<()> {
        let directory = Directory::new(&home.settings().dialects, devices::bindings(&home.reader().state()?)?)?;
        let mut announced = Announced::default();
        for path in &self.files {
            announced.read(&Source::read(path)?, &directory)?;
        }
        if self.files.is_empty() {
            runtime()?.block_on(announced.listen(&home, &directory, self.mqtt_upstream.as_deref()))?;
        }
        let messages = announced.messages.iter().map(|(topic, payload)| (topic.as_str(), payload.as_slice()));
        let found = directory.discover_beside(messages, announced.entities.findings(announced.has_broker));
        let (proposals, mut skipped) = (self.choose(&home, found.proposals)?, found.skipped);
        skipped.extend(proposals.withheld);
        let proposals = proposals.chosen;
        let rating = |proposal: &Proposal| announced.entities.rating(&proposal.binding);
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
        let schema = policies::schema(&home.reader().state()?)?;
        let rated = schema.is_none_or(|schema| schema.declares(EntityId::DEVICE, "ratedW"));
        let added = proposals.into_iter().map(|proposal| {
            let attrs = Object::from_iter(rating(&proposal).filter(|_| rated).map(|it| ("ratedW".into(), it.0.into())));
            let Proposal { name, binding, .. } = proposal;
            NewDevice { name, kind: binding.kind, binding: Some(binding), attrs, parents: BTreeSet::new() }
        });
        place.commit(&mut home, Change::AddDevices(added.collect()), out)
    }

    fn choose(&self, home: &Home, proposals: Vec<Proposal>) -> anyhow::Result<Choice> {
        let known = entities::all(&home.reader().state()?, Some(EntityId::DEVICE))?;
        let known: BTreeSet<_> = known.into_iter().map(|device| device.uid).collect();
        let mut choice = Choice::default();
        for wanted in &self.accept {
            let (name, new) = wanted.split_once('=').unwrap_or((wanted, wanted));
            let proposal = proposals.iter().find(|proposal| proposal.name.0 == name);
            let proposal =
                proposal.ok_or_else(|| anyhow!("--accept: {name:?} is not proposed; run it without --accept"))?;
            choice.chosen.push(Proposal { name: new.into(), ..proposal.clone() });
        }
        for proposal in proposals.into_iter().filter(|_| self.accept.is_empty()) {
            // Whoever announces picks the name, and must not come by the rights of a device that has it.
            if known.contains(&proposal.name.entity()) {
                let place = format!("{} ({})", proposal.source, proposal.name);
                let cause = "a device without an address has its name; --accept NAME gives that device this address";
                choice.withheld.push(Problem::new(place, cause));
            } else {
                choice.chosen.push(proposal);
            }
        }
        Ok(choice)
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

#[derive(Default)]
struct Choice {
    chosen: Vec<Proposal>,
    withheld: Vec<Problem>,
}

impl Announced {
    /// Both sources must answer. Names are given in one pass, so without one a name could mean another device.
    async fn listen(&mut self, home: &Home, directory: &Directory, upstream: Option<&str>) -> anyhow::Result<()> {
        let gateway = Arc::new(Gateway::start(home)?);
        let upstream = upstream.or(home.settings().mqtt.upstream.as_deref());
        let home_assistant = HomeAssistant::start(home, gateway.clone())?;
        ensure!(
            upstream.is_some() || home_assistant.is_some(),
            "there is nothing to ask: set upstream under [mqtt] or url under [home_assistant] in hearthgate.toml, or use --file"
        );
        if let Some(upstream) = upstream {
            let filters = directory.discovery_filters();
            let filters: Vec<_> = filters.iter().map(String::as_str).collect();
            self.messages = Broker::start(gateway, upstream).await?.retained(&filters).await?;
            self.has_broker = true;
        }
        if let Some(home_assistant) = home_assistant {
            home_assistant.ready().await?;
            self.entities = home_assistant.inventory().await?;
        }
        Ok(())
    }

    fn read(&mut self, source: &Source, directory: &Directory) -> Result<(), Problem> {
        #[derive(Deserialize)]
        struct Saved {
            topic: String,
            /// Kept as written, so that a key given twice is seen for what it is.
            payload: Box<RawValue>,
        }
        let malformed = |error| source.json_problem(&error).hint(FORMS);
        let fault = |cause: &str| Problem::new(&source.name, cause).hint(FORMS);
        let saved: Vec<Saved> = match source.text.trim_start().chars().next() {
            None => return Err(fault("it is empty")),
            Some('[') => {
                let list: Value = serde_json::from_str(&source.text).map_err(malformed)?;
                let has = |key| list.as_array().into_iter().flatten().any(|item| item.get(key).is_some());
                if has("entity_id") {
                    return self.entities.read(list).map_err(|cause| fault(&cause));
                } else if has("ieee_address") {
                    let earlier =
                        self.messages.insert(directory.inventory_topics()[0].clone(), source.text.clone().into());
                    return earlier.map_or(Ok(()), |_| Err(fault("it is a second list of Zigbee devices")));
                } else if !has("topic") {
                    return Err(fault("it lists no Zigbee devices, entities or messages"));
                }
                serde_json::from_str(&source.text).map_err(malformed)?
            }
            Some(_) => serde_json::Deserializer::from_str(&source.text)
                .into_iter()
                .collect::<Result<_, _>>()
                .map_err(malformed)?,
        };
        for Saved { topic, payload } in saved {
            let text = serde_json::from_str::<Option<String>>(payload.get());
            self.messages.insert(topic, text.map_or_else(|_| payload.get().into(), Option::unwrap_or_default).into());
        }
        Ok(())
    }
}
