//! From an order to a service call, and to everything that the call may cause.

use std::collections::{BTreeMap, BTreeSet};

use hearthgate_dialects::{dimming, moving, running, temperature, wiring};
use hearthgate_types::{Binding, DeviceId, Dialect, Intent, Order, Watts};
use serde_json::{Value, json};

use super::entity::Entity;
use super::{Entities, service_call};

/// Entities in a group and in the groups inside it.
const GROUP_ENTITIES: usize = 256;
const USUAL_VOLTS: f64 = 230.0;

/// One service call.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    message: Value,
    targets: Vec<(String, DeviceId)>,
    intents: Vec<Intent>,
}

impl Plan {
    /// Everything that it may cause, the order first. Decide all of these.
    pub fn intents(&self) -> &[Intent] {
        &self.intents
    }

    pub(super) fn targets(&self) -> &[(String, DeviceId)] {
        &self.targets
    }

    pub(super) fn message(&self) -> Value {
        let mut message = self.message.clone();
        message["target"] = json!({ "entity_id": self.targets.iter().map(|(entity, _)| entity).collect::<Vec<_>>() });
        message
    }

    fn add(&mut self, device: &DeviceId, binding: &Binding, orders: &[Order]) {
        for order in orders.iter().chain(orders.iter().flat_map(|order| wiring(binding.kind, order))) {
            let intent = Intent { device: device.clone(), order: order.clone() };
            if !self.intents.contains(&intent) {
                self.intents.push(intent);
            }
        }
    }
}

impl Entities {
    /// A group is never called itself. Its members are, by id, so one that joins meanwhile does not move.
    pub(super) fn plan(
        &self,
        bindings: &BTreeMap<DeviceId, Binding>,
        device: &DeviceId,
        order: &Order,
    ) -> Result<Plan, String> {
        let ours = |binding: &Binding| binding.dialect == Dialect::Homeassistant;
        let binding = bindings.get(device).filter(|it| ours(it)).ok_or("it is not bound to a Home Assistant entity")?;
        let mut plan = Plan { message: Value::Null, targets: Vec::new(), intents: Vec::new() };
        plan.add(device, binding, std::slice::from_ref(order));
        for entity in self.leaves(&binding.topic)?.into_iter().filter(|entity| entity.is_available()) {
            let member = bindings.iter().find(|(_, it)| ours(it) && it.topic == entity.id);
            let (member, own) = member.ok_or_else(|| format!("its member {:.100} is not registered", entity.id))?;
            let (service, data, orders) = self.service(entity, own, order)?;
            let message = service_call(entity.domain(), service, data);
            if !plan.targets.is_empty() && plan.message != message {
                return Err("its members take this order in different ways; command them one by one".into());
            }
            plan.add(device, binding, &orders);
            plan.add(member, own, &orders);
            plan.targets.push((entity.id.clone(), member.clone()));
            plan.message = message;
        }
        if plan.targets.is_empty() { Err(format!("{} is unavailable", binding.topic)) } else { Ok(plan) }
    }

    /// The entity itself, or if it is a group, its members that are not groups.
    pub(super) fn leaves<'a>(&'a self, id: &'a str) -> Result<Vec<&'a Entity>, String> {
        let (mut leaves, mut seen, mut open) = (Vec::new(), BTreeSet::from([id]), vec![id]);
        while let Some(id) = open.pop() {
            let entity = self.require(id)?;
            match entity.members() {
                None => leaves.push(entity),
                Some(members) if members.is_empty() => {
                    return Err(format!("{id:.100} is a group that does not name its members"));
                }
                Some(members) => open.extend(members.into_iter().filter(|member| seen.insert(member))),
            }
            if seen.len() - 1 > GROUP_ENTITIES {
                return Err(format!("it is a group of more than {GROUP_ENTITIES} entities"));
            }
        }
        leaves.sort_by_key(|entity| &entity.id);
        Ok(leaves)
    }

    /// The service, its data, and what it may do to this entity.
    fn service(&self, entity: &Entity, binding: &Binding, order: &Order) -> Result<Service, String> {
        // Bits of `supported_features`, which each domain numbers for itself.
        const FAN_SPEED: u64 = 1;
        const TARGET_TEMPERATURE: u64 = 1;
        const OPEN: u64 = 1;
        const CLOSE: u64 = 2;
        const POSITION: u64 = 4;
        let plain = |service| (service, json!({}), vec![order.clone()]);
        let switches =
            ["light", "switch", "input_boolean", "fan", "climate", "water_heater"].contains(&entity.domain());
        let dims = || entity.words("supported_color_modes").any(|mode| mode != "onoff");
        Ok(match (entity.domain(), order) {
            (_, Order::SetLevel(101..)) => return Err("a level is from 0 to 100".into()),
            (_, Order::SwitchOn) if switches => plain("turn_on"),
            (_, Order::SwitchOff) if switches => plain("turn_off"),
            ("light", &Order::SetLevel(level)) if dims() => {
                ("turn_on", json!({ "brightness_pct": level }), dimming(level))
            }
            ("fan", &Order::SetLevel(level)) if entity.supports(FAN_SPEED) => {
                ("set_percentage", json!({ "percentage": level }), dimming(level))
            }
            ("lock", Order::Lock) => plain("lock"),
            ("lock", Order::Unlock) => plain("unlock"),
            ("cover", Order::Open) if entity.supports(OPEN) => plain("open_cover"),
            ("cover", Order::Close) if entity.supports(CLOSE) => plain("close_cover"),
            ("valve", Order::Open) if entity.supports(OPEN) => plain("open_valve"),
            ("valve", Order::Close) if entity.supports(CLOSE) => plain("close_valve"),
            (domain @ ("cover" | "valve"), &Order::SetLevel(level)) if entity.supports(POSITION) => {
                let service = if domain == "cover" { "set_cover_position" } else { "set_valve_position" };
                (service, json!({ "position": level }), moving(level))
            }
            ("climate" | "water_heater", &Order::SetTemperature(celsius)) if entity.supports(TARGET_TEMPERATURE) => {
                ("set_temperature", json!({ "temperature": self.degrees(entity, celsius)? }), vec![order.clone()])
            }
            ("climate" | "water_heater" | "fan" | "select" | "input_select", Order::SetMode(name)) => {
                mode(entity, name)?
            }
            ("number" | "input_number", &Order::SetPower(watts)) => power(entity, binding, watts)?,
            _ => return Err(format!("{:.100} has no such command", entity.id)),
        })
    }

    fn degrees(&self, entity: &Entity, celsius: f64) -> Result<f64, String> {
        temperature(celsius).ok_or("a temperature is from -50 to 150 degrees Celsius")?;
        let fahrenheit = entity.text("temperature_unit").map_or(self.fahrenheit, |unit| unit == "°F");
        let (degrees, unit) = if fahrenheit { (tidy(celsius * 1.8 + 32.0), "°F") } else { (celsius, "°C") };
        match entity.number("min_temp").zip(entity.number("max_temp")) {
            Some((min, max)) if !(min..=max).contains(&degrees) => Err(format!("it takes {min} to {max} {unit}")),
            _ => Ok(degrees),
        }
    }
}

type Service = (&'static str, Value, Vec<Order>);

/// Each mode has one name, so that a rule about `off` cannot be passed by writing `Off`.
fn mode(entity: &Entity, wanted: &str) -> Result<Service, String> {
    let lists: &[_] = match entity.domain() {
        "climate" => {
            &[("hvac_modes", "set_hvac_mode", "hvac_mode"), ("preset_modes", "set_preset_mode", "preset_mode")]
        }
        "fan" => &[("preset_modes", "set_preset_mode", "preset_mode")],
        "water_heater" => &[("operation_list", "set_operation_mode", "operation_mode")],
        _ => &[("options", "select_option", "option")],
    };
    let name = |option: &str| option.trim().to_lowercase().replace(char::is_whitespace, "_");
    for &(list, service, key) in lists {
        match entity.words(list).filter(|option| name(option) == wanted).collect::<Vec<_>>()[..] {
            [] => {}
            [option] => {
                // A thermostat's preset leaves it on or off, as it was.
                let preset = (entity.domain(), key) == ("climate", "preset_mode");
                let orders = if preset { vec![Order::SetMode(wanted.into())] } else { running(wanted.into()) };
                return Ok((service, json!({ key: option }), orders));
            }
            _ => return Err("two of its modes have that name".into()),
        }
    }
    let names: Vec<_> = lists.iter().flat_map(|(list, ..)| entity.words(list)).take(20).map(name).collect();
    Err(if names.is_empty() { "it has no modes".into() } else { format!("its modes are {:.400}", names.join(", ")) })
}

/// A device rounds a value between two steps as it likes, so the rounding is done here, and is decided too.
fn power(entity: &Entity, binding: &Binding, watts: Watts) -> Result<Service, String> {
    let option = |key: &str| binding.options.get(key).and_then(|text| text.parse::<f64>().ok());
    let factor = match entity.text("unit_of_measurement") {
        Some("A") => {
            let phases = option("phases").ok_or("it is set in amperes, so it needs `--option phases=1`, or 3")?;
            phases * option("volts").unwrap_or(USUAL_VOLTS)
        }
        _ => entity.watts_per_unit().ok_or("its unit is not W, kW, MW or A")?,
    };
    let (min, max) = entity.number("min").zip(entity.number("max")).ok_or("it gives no range")?;
    let mut value = tidy(watts.0 as f64 / factor);
    if let Some(step) = entity.number("step").filter(|step| *step > 0.0) {
        let steps = tidy((value - min) / step);
        value = tidy(min + step * if value < 0.0 { steps.ceil() } else { steps.floor() });
    }
    if !(min..=max).contains(&value) {
        return Err(format!("it takes {:.0} to {:.0} W", min * factor, max * factor));
    }
    let set = Watts((value * factor).round() as i64);
    Ok(("set_value", json!({ "value": value }), vec![Order::SetPower(watts), Order::SetPower(set)]))
}

/// Drops the error of binary fractions, by which 7.4 / 0.1 would fall short of 74.
fn tidy(value: f64) -> f64 {
    (value * 1e6).round() / 1e6
}
