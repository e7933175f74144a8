//! The middle and spread of a number's values: equations 2 to 5 of ODABAC-IoT.

use std::f32::consts::TAU;

use serde::{Deserialize, Serialize};

/// A robust z-score beyond this is an outlier, by Iglewicz and Hoaglin's rule.
pub(crate) const OUTLIER: f32 = 3.5;

/// What the training rows say of one number.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Spread {
    median: f32,
    /// The standard deviation, as the median absolute deviation estimates it.
    robust: f32,
    mean: f32,
    deviation: f32,
}

impl Spread {
    /// Missing values, which are NaN, are left out.
    pub(crate) fn of(values: impl IntoIterator<Item = f32>) -> Self {
        let mut values = Vec::from_iter(values.into_iter().filter(|value| !value.is_nan()));
        let (median, count) = (middle(&mut values), values.len().max(1) as f64);
        let mean = values.iter().map(|&value| f64::from(value)).sum::<f64>() / count;
        let variance = values.iter().map(|&value| (f64::from(value) - mean).powi(2)).sum::<f64>() / count;
        values.iter_mut().for_each(|value| *value = (*value - median).abs());
        // When most values are the same, the median deviation is zero. The mean deviation stands in,
        // and when that is zero too, a thirtieth of the value.
        let mean_gap = (values.iter().map(|&gap| f64::from(gap)).sum::<f64>() / count) as f32;
        let estimates = [1.4826 * middle(&mut values), 1.2533 * mean_gap, median.abs() / 30.0];
        let usable = |spread: &f32| *spread > 1e-12;
        Self {
            median,
            robust: estimates.into_iter().find(usable).unwrap_or(1.0),
            mean: mean as f32,
            deviation: Some(variance.sqrt() as f32).filter(usable).unwrap_or(1.0),
        }
    }

    pub(crate) fn robust_z(&self, value: f32) -> f32 {
        (self.imputed(value) - self.median) / self.robust
    }

    /// The standardised value; and a flag that is -1 if it was missing, 1 if it is an outlier, and otherwise 0.
    pub(crate) fn encode(&self, value: f32) -> [f32; 2] {
        let flag = if value.is_nan() { -1.0 } else { f32::from(self.robust_z(value).abs() > OUTLIER) };
        [(self.imputed(value) - self.mean) / self.deviation, flag]
    }

    fn imputed(&self, value: f32) -> f32 {
        if value.is_nan() { self.median } else { value }
    }
}

/// A number from outside, kept small enough that no sum or quotient of it overflows.
pub(crate) fn bounded(value: f64) -> f32 {
    value.clamp(-1e18, 1e18) as f32
}

/// Equation 9: a place on a circle, so that 23:59 is next to 00:00.
pub(crate) fn cyclical(value: f32, period: f32) -> [f32; 2] {
    (TAU * value / period).sin_cos().into()
}

fn middle(values: &mut [f32]) -> f32 {
    if values.is_empty() { 0.0 } else { *values.select_nth_unstable_by(values.len() / 2, f32::total_cmp).1 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_spike_does_not_hide_the_next() {
        let spread = Spread::of([1.0, 2.0, 3.0, 4.0, 1e6, f32::NAN]);
        assert_eq!(spread.robust_z(6.0), 3.0 / 1.4826);
        assert_eq!(spread.encode(100.0)[1], 1.0);
        assert_eq!(spread.encode(f32::NAN), [spread.encode(3.0)[0], -1.0]);
    }

    #[test]
    fn zero_median_deviation_still_tells_near_from_far() {
        for values in [vec![21.0; 9], [vec![21.0; 8], vec![18.0]].concat()] {
            let spread = Spread::of(values);
            assert!(spread.robust_z(21.5) < OUTLIER && spread.robust_z(30.0) > OUTLIER, "{spread:?}");
        }
        assert_eq!(Spread::of([]).encode(0.0), [0.0, 0.0]);
    }
}
