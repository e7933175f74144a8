//! Which issuer of private credentials may vouch for which attribute, and which pseudonyms are barred.

use hearthgate_credentials::{Listing, PSEUDONYM, is_fingerprint};
use hearthgate_types::{EntityId, Problem, quoted};

use crate::state::list;
use crate::{Effects, Rejection, State, StateError};

/// Where the issuers are kept.
pub const PREFIX: &str = "issuer/";
/// Where the barred pseudonyms are kept.
pub const BARRED: &str = "barred/";

const ISSUERS: usize = 32;

/// The trusted issuers, by name.
pub fn all(state: &dyn State) -> Result<Vec<Listing>, StateError> {
    Ok(list(state, PREFIX)?.into_iter().map(|(_, listing)| listing).collect())
}

/// The barred pseudonyms.
pub fn barred(state: &dyn State) -> Result<Vec<String>, StateError> {
    Ok(list::<bool>(state, BARRED)?.into_iter().map(|(pseudonym, _)| pseudonym).collect())
}

/// Lists an issuer, or changes what a listed one vouches for.
pub(crate) fn trust(state: &dyn State, listing: &Listing, out: &mut Effects) -> Result<(), Rejection> {
    listing.check()?;
    let (name, id) = (listing.card.name(), listing.card.id());
    let fault = |cause: String| Problem::new(format_args!("issuer {name}"), cause);
    let mut others = all(state)?;
    others.retain(|other| other.card != listing.card);
    // A card's name is its maker's claim, so it must not displace the issuer that has that name.
    if others.iter().any(|other| other.card.name().eq_ignore_ascii_case(name)) {
        let problem = fault("another card is listed under this name".into());
        return Err(problem.hint("remove that first, or list this one with --name").into());
    }
    if let Some(same) = others.iter().find(|other| other.card.id() == id) {
        return Err(fault(format!("it is listed already, as {}", same.card.name())).into());
    }
    if others.len() >= ISSUERS {
        return Err(fault(format!("at most {ISSUERS} issuers can be listed")).into());
    }
    out.what = format!("trust issuer {name} ({id}) for {}", listing.vouched());
    Ok(out.writes.put(format!("{PREFIX}{name}"), listing)?)
}

pub(crate) fn distrust(state: &dyn State, name: &str, out: &mut Effects) -> Result<(), Rejection> {
    let key = format!("{PREFIX}{name}");
    if state.get(&key)?.is_none() {
        return Err(Problem::new(format_args!("issuer {}", quoted(&name)), "it is not listed").into());
    }
    out.what = format!("stop trusting issuer {name}");
    out.writes.remove(key);
    Ok(())
}

pub(crate) fn set_barred(state: &dyn State, pseudonym: &str, bar: bool, out: &mut Effects) -> Result<(), Rejection> {
    let fault = |cause| Problem::new(quoted(&pseudonym), cause).hint("see `hearthgate visit list`");
    if !is_fingerprint(pseudonym) {
        return Err(fault("a pseudonym has 32 hex digits, in lower case").into());
    }
    let (key, holder) = (format!("{BARRED}{pseudonym}"), EntityId::new(PSEUDONYM, pseudonym));
    match (bar, state.get(&key)?) {
        (true, _) => out.writes.put(key, &true)?,
        (false, Some(_)) => out.writes.remove(key),
        (false, None) => return Err(fault("it is not barred").into()),
    }
    out.what = format!("{} {holder}", if bar { "bar" } else { "lift the bar on" });
    out.about.push(holder);
    Ok(())
}
