//! First-generation Shelly: `shellies/<id>/<component>/<channel>/command`.

use hearthgate_types::{DeviceKind, Json, Order};
use serde_json::json;

use crate::address::check_output;
use crate::routes::{Rank, Routes};
use crate::spell::{NO_SUCH_COMMAND, Spelled};
use crate::unit::{Effects, Member, Unit};
use crate::{filter, value};

/// The root that the firmware puts before every id, custom ones too.
pub(crate) const ROOT: &str = "shellies";
pub(crate) const COMPONENTS: [&str; 6] = ["relay", "light", "white", "color", "roller", "thermostat"];

pub(crate) fn address(member: &Member) -> Result<String, String> {
    check_output(member, 0, &COMPONENTS)?;
    let topic = &member.binding.topic;
    Ok(format!("{ROOT}/{}", filter::below(topic, ROOT).unwrap_or(topic)))
}

pub(crate) fn routes(routes: &mut Routes, index: usize, unit: &Unit) {
    let prefix = &unit.address;
    routes.unit_state(format!("{prefix}/#"), unit);
    routes.unit_commands(index, prefix, &["command/#", "+/command/#", "+/+/command/#", "+/+/set/#"]);
    for member in &unit.members {
        if let Some(channel) = &member.channel {
            routes.state(format!("{prefix}/+/{channel}/#"), Rank::ChannelState, unit.audience([member.id.clone()]));
        }
    }
}

/// A payload on a device's own `command` topic, or on the one that both generations share.
pub(crate) fn read_general(effects: &mut Effects, unit: &Unit, payload: &str) -> Option<()> {
    ["announce", "update", "status_update"].contains(&payload).then(|| effects.all(unit, &[Order::Read]))
}

pub(crate) fn read(effects: &mut Effects, unit: &Unit, rest: &str, payload: &str) -> Option<()> {
    if rest == "command" {
        return read_general(effects, unit, payload);
    }
    let (component, rest) = rest.split_once('/')?;
    let (channel, verb) = rest.split_once('/')?;
    value::whole(channel)?;
    // The firmware is closed, and what it makes of a word in another case is not documented.
    let word = Some(payload).filter(|word| !word.contains(|c: char| c.is_ascii_uppercase()));
    let orders = match (component, verb) {
        ("relay" | "light" | "white" | "color", "command") => value::switching(word?)?,
        ("light" | "white" | "color", "set") => value::each_member(&value::plain_object(payload)?, light_member)?,
        ("roller", "command") => value::travelling(word?)?,
        ("roller", "command/pos") => value::moving(value::percent(value::whole(payload)?.into(), 100.0)?),
        ("thermostat", "command/target_t") => vec![value::temperature(value::decimal(payload)?)?],
        _ => return None,
    };
    effects.channel(unit, channel, &orders);
    Some(())
}

/// Here a brightness does not switch the lamp: only `turn` does.
fn light_member(key: &str, value: &Json) -> Option<Vec<Order>> {
    match key {
        "turn" => value::switching(value.as_str().filter(|word| ["on", "off", "toggle"].contains(word))?),
        "brightness" | "gain" => Some(vec![Order::SetLevel(value::percent(value.as_f64()?, 100.0)?)]),
        "red" | "green" | "blue" | "white" | "temp" | "mode" => Some(vec![Order::SetColor]),
        "transition" => Some(Vec::new()),
        _ => None,
    }
}

/// Whether a default id names a model that dims. Most lamps hang on plain relays.
pub(crate) fn is_lamp(address: &str) -> bool {
    let address = address.to_ascii_lowercase();
    ["dimmer", "bulb", "vintage"].iter().any(|model| address.contains(model))
}

pub(crate) fn spell(unit: &Unit, member: &Member, order: &Order) -> Spelled {
    let component = member.option("component").unwrap_or(match member.binding.kind {
        DeviceKind::Cover => "roller",
        DeviceKind::Hvac if unit.address.contains("trv") => "thermostat",
        DeviceKind::Light if is_lamp(&unit.address) => "light",
        _ => "relay",
    });
    let (verb, payload) = match (order, component) {
        (Order::Read, _) => return Ok((format!("{}/command", unit.address), "update".into())),
        _ if member.binding.kind == DeviceKind::Sensor => return Err(NO_SUCH_COMMAND),
        (Order::SwitchOn, "relay" | "light" | "white" | "color") => ("command", "on".into()),
        (Order::SwitchOff, "relay" | "light" | "white" | "color") => ("command", "off".into()),
        (Order::SetLevel(percent), "light" | "white") => ("set", json!({ "brightness": percent }).to_string()),
        (Order::SetLevel(percent), "color") => ("set", json!({ "gain": percent }).to_string()),
        (Order::SetLevel(percent), "roller") => ("command/pos", percent.to_string()),
        (Order::Open, "roller") => ("command", "open".into()),
        (Order::Close, "roller") => ("command", "close".into()),
        (Order::SetTemperature(celsius), "thermostat") => ("command/target_t", celsius.to_string()),
        _ => return Err(NO_SUCH_COMMAND),
    };
    Ok((format!("{}/{component}/{}/{verb}", unit.address, member.channel.as_deref().unwrap_or("0")), payload))
}
