//! A simulated household, which has what the public logins lack: browser cookies, a home network and odd hours.
//!
//! It goes through the product's whole assessment, rules and threshold included.

use std::fmt;
use std::hint::black_box;
use std::net::{IpAddr, Ipv6Addr};
use std::time::Instant;

use anyhow::Context;
use hearthgate_risk::{Agent, History, Model, Sighting, Training, assess};
use jiff::Timestamp;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::Serialize;

use super::metrics::{Scores, share};
use super::{Importance, TRAINING_SHARE};

const DAYS: i64 = 360;

/// Someone's habits.
struct Member {
    /// They sign in around these hours.
    hours: &'static [f64],
    /// The chance of a sign-in at each of those hours on a given day.
    eagerness: f64,
    /// The share of their phone's sign-ins that are not from home.
    away: f64,
}

const MEMBERS: [Member; 4] = [
    Member { hours: &[7.0, 12.5, 20.0], eagerness: 0.35, away: 0.3 },
    Member { hours: &[8.5, 19.0], eagerness: 0.3, away: 0.2 },
    Member { hours: &[16.0, 21.5], eagerness: 0.25, away: 0.4 },
    Member { hours: &[10.0], eagerness: 0.2, away: 0.0 },
];

/// What an attacker who knows the password also has.
struct Attacker {
    name: &'static str,
    place: Place,
    at_night: bool,
    /// The browser's cookie, and with it the kind of browser.
    cookie: bool,
}

enum Place {
    Outside,
    /// Another customer of a provider that the victim uses away from home, if there is one.
    Provider,
    Home,
}

const ATTACKERS: [Attacker; 7] = [
    Attacker { name: "Outside, at night", place: Place::Outside, at_night: true, cookie: false },
    Attacker { name: "Home network, usual time", place: Place::Home, at_night: false, cookie: false },
    Attacker { name: "Stolen cookie, outside, at night", place: Place::Outside, at_night: true, cookie: true },
    Attacker { name: "Stolen cookie, outside, usual time", place: Place::Outside, at_night: false, cookie: true },
    Attacker {
        name: "Stolen cookie, same provider, usual time",
        place: Place::Provider,
        at_night: false,
        cookie: true,
    },
    Attacker { name: "Stolen cookie, home network, at night", place: Place::Home, at_night: true, cookie: true },
    Attacker { name: "Stolen cookie, home network, usual time", place: Place::Home, at_night: false, cookie: true },
];

#[derive(Serialize)]
pub(super) struct Report {
    sign_ins: usize,
    tested: usize,
    /// The honest sign-ins, then each attacker.
    challenged: Vec<Challenged>,
    importance: Vec<Importance>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timings: Option<Timings>,
}

/// The share of someone's sign-ins that each contender challenges.
#[derive(Serialize)]
struct Challenged {
    who: &'static str,
    hearthgate: f64,
    before_mimicry: f64,
    without_model: f64,
    new_address: f64,
    /// Of the forest's score alone.
    auc: Option<f64>,
}

#[derive(Serialize)]
struct Timings {
    train_ms: f64,
    assess_us: f64,
}

pub(super) fn run(seed: u64, timed: bool) -> anyhow::Result<Report> {
    let random = &mut ChaCha8Rng::seed_from_u64(seed);
    let lives = MEMBERS.iter().map(|member| member.live(random)).collect::<anyhow::Result<Vec<_>>>()?;
    let split = (DAYS as f64 * TRAINING_SHARE) as i64 * 86_400;
    let (mut histories, mut honest) = (Vec::new(), Vec::new());
    for life in &lives {
        let (early, late) = life.split_at(life.partition_point(|it| it.time.as_second() < split));
        let mut history = History::default();
        early.iter().for_each(|sighting| history.add_completed(sighting.clone()));
        histories.push(history.clone());
        for sighting in late {
            honest.push((history.clone(), sighting.clone()));
            history.add_completed(sighting.clone());
        }
    }
    let train =
        |training| Model::train_against(training, &histories, seed).context("the household has too few sign-ins");
    let (before, started) = (train(Training::Naive)?, Instant::now());
    let (after, train_ms) = (train(Training::Mimicry)?, crate::figures::milliseconds(started));

    let scores =
        |cases: &[(History, Sighting)]| Vec::from_iter(cases.iter().map(|(past, it)| after.score(&past.completed, it)));
    let challenged = |who, cases: &[(History, Sighting)], auc| {
        let by = |rule: &dyn Fn(&History, &Sighting) -> bool| {
            share(cases.iter().filter(|(history, sighting)| rule(history, sighting)).count(), cases.len())
        };
        let with = |model| by(&|history, sighting| assess(model, history, sighting, &[]).unusual);
        let new_address = by(&|history, sighting| history.completed.iter().all(|it| it.address != sighting.address));
        let [hearthgate, before_mimicry, without_model] = [Some(&after), Some(&before), None].map(with);
        Challenged { who, hearthgate, before_mimicry, without_model, new_address, auc }
    };
    let mut rows = vec![challenged("Honest", &honest, None)];
    for attacker in &ATTACKERS {
        let attacks = Vec::from_iter(honest.iter().map(|(past, it)| (past.clone(), attacker.attack(past, it, random))));
        rows.push(challenged(attacker.name, &attacks, Some(Scores::new(scores(&honest), scores(&attacks)).auc())));
    }
    let timings = timed.then(|| {
        let assess_us = crate::figures::median(honest.iter().map(|(history, sighting)| {
            let started = Instant::now();
            black_box(assess(Some(&after), history, sighting, &[]));
            started.elapsed().as_secs_f64() * 1e6
        }));
        Timings { train_ms, assess_us }
    });
    let (sign_ins, importance) = (lives.iter().map(Vec::len).sum(), Importance::of(&after));
    Ok(Report { sign_ins, tested: honest.len(), challenged: rows, importance, timings })
}

impl Member {
    /// Their sign-ins, in order, from a phone and a laptop that now and then lose their cookies.
    fn live(&self, random: &mut impl Rng) -> anyhow::Result<Vec<Sighting>> {
        let agents = [Agent::new("Chrome", "Android", "mobile"), Agent::new("Firefox", "Windows", "desktop")];
        let mut keys: [u64; 2] = random.random();
        let mut leases = [lease(random), lease(random)];
        let carrier: [u8; 2] = [random.random_range(31..100), random.random()];
        let (workplace, mut sightings) = (outside(random), Vec::new());
        for (day, hour) in (0..DAYS).flat_map(|day| self.hours.iter().map(move |hour| (day, hour))) {
            if !random.random_bool(self.eagerness) {
                continue;
            }
            // Up to two and a half hours either way, and once in fifty at any time at all.
            let minute = match random.random_bool(0.02) {
                true => random.random_range(0..1440),
                false => (hour * 60.0 + (random.random::<f64>() - random.random::<f64>()) * 150.0) as u16,
            };
            let device = usize::from(random.random_bool(0.3));
            if random.random_bool(0.015) {
                keys[device] = random.random();
            }
            if random.random_bool(0.1) {
                leases[device] = lease(random);
            }
            let address = match (device == 0 && random.random_bool(self.away), random.random_range(0..10)) {
                (true, 0) => outside(random),
                (true, 1..4) => workplace,
                (true, _) => [carrier[0], carrier[1], random.random(), random.random()].into(),
                (false, 0..5) => leases[device],
                (false, _) => privacy_address(random),
            };
            sightings.push(Sighting {
                time: Timestamp::from_second(day * 86_400 + i64::from(minute) * 60)?,
                minute_of_day: minute,
                weekday: (day % 7 + 1) as u8,
                address,
                browser_key: Some(keys[device]),
                agent: agents[device].clone(),
                country: None,
            });
        }
        sightings.sort_by_key(|sighting| sighting.time);
        Ok(sightings)
    }
}

impl Attacker {
    /// The attack in place of `honest`, with the same kind of browser as the victim's.
    fn attack(&self, history: &History, honest: &Sighting, random: &mut impl Rng) -> Sighting {
        let recent = &history.completed[history.completed.len().saturating_sub(10)..];
        let robbed = recent.choose(random).unwrap_or(honest);
        let away = Vec::from_iter(history.completed.iter().filter_map(|it| match it.address {
            IpAddr::V4(address) if !address.is_private() => Some(address.octets()),
            _ => None,
        }));
        Sighting {
            minute_of_day: if self.at_night { random.random_range(60..300) } else { honest.minute_of_day },
            address: match (&self.place, away.choose(random)) {
                (Place::Provider, Some(&[a, b, ..])) => [a, b, random.random(), random.random()].into(),
                (Place::Provider | Place::Outside, _) => outside(random),
                (Place::Home, _) if random.random() => lease(random),
                (Place::Home, _) => privacy_address(random),
            },
            browser_key: robbed.browser_key.filter(|_| self.cookie),
            agent: robbed.agent.clone(),
            ..honest.clone()
        }
    }
}

fn lease(random: &mut impl Rng) -> IpAddr {
    [192, 168, 1, random.random_range(20..200)].into()
}

fn privacy_address(random: &mut impl Rng) -> IpAddr {
    Ipv6Addr::from_bits(0x2001_0db8_0000_0001 << 64 | u128::from(random.random::<u64>())).into()
}

/// An attacker's address, and as well that of a member in a café.
fn outside(random: &mut impl Rng) -> IpAddr {
    [random.random_range(11..127), random.random(), random.random(), random.random()].into()
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (members, Self { sign_ins, tested, .. }) = (MEMBERS.len(), self);
        writeln!(
            f,
            "A simulated household of {members}: {sign_ins} sign-ins in {DAYS} days, the last {tested} tested."
        )?;
        let titles = ["hearthgate", "Before mimicry", "Without model", "New address", "Forest's AUC"];
        writeln!(f, "{:40}{}", "Share challenged", titles.map(|title| format!("{title:>16}")).concat())?;
        for it in &self.challenged {
            let shares = [it.hearthgate, it.before_mimicry, it.without_model, it.new_address].into_iter().chain(it.auc);
            writeln!(f, "{:40}{}", it.who, String::from_iter(shares.map(|share| format!("{share:>16.3}"))))?;
        }
        Importance::write(&self.importance, f)?;
        if let Some(Timings { train_ms, assess_us }) = self.timings {
            writeln!(f, "\nTraining took {train_ms:.0} ms, and the median assessment {assess_us:.1} µs.")?;
        }
        Ok(())
    }
}
