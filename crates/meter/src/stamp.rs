//! A cell that holds a date, a time of day, or both.

use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::Offset;

use crate::{DAY, DateOrder};

pub(crate) const ORDERS: [DateOrder; 3] = [DateOrder::DayFirst, DateOrder::MonthFirst, DateOrder::YearFirst];

/// A time of day.
#[derive(Clone, Copy, Default)]
pub(crate) struct Clock {
    /// Since midnight. `24:00` is a whole day.
    pub(crate) time: i64,
    pub(crate) offset: Option<i64>,
    /// The second time of `00:00 - 00:15`.
    pub(crate) until: Option<i64>,
}

/// A cell's date and its time of day. Either may be empty.
pub(crate) fn split(cell: &str) -> (&str, &str) {
    let Some((before, _)) = cell.split_once(':') else { return (cell, "") };
    let date = before.trim_end_matches(|c: char| c.is_ascii_digit());
    (date.trim_end_matches([' ', 'T', ',', '-', '\u{a0}']), &cell[date.len()..])
}

pub(crate) fn is_dated(cell: &str) -> bool {
    let (day, time) = split(cell);
    ORDERS.iter().any(|&order| date(day, order).is_some()) && (time.is_empty() || clock(time, true).is_some())
}

/// A date's midnight. The order matters only if the date does not show its own.
pub(crate) fn date(text: &str, order: DateOrder) -> Option<i64> {
    if !(6..=20).contains(&text.len()) {
        return None;
    }
    let parts = Vec::from_iter(text.split(['-', '.', '/', ' ', ',']).filter(|part| !part.is_empty()));
    let [first, second, third] = parts[..] else { return None };
    let named = |part: &str| part.starts_with(char::is_alphabetic);
    let month = |part: &str| if part.len() > 3 { "%B" } else { "%b" };
    let year = if third.len() == 4 { "%Y" } else { "%y" };
    let form = match order {
        _ if named(first) => [month(first), "%d", year],
        _ if first.len() == 4 => ["%Y", if named(second) { month(second) } else { "%m" }, "%d"],
        _ if named(second) => ["%d", month(second), year],
        DateOrder::DayFirst => ["%d", "%m", year],
        DateOrder::MonthFirst => ["%m", "%d", year],
        DateOrder::YearFirst => ["%y", "%m", "%d"],
    };
    let date = Date::strptime(form.join(" "), parts.join(" ")).ok().filter(|date| (1970..2200).contains(&date.year()));
    millis(date?.into())
}

/// A time of day. After a date, `04:00-05:00` has an offset; alone, it is a range.
pub(crate) fn clock(text: &str, after_date: bool) -> Option<Clock> {
    let dash = if after_date { " - " } else { "-" };
    if let Some((from, until)) = text.split_once(dash).or_else(|| text.split_once('–')) {
        return Some(Clock { time: time(from)?, offset: None, until: Some(time(until)?) });
    }
    let bare = text.trim_end_matches("UTC").trim_end_matches("GMT").trim_end_matches('Z');
    let Some(at) = bare.find(['+', '-']) else {
        return Some(Clock { time: time(bare)?, offset: (bare != text).then_some(0), until: None });
    };
    let midnight: Timestamp = format!("1970-01-01T00:00{}", bare[at..].trim()).parse().ok()?;
    Some(Clock { time: time(&bare[..at])?, offset: Some(-midnight.as_millisecond()), until: None })
}

/// Seconds or milliseconds since 1970, between 2001 and 2039.
pub(crate) fn unix(cell: &str) -> Option<i64> {
    let number: f64 = cell.parse().ok()?;
    [number * 1e3, number].into_iter().find(|millis| (1e12..2.2e12).contains(millis)).map(|millis| millis as i64)
}

/// A clock's reading, counted from its own start of 1970.
pub(crate) fn millis(time: DateTime) -> Option<i64> {
    Offset::UTC.to_timestamp(time).ok().map(Timestamp::as_millisecond)
}

/// The inverse of [`millis`].
pub(crate) fn civil(millis: i64) -> DateTime {
    Offset::UTC.to_datetime(Timestamp::from_millisecond(millis).unwrap_or_default())
}

fn time(text: &str) -> Option<i64> {
    let text = text.trim();
    if text.strip_prefix("24:00").is_some_and(|rest| rest.chars().all(|c| "0:.".contains(c))) {
        return Some(DAY);
    }
    let form = match (text.matches(':').count(), text.ends_with(['M', 'm'])) {
        (1, false) => "%H:%M",
        (2, false) => "%H:%M:%S%.f",
        (1, true) => "%I:%M %p",
        (2, true) => "%I:%M:%S %p",
        _ => return None,
    };
    Some(Time::strptime(form, text).ok()?.duration_since(Time::midnight()).as_millis() as i64)
}
