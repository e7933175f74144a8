//! An AuthZEN evaluation request: who wants to do what to which thing.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::limits::NAME_BYTES;
use crate::{EntityId, Json, Object, plain};

/// One question for the policy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    /// Who asks.
    pub subject: Party,
    /// What they want to do.
    pub action: Action,
    /// What they want to do it to.
    pub resource: Party,
    /// What else the caller knows.
    #[serde(default, skip_serializing_if = "Object::is_empty")]
    pub context: Object,
}

/// A subject or a resource, with what the caller says about it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Party {
    /// Its name.
    #[serde(flatten)]
    pub entity: EntityId,
    /// Attributes that count only where the registry holds none of that name.
    #[serde(default, skip_serializing_if = "Object::is_empty")]
    pub properties: Object,
}

/// The Cedar entity `Action::"name"`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Action {
    /// Its name.
    pub name: SmolStr,
    /// Its parameters. Policies read them as `context.action`.
    #[serde(default, skip_serializing_if = "Object::is_empty")]
    pub properties: Object,
}

/// The part of a request that a search leaves open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Target {
    /// Who may do this?
    Subject,
    /// What may they do it to?
    Resource,
    /// What may they do?
    Action,
}

/// A request that is not well formed. The text names the field and the cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadRequest(pub String);

impl Request {
    /// A request with no properties.
    pub fn new(subject: EntityId, action: &str, resource: EntityId, context: Object) -> Self {
        Self { subject: subject.into(), action: action.into(), resource: resource.into(), context }
    }

    /// Parses a request from its JSON text.
    pub fn parse(bytes: &[u8]) -> Result<Self, BadRequest> {
        plain::parse(bytes).map_or_else(|| Self::from_object(BadRequest::body(bytes)?), Ok)
    }

    /// Reads the four members that AuthZEN defines and ignores any other.
    pub fn from_object(mut body: Object) -> Result<Self, BadRequest> {
        Ok(Self {
            subject: Party::take(&mut body, "subject")?,
            action: Action::take(&mut body)?,
            resource: Party::take(&mut body, "resource")?,
            context: BadRequest::optional(&mut body, "", "context")?,
        })
    }
}

impl Party {
    /// Takes the member `name` out of a request body.
    pub fn take(body: &mut Object, name: &str) -> Result<Self, BadRequest> {
        let mut party = BadRequest::required(body, name)?;
        let kind = BadRequest::name(&mut party, name, "type")?;
        let id = BadRequest::name(&mut party, name, "id")?;
        let properties = BadRequest::optional(&mut party, name, "properties")?;
        Ok(Self { entity: EntityId { kind, id }, properties })
    }
}

impl Action {
    /// Takes the member `action` out of a request body.
    pub fn take(body: &mut Object) -> Result<Self, BadRequest> {
        let mut action = BadRequest::required(body, "action")?;
        Ok(Self {
            name: BadRequest::name(&mut action, "action", "name")?,
            properties: BadRequest::optional(&mut action, "action", "properties")?,
        })
    }
}

impl From<EntityId> for Party {
    fn from(entity: EntityId) -> Self {
        Self { entity, properties: Object::new() }
    }
}

impl From<&str> for Action {
    fn from(name: &str) -> Self {
        Self { name: name.into(), properties: Object::new() }
    }
}

impl BadRequest {
    /// Parses a body that must be a JSON object.
    pub fn body(bytes: &[u8]) -> Result<Object, Self> {
        match Json::parse(bytes) {
            Ok(Json::Object(body)) => Ok(body),
            Ok(other) => Err(Self(format!("the request must be a JSON object, not {}", other.sort()))),
            Err(_) if bytes.trim_ascii().is_empty() => Err(Self("the request is empty".into())),
            Err(error) => Err(Self(format!("the request is not valid JSON: {error}"))),
        }
    }

    /// Takes an object that may be absent or null out of `parent`, which errors call `place`.
    pub fn optional(parent: &mut Object, place: &str, key: &str) -> Result<Object, Self> {
        match parent.remove(key) {
            None | Some(Json::Null) => Ok(Object::new()),
            Some(Json::Object(members)) => Ok(members),
            other => Err(Self::expected(place, key, "an object", other)),
        }
    }

    /// Takes a string out of `parent`, which errors call `place`.
    pub fn name(parent: &mut Object, place: &str, key: &str) -> Result<SmolStr, Self> {
        match parent.remove(key) {
            Some(Json::Text(text)) if text.len() <= NAME_BYTES => Ok(text),
            other @ Some(Json::Text(_)) => {
                Err(Self::expected(place, key, &format!("at most {NAME_BYTES} bytes"), other))
            }
            other => Err(Self::expected(place, key, "a string", other)),
        }
    }

    fn required(body: &mut Object, key: &str) -> Result<Object, Self> {
        match body.remove(key) {
            Some(Json::Object(members)) => Ok(members),
            other => Err(Self::expected("", key, "an object", other)),
        }
    }

    fn expected(place: &str, key: &str, wanted: &str, found: Option<Json>) -> Self {
        let dot = if place.is_empty() { "" } else { "." };
        Self(match found {
            None => format!("{place}{dot}{key} is missing"),
            Some(Json::Text(text)) => {
                format!("{place}{dot}{key} must be {wanted}, not a string of {} bytes", text.len())
            }
            Some(found) => format!("{place}{dot}{key} must be {wanted}, not {}", found.sort()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_name_the_field_and_the_cause() {
        let subject = r#""subject":{"type":"User","id":"a"}"#;
        for (body, message) in [
            (String::new(), "the request is empty"),
            ("[]".into(), "the request must be a JSON object, not an array"),
            ("{}".into(), "subject is missing"),
            (r#"{"subject":{"type":"User"}}"#.into(), "subject.id is missing"),
            (format!(r#"{{{subject},"action":{{"name":1}}}}"#), "action.name must be a string, not a number"),
        ] {
            assert_eq!(Request::parse(body.as_bytes()).unwrap_err().0, message);
        }
    }
}
