//! Which registered devices a Zigbee2MQTT name stands for, given the bridge's own lists.

use std::collections::BTreeMap;
use std::sync::Arc;

use hearthgate_types::{DeviceId, Dialect, Order};
use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::address::Units;
use crate::class::{Audience, Command, stand_in};
use crate::directory::Fixed;
use crate::routes::Hearers;
use crate::trie::Trie;
use crate::unit::{Effects, Unit};
use crate::{DOCUMENT_BYTES, filter};

/// Keys in one message. Each may count for every endpoint that another names.
const KEYS: usize = 32;
/// Levels in all the names of one list. Each takes half a kilobyte to index.
const LEVELS: usize = 30_000;

/// What the bridge last said about its devices and groups.
#[derive(Clone, Debug, Default)]
pub(crate) struct Inventory {
    devices: Vec<Node>,
    /// Whether the last device list could not be read.
    names_lost: bool,
    groups: Vec<Group>,
    /// The address that a binding's name had when first seen. A later list does not change it.
    first_seen: BTreeMap<(DeviceId, String), String>,
}

#[derive(Clone, Debug, Deserialize)]
struct Node {
    ieee_address: String,
    friendly_name: String,
}

#[derive(Clone, Debug, Deserialize)]
struct Group {
    id: u32,
    friendly_name: String,
    members: Vec<GroupMember>,
}

#[derive(Clone, Debug, Deserialize)]
struct GroupMember {
    ieee_address: String,
}

impl Inventory {
    pub(crate) fn read_devices(&mut self, payload: &[u8]) -> Result<(), String> {
        (self.devices, self.names_lost) = (Vec::new(), true);
        (self.devices, self.names_lost) = (list(payload, |node: &Node| &node.friendly_name)?, false);
        Ok(())
    }

    pub(crate) fn read_groups(&mut self, payload: &[u8]) -> Result<(), String> {
        self.groups.clear();
        self.groups = list(payload, |group: &Group| &group.friendly_name)?;
        Ok(())
    }

    pub(crate) fn first_seen(&self, unit: &Unit) -> Option<&str> {
        unit.devices().find_map(|device| self.first_seen.get(&(device, unit.address.clone()))).map(String::as_str)
    }
}

fn list<T: DeserializeOwned>(payload: &[u8], name: fn(&T) -> &String) -> Result<Vec<T>, String> {
    if payload.len() > DOCUMENT_BYTES {
        return Err(format!("the list is longer than {DOCUMENT_BYTES} bytes"));
    }
    // The parser's own message may quote the payload.
    let list: Vec<T> = serde_json::from_slice(payload)
        .map_err(|error| format!("not a Zigbee2MQTT list, at line {} column {}", error.line(), error.column()))?;
    if list.iter().map(|item| name(item).split('/').count()).sum::<usize>() > LEVELS {
        return Err(format!("its names have more than {LEVELS} levels in all"));
    }
    Ok(list)
}

/// Everything that one name stands for.
#[derive(Debug)]
struct Target {
    hearers: Hearers,
    audience: Audience,
    is_group: bool,
}

#[derive(Debug)]
pub(crate) struct Network {
    base: String,
    pub(crate) inventory: Inventory,
    pub(crate) inventory_topics: [String; 2],
    bridge: Arc<Target>,
    bridge_id: DeviceId,
    names: FxHashMap<String, Arc<Target>>,
    /// The same names as filters. Of `kitchen` and `kitchen/lamp`, the longer owns a state topic.
    topics: Trie<Arc<Target>>,
    /// Each unit's IEEE address and present name, where known.
    whereabouts: FxHashMap<usize, (String, Option<String>)>,
}

/// Whether the bridge would find one of its own requests in `topic`: it does not look only at the start.
pub(crate) fn holds_request(topic: &str) -> bool {
    topic.contains("/bridge/request/")
}

impl Network {
    pub(crate) fn new(fixed: &Fixed, mut inventory: Inventory) -> Self {
        let (base, logins) = (&fixed.settings.zigbee2mqtt.base_topic, &fixed.settings.zigbee2mqtt.logins);
        let bridge_id = stand_in(base);
        let target = |mut units: Vec<usize>, unregistered: bool, is_group: bool| {
            units.sort_unstable();
            units.dedup();
            let beyond = (unregistered || units.is_empty()).then(|| bridge_id.clone());
            let hearers = Hearers { units, beyond, ..Hearers::default() };
            Arc::new(Target { audience: hearers.audience(&fixed.units, logins), hearers, is_group })
        };

        let nodes = || inventory.devices.iter().map(|node| (node.friendly_name.as_str(), node.ieee_address.as_str()));
        let ieee_of: FxHashMap<_, _> = nodes().collect();
        let name_of: FxHashMap<_, _> = nodes().map(|(name, ieee)| (ieee, name)).collect();
        let mut first_seen = BTreeMap::new();
        let mut whereabouts = FxHashMap::default();
        let mut at_ieee: FxHashMap<String, Vec<usize>> = FxHashMap::default();
        let mut at_name: FxHashMap<&str, usize> = FxHashMap::default();
        let mut names = FxHashMap::default();
        for (index, unit) in fixed.units.of(Dialect::Zigbee2mqtt) {
            let listed = ieee_of.get(unit.address.as_str()).copied();
            match super::pin(unit).or(inventory.first_seen(unit)).or(listed) {
                Some(ieee) => {
                    first_seen.extend(unit.devices().map(|device| ((device, unit.address.clone()), ieee.to_owned())));
                    whereabouts.insert(index, (ieee.to_owned(), name_of.get(ieee).map(|name| name.to_string())));
                    at_ieee.entry(ieee.to_owned()).or_default().push(index);
                }
                None => drop(at_name.insert(&unit.address, index)),
            }
            // A name that the device is known to have given up is free for something else to take.
            let moved = whereabouts.get(&index).is_some_and(|(_, name)| name.is_some());
            if !moved && !inventory.names_lost {
                names.insert(unit.address.clone(), target(vec![index], false, false));
            }
        }

        // Later entries win, in the bridge's order: address, device name, group number, group name.
        let group_target = |group: &Group| {
            let found: Vec<_> = group.members.iter().map(|member| at_ieee.get(&member.ieee_address)).collect();
            let own = at_name.get(group.friendly_name.as_str());
            let units = found.iter().copied().flatten().flatten().chain(own).copied().collect();
            target(units, found.is_empty() || found.contains(&None), true)
        };
        if !inventory.names_lost {
            names.extend(inventory.groups.iter().map(|group| (group.friendly_name.clone(), group_target(group))));
            names.extend(inventory.groups.iter().map(|group| (group.id.to_string(), group_target(group))));
        }
        let node_target = |ieee: &str| target(at_ieee.get(ieee).cloned().unwrap_or_default(), false, false);
        names.extend(nodes().map(|(name, ieee)| (name.to_owned(), node_target(ieee))));
        let addresses = nodes().map(|(_, ieee)| ieee).chain(at_ieee.keys().map(String::as_str));
        names.extend(addresses.map(|ieee| (ieee.to_owned(), node_target(ieee))));
        names.retain(|name, _| !name.starts_with("bridge") && !name.eq_ignore_ascii_case("coordinator"));

        let bridge = target(Vec::new(), true, false);
        let mut topics = Trie::default();
        topics.insert(format!("{base}/#"), 0, bridge.clone());
        for (name, target) in names.iter().filter(|(name, _)| filter::check_topic(name).is_ok()) {
            topics.insert(format!("{base}/{name}/#"), name.len(), target.clone());
        }
        inventory.first_seen = first_seen;
        let inventory_topics = ["devices", "groups"].map(|list| format!("{base}/bridge/{list}"));
        Self { base: base.clone(), inventory, inventory_topics, bridge, bridge_id, names, topics, whereabouts }
    }

    /// The command that `topic` is, if it is one, and whom the topic concerns.
    pub(crate) fn find(&self, topic: &str) -> (Option<Request<'_>>, &Audience) {
        let for_bridge = holds_request(topic);
        let Some((start, end, _)) = split_command(&self.base, topic) else {
            if for_bridge {
                let request = Request { target: &self.bridge, network: self, endpoint_at: None, for_bridge };
                return (Some(request), &self.bridge.audience);
            }
            return (None, &self.topics.best(topic).unwrap_or(&self.bridge).audience);
        };
        let name = &topic[start..end];
        let with_endpoint = || {
            let (name, _) = name.rsplit_once('/')?;
            Some((self.names.get(name)?, Some(start + name.len() + 1)))
        };
        let whole = self.names.get(name).map(|target| (target, None));
        let (target, endpoint_at) = whole.or_else(with_endpoint).unwrap_or((&self.bridge, None));
        (Some(Request { target, network: self, endpoint_at, for_bridge }), &target.audience)
    }

    pub(crate) fn reached(&self, filter: &str) -> impl Iterator<Item = &Audience> {
        self.topics.reached(filter).into_iter().map(|target| &target.audience)
    }

    /// The topic to command a unit under. An address cannot be renamed between the decision and the delivery.
    pub(crate) fn topic_of(&self, index: usize, unit: &Unit) -> String {
        format!("{}/{}", self.base, self.whereabouts.get(&index).map_or(&unit.address, |(ieee, _)| ieee))
    }

    /// The name that a unit reports under.
    pub(crate) fn name_of<'a>(&'a self, index: usize, unit: &'a Unit) -> &'a str {
        self.whereabouts.get(&index).and_then(|(_, name)| name.as_deref()).unwrap_or(&unit.address)
    }
}

/// Where the name starts and ends, and the first `set` or `get` after it.
fn split_command<'a>(base: &str, topic: &'a str) -> Option<(usize, usize, &'a str)> {
    let rest = filter::below(topic, base).filter(|rest| !rest.starts_with("bridge"))?;
    let start = base.len() + 1;
    let mut verbs = rest.match_indices('/').map(|(at, _)| (start, start + at, filter::split(&rest[at + 1..]).0));
    verbs.find(|(_, _, verb)| *verb == "set" || *verb == "get")
}

/// A command topic, resolved.
pub(crate) struct Request<'a> {
    network: &'a Network,
    target: &'a Target,
    /// Where in the topic the endpoint starts.
    endpoint_at: Option<usize>,
    for_bridge: bool,
}

impl Request<'_> {
    pub(crate) fn read(&self, units: &Units, topic: &str, payload: Option<&str>) -> Command {
        let mut effects = Effects::default();
        let mut strays = self.for_bridge || self.target.hearers.beyond.is_some();
        if let Some((_, end, verb)) = split_command(&self.network.base, topic) {
            let endpoint = self.endpoint_at.and_then(|at| topic.get(at..end));
            let attribute = topic.get(end + "/set/".len()..);
            let message = payload.and_then(|payload| super::message(attribute, payload));
            for unit in self.target.hearers.units.iter().map(|&index| &units.list[index]) {
                // What is not an endpoint may be the end of a name that no list has told of yet.
                let lost = endpoint.is_some_and(|name| self.target.is_group || !super::is_endpoint(unit, name));
                strays |= lost;
                effects.on(unit, |effects| match verb {
                    _ if lost || self.for_bridge => None,
                    "get" => {
                        effects.all(unit, &[Order::Read]);
                        Some(())
                    }
                    _ => {
                        let message = message.as_ref().filter(|message| message.len() <= KEYS)?;
                        // A group's message reaches whichever endpoints are members, whatever its keys say.
                        let aimed = || message.keys().any(|key| super::split_key(unit, key).1.is_some());
                        super::read(effects, unit, endpoint, message).filter(|()| !(self.target.is_group && aimed()))
                    }
                });
            }
        }
        effects.finish(strays.then_some(&self.network.bridge_id))
    }
}
