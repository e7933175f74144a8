//! Sums up a flood of refused commands or failed sign-ins, so that no client can fill the disk.

use std::collections::HashMap;

use hearthgate_log::Flood;
use hearthgate_types::EntityId;
use jiff::Timestamp;
use parking_lot::Mutex;

use crate::Clock;

/// A subject's refusals are recorded one by one up to this many at a stretch,
const BURST: i64 = 200;
/// and it earns one more each time this many seconds pass.
const SECONDS_EACH: i64 = 10;
/// Subjects past this number share one allowance.
const SUBJECTS: usize = 256;
const HOLD_COST: i64 = 10;
const SAMPLES: usize = 8;

#[derive(Default)]
pub(crate) struct Floods(Mutex<HashMap<Option<EntityId>, Allowance>>);

struct Allowance {
    /// The second at which it will be whole again.
    whole_at: i64,
    flood: Option<Flood>,
}

impl Floods {
    /// Whether a subject may park one more command. A hold rings someone's phone, so it costs as much as several refusals.
    pub(crate) fn admit_hold(&self, subject: &EntityId, now: Timestamp) -> bool {
        allowance(&mut self.0.lock(), subject).1.spend(HOLD_COST, now)
    }

    /// Whether this refusal gets a record. If not, it is counted.
    pub(crate) fn admit(&self, subject: &EntityId, what: impl FnOnce() -> String, now: Timestamp) -> bool {
        let mut subjects = self.0.lock();
        let (key, allowance) = allowance(&mut subjects, subject);
        if allowance.spend(1, now) {
            return true;
        }
        let about = || key.into_iter().collect();
        let flood = allowance.flood.get_or_insert_with(|| Flood {
            about: about(),
            refusals: 0,
            since: now,
            samples: Vec::new(),
        });
        flood.refusals += 1;
        let what = what();
        match flood.samples.iter().position(|(known, _)| *known == what) {
            Some(at) => flood.samples[at].1 += 1,
            None if flood.samples.len() < SAMPLES => flood.samples.push((what, 1)),
            None => {}
        }
        false
    }

    /// The sums since the last call.
    pub(crate) fn take(&self, now: Timestamp) -> Vec<Flood> {
        let mut subjects = self.0.lock();
        let floods = subjects.values_mut().filter_map(|allowance| allowance.flood.take()).collect();
        subjects.retain(|_, allowance| allowance.whole_at > now.as_second());
        floods
    }
}

impl Allowance {
    fn spend(&mut self, cost: i64, now: Timestamp) -> bool {
        // Only a clock that has gone back leaves a longer wait than an allowance can run up.
        if self.whole_at - now.as_second() > BURST * SECONDS_EACH + Clock::SLACK.as_secs() {
            self.whole_at = 0;
        }
        let whole_at = self.whole_at.max(now.as_second()) + cost * SECONDS_EACH;
        let enough = whole_at - now.as_second() <= BURST * SECONDS_EACH;
        if enough {
            self.whole_at = whole_at;
        }
        enough
    }
}

fn allowance<'a>(
    subjects: &'a mut HashMap<Option<EntityId>, Allowance>,
    subject: &EntityId,
) -> (Option<EntityId>, &'a mut Allowance) {
    let known = Some(subject.clone());
    let key = if subjects.len() < SUBJECTS || subjects.contains_key(&known) { known } else { None };
    (key.clone(), subjects.entry(key).or_insert(Allowance { whole_at: 0, flood: None }))
}
