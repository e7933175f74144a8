//! The passes that owners have given.

use std::collections::BTreeSet;

use hearthgate_policy::Pass;
use hearthgate_types::{DeviceId, EntityId, Problem};
use jiff::Timestamp;
use smol_str::{SmolStr, format_smolstr};

use crate::state::{list, read};
use crate::{Effects, Rejection, State, StateError, check_name, entities, policies};

/// Where the passes are kept.
pub const PREFIX: &str = "pass/";

/// Every pass, ended ones too.
pub fn all(state: &dyn State) -> Result<Vec<Pass>, StateError> {
    Ok(list(state, PREFIX)?.into_iter().map(|(_, pass)| pass).collect())
}

/// The holder's name with the first number that no pass has.
pub fn free_name(state: &dyn State, holder: &EntityId) -> Result<SmolStr, StateError> {
    // The number must fit within the limit on a name.
    let holder = &holder.id[..holder.id.floor_char_boundary(180)];
    let stem = format!("{PREFIX}{holder}-");
    let taken: BTreeSet<_> = state.scan(&stem)?.into_iter().map(|(key, _)| key).collect();
    let number = (1..).find(|number| !taken.contains(&format!("{stem}{number}"))).unwrap_or(1);
    Ok(format_smolstr!("{holder}-{number}"))
}

pub(crate) fn grant(state: &dyn State, pass: &Pass, time: Timestamp, out: &mut Effects) -> Result<(), Rejection> {
    check_name(&pass.name)?;
    check_name(&pass.subject.id)?;
    let fault = |cause: &str| Err(Problem::new(format_args!("pass {}", pass.name), cause).into());
    let key = format!("{PREFIX}{}", pass.name);
    if read::<Pass>(state, &key)?.is_some_and(|old| old.until > time) {
        return fault("there is one of this name already; revoke it first, or pick another name");
    }
    if pass.until <= pass.from.map_or(time, |from| from.max(time)) {
        return fault("it would end before it starts");
    }
    if let Some(schema) = policies::schema(state)?
        && let Some(action) = pass.actions.iter().find(|action| !schema.has_action(action))
    {
        return fault(&format!("the schema has no action {action:?}"));
    }
    for (action, limit) in &pass.limits {
        if !pass.actions.contains(action) {
            return fault(&format!("it limits {}, but does not include {action}", limit.key));
        }
        if !(limit.min.is_finite() && limit.max.is_finite() && limit.min <= limit.max) {
            return fault(&format!("no value is {limit}"));
        }
    }
    for device in &pass.devices {
        entities::require(state, &device.entity())?;
    }
    out.what = format!("grant pass {} to {}: {:.1000}, until {:.0}", pass.name, pass.subject, pass.terms(), pass.until);
    out.about.push(pass.subject.clone());
    out.about.extend(pass.devices.iter().take(100).map(DeviceId::entity));
    Ok(out.writes.put(key, pass)?)
}

pub(crate) fn revoke(state: &dyn State, name: &str, out: &mut Effects) -> Result<(), Rejection> {
    let key = format!("{PREFIX}{name}");
    let missing = || Problem::new(format_args!("pass {name}"), "there is none").hint("see `hearthgate pass list`");
    out.about.push(read::<Pass>(state, &key)?.ok_or_else(missing)?.subject);
    out.what = format!("revoke pass {name}");
    out.writes.remove(key);
    Ok(())
}

/// Takes a removed device out of every pass, or the next device of that name would inherit them.
pub(crate) fn forget_device(state: &dyn State, uid: &EntityId, out: &mut Effects) -> Result<(), StateError> {
    for mut pass in all(state)?.into_iter().filter(|pass| uid.kind == EntityId::DEVICE && pass.subject != *uid) {
        if pass.devices.remove(&DeviceId(uid.id.clone())) {
            out.writes.put(format!("{PREFIX}{}", pass.name), &pass)?;
        }
    }
    Ok(())
}

/// Whether a stored value is a pass that `subject` holds.
pub(crate) fn is_held(key: &str, value: &[u8], subject: &EntityId) -> bool {
    key.starts_with(PREFIX) && serde_json::from_slice(value).is_ok_and(|pass: Pass| pass.subject == *subject)
}
