//! Categories as numbers. A value stands for how its rows ended and how common it is, so that
//! a million values take two columns, and one never seen is simply average and rare.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// A value's own rows count for as much as the average once there are this many.
const PRIOR_ROWS: f32 = 4.0;

/// A fixed hash of some texts. Stored models depend on it, and it is all that they keep of a value.
pub(crate) fn code(parts: &[&str]) -> u64 {
    let byte = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    mix(parts.iter().fold(0xcbf2_9ce4_8422_2325, |hash, part| byte(part.bytes().fold(hash, byte), 0xff)))
}

/// Spreads every bit over all of them.
pub(crate) fn mix(value: u64) -> u64 {
    let value = (value ^ (value >> 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    value ^ (value >> 29)
}

/// For each value of a category, its rows and how many of them were a yes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tally {
    values: FxHashMap<u64, [u32; 2]>,
    all: [u32; 2],
}

impl Tally {
    pub(crate) fn of(rows: impl IntoIterator<Item = (u64, bool)>) -> Self {
        let mut tally = Self::default();
        for (value, label) in rows {
            for counts in [tally.values.entry(value).or_default(), &mut tally.all] {
                *counts = [counts[0] + 1, counts[1] + u32::from(label)];
            }
        }
        tally
    }

    pub(crate) fn len(&self) -> usize {
        self.values.len()
    }

    /// The commonest values with at least `rows` rows, at most `most` of them, commonest first.
    pub(crate) fn common(&self, rows: u32, most: usize) -> Vec<u64> {
        let mut values = Vec::from_iter(self.values.iter().filter(|(_, counts)| counts[0] >= rows));
        values.sort_unstable_by_key(|(value, counts)| (std::cmp::Reverse(counts[0]), **value));
        values.into_iter().take(most).map(|(value, _)| *value).collect()
    }

    /// Forgets the rest. A rare value's rate gives its own labels away, to the trees and to a reader of the model.
    pub(crate) fn keep_common(mut self, rows: u32, most: usize) -> Self {
        self.values = self.common(rows, most).into_iter().map(|value| (value, self.values[&value])).collect();
        self
    }

    /// How far the value's smoothed rate of yeses is from the average, and its rows.
    pub(crate) fn encode(&self, value: u64) -> [f32; 2] {
        self.encode_without(value, None)
    }

    /// As if the rows of `part` had not been counted, so that none of them is encoded by its own label.
    pub(crate) fn encode_without(&self, value: u64, part: Option<&Self>) -> [f32; 2] {
        let counts = |tally: &Self| tally.values.get(&value).copied().unwrap_or_default();
        let (whole, part) = (counts(self), part.map(counts).unwrap_or_default());
        let (rows, yeses) = ((whole[0] - part[0]) as f32, (whole[1] - part[1]) as f32);
        let average = self.all[1] as f32 / self.all[0].max(1) as f32;
        [(yeses - rows * average) / (rows + PRIOR_ROWS), rows]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unseen_value_is_average_and_a_row_can_be_left_out() {
        let tally = Tally::of([(1, true), (1, true), (2, false), (3, false)]);
        assert_eq!((tally.encode(1), tally.encode(9)), ([1.0 / 6.0, 2.0], [0.0, 0.0]));
        assert_eq!(tally.encode_without(2, Some(&Tally::of([(2, false)]))), tally.encode(9));
    }

    #[test]
    fn code_tells_where_each_part_ends() {
        assert_ne!(code(&["ab", "c"]), code(&["a", "bc"]));
    }
}
