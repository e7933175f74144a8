//! Which columns and rows hold the home's use of electricity.

use std::collections::{BTreeMap, HashSet};

use hearthgate_types::Problem;
use hearthgate_types::cells::{is_missing, number};

use crate::energy::Measured;
use crate::notes::{Notes, list};
use crate::table::{Dating, Table, is_number};
use crate::words::{self, EXPORT, FOREIGN, IMPORT, LABELS, NAMES, RUNNING, TARIFF, UNITS, WHOLE, says};
use crate::{Options, Values, calendar, timeline};

const MOST_LABELS: usize = 64;
/// No meter counts this high, and sums of such numbers stay finite.
const LARGEST: f64 = 1e15;

/// The rows of one column that have one label.
pub(crate) struct Pick {
    pub(crate) column: usize,
    pub(crate) label: String,
    pub(crate) decimal: char,
    pub(crate) rows: Vec<(usize, Option<f64>)>,
    /// What the numbers are, if another column shows it.
    pub(crate) values: Option<Values>,
}

pub(crate) fn pick(table: &Table, options: &Options, notes: &mut Notes) -> Result<Vec<Pick>, Problem> {
    let (columns, values) = if options.columns.is_empty() {
        let (column, values) = choose_column(table, options, notes)?;
        (vec![column], values)
    } else {
        let mut named: Vec<_> =
            options.columns.iter().map(|name| named_column(table, name)).collect::<Result<_, _>>()?;
        named.sort_unstable();
        named.dedup();
        (named, None)
    };
    let mut picks = Vec::new();
    let groups = choose_rows(table, &columns, options, notes)?;
    for column in columns {
        let decimal = decimal_mark(table, column, options)?;
        for (label, rows) in &groups {
            let rows = rows.iter().map(|&row| Ok((row, value(table, row, column, decimal)?)));
            picks.push(Pick {
                column,
                label: label.clone(),
                decimal,
                rows: rows.collect::<Result<_, Problem>>()?,
                values,
            });
        }
    }
    Ok(picks)
}

/// Labels are added up unasked only if they take turns, as a day and a night tariff do.
pub(crate) fn check_turns(table: &Table, measured: &[Measured]) -> Result<(), Problem> {
    let mut spans = Vec::from_iter(measured.iter().flat_map(|it| &it.spans));
    spans.sort_by_key(|span| span.start);
    if measured.len() < 2 || spans.windows(2).all(|pair| pair[0].end <= pair[1].start) {
        return Ok(());
    }
    let labels = list(measured.iter().filter_map(|it| it.series.label.as_deref()));
    let problem = table.problem(format_args!("the rows hold several series for the same times: {labels}"));
    Err(problem.hint("choose with --rows TEXT, where TEXT is a cell of those rows; repeat it to add series up"))
}

fn named_column(table: &Table, name: &str) -> Result<usize, Problem> {
    let all = 0..table.header.len();
    let found = Vec::from_iter(all.clone().filter(|&at| table.header[at].to_lowercase() == name.trim().to_lowercase()));
    let numbered = name.parse::<usize>().ok().and_then(|at| at.checked_sub(1)).filter(|at| all.contains(at));
    match (&found[..], numbered) {
        (&[column], _) | (_, Some(column)) => Ok(column),
        ([], _) => Err(which_column(table, &format!("no column is called {name:?}; there are"), &Vec::from_iter(all))),
        _ => Err(which_column(table, "several columns have that name:", &found)),
    }
}

fn choose_column(table: &Table, options: &Options, notes: &mut Notes) -> Result<(usize, Option<Values>), Problem> {
    let heading = |column: usize| table.header[column].as_str();
    let unix = (table.dating == Dating::Unix).then(|| timeline::unix_column(table)).flatten();
    let has_unit = |column| !words::units(heading(column)).is_empty();
    let numeric = |&column: &usize| {
        let filled = || table.column(column).filter(|cell| !is_blank(cell));
        let numbers = filled().filter(|cell| is_number(cell)).count();
        Some(column) != unix && numbers > 0 && numbers * 2 >= filled().count()
    };
    let all = Vec::from_iter((0..table.header.len()).filter(numeric));
    let mut left = all.clone();
    let names = |column| says(heading(column), NAMES) && !has_unit(column) && !says(heading(column), IMPORT);
    left.retain(|&column| !says(heading(column), FOREIGN) && !names(column));
    prefer(&mut left, |&column| calendar::is_load(heading(column)));
    prefer(&mut left, |&column| !is_export(heading(column)));
    prefer(&mut left, |&column| has_unit(column) || says(heading(column), IMPORT) || says(heading(column), RUNNING));
    prefer(&mut left, |&column| table.column(column).any(|cell| cell.contains(|c| ('1'..='9').contains(&c))));
    if left.iter().all(|&column| says(heading(column), WHOLE) || says(heading(column), TARIFF)) {
        prefer(&mut left, |&column| !says(heading(column), TARIFF));
    }
    let twins = |one, other| twins(table, one, other, options);
    let chosen = match left[..] {
        [] if all.is_empty() => return Err(table.problem("no column holds numbers")),
        [] => return Err(which_column(table, "no heading names electrical energy; the numbers are in", &all)),
        [column] => Some((column, None)),
        [one, other] => twins(one, other).or_else(|| twins(other, one)),
        _ => None,
    };
    let chosen = chosen.ok_or_else(|| which_column(table, "the home's use could be in", &left))?;
    if all.len() > 1 {
        let others = all.iter().filter(|&&column| column != chosen.0).map(|&column| heading(column));
        notes.say(format!("Other columns of numbers, left out: {}; --column chooses", list(others)));
    }
    Ok(chosen)
}

/// The fuller of two columns, if one is the running total of the other.
fn twins(table: &Table, totals: usize, intervals: usize, options: &Options) -> Option<(usize, Option<Values>)> {
    let numbers = |column| {
        let mark = decimal_mark(table, column, options).ok()?;
        Some(Vec::from_iter(table.column(column).map(|cell| number(cell, mark))))
    };
    let (readings, steps) = (numbers(totals)?, numbers(intervals)?);
    let agrees = |row: usize| {
        let (rise, steps) = (readings[row]? - readings[row - 1]?, [steps[row]?, steps[row - 1].unwrap_or(f64::NAN)]);
        // Rows in which nothing happens would agree for any two columns.
        let telling = rise != 0.0 || steps[0] != 0.0;
        telling.then(|| steps.iter().any(|step| (rise.abs() - step).abs() < 0.0021))
    };
    let checks = Vec::from_iter((1..table.len()).filter_map(agrees));
    let agreeing = checks.iter().filter(|agrees| **agrees).count();
    let same = agreeing * 10 >= checks.len() * 9 && (checks.len() >= 12 || says(&table.header[totals], RUNNING));
    // A first or last reading has no interval of its own.
    let fuller = readings.iter().flatten().count() > steps.iter().flatten().count() + 1;
    same.then_some(if fuller { (totals, Some(Values::Totals)) } else { (intervals, Some(Values::Intervals)) })
}

/// The rows to read, by label. A label is what tells a row's register, sensor or unit from the others'.
fn choose_rows(
    table: &Table,
    values: &[usize],
    options: &Options,
    notes: &mut Notes,
) -> Result<BTreeMap<String, Vec<usize>>, Problem> {
    let labels = |&column: &usize| {
        let heading = &table.header[column];
        let cells: HashSet<_> = table.column(column).filter(|cell| !cell.is_empty()).collect();
        let few = cells.len() <= MOST_LABELS;
        let measures = cells.iter().any(|cell| cell.contains([',', '.']) && is_number(cell));
        let headed = (says(heading, LABELS) || says(heading, UNITS)) && words::units(heading).is_empty() && !measures;
        let named = cells.iter().all(|cell| !is_number(cell));
        let other = |cell: &&str| is_export(cell) || cells.len() > 1 && says(cell, FOREIGN);
        headed && (named || few && !says(heading, "reading value")) || few && cells.iter().any(other)
    };
    let columns = Vec::from_iter((0..table.header.len()).filter(|column| !values.contains(column)).filter(labels));
    let (mut groups, mut matched) = (BTreeMap::<String, Vec<usize>>::new(), vec![false; options.rows.len()]);
    for row in 0..table.len() {
        let has = |text: &String| (0..table.header.len()).any(|at| table.cell(row, at).eq_ignore_ascii_case(text));
        let wanted = options.rows.iter().position(has);
        if wanted.is_none() && !options.rows.is_empty() {
            notes.count("Rows that --rows does not name, left out", table.line(row));
            continue;
        }
        let mut cells = Vec::from_iter(columns.iter().map(|&at| table.cell(row, at)).filter(|cell| !cell.is_empty()));
        if let Some(at) = wanted {
            matched[at] = true;
            let text = options.rows[at].as_str();
            cells.extend((!cells.iter().any(|cell| cell.eq_ignore_ascii_case(text))).then_some(text));
        }
        groups.entry(cells.join(" | ")).or_default().push(row);
        if groups.len() > MOST_LABELS {
            let problem = table.problem(format_args!("the rows hold more than {MOST_LABELS} series"));
            return Err(problem.hint("choose with --rows TEXT, where TEXT is a cell of the rows to read"));
        }
    }
    if let Some(at) = matched.iter().position(|matched| !matched) {
        return Err(table.problem(format_args!("no row has a cell {:?}", options.rows[at])));
    }
    if options.rows.is_empty() {
        let mut kept = Vec::from_iter(groups.keys().cloned());
        kept.retain(|label| !says(label, FOREIGN));
        if kept.is_empty() {
            let cause = format!("the rows are not of electrical energy: {}", list(groups.keys().map(String::as_str)));
            return Err(table.problem(cause).hint("if some are, name a cell of theirs with --rows TEXT"));
        }
        prefer(&mut kept, |label| !is_export(label));
        for (label, rows) in groups.extract_if(.., |label, _| !kept.contains(label)) {
            notes.say(format!("Rows of {label:?}, left out: {}; --rows chooses", rows.len()));
        }
    }
    Ok(groups)
}

pub(crate) fn is_export(text: &str) -> bool {
    (says(text, EXPORT) || words::has_export_code(text)) && !says(text, IMPORT)
}

/// Keeps those that pass, if any do.
fn prefer<T>(choices: &mut Vec<T>, test: impl Fn(&T) -> bool) {
    if choices.iter().any(&test) {
        choices.retain(test);
    }
}

fn which_column(table: &Table, cause: &str, columns: &[usize]) -> Problem {
    let choices = Vec::from_iter(columns.iter().map(|&at| format!("{} ({})", list([&*table.header[at]]), at + 1)));
    let problem = table.problem(format_args!("{cause} {}", choices.join(", ")));
    problem.hint("choose with --column NAME or --column NUMBER; repeat it to add columns up")
}

fn decimal_mark(table: &Table, column: usize, options: &Options) -> Result<char, Problem> {
    let shown = |cell: &str| match (number(cell, '.'), number(cell, ',')) {
        (Some(_), None) => Some('.'),
        (None, Some(_)) => Some(','),
        _ => None,
    };
    let open = table.column(column).position(|cell| number(cell, '.') != number(cell, ','));
    let elsewhere = || (0..table.header.len()).find_map(|other| table.column(other).find_map(shown));
    match (options.decimal.or_else(|| table.column(column).find_map(shown)), open) {
        (Some(mark), _) => Ok(mark),
        (None, None) => Ok('.'),
        (None, Some(row)) if table.separator == ',' && table.cell(row, column).contains('.') => Ok('.'),
        (None, Some(row)) => elsewhere().ok_or_else(|| {
            let cause = format!("the mark in {:?} could be for decimals or for thousands", table.cell(row, column));
            table.problem_at(row, cause).hint("give the decimal mark: --decimal , or --decimal .")
        }),
    }
}

fn value(table: &Table, row: usize, column: usize, decimal: char) -> Result<Option<f64>, Problem> {
    let cell = table.cell(row, column);
    if is_blank(cell) {
        return Ok(None);
    }
    number(cell, decimal).filter(|number| number.abs() < LARGEST).map(Some).ok_or_else(|| {
        let heading = &table.header[column];
        let cause =
            format!("\"{cell:.60}\" in the column {heading:?} is not a reading with the decimal mark {decimal:?}");
        table.problem_at(row, cause).hint("mend it, empty the cell to make it a gap, or give --decimal")
    })
}

fn is_blank(cell: &str) -> bool {
    is_missing(cell) || ["unavailable", "unknown", "none"].iter().any(|word| word.eq_ignore_ascii_case(cell))
}
