//! When a credential counts. The terms are in the signature's header, so a holder cannot hide them.

use jiff::civil::Date;
use jiff::{Timestamp, ZonedDateTime};
use serde::{Deserialize, Serialize};

use crate::{Card, Fault};

/// The time in which a credential counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Terms {
    /// The issuer's period. All who present a credential of that issuer at one time show the same.
    pub period: u32,
    /// The one date, in the home's time zone, on which it counts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub day: Option<Date>,
}

impl Terms {
    /// Fails unless they hold at this time, on this local date.
    pub fn check(&self, card: &Card, now: Timestamp, today: Date) -> Result<(), Fault> {
        let (issuer, period) = (card.name().clone(), card.period_at(now));
        match self.day {
            _ if self.period < period => Err(Fault::Expired { issuer, at: card.end_of(self.period) }),
            _ if self.period > period => Err(Fault::Early(issuer)),
            Some(day) if day != today => Err(Fault::OtherDay { issuer, day }),
            _ => Ok(()),
        }
    }

    /// When terms that hold now stop holding.
    pub fn end(&self, card: &Card, now: &ZonedDateTime) -> Timestamp {
        let midnight = |day: Date| now.time_zone().to_timestamp(day.tomorrow().ok()?.into()).ok();
        card.end_of(self.period).min(self.day.and_then(midnight).unwrap_or(Timestamp::MAX))
    }
}
