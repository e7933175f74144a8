//! Times of the week, for tariffs and passes.

use std::fmt;
use std::str::FromStr;

use jiff::civil::Weekday;
use serde::{Deserialize, Serialize};

/// A stretch of the local day, such as `22:00-06:00`. The end is outside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Hours {
    from_minute: u16,
    to_minute: u16,
}

impl Hours {
    /// The minutes after midnight at which it starts and ends. It spans midnight if the end is the smaller.
    pub fn minutes(self) -> (u16, u16) {
        (self.from_minute, self.to_minute)
    }

    /// Whether it covers this minute after midnight.
    pub fn contains(self, minute: u16) -> bool {
        if self.from_minute < self.to_minute {
            (self.from_minute..self.to_minute).contains(&minute)
        } else {
            minute >= self.from_minute || minute < self.to_minute
        }
    }
}

impl FromStr for Hours {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let minute = |time: &str| {
            let (hour, minute) = time.trim().split_once([':', '.']).unwrap_or((time.trim(), "00"));
            let total = u16::from(hour.parse::<u8>().ok()?) * 60;
            let minute = minute.parse::<u16>().ok().filter(|&value| value < 60 && minute.len() == 2)?;
            Some(total + minute).filter(|&total| total <= 24 * 60)
        };
        match text.split_once(['-', '–']).and_then(|(from, to)| minute(from).zip(minute(to))) {
            Some((from_minute, to_minute)) if from_minute != to_minute && from_minute < 24 * 60 => {
                Ok(Self { from_minute, to_minute })
            }
            _ => Err(format!("{text:?} is not a stretch of the day; write two different times, such as 22:00-06:00")),
        }
    }
}

impl fmt::Display for Hours {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (from, to) = self.minutes();
        write!(f, "{:02}:{:02}-{:02}:{:02}", from / 60, from % 60, to / 60, to % 60)
    }
}

impl TryFrom<String> for Hours {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Hours> for String {
    fn from(hours: Hours) -> Self {
        hours.to_string()
    }
}

/// Some days of the week, such as `mon-fri` or `sat,sun`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Days(u8);

const NAMES: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

impl Days {
    /// Every day.
    pub const ALL: Self = Self(0x7f);

    /// Whether `day` is one of them.
    pub fn contains(self, day: Weekday) -> bool {
        self.0 >> day.to_monday_zero_offset() & 1 == 1
    }

    /// The days, from 1 for Monday to 7 for Sunday.
    pub fn numbers(self) -> impl Iterator<Item = usize> {
        (1..=7).filter(move |day| self.0 >> (day - 1) & 1 == 1)
    }
}

impl FromStr for Days {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let day = |name: &str| {
            let name = name.trim().to_lowercase();
            let found = NAMES.iter().position(|full| name.len() >= 2 && full.starts_with(&name));
            found.ok_or_else(|| format!("{name:?} is not a day; write days such as mon-fri or sat,sun"))
        };
        let mut days = 0;
        for part in text.split([',', ';']) {
            let (first, last) = part.split_once(['-', '–']).unwrap_or((part, part));
            let (first, last) = (day(first)?, day(last)?);
            for step in 0..=(last + 7 - first) % 7 {
                days |= 1 << ((first + step) % 7);
            }
        }
        Ok(Self(days))
    }
}

impl fmt::Display for Days {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.numbers().map(|day| &NAMES[day - 1][..3]).collect();
        f.write_str(&names.join(","))
    }
}

impl TryFrom<String> for Days {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Days> for String {
    fn from(days: Days) -> Self {
        days.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hours_may_span_midnight() {
        let night: Hours = "22 - 6.30".parse().unwrap();
        assert_eq!(night.to_string(), "22:00-06:30");
        assert_eq!([1319, 1320, 0, 389, 390].map(|minute| night.contains(minute)), [false, true, true, true, false]);
        for bad in ["7-7", "25-3", "7:60-9", "7.5-9", "night"] {
            assert!(bad.parse::<Hours>().is_err(), "{bad}");
        }
    }

    #[test]
    fn days_may_span_the_weekend() {
        assert_eq!("Sat-Monday, wed".parse::<Days>().unwrap().to_string(), "mon,wed,sat,sun");
        assert!("t".parse::<Days>().is_err());
    }
}
