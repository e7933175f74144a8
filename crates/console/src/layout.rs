//! What every page shares. `maud` escapes all text that goes into one.

use axum::http::StatusCode;
use axum::http::header::RETRY_AFTER;
use axum::response::{Html, IntoResponse, Redirect, Response};
use hearthgate_gateway::{AccountError, Session};
use jiff::Timestamp;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use qrcode::QrCode;
use qrcode::render::svg;

use crate::visit::Visit;

pub(crate) type Reply = Result<Response, Failure>;

/// An error that no form can show beside itself.
pub(crate) struct Failure(AccountError);

/// A page, with what the last form did.
#[derive(Default)]
pub(crate) struct Page {
    pub(crate) title: &'static str,
    /// The links of someone who is signed in.
    pub(crate) menu: Option<Markup>,
    pub(crate) problem: Option<AccountError>,
    pub(crate) news: &'static str,
    /// Whether the browser should ask for it again every few seconds.
    pub(crate) refresh: bool,
}

impl Page {
    pub(crate) fn new(title: &'static str, problem: Option<AccountError>) -> Self {
        Self { title, problem, ..Self::default() }
    }

    pub(crate) async fn signed_in(mut self, visit: &Visit, session: &Session) -> Result<Self, Failure> {
        let administrator = visit.accounts.is_administrator(session).await?;
        self.menu = Some(html! {
            a href="/account" { "Account" }
            @if administrator { a href="/people" { "People" } }
            (button(visit, "/signout", "Sign out", &[]))
        });
        Ok(self)
    }

    pub(crate) fn show(self, content: Markup) -> Reply {
        match self.problem {
            Some(elsewhere @ (AccountError::SignedOut | AccountError::Unconfirmed)) => Err(Failure(elsewhere)),
            _ => Ok(self.render(content)),
        }
    }

    fn render(self, content: Markup) -> Response {
        let markup = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    @if self.refresh { meta http-equiv="refresh" content="3"; }
                    title { (self.title) " · hearthgate" }
                    link rel="icon" href="data:,";
                    link rel="stylesheet" href="/style.css";
                    script type="module" src="/pages.js" {}
                }
                body data-events=[self.menu.as_ref().map(|_| "/events")] {
                    header { strong { "hearthgate" } @if let Some(menu) = &self.menu { (menu) } }
                    main {
                        h1 { (self.title) }
                        p #problem .problem role="alert" { @if let Some(problem) = &self.problem { (problem) } }
                        p .news role="status" { (self.news) }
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

impl From<AccountError> for Failure {
    fn from(error: AccountError) -> Self {
        Self(error)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        match self.0 {
            AccountError::SignedOut => Redirect::to("/signin").into_response(),
            AccountError::Unconfirmed => Redirect::to("/confirm").into_response(),
            problem => {
                Page::new("That did not work", Some(problem)).render(html! { p { a href="/" { "Go to the start" } } })
            }
        }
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

pub(crate) fn qr(text: &str, label: &str) -> Markup {
    let drawn = QrCode::new(text).map(|code| code.render::<svg::Color<'_>>().build()).unwrap_or_default();
    html! { div .qr role="img" aria-label=(label) { (PreEscaped(drawn.find("<svg").map_or("", |start| &drawn[start..]))) } }
}

pub(crate) fn local(visit: &Visit, time: Timestamp) -> String {
    visit.accounts.gateway().settings().time_zone.to_datetime(time).strftime("%a %-d %b, %H:%M").to_string()
}

pub(crate) fn describe(visit: &Visit, session: &Session) -> Markup {
    html! {
        (session.sighting.agent) " at " (session.sighting.address) br;
        small {
            (local(visit, session.sighting.time)) " · "
            (session.stage.proof().map_or("not finished".into(), |proof| proof.factors().join(" and ")))
            @for reason in &session.reasons { br; (reason) }
        }
    }
}

fn hidden(visit: &Visit, fields: &[(&str, &str)]) -> Markup {
    html! {
        input type="hidden" name="csrf" value=(visit.csrf());
        @for (name, value) in fields { input type="hidden" name=(name) value=(value); }
    }
}
