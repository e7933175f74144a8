//! Whether the home is protected as its owner thinks.

use hearthgate_devices::doctor::{Checkup, Finding, Health};
use hearthgate_gateway::Session;
use hearthgate_types::Object;
use maud::{Markup, html};

use crate::icons::Icon;
use crate::layout::{Page, Reply, form};
use crate::parts::{Row, Tone, badge, card};
use crate::times::local;
use crate::visit::Visit;
use crate::words::{self, capital};

pub(crate) async fn page(visit: Visit) -> Reply {
    let (page, session) = Page::for_owner(&visit, "Health").await?;
    show(&visit, page, &session).await
}

pub(crate) async fn submit(visit: Visit) -> Reply {
    let (page, session) = Page::for_owner(&visit, "Health").await?;
    let started = visit.household.manage(&session, |home, by| visit.dispatcher.start_checkup(home, by)).await;
    show(&visit, page.after(started.map(|()| "")), &session).await
}

async fn show(visit: &Visit, page: Page, session: &Session) -> Reply {
    let (integrity, facts) = (visit.household.integrity(session).await?, visit.accounts.gateway().home_facts().await?);
    let (checks, checkup) = (checks(visit, integrity, &facts), visit.dispatcher.checkup());
    let found = checkup.last.iter().flat_map(|(_, findings)| findings).map(|finding| tone(finding.health));
    let tones: Vec<_> = checks.iter().map(|(tone, _)| *tone).chain(found).collect();
    let (tone, verdict) = match () {
        () if tones.contains(&Tone::Bad) => (Tone::Bad, "Something needs your attention"),
        () if tones.contains(&Tone::Warn) => (Tone::Warn, "Working, with something to look at"),
        () => (Tone::Good, "Nothing looks wrong"),
    };
    page.lead("Is the home protected as you think it is?").show(html! {
        div #health data-live {
            section .headline {
                span class={ "disc " (tone.class()) } { (tone.icon()) } div .words { p { b { (verdict) } } }
            }
            div .columns {
                (card("Right now", html! { ul .rows { @for (_, row) in checks { (row) } } }))
                (doctor(visit, &checkup))
            }
        }
    })
}

fn checks(visit: &Visit, integrity: Result<u64, String>, facts: &Object) -> Vec<(Tone, Row)> {
    let check = |icon, tone, title: &str, detail: &str, state: &str| {
        (tone, Row::new(icon, tone, html! { b { (title) } }).detail(capital(detail)).end(badge(tone, state)))
    };
    let mut checks = vec![match (integrity, visit.accounts.gateway().health()) {
        (Err(cause), _) => check(Icon::SHIELD, Tone::Bad, "Log", &cause, "Damaged"),
        (_, Err(refusal)) => check(Icon::SHIELD, Tone::Bad, "Log", &refusal.to_string(), "Cannot write"),
        (Ok(size), _) => {
            let detail = format!("Its signature covers all {}", words::count(size, "record"));
            check(Icon::SHIELD, Tone::Good, "Log", &detail, "Signed")
        }
    }];
    let links = visit.dispatcher.links();
    checks.extend(links.iter().map(|link| match &link.fault {
        Some(fault) => check(Icon::WAVES, Tone::Bad, link.name, fault, "Down"),
        None => check(Icon::WAVES, Tone::Good, link.name, "", "Connected"),
    }));
    if links.is_empty() {
        checks.push(check(
            Icon::WAVES,
            Tone::Warn,
            "MQTT broker and Home Assistant",
            "Neither is set, so no device can be reached",
            "None",
        ));
    }
    checks.push(match visit.dispatcher.is_observing() {
        true => check(
            Icon::EYE,
            Tone::Bad,
            "Observe mode",
            "What the rules refuse on MQTT is recorded, and goes through",
            "On",
        ),
        false => check(Icon::EYE, Tone::Good, "Observe mode", "What the rules refuse is stopped", "Off"),
    });
    let stale = visit.accounts.gateway().settings().facts.keys().filter(|name| !facts.contains_key(name.as_str()));
    checks.extend(stale.take(10).map(|name| {
        check(
            Icon::WARNING,
            Tone::Warn,
            words::fact_label(name),
            "Its source is silent, so rules take it as unknown",
            "Stale",
        )
    }));
    checks
}

fn doctor(visit: &Visit, checkup: &Checkup) -> Markup {
    card(
        "The doctor",
        html! {
            small {
                @match &checkup.last {
                    _ if checkup.running => "Checking. A long log takes a while.",
                    Some((time, _)) => { "Last checked " (local(visit, *time)) "." },
                    None => "It checks every record against the signature, \
                             and sends a forbidden command to see that it is stopped.",
                }
            }
            ul .rows {
                @for finding in checkup.last.iter().flat_map(|(_, findings)| findings).take(60) { (row(finding)) }
            }
            div .actions { (form(visit, "/health", &[], html! { button { (Icon::PULSE) "Run every check" } })) }
        },
    )
}

fn row(finding: &Finding) -> Row {
    // Commands stand between backticks.
    let marked = |text: &str| {
        html! {
            @for (at, part) in text.split('`').enumerate() { @if at % 2 == 1 { code { (part) } } @else { (part) } }
        }
    };
    let found = match finding.found.split_once(" is ").filter(|_| finding.check == "facts") {
        Some((name, rest)) => format!("{} is {}", words::fact_label(name), rest.trim_matches('"')),
        None => capital(&finding.found),
    };
    Row::new(tone(finding.health).icon(), tone(finding.health), marked(&found))
        .detail(marked(&capital(finding.advice.as_deref().unwrap_or_default())))
}

fn tone(health: Health) -> Tone {
    match health {
        Health::Ok => Tone::Good,
        Health::Warning => Tone::Warn,
        Health::Failure => Tone::Bad,
    }
}
