//! What the simulated household asks for, hour by hour.

use std::collections::BTreeMap;

use hearthgate_types::{EntityId, Intent, Order, Watts};
use jiff::civil::Weekday;
use jiff::{SignedDuration, ZonedDateTime};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::{AGENT, AGGREGATOR, CHILD, GUEST, OWNER, RESIDENT};

/// An endless run of commands.
pub struct Simulation {
    rng: ChaCha8Rng,
    now: ZonedDateTime,
    /// Each device's last order. Nobody turns on what they have just turned on.
    last: BTreeMap<&'static str, Order>,
}

/// One command.
#[derive(Debug, PartialEq)]
pub struct Step {
    /// When it is given.
    pub time: ZonedDateTime,
    /// By whom.
    pub subject: EntityId,
    /// What it asks for.
    pub intent: Intent,
    /// Whether they sign in for it, if they are someone who does.
    pub signs_in: bool,
    /// What a parent answers if it is held. With none, it runs out.
    pub approved: Option<bool>,
}

impl Simulation {
    /// A run that begins at `start`.
    pub fn new(seed: u64, start: ZonedDateTime) -> Self {
        Self { rng: ChaCha8Rng::seed_from_u64(seed), now: start, last: BTreeMap::new() }
    }

    /// A command that suits this time of day.
    pub fn step_at(&mut self, time: ZonedDateTime) -> Option<Step> {
        use Order::{Close, Lock, Open, Read, SetLevel, SetPower, SetTemperature, SwitchOff, SwitchOn, Unlock};
        let rng = &mut self.rng;
        let mut power = |choices: &[i64]| SetPower(Watts(choices.choose(rng).copied().unwrap_or(0)));
        let (charge, steer) = (power(&[3700, 7400, 7400, 11_000]), power(&[-3000, -1500, 2500]));
        let level = SetLevel(rng.random_range(3..10) * 10);
        // Who, on what, the order, the local hours in which it is usual, and how usual it is then.
        let habits = [
            (OWNER, "Coffee machine", SwitchOn, 6..9, 5),
            (OWNER, "Coffee machine", SwitchOff, 8..11, 3),
            (OWNER, "Blinds", Open, 6..9, 3),
            (OWNER, "Car charger", charge.clone(), 17..23, 2),
            (OWNER, "Front door", Lock, 18..24, 3),
            (RESIDENT, "Kitchen lights", SwitchOn, 6..9, 3),
            (RESIDENT, "Kitchen lights", level.clone(), 17..21, 3),
            (RESIDENT, "Floor lamp", level.clone(), 18..23, 3),
            (RESIDENT, "Blinds", Close, 19..22, 2),
            (RESIDENT, "Front door", Unlock, 15..19, 2),
            (RESIDENT, "Front door", Lock, 7..20, 2),
            (RESIDENT, "Heat pump", SetTemperature(21.5), 6..9, 3),
            (CHILD, "Desk lamp", level, 14..21, 4),
            (CHILD, "Front door", Unlock, 13..17, 2),
            (CHILD, "Heat pump", SetTemperature(25.0), 15..20, 1),
            (GUEST, "Floor lamp", SwitchOn, 9..22, 1),
            (GUEST, "Car charger", charge, 20..24, 3),
            (AGGREGATOR, "Smart meter", Read, 0..24, 1),
            (AGGREGATOR, "Home battery", steer, 0..24, 2),
            (AGGREGATOR, "Heat pump", SetPower(Watts(4200)), 17..19, 2),
            (AGENT, "Kitchen lights", SwitchOff, 0..14, 1),
            (AGENT, "Heat pump", SetTemperature(19.0), 22..24, 3),
            (AGENT, "Front door", Unlock, 10..13, 1),
        ];
        let hour = time.hour();
        let habit = habits.choose_weighted(rng, |(_, device, order, hours, weight)| {
            let repeated = *order != Read && self.last.get(device) == Some(order);
            if hours.contains(&hour) && !repeated { weight * 40 } else { 1 }
        });
        let (who, device, order, ..) = habit.ok()?;
        self.last.insert(device, order.clone());
        Some(Step {
            time,
            subject: EntityId::user(*who),
            intent: Intent { device: (*device).into(), order: order.clone() },
            signs_in: ![AGENT, AGGREGATOR].contains(who) && rng.random_bool(0.15),
            approved: rng.random_bool(0.9).then(|| rng.random_bool(0.8)),
        })
    }
}

impl Iterator for Simulation {
    type Item = Step;

    fn next(&mut self) -> Option<Step> {
        let minutes = match (self.now.hour(), self.now.weekday()) {
            (..6, _) => 60..140,
            (_, Weekday::Saturday | Weekday::Sunday) | (6..9 | 17..22, _) => 5..40,
            _ => 20..90,
        };
        self.now = self.now.checked_add(SignedDuration::from_mins(self.rng.random_range(minutes))).ok()?;
        self.step_at(self.now.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn seed_fixes_the_run() {
        let start: ZonedDateTime = "2027-01-04T08:00[Europe/Berlin]".parse().unwrap();
        let run = |seed| Simulation::new(seed, start.clone()).take(50).collect::<Vec<_>>();
        assert_eq!(run(1), run(1));
        assert_ne!(run(1), run(2));
    }
}
