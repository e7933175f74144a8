//! Shelly from the second generation on: calls on `<prefix>/rpc`, words on `<prefix>/command/<component>:<id>`.

use hearthgate_types::{DeviceKind, Dialect, Json, Object, Order};
use serde_json::json;

use crate::address::check_output;
use crate::class::{Audience, Topic, stand_in};
use crate::routes::{Hearers, Owner, Rank, Routes};
use crate::shelly1::{self, ROOT};
use crate::spell::{NO_SUCH_COMMAND, Spelled};
use crate::unit::{Effects, Member, Unit};
use crate::value::{self, ON_AND_OFF};
use crate::{Directory, filter};

pub(crate) const COMPONENTS: [&str; 6] = ["switch", "light", "cct", "rgb", "rgbw", "cover"];

pub(crate) fn address(member: &Member) -> Result<String, String> {
    check_output(member, 0, &COMPONENTS)?;
    member.option("id").map_or(Ok(()), filter::check_topic)?;
    if member.binding.topic.ends_with("/rpc") {
        return Err("give the device's topic prefix alone, without /rpc".into());
    }
    Ok(member.binding.topic.clone())
}

/// The topics that many devices share, of either generation.
pub(crate) fn shared_routes(routes: &mut Routes) {
    routes.owner = Owner::Shared("all Shelly devices");
    let units = routes.units;
    let all = || units.of(Dialect::Shelly1).chain(units.of(Dialect::Shelly2));
    let strangers = Hearers { beyond: Some(stand_in(ROOT)), ..Hearers::default() };
    for rest in ["+/command/#", "+/+/+/command/#", "+/+/+/set"] {
        routes.command(format!("{ROOT}/{rest}"), Rank::Leftover, strangers.clone(), &[]);
    }
    let everyone = Hearers { units: all().map(|(index, _)| index).collect(), skip: ROOT.len() + 1, ..strangers };
    routes.command(format!("{ROOT}/command"), Rank::Command, everyone, &[]);
    let logins = all().flat_map(|(_, unit)| unit.logins.iter().cloned());
    routes.state(format!("{ROOT}/announce"), Rank::State, Audience::new([stand_in(ROOT)], logins));

    // A reply's topic does not say which device sent it.
    let callees = Hearers { units: units.of(Dialect::Shelly2).map(|(index, _)| index).collect(), ..Hearers::default() };
    if !callees.units.is_empty() {
        for src in &routes.settings.shelly.reply_to {
            routes.state(format!("{src}/rpc"), Rank::State, callees.audience(units, &[]));
        }
    }
}

pub(crate) fn routes(routes: &mut Routes, index: usize, unit: &Unit) {
    let prefix = &unit.address;
    routes.unit_state(format!("{prefix}/#"), unit);
    for prefix in [prefix.as_str()].into_iter().chain(unit.option("id")) {
        routes.unit_commands(index, prefix, &["rpc", "command/#"]);
    }
    for member in &unit.members {
        let Some(channel) = &member.channel else { continue };
        for component in COMPONENTS {
            let audience = unit.audience([member.id.clone()]);
            routes.state(format!("{prefix}/status/{component}:{channel}"), Rank::ChannelState, audience);
        }
    }
}

pub(crate) fn read(effects: &mut Effects, directory: &Directory, unit: &Unit, rest: &str, payload: &str) -> Option<()> {
    match rest {
        "rpc" => return call(effects, directory, unit, &value::plain_object(payload)?),
        "command" => return shelly1::read_general(effects, unit, payload),
        _ => {}
    }
    let (component, channel) = rest.strip_prefix("command/")?.split_once(':')?;
    value::whole(channel)?;
    let (word, number) = match payload.split_once(',') {
        Some((word, number)) => (word, Some(value::decimal(number)?)),
        None => (payload, None),
    };
    let orders = match (component, word, number) {
        (_, "status_update", None) if COMPONENTS.contains(&component) => vec![Order::Read],
        ("switch", "on" | "off" | "toggle", None) => value::switching(word)?,
        // The number is a delay after which the switch flips back.
        ("switch", "on" | "off", Some(_)) => ON_AND_OFF.into(),
        ("cover", "open" | "close", _) | ("cover", "stop", None) => value::travelling(word)?,
        ("cover", "pos", Some(position)) => value::moving(value::percent(position, 100.0)?),
        _ => return None,
    };
    effects.channel(unit, channel, &orders);
    Some(())
}

fn call(effects: &mut Effects, directory: &Directory, unit: &Unit, frame: &Object) -> Option<()> {
    let known = frame.keys().all(|key| ["id", "src", "method", "params", "jsonrpc", "auth"].contains(&key.as_str()));
    if !known || frame.get("src").is_some_and(|src| !is_harmless_source(directory, unit, src)) {
        return None;
    }
    let method = frame.get("method")?.as_str()?.to_ascii_lowercase();
    let (component, verb) = method.split_once('.')?;
    let mut params = match frame.get("params") {
        Some(Json::Object(params)) => params.clone(),
        Some(_) => return None,
        None => Object::new(),
    };
    if !COMPONENTS.contains(&component) {
        return ["getstatus", "getdeviceinfo", "listmethods"]
            .contains(&verb)
            .then(|| effects.all(unit, &[Order::Read]));
    }
    let Json::Int(channel @ 0..=255) = params.remove("id")? else { return None };
    let timed = params.keys().all(|key| key == "duration");
    let orders = match (component, verb) {
        (_, "getstatus") => vec![Order::Read],
        ("cover", "open" | "close" | "stop") if timed => value::travelling(verb)?,
        ("cover", "gotoposition") => value::each_member(&params, |key, value| match key {
            "pos" | "slat_pos" => Some(value::moving(value::percent(value.as_f64()?, 100.0)?)),
            _ => None,
        })?,
        ("cover", _) => return None,
        (_, "toggle") if params.is_empty() => ON_AND_OFF.into(),
        (_, "set") => value::each_member(&params, set_member)?,
        _ => return None,
    };
    effects.channel(unit, &channel.to_string(), &orders);
    Some(())
}

fn set_member(key: &str, value: &Json) -> Option<Vec<Order>> {
    match (key, value) {
        ("on", Json::Bool(true)) => Some(vec![Order::SwitchOn]),
        ("on", Json::Bool(false)) => Some(vec![Order::SwitchOff]),
        ("toggle_after", _) => Some(ON_AND_OFF.into()),
        ("brightness", _) => Some(vec![Order::SetLevel(value::percent(value.as_f64()?, 100.0)?)]),
        ("ct" | "rgb" | "white", _) => Some(vec![Order::SetColor]),
        ("transition_duration", _) => Some(Vec::new()),
        _ => None,
    }
}

/// The device replies on `<src>/rpc` under its own login, so the caller must not aim that at anything that counts.
fn is_harmless_source(directory: &Directory, unit: &Unit, src: &Json) -> bool {
    let Some(src) = src.as_str().filter(|src| filter::check_topic(src).is_ok()) else { return false };
    match directory.topic(&format!("{src}/rpc")) {
        Topic::Unknown(_) => true,
        Topic::Command(_) => false,
        Topic::State(_) => {
            directory.fixed.settings.shelly.reply_to.iter().any(|listed| listed == src)
                || filter::below(src, &unit.address).is_some_and(|rest| rest != "events")
        }
    }
}

pub(crate) fn spell(unit: &Unit, member: &Member, order: &Order) -> Spelled {
    let component = member.option("component").unwrap_or(match member.binding.kind {
        DeviceKind::Cover => "cover",
        DeviceKind::Light if shelly1::is_lamp(&unit.address) => "light",
        _ => "switch",
    });
    let id = member.channel.as_deref().and_then(value::whole).unwrap_or(0);
    let (verb, params) = match (order, component) {
        (Order::Read, _) => return Ok((format!("{}/command", unit.address), "status_update".into())),
        _ if member.binding.kind == DeviceKind::Sensor => return Err(NO_SUCH_COMMAND),
        (Order::Open, "cover") => ("Open", json!({ "id": id })),
        (Order::Close, "cover") => ("Close", json!({ "id": id })),
        (Order::SetLevel(percent), "cover") => ("GoToPosition", json!({ "id": id, "pos": percent })),
        (_, "cover") | (Order::SetLevel(_), "switch") => return Err(NO_SUCH_COMMAND),
        (Order::SwitchOn | Order::SwitchOff, _) => ("Set", json!({ "id": id, "on": *order == Order::SwitchOn })),
        (Order::SetLevel(percent), _) => ("Set", json!({ "id": id, "brightness": percent })),
        _ => return Err(NO_SUCH_COMMAND),
    };
    let namespace = match component {
        "switch" => "Switch".into(),
        "light" => "Light".into(),
        "cover" => "Cover".into(),
        initials => initials.to_ascii_uppercase(),
    };
    let frame = json!({ "id": 1, "src": "hearthgate", "method": format!("{namespace}.{verb}"), "params": params });
    Ok((format!("{}/rpc", unit.address), frame.to_string()))
}
