//! Leaf-wise boosted trees for a yes-or-no label. Only this module knows `hessboost`.

use std::num::NonZero;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hessboost::config::GrowPolicy;
use hessboost::data::FeatureType;
use hessboost::prelude::{
    BoostedModel, DMatrix, HessboostError, ImportanceType, Iterations, ModelFormat, Objective, RegLoss, Trainer,
    TrainingParams, TreeMethod,
};
use hessboost::tree::RegTree;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use crate::flat::{self, Flat, Fork};
use crate::{ModelError, sigmoid};

/// An ensemble that gives the log-odds of a yes.
#[derive(Clone)]
pub struct Trees {
    model: BoostedModel,
    /// The same trees and what is added to their sum, unless they split on categories or have sloping leaves.
    flat: Option<(Flat, f64)>,
}

/// Rows of equal width, one after another, and their labels.
pub(crate) struct Matrix {
    pub(crate) cells: Vec<f32>,
    pub(crate) labels: Vec<bool>,
}

/// How to grow an ensemble.
#[derive(Clone, Copy)]
pub(crate) struct Growth {
    pub(crate) rounds: usize,
    pub(crate) rate: f64,
    pub(crate) leaves: usize,
    pub(crate) depth: usize,
    /// The least sum of second derivatives in a leaf.
    pub(crate) leaf_weight: f64,
    pub(crate) l2: f64,
    /// The share of rows that each tree sees,
    pub(crate) rows: f64,
    /// and of columns.
    pub(crate) columns: f64,
    /// This many columns at the start of each row hold codes of categories.
    pub(crate) categories: usize,
}

/// Growing stops after this many rounds without a gain on the rows that are watched.
const PATIENCE: NonZero<usize> = NonZero::<usize>::MIN.saturating_add(29);

impl Trees {
    /// Grows trees on one thread, so that the same rows give the same trees and a gateway keeps its other cores.
    pub(crate) fn fit(rows: Matrix, watched: Option<Matrix>, growth: Growth) -> Result<Self, ModelError> {
        // Equation 14, smoothed so that a history with no refusal has finite log-odds.
        let yes = rows.labels.iter().filter(|label| **label).count() as f64;
        let params = TrainingParams::builder()
            .objective(Objective::BinaryLogistic(RegLoss::default()))
            .base_score((yes + 1.0) / (rows.labels.len() as f64 + 2.0))
            .tree_method(TreeMethod::Hist)
            .grow_policy(GrowPolicy::LossGuide)
            .max_leaves(growth.leaves)
            .max_depth(growth.depth)
            .eta(growth.rate)
            .min_child_weight(growth.leaf_weight)
            .lambda(growth.l2)
            .subsample(growth.rows)
            .colsample_bytree(growth.columns)
            .nthread(1)
            .build()?;
        let (rows, watched) = (rows.convert(growth)?, watched.map(|rows| rows.convert(growth)).transpose()?);
        let mut trainer = Trainer::new(&params, &rows, growth.rounds);
        if let Some(watched) = &watched {
            trainer = trainer.eval(watched, "watched").early_stopping_rounds(PATIENCE);
        }
        Ok(Self::new(trainer.train()?.model))
    }

    /// Reads LightGBM's text format, and gives the names of the model's features too.
    pub fn from_lightgbm(text: &str) -> Result<(Self, Vec<String>), ModelError> {
        // The format counts bytes, so line ends that Windows changed must be changed back.
        let text = text.replace("\r\n", "\n");
        let Some(names) = text.lines().find_map(|line| line.strip_prefix("feature_names=")) else {
            return Err(ModelError("it is not a LightGBM text model; write one with Booster.save_model".into()));
        };
        let model = BoostedModel::decode(&text, ModelFormat::LightgbmText)?;
        let names: Vec<_> = names.split_whitespace().map(String::from).collect();
        if !matches!(model.objective().name(), "binary:logistic" | "reg:logistic") || model.n_outputs() != 1 {
            return Err(ModelError("it gives no chance of a yes or no; train it with objective=binary".into()));
        }
        if names.len() != model.n_features() {
            return Err(ModelError(format!("it names {} features and has {}", names.len(), model.n_features())));
        }
        Ok((Self::new(model), names))
    }

    /// The chance of a yes. A missing value is NaN. A row of the wrong width gives 0.
    pub fn chance(&self, row: &[f32]) -> f64 {
        sigmoid(self.margin(row))
    }

    pub(crate) fn margin(&self, row: &[f32]) -> f64 {
        match &self.flat {
            Some((flat, bias)) if row.len() == self.width() => flat.sum(row) + bias,
            _ => self.model.predict_margin_row(row, Iterations::Best).map_or(f64::NEG_INFINITY, f64::from),
        }
    }

    pub(crate) fn width(&self) -> usize {
        self.model.n_features()
    }

    pub(crate) fn count(&self) -> usize {
        self.model.num_trees()
    }

    /// By column, how much its splits lowered the loss.
    pub(crate) fn gains(&self) -> Vec<f64> {
        let gains = self.model.feature_importance(ImportanceType::TotalGain);
        (0..self.width()).map(|column| gains.get(&column).copied().unwrap_or_default()).collect()
    }

    /// By column, its Shapley value in this row's log-odds.
    pub(crate) fn contributions(&self, row: &[f32]) -> Result<Vec<f64>, ModelError> {
        let all = self.model.predict_contribs(&DMatrix::from_dense(row, 1, row.len())?, Iterations::Best)?;
        Ok(all.as_slice().iter().take(row.len()).map(|&value| value.into()).collect())
    }

    fn new(model: BoostedModel) -> Self {
        let plain = |tree: &RegTree| !tree.has_categorical_splits() && tree.linear_leaves().is_none();
        let flat = (model.n_features() <= flat::WIDTH && model.trees().iter().all(plain)).then(|| {
            let used = model.best_iteration().map_or(usize::MAX, |best| best + 1);
            let trees = model.trees().iter().zip(model.tree_weights()).take(used);
            let flat = Flat::new(trees.map(|(tree, weight)| (tree.depth(), forks(tree, weight))).collect());
            let row = vec![0.0; model.n_features()];
            let bias = f64::from(model.predict_margin_row(&row, Iterations::Best).ok()?) - flat.sum(&row);
            Some((flat, bias))
        });
        Self { flat: flat.flatten(), model }
    }
}

fn forks(tree: &RegTree, weight: f32) -> Vec<Fork> {
    let fork = |node: &hessboost::tree::Node| match node.is_leaf() {
        true => Fork::Leaf(weight * node.leaf_value),
        false => Fork::Split {
            column: node.split_feature as usize,
            threshold: node.split_cond,
            missing_goes_first: node.default_left,
            children: [node.left as usize, node.right as usize],
        },
    };
    tree.nodes().iter().map(fork).collect()
}

impl Matrix {
    pub(crate) fn rows(&self) -> impl Iterator<Item = &[f32]> {
        self.cells.chunks_exact(self.width())
    }

    fn width(&self) -> usize {
        (self.cells.len() / self.labels.len().max(1)).max(1)
    }

    fn convert(self, growth: Growth) -> Result<DMatrix, HessboostError> {
        let (width, labels) = (self.width(), Vec::from_iter(self.labels.iter().map(|&label| f32::from(label))));
        let kind = |column| if column < growth.categories { FeatureType::Categorical } else { FeatureType::Numerical };
        let kinds = Vec::from_iter((0..width).map(kind));
        DMatrix::from_dense_vec(self.cells, labels.len(), width)?.with_labels(&labels)?.with_feature_types(&kinds)
    }
}

impl From<HessboostError> for ModelError {
    fn from(error: HessboostError) -> Self {
        Self(error.to_string())
    }
}

impl Serialize for Trees {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let bytes = self.model.encode(ModelFormat::Binary).map_err(ser::Error::custom)?;
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
    }
}

impl<'de> Deserialize<'de> for Trees {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(de::Error::custom)?;
        BoostedModel::decode(bytes, ModelFormat::Binary).map(Self::new).map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    #[test]
    fn flat_trees_give_what_the_library_gives() {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        let mut matrix = || {
            let cell = |_| if random.random_bool(0.1) { f32::NAN } else { random.random_range(-9..9) as f32 };
            let cells = Vec::from_iter((0..3000).map(cell));
            let labels = cells.chunks(3).map(|row| (row[0] * row[1] > row[2]) != random.random_bool(0.2)).collect();
            Matrix { cells, labels }
        };
        let growth = Growth {
            rounds: 300,
            rate: 0.2,
            leaves: 20,
            depth: 12,
            leaf_weight: 0.1,
            l2: 1.0,
            rows: 1.0,
            columns: 1.0,
            categories: 0,
        };
        for watched in [None, Some(matrix())] {
            let trees = Trees::fit(matrix(), watched, growth).unwrap();
            assert!(trees.flat.is_some());
            for row in matrix().rows() {
                let theirs = trees.model.predict_margin_row(row, Iterations::Best).unwrap();
                assert!((trees.margin(row) - f64::from(theirs)).abs() < 1e-4, "{row:?}");
            }
        }
    }
}
