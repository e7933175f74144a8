//! A request as numbers: equations 1 to 10 of ODABAC-IoT. Training and serving both get them here.

use hearthgate_types::Json;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::encoding::{Tally, code};
use crate::habit::Comparison;
use crate::numbers::{Spread, bounded, cyclical};
use crate::sighting::POWER;
use crate::{Registered, Sighting};

/// Measured numbers come first in a row. They may be missing, and are standardised.
const MEASURED: usize = 10;
/// Then come the codes of categories, and then numbers that are used as they are.
const CATEGORIES: usize = 6;
/// A category's code is below this, so that it is small enough for LightGBM.
const CODES: u64 = 4096;
/// The width of a row,
pub(crate) const RAW: usize = Features::NAMES.len();
/// and of one that is encoded.
pub(crate) const ENCODED: usize = RAW + MEASURED;

/// One request's features, before anything that is fitted to training rows is applied.
#[derive(Clone, Debug)]
pub struct Features {
    pub(crate) row: [f32; RAW],
    /// What was odd, in words.
    pub odd: Vec<SmolStr>,
    odd_hour: bool,
}

/// What training rows say of each feature.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Encoder {
    spreads: [Spread; MEASURED],
    tallies: [Tally; CATEGORIES],
}

impl Features {
    /// The name of each feature, in order.
    pub const NAMES: [&str; 29] = [
        "value",
        "power_of_rating",
        "place_in_range",
        "value_z",
        "refused_share",
        "pace",
        "soc_pct",
        "home_power_w",
        "price",
        "occupied",
        "action",
        "role",
        "kind",
        "criticality",
        "tariff",
        "grid_signal",
        "time_sin",
        "time_cos",
        "weekday_sin",
        "weekday_cos",
        "subject_days",
        "habit_days",
        "hour_share",
        "factors",
        "switches",
        "odd_first",
        "odd_hour",
        "odd_value",
        "odd_burst",
    ];

    pub(crate) fn new(sighting: &Sighting<'_>, registered: &Registered, habit: &Comparison) -> Self {
        let Sighting { request, facts, minute, .. } = *sighting;
        let number = |json: Option<&Json>| match json {
            Some(&Json::Bool(value)) => f32::from(value),
            _ => json.and_then(Json::as_f64).map_or(f32::NAN, bounded),
        };
        let category = |text: Option<&str>| text.map_or(0, |text| 1 + code(&[text]) % (CODES - 1)) as f32;
        let fact = |key| number(facts.home.get(key));
        let signal = |key| category(facts.home.get(key).and_then(Json::as_str));
        let power = number(request.context.get(POWER));
        let value = if power.is_nan() { sighting.numbers().next().map_or(f32::NAN, |it| it.1) } else { power };
        // The booleans of the context, as eight bits that a few splits can tell apart.
        let switches = request.context.iter().filter(|(_, value)| **value == Json::Bool(true));
        let switches = f32::from(switches.fold(0_u8, |bits, (key, _)| bits | 1 << (code(&[key]) % 8)));
        let factors = match facts.auth.get("factors") {
            Some(Json::List(factors)) => factors.len() as f32,
            _ => 0.0,
        };
        let (time, weekday) = (cyclical(minute.into(), 1440.0), cyclical(fact("weekday").max(0.0), 7.0));
        let row = [
            value,
            power / registered.rated_w.filter(|watts| *watts > 0).map_or(f32::NAN, |watts| watts as f32),
            bounded(habit.place.into()),
            bounded(habit.z.into()),
            habit.refused_share,
            habit.pace,
            fact("socPct"),
            fact(POWER),
            fact("price"),
            fact("occupied"),
            category(Some(&request.action.name)),
            category(registered.role.as_deref()),
            category(registered.kind.as_deref()),
            category(registered.criticality.as_deref()),
            signal("tariff"),
            signal("gridSignal"),
            time[0],
            time[1],
            weekday[0],
            weekday[1],
            habit.subject_days,
            habit.habit_days,
            habit.hour_share,
            factors,
            switches,
            habit.first.into(),
            habit.odd_hour.into(),
            habit.odd_number.is_some().into(),
            habit.burst.into(),
        ];
        Self { row, odd: habit.words(minute), odd_hour: habit.odd_hour }
    }

    pub(crate) fn odd_hour(&self) -> bool {
        self.odd_hour
    }
}

impl Encoder {
    pub(crate) fn fit(rows: &[([f32; RAW], bool)]) -> Self {
        let tally = |column: usize| Tally::of(rows.iter().map(|(row, label)| (row[column] as u64, *label)));
        Self {
            spreads: std::array::from_fn(|column| Spread::of(rows.iter().map(|(row, _)| row[column]))),
            tallies: std::array::from_fn(|at| tally(MEASURED + at).keep_common(10, 256)),
        }
    }

    /// Equation 10. Each feature keeps its place, and the flags of the measured ones follow.
    pub(crate) fn encode(&self, row: &[f32; RAW]) -> [f32; ENCODED] {
        let mut encoded = [0.0; ENCODED];
        encoded[..RAW].copy_from_slice(row);
        for (column, spread) in self.spreads.iter().enumerate() {
            [encoded[column], encoded[RAW + column]] = spread.encode(row[column]).map(|value| bounded(value.into()));
        }
        for (column, tally) in (MEASURED..).zip(&self.tallies) {
            encoded[column] = tally.encode(row[column] as u64)[0];
        }
        encoded
    }
}
