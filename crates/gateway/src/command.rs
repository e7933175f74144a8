//! Commands to devices. One is a set of intents, and passes only if all of them do.
//!
//! An allowed command has a record for each intent. Any other has records only for the
//! intents that stopped it, so an `allow` in the log is never of something that was not sent.

use std::borrow::Cow;

use hearthgate_contracts::certificates::Scope;
use hearthgate_types::{EntityId, Intent, Outcome, RecordIndex, Verdict};
use smol_str::SmolStr;

use crate::consortium::Passage;
use crate::gateway::{Attempt, Decided, Marks};
use crate::recorder::Terms;
use crate::{Credential, Delivery, Gateway, Hold, Recorded, Refusal};

/// A refused command gets records for at most this many of its intents.
const REFUSALS_RECORDED: usize = 4;

/// Something that a caller wants devices to do.
pub struct Command<'a> {
    /// Everything that it may cause.
    pub intents: &'a [Intent],
    /// Makes what must be kept to carry it out later. It is called only if the command is held.
    pub delivery: &'a (dyn Fn() -> Delivery + Sync),
    /// Whether it will be forwarded whatever the ruling. Its records say so, and it is never parked.
    pub observed: bool,
}

/// What becomes of a command.
#[derive(Debug)]
pub enum Ruling {
    /// Carry it out.
    Allowed(Recorded<Allowed>),
    /// It waits for approval.
    Held {
        /// The parked command.
        hold: Box<Hold>,
        /// False if the same command was waiting already, and has been announced.
        new: bool,
    },
    /// Do not carry it out.
    Refused(Refused),
}

/// A command that the policy allows. Whatever commands a device takes one of these, recorded.
#[derive(Debug)]
#[non_exhaustive]
pub struct Allowed {
    /// Who it is from.
    pub subject: EntityId,
    /// What it may cause. Their records follow one another, in this order.
    pub intents: Vec<Intent>,
}

/// Why a command is not carried out.
#[derive(Debug)]
pub struct Refused {
    /// Its record, unless it was only counted as part of a flood.
    pub record: Option<RecordIndex>,
    /// The first intent that stopped it.
    pub intent: Intent,
    /// The cause, in words for a person.
    pub reason: SmolStr,
}

impl Gateway {
    /// Decides and records a command.
    pub async fn command(&self, credential: &Credential, command: &Command<'_>) -> Result<Ruling, Refusal> {
        let marks = Marks { observed: command.observed, ..Marks::default() };
        loop {
            // A refusal in a flood is not recorded.
            let attempt = self.fresh_attempt(credential).await?;
            if !command.observed {
                self.check_share(&attempt)?;
            }
            let mut decided = attempt.decide_intents(command.intents)?;
            attempt.consult(&mut decided).await;
            let ruling = match worst(&decided) {
                Outcome::Allow => self.allow(&attempt, command.intents, &decided, marks).await?,
                Outcome::Hold if !command.observed => self.park(&attempt, credential, command, &mut decided).await?,
                _ => self.refuse(&attempt, command.intents, &decided, marks).await?.map(Ruling::Refused),
            };
            if let Some(ruling) = ruling {
                return Ok(ruling);
            }
        }
    }

    /// Records a refusal that an edge makes for a cause of its own, such as a retained command or forged state.
    pub async fn bar(
        &self,
        credential: &Credential,
        intent: &Intent,
        reason: &str,
        observed: bool,
    ) -> Result<Refused, Refusal> {
        let marks = Marks { observed, barred: true, hold: None };
        loop {
            let attempt = self.attempt(credential, Scope::Act).await?;
            let request = Cow::Owned(intent.request(attempt.caller.actor()?.clone()));
            let (facts, verdict) = (Cow::Borrowed(&attempt.facts), Verdict::deny(reason));
            let decided = [Decided { request, facts, verdict, assessed: None, passage: None }];
            if let Some(refused) = self.refuse(&attempt, std::slice::from_ref(intent), &decided, marks).await? {
                return Ok(refused);
            }
        }
    }

    /// An attempt to act that may end without a record, so that the recorder would not find a stale snapshot out.
    pub(crate) async fn fresh_attempt(&self, credential: &Credential) -> Result<Attempt, Refusal> {
        self.latest.fresh().await?;
        self.attempt(credential, Scope::Act).await
    }

    pub(crate) async fn allow(
        &self,
        attempt: &Attempt,
        intents: &[Intent],
        decided: &[Decided<'_>],
        marks: Marks,
    ) -> Result<Option<Ruling>, Refusal> {
        let entries =
            decided.iter().map(|it| Ok((attempt.seal_decision(it, marks)?, ()))).collect::<Result<_, Refusal>>()?;
        let Some(first) = self.record(attempt, sharing(decided), entries).await?.and_then(|all| all.into_iter().next())
        else {
            return Ok(None);
        };
        decided.iter().for_each(|_| self.metrics.decided(Outcome::Allow));
        let subject = attempt.caller.actor()?.clone();
        let allowed = first.map(|()| Allowed { subject, intents: intents.to_vec() });
        self.awaited.expect(&allowed, attempt.now);
        Ok(Some(Ruling::Allowed(allowed)))
    }

    pub(crate) async fn refuse(
        &self,
        attempt: &Attempt,
        intents: &[Intent],
        decided: &[Decided<'_>],
        marks: Marks,
    ) -> Result<Option<Refused>, Refusal> {
        let outcome = worst(decided);
        let stoppers = || intents.iter().zip(decided).filter(|(_, it)| it.verdict.outcome == outcome);
        let (intent, first) = stoppers().next().ok_or(Refusal::Unavailable)?;
        let reason = first.verdict.reason.clone().unwrap_or_default();
        let mut refused = Refused { record: None, intent: intent.clone(), reason };
        let what = || format!("{} {:.100}", intent.order.action(), intent.device);
        if marks.hold.is_some() || self.floods.admit(attempt.caller.actor()?, what, attempt.now) {
            let entries = stoppers().take(REFUSALS_RECORDED).map(|(_, it)| Ok((attempt.seal_decision(it, marks)?, ())));
            let entries = entries.collect::<Result<_, Refusal>>()?;
            let Some(records) = self.record(attempt, sharing(decided), entries).await? else { return Ok(None) };
            refused.record = records.first().map(Recorded::index);
        }
        self.metrics.decided(outcome);
        Ok(Some(refused))
    }
}

impl Attempt {
    pub(crate) fn decide_intents(&self, intents: &[Intent]) -> Result<Vec<Decided<'_>>, Refusal> {
        if intents.is_empty() {
            return Err(Refusal::Missing("the command asks for nothing".into()));
        }
        let subject = self.caller.actor()?;
        Ok(self.decide_together(intents.iter().map(|intent| Cow::Owned(intent.request(subject.clone())))))
    }
}

fn sharing(decided: &[Decided<'_>]) -> Terms {
    Terms { shared: Passage::records(decided).collect(), ..Terms::default() }
}

pub(crate) fn worst(decided: &[Decided<'_>]) -> Outcome {
    decided.iter().map(|it| it.verdict.outcome).max().unwrap_or(Outcome::Deny)
}
