//! What is kept of Home Assistant's entities.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

const ENTITIES: usize = 100_000;
/// An attribute that is longer, or is nested, counts as an empty list, so that a group is still known for one.
const ATTRIBUTE_BYTES: usize = 128 * 1024;

/// Attributes that a reader sees and the log keeps. Others hold codes, tokens, positions and who was there.
const SHOWN: [&str; 14] = [
    "brightness",
    "color_temp_kelvin",
    "current_humidity",
    "current_position",
    "current_temperature",
    "current_tilt_position",
    "hvac_action",
    "percentage",
    "preset_mode",
    "rgb_color",
    "target_temp_high",
    "target_temp_low",
    "temperature",
    "unit_of_measurement",
];

/// Attributes that say what an entity is and can do.
const NEEDED: [&str; 13] = [
    "device_class",
    "hvac_modes",
    "max",
    "max_temp",
    "min",
    "min_temp",
    "operation_list",
    "options",
    "preset_modes",
    "step",
    "supported_color_modes",
    "supported_features",
    "temperature_unit",
];

/// Attributes that list a group's members.
const MEMBERS: [&str; 2] = ["entity_id", "group_entities"];
/// Attributes that mark a group, whether or not its members are listed.
const GROUP_MARKS: [&str; 2] = ["is_hue_group", "is_deconz_group"];

/// Home Assistant's entities at one moment.
#[derive(Clone, Debug, Default)]
pub struct Entities {
    pub(super) all: BTreeMap<String, Entity>,
    /// Whether temperatures are in Fahrenheit, where an entity does not say.
    pub(super) fahrenheit: bool,
    /// Attributes that facts come from.
    fields: Vec<String>,
}

/// An entity as it is sent. Most of its attributes are never parsed.
#[derive(Deserialize)]
struct Sent<'a> {
    entity_id: String,
    state: String,
    #[serde(default, borrow)]
    attributes: BTreeMap<String, &'a RawValue>,
}

#[derive(Clone, Debug)]
pub(super) struct Entity {
    pub(super) id: String,
    state: String,
    attributes: Map<String, Value>,
    /// The integration that provides it, if the registry was read.
    pub(super) platform: Option<String>,
    /// Whether the registry calls it a setting or a diagnostic.
    pub(super) auxiliary: bool,
}

/// What a reader may see of an entity.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Reading {
    /// Its state, which may be `unknown` or `unavailable`.
    pub state: String,
    /// Those of its attributes that are known to be harmless.
    #[serde(flatten)]
    pub attributes: Map<String, Value>,
}

impl Entities {
    pub(super) fn new(fahrenheit: bool, fields: Vec<String>) -> Self {
        Self { all: BTreeMap::new(), fahrenheit, fields }
    }

    /// Takes in a list of states, as `/api/states` gives it.
    pub fn read(&mut self, states: &str) -> Result<(), String> {
        let states: Vec<&RawValue> = serde_json::from_str(states).map_err(|_| "the states are not a list")?;
        if states.len() > ENTITIES {
            return Err(format!("there are more than {ENTITIES} entities"));
        }
        for (at, state) in states.into_iter().enumerate() {
            self.insert(serde_json::from_str(state.get()).map_err(|error| format!("state {}: {error} of it", at + 1))?);
        }
        Ok(())
    }

    /// Takes in a new state. An entity without one is gone.
    pub(super) fn update(&mut self, id: &str, state: &str) -> Option<&Entity> {
        self.all.remove(id);
        self.insert(serde_json::from_str(state).ok().filter(|_| self.all.len() < ENTITIES)?);
        self.all.get(id)
    }

    /// Takes in the entity registry, in the short form that the front end reads.
    pub(super) fn annotate(&mut self, registry: &str) {
        #[derive(Default, Deserialize)]
        struct Registry {
            entities: Vec<Entry>,
        }
        #[derive(Deserialize)]
        struct Entry {
            ei: String,
            pl: Option<String>,
            ec: Option<IgnoredAny>,
        }
        for entry in serde_json::from_str::<Registry>(registry).unwrap_or_default().entities {
            if let Some(entity) = self.all.get_mut(&entry.ei) {
                (entity.platform, entity.auxiliary) = (entry.pl, entry.ec.is_some());
            }
        }
    }

    pub(super) fn require(&self, id: &str) -> Result<&Entity, String> {
        self.all.get(id).ok_or_else(|| format!("Home Assistant has no entity {id:.100}"))
    }

    fn insert(&mut self, Sent { entity_id: id, state, attributes }: Sent<'_>) {
        let known = || SHOWN.iter().chain(&NEEDED).chain(&MEMBERS).chain(&GROUP_MARKS);
        let wanted = attributes.into_iter().filter(|(key, _)| known().any(|it| it == key) || self.fields.contains(key));
        let is_plain = |value: &Value| !(value.is_array() || value.is_object());
        let is_flat = |value: &Value| value.as_array().map_or(is_plain(value), |items| items.iter().all(is_plain));
        let parsed = wanted.map(|(key, text)| {
            let value = Some(text.get()).filter(|text| text.len() <= ATTRIBUTE_BYTES).map(serde_json::from_str);
            (key, value.and_then(Result::ok).filter(is_flat).unwrap_or(Value::Array(Vec::new())))
        });
        let attributes = parsed.filter(|(_, value)| !value.is_null()).collect();
        self.all.insert(id.clone(), Entity { id, state, attributes, platform: None, auxiliary: false });
    }
}

impl Entity {
    pub(super) fn domain(&self) -> &str {
        self.id.split_once('.').map_or("", |(domain, _)| domain)
    }

    pub(super) fn is_available(&self) -> bool {
        self.state != "unavailable"
    }

    /// What such a lock says next is the command's result, and may be that it jammed.
    pub(super) fn is_lock_in_motion(&self) -> bool {
        self.domain() == "lock" && ["locking", "unlocking", "opening"].contains(&self.state.as_str())
    }

    pub(super) fn reading(&self) -> Reading {
        let shown = self.attributes.iter().filter(|(key, _)| SHOWN.contains(&key.as_str()));
        Reading {
            state: self.state.clone(),
            attributes: shown.map(|(key, value)| (key.clone(), value.clone())).collect(),
        }
    }

    /// The text of a fact: the state, or one attribute.
    pub(super) fn fact(&self, attribute: Option<&str>) -> Option<String> {
        match attribute {
            _ if !self.is_available() => None,
            Some(attribute) => self.attributes.get(attribute).map(Value::to_string),
            None => Some(self.state.clone()),
        }
    }

    /// Its members, if it is a group. The list is empty if the group does not name them.
    pub(super) fn members(&self) -> Option<Vec<&str>> {
        let lists = MEMBERS.iter().any(|key| self.attributes.get(*key).is_some_and(Value::is_array));
        let marked = GROUP_MARKS.iter().any(|key| self.attributes.get(*key) == Some(&Value::Bool(true)));
        (lists || marked).then(|| MEMBERS.iter().flat_map(|key| self.words(key)).collect())
    }

    pub(super) fn text(&self, key: &str) -> Option<&str> {
        self.attributes.get(key)?.as_str()
    }

    pub(super) fn number(&self, key: &str) -> Option<f64> {
        self.attributes.get(key)?.as_f64()
    }

    pub(super) fn words(&self, key: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.attributes.get(key).and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str)
    }

    /// Whether it has a bit of its domain's `supported_features`.
    pub(super) fn supports(&self, feature: u64) -> bool {
        self.attributes.get("supported_features").and_then(Value::as_u64).is_some_and(|bits| bits & feature != 0)
    }

    /// The watts in one of its units, if that is a unit of power.
    pub(super) fn watts_per_unit(&self) -> Option<f64> {
        match self.text("unit_of_measurement")? {
            "W" => Some(1.0),
            "kW" => Some(1e3),
            "MW" => Some(1e6),
            _ => None,
        }
    }
}
