//! What a user can say about a file that does not say it itself.

use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};

/// Each is inferred if it is not given.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The columns to add up, by heading, or by number from 1.
    pub columns: Vec<String>,
    /// Read only the rows that have one of these as a cell.
    pub rows: Vec<String>,
    /// The unit of the numbers.
    pub unit: Option<Unit>,
    /// What the numbers are.
    pub values: Option<Values>,
    /// What a row's only time marks.
    pub stamps: Option<Stamps>,
    /// How to take `01/02/24`.
    pub date_order: Option<DateOrder>,
    /// The decimal mark.
    pub decimal: Option<char>,
    /// A label of the WHATWG Encoding Standard.
    pub encoding: Option<String>,
    /// An IANA time zone.
    pub timezone: Option<String>,
}

/// An enum that is typed, shown and serialised by one name for each variant.
macro_rules! choice {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name { $($(#[$about])* $variant,)* }

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                $(if text.eq_ignore_ascii_case($text) { return Ok(Self::$variant); })*
                Err(format!("choose one of {}", [$($text),*].join(", ")))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self { $(Self::$variant => $text,)* })
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }
    };
}

choice! {
    /// A unit of energy or of power.
    Unit {
        /// Watt-hours.
        WattHours = "Wh",
        /// Kilowatt-hours.
        KilowattHours = "kWh",
        /// Megawatt-hours.
        MegawattHours = "MWh",
        /// Mean power in watts.
        Watts = "W",
        /// Mean power in kilowatts.
        Kilowatts = "kW",
    }
}

choice! {
    /// What a column's numbers are.
    Values {
        /// The energy or the mean power of each interval.
        Intervals = "intervals",
        /// A meter's running total.
        Totals = "totals",
    }
}

choice! {
    /// Which end of its interval a time marks.
    Stamps {
        /// The start.
        Start = "start",
        /// The end, as a running total's time always does.
        End = "end",
    }
}

choice! {
    /// The order of a date's parts.
    DateOrder {
        /// Day, month, year.
        DayFirst = "dmy",
        /// Month, day, year.
        MonthFirst = "mdy",
        /// Year, month, day.
        YearFirst = "ymd",
    }
}

impl Unit {
    pub(crate) fn is_power(self) -> bool {
        matches!(self, Self::Watts | Self::Kilowatts)
    }

    /// One of this unit in kWh, or in kW.
    pub(crate) fn scale(self) -> f64 {
        match self {
            Self::WattHours | Self::Watts => 1e-3,
            Self::KilowattHours | Self::Kilowatts => 1.0,
            Self::MegawattHours => 1e3,
        }
    }
}
