//! A device's state in words that no dialect owns, read from whatever it reports.

use hearthgate_types::limits::STATE_BYTES;
use hearthgate_types::{Binding, Dialect, Order};
use serde::Serialize;
use serde_json::{Map, Value};

/// What is known of a device. Only these fields are ever taken from a message, so no PIN or code is.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DeviceState {
    /// `on`, `off`, `locked`, `unlocked`, `open`, `closed`, `opening`, `closing`, `jammed` or `unavailable`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<&'static str>,
    /// A brightness or a position.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub level_pct: Option<f64>,
    /// Negative when it flows out of the device.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub power_w: Option<f64>,
    /// The temperature that it measures.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub temperature_c: Option<f64>,
    /// The temperature that it aims for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_c: Option<f64>,
    /// How full its battery is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub charge_pct: Option<f64>,
}

/// Each word for a state, with what devices say for it.
const WORDS: [(&str, &[&str]); 10] = [
    ("on", &["on", "true", "heat", "cool", "auto", "heat_cool", "now", "pv", "minpv"]),
    ("off", &["off", "false"]),
    ("locked", &["locked", "lock"]),
    ("unlocked", &["unlocked", "unlock"]),
    ("open", &["open"]),
    ("closed", &["closed", "close"]),
    ("opening", &["opening"]),
    ("closing", &["closing"]),
    ("jammed", &["jammed", "not_fully_locked"]),
    ("unavailable", &["unavailable"]),
];

impl DeviceState {
    /// The state in the detail of a report in the log.
    pub fn reported(detail: &str, binding: Option<&Binding>) -> Self {
        let mut state = Self::default();
        state.absorb(binding, false, "state", detail.as_bytes());
        state
    }

    /// Takes in a message. If its topic is `shared` with other devices, only the fields of this one's channel count.
    pub(crate) fn absorb(&mut self, binding: Option<&Binding>, shared: bool, topic: &str, payload: &[u8]) {
        let Some(text) = str::from_utf8(payload).ok().filter(|text| text.len() <= STATE_BYTES) else { return };
        let last = topic.rsplit('/').next().unwrap_or_default();
        let mut fields = match serde_json::from_str(text).unwrap_or_else(|_| Value::from(text.trim())) {
            Value::Object(fields) => fields,
            // A first-generation Shelly's relay reports on a topic that ends in its number.
            value => Map::from_iter([(if last.parse::<u8>().is_ok() { "state" } else { last }.into(), value)]),
        };
        // Tasmota's meter.
        if let Some(watts) = fields.get("ENERGY").map(|energy| energy["Power"].clone()) {
            fields.insert("apower".into(), watts);
        }
        let dialect = binding.map(|binding| binding.dialect);
        let channel = binding.and_then(|binding| binding.options.get("channel")).map(|it| it.to_lowercase());
        for (key, value) in &fields {
            let key = key.to_lowercase();
            let own = channel.as_deref().and_then(|channel| key.strip_suffix(channel));
            let name = own.map(|name| name.trim_end_matches('_')).or((!shared).then_some(&key));
            self.take(dialect, name.unwrap_or_default(), value);
        }
        if dialect == Some(Dialect::Homeassistant) {
            self.take_measurement(&fields);
        }
    }

    /// What an obedient device would do.
    pub(crate) fn obey(&mut self, order: &Order) {
        let (is_cover, mut say) = (matches!(self.state, Some("open" | "closed")), |word| self.state = Some(word));
        match *order {
            Order::SwitchOn => say("on"),
            Order::SwitchOff => {
                say("off");
                self.power_w = self.power_w.map(|_| 0.0);
            }
            Order::Lock => say("locked"),
            Order::Unlock => say("unlocked"),
            Order::Open => (self.state, self.level_pct) = (Some("open"), Some(100.0)),
            Order::Close => (self.state, self.level_pct) = (Some("closed"), Some(0.0)),
            Order::SetLevel(percent) => {
                say([["on", "off"], ["open", "closed"]][usize::from(is_cover)][usize::from(percent == 0)]);
                self.level_pct = Some(percent.into());
            }
            Order::SetPower(watts) => {
                self.state = self.state.map(|_| if watts.0 == 0 { "off" } else { "on" });
                self.power_w = Some(watts.0 as f64);
            }
            Order::SetTemperature(celsius) => self.target_c = Some(celsius),
            Order::Read | Order::SetColor | Order::SetMode(_) | Order::Administer => {}
        }
    }

    fn take(&mut self, dialect: Option<Dialect>, name: &str, value: &Value) {
        let number = value.as_f64();
        let field = match name {
            "state" | "power" | "output" | "ison" | "lock_state" | "system_mode" | "mode" if number.is_none() => {
                let said = value.as_str().map_or_else(|| value.to_string(), str::to_lowercase);
                self.state = WORDS.iter().find(|(_, all)| all.contains(&&*said)).map(|(word, _)| *word).or(self.state);
                return;
            }
            "brightness" if !matches!(dialect, Some(Dialect::Shelly1 | Dialect::Shelly2)) => {
                self.level_pct = number.map(|of_255| (of_255 / 2.545).round().min(100.0)).or(self.level_pct);
                return;
            }
            "levelpct" | "brightness" | "dimmer" | "position" | "pos" | "current_pos" | "current_position" => {
                &mut self.level_pct
            }
            "powerw" | "power" | "apower" | "chargepower" => &mut self.power_w,
            "targetc" | "current_heating_setpoint" | "occupied_heating_setpoint" => &mut self.target_c,
            "temperature" if dialect == Some(Dialect::Homeassistant) => &mut self.target_c,
            "temperaturec" | "temperature" | "local_temperature" | "current_temperature" => &mut self.temperature_c,
            "chargepct" | "batterysoc" | "vehiclesoc" => &mut self.charge_pct,
            _ => return,
        };
        *field = number.or(*field);
    }

    /// A sensor of Home Assistant's has its figure as its state.
    fn take_measurement(&mut self, fields: &Map<String, Value>) {
        let text = |key| fields.get(key).and_then(Value::as_str);
        let Some(number) = text("state").and_then(|state| state.parse::<f64>().ok()) else { return };
        match text("unit_of_measurement") {
            Some("W") => self.power_w = Some(number),
            Some("kW") => self.power_w = Some(number * 1000.0),
            Some("°C") => self.temperature_c = Some(number),
            Some("%") => self.level_pct = Some(number),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use hearthgate_types::DeviceKind;
    use serde_json::json;

    use super::*;

    fn read(dialect: Dialect, channel: Option<&str>, topic: &str, payload: &str) -> Value {
        let options = channel.map(|channel| ("channel".into(), channel.into())).into_iter().collect();
        let binding = Binding { dialect, topic: String::new(), kind: DeviceKind::Other, login: None, options };
        let mut state = DeviceState::default();
        state.absorb(Some(&binding), channel.is_some(), topic, payload.as_bytes());
        json!(state)
    }

    #[test]
    fn each_dialect_gives_the_same_words() {
        let half = json!({ "state": "on", "levelPct": 50.0 });
        assert_eq!(read(Dialect::Zigbee2mqtt, None, "z/lamp", r#"{"state":"ON","brightness":127}"#), half);
        assert_eq!(read(Dialect::Tasmota, None, "stat/lamp/RESULT", r#"{"POWER":"ON","Dimmer":50}"#), half);
        assert_eq!(read(Dialect::Shelly2, None, "s/status/light:0", r#"{"output":true,"brightness":50}"#), half);
        assert_eq!(read(Dialect::Homeassistant, None, "", r#"{"state":"on","brightness":128}"#), half);
        assert_eq!(read(Dialect::Shelly1, None, "shellies/pump/relay/0", "off"), json!({ "state": "off" }));
        assert_eq!(read(Dialect::Evcc, None, "evcc/loadpoints/1/chargePower", "7400"), json!({ "powerW": 7400.0 }));
    }

    #[test]
    fn channel_takes_only_its_own_fields_and_no_code_is_kept() {
        let both = r#"{"POWER1":"ON","POWER2":"OFF","POWER12":"ON"}"#;
        assert_eq!(read(Dialect::Tasmota, Some("2"), "tele/strip/STATE", both), json!({ "state": "off" }));
        let lock = r#"{"state":"LOCK","pin_code":4711,"mode":"4711"}"#;
        assert_eq!(read(Dialect::Zigbee2mqtt, None, "z/door", lock), json!({ "state": "locked" }));
    }
}
