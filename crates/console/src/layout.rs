//! What every page shares. `maud` escapes all text that goes into one.

use axum::http::StatusCode;
use axum::http::header::RETRY_AFTER;
use axum::response::{Html, IntoResponse, Redirect, Response};
use hearthgate_gateway::{AccountError, Session};
use maud::{DOCTYPE, Markup, html};

use crate::icons::Icon;
use crate::navigation::Menu;
use crate::parts::{Row, Tone, notice};
use crate::routes::ASSETS_VERSION;
use crate::times::local;
use crate::visit::Visit;
use crate::{approvals, demo, words};

const FAVICON: &str = "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 24 24'%3E\
                       %3Cpath fill='%23c2500f' d='M2 11 12 2l10 9v11H2z'/%3E%3C/svg%3E";

pub(crate) type Reply = Result<Response, Failure>;

/// What stands in for a page.
pub(crate) enum Failure {
    /// An error that no form can show beside itself.
    Error(AccountError),
    /// The visitor must confirm who they are, and then come back to this address.
    Confirm(String),
    /// An owner's page was asked for by an owner whose account has only a password.
    OneFactor(Box<Page>),
}

/// A page, with what the last form did.
#[derive(Default)]
pub(crate) struct Page {
    pub(crate) title: String,
    /// A sentence under the title.
    pub(crate) lead: String,
    /// The address and the name of the page above this one.
    pub(crate) back: Option<(&'static str, &'static str)>,
    /// The menu of someone who is signed in.
    pub(crate) menu: Option<Menu>,
    pub(crate) problem: Option<AccountError>,
    pub(crate) news: String,
    /// Whether a browser without script should load it again every few seconds.
    pub(crate) refresh: bool,
}

impl Page {
    pub(crate) fn new(title: impl Into<String>, problem: Option<AccountError>) -> Self {
        Self { title: title.into(), problem, ..Self::default() }
    }

    /// A page that only an owner who has proved two factors gets. Anyone else gets the failure.
    pub(crate) async fn for_owner(visit: &Visit, title: impl Into<String>) -> Result<(Self, Session), Failure> {
        let session = visit.session().await?;
        let page = Self::new(title, None).signed_in(visit, &session).await?;
        match visit.accounts.admit_administrator(&session).await {
            Ok(()) => Ok((page, session)),
            Err(AccountError::Unconfirmed) if visit.accounts.profile(&session).await?.second_factor => {
                Err(Failure::Confirm(visit.uri.to_string()))
            }
            Err(AccountError::Unconfirmed) => Err(Failure::OneFactor(Box::new(page))),
            Err(error) => Err(error.into()),
        }
    }

    pub(crate) async fn signed_in(mut self, visit: &Visit, session: &Session) -> Result<Self, Failure> {
        let (owner, sign_out) =
            (visit.accounts.is_administrator(session).await?, button(visit, "/signout", "Sign out", &[]));
        let banner = html! {
            @if let Some(demo) = &visit.demo { (demo::banner(visit, demo, session)) }
            @if owner && visit.dispatcher.is_observing() {
                aside .banner.bad aria-label="Observe mode" {
                    "Observe mode is on: what the rules refuse on MQTT still goes through."
                }
            }
        };
        let waiting = approvals::count(visit, session).await?;
        self.menu = Some(Menu { owner, path: visit.uri.path().into(), waiting, sign_out, banner });
        Ok(self)
    }

    pub(crate) fn lead(self, lead: impl Into<String>) -> Self {
        Self { lead: lead.into(), ..self }
    }

    /// Says what a form did, or why it did nothing.
    pub(crate) fn after(self, result: Result<impl Into<String>, AccountError>) -> Self {
        match result {
            Ok(news) => Self { news: news.into(), ..self },
            Err(problem) => Self { problem: Some(problem), ..self },
        }
    }

    /// The script keeps each element that has an id and `data-live` up to date, by asking for the page again.
    pub(crate) fn show(self, content: Markup) -> Reply {
        match self.problem {
            Some(elsewhere @ (AccountError::SignedOut | AccountError::Unconfirmed)) => Err(elsewhere.into()),
            _ => Ok(self.render(content)),
        }
    }

    fn render(self, content: Markup) -> Response {
        let markup = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1, viewport-fit=cover";
                    @if self.refresh { noscript { meta http-equiv="refresh" content="3"; } }
                    title { (self.title) " · hearthgate" }
                    link rel="icon" href=(FAVICON);
                    link rel="stylesheet" href={ "/style.css?" (*ASSETS_VERSION) };
                    script type="module" src={ "/pages.js?" (*ASSETS_VERSION) } {}
                }
                body .door[self.menu.is_none()] data-events=[self.menu.as_ref().map(|_| "/events")] {
                    header {
                        @if self.menu.is_some() { a .skip href="#main" { "Skip to the content" } }
                        div .brand { (Icon::HEARTH) "hearthgate" }
                        @if let Some(menu) = &self.menu { (menu.render()) }
                    }
                    @if let Some(menu) = &self.menu { (menu.banner) }
                    main #main {
                        @if let Some((to, name)) = self.back { a .back href=(to) { (Icon::BACK) (name) } }
                        h1 { (self.title) }
                        @if !self.lead.is_empty() { p .lead { (self.lead) } }
                        div .messages {
                            p #problem .problem role="alert" {
                                @if let Some(problem) = &self.problem { (words::plain(&problem.to_string())) }
                            }
                            p #news .news role="status" { (self.news) }
                        }
                        (content)
                    }
                }
            }
        };
        let mut response = Html(markup.into_string()).into_response();
        *response.status_mut() = match self.problem {
            None => StatusCode::OK,
            Some(AccountError::Wrong(_)) => StatusCode::UNPROCESSABLE_ENTITY,
            Some(AccountError::Unavailable) => StatusCode::SERVICE_UNAVAILABLE,
            Some(AccountError::Throttled(wait)) => {
                response.headers_mut().insert(RETRY_AFTER, (wait.as_secs() + 1).into());
                StatusCode::TOO_MANY_REQUESTS
            }
            Some(_) => StatusCode::FORBIDDEN,
        };
        response
    }
}

impl<E: Into<AccountError>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        match self {
            Self::Error(AccountError::SignedOut) => Redirect::to("/signin").into_response(),
            Self::Error(AccountError::Unconfirmed) => Redirect::to("/confirm?next=/account").into_response(),
            Self::Confirm(next) => Redirect::to(&address("/confirm", &[("next", &next)])).into_response(),
            Self::Error(problem) => {
                Page::new("That did not work", Some(problem)).render(html! { a .button href="/" { "Go to the start" } })
            }
            Self::OneFactor(page) => {
                let content = html! {
                    (notice(Tone::Warn, "Administration needs two factors, and your account has only a password."))
                    a .button href="/account" { (Icon::KEY) "Add a passkey or an authenticator app" }
                };
                (StatusCode::FORBIDDEN, page.render(content)).into_response()
            }
        }
    }
}

/// A path with a query. Empty values are left out.
pub(crate) fn address(path: &str, query: &[(&str, &str)]) -> String {
    let query: Vec<_> = query.iter().filter(|(_, value)| !value.is_empty()).collect();
    match serde_urlencoded::to_string(query).unwrap_or_default() {
        query if query.is_empty() => path.into(),
        query => format!("{path}?{query}"),
    }
}

/// A form that posts `fields`, and whatever `content` adds.
pub(crate) fn form(visit: &Visit, action: &str, fields: &[(&str, &str)], content: Markup) -> Markup {
    html! { form method="post" action=(action) { (hidden(visit, fields)) (content) } }
}

pub(crate) fn button(visit: &Visit, action: &str, label: &str, fields: &[(&str, &str)]) -> Markup {
    form(visit, action, fields, html! { button .quiet { (label) } })
}

/// A button that the script shows and works, or the reason why passkeys cannot work here.
pub(crate) fn passkey_button(
    visit: &Visit,
    action: &str,
    challenge: &str,
    label: &str,
    fields: &[(&str, &str)],
) -> Markup {
    html! {
        @match visit.site() {
            Ok(_) => form method="post" action=(action) data-challenge=(challenge) hidden {
                (hidden(visit, fields))
                input type="hidden" name="ticket";
                input type="hidden" name="credential";
                button .quiet { (label) }
            },
            Err(why) => p { small { (why) " An authenticator app (TOTP) works at any address." } },
        }
    }
}

pub(crate) fn new_password() -> Markup {
    html! {
        label {
            "New password"
            small { "At least 15 characters. A few unrelated words work well." }
            input type="password" name="password" autocomplete="new-password" required;
        }
    }
}

pub(crate) fn session_row(visit: &Visit, session: &Session) -> Row {
    let (sighting, proof) = (&session.sighting, session.stage.proof());
    let factors = proof.map_or("not finished".into(), |proof| words::factors(proof.factors()));
    Row::new(Icon::KEY, Tone::Plain, format!("{} at {}", words::capital(&sighting.agent.to_string()), sighting.address))
        .detail(html! {
            (words::capital(&local(visit, sighting.time))) " · " (factors)
            @for reason in &session.reasons { br; (reason) }
        })
}

pub(crate) fn unknown_form() -> AccountError {
    AccountError::Wrong("The form asks for nothing that this page does.".into())
}

fn hidden(visit: &Visit, fields: &[(&str, &str)]) -> Markup {
    html! {
        input type="hidden" name="csrf" value=(visit.csrf());
        @for (name, value) in fields { input type="hidden" name=(name) value=(value); }
    }
}
