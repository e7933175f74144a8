//! An issuer: its key, and its register of who is owed which credentials.
//!
//! A holder is enrolled with one commitment, and everything that they are ever issued is signed over it. So a
//! renewal needs nothing from the holder, and cannot give them a second pseudonym.

use std::collections::{BTreeMap, BTreeSet};

use hearthgate_types::{Object, Problem, quoted};
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::bbs::{self, Commitment, Secret, Signature};
use crate::{Card, IssuerId, Site, Terms, Version};

/// One holder has at most this many grants from one issuer.
pub(crate) const GRANTS: usize = 100;

/// An issuer's private half.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Issuer {
    version: Version,
    card: Card,
    secret: Secret,
    holders: BTreeMap<SmolStr, Enrolled>,
}

/// A holder, as an issuer knows them.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Enrolled {
    commitment: Commitment,
    /// What they are owed.
    pub grants: Vec<Grant>,
    /// When the last credential that was signed for them lapses.
    pub signed_until: Timestamp,
}

/// What an issuer vouches for, period after period.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    /// The attributes.
    pub attributes: Object,
    /// The one home at which it counts.
    pub site: Option<Site>,
    /// The one date on which it counts.
    pub day: Option<Date>,
    /// No period that ends after this is signed. The time itself is in no credential.
    pub until: Option<Timestamp>,
}

/// What a holder hands an issuer, once. It says nothing about their secret, or about their other applications.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Application {
    pub(crate) version: Version,
    pub(crate) issuer: IssuerId,
    pub(crate) commitment: Commitment,
}

/// What an issuer hands a holder: all their credentials for this period and the next. Nobody else can use them.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Issued {
    version: Version,
    pub(crate) issuer: IssuerId,
    pub(crate) credentials: Vec<Credential>,
}

/// A grant, signed for one period.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Credential {
    pub(crate) attributes: Object,
    pub(crate) site: Option<Site>,
    pub(crate) terms: Terms,
    pub(crate) signature: Signature,
}

impl Issuer {
    /// An issuer with a new key and no holders.
    pub fn new(name: &str, attributes: BTreeSet<SmolStr>, period_hours: u16) -> Result<Self, Problem> {
        let (secret, key) = Secret::for_issuer().map_err(|flaw| Problem::new("the new key", flaw))?;
        let card = Card::new(name, attributes, period_hours, key)?;
        Ok(Self { version: Version, card, secret, holders: BTreeMap::new() })
    }

    /// Its public half.
    pub fn card(&self) -> &Card {
        &self.card
    }

    /// Its holders, by name.
    pub fn holders(&self) -> &BTreeMap<SmolStr, Enrolled> {
        &self.holders
    }

    /// Ties a holder to the secret behind an application. With `replace` it takes a new secret in place of
    /// a lost one, but not while a credential over the old one works: that would be two pseudonyms at once.
    pub fn enrol(
        &mut self,
        name: &str,
        application: &Application,
        replace: bool,
        now: Timestamp,
    ) -> Result<(), Problem> {
        let (fault, commitment) = (|cause: String| about(name, cause), application.commitment);
        if name.is_empty() || name.len() > 200 || name.trim() != name || name.contains(char::is_control) {
            return Err(fault("a name is one line of 1 to 200 bytes, with no space at either end".into()));
        }
        if application.issuer != *self.card.id() {
            return Err(fault("the application is for another issuer".into()));
        }
        // The library checks a commitment's proof only when it signs.
        let trial = self.card.statement(&Terms { period: 0, day: None }, None, &Object::new());
        bbs::sign(&self.secret, &trial, &commitment).map_err(|flaw| fault(format!("the application: {flaw}")))?;
        for (other, enrolled) in &self.holders {
            let is_same = bbs::is_same(&enrolled.commitment, &commitment);
            if other == name && is_same {
                return Ok(());
            }
            if other != name && (is_same || other.to_lowercase() == name.to_lowercase()) {
                return Err(fault(format!("they are enrolled already, as {other:?}")));
            }
        }
        match self.holders.get_mut(name) {
            None => {
                let enrolled = Enrolled { commitment, grants: Vec::new(), signed_until: Timestamp::UNIX_EPOCH };
                self.holders.insert(name.into(), enrolled);
            }
            Some(_) if !replace => {
                let problem = fault("they are enrolled with another wallet".into());
                return Err(problem.hint("if it is lost, add --replace; homes will then see a new pseudonym"));
            }
            Some(Enrolled { signed_until, .. }) if *signed_until > now => {
                let problem = fault(format!("their old wallet's credentials work until {signed_until}"));
                return Err(problem.hint("do not renew them, and replace it after that time"));
            }
            Some(enrolled) => enrolled.commitment = commitment,
        }
        Ok(())
    }

    /// Adds a grant, and signs all that the holder is owed.
    pub fn issue(&mut self, name: &str, grant: Grant, now: Timestamp) -> Result<Issued, Problem> {
        self.card.check_values(&grant.attributes).map_err(|cause| about(name, cause))?;
        if !grant.covers(&self.card, self.card.period_at(now), now) {
            let end = self.card.end_of(self.card.period_at(now));
            return Err(about(name, format!("the grant's day is past, or it ends before this period does, at {end}")));
        }
        let Self { card, holders, .. } = self;
        let grants = &mut enrolled(holders, name)?.grants;
        grants.retain(|old| *old != grant && old.covers(card, card.period_at(now), now));
        if grants.len() >= GRANTS {
            return Err(about(name, format!("they have {GRANTS} grants already")).hint("revoke one"));
        }
        grants.push(grant);
        self.renew(name, now)
    }

    /// Signs a holder's grants for this period and the next.
    pub fn renew(&mut self, name: &str, now: Timestamp) -> Result<Issued, Problem> {
        let Self { card, secret, holders, .. } = self;
        let (holder, current, mut credentials) = (enrolled(holders, name)?, card.period_at(now), Vec::new());
        holder.grants.retain(|grant| grant.covers(card, current, now));
        if holder.grants.is_empty() {
            return Err(about(name, "there is nothing to renew: their grants are revoked or have ended".into()));
        }
        for period in [current, current + 1] {
            for Grant { attributes, site, day, .. } in holder.grants.iter().filter(|it| it.covers(card, period, now)) {
                let terms = Terms { period, day: *day };
                let signature =
                    bbs::sign(secret, &card.statement(&terms, site.as_ref(), attributes), &holder.commitment);
                let signature = signature.map_err(|flaw| about(name, format!("their commitment: {flaw}")))?;
                credentials.push(Credential { attributes: attributes.clone(), site: site.clone(), terms, signature });
                holder.signed_until = holder.signed_until.max(card.end_of(period));
            }
        }
        Ok(Issued { version: Version, issuer: card.id().clone(), credentials })
    }

    /// Renews every holder who has a grant that has not ended.
    pub fn renew_all(&mut self, now: Timestamp) -> Result<BTreeMap<SmolStr, Issued>, Problem> {
        let is_current = |grant: &Grant| grant.covers(&self.card, self.card.period_at(now), now);
        let due = self.holders.iter().filter(|(_, holder)| holder.grants.iter().any(is_current));
        let due: Vec<_> = due.map(|(name, _)| name.clone()).collect();
        due.into_iter().map(|name| Ok((name.clone(), self.renew(&name, now)?))).collect()
    }

    /// Ends one of a holder's grants, counted from 1, or all. Gives the time by which what is signed has lapsed.
    pub fn revoke(&mut self, name: &str, grant: Option<usize>) -> Result<Timestamp, Problem> {
        let holder = enrolled(&mut self.holders, name)?;
        match grant {
            None => holder.grants.clear(),
            Some(number) if (1..=holder.grants.len()).contains(&number) => drop(holder.grants.remove(number - 1)),
            Some(number) => return Err(about(name, format!("they have no grant {number}"))),
        }
        Ok(holder.signed_until)
    }
}

impl Grant {
    fn covers(&self, card: &Card, period: u32, now: Timestamp) -> bool {
        // The home may be in any time zone, and the last is 12 hours behind UTC.
        let earliest = TimeZone::UTC.to_datetime(now.checked_sub(SignedDuration::from_hours(12)).unwrap_or(now)).date();
        self.until.is_none_or(|until| card.end_of(period) <= until) && self.day.is_none_or(|day| day >= earliest)
    }
}

fn enrolled<'a>(holders: &'a mut BTreeMap<SmolStr, Enrolled>, name: &str) -> Result<&'a mut Enrolled, Problem> {
    holders
        .get_mut(name)
        .ok_or_else(|| about(name, "they are not enrolled".into()).hint("see `hearthgate issuer enrol`"))
}

fn about(name: &str, cause: String) -> Problem {
    Problem::new(format_args!("holder {}", quoted(&name)), cause)
}
