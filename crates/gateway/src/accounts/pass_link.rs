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

pub(crate) const LINKS: &str = "pass-link/";
/// Marks the users who were registered for a guest pass. Only they get links: another may have rights by name.
const GUESTS: &str = "pass-guest/";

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

    /// Gives someone a way to the console, if they can have one. A new link replaces their earlier one and its sessions.
    pub async fn entrance(&self, session: &Session, user: &EntityId) -> Result<Entrance, AccountError> {
        self.administer(session, |desk, by| match link_ends(desk.reader(), user, desk.now)? {
            Some(end) => desk.issue_link(user, end, by).map(Entrance::PassLink),
            None if desk::account(desk.reader(), &user.id)?.is_some() => Ok(Entrance::SignIn),
            None if is_in_no_group(desk.reader(), user)? => Ok(Entrance::Closed),
            None => desk.invite_user(user, by).map(Entrance::Invitation),
        })
        .await
    }

    pub(crate) async fn mark_guest(&self, user: &EntityId) -> Result<(), AccountError> {
        self.at_desk(|desk| desk.put(&format!("{GUESTS}{}", user.id), user, None, &true)).await
    }

    /// Whether a user was registered for a guest pass, and has gained no group and no account since.
    pub(crate) async fn is_guest(&self, user: &EntityId) -> Result<bool, AccountError> {
        self.reading(|home| is_guest(home.reader(), user)).await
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

/// Whether the link that began a session still works.
pub(super) fn link_works(reader: &Reader, user: &EntityId, now: Timestamp) -> Result<bool, AccountError> {
    let links = desk::list::<(EntityId, Timestamp)>(reader, LINKS, Some(user))?;
    Ok(links.iter().any(|(_, (_, end))| now < *end) && link_ends(reader, user, now)?.is_some())
}

fn is_in_no_group(reader: &Reader, user: &EntityId) -> Result<bool, AccountError> {
    Ok(entities::get(&reader.state()?, user).map_err(HomeError::from)?.is_some_and(|entity| entity.parents.is_empty()))
}

fn is_guest(reader: &Reader, user: &EntityId) -> Result<bool, AccountError> {
    let marked = reader.kept(&format!("{GUESTS}{}", user.id))?.is_some();
    Ok(marked && is_in_no_group(reader, user)? && desk::account(reader, &user.id)?.is_none())
}

/// When a link would stop working for this user, if one can work now.
fn link_ends(reader: &Reader, user: &EntityId, now: Timestamp) -> Result<Option<Timestamp>, AccountError> {
    if !is_guest(reader, user)? {
        return Ok(None);
    }
    let state = reader.state()?;
    let held = passes::all(&state).map_err(HomeError::from)?.into_iter().filter(|pass| pass.subject == *user);
    Ok(held.map(|pass| pass.until).max().filter(|&end| end > now))
}

fn holder(reader: &Reader, secret: &str, now: Timestamp) -> Result<EntityId, AccountError> {
    match desk::get::<(EntityId, Timestamp)>(reader, &format!("{LINKS}{}", hashed(secret)))? {
        Some((user, end)) if now < end && link_ends(reader, &user, now)?.is_some() => Ok(user),
        _ => Err(AccountError::Forbidden("This pass has ended, or was taken back. Ask for a new one.".into())),
    }
}
