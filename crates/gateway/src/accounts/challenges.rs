//! The passkey challenges that are out, each good once and for a few minutes.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use hearthgate_identity::passkey::{Challenge, Site};
use hearthgate_types::network;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{AccountError, Accounts, Session, SessionId, Visitor};
use crate::caller;

const LIFETIME: Duration = Duration::from_secs(300);
/// An address that asks for more loses its own oldest, not someone else's.
const EACH: usize = 16;
const IN_ALL: usize = 2048;

#[derive(Default)]
pub(super) struct Challenges(Mutex<VecDeque<Out>>);

struct Out {
    ticket: String,
    /// The session that asked, which alone may answer.
    session: Option<SessionId>,
    address: IpAddr,
    made: Instant,
    challenge: Challenge,
}

impl Challenges {
    fn add(&self, visitor: &Visitor, session: Option<SessionId>, (options, challenge): (Value, Challenge)) -> Value {
        let (mut all, address, ticket) = (self.0.lock(), network(visitor.address), caller::random_secret());
        all.retain(|out| out.made.elapsed() < LIFETIME);
        if all.len() >= IN_ALL || all.iter().filter(|out| out.address == address).count() >= EACH {
            let oldest = all.iter().position(|out| out.address == address).unwrap_or(0);
            all.remove(oldest);
        }
        all.push_back(Out { ticket: ticket.clone(), session, address, made: Instant::now(), challenge });
        json!({ "ticket": ticket, "options": options })
    }

    pub(super) fn take(&self, ticket: &str, session: Option<&SessionId>) -> Result<Challenge, AccountError> {
        let mut all = self.0.lock();
        let out = all.iter().position(|out| out.ticket == ticket).and_then(|at| all.remove(at));
        let out = out
            .filter(|out| out.made.elapsed() < LIFETIME && (out.session.is_none() || out.session.as_ref() == session));
        Ok(out.ok_or_else(|| AccountError::wrong("That took too long. Please try again."))?.challenge)
    }
}

impl Accounts {
    /// A ticket and the options with which a browser uses a passkey.
    pub fn ask_for_passkey(&self, site: &Site, visitor: &Visitor) -> Result<Value, AccountError> {
        Ok(self.challenges.add(visitor, None, site.ask_to_prove().map_err(AccountError::wrong)?))
    }

    /// A ticket and the options with which a browser makes a passkey.
    pub async fn ask_for_new_passkey(
        &self,
        site: &Site,
        visitor: &Visitor,
        session: &Session,
    ) -> Result<Value, AccountError> {
        let (_, account) = self.at_desk(|desk| desk.amendable(&session.id)).await?;
        Ok(self.challenges.add(
            visitor,
            Some(session.id.clone()),
            site.ask_to_register(&account).map_err(AccountError::wrong)?,
        ))
    }
}
