//! Times, sizes and their medians.

use std::fs;
use std::path::Path;
use std::time::Instant;

pub(crate) fn milliseconds(since: Instant) -> f64 {
    since.elapsed().as_secs_f64() * 1e3
}

pub(crate) fn bytes_under(path: &Path) -> anyhow::Result<u64> {
    if !path.is_dir() {
        return Ok(fs::metadata(path)?.len());
    }
    fs::read_dir(path)?.map(|entry| bytes_under(&entry?.path())).sum()
}

/// The middle value, or the mean of the middle two. Of no values it is not a number.
pub(crate) fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    match values.len() {
        0 => f64::NAN,
        count => values[(count - 1) / 2].midpoint(values[count / 2]),
    }
}

#[cfg(test)]
mod tests {
    use super::median;

    #[test]
    fn median_ignores_order_and_outliers() {
        assert_eq!(median([900.0, 1.0, 2.0]), 2.0);
        assert_eq!(median([4.0, 900.0, 1.0, 2.0]), 3.0);
    }
}
