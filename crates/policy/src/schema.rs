//! A Cedar schema, with the look-ups that each request needs.

use std::sync::Arc;

use cedar_policy_core::ast::{EntityType, EntityUID};
use cedar_policy_core::entities::Entities;
use cedar_policy_core::extensions::Extensions;
use cedar_policy_core::validator::json_schema::{EntityTypeKind, Fragment, NamespaceDefinition};
use cedar_policy_core::validator::types::{Attributes, Type};
use cedar_policy_core::validator::{RawName, Validator, ValidatorActionId, ValidatorSchema};
use hearthgate_types::limits::{SCHEMA_BYTES, SCHEMA_MEMBERS, SCHEMA_NAMES};
use hearthgate_types::{Facts, Json, Problem, Source};
use rustc_hash::FxHashMap;
use smol_str::SmolStr;

use crate::convert::Converter;
use crate::memo::Memo;
use crate::syntax;

/// The entity types and actions that policies, entities and requests must fit.
pub struct Schema {
    pub(crate) validator: Validator,
    pub(crate) action_entities: Entities,
    types: FxHashMap<SmolStr, EntityType>,
    actions: FxHashMap<SmolStr, DeclaredAction>,
}

pub(crate) struct DeclaredAction {
    pub(crate) uid: Arc<EntityUID>,
    pub(crate) applies: ValidatorActionId,
    home: Memo,
    auth: Memo,
}

impl Schema {
    /// Parses Cedar's schema syntax, or its JSON form if the text starts with `{`.
    pub fn parse(source: &Source) -> Result<Self, Problem> {
        if source.text.len() > SCHEMA_BYTES {
            return Err(Problem::new(&source.name, format_args!("a schema takes at most {} MiB", SCHEMA_BYTES >> 20)));
        }
        syntax::check_schema_depth(source)?;
        let extensions = Extensions::all_available();
        let unplaced = |error: &dyn std::error::Error| Problem::new(&source.name, syntax::with_causes(error));
        let is_json = source.text.trim_start().starts_with('{');
        let fragment = if is_json {
            Json::parse_file(source.text.as_bytes()).map_err(|error| source.json_problem(&error))?;
            Fragment::from_json_str(&source.text).map_err(|error| unplaced(&error))?
        } else {
            Fragment::from_cedarschema_str(&source.text, extensions)
                .map_err(|error| syntax::problem(source, 0, &error))?
                .0
        };
        if fragment.0.values().map(|it| it.entity_types.len() + it.actions.len()).sum::<usize>() > SCHEMA_NAMES {
            return Err(Problem::new(&source.name, format_args!("it has more than {SCHEMA_NAMES} types and actions")));
        }
        if members(&fragment) > SCHEMA_MEMBERS {
            return Err(Problem::new(
                &source.name,
                format_args!("more than {SCHEMA_MEMBERS} types and actions are in another"),
            ));
        }
        let schema = ValidatorSchema::try_from(fragment)
            .map_err(|error| if is_json { unplaced(&error) } else { syntax::problem(source, 0, &error) })?;
        let actions = name_actions(&schema);
        for (name, action) in &actions {
            let declared = |key: &str| action.context()?.get_attr(key);
            let is_record = |key| declared(key).is_none_or(|attr| matches!(*attr.attr_type, Type::Record { .. }));
            if let Some(key) = Facts::RESERVED.into_iter().find(|&key| !is_record(key)) {
                let message = format!("context.{key} of action {name:?} must be a record: the gateway fills it");
                return Err(Problem::new(&source.name, message).hint("give your own attribute another name"));
            }
        }
        Ok(Self {
            action_entities: schema.action_entities().map_err(|error| Problem::new(&source.name, error))?,
            types: schema.entity_type_names().map(|name| (name.to_string().into(), name.clone())).collect(),
            actions,
            validator: Validator::new(schema),
        })
    }

    /// Whether entities of type `kind` may have the attribute `name`.
    pub fn declares(&self, kind: &str, name: &str) -> bool {
        self.attributes(kind).is_some_and(|attributes| attributes.get_attr(name).is_some())
    }

    /// Whether any entity may be in one of type `kind`.
    pub fn allows_members(&self, kind: &str) -> bool {
        let declared = self.entity_type(kind).and_then(|kind| self.validator.schema().get_entity_type(kind));
        declared.is_none_or(|kind| !kind.descendants.is_empty())
    }

    /// Whether it has an action of this name.
    pub fn has_action(&self, name: &str) -> bool {
        self.actions.contains_key(name)
    }

    /// Fails if `value` would not fit `context.RECORD.NAME`, which would deny every request that reads it.
    /// Gives a warning if no action declares that fact.
    pub fn check_fact(&self, record: &str, name: &str, value: &Json) -> Result<Option<Problem>, Problem> {
        let mut declared = false;
        for fact in self.records(record).filter_map(|attrs| attrs.get_attr(name)) {
            let fits = Converter::default().value(value, Some(&fact.attr_type));
            fits.map_err(|misfit| Problem::new(name, misfit.describe("the value")))?;
            declared = true;
        }
        let unseen = format!("no rule can read it: the schema does not declare context.{record}.{name}");
        Ok((!declared).then(|| Problem::new(name, unseen)))
    }

    fn records(&self, record: &str) -> impl Iterator<Item = &Attributes> {
        self.actions.values().filter_map(move |action| match &*action.context()?.get_attr(record)?.attr_type {
            Type::Record { attrs, .. } => Some(attrs),
            _ => None,
        })
    }

    pub(crate) fn entity_type(&self, kind: &str) -> Option<&EntityType> {
        self.types.get(kind)
    }

    pub(crate) fn attributes(&self, kind: &str) -> Option<&Attributes> {
        Some(self.validator.schema().get_entity_type(self.entity_type(kind)?)?.attributes())
    }

    pub(crate) fn action(&self, name: &str) -> Option<&DeclaredAction> {
        self.actions.get(name)
    }

    pub(crate) fn action_names(&self) -> impl Iterator<Item = &SmolStr> {
        self.actions.keys()
    }
}

impl DeclaredAction {
    /// For the record of the context with this key, unless that differs from request to request.
    pub(crate) fn memo(&self, key: &str) -> Option<&Memo> {
        match key {
            "home" => Some(&self.home),
            "auth" => Some(&self.auth),
            _ => None,
        }
    }

    pub(crate) fn context(&self) -> Option<&Attributes> {
        match self.applies.context()? {
            Type::Record { attrs, .. } => Some(attrs),
            _ => None,
        }
    }
}

/// The declarations that have an `in`. Cedar's time grows faster than the square of a chain of them.
fn members(fragment: &Fragment<RawName>) -> usize {
    let in_namespace = |namespace: &NamespaceDefinition<RawName>| {
        let types = namespace
            .entity_types
            .values()
            .filter(|it| matches!(&it.kind, EntityTypeKind::Standard(it) if !it.member_of_types.is_empty()));
        types.count() + namespace.actions.values().filter(|it| it.member_of.iter().flatten().next().is_some()).count()
    };
    fragment.0.values().map(in_namespace).sum()
}

/// AuthZEN names an action by its id alone. A namespaced one keeps its full name only where that id is shared.
fn name_actions(schema: &ValidatorSchema) -> FxHashMap<SmolStr, DeclaredAction> {
    let mut uses = FxHashMap::<&str, usize>::default();
    for uid in schema.actions() {
        *uses.entry(uid.eid().as_ref()).or_default() += 1;
    }
    let named = schema.action_ids().map(|applies| {
        let uid = applies.name();
        let id: &str = uid.eid().as_ref();
        let short = uses[id] == 1 || uid.entity_type().to_string() == "Action";
        let name = if short { id.into() } else { uid.to_string().into() };
        let (home, auth) = Default::default();
        (name, DeclaredAction { uid: Arc::new(uid.clone()), applies: applies.clone(), home, auth })
    });
    named.collect()
}
