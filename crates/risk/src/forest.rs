//! A Random Forest for two classes (Breiman 2001), with balanced samples and splits found on histograms.

use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const TREES: usize = 100;
const DEPTH: usize = 12;
const BINS: usize = 32;

/// Trees that vote on rows of `N` features.
#[derive(Clone, Debug, PartialEq)]
pub struct Forest<const N: usize> {
    trees: Vec<Vec<Node>>,
    importance: [f64; N],
    held_out: Vec<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Node {
    /// The share of attacks among the rows that ended here.
    Leaf(f32),
    /// A value up to `limit` goes to the next node, and a greater one to the node `above`.
    Split { feature: u16, limit: f32, above: u32 },
}

impl<const N: usize> Forest<N> {
    /// Learns to tell the two apart. Each class weighs the same, however many rows it has. Both need a row.
    pub fn train(honest: &[[f32; N]], attacks: &[[f32; N]], seed: u64) -> Option<Self> {
        if honest.is_empty() || attacks.is_empty() {
            return None;
        }
        let limits: [Vec<f32>; N] = std::array::from_fn(|at| limits(honest.iter().chain(attacks).map(|row| row[at])));
        let bin = |row: &[f32; N]| std::array::from_fn(|at| limits[at].partition_point(|&limit| limit < row[at]) as u8);
        let binned: [Vec<[u8; N]>; 2] = [honest, attacks].map(|rows| rows.iter().map(bin).collect());
        let mut grower = Grower {
            limits: &limits,
            // Larger leaves give steadier shares, and a large set can afford them.
            leaf_rows: honest.len().isqrt(),
            random: ChaCha8Rng::seed_from_u64(seed),
            gains: [0.0; N],
        };
        let (mut trees, mut votes) = (Vec::new(), vec![(0.0, 0.0); honest.len()]);
        for _ in 0..TREES {
            let (mut sample, mut drawn, mut tree) = (Vec::new(), vec![false; honest.len()], Vec::new());
            for _ in honest {
                let (one, other) =
                    (grower.random.random_range(0..honest.len()), grower.random.random_range(0..attacks.len()));
                drawn[one] = true;
                sample.extend([(binned[0][one], false), (binned[1][other], true)]);
            }
            grower.grow(&mut tree, &mut sample, DEPTH);
            for at in (0..honest.len()).filter(|&at| !drawn[at]) {
                votes[at] = (votes[at].0 + vote(&tree, &honest[at]), votes[at].1 + 1.0);
            }
            trees.push(tree);
        }
        let total = grower.gains.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        let held_out = votes.into_iter().map(|(sum, count)| sum / f64::max(count, 1.0)).collect();
        Some(Self { trees, importance: grower.gains.map(|gain| gain / total), held_out })
    }

    /// From 0, like the honest rows, to 1, like the attacks.
    pub fn score(&self, row: &[f32; N]) -> f64 {
        self.trees.iter().map(|tree| vote(tree, row)).sum::<f64>() / self.trees.len() as f64
    }

    /// Each feature's share of the impurity that the splits removed.
    pub(crate) fn importance(&self) -> [f64; N] {
        self.importance
    }

    /// The score of each honest training row, from the trees that never saw it.
    pub(crate) fn held_out(&self) -> &[f64] {
        &self.held_out
    }
}

fn vote(tree: &[Node], row: &[f32]) -> f64 {
    let mut at = 0;
    loop {
        match tree[at] {
            Node::Leaf(share) => return share.into(),
            Node::Split { feature, limit, .. } if row[usize::from(feature)] <= limit => at += 1,
            Node::Split { above, .. } => at = above as usize,
        }
    }
}

/// The upper ends of all bins but the last. Few distinct values get a bin each, so that a rare one is not lost.
fn limits(values: impl Iterator<Item = f32>) -> Vec<f32> {
    let mut sorted = Vec::from_iter(values);
    sorted.sort_unstable_by(f32::total_cmp);
    let mut limits = sorted.clone();
    limits.dedup();
    if limits.len() > BINS {
        limits = (0..BINS).map(|bin| sorted[bin * (sorted.len() - 1) / (BINS - 1)]).collect();
        limits.dedup();
    }
    limits.pop();
    limits
}

/// A row's bins, and whether it is an attack.
type Binned<const N: usize> = ([u8; N], bool);

struct Grower<'a, const N: usize> {
    limits: &'a [Vec<f32>; N],
    leaf_rows: usize,
    random: ChaCha8Rng,
    gains: [f64; N],
}

impl<const N: usize> Grower<'_, N> {
    fn grow(&mut self, tree: &mut Vec<Node>, rows: &mut [Binned<N>], depth: usize) {
        let (at, attacks) = (tree.len(), rows.iter().filter(|(_, attack)| *attack).count());
        tree.push(Node::Leaf(attacks as f32 / rows.len() as f32));
        if depth == 0 || attacks == 0 || attacks == rows.len() || rows.len() < 2 * self.leaf_rows {
            return;
        }
        let mut features: [usize; N] = std::array::from_fn(|feature| feature);
        features.shuffle(&mut self.random);
        // A feature that cannot split these rows does not use up one of the tries.
        let splits = features.into_iter().filter_map(|feature| Some((feature, self.split(rows, attacks, feature)?)));
        let best = splits.take(N.isqrt() + 1).max_by(|(_, one), (_, other)| one.1.total_cmp(&other.1));
        let Some((feature, (bin, gain))) = best else { return };
        self.gains[feature] += gain;
        let mut below = 0;
        for row in 0..rows.len() {
            if usize::from(rows[row].0[feature]) <= bin {
                rows.swap(below, row);
                below += 1;
            }
        }
        self.grow(tree, &mut rows[..below], depth - 1);
        tree[at] = Node::Split { feature: feature as u16, limit: self.limits[feature][bin], above: tree.len() as u32 };
        self.grow(tree, &mut rows[below..], depth - 1);
    }

    /// The last bin of the lower side in the feature's best split, and the Gini impurity that it removes.
    fn split(&self, rows: &[Binned<N>], attacks: usize, feature: usize) -> Option<(usize, f64)> {
        let mut histogram = [(0, 0); BINS];
        for (bins, attack) in rows {
            let (all, attacks) = &mut histogram[usize::from(bins[feature])];
            *all += 1;
            *attacks += usize::from(*attack);
        }
        let impurity = |all: usize, attacks: usize| attacks as f64 * (all - attacks) as f64 / all as f64;
        let (mut below, mut attacks_below, mut best) = (0, 0, None);
        for (bin, (all, in_bin)) in histogram.into_iter().enumerate().filter(|(_, (all, _))| *all > 0) {
            (below, attacks_below) = (below + all, attacks_below + in_bin);
            if below.min(rows.len() - below) >= self.leaf_rows {
                let left = impurity(below, attacks_below) + impurity(rows.len() - below, attacks - attacks_below);
                let gain = impurity(rows.len(), attacks) - left;
                if gain > best.map_or(0.0, |(_, best)| best) {
                    best = Some((bin, gain));
                }
            }
        }
        best
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(count: usize, seed: u64) -> Vec<[f32; 3]> {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        (0..count).map(|_| random.random()).collect()
    }

    #[test]
    fn learns_what_no_single_feature_shows_and_names_the_features() {
        let is_attack = |row: &[f32; 3]| (row[0] > 0.5) != (row[1] > 0.5);
        let (attacks, honest): (Vec<_>, Vec<_>) = rows(2000, 1).into_iter().partition(is_attack);
        let forest = Forest::train(&honest, &attacks, 1).unwrap();
        let right = rows(1000, 2).iter().filter(|row| (forest.score(row) > 0.5) == is_attack(row)).count();
        assert!(right > 900, "{right}");
        assert!(forest.importance()[2] < 0.1, "{:?}", forest.importance());
    }

    #[test]
    fn held_out_scores_are_not_flattered_by_training() {
        let honest = rows(200, 1);
        let forest = Forest::train(&honest, &rows(200, 2), 1).unwrap();
        let held_out = forest.held_out().iter().sum::<f64>() / 200.0;
        let seen = honest.iter().map(|row| forest.score(row)).sum::<f64>() / 200.0;
        assert!((held_out - 0.5).abs() < 0.05 && seen < held_out - 0.02, "{held_out} {seen}");
    }

    #[test]
    fn classes_weigh_the_same_however_many_rows_they_have() {
        assert_eq!(Forest::train(&[[1.0]; 10], &[[1.0]; 900], 1).unwrap().score(&[1.0]), 0.5);
        assert_eq!(Forest::train(&[[1.0]], &[], 1), None);
    }
}
