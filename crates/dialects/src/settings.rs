//! How the home's bridges and firmwares are set up. Every default is the maker's own.

use std::collections::BTreeMap;

use hearthgate_types::{Problem, Problems};
use serde::{Deserialize, Serialize};

use crate::{evcc, filter, mapping, tasmota};

/// The settings of every dialect.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The Zigbee2MQTT bridge.
    pub zigbee2mqtt: ZigbeeSettings,
    /// What all Tasmota devices share.
    pub tasmota: TasmotaSettings,
    /// What all Shelly devices share.
    pub shelly: ShellySettings,
    /// The evcc energy manager.
    pub evcc: EvccSettings,
    /// Home Assistant's MQTT discovery.
    pub discovery: DiscoverySettings,
    /// Dialects of the owner's own making, by name.
    pub mappings: BTreeMap<String, Mapping>,
}

/// The Zigbee2MQTT bridge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ZigbeeSettings {
    /// Its `mqtt.base_topic`.
    pub base_topic: String,
    /// The MQTT users that it connects as.
    pub logins: Vec<String>,
}

impl Default for ZigbeeSettings {
    fn default() -> Self {
        Self { base_topic: "zigbee2mqtt".into(), logins: vec!["zigbee2mqtt".into()] }
    }
}

/// What all Tasmota devices share.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TasmotaSettings {
    /// `FullTopic`.
    pub full_topic: String,
    /// `Prefix1` to `Prefix3`: commands, results and telemetry.
    pub prefixes: [String; 3],
    /// The group topics that every device listens to.
    pub group_topics: Vec<String>,
    /// Whether every Tasmota device on the broker is registered, so that a group has no unknown member.
    pub all_registered: bool,
}

impl Default for TasmotaSettings {
    fn default() -> Self {
        Self {
            full_topic: "%prefix%/%topic%/".into(),
            prefixes: ["cmnd", "stat", "tele"].map(String::from),
            group_topics: vec!["tasmotas".into()],
            all_registered: false,
        }
    }
}

/// What all Shelly devices share.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ShellySettings {
    /// The `src` values whose replies, on `<src>/rpc`, devices may publish.
    pub reply_to: Vec<String>,
}

impl Default for ShellySettings {
    fn default() -> Self {
        Self { reply_to: ["hearthgate", "home-assistant", "shellies_discovery"].map(String::from).into() }
    }
}

/// The evcc energy manager.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EvccSettings {
    /// Its `mqtt.topic`.
    pub root: String,
    /// The MQTT users that it connects as.
    pub logins: Vec<String>,
    /// The voltage of one phase, which turns a current into a power.
    pub volts: u16,
    /// The most phases that a charger uses.
    pub phases: u16,
}

impl Default for EvccSettings {
    fn default() -> Self {
        Self { root: "evcc".into(), logins: vec!["evcc".into()], volts: 230, phases: 3 }
    }
}

/// Home Assistant's MQTT discovery.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DiscoverySettings {
    /// The discovery prefix.
    pub prefix: String,
    /// The MQTT users, besides Zigbee2MQTT's, that may announce any entity.
    pub logins: Vec<String>,
}

impl Default for DiscoverySettings {
    fn default() -> Self {
        Self { prefix: "homeassistant".into(), logins: vec!["homeassistant".into()] }
    }
}

/// A dialect listed message by message. In its topics, `{topic}` stands for the device's topic.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Mapping {
    /// Filters for the topics that the device reports on.
    pub state: Vec<String>,
    /// The commands that it takes.
    pub commands: Vec<MappedCommand>,
}

/// One message and what it does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MappedCommand {
    /// The topic.
    pub topic: String,
    /// The exact payload. `{value}` stands for the action's value.
    pub payload: String,
    /// Every action that it amounts to.
    pub actions: Vec<String>,
}

impl Settings {
    /// Finds the values that cannot work.
    pub fn check(&self) -> Result<(), Problems> {
        let mut problems = Problems::default();
        let mut note = |key: &str, outcome: Result<(), String>| {
            problems.0.extend(outcome.err().map(|cause| Problem::new(format_args!("setting {key}"), cause)));
        };
        note("zigbee2mqtt.base_topic", filter::check_topic(&self.zigbee2mqtt.base_topic));
        note("evcc.root", filter::check_topic(&self.evcc.root));
        note("evcc", evcc::check_supply(self.evcc.volts, self.evcc.phases));
        note("discovery.prefix", filter::check_topic(&self.discovery.prefix));
        note("shelly.reply_to", self.shelly.reply_to.iter().try_for_each(|src| filter::check_topic(src)));
        note("tasmota.full_topic", tasmota::check_full_topic(&self.tasmota.full_topic));
        note("tasmota.group_topics", self.tasmota.group_topics.iter().try_for_each(|name| tasmota::check_topic(name)));
        let [commands, results, telemetry] = &self.tasmota.prefixes;
        note("tasmota.prefixes", self.tasmota.prefixes.iter().try_for_each(|prefix| tasmota::check_topic(prefix)));
        if commands == results || commands == telemetry {
            note("tasmota.prefixes", Err("commands and state must have different prefixes".into()));
        }
        for (name, listed) in &self.mappings {
            note(&format!("mappings.{name}"), mapping::Table::new(listed, "topic").map(drop));
        }
        problems.or(())
    }
}
