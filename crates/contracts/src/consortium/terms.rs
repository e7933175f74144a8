//! All that a shared verdict depends on besides its parties, under one revision number.
//!
//! A gateway's record names the revision that it was decided on, and an audit judges it by the same one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError};

use hearthgate_policy::{Engine, Rules};
use hearthgate_types::{Bytes, Object, Watts};
use jiff::Timestamp;
use jiff::tz::{TimeZone, TimeZoneDatabase};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use smol_str::SmolStr;

use super::work::Work;
use super::{COMMON, check_name, refuse};
use crate::resources::{self, Resource};
use crate::state::{Under, decode, encode, read};
use crate::{Rejection, State, StateError, policies};

/// The context key under which the shared policy reads the consortium's clock and resources.
pub const SHARED: &str = "shared";

const CURRENT: &str = "common/terms";
/// An audit can judge records of so many revisions back.
const REVISIONS_KEPT: u64 = 1000;
const LIMITS: usize = 1000;
const JUDGES_KEPT: usize = 8;

/// How the fast route and the audits work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Parameters {
    /// The zone of the clock and the tariffs in `context.shared`.
    pub time_zone: SmolStr,
    /// τ: the least confidence for the fast route. Above 1, there is no fast route.
    pub confidence: f64,
    /// α: the share of a checkpoint's new records that an audit draws.
    pub audit_share: f64,
    /// β: the share of an audit's records that, if they mismatch, starts retraining.
    pub mismatch_share: f64,
    /// δ: the trust that a mismatch or a missing opening costs. Trust runs from 0 to 1.
    pub penalty: f64,
    /// The trust that a clean opening wins back.
    pub recovery: f64,
    /// The fast route needs more trust than this.
    pub trust_floor: f64,
    /// The fast route needs a replica no older than this.
    pub max_age_seconds: u32,
    /// A gateway anchors its new records this often.
    pub checkpoint_seconds: u32,
}

/// One revision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Terms {
    /// Its number.
    pub revision: u64,
    /// When it came into force.
    pub since: Timestamp,
    /// The version of the shared policy.
    pub policy: u32,
    /// The hash of that version's files.
    digest: Bytes<32>,
    /// Tariffs, signals and thresholds.
    pub resources: Vec<(String, Resource)>,
    /// The limits that span homes.
    pub limits: BTreeMap<SmolStr, Watts>,
    /// How the fast route and the audits work.
    pub parameters: Parameters,
}

/// A revision, ready to decide with.
pub struct Judge {
    /// The revision.
    pub terms: Terms,
    pub(super) engine: Engine,
    /// The attributes that the rules read.
    pub(super) paths: BTreeSet<String>,
    zone: TimeZone,
}

/// The revisions used lately. Each is found by its bytes, so a block that never becomes final leaves no trace.
#[derive(Default)]
pub struct Judges(Mutex<Vec<(Vec<u8>, Arc<Judge>)>>);

impl Default for Parameters {
    fn default() -> Self {
        Self {
            time_zone: "UTC".into(),
            confidence: 0.9,
            audit_share: 0.05,
            mismatch_share: 0.05,
            penalty: 0.5,
            recovery: 0.01,
            trust_floor: 0.5,
            max_age_seconds: 90,
            checkpoint_seconds: 7200,
        }
    }
}

impl Parameters {
    /// Refuses values that cannot work.
    pub fn check(&self) -> Result<(), Rejection> {
        self.zone()?;
        if !(0.0..=2.0).contains(&self.confidence) {
            return Err(refuse("confidence", "it must be from 0 to 1, or up to 2 to close the fast route"));
        }
        for (name, share) in [
            ("audit_share", self.audit_share),
            ("mismatch_share", self.mismatch_share),
            ("penalty", self.penalty),
            ("recovery", self.recovery),
            ("trust_floor", self.trust_floor),
        ] {
            if !(0.0..=1.0).contains(&share) {
                return Err(refuse(name, "it must be from 0 to 1"));
            }
        }
        for (name, seconds) in
            [("max_age_seconds", self.max_age_seconds), ("checkpoint_seconds", self.checkpoint_seconds)]
        {
            if !(1..=86_400).contains(&seconds) {
                return Err(refuse(name, "it must be from 1 to 86400"));
            }
        }
        Ok(())
    }

    /// From the table in the program, because machines' own tables differ.
    fn zone(&self) -> Result<TimeZone, Rejection> {
        let zone = TimeZoneDatabase::bundled().get(&self.time_zone);
        zone.map_err(|_| refuse(&self.time_zone, "it is not a time zone, such as Europe/Berlin"))
    }
}

impl Terms {
    pub(super) fn set_limit(&mut self, name: &SmolStr, watts: Option<Watts>) -> Result<(), Rejection> {
        check_name(name)?;
        match watts {
            None => self.limits.remove(name).map(drop).ok_or_else(|| refuse(name, "there is no such limit")),
            Some(watts) if watts.0 < 0 => Err(refuse(name, "a limit cannot be negative")),
            Some(_) if self.limits.len() >= LIMITS && !self.limits.contains_key(name) => {
                Err(refuse(name, format_args!("a consortium has at most {LIMITS} limits")))
            }
            Some(watts) => {
                self.limits.insert(name.clone(), watts);
                Ok(())
            }
        }
    }
}

impl Judge {
    /// `context.shared` at a time.
    pub(super) fn shared(&self, time: Timestamp) -> Object {
        resources::facts(&self.terms.resources, &time.to_zoned_datetime(self.zone.clone()))
    }
}

impl Judges {
    /// The revision in force.
    pub fn current(&self, state: &dyn State) -> Result<Arc<Judge>, Rejection> {
        Ok(self.load(state, CURRENT)?.ok_or_else(|| StateError(format!("{CURRENT} is missing")))?)
    }

    /// Any revision that is still kept.
    pub(super) fn revision(&self, state: &dyn State, revision: u64) -> Result<Option<Arc<Judge>>, Rejection> {
        self.load(state, &place(revision))
    }

    fn load(&self, state: &dyn State, key: &str) -> Result<Option<Arc<Judge>>, Rejection> {
        let Some(bytes) = state.get(key)? else { return Ok(None) };
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, judge)) = kept.iter().find(|(known, _)| *known == bytes) {
            return Ok(Some(judge.clone()));
        }
        let terms: Terms = decode(key, &bytes)?;
        let engine = match kept.iter().find(|(_, judge)| judge.terms.digest == terms.digest) {
            Some((_, judge)) => judge.engine.clone(),
            None => Engine::new(Arc::new(Rules::load(&policies::files(&Under(state, COMMON), terms.policy)?)?), &[])?,
        };
        let judge = Arc::new(Judge { zone: terms.parameters.zone()?, paths: engine.rules().paths(), terms, engine });
        kept.truncate(JUDGES_KEPT - 1);
        kept.insert(0, (bytes, judge.clone()));
        Ok(Some(judge))
    }
}

/// The revision in force.
pub fn current(state: &dyn State) -> Result<Terms, StateError> {
    read(state, CURRENT)?.ok_or_else(|| StateError(format!("{CURRENT} is missing")))
}

/// When a revision was replaced, if it has been.
pub(super) fn replaced(state: &dyn State, revision: u64) -> Result<Option<Timestamp>, StateError> {
    Ok(read::<Terms>(state, &place(revision + 1))?.map(|next| next.since))
}

/// The oldest revision that is kept, once any has been dropped.
pub(super) fn oldest(state: &dyn State) -> Result<Option<Terms>, StateError> {
    let dropped = current(state)?.revision.checked_sub(REVISIONS_KEPT);
    dropped.map_or(Ok(None), |dropped| read(state, &place(dropped + 1)))
}

pub(super) fn start(work: &mut Work<'_>) -> Result<(), StateError> {
    let (resources, limits, parameters) = Default::default();
    let terms =
        Terms { revision: 0, since: work.time, policy: 0, digest: Bytes([0; 32]), resources, limits, parameters };
    work.put(CURRENT, &terms)
}

/// Makes the next revision, from the policy and resources as they now are and from what `change` does.
pub(super) fn amend(
    work: &mut Work<'_>,
    change: impl FnOnce(&mut Terms) -> Result<(), Rejection>,
) -> Result<(), Rejection> {
    let (mut terms, common) = (current(work)?, Under(work, COMMON));
    change(&mut terms)?;
    (terms.revision, terms.since) = (terms.revision + 1, work.time);
    terms.resources = resources::all(&common)?;
    terms.policy = policies::history(&common)?.last().map_or(0, |version| version.number);
    terms.digest = Bytes(Sha256::digest(encode("the rules", &policies::current(&common)?)?).into());
    work.put(CURRENT, &terms)?;
    work.put(place(terms.revision), &terms)?;
    if let Some(old) = terms.revision.checked_sub(REVISIONS_KEPT) {
        work.remove(place(old));
    }
    Ok(())
}

fn place(revision: u64) -> String {
    format!("terms/{revision:020}")
}
