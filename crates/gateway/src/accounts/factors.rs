//! What people see of their own account, and the changes that they make to it.

use hearthgate_identity::{Account, Proof, RecoveryCodes, Second, Step, Totp, password};
use hearthgate_log::AccountEvent;
use hearthgate_types::{EntityId, Hours};
use jiff::Timestamp;

use super::desk::{self, ACCOUNTS, Desk};
use super::guesses::Try;
use super::{AccountError, Accounts, PasskeyAnswer, Session, SessionId, session};
use crate::Home;

/// An account without its secrets.
pub struct Profile {
    /// Whose it is.
    pub user: EntityId,
    /// Whether it has an authenticator app.
    pub totp: bool,
    /// Each passkey's id, name, origin and date.
    pub passkeys: Vec<(String, String, String, Timestamp)>,
    /// How many recovery codes are left.
    pub recovery_codes: usize,
    /// Whether it has any of those.
    pub second_factor: bool,
    /// The hours in which its user says that they sign in.
    pub hours: Vec<Hours>,
    /// Its live sessions.
    pub sessions: Vec<Session>,
}

/// A change to one's own account.
pub enum Amendment<'a> {
    /// Replace the password, and end every other session.
    Password(String),
    /// Begin to set up an authenticator app.
    StartTotp,
    /// Finish that, with a code from the app.
    FinishTotp(&'a str),
    /// Remove the app.
    RemoveTotp,
    /// Add a passkey.
    AddPasskey(PasskeyAnswer<'a>),
    /// Remove the passkey with this id.
    RemovePasskey(&'a str),
    /// Replace the recovery codes.
    RecoveryCodes,
    /// State the usual hours.
    Hours(Vec<Hours>),
}

/// What an amendment has to show, once.
pub enum Shown {
    /// Only that it was made.
    Done(&'static str),
    /// That it was made, and the session's new secret: a copy of the old one must not share in the change.
    Renewed(&'static str, String),
    /// The secret for an authenticator app: as it is typed, and as it is scanned.
    Totp(String, String),
    /// New recovery codes.
    RecoveryCodes(Vec<String>),
}

impl Accounts {
    /// The account of a session's user.
    pub async fn profile(&self, session: &Session) -> Result<Profile, AccountError> {
        self.reading(|home| {
            home.profile(desk::account(home.reader(), &session.user.id)?.ok_or(AccountError::SignedOut)?)
        })
        .await
    }

    /// Makes a change. The session must lately have proved the best that the account has.
    pub async fn amend(&self, session: &Session, amendment: Amendment<'_>) -> Result<Shown, AccountError> {
        if matches!(amendment, Amendment::StartTotp | Amendment::FinishTotp(_) | Amendment::AddPasskey(_)) {
            self.may_add_factor(session).await?;
        }
        let amendment = match amendment {
            Amendment::Password(typed) => {
                self.at_desk(|desk| desk.amendable(&session.id)).await?;
                Amendment::Password(self.hash_new_password(typed, &session.user.id).await?)
            }
            other => other,
        };
        self.at_desk(|desk| self.apply(desk, &session.id, amendment)).await
    }

    /// A first second factor makes an owner an administrator, so a password saved in the family's browser is not enough.
    async fn may_add_factor(&self, session: &Session) -> Result<(), AccountError> {
        let unvouched = session.proof()? == Proof::Password && !session.invited;
        if unvouched && !self.profile(session).await?.second_factor && self.is_administrator(session).await? {
            let ways = "Sign in from a private window and have that approved, or run `hearthgate account recover` on the gateway";
            return Err(AccountError::Forbidden(format!(
                "An owner needs more than a password to add a first second factor. {ways}."
            )));
        }
        Ok(())
    }

    pub(super) async fn hash_new_password(&self, typed: String, name: &str) -> Result<String, AccountError> {
        self.guesses.take(&Try::new_password(name))?;
        let name = name.to_owned();
        let hashed =
            self.hashing(move || password::check(&typed, &name).and_then(|()| password::hash(&typed, rand::random())));
        hashed.await?.map_err(AccountError::Wrong)
    }

    /// The password in `amendment` is hashed by now.
    fn apply(&self, desk: &mut Desk<'_, '_>, id: &SessionId, amendment: Amendment<'_>) -> Result<Shown, AccountError> {
        let (mut session, mut account) = desk.amendable(id)?;
        let renew = matches!(amendment, Amendment::Password(_) | Amendment::FinishTotp(_) | Amendment::AddPasskey(_));
        let (mut proved, mut shown) = (None, None);
        let done = match amendment {
            Amendment::Password(hash) => {
                account.password = hash;
                desk.writer.discard_owned(&account.user.to_string(), session::SESSIONS)?;
                "The password was changed, and other sessions were ended."
            }
            Amendment::FinishTotp(code) => {
                let mut totp = session.enrolling.take().ok_or_else(|| AccountError::wrong("Please start again."))?;
                if !totp.spend(code, desk.now) {
                    return Err(AccountError::wrong(
                        "That code is wrong. Check that the phone's and the gateway's clocks agree.",
                    ));
                }
                (account.totp, proved) = (Some(totp), Some(Second::Totp));
                "An authenticator app was added."
            }
            Amendment::RemoveTotp => {
                account.totp = None;
                "The authenticator app was removed."
            }
            Amendment::AddPasskey(answer) => {
                let (challenge, name) =
                    (self.challenges.take(answer.ticket, Some(&session.id))?, session.sighting.agent.to_string());
                answer
                    .site
                    .register(&mut account, challenge, answer.credential, name, desk.now)
                    .map_err(AccountError::wrong)?;
                proved = Some(Second::Passkey);
                "A passkey was added."
            }
            Amendment::RemovePasskey(id) => {
                account.passkeys.retain(|passkey| passkey.id() != id);
                "A passkey was removed."
            }
            Amendment::Hours(hours) => {
                account.hours = hours.into_iter().take(8).collect();
                "The usual hours were changed."
            }
            Amendment::StartTotp => return start_totp(desk, session),
            Amendment::RecoveryCodes if account.totp.is_none() && account.passkeys.is_empty() => {
                return Err(AccountError::wrong("Add an authenticator app or a passkey first."));
            }
            Amendment::RecoveryCodes => {
                let (hashes, codes) = RecoveryCodes::new(rand::random());
                (account.recovery, shown) = (hashes, Some(Shown::RecoveryCodes(codes)));
                "New recovery codes were made."
            }
        };
        session.stage = proved.and_then(|second| session.stage.then(Step::Factor(second))).unwrap_or(session.stage);
        // Codes that stand in for no factor would be asked for at each unusual sign-in, until they ran out.
        if account.totp.is_none() && account.passkeys.is_empty() {
            account.recovery = RecoveryCodes::default();
        }
        desk.save(&account)?;
        desk.save_session(&session)?;
        desk.log(AccountEvent::new("changed", &account.user, done.into()))?;
        Ok(if renew { Shown::Renewed(done, desk.issue(&mut session)?) } else { shown.unwrap_or(Shown::Done(done)) })
    }
}

impl Desk<'_, '_> {
    pub(super) fn amendable(&self, id: &SessionId) -> Result<(Session, Account), AccountError> {
        let session = self.session(id)?;
        let account = self.account(&session.user)?;
        let best = session.proof()?.is_strong() || !account.has_second_factor();
        if best && session.was_proved_lately(self.now) {
            Ok((session, account))
        } else {
            Err(AccountError::Unconfirmed)
        }
    }
}

impl Home {
    /// Every account.
    pub fn profiles(&self) -> Result<Vec<Profile>, AccountError> {
        desk::list(self.reader(), ACCOUNTS, None)?.into_iter().map(|(_, account)| self.profile(account)).collect()
    }

    fn profile(&self, account: Account) -> Result<Profile, AccountError> {
        Ok(Profile {
            totp: account.totp.is_some(),
            passkeys: account
                .passkeys
                .iter()
                .map(|it| (it.id(), it.name.clone(), it.origin.clone(), it.added))
                .collect(),
            recovery_codes: account.recovery.left(),
            second_factor: account.has_second_factor(),
            sessions: session::all(self.reader(), Some(&account.user), self.clock().now())?,
            hours: account.hours,
            user: account.user,
        })
    }
}

/// The same secret is shown again after a wrong code, since the app may have it already.
fn start_totp(desk: &mut Desk<'_, '_>, mut session: Session) -> Result<Shown, AccountError> {
    let totp = session.enrolling.get_or_insert_with(|| Totp::new(rand::random())).clone();
    desk.save_session(&session)?;
    Ok(Shown::Totp(totp.key(), totp.url(&session.user.id).ok_or(AccountError::Unavailable)?))
}
