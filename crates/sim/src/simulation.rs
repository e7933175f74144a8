//! What the simulated household asks for, hour by hour.

use hearthgate_contracts::Change;
use hearthgate_contracts::resources::Resource;
use hearthgate_types::{EntityId, Intent, Json, Order, Request, Watts};
use jiff::{SignedDuration, ZonedDateTime};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// An endless run of requests.
pub struct Simulation {
    rng: ChaCha8Rng,
    now: ZonedDateTime,
    started: bool,
}

/// One request, and what the home learnt just before it.
#[derive(Debug)]
pub struct Step {
    /// When it is made.
    pub time: ZonedDateTime,
    /// Signals from the battery and the grid.
    pub signals: Vec<Change>,
    /// The request.
    pub request: Request,
}

impl Simulation {
    /// A run that begins at `start`.
    pub fn new(seed: u64, start: ZonedDateTime) -> Self {
        Self { rng: ChaCha8Rng::seed_from_u64(seed), now: start, started: false }
    }

    /// The battery fills with the sun and drains overnight. On some evenings the grid asks for dimming.
    fn signals(&mut self) -> Vec<Change> {
        let hour = i64::from(self.now.hour());
        let until = self.now.timestamp().checked_add(SignedDuration::from_hours(2)).unwrap_or_default();
        let signal =
            |name: &str, value: Json| Change::SetResource(name.into(), Resource::Signal { value, from: None, until });
        let charge = if (7..16).contains(&hour) { 10 + (hour - 7) * 10 } else { 95 - (hour + 8) % 24 * 6 };
        let mut signals = vec![signal("socPct", (charge + self.rng.random_range(0..5)).into())];
        if hour == 17 && self.rng.random_bool(0.7) {
            signals.push(signal("gridSignal", "dim".into()));
        }
        signals
    }

    fn request(&mut self) -> Option<Request> {
        let rng = &mut self.rng;
        let mut power = |choices: &[i64]| Order::SetPower(Watts(choices.choose(rng).copied().unwrap_or(0)));
        let (charge, discharge) = (power(&[3700, 7400, 11_000]), power(&[-4000, -2000, 3000]));
        // Who, on what, the order, the local hours in which it is usual, and how usual it is then.
        let habits = [
            ("owner", "charger", charge.clone(), 17..23, 3),
            ("owner", "controller", Order::Administer, 19..22, 1),
            ("resident", "front-door", Order::Unlock, 15..19, 3),
            ("resident", "heat-pump", Order::SetTemperature(21.5), 6..9, 3),
            ("child", "lamp", Order::SetLevel(self.rng.random_range(2..10) * 10), 16..21, 4),
            ("child", "front-door", Order::Unlock, 13..18, 2),
            ("guest", "charger", charge, 18..24, 5),
            ("installer", "inverter", Order::Administer, 9..17, 2),
            ("aggregator", "meter", Order::Read, 0..24, 1),
            ("aggregator", "battery", discharge, 0..24, 2),
            ("aggregator", "heat-pump", Order::SetPower(Watts(4200)), 16..20, 2),
            ("agent", "lamp", Order::SwitchOff, 0..7, 2),
            ("agent", "front-door", Order::Unlock, 8..14, 2),
        ];
        let hour = self.now.hour();
        let habit =
            habits.choose_weighted(&mut self.rng, |habit| if habit.3.contains(&hour) { habit.4 * 10 } else { 1 });
        let (who, device, order, ..) = habit.ok()?;
        Some(Intent { device: (*device).into(), order: order.clone() }.request(EntityId::user(*who)))
    }
}

impl Iterator for Simulation {
    type Item = Step;

    fn next(&mut self) -> Option<Step> {
        let hour = self.now.hour();
        let minutes = if hour < 6 { 60..110 } else { 15..55 };
        self.now = self.now.checked_add(SignedDuration::from_mins(self.rng.random_range(minutes))).ok()?;
        let signals = if std::mem::replace(&mut self.started, true) && self.now.hour() == hour {
            Vec::new()
        } else {
            self.signals()
        };
        Some(Step { time: self.now.clone(), signals, request: self.request()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn seed_fixes_the_run() {
        let start: ZonedDateTime = "2027-01-04T08:00[Europe/Berlin]".parse().unwrap();
        let run = |seed| Simulation::new(seed, start.clone()).take(50).map(|step| step.request).collect::<Vec<_>>();
        assert_eq!(run(1), run(1));
        assert_ne!(run(1), run(2));
    }
}
