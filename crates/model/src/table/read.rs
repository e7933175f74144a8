//! Reads a log as people save it: any common separator, with titles above it and empty rows in it.

use std::collections::BTreeMap;

use csv::StringRecord;
use hearthgate_types::{Problem, Source};
use jiff::civil::DateTime;
use jiff::tz::Offset;
use rustc_hash::FxHashSet;

use super::{Column, Kind, Reading, Table, cells};
use crate::encoding::code;
use crate::numbers::{bounded, cyclical};

/// The header is looked for in this many rows.
const TITLE_ROWS: usize = 100;
const MOST_COLUMNS: usize = 256;
const FEWEST_ROWS: usize = 20;
/// Whole numbers are taken for amounts, or row numbers, if this many in a row are all different.
const DISTINCT: usize = 20_000;

/// What the user says of a file. Names of columns match in any case.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The column that holds the decision.
    pub label: String,
    /// The label that counts as a yes, where that is not plain.
    pub positive: Option<String>,
    /// Columns to read as categories, whatever they hold.
    pub categories: Vec<String>,
    /// Columns to read as amounts.
    pub numbers: Vec<String>,
    /// Columns to leave out.
    pub ignored: Vec<String>,
}

struct File<'a> {
    source: &'a Source,
    separator: u8,
    header: StringRecord,
    label: usize,
}

/// What all of a column's cells could be.
struct Survey {
    /// Numbers with a decimal point, and with a decimal comma.
    marks: [bool; 2],
    /// Of each of those: whole numbers.
    whole: [bool; 2],
    times: bool,
    filled: usize,
    distinct: FxHashSet<u64>,
    repeats: bool,
    range: [f64; 2],
}

/// A column's cells, as they are read.
struct Filling {
    kind: Kind,
    mark: Option<char>,
    codes: Vec<u32>,
    numbers: Vec<f32>,
    times: Vec<Option<DateTime>>,
}

impl Table {
    /// Reads a file twice: to see what each column holds, and then to keep only that.
    pub fn read(source: &Source, options: &Options) -> Result<Self, Problem> {
        let file = File::open(source, &options.label)?;
        let mut surveys = Vec::from_iter(file.header.iter().map(|_| Survey::new()));
        let mut labels = BTreeMap::<String, usize>::new();
        let unlabelled_rows = file.each_row(|row| {
            surveys.iter_mut().zip(row).for_each(|(survey, cell)| survey.add(cell));
            if labels.len() < 64 {
                *labels.entry(cells::label(&row[file.label])).or_default() += 1;
            }
        })?;
        let positive =
            positive(&labels, options).map_err(|problem| Problem { place: source.name.clone(), ..problem })?;
        let mut fillings = file.fillings(&surveys, options)?;
        let mut labels = Vec::new();
        file.each_row(|row| {
            labels.push(cells::label(&row[file.label]) == positive);
            fillings.iter_mut().enumerate().for_each(|(at, filling)| filling.add(row.get(at).unwrap_or_default()));
        })?;
        if labels.len() < FEWEST_ROWS {
            let cause = format!("it has {} rows with a label, and needs {FEWEST_ROWS}", labels.len());
            return Err(Problem::new(&source.name, cause));
        }

        let named = file.header.iter().zip(&fillings).enumerate().filter(|(at, _)| *at != file.label);
        let columns = named.map(|(_, (name, it))| Column { name: name.into(), kind: it.kind }).collect();
        let positive_share = labels.iter().filter(|label| **label).count() as f64 / labels.len() as f64;
        let mut by_time = Vec::from_iter(0..labels.len() as u32);
        if let Some(first) = fillings.iter().find(|filling| filling.kind == Kind::Time) {
            by_time.sort_by_key(|&row| first.times[row as usize]);
        }
        let reading = Reading { positive, positive_share, unlabelled_rows, columns };
        let mut table = Self { labels, categories: Vec::new(), numbers: Vec::new(), by_time, reading };
        fillings.into_iter().for_each(|filling| filling.finish(&mut table));
        if table.categories.is_empty() && table.numbers.is_empty() {
            return Err(Problem::new(&source.name, "it has no column to predict the label from"));
        }
        Ok(table)
    }
}

impl<'a> File<'a> {
    /// The header is the first row of several cells, by any separator, that names the label.
    fn open(source: &'a Source, label: &str) -> Result<Self, Problem> {
        let top = |separator| rows(source, separator).take(TITLE_ROWS).filter(|row| row.len() > 1);
        let separators = [b',', b';', b'\t', b'|'];
        let found = separators.into_iter().filter_map(|separator| {
            let header = top(separator).find(|row| position(row, label).is_some())?;
            Some(Self { source, separator, label: position(&header, label)?, header })
        });
        let file = found.max_by_key(|file| file.header.len()).ok_or_else(|| {
            let problem = Problem::new(&source.name, format_args!("no column is named {label:?}"));
            match separators.into_iter().flat_map(top).min_by_key(|row| std::cmp::Reverse(row.len())) {
                Some(row) => {
                    problem.hint(format_args!("its columns seem to be {:.400}", Vec::from_iter(&row).join(", ")))
                }
                None => problem,
            }
        })?;
        if file.header.len() > MOST_COLUMNS {
            return Err(file.problem(&file.header, format!("there are more than {MOST_COLUMNS} columns")));
        }
        if file.header.iter().filter(|name| name.eq_ignore_ascii_case(label.trim())).count() > 1
            && file.header.iter().filter(|name| *name == label.trim()).count() != 1
        {
            return Err(file.problem(&file.header, format!("two columns are named {label:?}")));
        }
        Ok(file)
    }

    /// Visits the rows that have a label, and counts the others. Logs that were joined repeat the header.
    fn each_row(&self, mut visit: impl FnMut(&StringRecord)) -> Result<usize, Problem> {
        let (mut unlabelled, width) = (0, self.header.len());
        let below = rows(self.source, self.separator).skip_while(|row| *row != self.header);
        for row in below.filter(|row| *row != self.header && row.iter().any(|cell| !cell.is_empty())) {
            if row.iter().skip(width).any(|cell| !cell.is_empty()) {
                let problem = self.problem(&row, format!("this row has {} cells, and the header {width}", row.len()));
                return Err(problem.hint("put quotes around a cell that holds the separator"));
            }
            // A lone cell is a note or a total.
            let lone = width > 2 && row.iter().filter(|cell| !cell.is_empty()).count() == 1;
            if lone || row.get(self.label).is_none_or(cells::is_missing) { unlabelled += 1 } else { visit(&row) }
        }
        Ok(unlabelled)
    }

    fn fillings(&self, surveys: &[Survey], options: &Options) -> Result<Vec<Filling>, Problem> {
        let guess = |(survey, name): (&Survey, &str)| survey.filling(name, self.separator);
        let mut fillings = Vec::from_iter(surveys.iter().zip(&self.header).map(guess));
        let told = [
            (&options.categories, Kind::Category),
            (&options.numbers, Kind::Number),
            (&options.ignored, Kind::Ignored),
        ];
        for (name, kind) in told.into_iter().flat_map(|(names, kind)| names.iter().map(move |name| (name, kind))) {
            let fault = |cause: String| Problem::new(&self.source.name, cause);
            let at = position(&self.header, name).ok_or_else(|| fault(format!("no column is named {name:?}")))?;
            if kind == Kind::Number && fillings[at].mark.is_none() {
                return Err(fault(format!("the column {name:?} holds text that is not a number")));
            }
            fillings[at].kind = kind;
        }
        fillings[self.label].kind = Kind::Ignored;
        Ok(fillings)
    }

    fn problem(&self, row: &StringRecord, cause: String) -> Problem {
        // The reader puts a row at the end of the row before, ahead of any empty lines.
        let (text, from) = (&self.source.text, row.position().map_or(0, |position| position.byte() as usize));
        self.source.problem(text.len() - text[from..].trim_start_matches(['\r', '\n']).len(), cause)
    }
}

impl Survey {
    fn new() -> Self {
        let (distinct, range) = (FxHashSet::default(), [f64::INFINITY, f64::NEG_INFINITY]);
        Self { marks: [true; 2], whole: [true; 2], times: true, filled: 0, distinct, repeats: false, range }
    }

    fn add(&mut self, cell: &str) {
        if cells::is_missing(cell) {
            return;
        }
        self.filled += 1;
        self.repeats |= self.distinct.len() < DISTINCT && !self.distinct.insert(code(&[cell]));
        self.times = self.times && cells::time(cell).is_some();
        for (at, mark) in ['.', ','].into_iter().enumerate() {
            let number = self.marks[at].then(|| cells::number(cell, mark)).flatten();
            self.marks[at] = number.is_some();
            self.whole[at] &= number.is_some_and(|number| number.fract() == 0.0);
            self.range = number.map_or(self.range, |it| [self.range[0].min(it), self.range[1].max(it)]);
        }
    }

    fn filling(&self, name: &str, separator: u8) -> Filling {
        // If both marks fit, as in 1.234, then those who separate by semicolons mean the comma.
        let order = if separator == b';' { [1, 0] } else { [0, 1] };
        let style = order.into_iter().find(|&at| self.marks[at]);
        let counts_rows = self.range[1] - self.range[0] < 2.0 * self.filled as f64;
        let kind = match style.map(|at| self.whole[at]) {
            _ if self.filled == 0 => Kind::Ignored,
            None if self.times => Kind::Time,
            None => Kind::Category,
            Some(false) => Kind::Number,
            Some(true) if !self.repeats && (counts_rows || cells::names_an_id(name)) => Kind::Ignored,
            Some(true) if !self.repeats => Kind::Number,
            Some(true) if cells::names_an_id(name) => Kind::Category,
            Some(true) => Kind::OrderedCategory,
        };
        Filling {
            kind,
            mark: style.map(|at| ['.', ','][at]),
            codes: Vec::new(),
            numbers: Vec::new(),
            times: Vec::new(),
        }
    }
}

impl Filling {
    fn add(&mut self, cell: &str) {
        let cell = if cells::is_missing(cell) { "" } else { cell };
        if matches!(self.kind, Kind::Category | Kind::OrderedCategory) {
            self.codes.push(code(&[cell]) as u32);
        }
        if matches!(self.kind, Kind::Number | Kind::OrderedCategory) {
            self.numbers.push(self.mark.and_then(|mark| cells::number(cell, mark)).map_or(f32::NAN, bounded));
        }
        if self.kind == Kind::Time {
            self.times.push(cells::time(cell));
        }
    }

    fn finish(self, table: &mut Table) {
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

fn rows(source: &Source, separator: u8) -> impl Iterator<Item = StringRecord> {
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(separator).has_headers(false).flexible(true).trim(csv::Trim::All);
    reader.from_reader(source.text.as_bytes()).into_records().flatten()
}

fn position(header: &StringRecord, name: &str) -> Option<usize> {
    let exact = header.iter().position(|cell| cell == name.trim());
    exact.or_else(|| header.iter().position(|cell| cell.eq_ignore_ascii_case(name.trim())))
}

/// Of two labels that are both unknown words, the commoner is the yes, as it is in an access log.
fn positive(labels: &BTreeMap<String, usize>, options: &Options) -> Result<String, Problem> {
    let shown = Vec::from_iter(labels.keys().take(8).map(|label| format!("{label:.40?}"))).join(", ");
    let fault = |cause: &str| Problem::new("", format_args!("the column {:?} {cause}", options.label));
    match (options.positive.as_deref().map(cells::label), labels.len()) {
        (_, 0) => Err(fault("is empty")),
        (_, 1) => Err(fault(&format!("holds only {shown}, so there is nothing to tell apart"))),
        (Some(wanted), _) if labels.contains_key(&wanted) => Ok(wanted),
        (Some(wanted), _) => Err(fault(&format!("holds {shown}, and not {wanted:?}"))),
        (None, 2) => {
            let best = labels.iter().max_by_key(|(label, rows)| (cells::means_yes(label), **rows));
            Ok(best.map(|(label, _)| label.clone()).unwrap_or_default())
        }
        (None, _) => Err(fault(&format!("holds more than two labels: {shown}")).hint("name the yes with --positive")),
    }
}
