//! The forest of one home, trained on its own sign-ins.

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::attackers::Crowd;
use crate::features::{Comparison, FEATURES};
use crate::history::latest;
use crate::{Forest, History, Sighting, Training};

/// A sign-in is an example once its user has this many before it.
pub(crate) const EARLIER: usize = 4;
const FEWEST_EXAMPLES: usize = 20;
/// More are sampled down, which bounds the time and memory of training.
const MOST_EXAMPLES: usize = 8000;
/// The share of honest sign-ins from known browsers that may score above the threshold.
const CHALLENGED: f64 = 0.02;
/// Whatever has been learnt, what looks more like an attack than not is over the threshold.
const HIGHEST_THRESHOLD: f64 = 0.5;

/// Scores a sign-in against its user's history.
#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    pub(crate) forest: Forest<{ FEATURES.len() }>,
    pub(crate) threshold: f64,
}

impl Model {
    /// Learns from every user's history. There is no model while they hold too little.
    pub fn train(histories: &[History], seed: u64) -> Option<Self> {
        Self::train_against(Training::Mimicry, histories, seed)
    }

    /// Like [`Model::train`], with a choice of attackers.
    pub fn train_against(training: Training, histories: &[History], seed: u64) -> Option<Self> {
        let random = &mut ChaCha8Rng::seed_from_u64(seed);
        let (mut completed, mut hostile) = (Vec::new(), Vec::new());
        for history in histories {
            let own = latest(&history.completed);
            completed.extend((EARLIER..own.len()).map(|at| (&own[..at], &own[at])));
            let before = |attack: &Sighting| &own[..own.iter().take_while(|then| then.time < attack.time).count()];
            hostile.extend(latest(&history.hostile).iter().map(|attack| (before(attack), attack)));
        }
        hostile.retain(|(past, _)| past.len() >= EARLIER);
        if completed.len() < FEWEST_EXAMPLES {
            return None;
        }
        let completed = Vec::from_iter(completed.choose_multiple(random, MOST_EXAMPLES).copied());
        let crowd = Crowd::new(completed.iter().map(|(_, sighting)| *sighting).collect());
        let (mut honest, mut known_browser, mut attacks) = (Vec::new(), Vec::new(), Vec::new());
        for &(past, sighting) in &completed {
            let comparison = Comparison::new(past, sighting);
            honest.push(comparison.row());
            known_browser.push(comparison.browser > 0);
            for &attacker in training.attackers() {
                attacks.push(Comparison::new(past, &crowd.attack(attacker, past, sighting, random)).row());
            }
        }
        // Classes weigh the same, so a flood of one kind of attack would otherwise crowd out all other kinds.
        let confirmed = hostile.choose_multiple(random, attacks.len() / 10);
        attacks.extend(confirmed.map(|(past, attack)| Comparison::new(past, attack).row()));

        let forest = Forest::train(&honest, &attacks, random.random())?;
        // A new browser is challenged whatever it scores, so it has no say in the threshold.
        let scores = forest.held_out().iter().zip(known_browser).filter_map(|(score, known)| known.then_some(*score));
        let mut scores = Vec::from_iter(scores);
        scores.sort_unstable_by(|one, other| other.total_cmp(one));
        let threshold = scores.get((scores.len() as f64 * CHALLENGED) as usize).copied().unwrap_or(0.0);
        Some(Self { forest, threshold: threshold.min(HIGHEST_THRESHOLD) })
    }

    /// From 0, like this user's own sign-ins, to 1, like an attacker's. It is a rank, not a probability.
    pub fn score(&self, earlier: &[Sighting], sighting: &Sighting) -> f64 {
        self.forest.score(&Comparison::new(earlier, sighting).row())
    }

    /// What the forest goes by, weightiest first. The shares add up to 1.
    pub fn importance(&self) -> Vec<(&'static str, f64)> {
        let mut shares = Vec::from_iter(FEATURES.iter().map(|(name, _)| *name).zip(self.forest.importance()));
        shares.sort_by(|one, other| other.1.total_cmp(&one.1));
        shares
    }
}
