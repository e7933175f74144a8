//! A service's own messages.

use std::io::{self, IsTerminal};

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// Writes lines of text on a terminal, and JSON anywhere else. With no level for `libraries`, they say nothing.
pub fn log_to_stderr(ours: Level, libraries: Option<Level>) {
    let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).log_internal_errors(false);
    let lines = match io::stderr().is_terminal() {
        true => lines.with_target(false).boxed(),
        false => lines.json().flatten_event(true).boxed(),
    };
    let targets = Targets::new().with_default(libraries).with_target("hearthgate", ours);
    tracing_subscriber::registry().with(lines).with(targets).init();
}
