//! An operator's order to many homes, and what became of it in each.
//!
//! Each device gets a [`Task`] in its home's part of the state. A proof of that one key is the evidence:
//! it holds the order, the verdict, what the home did and the power that it measured, and names no other home.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use hearthgate_types::{Bytes, DeviceId, Intent, Json, Order, Watts};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::decisions::{Ask, Judgement};
use super::signers::Signer;
use super::work::Work;
use super::{check_name, homes, refuse};
use crate::state::{decode, list, read};
use crate::{Rejection, State, StateError};

/// An order names at most this many devices.
pub const TARGETS: usize = 5000;
/// The ledger keeps a member's orders this long, unless that would be more orders or tasks than these.
const KEPT: SignedDuration = SignedDuration::from_hours(30 * 24);
const KEPT_ORDERS: usize = 1000;
const KEPT_TASKS: usize = 50_000;
/// A gateway's replica holds its tasks, so no member may have more than these in one home.
const KEPT_IN_HOME: usize = 1000;
/// An order waits to be carried out, and a limit then lasts, at most this long.
const LONGEST: SignedDuration = SignedDuration::from_hours(7 * 24);
const REASON_BYTES: usize = 300;

/// An order's name, which its member can use once.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OrderId {
    /// The member.
    pub member: SmolStr,
    /// The name.
    pub name: SmolStr,
}

/// A device in a home.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Target(pub SmolStr, pub DeviceId);

/// An order as an operator sends it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewOrder {
    /// Its name. Sending the same name again does nothing.
    pub name: SmolStr,
    /// What each device is to do.
    pub order: Order,
    /// With this, a `setPower` is a limit that holds until then.
    pub until: Option<Timestamp>,
    /// No home starts on it after this.
    pub expires: Timestamp,
    /// The devices.
    pub targets: BTreeSet<Target>,
}

/// An order as the ledger took it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sent {
    /// Its name.
    pub id: OrderId,
    /// The member or user who signed it.
    pub by: SmolStr,
    /// The hash of the signed transaction.
    pub hash: Bytes<32>,
    /// What each device is to do.
    pub order: Order,
    /// With this, a `setPower` is a limit that holds until then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
    /// When it became final.
    pub time: Timestamp,
    /// No home starts on it after this.
    pub expires: Timestamp,
}

/// Whom an order went to.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Addressees {
    /// The devices that have a task.
    pub tasks: Vec<Target>,
    /// Those that no home shares.
    pub unknown: Vec<Target>,
}

/// One device's part of an order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Task {
    /// The order.
    pub sent: Sent,
    /// The home and the device.
    pub target: Target,
    /// The shared policy's verdict and its time, once the home's own policy has allowed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verdict: Option<(Judgement, Timestamp)>,
    /// What the gateway said that it did, and when it said so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<(Conduct, Timestamp)>,
    /// The device's power as the gateway measured it afterwards, and when it said so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub measured: Option<(Watts, Timestamp)>,
    /// When the gateway said that the household had lifted the limit early.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lifted: Option<Timestamp>,
}

/// What a home did with an order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Conduct {
    /// It was carried out.
    CarriedOut,
    /// A policy or a person refused it, for this reason.
    Refused(String),
    /// It did not reach the device, for this reason.
    Failed(String),
}

/// A gateway's news of a task. Each part counts the first time that it is given.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Report {
    /// The order.
    pub order: OrderId,
    /// The device.
    pub device: DeviceId,
    /// What the home did.
    pub conduct: Conduct,
    /// The device's power afterwards.
    pub measured: Option<Watts>,
    /// Whether the household has lifted the limit.
    pub lifted: bool,
}

/// Where a member's orders are kept. This prefix is enough for [`sent`].
pub fn sent_prefix(member: &str) -> String {
    format!("order/{member}/sent/")
}

/// Where an order's addressees are kept.
pub fn addressees_key(id: &OrderId) -> String {
    format!("order/{}/to/{}/", id.member, id.name)
}

/// Where a home's tasks of one order are kept.
pub fn tasks_prefix(home: &str, id: &OrderId) -> String {
    format!("home/{home}/order/{id}/")
}

/// A member's orders, oldest first, each with how many devices it named.
pub fn sent(state: &dyn State, member: &str) -> Result<Vec<(Sent, usize)>, StateError> {
    let mut all: Vec<(Sent, usize)> = list(state, &sent_prefix(member))?.into_iter().map(|(_, it)| it).collect();
    all.sort_by_key(|(sent, _)| sent.time);
    Ok(all)
}

/// Whom an order went to.
pub fn addressees(state: &dyn State, id: &OrderId) -> Result<Option<Addressees>, StateError> {
    read(state, &addressees_key(id))
}

/// Every task under a prefix of `home/`, such as one home's or all that a proof holds.
pub fn tasks(state: &dyn State, prefix: &str) -> Result<Vec<Task>, StateError> {
    let rows = state.scan(prefix)?.into_iter();
    let tasks = rows.filter(|(key, _)| key.starts_with("home/") && key.split('/').nth(2) == Some("order"));
    tasks.map(|(key, bytes)| decode(&key, &bytes)).collect()
}

impl Conduct {
    /// Why an order failed, if its gateway was stopped or refused to go on in the middle of it.
    pub const INTERRUPTED: &str = "the gateway was interrupted, and may not have commanded the device";
    /// Why an order failed, if it was allowed.
    pub const UNDELIVERED: &str = "the device's back end did not take the command";
}

impl Task {
    /// What it asks of the device.
    pub fn intent(&self) -> Intent {
        Intent { device: self.target.1.clone(), order: self.sent.order.clone() }
    }

    /// How it stands at a time, in words.
    pub fn status(&self, now: Timestamp) -> String {
        match &self.result {
            Some((conduct, _)) if self.lifted.is_some() => format!("{conduct}, then lifted by the household"),
            Some((conduct, _)) => conduct.to_string(),
            None if now >= self.sent.expires => "not reached".into(),
            None => "not reached yet".into(),
        }
    }

    fn key(&self) -> String {
        task_key(&self.sent.id, &self.target)
    }
}

pub(super) fn send(work: &mut Work<'_>, signer: &Signer, new: &NewOrder) -> Result<String, Rejection> {
    let NewOrder { name, order, until, expires, targets } = new;
    check(new, work.time)?;
    let id = OrderId { member: signer.member.clone(), name: name.clone() };
    if work.get(&addressees_key(&id))?.is_some() {
        return Err(refuse(name, "an order of this name has been sent already"));
    }
    make_room(work, &id.member, targets)?;
    let (by, hash, time) = (signer.name.clone(), Bytes(work.id), work.time);
    let sent = Sent { id, by, hash, order: order.clone(), until: *until, time, expires: *expires };
    let mut to = Addressees::default();
    for target in targets {
        if check_name(&target.0).is_err() || homes::device(work, &target.0, &target.1)?.is_none() {
            to.unknown.push(target.clone());
            continue;
        }
        let (verdict, result, measured, lifted) = Default::default();
        let task = Task { sent: sent.clone(), target: target.clone(), verdict, result, measured, lifted };
        work.put(task.key(), &task)?;
        to.tasks.push(target.clone());
    }
    if let ([], [Target(home, device), ..]) = (&to.tasks[..], &to.unknown[..]) {
        return Err(refuse(name, format_args!("no home shares {home}/{device}, or any other of its devices")));
    }
    work.put(addressees_key(&sent.id), &to)?;
    work.put(format!("{}{name}", sent_prefix(&sent.id.member)), &(&sent, targets.len()))?;
    Ok(format!("send the order {name} to {} of {} devices", to.tasks.len(), targets.len()))
}

/// The task that a request claims to carry out, if it is that task's and may still run.
pub(super) fn open_task(work: &Work<'_>, home: &str, id: &OrderId, ask: &Ask) -> Result<Task, Rejection> {
    let task = require(work, home, id, &ask.device)?;
    let (sent, values) = (&task.sent, task.sent.order.context());
    let same = |(name, value): (&SmolStr, &Json)| values.get(name) == Some(value);
    if ask.by.as_ref() != Some(&sent.by) || ask.action != sent.order.action() || !ask.context.iter().all(same) {
        return Err(refuse(id, "the request is not what was ordered"));
    }
    if work.time >= sent.expires || task.result.is_some() {
        return Err(refuse(id, "the order has expired, or has run"));
    }
    Ok(task)
}

pub(super) fn note_verdict(work: &mut Work<'_>, task: Task, judgement: &Judgement) -> Result<(), StateError> {
    work.put(task.key(), &Task { verdict: Some((judgement.clone(), work.time)), ..task })
}

pub(super) fn report(work: &mut Work<'_>, home: &str, report: &Report) -> Result<String, Rejection> {
    let (mut task, time) = (require(work, home, &report.order, &report.device)?, work.time);
    match &report.conduct {
        Conduct::CarriedOut if task.verdict.as_ref().is_none_or(|(verdict, _)| verdict.refusal.is_some()) => {
            return Err(refuse(&report.order, "the shared policy has not allowed it"));
        }
        Conduct::Refused(reason) | Conduct::Failed(reason) if reason.chars().count() > REASON_BYTES => {
            return Err(refuse(&report.order, format_args!("a reason takes at most {REASON_BYTES} characters")));
        }
        _ => {}
    }
    task.result.get_or_insert_with(|| (report.conduct.clone(), time));
    task.measured = task.measured.or(report.measured.map(|watts| (watts, time)));
    task.lifted = task.lifted.or(report.lifted.then_some(time));
    work.put(task.key(), &task)?;
    Ok(String::new())
}

fn check(new: &NewOrder, now: Timestamp) -> Result<(), Rejection> {
    check_name(&new.name)?;
    let fault = |cause: &str| Err(refuse(&new.name, cause));
    let within = |time: Timestamp| time > now && time.duration_since(now) <= LONGEST;
    let value = new.order.context().into_values().next();
    match (&new.order, new.until) {
        _ if new.targets.is_empty() || new.targets.len() > TARGETS => fault("an order takes 1 to 5000 devices"),
        _ if new.targets.iter().any(|Target(home, device)| home.len() > 64 || device.0.len() > 200) => {
            fault("a home's name takes at most 64 bytes, and a device's 200")
        }
        _ if !within(new.expires) => fault("it must expire in the next seven days"),
        (Order::Read | Order::Administer | Order::SetColor, _) => fault("this action cannot be ordered"),
        (Order::SetPower(watts), Some(until)) if watts.0 < 0 || until < new.expires || !within(until) => {
            fault("a limit is not negative, and ends in the next seven days but not before the order expires")
        }
        (Order::SetPower(_), Some(_)) | (_, None) => {
            Order::from_action(new.order.action(), value).map(drop).or_else(|cause| fault(&cause))
        }
        (_, Some(_)) => fault("only setPower can hold for a time"),
    }
}

/// Drops a member's oldest orders that are over.
fn make_room(work: &mut Work<'_>, member: &str, targets: &BTreeSet<Target>) -> Result<(), Rejection> {
    let (all, mut in_homes) = (sent(work, member)?, BTreeMap::new());
    for Target(home, _) in targets {
        if !in_homes.contains_key(home) {
            in_homes.insert(home, work.scan(&format!("home/{home}/order/{member}/"))?.len());
        }
        in_homes.entry(home).and_modify(|tasks| *tasks += 1);
    }
    let (mut orders, mut tasks) = (all.len() + 1, all.iter().map(|(_, tasks)| tasks).sum::<usize>() + targets.len());
    let crowded = |orders, tasks, in_homes: &BTreeMap<_, usize>| {
        orders > KEPT_ORDERS || tasks > KEPT_TASKS || in_homes.values().any(|&tasks| tasks > KEPT_IN_HOME)
    };
    let now = work.time;
    for (old, count) in all.iter().filter(|(old, _)| old.until.unwrap_or(old.expires) <= now) {
        if !crowded(orders, tasks, &in_homes) && now.duration_since(old.time) < KEPT {
            break;
        }
        for target in addressees(work, &old.id)?.unwrap_or_default().tasks {
            in_homes.get_mut(&target.0).into_iter().for_each(|tasks| *tasks -= 1);
            work.remove(task_key(&old.id, &target));
        }
        work.remove(addressees_key(&old.id));
        work.remove(format!("{}{}", sent_prefix(member), old.id.name));
        (orders, tasks) = (orders - 1, tasks - count);
    }
    if crowded(orders, tasks, &in_homes) {
        let most = format_args!("{KEPT_ORDERS} orders to {KEPT_TASKS} devices, {KEPT_IN_HOME} of them in one home");
        return Err(refuse(member, format_args!("a member has at most {most}, running at once")));
    }
    Ok(())
}

fn require(state: &dyn State, home: &str, id: &OrderId, device: &DeviceId) -> Result<Task, Rejection> {
    let task = read::<Task>(state, &task_key(id, &Target(home.into(), device.clone())))?;
    task.filter(|task| task.sent.id == *id).ok_or_else(|| refuse(id, "this device has no such order"))
}

fn task_key(id: &OrderId, Target(home, device): &Target) -> String {
    format!("{}{device}", tasks_prefix(home, id))
}

impl fmt::Display for OrderId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.member, self.name)
    }
}

impl fmt::Display for Conduct {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CarriedOut => write!(f, "carried out"),
            Self::Refused(reason) => write!(f, "refused: {reason}"),
            Self::Failed(reason) => write!(f, "failed: {reason}"),
        }
    }
}
