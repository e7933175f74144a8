//! A request in Cedar's terms, ready to be evaluated.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use cedar_policy_core::ast::{
    self, Context, Eid, EntityUID, EntityUIDEntry, PartialValue, PrincipalOrResourceConstraint, Value,
};
use cedar_policy_core::entities::{Dereference, Entities, NoEntitiesSchema, TCComputation};
use cedar_policy_core::evaluator::Evaluator;
use cedar_policy_core::extensions::Extensions;
use cedar_policy_core::validator::types::{Attributes, Type};
use hearthgate_types::{EntityId, Facts, Party, Request};
use rustc_hash::FxHashMap;

use crate::Engine;
use crate::convert::{self, Converter, Misfit, Record};
use crate::index::Member;
use crate::rules::Rule;
use crate::schema::DeclaredAction;

/// The context key under which policies read an action's properties.
pub(crate) const ACTION_PROPERTIES: &str = "action";

pub(crate) struct Question<'a> {
    /// The principal, the action and the resource.
    pub(crate) scope: [Arc<EntityUID>; 3],
    context: Arc<Record>,
    entities: Cow<'a, Entities>,
    /// The rules whose scope matches.
    pub(crate) rules: Vec<&'a Rule>,
}

impl<'a> Question<'a> {
    /// The error says, for a person, how the request fails to fit the schema.
    pub(crate) fn new(
        engine: &'a Engine,
        request: &Request,
        facts: &Facts,
        converter: &mut Converter,
    ) -> Result<Self, String> {
        let (scope, action) = resolve(engine, request)?;
        let context = context(request, facts, action, converter).map_err(|misfit| misfit.describe("context"))?;
        let stored = &engine.registry.entities;
        let mut question = Self {
            rules: in_scope(engine, &scope),
            scope,
            context: Arc::new(context),
            entities: Cow::Borrowed(stored),
        };
        if !(request.subject.properties.is_empty() && request.resource.properties.is_empty()) {
            question.add_properties(engine, request, converter)?;
        }
        Ok(question)
    }

    pub(crate) fn evaluator(&self) -> Evaluator<'_> {
        let [principal, action, resource] = self.scope.clone().map(|euid| EntityUIDEntry::Known { euid, loc: None });
        let context = Some(Context::Value(self.context.clone()));
        let request = ast::Request::new_unchecked(principal, action, resource, context);
        Evaluator::new(request, &self.entities, Extensions::all_available())
    }

    /// Swaps the registry for a small one: the subject and resource with their properties, and whatever the
    /// matching rules can reach from the request. Copying the whole registry would cost milliseconds.
    fn add_properties(&mut self, engine: &Engine, request: &Request, converter: &mut Converter) -> Result<(), String> {
        let stored = &engine.registry.entities;
        let mut slice = FxHashMap::<EntityUID, ast::Entity>::default();
        for (name, party, uid) in [("subject", &request.subject, 0), ("resource", &request.resource, 2)] {
            let uid = &*self.scope[uid];
            let base = slice.get(uid).or_else(|| find(stored, uid));
            let filled = fill(engine, party, uid, base, converter);
            slice.extend(filled.map_err(|misfit| misfit.within("properties").describe(name))?);
        }
        if slice.is_empty() {
            return Ok(());
        }
        let mut wanted: Vec<EntityUID> = self.scope.iter().map(|uid| (**uid).clone()).collect();
        wanted.extend(self.rules.iter().flat_map(|rule| rule.literals()).cloned());
        wanted.extend(self.context.values().flat_map(Value::all_literal_uids));
        wanted.extend(slice.values().flat_map(references));
        while let Some(uid) = wanted.pop() {
            if let Some(entity) = find(stored, &uid).filter(|_| !slice.contains_key(&uid)) {
                wanted.extend(references(entity));
                slice.insert(uid, entity.clone());
            }
        }
        let (unchecked, closed) = (None::<&NoEntitiesSchema>, TCComputation::AssumeAlreadyComputed);
        let entities = Entities::from_entities(slice.into_values(), unchecked, closed, Extensions::all_available());
        self.entities = Cow::Owned(entities.map_err(|error| error.to_string())?);
        Ok(())
    }
}

impl Engine {
    /// Whether the scope of any `forbid` matches a request, whatever its condition would say.
    pub fn may_forbid(&self, request: &Request) -> bool {
        let forbids = |(scope, _)| in_scope(self, &scope).iter().any(|rule| rule.effect == ast::Effect::Forbid);
        resolve(self, request).is_ok_and(forbids)
    }
}

fn in_scope<'a>(engine: &'a Engine, scope: &[Arc<EntityUID>; 3]) -> Vec<&'a Rule> {
    let stored = &engine.registry.entities;
    let members = scope
        .each_ref()
        .map(|uid| Member { uid, ancestors: find(stored, uid).into_iter().flat_map(ast::Entity::ancestors) });
    let rules = engine.rules.index.matching(members).into_iter().map(|at| &engine.rules.rules[at as usize]);
    rules.filter(|rule| has_type(&rule.principal, &scope[0]) && has_type(&rule.resource, &scope[2])).collect()
}

/// Names the three entities, and gives the schema's declaration of the action.
fn resolve<'a>(
    engine: &'a Engine,
    request: &Request,
) -> Result<([Arc<EntityUID>; 3], Option<&'a DeclaredAction>), String> {
    let (subject, name, resource) = (&request.subject.entity, &request.action.name, &request.resource.entity);
    let Some(schema) = engine.rules.schema() else {
        let action = EntityId::new("Action", name.clone());
        return Ok(([convert::uid(subject)?, convert::uid(&action)?, convert::uid(resource)?].map(Arc::new), None));
    };
    let action = schema.action(name).ok_or_else(|| format!("the schema has no action {name:?}"))?;
    let uid = |entity: &EntityId| {
        let kind =
            schema.entity_type(&entity.kind).ok_or_else(|| format!("the schema has no type {:?}", entity.kind))?;
        Ok::<_, String>(Arc::new(EntityUID::from_components(kind.clone(), Eid::new(entity.id.clone()), None)))
    };
    let scope = [uid(subject)?, action.uid.clone(), uid(resource)?];
    if !action.applies.is_applicable_principal_type(scope[0].entity_type())
        || !action.applies.is_applicable_resource_type(scope[2].entity_type())
    {
        return Err(format!("in the schema, a {} cannot {name} a {}", subject.kind, resource.kind));
    }
    Ok((scope, Some(action)))
}

fn context(
    request: &Request,
    facts: &Facts,
    action: Option<&DeclaredAction>,
    converter: &mut Converter,
) -> Result<Record, Misfit> {
    static NONE: LazyLock<Attributes> = LazyLock::new(Attributes::default);
    let declared = action.map(|action| action.context().unwrap_or(&NONE));
    let mut context = Record::new();
    let callers = request.context.iter().filter(|(key, _)| !Facts::RESERVED.contains(&key.as_str()));
    converter.extend(&mut context, callers, declared)?;
    let properties = Some((ACTION_PROPERTIES, &request.action.properties));
    // A declared `action` record is there even when the request has no properties, so a schema may require it.
    let properties = properties.filter(|(key, members)| {
        !members.is_empty()
            || declared
                .and_then(|all| all.get_attr(key))
                .is_some_and(|attribute| attribute.is_required && !context.contains_key(*key))
    });
    for (key, members) in facts.records().into_iter().chain(properties) {
        let inner = match declared.map(|all| all.get_attr(key).map(|attribute| &*attribute.attr_type)) {
            None => None,
            Some(Some(Type::Record { attrs, .. })) => Some(attrs),
            Some(_) => continue,
        };
        let record = match action.and_then(|action| action.memo(key)) {
            Some(memo) => memo.record(converter, members, inner),
            None => converter.record(members, inner),
        };
        context.insert(key.into(), record.map_err(|misfit| misfit.within(key))?);
    }
    convert::require(&context, declared)?;
    Ok(context)
}

/// The entity with the caller's properties added, unless none of them is new.
fn fill(
    engine: &Engine,
    party: &Party,
    uid: &EntityUID,
    base: Option<&ast::Entity>,
    converter: &mut Converter,
) -> Result<Option<(EntityUID, ast::Entity)>, Misfit> {
    let declared = engine.rules.schema().and_then(|schema| schema.attributes(&party.entity.kind));
    let new = party.properties.iter().filter(|(key, _)| base.is_none_or(|entity| entity.get(key).is_none()));
    let mut added = Record::new();
    converter.extend(&mut added, new, declared)?;
    if added.is_empty() {
        return Ok(None);
    }
    let (_, attrs, ancestors, parents, tags) =
        base.cloned().unwrap_or_else(|| ast::Entity::with_uid(uid.clone())).into_inner();
    let attrs = attrs.into_iter().chain(added.into_iter().map(|(key, value)| (key, PartialValue::Value(value))));
    Ok(Some((uid.clone(), ast::Entity::new_with_attr_partial_value(uid.clone(), attrs, ancestors, parents, tags))))
}

fn references(entity: &ast::Entity) -> impl Iterator<Item = EntityUID> {
    entity.attrs().chain(entity.tags()).flat_map(|(_, value)| match value {
        PartialValue::Value(value) => value.all_literal_uids(),
        PartialValue::Residual(_) => HashSet::new(),
    })
}

pub(crate) fn find<'a>(entities: &'a Entities, uid: &EntityUID) -> Option<&'a ast::Entity> {
    match entities.entity(uid) {
        Dereference::Data(entity) => Some(entity),
        _ => None,
    }
}

pub(crate) fn has_type(constraint: &PrincipalOrResourceConstraint, uid: &EntityUID) -> bool {
    use PrincipalOrResourceConstraint::{Is, IsIn};
    match constraint {
        Is(kind) | IsIn(kind, _) => **kind == *uid.entity_type(),
        _ => true,
    }
}
