//! The model and the habits that a running gateway scores with.

use std::sync::Arc;

use arc_swap::ArcSwapOption;
use hearthgate_log::Decision;
use hearthgate_model::{Features, Habits, Model, Sighting};
use hearthgate_policy::Engine;
use hearthgate_types::{Facts, Request, Scored};
use jiff::Timestamp;
use parking_lot::Mutex;

use super::shelf::{self, Shelf};
use super::study::{Study, registered};
use crate::{Home, HomeError};

/// It outlives snapshots, since habits do not change with the rules.
#[derive(Default)]
pub(crate) struct Judge {
    loaded: ArcSwapOption<Loaded>,
    /// What the shelf said when it was last loaded.
    seen: Mutex<Shelf>,
}

struct Loaded {
    id: u32,
    model: Model,
    habits: Habits,
}

/// What the model made of a request.
pub(crate) struct Assessed {
    pub(crate) scored: Scored,
    features: Features,
}

impl Judge {
    /// Nothing is scored until there is a model.
    pub(crate) fn assess(&self, engine: &Engine, request: &Request, facts: &Facts, now: Timestamp) -> Option<Assessed> {
        let loaded = self.loaded.load();
        let Loaded { id, model, habits } = loaded.as_deref()?;
        let mut features = habits.features(&Sighting::new(request, facts, now)?, &registered(engine, request));
        let scored = Scored::new(*id, model.confidence(&features), std::mem::take(&mut features.odd));
        Some(Assessed { scored, features })
    }

    /// Takes in a decision on its way to the log, so that habits here are what a training will find there.
    pub(crate) fn learn(&self, decision: &Decision<'_>, assessed: &Assessed, now: Timestamp) {
        let sighting = Sighting::new(&decision.request, &decision.facts, now).filter(|_| !decision.barred);
        if let Some((loaded, sighting)) = self.loaded.load().as_deref().zip(sighting) {
            loaded.habits.learn(&sighting, &assessed.features, decision.outcome);
        }
    }

    /// Takes up what a training, a rollback or an erasure has stored. If that fails, nothing is scored.
    pub(crate) fn refresh(&self, home: &Home) {
        let mut seen = self.seen.lock();
        // A request reports a failure of the database.
        let Some(shelf) = Shelf::read(home.reader()).ok().filter(|shelf| *shelf != *seen) else { return };
        *seen = shelf;
        let load = |id| {
            Ok::<_, HomeError>(Loaded { id, model: shelf::model(home.reader(), id)?, habits: Study::caught_up(home)? })
        };
        let loaded = shelf.current.map(load).transpose().unwrap_or_else(|error| {
            tracing::error!(%error, "cannot load the model, so nothing is scored; run `hearthgate model train`");
            None
        });
        self.loaded.store(loaded.map(Arc::new));
    }
}
