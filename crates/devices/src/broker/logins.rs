//! Whether the broker's acceptance of a user name means anything.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{BrokerError, Shared, Upstream};
use crate::wire::{Connect, Version, code};

/// A broker can reload its settings without closing a connection, so an answer is kept only this long,
const KEPT: Duration = Duration::from_secs(60);
/// and only this long while there is no link to show a restart.
const KEPT_UNLINKED: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(crate) struct Logins {
    finding: Mutex<Finding>,
    /// Held during a probe, so that many clients cause one.
    probing: tokio::sync::Mutex<()>,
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
        let _one_at_a_time = self.logins.probing.lock().await;
        let old = *self.logins.finding.lock();
        if old.at.is_some_and(|at| at.elapsed() < if self.is_connected() { KEPT } else { KEPT_UNLINKED }) {
            return Ok(old.checks);
        }
        let checks = self.probe().await?;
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
