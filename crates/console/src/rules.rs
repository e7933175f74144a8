//! The rules in force, and their earlier versions.

pub(crate) mod editor;
pub(crate) mod trial;

use hearthgate_contracts::Change;
use hearthgate_contracts::policies::{self, Version};
use hearthgate_gateway::{AccountError, Session};
use hearthgate_policy::Outline;
use hearthgate_types::Outcome;
use maud::{Markup, html};

use crate::icons::Icon;
use crate::layout::{Page, Reply, button};
use crate::paging::Paging;
use crate::parts::{Row, Tone, badge, card, empty};
use crate::sentences::caller;
use crate::times::local;
use crate::visit::Visit;
use crate::words;

const TABS: [(&str, &str); 4] =
    [("/rules", "In force"), ("/rules/edit", "Edit"), ("/rules/try", "Try a request"), ("/rules/history", "History")];
const RULES_SHOWN: usize = 50;
const VERSIONS_SHOWN: usize = 15;

pub(crate) async fn page(visit: Visit) -> Reply {
    let (page, session) = Page::for_owner(&visit, "Rules").await?;
    let (total, rules) = visit.household.rules(&session, RULES_SHOWN).await?;
    let group = |title, allows: bool| {
        let picked: Vec<_> = rules.iter().filter(|(rule, _)| (rule.effect == Outcome::Allow) == allows).collect();
        html! {
            @if !picked.is_empty() {
                (card(title, html! { ul .rows { @for (rule, text) in picked { (row(rule, Some(text))) } } }))
            }
        }
    };
    show(
        &visit,
        page,
        html! {
            @if total == 0 { section { (empty(Icon::SCROLL, "There are no rules", "So nothing is allowed.")) } }
            div .columns { (group("What is allowed", true)) (group("Limits", false)) }
            @if total > RULES_SHOWN {
                p { small { "These are the first " (RULES_SHOWN) " of " (words::count(total as u64, "rule")) "." } }
            }
        },
    )
}

pub(crate) async fn history(visit: Visit) -> Reply {
    let (page, session) = Page::for_owner(&visit, "Rules").await?;
    show_history(&visit, page, &session).await
}

pub(crate) async fn roll_back(visit: Visit) -> Reply {
    let (page, session) = Page::for_owner(&visit, "Rules").await?;
    let number = visit.field("version").parse().unwrap_or(0);
    let result = visit.household.enact_rules(&session, seen(&visit), Change::RollBack(number)).await;
    let page = page.after(result.map(|_| format!("The rules of version {number} are in force again.")));
    show_history(&visit, page, &session).await
}

/// A rule in words. With its text, it unfolds to show that.
pub(crate) fn row(rule: &Outline, text: Option<&str>) -> Markup {
    let (_, tone, icon) = words::outcome(rule.effect);
    let words = html! {
        span class={ "disc " (tone.class()) } { (icon) }
        span .words {
            b { (words::rule(&rule.id)) } @if let Some(reason) = &rule.reason { small { (format!("{reason:.300}")) } }
        }
    };
    html! {
        li {
            @match text {
                Some(text) => details .rule { summary .row { (words) (Icon::NEXT) } pre { (format!("{text:.1000}")) } },
                None => div .row { (words) },
            }
        }
    }
}

fn show(visit: &Visit, page: Page, content: Markup) -> Reply {
    page.lead("Nothing is allowed unless a rule allows it, and a limit always wins.").show(html! {
        nav .chips aria-label="Rules" {
            @for (path, label) in TABS {
                a href=(path) aria-current=[(path == visit.uri.path()).then_some("page")] { (label) }
            }
        }
        (content)
    })
}

/// The version that was in force when the form was made.
fn seen(visit: &Visit) -> u32 {
    visit.field("seen").parse().unwrap_or(0)
}

async fn versions(visit: &Visit, session: &Session) -> Result<Vec<Version>, AccountError> {
    visit.household.inspect(session, |home| Ok(policies::history(&home.reader().state()?)?)).await
}

async fn show_history(visit: &Visit, page: Page, session: &Session) -> Reply {
    let (mut versions, paging, mut rows) =
        (versions(visit, session).await?, Paging::new(visit, "page", VERSIONS_SHOWN), Vec::new());
    versions.reverse();
    let latest = versions.first().map_or(0, |version| version.number);
    for version in paging.of(&versions) {
        let maker = visit.household.maker(session, &version.by).await.map(|owner| owner.id.into());
        let (number, maker) = (version.number.to_string(), maker.unwrap_or_else(|| caller(&version.by)));
        let title = html! {
            b { "Version " (number) }
            @if version.text_of != version.number { ", back to version " (version.text_of) }
        };
        let (time, size) = (words::capital(&local(visit, version.time)), words::count(version.policies as u64, "rule"));
        let end = html! {
            @if version.number == latest { (badge(Tone::Good, "In force")) } @else {
                a .button.quiet href={ "/rules/edit?version=" (number) } { "View" }
                (button(visit, "/rules/history", "Roll back", &[("version", &number), ("seen", &latest.to_string())]))
            }
        };
        let tone = if version.number == latest { Tone::Good } else { Tone::Plain };
        rows.push(Row::new(Icon::SCROLL, tone, title).detail(format!("{time} · {maker} · {size}")).end(end));
    }
    show(
        visit,
        page,
        html! {
            section {
                @if rows.is_empty() {
                    (empty(Icon::SCROLL, "No versions yet", "Each change of the rules is kept here."))
                }
                ul .rows { @for row in rows { (row) } }
                (paging.links(versions.len()))
            }
        },
    )
}
