//! What owners see: sign-ins that wait, unusual ones, everyone's sessions, and invitations.

use hearthgate_gateway::{AccountError, Overview, Session, SessionId};
use hearthgate_identity::Stage;
use hearthgate_types::EntityId;
use maud::{Markup, html};

use crate::layout::{Page, Reply, button, describe, local};
use crate::parts::qr;
use crate::visit::Visit;

const HERE: &str = "/people";

pub(crate) async fn page(visit: Visit) -> Reply {
    show(&visit, Ok("")).await
}

pub(crate) async fn submit(visit: Visit) -> Reply {
    let (_, session) = Page::for_owner(&visit, "People").await?;
    let (accounts, id) = (&visit.accounts, SessionId(visit.field("id").into()));
    let result = match visit.field("do") {
        "approve" => accounts.approve(&session, &id).await.map(|()| "The sign-in was approved."),
        "end" => accounts.end_session(&session, &id, false).await.map(|()| "The session was ended."),
        "disown" => accounts
            .end_session(&session, &id, true)
            .await
            .map(|()| "It was refused. They should change their password."),
        "invite" => match accounts.invite(&session, &EntityId::user(visit.field("id"))).await {
            Ok(secret) => return show_link(&visit, &session, &secret).await,
            Err(problem) => Err(problem),
        },
        _ => Err(AccountError::Wrong("The form asks for nothing that this page does.".into())),
    };
    show(&visit, result).await
}

async fn show(visit: &Visit, result: Result<&'static str, AccountError>) -> Reply {
    let (page, session) = Page::for_owner(visit, "People").await?;
    let overview = visit.accounts.overview(&session).await?;
    let page = page.lead("Who can get in, and how.").after(result);
    page.show(html! { (waiting(visit, &overview)) (accounts(visit, &overview)) (unusual(visit, &overview)) })
}

async fn show_link(visit: &Visit, session: &Session, secret: &str) -> Reply {
    let link = format!("{}/join/{secret}", visit.origin);
    Page::new("Invitation", None).signed_in(visit, session).await?.show(html! {
        section {
            p { "Let " strong { (visit.field("id")) } " scan this, or send them the link. It works once, for three days." }
            (qr(&link, "The link, as a QR code"))
            p { code #link { (link) } }
        }
    })
}

fn waiting(visit: &Visit, overview: &Overview) -> Markup {
    let sessions = overview.profiles.iter().flat_map(|profile| &profile.sessions);
    html! {
        @for session in sessions.filter(|session| session.stage == Stage::AwaitingApproval) {
            section {
                h2 { "Is this " (session.user.id) "?" }
                p { (describe(visit, session)) }
                p { "Ask them for the code on their screen. It should be " strong { (format!("{:.8}", session.id)) } "." }
                div .actions {
                    (button(visit, HERE, "Approve", &[("do", "approve"), ("id", &session.id.0)]))
                    (button(visit, HERE, "Not them", &[("do", "disown"), ("id", &session.id.0)]))
                }
            }
        }
    }
}

fn accounts(visit: &Visit, overview: &Overview) -> Markup {
    html! {
        @for profile in &overview.profiles {
            section {
                h2 { (profile.user.id) }
                small { @if profile.second_factor { "Has a second factor" } @else { "Has only a password" } }
                ul .rows {
                    @for session in &profile.sessions {
                        li { div { (describe(visit, session)) } (button(visit, HERE, "End", &[("do", "end"), ("id", &session.id.0)])) }
                    }
                }
            }
        }
        section {
            h2 { "Without an account" }
            small { "Add people with " code { "hearthgate user add NAME --role ROLE" } "." }
            ul .rows {
                @for user in overview.uninvited.iter().take(200) {
                    li { div { (user.id) } (button(visit, HERE, "Invite", &[("do", "invite"), ("id", &user.id)])) }
                }
            }
        }
    }
}

fn unusual(visit: &Visit, overview: &Overview) -> Markup {
    html! {
        section {
            h2 { "Unusual sign-ins this week" }
            @if overview.notices.is_empty() { p { "None." } }
            ul #notices .rows {
                @for notice in &overview.notices {
                    li { div {
                        strong { (notice.user.id) } ", " (notice.from) br;
                        small { (local(visit, notice.time)) @for reason in &notice.reasons { br; (reason) } br; (notice.result()) }
                    } }
                }
            }
            @if !overview.importance.is_empty() {
                details {
                    summary { "What counts in judging a sign-in" }
                    ul { @for (feature, share) in &overview.importance { li { (feature) ": " (format!("{:.0}%", share * 100.0)) } } }
                }
            }
        }
    }
}
