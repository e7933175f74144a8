//! The pages that lead to a session.

use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Redirect};
use hearthgate_gateway::{AccountError, Session};
use hearthgate_identity::Stage;
use maud::html;

use crate::layout::{Page, Reply, button, form, new_password, passkey_button};
use crate::parts::{Tone, notice};
use crate::visit::Visit;

pub(crate) async fn page(visit: Visit) -> Reply {
    if visit.watched_session().await.is_ok() {
        return Ok(Redirect::to("/").into_response());
    }
    show(&visit, None)
}

pub(crate) async fn submit(visit: Visit) -> Reply {
    let (accounts, visitor) = (&visit.accounts, &visit.visitor);
    let admitted = match visit.field("credential") {
        "" => accounts.sign_in(visitor, visit.field("name"), visit.field("password").into()).await,
        _ => accounts.sign_in_with_passkey(visitor, &visit.passkey(&visit.site()?)).await,
    };
    admitted.map(|admitted| visit.admit(admitted)).or_else(|problem| show(&visit, Some(problem)))
}

pub(crate) async fn challenge(visit: Visit) -> Reply {
    let challenge = visit.accounts.ask_for_passkey(&visit.site()?, &visit.visitor)?;
    Ok(([(CONTENT_TYPE, "application/json")], challenge.to_string()).into_response())
}

pub(crate) async fn confirm_page(visit: Visit) -> Reply {
    let session = visit.any_session().await?;
    match session.stage {
        Stage::Approved => Ok(visit.admit(visit.accounts.resume(&session).await?)),
        Stage::AwaitingApproval => show_waiting(&visit, &session),
        _ => show_confirm(&visit, &session, None).await,
    }
}

pub(crate) async fn confirm(visit: Visit) -> Reply {
    let session = visit.any_session().await?;
    match visit.confirm(&session).await {
        Ok(admitted) => Ok(visit.admit(admitted)),
        Err(refused @ AccountError::Forbidden(_)) => Err(refused.into()),
        Err(problem) => show_confirm(&visit, &session, Some(problem)).await,
    }
}

pub(crate) async fn join_page(visit: Visit) -> Reply {
    show_join(&visit, None).await
}

pub(crate) async fn join(visit: Visit) -> Reply {
    match visit.accounts.join(&visit.visitor, visit.secret(), visit.field("name"), visit.field("password").into()).await
    {
        Ok(admitted) => Ok(visit.admit(admitted)),
        Err(refused @ AccountError::Forbidden(_)) => Err(refused.into()),
        Err(problem) => show_join(&visit, Some(problem)).await,
    }
}

/// A messenger that previews the link must not sign in, so it takes a tap.
pub(crate) async fn pass_page(visit: Visit) -> Reply {
    let holder = visit.accounts.pass_holder(visit.secret()).await?;
    Page::new(format!("Welcome, {}", holder.id), None).lead("You have a pass for some of this home’s devices.").show(
        html! {
            section {
                (form(&visit, visit.uri.path(), &[], html! { button { "Open my devices" } }))
                p { small { "Keep this link to yourself. It lets you in again until the pass ends." } }
            }
        },
    )
}

pub(crate) async fn open_pass(visit: Visit) -> Reply {
    Ok(visit.admit(visit.accounts.open_pass(&visit.visitor, visit.secret()).await?))
}

pub(crate) async fn sign_out(visit: Visit) -> Reply {
    let session = visit.any_session().await?;
    visit.accounts.sign_out(&session, &session.id, false).await?;
    let mut response = Redirect::to("/signin").into_response();
    visit.set_cookie(&mut response, "session", String::new(), Some(0));
    Ok(response)
}

fn show(visit: &Visit, problem: Option<AccountError>) -> Reply {
    let ended = visit.session_secret.is_some() && problem.is_none();
    Page::new("Sign in", problem).show(html! {
        @if visit.demo.is_some() {
            (notice(Tone::Accent, "This is a simulated home. Open the link that the demo printed to go back in."))
        } @else if ended {
            (notice(Tone::Plain, "Your session or your access has ended. If you have a pass, open its link again."))
        }
        section {
            (form(visit, "/signin", &[], html! {
                label {
                    "Name"
                    input name="name" value=(visit.field("name")) autocomplete="username" autocapitalize="none" required;
                }
                label { "Password" input type="password" name="password" autocomplete="current-password" required; }
                button { "Sign in" }
            }))
            div .actions { (passkey_button(visit, "/signin", "/challenge", "Sign in with a passkey", &[])) }
        }
        p { small { "Locked out? On the gateway, run " code { "hearthgate account recover NAME" } "." } }
    })
}

/// The reasons are not shown here: whoever has only the password would learn what to imitate.
fn show_waiting(visit: &Visit, session: &Session) -> Reply {
    let id = format!("{:.8}", session.id);
    Page { refresh: true, ..Page::new("Waiting for approval", None) }.show(html! {
        section #waiting data-live {
            p { "This sign-in is unusual, and your account has no second factor, so an owner has been asked about it." }
            p { "Tell them this code: " strong #request { (id) } ". The page goes on by itself once they approve." }
            p { small { "If you are the owner, run " code { "hearthgate account approve " (id) } " on the gateway." } }
            (button(visit, "/signout", "Cancel", &[]))
        }
    })
}

async fn show_confirm(visit: &Visit, session: &Session, problem: Option<AccountError>) -> Reply {
    let (profile, next) = (visit.accounts.profile(session).await?, [("next", visit.next())]);
    Page::new("Confirm that it is you", problem).show(html! {
        section {
            @if visit.demo.is_some() {
                (form(visit, "/confirm", &next, html! {
                    p { "A real home would ask for your second factor here." } button { "Confirm" }
                }))
            } @else if profile.totp || profile.recovery_codes > 0 {
                (form(visit, "/confirm", &next, html! {
                    label {
                        "Code"
                        small {
                            @if profile.totp {
                                "From your authenticator app, or a recovery code."
                            } @else { "A recovery code." }
                        }
                        input name="code" autocomplete="one-time-code" autocapitalize="none" autofocus required;
                    }
                    button { "Confirm" }
                }))
            }
            @if !profile.second_factor && visit.demo.is_none() {
                (form(visit, "/confirm", &next, html! {
                    label { "Password" input type="password" name="password" autocomplete="current-password" required; }
                    button { "Confirm" }
                }))
            }
            div .actions {
                @if !profile.passkeys.is_empty() {
                    (passkey_button(visit, "/confirm", "/challenge", "Use a passkey", &next))
                }
                (button(visit, "/signout", "Sign out", &[]))
            }
        }
    })
}

async fn show_join(visit: &Visit, problem: Option<AccountError>) -> Reply {
    let invited = visit.accounts.invitation(visit.secret()).await?.user;
    let name = invited
        .as_ref()
        .map_or(Some(visit.field("name")).filter(|name| !name.is_empty()).unwrap_or("owner"), |user| &user.id);
    Page::new(if invited.is_some() { "Welcome" } else { "Create the owner" }, problem).show(html! {
        section {
            (form(visit, visit.uri.path(), &[], html! {
                label {
                    "Name" input name="name" value=(name) readonly[invited.is_some()] autocomplete="username" required;
                }
                (new_password())
                button { "Create account" }
            }))
        }
    })
}
