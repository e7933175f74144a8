//! The one place that reads the time.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Instant;

use hearthgate_log::Heading;
use hearthgate_store::{Line, Reader, Scan, StoreError};
use jiff::Timestamp;

const RELEASED: i64 = i64::MIN;

/// The system's clock, or one that a simulation sets.
#[derive(Clone, Debug, Default)]
pub struct Clock {
    simulated: Option<Arc<AtomicI64>>,
    stand_in: Option<StandIn>,
}

/// The time for as long as the clock reads earlier than the home's founding, as on a board with no battery.
/// Believing that clock would give every guest, pass and token its time back.
#[derive(Clone, Copy, Debug)]
struct StandIn {
    founded: Timestamp,
    last_entry: Timestamp,
    since: Instant,
}

impl Clock {
    /// The system's clock.
    pub fn system() -> Self {
        Self::default()
    }

    /// A clock that stands at `time` until it is set.
    pub fn simulated(time: Timestamp) -> Self {
        Self { simulated: Some(Arc::new(AtomicI64::new(time.as_millisecond()))), stand_in: None }
    }

    /// Moves a simulated clock, and all its clones.
    pub fn set(&self, time: Timestamp) {
        if let Some(milliseconds) = &self.simulated {
            milliseconds.store(time.as_millisecond(), Ordering::Relaxed);
        }
    }

    /// Lets a simulated clock follow the system's from now on.
    pub fn release(&self) {
        self.simulated.iter().for_each(|milliseconds| milliseconds.store(RELEASED, Ordering::Relaxed));
    }

    pub(crate) fn is_simulated(&self) -> bool {
        self.simulated.is_some()
    }

    /// The time, to the millisecond.
    pub fn now(&self) -> Timestamp {
        #[expect(clippy::disallowed_methods, reason = "this is the clock")]
        let system = || Timestamp::now().as_millisecond();
        let mut milliseconds = self
            .simulated
            .as_ref()
            .map(|set| set.load(Ordering::Relaxed))
            .filter(|&set| set != RELEASED)
            .unwrap_or_else(system);
        if let Some(stand_in) = self.stand_in.filter(|it| milliseconds < it.founded.as_millisecond()) {
            milliseconds = stand_in.last_entry.as_millisecond() + stand_in.since.elapsed().as_millis() as i64;
        }
        Timestamp::from_millisecond(milliseconds).unwrap_or(Timestamp::MAX)
    }

    /// If it reads earlier than the log begins, it goes on from where the log ends until it is put right.
    pub(crate) fn checked_against(self, log: &Reader) -> Self {
        // A damaged log must still open, so that `log verify` can say what is wrong.
        let time_at_end = |newest_first| {
            let mut time = None;
            let _ = log.scan(&Scan { newest_first, ..Scan::default() }, |_, line| {
                if let Line::Entry(bytes) = line {
                    time = Some(Heading::parse(bytes)?.time);
                }
                Ok::<_, StoreError>(time.is_none())
            });
            time
        };
        let founded = time_at_end(false).filter(|&founded| self.now() < founded);
        let stand_in = founded
            .and_then(|founded| Some(StandIn { founded, last_entry: time_at_end(true)?, since: Instant::now() }));
        Self { stand_in, ..self }
    }
}
