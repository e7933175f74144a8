//! Records what follows on a command: how it was handed over, and what the device said next.

use std::sync::atomic::{AtomicUsize, Ordering};

use hearthgate_log::{Body, Event, Report};
use hearthgate_types::{DeviceId, EntityId, Order, RecordIndex};
use jiff::Timestamp;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::gateway::seal;
use crate::recorder::Terms;
use crate::{Allowed, Gateway, Recorded, Refusal};

/// State that comes later than this after a command is not taken for its result.
const WAIT_SECONDS: i64 = 30;

/// The devices that were commanded and have not reported since, each with its latest command.
#[derive(Default)]
pub(crate) struct Awaited {
    devices: Mutex<FxHashMap<DeviceId, (RecordIndex, EntityId, i64)>>,
    /// Read without the lock, for each message of state.
    count: AtomicUsize,
}

impl Awaited {
    pub(crate) fn expect(&self, allowed: &Recorded<Allowed>, now: Timestamp) {
        self.change(|devices| {
            for (at, intent) in allowed.intents.iter().enumerate().rev().filter(|(_, it)| it.order != Order::Read) {
                let record = RecordIndex(allowed.index().0 + at as u64);
                devices
                    .insert(intent.device.clone(), (record, allowed.subject.clone(), now.as_second() + WAIT_SECONDS));
            }
        });
    }

    fn change<T>(&self, change: impl FnOnce(&mut FxHashMap<DeviceId, (RecordIndex, EntityId, i64)>) -> T) -> T {
        let mut devices = self.devices.lock();
        let result = change(&mut devices);
        self.count.store(devices.len(), Ordering::Relaxed);
        result
    }
}

impl Gateway {
    /// Whether the device was just commanded, so that its next state belongs in the log. This is cheap.
    pub fn awaits(&self, device: &DeviceId) -> bool {
        self.awaited.count.load(Ordering::Relaxed) > 0 && self.awaited.devices.lock().contains_key(device)
    }

    /// Links a device's state to its last command, if that is recent and has no state yet. It does not wait for the disk.
    /// `state` must hold no PIN or code.
    pub fn device_reported(&self, device: &DeviceId, state: &str) {
        let awaited = self.awaited.change(|devices| devices.remove(device));
        if let Some((record, subject, _)) = awaited.filter(|&(.., end)| self.clock.now().as_second() <= end) {
            self.note(record, Event::State, state, vec![subject, device.entity()]);
        }
    }

    /// Notes the id under which a back end's own log has the command.
    pub fn command_sent(&self, command: &Recorded<Allowed>, id: &str) {
        self.note(command.index(), Event::Sent, id, about(command));
    }

    /// Records that an allowed command was not sent, and why there was no need. It waits for the disk,
    /// because the next order must not take that command for the device's setting.
    pub async fn command_needless(&self, command: &Recorded<Allowed>, cause: &str) -> Result<(), Refusal> {
        let report =
            Report { record: command.index(), event: Event::Needless, detail: cause.into(), about: about(command) };
        self.recorder.record(Terms::default(), vec![(seal(Body::Report(report), self.clock.now())?, ())]).await?;
        Ok(())
    }

    /// Notes that an allowed command did not reach its back end.
    pub fn command_failed(&self, command: &Recorded<Allowed>, cause: &str) {
        self.awaited.change(|devices| command.intents.iter().for_each(|intent| _ = devices.remove(&intent.device)));
        self.note(command.index(), Event::Failed, cause, about(command));
    }

    /// Records the sums of refusals that were only counted, and stops waiting for devices that stay silent.
    /// Call it every few seconds, and before stopping.
    pub async fn tidy(&self) -> Result<(), Refusal> {
        let now = self.clock.now();
        self.awaited.change(|devices| devices.retain(|_, &mut (.., end)| now.as_second() <= end));
        // While the disk fails, this is also the write that finds out when it works again.
        let floods = self
            .floods
            .take(now)
            .into_iter()
            .chain(self.metrics.outage())
            .map(|flood| Ok((seal(Body::Flood(flood), now)?, ())));
        let entries: Vec<_> = floods.collect::<Result<_, Refusal>>()?;
        if !entries.is_empty() {
            self.recorder.record(Terms::default(), entries).await?;
        }
        Ok(())
    }

    fn note(&self, record: RecordIndex, event: Event, detail: &str, about: Vec<EntityId>) {
        let report = Report { record, event, detail: format!("{detail:.300}"), about };
        if !seal(Body::Report(report), self.clock.now()).is_ok_and(|leaf| self.recorder.record_later(leaf)) {
            tracing::warn!(%record, "the log is too busy to take a report");
        }
    }
}

fn about(command: &Allowed) -> Vec<EntityId> {
    [command.subject.clone()].into_iter().chain(command.intents.first().map(|intent| intent.device.entity())).collect()
}
