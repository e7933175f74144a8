//! Whether a sign-in is unusual for its user: a few rules, the usual-time check and a Random Forest.
//!
//! An answer here only ever asks for more proof. Nothing in this crate grants or refuses.

mod agent;
mod assess;
mod attackers;
mod features;
mod forest;
mod history;
mod model;
mod network;

pub use agent::Agent;
pub use assess::{Assessment, assess};
pub use attackers::Training;
pub use forest::Forest;
pub use history::{History, Sighting};
pub use model::Model;
