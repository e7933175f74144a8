//! What MQTT messages mean to devices, and how to write an order so that a device takes it.
//!
//! A [`Directory`] holds the registered devices. It classes each message as a set of intents, as
//! state or as unknown. It errs one way only: a message may be said to need more than it does, and
//! whatever is not understood needs `administer`.

mod address;
mod class;
mod directory;
mod discovery;
mod esphome;
mod evcc;
mod filter;
mod mapping;
mod mosquitto;
mod routes;
mod settings;
mod shelly1;
mod shelly2;
mod spell;
#[cfg(any(test, feature = "spellings"))]
pub mod spellings;
mod tasmota;
#[cfg(test)]
mod tests;
mod trie;
mod unit;
mod value;
mod zigbee;

pub use address::check_name;
pub use class::{Audience, Class, Command, Reach, STAND_IN_PREFIX, Topic};
pub use directory::{Directory, Pins};
pub use discovery::{Findings, Proposal};
pub use mosquitto::{Grant, Import};
pub use settings::{
    DiscoverySettings, EvccSettings, MappedCommand, Mapping, Settings, ShellySettings, TasmotaSettings, ZigbeeSettings,
};
pub use spell::{Message, Unspellable};
pub use unit::wiring;
pub use value::{dimming, moving, running, temperature};

/// Bytes in a command's payload. A longer one is not read, and needs `administer`.
pub const COMMAND_BYTES: usize = 16 * 1024;
/// Bytes in a topic that a binding, a setting or an inventory names.
pub const TOPIC_BYTES: usize = 256;
/// Bytes in an inventory, a discovery message or a file to import.
pub const DOCUMENT_BYTES: usize = 16 * 1024 * 1024;
