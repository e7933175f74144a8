//! Zigbee2MQTT's device list and Tasmota's own announcements.

use hearthgate_types::{DeviceKind, Dialect, Json};
use serde_json::value::RawValue;

use super::{Findings, GATHERED, binding, check_copied, items, text};
use crate::tasmota::RELAYS;
use crate::zigbee::SETPOINTS;
use crate::{DOCUMENT_BYTES, TasmotaSettings};

pub(super) fn zigbee(findings: &mut Findings, topic: &str, list: &[u8]) {
    let nodes = Some(list).filter(|list| list.len() <= DOCUMENT_BYTES).map(serde_json::from_slice::<Vec<&RawValue>>);
    let Some(Ok(nodes)) = nodes else { return findings.skip(topic, "it is not a list of devices, or is too large") };
    if nodes.len() > GATHERED {
        return findings.skip(topic, format_args!("it lists more than {GATHERED} devices"));
    }
    for (index, node) in nodes.iter().enumerate() {
        let item = format!("{topic} (item {index})");
        let Some(node) = &findings.parse(&item, node.get().as_bytes()) else { continue };
        let Some((name, ieee)) = text(node, "friendly_name").zip(text(node, "ieee_address")) else {
            findings.skip(&item, "it has no friendly_name or no ieee_address");
            continue;
        };
        let place = format!("{topic} ({name})");
        if let Err(cause) = check_copied([name, ieee]) {
            findings.skip(&place, cause);
            continue;
        }
        let definition = node.get("definition").filter(|definition| **definition != Json::Null);
        let exposes = match definition {
            _ if text(node, "type") == Some("Coordinator") => Err("it is the bridge's own radio"),
            _ if node.get("disabled") == Some(&Json::Bool(true)) => Err("it is disabled in Zigbee2MQTT"),
            None => Err("Zigbee2MQTT does not know what it is"),
            Some(definition) => Ok(items(definition, "exposes")),
        };
        let exposes = match exposes {
            Ok(exposes) => exposes,
            Err(cause) => {
                findings.skip(&place, cause);
                continue;
            }
        };
        let outputs: Vec<_> = exposes.iter().filter_map(|expose| Some((kind_of(expose)?, expose))).collect();
        let split =
            outputs.len() > 1 && outputs.iter().all(|(_, expose)| text(expose, "endpoint").is_some_and(is_name));
        // A device that is one whole takes the kind that has most at stake.
        let order = [DeviceKind::Lock, DeviceKind::Cover, DeviceKind::Hvac, DeviceKind::Light, DeviceKind::Plug];
        let foremost = outputs.iter().min_by_key(|(kind, _)| order.iter().position(|listed| listed == kind));
        let chosen: Vec<_> = if split { outputs.iter().collect() } else { foremost.into_iter().collect() };
        if chosen.is_empty() {
            findings.propose(topic, name, binding(Dialect::Zigbee2mqtt, name, DeviceKind::Sensor, &[("ieee", ieee)]));
        }
        for (kind, expose) in chosen {
            let endpoint = text(expose, "endpoint").filter(|_| split);
            let mut options = vec![("ieee", ieee)];
            options.extend(endpoint.map(|endpoint| ("channel", endpoint)));
            options.extend(SETPOINTS.into_iter().find(|key| has_feature(expose, key)).map(|key| ("setpoint", key)));
            let title = format!("{name} {}", endpoint.unwrap_or_default());
            findings.propose(topic, &title, binding(Dialect::Zigbee2mqtt, name, *kind, &options));
        }
    }
}

fn is_name(endpoint: &str) -> bool {
    endpoint.starts_with(|c: char| c.is_ascii_alphabetic())
}

fn has_feature(expose: &Json, name: &str) -> bool {
    items(expose, "features").iter().any(|feature| text(feature, "name") == Some(name))
}

fn kind_of(expose: &Json) -> Option<DeviceKind> {
    // A thermostat's child lock is exposed as a lock too, under another property.
    let is_state = |feature: &Json| text(feature, "property").is_some_and(|property| property.starts_with("state"));
    let has_state = items(expose, "features").iter().any(is_state);
    match text(expose, "type")? {
        "lock" if has_state => Some(DeviceKind::Lock),
        "switch" if has_state => Some(DeviceKind::Plug),
        "light" => Some(DeviceKind::Light),
        "cover" => Some(DeviceKind::Cover),
        "climate" | "fan" => Some(DeviceKind::Hvac),
        _ => None,
    }
}

pub(super) fn tasmota(findings: &mut Findings, settings: &TasmotaSettings, topic: &str, json: &Json) {
    let (Some(name), Some(full), Some(mac)) = (text(json, "t"), text(json, "ft"), text(json, "mac")) else {
        return findings.skip(topic, "it has no topic, full topic or MAC address");
    };
    if !items(json, "tp").iter().map(Json::as_str).eq(settings.prefixes.iter().map(|prefix| Some(prefix.as_str()))) {
        return findings.skip(topic, "its prefixes are not those of the setting tasmota.prefixes");
    }
    if items(json, "rl").len() > RELAYS {
        return findings.skip(topic, format_args!("it has more than {RELAYS} relays"));
    }
    let title = text(json, "dn").filter(|title| *title != "Tasmota").unwrap_or(name);
    let host = text(json, "hn").unwrap_or("%hostname%");
    let full = check_copied([topic, name, full, mac, title, host]).and_then(|()| {
        let full = full.replace("%hostname%", host).replace("%id%", mac);
        check_copied([&*full])?;
        Ok(full)
    });
    let full = match full {
        Ok(full) => full,
        Err(cause) => return findings.skip(topic, cause),
    };
    let id = mac.get(6..).unwrap_or_default();
    let fallback = format!("DVES_{id}_fb");
    let mut options = vec![("fallback", fallback.as_str())];
    if full != settings.full_topic {
        options.push(("full_topic", &full));
    }
    let kind = |relay: &Json| match relay {
        Json::Int(1) => Some(DeviceKind::Plug),
        Json::Int(2) => Some(DeviceKind::Light),
        Json::Int(3) => Some(DeviceKind::Cover),
        _ => None,
    };
    let relays: Vec<_> = (1..).zip(items(json, "rl")).filter_map(|(n, relay)| Some((n, kind(relay)?))).collect();
    // A shutter takes two relays, so the board stays one device.
    let shutter = relays.iter().any(|(_, kind)| *kind == DeviceKind::Cover);
    if shutter || relays.is_empty() {
        let kind = if shutter { DeviceKind::Cover } else { DeviceKind::Sensor };
        return findings.propose(topic, title, binding(Dialect::Tasmota, name, kind, &options));
    }
    for (number, kind) in &relays {
        let channel = u32::to_string(number);
        let title = if relays.len() > 1 { format!("{title} {channel}") } else { title.into() };
        let options = [&options[..], &[("channel", &channel)]].concat();
        findings.propose(topic, &title, binding(Dialect::Tasmota, name, *kind, &options));
    }
}
