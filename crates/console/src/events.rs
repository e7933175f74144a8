//! The stream that tells an open page of unusual sign-ins, and that its session has ended.

use std::convert::Infallible;
use std::time::Duration;

use axum::extract::State;
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures_util::stream;
use hearthgate_gateway::{AccountError, Notice};
use tokio::sync::broadcast;
use tokio::time::timeout;

use crate::Console;
use crate::layout::Reply;
use crate::visit::Visit;

/// A stream outlives its session by at most this, and carries nothing in that time.
const CHECK: Duration = Duration::from_secs(1);

pub(crate) async fn stream(State(console): State<Console>, visit: Visit) -> Reply {
    visit.watched_session().await?;
    let slot = console.streams.try_acquire_owned().map_err(|_| AccountError::Unavailable)?;
    let events = stream::unfold(Some((console.accounts.notices(), visit, slot)), async |listening| {
        let (mut notices, visit, slot) = listening?;
        let (name, text, listening) = match next(&visit, &mut notices).await {
            Ok(text) => ("notice", text.replace(char::is_control, " "), Some((notices, visit, slot))),
            Err(AccountError::SignedOut) => ("ended", "The session has ended.".into(), None),
            Err(_) => return None,
        };
        Some((Ok::<_, Infallible>(Event::default().event(name).data(text)), listening))
    });
    Ok(Sse::new(events).keep_alive(KeepAlive::default()).into_response())
}

/// The next notice that is about this session's user, or that they may see as an owner.
async fn next(visit: &Visit, notices: &mut broadcast::Receiver<Notice>) -> Result<String, AccountError> {
    loop {
        let notice = timeout(CHECK, notices.recv()).await;
        let session = visit.watched_session().await?;
        let Ok(Ok(notice)) = notice else { continue };
        match visit.accounts.admit_administrator(&session).await {
            _ if notice.user == session.user => return Ok(notice.to_string()),
            Ok(()) => return Ok(notice.to_string()),
            Err(AccountError::Unconfirmed) => return Ok("There was an unusual sign-in. See Approvals.".into()),
            Err(_) => {}
        }
    }
}
