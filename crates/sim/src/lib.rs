//! A simulated home for the starter rules. The same seed gives the same days.

mod household;
mod simulation;

pub use household::household;
pub use simulation::{Simulation, Step};
