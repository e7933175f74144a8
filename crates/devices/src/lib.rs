//! The MQTT guard, and the links to the broker and to Home Assistant.

pub mod doctor;
pub mod home_assistant;

mod announce;
mod broker;
mod discovery;
mod dispatch;
mod guard;
mod orders;
mod overview;
mod simulator;
mod state;
mod wire;

pub use broker::{Broker, BrokerError};
pub use discovery::Announced;
pub use dispatch::{Dispatcher, Ending};
pub use guard::{Guard, GuardError};
pub use overview::Link;
pub use simulator::Simulator;
pub use state::DeviceState;
