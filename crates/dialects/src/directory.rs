//! The registered devices, and what each topic and message means to them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use hearthgate_types::{Binding, DeviceId, Dialect, Problem, Problems};

use crate::address::Units;
use crate::class::{Audience, Class, Reach, Topic, stand_in_for_topic};
use crate::routes::{self, Hearers, Role, Route, Routes};
use crate::trie::Trie;
use crate::unit::Effects;
use crate::zigbee::{self, Inventory, Network};
use crate::{COMMAND_BYTES, Settings, esphome, evcc, filter, shelly1, shelly2, tasmota};

/// The registered devices, indexed by topic. A clone is cheap and shares the tables.
#[derive(Clone, Debug)]
pub struct Directory {
    pub(crate) fixed: Arc<Fixed>,
    pub(crate) network: Arc<Network>,
}

/// The part that only the owner changes.
#[derive(Debug)]
pub(crate) struct Fixed {
    pub(crate) settings: Settings,
    pub(crate) units: Units,
    routes: Trie<Route>,
    /// Who may hear a Tasmota fallback topic that no binding names.
    fallback: (Hearers, Audience),
}

/// What is to be stored of the bridge's list.
#[derive(Debug, Default)]
pub struct Pins {
    /// Each device's IEEE address.
    pub addresses: BTreeMap<DeviceId, String>,
    /// The devices whose address is malformed, or is that of another.
    pub unfit: Vec<DeviceId>,
}

enum Found<'a> {
    State(&'a Audience),
    Command(&'a Hearers, &'a Audience),
    Zigbee(zigbee::Request<'a>, &'a Audience),
    Unknown,
}

impl Directory {
    /// Indexes `devices`. It fails on a bad setting or binding, and on two devices that share a topic.
    pub fn new(settings: &Settings, devices: impl IntoIterator<Item = (DeviceId, Binding)>) -> Result<Self, Problems> {
        settings.check()?;
        let (directory, faults) = Self::build(settings, devices);
        Problems(faults.into_iter().map(|(_, problem)| problem).take(20).collect()).or(directory)
    }

    /// The directory is fit for use only if there are no faults.
    pub(crate) fn build(
        settings: &Settings,
        devices: impl IntoIterator<Item = (DeviceId, Binding)>,
    ) -> (Self, Vec<(Option<DeviceId>, Problem)>) {
        let mut units = Units::default();
        let mut refused = Vec::new();
        for (name, binding) in devices {
            refused.extend(units.add(settings, name.clone(), binding).err().map(|problem| (Some(name), problem)));
        }
        let Routes { trie: routes, faults, .. } = Routes::build(settings, &units);
        refused.extend(faults);
        let hearers = tasmota::fallback_hearers(&settings.tasmota, &units);
        let audience = hearers.audience(&units, &[]);
        let fixed = Fixed { settings: settings.clone(), units, routes, fallback: (hearers, audience) };
        let network = Arc::new(Network::new(&fixed, Inventory::default()));
        (Self { fixed: Arc::new(fixed), network }, refused)
    }

    /// What publishing `payload` on `topic` means. For state it reads no payload and allocates nothing.
    pub fn classify(&self, topic: &str, payload: &[u8]) -> Class<'_> {
        // Firmware in C stops at a NUL and JavaScript repairs bad UTF-8, so such text is not what the device reads.
        let text = || str::from_utf8(payload).ok().filter(|text| text.len() <= COMMAND_BYTES && !text.contains('\0'));
        match self.find(topic) {
            Found::Unknown => Class::Unknown(stand_in_for_topic(topic)),
            Found::State(audience) => Class::State(audience),
            Found::Command(hearers, audience) if hearers.cleared && payload.is_empty() => Class::State(audience),
            Found::Command(hearers, _) => {
                let (mut effects, text) = (Effects::default(), text());
                let rest = topic.get(hearers.skip..).unwrap_or_default();
                for unit in hearers.units.iter().map(|&index| &self.fixed.units.list[index]) {
                    effects.on(unit, |effects| match unit.dialect {
                        Dialect::Tasmota => tasmota::read(effects, unit, topic, text?),
                        Dialect::Shelly1 => shelly1::read(effects, unit, rest, text?),
                        Dialect::Shelly2 => shelly2::read(effects, self, unit, rest, text?),
                        Dialect::Evcc => evcc::read(effects, &self.fixed.settings.evcc, unit, rest, text?),
                        Dialect::Esphome => esphome::read(effects, unit, rest, text),
                        Dialect::Mapping => unit.table.read(effects, unit, topic, text?),
                        Dialect::Zigbee2mqtt | Dialect::Homeassistant => None,
                    });
                }
                Class::Command(effects.finish(hearers.beyond.as_ref()))
            }
            Found::Zigbee(request, _) => Class::Command(request.read(&self.fixed.units, topic, text())),
        }
    }

    /// What `topic` is, for deliveries and wills. It allocates nothing for a known topic.
    pub fn topic(&self, topic: &str) -> Topic<'_> {
        match self.find(topic) {
            Found::Unknown => Topic::Unknown(stand_in_for_topic(topic)),
            Found::State(audience) => Topic::State(audience),
            Found::Command(_, audience) | Found::Zigbee(_, audience) => Topic::Command(audience),
        }
    }

    /// What a subscription to `filter` can match. A `$share/<group>/` before it is ignored.
    pub fn reach(&self, filter: &str) -> Reach<'_> {
        let shared = filter.strip_prefix("$share/").and_then(|rest| filter::split(rest).1);
        let filter = shared.unwrap_or(filter);
        let mut audiences = Vec::new();
        let unknown = if filter.contains(['+', '#']) {
            let mut zigbee = false;
            for route in self.fixed.routes.reached(filter) {
                match route.role {
                    Role::Zigbee => zigbee = true,
                    _ => audiences.push(&*route.audience),
                }
            }
            if zigbee {
                audiences.extend(self.network.reached(filter));
            }
            for prefix in ["cmnd", &self.fixed.settings.tasmota.prefixes[0]] {
                let narrowed = filter::intersect(&format!("{prefix}/+/#"), filter);
                audiences.extend(narrowed.and_then(|narrowed| self.fallback(&narrowed)).map(|(_, audience)| audience));
            }
            self.reaches_unknown(filter)
        } else {
            if let Topic::Command(audience) | Topic::State(audience) = self.topic(filter) {
                audiences.push(audience);
            }
            audiences.is_empty()
        };
        let stand_in = (unknown && !filter.starts_with(['+', '#'])).then(|| stand_in_for_topic(filter));
        Reach { audiences, stand_in, unknown }
    }

    /// Whether a filter with wildcards may match topics that no dialect knows. It looks at no device.
    pub fn reaches_unknown(&self, filter: &str) -> bool {
        self.fixed.routes.best(filter).is_none()
    }

    /// Filters for the topics on which a registered device reports. A stand-in has none.
    pub fn state_filters(&self, device: &DeviceId) -> Vec<String> {
        let Some((index, unit, _)) = self.fixed.units.find(device) else { return Vec::new() };
        if unit.dialect == Dialect::Zigbee2mqtt {
            let topic = format!("{}/{}", self.fixed.settings.zigbee2mqtt.base_topic, self.network.name_of(index, unit));
            return filter::check_topic(&topic).map(|()| topic).into_iter().collect();
        }
        let own = routes::of_unit(&self.fixed.routes, index).filter(|it| {
            matches!(it.value.role, Role::State) && it.value.audience.devices.binary_search(device).is_ok()
        });
        own.map(|route| route.filter.clone()).collect()
    }

    /// The topics of Zigbee2MQTT's device list and group list, which [`learn`](Self::learn) reads.
    pub fn inventory_topics(&self) -> &[String; 2] {
        &self.network.inventory_topics
    }

    /// Takes in a message on one of the [inventory topics](Self::inventory_topics), and ignores any other.
    /// Only the bridge's own messages may be passed here.
    ///
    /// After an error, names may have moved unseen: only IEEE addresses resolve, or no groups do,
    /// until a list can be read again.
    pub fn learn(&mut self, topic: &str, payload: &[u8]) -> Result<(), Problem> {
        let [devices, groups] = self.inventory_topics();
        if topic != devices && topic != groups {
            return Ok(());
        }
        let mut inventory = self.network.inventory.clone();
        let outcome = if topic == devices { inventory.read_devices(payload) } else { inventory.read_groups(payload) };
        self.network = Arc::new(Network::new(&self.fixed, inventory));
        outcome.map_err(|cause| Problem::new(topic, cause))
    }

    /// Takes over what the directory that this one replaces had learnt.
    pub fn inherit(&mut self, earlier: &Self) {
        if self.inventory_topics() == earlier.inventory_topics() {
            self.network = Arc::new(Network::new(&self.fixed, earlier.network.inventory.clone()));
        }
    }

    /// The IEEE addresses first seen for devices whose bindings have none. Store each as the option
    /// `ieee`, or a rename could move a permission across a restart.
    pub fn pins(&self) -> Pins {
        let (units, mut pins, mut taken) = (&self.fixed.units, Pins::default(), BTreeSet::new());
        for (_, unit) in units.of(Dialect::Zigbee2mqtt).filter(|(_, unit)| zigbee::pin(unit).is_none()) {
            match self.network.inventory.first_seen(unit) {
                Some(ieee) if zigbee::is_ieee(ieee) && !units.is_pinned(ieee) && taken.insert(ieee) => {
                    pins.addresses.extend(unit.devices().map(|device| (device, ieee.to_owned())));
                }
                Some(_) => pins.unfit.extend(unit.devices()),
                None => {}
            }
        }
        pins
    }

    fn find(&self, topic: &str) -> Found<'_> {
        let route = self.fixed.routes.best(topic);
        match route.map(|route| (&route.role, &*route.audience)) {
            Some((Role::State, audience)) => Found::State(audience),
            Some((Role::Command(hearers), audience)) => match self.fallback(topic) {
                Some((hearers, audience)) => Found::Command(hearers, audience),
                None => Found::Command(hearers, audience),
            },
            // The bridge also listens under the discovery prefix, and finds its requests anywhere in a topic.
            None if !zigbee::holds_request(topic) => Found::Unknown,
            Some((Role::Zigbee, _)) | None => match self.network.find(topic) {
                (Some(request), audience) => Found::Zigbee(request, audience),
                (None, audience) => Found::State(audience),
            },
        }
    }

    fn fallback(&self, topic: &str) -> Option<&(Hearers, Audience)> {
        let unclaimed = |route: &Route| matches!(&route.role, Role::Command(hearers) if hearers.units.is_empty());
        let applies = tasmota::is_fallback(&self.fixed.settings.tasmota, topic);
        (applies && self.fixed.routes.best(topic).is_some_and(unclaimed)).then_some(&self.fixed.fallback)
    }
}
