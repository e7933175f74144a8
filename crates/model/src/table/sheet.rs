//! A table as people save it: any common separator, with titles above it and empty rows in it.

use csv::StringRecord;
use hearthgate_types::{Problem, Source};
use jiff::civil::DateTime;

use super::column::Survey;
use super::{Form, cells};

/// The header is looked for in this many rows.
const TITLE_ROWS: usize = 100;
const SEPARATORS: [u8; 4] = [b',', b';', b'\t', b'|'];
const MOST_COLUMNS: usize = 256;

/// A table's file, with its header found.
pub struct Sheet<'a> {
    pub(super) source: &'a Source,
    pub(super) separator: u8,
    pub(super) header: StringRecord,
    pub(super) label: usize,
    skips_long_rows: bool,
}

impl<'a> Sheet<'a> {
    /// The header is the first row of several cells, by any separator, that names the label.
    pub fn open(source: &'a Source, label: &str) -> Result<Self, Problem> {
        let top = |separator| rows(source, separator).take(TITLE_ROWS).filter(|row| row.len() > 1);
        let found = SEPARATORS.into_iter().filter_map(|separator| {
            let header = top(separator).find(|row| position(row, label).is_some())?;
            Some(Self { source, separator, label: position(&header, label)?, header, skips_long_rows: false })
        });
        let file = found.max_by_key(|file| file.header.len()).ok_or_else(|| {
            let cause = format!("no column is named {label:?} in its first {TITLE_ROWS} rows");
            let problem = Problem::new(&source.name, cause);
            match SEPARATORS.into_iter().flat_map(top).min_by_key(|row| std::cmp::Reverse(row.len())) {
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

    /// For a reader whose success must not depend on any row of data. Such a row cannot pass for the header, and one
    /// with too many cells is left out.
    pub fn row_by_row(self) -> Result<Self, Problem> {
        let filled = |row: &StringRecord| row.iter().filter(|cell| !cell.is_empty()).count();
        let start = self.offset(&self.header);
        let above = |separator| rows(self.source, separator).take_while(|row| self.offset(row) < start);
        let earlier =
            SEPARATORS.into_iter().flat_map(above).find(|row| filled(row) > (filled(&self.header) / 2).max(1));
        match earlier {
            Some(row) => {
                let cause =
                    format!("this looks like the header, and no column in it is named {:?}", &self.header[self.label]);
                Err(self.problem(&row, cause).hint("if it is a title, remove it"))
            }
            None => Ok(Self { skips_long_rows: true, ..self }),
        }
    }

    /// The number in a cell, going by that cell alone. Where `1.234` could be either, a mark that is the decimal one
    /// beside this separator is taken so, and the other gives none.
    pub fn number(&self, cell: &str) -> Option<f64> {
        let marks = if self.separator == b';' { [',', '.'] } else { ['.', ','] };
        match marks.map(|mark| cells::number(cell, mark)) {
            [Some(usual), Some(other)] if usual != other => cell.contains(marks[0]).then_some(usual),
            [usual, other] => usual.or(other),
        }
    }

    /// The time in a cell, going by that cell alone. One that could have the day or the month first gives none.
    pub fn time(&self, cell: &str) -> Option<DateTime> {
        match [true, false].map(|day_first| cells::time(cell, day_first)) {
            [Some(one), Some(other)] if one != other => None,
            [one, other] => one.or(other),
        }
    }

    /// The headings.
    pub fn header(&self) -> &StringRecord {
        &self.header
    }

    /// Which column has this heading, in any case.
    pub fn position(&self, name: &str) -> Option<usize> {
        position(&self.header, name)
    }

    /// What each column holds, going by the rows that [`Self::each_row`] visits.
    pub fn forms(&self, labelled: bool) -> Result<Vec<Form>, Problem> {
        let mut surveys = Vec::from_iter(self.header.iter().map(|_| Survey::default()));
        self.each_row(labelled, |row| surveys.iter_mut().zip(row).for_each(|(survey, cell)| survey.add(cell)))?;
        Ok(surveys.iter().zip(&self.header).map(|(survey, name)| survey.form(name, self.separator)).collect())
    }

    /// Visits the rows of data, or only those that have a label, and counts the others. Logs that were joined repeat
    /// the header.
    pub fn each_row(&self, labelled: bool, mut visit: impl FnMut(&StringRecord)) -> Result<usize, Problem> {
        let (mut unlabelled, width) = (0, self.header.len());
        let below = rows(self.source, self.separator).skip_while(|row| *row != self.header);
        for row in below.filter(|row| *row != self.header && row.iter().any(|cell| !cell.is_empty())) {
            let long = row.iter().skip(width).any(|cell| !cell.is_empty());
            if long && !self.skips_long_rows {
                let problem = self.problem(&row, format!("this row has {} cells, and the header {width}", row.len()));
                return Err(problem.hint("put quotes around a cell that holds the separator"));
            }
            // A lone cell is a note.
            let lone = width > 2 && row.iter().filter(|cell| !cell.is_empty()).count() == 1;
            let total = row[0].eq_ignore_ascii_case("total");
            if long || lone || total || labelled && row.get(self.label).is_none_or(cells::is_missing) {
                unlabelled += 1
            } else {
                visit(&row)
            }
        }
        Ok(unlabelled)
    }

    /// A fault in this row.
    pub fn problem(&self, row: &StringRecord, cause: String) -> Problem {
        self.source.problem(self.offset(row), cause)
    }

    /// The byte at which this row starts.
    pub fn offset(&self, row: &StringRecord) -> usize {
        // The reader puts a row at the end of the row before, ahead of any empty lines.
        let (text, from) = (&self.source.text, row.position().map_or(0, |position| position.byte() as usize));
        text.len() - text[from..].trim_start_matches(['\r', '\n']).len()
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
