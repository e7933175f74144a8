//! Devices and their classes.

use std::fmt;
use std::str::FromStr;

use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::EntityId;

/// A device's name in the registry: the `NAME` of `Device::"NAME"`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct DeviceId(pub SmolStr);

impl DeviceId {
    /// The entity that policies know it as.
    pub fn entity(&self) -> EntityId {
        EntityId::new(EntityId::DEVICE, self.0.clone())
    }
}

impl From<&str> for DeviceId {
    fn from(name: &str) -> Self {
        Self(name.into())
    }
}

impl fmt::Display for DeviceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Electric power. A negative value flows out of the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Watts(pub i64);

/// What a device is. Policies read it as `resource.kind`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DeviceKind {
    /// A smart meter.
    Meter,
    /// Heating, ventilation or cooling, heat pumps and thermostats included.
    Hvac,
    /// A solar inverter.
    Inverter,
    /// A home battery.
    Battery,
    /// An energy controller, or a bridge to other devices.
    Controller,
    /// A vehicle charger.
    Charger,
    /// A door lock.
    Lock,
    /// A light.
    Light,
    /// A switched socket or relay.
    Plug,
    /// A blind, gate or garage door.
    Cover,
    /// Something that only reports.
    Sensor,
    /// Anything else.
    Other,
}

impl DeviceKind {
    /// The criticality class that a device of this kind gets unless its owner picks another.
    pub fn criticality(self) -> &'static str {
        match self {
            Self::Light | Self::Plug | Self::Sensor => "low",
            Self::Hvac | Self::Charger => "moderate",
            Self::Meter | Self::Inverter | Self::Cover | Self::Other => "high",
            Self::Controller => "veryHigh",
            Self::Battery | Self::Lock => "critical",
        }
    }
}

impl fmt::Display for DeviceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for DeviceKind {
    type Err = serde::de::value::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::deserialize(text.to_lowercase().into_deserializer())
    }
}
