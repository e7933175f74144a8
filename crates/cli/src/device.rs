//! `hearthgate device`.

use std::collections::BTreeMap;

use anyhow::anyhow;
use hearthgate_contracts::Change;
use hearthgate_contracts::devices::{self, NewDevice};
use hearthgate_contracts::entities::{self, Edit};
use hearthgate_gateway::Home;
use hearthgate_types::{Binding, DeviceId, DeviceKind, Dialect, EntityId};
use serde_json::json;

use crate::discover::Discover;
use crate::entity::{self, Details, Removals};
use crate::output::{self, Out};
use crate::place::Place;

const KINDS: &str = "meter, hvac, inverter, battery, controller, charger, lock, light, plug, cover, sensor or other";

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Add a device
    Add {
        name: String,
        #[arg(long, help = KINDS)]
        kind: DeviceKind,
        #[command(flatten)]
        options: Options,
        #[command(flatten)]
        address: Address,
    },
    /// Propose the devices that Zigbee2MQTT, MQTT discovery and Home Assistant announce
    Discover(Discover),
    /// Change a device
    Set {
        name: String,
        #[arg(long, help = KINDS)]
        kind: Option<DeviceKind>,
        #[command(flatten)]
        options: Options,
        #[command(flatten)]
        address: Address,
        #[command(flatten)]
        removals: Removals,
    },
    /// List the devices
    List,
    /// Print one device
    Show { name: String },
    /// Remove a device
    Remove { name: String },
}

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Its rated power in watts. The starter rules refuse power orders to a device without one
    #[arg(long, value_name = "WATTS")]
    rated_w: Option<u32>,
    /// [default: by its kind]
    #[arg(long, value_parser = ["low", "moderate", "high", "veryHigh", "critical"])]
    criticality: Option<String>,
    /// The room that it is in
    #[arg(long)]
    room: Option<String>,
    #[command(flatten)]
    details: Details,
}

#[derive(clap::Args)]
pub(crate) struct Address {
    /// zigbee2mqtt, tasmota, shelly1, shelly2, evcc, esphome, mapping or homeassistant
    #[arg(long)]
    dialect: Option<Dialect>,
    /// Its name in that dialect: Tasmota's Topic, Zigbee2MQTT's friendly name, Home Assistant's entity id
    #[arg(long)]
    topic: Option<String>,
    /// The MQTT user that publishes its state, if that is not its own name or its bridge's
    #[arg(long, value_name = "USER")]
    login: Option<String>,
    /// A setting particular to the dialect. An empty value removes it
    #[arg(long = "option", value_name = "KEY=VALUE")]
    dialect_options: Vec<String>,
}

impl Command {
    pub(crate) fn run(self, place: &Place, out: &mut Out) -> anyhow::Result<()> {
        let mut home = place.open()?;
        let state = home.reader().state()?;
        let change = match self {
            Self::Add { name, kind, options, address } => {
                let (name, binding) = (DeviceId::from(name.as_str()), address.apply(None, Some(kind))?);
                let Edit { attrs, join, .. } = options.edit(&name, Removals::default());
                Change::AddDevices(vec![NewDevice { name, kind, binding, attrs, parents: join }])
            }
            Self::Set { name, kind, options, address, removals } => {
                let name = DeviceId::from(name.as_str());
                let (known, mut edit) = (entities::require(&state, &name.entity())?, options.edit(&name, removals));
                if let Some(kind) = kind {
                    devices::set_kind(&known, &mut edit, kind);
                }
                let old = devices::binding(&state, &name)?;
                let known_kind = || known.attrs.get("kind")?.as_str()?.parse().ok();
                let kind = kind.or(old.as_ref().map(|binding| binding.kind)).or_else(known_kind);
                match address.apply(old, kind)? {
                    Some(binding) => Change::EditDevice(edit, binding),
                    None => Change::Edit(edit),
                }
            }
            Self::Discover(discover) => return discover.run(place, home, out),
            Self::List => return list(&home, out),
            Self::Show { name } => {
                let name = DeviceId::from(name.as_str());
                let mut shown = json!(entities::require(&state, &name.entity())?);
                shown["address"] = json!(devices::binding(&state, &name)?);
                return output::json(out, &shown);
            }
            Self::Remove { name } => {
                return entity::remove(place, &mut home, EntityId::new(EntityId::DEVICE, name), out);
            }
        };
        place.commit(&mut home, change, out)
    }
}

impl Options {
    fn edit(self, name: &DeviceId, removals: Removals) -> Edit {
        let mut edit = self.details.edit(name.entity(), removals);
        self.room.inspect(|room| edit.move_to(EntityId::ROOM, Some(room)));
        edit.attrs.extend(self.rated_w.map(|watts| ("ratedW".into(), i64::from(watts).into())));
        edit.attrs.extend(self.criticality.map(|class| ("criticality".into(), class.as_str().into())));
        edit
    }
}

impl Address {
    /// The old address with these options put over it, if there is either.
    fn apply(self, old: Option<Binding>, kind: Option<DeviceKind>) -> anyhow::Result<Option<Binding>> {
        if old.is_none()
            && self.dialect.is_none()
            && self.topic.is_none()
            && self.login.is_none()
            && self.dialect_options.is_empty()
        {
            return Ok(None);
        }
        let (dialect, topic, login, mut options) = match old {
            Some(old) => (Some(old.dialect), Some(old.topic), old.login, old.options),
            None => (None, None, None, BTreeMap::new()),
        };
        for option in self.dialect_options {
            let (key, value) =
                option.split_once('=').ok_or_else(|| anyhow!("--option: write {option:?} as KEY=VALUE"))?;
            options.insert(key.into(), value.into());
        }
        options.retain(|_, value| !value.is_empty());
        let needs = |option| anyhow!("a device's address needs {option}");
        Ok(Some(Binding {
            dialect: self.dialect.or(dialect).ok_or_else(|| needs("--dialect"))?,
            topic: self.topic.or(topic).ok_or_else(|| needs("--topic"))?,
            kind: kind.ok_or_else(|| needs("--kind"))?,
            login: self.login.or(login),
            options,
        }))
    }
}

fn list(home: &Home, out: &mut Out) -> anyhow::Result<()> {
    let state = home.reader().state()?;
    let bindings: BTreeMap<_, _> = devices::bindings(&state)?.into_iter().collect();
    let rows = entities::all(&state, Some(EntityId::DEVICE))?.into_iter().map(|device| {
        let address = bindings.get(&DeviceId(device.uid.id.clone())).map(|it| format!("{} {}", it.dialect, it.topic));
        [
            device.uid.id.into(),
            address.unwrap_or_default(),
            entity::groups(&device.parents),
            entity::attributes(&device.attrs),
        ]
    });
    Ok(output::table(out, ["name", "address", "in", "attributes"], rows)?)
}
