//! The model and the habits that a running gateway scores with.

use std::sync::Arc;

use arc_swap::{ArcSwapOption, Guard};
use hearthgate_model::{Features, Habits, Model, Sighting};
use hearthgate_policy::Engine;
use hearthgate_types::{Facts, Outcome, Request, Scored};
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

pub(crate) struct Loaded {
    id: u32,
    model: Model,
    habits: Habits,
}

/// Scores requests that stand or fall together, and then learns how they ended.
pub(crate) struct Sitting {
    loaded: Guard<Option<Arc<Loaded>>>,
    now: Timestamp,
    /// One for each request, if there is a model.
    features: Vec<Option<Features>>,
}

impl Judge {
    pub(crate) fn sit(&self, now: Timestamp) -> Sitting {
        Sitting { loaded: self.loaded.load(), now, features: Vec::new() }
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

impl Sitting {
    pub(crate) fn score(&mut self, engine: &Engine, request: &Request, facts: &Facts) -> Option<Scored> {
        let Loaded { id, model, habits } = self.loaded.as_deref()?;
        let sighting = Sighting::new(request, facts, self.now);
        let mut features = sighting.map(|sighting| habits.features(&sighting, &registered(engine, request)));
        let scored = features.as_mut().map(|it| Scored::new(*id, model.confidence(it), std::mem::take(&mut it.odd)));
        self.features.push(features);
        scored
    }

    /// Takes the requests in the order that they were scored. As in the log, only those with the worst outcome count.
    pub(crate) fn learn<'a>(self, ended: impl Iterator<Item = (&'a Request, Outcome)> + Clone, facts: &Facts) {
        let Some(Loaded { habits, .. }) = self.loaded.as_deref() else { return };
        let worst = ended.clone().map(|(_, outcome)| outcome).max();
        for ((request, outcome), features) in ended.zip(&self.features).filter(|((_, it), _)| Some(*it) == worst) {
            if let Some((sighting, features)) = Sighting::new(request, facts, self.now).zip(features.as_ref()) {
                habits.learn(&sighting, features, outcome);
            }
        }
    }
}
