//! What owners do about other people's sign-ins. It takes two factors, and the action `administer` on the gateway.

use hearthgate_contracts::certificates::Scope;
use hearthgate_identity::{Stage, Step};
use hearthgate_log::AccountEvent;
use hearthgate_risk::Model;
use hearthgate_types::{EntityId, Object};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::desk::{self, Desk, Question};
use super::{AccountError, Accounts, Profile, Session, SessionId};
use crate::Home;

/// The same histories give the same forest, in the gateway and on the command line.
pub(super) const SEED: u64 = 1;
const NOTICES: &str = "notice/";
const NOTICES_EACH: usize = 10;
const NOTICE_TIME: SignedDuration = SignedDuration::from_hours(7 * 24);

/// Word of an unusual sign-in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Notice {
    /// Whose password or passkey was used.
    pub user: EntityId,
    /// When.
    pub time: Timestamp,
    /// The browser and its address.
    pub from: String,
    /// What was unusual, in plain words.
    pub reasons: Vec<String>,
    /// What became of it then.
    pub stage: Stage,
}

/// What an owner sees.
pub struct Overview {
    /// Every account, with its sessions.
    pub profiles: Vec<Profile>,
    /// Every live session, also of guests who have only a pass.
    pub sessions: Vec<Session>,
    /// The last week's unusual sign-ins, newest first.
    pub notices: Vec<Notice>,
    /// How much each feature counts in the forest, if there is one yet.
    pub importance: Vec<(&'static str, f64)>,
}

impl Notice {
    /// What became of it, in words.
    pub fn result(&self) -> &'static str {
        match self.stage {
            Stage::AwaitingFactor => "It was asked for a second factor.",
            Stage::AwaitingApproval | Stage::Approved => "It was made to wait for an owner's approval.",
            Stage::SignedIn(_) => "It used a passkey, and was let in.",
        }
    }
}

impl std::fmt::Display for Notice {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "An unusual sign-in as {}, from {}. {}. {}",
            self.user.id,
            self.from,
            self.reasons.join(". "),
            self.result()
        )
    }
}

impl Accounts {
    /// Whether the rules let this session administer, given two factors. Nothing is recorded.
    pub async fn is_administrator(&self, session: &Session) -> Result<bool, AccountError> {
        let question = administer(session)?;
        self.gateway.snapshot().await?;
        let attempt = self.gateway.attempt(&question.credential(), Scope::Act).await?;
        Ok(attempt.foresee(&question.request(), &attempt.facts))
    }

    /// Fails unless this session may see what owners see.
    pub async fn admit_administrator(&self, session: &Session) -> Result<(), AccountError> {
        match (self.is_administrator(session).await?, session.proof()?.is_strong()) {
            (true, true) => Ok(()),
            (true, false) => Err(AccountError::Unconfirmed),
            (false, _) => Err(not_an_owner()),
        }
    }

    /// What an owner sees.
    pub async fn overview(&self, session: &Session) -> Result<Overview, AccountError> {
        self.admit_administrator(session).await?;
        self.reading(|home| {
            let importance = self.model.load().as_ref().map(|model| model.importance()).unwrap_or_default();
            Ok(Overview {
                profiles: home.profiles()?,
                sessions: home.sessions()?,
                notices: home.notices()?,
                importance,
            })
        })
        .await
    }

    /// The sign-ins that wait for an owner's approval.
    pub async fn waiting_sign_ins(&self, session: &Session) -> Result<Vec<Session>, AccountError> {
        self.admit_administrator(session).await?;
        let all = self.reading(Home::sessions).await?;
        Ok(all.into_iter().filter(|session| session.stage == Stage::AwaitingApproval).collect())
    }

    /// Lets in a sign-in that waits for approval.
    pub async fn approve(&self, session: &Session, waiting: &SessionId) -> Result<(), AccountError> {
        self.administer(session, |desk, by| desk.approve(waiting, by)).await
    }

    /// Ends anyone's session. `hostile` is the word that it was not its user's doing.
    pub async fn end_session(&self, session: &Session, other: &SessionId, hostile: bool) -> Result<(), AccountError> {
        let end =
            |desk: &mut Desk<'_, '_>, by: &str| desk.revoke(&desk.session(other).map_err(|_| gone())?, hostile, by);
        self.administer(session, end).await.inspect(|()| self.history_changed(hostile))
    }

    /// Gives the secret of a link with which a registered user makes their account.
    pub async fn invite(&self, session: &Session, user: &EntityId) -> Result<String, AccountError> {
        self.administer(session, |desk, by| desk.invite_user(user, by)).await
    }

    /// Records that the session administers, and gives the name for the maker of its changes.
    pub(crate) async fn record_administration(&self, session: &Session) -> Result<String, AccountError> {
        self.administer(session, |_, by| Ok(by.into())).await
    }

    pub(super) fn tell_owners(&self, desk: &mut Desk<'_, '_>, session: &Session) -> Result<(), AccountError> {
        let Session { user, sighting, reasons, stage, .. } = session.clone();
        let notice = Notice {
            user,
            time: desk.now,
            from: format!("{} at {}", sighting.agent, sighting.address),
            reasons,
            stage,
        };
        for (old, _) in
            desk::list::<Notice>(desk.reader(), NOTICES, Some(&notice.user))?.iter().rev().skip(NOTICES_EACH - 1)
        {
            desk.writer.discard(&format!("{NOTICES}{old}"))?;
        }
        let key = format!("{NOTICES}{:020}", desk.writer.next_index().0);
        desk.put(&key, &notice.user, desk.now.checked_add(NOTICE_TIME).ok(), &notice)?;
        tracing::warn!(reasons = ?notice.reasons, "an unusual sign-in; see `hearthgate account notices`");
        // With nobody listening, it waits on the page.
        let _ = self.notices.send(notice);
        Ok(())
    }

    /// The decision comes just before the job's own entry in the log, and names the owner.
    pub(super) async fn administer<T>(
        &self,
        session: &Session,
        job: impl FnOnce(&mut Desk<'_, '_>, &str) -> Result<T, AccountError>,
    ) -> Result<T, AccountError> {
        self.at_desk(|desk| {
            let session = desk.session(&session.id)?;
            if !session.proof()?.is_strong() {
                return Err(AccountError::Unconfirmed);
            }
            let decision = desk.writer.next_index();
            if !desk.decide(&self.gateway, &administer(&session)?)?.allowed() {
                return Ok(Err(not_an_owner()));
            }
            job(desk, &format!("the owner in record {decision}")).map(Ok)
        })
        .await?
    }
}

impl Desk<'_, '_> {
    fn approve(&mut self, id: &SessionId, by: &str) -> Result<(), AccountError> {
        let mut session = self.session(id).map_err(|_| gone())?;
        session.stage = session.stage.then(Step::Approval).ok_or_else(gone)?;
        self.save_session(&session)?;
        self.log(AccountEvent::new(
            "approved",
            &session.user,
            format!("the sign-in from {}, by {by}", session.sighting.address),
        ))
        .map(drop)
    }
}

impl Home {
    /// Lets in a sign-in that waits for approval.
    pub fn approve_sign_in(&mut self, by: &str, waiting: &SessionId) -> Result<(), AccountError> {
        self.at_desk(|desk| desk.approve(waiting, by))
    }

    /// The last week's unusual sign-ins, newest first.
    pub fn notices(&self) -> Result<Vec<Notice>, AccountError> {
        Ok(desk::list(self.reader(), NOTICES, None)?.into_iter().rev().map(|(_, notice)| notice).collect())
    }

    /// How much each feature counts in the forest that the histories give, if they give one yet.
    pub fn sign_in_importance(&self) -> Result<Option<Vec<(&'static str, f64)>>, AccountError> {
        Ok(Model::train(&self.histories()?, SEED).map(|model| model.importance()))
    }
}

fn administer(session: &Session) -> Result<Question<'_>, AccountError> {
    Ok(Question {
        user: &session.user,
        proof: session.proof()?,
        action: "administer",
        context: Object::new(),
        risk: Object::new(),
    })
}

fn not_an_owner() -> AccountError {
    AccountError::Forbidden("The home's rules do not let you administer the gateway.".into())
}

fn gone() -> AccountError {
    AccountError::wrong("That sign-in has ended, or is not waiting.")
}
