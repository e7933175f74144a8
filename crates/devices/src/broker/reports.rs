//! Links a command to the state that its device reports next.
//!
//! A device may connect straight to the broker, so the link listens to its state around each command, and only then.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use hearthgate_dialects::{Audience, Class, Directory};
use hearthgate_gateway::Gateway;
use hearthgate_types::limits::STATE_BYTES;
use hearthgate_types::{DeviceId, Intent, Order};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use serde_json::{Map, Value};
use tokio::sync::Notify;

use crate::wire::Publish;

/// The link listens this long after a command,
const LISTEN_TIME: Duration = Duration::from_secs(30);
/// or for this many messages, so that it never doubles the traffic of a busy device.
const LISTEN_MESSAGES: u32 = 100;

/// The only fields that reach the log, in lower case and without a channel's number.
const FIELDS: [&str; 21] = [
    "batterymode",
    "brightness",
    "color_temp",
    "current_heating_setpoint",
    "current_pos",
    "dimmer",
    "ison",
    "lock_state",
    "maxcurrent",
    "mincurrent",
    "mode",
    "occupied_heating_setpoint",
    "output",
    "pos",
    "position",
    "power",
    "preset",
    "state",
    "state_l",
    "system_mode",
    "tilt",
];
/// Payloads that are state on any topic.
const WORDS: [&str; 7] = ["on", "off", "open", "close", "closed", "locked", "unlocked"];

#[derive(Default)]
pub(crate) struct Reports {
    /// One entry at most for each registered device.
    listening: Mutex<FxHashMap<DeviceId, Listening>>,
    changed: Notify,
}

struct Listening {
    filters: Vec<String>,
    since: Instant,
    messages: u32,
}

impl Reports {
    /// Call it before the command goes out, or a quick device's answer is missed.
    pub(crate) fn listen_for(&self, directory: &Directory, intents: &[Intent]) {
        let (mut listening, since) = (self.listening.lock(), Instant::now());
        for Intent { device, .. } in intents.iter().filter(|intent| intent.order != Order::Read) {
            if let Some(known) = listening.get_mut(device) {
                (known.since, known.messages) = (since, 0);
            } else if let filters @ [_, ..] = &directory.state_filters(device)[..] {
                listening.insert(device.clone(), Listening { filters: filters.into(), since, messages: 0 });
                self.changed.notify_one();
            }
        }
    }

    /// Takes a message of state. It costs next to nothing unless one of its devices was just commanded.
    pub(crate) fn take(gateway: &Gateway, audience: &Audience, message: &Publish<'_>) {
        for device in audience.devices().iter().filter(|device| gateway.awaits(device)) {
            if let Some(state) = harmless(message.topic, message.payload) {
                gateway.device_reported(device, &state);
            }
        }
    }

    /// Takes any message that the link gets.
    pub(super) fn overheard(&self, gateway: &Gateway, directory: &Directory, message: &Publish<'_>) {
        let Class::State(audience) = directory.classify(message.topic, message.payload) else { return };
        Self::take(gateway, audience, message);
        let mut listening = self.listening.lock();
        for device in audience.devices() {
            if let Some(known) = listening.get_mut(device) {
                known.messages += 1;
                if known.messages == LISTEN_MESSAGES {
                    self.changed.notify_one();
                }
            }
        }
    }

    /// What the link should be subscribed to now.
    pub(super) fn filters(&self) -> BTreeSet<String> {
        let mut listening = self.listening.lock();
        listening.retain(|_, it| it.since.elapsed() < LISTEN_TIME && it.messages < LISTEN_MESSAGES);
        listening.values().flat_map(|it| it.filters.iter().cloned()).collect()
    }

    /// Makes the link look at its subscriptions again.
    pub(super) fn resubscribe(&self) {
        self.changed.notify_one();
    }

    /// Wakes when [`Reports::filters`] has changed.
    pub(super) async fn changed(&self) {
        self.changed.notified().await;
    }
}

/// The part of a message that tells the device's state and cannot be a PIN or code, if it has one.
fn harmless(topic: &str, payload: &[u8]) -> Option<String> {
    let text = str::from_utf8(payload).ok().filter(|text| text.len() <= STATE_BYTES)?.trim();
    if WORDS.iter().any(|word| text.eq_ignore_ascii_case(word)) {
        return Some(text.into());
    }
    let mut fields = match serde_json::from_str(text).unwrap_or_else(|_| Value::from(text)) {
        Value::Object(fields) => fields,
        value => Map::from_iter([(topic.rsplit('/').next()?.into(), value)]),
    };
    fields.retain(|key, value| {
        let name = key.trim_end_matches(|c: char| c.is_ascii_digit());
        let plain = match value {
            Value::Bool(_) => true,
            // A PIN has four digits or more.
            Value::Number(number) => number.as_f64().is_some_and(|number| number.abs() < 1000.0),
            Value::String(word) => {
                (1..=24).contains(&word.len()) && word.chars().all(|c| c.is_ascii_alphabetic() || c == '_')
            }
            _ => false,
        };
        plain && key.len() <= name.len() + 2 && FIELDS.iter().any(|field| name.eq_ignore_ascii_case(field))
    });
    (!fields.is_empty()).then(|| Value::Object(fields).to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_listed_fields_with_plain_values_reach_the_log() {
        let lock =
            br#"{"state":"UNLOCK","pin_code":"4711","users":{"1":{"pin_code":4711}},"mode":"4711","power":4711}"#;
        assert_eq!(harmless("zigbee2mqtt/door", lock).as_deref(), Some(r#"{"state":"UNLOCK"}"#));
        assert_eq!(harmless("stat/plug/RESULT", br#"{"POWER2":"ON"}"#).as_deref(), Some(r#"{"POWER2":"ON"}"#));
        assert_eq!(harmless("shellies/pump/relay/0", b"on").as_deref(), Some("on"));
        assert_eq!(harmless("evcc/loadpoints/1/maxCurrent", b"16").as_deref(), Some(r#"{"maxCurrent":16}"#));
        for (topic, payload) in [("door/code", "123"), ("door/state", "4711"), ("tele/plug/LWT", "Online")] {
            assert_eq!(harmless(topic, payload.as_bytes()), None);
        }
    }
}
