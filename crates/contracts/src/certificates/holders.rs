//! Devices and services that hold certificates from the home's authority.

use std::collections::BTreeSet;
use std::{fmt, iter, mem};

use hearthgate_types::{Bytes, EntityId, Problem, quoted};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{Scope, describe_rights};
use crate::state::{list, read};
use crate::{Effects, Rejection, State, StateError};

/// Where the holders are kept.
pub const PREFIX: &str = "certificate/";
/// A signature is tried against each of a holder's certificates, so they must be few.
const EARLIER: usize = 3;
/// Each renewal stays in the ledger, so a device may not make them at will.
const RENEWAL_PAUSE: SignedDuration = SignedDuration::from_hours(1);

/// A name with its rights, and the certificates that prove it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Holder {
    /// The name that records show, and the `keyid` of its signatures.
    pub name: SmolStr,
    /// What it may do.
    pub scopes: BTreeSet<Scope>,
    /// The one subject that it may ask as, if it is tied to one.
    pub subject: Option<EntityId>,
    /// When its first certificate was issued. An earlier holder may have had the same name.
    pub created: Timestamp,
    /// How long the last certificate that the owner gave it was good for. One that it renews is good for no longer.
    pub lifetime_seconds: i64,
    /// Until when it may renew by itself, if at all.
    pub renew_until: Option<Timestamp>,
    /// Its newest certificate.
    pub current: Certificate,
    /// Certificates that were renewed, newest first. They work until they expire.
    pub earlier: Vec<Certificate>,
}

/// One certificate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Certificate {
    /// The SHA-256 of its DER.
    pub hash: Bytes<32>,
    /// The key that it certifies.
    pub key: Key,
    /// When it was signed.
    pub issued: Timestamp,
    /// When it stops working.
    pub expires: Timestamp,
    /// The certificate that the holder proved to get this one. There is none if the owner gave it.
    pub renews: Option<Bytes<32>>,
    /// The certificate itself.
    pub pem: String,
}

/// A holder's public key. Its JSON has the algorithm's name in RFC 9421.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Key {
    /// Ed25519.
    #[serde(rename = "ed25519")]
    Ed25519(Bytes<32>),
    /// An uncompressed point on P-256.
    #[serde(rename = "ecdsa-p256-sha256")]
    P256(Bytes<65>),
}

/// A holder's next certificate.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Renewal {
    /// The holder.
    pub name: SmolStr,
    /// The new certificate.
    pub certificate: Certificate,
    /// A new limit on the holder's own renewals. Only the owner's renewal can set one.
    pub renew_until: Option<Timestamp>,
}

impl Holder {
    /// Its certificates, newest first. Some may have expired.
    pub fn certificates(&self) -> impl Iterator<Item = &Certificate> {
        iter::once(&self.current).chain(&self.earlier)
    }

    /// When a certificate that it renews by itself at `time` must end.
    pub fn own_renewal_ends(&self, time: Timestamp) -> Result<Timestamp, Problem> {
        let until = self.renew_until.filter(|until| *until > time).ok_or_else(|| {
            fault(&self.name, "it may not renew itself").hint("the owner allows that with --renew-until")
        })?;
        let whole = time.checked_add(SignedDuration::from_secs(self.lifetime_seconds)).unwrap_or(Timestamp::MAX);
        Ok(whole.min(until.max(self.current.expires)))
    }

    /// Whether it has renewed by itself too lately to do so again.
    pub fn has_just_renewed(&self, time: Timestamp) -> bool {
        self.current.renews.is_some() && time.duration_since(self.current.issued).abs() < RENEWAL_PAUSE
    }

    /// The certificate that it proved is the only one that it is known to have, so that one is kept.
    fn renew_itself(&mut self, new: &Certificate, proved: Bytes<32>, time: Timestamp) -> Result<(), Problem> {
        let refuse = |cause| Err(fault(&self.name, cause));
        let Some(kept) = self.certificates().find(|old| old.hash == proved && old.expires > time) else {
            return refuse("the certificate that asks is revoked or expired");
        };
        if new.expires > self.own_renewal_ends(new.issued.min(time))? {
            return refuse("it would last longer than the owner allows");
        }
        // An earlier certificate may only try again after a lost answer. It must not oust one from the owner.
        if proved != self.current.hash && self.current.renews != Some(proved) {
            return refuse("a newer certificate exists, and only that one can be renewed");
        }
        if self.has_just_renewed(time) {
            return refuse("it renewed itself less than an hour ago");
        }
        (self.earlier, self.current) = (vec![kept.clone()], new.clone());
        Ok(())
    }

    fn renew_as_owner(&mut self, renewal: &Renewal, time: Timestamp) -> Result<(), Problem> {
        self.earlier.insert(0, mem::replace(&mut self.current, renewal.certificate.clone()));
        self.earlier.retain(|old| old.expires > time);
        if self.earlier.len() > EARLIER {
            let problem = fault(&self.name, format_args!("{} of its certificates still work", self.earlier.len()));
            return Err(problem.hint("once the device has the newest, run `hearthgate certificate revoke --earlier`"));
        }
        self.lifetime_seconds = self.current.lifetime_seconds();
        self.renew_until = renewal.renew_until.or(self.renew_until);
        Ok(())
    }

    fn save(&self, verb: &str, rights: &str, time: Timestamp, out: &mut Effects) -> Result<(), Rejection> {
        let Self { name, current: Certificate { expires, .. }, .. } = self;
        if *expires <= time {
            return Err(fault(name, "it would have expired already").into());
        }
        let until = self.renew_until.filter(|until| *until > time);
        let renewable = until.map(|until| format!(", renewable until {until:.0}")).unwrap_or_default();
        out.what = format!("{verb} certificate {name}{rights}, until {expires:.0}{renewable}");
        out.about.extend(self.subject.clone());
        Ok(out.writes.put(key(name), self)?)
    }
}

impl Certificate {
    /// How long it is good for.
    pub fn lifetime_seconds(&self) -> i64 {
        self.expires.as_second() - self.issued.as_second()
    }
}

impl Key {
    /// The name of its algorithm in RFC 9421.
    pub fn algorithm(&self) -> &'static str {
        match self {
            Self::Ed25519(_) => "ed25519",
            Self::P256(_) => "ecdsa-p256-sha256",
        }
    }

    /// The key as a certificate holds it.
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Ed25519(key) => &key.0,
            Self::P256(key) => &key.0,
        }
    }
}

/// Every holder, expired ones too.
pub fn all(state: &dyn State) -> Result<Vec<Holder>, StateError> {
    Ok(list(state, PREFIX)?.into_iter().map(|(_, holder)| holder).collect())
}

/// The holder of this name.
pub fn get(state: &dyn State, name: &str) -> Result<Holder, Rejection> {
    let missing = || fault(name, "there is none").hint("see `hearthgate certificate list`");
    Ok(read(state, &key(name))?.ok_or_else(missing)?)
}

/// Refuses a name that a header or a file name could not carry as it is.
pub fn check_name(name: &str) -> Result<(), Problem> {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.@".contains(&byte);
    if name.is_empty() || name.len() > 64 || !name.bytes().all(plain) {
        let cause = "a certificate's name takes 1 to 64 ASCII letters, digits and the signs - _ . @";
        return Err(Problem::new(quoted(&name), cause));
    }
    Ok(())
}

pub(crate) fn issue(state: &dyn State, holder: &Holder, time: Timestamp, out: &mut Effects) -> Result<(), Rejection> {
    let name = &holder.name;
    check_name(name)?;
    if read::<Holder>(state, &key(name))?.is_some_and(|old| old.certificates().any(|it| it.expires > time)) {
        let problem = fault(name, "there is one of this name already");
        return Err(problem.hint("renew it, revoke it first, or pick another name").into());
    }
    let rights = describe_rights("certificate", name, &holder.scopes, holder.subject.as_ref())?;
    holder.save("issue", &format!(" to {rights}"), time, out)
}

pub(crate) fn renew(state: &dyn State, renewal: &Renewal, time: Timestamp, out: &mut Effects) -> Result<(), Rejection> {
    let mut holder = get(state, &renewal.name)?;
    match renewal.certificate.renews {
        Some(proved) => holder.renew_itself(&renewal.certificate, proved, time)?,
        None => holder.renew_as_owner(renewal, time)?,
    }
    holder.save("renew", "", time, out)
}

pub(crate) fn revoke(state: &dyn State, name: &str, out: &mut Effects) -> Result<(), Rejection> {
    out.about.extend(get(state, name)?.subject);
    out.what = format!("revoke certificate {name}");
    out.writes.remove(key(name));
    Ok(())
}

pub(crate) fn revoke_earlier(state: &dyn State, name: &str, out: &mut Effects) -> Result<(), Rejection> {
    let mut holder = get(state, name)?;
    if mem::take(&mut holder.earlier).is_empty() {
        return Err(fault(name, "it has no earlier certificate").into());
    }
    out.about.extend(holder.subject.clone());
    out.what = format!("revoke the earlier certificates of {name}");
    Ok(out.writes.put(key(name), &holder)?)
}

fn key(name: &str) -> String {
    format!("{PREFIX}{name}")
}

fn fault(name: &str, cause: impl fmt::Display) -> Problem {
    Problem::new(format_args!("certificate {name}"), cause)
}
