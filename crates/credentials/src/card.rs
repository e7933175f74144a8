//! What an issuer publishes, and what a home trusts it for.

use std::collections::BTreeSet;

use hearthgate_types::{Bytes, Json, Object, Problem, quoted};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use smol_str::SmolStr;

use crate::bbs::{PublicKey, Statement};
use crate::{Site, Terms, Version, fingerprint};

const ATTRIBUTES: usize = 16;
const NAME_BYTES: usize = 64;
const TEXT_BYTES: usize = 200;
const PERIOD_HOURS: u16 = 31 * 24;

/// The fingerprint of all that is on a card but its name.
pub type IssuerId = SmolStr;

/// An issuer's public half. One that has been made or read is within the limits, and its key is sound.
///
/// Every credential under one card has the same places and the same periods, so neither the length of
/// a proof nor its time of expiry tells one holder from another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Printed", into = "Printed")]
pub struct Card {
    printed: Printed,
    id: IssuerId,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Printed {
    version: Version,
    name: SmolStr,
    attributes: BTreeSet<SmolStr>,
    period_hours: u16,
    key: PublicKey,
}

/// An issuer, and the attributes for which its word counts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Listing {
    /// The issuer.
    pub card: Card,
    /// Some of the attributes on its card.
    pub vouches: BTreeSet<SmolStr>,
}

impl Card {
    pub(crate) fn new(
        name: &str,
        attributes: BTreeSet<SmolStr>,
        period_hours: u16,
        key: PublicKey,
    ) -> Result<Self, Problem> {
        Printed { version: Version, name: name.into(), attributes, period_hours, key }.try_into()
    }

    /// The same issuer under another name.
    pub fn renamed(self, name: &str) -> Result<Self, Problem> {
        Printed { name: name.into(), ..self.printed }.try_into()
    }

    /// What people call it. It is the issuer's own claim.
    pub fn name(&self) -> &SmolStr {
        &self.printed.name
    }

    /// What presentations call it.
    pub fn id(&self) -> &IssuerId {
        &self.id
    }

    /// The attributes that its credentials can hold.
    pub fn attributes(&self) -> &BTreeSet<SmolStr> {
        &self.printed.attributes
    }

    /// The hours within which a revoked credential stops working: the issuer signs this period and the next.
    pub fn revocation_hours(&self) -> u32 {
        2 * u32::from(self.printed.period_hours)
    }

    /// The period that a time is in. Periods are counted from 1970, in UTC.
    pub fn period_at(&self, time: Timestamp) -> u32 {
        (time.as_second() / self.period_seconds()).clamp(0, (u32::MAX - 1).into()) as u32
    }

    /// The first moment after a period.
    pub fn end_of(&self, period: u32) -> Timestamp {
        Timestamp::from_second((i64::from(period) + 1) * self.period_seconds()).unwrap_or(Timestamp::MAX)
    }

    /// Fails unless these are some of the card's attributes, with values that a credential can hold.
    pub(crate) fn check_values(&self, attributes: &Object) -> Result<(), String> {
        if attributes.is_empty() {
            return Err("there is no attribute".into());
        }
        for (name, value) in attributes {
            self.check_attribute(name)?;
            match value {
                Json::Bool(_) | Json::Int(_) => {}
                Json::Text(text) if text.len() <= TEXT_BYTES && !text.contains(char::is_control) => {}
                _ => return Err(format!("{name} must be true, false, a whole number or a line of {TEXT_BYTES} bytes")),
            }
        }
        Ok(())
    }

    /// Where these attributes stand among the signed messages.
    pub(crate) fn places(&self, attributes: &Object) -> Vec<usize> {
        let all = self.attributes().iter().enumerate();
        all.filter(|(_, name)| attributes.contains_key(*name)).map(|(place, _)| place).collect()
    }

    /// A whole credential, with null for each attribute that it lacks.
    pub(crate) fn statement(&self, terms: &Terms, site: Option<&Site>, attributes: &Object) -> Statement<'_> {
        self.excerpt(terms, site, self.attributes().iter().map(|name| attributes.get(name).unwrap_or(&Json::Null)))
    }

    /// A credential of which only these values are known.
    pub(crate) fn excerpt<'a>(
        &self,
        terms: &Terms,
        site: Option<&Site>,
        values: impl Iterator<Item = &'a Json>,
    ) -> Statement<'_> {
        let header = json!(["hearthgate credential v1", self.id, terms.period, terms.day, site]);
        let messages = values.map(|value| value.to_string().into_bytes()).collect();
        Statement { key: &self.printed.key, header: header.to_string().into_bytes(), messages }
    }

    fn check_attribute(&self, name: &str) -> Result<(), String> {
        if self.attributes().contains(name) {
            return Ok(());
        }
        Err(format!("{} is not on the card of {}, which has {}", quoted(&name), self.name(), joined(self.attributes())))
    }

    fn period_seconds(&self) -> i64 {
        i64::from(self.printed.period_hours) * 3600
    }
}

impl Listing {
    /// Fails unless it vouches for something, and only for what is on its card.
    pub fn check(&self) -> Result<(), Problem> {
        let fault = |cause| Problem::new(format_args!("issuer {}", self.card.name()), cause);
        if self.vouches.is_empty() {
            return Err(fault("it must be trusted for at least one attribute".into()));
        }
        self.vouches.iter().try_for_each(|name| self.card.check_attribute(name)).map_err(fault)
    }

    /// The attributes that it vouches for, in words.
    pub fn vouched(&self) -> String {
        joined(&self.vouches)
    }
}

impl TryFrom<Printed> for Card {
    type Error = Problem;

    fn try_from(printed: Printed) -> Result<Self, Problem> {
        let Printed { name, attributes, period_hours, key, .. } = &printed;
        let fault = |cause: String| Err(Problem::new(format_args!("issuer {}", quoted(&name)), cause));
        if !is_word(name, "-_.") {
            return fault(format!("a name is a letter, then letters, digits, - _ or . up to {NAME_BYTES} in all"));
        }
        if !(1..=ATTRIBUTES).contains(&attributes.len()) {
            return fault(format!("a card has 1 to {ATTRIBUTES} attributes"));
        }
        if let Some(odd) = attributes.iter().find(|name| !is_word(name, "_")) {
            return fault(format!(
                "the attribute {} must be a letter, then letters, digits or _, up to {NAME_BYTES} in all",
                quoted(&odd)
            ));
        }
        if !(1..=PERIOD_HOURS).contains(period_hours) {
            return fault(format!("a period has 1 to {PERIOD_HOURS} hours"));
        }
        let whole = json!(["hearthgate issuer v1", Bytes::from(key.clone()), attributes, period_hours]);
        Ok(Self { id: fingerprint(whole.to_string().as_bytes()).into(), printed })
    }
}

impl From<Card> for Printed {
    fn from(card: Card) -> Self {
        card.printed
    }
}

fn is_word(text: &str, marks: &str) -> bool {
    text.len() <= NAME_BYTES
        && text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
}

fn joined(names: &BTreeSet<SmolStr>) -> String {
    names.iter().map(SmolStr::as_str).collect::<Vec<_>>().join(", ")
}
