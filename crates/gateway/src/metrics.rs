//! What a running gateway counts, for Prometheus. No metric names a person or a device.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use hearthgate_store::StoreError;
use hearthgate_types::Outcome;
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
    entries: Gauge,
    commits: Histogram,
    failures: Counter,
    failing: AtomicBool,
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
        registry.register("log_entries", "Entries in the log at the gateway's last commit", entries.clone());
        registry.register("commit_seconds", "Time to write and sync one group of entries", commits.clone());
        registry.register("commit_failures", "Groups of entries that could not be written", failures.clone());
        entries.set(log_size as i64);
        Self { registry, decisions, unauthenticated, entries, commits, failures, failing: AtomicBool::new(false) }
    }

    pub(crate) fn decided(&self, outcome: Outcome) {
        self.decisions[outcome as usize].inc();
    }

    pub(crate) fn committed(&self, log_size: u64, took: Duration) {
        self.entries.set(log_size as i64);
        self.commits.observe(took.as_secs_f64());
        if self.failing.swap(false, Ordering::Relaxed) {
            tracing::info!("the log can be written again");
        }
    }

    pub(crate) fn commit_failed(&self, error: &StoreError) {
        self.failures.inc();
        // Said once: the gateway's own log may be on the same full disk.
        if !self.failing.swap(true, Ordering::Relaxed) {
            tracing::error!(%error, "the log cannot be written, so every request is refused");
        }
    }

    pub(crate) fn is_failing(&self) -> bool {
        self.failing.load(Ordering::Relaxed)
    }

    pub(crate) fn render(&self) -> String {
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}
