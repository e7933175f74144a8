//! What the ledger holds about a person, so that none of it outlives them there.

use hearthgate_types::EntityId;

use crate::{Effects, State, StateError, certificates, entities, passes};

/// Whether this version of a key holds something about `person`.
pub fn concerns(key: &str, value: &[u8], person: &EntityId) -> bool {
    key == entities::key(person) || certificates::is_tied(key, value, person) || passes::is_held(key, value, person)
}

/// Removes what lets `person` in. Otherwise it would work again for the next person of that name.
pub(crate) fn withdraw(state: &dyn State, person: &EntityId, out: &mut Effects) -> Result<usize, StateError> {
    let mut rows = state.scan(certificates::PREFIX)?;
    rows.extend(state.scan(certificates::holders::PREFIX)?);
    rows.extend(state.scan(passes::PREFIX)?);
    rows.retain(|(key, value)| concerns(key, value, person));
    let count = rows.len();
    rows.into_iter().for_each(|(key, _)| out.writes.remove(key));
    Ok(count)
}
