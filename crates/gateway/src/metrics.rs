//! What a running gateway counts, for Prometheus. No metric names a person or a device.

use std::time::Duration;

use hearthgate_log::Flood;
use hearthgate_store::StoreError;
use hearthgate_types::Outcome;
use jiff::Timestamp;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

pub(crate) struct Metrics {
    registry: Registry,
    /// In the order of [`Outcome`].
    decisions: [Counter; 3],
    pub(crate) unauthenticated: Counter,
    pub(crate) slowed: Counter,
    entries: Gauge,
    commits: Histogram,
    failures: Counter,
    /// Since when writes have failed, and how many requests were refused for that.
    outage: Mutex<Option<(Timestamp, u64)>>,
}

impl Metrics {
    pub(crate) fn new(log_size: u64) -> Self {
        let mut registry = Registry::with_prefix("hearthgate");
        let by_outcome = Family::<[(&str, &str); 1], Counter>::default();
        let decisions = [Outcome::Allow, Outcome::Hold, Outcome::Deny]
            .map(|outcome| by_outcome.get_or_create_owned(&[("outcome", outcome.name())]));
        let (unauthenticated, failures, entries) = (Counter::default(), Counter::default(), Gauge::default());
        let commits = Histogram::new(exponential_buckets(0.000_125, 2.0, 14));
        registry.register("decisions", "Decisions recorded and answered", by_outcome);
        registry.register("unauthenticated", "Calls with an unknown or expired credential", unauthenticated.clone());
        let slowed = Counter::default();
        registry.register("slowed", "Calls turned away because the disk is nearly full", slowed.clone());
        registry.register("log_entries", "Entries in the log at the gateway's last commit", entries.clone());
        registry.register("commit_seconds", "Time to write and sync one group of entries", commits.clone());
        registry.register("commit_failures", "Groups of entries that could not be written", failures.clone());
        entries.set(log_size as i64);
        Self { registry, decisions, unauthenticated, slowed, entries, commits, failures, outage: Mutex::new(None) }
    }

    pub(crate) fn decided(&self, outcome: Outcome) {
        self.decisions[outcome as usize].inc();
    }

    pub(crate) fn committed(&self, log_size: u64, took: Duration) {
        self.entries.set(log_size as i64);
        self.commits.observe(took.as_secs_f64());
        if self.outage.lock().take().is_some() {
            tracing::info!("the log can be written again");
        }
    }

    pub(crate) fn commit_failed(&self, error: &StoreError, requests: usize, now: Timestamp) {
        self.failures.inc();
        let mut outage = self.outage.lock();
        // Said once: the gateway's own log may be on the same full disk.
        if outage.is_none() {
            tracing::error!(%error, "the log cannot be written, so every request is refused");
        }
        outage.get_or_insert((now, 0)).1 += requests as u64;
    }

    /// The requests that were refused because writes fail, if they still do.
    pub(crate) fn outage(&self) -> Option<Flood> {
        let (since, refusals) = (*self.outage.lock())?;
        Some(Flood {
            about: Vec::new(),
            refusals,
            since,
            samples: vec![("the log could not be written".into(), refusals)],
        })
    }

    pub(crate) fn render(&self) -> String {
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}
