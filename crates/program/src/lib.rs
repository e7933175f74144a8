//! What all of the installed programs have in common.

mod help;
mod stop;

pub use help::Help;
pub use stop::stop_signal;
