//! How good a model's chances were, and how far requests have moved from those that it was tested on.

use serde::{Deserialize, Serialize};

use crate::ModelError;

const BANDS: usize = 10;

/// A model's results on rows that it was not fitted to. A yes is an allowed request, predicted from a chance of a half.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Figures {
    /// The rows that were tested.
    pub rows: usize,
    /// The share that it got right.
    pub accuracy: f64,
    /// Of the predicted yeses, the share that were.
    pub precision: Option<f64>,
    /// Of the yeses, the share that it predicted.
    pub recall: Option<f64>,
    /// The harmonic mean of those two.
    pub f1: Option<f64>,
    /// The area under the ROC curve. It needs both labels.
    pub auc: Option<f64>,
    /// The mean negative logarithm of the chance given to what happened.
    pub log_loss: f64,
    /// The mean squared error of the chances.
    pub brier: f64,
    /// The mean gap between the chance and the true rate, over ten bands of chance.
    pub calibration_error: f64,
    /// Those bands.
    pub calibration: Vec<Band>,
}

/// The rows whose chance was in one tenth of the scale.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Band {
    /// How many there are.
    pub rows: usize,
    /// Their mean chance.
    pub predicted: f64,
    /// The share of them that were a yes.
    pub observed: f64,
}

/// How the latest requests compare with those that the model in use was tested on.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Drift {
    /// The requests that were compared.
    pub requests: usize,
    /// The population stability index of the confidence. Under 0.1 is steady, and over 0.25 is a shift.
    pub index: f64,
    /// The share whose outcome the model got wrong.
    pub wrong_share: f64,
    /// The share that were unusual.
    pub unusual_share: f64,
}

/// The results of cross-validation, and of one split by time.
#[derive(Clone, Debug, Serialize)]
pub struct Evaluation {
    /// Over all rows, each predicted by the model that did not see it.
    #[serde(flatten)]
    pub figures: Figures,
    /// The number of folds.
    pub folds: usize,
    /// Each fold's own area under the ROC curve.
    pub auc_by_fold: Vec<Option<f64>>,
    /// Trained on the earlier four fifths, and tested on the rest.
    pub by_time: Option<Figures>,
}

impl Evaluation {
    pub(crate) fn of(folds: &[Vec<(f64, bool)>], by_time: Option<Figures>) -> Result<Self, ModelError> {
        let figures = Figures::of(&folds.concat()).ok_or_else(|| ModelError("there are no rows".into()))?;
        Ok(Self { figures, folds: folds.len(), auc_by_fold: folds.iter().map(|fold| auc(fold)).collect(), by_time })
    }
}

impl Figures {
    /// From each row's chance and label. There are no figures for no rows.
    pub fn of(outcomes: &[(f64, bool)]) -> Option<Self> {
        let rows = Some(outcomes.len()).filter(|rows| *rows > 0)?;
        let count = |said, was| outcomes.iter().filter(|it| (it.0 >= 0.5, it.1) == (said, was)).count() as f64;
        let (hits, false_yes, false_no) = (count(true, true), count(true, false), count(false, true));
        let share = |part: f64, whole: f64| (whole > 0.0).then(|| part / whole);
        let mean = |each: fn(f64) -> f64| {
            let miss = |&(chance, label): &(f64, bool)| each((f64::from(label) - chance).abs());
            outcomes.iter().map(miss).sum::<f64>() / rows as f64
        };
        let calibration = bands(outcomes);
        let gaps = calibration.iter().map(|band| band.rows as f64 * (band.predicted - band.observed).abs());
        Some(Self {
            rows,
            accuracy: 1.0 - (false_yes + false_no) / rows as f64,
            precision: share(hits, hits + false_yes),
            recall: share(hits, hits + false_no),
            f1: share(2.0 * hits, 2.0 * hits + false_yes + false_no),
            auc: auc(outcomes),
            log_loss: mean(|miss| -(1.0 - miss).max(1e-15).ln()),
            brier: mean(|miss| miss * miss),
            calibration_error: gaps.sum::<f64>() / rows as f64,
            calibration,
        })
    }
}

impl Drift {
    /// From each recent request's confidence and outcome, and the number of them that were unusual.
    pub fn of(tested: &Figures, recent: &[(f64, bool)], unusual: usize) -> Option<Self> {
        let now = Figures::of(recent)?;
        // The same floor on both sides, so that a band that is empty in both adds nothing.
        let share = |band: &Band, rows: usize| (band.rows as f64 / rows as f64).max(0.002);
        let pairs = tested.calibration.iter().zip(&now.calibration);
        let pairs = pairs.map(|(before, after)| (share(before, tested.rows), share(after, now.rows)));
        Some(Self {
            requests: now.rows,
            index: pairs.map(|(before, after)| (after - before) * (after / before).ln()).sum(),
            wrong_share: 1.0 - now.accuracy,
            unusual_share: unusual as f64 / now.rows as f64,
        })
    }

    /// Whether enough requests have moved far enough to train again.
    pub fn is_shift(&self) -> bool {
        self.requests >= 200 && self.index > 0.25
    }
}

fn bands(outcomes: &[(f64, bool)]) -> Vec<Band> {
    let mut bands = vec![Band::default(); BANDS];
    for &(chance, label) in outcomes {
        let band = &mut bands[((chance * BANDS as f64) as usize).min(BANDS - 1)];
        band.rows += 1;
        band.predicted += (chance - band.predicted) / band.rows as f64;
        band.observed += (f64::from(label) - band.observed) / band.rows as f64;
    }
    bands
}

/// The chance that a yes outranks a no, where a tie counts a half.
fn auc(outcomes: &[(f64, bool)]) -> Option<f64> {
    let mut sorted = outcomes.to_vec();
    sorted.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (mut yeses, mut noes, mut won) = (0.0, 0.0, 0.0);
    for tied in sorted.chunk_by(|a, b| a.0 == b.0) {
        let yes = tied.iter().filter(|it| it.1).count() as f64;
        let no = tied.len() as f64 - yes;
        won += yes * (noes + no / 2.0);
        (yeses, noes) = (yeses + yes, noes + no);
    }
    (yeses * noes > 0.0).then(|| won / (yeses * noes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_match_a_case_worked_by_hand() {
        let figures = Figures::of(&[(0.9, true), (0.6, false), (0.6, true), (0.2, true), (0.1, false)]).unwrap();
        assert_eq!((figures.accuracy, figures.precision, figures.recall), (0.6, Some(2.0 / 3.0), Some(2.0 / 3.0)));
        assert_eq!(figures.auc, Some(4.5 / 6.0));
        assert!((figures.brier - 1.18 / 5.0).abs() < 1e-12);
        assert!((figures.calibration_error - 1.2 / 5.0).abs() < 1e-12);
        assert_eq!(Figures::of(&[(0.9, true)]).unwrap().auc, None);
    }

    #[test]
    fn drift_is_nil_for_the_same_mix_and_a_shift_for_another() {
        let mix =
            |rows, doubtful| Vec::from_iter((0..rows).map(|at| (if at % 100 < doubtful { 0.1 } else { 0.99 }, true)));
        let tested = Figures::of(&mix(5000, 2)).unwrap();
        assert_eq!(Drift::of(&tested, &mix(300, 2), 0).unwrap().index, 0.0);
        assert!(Drift::of(&tested, &mix(300, 30), 0).unwrap().is_shift());
    }
}
