//! Goes through a home's history as its gateway did, and fits a model to how the requests ended.

use std::collections::BTreeMap;

use hearthgate_types::{Outcome, RecordIndex};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::features::{Encoder, RAW};
use crate::trees::{Growth, Matrix};
use crate::{Evaluation, Figures, Habits, Model, ModelError, Registered, Sighting, Trees};

/// A model needs this many final outcomes.
const FEWEST: usize = 50;
/// Past this many rows, every second one is dropped, so a history of any length takes the same memory.
const MOST: usize = 1 << 18;
/// This many held requests may wait for their ends. A caller that only asks for decisions never ends one.
const WAITING: usize = 4096;

/// Few and small, since every request waits for them.
const GROWTH: Growth = Growth {
    rounds: 32,
    rate: 0.3,
    leaves: 12,
    depth: 5,
    leaf_weight: 0.05,
    l2: 1.0,
    rows: 1.0,
    columns: 1.0,
    categories: 0,
};

type Row = ([f32; RAW], bool);

/// How a recorded request ended.
#[derive(Clone, Copy, Debug)]
pub struct Ending {
    /// Its record.
    pub record: RecordIndex,
    /// Its outcome there.
    pub outcome: Outcome,
    /// The held request that it decides again.
    pub hold: Option<RecordIndex>,
}

/// A history, taken in oldest first. Each request's features come only from what was before it.
pub struct History {
    habits: Habits,
    held: BTreeMap<RecordIndex, [f32; RAW]>,
    examples: Examples,
    /// The share of rows that is kept.
    share: f64,
    random: ChaCha8Rng,
}

/// Features with their final outcomes, oldest first.
#[derive(Default)]
pub struct Examples {
    rows: Vec<Row>,
    /// The final outcomes that the rows were drawn from.
    pub outcomes: u64,
}

impl History {
    /// Goes on from these habits.
    pub fn new(habits: Habits) -> Self {
        let random = ChaCha8Rng::seed_from_u64(0);
        Self { habits, held: BTreeMap::new(), examples: Examples::default(), share: 1.0, random }
    }

    /// Takes in a decision. A held request counts once, with the features that it was held on and its last outcome.
    pub fn decided(&mut self, sighting: &Sighting<'_>, registered: &Registered, ending: Ending) {
        let features = self.habits.features(sighting, registered);
        self.habits.learn(sighting, &features, ending.outcome);
        match (ending.hold, ending.outcome) {
            (Some(hold), outcome) => self.end(hold, outcome == Outcome::Allow),
            (None, Outcome::Hold) => {
                self.held.insert(ending.record, features.row);
                if self.held.len() > WAITING {
                    self.held.pop_first();
                }
            }
            (None, outcome) => self.push((features.row, outcome == Outcome::Allow)),
        }
    }

    /// Takes in that a held request was rejected, or lapsed.
    pub fn dropped(&mut self, hold: RecordIndex) {
        self.end(hold, false);
    }

    /// The habits so far.
    pub fn habits(&self) -> &Habits {
        &self.habits
    }

    /// The examples so far.
    pub fn examples(&self) -> &Examples {
        &self.examples
    }

    /// The habits at the end of the history, and its examples.
    pub fn finish(self) -> (Habits, Examples) {
        (self.habits, self.examples)
    }

    fn end(&mut self, hold: RecordIndex, allowed: bool) {
        if let Some(row) = self.held.remove(&hold) {
            self.push((row, allowed));
        }
    }

    fn push(&mut self, row: Row) {
        self.examples.outcomes += 1;
        if self.examples.rows.len() == MOST {
            self.examples.rows.retain(|_| self.random.random());
            self.share /= 2.0;
        }
        if self.random.random_bool(self.share) {
            self.examples.rows.push(row);
        }
    }
}

impl Examples {
    /// Each row's features, in the order of [`crate::Features::NAMES`], and whether it was allowed.
    pub fn rows(&self) -> impl Iterator<Item = (&[f32], bool)> {
        self.rows.iter().map(|(row, label)| (&row[..], *label))
    }

    /// A model of all but the latest rows.
    pub fn train(&self) -> Result<Model, ModelError> {
        self.check()?;
        fit(split(&self.rows, 5).0)
    }

    /// A model's results on those latest rows.
    pub fn test(&self, model: &Model) -> Option<Figures> {
        Figures::of(&chances(model, split(&self.rows, 5).1))
    }

    /// Cross-validation, and 80/20 by time. A fold is a stretch of time: a row's features come from the outcomes
    /// just before it, so shuffled rows would carry one another's labels.
    pub fn evaluate(&self, folds: usize) -> Result<Evaluation, ModelError> {
        self.check()?;
        let (rows, count) = (&self.rows, self.rows.len());
        let tried =
            |from: usize, to: usize| Ok(chances(&fit(&[&rows[..from], &rows[to..]].concat())?, &rows[from..to]));
        let by_time = Figures::of(&tried(count * 4 / 5, count)?);
        let folds = (0..folds).map(|fold| tried(count * fold / folds, count * (fold + 1) / folds));
        Evaluation::of(&folds.collect::<Result<Vec<_>, ModelError>>()?, by_time)
    }

    fn check(&self) -> Result<(), ModelError> {
        match self.rows.len() {
            FEWEST.. => Ok(()),
            few => {
                Err(ModelError(format!("a model needs {FEWEST} requests with a final outcome, and there are {few}")))
            }
        }
    }
}

/// Sets the latest rows apart: one part in so many, but of a long history only about two days,
/// so that a change reaches the trees soon.
fn split(rows: &[Row], parts: usize) -> (&[Row], &[Row]) {
    rows.split_at(rows.len() - (rows.len() / parts).min((rows.len() / 30).max(500)))
}

/// The latest of the rows calibrate what was fitted to those before them.
fn fit(rows: &[Row]) -> Result<Model, ModelError> {
    let (earlier, later) = split(rows, 8);
    let encoder = Encoder::fit(earlier);
    let cells = earlier.iter().flat_map(|(row, _)| encoder.encode(row)).collect();
    let trees = Trees::fit(Matrix { cells, labels: earlier.iter().map(|row| row.1).collect() }, None, GROWTH)?;
    Ok(Model::new(encoder, trees).calibrated(later))
}

fn chances(model: &Model, rows: &[Row]) -> Vec<(f64, bool)> {
    rows.iter().map(|(row, label)| (model.chance(row), *label)).collect()
}
