//! ESPHome: `<prefix>/<domain>/<object>[/<part>]/command`.

use std::sync::Arc;

use hearthgate_types::{Json, Order};
use serde_json::json;

use crate::routes::{Hearers, Rank, Role, Routes};
use crate::spell::{NO_SUCH_COMMAND, Spelled};
use crate::unit::{Effects, Member, Unit};
use crate::value::{self, ON_AND_OFF};

const DOMAINS: [&str; 19] = [
    "alarm_control_panel",
    "binary_sensor",
    "button",
    "climate",
    "cover",
    "date",
    "datetime",
    "event",
    "fan",
    "light",
    "lock",
    "number",
    "select",
    "sensor",
    "switch",
    "text",
    "time",
    "update",
    "valve",
];

/// The node's prefix, and `<domain>/<object>` if the topic names one entity.
pub(crate) fn address(topic: &str) -> (&str, Option<&str>) {
    let mut levels = topic.rsplitn(3, '/').skip(1);
    match (levels.next(), levels.next()) {
        (Some(domain), Some(node)) if DOMAINS.contains(&domain) => (node, Some(&topic[node.len() + 1..])),
        _ => (topic, None),
    }
}

pub(crate) fn routes(routes: &mut Routes, index: usize, unit: &Unit) {
    let node = &unit.address;
    routes.unit_state(format!("{node}/#"), unit);
    if !node.contains('/') {
        routes.unit_state(format!("esphome/discover/{node}"), unit);
        let announced = format!("{}/+/{node}/+/config", routes.settings.discovery.prefix);
        // Home Assistant clears the announcement of an entity that its user deletes.
        let mut audience = unit.audience(unit.devices());
        audience.logins.extend(routes.settings.discovery.logins.iter().map(Into::into));
        routes.state(announced, Rank::Leftover, audience);
    }
    let mut entities = |entity: &str, device, state, command| {
        let audience = Arc::new(unit.audience([device]));
        routes.add(format!("{node}/{entity}/#"), state, audience.clone(), Role::State);
        for rest in ["command", "+/command"] {
            let hearers = Hearers { units: vec![index], skip: node.len() + 1, ..Hearers::default() };
            routes.add(format!("{node}/{entity}/{rest}"), command, audience.clone(), Role::Command(hearers));
        }
    };
    let others = if unit.is_split() { unit.stand_in() } else { unit.members[0].id.clone() };
    entities("+/+", others, Rank::NarrowerState, Rank::Command);
    for member in &unit.members {
        if let Some(entity) = &member.channel {
            entities(entity, member.id.clone(), Rank::ChannelState, Rank::ChannelCommand);
        }
    }
}

pub(crate) fn read(effects: &mut Effects, unit: &Unit, rest: &str, payload: Option<&str>) -> Option<()> {
    let mut levels = rest.strip_suffix("/command")?.split('/');
    let (domain, object, part) = (levels.next()?, levels.next()?, levels.next());
    // An entity cannot reach its neighbours, so what is not understood stays with it.
    let orders = payload.and_then(|payload| orders(domain, part, payload)).filter(|orders| !orders.is_empty());
    effects.channel(unit, &format!("{domain}/{object}"), &orders.unwrap_or_else(|| vec![Order::Administer]));
    Some(())
}

fn orders(domain: &str, part: Option<&str>, payload: &str) -> Option<Vec<Order>> {
    match (domain, part) {
        ("switch" | "fan", None) => value::switching(payload),
        ("light", None) => value::each_member(&value::plain_object(payload)?, light_member),
        ("lock", None) => match payload.to_ascii_lowercase().as_str() {
            "lock" => Some(vec![Order::Lock]),
            "unlock" | "open" => Some(vec![Order::Unlock]),
            _ => None,
        },
        ("cover" | "valve", None) => value::travelling(payload),
        ("cover" | "valve", Some("position" | "tilt")) => {
            Some(value::moving(value::percent(value::decimal(payload)?, 100.0)?))
        }
        ("climate", Some("mode")) => value::running_mode(payload),
        ("climate", Some("preset")) => Some(vec![Order::SetMode(value::mode(payload)?)]),
        ("climate", Some("target_temperature" | "target_temperature_low" | "target_temperature_high")) => {
            Some(vec![value::temperature(value::decimal(payload)?)?])
        }
        _ => None,
    }
}

fn light_member(key: &str, value: &Json) -> Option<Vec<Order>> {
    match (key, value) {
        ("state", _) => value::switching(value.as_str()?),
        // A brightness of zero turns the lamp off. Any other leaves its switch alone.
        ("brightness", Json::Int(0)) => Some(value::dimming(0)),
        ("brightness", Json::Int(level)) => Some(vec![Order::SetLevel(value::percent(*level as f64, 255.0)?)]),
        ("color" | "color_temp" | "white_value", _) => Some(vec![Order::SetColor]),
        ("flash", _) => Some(ON_AND_OFF.into()),
        ("transition", _) => Some(Vec::new()),
        _ => None,
    }
}

pub(crate) fn spell(unit: &Unit, member: &Member, order: &Order) -> Spelled {
    let entity = member.channel.as_deref().ok_or("its topic names a whole node, not <prefix>/<domain>/<object>")?;
    let word = if *order == Order::SwitchOn { "ON" } else { "OFF" };
    let (part, payload) = match (crate::filter::split(entity).0, order) {
        (_, Order::Read) => return Err("ESPHome reports by itself and takes no query"),
        ("switch" | "fan", Order::SwitchOn | Order::SwitchOff) => ("", word.into()),
        ("light", Order::SwitchOn | Order::SwitchOff) => ("", json!({ "state": word }).to_string()),
        ("light", Order::SetLevel(percent)) => ("", json!({ "brightness": value::scaled(*percent, 255) }).to_string()),
        ("lock", Order::Lock) => ("", "LOCK".into()),
        ("lock", Order::Unlock) => ("", "UNLOCK".into()),
        ("cover" | "valve", Order::Open) => ("", "OPEN".into()),
        ("cover" | "valve", Order::Close) => ("", "CLOSE".into()),
        ("cover" | "valve", Order::SetLevel(percent)) => ("/position", percent.to_string()),
        ("climate", Order::SetMode(mode)) => ("/mode", mode.to_string()),
        ("climate", Order::SetTemperature(celsius)) => ("/target_temperature", celsius.to_string()),
        _ => return Err(NO_SUCH_COMMAND),
    };
    Ok((format!("{}/{entity}{part}/command", unit.address), payload))
}
