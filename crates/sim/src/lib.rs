//! A simulated home for the starter rules. The same seed gives the same days.

mod consortium;
mod household;
mod simulation;

pub use consortium::{Consortium, Included};
pub use household::household;
pub use simulation::{Simulation, Step};
