//! What all of the installed programs have in common.

mod help;
mod messages;
mod stop;

pub use help::Help;
pub use messages::log_to_stderr;
pub use stop::stop_signal;
