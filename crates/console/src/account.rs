//! One's own account: factors, usual hours and sessions.

use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use hearthgate_gateway::{AccountError, Amendment, Profile, Session, SessionId, Shown};
use hearthgate_identity::Proof;
use hearthgate_types::Hours;
use maud::{Markup, html};

use crate::icons::Icon;
use crate::layout::{Page, Reply, button, form, new_password, passkey_button, session_row, unknown_form};
use crate::parts::{Row, Tone, badge, empty, qr};
use crate::times::local;
use crate::visit::Visit;

const HERE: &str = "/account";

pub(crate) async fn page(visit: Visit) -> Reply {
    show(&visit, Ok(Shown::Done(""))).await
}

pub(crate) async fn submit(mut visit: Visit) -> Reply {
    let session = visit.session().await?;
    match act(&visit, &session).await {
        Err(problem @ AccountError::Wrong(_)) if visit.field("do") == "finish-totp" => {
            let again = visit.accounts.amend(&session, Amendment::StartTotp).await?;
            render(&visit, again, Some(problem)).await
        }
        Ok(Shown::Renewed(news, secret)) => {
            visit.session_secret = Some(secret.clone());
            let mut response = show(&visit, Ok(Shown::Done(news))).await.into_response();
            visit.set_cookie(&mut response, "session", secret, None);
            Ok(response)
        }
        result => show(&visit, result).await,
    }
}

pub(crate) async fn challenge(visit: Visit) -> Reply {
    let session = visit.session().await?;
    let challenge = visit.accounts.ask_for_new_passkey(&visit.site()?, &visit.visitor, &session).await?;
    Ok(([(CONTENT_TYPE, "application/json")], challenge.to_string()).into_response())
}

async fn act(visit: &Visit, session: &Session) -> Result<Shown, AccountError> {
    let site = visit.site();
    let end = async |hostile, done| {
        visit
            .accounts
            .sign_out(session, &SessionId(visit.field("id").into()), hostile)
            .await
            .map(|()| Shown::Done(done))
    };
    let amendment = match visit.field("do") {
        "end" => return end(false, "The session was ended.").await,
        "disown" => {
            return end(true, "The session was ended, and its browser forgotten. Change your password now.").await;
        }
        "password" => Amendment::Password(visit.field("password").into()),
        "start-totp" => Amendment::StartTotp,
        "finish-totp" => Amendment::FinishTotp(visit.field("code")),
        "remove-totp" => Amendment::RemoveTotp,
        "add-passkey" => Amendment::AddPasskey(visit.passkey(site.as_ref().map_err(Clone::clone)?)),
        "remove-passkey" => Amendment::RemovePasskey(visit.field("id")),
        "recovery" => Amendment::RecoveryCodes,
        "hours" => {
            let parts = visit.field("hours").split([',', ';']).filter(|part| !part.trim().is_empty());
            Amendment::Hours(parts.map(str::parse).collect::<Result<_, _>>().map_err(AccountError::Wrong)?)
        }
        _ => return Err(unknown_form()),
    };
    visit.accounts.amend(session, amendment).await
}

async fn show(visit: &Visit, result: Result<Shown, AccountError>) -> Reply {
    match result {
        Ok(shown) => render(visit, shown, None).await,
        Err(problem) => render(visit, Shown::Done(""), Some(problem)).await,
    }
}

async fn render(visit: &Visit, shown: Shown, problem: Option<AccountError>) -> Reply {
    let session = visit.session().await?;
    let page = Page::new("Your account", problem).signed_in(visit, &session).await?;
    let page = page.lead(format!("Signed in as {}.", session.user.id));
    match shown {
        _ if session.proof()? == Proof::PassLink => page.show(html! {
            section {
                (empty(
                    Icon::TICKET,
                    "You are here on a pass",
                    "It needs no account. Its link lets you in until it ends.",
                ))
            }
        }),
        Shown::Done(news) | Shown::Renewed(news, _) => {
            let profile = visit.accounts.profile(&session).await?;
            Page { news: news.into(), ..page }.show(html! {
                div .columns {
                    div { (factors(visit, &profile)) (sessions(visit, &session, &profile)) }
                    div { (settings(visit, &profile)) }
                }
            })
        }
        Shown::Totp(key, url) => Page { title: "Add an authenticator app".into(), ..page }.show(html! {
            section .slim {
                p { "Scan this with the app, or type the key into it." }
                (qr(&url, "The key, as a QR code"))
                p { code #key { (key) } }
                (form(visit, HERE, &[("do", "finish-totp")], html! {
                    label {
                        "The code that the app shows"
                        input name="code" inputmode="numeric" autocomplete="one-time-code" required;
                    }
                    button { "Add the app" }
                }))
            }
        }),
        Shown::RecoveryCodes(codes) => Page { title: "Your recovery codes".into(), ..page }.show(html! {
            section .slim {
                p {
                    "Keep these away from your phone. Each stands in for a second factor once. They are not shown again."
                }
                ul #codes { @for code in codes { li { code { (code) } } } }
                a .button href=(HERE) { "I have saved them" }
            }
        }),
    }
}

fn factors(visit: &Visit, profile: &Profile) -> Markup {
    html! {
        section {
            h2 { "Second factors" }
            @if !profile.second_factor {
                p {
                    "You have none. Without one, an unusual sign-in waits for an owner, and you cannot administer the home."
                }
            }
            ul .rows {
                @for (id, name, origin, added) in &profile.passkeys {
                    (Row::new(Icon::KEY, Tone::Good, format!("Passkey, made in {name}"))
                        .detail(format!("For {origin} · {}", local(visit, *added)))
                        .end(button(visit, HERE, "Remove passkey", &[("do", "remove-passkey"), ("id", id)])))
                }
                @if profile.totp {
                    (Row::new(Icon::SHIELD, Tone::Good, "Authenticator app").end(button(
                        visit,
                        HERE,
                        "Remove app",
                        &[("do", "remove-totp")],
                    )))
                }
                @if profile.second_factor {
                    (Row::new(Icon::SCROLL, Tone::Plain, format!("{} recovery codes left", profile.recovery_codes))
                        .end(button(visit, HERE, "Make new codes", &[("do", "recovery")])))
                }
            }
            div .actions {
                (passkey_button(visit, HERE, "/account/challenge", "Add a passkey", &[("do", "add-passkey")]))
                @if !profile.totp { (button(visit, HERE, "Add an authenticator app", &[("do", "start-totp")])) }
            }
        }
    }
}

fn sessions(visit: &Visit, own: &Session, profile: &Profile) -> Markup {
    html! {
        section {
            h2 { "Sessions" }
            ul .rows {
                @for session in profile.sessions.iter().take(40) {
                    (session_row(visit, session).end(html! {
                        @if session.id == own.id {
                            (badge(Tone::Good, "This one"))
                        } @else {
                            (button(visit, HERE, "End", &[("do", "end"), ("id", &session.id.0)]))
                            (button(visit, HERE, "Not me", &[("do", "disown"), ("id", &session.id.0)]))
                        }
                    }))
                }
            }
        }
    }
}

fn settings(visit: &Visit, profile: &Profile) -> Markup {
    let hours = profile.hours.iter().map(Hours::to_string).collect::<Vec<_>>().join(", ");
    html! {
        section {
            h2 { "Usual hours" }
            (form(visit, HERE, &[("do", "hours")], html! {
                label {
                    "When you sign in"
                    small { "Such as 06:30-23:00. Leave it empty, and they are learnt from your sign-ins." }
                    input name="hours" value=(hours);
                }
                button .quiet { "Save hours" }
            }))
        }
        section {
            h2 { "Password" }
            (form(visit, HERE, &[("do", "password")], html! { (new_password()) button .quiet { "Change password" } }))
        }
    }
}
