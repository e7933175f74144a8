//! A home, and the path that each request takes through it.
//!
//! [`Home`] is the folder: settings, keys and the ledger. [`Gateway`] runs on one, and decides.

mod audit;
mod authority;
mod caller;
mod clock;
mod error;
mod gateway;
mod home;
mod keys;
mod metrics;
mod proofs;
mod recorder;
mod removal;
mod replay;
mod settings;
mod snapshot;
pub mod starter;
mod upkeep;

pub use audit::Audit;
pub use authority::{Authority, Identity};
pub use caller::Credential;
pub use clock::Clock;
pub use error::{HomeError, Refusal};
pub use gateway::Gateway;
pub use home::{Committed, Home, Lease};
pub use recorder::Recorded;
pub use removal::Erased;
pub use replay::{Difference, Differences};
pub use settings::{HttpSettings, Settings};
