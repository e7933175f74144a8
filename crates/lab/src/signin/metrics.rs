//! How well scores tell attackers from honest users. A higher score is more suspect.

use serde::Serialize;

/// As in the paper, a positive is a sign-in that is let through as valid.
#[derive(Debug, PartialEq, Serialize)]
pub(super) struct Confusion {
    /// Honest and let through.
    pub(super) tp: usize,
    /// An attacker, challenged.
    pub(super) tn: usize,
    /// An attacker, let through.
    pub(super) fp: usize,
    /// Honest and challenged.
    #[serde(rename = "fn")]
    pub(super) fn_: usize,
}

#[derive(Debug, Serialize)]
pub(super) struct Metrics {
    pub(super) auc: f64,
    pub(super) mcc: f64,
    pub(super) accuracy: f64,
    pub(super) precision: f64,
    pub(super) recall: f64,
    pub(super) f1: f64,
    pub(super) specificity: f64,
    pub(super) confusion: Confusion,
    pub(super) stopped_at_1_percent: f64,
    pub(super) stopped_at_10_percent: f64,
}

/// The scores of both classes.
pub(super) struct Scores {
    /// Ascending.
    honest: Vec<f64>,
    attacks: Vec<f64>,
}

impl Scores {
    pub(super) fn new(honest: impl IntoIterator<Item = f64>, attacks: impl IntoIterator<Item = f64>) -> Self {
        let mut honest = Vec::from_iter(honest);
        honest.sort_by(f64::total_cmp);
        Self { honest, attacks: Vec::from_iter(attacks) }
    }

    /// The chance that an attack outscores an honest sign-in. A tie counts half.
    pub(super) fn auc(&self) -> f64 {
        let twice_below = |attack: &f64| {
            self.honest.partition_point(|score| score < attack) + self.honest.partition_point(|score| score <= attack)
        };
        share(self.attacks.iter().map(twice_below).sum(), 2 * self.honest.len() * self.attacks.len())
    }

    /// The lowest threshold that at most this many honest sign-ins in a hundred are above.
    pub(super) fn threshold(&self, percent: usize) -> f64 {
        self.honest.iter().rev().nth(self.honest.len() * percent / 100).copied().unwrap_or(f64::NEG_INFINITY)
    }

    /// The figures when every score above `threshold` is challenged.
    pub(super) fn metrics(&self, threshold: f64) -> Metrics {
        let stopped = |percent| share(above(&self.attacks, self.threshold(percent)), self.attacks.len());
        let (tn, fn_) = (above(&self.attacks, threshold), above(&self.honest, threshold));
        let (tp, fp) = (self.honest.len() - fn_, self.attacks.len() - tn);
        let spread: f64 = [tp + fp, tp + fn_, tn + fp, tn + fn_].iter().map(|&sum| sum as f64).product();
        Metrics {
            auc: self.auc(),
            mcc: ((tp * tn) as f64 - (fp * fn_) as f64) / spread.sqrt().max(1.0),
            accuracy: share(tp + tn, tp + tn + fp + fn_),
            precision: share(tp, tp + fp),
            recall: share(tp, tp + fn_),
            f1: share(2 * tp, 2 * tp + fp + fn_),
            specificity: share(tn, tn + fp),
            confusion: Confusion { tp, tn, fp, fn_ },
            stopped_at_1_percent: stopped(1),
            stopped_at_10_percent: stopped(10),
        }
    }
}

fn above(scores: &[f64], threshold: f64) -> usize {
    scores.iter().filter(|&&score| score > threshold).count()
}

/// Of nothing, it is 0.
pub(super) fn share(part: usize, whole: usize) -> f64 {
    part as f64 / whole.max(1) as f64
}

#[cfg(test)]
mod tests {
    use std::iter::repeat_n;

    use super::*;

    #[test]
    fn papers_confusion_matrix_gives_the_papers_figures() {
        let answers = |valid, invalid| repeat_n(0.0, valid).chain(repeat_n(1.0, invalid));
        let it = Scores::new(answers(576, 22), answers(74, 24)).metrics(0.5);
        assert_eq!(it.confusion, Confusion { tp: 576, tn: 24, fp: 74, fn_: 22 });
        let shown = [it.accuracy, it.precision, it.recall, it.f1, it.specificity, it.mcc].map(|it| format!("{it:.2}"));
        assert_eq!(shown, ["0.86", "0.89", "0.96", "0.92", "0.24", "0.29"]);
    }

    #[test]
    fn ties_count_half_and_never_overspend_the_challenges() {
        assert_eq!(Scores::new([0.1, 0.4], [0.4, 0.8]).auc(), 0.875);
        let constant = Scores::new([0.0; 100], [0.0; 100]).metrics(0.0);
        assert_eq!((constant.auc, constant.mcc, constant.stopped_at_10_percent), (0.5, 0.0, 0.0));
        let graded = Scores::new((1..=100).map(f64::from), [90.0, 91.0, 99.0, 100.0]).metrics(0.0);
        assert_eq!((graded.stopped_at_1_percent, graded.stopped_at_10_percent), (0.25, 0.75));
    }
}
