//! Logistic regression with a weight for every value of every category, and of every pair.
//!
//! It weighs rare values against one another, which trees over separate rates cannot.

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use super::Table;
use super::ensemble::Group;
use crate::encoding::mix;
use crate::sigmoid;

const PASSES: usize = 6;
const RATE: f32 = 0.1;
/// Values share this many weights at most, by their hashes.
const MOST_WEIGHTS: usize = 1 << 22;

pub(super) struct Linear<'a> {
    table: &'a Table,
    groups: &'a [Group],
    /// Each weight, and the sum of its squared gradients.
    weights: Vec<[f32; 2]>,
    bias: f64,
}

impl<'a> Linear<'a> {
    /// AdaGrad. Few passes keep the weights of rare values small.
    pub(super) fn fit(table: &'a Table, groups: &'a [Group], rows: &[u32]) -> Self {
        let size = (4 * rows.len() * groups.len()).next_power_of_two().min(MOST_WEIGHTS);
        let yeses = table.labels_of(rows).filter(|label| *label).count() as f64;
        let bias = ((yeses + 1.0) / (rows.len() as f64 - yeses + 1.0)).ln();
        let mut linear = Self { table, groups, weights: vec![[0.0, 0.1]; size], bias };
        let (mut rows, mut random) = (rows.to_vec(), ChaCha8Rng::seed_from_u64(0));
        for _ in 0..PASSES {
            rows.shuffle(&mut random);
            for &row in &rows {
                let error = (sigmoid(linear.margin(row)) - f64::from(table.labels[row as usize])) as f32;
                for at in 0..groups.len() {
                    let slot = linear.slot(at, row);
                    let [weight, squares] = &mut linear.weights[slot];
                    *squares += error * error;
                    *weight -= RATE * error / squares.sqrt();
                }
            }
        }
        linear
    }

    pub(super) fn margin(&self, row: u32) -> f64 {
        self.bias + f64::from((0..self.groups.len()).map(|at| self.weights[self.slot(at, row)][0]).sum::<f32>())
    }

    fn slot(&self, group: usize, row: u32) -> usize {
        mix(mix(self.groups[group].value(self.table, row)) ^ group as u64) as usize & (self.weights.len() - 1)
    }
}
