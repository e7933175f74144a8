//! The registry, read as people and devices.

use std::collections::BTreeSet;
use std::sync::Arc;

use hearthgate_contracts::certificates::holders::{self, Holder};
use hearthgate_contracts::certificates::{self, Token};
use hearthgate_contracts::{devices, entities, passes};
use hearthgate_identity::Proof;
use hearthgate_policy::{Entity, Pass};
use hearthgate_store::{Mark, Reader};
use hearthgate_types::{Binding, DeviceId, DeviceKind, EntityId, Json, RecordIndex};
use jiff::Timestamp;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use smol_str::SmolStr;

use crate::{HomeError, Snapshot};

/// Everyone and everything that is registered, after one change.
pub struct Roster {
    pub(super) state: RecordIndex,
    mark: Option<Mark>,
    /// By room, and then by name. Those in no room come last.
    pub devices: Arc<[Device]>,
    /// The rooms that hold a device.
    pub rooms: BTreeSet<SmolStr>,
    /// By name.
    pub people: Arc<[Person]>,
    /// Ended ones too.
    pub passes: Arc<[Pass]>,
    /// Expired ones too.
    pub tokens: Vec<Token>,
    /// Whoever holds a certificate.
    pub holders: Vec<Holder>,
    pub(super) visible: Mutex<FxHashMap<(EntityId, Proof), Visible>>,
}

/// A minute, and for each of [`Roster::devices`] whether someone was offered it then, if that was asked.
pub(super) type Visible = (i64, Vec<Option<bool>>);

/// A registered device.
#[derive(Clone, Debug)]
pub struct Device {
    /// Its name.
    pub name: DeviceId,
    /// What it is.
    pub kind: DeviceKind,
    /// Where it is.
    pub room: Option<SmolStr>,
    /// Its class, from `low` to `critical`.
    pub criticality: SmolStr,
    /// Its rated power in watts.
    pub rated_w: Option<i64>,
    /// Its address.
    pub binding: Option<Binding>,
}

/// A registered user: a person, a company or a program.
#[derive(Clone, Debug)]
pub struct Person {
    /// Their name.
    pub user: EntityId,
    /// What they are to the home.
    pub role: Option<SmolStr>,
    /// When their access ends.
    pub until: Option<Timestamp>,
    /// Whether they are shut out for now.
    pub suspended: bool,
}

impl Roster {
    /// The device of this name.
    pub fn device(&self, name: &str) -> Option<&Device> {
        self.devices.iter().find(|device| device.name.0 == name)
    }

    /// The user of this name.
    pub fn person(&self, name: &str) -> Option<&Person> {
        self.people.iter().find(|person| person.user.id == name)
    }

    /// Keeps from `old` the lists that have not changed.
    pub(super) fn load(reader: &Reader, snapshot: &Snapshot, old: Option<&Self>) -> Result<Self, HomeError> {
        let state = reader.state_at(snapshot.state);
        let delta = reader.delta(old.and_then(|old| old.mark), snapshot.mark)?;
        let unchanged = |prefix: &str| old.filter(|_| !delta.touches(prefix));
        let of_kind = |kind: &str| unchanged(&entities::key(&EntityId::new(kind, "")));
        let (devices, rooms) = match of_kind(EntityId::DEVICE).and(unchanged(devices::PREFIX)) {
            Some(old) => (old.devices.clone(), old.rooms.clone()),
            None => {
                let devices = entities::all(&state, Some(EntityId::DEVICE))?;
                let mut devices: Vec<_> = devices.iter().map(|entity| Device::new(entity, snapshot)).collect();
                devices.sort_by_cached_key(|it| (it.room.is_none(), it.room.clone(), it.name.0.to_lowercase()));
                let rooms: BTreeSet<_> = devices.iter().filter_map(|device| device.room.clone()).collect();
                (devices.into(), rooms)
            }
        };
        let people = match of_kind(EntityId::USER) {
            Some(old) => old.people.clone(),
            None => {
                let mut people: Vec<_> = entities::all(&state, Some(EntityId::USER))?.iter().map(Person::new).collect();
                people.sort_by_cached_key(|person| person.user.id.to_lowercase());
                people.into()
            }
        };
        let passes = match unchanged(passes::PREFIX) {
            Some(old) => old.passes.clone(),
            None => passes::all(&state)?.into(),
        };
        Ok(Self {
            state: snapshot.state,
            mark: snapshot.mark,
            devices,
            rooms,
            people,
            passes,
            tokens: certificates::tokens(&state)?,
            holders: holders::all(&state)?,
            visible: Mutex::default(),
        })
    }
}

impl Device {
    /// Whether its name or its room holds these words, which are in lower case.
    pub fn matches(&self, words: &str) -> bool {
        let holds = |text: &SmolStr| match text.is_ascii() && !words.is_empty() {
            true => text.as_bytes().windows(words.len()).any(|part| part.eq_ignore_ascii_case(words.as_bytes())),
            false => words.is_empty() || text.to_lowercase().contains(words),
        };
        holds(&self.name.0) || self.room.as_ref().is_some_and(holds)
    }

    fn new(entity: &Entity, snapshot: &Snapshot) -> Self {
        let (name, text) = (DeviceId(entity.uid.id.clone()), |key| entity.attrs.get(key).and_then(Json::as_str));
        let binding = snapshot.bindings().get(&name).cloned();
        let kind = text("kind").and_then(|kind| kind.parse().ok()).or(binding.as_ref().map(|binding| binding.kind));
        let kind = kind.unwrap_or(DeviceKind::Other);
        Self {
            room: group(entity, EntityId::ROOM),
            criticality: text("criticality").unwrap_or(kind.criticality()).into(),
            rated_w: entity.attrs.get("ratedW").and_then(Json::as_f64).map(|watts| watts as i64),
            name,
            kind,
            binding,
        }
    }
}

impl Person {
    pub(super) fn new(entity: &Entity) -> Self {
        Self {
            user: entity.uid.clone(),
            role: group(entity, EntityId::ROLE),
            until: entity.attrs.get("until").and_then(|until| until.as_str()?.parse().ok()),
            suspended: entity.attrs.get("suspended") == Some(&Json::Bool(true)),
        }
    }
}

fn group(entity: &Entity, kind: &str) -> Option<SmolStr> {
    entity.parents.iter().find(|group| group.kind == kind).map(|group| group.id.clone())
}
