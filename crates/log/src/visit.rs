//! The entry of a presentation of private credentials.

use hearthgate_types::{EntityId, Json, Object};
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

/// A presentation that was accepted. The decisions that rest on it name it as their caller: `visit:INDEX`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Visit {
    /// The pseudonym, and then [`Visit::mark`].
    pub about: Vec<EntityId>,
    /// The disclosed attributes.
    pub attributes: Object,
    /// The names of the issuers that vouch for them.
    pub issuers: Vec<SmolStr>,
    /// The body that it signs, if that is a command's. Of any other, the evidence has only the digest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// The presentation, the request that it signs and the issuers' cards.
    pub evidence: Json,
}

impl Visit {
    /// What every visit is about, so that a search for visits opens few blocks that hold none.
    pub fn mark() -> EntityId {
        EntityId::new("Log", "visits")
    }

    /// The pseudonym.
    pub fn holder(&self) -> &str {
        self.about.first().map_or("", |holder| &holder.id)
    }

    /// What it proved and on whose word, in a few words.
    pub fn summary(&self) -> String {
        let shown = self.attributes.iter().map(|(name, value)| match value {
            Json::Bool(true) => name.to_string(),
            _ => format!("{name}={value}"),
        });
        format!("{}, vouched for by {}", shown.collect::<Vec<_>>().join(" and "), self.issuers.join(" and "))
    }
}
