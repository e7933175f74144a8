//! When a home trains by itself.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use jiff::SignedDuration;
use parking_lot::Mutex;

use super::shelf::Shelf;
use super::{Adopt, Judge, Trained};
use crate::recorder::Joined;
use crate::{Gateway, Home, HomeError};

/// The first training waits for this many entries, and a later one for this many new ones.
const ENTRIES: u64 = 100;
const DAILY: SignedDuration = SignedDuration::from_hours(24);
/// A log that has doubled, or requests that have drifted, bring the next training forward to this.
const EARLY: SignedDuration = SignedDuration::from_hours(3);
/// However often it is asked for, it is no more often than this.
const ASKED: SignedDuration = SignedDuration::from_mins(10);

pub(crate) struct Trainer {
    judge: Arc<Judge>,
    asked: AtomicBool,
    stop: AtomicBool,
    /// Held while training.
    turn: Mutex<()>,
}

/// A training on a thread of its own. Dropping it stops the training.
pub(crate) struct Background(Arc<Trainer>, Joined);

impl Trainer {
    pub(crate) fn new(judge: Arc<Judge>) -> Arc<Self> {
        Arc::new(Self { judge, asked: AtomicBool::new(false), stop: AtomicBool::new(false), turn: Mutex::default() })
    }

    fn is_due(&self, home: &Home) -> Result<bool, HomeError> {
        let (shelf, size) = (Shelf::read(home.reader())?, home.reader().head()?.size);
        let (new, asked) = (size.saturating_sub(shelf.through), self.is_asked());
        let since = shelf.tried.map_or(SignedDuration::MAX, |tried| home.clock().now().duration_since(tried).abs());
        let switched_off = shelf.pinned && shelf.current.is_none();
        if switched_off || since < ASKED || (new < ENTRIES && !asked) {
            return Ok(false);
        }
        let changed = || Ok::<_, HomeError>(new > shelf.through || home.drift()?.is_some_and(|drift| drift.is_shift()));
        Ok(asked || since >= DAILY || (since >= EARLY && changed()?))
    }

    pub(crate) fn is_asked(&self) -> bool {
        self.asked.load(Ordering::Relaxed)
    }

    pub(crate) fn start_if_due(self: &Arc<Self>, home: &Home) -> Option<Background> {
        let started = self.is_due(home).and_then(|due| due.then(|| self.spawn(home)).transpose());
        started.inspect_err(|error| tracing::error!(%error, "cannot train a model")).ok().flatten()
    }

    fn spawn(self: &Arc<Self>, home: &Home) -> Result<Background, HomeError> {
        let (trainer, mut own) = (self.clone(), home.reopen()?);
        let run = move || match trainer.train_if_due(&mut own) {
            Ok(Some(Trained { adopted, model, .. })) => {
                tracing::info!(adopted, outcomes = model.outcomes, "trained a model")
            }
            Ok(None) => {}
            Err(error) => tracing::error!(%error, "cannot train a model"),
        };
        let thread = thread::Builder::new().name("trainer".into()).spawn(run).map_err(HomeError::file(home.dir()))?;
        Ok(Background(self.clone(), Joined(Some(thread))))
    }

    fn train_if_due(&self, home: &mut Home) -> Result<Option<Trained>, HomeError> {
        let _turn = self.turn.lock();
        if !self.is_due(home)? {
            return Ok(None);
        }
        self.asked.store(false, Ordering::Relaxed);
        let trained = match home.train_until(Adopt::Unasked, Some(&self.stop)) {
            // The log holds too few outcomes yet, or the gateway is stopping.
            Err(HomeError::Invalid(cause)) => {
                tracing::debug!(%cause, "trained no model");
                return Ok(None);
            }
            trained => trained?,
        };
        self.judge.refresh(home);
        Ok(Some(trained))
    }
}

impl Background {
    pub(crate) fn is_running(&self) -> bool {
        self.1.0.as_ref().is_some_and(|thread| !thread.is_finished())
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.0.stop.fetch_or(self.is_running(), Ordering::Relaxed);
    }
}

impl Gateway {
    /// Asks for a training in the background, whose model is used only if it is better.
    pub fn retrain_soon(&self) {
        self.trainer.asked.store(true, Ordering::Relaxed);
    }

    /// Trains now if that is due or asked for, and blocks until the result is in use.
    /// A gateway does this by itself, but not on a simulated clock, whose owner says when things happen.
    pub fn train_if_due(&self) -> Result<Option<Trained>, HomeError> {
        let mut home = self.home.lock().reopen()?;
        self.trainer.judge.refresh(&home);
        self.trainer.train_if_due(&mut home)
    }
}
