//! Facts that devices report. They are kept in memory only, and each has a maximum age.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use hearthgate_types::Json;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use smol_str::SmolStr;

use crate::Gateway;

#[derive(Default)]
pub(crate) struct Live {
    /// Each value, and when it becomes stale.
    facts: Mutex<BTreeMap<SmolStr, (Json, Timestamp)>>,
    generation: AtomicU64,
}

impl Live {
    /// A number that changes whenever news changes what [`Live::current`] gives.
    pub(crate) fn generation(&self) -> u64 {
        self.generation.load(Ordering::Acquire)
    }

    pub(crate) fn current(&self, now: Timestamp) -> Vec<(SmolStr, Json)> {
        let facts = self.facts.lock();
        // Facts are worked out once a second, so one that would go stale within this second is left out.
        let fresh = facts.iter().filter(|(_, (_, stale))| now.as_second() < stale.as_second());
        fresh.map(|(name, (value, _))| (name.clone(), value.clone())).collect()
    }
}

impl Gateway {
    /// Takes news of the fact `name` from its source: a payload or state, and when the source last vouched for it.
    /// Text that does not give a value makes the fact absent.
    pub fn learn_fact(&self, name: &str, text: &str, as_of: Timestamp) {
        let Some(source) = self.settings.facts.get(name) else { return };
        let stale = as_of.min(self.clock.now()).checked_add(SignedDuration::from_secs(source.max_age_seconds.into()));
        let mut facts = self.live.facts.lock();
        match source.read(text).zip(stale.ok()) {
            Some(fact) => facts.insert(name.into(), fact),
            None => facts.remove(name),
        };
        self.live.generation.fetch_add(1, Ordering::Release);
    }
}
