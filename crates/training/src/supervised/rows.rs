//! Reads a home's table by a task's terms. Nothing is fitted to the file.

use std::collections::{BTreeMap, BTreeSet};
use std::f64::consts::TAU;
use std::path::Path;

use hearthgate_learning::{Column, Table, Target};
use hearthgate_model::table::{Form, Kind, Sheet};
use hearthgate_types::cells::is_missing;
use hearthgate_types::{Problem, Source, quoted};
use jiff::tz::Offset;

use super::folders::Part;
use super::{Inputs, Read, key, note};

/// A day, a week and a mean year, in seconds.
const PERIODS: [f64; 3] = [86_400.0, 604_800.0, 31_556_952.0];

/// One of the task's columns, as it was found in this file.
struct Found<'a> {
    column: &'a Column,
    at: usize,
    /// How the column is spelled. With privacy that is not asked, and each cell is read by itself.
    form: Option<Form>,
    /// A category's values by their keys.
    numbers: BTreeMap<String, usize>,
    /// Some cells that are filled, yet mean nothing to the task.
    unknown: BTreeSet<String>,
}

pub(super) fn read(table: &Table, path: &Path, part: Option<Part>) -> Result<Read, Problem> {
    let (labelled, private) = (part.is_some(), part == Some(Part::Private));
    let source = Source::read(path)?;
    let label = match table.target.clone() {
        Target::Class { name, classes } => Column::Category { name, values: classes },
        Target::Number { name, centre, scale } => Column::Number { name, centre, scale },
    };
    let sheet = Sheet::open(&source, if labelled { &label } else { &table.columns[0] }.name())?;
    let sheet = if private { sheet.row_by_row()? } else { sheet };
    let forms = (!private).then(|| sheet.forms(labelled)).transpose()?;
    let find = |column| Found::new(column, &sheet, forms.as_deref(), labelled);
    let mut label = labelled.then(|| find(&label)).transpose()?;
    let mut columns = table.columns.iter().map(find).collect::<Result<Vec<_>, _>>()?;

    let (mut cells, mut answers, mut names, mut strange) = (Vec::new(), Vec::new(), Vec::new(), 0);
    let (mut line, mut counted) = (1, 0);
    let skipped = sheet.each_row(labelled, |row| {
        let mut cell = |found: &mut Found| found.read(row.get(found.at).unwrap_or_default(), &sheet);
        match label.as_mut().map(&mut cell) {
            Some(answer) if answer.is_nan() => return strange += 1,
            Some(answer) => answers.push(answer.clamp(-1e6, 1e6) as f32),
            None => {
                line += source.text[counted..sheet.offset(row)].matches('\n').count();
                counted = sheet.offset(row);
                names.push(format!("line {line}"));
            }
        }
        cells.extend(columns.iter_mut().map(cell));
    })?;

    let without = match part {
        Some(Part::Private) => "rows without a label or with too many cells, notes and totals",
        Some(_) => "rows without a label, notes and totals",
        None => "notes and totals",
    };
    let mut notes = Vec::from_iter((skipped > 0).then(|| format!("left out, {without} ({skipped})")));
    let what = format!("left out, {strange} rows with labels that the task does not have");
    let labels = label.and_then(|label| note(&what, label.unknown.iter()));
    if cells.is_empty() && !private {
        let cause = if labelled { "it has no row with a label of the task" } else { "it has no rows" };
        return Err(Problem { hint: labels, ..Problem::new(path.display(), cause) });
    }
    notes.extend(labels);
    for Found { column, unknown, .. } in &columns {
        notes.extend(note(&format!("in {:?}, values that count as missing", column.name()), unknown.iter()));
    }
    Ok(Read { inputs: Inputs::Cells(table.columns.clone(), cells), answers, names, notes })
}

/// Writes a row's inputs over zeros.
pub(super) fn expand(columns: &[Column], cells: &[f64], mut inputs: &mut [f32]) {
    for (column, &cell) in columns.iter().zip(cells) {
        let Some(own) = inputs.split_off_mut(..column.inputs()) else { return };
        match column {
            Column::Time { .. } if cell.is_nan() => {}
            _ if cell.is_nan() => own[own.len() - 1] = 1.0,
            // Near the centre this is the value itself, and far out its logarithm, so a wild cell stays tame.
            Column::Number { .. } => own[0] = cell.clamp(-1e6, 1e6).asinh() as f32,
            Column::Category { .. } => own[cell as usize] = 1.0,
            Column::Time { .. } => {
                for (pair, period) in own.chunks_mut(2).zip(PERIODS) {
                    let (sin, cos) = (TAU * (cell / period).fract()).sin_cos();
                    pair.copy_from_slice(&[sin as f32, cos as f32]);
                }
            }
        }
    }
}

/// Which column has this heading, however it is spelled.
pub(super) fn position(sheet: &Sheet, name: &str) -> Result<usize, Problem> {
    let (header, wanted) = (sheet.header(), key(name));
    let alike = Vec::from_iter((0..header.len()).filter(|&at| key(&header[at]) == wanted));
    let exact = Vec::from_iter(alike.iter().copied().filter(|&at| &header[at] == name));
    match (&exact[..], &alike[..]) {
        (&[at], _) | (_, &[at]) => Ok(at),
        (_, []) => Err(sheet.problem(header, format!("no column is named {name:?}"))),
        _ => Err(sheet.problem(header, format!("two columns are named {name:?}"))),
    }
}

/// Refuses a column that does not hold what the task takes it for.
pub(super) fn check(column: &Column, at: usize, form: Form, sheet: &Sheet, labelled: bool) -> Result<(), Problem> {
    let name = column.name();
    let (fits, wanted): (&dyn Fn(&str) -> bool, _) = match column {
        Column::Number { .. } if !form.holds_numbers() => {
            (&|cell| ['.', ','].iter().any(|&mark| hearthgate_types::cells::number(cell, mark).is_some()), "number")
        }
        Column::Time { .. } if form.is_ambiguous() => {
            let cause = format!("the dates in {name:?} could have the day or the month first");
            return Err(sheet.problem(sheet.header(), cause).hint("write them as 2027-01-31"));
        }
        Column::Time { .. } if form.kind != Kind::Time => (&|cell| form.time(cell).is_some(), "date"),
        _ => return Ok(()),
    };
    let (mut first, mut filled) = (None, false);
    sheet.each_row(labelled, |row| {
        let Some(cell) = row.get(at).filter(|cell| !is_missing(cell) && first.is_none()) else { return };
        filled = true;
        first = (!fits(cell))
            .then(|| sheet.problem(row, format!("{} in the column {name:?} is no {wanted}", quoted(&cell))));
    })?;
    let mixed = || sheet.problem(sheet.header(), format!("the {wanted}s in {name:?} are not all written one way"));
    first.or_else(|| filled.then(mixed)).map_or(Ok(()), Err)
}

impl<'a> Found<'a> {
    fn new(column: &'a Column, sheet: &Sheet, forms: Option<&[Form]>, labelled: bool) -> Result<Self, Problem> {
        let at = position(sheet, column.name())?;
        let form = forms.map(|forms| forms[at]);
        form.map_or(Ok(()), |form| check(column, at, form, sheet, labelled))?;
        let numbers = match column {
            Column::Category { values, .. } => values.iter().map(|value| key(value)).zip(0..).collect(),
            Column::Number { .. } | Column::Time { .. } => BTreeMap::new(),
        };
        Ok(Self { column, at, form, numbers, unknown: BTreeSet::new() })
    }

    fn read(&mut self, cell: &str, sheet: &Sheet) -> f64 {
        if is_missing(cell) {
            return f64::NAN;
        }
        let value = match self.column {
            Column::Number { centre, scale, .. } => self
                .form
                .map_or_else(|| sheet.number(cell), |form| form.number(cell))
                .map(|number| (number - centre) / scale),
            Column::Category { .. } => self.numbers.get(&key(cell)).map(|&number| number as f64),
            Column::Time { .. } => self
                .form
                .map_or_else(|| sheet.time(cell), |form| form.time(cell))
                .and_then(|time| Offset::UTC.to_timestamp(time).ok())
                .map(|it| it.as_second() as f64),
        };
        if value.is_none() && self.unknown.len() < 10_000 {
            self.unknown.insert(cell.chars().take(40).collect());
        }
        value.unwrap_or(f64::NAN)
    }
}
