//! The registries and the versioned policies, as contracts.
//!
//! [`execute`] is a deterministic function from state, a signed transaction and a time to
//! writes and an event. It reads no clock and no disk, so any ledger can host it.

pub mod certificates;
pub mod consents;
pub mod consortium;
pub mod devices;
pub mod entities;
pub mod issuers;
pub mod membership;
pub mod passes;
pub mod policies;
pub mod resources;
mod state;
mod transaction;
pub mod users;

use hearthgate_types::{EntityId, Problem, Problems, quoted};
use jiff::Timestamp;
pub use state::{Rows, State, StateError, Under, Writes};
pub use transaction::{Change, Transaction};

/// What an accepted transaction does.
#[derive(Debug, Default)]
pub struct Effects {
    /// The keys that it sets or removes.
    pub writes: Writes,
    /// What it did, in words.
    pub what: String,
    /// The entities that `what` names.
    pub about: Vec<EntityId>,
    /// What is legal but is probably a mistake.
    pub warnings: Vec<Problem>,
}

/// Why a transaction changes nothing.
#[derive(Debug, thiserror::Error)]
pub enum Rejection {
    /// The change is at fault.
    #[error(transparent)]
    Invalid(#[from] Problems),
    /// Its signature, signer or sequence number is at fault.
    #[error("the transaction is not accepted: {0}")]
    Unauthorised(&'static str),
    /// The host is at fault.
    #[error(transparent)]
    State(#[from] StateError),
}

impl From<Problem> for Rejection {
    fn from(problem: Problem) -> Self {
        Self::Invalid(problem.into())
    }
}

/// Checks a transaction against the state, and gives its effects.
pub fn execute(state: &dyn State, transaction: &Transaction, time: Timestamp) -> Result<Effects, Rejection> {
    let mut effects = Effects::default();
    let out = &mut effects;
    certificates::authorise(state, transaction, out)?;
    match &transaction.change {
        Change::Found => out.what = "found the home".into(),
        Change::ReplaceSigner(new) => certificates::replace_signer(state, &transaction.signer, new, out)?,
        Change::NoteAuthority(hash) => {
            out.what = format!("replace the TLS authority; its certificate's hash is {hash}")
        }
        Change::ApplyRules(files) => policies::apply(state, files, &transaction.by, time, out)?,
        Change::RollBack(version) => policies::roll_back(state, *version, &transaction.by, time, out)?,
        Change::Import(imported) => entities::import(state, imported, out)?,
        Change::Add(entity) => entities::add(state, entity, out)?,
        Change::Edit(edit) => entities::edit(state, edit, out)?,
        Change::Remove(entity) => entities::remove(state, entity, out)?,
        Change::AddDevices(added) => devices::add(state, added, out)?,
        Change::EditDevice(edit, binding) => devices::edit(state, edit, binding, out)?,
        Change::Readdress(changed) => devices::readdress(state, changed, out)?,
        Change::SetResource(name, resource) => resources::set(state, "home", name, resource, out)?,
        Change::RemoveResource(name) => resources::remove(state, name, out)?,
        Change::TrustIssuer(listing) => issuers::trust(state, listing, out)?,
        Change::DistrustIssuer(name) => issuers::distrust(state, name, out)?,
        Change::Bar(pseudonym) => issuers::set_barred(state, pseudonym, true, out)?,
        Change::Unbar(pseudonym) => issuers::set_barred(state, pseudonym, false, out)?,
        Change::Join(joined) => membership::set(state, joined, time, out)?,
        Change::Leave => membership::leave(state, time, out)?,
        Change::OptIn(consent) => consents::give(state, consent, out)?,
        Change::OptOut(task) => consents::withdraw(state, task, time, out)?,
        Change::Cap(cap) => membership::cap(cap, out)?,
        Change::Uncap(member, device) => membership::uncap(member, device, out),
        Change::Lift(device) => membership::lift(state, device, time, out)?,
        Change::Grant(pass) => passes::grant(state, pass, time, out)?,
        Change::RevokePass(name) => passes::revoke(state, name, out)?,
        Change::IssueToken(token) => certificates::issue(state, token, time, out)?,
        Change::RevokeToken(name) => certificates::revoke(state, name, out)?,
        Change::IssueCertificate(holder) => certificates::holders::issue(state, holder, time, out)?,
        Change::RenewCertificate(renewal) => certificates::holders::renew(state, renewal, time, out)?,
        Change::RevokeCertificate(name) => certificates::holders::revoke(state, name, out)?,
        Change::RevokeEarlierCertificates(name) => certificates::holders::revoke_earlier(state, name, out)?,
    }
    Ok(effects)
}

/// Refuses a name that could pass for another on a terminal or in a log.
pub fn check_name(name: &str) -> Result<(), Problem> {
    if name.is_empty() || name.len() > 200 || name.trim() != name || name.contains(char::is_control) {
        let cause = "a name takes 1 to 200 bytes, with no control character and no space at either end";
        return Err(Problem::new(quoted(&name), cause));
    }
    Ok(())
}
