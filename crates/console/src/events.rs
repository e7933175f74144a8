//! The stream that tells an open page of unusual sign-ins, and that its session has ended.

use std::convert::Infallible;
use std::time::Duration;

use axum::extract::State;
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures_util::stream;
use hearthgate_gateway::{AccountError, Accounts, Notice, SessionId};
use tokio::sync::broadcast;
use tokio::time::timeout;

use crate::Console;
use crate::layout::Reply;
use crate::visit::Visit;

/// A stream outlives its session by at most this, and carries nothing in that time.
const CHECK: Duration = Duration::from_secs(1);

pub(crate) async fn stream(State(console): State<Console>, visit: Visit) -> Reply {
    let id = visit.watched_session().await?.id;
    let slot = console.streams.try_acquire_owned().map_err(|_| AccountError::Unavailable)?;
    let listening = Some((console.accounts.notices(), console.accounts, id, slot));
    let events = stream::unfold(listening, async |listening| {
        let (mut notices, accounts, id, slot) = listening?;
        Some(match next(&accounts, &id, &mut notices).await {
            Ok(notice) => {
                let text = notice.to_string();
                (
                    Event::default().event("notice").data(text.replace(char::is_control, " ")),
                    Some((notices, accounts, id, slot)),
                )
            }
            Err(AccountError::SignedOut) => (Event::default().event("ended").data("The session has ended."), None),
            Err(_) => return None,
        })
        .map(|(event, next)| (Ok::<_, Infallible>(event), next))
    });
    Ok(Sse::new(events).keep_alive(KeepAlive::default()).into_response())
}

/// The next notice that is about this session's user, or that they may see as an owner.
async fn next(
    accounts: &Accounts,
    id: &SessionId,
    notices: &mut broadcast::Receiver<Notice>,
) -> Result<Notice, AccountError> {
    loop {
        let notice = timeout(CHECK, notices.recv()).await;
        let session = accounts.peek(id).await?;
        if let Ok(Ok(notice)) = notice
            && (notice.user == session.user || accounts.admit_administrator(&session).await.is_ok())
        {
            return Ok(notice);
        }
    }
}
