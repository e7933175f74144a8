//! Who may sign: members, their validators, and the users and gateways that members certify.
//!
//! The consortium's authority is its members' keys, each for its own organisation. No one key can
//! speak for another member, and a certificate counts only while its issuer is a member.

mod certificate;

use std::fmt;

pub use certificate::{Certificate, Claims, Papers};
use hearthgate_chain::{Key, Validator};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::stamps::Stamps;
use super::work::Work;
use super::{COMMON, Call, Inadmissible, Verified, governance, homes, learning, refuse};
use crate::state::{decode, list, read};
use crate::{Rejection, State, StateError};

/// Where each key's holder is kept.
pub const PREFIX: &str = "key/";
const USERS: &str = "common/user/";

const USERS_EACH: usize = 200;

/// What a key's holder is to the consortium.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// An organisation. It votes and certifies.
    Member,
    /// A person or program of a member's. It sends orders.
    User,
    /// A home.
    Gateway,
    /// A member's validator. It aggregates for the member in federated learning.
    Validator,
}

/// A key's holder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Signer {
    /// What it is.
    pub role: Role,
    /// Its name.
    pub name: SmolStr,
    /// Its organisation.
    pub member: SmolStr,
    /// When its certificate ends.
    pub expires: Timestamp,
    /// When it was revoked, or left.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revoked: Option<Timestamp>,
}

/// A certificate, brought by its holder.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Registration {
    /// The certificate.
    pub certificate: Certificate,
    /// A gateway's: the verifier key of its shared log.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log: Option<String>,
}

/// A user or gateway as it is registered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Registered {
    /// What its member says of it.
    pub claims: Claims,
    /// When it was revoked, or left.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revoked: Option<Timestamp>,
}

impl Registered {
    /// Whether it may take part at this time.
    pub fn stands(&self, time: Timestamp) -> bool {
        time < self.claims.expires && self.revoked.is_none_or(|revoked| time < revoked)
    }
}

/// Every key's holder.
pub fn all(state: &dyn State) -> Result<Vec<Signer>, StateError> {
    Ok(list(state, PREFIX)?.into_iter().map(|(_, signer)| signer).collect())
}

/// The holder of a key, if it was ever registered.
pub fn signer(state: &dyn State, key: Key) -> Result<Option<Signer>, StateError> {
    read(state, &format!("{PREFIX}{key}"))
}

/// Every user, by name.
pub fn users(state: &dyn State) -> Result<Vec<Registered>, StateError> {
    Ok(list(state, USERS)?.into_iter().map(|(_, user)| user).collect())
}

/// One user.
pub fn user(state: &dyn State, name: &str) -> Result<Option<Registered>, StateError> {
    read(state, &format!("{USERS}{name}"))
}

/// Checks that a transaction could be in the next block, and gives who signed it.
pub fn admit(state: &dyn State, verified: &Verified, time: Timestamp) -> Result<Signer, Inadmissible> {
    authorise(state, verified, time).map(|(signer, _)| signer)
}

/// Whether a key's holder may read the keys that start with `prefix`. A gateway that was revoked
/// still may, so that it learns of that and can export its evidence.
pub fn may_read(state: &dyn State, key: Key, prefix: &str) -> Result<bool, StateError> {
    let Some(Signer { role, name, member, revoked, .. }) = signer(state, key)? else { return Ok(false) };
    if role == Role::Gateway {
        let holds_name = homes::gateway(state, &name)?.is_some_and(|gateway| gateway.claims.key == key);
        let own = prefix.starts_with(&homes::prefix(&name)) || learning::shows_home(prefix, &name);
        return Ok(holds_name && (prefix.starts_with(COMMON) || own));
    }
    if revoked.is_some() || governance::member(state, &member)?.is_none() {
        return Ok(false);
    }
    let own_orders = format!("order/{member}/");
    let in_home = prefix.strip_prefix("home/").and_then(|rest| rest.split_once('/')).map_or(prefix, |(_, rest)| rest);
    let public = prefix.starts_with(COMMON) || prefix.starts_with(learning::PUBLIC);
    Ok(role != Role::User || public || in_home.starts_with(&own_orders))
}

pub(super) fn authorise(
    state: &dyn State,
    verified: &Verified,
    time: Timestamp,
) -> Result<(Signer, Stamps), Inadmissible> {
    let known = signer(state, verified.signer())?;
    let signer = match verified.call() {
        Call::Register(registration) => certified(state, verified, &registration.certificate, known)?,
        _ => known.ok_or(Inadmissible::Stranger("its key is not registered"))?,
    };
    if signer.revoked.is_some() {
        return Err(Inadmissible::Stranger("it was revoked, or has left"));
    }
    if time >= signer.expires {
        return Err(Inadmissible::Stranger("its certificate has expired"));
    }
    if governance::member_key(state, &signer.member)?.is_none() {
        return Err(Inadmissible::Stranger("its organisation is not a member"));
    }
    Ok((signer, Stamps::load(state, verified.signer())?.with(verified.stamp(), time)?))
}

fn certified(
    state: &dyn State,
    verified: &Verified,
    certificate: &Certificate,
    known: Option<Signer>,
) -> Result<Signer, Inadmissible> {
    let claims = &certificate.claims;
    let issuer = governance::member(state, &claims.member)?;
    if claims.key != verified.signer() {
        return Err(Inadmissible::Stranger("the certificate is for another key"));
    }
    if !issuer.map_or(Ok(false), |key| certificate.is_signed(key, verified.ledger()))? {
        return Err(Inadmissible::Stranger("the certificate is not signed by a member of this consortium"));
    }
    let revoked = known.and_then(|known| known.revoked).filter(|&revoked| claims.issued <= revoked);
    Ok(claims.signer(revoked))
}

pub(super) fn register(work: &mut Work<'_>, registration: &Registration) -> Result<String, Rejection> {
    let claims = &registration.certificate.claims;
    let Claims { role, name, member, key, .. } = claims;
    claims.check()?;
    let other = |held: &Signer| held.revoked.is_none() && (held.role, &held.name) != (*role, name);
    if let Some(held) = signer(work, *key)?.filter(other) {
        return Err(refuse(name, format_args!("this key is the {} {}'s", held.role, held.name)));
    }
    if let Some(old) = read::<Registered>(work, &place(*role, name))? {
        if old.claims.member != *member || (old.claims.key != *key && old.stands(work.time)) {
            return Err(refuse(name, format_args!("this name is taken, by a {role} of {}", old.claims.member)));
        }
        if claims.issued < old.claims.issued {
            return Err(refuse(name, "it has registered with a later certificate"));
        }
        if old.claims.key != *key {
            retire(work, &old)?;
        }
    } else if *role == Role::User {
        let users = work.scan(USERS)?.into_iter().filter_map(|(key, row)| decode::<Registered>(&key, &row).ok());
        let users = users.filter(|it| it.claims.member == *member);
        if users.count() >= USERS_EACH {
            return Err(refuse(
                member,
                format_args!("a member has at most {USERS_EACH} users; certify this key under a revoked user's name"),
            ));
        }
    }
    match role {
        Role::Gateway => homes::register(work, claims, registration.log.as_deref())?,
        _ if governance::member(work, name)?.is_some() => return Err(refuse(name, "this name is a member's")),
        _ => {}
    }
    work.put(place(*role, name), &Registered { claims: claims.clone(), revoked: None })?;
    work.put(format!("{PREFIX}{key}"), &claims.signer(None))?;
    Ok(format!("register the {role} {name} of {member}"))
}

pub(super) fn revoke(work: &mut Work<'_>, member: &str, role: Role, name: &str) -> Result<String, Rejection> {
    let found = read::<Registered>(work, &place(role, name))?.filter(|it| it.claims.role == role);
    let found = found.filter(|it| it.claims.member == member && it.revoked.is_none());
    let found = found.ok_or_else(|| refuse(name, format_args!("{member} has no such {role}, or it is revoked")))?;
    retire(work, &found)?;
    if role == Role::Gateway {
        homes::withdraw(work, &found.claims)?;
    }
    work.put(place(role, name), &Registered { revoked: Some(work.time), ..found })?;
    Ok(format!("revoke the {role} {name}"))
}

/// Lets the keys of a new set of validators sign, in place of the old set's. A key that has another use keeps that.
pub(super) fn seat_validators(work: &mut Work<'_>, old: &[Validator], new: &[Validator]) -> Result<(), StateError> {
    for Validator { key, .. } in old {
        if signer(work, *key)?.is_some_and(|held| held.role == Role::Validator) {
            work.remove(format!("{PREFIX}{key}"));
        }
    }
    for Validator { key, member, .. } in new {
        if signer(work, *key)?.is_none() {
            let (name, member, expires) = (member.into(), member.into(), Timestamp::MAX);
            work.put(
                format!("{PREFIX}{key}"),
                &Signer { role: Role::Validator, name, member, expires, revoked: None },
            )?;
        }
    }
    Ok(())
}

/// Ends a key's registration, unless the key has gone on to another.
fn retire(work: &mut Work<'_>, Registered { claims, .. }: &Registered) -> Result<(), StateError> {
    if signer(work, claims.key)?.is_some_and(|held| held == claims.signer(None)) {
        work.put(format!("{PREFIX}{}", claims.key), &claims.signer(Some(work.time)))?;
    }
    Ok(())
}

/// Where a user's or a gateway's registration is kept.
pub fn place(role: Role, name: &str) -> String {
    match role {
        Role::Gateway => format!("{}gateway", homes::prefix(name)),
        Role::Member | Role::User | Role::Validator => format!("{USERS}{name}"),
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
