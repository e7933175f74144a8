//! The nonces of presentations.
//!
//! A nonce carries its own age and a MAC, so giving one out stores nothing. It is stored only once a sound
//! presentation has used it, and only until it is too old anyway. The key ends with the process, and so do they all.

use std::collections::BTreeSet;

use aws_lc_rs::{constant_time, hmac};
use hearthgate_credentials::Nonce;
use hearthgate_types::Bytes;
use parking_lot::Mutex;

use super::Turned;
use crate::Refusal;

const LIFETIME_SECONDS: u64 = 120;
const SPENT: usize = 16_384;

const UNKNOWN: Refusal =
    Refusal::Unknown("the presentation's nonce is not from this gateway, or is from before it started");
const STALE: Refusal = Refusal::Unknown("the presentation's nonce is more than 120 seconds old");
const REPLAYED: Refusal = Refusal::Unknown("the presentation is a replay: its nonce has been used");

pub(super) struct Nonces {
    key: [u8; 32],
    spent: Mutex<Spent>,
}

#[derive(Default)]
struct Spent {
    /// Each with the second of its issue, and its random part.
    nonces: BTreeSet<(u64, u64)>,
    /// Any nonce from before this second may have been forgotten.
    floor: u64,
}

impl Nonces {
    pub(super) fn new(key: [u8; 32]) -> Self {
        Self { key, spent: Mutex::default() }
    }

    pub(super) fn issue(&self, second: u64, random: u64) -> Nonce {
        let head = (u128::from(second) << 64 | u128::from(random)).to_be_bytes();
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &self.key), &head);
        Bytes(std::array::from_fn(|at| if at < head.len() { head[at] } else { tag.as_ref()[at] }))
    }

    /// Fails unless the nonce could be spent now.
    pub(super) fn check(&self, nonce: &Nonce, now: u64) -> Result<(), Refusal> {
        let opened = self.open(nonce)?;
        self.spent.lock().check(opened, now)
    }

    pub(super) fn spend(&self, nonce: &Nonce, now: u64) -> Result<(), Turned> {
        let (opened, mut spent) = (self.open(nonce)?, self.spent.lock());
        spent.check(opened, now)?;
        if spent.nonces.len() >= SPENT {
            return Err(Refusal::Busy("too many presentations have come lately").into());
        }
        spent.nonces.insert(opened);
        Ok(())
    }

    fn open(&self, nonce: &Nonce) -> Result<(u64, u64), Refusal> {
        let word = |first| u64::from_be_bytes(std::array::from_fn(|at| nonce.0[first + at]));
        let (second, random) = (word(0), word(8));
        constant_time::verify_slices_are_equal(&self.issue(second, random).0, &nonce.0).map_err(|_| UNKNOWN)?;
        Ok((second, random))
    }
}

impl Spent {
    fn check(&mut self, nonce: (u64, u64), now: u64) -> Result<(), Refusal> {
        self.floor = self.floor.max(now.saturating_sub(LIFETIME_SECONDS));
        while self.nonces.first().is_some_and(|&(second, _)| second < self.floor) {
            self.nonces.pop_first();
        }
        match nonce {
            (second, _) if second < self.floor => Err(STALE),
            _ if self.nonces.contains(&nonce) => Err(REPLAYED),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nonce_counts_once_and_only_while_it_is_remembered() {
        let nonces = Nonces::new([1; 32]);
        let [used, unused] = [1, 2].map(|random| nonces.issue(10, random));
        nonces.spend(&used, 11).unwrap();
        assert_eq!((nonces.check(&used, 130), nonces.check(&unused, 130)), (Err(REPLAYED), Ok(())));
        assert_eq!(nonces.check(&unused, 131), Err(STALE));
        assert!(nonces.spent.lock().nonces.is_empty());
        // A request that read the time before the last one did.
        assert_eq!(nonces.check(&used, 130), Err(STALE));
    }

    #[test]
    fn nonce_cannot_be_altered_or_outlive_its_gateway() {
        let nonces = Nonces::new([1; 32]);
        assert_eq!(Nonces::new([2; 32]).check(&nonces.issue(10, 1), 10), Err(UNKNOWN));
        for at in 0..32 {
            let mut nonce = nonces.issue(10, 1);
            nonce.0[at] ^= 1;
            assert_eq!(nonces.check(&nonce, 10), Err(UNKNOWN));
        }
    }

    #[test]
    fn full_table_refuses_and_forgets_nothing() {
        let nonces = Nonces::new([1; 32]);
        (0..SPENT as u64).for_each(|random| nonces.spend(&nonces.issue(0, random), 0).unwrap());
        assert!(matches!(nonces.spend(&nonces.issue(1, 0), 1), Err(Turned::Refusal(Refusal::Busy(_)))));
        assert_eq!(nonces.check(&nonces.issue(0, 0), 1), Err(REPLAYED));
    }
}
