//! The key-value state that a host keeps for the contracts. Values are JSON.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// The state before a transaction.
pub trait State {
    /// The value of a key.
    fn get(&self, key: &str) -> Result<Option<Vec<u8>>, StateError>;

    /// The keys that start with `prefix`, in order, with their values.
    fn scan(&self, prefix: &str) -> Result<Vec<(String, Vec<u8>)>, StateError>;
}

/// The host cannot read its state.
#[derive(Debug, thiserror::Error)]
#[error("the ledger's state cannot be read: {0}")]
pub struct StateError(pub String);

/// New values by key. `None` removes the key.
#[derive(Debug, Default)]
pub struct Writes(pub BTreeMap<String, Option<Vec<u8>>>);

/// A state in memory.
pub type Rows = BTreeMap<String, Vec<u8>>;

/// The part of a state whose keys start with a prefix, as if they did not.
pub struct Under<'a>(pub &'a dyn State, pub &'a str);

impl State for Rows {
    fn get(&self, key: &str) -> Result<Option<Vec<u8>>, StateError> {
        Ok(BTreeMap::get(self, key).cloned())
    }

    fn scan(&self, prefix: &str) -> Result<Vec<(String, Vec<u8>)>, StateError> {
        let rows = self.range(prefix.to_owned()..).take_while(|(key, _)| key.starts_with(prefix));
        Ok(rows.map(|(key, value)| (key.clone(), value.clone())).collect())
    }
}

impl State for Under<'_> {
    fn get(&self, key: &str) -> Result<Option<Vec<u8>>, StateError> {
        self.0.get(&format!("{}{key}", self.1))
    }

    fn scan(&self, prefix: &str) -> Result<Vec<(String, Vec<u8>)>, StateError> {
        let rows = self.0.scan(&format!("{}{prefix}", self.1))?.into_iter();
        Ok(rows.map(|(key, value)| (key[self.1.len()..].to_owned(), value)).collect())
    }
}

impl Writes {
    /// Makes them in a state in memory.
    pub fn apply(self, rows: &mut Rows) {
        for (key, value) in self.0 {
            match value {
                Some(value) => rows.insert(key, value),
                None => rows.remove(&key),
            };
        }
    }

    pub(crate) fn put(&mut self, key: String, value: &impl Serialize) -> Result<(), StateError> {
        let bytes = encode(&key, value)?;
        self.0.insert(key, Some(bytes));
        Ok(())
    }

    pub(crate) fn remove(&mut self, key: String) {
        self.0.insert(key, None);
    }
}

pub(crate) fn read<T: DeserializeOwned>(state: &dyn State, key: &str) -> Result<Option<T>, StateError> {
    state.get(key)?.map(|bytes| decode(key, &bytes)).transpose()
}

/// The values under a prefix, each with the rest of its key.
pub(crate) fn list<T: DeserializeOwned>(state: &dyn State, prefix: &str) -> Result<Vec<(String, T)>, StateError> {
    let rows = state.scan(prefix)?.into_iter();
    rows.map(|(key, bytes)| Ok((key[prefix.len()..].to_owned(), decode(&key, &bytes)?))).collect()
}

pub(crate) fn encode(what: &str, value: &impl Serialize) -> Result<Vec<u8>, StateError> {
    serde_json::to_vec(value).map_err(|error| StateError(format!("{what}: {error}")))
}

pub(crate) fn decode<T: DeserializeOwned>(key: &str, bytes: &[u8]) -> Result<T, StateError> {
    serde_json::from_slice(bytes).map_err(|error| StateError(format!("{key}: {error}")))
}
