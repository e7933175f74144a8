//! The link that is a guest's only credential. It works any number of times, while they hold a pass and nothing else.

use hearthgate_contracts::{entities, passes};
use hearthgate_identity::{Proof, Stage};
use hearthgate_log::AccountEvent;
use hearthgate_store::Reader;
use hearthgate_types::EntityId;
use jiff::Timestamp;

use super::desk::{self, Desk};
use super::session::{SESSIONS, hashed};
use super::sign_in::{event, question, refused};
use super::{AccountError, Accounts, Admitted, Session, Visitor};
use crate::{Entrance, HomeError, caller};

const LINKS: &str = "pass-link/";

impl Accounts {
    /// Whose link this is, if it still works.
    pub async fn pass_holder(&self, secret: &str) -> Result<EntityId, AccountError> {
        self.reading(|home| holder(home.reader(), secret, home.clock().now())).await
    }

    /// Signs in with a pass's link, if the `signIn` rule allows it.
    pub async fn open_pass(&self, visitor: &Visitor, secret: &str) -> Result<Admitted, AccountError> {
        self.at_desk(|desk| {
            let user = holder(desk.reader(), secret, desk.now)?;
            let mut session = self.new_session(desk.now, visitor, user, Stage::SignedIn(Proof::PassLink));
            let verdict = desk.decide(&self.gateway, &question(&session)?)?;
            if !verdict.allowed() {
                return refused(desk, &session, verdict);
            }
            desk.log(event("signedIn", &session))?;
            Ok(Ok(Admitted { stage: session.stage, session: desk.issue(&mut session)?, browser: None }))
        })
        .await?
    }

    /// Gives the holder of a pass a way to the console. A new link replaces their earlier one, and ends its sessions.
    pub async fn entrance(&self, session: &Session, user: &EntityId) -> Result<Entrance, AccountError> {
        self.administer(session, |desk, by| match link_ends(desk.reader(), user, desk.now)? {
            Some(end) => desk.issue_link(user, end, by).map(Entrance::PassLink),
            None if desk::account(desk.reader(), &user.id)?.is_some() => Ok(Entrance::SignIn),
            None => desk.invite_user(user, by).map(Entrance::Invitation),
        })
        .await
    }
}

impl Desk<'_, '_> {
    fn issue_link(&mut self, user: &EntityId, end: Timestamp, by: &str) -> Result<String, AccountError> {
        let secret = caller::random_secret();
        for prefix in [LINKS, SESSIONS] {
            self.writer.discard_owned(&user.to_string(), prefix)?;
        }
        self.put(&format!("{LINKS}{}", hashed(&secret)), user, Some(end), &(user, end))?;
        self.log(AccountEvent::new("invited", user, format!("with a pass's link, by {by}")))?;
        Ok(secret)
    }
}

/// When a link would stop working for this user, if one works now. It must never carry the rights of a group or an account.
pub(super) fn link_ends(reader: &Reader, user: &EntityId, now: Timestamp) -> Result<Option<Timestamp>, AccountError> {
    let state = reader.state()?;
    let alone = entities::get(&state, user).map_err(HomeError::from)?.is_some_and(|entity| entity.parents.is_empty());
    if !alone || desk::account(reader, &user.id)?.is_some() {
        return Ok(None);
    }
    let held = passes::all(&state).map_err(HomeError::from)?.into_iter().filter(|pass| pass.subject == *user);
    Ok(held.map(|pass| pass.until).max().filter(|&end| end > now))
}

fn holder(reader: &Reader, secret: &str, now: Timestamp) -> Result<EntityId, AccountError> {
    match desk::get::<(EntityId, Timestamp)>(reader, &format!("{LINKS}{}", hashed(secret)))? {
        Some((user, end)) if now < end && link_ends(reader, &user, now)?.is_some() => Ok(user),
        _ => Err(AccountError::Forbidden("This pass has ended, or was taken back. Ask for a new one.".into())),
    }
}
