//! A sign-in: the first factor, the risk, the `signIn` rule, and then whatever more is asked.

use std::sync::atomic::Ordering;

use hearthgate_identity::passkey::Site;
use hearthgate_identity::{Account, First, Proof, Second, Stage, Step};
use hearthgate_log::AccountEvent;
use hearthgate_risk::{Assessment, History, Sighting};
use hearthgate_types::network;
use hearthgate_types::{EntityId, Facts, Json, Object, Outcome, Verdict};
use jiff::Timestamp;

use super::checks::WRONG_PASSWORD;
use super::desk::{self, Desk, Question};
use super::guesses::{Secret, Try};
use super::pass_link::link_works;
use super::{AccountError, Accounts, Session, SessionId, Visitor};
use crate::caller;

/// One answer for every cause, like that for a password.
const WRONG_PASSKEY: &str = "The passkey was not accepted.";

/// A step that was accepted, and the secrets that the browser must now keep.
pub struct Admitted {
    /// How far the sign-in has got.
    pub stage: Stage,
    /// The session's new secret.
    pub session: String,
    /// A secret by which the account will know this browser, if it was new.
    pub browser: Option<String>,
}

/// A browser's answer to a passkey challenge.
pub struct PasskeyAnswer<'a> {
    /// Where the browser is.
    pub site: &'a Site,
    /// The ticket that came with the challenge.
    pub ticket: &'a str,
    /// The credential, as JSON.
    pub credential: &'a str,
}

/// What someone who has a session gives, to complete it or to confirm it.
pub enum Evidence<'a> {
    /// A code from an authenticator app, or a recovery code.
    Code(&'a str),
    /// A passkey.
    Passkey(PasskeyAnswer<'a>),
    /// The password again. It confirms only an account that has nothing else.
    Password(String),
}

/// A transaction that has refused someone must still commit, so that the refusal is in the log.
type Judged = Result<Result<Admitted, AccountError>, AccountError>;

impl Accounts {
    /// Starts a sign-in with a password.
    pub async fn sign_in(&self, visitor: &Visitor, name: &str, typed: String) -> Result<Admitted, AccountError> {
        let known = self.reading(|home| desk::account(home.reader(), name)).await?;
        let counted = Try::new(Secret::Password, name, visitor, known.as_ref());
        let checked = self.check_password(visitor, &counted, known.as_ref(), typed).await?;
        let admitted = self
            .at_desk(|desk| {
                let account = desk.account(&checked.user)?;
                // The password may have been changed while it was being hashed.
                if account.password != checked.password {
                    return Err(AccountError::wrong(WRONG_PASSWORD));
                }
                self.begin(desk, visitor, account, First::Password, false)
            })
            .await??;
        if admitted.stage.proof().is_some() {
            self.guesses.was_right(&counted);
        }
        Ok(admitted)
    }

    /// Signs in with a passkey alone.
    pub async fn sign_in_with_passkey(
        &self,
        visitor: &Visitor,
        answer: &PasskeyAnswer<'_>,
    ) -> Result<Admitted, AccountError> {
        self.at_desk(|desk| match self.prove_passkey(desk, answer, None)? {
            Some(account) => self.begin(desk, visitor, account, First::Passkey, false),
            None => self.failed(desk, visitor, None, "passkey refused", AccountError::wrong(WRONG_PASSKEY)).map(Err),
        })
        .await?
    }

    /// Completes a sign-in with a second factor, or confirms a complete one so that it may change factors or administer.
    pub async fn confirm(
        &self,
        visitor: &Visitor,
        session: &Session,
        evidence: Evidence<'_>,
    ) -> Result<Admitted, AccountError> {
        let user = &session.user;
        let known =
            self.reading(|home| desk::account(home.reader(), &user.id)).await?.ok_or(AccountError::SignedOut)?;
        let password = Try::new(Secret::Password, &user.id, visitor, Some(&known));
        let second = |desk: &mut Desk<'_, '_>, account, second| -> Judged {
            let judged = self.step(desk, &session.id, account, Step::Factor(second))?;
            Ok(judged.inspect(|_| self.guesses.was_right(&password)))
        };
        match evidence {
            Evidence::Code(code) => {
                let counted = Try::new(Secret::Code, &user.id, visitor, Some(&known));
                let counted = self.guesses.take(&counted).map(|()| counted);
                self.at_desk(|desk| {
                    let mut account = desk.account(user)?;
                    match counted.map(|counted| (counted, account.spend(code, desk.now))) {
                        Ok((counted, Some(factor))) => {
                            second(desk, account, factor).inspect(|_| self.guesses.was_right(&counted))
                        }
                        Ok(_) => {
                            let wrong = AccountError::wrong("That code is wrong, or has been used.");
                            self.failed(desk, visitor, Some(user), "wrong code", wrong).map(Err)
                        }
                        Err(throttled) => self.failed(desk, visitor, Some(user), "throttled", throttled).map(Err),
                    }
                })
                .await?
            }
            Evidence::Passkey(answer) => {
                self.at_desk(|desk| match self.prove_passkey(desk, &answer, Some(user))? {
                    Some(account) => second(desk, account, Second::Passkey),
                    None => self
                        .failed(desk, visitor, Some(user), "passkey refused", AccountError::wrong(WRONG_PASSKEY))
                        .map(Err),
                })
                .await?
            }
            Evidence::Password(_) if known.has_second_factor() || session.proof().is_err() => {
                Err(AccountError::Unconfirmed)
            }
            Evidence::Password(typed) => {
                self.check_password(visitor, &password, Some(&known), typed).await?;
                self.guesses.was_right(&password);
                self.at_desk(|desk| {
                    let mut session = Session { proved: desk.now, ..desk.session(&session.id)? };
                    desk.log(event("confirmed", &session))?;
                    Ok(Admitted { stage: session.stage, session: desk.issue(&mut session)?, browser: None })
                })
                .await
            }
        }
    }

    /// Completes a sign-in that an owner has approved.
    pub async fn resume(&self, session: &Session) -> Result<Admitted, AccountError> {
        self.at_desk(|desk| self.step(desk, &session.id, desk.account(&session.user)?, Step::Return)).await?
    }

    /// Assesses a sign-in whose first factor was right. An invitation vouches for the browser that uses it.
    pub(super) fn begin(
        &self,
        desk: &mut Desk<'_, '_>,
        visitor: &Visitor,
        account: Account,
        first: First,
        invited: bool,
    ) -> Judged {
        let mut session = self.new_session(desk.now, visitor, account.user.clone(), Stage::after(first, false, false));
        session.sighting.browser_key = browser_key(visitor, &account);
        let (model, history) = (self.model.load(), desk.history(&account.user)?);
        let Assessment { unusual, score, reasons } =
            hearthgate_risk::assess(model.as_deref(), &history, &session.sighting, &account.hours);
        let unusual = unusual && !invited;
        (session.score, session.invited, session.reasons) =
            (score, invited, if unusual { reasons } else { Vec::new() });
        let verdict = desk.decide(&self.gateway, &question(&session)?)?;
        if verdict.outcome == Outcome::Deny || (verdict.outcome == Outcome::Hold && first == First::Passkey) {
            return refused(desk, &session, verdict);
        }
        session.reasons.extend(verdict.reason.map(String::from));
        session.stage = Stage::after(first, !session.reasons.is_empty() || unusual, account.has_second_factor());
        let admitted = match session.stage {
            Stage::SignedIn(_) => self.complete(desk, &mut session, account, history)?,
            stage => {
                desk.log(event(if stage == Stage::AwaitingFactor { "challenged" } else { "waiting" }, &session))?;
                Admitted { stage, session: desk.issue(&mut session)?, browser: None }
            }
        };
        if !session.reasons.is_empty() {
            self.tell_owners(desk, &session)?;
        }
        Ok(Ok(admitted))
    }

    pub(super) fn new_session(&self, now: Timestamp, visitor: &Visitor, user: EntityId, stage: Stage) -> Session {
        let local = self.gateway.settings.time_zone.to_datetime(now);
        let sighting = Sighting {
            time: now,
            minute_of_day: local.hour() as u16 * 60 + local.minute() as u16,
            weekday: local.weekday().to_monday_one_offset() as u8,
            address: visitor.address,
            browser_key: None,
            agent: visitor.agent.clone(),
            country: None,
        };
        Session {
            id: SessionId::default(),
            user,
            stage,
            sighting,
            reasons: Vec::new(),
            score: None,
            local: visitor.local,
            invited: false,
            seen: now,
            proved: now,
            enrolling: None,
        }
    }

    /// A session lasts only while the rule would let it start, so suspending a user or ending their stay signs them out.
    pub(super) async fn still_admitted(&self, session: Session, visitor: &Visitor) -> Result<Session, AccountError> {
        let sighting = Sighting { address: visitor.address, ..session.sighting.clone() };
        let as_it_is_now = Session { sighting, local: visitor.local, ..session.clone() };
        let Ok(question) = question(&as_it_is_now) else { return Ok(session) };
        let (snapshot, now) = (self.gateway.snapshot().await?, self.gateway.clock.now());
        if question.proof == Proof::PassLink
            && !self.reading(|home| link_works(home.reader(), &session.user, now)).await?
        {
            return Err(AccountError::SignedOut);
        }
        let mut facts = snapshot.facts(&Facts::auth(question.proof.factors(), false), now, &self.gateway.live);
        // A limit on how often someone signs in is no reason to end what it allowed.
        facts.risk = Facts::no_counts().into_iter().chain(question.risk.clone()).collect();
        snapshot.engine.decide(&question.request(), &facts).allowed().then_some(session).ok_or(AccountError::SignedOut)
    }

    pub(super) fn history_changed(&self, changed: bool) {
        self.untrained.fetch_or(changed, Ordering::Relaxed);
    }

    /// Takes a step that leaves the session complete. The rule is asked again, with all the factors.
    fn step(&self, desk: &mut Desk<'_, '_>, id: &SessionId, account: Account, step: Step) -> Judged {
        let before = desk.session(id)?;
        let stage = before.stage.then(step).ok_or(AccountError::SignedOut)?;
        let mut session = Session { stage, seen: desk.now, proved: desk.now, ..before.clone() };
        desk.save(&account)?;
        let verdict = desk.decide(&self.gateway, &question(&session)?)?;
        if !verdict.allowed() {
            return refused(desk, &session, verdict);
        }
        if before.stage.proof().is_none() {
            let history = desk.history(&session.user)?;
            return self.complete(desk, &mut session, account, history).map(Ok);
        }
        desk.log(event("confirmed", &session))?;
        Ok(Ok(Admitted { stage, session: desk.issue(&mut session)?, browser: None }))
    }

    /// Only here does a browser become known and a history grow, so no failed attempt teaches anything.
    fn complete(
        &self,
        desk: &mut Desk<'_, '_>,
        session: &mut Session,
        mut account: Account,
        mut history: History,
    ) -> Result<Admitted, AccountError> {
        let browser = session.sighting.browser_key.is_none().then(caller::random_secret);
        session.sighting.browser_key = session.sighting.browser_key.or(browser.as_deref().map(key_of));
        session
            .sighting
            .browser_key
            .into_iter()
            .for_each(|key| account.remember(key, network(session.sighting.address)));
        desk.save(&account)?;
        history.add_completed(session.sighting.clone());
        desk.save_history(&session.user, &history)?;
        desk.log(event("signedIn", session))?;
        self.history_changed(true);
        Ok(Admitted { stage: session.stage, session: desk.issue(session)?, browser })
    }
}

pub(super) fn question(session: &Session) -> Result<Question<'_>, AccountError> {
    let Sighting { address, browser_key, agent, .. } = &session.sighting;
    let record =
        |members: Vec<(&str, Json)>| members.into_iter().map(|(key, value)| (key.into(), value)).collect::<Object>();
    let text = |text: &dyn ToString| Json::from(text.to_string().as_str());
    let network = record(vec![("address", text(address)), ("local", session.local.into())]);
    let device = record(vec![
        ("known", browser_key.is_some().into()),
        ("browser", text(&agent.browser)),
        ("system", text(&agent.system)),
    ]);
    let context = record(vec![("network", Json::Object(network)), ("device", Json::Object(device))]);
    let mut risk = record(vec![("unusual", (!session.reasons.is_empty()).into())]);
    risk.extend(session.score.map(|score| ("score".into(), Json::Float((score * 1e4).round() / 1e4))));
    Ok(Question { user: &session.user, proof: session.proof()?, action: "signIn", context, risk })
}

pub(super) fn refused(desk: &mut Desk<'_, '_>, session: &Session, verdict: Verdict) -> Judged {
    let reason = verdict.reason.unwrap_or_default();
    desk.end_session(&session.id)?;
    desk.log(AccountEvent { detail: reason.to_string(), ..event("refused", session) })?;
    Ok(Err(AccountError::Forbidden(format!("The home's rules do not let you sign in: {reason}."))))
}

pub(super) fn event(name: &str, session: &Session) -> AccountEvent {
    let factors = session.stage.proof().unwrap_or(Proof::Password).factors();
    AccountEvent {
        address: Some(session.sighting.address),
        factors: factors.iter().map(|&factor| factor.into()).collect(),
        reasons: session.reasons.clone(),
        ..AccountEvent::new(name, &session.user, session.sighting.agent.to_string())
    }
}

pub(super) fn browser_key(visitor: &Visitor, account: &Account) -> Option<u64> {
    visitor.browser_secrets.iter().map(|secret| key_of(secret)).find(|key| account.browsers.contains(key))
}

fn key_of(secret: &str) -> u64 {
    let hash = caller::hash(secret.as_bytes()).0;
    u64::from_be_bytes(std::array::from_fn(|at| hash[at]))
}
