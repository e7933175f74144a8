//! Who may sign: members, and the users and gateways that members certify.
//!
//! The consortium's authority is its members' keys, each for its own organisation. No one key can
//! speak for another member, and a certificate counts only while its issuer is a member.

use std::fmt;

use ed25519_dalek::{Signer as _, SigningKey};
use hearthgate_chain::{Finality, Genesis, Key};
use hearthgate_types::{Bytes, Object, Problem, Source};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::work::Work;
use super::{COMMON, Call, Inadmissible, Verified, check_name, governance, homes, refuse};
use crate::state::{encode, list, read};
use crate::{Rejection, State, StateError, Writes};

/// Where each key's holder is kept.
pub const PREFIX: &str = "key/";
const USERS: &str = "common/user/";

/// A stamp may be this far from the ledger's time.
pub const FRESH_SECONDS: i64 = 60;
/// So many of a signer's transactions may overtake an earlier one.
const WINDOW: usize = 64;
const ATTRIBUTE_BYTES: usize = 1024;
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

/// What a member says of one of its users or gateways.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Claims {
    /// A user or a gateway.
    pub role: Role,
    /// Its name in the consortium.
    pub name: SmolStr,
    /// The member.
    pub member: SmolStr,
    /// Its key.
    pub key: Key,
    /// The limit that a gateway's devices draw on, such as its feeder's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<SmolStr>,
    /// What the shared policy may read of it.
    #[serde(default, skip_serializing_if = "Object::is_empty")]
    pub attrs: Object,
    /// When the member signed. It must be after any revocation of this key.
    pub issued: Timestamp,
    /// When it ends.
    pub expires: Timestamp,
}

/// Claims that a member has signed. It holds no secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Certificate {
    /// The claims.
    pub claims: Claims,
    /// The member's signature.
    pub signature: Bytes<64>,
}

/// The file that a member gives a user or gateway: its certificate, and how to find the consortium.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Papers {
    /// The format: [`Papers::VERSION`].
    pub version: u32,
    /// The certificate.
    pub certificate: Certificate,
    /// The consortium.
    pub genesis: Genesis,
    /// The changes of validators since the genesis.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub handovers: Vec<Finality>,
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

/// The stamps that a signer has used: one that covers all before it, then each later one.
pub(super) struct Stamps {
    key: String,
    used: Vec<i64>,
}

impl Certificate {
    /// Signs claims with a member's key, for the ledger with this id.
    pub fn issue(key: &SigningKey, ledger: &[u8; 32], claims: Claims) -> Result<Self, Rejection> {
        claims.check()?;
        Ok(Self { signature: Bytes(key.sign(&claims.message(ledger)?).to_bytes()), claims })
    }

    fn is_signed(&self, member: Key, ledger: &[u8; 32]) -> Result<bool, StateError> {
        Ok(member.signed(&self.claims.message(ledger)?, &self.signature.0))
    }
}

impl Papers {
    /// The format that this release writes.
    pub const VERSION: u32 = 1;

    /// Papers that lead to the founding validators.
    pub fn new(genesis: Genesis, certificate: Certificate) -> Self {
        Self { version: Self::VERSION, certificate, genesis, handovers: Vec::new() }
    }

    /// Reads the file.
    pub fn parse(source: &Source) -> Result<Self, Problem> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let malformed =
            |error| source.json_problem(&error).hint("give the file that `hearthgate-validator certify` made");
        if serde_json::from_str::<Versioned>(&source.text).map_err(malformed)?.version > Self::VERSION {
            return Err(Problem::new(&source.name, "it is from a newer hearthgate; upgrade to read it"));
        }
        let papers: Self = serde_json::from_str(&source.text).map_err(malformed)?;
        papers.genesis.check().map_err(|error| Problem::new(&source.name, error))?;
        Ok(papers)
    }
}

impl Claims {
    fn message(&self, ledger: &[u8; 32]) -> Result<Vec<u8>, StateError> {
        Ok([b"hearthgate certificate v1\n".as_slice(), ledger, &encode("the certificate", self)?].concat())
    }

    fn check(&self) -> Result<(), Rejection> {
        [&self.name].into_iter().chain(&self.limit).try_for_each(|name| check_name(name))?;
        if !self.key.is_sound() {
            return Err(refuse(self.key, "it is not a usable public key; copy it again"));
        }
        if self.role == Role::Member {
            return Err(refuse(&self.name, "a member is admitted by a motion, not by a certificate"));
        }
        if encode("the attributes", &self.attrs)?.len() > ATTRIBUTE_BYTES {
            return Err(refuse(&self.name, format_args!("its attributes take more than {ATTRIBUTE_BYTES} bytes")));
        }
        Ok(())
    }

    fn signer(&self, revoked: Option<Timestamp>) -> Signer {
        Signer { role: self.role, name: self.name.clone(), member: self.member.clone(), expires: self.expires, revoked }
    }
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
        return Ok(holds_name && (prefix.starts_with(COMMON) || prefix.starts_with(&homes::prefix(&name))));
    }
    if revoked.is_some() || governance::member(state, &member)?.is_none() {
        return Ok(false);
    }
    let own_orders = format!("order/{member}/");
    let in_home = prefix.strip_prefix("home/").and_then(|rest| rest.split_once('/')).map_or(prefix, |(_, rest)| rest);
    Ok(role == Role::Member || prefix.starts_with(COMMON) || in_home.starts_with(&own_orders))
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
    if verified.stamp().abs_diff(time.as_microsecond()) > FRESH_SECONDS.unsigned_abs() * 1_000_000 {
        return Err(Inadmissible::Untimely);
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
        let users = list::<Registered>(work, USERS)?.into_iter().filter(|(_, it)| it.claims.member == *member);
        if users.count() >= USERS_EACH {
            return Err(refuse(member, format_args!("a member has at most {USERS_EACH} users")));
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
        Role::Member | Role::User => format!("{USERS}{name}"),
    }
}

impl Stamps {
    fn load(state: &dyn State, signer: Key) -> Result<Self, StateError> {
        let key = format!("stamps/{signer}");
        let bytes = state.get(&key)?.unwrap_or_else(|| i64::MIN.to_be_bytes().into());
        Ok(Self { key, used: bytes.as_chunks().0.iter().copied().map(i64::from_be_bytes).collect() })
    }

    fn with(mut self, stamp: i64, time: Timestamp) -> Result<Self, Inadmissible> {
        match self.used.binary_search(&stamp) {
            Ok(_) | Err(0) => return Err(Inadmissible::Replayed),
            Err(at) => self.used.insert(at, stamp),
        }
        // A stamp that is no longer fresh needs no place of its own.
        let stale = self.used.partition_point(|&used| used < time.as_microsecond() - FRESH_SECONDS * 1_000_000);
        self.used.drain(..stale.saturating_sub(1).max(self.used.len().saturating_sub(WINDOW + 1)));
        Ok(self)
    }

    pub(super) fn save(self, writes: &mut Writes) {
        writes.0.insert(self.key, Some(self.used.into_iter().flat_map(i64::to_be_bytes).collect()));
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
