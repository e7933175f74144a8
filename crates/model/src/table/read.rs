//! Reads a log as people save it: any common separator, with titles above it and empty rows in it.

use std::collections::BTreeMap;

use csv::StringRecord;
use hearthgate_types::{Problem, Source};

use super::column::{Filling, Survey};
use super::{Column, Kind, Reading, Table, cells};

/// The header is looked for in this many rows.
const TITLE_ROWS: usize = 100;
const MOST_COLUMNS: usize = 256;
const FEWEST_ROWS: usize = 20;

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

impl Table {
    /// Reads a file twice: to see what each column holds, and then to keep only that.
    pub fn read(source: &Source, options: &Options) -> Result<Self, Problem> {
        let file = File::open(source, &options.label)?;
        let mut surveys = Vec::from_iter(file.header.iter().map(|_| Survey::default()));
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
        let columns = named
            .map(|(_, (name, it))| Column { name: name.into(), kind: it.kind, unreadable_cells: it.unreadable })
            .collect();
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
            // A lone cell is a note.
            let lone = width > 2 && row.iter().filter(|cell| !cell.is_empty()).count() == 1;
            let total = row[0].eq_ignore_ascii_case("total");
            if lone || total || row.get(self.label).is_none_or(cells::is_missing) {
                unlabelled += 1
            } else {
                visit(&row)
            }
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
        if let Some(at) = (0..fillings.len()).find(|&at| fillings[at].kind == Kind::Time && surveys[at].is_ambiguous())
        {
            let cause = format!("the dates in {:?} could have the day or the month first", &self.header[at]);
            return Err(Problem::new(&self.source.name, cause).hint("write them as 2027-01-31, or use --ignore"));
        }
        Ok(fillings)
    }

    fn problem(&self, row: &StringRecord, cause: String) -> Problem {
        // The reader puts a row at the end of the row before, ahead of any empty lines.
        let (text, from) = (&self.source.text, row.position().map_or(0, |position| position.byte() as usize));
        self.source.problem(text.len() - text[from..].trim_start_matches(['\r', '\n']).len(), cause)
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
