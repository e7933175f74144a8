//! Times as people type them.

use jiff::civil::{Date, DateTime, Weekday};
use jiff::{Span, Timestamp, ZonedDateTime};

use crate::Days;

/// Whether a length of time or a weekday is counted back from now, or ahead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// As in a search of the log.
    Past,
    /// As in an expiry.
    Future,
}

/// A moment, or a whole local day.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct When {
    /// The moment, or the start of the day.
    pub start: Timestamp,
    /// The moment, or the end of the day: "until Sunday" includes Sunday.
    pub end: Timestamp,
}

impl When {
    /// Reads an RFC 3339 time, a local date or time, `today`, `tomorrow`, `yesterday`, a weekday or a length of time.
    pub fn parse(text: &str, now: &ZonedDateTime, direction: Direction) -> Result<Self, String> {
        let moment = |time: Timestamp| Self { start: time, end: time };
        let local = |time: DateTime| now.time_zone().to_timestamp(time).ok();
        let day = |date: Date| Some(Self { start: local(date.into())?, end: local(date.tomorrow().ok()?.into())? });
        let (text, today) = (text.trim(), now.date());
        let lower = text.to_lowercase();
        let found = match lower.as_str() {
            "now" => Some(moment(now.timestamp())),
            "today" => day(today),
            "tomorrow" => today.tomorrow().ok().and_then(day),
            "yesterday" => today.yesterday().ok().and_then(day),
            _ if text.contains('/') && !text.contains('[') => {
                return Err(format!("{text:?} could have the day or the month first; write it as 2027-01-31"));
            }
            _ => None,
        };
        let date = || ["%Y-%m-%d", "%d.%m.%Y"].iter().find_map(|format| Date::strptime(format, text).ok());
        let weekday = || {
            let days = text.parse::<Days>().ok().filter(|days| days.numbers().count() == 1)?;
            let weekday = Weekday::Monday.cycle_forward().find(|&weekday| days.contains(weekday))?;
            let nth = if direction == Direction::Past { -1 } else { 1 };
            if weekday == today.weekday() { Some(today) } else { today.nth_weekday(nth, weekday).ok() }
        };
        let length = || {
            let span = lower.parse::<Span>().ok()?.abs();
            now.checked_add(if direction == Direction::Past { -span } else { span }).ok().map(|time| time.timestamp())
        };
        found
            .or_else(|| date().filter(|date| date.year() >= 1970).or_else(weekday).and_then(day))
            .or_else(|| text.parse().ok().or_else(|| local(text.parse().ok()?)).or_else(length).map(moment))
            .ok_or_else(|| format!("{text:?} is not a time; try 2027-01-31, \"2027-01-31 18:00\", sunday or 2h"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn typed_times_are_local_and_a_day_lasts_to_its_end() {
        let now: ZonedDateTime = "2027-03-26T12:00[Europe/Berlin]".parse().unwrap();
        let end = |text| When::parse(text, &now, Direction::Future).map(|when| when.end.to_string());
        for text in ["Sunday", "2027-03-28", "28.3.2027", "2027-03-29 00:00", "2027-03-29T00:00+02:00", "2d 12h"] {
            assert_eq!(end(text).as_deref(), Ok("2027-03-28T22:00:00Z"), "{text}");
        }
        assert!(end("01/02/2027").unwrap_err().contains("day or the month"));
        assert!(end("28.3.27").is_err());
        assert_eq!(When::parse("2h", &now, Direction::Past).unwrap().start.to_string(), "2027-03-26T09:00:00Z");
    }
}
