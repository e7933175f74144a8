//! Commands that a `@hold` rule parks until a person approves them.
//!
//! A hold is on disk, so it survives a restart. The transaction that records its end also removes it,
//! so it runs at most once: a crash after that leaves it approved and never carried out.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use hearthgate_contracts::certificates::Scope;
use hearthgate_dialects::COMMAND_BYTES;
use hearthgate_log::{Body, Event, Report};
use hearthgate_store::{Reader, StoreError};
use hearthgate_types::{EntityId, Intent, Object, Outcome, RecordIndex, Request, Verdict};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::command::worst;
use crate::gateway::{Attempt, Decided, Marks, seal};
use crate::recorder::{Terms, Unrecorded};
use crate::{Clock, Command, Credential, Gateway, Recorded, Refusal, Ruling};

/// One subject may have this many commands waiting,
const EACH: usize = 10;
/// and a home this many.
const IN_ALL: usize = 200;

/// A command that waits for approval.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hold {
    /// The record that held it.
    #[serde(skip)]
    pub id: RecordIndex,
    /// Who gave it.
    pub subject: EntityId,
    /// Everything that it may cause.
    pub intents: Vec<Intent>,
    /// Why it was held.
    pub reason: SmolStr,
    /// What the model found odd about it. This tells of the sender's habits, so it is for approvers.
    pub odd: Vec<SmolStr>,
    /// When it lapses.
    pub expires: Timestamp,
    /// How to carry it out. This may hold a PIN: never show or log it.
    pub delivery: Delivery,
    credential: Credential,
}

/// How to carry out a held command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Delivery {
    /// Give this order through the device's back end.
    Order(Intent),
    /// Publish this message, which a client sent to the guard.
    Message {
        /// Its topic.
        topic: String,
        /// Its payload.
        payload: Vec<u8>,
    },
}

/// Who approves or rejects a hold.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Approver {
    /// A caller. It needs the action `approve` on each device, and cannot approve its own command
    /// unless that was only unusual and it is a session with a second factor.
    Caller(Credential),
    /// Someone who can read the home's folder, and so could change any rule.
    Operator(SmolStr),
}

impl Hold {
    /// Every hold, oldest first. Some may have lapsed.
    pub fn all(reader: &Reader) -> Result<Vec<Self>, StoreError> {
        let parse = |(id, text): (RecordIndex, String)| match serde_json::from_str(&text) {
            Ok(hold) => Ok(Self { id, ..hold }),
            Err(_) => Err(StoreError::Damaged(format!("the command held by record {id} is unreadable"))),
        };
        reader.parked()?.into_iter().map(parse).collect()
    }

    /// What it asks for, in a few words.
    pub fn summary(&self) -> String {
        let shown: Vec<_> = self.intents.iter().take(8).map(Intent::to_string).collect();
        let more = if self.intents.len() > 8 { format!(" and {} more", self.intents.len() - 8) } else { String::new() };
        shown.join(", ") + &more
    }

    /// Its reason and what was odd, for whoever is asked to approve it.
    pub fn grounds(&self) -> String {
        if self.odd.is_empty() { self.reason.to_string() } else { format!("{} ({})", self.reason, self.odd.join("; ")) }
    }

    /// What anyone who may see it is told. It has no payload, so no PIN.
    pub fn public(&self) -> serde_json::Value {
        let Self { id, subject, reason, expires, .. } = self;
        let intents = self.intents.iter().map(|intent| {
            serde_json::json!({ "device": intent.device, "action": intent.order.action(), "context": intent.order.context() })
        });
        serde_json::json!({ "hold": id, "subject": subject, "intents": intents.collect::<Vec<_>>(), "reason": reason, "expires": expires })
    }

    /// Whether the rules would let its sender give it in this attempt, if no model had a say.
    /// Then their own approval gains them nothing that a rule keeps for a second person.
    fn is_only_odd(&self, attempt: &Attempt) -> bool {
        let allowed = |intent: &Intent| attempt.foresee(&intent.request(self.subject.clone()), &attempt.facts);
        !self.odd.is_empty() && self.intents.iter().all(allowed)
    }

    fn devices(&self) -> BTreeSet<EntityId> {
        self.intents.iter().map(|intent| intent.device.entity()).collect()
    }

    fn approvals(&self, approver: &EntityId) -> impl Iterator<Item = Request> {
        self.devices().into_iter().map(|device| Request::new(approver.clone(), "approve", device, Object::new()))
    }

    pub(crate) fn report(&self, event: Event, detail: String, by: Option<EntityId>) -> Body<'static> {
        let about = [self.subject.clone()].into_iter().chain(by).chain(self.devices().into_iter().take(32)).collect();
        Body::Report(Report { record: self.id, event, detail, about })
    }
}

impl Gateway {
    /// The holds that still wait.
    pub async fn holds(&self) -> Result<Vec<Hold>, Refusal> {
        let now = self.clock.now();
        Ok(self.all_holds().await?.into_iter().filter(|hold| self.waits(hold, now)).collect())
    }

    /// The waiting holds that a caller gave or may approve.
    pub async fn holds_for(&self, credential: &Credential) -> Result<Vec<Hold>, Refusal> {
        let attempt = self.fresh_attempt(credential).await?;
        let (subject, mut holds) = (attempt.caller.actor()?, self.holds().await?);
        holds.retain(|hold| {
            hold.subject == *subject || hold.approvals(subject).all(|it| attempt.foresee(&it, &attempt.facts))
        });
        Ok(holds)
    }

    /// Whether a caller could approve a hold of their own, once they have proved a second factor.
    pub async fn may_approve_own(&self, credential: &Credential, hold: &Hold) -> Result<bool, Refusal> {
        let attempt = self.fresh_attempt(credential).await?;
        let entitled = hold.approvals(&hold.subject).all(|it| attempt.foresee(&it, &attempt.facts));
        Ok(*attempt.caller.actor()? == hold.subject && entitled && hold.is_only_odd(&attempt))
    }

    /// A hold that still waits, if the approver may see it.
    pub async fn hold(&self, approver: &Approver, id: RecordIndex) -> Result<Hold, Refusal> {
        let holds = match approver {
            Approver::Caller(credential) => self.holds_for(credential).await?,
            Approver::Operator(_) => self.holds().await?,
        };
        holds.into_iter().find(|hold| hold.id == id).ok_or_else(|| Unrecorded::Gone.into())
    }

    /// Ends a hold and decides its command again, with fresh facts and `context.auth.approved` true.
    pub async fn approve(&self, approver: &Approver, hold: &Hold) -> Result<Ruling, Refusal> {
        if !self.waits(hold, self.clock.now()) {
            return Err(Unrecorded::Gone.into());
        }
        let (name, by) = self.entitle(approver, hold, false).await?;
        let ended = |event, detail| self.end(hold, hold.report(event, detail, by.clone()));
        if let Err(Refusal::Unknown(_)) = self.fresh_attempt(&hold.credential).await {
            ended(Event::Rejected, "because its sender's token is revoked or expired".into()).await?;
            return Err(Refusal::Missing("the token that gave this command is revoked or expired".into()));
        }
        ended(Event::Approved, format!("by {name}")).await?;
        let marks = Marks { hold: Some(hold.id), ..Marks::default() };
        loop {
            let mut attempt = self.attempt(&hold.credential, Scope::Act).await?;
            Arc::make_mut(&mut attempt.facts.auth).insert("approved".into(), true.into());
            let mut decided = attempt.decide_intents(&hold.intents)?;
            // A rule that holds even an approved command must not park it again.
            decided
                .iter_mut()
                .filter(|it| it.verdict.outcome == Outcome::Hold)
                .for_each(|it| it.verdict.outcome = Outcome::Deny);
            attempt.consult(&mut decided).await;
            let ruling = match worst(&decided) {
                Outcome::Allow => self.allow(&attempt, &hold.intents, &decided, marks).await?,
                _ => self.refuse(&attempt, &hold.intents, &decided, marks).await?.map(Ruling::Refused),
            };
            if let Some(ruling) = ruling {
                return Ok(ruling);
            }
        }
    }

    /// Ends a hold without its command. Its sender may do so too.
    pub async fn reject(&self, approver: &Approver, hold: &Hold) -> Result<RecordIndex, Refusal> {
        let (name, by) = self.entitle(approver, hold, true).await?;
        self.end(hold, hold.report(Event::Rejected, format!("by {name}"), by)).await
    }

    /// Ends the holds that have lapsed, and gives them.
    pub async fn expire_holds(&self) -> Result<Vec<Hold>, Refusal> {
        let (now, mut ended) = (self.clock.now(), Vec::new());
        for hold in self.all_holds().await?.into_iter().filter(|hold| !self.waits(hold, now)) {
            match self.end(&hold, hold.report(Event::Expired, String::new(), None)).await {
                Ok(_) => ended.push(hold),
                Err(Refusal::Missing(_)) => {}
                Err(refusal) => return Err(refusal),
            }
        }
        Ok(ended)
    }

    pub(crate) async fn park(
        &self,
        attempt: &Attempt,
        credential: &Credential,
        command: &Command<'_>,
        decided: &mut [Decided<'_>],
    ) -> Result<Option<Ruling>, Refusal> {
        let _one_at_a_time = self.parking.lock().await;
        let (subject, delivery) = (attempt.caller.actor()?, (command.delivery)());
        let (credential, waiting) = (credential.lasting(), self.holds().await?);
        let own: Vec<_> = waiting.iter().filter(|hold| hold.subject == *subject).collect();
        if let Some(&same) = own.iter().find(|hold| hold.delivery == delivery && hold.credential == credential) {
            return Ok(Some(Ruling::Held { hold: Box::new(same.clone()), new: false }));
        }
        let first = decided.iter_mut().find(|it| it.verdict.outcome == Outcome::Hold).ok_or(Refusal::Unavailable)?;
        let too_large = matches!(&delivery, Delivery::Message { payload, .. } if payload.len() > COMMAND_BYTES);
        if too_large || own.len() >= EACH || waiting.len() >= IN_ALL || !self.floods.admit_hold(subject, attempt.now) {
            first.verdict = Verdict::deny(match too_large {
                true => "the message is too large to wait for approval",
                false => "too many commands have asked for approval",
            });
            let marks = Marks { barred: true, ..Marks::default() };
            return Ok(self.refuse(attempt, command.intents, decided, marks).await?.map(Ruling::Refused));
        }
        let hold = Hold {
            id: RecordIndex::default(),
            subject: subject.clone(),
            intents: command.intents.to_vec(),
            reason: first.verdict.reason.clone().unwrap_or_default(),
            odd: first.assessed.iter().flat_map(|it| it.scored.odd.clone()).collect(),
            expires: attempt.now.checked_add(self.hold_time()).unwrap_or(Timestamp::MAX),
            delivery,
            credential,
        };
        let terms =
            Terms { park: Some(serde_json::to_string(&hold).map_err(|_| Refusal::Unavailable)?), ..Terms::default() };
        let recorded = self.record(attempt, terms, vec![(attempt.seal_decision(first, Marks::default())?, ())]).await?;
        let Some(id) = recorded.and_then(|all| all.first().map(Recorded::index)) else { return Ok(None) };
        self.metrics.decided(Outcome::Hold);
        Ok(Some(Ruling::Held { hold: Box::new(Hold { id, ..hold }), new: true }))
    }

    fn hold_time(&self) -> SignedDuration {
        SignedDuration::from_secs(self.settings.holds.expire_seconds.into())
    }

    /// More time left than a hold is given shows a clock gone back, which must not lengthen it.
    fn waits(&self, hold: &Hold, now: Timestamp) -> bool {
        now < hold.expires && now.duration_until(hold.expires) <= self.hold_time() + Clock::SLACK
    }

    /// Decides and records whether the approver may end this hold, and says who they are.
    async fn entitle(
        &self,
        approver: &Approver,
        hold: &Hold,
        own_too: bool,
    ) -> Result<(String, Option<EntityId>), Refusal> {
        let credential = match approver {
            Approver::Operator(account) => return Ok((account.to_string(), None)),
            Approver::Caller(credential) => credential,
        };
        loop {
            let attempt = self.fresh_attempt(credential).await?;
            let subject = attempt.caller.actor()?;
            let entitled = Ok((subject.to_string(), Some(subject.clone())));
            if *subject == hold.subject && own_too {
                return entitled;
            }
            let strong = matches!(credential, Credential::Session { proof, .. } if proof.is_strong());
            if *subject == hold.subject && !(strong && hold.is_only_odd(&attempt)) {
                let cause =
                    "you may approve your own command only if it was held for being unusual, and with a second factor";
                return Err(Refusal::Forbidden(cause.into()));
            }
            let decided = attempt.decide_together(hold.approvals(subject).map(Cow::Owned));
            let marks = Marks { hold: Some(hold.id), ..Marks::default() };
            let entries =
                decided.iter().map(|it| Ok((attempt.seal_decision(it, marks)?, ()))).collect::<Result<_, Refusal>>()?;
            if self.record(&attempt, Terms::default(), entries).await?.is_some() {
                let refused = || Refusal::Forbidden(format!("{subject} may not approve this command"));
                return if worst(&decided) == Outcome::Allow { entitled } else { Err(refused()) };
            }
        }
    }

    async fn end(&self, hold: &Hold, report: Body<'static>) -> Result<RecordIndex, Refusal> {
        let terms = Terms { release: Some(hold.id), ..Terms::default() };
        let recorded = self.recorder.record(terms, vec![(seal(report, self.clock.now())?, ())]).await?;
        recorded.first().map(Recorded::index).ok_or(Refusal::Unavailable)
    }

    async fn all_holds(&self) -> Result<Vec<Hold>, Refusal> {
        let home = self.home.clone();
        Ok(tokio::task::spawn_blocking(move || Hold::all(home.lock().reader()))
            .await
            .map_err(|_| Refusal::Unavailable)??)
    }
}
