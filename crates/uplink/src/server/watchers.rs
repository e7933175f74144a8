//! Wakes the watches whose rows have changed, and leaves the others asleep.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::future::select_all;
use hearthgate_chain::Trie;
use hearthgate_chain::wire::{Wait, Wanted};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::Tips;

const LONGEST_WAIT: Duration = Duration::from_secs(45);
/// The pause after a round is this many times the round, which holds it to 2% of a core however fast blocks come.
const REST_FACTOR: u32 = 50;
const LEAST_REST: Duration = Duration::from_millis(10);
const MOST_REST: Duration = Duration::from_millis(500);
/// How finely watches learn the time of the newest block.
const TICK_MS: i64 = 1000;

#[derive(Default)]
pub(super) struct Watchers {
    prefixes: Mutex<HashMap<Vec<u8>, watch::Sender<()>>>,
    time_ms: watch::Sender<i64>,
}

impl Watchers {
    /// Compares each watched prefix between the last block looked at and the newest.
    pub(super) async fn run(&self, mut tips: Tips) {
        let mut before = Trie::new();
        loop {
            let started = Instant::now();
            let tip = tips.borrow_and_update().clone();
            self.prefixes.lock().retain(|prefix, watchers| match tip.state.shares(&before, prefix) {
                true => !watchers.is_closed(),
                false => watchers.send(()).is_ok(),
            });
            before = tip.state.clone();
            if tip.finality.header.time_ms.saturating_sub(*self.time_ms.borrow()) >= TICK_MS {
                self.time_ms.send_replace(tip.finality.header.time_ms);
            }
            sleep((started.elapsed() * REST_FACTOR).clamp(LEAST_REST, MOST_REST)).await;
            if tips.changed().await.is_err() {
                return;
            }
        }
    }

    /// Returns when there is something to tell the client.
    pub(super) async fn wait(&self, tips: &Tips, wanted: &[Wanted], wait: Wait) {
        // Subscribing comes before the first look, so that no block falls between the two.
        let subscribe = |wanted: &Wanted| self.prefixes.lock().entry(wanted.prefix.clone()).or_default().subscribe();
        let mut signals: Vec<_> = wanted.iter().map(subscribe).collect();
        let differs = || {
            let tip = tips.borrow().clone();
            wanted.iter().any(|one| one.have != Some(tip.state.fingerprint(&one.prefix)))
        };
        let changed = async {
            while !differs() {
                _ = select_all(signals.iter_mut().map(|signal| Box::pin(signal.changed()))).await;
            }
        };
        let mut time_ms = self.time_ms.subscribe();
        let news = async {
            tokio::select! {
                () = changed, if !wanted.is_empty() => {}
                _ = time_ms.wait_for(|time_ms| *time_ms >= wait.until_time_ms) => {}
            }
        };
        _ = timeout(Duration::from_millis(wait.at_most_ms.into()).min(LONGEST_WAIT), news).await;
    }
}
