//! A browser's request: where it is from, its cookies and its form. A forged one gets no further.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{FromRequest, Request};
use axum::http::header::{COOKIE, FORWARDED, HOST, ORIGIN, SET_COOKIE, USER_AGENT};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use cookie::{Cookie, SameSite};
use hearthgate_devices::Dispatcher;
use hearthgate_gateway::{
    AccountError, Accounts, Admitted, Evidence, Household, PasskeyAnswer, Session, SessionId, Visitor,
};
use hearthgate_identity::passkey::Site;
use hearthgate_risk::Agent;
use sha2::{Digest, Sha256};
use tokio::time::timeout;

use crate::layout::Failure;
use crate::rules::editor;
use crate::{Console, Demo, Peer, demo};

const FORM_BYTES: usize = 32 * 1024;
/// For the rule editor, and only from a browser that has a session.
const RULES_FORM_BYTES: usize = 256 * 1024;
const FORM_TIME: Duration = Duration::from_secs(10);
/// One browser keeps a secret for at most this many accounts.
const BROWSER_SECRETS: usize = 8;
const UNATTENDED: &str = "x-unattended";
const FORWARDED_FOR: &str = "x-forwarded-for";

pub(crate) struct Visit {
    pub(crate) accounts: Arc<Accounts>,
    pub(crate) household: Arc<Household>,
    pub(crate) dispatcher: Arc<Dispatcher>,
    pub(crate) demo: Option<Arc<Demo>>,
    pub(crate) visitor: Visitor,
    /// The scheme, host and port that the browser uses.
    pub(crate) origin: String,
    pub(crate) uri: Uri,
    pub(crate) session_secret: Option<String>,
    /// The form of a POST.
    pub(crate) form: Vec<(String, String)>,
    pub(crate) query: Vec<(String, String)>,
    /// Whether an open page asks by itself, to stay up to date.
    unattended: bool,
}

impl FromRequest<Console> for Visit {
    type Rejection = Failure;

    async fn from_request(request: Request, console: &Console) -> Result<Self, Failure> {
        let (head, body) = request.into_parts();
        let (headers, settings) = (&head.headers, &console.accounts.gateway().settings().http);
        let peer = *head.extensions.get::<Peer>().ok_or(AccountError::Unavailable)?;
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let host =
            header(HOST).and_then(|host| host.parse::<Authority>().ok()).ok_or_else(|| forged("It names no host."))?;
        let origin = match &settings.public_url {
            // The proxy's address, unless the browser has come straight here.
            Some(url) if is_proxied(headers) || url.split('/').nth(2) == Some(host.as_str()) => {
                url.trim_end_matches('/').into()
            }
            _ if peer.secure => format!("https://{host}"),
            // Without TLS, another site could point its own name at this machine and pass for one of our pages.
            _ if host.host() == "localhost" || host.host().trim_matches(['[', ']']).parse::<IpAddr>().is_ok() => {
                format!("http://{host}")
            }
            _ => return Err(forged("This is not the gateway's name. Behind a proxy, set public_url.")),
        };
        let cookie = |name| {
            let name = cookie_name(&origin, name);
            let lines = headers.get_all(COOKIE).iter().filter_map(|line| line.to_str().ok());
            lines
                .flat_map(Cookie::split_parse)
                .flatten()
                .find(|cookie| cookie.name() == name)
                .map(|it| it.value().to_owned())
        };
        let (address, local) = source(peer.address, headers, &settings.trusted_proxies);
        let browser_secrets = cookie("browser")
            .unwrap_or_default()
            .split('.')
            .filter(|it| !it.is_empty())
            .take(BROWSER_SECRETS)
            .map(String::from)
            .collect();
        let visitor =
            Visitor { address, local, agent: Agent::parse(header(USER_AGENT).unwrap_or_default()), browser_secrets };

        let Console { accounts, household, dispatcher, demo, .. } = console.clone();
        let (session_secret, uri) = (cookie("session"), head.uri.clone());
        let query = serde_urlencoded::from_str(uri.query().unwrap_or_default()).unwrap_or_default();
        let (form, unattended) = (Vec::new(), head.method == Method::GET && headers.contains_key(UNATTENDED));
        let mut visit = Self {
            accounts,
            household,
            dispatcher,
            demo,
            visitor,
            origin,
            uri,
            session_secret,
            form,
            query,
            unattended,
        };
        if head.method == Method::POST {
            // Browsers set these themselves, and another site cannot. Something that sends neither is no browser.
            let from_here = match headers.get("sec-fetch-site") {
                Some(site) => site == "same-origin",
                None => header(ORIGIN).is_some_and(|sender| sender == visit.origin),
            };
            if !from_here {
                return Err(forged("It was sent from another site."));
            }
            let large = visit.uri.path() == editor::HERE && visit.watched_session().await.is_ok();
            let read = axum::body::to_bytes(body, if large { RULES_FORM_BYTES } else { FORM_BYTES });
            let bytes = timeout(FORM_TIME, read).await.ok().and_then(Result::ok);
            let bytes =
                bytes.ok_or_else(|| AccountError::Wrong("The form is too large, or came too slowly.".into()))?;
            visit.form = serde_urlencoded::from_bytes(&bytes).unwrap_or_default();
            if Sha256::digest(visit.field("csrf")) != Sha256::digest(visit.csrf()) {
                return Err(forged("Its page is out of date. Go back, reload it and try again."));
            }
        }
        Ok(visit)
    }
}

impl Visit {
    /// What a form must carry to show that it came from a page of this session.
    pub(crate) fn csrf(&self) -> String {
        let token = |secret| format!("{:x}", Sha256::digest(format!("csrf {secret}")));
        self.session_secret.as_ref().map(token).unwrap_or_default()
    }

    /// The session, complete or not.
    pub(crate) async fn any_session(&self) -> Result<Session, AccountError> {
        self.accounts.session(self.session_secret.as_ref().ok_or(AccountError::SignedOut)?, &self.visitor).await
    }

    pub(crate) async fn session(&self) -> Result<Session, AccountError> {
        if self.unattended {
            return self.watched_session().await;
        }
        let session = self.any_session().await?;
        session.proof().map(|_| session)
    }

    /// The complete session, for a stream. A browser reopens those by itself, which must not keep a session alive.
    pub(crate) async fn watched_session(&self) -> Result<Session, AccountError> {
        let session = self
            .accounts
            .peek(&SessionId::of(self.session_secret.as_ref().ok_or(AccountError::SignedOut)?), &self.visitor)
            .await?;
        session.proof().map(|_| session)
    }

    pub(crate) fn site(&self) -> Result<Site, AccountError> {
        Site::new(&self.origin).map_err(|why| AccountError::Wrong(why.into()))
    }

    /// Proves the factor that the form brings. The demo's people have none to give.
    pub(crate) async fn confirm(&self, session: &Session) -> Result<Admitted, AccountError> {
        let site = self.site();
        let evidence = match (self.field("credential"), self.field("password")) {
            _ if self.demo.is_some() && session.proof().is_ok() => return demo::sign_in(self, &session.user).await,
            ("", "") => Evidence::Code(self.field("code")),
            ("", password) => Evidence::Password(password.into()),
            _ => Evidence::Passkey(self.passkey(site.as_ref().map_err(Clone::clone)?)),
        };
        self.accounts.confirm(&self.visitor, session, evidence).await
    }

    pub(crate) fn passkey<'a>(&'a self, site: &'a Site) -> PasskeyAnswer<'a> {
        PasskeyAnswer { site, ticket: self.field("ticket"), credential: self.field("credential") }
    }

    /// The page to go to afterwards. Only our own can be named.
    pub(crate) fn next(&self) -> &str {
        let next = self.field("next");
        // Browsers read `//host` and `/\host` as another site, and drop tabs and line breaks first.
        let plain = next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
        if plain && next.starts_with('/') && !next.starts_with("//") { next } else { "/" }
    }

    /// Hands the browser its secrets, and sends it on.
    pub(crate) fn admit(&self, admitted: Admitted) -> Response {
        let mut response =
            Redirect::to(if admitted.stage.proof().is_some() { self.next() } else { "/confirm" }).into_response();
        self.set_cookie(&mut response, "session", admitted.session, None);
        let secrets: Vec<_> =
            admitted.browser.into_iter().chain(self.visitor.browser_secrets.clone()).take(BROWSER_SECRETS).collect();
        if !secrets.is_empty() {
            self.set_cookie(&mut response, "browser", secrets.join("."), Some(400));
        }
        response
    }

    pub(crate) fn set_cookie(&self, response: &mut Response, name: &str, value: String, days: Option<i64>) {
        let cookie =
            Cookie::build((cookie_name(&self.origin, name), value)).path("/").http_only(true).same_site(SameSite::Lax);
        let mut cookie = cookie.secure(self.origin.starts_with("https:")).build();
        cookie.set_max_age(days.map(cookie::time::Duration::days));
        response.headers_mut().extend(HeaderValue::try_from(cookie.to_string()).ok().map(|value| (SET_COOKIE, value)));
    }
}

/// With the prefix, a browser takes the cookie only over HTTPS and only from this very host.
fn cookie_name(origin: &str, name: &str) -> String {
    format!("{}hearthgate-{name}", if origin.starts_with("https:") { "__Host-" } else { "" })
}

fn forged(cause: &str) -> Failure {
    AccountError::Forbidden(format!("The request was refused. {cause}")).into()
}

fn is_proxied(headers: &HeaderMap) -> bool {
    headers.contains_key(FORWARDED_FOR) || headers.contains_key(FORWARDED)
}

/// The client's address, and whether it is in the home. Each trusted proxy is believed about the hop before it only.
fn source(peer: IpAddr, headers: &HeaderMap, trusted: &[IpAddr]) -> (IpAddr, bool) {
    let lines = headers.get_all(FORWARDED_FOR).iter().map(|line| line.to_str().unwrap_or_default());
    let mut hops = lines.flat_map(|line| line.split(',')).rev().map(|hop| hop.trim().parse::<IpAddr>().ok());
    let (mut address, mut certain) = (peer.to_canonical(), !is_proxied(headers));
    while trusted.contains(&address) {
        let Some(hop) = hops.next().flatten() else { return (address, false) };
        (address, certain) = (hop.to_canonical(), true);
    }
    let private = match address {
        IpAddr::V4(address) => address.is_private() || address.is_link_local(),
        IpAddr::V6(address) => address.is_unique_local() || address.is_unicast_link_local(),
    };
    (address, certain && (private || address.is_loopback()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn forwarded_address_is_believed_only_from_a_trusted_proxy() {
        let ip = |text: &str| text.parse::<IpAddr>().unwrap();
        let headers = |value| HeaderMap::from_iter([(FORWARDED_FOR.parse().unwrap(), HeaderValue::from_static(value))]);
        let (proxy, forged) = (ip("127.0.0.1"), headers("192.168.1.2, 203.0.113.7"));
        assert_eq!(source(proxy, &forged, &[]), (proxy, false));
        assert_eq!(source(proxy, &forged, &[proxy]), (ip("203.0.113.7"), false));
        assert_eq!(source(ip("203.0.113.9"), &headers("192.168.1.2"), &[proxy]), (ip("203.0.113.9"), false));
        assert_eq!(source(proxy, &headers("192.168.1.2"), &[proxy]), (ip("192.168.1.2"), true));
        assert_eq!(source(proxy, &HeaderMap::new(), &[proxy]), (proxy, false));
    }
}
