//! How a service is told to end.

use std::io;

use tokio::signal::unix::{SignalKind, signal};

/// Ends on Ctrl-C or SIGTERM. From this call on, neither kills the process.
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
