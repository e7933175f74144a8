//! The registry of people, devices and entities of any other type.

use std::collections::BTreeSet;

use hearthgate_policy::{Entity, Registry};
use hearthgate_types::{EntityId, Json, Object, Problem};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::state::{decode, list, read};
use crate::{Effects, Rejection, State, StateError, Writes, check_name, devices, passes, policies, users};

/// Where the entities are kept.
pub const PREFIX: &str = "entity/";

/// A change to part of an entity.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Edit {
    /// The entity.
    pub uid: EntityId,
    /// New values. Null removes an attribute.
    pub attrs: Object,
    /// Types of group that it leaves altogether, before it joins any.
    pub leave_types: Vec<SmolStr>,
    /// Groups that it leaves.
    pub leave: BTreeSet<EntityId>,
    /// Groups that it joins.
    pub join: BTreeSet<EntityId>,
}

impl Edit {
    /// An edit that changes nothing yet.
    pub fn new(uid: EntityId) -> Self {
        Self { uid, attrs: Object::new(), leave_types: Vec::new(), leave: BTreeSet::new(), join: BTreeSet::new() }
    }

    /// Makes `id` the entity's one group of type `kind`, or leaves it in none.
    pub fn move_to(&mut self, kind: &str, id: Option<&str>) {
        self.leave_types.push(kind.into());
        self.join.extend(id.map(|id| EntityId::new(kind, id)));
    }

    /// Sets when a user's access ends, or lets it last.
    pub fn end_at(&mut self, until: Option<Timestamp>) {
        self.attrs.insert("until".into(), until.map_or(Json::Null, |until| format!("{until:.0}").as_str().into()));
    }
}

/// The entity that an edit makes out of nothing.
impl From<Edit> for Entity {
    fn from(mut edit: Edit) -> Self {
        edit.attrs.retain(|_, value| *value != Json::Null);
        Self { attrs: edit.attrs, parents: edit.join, ..Self::new(edit.uid) }
    }
}

/// One entity.
pub fn get(state: &dyn State, uid: &EntityId) -> Result<Option<Entity>, StateError> {
    read(state, &key(uid))
}

/// One entity, which must be there.
pub fn require(state: &dyn State, uid: &EntityId) -> Result<Entity, Rejection> {
    Ok(get(state, uid)?.ok_or_else(|| missing(uid))?)
}

/// The entities of one type, or of all.
pub fn all(state: &dyn State, kind: Option<&str>) -> Result<Vec<Entity>, StateError> {
    let prefix = kind.map_or(PREFIX.into(), |kind| format!("{PREFIX}{kind}/"));
    Ok(list(state, &prefix)?.into_iter().map(|(_, entity)| entity).collect())
}

/// Every entity, each decoded only when it is asked for.
pub fn each(state: &dyn State) -> Result<impl Iterator<Item = Result<Entity, StateError>>, StateError> {
    Ok(state.scan(PREFIX)?.into_iter().map(|(key, bytes)| decode(&key, &bytes)))
}

/// The entities that some writes replace or remove.
pub fn written(writes: &Writes) -> Result<Vec<(EntityId, Option<Entity>)>, StateError> {
    let mut entities = Vec::new();
    for (key, value) in &writes.0 {
        if let Some((kind, id)) = key.strip_prefix(PREFIX).and_then(|name| name.split_once('/')) {
            entities.push((EntityId::new(kind, id), value.as_deref().map(|bytes| decode(key, bytes)).transpose()?));
        }
    }
    Ok(entities)
}

/// The key under which an entity is kept.
pub fn key(uid: &EntityId) -> String {
    format!("{PREFIX}{}/{}", uid.kind, uid.id)
}

pub(crate) fn import(state: &dyn State, entities: &[Entity], out: &mut Effects) -> Result<(), Rejection> {
    out.what = format!("import {} {}", entities.len(), if entities.len() == 1 { "entity" } else { "entities" });
    put(state, entities, out)
}

pub(crate) fn add(state: &dyn State, entity: &Entity, out: &mut Effects) -> Result<(), Rejection> {
    check_name(&entity.uid.id)?;
    if get(state, &entity.uid)?.is_some() {
        return Err(Problem::new(&entity.uid, "it is in the registry already").hint("use `set` to change it").into());
    }
    describe("add", entity, out);
    put(state, std::slice::from_ref(entity), out)
}

pub(crate) fn edit(state: &dyn State, edit: &Edit, out: &mut Effects) -> Result<(), Rejection> {
    let mut entity = require(state, &edit.uid)?;
    if let Some(group) = edit.leave.difference(&entity.parents).next() {
        return Err(Problem::new(&edit.uid, format_args!("it is not directly in {group}")).into());
    }
    entity.attrs.extend(edit.attrs.clone());
    entity.attrs.retain(|_, value| *value != Json::Null);
    entity.parents.retain(|group| !edit.leave.contains(group) && !edit.leave_types.contains(&group.kind));
    entity.parents.extend(edit.join.iter().cloned());
    describe("change", &entity, out);
    put(state, &[entity], out)
}

pub(crate) fn remove(state: &dyn State, uid: &EntityId, out: &mut Effects) -> Result<(), Rejection> {
    let registered = get(state, uid)?.is_some();
    if users::withdraw(state, uid, out)? == 0 && !registered {
        return Err(missing(uid).into());
    }
    devices::unbind(state, uid, out)?;
    passes::forget_device(state, uid, out)?;
    if uid.kind == EntityId::DEVICE {
        crate::membership::forget_device(state, &uid.id.as_str().into(), out)?;
    }
    out.what = format!("remove {uid}");
    out.about.push(uid.clone());
    out.writes.remove(key(uid));
    Ok(())
}

/// Writes entities that fit the schema and make no group a member of itself.
pub(crate) fn put(state: &dyn State, entities: &[Entity], out: &mut Effects) -> Result<(), Rejection> {
    let schema = policies::schema(state)?;
    for entity in entities {
        entity.check(schema.as_ref())?;
        out.writes.put(key(&entity.uid), entity)?;
    }
    if entities.iter().all(|entity| entity.parents.is_empty()) {
        return Ok(());
    }
    // An entity that can have no members lengthens no chain of groups but its own.
    let leaves = schema.is_some_and(|schema| entities.iter().all(|entity| !schema.allows_members(&entity.uid.kind)));
    let others = if leaves { groups_above(state, entities)? } else { all(state, None)? };
    Ok(Registry::check_groups(others.iter().chain(entities))?)
}

fn groups_above(state: &dyn State, entities: &[Entity]) -> Result<Vec<Entity>, StateError> {
    let mut wanted: Vec<_> = entities.iter().flat_map(|entity| &entity.parents).cloned().collect();
    let (mut seen, mut groups) = (BTreeSet::new(), Vec::new());
    while let Some(uid) = wanted.pop() {
        if seen.insert(uid.clone())
            && let Some(group) = get(state, &uid)?
        {
            wanted.extend(group.parents.iter().cloned());
            groups.push(group);
        }
    }
    Ok(groups)
}

fn describe(verb: &str, entity: &Entity, out: &mut Effects) {
    let groups = entity.parents.iter().map(|group| format!("in {group}"));
    let details: Vec<_> = groups.chain(entity.attrs.iter().map(|(key, value)| format!("{key}={value}"))).collect();
    let colon = if details.is_empty() { "" } else { ": " };
    out.what = format!("{verb} {}{colon}{:.1000}", entity.uid, details.join(", "));
    out.about.push(entity.uid.clone());
}

fn missing(uid: &EntityId) -> Problem {
    Problem::new(uid, "it is not in the registry").hint("see `hearthgate entity list`")
}
