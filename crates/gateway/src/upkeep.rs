//! What a running gateway does without being asked.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use jiff::SignedDuration;

use crate::learning::Outlook;
use crate::live::Live;
use crate::model::{Background, Trainer};
use crate::recorder::Joined;
use crate::reserve::Reserve;
use crate::snapshot::Latest;
use crate::{Home, HomeError};

const HOUR: Duration = Duration::from_secs(3600);
/// How often a gateway looks whether a training is due.
const TRAINING_CHECK: Duration = Duration::from_secs(600);

/// A clock that jumps years ahead would otherwise expire the whole log at once.
const EXPIRY_STEP: SignedDuration = SignedDuration::from_hours(7 * 24);

pub(crate) struct Upkeep {
    /// Dropped first, which ends the thread.
    _stop: mpsc::Sender<()>,
    _thread: Joined,
}

impl Upkeep {
    pub(crate) fn start(
        mut home: Home,
        latest: Arc<Latest>,
        live: Arc<Live>,
        trainer: Arc<Trainer>,
        reserve: Arc<Reserve>,
    ) -> Result<Self, HomeError> {
        home.keep_endings()?;
        if let Some((found, advice)) = home.clock().doubt() {
            tracing::warn!("{found}; {advice}");
        }
        reserve.refresh(&home);
        let (stop, stopped) = mpsc::channel();
        let path = home.database();
        let mut next_expiry = Instant::now() + HOUR;
        let mut outlook = Outlook::default();
        outlook.refresh(&mut home, &live);
        let run = move || {
            let (mut next_check, mut training) = (Instant::now() + TRAINING_CHECK, None);
            while stopped.recv_timeout(Duration::from_secs(1)) == Err(RecvTimeoutError::Timeout) {
                reserve.refresh(&home);
                // If this fails, so does every request, and it is tried again.
                let _ = home.keep_endings();
                // This finds a change whose command died before it rang the bell. A request reports any failure.
                let _ = latest.reload();
                latest.cached().judge.refresh(&home);
                outlook.refresh(&mut home, &live);
                let idle = !home.clock().is_simulated() && !training.as_ref().is_some_and(Background::is_running);
                if idle && (trainer.is_asked() || Instant::now() >= next_check) {
                    next_check = Instant::now() + TRAINING_CHECK;
                    training = trainer.start_if_due(&home);
                }
                if Instant::now() >= next_expiry {
                    next_expiry = Instant::now() + 24 * HOUR;
                    match home.expire(Some(EXPIRY_STEP)) {
                        Ok(records) => tracing::info!(records, "applied retention"),
                        Err(error) => tracing::error!(%error, "cannot apply retention"),
                    }
                }
            }
            outlook.refresh(&mut home, &live);
        };
        let thread = thread::Builder::new().name("upkeep".into()).spawn(run).map_err(HomeError::file(&path))?;
        Ok(Self { _stop: stop, _thread: Joined(Some(thread)) })
    }
}
