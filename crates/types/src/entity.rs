//! The name of a person, a device or anything else that a policy can mention.

use std::fmt;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

/// The Cedar entity `kind::"id"`, which AuthZEN writes as `{type, id}`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct EntityId {
    /// The entity type, such as `User`.
    #[serde(rename = "type")]
    pub kind: SmolStr,
    /// The name within that type.
    pub id: SmolStr,
}

impl EntityId {
    /// The type of people and programs that ask.
    pub const USER: &str = "User";
    /// The type of devices.
    pub const DEVICE: &str = "Device";
    /// The type of the groups that say what a user is to the home.
    pub const ROLE: &str = "Role";
    /// The type of the groups that say where a device is.
    pub const ROOM: &str = "Room";

    /// `kind::"id"`.
    pub fn new(kind: impl Into<SmolStr>, id: impl Into<SmolStr>) -> Self {
        Self { kind: kind.into(), id: id.into() }
    }

    /// `User::"name"`.
    pub fn user(name: impl Into<SmolStr>) -> Self {
        Self::new(Self::USER, name)
    }

    /// Reads `Type::"id"`, or `Type::id` as a shell leaves it. Anything else is an id of type `default`.
    pub fn from_typed(text: &str, default: &str) -> Self {
        let quoted = text.strip_suffix('"').and_then(|rest| rest.split_once("::\""));
        let (kind, id) = quoted.or_else(|| text.rsplit_once("::")).unwrap_or((default, text));
        Self::new(kind, id)
    }
}

impl fmt::Display for EntityId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}::{:?}", self.kind.escape_debug(), self.id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_read_with_or_without_quotes_and_type() {
        for text in ["kid", "User::kid", r#"User::"kid""#] {
            assert_eq!(EntityId::from_typed(text, "User"), EntityId::user("kid"));
        }
        assert_eq!(EntityId::from_typed(r#"App::Door::"a::b""#, "User"), EntityId::new("App::Door", "a::b"));
    }
}
