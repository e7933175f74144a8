//! From what clocks showed to moments, across the nights on which they change.

use std::collections::HashMap;

use hearthgate_types::Problem;
use jiff::Timestamp;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use crate::notes::Notes;
use crate::series::Pick;
use crate::table::Table;
use crate::timeline::{Timeline, Written};
use crate::{HOUR, MINUTE, Options, stamp};

/// A zone for each common rule of summer time. Only the local times of their changes matter.
const RULES: [&str; 6] =
    ["Europe/Berlin", "Europe/London", "Europe/Helsinki", "America/New_York", "Australia/Sydney", "Pacific/Auckland"];

/// One row of one series.
#[derive(Clone, Copy)]
pub(crate) struct Sample {
    pub(crate) row: usize,
    pub(crate) at: i64,
    /// How far the local clock is ahead of `at`.
    pub(crate) offset: i64,
    /// The interval's length, if the row gives its end.
    pub(crate) length: Option<i64>,
    pub(crate) value: Option<f64>,
}

/// A series' rows, oldest first, with one for each moment.
pub(crate) fn place(
    table: &Table,
    timeline: &Timeline,
    pick: &Pick,
    options: &Options,
    notes: &mut Notes,
) -> Result<Vec<Sample>, Problem> {
    let mut rows = pick.rows.clone();
    let written = |row: usize| timeline.rows[row].0;
    let direction: i64 = rows.windows(2).map(|it| (written(it[1].0).local - written(it[0].0).local).signum()).sum();
    if direction < 0 {
        notes.say("The newest row comes first");
        rows.reverse();
    }
    let mut counts = HashMap::<i64, usize>::new();
    for &(row, value) in rows.iter().filter(|(row, _)| written(*row).offset.is_none()) {
        *counts.entry(written(row).local).or_default() += usize::from(value.is_some());
    }
    let named = options.timezone.as_deref().map(TimeZone::get).transpose();
    let named = named.map_err(|error| Problem::new("--timezone", error).hint("give a name such as Europe/Vienna"))?;
    if let Some(&(row, _)) = rows.iter().find(|it| written(it.0).offset.is_none())
        && named.is_none()
        && rows.iter().any(|it| written(it.0).offset.is_some())
    {
        return Err(table.problem_at(row, "this time has no offset, and others do").hint("give its --timezone"));
    }
    let zone = named.clone().or_else(|| infer(&counts, notes)).unwrap_or(TimeZone::UTC);

    let mut repeats = HashMap::<i64, bool>::new();
    let mut samples = Vec::with_capacity(rows.len());
    for (row, value) in rows {
        let (start, end) = timeline.rows[row];
        let offset = start.offset.unwrap_or_else(|| match repeated(&zone, start.local, &counts) {
            Some([first, second]) => {
                if *repeats.entry(start.local).and_modify(|again| *again ^= true).or_default() {
                    second
                } else {
                    first
                }
            }
            None => offsets(&zone, start.local)[0],
        });
        let at = start.local - offset;
        let length = end.map(|end| {
            length(&zone, at, end).ok_or_else(|| table.problem_at(row, "this interval does not end after it starts"))
        });
        let shown = named.as_ref().zip(Timestamp::from_millisecond(at).ok()).map(|(zone, at)| zone.to_offset(at));
        samples.push(Sample { row, at, offset: shown.map_or(offset, millis), length: length.transpose()?, value });
    }
    samples.sort_by_key(|sample| (sample.at, sample.value.is_none()));
    distinct(table, timeline, samples, notes)
}

/// The median distance between times that are in order.
pub(crate) fn usual_step(times: &[i64]) -> Option<i64> {
    let mut steps = Vec::from_iter(times.windows(2).map(|pair| pair[1] - pair[0]));
    let middle = steps.len().checked_sub(1)? / 2;
    Some(*steps.select_nth_unstable(middle).1)
}

fn distinct(
    table: &Table,
    timeline: &Timeline,
    samples: Vec<Sample>,
    notes: &mut Notes,
) -> Result<Vec<Sample>, Problem> {
    let mut kept: Vec<Sample> = Vec::with_capacity(samples.len());
    for sample in samples {
        match kept.last().filter(|last| last.at == sample.at) {
            None => kept.push(sample),
            // Without a time of day, equal values may well be different hours.
            Some(last) if sample.value.is_none() || timeline.timed && sample.value == last.value => {
                notes.count("Repeated rows, left out", table.line(sample.row));
            }
            Some(last) => {
                let cause = format!("this row gives a second value for the time of line {}", table.line(last.row));
                if !timeline.timed {
                    let problem = table.problem_at(sample.row, cause);
                    return Err(
                        problem.hint("no column has a time of day, such as 18:00; add one, or choose with --rows TEXT")
                    );
                }
                let hint = "if rows belong to different meters or registers, choose with --rows TEXT; \
                    if the clocks changed, give --timezone; otherwise remove one";
                return Err(table.problem_at(sample.row, cause).hint(hint));
            }
        }
    }
    Ok(kept)
}

/// The rule of summer time that explains the most whole hours that the file repeats or skips.
fn infer(counts: &HashMap<i64, usize>, notes: &mut Notes) -> Option<TimeZone> {
    let mut times = Vec::from_iter(counts.keys().copied());
    times.sort_unstable();
    let step = usual_step(&times).filter(|&step| step <= HOUR)?;
    let twice = Vec::from_iter(times.iter().copied().filter(|time| counts[time] > 1));
    let skips = Vec::from_iter(times.windows(2).filter(|pair| pair[1] - pair[0] == HOUR + step));
    // Rows that repeat all through the file are copies, whatever night they fall in.
    let copied = |time: i64| [time - HOUR - step, time + HOUR + step].iter().all(|it| counts.get(it) > Some(&1));
    let evidence = |zone: &TimeZone| {
        let folded = twice.iter().filter(|&&time| !copied(time) && repeated(zone, time, counts).is_some());
        let skipped = skips.iter().filter(|pair| {
            let [before, after] = offsets(zone, (pair[0] + pair[1]) / 2);
            let [first, last] = [pair[0] - 1, pair[1]].map(|time| offsets(zone, time));
            before < after && first == [before; 2] && last == [after; 2]
        });
        folded.count() * step as usize / HOUR as usize + skipped.count()
    };
    let zones = RULES.iter().rev().filter_map(|name| TimeZone::get(name).ok());
    let (_, zone) = zones.map(|zone| (evidence(&zone), zone)).filter(|it| it.0 > 0).max_by_key(|it| it.0)?;
    let name = zone.iana_name().unwrap_or_default();
    notes.say(format!("The clocks change as they do in {name}; --timezone names another zone"));
    Some(zone)
}

/// The two offsets of a time that a clock shows twice.
fn repeated(zone: &TimeZone, local: i64, counts: &HashMap<i64, usize>) -> Option<[i64; 2]> {
    // Some files end the first pass through the hour at 03:00, and others at 02:00.
    let ends_twice = counts.get(&local) > Some(&1) && counts.get(&(local - HOUR)) == Some(&1);
    [local, local - i64::from(ends_twice)]
        .into_iter()
        .map(|it| offsets(zone, it))
        .find(|[before, after]| before > after)
}

/// The offsets before and after a change of the clocks that spans this time, or its one offset twice.
fn offsets(zone: &TimeZone, local: i64) -> [i64; 2] {
    match zone.to_ambiguous_timestamp(stamp::civil(local)).offset() {
        AmbiguousOffset::Unambiguous { offset } => [offset; 2],
        AmbiguousOffset::Gap { before, after } | AmbiguousOffset::Fold { before, after } => [before, after],
    }
    .map(millis)
}

/// The time until a clock next shows `end`.
fn length(zone: &TimeZone, start: i64, end: Written) -> Option<i64> {
    let choices =
        end.offset.map_or_else(|| [offsets(zone, end.local), offsets(zone, end.local - 1)], |it| [[it; 2]; 2]);
    let length = choices.as_flattened().iter().map(|offset| end.local - offset - start).filter(|&it| it > 0).min()?;
    // An interval that ends at 00:14 or 00:14:59 includes that minute.
    let five = 5 * MINUTE;
    Some(if length > five && length % five >= 4 * MINUTE { (length / five + 1) * five } else { length })
}

fn millis(offset: Offset) -> i64 {
    i64::from(offset.seconds()) * 1000
}
