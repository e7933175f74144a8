//! Zigbee2MQTT: `<base>/<name>[/<endpoint>]/set[/<attribute>]`.

mod network;

use hearthgate_types::{DeviceKind, Dialect, Json, Object, Order, quoted};
pub(crate) use network::{Inventory, Network, Request, holds_request};
use serde_json::json;

use crate::spell::{NO_SUCH_COMMAND, Spelled};
use crate::unit::{Effects, Member, Unit};
use crate::value::{self, ON_AND_OFF, OPEN_AND_CLOSE};

/// The keys that thermostats take their target by. The first is the Zigbee standard's.
pub(crate) const SETPOINTS: [&str; 3] =
    ["occupied_heating_setpoint", "current_heating_setpoint", "occupied_cooling_setpoint"];

/// Endpoint names common enough to be taken as such on any device.
const ENDPOINTS: [&str; 9] =
    ["left", "right", "center", "top", "bottom", "top_left", "top_right", "bottom_left", "bottom_right"];

pub(crate) fn address(member: &Member) -> Result<String, String> {
    let name = &member.binding.topic;
    if name.starts_with("bridge") || name.eq_ignore_ascii_case("coordinator") {
        return Err(format!("Zigbee2MQTT keeps the name {} for itself", quoted(&name)));
    }
    if name.split('/').skip(1).any(|level| level == "set" || level == "get") {
        return Err("give the friendly name alone, without /set or /get".into());
    }
    if member.option("ieee").is_some_and(|ieee| !is_ieee(ieee)) {
        return Err("`ieee` must be 0x and 16 hexadecimal digits in lower case".into());
    }
    let is_name = |text: &str| {
        text.starts_with(|c: char| c.is_ascii_alphabetic())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    if member.option("channel").is_some_and(|channel| !is_name(channel)) {
        return Err("`channel` must be an endpoint's name, such as l1 or left".into());
    }
    if member.option("setpoint").is_some_and(|key| !SETPOINTS.contains(&key)) {
        return Err(format!("`setpoint` must be one of {}", SETPOINTS.join(", ")));
    }
    Ok(name.clone())
}

pub(crate) fn is_ieee(text: &str) -> bool {
    let digits = text.strip_prefix("0x").unwrap_or_default();
    digits.len() == 16 && digits.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// The IEEE address that the owner accepted.
pub(crate) fn pin(unit: &Unit) -> Option<&str> {
    let named = (unit.dialect == Dialect::Zigbee2mqtt && is_ieee(&unit.address)).then_some(unit.address.as_str());
    unit.option("ieee").or(named)
}

fn is_endpoint(unit: &Unit, name: &str) -> bool {
    let number = name.strip_prefix('l').unwrap_or(name);
    value::whole(number).is_some() || ENDPOINTS.contains(&name) || is_channel(unit, name)
}

fn is_channel(unit: &Unit, name: &str) -> bool {
    unit.members.iter().any(|member| member.channel.as_deref() == Some(name))
}

/// The keys and values that the bridge takes from a `/set`.
fn message(attribute: Option<&str>, payload: &str) -> Option<Object> {
    let parsed = Json::parse(payload.as_bytes());
    match (attribute, parsed) {
        (Some(key), parsed) => Some(Object::from([(key.into(), parsed.unwrap_or_else(|_| payload.into()))])),
        (None, Ok(Json::Object(members))) => Some(members),
        (None, Ok(_)) => None,
        (None, Err(_)) => Some(Object::from([("state".into(), payload.into())])),
    }
}

fn read(effects: &mut Effects, unit: &Unit, endpoint: Option<&str>, message: &Object) -> Option<()> {
    let keys: Vec<_> = message.iter().map(|(key, value)| (split_key(unit, key), value)).collect();
    let mut understood = true;
    for &((key, suffix), value) in &keys {
        // A converter sees the whole message, so a key without an endpoint counts wherever another key goes.
        let mut targets = vec![suffix.or(endpoint)];
        if suffix.is_none() {
            targets.extend(keys.iter().filter_map(|((_, suffix), _)| *suffix).map(Some));
        }
        for target in targets {
            // Which name an endpoint's number has is known only to the bridge.
            let channel = target.filter(|name| value::whole(name).is_none());
            let hit = |member: &&Member| {
                channel.is_none() || member.channel.as_deref().is_none_or(|own| Some(own) == channel)
            };
            let mut kinds: Vec<_> = unit.members.iter().filter(hit).map(|member| member.binding.kind).collect();
            if kinds.is_empty() {
                kinds.push(DeviceKind::Other);
            }
            for kind in kinds {
                match (orders(kind, key, value), channel) {
                    (Some(orders), Some(channel)) => effects.channel(unit, channel, &orders),
                    (Some(orders), None) => effects.all(unit, &orders),
                    (None, _) => understood = false,
                }
            }
        }
    }
    understood.then_some(())
}

/// `state_l1` is `state` on the endpoint `l1`.
fn split_key<'a>(unit: &Unit, key: &'a str) -> (&'a str, Option<&'a str>) {
    let mut splits = key.match_indices('_').take(8).map(|(at, _)| (&key[..at], &key[at + 1..]));
    splits.find(|(_, suffix)| is_endpoint(unit, suffix)).map_or((key, None), |(key, suffix)| (key, Some(suffix)))
}

fn orders(kind: DeviceKind, key: &str, value: &Json) -> Option<Vec<Order>> {
    match key {
        "state" => state(kind, value),
        // The scale ends at 254, and 255 is taken for 254.
        "brightness" => {
            let number = value.as_f64().filter(|number| *number <= 255.0 && number.fract() == 0.0)?;
            Some(value::dimming(value::percent(number.min(254.0), 254.0)?))
        }
        "brightness_percent" => {
            Some(value::dimming(value::percent(value.as_f64().filter(|number| number.fract() == 0.0)?, 100.0)?))
        }
        "position" | "tilt" => Some(value::moving(value::percent(value.as_f64()?, 100.0)?)),
        "color_temp" | "color_temp_percent" => Some(vec![Order::SetColor]),
        "color" => is_only_colour(value).then(|| vec![Order::SetColor]),
        "transition" => value.as_f64().map(|_| Vec::new()),
        "on_time" | "off_wait_time" => Some(ON_AND_OFF.into()),
        "system_mode" => value::running_mode(value.as_str()?),
        "preset" => Some(vec![Order::SetMode(value::mode(value.as_str()?)?)]),
        _ if SETPOINTS.contains(&key) => Some(vec![value::temperature(value.as_f64()?)?]),
        _ => None,
    }
}

fn state(kind: DeviceKind, value: &Json) -> Option<Vec<Order>> {
    let word = match value {
        Json::Object(members)
            if kind == DeviceKind::Lock && members.keys().all(|key| key == "state" || key == "code") =>
        {
            members.get("state")?
        }
        _ => value,
    };
    let word = word.as_str()?.to_ascii_lowercase();
    match (kind, word.as_str()) {
        (DeviceKind::Lock, "toggle") => Some(vec![Order::Lock, Order::Unlock]),
        (DeviceKind::Cover, "on") => Some(vec![Order::Open]),
        (DeviceKind::Cover, "off") => Some(vec![Order::Close]),
        (DeviceKind::Cover, "toggle") => Some(OPEN_AND_CLOSE.into()),
        (DeviceKind::Lock | DeviceKind::Other, "lock") => Some(vec![Order::Lock]),
        (DeviceKind::Lock | DeviceKind::Other, "unlock") => Some(vec![Order::Unlock]),
        (DeviceKind::Cover | DeviceKind::Other, "open" | "close" | "stop") => value::travelling(&word),
        _ => value::switching(&word),
    }
}

/// A third coordinate beside hue and saturation is a brightness.
fn is_only_colour(value: &Json) -> bool {
    const FORMS: [&[&str]; 6] =
        [&["x", "y"], &["b", "g", "r"], &["hex"], &["rgb"], &["h", "s"], &["hue", "saturation"]];
    match value {
        Json::Object(members) => {
            FORMS.iter().any(|form| members.keys().map(|key| key.as_str()).eq(form.iter().copied()))
        }
        _ => value.as_str().is_some_and(|text| text.starts_with('#')),
    }
}

/// `topic` is the device's state topic.
pub(crate) fn spell(topic: &str, member: &Member, order: &Order) -> Spelled {
    use DeviceKind::{Cover, Hvac, Light, Lock, Meter, Other, Sensor};
    let setpoint = member.option("setpoint").unwrap_or(SETPOINTS[0]);
    let message = match (order, member.binding.kind) {
        (Order::Read, Hvac) => json!({ "local_temperature": "" }),
        (Order::Read, _) => json!({ "state": "" }),
        (_, Sensor | Meter) | (Order::SwitchOn | Order::SwitchOff, Lock | Cover) => return Err(NO_SUCH_COMMAND),
        (Order::SwitchOn, _) => json!({ "state": "ON" }),
        (Order::SwitchOff, _) => json!({ "state": "OFF" }),
        (Order::Lock, Lock) => json!({ "state": "LOCK" }),
        (Order::Unlock, Lock) => json!({ "state": "UNLOCK" }),
        (Order::Open, Cover | Other) => json!({ "state": "OPEN" }),
        (Order::Close, Cover | Other) => json!({ "state": "CLOSE" }),
        (Order::SetLevel(percent), Cover) => json!({ "position": percent }),
        (Order::SetLevel(percent), Light) => json!({ "brightness": value::scaled(*percent, 254) }),
        (Order::SetTemperature(celsius), Hvac) => json!({ setpoint: celsius }),
        (Order::SetMode(mode), Hvac) => json!({ "system_mode": mode }),
        _ => return Err(NO_SUCH_COMMAND),
    };
    let verb = if *order == Order::Read { "get" } else { "set" };
    let endpoint = member.channel.as_ref().map(|channel| format!("/{channel}")).unwrap_or_default();
    Ok((format!("{topic}{endpoint}/{verb}"), message.to_string()))
}
