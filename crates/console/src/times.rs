//! Times as the pages show them and as forms give them, in the home's zone.

use hearthgate_gateway::AccountError;
use hearthgate_types::{Direction, When};
use jiff::civil::{Date, DateTime};
use jiff::{Timestamp, ZonedDateTime};

use crate::visit::Visit;

impl Visit {
    pub(crate) fn now(&self) -> Timestamp {
        self.accounts.gateway().clock().now()
    }

    pub(crate) fn local_now(&self) -> ZonedDateTime {
        self.now().to_zoned_datetime(self.accounts.gateway().settings().time_zone.clone())
    }

    pub(crate) fn civil(&self, time: Timestamp) -> DateTime {
        self.accounts.gateway().settings().time_zone.to_datetime(time)
    }

    /// `today`, `yesterday`, `tomorrow`, or a date.
    pub(crate) fn day(&self, date: Date) -> String {
        let today = self.civil(self.now()).date();
        match date.duration_since(today).as_hours() / 24 {
            0 => "today".into(),
            -1 => "yesterday".into(),
            1 => "tomorrow".into(),
            _ => date.strftime(if date.year() == today.year() { "%a %-d %b" } else { "%-d %b %Y" }).to_string(),
        }
    }

    /// The value of a `datetime-local` input.
    pub(crate) fn input_time(&self, time: Timestamp) -> String {
        self.civil(time).strftime("%Y-%m-%dT%H:%M").to_string()
    }

    /// The time in a field, unless that is empty.
    pub(crate) fn when(&self, field: &str, direction: Direction) -> Result<Option<When>, AccountError> {
        let text = Some(self.field(field)).filter(|text| !text.trim().is_empty());
        text.map(|text| When::parse(text, &self.local_now(), direction).map_err(AccountError::Wrong)).transpose()
    }
}

/// Such as `today at 14:05`.
pub(crate) fn local(visit: &Visit, time: Timestamp) -> String {
    let civil = visit.civil(time);
    format!("{} at {}", visit.day(civil.date()), civil.strftime("%H:%M"))
}
