//! The pages: signing in, one's own account, and other people's.
//!
//! They are rendered on the server, load nothing from other hosts, and hold no logic of their
//! own: each calls [`Accounts`].

mod account;
mod events;
mod icons;
mod layout;
mod navigation;
#[expect(dead_code, reason = "some parts wait for their pages")]
mod parts;
mod people;
mod routes;
mod sign_in;
mod visit;

use std::net::IpAddr;
use std::sync::Arc;

use axum::Router;
use axum::http::HeaderValue;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS};
use axum::middleware::map_response;
use axum::response::Response;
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
    routes::all()
        .into_iter()
        .fold(Router::new(), |router, (path, handlers)| router.route(path, handlers))
        .layer(map_response(harden))
        .with_state(Console { accounts, streams: Arc::new(Semaphore::new(STREAMS)) })
}

/// The path of every route.
pub fn paths() -> Vec<&'static str> {
    routes::all().into_iter().map(|(path, _)| path).collect()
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
    for (name, value) in headers {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
