//! Checks bindings, and gathers those that share hardware into units.

use hearthgate_types::{Binding, DeviceId, Dialect, Problem, quoted};
use rustc_hash::FxHashMap;

use crate::mapping::{self, Table};
use crate::unit::{Member, Unit};
use crate::{STAND_IN_PREFIX, Settings, esphome, evcc, filter, shelly1, shelly2, tasmota, value, zigbee};

/// Refuses a name that a stand-in could have. Call it for every device, with or without a binding.
pub fn check_name(name: &DeviceId) -> Result<(), Problem> {
    if name.0.starts_with(STAND_IN_PREFIX) {
        let cause = format!("names that start with {STAND_IN_PREFIX:?} stand for bridges and unknown topics");
        return Err(fault(name, cause).hint("choose another name"));
    }
    Ok(())
}

pub(crate) fn fault(name: &DeviceId, cause: impl std::fmt::Display) -> Problem {
    Problem::new(format_args!("device {}", quoted(&name.0)), cause)
}

/// The units found so far, and where each device is among them.
#[derive(Debug, Default)]
pub(crate) struct Units {
    pub(crate) list: Vec<Unit>,
    by_device: FxHashMap<DeviceId, (usize, usize)>,
    by_address: FxHashMap<(Dialect, String), usize>,
    by_ieee: FxHashMap<String, usize>,
}

impl Units {
    pub(crate) fn find(&self, device: &DeviceId) -> Option<(usize, &Unit, &Member)> {
        let &(index, member) = self.by_device.get(device)?;
        Some((index, &self.list[index], &self.list[index].members[member]))
    }

    pub(crate) fn of(&self, dialect: Dialect) -> impl Iterator<Item = (usize, &Unit)> {
        self.list.iter().enumerate().filter(move |(_, unit)| unit.dialect == dialect)
    }

    pub(crate) fn is_pinned(&self, ieee: &str) -> bool {
        self.by_ieee.contains_key(ieee)
    }

    pub(crate) fn add(&mut self, settings: &Settings, name: DeviceId, binding: Binding) -> Result<(), Problem> {
        if self.by_device.contains_key(&name) {
            return Err(fault(&name, "the name is given twice"));
        }
        let mut new = unit_of(settings, name.clone(), binding)?;
        let key = match new.dialect {
            Dialect::Tasmota => tasmota::prefixes(&settings.tasmota, &new)[0].clone(),
            Dialect::Mapping => format!("{} {}", new.option("mapping").unwrap_or_default(), new.address),
            _ => new.address.clone(),
        };
        let key = (new.dialect, key);
        let index = self.by_address.get(&key).copied().unwrap_or(self.list.len());
        let ieee = zigbee::pin(&new).map(String::from);
        if let Some(&other) = ieee.as_ref().and_then(|ieee| self.by_ieee.get(ieee)).filter(|&&other| other != index) {
            return Err(fault(
                &name,
                format_args!("{} has the same IEEE address", the_device(&self.list[other].members[0])),
            ));
        }
        match self.list.get_mut(index) {
            Some(unit) => {
                new.members.iter().try_for_each(|member| check_sibling(unit, member))?;
                unit.members.append(&mut new.members);
                unit.logins.append(&mut new.logins);
            }
            None => self.list.push(new),
        }
        self.by_device.insert(name, (index, self.list[index].members.len() - 1));
        self.by_address.insert(key, index);
        self.by_ieee.extend(ieee.map(|ieee| (ieee, index)));
        Ok(())
    }
}

pub(crate) fn the_device(member: &Member) -> String {
    format!("the device {}", quoted(&member.id.0))
}

fn check_sibling(unit: &Unit, new: &Member) -> Result<(), Problem> {
    for old in &unit.members {
        if old.channel.is_none() || new.channel.is_none() || old.channel == new.channel {
            let problem = fault(&new.id, format_args!("{} has the same address", the_device(old)));
            return Err(if options(unit.dialect).contains(&"channel") {
                problem.hint("if they are two outputs of one device, give each its own `channel` option")
            } else {
                problem
            });
        }
        for key in ["channels", "ieee", "fallback", "groups", "id"] {
            if old.option(key).zip(new.option(key)).is_some_and(|(one, other)| one != other) {
                return Err(fault(
                    &new.id,
                    format_args!("{} is the same hardware, with another `{key}`", the_device(old)),
                ));
            }
        }
    }
    Ok(())
}

fn options(dialect: Dialect) -> &'static [&'static str] {
    match dialect {
        Dialect::Zigbee2mqtt => &["ieee", "channel", "channels", "setpoint"],
        Dialect::Tasmota => &["channel", "channels", "full_topic", "fallback", "groups"],
        Dialect::Shelly1 => &["channel", "channels", "component"],
        Dialect::Shelly2 => &["channel", "channels", "component", "id"],
        Dialect::Evcc | Dialect::Homeassistant => &["volts", "phases"],
        Dialect::Mapping => &mapping::OPTIONS,
        Dialect::Esphome => &[],
    }
}

fn unit_of(settings: &Settings, id: DeviceId, binding: Binding) -> Result<Unit, Problem> {
    check_name(&id)?;
    let (dialect, known) = (binding.dialect, options(binding.dialect));
    if let Some(key) = binding.options.keys().find(|key| !known.contains(&key.as_str())) {
        let problem = fault(&id, format_args!("{dialect} has no option {}", quoted(&key)));
        return Err(if known.is_empty() { problem } else { problem.hint(format_args!("it has {}", known.join(", "))) });
    }
    let channel = binding.options.get("channel").cloned();
    let mut member = Member { id, channel, binding };
    let (address, table) = address_of(settings, &mut member).map_err(|cause| fault(&member.id, cause))?;
    let bridge = match dialect {
        Dialect::Zigbee2mqtt => Some(&settings.zigbee2mqtt.logins),
        Dialect::Evcc => Some(&settings.evcc.logins),
        _ => None,
    };
    let logins = match (&member.binding.login, bridge) {
        (own, Some(bridge)) => own.iter().chain(bridge).map(Into::into).collect(),
        (Some(own), None) => vec![own.into()],
        (None, None) => vec![member.id.0.clone()],
    };
    Ok(Unit { dialect, address, members: vec![member], logins, table })
}

fn address_of(settings: &Settings, member: &mut Member) -> Result<(String, Table), String> {
    // An anonymous client has the empty name, and must not own anything by it.
    if member.binding.login.as_deref().unwrap_or(&member.id.0).is_empty() {
        return Err("the login is empty".into());
    }
    if member.option("channels").is_some_and(|count| value::whole(count).is_none_or(|count| count == 0)) {
        return Err("`channels` must be the number of outputs that the hardware has".into());
    }
    let topic = member.binding.topic.clone();
    if member.binding.dialect != Dialect::Mapping {
        filter::check_topic(&topic)?;
    }
    let address = match member.binding.dialect {
        Dialect::Zigbee2mqtt => zigbee::address(member)?,
        Dialect::Tasmota => tasmota::address(&settings.tasmota, member)?,
        Dialect::Shelly1 => shelly1::address(member)?,
        Dialect::Shelly2 => shelly2::address(member)?,
        Dialect::Evcc => evcc::address(&settings.evcc, member)?,
        Dialect::Esphome => {
            let (node, entity) = esphome::address(&topic);
            member.channel = entity.map(String::from);
            node.into()
        }
        Dialect::Mapping => return Ok((topic, Table::of(settings, member)?)),
        Dialect::Homeassistant => {
            let word = |part: &str| {
                !part.is_empty() && part.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
            };
            if !topic.split_once('.').is_some_and(|(domain, object)| word(domain) && word(object)) {
                return Err(format!("{} is not an entity id such as light.kitchen", quoted(&topic)));
            }
            let (volts, phases) = evcc::supply(&settings.evcc, member);
            evcc::check_supply(volts, phases)?;
            topic
        }
    };
    Ok((address, Table::default()))
}

/// Checks a numbered `channel`, and `component` against the dialect's list.
pub(crate) fn check_output(member: &Member, first: u32, components: &[&str]) -> Result<(), String> {
    let numbers = first..=32;
    if member.option("channel").is_some_and(|text| !value::whole(text).is_some_and(|n| numbers.contains(&n))) {
        return Err(format!("`channel` must be a number from {first} to 32"));
    }
    if member.option("component").is_some_and(|component| !components.contains(&component)) {
        return Err(format!("`component` must be one of {}", components.join(", ")));
    }
    Ok(())
}
