//! Visits by holders of private credentials, and the issuers whose word counts.

use hearthgate_contracts::Change;
use hearthgate_credentials::{Listing, PSEUDONYM};
use hearthgate_gateway::{AccountError, Record, Session, Snapshot, recheck};
use hearthgate_log::{Body, Filter};
use hearthgate_types::{EntityId, Json, Object};
use jiff::Timestamp;
use maud::{Markup, html};

use crate::icons::Icon;
use crate::layout::{Page, Reply, button};
use crate::paging::Paging;
use crate::parts::{Row, Tone, badge, card, empty, notice, pairs};
use crate::sentences::name;
use crate::times::local;
use crate::visit::Visit;
use crate::words::{capital, count};

const HERE: &str = "/visits";
const PAGE: usize = 20;

pub(crate) async fn page(visit: Visit) -> Reply {
    let (page, session) = Page::for_owner(&visit, "Visits").await?;
    show(&visit, page, &session).await
}

pub(crate) async fn submit(visit: Visit) -> Reply {
    let (page, session) = Page::for_owner(&visit, "Visits").await?;
    let (change, news) = match (visit.field("do"), visit.field("id").into()) {
        ("bar", id) => (Change::Bar(id), "They are barred, whatever they prove."),
        ("unbar", id) => (Change::Unbar(id), "The bar is lifted."),
        ("distrust", id) => (Change::DistrustIssuer(id), "The home no longer takes that issuer’s word."),
        _ => return Err(AccountError::Wrong("The form asks for nothing that this page does.".into()).into()),
    };
    let changed = visit.household.change(&session, change).await;
    show(&visit, page.after(changed.map(|_| news)), &session).await
}

/// What a visit's own record shows. Its proofs are verified again each time.
pub(crate) fn proofs(entry: &hearthgate_log::Visit, time: Timestamp) -> Markup {
    let content = match tokio::task::block_in_place(|| recheck(entry, time)) {
        Err(cause) => notice(Tone::Bad, html! { "The proofs do not hold: " (cause) "." }),
        Ok(evidence) => html! {
            (notice(Tone::Good, "The proofs were checked again just now, and they hold."))
            ul .rows {
                @for (part, issuer) in evidence.parts() {
                    @let site = if part.disclosed.for_this_site { ", for this home alone" } else { "" };
                    @let day = if part.disclosed.terms.day.is_some() { ", on that day alone" } else { "" };
                    (Row::new(Icon::TICKET, Tone::Accent, html! { b { (attributes(&part.disclosed.attributes)) } })
                        .detail(html! { "On the word of " (issuer.name()) (site) (day) }))
                }
            }
            (pairs([("Pseudonym", html! { code { (entry.holder()) } })]))
        },
    };
    card("What was proved", content)
}

/// Such as "Certified installer, Work order".
pub(crate) fn attributes(all: &Object) -> String {
    let one = |(name, value): (&str, &Json)| match value {
        Json::Bool(true) => label(name),
        _ => format!("{}: {}", label(name), value.as_str().map_or_else(|| value.to_string(), String::from)),
    };
    all.iter().map(|(name, value)| one((name, value))).collect::<Vec<_>>().join(", ")
}

async fn show(visit: &Visit, page: Page, session: &Session) -> Reply {
    let filter = Filter { about: vec![hearthgate_log::Visit::mark()], ..Filter::default() };
    let before = visit.field("before").parse().unwrap_or(u64::MAX);
    let found = visit.household.activity(session, filter, before, PAGE, |body| matches!(body, Body::Visit(_))).await?;
    let snapshot = visit.accounts.gateway().snapshot().await?;
    let (barred, paging) = (Vec::from_iter(snapshot.barred()), Paging::new(visit, "barred", PAGE));
    page.lead("People who proved what they are, such as a certified installer, without saying who they are.").show(html! {
        div .columns.wide-first {
            section {
                h2 { "Visits" }
                @if found.records.is_empty() {
                    (empty(Icon::TICKET, "No visits", "Each visitor gets a name that is the same here each time, and another at every other home."))
                }
                ul .rows { @for record in &found.records { (row(visit, &snapshot, record)) } }
                @if let Some(older) = found.older {
                    div .actions { a href=(visit.with(&[("before", &older.to_string())])) { "Older visits" } }
                }
            }
            div {
                (issuers(visit, &snapshot))
                @if !barred.is_empty() {
                    (card("Barred", html! {
                        ul .rows {
                            @for id in paging.of(&barred) {
                                (Row::new(Icon::CROSS, Tone::Bad, name(&EntityId::new(PSEUDONYM, id.as_str())))
                                    .end(button(visit, HERE, "Lift the bar", &[("do", "unbar"), ("id", id)])))
                            }
                        }
                        (paging.links(barred.len()))
                    }))
                }
            }
        }
    })
}

fn row(visit: &Visit, snapshot: &Snapshot, Record { index, entry }: &Record) -> Markup {
    let Body::Visit(it) = &entry.body else { return html! {} };
    let who = html! { a href={ "/activity/" (index) } { (name(&EntityId::new(PSEUDONYM, it.holder()))) } };
    let end = match snapshot.barred().contains(it.holder()) {
        true => badge(Tone::Bad, "Barred"),
        false => button(visit, HERE, "Bar", &[("do", "bar"), ("id", it.holder())]),
    };
    let detail = html! { (attributes(&it.attributes)) br; (capital(&local(visit, entry.time))) };
    html! { (Row::new(Icon::TICKET, Tone::Accent, who).detail(detail).end(end)) }
}

fn issuers(visit: &Visit, snapshot: &Snapshot) -> Markup {
    let (own, shared) = (snapshot.own_issuers(), snapshot.consortium_issuers(visit.now()));
    let row = |Listing { card, vouches }: &Listing| {
        let vouches: Vec<_> = vouches.iter().map(|name| label(name)).collect();
        Row::new(Icon::SHIELD, Tone::Good, html! { b { (card.name()) } }).detail(html! {
            (vouches.join(", ")) br; "Revokes within " (count(card.revocation_hours().into(), "hour"))
        })
    };
    card(
        "Trusted issuers",
        html! {
            ul .rows {
                @for it in own { (row(it).end(button(visit, HERE, "Remove", &[("do", "distrust"), ("id", it.card.name())]))) }
                @for it in &shared { (row(it).end(badge(Tone::Plain, "Consortium"))) }
            }
            small {
                @if own.is_empty() && shared.is_empty() { "None, so nobody can visit. " }
                "Add one with " code { "hearthgate trust add" } "."
            }
        },
    )
}

/// `workOrder` as "Work order".
fn label(name: &str) -> String {
    let word = |c: char| if c.is_ascii_uppercase() { format!(" {}", c.to_ascii_lowercase()) } else { c.to_string() };
    capital(name.replace('_', " ").chars().map(word).collect::<String>().trim())
}
