//! The values in payloads, read more strictly than any device reads them.
//!
//! Devices disagree on `0x10`, `010` and `1abc`. What is not plain is not understood.

use hearthgate_types::{Json, Object, Order};
use smol_str::SmolStr;

/// Both directions of a switch: a toggle, a blink or a timed change.
pub(crate) const ON_AND_OFF: [Order; 2] = [Order::SwitchOn, Order::SwitchOff];
/// Both directions of a cover. A stop counts too, as it keeps the cover from where it was sent.
pub(crate) const OPEN_AND_CLOSE: [Order; 2] = [Order::Open, Order::Close];

/// A whole number with no sign and no leading zero.
pub(crate) fn whole(text: &str) -> Option<u32> {
    let plain = text.bytes().all(|byte| byte.is_ascii_digit()) && (text == "0" || !text.starts_with('0'));
    text.parse().ok().filter(|_| plain)
}

/// A whole number with an optional minus sign and fraction.
pub(crate) fn decimal(text: &str) -> Option<f64> {
    let digits = text.strip_prefix('-').unwrap_or(text);
    let (before, after) = digits.split_once('.').unwrap_or((digits, "0"));
    whole(before)?;
    text.parse().ok().filter(|_| !after.is_empty() && after.bytes().all(|byte| byte.is_ascii_digit()))
}

/// `number` out of `full`, in percent. Only zero is zero.
pub(crate) fn percent(number: f64, full: f64) -> Option<u8> {
    let least = if number > 0.0 { 1.0 } else { 0.0 };
    (0.0..=full).contains(&number).then(|| (number * 100.0 / full).round().max(least) as u8)
}

/// `percent` on a scale that ends at `full`.
pub(crate) fn scaled(percent: u8, full: u32) -> u32 {
    (u32::from(percent) * full + 50) / 100
}

/// A target temperature. The bounds keep a four-digit code from passing for one.
pub fn temperature(celsius: f64) -> Option<Order> {
    (-50.0..=150.0).contains(&celsius).then_some(Order::SetTemperature(celsius))
}

/// A mode's name in lower case. It has no digits, so it is no PIN, and nothing that a payload would need to escape.
pub(crate) fn mode(text: &str) -> Option<SmolStr> {
    let plain = text.bytes().all(|byte| byte.is_ascii_alphabetic() || b"_-".contains(&byte));
    (plain && (1..=32).contains(&text.len())).then(|| text.to_ascii_lowercase().into())
}

pub(crate) fn running_mode(text: &str) -> Option<Vec<Order>> {
    mode(text).map(running)
}

/// A mode that also starts or stops the device.
pub fn running(mode: SmolStr) -> Vec<Order> {
    let switch = if mode == "off" { Order::SwitchOff } else { Order::SwitchOn };
    vec![Order::SetMode(mode), switch]
}

/// A brightness also turns a lamp on, or at zero off.
pub fn dimming(percent: u8) -> Vec<Order> {
    vec![Order::SetLevel(percent), if percent == 0 { Order::SwitchOff } else { Order::SwitchOn }]
}

/// A position may lie either way from where the cover is.
pub fn moving(percent: u8) -> Vec<Order> {
    vec![Order::SetLevel(percent), Order::Open, Order::Close]
}

/// `on`, `off` or `toggle`, in any case.
pub(crate) fn switching(word: &str) -> Option<Vec<Order>> {
    match word.to_ascii_lowercase().as_str() {
        "on" => Some(vec![Order::SwitchOn]),
        "off" => Some(vec![Order::SwitchOff]),
        "toggle" => Some(ON_AND_OFF.into()),
        _ => None,
    }
}

/// `open`, `close` or `stop`, in any case.
pub(crate) fn travelling(word: &str) -> Option<Vec<Order>> {
    match word.to_ascii_lowercase().as_str() {
        "open" => Some(vec![Order::Open]),
        "close" => Some(vec![Order::Close]),
        "stop" => Some(OPEN_AND_CLOSE.into()),
        _ => None,
    }
}

/// A JSON object for a firmware's small parser, which may not read escapes as the standard does.
pub(crate) fn plain_object(payload: &str) -> Option<Object> {
    match Json::parse(payload.as_bytes()) {
        Ok(Json::Object(members)) if !payload.contains('\\') => Some(members),
        _ => None,
    }
}

/// The orders of all members, if `read` understands each.
pub(crate) fn each_member(members: &Object, read: impl Fn(&str, &Json) -> Option<Vec<Order>>) -> Option<Vec<Order>> {
    let orders: Option<Vec<_>> = members.iter().map(|(key, value)| read(key, value)).collect();
    Some(orders?.concat())
}
