//! A home's model: an encoder, trees and a calibration, in a stored form with a version.

use hearthgate_types::quoted;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::calibration::Calibration;
use crate::features::{Encoder, RAW};
use crate::{Features, Figures, ModelError, Trees};

/// The stored form's version. It covers what each feature means, and the stored habits too.
const FORMAT: u32 = 1;

/// Gives the chance that a request is allowed in the end. It holds no name, and nothing of any one subject.
#[derive(Clone, Serialize, Deserialize)]
pub struct Model {
    format: u32,
    input: Input,
    trees: Trees,
    calibration: Calibration,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Input {
    /// Our own trees read every feature, encoded.
    Encoded(Box<Encoder>),
    /// Imported trees read these features, as they are.
    Chosen(Vec<usize>),
}

/// What there is to say of one version of a home's model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Card {
    /// The version, which records name.
    pub id: u32,
    /// When it was made.
    pub made: Timestamp,
    /// How.
    pub origin: Origin,
    /// The final outcomes that the log held then.
    pub outcomes: u64,
    /// The number of trees.
    pub trees: usize,
    /// Its results on the latest of those outcomes.
    pub figures: Option<Figures>,
    /// Each feature's share of the trees' gain, largest first.
    pub importance: Vec<(String, f64)>,
}

/// Where a model came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    /// The home's own log.
    Trained,
    /// A LightGBM file.
    Imported,
}

/// What one feature did to one request's chance.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Influence {
    /// The feature.
    pub feature: &'static str,
    /// Its value, unless it is missing. A category's is its code.
    pub value: Option<f32>,
    /// What it added to the log-odds of being allowed, before calibration.
    pub log_odds: f64,
}

impl Model {
    pub(crate) fn new(encoder: Encoder, trees: Trees) -> Self {
        Self { format: FORMAT, input: Input::Encoded(Box::new(encoder)), trees, calibration: Calibration::NONE }
    }

    /// Reads a LightGBM text model whose features are among [`Features::NAMES`]. Its chances stay LightGBM's own.
    pub fn from_lightgbm(text: &str) -> Result<Self, ModelError> {
        let (trees, names) = Trees::from_lightgbm(text)?;
        let column = |name: &String| {
            let unknown =
                || ModelError(format!("its feature {} is not a column of `hearthgate model export`", quoted(&name)));
            Features::NAMES.iter().position(|known| known == name).ok_or_else(unknown)
        };
        let input = Input::Chosen(names.iter().map(column).collect::<Result<_, _>>()?);
        Self { format: FORMAT, input, trees, calibration: Calibration::NONE }.checked()
    }

    /// Reads the stored form, which is JSON.
    pub fn parse(text: &str) -> Result<Self, ModelError> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        let damaged = |error| ModelError(format!("the stored model is damaged: {error}"));
        match serde_json::from_str::<Version>(text).map_err(damaged)?.format {
            FORMAT => serde_json::from_str::<Self>(text).map_err(damaged)?.checked(),
            newer => Err(ModelError(format!("the stored model has format {newer}, from a newer hearthgate"))),
        }
    }

    /// The calibrated chance that the request is allowed in the end.
    pub fn confidence(&self, features: &Features) -> f64 {
        self.chance(&features.row)
    }

    /// Each feature's Shapley value for one request, largest first.
    pub fn explain(&self, features: &Features) -> Result<Vec<Influence>, ModelError> {
        let parts = self.by_feature(self.with_input(&features.row, |row| self.trees.contributions(row))?);
        let influence = |(column, log_odds): (usize, f64)| {
            let value = Some(features.row[column]).filter(|value| !value.is_nan());
            Influence { feature: Features::NAMES[column], value, log_odds }
        };
        Ok(parts.into_iter().map(influence).collect())
    }

    /// Describes it as version `id`.
    pub fn card(&self, id: u32, made: Timestamp, outcomes: u64, figures: Option<Figures>) -> Card {
        let gains = self.by_feature(self.trees.gains());
        let total: f64 = gains.iter().map(|(_, gain)| gain).sum();
        let importance = gains.iter().map(|&(column, gain)| (Features::NAMES[column].into(), gain / total)).collect();
        let origin = if matches!(self.input, Input::Encoded(_)) { Origin::Trained } else { Origin::Imported };
        Card { id, made, origin, outcomes, trees: self.trees.count(), figures, importance }
    }

    pub(crate) fn calibrated(self, rows: &[([f32; RAW], bool)]) -> Self {
        let outcomes = Vec::from_iter(rows.iter().map(|(row, label)| (self.margin(row), *label)));
        Self { calibration: Calibration::fit(&outcomes), ..self }
    }

    pub(crate) fn chance(&self, row: &[f32; RAW]) -> f64 {
        self.calibration.chance(self.margin(row))
    }

    fn margin(&self, row: &[f32; RAW]) -> f64 {
        self.with_input(row, |row| self.trees.margin(row))
    }

    fn with_input<T>(&self, row: &[f32; RAW], job: impl FnOnce(&[f32]) -> T) -> T {
        match &self.input {
            Input::Encoded(encoder) => job(&encoder.encode(row)),
            Input::Chosen(columns) => {
                let mut chosen = [0.0; RAW];
                chosen.iter_mut().zip(columns).for_each(|(cell, &column)| *cell = row[column]);
                job(&chosen[..columns.len()])
            }
        }
    }

    /// Adds up the trees' columns by the feature that each comes from, and leaves out those that come to nothing.
    fn by_feature(&self, by_column: Vec<f64>) -> Vec<(usize, f64)> {
        let mut sums = [0.0; RAW];
        for (column, part) in by_column.into_iter().enumerate() {
            match &self.input {
                Input::Encoded(_) => sums[column % RAW] += part,
                Input::Chosen(columns) => sums[columns[column]] += part,
            }
        }
        let mut sums = Vec::from_iter(sums.into_iter().enumerate().filter(|(_, sum)| sum.abs() > 1e-9));
        sums.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()));
        sums
    }

    fn checked(self) -> Result<Self, ModelError> {
        let known = match &self.input {
            Input::Encoded(_) => true,
            Input::Chosen(columns) => columns.len() <= RAW && columns.iter().all(|&column| column < RAW),
        };
        if known && self.with_input(&[0.0; RAW], <[f32]>::len) == self.trees.width() {
            return Ok(self);
        }
        Err(ModelError("the model's trees do not fit its features".into()))
    }
}
