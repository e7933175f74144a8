//! Held commands and unusual sign-ins, each approved or refused in one tap.

use axum::response::IntoResponse;
use hearthgate_gateway::{AccountError, Approver, Hold, Notice, Profile, Session, SessionId};
use hearthgate_types::RecordIndex;
use maud::{Markup, html};

use crate::icons::Icon;
use crate::layout::{Failure, Page, Reply, button, form, passkey_button, unknown_form};
use crate::parts::{Row, Tone, card, empty, field, notice, pairs};
use crate::sentences::{deed, name};
use crate::times::local;
use crate::visit::Visit;
use crate::{home, words};

const HERE: &str = "/approvals";
const SHOWN: usize = 20;

pub(crate) async fn page(visit: Visit) -> Reply {
    show(&visit, Ok(String::new())).await
}

/// A form that brings a second factor renews the session with it, and then goes on.
pub(crate) async fn submit(mut visit: Visit) -> Reply {
    let session = visit.session().await?;
    if visit.field("code").is_empty() && visit.field("credential").is_empty() {
        return show(&visit, act(&visit).await).await;
    }
    let secret = match visit.confirm(&session).await {
        Ok(admitted) => admitted.session,
        Err(problem) => return show(&visit, Err(problem)).await,
    };
    visit.session_secret = Some(secret.clone());
    let mut response = show(&visit, act(&visit).await).await.into_response();
    visit.set_cookie(&mut response, "session", secret, None);
    Ok(response)
}

/// How many things wait for this session's answer.
pub(crate) async fn count(visit: &Visit, session: &Session) -> Result<usize, AccountError> {
    let holds = visit.accounts.gateway().holds_for(&session.credential()?).await?;
    let sign_ins = visit.accounts.waiting_sign_ins(session).await.unwrap_or_default();
    Ok(holds.iter().filter(|hold| hold.subject != session.user).count() + sign_ins.len())
}

async fn act(visit: &Visit) -> Result<String, AccountError> {
    let (session, accounts, id) = (visit.session().await?, &visit.accounts, SessionId(visit.field("id").into()));
    let (approver, hold) = (Approver::Caller(session.credential()?), RecordIndex(id.0.parse().unwrap_or(u64::MAX)));
    match visit.field("do") {
        "approve" => {
            visit.household.admit_approver(&session, hold).await?;
            home::ending(visit.dispatcher.approve(&approver, hold).await?, "Approved, and carried out.".into())
        }
        "reject" => {
            home::ending(visit.dispatcher.reject(&approver, hold).await?, "The request was turned down.".into())
        }
        "admit" => accounts.approve(&session, &id).await.map(|()| "The sign-in was approved.".into()),
        "disown" => {
            let ended = accounts.end_session(&session, &id, true).await;
            ended.map(|()| "It was refused. They should change their password.".into())
        }
        _ => Err(unknown_form()),
    }
}

async fn show(visit: &Visit, result: Result<String, AccountError>) -> Reply {
    let session = visit.session().await?;
    let page = Page::new("Approvals", None).signed_in(visit, &session).await?.after(result);
    let (holds, mut waiting) = (visit.accounts.gateway().holds_for(&session.credential()?).await?, Vec::new());
    for hold in holds.iter().take(SHOWN) {
        waiting.push(command(visit, &session, hold).await?);
    }
    let overview = visit.accounts.overview(&session).await;
    let sign_ins = visit.accounts.waiting_sign_ins(&session).await.unwrap_or_default();
    waiting.extend(sign_ins.iter().take(SHOWN).map(|other| sign_in(visit, other)));
    page.lead("Requests that wait for a person’s word.").show(html! {
        @if matches!(overview, Err(AccountError::Unconfirmed)) {
            (notice(Tone::Accent, html! {
                a href="/confirm?next=/approvals" { "Confirm that it is you" } " to see unusual sign-ins."
            }))
        }
        div #waiting data-live {
            @if waiting.is_empty() {
                section {
                    (empty(
                        Icon::APPROVALS,
                        "Nothing is waiting",
                        "When a rule holds a command, or a sign-in is unusual, it shows here.",
                    ))
                }
            }
            div .columns { @for request in waiting { (request) } }
            @if holds.len() > SHOWN { p { small { (holds.len() - SHOWN) " more are waiting behind these." } } }
        }
        @if let Ok(overview) = &overview { (unusual(visit, &overview.notices, &overview.importance)) }
    })
}

async fn command(visit: &Visit, session: &Session, hold: &Hold) -> Result<Markup, Failure> {
    let (id, own) = (hold.id.to_string(), hold.subject == session.user);
    let (approve, reject) = ([("do", "approve"), ("id", &id)], [("do", "reject"), ("id", &id)]);
    let may = !own || visit.accounts.gateway().may_approve_own(&session.credential()?, hold).await?;
    let stale = may && visit.household.needs_fresh_factor(session, hold).await?;
    // Someone who has only a pass has no account.
    let profile = if stale { visit.accounts.profile(session).await.ok() } else { None };
    Ok(html! {
        section .request data-key=(id) {
            div .row {
                span .disc.warn { (Icon::CLOCK) }
                div .words {
                    h2 {
                        @if own { "You asked to " } @else { (name(&hold.subject)) " asks to " }
                        @for (at, intent) in hold.intents.iter().take(6).enumerate() {
                            @if at > 0 { ", and " }
                            (deed(&intent.request(hold.subject.clone()), false))
                        }
                        @if hold.intents.len() > 6 { ", and " (hold.intents.len() - 6) " more" }
                    }
                    small { (words::reason(&hold.reason)) ". Runs out " (local(visit, hold.expires)) "." }
                }
            }
            @if (!own || (may && !stale)) && !hold.odd.is_empty() { (notice(Tone::Warn, words::odd(&hold.odd))) }
            @if stale { (second_factor(visit, profile.as_ref(), &approve, own)) }
            div .actions {
                @if may && !stale { (form(visit, HERE, &approve, html! { button { (Icon::CHECK) "Approve" } })) }
                (button(visit, HERE, if own { "Take it back" } else { "Refuse" }, &reject))
            }
        }
    })
}

fn second_factor(visit: &Visit, profile: Option<&Profile>, approve: &[(&str, &str)], own: bool) -> Markup {
    let why = if own { "It is your own request" } else { "This device is critical" };
    html! {
        @match profile.filter(|profile| profile.second_factor) {
            _ if visit.demo.is_some() => (form(visit, HERE, approve, html! {
                p { small { (why) ", so a real home would ask for your second factor now." } }
                button name="code" value="simulated" { (Icon::CHECK) "Approve" }
            })),
            None => (notice(Tone::Warn, html! {
                (why) ", so approving takes a second factor. " a href="/account" { "Add one" } "."
            })),
            Some(profile) => {
                @if profile.totp || profile.recovery_codes > 0 {
                    (form(visit, HERE, approve, html! {
                        (field("Code", &format!("{why}, so approving takes a fresh code."), html! {
                            input name="code" autocomplete="one-time-code" autocapitalize="none" required;
                        }))
                        button { (Icon::CHECK) "Approve" }
                    }))
                }
                @if !profile.passkeys.is_empty() {
                    div .actions { (passkey_button(visit, HERE, "/challenge", "Approve with a passkey", approve)) }
                }
            }
        }
    }
}

fn sign_in(visit: &Visit, session: &Session) -> Markup {
    let (id, sighting) = (session.id.0.as_str(), &session.sighting);
    html! {
        section .request data-key=(id) {
            div .row {
                span .disc.warn { (Icon::KEY) }
                div .words {
                    h2 { "Is this " (name(&session.user)) " signing in?" }
                    small {
                        (sighting.agent) " at " (sighting.address) ", " (local(visit, sighting.time)) ". "
                        (session.reasons.join(". ")) "."
                    }
                }
            }
            p { "Ask them for the code on their screen. It should be " code .chip { (format!("{:.8}", session.id)) } }
            div .actions {
                (form(visit, HERE, &[("do", "admit"), ("id", id)], html! { button { (Icon::CHECK) "Approve" } }))
                (button(visit, HERE, "Not them", &[("do", "disown"), ("id", id)]))
            }
        }
    }
}

fn unusual(visit: &Visit, notices: &[Notice], importance: &[(&str, f64)]) -> Markup {
    card(
        "Unusual sign-ins this week",
        html! {
            @if notices.is_empty() { small { "None." } }
            ul #notices .rows {
                @for notice in notices.iter().take(SHOWN) {
                    (Row::new(Icon::KEY, Tone::Plain, html! { (name(&notice.user)) ", " (local(visit, notice.time)) })
                        .detail(format!("{}. {}. {}", notice.from, notice.reasons.join(". "), notice.result())))
                }
            }
            @if !importance.is_empty() {
                details {
                    summary { "What counts in judging a sign-in" }
                    (pairs(importance.iter().map(|(feature, share)| (feature, format!("{:.0}%", share * 100.0)))))
                }
            }
        },
    )
}
