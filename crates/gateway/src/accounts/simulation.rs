//! Sign-ins that prove nothing, for a simulated home.

use hearthgate_identity::{Account, First, Totp};
use hearthgate_types::EntityId;

use super::{AccountError, Accounts, Admitted, Visitor, desk};

impl Accounts {
    /// Goes on as if `user` had given a right first factor. With `familiar`, it is not judged for being unusual.
    /// It fails unless the home runs on a simulated clock, which `serve` never does.
    pub async fn simulate_sign_in(
        &self,
        visitor: &Visitor,
        user: &EntityId,
        first: First,
        familiar: bool,
    ) -> Result<Admitted, AccountError> {
        if !self.gateway.clock.is_simulated() {
            return Err(AccountError::Forbidden("Only a simulated home has simulated sign-ins.".into()));
        }
        self.at_desk(|desk| {
            let account = desk::account(desk.reader(), &user.id)?.unwrap_or_else(|| Account {
                totp: (first == First::Passkey).then(|| Totp::new(rand::random())),
                // No password matches an empty hash.
                ..Account::new(user.clone(), rand::random(), String::new())
            });
            desk.save(&account)?;
            self.begin(desk, visitor, account, first, familiar)
        })
        .await?
    }
}
