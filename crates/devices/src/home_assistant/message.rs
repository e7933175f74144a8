//! What Home Assistant sends. Its large parts stay text, since a tree of JSON can take eighty times the memory.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

#[derive(Deserialize)]
pub(super) struct Message {
    #[serde(default, rename = "type")]
    pub(super) kind: String,
    pub(super) id: Option<u64>,
    #[serde(default)]
    success: bool,
    result: Option<Box<RawValue>>,
    error: Option<Error>,
    event: Option<Box<RawValue>>,
}

#[derive(Deserialize)]
struct Error {
    message: Option<String>,
}

impl Message {
    /// The answer to a command, or why there is none.
    pub(super) fn result(self) -> Result<Box<RawValue>, String> {
        if self.success {
            return Ok(self.result.unwrap_or_default());
        }
        Err(format!("{:.200}", self.error.and_then(|error| error.message).as_deref().unwrap_or("it gave no cause")))
    }

    /// The entity whose state has changed, and its new state.
    pub(super) fn change(&self) -> Option<(String, &RawValue)> {
        let data = member(self.event.as_deref()?, "data")?;
        Some((serde_json::from_str(member(data, "entity_id")?.get()).ok()?, member(data, "new_state")?))
    }
}

/// The text at the end of a path of keys.
pub(super) fn text_at(json: &RawValue, path: &[&str]) -> Option<String> {
    serde_json::from_str(path.iter().try_fold(json, |json, key| member(json, key))?.get()).ok()
}

fn member<'a>(json: &'a RawValue, key: &str) -> Option<&'a RawValue> {
    serde_json::from_str::<BTreeMap<String, _>>(json.get()).ok()?.remove(key)
}
