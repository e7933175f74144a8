//! Entities as the registry keeps them, in Cedar's JSON format.

use std::collections::{BTreeSet, HashSet};

use cedar_policy_core::ast::{self, PartialValue};
use cedar_policy_core::entities::conformance::EntitySchemaConformanceChecker;
use cedar_policy_core::extensions::Extensions;
use cedar_policy_core::validator::CoreSchema;
use hearthgate_types::limits::NAME_BYTES;
use hearthgate_types::{EntityId, Json, Object, Problem, Problems, Source};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::convert::{self, Converter, Record};
use crate::{Schema, syntax};

/// A person, a device, a group or anything else that policies look up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entity {
    /// Its name.
    pub uid: EntityId,
    /// Its attributes.
    pub attrs: Object,
    /// The groups that it is directly in.
    pub parents: BTreeSet<EntityId>,
    /// Its tags.
    #[serde(default, skip_serializing_if = "Object::is_empty")]
    pub tags: Object,
}

impl Entity {
    /// An entity with no attributes and in no group.
    pub fn new(uid: EntityId) -> Self {
        Self { uid, attrs: Object::new(), parents: BTreeSet::new(), tags: Object::new() }
    }

    /// Reads a file that holds a JSON array of entities, each of which must fit the schema.
    pub fn read_all(source: &Source, schema: Option<&Schema>) -> Result<Vec<Self>, Problems> {
        let items: Vec<&RawValue> = serde_json::from_str(&source.text).map_err(|error| {
            source.json_problem(&error).hint(r#"the file is a JSON array of {"uid", "attrs", "parents"}"#)
        })?;
        let (mut entities, mut seen, mut problems) = (Vec::new(), HashSet::new(), Problems::default());
        for item in items {
            let read = Self::from_json(item.get()).and_then(|entity| {
                if !seen.insert(entity.uid.clone()) {
                    return Err(format!("{} is listed twice", entity.uid));
                }
                entity.to_cedar(schema).map(|_| entity).map_err(|problem| problem.to_string())
            });
            match read {
                Ok(entity) => entities.push(entity),
                Err(_) if problems.full() => break,
                Err(cause) => {
                    problems.0.push(source.problem(item.get().as_ptr().addr() - source.text.as_ptr().addr(), cause))
                }
            }
        }
        problems.or(entities)
    }

    fn from_json(text: &str) -> Result<Self, String> {
        let Json::Object(members) = Json::parse(text.as_bytes()).map_err(|error| format!("{error} of this entity"))?
        else {
            return Err("an entity must be an object".into());
        };
        let named = |json: &Json| convert::named_entity(json);
        let uid = members.get("uid").and_then(named).ok_or(r#"an entity needs a "uid" with a "type" and an "id""#)?;
        let mut entity = Self::new(uid);
        for (key, value) in members {
            match (key.as_str(), value) {
                ("uid", _) | ("attrs" | "tags" | "parents", Json::Null) => {}
                ("attrs", Json::Object(attrs)) => entity.attrs = attrs,
                ("tags", Json::Object(tags)) => entity.tags = tags,
                ("parents", Json::List(parents)) => {
                    let parents = parents.iter().map(named).collect::<Option<_>>();
                    entity.parents = parents.ok_or(r#"each parent needs a "type" and an "id""#)?;
                }
                ("attrs" | "tags" | "parents", other) => return Err(format!("{key:?} cannot be {}", other.sort())),
                _ => return Err(format!("{key:?} is not one of uid, attrs, parents and tags")),
            }
        }
        Ok(entity)
    }

    /// Converts it, and checks it against the schema.
    pub(crate) fn to_cedar(&self, schema: Option<&Schema>) -> Result<ast::Entity, Problem> {
        let fault = |cause: String| Problem::new(&self.uid, cause);
        if self.uid.id.len().max(self.uid.kind.len()) > NAME_BYTES {
            return Err(Problem::new("an entity", format_args!("its type or id is longer than {NAME_BYTES} bytes")));
        }
        let uid = convert::uid(&self.uid).map_err(fault)?;
        let declared = schema.and_then(|schema| schema.validator.schema().get_entity_type(uid.entity_type()));
        let mut converter = Converter::default();
        let (mut attrs, mut tags) = (Record::new(), Record::new());
        // An undeclared attribute is converted too, so that Cedar's check below names it.
        for (key, json) in self.attrs.iter().filter(|(_, json)| **json != Json::Null) {
            let wanted = declared.and_then(|kind| kind.attr(key)).map(|attribute| &*attribute.attr_type);
            let value = converter.value(json, wanted).map_err(|misfit| fault(misfit.within(key).describe("attrs")))?;
            if converter.rounded > 0 {
                return Err(fault(format!("attrs.{key} has a fraction where the schema wants a whole number")));
            }
            attrs.insert(key.clone(), value);
        }
        for (key, json) in self.tags.iter().filter(|(_, json)| **json != Json::Null) {
            let value = converter.value(json, declared.and_then(|kind| kind.tag_type()));
            tags.insert(key.clone(), value.map_err(|misfit| fault(misfit.within(key).describe("tags")))?);
        }
        if converter.rounded > 0 {
            return Err(fault("a tag has a fraction where the schema wants a whole number".into()));
        }
        let parents = self.parents.iter().map(convert::uid).collect::<Result<_, _>>().map_err(fault)?;
        let partial = |record: Record| record.into_iter().map(|(key, value)| (key, PartialValue::Value(value)));
        let entity =
            ast::Entity::new_with_attr_partial_value(uid, partial(attrs), HashSet::new(), parents, partial(tags));
        // The schema defines its actions, and the registry takes them from there.
        if let Some(schema) = schema.filter(|_| !entity.uid().is_action()) {
            let core = CoreSchema::new(schema.validator.schema());
            let checked =
                EntitySchemaConformanceChecker::new(&core, Extensions::all_available()).validate_entity(&entity);
            checked.map_err(|error| {
                let hint = miette::Diagnostic::help(&error).map(|help| help.to_string());
                Problem { hint, ..fault(syntax::with_causes(&error)) }
            })?;
        }
        Ok(entity)
    }

    /// Checks it against the schema, and that Cedar can hold its names and values.
    pub fn check(&self, schema: Option<&Schema>) -> Result<(), Problem> {
        self.to_cedar(schema).map(drop)
    }
}
