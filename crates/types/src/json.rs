//! JSON as the gateway accepts it: bounded in depth and size, with no key given twice.
//!
//! Parsers disagree on which of two equal keys wins, so a device could act on a
//! value that the policy never saw.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use smol_str::SmolStr;

use crate::limits::{FILE_CONTAINERS, JSON_CONTAINERS, JSON_DEPTH};
use crate::quoted;

/// A JSON object, sorted by key.
pub type Object = BTreeMap<SmolStr, Json>;

/// A JSON value.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Json {
    /// `null`.
    #[default]
    Null,
    /// `true` or `false`.
    Bool(bool),
    /// A number written without a fraction that fits 64 signed bits.
    Int(i64),
    /// Any other number.
    Float(f64),
    /// A string.
    Text(SmolStr),
    /// An array.
    List(Vec<Json>),
    /// An object.
    Object(Object),
}

impl Json {
    /// Parses one value. The error gives the line and column.
    pub fn parse(bytes: &[u8]) -> Result<Self, serde_json::Error> {
        serde_json::from_slice(bytes)
    }

    /// Parses a whole file of the owner's, which is bounded by its size and may hold many more arrays and objects.
    pub fn parse_file(bytes: &[u8]) -> Result<Self, serde_json::Error> {
        let mut deserializer = serde_json::Deserializer::from_slice(bytes);
        let json = Depth { level: 0, met: &Cell::new(0), most: FILE_CONTAINERS }.deserialize(&mut deserializer)?;
        deserializer.end().map(|()| json)
    }

    /// Parses a value that stands this deep in another.
    pub(crate) fn at_level<'de, D: Deserializer<'de>>(level: usize, deserializer: D) -> Result<Self, D::Error> {
        Depth { level, met: &Cell::new(level), most: JSON_CONTAINERS }.deserialize(deserializer)
    }

    /// How many of it and of the values within it are `wanted`.
    pub fn count(&self, wanted: fn(&Self) -> bool) -> usize {
        let within = match self {
            Self::List(items) => items.iter().map(|item| item.count(wanted)).sum(),
            Self::Object(members) => members.values().map(|member| member.count(wanted)).sum(),
            _ => 0,
        };
        usize::from(wanted(self)) + within
    }

    /// Whether it is an array or an object.
    pub fn is_container(&self) -> bool {
        matches!(self, Self::List(_) | Self::Object(_))
    }

    /// A value as typed on a command line: JSON if it is JSON, otherwise text.
    pub fn from_typed(text: &str) -> Self {
        Self::parse(text.as_bytes()).unwrap_or_else(|_| text.into())
    }

    /// The member `key`, if this is an object that has it.
    pub fn get(&self, key: &str) -> Option<&Self> {
        match self {
            Self::Object(members) => members.get(key),
            _ => None,
        }
    }

    /// The text, if this is a string.
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The number, if this is one.
    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::Int(number) => Some(number as f64),
            Self::Float(number) => Some(number),
            _ => None,
        }
    }

    /// What sort of value this is, for error messages.
    pub fn sort(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "a boolean",
            Self::Int(_) | Self::Float(_) => "a number",
            Self::Text(_) => "a string",
            Self::List(_) => "an array",
            Self::Object(_) => "an object",
        }
    }
}

impl From<&str> for Json {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<i64> for Json {
    fn from(number: i64) -> Self {
        Self::Int(number)
    }
}

impl From<bool> for Json {
    fn from(value: bool) -> Self {
        Self::Bool(value)
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::at_level(0, deserializer)
    }
}

#[derive(Clone, Copy)]
struct Depth<'a> {
    level: usize,
    /// The arrays and objects so far, and how many there may be.
    met: &'a Cell<usize>,
    most: usize,
}

impl Depth<'_> {
    fn deeper<E: de::Error>(self) -> Result<Self, E> {
        if self.level == JSON_DEPTH {
            return Err(E::custom(format_args!("nested more than {JSON_DEPTH} levels deep")));
        }
        if self.met.replace(self.met.get() + 1) == self.most {
            return Err(E::custom(format_args!("more than {} arrays and objects", self.most)));
        }
        Ok(Self { level: self.level + 1, ..self })
    }
}

impl<'de> DeserializeSeed<'de> for Depth<'_> {
    type Value = Json;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Json, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Depth<'_> {
    type Value = Json;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Json, E> {
        Ok(Json::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Json, E> {
        Ok(Json::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Json, E> {
        Ok(Json::Int(value))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Json, E> {
        Ok(i64::try_from(value).map_or(Json::Float(value as f64), Json::Int))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Json, E> {
        Ok(Json::Float(value))
    }

    fn visit_str<E>(self, value: &str) -> Result<Json, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Json, A::Error> {
        let inner = self.deeper()?;
        let mut items = Vec::new();
        while let Some(item) = seq.next_element_seed(inner)? {
            items.push(item);
        }
        Ok(Json::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Json, A::Error> {
        let inner = self.deeper()?;
        let mut members = Object::new();
        while let Some(key) = map.next_key::<SmolStr>()? {
            if members.insert(key.clone(), map.next_value_seed(inner)?).is_some() {
                return Err(de::Error::custom(format_args!("the key {} is given twice", quoted(&key))));
            }
        }
        Ok(Json::Object(members))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn key_given_twice_is_refused_however_it_is_escaped() {
        let error = Json::parse(br#"{"state":"LOCK","st\u0061te":"UNLOCK"}"#).unwrap_err();
        assert!(error.to_string().starts_with(r#"the key "state" is given twice"#), "{error}");
    }

    #[test]
    fn nesting_is_bounded() {
        let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
        assert!(Json::parse(nested(JSON_DEPTH).as_bytes()).is_ok());
        let error = Json::parse(nested(JSON_DEPTH + 1).as_bytes()).unwrap_err();
        assert!(error.to_string().contains("32 levels"), "{error}");
    }

    #[test]
    fn arrays_and_objects_are_bounded_in_number() {
        let parse = |inner: usize| Json::parse(format!("[{}0]", "{},".repeat(inner)).as_bytes());
        assert_eq!(parse(JSON_CONTAINERS - 1).unwrap().count(Json::is_container), JSON_CONTAINERS);
        assert!(parse(JSON_CONTAINERS).unwrap_err().to_string().starts_with("more than 32768 arrays and objects"));
        assert!(Json::parse_file(format!("[{}0]", "{},".repeat(JSON_CONTAINERS)).as_bytes()).is_ok());
    }

    fn any_json() -> impl Strategy<Value = Json> {
        let leaf = prop_oneof![
            Just(Json::Null),
            any::<bool>().prop_map(Json::Bool),
            any::<i64>().prop_map(Json::Int),
            prop::num::f64::NORMAL.prop_map(Json::Float),
            ".*".prop_map(|text| Json::from(text.as_str())),
        ];
        leaf.prop_recursive(4, 32, 4, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Json::List),
                prop::collection::btree_map(".*".prop_map(SmolStr::new), inner, 0..4).prop_map(Json::Object),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        // A record is replayed from its text, so the text must give the same values.
        #[test]
        fn written_value_reads_back_the_same(value in any_json()) {
            prop_assert_eq!(Json::parse(value.to_string().as_bytes()).unwrap(), value);
        }
    }
}
