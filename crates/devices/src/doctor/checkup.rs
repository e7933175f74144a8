//! The doctor inside a running gateway. It reads the whole log, so it runs on a thread of its own, and only when asked.

use std::sync::Arc;

use hearthgate_gateway::{Home, HomeError};
use jiff::Timestamp;
use parking_lot::Mutex;

use super::{Addresses, Check, Finding, examine};
use crate::Dispatcher;

/// The doctor's latest visit.
#[derive(Clone, Default)]
pub struct Checkup {
    /// Whether one is under way.
    pub running: bool,
    /// When the last one ended, and what it found.
    pub last: Option<(Timestamp, Vec<Finding>)>,
}

pub(crate) type Checkups = Arc<Mutex<Checkup>>;

impl Dispatcher {
    /// The doctor's latest visit since the gateway started.
    pub fn checkup(&self) -> Checkup {
        self.checkups.lock().clone()
    }

    /// Starts every check, unless they are running already.
    pub fn start_checkup(&self, home: &Home, by: &str) -> Result<(), HomeError> {
        let (mut home, by) = (home.reopen()?, by.to_owned());
        let (gateway, checkups) = (self.gateway.clone(), self.checkups.clone());
        let addresses = Addresses { guard: self.mqtt.listen.clone(), broker: self.mqtt.upstream.clone() };
        // Simulated devices take orders only through the gateway, so no guard is missing.
        let simulated = self.simulator.is_some();
        let mut state = self.checkups.lock();
        if state.running {
            return Ok(());
        }
        let run = move || {
            let visit = async {
                let facts = gateway.home_facts().await.unwrap_or_default();
                examine(&mut home, &gateway, &by, &addresses, &facts).await.map_err(|error| error.to_string())
            };
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let found = runtime.map_err(|error| error.to_string()).and_then(|runtime| runtime.block_on(visit));
            let mut found =
                found.unwrap_or_else(|cause| vec![Check("doctor").failure(cause, "run `hearthgate doctor`")]);
            found.retain(|finding| !(simulated && finding.check == "guard"));
            *checkups.lock() = Checkup { running: false, last: Some((gateway.clock().now(), found)) };
        };
        state.running = std::thread::Builder::new().name("doctor".into()).spawn(run).is_ok();
        Ok(())
    }
}
