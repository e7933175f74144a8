//! Devices: an entity for the policies, and an address that the owner accepted.

use std::collections::BTreeSet;

use hearthgate_policy::Entity;
use hearthgate_types::{Binding, DeviceId, DeviceKind, EntityId, Json, Object, Problem};
use serde::{Deserialize, Serialize};

use crate::entities::{self, Edit};
use crate::state::{list, read};
use crate::{Effects, Rejection, State, StateError, check_name, policies};

/// Where the addresses are kept.
pub const PREFIX: &str = "binding/";
/// A change's record names at most this many of its devices.
const NAMED: usize = 100;

/// A device to add.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewDevice {
    /// Its name.
    pub name: DeviceId,
    /// What it is.
    pub kind: DeviceKind,
    /// Where it is reached, if the gateway stands in front of it.
    pub binding: Option<Binding>,
    /// Its attributes, besides `kind` and `criticality`.
    pub attrs: Object,
    /// Its groups.
    pub parents: BTreeSet<EntityId>,
}

/// A device whose address is to change.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Readdressed {
    /// Its name.
    pub name: DeviceId,
    /// The address that it must still have.
    pub old: Binding,
    /// The one that it gets.
    pub new: Binding,
}

/// A device's address.
pub fn binding(state: &dyn State, device: &DeviceId) -> Result<Option<Binding>, StateError> {
    read(state, &format!("{PREFIX}{device}"))
}

/// Every device that has an address.
pub fn bindings(state: &dyn State) -> Result<Vec<(DeviceId, Binding)>, StateError> {
    Ok(list(state, PREFIX)?.into_iter().map(|(name, binding)| (name.as_str().into(), binding)).collect())
}

/// Makes an edit give a device another kind, and that kind's criticality unless the edit names one.
pub fn set_kind(known: &Entity, edit: &mut Edit, kind: DeviceKind) {
    for (key, value) in [("kind", kind.to_string().as_str()), ("criticality", kind.criticality())] {
        if known.attrs.contains_key(key) {
            edit.attrs.entry(key.into()).or_insert(value.into());
        }
    }
}

pub(crate) fn add(state: &dyn State, devices: &[NewDevice], out: &mut Effects) -> Result<(), Rejection> {
    let schema = policies::schema(state)?;
    let mut added = Vec::new();
    for device in devices {
        check_name(&device.name.0)?;
        let uid = device.name.entity();
        let known = entities::get(state, &uid)?;
        // An imported device may get its address this way, and keeps its attributes.
        let bound = binding(state, &device.name)?.is_some() || out.writes.0.contains_key(&key(&uid));
        if bound || (known.is_some() && device.binding.is_none()) {
            return Err(Problem::new(uid, "it is in the registry already")
                .hint("use `device set` to change it")
                .into());
        }
        let mut entity = known.unwrap_or_else(|| Entity::new(uid));
        let kind = device.kind.to_string();
        for (name, value) in [("kind", kind.as_str()), ("criticality", device.kind.criticality())] {
            if schema.as_ref().is_none_or(|schema| schema.declares(EntityId::DEVICE, name)) {
                entity.attrs.entry(name.into()).or_insert(value.into());
            }
        }
        entity.attrs.extend(device.attrs.clone());
        entity.parents.extend(device.parents.iter().cloned());
        if let Some(binding) = &device.binding {
            out.writes.put(key(&entity.uid), binding)?;
        }
        added.push(entity);
    }
    out.what = match devices {
        [device] => format!("add {} {}{}", device.kind, device.name.entity(), address(device.binding.as_ref())),
        _ => format!("add {} devices", devices.len()),
    };
    out.about.extend(added.iter().take(NAMED).map(|entity| entity.uid.clone()));
    entities::put(state, &added, out)
}

pub(crate) fn edit(state: &dyn State, edit: &Edit, binding: &Binding, out: &mut Effects) -> Result<(), Rejection> {
    entities::edit(state, edit, out)?;
    out.what += &address(Some(binding));
    Ok(out.writes.put(key(&edit.uid), binding)?)
}

pub(crate) fn readdress(state: &dyn State, devices: &[Readdressed], out: &mut Effects) -> Result<(), Rejection> {
    for Readdressed { name, old, new } in devices {
        if binding(state, name)?.as_ref() != Some(old) {
            return Err(Problem::new(name.entity(), "its address has been changed meanwhile").into());
        }
        out.writes.put(key(&name.entity()), new)?;
    }
    out.what = match devices {
        [device] => format!("update the address of {}{}", device.name.entity(), address(Some(&device.new))),
        _ => format!("update the addresses of {} devices", devices.len()),
    };
    out.about.extend(devices.iter().take(NAMED).map(|device| device.name.entity()));
    Ok(())
}

/// Removes a device's address, and takes it out of each user's `devices`, or the next device of that name would be theirs.
pub(crate) fn unbind(state: &dyn State, uid: &EntityId, out: &mut Effects) -> Result<(), StateError> {
    if uid.kind != EntityId::DEVICE {
        return Ok(());
    }
    if state.get(&key(uid))?.is_some() {
        out.writes.remove(key(uid));
    }
    let is_it = |item: &Json| item.get("__entity").unwrap_or(item).get("id").unwrap_or(item).as_str() == Some(&uid.id);
    for mut user in entities::all(state, Some(EntityId::USER))? {
        if let Some(Json::List(devices)) = user.attrs.get_mut("devices")
            && devices.iter().any(is_it)
        {
            devices.retain(|item| !is_it(item));
            out.writes.put(entities::key(&user.uid), &user)?;
        }
    }
    Ok(())
}

fn key(uid: &EntityId) -> String {
    format!("{PREFIX}{}", uid.id)
}

fn address(binding: Option<&Binding>) -> String {
    let Some(Binding { dialect, topic, login, .. }) = binding else { return String::new() };
    let login = login.as_ref().map(|login| format!(", under the login {login:?}"));
    format!(", at {dialect} {topic:?}{}", login.unwrap_or_default())
}
