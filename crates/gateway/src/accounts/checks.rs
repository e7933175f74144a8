//! Checks a password or a passkey, and records the attempts that fail.

use hearthgate_identity::{Account, password};
use hearthgate_log::AccountEvent;
use hearthgate_types::EntityId;
use hearthgate_types::network;

use super::desk::{self, ACCOUNTS, Desk};
use super::guesses::Try;
use super::sign_in::PasskeyAnswer;
use super::{AccountError, Accounts, Visitor};

/// One answer for every cause, so that it does not tell which names have accounts.
pub(super) const WRONG_PASSWORD: &str = "The name or the password is wrong.";

impl Accounts {
    pub(super) async fn check_password(
        &self,
        visitor: &Visitor,
        counted: &Try,
        account: Option<&Account>,
        typed: String,
    ) -> Result<Account, AccountError> {
        let user = account.map(|account| &account.user);
        if let Err(throttled) = self.guesses.take(counted) {
            return Err(self.at_desk(|desk| self.failed(desk, visitor, user, "throttled", throttled)).await?);
        }
        let stored = account.map(|account| account.password.clone());
        let right = self.hashing(move || password::verify(&typed, stored.as_deref())).await;
        let right = right.inspect_err(|_| self.guesses.refund(counted))?;
        match account.filter(|_| right) {
            Some(account) => Ok(account.clone()),
            None => {
                let wrong = AccountError::wrong(WRONG_PASSWORD);
                Err(self.at_desk(|desk| self.failed(desk, visitor, user, "wrong name or password", wrong)).await?)
            }
        }
    }

    /// The account whose passkey answered, if it is `user`'s.
    pub(super) fn prove_passkey(
        &self,
        desk: &Desk<'_, '_>,
        answer: &PasskeyAnswer<'_>,
        user: Option<&EntityId>,
    ) -> Result<Option<Account>, AccountError> {
        let (Ok(challenge), Some((handle, assertion))) =
            (self.challenges.take(answer.ticket, None), answer.site.read(answer.credential))
        else {
            return Ok(None);
        };
        let mut accounts =
            desk::list::<Account>(desk.reader(), ACCOUNTS, user)?.into_iter().map(|(_, account)| account);
        let claimed = accounts.find(|account| account.handle == handle);
        Ok(claimed.and_then(|mut account| answer.site.prove(&mut account, challenge, &assertion).then_some(account)))
    }

    /// Records a failed attempt, or counts it if its address is flooding, and hands `error` back.
    /// A name that has no account is left out: it may be a password, typed in the wrong field.
    pub(super) fn failed(
        &self,
        desk: &mut Desk<'_, '_>,
        visitor: &Visitor,
        user: Option<&EntityId>,
        cause: &str,
        error: AccountError,
    ) -> Result<AccountError, AccountError> {
        let source = EntityId::new("Address", network(visitor.address).to_string());
        if self.gateway.floods.admit(&source, || format!("sign-in: {cause}"), desk.now) {
            let about = user.cloned().into_iter().collect();
            desk.log(AccountEvent {
                event: "failed".into(),
                about,
                detail: cause.into(),
                address: Some(visitor.address),
                ..AccountEvent::default()
            })?;
        }
        Ok(error)
    }
}
