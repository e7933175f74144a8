//! Sums up a flood of refused commands or failed sign-ins, so that no client can fill the disk.

use std::collections::HashMap;

use hearthgate_log::Flood;
use hearthgate_types::EntityId;
use jiff::Timestamp;
use parking_lot::Mutex;

/// A subject's refusals are recorded one by one up to this many at a stretch,
const BURST: i64 = 200;
/// and it earns one more each time this many seconds pass.
const SECONDS_EACH: i64 = 10;
/// Subjects past this number share one allowance.
const SUBJECTS: usize = 256;
const SAMPLES: usize = 8;

#[derive(Default)]
pub(crate) struct Floods(Mutex<HashMap<Option<EntityId>, Allowance>>);

struct Allowance {
    /// The second at which it will be whole again.
    whole_at: i64,
    flood: Option<Flood>,
}

impl Floods {
    /// Whether this refusal gets a record. If not, it is counted.
    pub(crate) fn admit(&self, subject: &EntityId, what: impl FnOnce() -> String, now: Timestamp) -> bool {
        let mut subjects = self.0.lock();
        let known = Some(subject.clone());
        let key = if subjects.len() < SUBJECTS || subjects.contains_key(&known) { known } else { None };
        let allowance = subjects.entry(key.clone()).or_insert(Allowance { whole_at: 0, flood: None });
        let whole_at = allowance.whole_at.max(now.as_second()) + SECONDS_EACH;
        if whole_at - now.as_second() <= BURST * SECONDS_EACH {
            allowance.whole_at = whole_at;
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
