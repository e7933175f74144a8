//! The one place that reads the time.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use jiff::Timestamp;

/// The system's clock, or one that a simulation sets.
#[derive(Clone, Debug, Default)]
pub struct Clock(Option<Arc<AtomicI64>>);

impl Clock {
    /// The system's clock.
    pub fn system() -> Self {
        Self(None)
    }

    /// A clock that stands at `time` until it is set.
    pub fn simulated(time: Timestamp) -> Self {
        Self(Some(Arc::new(AtomicI64::new(time.as_millisecond()))))
    }

    /// Moves a simulated clock, and all its clones.
    pub fn set(&self, time: Timestamp) {
        if let Some(milliseconds) = &self.0 {
            milliseconds.store(time.as_millisecond(), Ordering::Relaxed);
        }
    }

    /// The time, to the millisecond.
    pub fn now(&self) -> Timestamp {
        #[expect(clippy::disallowed_methods, reason = "this is the clock")]
        let system = || Timestamp::now().as_millisecond();
        let milliseconds = self.0.as_ref().map_or_else(system, |set| set.load(Ordering::Relaxed));
        Timestamp::from_millisecond(milliseconds).unwrap_or(Timestamp::MAX)
    }
}
