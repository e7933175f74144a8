//! Predicts a table's test rows from its training rows, by blending three models:
//! trees over each category's and each pair's rate, trees that split on the categories themselves, and a linear one.

use rustc_hash::FxHashMap;

use super::linear::Linear;
use super::{Table, part};
use crate::calibration::Calibration;
use crate::encoding::Tally;
use crate::numbers::{Spread, bounded};
use crate::trees::{Growth, Matrix};
use crate::{ModelError, Trees};

/// Pairs are made among this many categories, those that say most alone.
const PAIRED: usize = 10;
/// A training row's rate comes from the other of this many parts.
const INNER_PARTS: usize = 8;
/// A category with no more values than this needs no such care.
const FEW_VALUES: usize = 32;
/// One part in this many says when to stop growing, how to blend and how to calibrate.
const WATCHED_PARTS: usize = 8;
/// No matrix has more cells. Past it, trees are grown on a sample, while rates still come from every row.
const MOST_CELLS: usize = 6_000_000;
/// A small table is learned several times, each with another part watched, up to this many rows in all.
const REPEATED_ROWS: usize = 30_000;

const GROWTH: Growth = Growth {
    rounds: 1000,
    rate: 0.05,
    leaves: 31,
    depth: 12,
    leaf_weight: 1.0,
    l2: 10.0,
    rows: 0.8,
    columns: 0.3,
    categories: 0,
};

/// One category, or a pair of them taken as one.
#[derive(Clone, Copy)]
pub(super) struct Group(usize, usize);

/// The rows of one attempt. No test row's label is ever read.
struct Split<'a> {
    table: &'a Table,
    /// The known and the watched rows.
    train: &'a [u32],
    known: &'a [u32],
    watched: &'a [u32],
    test: &'a [u32],
}

/// Writes the columns that come from categories.
type Columns<'a> = dyn Fn(&mut Sheet<'_>) + 'a;

/// A matrix that is filled a column at a time.
struct Sheet<'a> {
    rows: &'a [u32],
    part: Part,
    cells: Vec<f32>,
    column: usize,
}

/// Which rows a sheet holds, and so which labels its rates may come from.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    /// The first of the known rows: those of the other known rows.
    Known,
    /// Those of the known rows.
    Watched,
    /// Those of the known and the watched rows.
    Test,
}

/// The chance of a yes for each test row.
pub(super) fn predict(table: &Table, train: &[u32], test: &[u32], seed: u64) -> Result<Vec<f64>, ModelError> {
    let (order, repeats) = (table.stratified(train, seed), (REPEATED_ROWS / train.len()).clamp(1, WATCHED_PARTS));
    let (mut watched_margins, mut test_margins) = (Vec::new(), vec![[0.0; 3]; test.len()]);
    for repeat in 0..repeats {
        let (known, watched) = part(&order, repeat, WATCHED_PARTS);
        let margins = Split { table, train, known: &interleaved(known), watched: &watched, test }.margins()?;
        let row = |at: usize| [0, 1, 2].map(|member| margins[member][at]);
        watched_margins.extend((0..watched.len()).map(row).zip(table.labels_of(&watched)));
        for (sums, margins) in test_margins.iter_mut().zip((watched.len()..).map(row)) {
            sums.iter_mut().zip(margins).for_each(|(sum, margin)| *sum += margin / repeats as f64);
        }
    }
    // Each model is calibrated first, so that one which ranks well is not dropped for being too sure.
    let lines = [0, 1, 2].map(|member| calibrate(&watched_margins, |row| row[member]));
    let even = |row: &[f64; 3]| [0, 1, 2].map(|member| lines[member].margin(row[member]));
    let weights = blend(&Vec::from_iter(watched_margins.iter().map(|(row, label)| (even(row), *label))));
    let line = calibrate(&watched_margins, |row| dot(&even(row), &weights));
    Ok(test_margins.iter().map(|row| line.chance(dot(&even(row), &weights))).collect())
}

fn calibrate(watched: &[([f64; 3], bool)], margin: impl Fn(&[f64; 3]) -> f64) -> Calibration {
    Calibration::fit(&Vec::from_iter(watched.iter().map(|(row, label)| (margin(row), *label))))
}

impl Group {
    pub(super) fn value(self, table: &Table, row: u32) -> u64 {
        u64::from(table.categories[self.0][row as usize]) << 32 | u64::from(table.categories[self.1][row as usize])
    }
}

impl Split<'_> {
    /// Each model's log-odds for the watched rows, and then the test rows.
    fn margins(&self) -> Result<[Vec<f64>; 3], ModelError> {
        let (table, groups) = (self.table, self.groups());
        let (singles, numbers) = (table.categories.len(), 2 * table.numbers.len());
        let rates = |sheet: &mut Sheet<'_>| groups.iter().for_each(|&group| self.rates(group, sheet));
        let by_rates = self.grow(2 * groups.len() + numbers, &rates, GROWTH)?;
        let codes = |sheet: &mut Sheet<'_>| (0..singles).for_each(|at| self.codes(Group(at, at), sheet));
        let by_codes =
            self.grow(singles + numbers, &codes, Growth { categories: singles, columns: 0.8, l2: 5.0, ..GROWTH })?;
        let linear = |fitted: &[u32], rows: &[u32]| {
            let linear = Linear::fit(table, &groups, fitted);
            Vec::from_iter(rows.iter().map(|&row| linear.margin(row)))
        };
        Ok([by_rates, by_codes, [linear(self.known, self.watched), linear(self.train, self.test)].concat()])
    }

    fn groups(&self) -> Vec<Group> {
        let singles = Vec::from_iter((0..self.table.categories.len()).map(|at| Group(at, at)));
        // How well a category's rates in one half of the rows agree with the labels of the other.
        let (one, other) = self.known.split_at(self.known.len() / 2);
        let yeses = self.table.labels_of(other).filter(|label| *label).count() as f32 / other.len() as f32;
        let worth = |group: Group| {
            let tally = self.tally(group, one);
            let errors = other.iter().zip(self.table.labels_of(other));
            errors.map(|(&row, label)| tally.encode(group.value(self.table, row))[0] * (f32::from(label) - yeses)).sum()
        };
        let mut best: Vec<(f32, usize)> = singles.iter().map(|&group| (worth(group), group.0)).collect();
        best.sort_by(|a, b| b.0.total_cmp(&a.0));
        best.truncate(PAIRED);
        let pairs = (0..best.len()).flat_map(|a| (0..a).map(move |b| (a, b))).map(|(a, b)| Group(best[a].1, best[b].1));
        singles.into_iter().chain(pairs).collect()
    }

    fn grow(&self, width: usize, columns: &Columns<'_>, growth: Growth) -> Result<Vec<f64>, ModelError> {
        let most = MOST_CELLS / width;
        let matrix = |rows: &[u32], part| {
            let mut sheet = Sheet { rows, part, cells: vec![0.0; rows.len() * width], column: 0 };
            columns(&mut sheet);
            for numbers in &self.table.numbers {
                let spread = Spread::of(self.known.iter().map(|&row| numbers[row as usize]));
                sheet.add(|_, row| spread.encode(numbers[row as usize]).map(|value| bounded(value.into())));
            }
            Matrix { cells: sheet.cells, labels: self.table.labels_of(rows).collect() }
        };
        let watched =
            Vec::from_iter(self.watched.iter().step_by(self.watched.len().div_ceil(most / 4).max(1)).copied());
        let known = matrix(&self.known[..self.known.len().min(most)], Part::Known);
        let trees = Trees::fit(known, Some(matrix(&watched, Part::Watched)), growth)?;
        let mut margins = Vec::new();
        for (rows, part) in [(self.watched, Part::Watched), (self.test, Part::Test)] {
            rows.chunks(most).for_each(|rows| margins.extend(matrix(rows, part).rows().map(|row| trees.margin(row))));
        }
        Ok(margins)
    }

    fn rates(&self, group: Group, sheet: &mut Sheet<'_>) {
        let mut tally = self.tally(group, self.known);
        if tally.len() <= FEW_VALUES {
            return sheet.add(|_, row| tally.encode(group.value(self.table, row)));
        }
        if sheet.part == Part::Test {
            tally = self.tally(group, self.train);
        }
        let known = sheet.part == Part::Known;
        let own_part = |at| self.tally(group, &part(self.known, at, INNER_PARTS).1);
        let parts = Vec::from_iter((0..INNER_PARTS).filter(|_| known).map(own_part));
        sheet.add(|at, row| {
            let value = group.value(self.table, row);
            // A count holds no label, so only the row itself is left out of it, as it is for a test row.
            let others = tally.encode(value)[1] - f32::from(known);
            [tally.encode_without(value, parts.get(at % INNER_PARTS))[0], others]
        });
    }

    /// Rare values are as good as missing to a split.
    fn codes(&self, group: Group, sheet: &mut Sheet<'_>) {
        let common = self.tally(group, self.known).common(10, 255);
        let codes = FxHashMap::from_iter(common.into_iter().zip(0_u8..=u8::MAX));
        sheet.add(|_, row| [codes.get(&group.value(self.table, row)).map_or(f32::NAN, |&code| code.into())]);
    }

    fn tally(&self, group: Group, rows: &[u32]) -> Tally {
        Tally::of(rows.iter().map(|&row| group.value(self.table, row)).zip(self.table.labels_of(rows)))
    }
}

impl Sheet<'_> {
    /// Fills the next columns, from each row's place in the sheet and in the table.
    fn add<const N: usize>(&mut self, cells: impl Fn(usize, u32) -> [f32; N]) {
        let width = self.cells.len() / self.rows.len();
        for (at, &row) in self.rows.iter().enumerate() {
            self.cells[at * width + self.column..][..N].copy_from_slice(&cells(at, row));
        }
        self.column += N;
    }
}

/// Undoes the sorting by label, so that any stretch of the rows is a fair sample.
fn interleaved(mut rows: Vec<u32>) -> Vec<u32> {
    rows.sort_by_key(|&row| crate::encoding::mix(crate::encoding::mix(row.into())));
    rows
}

/// The shares of the three models, in tenths, with the least log loss. A slight pull keeps them even on few rows.
fn blend(watched: &[([f64; 3], bool)]) -> [f64; 3] {
    let shares = (0..=10).flat_map(|a| (0..=10 - a).map(move |b| [a, b, 10 - a - b].map(|it| f64::from(it) / 10.0)));
    let loss = |weights: &[f64; 3]| {
        let each =
            watched.iter().map(|(row, label)| (dot(row, weights) * if *label { -1.0 } else { 1.0 }).exp().ln_1p());
        each.sum::<f64>() + 5.0 * dot(weights, weights)
    };
    shares
        .map(|weights| (loss(&weights), weights))
        .min_by(|a, b| a.0.total_cmp(&b.0))
        .map_or([1.0, 0.0, 0.0], |it| it.1)
}

fn dot(a: &[f64; 3], b: &[f64; 3]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}
