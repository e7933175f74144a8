//! A back end with no hardware behind it, for the demo. Each device does what it is told, and reports that.

use std::collections::BTreeMap;

use hearthgate_gateway::{Allowed, Gateway, Recorded};
use hearthgate_types::{DeviceId, Intent, Order};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::DeviceState;

/// Simulated devices.
pub struct Simulator {
    states: Mutex<BTreeMap<DeviceId, DeviceState>>,
    /// What a broker would have retained, by topic.
    pub(crate) announcements: BTreeMap<String, Vec<u8>>,
}

impl Simulator {
    /// Devices whose state is not known yet, and the messages that announce more of them.
    pub fn new(announcements: BTreeMap<String, Vec<u8>>) -> Self {
        Self { states: Mutex::default(), announcements }
    }

    /// Changes a device's state as the world around it would.
    pub fn adjust(&self, device: &DeviceId, change: impl FnOnce(&mut DeviceState)) {
        change(self.states.lock().entry(device.clone()).or_default());
    }

    /// A device's state.
    pub fn state(&self, device: &DeviceId) -> DeviceState {
        self.states.lock().get(device).cloned().unwrap_or_default()
    }

    /// Gives the state that was asked for, if it was.
    pub(crate) fn carry_out(&self, gateway: &Gateway, allowed: &Recorded<Allowed>) -> Option<Value> {
        let mut read = None;
        for Intent { device, order } in &allowed.intents {
            self.adjust(device, |state| state.obey(order));
            let state = json!(self.state(device));
            match order {
                Order::Read => read = Some(state),
                _ => gateway.device_reported(device, &state.to_string()),
            }
        }
        read
    }
}
