//! The pages: signing in, one's own account, and other people's.
//!
//! They are rendered on the server, load nothing from other hosts, and hold no logic of their
//! own: each calls [`Accounts`].

mod account;
mod events;
mod layout;
mod people;
mod sign_in;
mod visit;

use std::net::IpAddr;
use std::sync::Arc;

use axum::Router;
use axum::http::HeaderValue;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::middleware::map_response;
use axum::response::{Redirect, Response};
use axum::routing::{get, post};
use hearthgate_gateway::Accounts;
use tokio::sync::Semaphore;

/// The open event streams, over all sessions.
const STREAMS: usize = 200;

/// The other end of a request's connection. The server puts it in the request's extensions.
#[derive(Clone, Copy, Debug)]
pub struct Peer {
    /// Its address.
    pub address: IpAddr,
    /// Whether the connection is TLS.
    pub secure: bool,
}

#[derive(Clone)]
struct Console {
    accounts: Arc<Accounts>,
    streams: Arc<Semaphore>,
}

/// The pages' routes.
pub fn router(accounts: Arc<Accounts>) -> Router {
    let asset = |content_type, text: &'static str| get(move || async move { ([(CONTENT_TYPE, content_type)], text) });
    Router::new()
        .route("/", get(|| async { Redirect::to("/account") }))
        .route("/style.css", asset("text/css", include_str!("../assets/style.css")))
        .route("/pages.js", asset("text/javascript", include_str!("../assets/pages.js")))
        .route("/signin", get(sign_in::page).post(sign_in::submit))
        .route("/challenge", post(sign_in::challenge))
        .route("/confirm", get(sign_in::confirm_page).post(sign_in::confirm))
        .route("/join/{secret}", get(sign_in::join_page).post(sign_in::join))
        .route("/signout", post(sign_in::sign_out))
        .route("/account", get(account::page).post(account::submit))
        .route("/account/challenge", post(account::challenge))
        .route("/people", get(people::page).post(people::submit))
        .route("/events", get(events::stream))
        .layer(map_response(harden))
        .with_state(Console { accounts, streams: Arc::new(Semaphore::new(STREAMS)) })
}

async fn harden(mut response: Response) -> Response {
    let policy = "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src data:; \
                  form-action 'self'; frame-ancestors 'none'; base-uri 'none'";
    // A link's secret is in its path, so no other site may be told the page's address.
    let headers = [
        (CONTENT_SECURITY_POLICY, policy),
        (REFERRER_POLICY, "same-origin"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
