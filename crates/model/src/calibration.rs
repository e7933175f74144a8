//! Turns the trees' log-odds into chances that come true as often as they say.

use serde::{Deserialize, Serialize};

use crate::sigmoid;

/// Platt's scaling: a straight line through the log-odds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Calibration {
    slope: f64,
    shift: f64,
}

impl Calibration {
    pub(crate) const NONE: Self = Self { slope: 1.0, shift: 0.0 };

    /// Newton's method, with a pull towards no change: a quiet week may hold no refusal, and then has no best line.
    pub(crate) fn fit(outcomes: &[(f64, bool)]) -> Self {
        const PULL: [f64; 2] = [10.0, 1.0];
        let mut line = Self::NONE;
        for _ in 0..100 {
            let mut gradient = [PULL[0] * (line.slope - 1.0), PULL[1] * line.shift];
            let (mut slopes, mut mixed, mut shifts) = (PULL[0], 0.0, PULL[1]);
            for &(margin, label) in outcomes {
                let chance = line.chance(margin);
                let (error, weight) = (chance - f64::from(label), chance * (1.0 - chance));
                gradient = [gradient[0] + error * margin, gradient[1] + error];
                slopes += weight * margin * margin;
                mixed += weight * margin;
                shifts += weight;
            }
            let determinant = slopes * shifts - mixed * mixed;
            let step = [shifts * gradient[0] - mixed * gradient[1], slopes * gradient[1] - mixed * gradient[0]];
            let step = step.map(|part| part / determinant);
            // A full step from a confident and wrong start overshoots.
            let size = (step[0].abs() * 8.0 + step[1].abs()).max(1.0);
            // Trees that the later rows contradict count for little, and are never believed backwards.
            line = Self { slope: (line.slope - step[0] / size).max(0.01), shift: line.shift - step[1] / size };
            if step[0].abs() + step[1].abs() < 1e-7 {
                break;
            }
        }
        line
    }

    pub(crate) fn chance(self, margin: f64) -> f64 {
        if margin.is_finite() { sigmoid(self.margin(margin)) } else { 0.0 }
    }

    pub(crate) fn margin(self, margin: f64) -> f64 {
        self.slope * margin + self.shift
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overconfident_margins_get_their_true_rates() {
        let outcomes: Vec<_> = (0..10_000).flat_map(|at| [(6.0, at % 10 != 0), (-6.0, at % 10 < 3)]).collect();
        let line = Calibration::fit(&outcomes);
        assert!((line.chance(6.0) - 0.9).abs() < 0.005 && (line.chance(-6.0) - 0.3).abs() < 0.005, "{line:?}");
    }

    #[test]
    fn rows_with_no_refusal_leave_refusals_unlikely_to_pass() {
        let line = Calibration::fit(&[(5.0, true); 500]);
        assert!(line.chance(5.0) > 0.99 && line.chance(-5.0) < 0.02, "{line:?}");
    }
}
