//! The last state of each device that someone has looked at.
//!
//! The link listens to a device from the first look on. It stops listening to one that reports very often, until the
//! next look, so that it never doubles a busy broker's traffic for long.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use hearthgate_dialects::{Class, Directory};
use hearthgate_types::{Binding, DeviceId};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::DeviceState;
use crate::wire::Publish;

/// A device that sends this many messages
const BUSY_MESSAGES: u32 = 100;
/// within this time is busy.
const BUSY_TIME: Duration = Duration::from_secs(30);

/// One entry at most for each registered device.
#[derive(Default)]
pub(crate) struct States(Mutex<FxHashMap<DeviceId, Followed>>);

struct Followed {
    binding: Binding,
    filters: Vec<String>,
    state: DeviceState,
    since: Instant,
    messages: u32,
}

impl States {
    /// The device's state, and whether the link must subscribe anew.
    pub(super) fn look(&self, directory: &Directory, device: &DeviceId, binding: &Binding) -> (DeviceState, bool) {
        let mut all = self.0.lock();
        if let Some(known) = all.get_mut(device).filter(|known| known.binding == *binding) {
            return (known.state.clone(), std::mem::take(&mut known.messages) >= BUSY_MESSAGES);
        }
        let (binding, filters, state) = (binding.clone(), directory.state_filters(device), DeviceState::default());
        all.insert(device.clone(), Followed { binding, filters, state, since: Instant::now(), messages: 0 });
        (DeviceState::default(), true)
    }

    /// Takes any message that the link gets, and says whether the link must subscribe anew.
    pub(super) fn take(&self, directory: &Directory, message: &Publish<'_>) -> bool {
        let mut all = self.0.lock();
        let class = (!all.is_empty()).then(|| directory.classify(message.topic, message.payload));
        let Some(Class::State(audience)) = class else { return false };
        let mut busy = false;
        for device in audience.devices() {
            let Some(known) = all.get_mut(device) else { continue };
            let shared = audience.devices().len() > 1 && known.binding.options.contains_key("channel");
            known.state.absorb(Some(&known.binding), shared, message.topic, message.payload);
            if known.since.elapsed() > BUSY_TIME {
                (known.since, known.messages) = (Instant::now(), 0);
            }
            known.messages = known.messages.saturating_add(1);
            busy |= known.messages == BUSY_MESSAGES;
        }
        busy
    }

    /// What the link should be subscribed to now. Devices that have gone or moved are forgotten.
    pub(super) fn filters(&self, bindings: &BTreeMap<DeviceId, Binding>) -> BTreeSet<String> {
        let mut all = self.0.lock();
        all.retain(|device, known| bindings.get(device) == Some(&known.binding));
        all.values().filter(|it| it.messages < BUSY_MESSAGES).flat_map(|it| it.filters.iter().cloned()).collect()
    }

    /// Anything may have changed while the link was down.
    pub(super) fn forget(&self) {
        self.0.lock().values_mut().for_each(|known| known.state = DeviceState::default());
    }
}
