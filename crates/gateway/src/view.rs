//! What an edge that carries a stream of messages may look up without a record.

use std::sync::Arc;

use hearthgate_contracts::Change;
use hearthgate_contracts::certificates::Scope;
use hearthgate_types::{DeviceId, EntityId, Intent, Object, Order, RecordIndex};
use tokio::sync::watch;

use crate::gateway::Attempt;
use crate::{Clock, Committed, Credential, Gateway, HomeError, Refusal, Settings, Snapshot};

/// While this stays equal, so do the answers of [`Gateway::may_read`] and [`Gateway::subject`], to the second.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Epoch(RecordIndex, i64, u64);

impl Gateway {
    /// The home's settings.
    pub fn settings(&self) -> &Arc<Settings> {
        &self.settings
    }

    /// The home's clock.
    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    /// The state with every change whose command has returned. It costs one system call if there is none.
    pub async fn snapshot(&self) -> Result<Arc<Snapshot>, Refusal> {
        self.latest.fresh().await
    }

    /// Wakes within a second of each change.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.latest.changed.subscribe()
    }

    /// The epoch of a snapshot, now.
    pub fn epoch(&self, snapshot: &Snapshot) -> Epoch {
        Epoch(snapshot.state, self.clock.now().as_second(), self.live.generation())
    }

    /// Who a credential acts as, if it still may.
    pub fn subject(&self, snapshot: &Snapshot, credential: &Credential) -> Result<EntityId, Refusal> {
        Ok(snapshot.identify(credential, Some(Scope::Act), self.clock.now())?.actor()?.clone())
    }

    /// Whether the policy lets a caller see a device's state. Nothing is recorded: state flows all the time.
    pub fn may_read(&self, snapshot: &Arc<Snapshot>, credential: &Credential, device: &DeviceId) -> bool {
        self.may(snapshot, credential, &Intent { device: device.clone(), order: Order::Read })
    }

    /// Whether the policy would allow an intent. Nothing is recorded, so nothing may be commanded on this answer.
    pub fn may(&self, snapshot: &Arc<Snapshot>, credential: &Credential, intent: &Intent) -> bool {
        let now = self.clock.now();
        let Ok(caller) = snapshot.identify(credential, Some(Scope::Act), now) else { return false };
        let Some(subject) = caller.subject.clone() else { return false };
        let attempt =
            Attempt { facts: snapshot.facts(&caller.auth, now, &self.live), snapshot: snapshot.clone(), caller, now };
        attempt.foresee(&intent.request(subject), &attempt.facts)
    }

    /// `context.home` as a request would get it now.
    pub async fn home_facts(&self) -> Result<Arc<Object>, Refusal> {
        Ok(self.snapshot().await?.facts(&Arc::default(), self.clock.now(), &self.live).home)
    }

    /// Makes a change in the gateway's own name. It blocks until the change is on disk.
    pub fn commit(&self, change: Change) -> Result<Committed, HomeError> {
        self.home.lock().commit("gateway", change)
    }
}
