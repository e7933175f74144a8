//! Entities as devices that the owner may accept.

use std::collections::BTreeMap;

use hearthgate_dialects::Findings;
use hearthgate_types::{Binding, DeviceKind, Dialect, Watts};

use super::Entities;
use super::entity::Entity;

impl Entities {
    /// Sorts the entities into proposals and the rest, for `Directory::discover` to name and check.
    /// With `has_broker`, those that Home Assistant itself reaches over MQTT are left to be found there.
    pub fn findings(&self, has_broker: bool) -> Findings {
        let mut findings = Findings::default();
        for (id, entity) in &self.all {
            match self.kind(entity, has_broker) {
                Ok(kind) => {
                    let (dialect, topic) = (Dialect::Homeassistant, id.clone());
                    let binding = Binding { dialect, topic, kind, login: None, options: BTreeMap::new() };
                    findings.propose(id, id.split_once('.').map_or(id, |(_, name)| name), binding);
                }
                Err(cause) => findings.skip(id, cause),
            }
        }
        findings
    }

    /// The most power that a device can be set to, if its entity says.
    pub fn rating(&self, binding: &Binding) -> Option<Watts> {
        let entity = self.all.get(&binding.topic).filter(|_| binding.dialect == Dialect::Homeassistant)?;
        let most = entity.number("max")?.abs().max(entity.number("min")?.abs());
        Some(Watts((most * entity.watts_per_unit()?).round() as i64))
    }

    fn kind(&self, entity: &Entity, has_broker: bool) -> Result<DeviceKind, &'static str> {
        let kind = match (entity.domain(), entity.text("device_class")) {
            ("light", _) => DeviceKind::Light,
            ("switch", _) => DeviceKind::Plug,
            ("lock", _) => DeviceKind::Lock,
            ("cover" | "valve", _) => DeviceKind::Cover,
            ("climate" | "water_heater" | "fan", _) => DeviceKind::Hvac,
            ("sensor", Some("power" | "energy" | "gas" | "water")) => DeviceKind::Meter,
            ("sensor" | "binary_sensor", _) => DeviceKind::Sensor,
            // An automation may do anything when one of these changes.
            ("input_boolean" | "select" | "input_select", _) => DeviceKind::Other,
            ("number" | "input_number", _) if entity.watts_per_unit().is_some() => DeviceKind::Other,
            ("number" | "input_number", _) if entity.text("unit_of_measurement") == Some("A") => {
                return Err("it is set in amperes; use `device add` with `--option phases=1`, or 3");
            }
            ("number" | "input_number", _) => return Err("it is a number that is not a power"),
            _ => return Err("the gateway has no commands for its domain"),
        };
        if has_broker && entity.platform.as_deref() == Some("mqtt") {
            Err("it is an MQTT device, and is registered by its topic")
        } else if entity.auxiliary {
            Err("it is a setting or a diagnostic; use `device add` if you want it")
        } else if self.leaves(&entity.id).is_err() {
            Err("it is a group whose members cannot all be found")
        } else {
            Ok(kind)
        }
    }
}
