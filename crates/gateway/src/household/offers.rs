//! Which devices and controls the rules give someone now. Nothing is recorded, so nothing is commanded on these answers.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use hearthgate_contracts::certificates::Scope;
use hearthgate_identity::Proof;
use hearthgate_policy::Pass;
use hearthgate_types::{DeviceKind, EntityId, Intent, Json, Order, Outcome, RecordIndex, Verdict, Watts};
use smol_str::SmolStr;

use super::{Device, Household, Roster, in_turn};
use crate::gateway::Attempt;
use crate::{AccountError, Approver, Credential, Hold, Session};

/// The devices of this many people are remembered at once.
const REMEMBERED: usize = 64;

/// A device, and what one person may do with it.
#[derive(Clone, Debug)]
pub struct Offer {
    /// The device.
    pub device: Device,
    /// Whether they may see its state.
    pub read: bool,
    /// Each control that a device of its kind has.
    pub controls: Vec<Control>,
}

/// An action, and how it would end.
#[derive(Clone, Debug)]
pub struct Control {
    /// The action, with the value that fares best of those tried.
    pub order: Order,
    /// How that would end.
    pub verdict: Verdict,
}

/// One page of someone's devices.
pub struct Offers {
    /// Those on the page.
    pub shown: Vec<Offer>,
    /// How many there are on all pages.
    pub total: usize,
    /// The rooms that hold any of theirs.
    pub rooms: BTreeSet<SmolStr>,
    /// Their passes that have not ended.
    pub passes: Vec<Pass>,
}

impl Offer {
    /// The controls that would be allowed, at once or after approval.
    pub fn open(&self) -> impl Iterator<Item = &Control> {
        self.controls.iter().filter(|control| control.verdict.outcome != Outcome::Deny)
    }

    /// Whether they have anything of it.
    pub fn is_visible(&self) -> bool {
        self.read || self.open().next().is_some()
    }
}

impl Household {
    /// A page of those of the session's own devices that `wanted` picks.
    ///
    /// Which devices are theirs is worked out once a minute and after each change, since that asks the rules about
    /// every one. Those on the page are always decided afresh.
    pub async fn offers(
        &self,
        session: &Session,
        wanted: impl Fn(&Device) -> bool,
        page: Range<usize>,
    ) -> Result<Offers, AccountError> {
        let (roster, proof, user) = (self.current_roster().await?, session.proof()?, &session.user);
        let attempt = self.gateway().attempt(&session.credential()?, Scope::Act).await?;
        let asker = Asker::new(&attempt, &roster, user);
        let (key, minute) = ((user.clone(), proof), attempt.now.as_second().div_euclid(60));
        let known = roster.visible.lock().get(&key).filter(|(then, _)| *then == minute).map(|(_, all)| all.clone());
        let work_out = || {
            let places = (0..roster.devices.len()).filter(|&at| asker.sees(&roster.devices[at])).collect::<Arc<[_]>>();
            let mut remembered = roster.visible.lock();
            if remembered.len() >= REMEMBERED {
                remembered.clear();
            }
            remembered.insert(key, (minute, places.clone()));
            places
        };
        let visible = match known {
            Some(places) => places,
            None => in_turn(&self.brief, work_out).await,
        };
        let theirs = || visible.iter().map(|&at| &roster.devices[at]);
        let picked: Vec<_> = theirs().filter(|device| wanted(device)).collect();
        let shown = picked.iter().skip(page.start).take(page.len()).map(|device| asker.offer(device));
        let mut rooms: Vec<_> = theirs().filter_map(|device| device.room.as_ref()).collect();
        rooms.dedup();
        Ok(Offers {
            shown: shown.filter(Offer::is_visible).collect(),
            total: picked.len(),
            rooms: rooms.into_iter().cloned().collect(),
            passes: asker.passes.iter().copied().cloned().collect(),
        })
    }

    /// For an owner: what a user would be offered of these devices, if they had signed in with a password.
    pub async fn offers_to(
        &self,
        session: &Session,
        user: &EntityId,
        devices: &[&Device],
    ) -> Result<Vec<Offer>, AccountError> {
        let roster = self.roster(session).await?;
        let credential = Credential::Session { subject: user.clone(), proof: Proof::Password };
        let attempt = self.gateway().attempt(&credential, Scope::Act).await?;
        let asker = Asker::new(&attempt, &roster, user);
        Ok(devices.iter().map(|device| asker.offer(device)).collect())
    }

    /// Fails unless the session has what approving this hold takes, besides the rules' leave.
    pub async fn admit_approver(&self, session: &Session, id: RecordIndex) -> Result<(), AccountError> {
        let hold = self.gateway().hold(&Approver::Caller(session.credential()?), id).await?;
        if self.needs_fresh_factor(session, &hold).await? {
            return Err(AccountError::Forbidden("Approving this takes a fresh second factor.".into()));
        }
        Ok(())
    }

    /// Whether the session may approve this hold only once it has proved a second factor again.
    /// That is so if it is their own, or if any of its devices is critical or is not registered.
    pub async fn needs_fresh_factor(&self, session: &Session, hold: &Hold) -> Result<bool, AccountError> {
        let roster = self.current_roster().await?;
        let critical = |it: &Intent| roster.device(&it.device.0).is_none_or(|device| device.criticality == "critical");
        let guarded = hold.subject == session.user || hold.intents.iter().any(critical);
        Ok(guarded && !session.has_fresh_second_factor(self.gateway().clock.now()))
    }
}

struct Asker<'a> {
    attempt: &'a Attempt,
    user: &'a EntityId,
    passes: Vec<&'a Pass>,
}

impl<'a> Asker<'a> {
    fn new(attempt: &'a Attempt, roster: &'a Roster, user: &'a EntityId) -> Self {
        let passes = roster.passes.iter().filter(|pass| pass.subject == *user && pass.until > attempt.now).collect();
        Self { attempt, user, passes }
    }

    fn sees(&self, device: &Device) -> bool {
        self.ask(device, Order::Read).verdict.allowed()
            || self.controls(device).any(|it| it.verdict.outcome != Outcome::Deny)
    }

    fn offer(&self, device: &Device) -> Offer {
        let read = self.ask(device, Order::Read).verdict.allowed();
        Offer { device: device.clone(), read, controls: self.controls(device).collect() }
    }

    /// A rule may allow only some values, so a few usual ones are tried, and the ends of a pass's range.
    fn controls(&self, device: &Device) -> impl Iterator<Item = Control> {
        controls(device.kind).iter().map(move |order| {
            let rated = device.rated_w.unwrap_or(0) as f64;
            let usual = match order {
                Order::SetLevel(_) => vec![10.0, 100.0],
                Order::SetPower(_) => vec![rated.min(4200.0), rated],
                Order::SetTemperature(_) => vec![18.0],
                _ => Vec::new(),
            };
            let limits = self.passes.iter().filter_map(|pass| pass.limits.get(order.action()));
            let values = usual.into_iter().chain(limits.flat_map(|limit| [limit.min, limit.max]));
            let mut others =
                values.filter_map(|value| Order::from_action(order.action(), Some(Json::Float(value))).ok());
            let first = self.ask(device, order.clone());
            match first.verdict.outcome {
                Outcome::Deny => others
                    .find_map(|order| Some(self.ask(device, order)).filter(|it| it.verdict.outcome != Outcome::Deny))
                    .unwrap_or(first),
                _ => first,
            }
        })
    }

    fn ask(&self, device: &Device, order: Order) -> Control {
        let intent = Intent { device: device.name.clone(), order };
        let verdict = self.attempt.preview(&intent.request(self.user.clone()), &self.attempt.facts);
        Control { order: intent.order, verdict }
    }
}

/// The everyday orders for a kind of device, each with a usual value.
pub(super) fn controls(kind: DeviceKind) -> &'static [Order] {
    use Order::{Close, Lock, Open, SetLevel, SetPower, SetTemperature, SwitchOff, SwitchOn, Unlock};
    match kind {
        DeviceKind::Light => &[SwitchOn, SwitchOff, SetLevel(50)],
        DeviceKind::Plug | DeviceKind::Other => &[SwitchOn, SwitchOff],
        DeviceKind::Lock => &[Lock, Unlock],
        DeviceKind::Cover => &[Open, Close, SetLevel(50)],
        DeviceKind::Hvac => &[SwitchOn, SwitchOff, SetTemperature(21.0), SetPower(Watts(0))],
        DeviceKind::Charger => &[SwitchOn, SwitchOff, SetPower(Watts(0))],
        DeviceKind::Battery => &[SetPower(Watts(0))],
        DeviceKind::Meter | DeviceKind::Inverter | DeviceKind::Controller | DeviceKind::Sensor => &[],
    }
}
