//! Keeps the cost of strangers' proofs from the rest of the gateway.
//!
//! One presentation is verified at a time. After one that is refused the door rests, so bad proofs get at most
//! a fifth of one core. Refusals are cheap but not free, so past a few they are answered late.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use tokio::time::{Instant, sleep, sleep_until};

use super::Turned;
use crate::Refusal;

/// This many presentations may wait to be verified,
const WAITING: usize = 32;
/// and this many from one address, so that one client's flood leaves room for others.
const WAITING_EACH: usize = 4;
/// The rest after a refused presentation, as a multiple of the time that it took.
const REST: u32 = 4;
/// One refusal in this time is answered at once, with a burst of [`DELAY`]'s worth.
const REFUSAL_TIME: Duration = Duration::from_millis(50);
/// The others wait this long.
const DELAY: Duration = Duration::from_secs(1);

pub(super) struct Door {
    waiting: Mutex<Vec<IpAddr>>,
    /// Held while verifying. It tells the next in line when to begin.
    opens_at: Arc<tokio::sync::Mutex<Instant>>,
    /// When the allowance of prompt refusals will be whole again.
    calm_at: Mutex<Instant>,
}

/// The door, still held after the work. Dropping it makes the next presentation wait out the rest.
pub(super) struct Turn(OwnedMutexGuard<Instant>);

struct Place<'a>(&'a Door, IpAddr);

impl Door {
    pub(super) fn new() -> Self {
        let now = Instant::now();
        Self { waiting: Mutex::default(), opens_at: Arc::new(now.into()), calm_at: now.into() }
    }

    /// Does the work when its turn comes, off the threads that decide.
    pub(super) async fn in_turn<T: Send + 'static>(
        &self,
        address: IpAddr,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<(T, Turn), Turned> {
        let _place = self.join(address)?;
        let mut opens_at = self.opens_at.clone().lock_owned().await;
        if *opens_at > Instant::now() {
            sleep_until(*opens_at).await;
        }
        // The lock goes with the work, so a caller that hangs up frees neither the door nor its rest.
        let done = tokio::task::spawn_blocking(move || {
            let started = Instant::now();
            let result = work();
            *opens_at = started + started.elapsed() * (1 + REST);
            (result, Turn(opens_at))
        });
        Ok(done.await.map_err(|_| Refusal::Unavailable)?)
    }

    pub(super) async fn delay_refusal(&self) {
        if !self.is_calm(Instant::now()) {
            sleep(DELAY).await;
        }
    }

    fn is_calm(&self, now: Instant) -> bool {
        let mut calm_at = self.calm_at.lock();
        let is_calm = *calm_at < now + DELAY;
        if is_calm {
            *calm_at = now.max(*calm_at) + REFUSAL_TIME;
        }
        is_calm
    }

    fn join(&self, address: IpAddr) -> Result<Place<'_>, Turned> {
        let mut waiting = self.waiting.lock();
        if waiting.len() >= WAITING || waiting.iter().filter(|other| **other == address).count() >= WAITING_EACH {
            return Err(Refusal::Busy("too many presentations are waiting").into());
        }
        waiting.push(address);
        Ok(Place(self, address))
    }
}

impl Turn {
    /// Lets the next presentation in at once.
    pub(super) fn was_worth_it(mut self) {
        *self.0 = Instant::now();
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut waiting = self.0.waiting.lock();
        if let Some(at) = waiting.iter().position(|address| *address == self.1) {
            waiting.swap_remove(at);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_address_cannot_fill_the_queue() {
        let door = Door::new();
        let fill = |last: u8| std::iter::from_fn(|| door.join([10, 0, 0, last].into()).ok()).collect::<Vec<_>>();
        let first = fill(0);
        let others: Vec<_> = (1..100).flat_map(fill).collect();
        assert_eq!((first.len(), others.len()), (WAITING_EACH, WAITING - WAITING_EACH));
        drop(first);
        assert_eq!(fill(200).len(), WAITING_EACH);
    }

    #[test]
    fn only_a_few_refusals_in_a_second_are_prompt() {
        let (door, now) = (Door::new(), Instant::now());
        let prompt = |now| (0..1000).filter(|_| door.is_calm(now)).count();
        assert_eq!([prompt(now), prompt(now + DELAY / 2), prompt(now + 60 * DELAY)], [20, 10, 20]);
    }
}
