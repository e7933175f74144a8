//! The paper's Algorithm 2, as a baseline: a confident model grants alone, and the policy is not asked.
//!
//! It has our features, our trees and our anomaly flags. It learns the true verdict only of what reaches the chain.

use hearthgate_contracts::consortium::terms::Parameters;
use hearthgate_model::{Ending, Habits, History, Model, Registered, Sighting};
use hearthgate_types::{EntityId, Facts, Outcome, RecordIndex};
use jiff::tz::TimeZone;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::household::{DEVICES, Household};
use super::{Handled, Transactions};

/// The paper submits each prediction by itself, and yet counts a third as many transactions as requests.
/// It gets the benefit of the doubt: its predictions and its audits go in batches, as often as ours.
pub(super) fn run(household: &Household, parameters: &Parameters) -> anyhow::Result<Vec<Handled>> {
    let (mut history, mut model) = (History::new(Habits::default()), None::<Model>);
    let (mut random, mut all) = (ChaCha8Rng::seed_from_u64(household.seed), Vec::new());
    let (mut trained_on, mut submitted_in, mut audited_in) = (0, 0, 0);
    for (step, record) in household.steps.iter().zip(0..) {
        let (day, interval) =
            (step.time.as_second() / 86_400, step.time.as_second() / i64::from(parameters.checkpoint_seconds));
        if std::mem::replace(&mut trained_on, day) != day {
            model = history.examples().train().ok();
        }
        let request = step.intent.request(EntityId::user(step.subject));
        let facts = Facts::without_home(&step.time.to_zoned_datetime(TimeZone::UTC));
        let device = DEVICES.iter().find(|device| device.0 == step.intent.device.0);
        let kind = device.map(|device| device.1.to_string().into());
        let registered = Registered { kind, rated_w: device.map(|device| device.2), ..Registered::default() };
        let sighting =
            Sighting::new(&request, &facts, step.time).ok_or_else(|| anyhow::anyhow!("{request:?} is not scored"))?;
        let features = history.habits().features(&sighting, &registered);
        let unusual = !features.odd.is_empty();
        let fast = !unusual && model.as_ref().is_some_and(|model| model.confidence(&features) >= parameters.confidence);
        let audited = fast && random.random_bool(parameters.audit_share);
        let permitted = household.permits(step);
        let outcome = if permitted || (fast && !audited) { Outcome::Allow } else { Outcome::Deny };
        history.decided(&sighting, &registered, Ending { record: RecordIndex(record), outcome, hold: None });
        let checkpoints = u64::from(fast && std::mem::replace(&mut submitted_in, interval) != interval);
        let audits = u64::from(audited && std::mem::replace(&mut audited_in, interval) != interval);
        let transactions = Transactions { full_evaluations: (!fast).into(), checkpoints, audits, other: 0 };
        all.push(Handled { allowed: fast || permitted, unusual, transactions });
    }
    Ok(all)
}
