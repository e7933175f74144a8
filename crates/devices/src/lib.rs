//! The MQTT guard, and the links to the broker and to Home Assistant.

pub mod home_assistant;

mod broker;
mod guard;
mod wire;

pub use broker::{Broker, BrokerError};
pub use guard::{Guard, GuardError};
