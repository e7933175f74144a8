//! A file's logins, replayed in order of time, with a simulated attacker beside each.
//!
//! These attackers are made here, apart from those that the product trains against. Each has the victim's own time,
//! and a real address of another user from the same side of the split.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::ops::RangeInclusive;

use anyhow::Context;
use hearthgate_risk::{Forest, History, Model, Sighting, Training};
use jiff::Timestamp;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::Serialize;

use super::logins::Login;
use super::metrics::{Confusion, Metrics, Scores};
use super::{Importance, TRAINING_SHARE};

/// A login counts if its user has so many before it.
const EARLIER: RangeInclusive<usize> = 4..=99;

#[derive(Clone, Copy, PartialEq)]
enum Attacker {
    /// Anyone's address, country and device.
    Naive,
    /// An address in the country of the victim's login, and anyone's device.
    Vpn,
    /// The country and the device of the victim's login: only the address differs.
    Targeted,
}

const ATTACKERS: [Attacker; 3] = [Attacker::Naive, Attacker::Vpn, Attacker::Targeted];

#[derive(Serialize)]
pub(super) struct Report {
    logins: usize,
    users: usize,
    tested_from: Timestamp,
    tested: usize,
    naive: Contest,
    vpn: Contest,
    targeted: Contest,
    importance: Vec<Importance>,
}

/// All contenders against one kind of attacker.
#[derive(Serialize)]
struct Contest {
    #[serde(flatten)]
    product: Metrics,
    /// The product's AUC on the cases in which the honest login also came from a new address.
    auc_among_new_addresses: f64,
    before_mimicry: Metrics,
    raw_forest: Metrics,
    raw_forest_before_mimicry: Metrics,
    new_address: Metrics,
    always_valid: Metrics,
}

/// An honest login, what came before it, and an attack of each kind in its place.
struct Case<'a> {
    user: usize,
    past: &'a [Sighting],
    honest: &'a Sighting,
    attacks: [Sighting; ATTACKERS.len()],
}

pub(super) fn run(mut logins: Vec<Login>, seed: u64) -> anyhow::Result<Report> {
    let too_few = || {
        format!(
            "too few successful logins; it takes several users, and dozens of logins that follow {} of the same user",
            EARLIER.start()
        )
    };
    logins.sort_by_cached_key(|Login { user, sighting }| (sighting.time, sighting.address, user.clone()));
    let count = logins.len();
    let split = logins.get((count as f64 * TRAINING_SHARE) as usize).with_context(too_few)?.sighting.time;
    let mut users = BTreeMap::<_, Vec<_>>::new();
    for Login { user, sighting } in logins {
        users.entry(user).or_default().push(sighting);
    }
    let mut users = Vec::from_iter(users.into_values());
    // Renaming the users then changes no figure.
    users.sort_by_key(|own| (own[0].time, own[0].address));
    let early = |own: &Vec<Sighting>| own.iter().take_while(|login| login.time < split).cloned().collect();
    let histories = Vec::from_iter(users.iter().map(|own| History { completed: early(own), hostile: Vec::new() }));

    let random = &mut ChaCha8Rng::seed_from_u64(seed);
    let (training, test) = (cases(&users, |time| time < split, random), cases(&users, |time| time >= split, random));
    anyhow::ensure!(!test.is_empty(), too_few());
    let mut model = |training| Model::train_against(training, &histories, random.random()).with_context(too_few);
    let (before, after) = (model(Training::Naive)?, model(Training::Mimicry)?);
    let raw = RawFields::new(&training);
    let mut raw_forest = |kinds| raw.train(&training, kinds, random.random()).with_context(too_few);
    let (raw_before, raw_after) = (raw_forest(1)?, raw_forest(ATTACKERS.len())?);

    let is_new = |case: &Case, login: &Sighting| case.past.iter().all(|then| then.address != login.address);
    let [naive, vpn, targeted] = ATTACKERS.map(|attacker| {
        let scores = |score: &dyn Fn(&Case, &Sighting) -> f64, counts: &dyn Fn(&&Case) -> bool| {
            let both = |case: &Case| (score(case, case.honest), score(case, &case.attacks[attacker as usize]));
            let (honest, attacks): (Vec<_>, Vec<_>) = test.iter().filter(counts).map(both).unzip();
            Scores::new(honest, attacks)
        };
        let ranked = |score: &dyn Fn(&Case, &Sighting) -> f64| {
            let scores = scores(score, &|_| true);
            scores.metrics(scores.threshold(10))
        };
        let product = |case: &Case, login: &Sighting| after.score(case.past, login);
        Contest {
            product: ranked(&product),
            auc_among_new_addresses: scores(&product, &|case| is_new(case, case.honest)).auc(),
            before_mimicry: ranked(&|case, login| before.score(case.past, login)),
            raw_forest: ranked(&|case, login| raw_after.score(&raw.row(case, login))),
            raw_forest_before_mimicry: ranked(&|case, login| raw_before.score(&raw.row(case, login))),
            new_address: scores(&|case, login| is_new(case, login).into(), &|_| true).metrics(0.5),
            always_valid: scores(&|_, _| 0.0, &|_| true).metrics(0.5),
        }
    });
    let (users, tested, importance) = (users.len(), test.len(), Importance::of(&after));
    Ok(Report { logins: count, users, tested_from: split, tested, naive, vpn, targeted, importance })
}

/// The cases of one side of the split. A login for which nobody can lend a new address is left out.
fn cases<'a>(users: &'a [Vec<Sighting>], side: impl Fn(Timestamp) -> bool, random: &mut impl Rng) -> Vec<Case<'a>> {
    let everyone = Vec::from_iter(users.iter().flatten().filter(|login| side(login.time)));
    let mut by_country = BTreeMap::<_, Vec<_>>::new();
    for &login in &everyone {
        by_country.entry(&login.country).or_default().push(login);
    }
    let mut cases = Vec::new();
    for (user, own) in users.iter().enumerate() {
        for (at, honest) in own.iter().enumerate().filter(|(at, login)| EARLIER.contains(at) && side(login.time)) {
            let mut lender = |pool: &[&'a Sighting]| {
                let is_strange = |other: &&Sighting| own.iter().all(|login| login.address != other.address);
                (0..64).filter_map(|_| pool.choose(random).copied()).find(is_strange)
            };
            let mut attack = |attacker| {
                let (stranger, countryman) = (lender(&everyone)?, lender(&by_country[&honest.country]));
                let mut attack = Sighting { address: countryman.unwrap_or(stranger).address, ..honest.clone() };
                if attacker == Attacker::Naive {
                    (attack.address, attack.country) = (stranger.address, stranger.country.clone());
                }
                if attacker != Attacker::Targeted {
                    attack.agent = stranger.agent.clone();
                }
                Some(attack)
            };
            if let [Some(naive), Some(vpn), Some(targeted)] = ATTACKERS.map(&mut attack) {
                cases.push(Case { user, past: &own[..at], honest, attacks: [naive, vpn, targeted] });
            }
        }
    }
    cases
}

/// The paper's input: a login's own fields, each as a number, with no look at the user's history.
struct RawFields<'a> {
    /// The countries and devices of the training logins, sorted.
    words: Vec<&'a str>,
}

impl<'a> RawFields<'a> {
    fn new(training: &[Case<'a>]) -> Self {
        let mut words = Vec::from_iter(training.iter().flat_map(|case| Self::words(case.honest)));
        words.sort_unstable();
        words.dedup();
        Self { words }
    }

    fn words(login: &Sighting) -> [&str; 2] {
        [login.country.as_deref().unwrap_or_default(), &login.agent.class]
    }

    fn row(&self, case: &Case, login: &Sighting) -> [f32; 6] {
        let [country, device] = Self::words(login).map(|word| self.words.partition_point(|&it| it < word) as f32);
        let address = match login.address {
            IpAddr::V4(address) => address.to_bits() as f32,
            IpAddr::V6(address) => (address.to_bits() >> 64) as f32,
        };
        [case.user as f32, login.minute_of_day.into(), login.weekday.into(), address, country, device]
    }

    /// Trains against the first `kinds` of the very attackers that it is tested on.
    fn train(&self, training: &[Case], kinds: usize, seed: u64) -> Option<Forest<6>> {
        let honest = training.iter().map(|case| self.row(case, case.honest));
        let attacks = training.iter().flat_map(|case| case.attacks[..kinds].iter().map(|it| self.row(case, it)));
        Forest::train(&Vec::from_iter(honest), &Vec::from_iter(attacks), seed)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { logins, users, tested, tested_from, .. } = self;
        writeln!(f, "{logins} successful logins of {users} users. {tested} from {tested_from} on are tested,")?;
        writeln!(f, "each beside one simulated attacker. A positive is a login let through as valid.")?;
        writeln!(f, "Forests challenge 10% of the honest logins; a rule challenges what it says.")?;
        writeln!(f, "At 1% and At 10% are the attackers stopped with no more honest logins than that challenged.")?;
        write!(f, "\nnaive: anyone's address, country and device\n{}", self.naive)?;
        write!(f, "\nvpn: the victim's country\n{}", self.vpn)?;
        write!(f, "\ntargeted: the victim's country and device\n{}", self.targeted)?;
        Importance::write(&self.importance, f)
    }
}

impl fmt::Display for Contest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let titles =
            ["AUC", "MCC", "At 1%", "At 10%", "Accur.", "Prec.", "Recall", "F1", "Spec.", "TP", "TN", "FP", "FN"];
        writeln!(f, "{:28}{}", "", titles.map(|title| format!("{title:>7}")).concat())?;
        for (name, it) in [
            ("hearthgate", &self.product),
            ("  before mimicry training", &self.before_mimicry),
            ("Forest on raw fields", &self.raw_forest),
            ("  before mimicry training", &self.raw_forest_before_mimicry),
            ("Challenge every new address", &self.new_address),
            ("Always valid", &self.always_valid),
        ] {
            let ours = [it.auc, it.mcc, it.stopped_at_1_percent, it.stopped_at_10_percent];
            let papers = [it.accuracy, it.precision, it.recall, it.f1, it.specificity];
            let shares = String::from_iter(ours.iter().chain(&papers).map(|share| format!("{share:>7.3}")));
            let Confusion { tp, tn, fp, fn_ } = it.confusion;
            writeln!(f, "{name:28}{shares}{tp:>7}{tn:>7}{fp:>7}{fn_:>7}")?;
        }
        writeln!(f, "hearthgate's AUC among new addresses alone: {:.3}", self.auc_among_new_addresses)
    }
}
