//! All entities, in the form that Cedar evaluates against.

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet};

use cedar_policy_core::entities::{Entities, NoEntitiesSchema, TCComputation};
use cedar_policy_core::extensions::Extensions;
use hearthgate_types::limits::GROUP_DEPTH;
use hearthgate_types::{EntityId, Problem, Problems};
use rustc_hash::FxHashMap;
use smol_str::SmolStr;

use crate::{Entity, Schema, syntax};

/// The entities that policies can look up, with every group that each is in.
#[derive(Default)]
pub struct Registry {
    pub(crate) entities: Entities,
    /// By type, the ids of the entities and of their groups.
    pub(crate) ids: BTreeMap<SmolStr, BTreeSet<SmolStr>>,
}

impl Registry {
    /// Converts the entities, and checks them against the schema.
    pub fn new(entities: &[Entity], schema: Option<&Schema>) -> Result<Self, Problems> {
        Self::check_groups(entities)?;
        Self::load(entities, schema)
    }

    /// Converts entities whose groups [`Registry::check_groups`] has accepted before. Each is dropped once it
    /// is converted, so a large registry is never in memory twice.
    pub(crate) fn load(
        entities: impl IntoIterator<Item = impl Borrow<Entity>>,
        schema: Option<&Schema>,
    ) -> Result<Self, Problems> {
        let (mut problems, mut ids) = (Problems::default(), BTreeMap::<_, BTreeSet<_>>::new());
        let converted = entities.into_iter().filter_map(|entity| {
            let entity = entity.borrow();
            for named in entity.parents.iter().chain([&entity.uid]) {
                ids.entry(named.kind.clone()).or_default().insert(named.id.clone());
            }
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

    /// Refuses a group that is inside itself, and a chain of groups past the limit, which Cedar would recurse down.
    pub fn check_groups(entities: &[Entity]) -> Result<(), Problem> {
        let parents = entities.iter().map(|entity| (&entity.uid, &entity.parents)).collect();
        let mut groups = Groups { parents, heights: FxHashMap::default(), path: Vec::new() };
        entities.iter().try_for_each(|entity| groups.height(&entity.uid).map(drop))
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
