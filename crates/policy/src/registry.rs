//! All entities, in the form that Cedar evaluates against.

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use cedar_policy_core::ast;
use cedar_policy_core::entities::{Entities, NoEntitiesSchema, TCComputation};
use cedar_policy_core::extensions::Extensions;
use hearthgate_types::limits::GROUP_DEPTH;
use hearthgate_types::{EntityId, Problem, Problems};
use rustc_hash::FxHashMap;
use smol_str::SmolStr;

use crate::question::find;
use crate::{Engine, Entity, Rules, Schema, convert, syntax};

/// Cedar looks at every entity for each one that is replaced, so past this many, loading them all is quicker.
const AMENDMENTS: usize = 32;

/// The entities that policies can look up, with every group that each is in.
#[derive(Clone, Default)]
pub struct Registry {
    pub(crate) entities: Entities,
    ids: Ids,
}

/// By type, the ids of the entities and of their groups, each with the number of its direct members.
#[derive(Clone, Default)]
struct Ids(BTreeMap<SmolStr, BTreeMap<SmolStr, u32>>);

impl Engine {
    /// The same engine with other rules, and with some entities replaced or removed, as the ledger has accepted them.
    /// There is none if the registry must be loaded afresh: for another schema, many changes, or a changed group.
    pub fn amended(&self, rules: Arc<Rules>, changes: &[(EntityId, Option<Entity>)]) -> Option<Self> {
        if changes.len() > AMENDMENTS || !rules.files().has_schema_of(self.rules.files()) {
            return None;
        }
        let mut registry = self.registry.clone();
        for (name, entity) in changes {
            registry = Arc::new(Arc::unwrap_or_clone(registry).amended(name, entity.as_ref(), rules.schema())?);
        }
        Some(Self { rules, registry, ..self.clone() })
    }
}

impl Registry {
    /// Converts the entities, and checks them against the schema.
    pub fn new(entities: &[Entity], schema: Option<&Schema>) -> Result<Self, Problems> {
        Self::check_groups(entities.iter())?;
        Self::load(entities, schema)
    }

    /// Converts entities whose groups [`Registry::check_groups`] has accepted before. Each is dropped once it
    /// is converted, so a large registry is never in memory twice.
    pub(crate) fn load(
        entities: impl IntoIterator<Item = impl Borrow<Entity>>,
        schema: Option<&Schema>,
    ) -> Result<Self, Problems> {
        let (mut problems, mut ids) = (Problems::default(), Ids::default());
        let converted = entities.into_iter().filter_map(|entity| {
            let entity = entity.borrow();
            ids.add(entity);
            match entity.to_cedar(schema) {
                Ok(entity) => Some(entity).filter(|entity| schema.is_none() || !entity.uid().is_action()),
                Err(problem) => {
                    problems.0.extend((!problems.full()).then_some(problem));
                    None
                }
            }
        });
        let all = converted.chain(schema.iter().flat_map(|schema| schema.action_entities.iter().cloned()));
        let (unchecked, extensions) = (None::<&NoEntitiesSchema>, Extensions::all_available());
        let entities = Entities::from_entities(all, unchecked, TCComputation::ComputeNow, extensions);
        let entities =
            problems.or(entities)?.map_err(|error| Problem::new("the registry", syntax::with_causes(&error)))?;
        Ok(Self { entities, ids })
    }

    /// The ids of one type's entities and groups, in order.
    pub(crate) fn ids(&self, kind: &str) -> impl Iterator<Item = &SmolStr> + use<'_> {
        self.ids.0.get(kind).into_iter().flat_map(BTreeMap::keys)
    }

    /// Replaces or removes an entity that has no members, and so is no other's ancestor.
    fn amended(self, name: &EntityId, entity: Option<&Entity>, schema: Option<&Schema>) -> Option<Self> {
        let Self { entities, mut ids } = self;
        let uid = convert::uid(name).ok().filter(|uid| !uid.is_action() && *ids.members(name) == 0)?;
        for left in find(&entities, &uid).into_iter().flat_map(ast::Entity::parents) {
            let group = convert::name(left);
            *ids.members(&group) -= 1;
            if *ids.members(&group) == 0 && find(&entities, left).is_none() {
                ids.remove(&group);
            }
        }
        let closed = TCComputation::AssumeAlreadyComputed;
        let Some(entity) = entity else {
            ids.remove(name);
            return Some(Self { entities: entities.remove_entities([uid], closed).ok()?, ids });
        };
        ids.add(entity);
        let mut new = entity.to_cedar(schema).ok()?;
        let groups: Vec<_> = new.parents().filter_map(|group| find(&entities, group)).collect();
        groups.into_iter().flat_map(ast::Entity::ancestors).for_each(|above| new.add_indirect_ancestor(above.clone()));
        let (unchecked, extensions) = (None::<&NoEntitiesSchema>, Extensions::all_available());
        Some(Self { entities: entities.upsert_entities([Arc::new(new)], unchecked, closed, extensions).ok()?, ids })
    }

    /// Refuses a group that is inside itself, and a chain of groups past the limit, which Cedar would recurse down.
    /// Of two entities with one name, the later counts.
    pub fn check_groups<'a>(mut entities: impl Iterator<Item = &'a Entity> + Clone) -> Result<(), Problem> {
        let parents = entities.clone().map(|entity| (&entity.uid, &entity.parents)).collect();
        let mut groups = Groups { parents, heights: FxHashMap::default(), path: Vec::new() };
        entities.try_for_each(|entity| groups.height(&entity.uid).map(drop))
    }
}

impl Ids {
    fn add(&mut self, entity: &Entity) {
        self.members(&entity.uid);
        entity.parents.iter().for_each(|group| *self.members(group) += 1);
    }

    fn remove(&mut self, name: &EntityId) {
        self.0.entry(name.kind.clone()).or_default().remove(&name.id);
    }

    /// Adds the id if it is new.
    fn members(&mut self, name: &EntityId) -> &mut u32 {
        self.0.entry(name.kind.clone()).or_default().entry(name.id.clone()).or_default()
    }
}

struct Groups<'a> {
    parents: FxHashMap<&'a EntityId, &'a BTreeSet<EntityId>>,
    heights: FxHashMap<&'a EntityId, usize>,
    path: Vec<&'a EntityId>,
}

impl<'a> Groups<'a> {
    /// The length of the longest chain of groups above an entity.
    fn height(&mut self, entity: &'a EntityId) -> Result<usize, Problem> {
        if let Some(&height) = self.heights.get(entity) {
            return Ok(height);
        }
        if self.path.contains(&entity) {
            return Err(Problem::new(entity, "it would be a member of itself").hint("remove one of the parents"));
        }
        let too_deep = || Problem::new(entity, format_args!("groups nest more than {GROUP_DEPTH} levels deep here"));
        if self.path.len() > GROUP_DEPTH {
            return Err(too_deep());
        }
        self.path.push(entity);
        let mut height = 0;
        for parent in self.parents.get(entity).copied().into_iter().flatten() {
            height = height.max(self.height(parent)? + 1);
        }
        self.path.pop();
        self.heights.insert(entity, height);
        if height > GROUP_DEPTH { Err(too_deep()) } else { Ok(height) }
    }
}
