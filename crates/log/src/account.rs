//! What the log says of sign-ins, sessions and accounts. It holds no secret.

use std::net::IpAddr;

use hearthgate_types::EntityId;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

/// One step of a sign-in, or one change to an account.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AccountEvent {
    /// What happened, such as `signedIn` or `failed`.
    pub event: SmolStr,
    /// The user, unless the name that was typed has no account.
    pub about: Vec<EntityId>,
    /// More about it, in words.
    pub detail: String,
    /// Where it came from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<IpAddr>,
    /// The factors proved so far.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub factors: Vec<SmolStr>,
    /// What was unusual about it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reasons: Vec<String>,
}

impl AccountEvent {
    /// An event about one user.
    pub fn new(event: &str, user: &EntityId, detail: String) -> Self {
        Self { event: event.into(), about: vec![user.clone()], detail, ..Self::default() }
    }
}
