//! Works out what a column holds, and then keeps its cells as numbers.

use jiff::civil::DateTime;
use jiff::tz::Offset;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Kind, Table, cells};
use crate::encoding::code;
use crate::numbers::{bounded, cyclical};

/// Whole numbers are taken for amounts, or row numbers, if this many in a row are all different.
const DISTINCT: usize = 20_000;
/// A column of numbers may have text in one cell of this many, such as a spreadsheet's error.
const STRAY: usize = 50;
const MARKS: [char; 2] = ['.', ','];

/// What a column's cells could be.
#[derive(Default)]
pub(super) struct Survey {
    filled: usize,
    /// With each decimal mark: the cells that are numbers, and whether any has a fraction.
    numbers: [(usize, bool); 2],
    range: Option<[f64; 2]>,
    /// With the month first and with the day first: whether some cell is not a time.
    timeless: [bool; 2],
    /// Whether those two read some cell differently.
    order_matters: bool,
    distinct: FxHashSet<u64>,
    repeats: bool,
}

/// A column's cells, as they are read.
pub(super) struct Filling {
    pub(super) kind: Kind,
    pub(super) mark: Option<char>,
    pub(super) unreadable: usize,
    pub(super) times: Vec<Option<DateTime>>,
    day_first: bool,
    /// Values are numbered as they first come, so their spelling changes no result.
    values: FxHashMap<u64, u32>,
    codes: Vec<u32>,
    numbers: Vec<f32>,
}

impl Survey {
    pub(super) fn add(&mut self, cell: &str) {
        if cells::is_missing(cell) {
            return;
        }
        self.filled += 1;
        self.repeats |= self.distinct.len() < DISTINCT && !self.distinct.insert(code(&[cell]));
        let times = [0, 1].map(|at| (!self.timeless[at]).then(|| cells::time(cell, at == 1)).flatten());
        (self.timeless, self.order_matters) =
            (times.map(|time| time.is_none()), self.order_matters || times[0] != times[1]);
        for ((count, fraction), mark) in self.numbers.iter_mut().zip(MARKS) {
            let Some(number) = cells::number(cell, mark) else { continue };
            (*count, *fraction) = (*count + 1, *fraction || number.fract() != 0.0);
            self.range = Some(self.range.map_or([number; 2], |[least, most]| [least.min(number), most.max(number)]));
        }
    }

    pub(super) fn is_ambiguous(&self) -> bool {
        self.order_matters && self.timeless == [false; 2]
    }

    pub(super) fn filling(&self, name: &str, separator: u8) -> Filling {
        // If both marks fit, as in 1.234, then those who separate by semicolons mean the comma.
        let best = [0, 1].into_iter().max_by_key(|&at| (self.numbers[at].0, (separator == b';') == (at == 1)));
        let style = best.filter(|&at| self.filled - self.numbers[at].0 <= self.filled / STRAY);
        let counts_rows = self.range.is_some_and(|[least, most]| most - least < 2.0 * self.filled as f64);
        let kind = match style.map(|at| self.numbers[at].1) {
            _ if self.filled == 0 => Kind::Ignored,
            None if self.timeless.contains(&false) => Kind::Time,
            None => Kind::Category,
            Some(true) => Kind::Number,
            Some(false) if !self.repeats && (counts_rows || cells::names_an_id(name)) => Kind::Ignored,
            Some(false) if !self.repeats => Kind::Number,
            Some(false) if cells::names_an_id(name) => Kind::Category,
            Some(false) => Kind::OrderedCategory,
        };
        let (mark, (unreadable, times, values, codes, numbers)) = (style.map(|at| MARKS[at]), Default::default());
        Filling { kind, mark, unreadable, times, day_first: !self.timeless[1], values, codes, numbers }
    }
}

impl Filling {
    pub(super) fn add(&mut self, cell: &str) {
        let cell = if cells::is_missing(cell) { "" } else { cell };
        if matches!(self.kind, Kind::Category | Kind::OrderedCategory) {
            let next = self.values.len() as u32;
            self.codes.push(*self.values.entry(code(&[cell])).or_insert(next));
        }
        if matches!(self.kind, Kind::Number | Kind::OrderedCategory) {
            let number = self.mark.and_then(|mark| cells::number(cell, mark));
            self.unreadable += usize::from(number.is_none() && !cell.is_empty());
            self.numbers.push(number.map_or(f32::NAN, bounded));
        }
        if self.kind == Kind::Time {
            self.times.push(cells::time(cell, self.day_first));
        }
    }

    pub(super) fn finish(self, table: &mut Table) {
        table.categories.extend(Some(self.codes).filter(|codes| !codes.is_empty()));
        table.numbers.extend(Some(self.numbers).filter(|numbers| !numbers.is_empty()));
        if self.kind != Kind::Time {
            return;
        }
        let parts = |time: DateTime| {
            let hours = f32::from(time.hour()) + f32::from(time.minute()) / 60.0;
            let days = Offset::UTC.to_timestamp(time).map_or(0.0, |time| time.as_second() as f64 / 86_400.0);
            let [sin, cos] = cyclical(hours, 24.0);
            [hours, sin, cos, time.weekday().to_monday_one_offset().into(), days as f32]
        };
        let column = |at: usize| self.times.iter().map(|time| time.map_or(f32::NAN, |time| parts(time)[at])).collect();
        table.numbers.extend((0..5).map(column));
    }
}
