//! What a policy is told, and what it answers.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use jiff::ZonedDateTime;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::{Json, Object};

/// The place of an entry in the log, counted from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RecordIndex(pub u64);

impl fmt::Display for RecordIndex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The reserved context records. Only the gateway fills them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Facts {
    /// `context.home`: local time, tariff, signals and thresholds.
    pub home: Arc<Object>,
    /// `context.auth`: how the caller proved who it is, and whether a person approved.
    pub auth: Arc<Object>,
    /// `context.risk`: how this request compares with the subject's others.
    #[serde(skip_serializing_if = "Object::is_empty")]
    pub risk: Object,
}

impl Facts {
    /// The context keys that a caller cannot set.
    pub const RESERVED: [&str; 3] = ["home", "auth", "risk"];

    /// What the clock alone says about the home, in its own time zone.
    pub fn clock(local: &ZonedDateTime) -> Object {
        let number = |value: i8| Json::Int(value.into());
        let (hour, minute) = (i64::from(local.hour()), i64::from(local.minute()));
        Object::from([
            ("now".into(), format!("{:.0}", local.timestamp()).as_str().into()),
            ("hour".into(), Json::Int(hour)),
            ("minuteOfDay".into(), Json::Int(hour * 60 + minute)),
            ("weekday".into(), number(local.weekday().to_monday_one_offset())),
        ])
    }

    /// `context.auth` for a caller known by `factors`.
    pub fn auth(factors: &[&str], approved: bool) -> Arc<Object> {
        let factors = Json::List(factors.iter().map(|&factor| factor.into()).collect());
        Arc::new(Object::from([("factors".into(), factors), ("approved".into(), approved.into())]))
    }

    /// The facts where there is no home, only a time.
    pub fn without_home(local: &ZonedDateTime) -> Self {
        Self { home: Arc::new(Self::clock(local)), auth: Self::auth(&[], false), risk: Self::no_counts() }
    }

    /// The keys of `context.risk` that count a subject's allowed requests for an action, each with its seconds.
    pub const COUNTS: [(&str, i64); 3] = [("lastMinute", 60), ("lastHour", 3600), ("lastDay", 86_400)];

    /// `context.risk` for a subject that has done nothing lately.
    pub fn no_counts() -> Object {
        Self::COUNTS.iter().map(|&(key, _)| (key.into(), Json::Int(0))).collect()
    }

    /// Each record with its context key.
    pub fn records(&self) -> [(&'static str, &Object); 3] {
        [("home", &self.home), ("auth", &self.auth), ("risk", &self.risk)]
    }
}

/// How a request ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// A `permit` applies and no `forbid` does.
    Allow,
    /// A `permit` applies, and every `forbid` that applies is marked `@hold`.
    Hold,
    /// Anything else.
    Deny,
}

impl Outcome {
    /// `allow`, `hold` or `deny`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Hold => "hold",
            Self::Deny => "deny",
        }
    }
}

impl FromStr for Outcome {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.to_lowercase().as_str() {
            "allow" | "allowed" | "permit" | "true" | "yes" => Ok(Self::Allow),
            "deny" | "denied" | "forbid" | "false" | "no" => Ok(Self::Deny),
            "hold" | "held" => Ok(Self::Hold),
            _ => Err(format!("must be allow, deny or hold, not {text:?}")),
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The policy's answer.
#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    /// How the request ends.
    pub outcome: Outcome,
    /// The rules that decided. A refusal has none if no rule applied.
    pub rules: Vec<SmolStr>,
    /// Why the request was not allowed, in words for a person.
    pub reason: Option<SmolStr>,
}

impl Verdict {
    /// A refusal that no rule is behind.
    pub fn deny(reason: impl Into<SmolStr>) -> Self {
        Self { outcome: Outcome::Deny, rules: Vec::new(), reason: Some(reason.into()) }
    }

    /// AuthZEN's `decision`.
    pub fn allowed(&self) -> bool {
        self.outcome == Outcome::Allow
    }
}
