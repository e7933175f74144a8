//! Reads the commonest form of request straight into its parts, without a tree of JSON in between.
//!
//! It takes a part of what [`Request::from_object`] takes, and leaves everything else, errors included, to that.

use std::fmt;
use std::marker::PhantomData;

use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use smol_str::SmolStr;

use crate::limits::NAME_BYTES;
use crate::{Action, EntityId, Json, Object, Request};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Plain {
    subject: Braced<Named>,
    action: Braced<Verb>,
    resource: Braced<Named>,
    #[serde(default, deserialize_with = "member")]
    context: Json,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Named {
    r#type: SmolStr,
    id: SmolStr,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Verb {
    name: SmolStr,
}

/// A derived struct would take an array too.
struct Braced<T>(T);

/// A request with no properties and no other members, if these bytes are one.
pub(crate) fn parse(bytes: &[u8]) -> Option<Request> {
    let Braced(Plain { subject, action: Braced(Verb { name }), resource, context }) =
        serde_json::from_slice(bytes).ok()?;
    let [subject, resource] = [subject, resource].map(|Braced(named)| EntityId::new(named.r#type, named.id));
    let names = [&subject.kind, &subject.id, &name, &resource.kind, &resource.id];
    let context = match context {
        _ if names.iter().any(|name| name.len() > NAME_BYTES) => return None,
        Json::Null => Object::new(),
        Json::Object(members) => members,
        _ => return None,
    };
    let action = Action { name, properties: Object::new() };
    Some(Request { subject: subject.into(), action, resource: resource.into(), context })
}

fn member<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Json, D::Error> {
    Json::at_level(1, deserializer)
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Braced<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Braced(PhantomData))
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Braced<PhantomData<T>> {
    type Value = Braced<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Braced<T>, A::Error> {
        T::deserialize(MapAccessDeserializer::new(map)).map(Braced)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::BadRequest;
    use crate::limits::JSON_DEPTH;

    #[test]
    fn it_takes_nothing_that_the_full_parser_reads_otherwise() {
        let plain = r#"{"subject":{"type":"U","id":"a"},"action":{"name":"n"},"resource":{"type":"D","id":"d"},"context":{"k":1}}"#;
        assert!(parse(plain.as_bytes()).is_some());
        let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
        for (part, other) in [
            (r#""a""#, r#""\u0061""#),
            (r#""a""#, "7"),
            (r#""a""#, "[97]"),
            (r#""a""#, r#""a","\u0069d":"b""#),
            (r#""a""#, &format!("{:?}", "a".repeat(NAME_BYTES + 1))),
            (r#"{"type":"U","id":"a"}"#, r#"["U","a"]"#),
            (r#"{"k":1}"#, "null"),
            (r#"{"k":1}"#, "[]"),
            (r#"{"k":1}"#, r#"{},"context":{}"#),
            ("1", r#"1,"k":2"#),
            ("1", &nested(JSON_DEPTH - 2)),
            ("1", &nested(JSON_DEPTH - 1)),
            ("}}", "}} x"),
        ] {
            let text = plain.replace(part, other);
            let full = BadRequest::body(text.as_bytes()).and_then(Request::from_object);
            assert_eq!(parse(text.as_bytes()), full.ok(), "{text}");
        }
    }
}
