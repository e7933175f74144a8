//! Tasmota: the last level of the topic is the command, and the payload its argument.

use std::collections::{BTreeMap, BTreeSet};

use hearthgate_types::{DeviceKind, Dialect, Json, Order, quoted};

use crate::address::{Units, check_output};
use crate::class::{Audience, stand_in};
use crate::routes::{Hearers, Owner, Rank, Routes};
use crate::spell::{NO_SUCH_COMMAND, Spelled};
use crate::unit::{Effects, Member, Unit};
use crate::value::{self, ON_AND_OFF, OPEN_AND_CLOSE};
use crate::{TasmotaSettings, filter};

/// The firmware has fixed buffers, and a topic or payload that is cut short may be another command.
const WHOLE_TOPIC_BYTES: usize = 128;
const WHOLE_PAYLOAD_BYTES: usize = 512;
/// The firmware's most, on one board.
pub(crate) const RELAYS: usize = 32;

/// Commands that only report when they have no argument. Others, such as `ShutterOpen`, act without one.
const QUERIES: [&str; 9] =
    ["DIMMER", "COLOR", "CT", "HSBCOLOR", "SHUTTERPOSITION", "PULSETIME", "POWERONSTATE", "TELEPERIOD", "TIME"];

pub(crate) fn check_topic(topic: &str) -> Result<(), String> {
    if topic.contains('%') {
        return Err(format!("the topic {} has a %; write out what the device puts in its place", quoted(&topic)));
    }
    filter::check_topic(topic)
}

pub(crate) fn check_full_topic(full: &str) -> Result<(), String> {
    if !full.contains("%prefix%") {
        return Err("a FullTopic needs %prefix%, or commands cannot be told from state".into());
    }
    check_topic(&expand(full, "prefix", "topic"))
}

fn expand(full: &str, prefix: &str, topic: &str) -> String {
    full.trim_end_matches('/').replace("%prefix%", prefix).replace("%topic%", topic)
}

pub(crate) fn address(settings: &TasmotaSettings, member: &Member) -> Result<String, String> {
    let topic = &member.binding.topic;
    check_topic(topic)?;
    if settings.prefixes.iter().any(|prefix| filter::below(topic, prefix).is_some()) {
        return Err(format!("give the device's Topic alone, without the prefix in {}", quoted(&topic)));
    }
    check_output(member, 1, &[])?;
    member.option("full_topic").map_or(Ok(()), check_full_topic)?;
    member.option("fallback").into_iter().chain(listed(member.option("groups"))).try_for_each(check_topic)?;
    Ok(topic.clone())
}

fn listed(groups: Option<&str>) -> impl Iterator<Item = &str> {
    groups.into_iter().flat_map(|groups| groups.split(',')).map(str::trim)
}

/// The unit's topics for commands, results and telemetry.
pub(crate) fn prefixes(settings: &TasmotaSettings, unit: &Unit) -> [String; 3] {
    let full = unit.option("full_topic").unwrap_or(&settings.full_topic);
    settings.prefixes.each_ref().map(|prefix| expand(full, prefix, &unit.address))
}

/// Whether `topic` has the form `cmnd/DVES_123456_fb/...`, which a device hears whatever its `Topic` is.
/// A filter with `+` in that place counts too.
pub(crate) fn is_fallback(settings: &TasmotaSettings, topic: &str) -> bool {
    let rest = filter::below(topic, "cmnd").or_else(|| filter::below(topic, &settings.prefixes[0]));
    rest.map(|rest| filter::split(rest).0).is_some_and(|name| name == "+" || name.ends_with("_fb"))
}

pub(crate) fn fallback_hearers(settings: &TasmotaSettings, units: &Units) -> Hearers {
    let unknown = units.of(Dialect::Tasmota).filter(|(_, unit)| unit.option("fallback").is_none());
    Hearers { units: unknown.map(|(index, _)| index).collect(), ..strangers(settings) }
}

fn strangers(settings: &TasmotaSettings) -> Hearers {
    Hearers { beyond: Some(stand_in(&settings.prefixes[0])), ..Hearers::default() }
}

pub(crate) fn shared_routes(routes: &mut Routes) {
    routes.owner = Owner::Shared("Tasmota's group topics");
    let (settings, units) = (&routes.settings.tasmota, routes.units);
    let command = &settings.prefixes[0];
    let own = expand(&settings.full_topic, command, "+");
    for filter in [format!("{own}/#"), format!("{command}/#"), "cmnd/#".into()] {
        if filter::is_well_formed(&filter) {
            routes.command(filter, Rank::Leftover, strangers(settings), &[]);
        }
    }

    let mut groups: BTreeMap<String, BTreeSet<usize>> = BTreeMap::new();
    for (index, unit) in units.of(Dialect::Tasmota) {
        let full = unit.option("full_topic").unwrap_or(&settings.full_topic);
        for group in settings.group_topics.iter().map(String::as_str).chain(listed(unit.option("groups"))) {
            // SetOption75 chooses between the two forms, and the guard cannot see it.
            let long = full.contains("%topic%").then(|| expand(full, command, group));
            for prefix in long.into_iter().chain([format!("cmnd/{group}")]) {
                groups.entry(prefix).or_default().insert(index);
            }
        }
    }
    for (prefix, members) in groups {
        let beyond = strangers(settings).beyond.filter(|_| !settings.all_registered);
        let hearers = Hearers { units: members.into_iter().collect(), beyond, ..Hearers::default() };
        routes.command(format!("{prefix}/#"), Rank::Command, hearers, &[]);
    }

    let logins = units.of(Dialect::Tasmota).flat_map(|(_, unit)| unit.logins.iter().cloned());
    routes.state("tasmota/discovery/+/+".into(), Rank::Leftover, Audience::new([stand_in("tasmota")], logins));
}

pub(crate) fn routes(routes: &mut Routes, index: usize, unit: &Unit) {
    let settings = &routes.settings.tasmota;
    let [commands, results, telemetry] = prefixes(settings, unit);
    routes.unit_commands(index, &commands, &["#"]);
    if let Some(fallback) = unit.option("fallback") {
        routes.unit_commands(index, &format!("cmnd/{fallback}"), &["#"]);
    }
    routes.unit_state(format!("{results}/#"), unit);
    routes.unit_state(format!("{telemetry}/#"), unit);
    for member in &unit.members {
        if let Some(relay) = &member.channel {
            routes.state(format!("{results}/POWER{relay}"), Rank::ChannelState, unit.audience([member.id.clone()]));
        }
    }
}

pub(crate) fn read(effects: &mut Effects, unit: &Unit, topic: &str, payload: &str) -> Option<()> {
    if topic.len() > WHOLE_TOPIC_BYTES || payload.len() > WHOLE_PAYLOAD_BYTES {
        return None;
    }
    let (name, index) = command(topic.rsplit('/').next()?)?;
    match name.as_str() {
        "BACKLOG" if index.is_none_or(|index| index <= 3) && !payload.contains(['{', '}']) => {
            let lines = payload.split(';').map(str::trim_ascii).filter(|line| !line.is_empty());
            all_of(lines.map(|line| backlog_line(effects, unit, line)))
        }
        "JSON" if index.is_none() => {
            let members = value::plain_object(payload)?;
            all_of(members.iter().map(|(key, value)| json_member(effects, unit, key, value)))
        }
        _ => single(effects, unit, &name, index, payload),
    }
}

/// Runs every step, so that the record shows what was understood beside what was not.
fn all_of(steps: impl Iterator<Item = Option<()>>) -> Option<()> {
    (steps.filter(Option::is_none).count() == 0).then_some(())
}

/// A command's name in capitals, and the number after it.
fn command(word: &str) -> Option<(String, Option<u32>)> {
    let word = word.strip_prefix('_').unwrap_or(word);
    let name = word.trim_end_matches(|c: char| c.is_ascii_digit());
    let index = match &word[name.len()..] {
        "" => None,
        digits => Some(digits.parse().ok().filter(|index| *index as usize <= RELAYS)?),
    };
    Some((name.to_ascii_uppercase(), index))
}

fn backlog_line(effects: &mut Effects, unit: &Unit, mut line: &str) -> Option<()> {
    loop {
        let (word, argument) = line.split_once(' ').unwrap_or((line, ""));
        if word.eq_ignore_ascii_case("backlog") {
            line = argument.trim_ascii();
            continue;
        }
        // The firmware ends a command's name at any other character, and skips what precedes a slash.
        if !word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_/".contains(&byte)) {
            return None;
        }
        if word.get(.."backlog".len()).is_some_and(|start| start.eq_ignore_ascii_case("backlog")) {
            return None;
        }
        let (name, index) = command(word.rsplit('/').next()?)?;
        return single(effects, unit, &name, index, argument);
    }
}

fn json_member(effects: &mut Effects, unit: &Unit, key: &str, value: &Json) -> Option<()> {
    let (name, index) = command(key)?;
    let mut run = |index, value: &Json| {
        let argument = match value {
            Json::Int(number) => number.to_string(),
            // The firmware joins the members into a backlog, so a semicolon would start another command.
            Json::Text(text) if !text.contains([';', '{', '}']) => text.to_string(),
            _ => return None,
        };
        single(effects, unit, &name, index, &argument)
    };
    match value {
        Json::List(items) if index.is_none() && items.len() <= RELAYS => {
            all_of((1..).zip(items).map(|(index, item)| run(Some(index), item)))
        }
        _ => run(index, value),
    }
}

fn single(effects: &mut Effects, unit: &Unit, name: &str, index: Option<u32>, argument: &str) -> Option<()> {
    let argument = argument.trim_ascii_start();
    let query = argument.is_empty() || argument == "?";
    let level = || value::percent(value::whole(argument)?.into(), 100.0);
    let orders = match name {
        "POWER" | "TIMEDPOWER" => {
            let orders = match name {
                "POWER" if query => vec![Order::Read],
                "POWER" => power(argument)?,
                _ if query => return None,
                _ => ON_AND_OFF.into(),
            };
            match index.unwrap_or(1) {
                0 => effects.all(unit, &orders),
                relay => effects.channel(unit, &relay.to_string(), &orders),
            }
            return Some(());
        }
        "STATUS" | "STATE" if query || value::whole(argument).is_some() => vec![Order::Read],
        _ if query && QUERIES.contains(&name) => vec![Order::Read],
        // `Delay` is left out: it would carry a command past the hours in which it was allowed.
        "DIMMER" if index.is_none() => value::dimming(level()?),
        "CT" if index.is_none() => vec![Order::SetColor, Order::SwitchOn],
        // A colour's channels are also its brightness, from black to full.
        "COLOR" | "HSBCOLOR" => vec![Order::SetColor, Order::SetLevel(100), Order::SwitchOn, Order::SwitchOff],
        // An argument would choose the shutter, in a way that differs between versions.
        "SHUTTEROPEN" if argument.is_empty() => vec![Order::Open],
        "SHUTTERCLOSE" if argument.is_empty() => vec![Order::Close],
        "SHUTTERSTOP" | "SHUTTERTOGGLE" if argument.is_empty() => OPEN_AND_CLOSE.into(),
        "SHUTTERPOSITION" => value::moving(level()?),
        _ => return None,
    };
    // Lights and shutters are not numbered as relays are.
    effects.all(unit, &orders);
    Some(())
}

fn power(argument: &str) -> Option<Vec<Order>> {
    match argument.to_ascii_lowercase().as_str() {
        "1" | "on" | "true" | "start" => Some(vec![Order::SwitchOn]),
        "0" | "off" | "false" | "stop" => Some(vec![Order::SwitchOff]),
        "2" | "toggle" | "3" | "blink" | "4" | "blinkoff" => Some(ON_AND_OFF.into()),
        _ => None,
    }
}

pub(crate) fn spell(settings: &TasmotaSettings, unit: &Unit, member: &Member, order: &Order) -> Spelled {
    use DeviceKind::{Cover, Light, Meter, Sensor};
    let power = format!("POWER{}", member.channel.as_deref().unwrap_or_default());
    let (command, payload) = match (order, member.binding.kind) {
        (Order::Read, Sensor | Meter | Cover) => ("Status", "10".into()),
        (Order::Read, _) => (&*power, String::new()),
        (_, Sensor) => return Err(NO_SUCH_COMMAND),
        (Order::SwitchOn, _) => (&*power, "ON".into()),
        (Order::SwitchOff, _) => (&*power, "OFF".into()),
        (Order::SetLevel(percent), Light) => ("Dimmer", percent.to_string()),
        (Order::SetLevel(percent), Cover) => ("ShutterPosition", percent.to_string()),
        (Order::Open, Cover) => ("ShutterOpen", String::new()),
        (Order::Close, Cover) => ("ShutterClose", String::new()),
        _ => return Err(NO_SUCH_COMMAND),
    };
    Ok((format!("{}/{command}", prefixes(settings, unit)[0]), payload))
}
