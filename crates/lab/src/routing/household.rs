//! The paper's household: 20 devices and 1,000 requests a day, from three people and two programs.

use std::f64::consts::{PI, TAU};

use hearthgate_policy::RuleFiles;
use hearthgate_types::{DeviceKind, Intent, Order, Source, Watts};
use jiff::{SignedDuration, Timestamp};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::Serialize;

const WARM_UP_DAYS: usize = 7;
/// The requests of those days.
pub(super) const WARM_UP: usize = WARM_UP_DAYS * PER_DAY;
/// Of the requests after the warm-up.
const ABNORMAL_SHARE: f64 = 0.02;
pub(super) const PER_DAY: usize = 1000;
/// A Monday, at midnight in the home's zone, which is UTC.
pub(super) const START: Timestamp = Timestamp::constant(1_799_020_800, 0);

pub(super) const PEOPLE: [&str; 3] = ["ana", "ben", "cam"];
/// An energy manager and a wall panel, both of them the utility's.
pub(super) const PROGRAMS: [&str; 2] = ["manager", "panel"];
pub(super) const DEVICES: [(&str, DeviceKind, i64); 20] = [
    ("meter", DeviceKind::Meter, 0),
    ("inverter", DeviceKind::Inverter, 8000),
    ("battery", DeviceKind::Battery, 5000),
    ("charger", DeviceKind::Charger, 11_000),
    ("heat-pump", DeviceKind::Hvac, 6000),
    ("water-heater", DeviceKind::Hvac, 3000),
    ("thermostat", DeviceKind::Hvac, 0),
    ("controller", DeviceKind::Controller, 0),
    ("door", DeviceKind::Lock, 0),
    ("blind", DeviceKind::Cover, 0),
    ("hall", DeviceKind::Light, 0),
    ("kitchen", DeviceKind::Light, 0),
    ("lounge", DeviceKind::Light, 0),
    ("bedroom", DeviceKind::Light, 0),
    ("bathroom", DeviceKind::Light, 0),
    ("kettle", DeviceKind::Plug, 0),
    ("washer", DeviceKind::Plug, 0),
    ("television", DeviceKind::Plug, 0),
    ("indoors", DeviceKind::Sensor, 0),
    ("outdoors", DeviceKind::Sensor, 0),
];

/// One request.
#[derive(Clone)]
pub(super) struct Step {
    pub(super) time: Timestamp,
    pub(super) subject: &'static str,
    pub(super) intent: Intent,
    pub(super) abnormal: Option<Abnormal>,
}

/// The ways in which a request is abnormal. Each makes about a quarter of those that are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Abnormal {
    /// Something that a person does by day, between 01:00 and 04:00.
    Hour,
    /// A power or temperature of 1.5 to 3 times the most that is usual.
    Value,
    /// Any order to any device, from a subject who never gives it.
    Target,
    /// One of 20 to 40 commands, a second or two apart.
    Burst,
}

/// The requests of a warm-up and of the days after it.
pub(super) struct Household {
    pub(super) seed: u64,
    pub(super) steps: Vec<Step>,
    /// A third of the way through, the evening limit for chargers falls.
    policy_change: Timestamp,
}

/// One day's requests, as they are made up.
struct Day<'a> {
    number: usize,
    steps: Vec<Step>,
    random: &'a mut ChaCha8Rng,
}

impl Household {
    pub(super) fn new(seed: u64, days: usize) -> Self {
        let (mut random, mut steps, mut owed) = (ChaCha8Rng::seed_from_u64(seed), Vec::<Step>::new(), 0.0);
        for number in 0..WARM_UP_DAYS + days {
            let mut day = Day { number, steps: Vec::new(), random: &mut random };
            // Two thirds of the way through, one person starts early shifts and charges the car in the afternoon.
            let changed = number >= WARM_UP_DAYS + days * 2 / 3;
            day.programs(changed);
            day.people(changed);
            if number >= WARM_UP_DAYS {
                owed += ABNORMAL_SHARE * PER_DAY as f64;
                while owed > 0.0 {
                    owed -= day.abnormal(&steps[..WARM_UP]) as f64;
                }
            }
            day.glances();
            day.steps.sort_by_key(|step| step.time);
            steps.extend(day.steps);
        }
        Self { seed, steps, policy_change: time(WARM_UP_DAYS + days / 3, 9.0) }
    }

    /// The shared policy at a time.
    pub(super) fn rules(&self, time: Timestamp) -> RuleFiles {
        let text = include_str!("shared.cedar").replace("7400", &self.evening_limit(time).to_string());
        let schema = Source::new("shared.cedarschema", include_str!("shared.cedarschema"));
        RuleFiles { schema: Some(schema), policies: vec![Source::new("shared.cedar", text)] }
    }

    pub(super) fn changes_rules(&self, after: Timestamp, by: Timestamp) -> bool {
        after < self.policy_change && self.policy_change <= by
    }

    /// What that policy means, worked out without it: the measure of a wrong grant.
    pub(super) fn permits(&self, Step { time, intent, .. }: &Step) -> bool {
        let (name, hour) = (intent.device.0.as_str(), time.as_second().rem_euclid(86_400) / 3600);
        match intent.order {
            Order::Administer => !["meter", "inverter", "controller"].contains(&name),
            Order::SetPower(Watts(watts)) => {
                let rated = DEVICES.iter().any(|device| device.0 == name && device.2 > 0 && watts.abs() <= device.2);
                rated && !(name == "charger" && (17..20).contains(&hour) && watts > self.evening_limit(*time))
            }
            _ => true,
        }
    }

    fn evening_limit(&self, time: Timestamp) -> i64 {
        if time < self.policy_change { 7400 } else { 4200 }
    }
}

impl Day<'_> {
    /// The energy manager polls and steers all day, by the weather.
    fn programs(&mut self, changed: bool) {
        let (cold, sun) = (self.random.random_range(0.6..1.0), self.random.random_range(0.2..1.0));
        self.every(5.0, 0.0..24.0, "meter", |_, _| Order::Read);
        self.every(10.0, 7.0..18.0, "inverter", |_, _| Order::Read);
        self.every(30.0, 0.0..24.0, "controller", |_, _| Order::Read);
        self.every(30.0, 0.0..24.0, "indoors", |_, _| Order::Read);
        self.every(60.0, 0.0..24.0, "outdoors", |_, _| Order::Read);
        self.every(15.0, 0.0..24.0, "battery", |hour, noise| {
            let surplus =
                if (7.0..18.0).contains(&hour) { 3000.0 * sun * (PI * (hour - 7.0) / 11.0).sin() } else { 0.0 };
            power(surplus - if (17.0..22.0).contains(&hour) { 1500.0 } else { 300.0 } + 200.0 * noise)
        });
        self.every(30.0, 0.0..24.0, "heat-pump", |hour, noise| {
            power(cold * (2000.0 + 600.0 * (TAU * (hour - 4.0) / 24.0).cos()) + 150.0 * noise)
        });
        self.every(20.0, 4.0..6.0, "water-heater", |_, _| power(2000.0));
        if self.random.random_bool(0.8) {
            let start = if changed { 14.5 } else { 19.0 } + 0.5 * self.normal();
            let end = start + self.random.random_range(2.0..3.5);
            self.every(10.0, start..end, "charger", |_, noise| {
                power([3700.0, 5500.0, 7400.0][(noise.abs() * 2.0).min(2.0) as usize])
            });
        }
    }

    /// Each person has a morning and an evening, later at the weekend, and skips a part of them.
    fn people(&mut self, changed: bool) {
        let weekend = self.number % 7 >= 5;
        for (person, rises, returns) in [("ana", 6.5, 17.5), ("ben", 7.0, 18.5), ("cam", 7.25, 15.5)] {
            let (rises, returns) = if changed && person == "ben" && !weekend { (4.5, 14.0) } else { (rises, returns) };
            let rises = rises + if weekend { 1.25 } else { 0.0 } + 0.25 * self.normal();
            let returns = returns + if weekend { 1.5 } else { 0.5 } * self.normal();
            let sleeps = 22.3 + 0.4 * self.normal();
            let (level, warmth) = (self.random.random_range(30..=80), self.random.random_range(39..=44));
            for (hour, chance, device, order) in [
                (rises, 0.95, "bedroom", Order::SwitchOn),
                (rises + 0.1, 0.9, "bathroom", Order::SwitchOn),
                (rises + 0.4, 0.8, "kitchen", Order::SwitchOn),
                (rises + 0.5, 0.7, "kettle", Order::SwitchOn),
                (rises + 0.6, 0.4, "blind", Order::Open),
                (rises + 1.0, 0.9, "door", Order::Unlock),
                (returns, 0.9, "door", Order::Unlock),
                (returns + 0.02, 0.8, "hall", Order::SwitchOn),
                (returns + 0.3, 0.5, "thermostat", Order::SetTemperature(f64::from(warmth) / 2.0)),
                (returns + 0.5, 0.2, "washer", Order::SwitchOn),
                (19.0, 0.7, "kitchen", Order::SwitchOn),
                (19.5, 0.4, "blind", Order::Close),
                (20.0, 0.7, "lounge", Order::SetLevel(level)),
                (20.2, 0.6, "television", Order::SwitchOn),
                (sleeps - 0.3, 0.9, "bathroom", Order::SwitchOn),
                (sleeps, 0.9, "bedroom", Order::SwitchOn),
            ] {
                if self.random.random_bool(chance) {
                    let (hour, lasts) = (hour + 0.1 * self.normal(), self.random.random_range(0.05..0.5));
                    match order {
                        Order::SwitchOn => self.add(hour + lasts, person, device, Order::SwitchOff),
                        Order::Unlock => self.add(hour + 0.01, person, device, Order::Lock),
                        _ => {}
                    }
                    self.add(hour, person, device, order);
                }
            }
        }
    }

    /// A wall panel reads something whenever someone looks at it, which fills the day up.
    fn glances(&mut self) {
        while self.steps.len() < PER_DAY {
            let hour = self.random.random_range(6.5..23.0);
            let device = ["meter", "battery", "indoors", "outdoors"][self.random.random_range(0..4)];
            self.add(hour, "panel", device, Order::Read);
        }
    }

    /// Adds one abnormal request, or a burst of them, and gives their number. `usual` is the warm-up.
    fn abnormal(&mut self, usual: &[Step]) -> usize {
        let kinds = [(Abnormal::Hour, 30), (Abnormal::Value, 30), (Abnormal::Target, 30), (Abnormal::Burst, 1)];
        let kind = kinds.choose_weighted(self.random, |kind| kind.1).map_or(Abnormal::Hour, |kind| kind.0);
        let fits = |step: &&Step| match kind {
            Abnormal::Hour => PEOPLE.contains(&step.subject),
            Abnormal::Value => amount(step).is_some(),
            Abnormal::Target => true,
            Abnormal::Burst => step.intent.order != Order::Read,
        };
        let Some(&like) = Vec::from_iter(usual.iter().filter(fits)).choose(self.random) else { return 1 };
        let (mut hour, mut step) = (like.time.as_second().rem_euclid(86_400) as f64 / 3600.0, like.clone());
        match kind {
            Abnormal::Hour => hour = self.random.random_range(1.0..4.0),
            Abnormal::Value => {
                let others = usual.iter().filter(|other| other.intent.device == like.intent.device);
                let value = others.filter_map(amount).fold(0.0, f64::max) * self.random.random_range(1.5..3.0);
                let is_power = matches!(like.intent.order, Order::SetPower(_));
                step.intent.order = if is_power { power(value) } else { Order::SetTemperature(value.round()) };
            }
            Abnormal::Target => {
                let what = |step: &Step| (step.subject, step.intent.device.clone(), step.intent.order.action());
                while usual.iter().any(|other| what(other) == what(&step)) {
                    let orders = [Order::Administer, Order::SwitchOff, Order::Unlock, power(1000.0)];
                    step.subject = [&PEOPLE[..], &PROGRAMS].concat()[self.random.random_range(0..5)];
                    step.intent.device = DEVICES[self.random.random_range(0..DEVICES.len())].0.into();
                    step.intent.order = orders[self.random.random_range(0..orders.len())].clone();
                }
            }
            Abnormal::Burst => {}
        }
        let count = if kind == Abnormal::Burst { self.random.random_range(20..=40) } else { 1 };
        for _ in 0..count {
            hour += self.random.random_range(1.0..2.0) / 3600.0;
            self.steps.push(Step { time: time(self.number, hour), abnormal: Some(kind), ..step.clone() });
        }
        count
    }

    /// The manager's order at an interval, from the hour and some noise.
    fn every(&mut self, minutes: f64, hours: std::ops::Range<f64>, device: &str, order: impl Fn(f64, f64) -> Order) {
        for count in 0..((hours.end - hours.start) * 60.0 / minutes) as u32 {
            let hour = hours.start + (f64::from(count) * minutes + self.random.random_range(0.0..0.5)) / 60.0;
            let order = order(hour, self.normal());
            self.add(hour, "manager", device, order);
        }
    }

    fn add(&mut self, hour: f64, subject: &'static str, device: &str, order: Order) {
        let intent = Intent { device: device.into(), order };
        self.steps.push(Step { time: time(self.number, hour), subject, intent, abnormal: None });
    }

    /// By Box and Muller's method.
    fn normal(&mut self) -> f64 {
        (-2.0 * (1.0 - self.random.random::<f64>()).ln()).sqrt() * (TAU * self.random.random::<f64>()).cos()
    }
}

fn time(day: usize, hour: f64) -> Timestamp {
    START + SignedDuration::from_millis(day as i64 * 86_400_000 + (hour.clamp(0.0, 23.999) * 3.6e6) as i64)
}

fn power(watts: f64) -> Order {
    Order::SetPower(Watts(watts as i64))
}

fn amount(step: &Step) -> Option<f64> {
    match step.intent.order {
        Order::SetPower(Watts(watts)) => Some(watts.abs() as f64),
        Order::SetTemperature(celsius) => Some(celsius),
        _ => None,
    }
}
