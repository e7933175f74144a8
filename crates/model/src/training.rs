//! Goes through a home's history as its gateway did, and fits a model to how the requests ended.

use std::collections::BTreeMap;

use hearthgate_types::{Outcome, RecordIndex};
use rand::seq::SliceRandom;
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

    /// A model of the earlier four fifths.
    pub fn train(&self) -> Result<Model, ModelError> {
        self.check()?;
        fit(self.split().0)
    }

    /// A model's results on the latest fifth.
    pub fn test(&self, model: &Model) -> Option<Figures> {
        Figures::of(&chances(model, self.split().1))
    }

    /// Cross-validation over `folds` random parts, and the split by time.
    pub fn evaluate(&self, folds: usize, seed: u64) -> Result<Evaluation, ModelError> {
        let by_time = self.test(&self.train()?);
        let mut fold_of = Vec::from_iter((0..self.rows.len()).map(|at| at % folds));
        fold_of.shuffle(&mut ChaCha8Rng::seed_from_u64(seed));
        let one_fold = |fold| {
            let part = |tested| {
                let rows = self.rows.iter().zip(&fold_of).filter(|(_, its)| (**its == fold) == tested);
                Vec::from_iter(rows.map(|(row, _)| *row))
            };
            Ok(chances(&fit(&part(false))?, &part(true)))
        };
        Evaluation::of(&(0..folds).map(one_fold).collect::<Result<Vec<_>, ModelError>>()?, by_time)
    }

    fn split(&self) -> (&[Row], &[Row]) {
        self.rows.split_at(self.rows.len() * 4 / 5)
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

/// The last eighth of the rows calibrates what was fitted to those before it.
fn fit(rows: &[Row]) -> Result<Model, ModelError> {
    let (earlier, later) = rows.split_at(rows.len() * 7 / 8);
    let encoder = Encoder::fit(earlier);
    let cells = earlier.iter().flat_map(|(row, _)| encoder.encode(row)).collect();
    let trees = Trees::fit(Matrix { cells, labels: earlier.iter().map(|row| row.1).collect() }, None, GROWTH)?;
    Ok(Model::new(encoder, trees).calibrated(later))
}

fn chances(model: &Model, rows: &[Row]) -> Vec<(f64, bool)> {
    rows.iter().map(|(row, label)| (model.chance(row), *label)).collect()
}
