//! Whether a request is routine: its subject's habits, features made from them, and boosted trees.
//!
//! An answer here can hold a request or choose its route. Nothing in this crate grants.

mod calibration;
mod encoding;
mod features;
mod flat;
mod habit;
mod habits;
mod metrics;
mod model;
mod numbers;
mod sighting;
pub mod table;
mod training;
mod trees;

pub use features::Features;
pub use habits::{Habits, Subject};
pub use metrics::{Band, Drift, Evaluation, Figures};
pub use model::{Card, Influence, Model, Origin};
pub use sighting::{Registered, Sighting};
pub use training::{Ending, Examples, History};
pub use trees::Trees;

/// Why a model cannot be made or read, in words for a person.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ModelError(pub String);

fn sigmoid(margin: f64) -> f64 {
    1.0 / (1.0 + (-margin).exp())
}
