//! Proposes devices from what bridges and firmwares announce. Nothing here is trusted until the owner accepts it.

mod homeassistant;
mod inventories;

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use hearthgate_types::{Binding, DeviceId, DeviceKind, Dialect, Json, Problem};

use crate::{Directory, TOPIC_BYTES, filter};

/// Devices proposed in one pass.
const PROPOSALS: usize = 5000;
/// Proposals, and again skipped things, that are gathered at all.
const GATHERED: usize = 100_000;
/// What is announced of one device. As a tree of JSON it may take eighty times as much.
const DEVICE_BYTES: usize = 1024 * 1024;

/// What was announced, sorted into what can be registered and what cannot.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Findings {
    /// Devices that can all be registered, beside each other and beside those already there.
    pub proposals: Vec<Proposal>,
    /// Everything else, each with its reason.
    pub skipped: Vec<Problem>,
}

/// A device that the owner may accept.
#[derive(Clone, Debug, PartialEq)]
pub struct Proposal {
    /// A name of letters, digits and hyphens that no bound device has.
    pub name: DeviceId,
    /// Its address.
    pub binding: Binding,
    /// The topic that announced it.
    pub source: String,
}

impl Findings {
    /// Adds a device, to be named after `title`.
    pub fn propose(&mut self, source: &str, title: &str, binding: Binding) {
        if self.proposals.len() < GATHERED {
            self.proposals.push(Proposal { name: DeviceId(slug(title).into()), binding, source: source.into() });
        }
    }

    /// Adds something that cannot be registered.
    pub fn skip(&mut self, place: &str, cause: impl std::fmt::Display) {
        let place: String = place.chars().take(300).map(|c| if c.is_control() { ' ' } else { c }).collect();
        match self.skipped.len().cmp(&GATHERED) {
            Ordering::Less => self.skipped.push(Problem::new(place, cause)),
            Ordering::Equal => self.skipped.push(Problem::new(place, "this and more are skipped, too many to list")),
            Ordering::Greater => {}
        }
    }

    /// Parses what is announced of one device, or skips it.
    fn parse(&mut self, place: &str, text: &[u8]) -> Option<Json> {
        let json = Some(text).filter(|text| text.len() <= DEVICE_BYTES).and_then(|text| Json::parse(text).ok());
        if json.is_none() {
            self.skip(place, "it is not JSON, gives a key twice, or is too large or too deep");
        }
        json
    }
}

impl Directory {
    /// The filters to subscribe to for [`discover`](Self::discover). The messages on them are retained.
    pub fn discovery_filters(&self) -> Vec<String> {
        let prefix = &self.fixed.settings.discovery.prefix;
        vec![
            self.inventory_topics()[0].clone(),
            "tasmota/discovery/+/config".into(),
            format!("{prefix}/+/+/config"),
            format!("{prefix}/+/+/+/config"),
        ]
    }

    /// Proposes the devices in `messages`, which are topics and payloads. The last on a topic counts,
    /// and an empty one withdraws it. `others` is what was found away from the broker.
    pub fn discover<'a>(&self, messages: impl IntoIterator<Item = (&'a str, &'a [u8])>, others: Findings) -> Findings {
        let mut latest = BTreeMap::new();
        latest.extend(messages);
        let settings = &self.fixed.settings;
        let [zigbee, tasmota, ..] = &self.discovery_filters()[..] else { return Findings::default() };
        let (mut findings, mut entities) = (Findings::default(), Findings::default());
        for (topic, payload) in latest.into_iter().filter(|(_, payload)| !payload.is_empty()) {
            if topic == zigbee {
                inventories::zigbee(&mut findings, topic, payload);
            } else if let Some(json) = findings.parse(topic, payload) {
                match filter::covers(tasmota, topic) {
                    true => inventories::tasmota(&mut findings, &settings.tasmota, topic, &json),
                    false => homeassistant::read(&mut entities, settings, topic, &json),
                }
            }
        }
        for more in [entities, others] {
            findings.proposals.extend(more.proposals);
            findings.skipped.extend(more.skipped);
        }
        self.settle(findings)
    }

    /// Names the proposals, and drops those that the directory would refuse.
    fn settle(&self, mut findings: Findings) -> Findings {
        let mut proposals = std::mem::take(&mut findings.proposals);
        // What can be commanded goes first, so that a plug is not lost to its own power sensor.
        proposals.sort_by_key(|proposal| proposal.binding.kind == DeviceKind::Sensor);
        for extra in proposals.split_off(proposals.len().min(PROPOSALS)) {
            findings.skip(&extra.source, format_args!("more than {PROPOSALS} devices were announced"));
        }
        count_channels(&mut proposals);

        let pins = self.pins().addresses;
        let members = self.fixed.units.list.iter().flat_map(|unit| &unit.members);
        let mut devices: Vec<_> = members.map(|member| (member.id.clone(), member.binding.clone())).collect();
        for (name, binding) in &mut devices {
            binding.options.extend(pins.get(name).map(|ieee| ("ieee".into(), ieee.clone())));
        }
        let registered: BTreeSet<_> = devices.iter().map(|(name, _)| name.clone()).collect();
        // A first naming tells the faults apart. The second leaves no gaps where proposals were dropped.
        let trial = named(&registered, proposals.clone());
        devices.extend(trial.iter().map(|proposal| (proposal.name.clone(), proposal.binding.clone())));
        let (_, faults) = Self::build(&self.fixed.settings, devices);
        let faults: BTreeMap<_, _> = faults.into_iter().filter_map(|(name, fault)| Some((name?, fault))).collect();
        let mut kept = Vec::new();
        for (proposal, tried) in proposals.into_iter().zip(trial) {
            match faults.get(&tried.name) {
                Some(fault) => findings.skip(&format!("{} ({})", proposal.source, proposal.name), &fault.message),
                None => kept.push(proposal),
            }
        }
        findings.proposals = named(&registered, kept);
        findings
    }
}

fn named(registered: &BTreeSet<DeviceId>, mut proposals: Vec<Proposal>) -> Vec<Proposal> {
    let mut taken = registered.clone();
    let mut counts: BTreeMap<DeviceId, u32> = BTreeMap::new();
    for proposal in &mut proposals {
        let stem = proposal.name.clone();
        let count = counts.entry(stem.clone()).or_insert(1);
        while !taken.insert(proposal.name.clone()) {
            *count += 1;
            proposal.name = DeviceId(format!("{stem}-{count}").into());
        }
    }
    proposals
}

/// Hardware with one output is one device. With several, each is told how many there are.
fn count_channels(proposals: &mut [Proposal]) {
    let key = |binding: &Binding| (binding.dialect.to_string(), binding.topic.clone());
    let mut channels: BTreeMap<_, BTreeSet<String>> = BTreeMap::new();
    for Proposal { binding, .. } in &*proposals {
        channels.entry(key(binding)).or_default().extend(binding.options.get("channel").cloned());
    }
    for Proposal { binding, .. } in proposals {
        let Some(channel) = binding.options.get("channel") else { continue };
        let first = if binding.dialect == Dialect::Tasmota { "1" } else { "0" };
        match channels.get(&key(binding)).map_or(0, BTreeSet::len) {
            1 if channel == first => drop(binding.options.remove("channel")),
            1 => {}
            count => drop(binding.options.insert("channels".into(), count.to_string())),
        }
    }
}

fn slug(title: &str) -> String {
    let title: String = title.chars().take(64).flat_map(char::to_lowercase).collect();
    let words: Vec<_> = title.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    if words.is_empty() { "device".into() } else { words.join("-") }
}

fn binding(dialect: Dialect, topic: &str, kind: DeviceKind, options: &[(&str, &str)]) -> Binding {
    let options = options.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
    Binding { dialect, topic: topic.into(), kind, login: None, options }
}

/// Refuses long texts that are copied for each part of an announcement, where a few kilobytes could unfold to gigabytes.
fn check_copied<'a>(texts: impl IntoIterator<Item = &'a str>) -> Result<(), String> {
    if texts.into_iter().any(|text| text.len() > TOPIC_BYTES) {
        return Err(format!("a name or a topic in it is longer than {TOPIC_BYTES} bytes"));
    }
    Ok(())
}

fn text<'a>(json: &'a Json, key: &str) -> Option<&'a str> {
    json.get(key)?.as_str()
}

/// The items of a member that is an array, and otherwise none.
fn items<'a>(json: &'a Json, key: &str) -> &'a [Json] {
    match json.get(key) {
        Some(Json::List(items)) => items,
        _ => &[],
    }
}
