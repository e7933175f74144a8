//! Picks entries by entity, outcome and time.

use hearthgate_types::{EntityId, Outcome};
use jiff::Timestamp;
use serde::Deserialize;
use sha2::{Digest, Sha256};
use smol_str::SmolStr;

use crate::LogError;

/// Sixteen bits that stand for an entity or an outcome.
///
/// Each block of entries is stored with its tags, so a search opens few blocks that hold no match.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tag(pub [u8; 2]);

impl Tag {
    pub(crate) fn entity(entity: &EntityId) -> Self {
        let digest = Sha256::new().chain_update(&*entity.kind).chain_update([0]).chain_update(&*entity.id).finalize();
        Self([digest[0], digest[1]])
    }

    pub(crate) fn outcome(outcome: Outcome) -> Self {
        Self([0, outcome.name().as_bytes()[0]])
    }
}

/// What an entry is found by. Reading only this is several times quicker than reading the entry.
#[derive(Debug, Deserialize)]
pub struct Heading {
    /// The entry's time.
    pub time: Timestamp,
    outcome: Option<Outcome>,
    request: Option<Parties>,
    #[serde(default)]
    about: Vec<EntityId>,
}

#[derive(Debug, Deserialize)]
struct Parties {
    subject: EntityId,
    action: Named,
    resource: EntityId,
}

#[derive(Debug, Deserialize)]
struct Named {
    name: SmolStr,
}

impl Heading {
    /// Reads it from an entry's bytes.
    pub fn parse(bytes: &[u8]) -> Result<Self, LogError> {
        serde_json::from_slice(bytes).map_err(|error| LogError::malformed("the entry", error))
    }

    /// Who asked for which action, if the entry is about a request.
    pub fn into_asked(self) -> Option<(EntityId, SmolStr)> {
        self.request.map(|parties| (parties.subject, parties.action.name))
    }

    /// The entry's tags.
    pub fn tags(&self) -> impl Iterator<Item = Tag> {
        self.entities().map(Tag::entity).chain(self.outcome.map(Tag::outcome))
    }

    fn entities(&self) -> impl Iterator<Item = &EntityId> {
        self.request.iter().flat_map(|parties| [&parties.subject, &parties.resource]).chain(&self.about)
    }
}

/// What an entry counts as in a chart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// A decided request.
    Decision(Outcome),
    /// A completed sign-in.
    SignIn,
}

impl Mark {
    /// Reads only the first bytes of an entry.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        let marks: [(&[u8], _); 4] = [
            (br#"decision","decision":true"#, Self::Decision(Outcome::Allow)),
            (br#"decision","decision":false,"outcome":"hold""#, Self::Decision(Outcome::Hold)),
            (br#"decision","decision":false"#, Self::Decision(Outcome::Deny)),
            (br#"account","event":"signedIn""#, Self::SignIn),
        ];
        let kind = bytes.strip_prefix(br#"{"v":1,"kind":""#)?;
        marks.into_iter().find(|(start, _)| kind.starts_with(start)).map(|(_, mark)| mark)
    }
}

/// Conditions that an entry must all meet. The default has none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filter {
    /// Entities that it must be about.
    pub about: Vec<EntityId>,
    /// How it must have ended.
    pub outcome: Option<Outcome>,
    /// Its earliest time.
    pub since: Option<Timestamp>,
    /// The time that it must be before.
    pub until: Option<Timestamp>,
}

impl Filter {
    /// The tags that every match has.
    pub fn tags(&self) -> Vec<Tag> {
        self.about.iter().map(Tag::entity).chain(self.outcome.map(Tag::outcome)).collect()
    }

    /// Whether the entry meets every condition.
    pub fn matches(&self, entry: &Heading) -> bool {
        self.about.iter().all(|wanted| entry.entities().any(|entity| entity == wanted))
            && self.outcome.is_none_or(|outcome| entry.outcome == Some(outcome))
            && self.since.is_none_or(|since| entry.time >= since)
            && self.until.is_none_or(|until| entry.time < until)
    }

    /// Text that the bytes of every match hold. Looking for it is far quicker than parsing.
    pub fn needles(&self) -> Vec<String> {
        let ids = self.about.iter().map(|entity| format!(r#""id":{}"#, serde_json::Value::from(entity.id.as_str())));
        ids.chain(self.outcome.map(|outcome| format!(r#""outcome":"{outcome}""#))).collect()
    }
}
