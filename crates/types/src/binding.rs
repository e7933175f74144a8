//! Where a device is reached.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};

use crate::DeviceKind;

/// The address that the owner accepted for a device. Nothing that a device announces changes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Binding {
    /// How its commands are spelled.
    pub dialect: Dialect,
    /// Its name in that dialect: Tasmota's `Topic`, Zigbee2MQTT's friendly name, Home Assistant's entity id.
    pub topic: String,
    /// What it is.
    pub kind: DeviceKind,
    /// The MQTT user that may publish its state: the device itself, or its bridge.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub login: Option<String>,
    /// Settings particular to the dialect.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub options: BTreeMap<String, String>,
}

/// A family of devices that spell their commands alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Dialect {
    /// Zigbee devices behind Zigbee2MQTT.
    Zigbee2mqtt,
    /// Tasmota firmware.
    Tasmota,
    /// First-generation Shelly.
    Shelly1,
    /// Shelly from the second generation on.
    Shelly2,
    /// The evcc energy manager.
    Evcc,
    /// ESPHome firmware.
    Esphome,
    /// Topics and payloads listed in the settings.
    Mapping,
    /// An entity reached through Home Assistant, not through MQTT.
    Homeassistant,
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for Dialect {
    type Err = serde::de::value::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::deserialize(text.to_lowercase().into_deserializer())
    }
}
