//! One record: what happened, the rule that decided, the facts, what came next, and its receipt.

use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::IntoResponse;
use hearthgate_gateway::{AccountError, Session, Story};
use hearthgate_log::{Body, Decision};
use hearthgate_types::{DeviceId, Outcome, RecordIndex};
use maud::{Markup, html};

use crate::icons::Icon;
use crate::layout::{Page, Reply};
use crate::parts::{Row, Tone, badge, card, notice, pairs};
use crate::sentences::{Sentence, caller};
use crate::visit::Visit;
use crate::{credentials, rules, words};

pub(crate) async fn page(visit: Visit) -> Reply {
    let (session, index) = (visit.session().await?, index(&visit)?);
    let story = visit.household.story(&session, index).await?;
    let (body, time) = (&story.entry.body, visit.civil(story.entry.time));
    let sentence = Sentence::of(body, None);
    let page = Page::new(format!("Record {index}"), None).signed_in(&visit, &session).await?;
    let sections = match body {
        Body::Decision(decision) => html! {
            div {
                @if decision.decision || decision.shared.is_none() { (why(&story, decision)) }
                @if let Some(shared) = &decision.shared { (crate::consortium::part_in(shared)) }
                (sequel(&visit, &story, decision).await?)
                (proof(index))
            }
            div {
                // It tells of someone's habits, which would help whoever has taken over their account.
                @if let Some(scored) = decision.model.as_ref().filter(|scored| story.whole && !scored.odd.is_empty()) {
                    (notice(Tone::Warn, words::odd(&scored.odd)))
                }
                (facts(decision, story.whole))
            }
        },
        Body::Visit(it) => html! { (credentials::proofs(it, story.entry.time)) (proof(index)) },
        _ => html! { (details(&visit, &session, body).await) (proof(index)) },
    };
    Page { back: Some(("/activity", "Activity")), ..page }.show(html! {
        section .headline {
            span class={ "disc " (sentence.tone.class()) } { (sentence.icon) }
            div .words {
                p { (sentence.text) }
                @if !sentence.detail.is_empty() { div { (sentence.detail) } }
                small { (time.strftime("%A %-d %B %Y, %H:%M:%S")) }
            }
            @if let Body::Decision(decision) = body {
                @let (label, tone, _) = words::outcome(decision.outcome);
                (badge(tone, label))
            }
        }
        div .columns { (sections) }
    })
}

pub(crate) async fn receipt(visit: Visit) -> Reply {
    let (session, index) = (visit.session().await?, index(&visit)?);
    let receipt = visit.household.receipt(&session, index).await?;
    let name = format!("attachment; filename=record-{index}.tlog-proof");
    Ok(([(CONTENT_TYPE, "text/plain; charset=utf-8"), (CONTENT_DISPOSITION, &name)], receipt.to_string())
        .into_response())
}

fn index(visit: &Visit) -> Result<RecordIndex, AccountError> {
    let number = visit.uri.path().split('/').nth(2).and_then(|number| number.parse().ok());
    number.map(RecordIndex).ok_or_else(|| AccountError::Wrong("That is not the number of a record.".into()))
}

fn why(story: &Story, decision: &Decision<'_>) -> Markup {
    let passes = decision.rules.iter().filter_map(|id| id.strip_prefix("pass:"));
    card(
        "The rule that decided",
        html! {
            @if decision.barred {
                p { "The gateway refused this for a cause of its own, before any rule was asked." }
            } @else if decision.rules.is_empty() {
                p {
                    "No rule allowed it, and what no rule allows is refused."
                    @if !story.rules.is_empty() { " This one would have, on its terms:" }
                }
            }
            ul .rows {
                @for (rule, text) in &story.rules { (rules::row(rule, text.as_deref())) }
                @for name in passes { (Row::new(Icon::TICKET, Tone::Good, html! { "The pass " b { (name) } })) }
            }
        },
    )
}

fn facts(decision: &Decision<'_>, whole: bool) -> Markup {
    let all = decision
        .facts
        .records()
        .into_iter()
        .filter(|(name, _)| whole || *name == "auth")
        .flat_map(|(_, record)| record);
    let known = all.take(120).filter_map(|(name, value)| words::fact(name, value));
    card("What the gateway knew", pairs([("Came through".into(), caller(&decision.caller))].into_iter().chain(known)))
}

async fn sequel(visit: &Visit, story: &Story, decision: &Decision<'_>) -> Result<Markup, AccountError> {
    let snapshot = visit.accounts.gateway().snapshot().await?;
    let binding = snapshot.bindings().get(&DeviceId(decision.request.resource.entity.id.clone()));
    Ok(card(
        "What happened next",
        html! {
            div #sequel data-live {
                ul .rows {
                    @if let Some(hold) = decision.hold {
                        (Row::new(
                            Icon::CLOCK,
                            Tone::Warn,
                            "The request that was held",
                        ).link(format!("/activity/{hold}")))
                    }
                    @for record in &story.sequel {
                        (Sentence::of(&record.entry.body, binding).row()
                            .end(html! { small { (visit.civil(record.entry.time).strftime("%H:%M:%S")) } })
                            .link(format!("/activity/{}", record.index)))
                    }
                }
                @if story.sequel.is_empty() {
                    small {
                        @match decision.outcome {
                            _ if decision.observed && !decision.decision =>
                                "Observe mode was on, so the command was forwarded.",
                            Outcome::Deny => "Nothing was sent to the device.",
                            Outcome::Hold => "Nobody has answered it.",
                            Outcome::Allow => "No device has reported back.",
                        }
                    }
                }
            }
        },
    ))
}

async fn details(visit: &Visit, session: &Session, body: &Body<'_>) -> Markup {
    let all = match body {
        Body::Change(change) => {
            let maker = visit.household.maker(session, &change.by).await.map(|owner| owner.id.into());
            let what = words::capital(&words::plain(&change.what));
            vec![("Made by", html! { (maker.unwrap_or_else(|| caller(&change.by))) }), ("In full", html! { (what) })]
        }
        Body::Account(event) => {
            let factors =
                (!event.factors.is_empty()).then(|| ("Identified by", html! { (words::factors(&event.factors)) }));
            event.address.map(|address| ("From", html! { (address) })).into_iter().chain(factors).collect()
        }
        Body::Report(report) => {
            vec![("Follows on", html! { a href={ "/activity/" (report.record) } { "Record " (report.record) } })]
        }
        Body::Flood(flood) => flood
            .samples
            .iter()
            .map(|(what, times)| ("Refused", html! { (what) ", " (words::count(*times, "time")) }))
            .collect(),
        _ => Vec::new(),
    };
    if all.is_empty() {
        html! {}
    } else {
        card("Details", pairs(all))
    }
}

fn proof(index: RecordIndex) -> Markup {
    card(
        "Receipt",
        html! {
            p {
                "It proves to anyone that this record is in the home’s signed log. \
                 They need only the home’s public key, and no access."
            }
            div .actions {
                a .button.quiet href={ "/activity/" (index) "/receipt" } download {
                    (Icon::DOWNLOAD) "Download the receipt"
                }
                a href="/log/key" { "Public key" }
            }
        },
    )
}
