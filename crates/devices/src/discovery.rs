//! Gathers what bridges, devices and Home Assistant announce, for the owner to accept.

use std::collections::{BTreeMap, BTreeSet};

use hearthgate_contracts::devices::NewDevice;
use hearthgate_contracts::{Change, State, policies};
use hearthgate_dialects::{Directory, Findings, Proposal};
use hearthgate_gateway::HomeError;
use hearthgate_types::{DeviceId, EntityId, Object, Problem, Source, Watts};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::Dispatcher;
use crate::home_assistant::Entities;

const FORMS: &str = "give Zigbee2MQTT's bridge/devices, Home Assistant's /api/states, \
                     or messages as `mosquitto_sub -F %j` writes them";

/// What bridges, devices and Home Assistant say that there is.
#[derive(Default)]
pub struct Announced {
    messages: BTreeMap<String, Vec<u8>>,
    entities: Entities,
    has_broker: bool,
}

impl Dispatcher {
    /// Asks each back end. All must answer: names are given in one pass, so without one a name could mean another device.
    pub async fn announced(&self, directory: &Directory) -> Result<Announced, String> {
        let messages = self.simulator.as_ref().map(|simulator| simulator.announcements.clone()).unwrap_or_default();
        let mut announced = Announced { messages, has_broker: self.broker.is_some(), ..Announced::default() };
        if let Some(broker) = &self.broker {
            let filters = directory.discovery_filters();
            let filters: Vec<_> = filters.iter().map(String::as_str).collect();
            announced.messages = broker.retained(&filters).await.map_err(|error| error.to_string())?;
        }
        if let Some(link) = &self.home_assistant {
            let inventory = async { link.ready().await.and(link.inventory().await) };
            announced.entities = inventory.await.map_err(|failure| failure.to_string())?;
        }
        Ok(announced)
    }
}

impl Announced {
    /// Every device that has no address yet, and what was skipped.
    pub fn findings(&self, directory: &Directory) -> Findings {
        let messages = self.messages.iter().map(|(topic, payload)| (topic.as_str(), payload.as_slice()));
        directory.discover(messages, self.entities.findings(self.has_broker))
    }

    /// As [`Announced::findings`], without the names that are registered. Whoever announces picks the name, and must not
    /// come by the rights of a device that has it.
    pub fn new_devices(&self, directory: &Directory, is_registered: impl Fn(&DeviceId) -> bool) -> Findings {
        let mut found = self.findings(directory);
        let cause = "a device without an address has its name; --accept NAME gives that device this address";
        let withheld = found.proposals.extract_if(.., |proposal| is_registered(&proposal.name));
        found.skipped.extend(withheld.map(|it| Problem::new(format!("{} ({})", it.source, it.name), cause)));
        found
    }

    /// A proposal's rated power, if it was announced.
    pub fn rating(&self, proposal: &Proposal) -> Option<Watts> {
        self.entities.rating(&proposal.binding)
    }

    /// The change that registers these proposals.
    pub fn acceptance(&self, state: &dyn State, proposals: Vec<Proposal>) -> Result<Change, HomeError> {
        let rated = policies::schema(state)?.is_none_or(|schema| schema.declares(EntityId::DEVICE, "ratedW"));
        let added = proposals.into_iter().map(|proposal| {
            let rating = self.rating(&proposal).filter(|_| rated);
            let attrs = Object::from_iter(rating.map(|watts| ("ratedW".into(), watts.0.into())));
            let Proposal { name, binding, .. } = proposal;
            NewDevice { name, kind: binding.kind, binding: Some(binding), attrs, parents: BTreeSet::new() }
        });
        Ok(Change::AddDevices(added.collect()))
    }

    /// Takes in a file of saved announcements.
    pub fn read(&mut self, source: &Source, directory: &Directory) -> Result<(), Problem> {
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
                let list: Vec<&RawValue> = serde_json::from_str(&source.text).map_err(malformed)?;
                let keys = |item: &RawValue| serde_json::from_str::<BTreeMap<String, IgnoredAny>>(item.get());
                let objects = list.iter().filter(|item| item.get().starts_with('{')).filter_map(|item| keys(item).ok());
                let has = |key: &str| objects.clone().any(|keys| keys.contains_key(key));
                if has("entity_id") {
                    return self.entities.read(&source.text).map_err(|cause| fault(&cause));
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
