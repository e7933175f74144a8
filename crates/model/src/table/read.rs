//! Reads a log into columns of numbers, with a yes or a no for each row.

use std::collections::BTreeMap;

use hearthgate_types::cells::check_width;
use hearthgate_types::{Problem, Source, quoted};

use super::column::{Filling, Survey};
use super::{Column, Kind, Reading, Sheet, Table, cells};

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

impl Table {
    /// Reads a file twice: to see what each column holds, and then to keep only that.
    pub fn read(source: &Source, options: &Options) -> Result<Self, Problem> {
        check_width(&source.name, &source.text)?;
        let file = Sheet::open(source, &options.label)?;
        let mut surveys = Vec::from_iter(file.header.iter().map(|_| Survey::default()));
        let mut labels = BTreeMap::<String, usize>::new();
        let unlabelled_rows = file.each_row(true, |row| {
            surveys.iter_mut().zip(row).for_each(|(survey, cell)| survey.add(cell));
            if labels.len() < 64 {
                *labels.entry(cells::label(&row[file.label])).or_default() += 1;
            }
        })?;
        let positive =
            positive(&labels, options).map_err(|problem| Problem { place: source.name.clone(), ..problem })?;
        let mut fillings = fillings(&file, &surveys, options)?;
        let mut labels = Vec::new();
        file.each_row(true, |row| {
            labels.push(cells::label(&row[file.label]) == positive);
            fillings.iter_mut().enumerate().for_each(|(at, filling)| filling.add(row.get(at).unwrap_or_default()));
        })?;
        if labels.len() < FEWEST_ROWS {
            let cause = format!("it has {} rows with a label, and needs {FEWEST_ROWS}", labels.len());
            return Err(Problem::new(&source.name, cause));
        }

        let named = file.header.iter().zip(&fillings).enumerate().filter(|(at, _)| *at != file.label);
        let columns = named
            .map(|(_, (name, it))| Column { name: name.into(), kind: it.form.kind, unreadable_cells: it.unreadable })
            .collect();
        let positive_share = labels.iter().filter(|label| **label).count() as f64 / labels.len() as f64;
        let mut by_time = Vec::from_iter(0..labels.len() as u32);
        if let Some(first) = fillings.iter().find(|filling| filling.form.kind == Kind::Time) {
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

fn fillings(sheet: &Sheet, surveys: &[Survey], options: &Options) -> Result<Vec<Filling>, Problem> {
    let guess = |(survey, name): (&Survey, &str)| Filling::new(survey.form(name, sheet.separator));
    let mut fillings = Vec::from_iter(surveys.iter().zip(&sheet.header).map(guess));
    let told =
        [(&options.categories, Kind::Category), (&options.numbers, Kind::Number), (&options.ignored, Kind::Ignored)];
    for (name, kind) in told.into_iter().flat_map(|(names, kind)| names.iter().map(move |name| (name, kind))) {
        let fault = |cause: String| Problem::new(&sheet.source.name, cause);
        let at = sheet.position(name).ok_or_else(|| fault(format!("no column is named {name:?}")))?;
        if kind == Kind::Number && !fillings[at].form.holds_numbers() {
            return Err(fault(format!("the column {name:?} holds text that is not a number")));
        }
        fillings[at].form.kind = kind;
    }
    fillings[sheet.label].form.kind = Kind::Ignored;
    if let Some(at) = (0..fillings.len()).find(|&at| fillings[at].form.is_ambiguous()) {
        let cause = format!("the dates in {:?} could have the day or the month first", &sheet.header[at]);
        return Err(Problem::new(&sheet.source.name, cause).hint("write them as 2027-01-31, or use --ignore"));
    }
    Ok(fillings)
}

/// Of two labels that are both unknown words, the commoner is the yes, as it is in an access log.
fn positive(labels: &BTreeMap<String, usize>, options: &Options) -> Result<String, Problem> {
    let shown = Vec::from_iter(labels.keys().take(8).map(|label| quoted(&label))).join(", ");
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
