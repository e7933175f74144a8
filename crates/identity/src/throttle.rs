//! Slows repeated guesses. It never shuts anything for good.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::Duration;

const LONGEST_WAIT: Duration = Duration::from_secs(900);
/// Tries are forgotten after this long without one.
const MEMORY: Duration = Duration::from_secs(24 * 3600);
/// With this many keys, the half with the fewest tries is forgotten.
const KEYS: usize = 20_000;

/// Counts tries by key. Times are from a clock that cannot be set, counted from any start.
pub struct Throttle<K>(HashMap<K, Tries>);

#[derive(Clone, Copy, Default)]
struct Tries {
    count: u32,
    last: Duration,
}

impl<K> Default for Throttle<K> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<K: Hash + Eq + Clone> Throttle<K> {
    /// Takes one try under every key, or says how long to wait. Each key comes with its number of free
    /// tries; after those, the wait doubles. A try counts before it is checked, so a burst gets no extra ones.
    pub fn take(&mut self, keys: &[(K, u32)], now: Duration) -> Result<(), Duration> {
        let tries = |all: &HashMap<K, Tries>, key| {
            all.get(key).copied().filter(|it| now < it.last + MEMORY).unwrap_or_default()
        };
        let waits = keys.iter().filter_map(|(key, free)| {
            let Tries { count, last } = tries(&self.0, key);
            let wait = Duration::from_secs(1 << count.checked_sub(*free)?.min(10)).min(LONGEST_WAIT);
            Some((last + wait).saturating_sub(now)).filter(|left| !left.is_zero())
        });
        if let Some(wait) = waits.max() {
            return Err(wait);
        }
        if self.0.len() >= KEYS {
            let mut ranks: Vec<_> = self.0.values().map(|tries| (tries.count, tries.last)).collect();
            let median = *ranks.select_nth_unstable(KEYS / 2).1;
            self.0.retain(|_, tries| (tries.count, tries.last) > median);
        }
        for (key, _) in keys {
            self.0.insert(key.clone(), Tries { count: tries(&self.0, key).count.saturating_add(1), last: now });
        }
        Ok(())
    }

    /// Gives back one try, which turned out to be right. Others' wrong tries under the key still count.
    pub fn refund(&mut self, key: &K) {
        if let Some(tries) = self.0.get_mut(key) {
            tries.count = tries.count.saturating_sub(1);
        }
    }

    /// Forgets a key's tries.
    pub fn clear(&mut self, key: &K) {
        self.0.remove(key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn guesser_gets_about_a_hundred_tries_a_day_and_others_are_not_slowed() {
        let mut throttle = Throttle::default();
        let day = (0..86_400).map(Duration::from_secs);
        let tries = day.filter(|&now| throttle.take(&[("stranger", 5)], now).is_ok()).count();
        assert!((100..=110).contains(&tries), "{tries}");
        assert_eq!(throttle.take(&[("owner", 5)], Duration::from_secs(86_400)), Ok(()));
    }

    #[test]
    fn flood_of_new_keys_does_not_free_a_guesser() {
        let (mut throttle, now) = (Throttle::default(), Duration::ZERO);
        while throttle.take(&[(0, 5)], now).is_ok() {}
        (1..3 * KEYS).for_each(|key| throttle.take(&[(key, 5)], now).unwrap());
        assert!(throttle.0.len() <= KEYS && throttle.take(&[(0, 5)], now).is_err());
    }
}
