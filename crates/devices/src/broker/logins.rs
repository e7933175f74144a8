//! Whether the broker's acceptance of a user name means anything.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{BrokerError, Shared, Upstream};
use crate::wire::{Connect, Version, code};

/// A broker can reload its settings without closing a connection, so an answer is kept only this long,
const KEPT: Duration = Duration::from_secs(10);
/// and only this long while there is no link to show a restart.
const KEPT_UNLINKED: Duration = Duration::from_millis(500);
/// Each probe is two refused logins in the broker's log, so there are few while no client asks.
const KEPT_UNASKED: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(crate) struct Logins {
    finding: Mutex<Finding>,
    /// Held during a probe, so that many clients cause one. It has the last failure, for those that waited.
    probing: tokio::sync::Mutex<Option<(Instant, BrokerError)>>,
}

#[derive(Clone, Copy, Default)]
struct Finding {
    checks: Option<bool>,
    at: Option<Instant>,
    told: bool,
}

impl Logins {
    /// What the last probe found, however old.
    pub(crate) fn last(&self) -> Option<bool> {
        self.finding.lock().checks
    }

    /// The broker may have restarted with other settings.
    pub(super) fn forget(&self) {
        self.finding.lock().at = None;
    }
}

impl Shared {
    /// Whether the broker refuses made-up logins, or `None` if its answer does not tell.
    pub(crate) async fn checks_logins(&self) -> Result<Option<bool>, BrokerError> {
        let asked = Instant::now();
        let mut failure = self.logins.probing.lock().await;
        if let Some((_, error)) = failure.as_ref().filter(|(at, _)| *at > asked) {
            return Err(error.clone());
        }
        let old = *self.logins.finding.lock();
        if old.at.is_some_and(|at| at.elapsed() < if self.is_connected() { KEPT } else { KEPT_UNLINKED }) {
            return Ok(old.checks);
        }
        let checks = self.probe().await.inspect_err(|error| *failure = Some((Instant::now(), error.clone())))?;
        *self.logins.finding.lock() = Finding { checks, at: Some(Instant::now()), told: true };
        match checks {
            _ if old.told && old.checks == checks => {}
            Some(true) => tracing::info!("the broker refuses made-up logins, so user names are believed"),
            Some(false) => tracing::warn!(
                "the broker accepts made-up logins, so user names are not believed: clients without a token or \
                 certificate are User::\"mqtt:anonymous\""
            ),
            None => tracing::warn!("cannot tell whether the broker checks logins, so user names are not believed"),
        }
        Ok(checks)
    }

    /// Probes after a reconnect and from time to time, so that the log tells of an open broker before a client comes.
    pub(crate) async fn recheck_logins(&self) {
        let is_old = self.logins.finding.lock().at.is_none_or(|at| at.elapsed() > KEPT_UNASKED);
        if is_old && self.is_connected() {
            // The link tells of a broker that is down.
            let _ = self.checks_logins().await;
        }
    }

    /// Some brokers check a name that comes with a password, and let one without through as anonymous.
    async fn probe(&self) -> Result<Option<bool>, BrokerError> {
        let (name, mut checks) = (Upstream::unique_id(), Some(true));
        for password in [Some(name.as_bytes()), None] {
            let connect = Connect { user: Some(&name), password, ..Connect::new(Version::V3, &name) };
            match self.upstream.try_login(&connect).await {
                Ok(code::SUCCESS) => return Ok(Some(false)),
                Ok(code::BAD_LOGIN | code::NOT_AUTHORISED) => {}
                Err(error) if !self.is_connected() => return Err(self.upstream.unreachable(error)),
                _ => checks = None,
            }
        }
        Ok(checks)
    }
}
