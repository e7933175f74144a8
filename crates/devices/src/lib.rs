//! The MQTT guard, and the links to the broker and to Home Assistant.

pub mod doctor;
pub mod home_assistant;

mod announce;
mod broker;
mod dispatch;
mod guard;
mod wire;

pub use broker::{Broker, BrokerError};
pub use dispatch::{Dispatcher, Ending};
pub use guard::{Guard, GuardError};
