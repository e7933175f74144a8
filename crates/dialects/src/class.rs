//! The answers that a directory gives about messages, topics and filters.

use std::collections::BTreeSet;

use hearthgate_types::{DeviceId, Intent};
use rustc_hash::FxHashSet;
use smol_str::{SmolStr, format_smolstr};

/// Starts the name of every stand-in: a device that policies can name in place of a bridge, or of
/// topics that belong to no registered device. No registered name may start with it.
pub const STAND_IN_PREFIX: &str = "mqtt:";

pub(crate) fn stand_in(name: &str) -> DeviceId {
    DeviceId(format_smolstr!("{STAND_IN_PREFIX}{name}"))
}

/// Only the first level names it: later ones may hold a code, and are without number.
pub(crate) fn stand_in_for_topic(topic: &str) -> DeviceId {
    DeviceId(format_smolstr!("{STAND_IN_PREFIX}{:.64}", crate::filter::split(topic).0))
}

/// What a published message is.
#[derive(Clone, Debug, PartialEq)]
pub enum Class<'a> {
    /// It asks something of devices.
    Command(Command),
    /// It reports on devices. Only a login that it [belongs to](Audience::belongs_to) may publish it.
    State(&'a Audience),
    /// No dialect knows the topic. Publishing needs `administer` on this stand-in.
    Unknown(DeviceId),
}

/// Everything that one message may do. It is allowed only if every intent is.
#[derive(Clone, Debug, PartialEq)]
pub struct Command {
    /// Never empty, and without repeats. No PIN or code is among the values.
    pub intents: Vec<Intent>,
    /// False if it also touches something unregistered or not understood. An intent then asks for that.
    pub understood: bool,
}

/// What a topic is, whatever the payload.
#[derive(Clone, Debug, PartialEq)]
pub enum Topic<'a> {
    /// Devices act on it, so it must not be retained or be a will.
    Command(&'a Audience),
    /// Devices report on it.
    State(&'a Audience),
    /// No dialect knows it, and this stand-in takes a device's place.
    Unknown(DeviceId),
}

impl Topic<'_> {
    /// Whether devices act on it.
    pub fn is_command(&self) -> bool {
        matches!(self, Self::Command(_))
    }

    /// The devices that a message on it tells about. Never empty. A reader needs `read` on each.
    pub fn reveals(&self) -> &[DeviceId] {
        match self {
            Self::Command(audience) | Self::State(audience) => audience.devices(),
            Self::Unknown(stand_in) => std::slice::from_ref(stand_in),
        }
    }

    /// Whether `login` is the device or bridge that must receive this command, or that owns this state.
    pub fn belongs_to(&self, login: &str) -> bool {
        match self {
            Self::Command(audience) | Self::State(audience) => audience.belongs_to(login),
            Self::Unknown(_) => false,
        }
    }
}

/// The devices that a topic is about, and the MQTT users that those devices connect as.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Audience {
    pub(crate) devices: Vec<DeviceId>,
    pub(crate) logins: FxHashSet<SmolStr>,
}

impl Audience {
    pub(crate) fn new(
        devices: impl IntoIterator<Item = DeviceId>,
        logins: impl IntoIterator<Item = impl Into<SmolStr>>,
    ) -> Self {
        let devices: BTreeSet<_> = devices.into_iter().collect();
        Self { devices: devices.into_iter().collect(), logins: logins.into_iter().map(Into::into).collect() }
    }

    /// The devices, stand-ins included, in order of name.
    pub fn devices(&self) -> &[DeviceId] {
        &self.devices
    }

    /// Whether `login` is one of those devices, or their bridge.
    pub fn belongs_to(&self, login: &str) -> bool {
        self.logins.contains(login)
    }

    /// Whether no other login shares the topic, as the members of a group do.
    pub fn belongs_only_to(&self, login: &str) -> bool {
        self.logins.len() == 1 && self.belongs_to(login)
    }
}

/// What a subscription's filter can match. Each delivery still needs its own check.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reach<'a> {
    pub(crate) audiences: Vec<&'a Audience>,
    pub(crate) stand_in: Option<DeviceId>,
    /// Whether it may also match topics that no dialect knows.
    pub unknown: bool,
}

impl Reach<'_> {
    /// The devices that it can reveal. The stand-in for unknown topics is among them if the filter's
    /// first level names one.
    pub fn devices(&self) -> BTreeSet<&DeviceId> {
        self.each_device().collect()
    }

    /// The same, in no order and perhaps more than once.
    pub fn each_device(&self) -> impl Iterator<Item = &DeviceId> {
        self.audiences.iter().flat_map(|audience| audience.devices()).chain(&self.stand_in)
    }

    /// Whether it can match a topic that belongs to `login`.
    pub fn serves(&self, login: &str) -> bool {
        self.audiences.iter().any(|audience| audience.belongs_to(login))
    }
}
