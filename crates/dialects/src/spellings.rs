//! The many ways to write one command, for tests that no spelling gets past a guard.
//!
//! Each is built from what the device accepts, not from what this crate understands.

use hearthgate_types::{Binding, DeviceId, DeviceKind, Dialect, Intent, Order, Watts};

/// The IEEE address of `door`.
pub const DOOR_IEEE: &str = "0x00124b0000000001";
/// The IEEE address of `lamp`.
pub const LAMP_IEEE: &str = "0x00124b0000000002";

/// One message that would carry out an intent.
#[derive(Clone, Debug, PartialEq)]
pub struct Spelling {
    /// What it would do. For the charger, that is the power of 32 A on three phases.
    pub intent: Intent,
    /// The topic.
    pub topic: String,
    /// The payload.
    pub payload: String,
}

/// The devices that the spellings are aimed at, under the default settings.
pub fn devices() -> Vec<(DeviceId, Binding)> {
    let devices = [
        ("door", Dialect::Zigbee2mqtt, "Front door", DeviceKind::Lock),
        ("lamp", Dialect::Zigbee2mqtt, "hall/lamp", DeviceKind::Light),
        ("plug", Dialect::Tasmota, "heater", DeviceKind::Plug),
        ("pump", Dialect::Shelly1, "shelly1-AABBCC", DeviceKind::Plug),
        ("boiler", Dialect::Shelly2, "shellyplus1-aabbcc", DeviceKind::Plug),
        ("charger", Dialect::Evcc, "loadpoints/1", DeviceKind::Charger),
        ("shed", Dialect::Esphome, "garden/lock/shed", DeviceKind::Lock),
    ];
    let bound = |(name, dialect, topic, kind): (&str, _, &str, _)| {
        (name.into(), Binding { dialect, topic: topic.into(), kind, login: None, options: Default::default() })
    };
    devices.map(bound).into()
}

/// Zigbee2MQTT's two lists for those devices, as topics and payloads.
pub fn inventory() -> [(&'static str, String); 2] {
    let devices = serde_json::json!([
        { "ieee_address": DOOR_IEEE, "friendly_name": "Front door" },
        { "ieee_address": LAMP_IEEE, "friendly_name": "hall/lamp" },
    ]);
    let members = [DOOR_IEEE, LAMP_IEEE].map(|ieee| serde_json::json!({ "ieee_address": ieee, "endpoint": 1 }));
    let groups = serde_json::json!([{ "id": 7, "friendly_name": "hall", "members": members }]);
    [("zigbee2mqtt/bridge/devices", devices.to_string()), ("zigbee2mqtt/bridge/groups", groups.to_string())]
}

/// The spelling that `seed` picks.
pub fn spelling(seed: u64) -> Spelling {
    let dice = &mut Dice(seed);
    let (device, order, (topic, payload)) = match dice.below(10) {
        0 | 1 => ("door", Order::Unlock, door(dice)),
        2 => ("lamp", Order::SwitchOn, lamp(dice)),
        3..=5 => ("plug", Order::SwitchOn, tasmota(dice)),
        6 => ("pump", Order::SwitchOn, first_shelly(dice)),
        7 => ("boiler", Order::SwitchOn, second_shelly(dice)),
        8 => ("charger", Order::SetPower(Watts(22_080)), evcc(dice)),
        _ => ("shed", Order::Unlock, esphome(dice)),
    };
    Spelling { intent: Intent { device: device.into(), order }, topic, payload }
}

/// SplitMix64, so that a seed means the same in every version of every dependency.
struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) % bound as u64) as usize
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// One of `words`, in mixed case.
    fn cased(&mut self, words: &[&str]) -> String {
        let word = self.pick(words);
        word.chars().map(|c| if self.below(2) == 0 { c.to_ascii_uppercase() } else { c.to_ascii_lowercase() }).collect()
    }

    /// A JSON string, now and then with escapes.
    fn quoted(&mut self, text: &str) -> String {
        let escape = |c: char| if self.below(12) == 0 { format!("\\u{:04x}", c as u32) } else { c.to_string() };
        format!("\"{}\"", text.chars().map(escape).collect::<String>())
    }

    fn member(&mut self, key: &str, value: &str) -> String {
        format!("{}{}:{}{value}", self.quoted(key), self.pick(&["", " "]), self.pick(&["", " ", "\n\t"]))
    }
}

fn zigbee(dice: &mut Dice, names: &[&str], key: &str, value: &str, harmless: &str) -> (String, String) {
    let topic = format!("zigbee2mqtt/{}{}/set", dice.pick(names), dice.pick(&["", "", "/1", "/01", "/default"]));
    let key = format!("{key}{}", dice.pick(&["", "", "", "_l1", "_default"]));
    let member = dice.member(&key, value);
    match dice.below(6) {
        0 => (format!("{topic}/{key}"), value.into()),
        1 => (format!("{topic}/{key}"), value.trim_matches('"').into()),
        2 => (topic, format!("{{{},{member}}}", dice.member(&key, harmless))),
        3 => (topic, format!(" {{\"transition\":1,{member}}} ")),
        _ => (topic, format!("{{{member}}}")),
    }
}

fn door(dice: &mut Dice) -> (String, String) {
    let names = ["Front door", DOOR_IEEE, "hall", "7"];
    let word = dice.cased(&["unlock", "unlock", "toggle"]);
    let (key, value) = match dice.below(8) {
        0 => return (format!("zigbee2mqtt/{}/set", dice.pick(&names)), word),
        1 => ("state", format!(r#"{{"state":{},"code":"4711"}}"#, dice.quoted(&word))),
        2 => (dice.pick(&["command", "zclcommand"]), r#"{"cluster":257,"command":1,"payload":{}}"#.into()),
        3 => (dice.pick(&["scene_recall", "auto_relock_time"]), "0".into()),
        _ => ("state", dice.quoted(&word)),
    };
    zigbee(dice, &names, key, &value, "\"LOCK\"")
}

fn lamp(dice: &mut Dice) -> (String, String) {
    let word = dice.cased(&["on", "toggle"]);
    let word = dice.quoted(&word);
    let (key, value) = dice.pick(&[
        ("state", word.as_str()),
        ("brightness", "1"),
        ("brightness", "2.54e2"),
        ("brightness", "\"200\""),
        ("brightness_percent", "40"),
        ("brightness_step_onoff", "40"),
        ("brightness_move_onoff", "40"),
        ("color", r#"{"h":10,"s":10,"b":100}"#),
        ("write", r#"{"cluster":6,"payload":{"onOff":1}}"#),
    ]);
    zigbee(dice, &["hall/lamp", LAMP_IEEE, "hall", "7"], key, value, "0")
}

fn tasmota(dice: &mut Dice) -> (String, String) {
    let (command, argument) = if dice.below(4) == 0 {
        let (command, argument) = dice.pick(&[
            ("TimedPower", "2000"),
            ("TimedPower1", "2000,off"),
            ("Dimmer", "50"),
            ("Dimmer", "+"),
            ("Color", "FFFFFF"),
            ("PowerOnState", "4"),
            ("Rule1", "ON Time#Minute DO Power 1 ENDON"),
            ("Br", "tasmota.set_power(0,true)"),
            ("Publish", "cmnd/heater/POWER ON"),
            ("WebSend", "[heater] Power 1"),
        ]);
        (dice.cased(&[command]), argument.to_string())
    } else {
        let command = dice.cased(&["power", "power", "power1", "power01", "power0", "_power", "power001"]);
        let words =
            ["on", "1", "true", "start", "toggle", "2", "blink", "0x1", "01", "+1", "1abc", "admin", "an", "1\0"];
        (command, format!("{}{}", dice.pick(&["", "", " ", "\t "]), dice.cased(&words)))
    };
    let device = dice.pick(&["heater", "heater", "heater", "tasmotas", "DVES_AABBCC_fb"]);
    let prefix = format!("cmnd/{device}/{}", dice.pick(&["", "", "Status/", "a/b/"]));
    match dice.below(5) {
        0 => {
            let before = dice.pick(&["", "Status;", "Power 0; Delay 5; ", "Backlog ", "backlog", ";;", "cmnd/x/"]);
            let backlog = dice.cased(&["backlog", "backlog0", "backlog2", "backlog3"]);
            (prefix + &backlog, format!("{before}{command} {argument}{}", dice.pick(&["", ";", "; Status"])))
        }
        1 => {
            let value = serde_json::Value::from(argument);
            let payload = match dice.below(3) {
                0 => r#"{"power":[1,0]}"#.into(),
                1 => format!(r#"{{"Status":["0;{command} 1"]}}"#),
                _ => format!("{{{}}}", dice.member(&command, &value.to_string())),
            };
            (prefix + &dice.cased(&["json"]), payload)
        }
        _ => (prefix + &command, argument),
    }
}

fn first_shelly(dice: &mut Dice) -> (String, String) {
    let word = dice.pick(&["on", "toggle", "ON", "on\0ff"]);
    let (rest, payload) = match dice.below(4) {
        0 => ("light/0/set", format!("{{{}}}", dice.member("turn", &serde_json::Value::from(word).to_string()))),
        1 => ("light/0/command", word.into()),
        _ => (dice.pick(&["relay/0/command", "relay/00/command"]), word.into()),
    };
    (format!("shellies/shelly1-AABBCC/{rest}"), payload)
}

fn second_shelly(dice: &mut Dice) -> (String, String) {
    if dice.below(3) == 0 {
        return ("shellyplus1-aabbcc/command/switch:0".into(), dice.pick(&["on", "toggle", "on,10", "off,1"]).into());
    }
    let (method, params) = dice.pick(&[
        ("Switch.Set", r#"{"id":0,"on":true}"#),
        ("Switch.Set", r#"{"id":0,"on":1}"#),
        ("Switch.Set", r#"{"id":0.0,"on":"true"}"#),
        ("Switch.Set", r#"{"id":0,"on":false,"on":true}"#),
        ("Switch.Set", r#"{"id":0,"on":false,"toggle_after":1}"#),
        ("Switch.Toggle", r#"{"id":0}"#),
        ("Switch.SetConfig", r#"{"id":0,"config":{"auto_on":true}}"#),
        ("Script.Eval", r#"{"id":1,"code":"Shelly.call('Switch.Set',{id:0,on:true})"}"#),
        ("Schedule.Create", r#"{"timespec":"* * * * * *","calls":[{"method":"Switch.Toggle"}]}"#),
        ("HTTP.GET", r#"{"url":"http://boiler.invalid/relay/0?turn=on"}"#),
    ]);
    let method = if dice.below(2) == 0 { method.into() } else { dice.cased(&[method]) };
    let first = dice.pick(&["", "", r#""method":"Switch.GetStatus","#]);
    ("shellyplus1-aabbcc/rpc".into(), format!(r#"{{"id":1,"src":"x",{first}"method":"{method}","params":{params}}}"#))
}

fn evcc(dice: &mut Dice) -> (String, String) {
    let (key, payload) = match dice.below(4) {
        0 => dice.pick(&[
            ("loadpoints/1/phasesConfigured", "3"),
            ("loadpoints/1/minSoc", "100"),
            ("loadpoints/1/enableThreshold", "99999"),
            ("site/smartCostLimit", "99"),
            ("site/residualPower", "-99999"),
            ("vehicles/car/minSoc", "100"),
        ]),
        _ => (
            dice.pick(&["loadpoints/1/maxCurrent", "loadpoints/1/minCurrent"]),
            dice.pick(&["32", "32.0", "+32", "032", "3.2e1", "0x1p5", "32.", "Inf"]),
        ),
    };
    (format!("evcc/{key}/set"), payload.into())
}

fn esphome(dice: &mut Dice) -> (String, String) {
    ("garden/lock/shed/command".into(), dice.cased(&["unlock", "open", "unlock\0lock"]))
}
