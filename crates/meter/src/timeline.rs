//! When each row is: which columns say so, and how their dates are to be read.

use std::collections::BTreeSet;

use hearthgate_types::Problem;

use crate::notes::Notes;
use crate::series::Pick;
use crate::stamp::{self, Clock, ORDERS};
use crate::table::{Dating, SAMPLE, Table};
use crate::words::{END, START, says};
use crate::{DAY, DateOrder, HOUR, Options, Stamps, calendar, clocks};

pub(crate) struct Timeline {
    pub(crate) columns: Vec<usize>,
    /// Each row's time, and the end of its interval if it gives one.
    pub(crate) rows: Vec<(Written, Option<Written>)>,
    /// What the headings say that the first time marks.
    pub(crate) stamps: Option<Stamps>,
    /// Whether the rows have a time of day.
    pub(crate) timed: bool,
}

/// A time as the file has it.
#[derive(Clone, Copy)]
pub(crate) struct Written {
    pub(crate) local: i64,
    pub(crate) offset: Option<i64>,
}

impl Timeline {
    pub(crate) fn read(table: &Table, picks: &[Pick], options: &Options, notes: &mut Notes) -> Result<Self, Problem> {
        let unknown = || table.problem("no column holds only dates");
        let mut timeline = match table.dating {
            Dating::Dates => Self::dated(table, picks.first().map_or(0, |pick| pick.column), options, notes)?,
            Dating::Unix => {
                let column = unix_column(table).ok_or_else(unknown)?;
                let time = |row| match stamp::unix(table.cell(row, column)) {
                    Some(local) => Ok((Written { local, offset: Some(0) }, None)),
                    None => Err(unreadable(table, row, column, "Unix time")),
                };
                let rows = (0..table.len()).map(time).collect::<Result<_, _>>()?;
                Self { columns: vec![column], rows, stamps: None, timed: true }
            }
            Dating::Calendar => {
                let columns = calendar::columns(table.header.iter().map(String::as_str)).ok_or_else(unknown)?;
                let start = calendar::start(table, columns, notes)?;
                let rows = (0..table.len() as i64).map(|at| (Written { local: start + at * HOUR, offset: None }, None));
                Self { columns: columns.into(), rows: rows.collect(), stamps: Some(Stamps::Start), timed: true }
            }
        };
        let headed = |patterns| timeline.columns.iter().any(|&column| says(&table.header[column], patterns));
        timeline.stamps =
            timeline.stamps.or(headed(START).then_some(Stamps::Start)).or(headed(END).then_some(Stamps::End));
        Ok(timeline)
    }

    /// The usual time between rows, whatever their labels.
    pub(crate) fn step(&self) -> Option<i64> {
        let times = BTreeSet::from_iter(self.rows.iter().map(|row| row.0.local));
        clocks::usual_step(&Vec::from_iter(times))
    }

    fn dated(table: &Table, values: usize, options: &Options, notes: &mut Notes) -> Result<Self, Problem> {
        let mut dates = columns_of(table, stamp::is_dated);
        if dates.len() > 2 && dates[0] < values {
            // Tables stand side by side, each with its own dates.
            dates.retain(|&column| column < values);
            dates.drain(..dates.len().saturating_sub(2));
        }
        let (Some(date), end_date) = start_and_end(table, &dates) else {
            return Err(table.problem("no column holds only dates"));
        };
        let clocks = columns_of(table, |cell| stamp::clock(cell, false).is_some());
        let joined = table.column(date).take(SAMPLE).any(|cell| cell.contains(':'));
        let (clock, end_clock) = if joined { (None, None) } else { start_and_end(table, &clocks) };
        let timed = joined || clock.is_some();
        let order = options.date_order.map_or_else(|| date_order(table, date, timed, notes), Ok)?;

        let moment = |row, date: usize, clock: Option<usize>| {
            let (day, time) = stamp::split(table.cell(row, date));
            let day = stamp::date(day, order).ok_or_else(|| unreadable(table, row, date, "date"))?;
            let read = match clock {
                Some(column) => stamp::clock(table.cell(row, column), false),
                None if time.is_empty() => Some(Clock::default()),
                None => stamp::clock(time, true),
            };
            let read = read.ok_or_else(|| unreadable(table, row, clock.unwrap_or(date), "time"))?;
            let at = |time| Written { local: day + time, offset: read.offset };
            Ok::<_, Problem>((at(read.time), read.until.map(at)))
        };
        let times = |row| {
            let (start, mut end) = moment(row, date, clock)?;
            if end_date.is_some() || end_clock.is_some() {
                end = Some(moment(row, end_date.unwrap_or(date), end_clock.or(clock))?.0);
            }
            // An end without a date of its own may be past midnight. A clock that is put back loses only an hour.
            let wraps = |end: &&mut Written| {
                end_date.is_none()
                    && (end.local < start.local - HOUR || end.local % DAY == 0 && end.local <= start.local)
            };
            if let Some(end) = end.as_mut().filter(wraps) {
                end.local += DAY;
            }
            Ok((start, end.filter(|_| timed)))
        };
        let rows: Vec<_> = (0..table.len()).map(times).collect::<Result<_, Problem>>()?;
        let stamps = rows.iter().any(|row| row.1.is_some()).then_some(Stamps::Start);
        Ok(Self {
            columns: [Some(date), clock, end_date, end_clock].into_iter().flatten().collect(),
            rows,
            stamps,
            timed,
        })
    }
}

/// Of the columns whose numbers could be Unix times, the first that changes, as a customer's number does not.
pub(crate) fn unix_column(table: &Table) -> Option<usize> {
    let changes = |&column: &usize| table.column(column).any(|cell| cell != table.cell(0, column));
    columns_of(table, |cell| stamp::unix(cell).is_some()).into_iter().find(changes)
}

/// The columns in which at least half of the first filled cells pass a test.
fn columns_of(table: &Table, test: impl Fn(&str) -> bool) -> Vec<usize> {
    let passes = |&column: &usize| {
        let filled = || table.column(column).take(SAMPLE).filter(|cell| !cell.is_empty());
        filled().filter(|cell| test(cell)).count() * 2 >= filled().count().max(1)
    };
    (0..table.header.len()).filter(passes).collect()
}

/// The column to go by, and the one that ends its intervals.
fn start_and_end(table: &Table, columns: &[usize]) -> (Option<usize>, Option<usize>) {
    let headed = |patterns| columns.iter().copied().find(|&column| says(&table.header[column], patterns));
    let end = headed(END);
    let start = headed(START).or_else(|| columns.iter().copied().find(|&column| Some(column) != end)).or(end);
    (start, end.filter(|_| end != start))
}

fn date_order(table: &Table, column: usize, timed: bool, notes: &mut Notes) -> Result<DateOrder, Problem> {
    let mut texts = Vec::from_iter(table.column(column).map(|cell| stamp::split(cell).0));
    texts.dedup();
    // Nobody writes the month first with dots.
    if texts.iter().all(|text| text.contains('.')) {
        return Ok(DateOrder::DayFirst);
    }
    let read = |order| (order, Vec::from_iter(texts.iter().map_while(|text| stamp::date(text, order))));
    let mut readings = Vec::from(ORDERS.map(read));
    let most = readings.iter().map(|(_, days)| days.len()).max().unwrap_or(0);
    readings.retain(|(_, days)| days.len() == most);
    readings.dedup_by(|one, other| one.1 == other.1);
    // If no order reads every date, the one that gets furthest finds the row at fault.
    if readings.len() == 1 || most < texts.len() {
        return Ok(readings[0].0);
    }
    let unbroken = |days: &[i64]| days.len() > 1 && days.windows(2).all(|pair| (pair[1] - pair[0]).abs() == DAY);
    if let [(order, _)] = Vec::from_iter(readings.iter().filter(|(_, days)| timed && unbroken(days)))[..] {
        notes.say(format!("Dates were read as {order}, the only order in which the days follow each other"));
        return Ok(*order);
    }
    let choices = readings.iter().map(|(order, days)| format!("{} ({order})", stamp::civil(days[0]).date()));
    let cause = format!("the date {:?} could be {}", texts[0], Vec::from_iter(choices).join(" or "));
    let orders = Vec::from_iter(readings.iter().map(|(order, _)| format!("--date-order {order}")));
    Err(table.problem_at(0, cause).hint(format_args!("give {}", orders.join(" or "))))
}

fn unreadable(table: &Table, row: usize, column: usize, what: &str) -> Problem {
    let cause = format!("\"{:.60}\" in the column {:?} is not a {what}", table.cell(row, column), table.header[column]);
    table.problem_at(row, cause).hint("write it as the other rows do, or as 2027-01-31 18:00")
}
