//! The table from topic filters to what they mean, in which no two devices share a topic.

use std::collections::BTreeSet;
use std::sync::Arc;

use hearthgate_types::{DeviceId, Dialect, Problem};

use crate::address::{Units, fault, the_device};
use crate::class::{Audience, stand_in};
use crate::trie::{Entry, Trie};
use crate::unit::Unit;
use crate::{Settings, esphome, evcc, shelly1, shelly2, tasmota};

/// Which of the routes that match a topic wins: the later in this list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rank {
    /// For what no device claims. Only such a route may overlap another owner's.
    Leftover,
    State,
    NarrowerState,
    ChannelState,
    Command,
    NarrowerCommand,
    ChannelCommand,
}

#[derive(Clone, Debug)]
pub(crate) struct Route {
    pub(crate) audience: Arc<Audience>,
    pub(crate) role: Role,
    owner: Owner,
}

#[derive(Clone, Debug)]
pub(crate) enum Role {
    State,
    Command(Hearers),
    /// Zigbee2MQTT's names change as it runs, so they have a table of their own.
    Zigbee,
}

/// Who acts on a command topic.
#[derive(Clone, Debug, Default)]
pub(crate) struct Hearers {
    pub(crate) units: Vec<usize>,
    /// Bytes of the topic that are address, before the part that the dialect reads.
    pub(crate) skip: usize,
    /// Stands for unregistered devices that may hear it too.
    pub(crate) beyond: Option<DeviceId>,
    /// Whether an empty payload is the bridge's own clean-up.
    pub(crate) cleared: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Owner {
    Unit(usize),
    Shared(&'static str),
}

pub(crate) struct Routes<'a> {
    pub(crate) settings: &'a Settings,
    pub(crate) units: &'a Units,
    /// Whom the routes now being added belong to.
    pub(crate) owner: Owner,
    pub(crate) trie: Trie<Route>,
    /// Each with the device at fault, unless the settings are.
    pub(crate) faults: Vec<(Option<DeviceId>, Problem)>,
    /// The units whose devices are among those.
    blamed: BTreeSet<usize>,
}

impl<'a> Routes<'a> {
    /// Shared topics go in first, so that a clash is laid to the device and the later device.
    pub(crate) fn build(settings: &'a Settings, units: &'a Units) -> Self {
        let owner = Owner::Shared("Zigbee2MQTT");
        let mut routes =
            Self { settings, units, owner, trie: Trie::default(), faults: Vec::new(), blamed: BTreeSet::new() };
        let zigbee = format!("{}/#", settings.zigbee2mqtt.base_topic);
        routes.add(zigbee, Rank::Command, Arc::default(), Role::Zigbee);
        routes.discovery();
        evcc::routes(&mut routes);
        tasmota::shared_routes(&mut routes);
        shelly2::shared_routes(&mut routes);
        for (index, unit) in units.list.iter().enumerate() {
            routes.owner = Owner::Unit(index);
            match unit.dialect {
                Dialect::Tasmota => tasmota::routes(&mut routes, index, unit),
                Dialect::Shelly1 => shelly1::routes(&mut routes, index, unit),
                Dialect::Shelly2 => shelly2::routes(&mut routes, index, unit),
                Dialect::Esphome => esphome::routes(&mut routes, index, unit),
                Dialect::Mapping => unit.table.routes(&mut routes, index, unit),
                Dialect::Zigbee2mqtt | Dialect::Evcc | Dialect::Homeassistant => {}
            }
        }
        routes
    }

    fn discovery(&mut self) {
        let prefix = &self.settings.discovery.prefix;
        let logins = self.settings.discovery.logins.iter().chain(&self.settings.zigbee2mqtt.logins);
        let audience = Audience::new([stand_in(prefix)], logins);
        for rest in ["status", "+/+/config", "+/+/+/config"] {
            self.state(format!("{prefix}/{rest}"), Rank::Leftover, audience.clone());
        }
    }

    pub(crate) fn state(&mut self, filter: String, rank: Rank, audience: Audience) {
        self.add(filter, rank, Arc::new(audience), Role::State);
    }

    /// State that tells about every device of the unit.
    pub(crate) fn unit_state(&mut self, filter: String, unit: &Unit) {
        self.state(filter, Rank::State, unit.audience(unit.devices()));
    }

    /// Command topics of one unit: each of `rests` below `prefix`.
    pub(crate) fn unit_commands(&mut self, index: usize, prefix: &str, rests: &[&str]) {
        for rest in rests {
            let hearers = Hearers { units: vec![index], skip: prefix.len() + 1, ..Hearers::default() };
            self.command(format!("{prefix}/{rest}"), Rank::Command, hearers, &[]);
        }
    }

    /// A command topic. Its hearers receive it, and so do `bridges`.
    pub(crate) fn command(&mut self, filter: String, rank: Rank, hearers: Hearers, bridges: &[String]) {
        let audience = hearers.audience(self.units, bridges);
        self.add(filter, rank, Arc::new(audience), Role::Command(hearers));
    }

    pub(crate) fn add(&mut self, filter: String, rank: Rank, audience: Arc<Audience>, role: Role) {
        let owner = self.owner;
        let others = if rank == Rank::Leftover { Vec::new() } else { self.trie.overlapping(&filter) };
        let rival = others.iter().find(|other| other.rank != Rank::Leftover as usize && other.value.owner != owner);
        let Some(rival) = rival else {
            return self.trie.insert(filter, rank as usize, Route { audience, role, owner });
        };
        let holder = match rival.value.owner {
            Owner::Unit(index) => the_device(&self.units.list[index].members[0]),
            Owner::Shared(name) => name.into(),
        };
        let cause = format!("its topics {filter} overlap {}, which belong to {holder}", rival.filter);
        match owner {
            Owner::Shared(name) => {
                self.faults.push((None, Problem::new(format_args!("the settings of {name}"), cause)))
            }
            Owner::Unit(index) if self.blamed.insert(index) => {
                for id in self.units.list[index].devices() {
                    let problem = fault(&id, &cause).hint("give one of them another topic");
                    self.faults.push((Some(id), problem));
                }
            }
            Owner::Unit(_) => {}
        }
    }
}

/// The routes that can concern one unit: the shared ones, and its own. [`Routes::build`] adds them in that order.
pub(crate) fn of_unit(trie: &Trie<Route>, unit: usize) -> impl Iterator<Item = &Entry<Route>> {
    let start = |first: usize| {
        trie.entries().partition_point(|entry| !matches!(entry.value.owner, Owner::Unit(index) if index >= first))
    };
    trie.entries()[..start(0)].iter().chain(&trie.entries()[start(unit)..start(unit + 1)])
}

impl Hearers {
    pub(crate) fn audience(&self, units: &Units, bridges: &[String]) -> Audience {
        let units = || self.units.iter().map(|&index| &units.list[index]);
        let logins = units().flat_map(|unit| &unit.logins).map(|login| login.as_str());
        let devices = units().flat_map(Unit::devices).chain(self.beyond.clone());
        Audience::new(devices, logins.chain(bridges.iter().map(String::as_str)))
    }
}
