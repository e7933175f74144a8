//! Simulated attackers: the other class that the forest learns from.
//!
//! Each is a copy of an honest sign-in, judged against the same past, and differs only in what that attacker cannot
//! copy. So whose history it is, and how long, cannot give the simulation away.

use std::collections::BTreeMap;

use rand::Rng;
use rand::seq::IndexedRandom;

use crate::features::DAY_MINUTES;
use crate::network::{NETWORK, anywhere, closeness, neighbour};
use crate::{Agent, Sighting};

/// Whom the forest is trained against, besides those confirmed to be hostile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Training {
    /// Attackers who know nothing but the password. It is there to measure what the other choice gains.
    Naive,
    /// Also those who copy the victim's device, time, country and network, or have stolen the browser's cookie.
    Mimicry,
}

/// What an attacker has in common with the victim.
#[derive(Clone, Copy)]
pub(crate) struct Attacker {
    place: Place,
    device: bool,
    time: bool,
    cookie: bool,
}

#[derive(Clone, Copy)]
enum Place {
    Anywhere,
    SameCountry,
    SameNetwork,
}

const NAIVE: Attacker = Attacker { place: Place::Anywhere, device: false, time: false, cookie: false };
const VISITOR: Attacker = Attacker { place: Place::SameNetwork, ..NAIVE };
const MIMIC: Attacker = Attacker { place: Place::SameCountry, device: true, time: true, cookie: false };

impl Training {
    pub(crate) fn attackers(self) -> &'static [Attacker] {
        match self {
            Self::Naive => &[NAIVE, VISITOR],
            Self::Mimicry => &[
                NAIVE,
                VISITOR,
                MIMIC,
                Attacker { place: Place::SameNetwork, ..MIMIC },
                Attacker { cookie: true, ..MIMIC },
                Attacker { cookie: true, time: false, ..MIMIC },
                Attacker { cookie: true, device: false, ..MIMIC },
                Attacker { place: Place::SameNetwork, cookie: true, time: false, ..MIMIC },
            ],
        }
    }
}

/// Everyone's honest sign-ins, which lend attackers the addresses and devices that real people have.
pub(crate) struct Crowd<'a> {
    all: Vec<&'a Sighting>,
    by_country: BTreeMap<Option<&'a str>, Vec<&'a Sighting>>,
}

impl<'a> Crowd<'a> {
    pub(crate) fn new(all: Vec<&'a Sighting>) -> Self {
        let mut by_country = BTreeMap::<_, Vec<_>>::new();
        for &sighting in &all {
            by_country.entry(sighting.country.as_deref()).or_default().push(sighting);
        }
        Self { all, by_country }
    }

    /// The sign-in that `attacker` would have made in place of `honest`.
    pub(crate) fn attack(
        &self,
        attacker: Attacker,
        past: &[Sighting],
        honest: &Sighting,
        random: &mut impl Rng,
    ) -> Sighting {
        let mut attack = Sighting { browser_key: None, ..honest.clone() };
        let pool = match attacker.place {
            Place::SameCountry => self.by_country.get(&honest.country.as_deref()).unwrap_or(&self.all),
            Place::Anywhere | Place::SameNetwork => &self.all,
        };
        // A household shares its networks and may have no stranger to lend.
        let is_strange =
            |other: &&Sighting| past.iter().chain([honest]).all(|own| closeness(own.address, other.address) < NETWORK);
        let stranger = (0..4).filter_map(|_| pool.choose(random).copied()).find(is_strange);
        match (attacker.place, stranger) {
            (Place::SameNetwork, _) => {
                let known = past.choose(random).unwrap_or(honest);
                (attack.address, attack.country) = (neighbour(known.address, random), known.country.clone());
            }
            (_, Some(stranger)) => (attack.address, attack.country) = (stranger.address, stranger.country.clone()),
            (_, None) => attack.address = anywhere(honest.address, random),
        }
        if attacker.cookie && honest.browser_key.is_some() {
            // A cookie that was only given at this sign-in was not there to steal.
            let robbed = past.iter().rfind(|then| then.browser_key == honest.browser_key).or(past.last());
            let robbed = robbed.unwrap_or(honest);
            (attack.browser_key, attack.agent) = (robbed.browser_key, robbed.agent.clone());
        }
        if !attacker.device {
            attack.agent = match stranger.or_else(|| self.all.choose(random).copied()) {
                Some(other) if random.random_bool(0.75) => other.agent.clone(),
                _ => Agent::default(),
            };
        }
        if !attacker.time {
            attack.minute_of_day = random.random_range(0..DAY_MINUTES);
        }
        attack
    }
}
