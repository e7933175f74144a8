//! Giving some devices to a guest, who gets a QR code, or to an agent, which gets a token.

use std::collections::BTreeSet;

use hearthgate_gateway::{AccountError, Device, Entrance, GuestPass, Session};
use hearthgate_types::{DeviceId, Direction, EntityId, Hours};
use jiff::{SignedDuration, Timestamp};
use maud::{Markup, html};

use super::BACK;
use crate::icons::Icon;
use crate::layout::{Failure, Page, Reply, form};
use crate::paging::search;
use crate::parts::{Tone, empty, field, name_input, notice, qr};
use crate::times::local;
use crate::visit::Visit;
use crate::words;

/// A form lists this many devices. A search finds the others.
const CHOICES: usize = 40;

pub(crate) async fn guest_page(visit: Visit) -> Reply {
    let (page, session) = Page::for_owner(&visit, "Guest pass").await?;
    guest_form(&visit, page, &session).await
}

pub(crate) async fn guest_submit(visit: Visit) -> Reply {
    let (page, session) = Page::for_owner(&visit, "Guest pass").await?;
    let grant = async {
        let pass = guest_pass(&visit)?;
        Ok((pass.holder.clone(), pass.until, visit.household.grant(&session, pass).await?))
    };
    match grant.await {
        Ok((holder, until, entrance)) => {
            let roster = visit.household.roster(&session).await?;
            let granted = roster.passes.iter().filter(|pass| pass.subject == holder && pass.until == until);
            let terms = html! {
                div .notice.accent {
                    (Icon::TICKET)
                    div {
                        strong { "Ends " (local(&visit, until)) } @for pass in granted { div { (words::terms(pass)) } }
                    }
                }
            };
            hand_over(&visit, page, &holder, &entrance, terms)
        }
        Err(problem) => guest_form(&visit, Page { problem: Some(problem), ..page }, &session).await,
    }
}

pub(crate) async fn agent_page(visit: Visit) -> Reply {
    let (page, session) = Page::for_owner(&visit, "Add an agent").await?;
    agent_form(&visit, page, &session).await
}

pub(crate) async fn agent_submit(visit: Visit) -> Reply {
    let (page, session) = Page::for_owner(&visit, "Add an agent").await?;
    let entrust = async {
        visit.household.entrust(&session, &EntityId::user(visit.name()?), &devices(&visit), until(&visit)?).await
    };
    match entrust.await {
        Ok(secret) => Page { title: format!("A token for {}", visit.name()?), back: BACK, ..page }.show(html! {
            section .slim {
                p { "Give this to the agent now. It is not shown again." }
                (secret_box("token", &secret))
                p { small {
                    "The agent sends it as a bearer token to " code { (visit.origin) "/commands" }
                    ", or uses it as its password at the MQTT guard."
                } }
            }
        }),
        Err(problem) => agent_form(&visit, Page { problem: Some(problem), ..page }, &session).await,
    }
}

/// The page with the QR code that takes someone to the console.
pub(crate) fn hand_over(visit: &Visit, page: Page, user: &EntityId, entrance: &Entrance, terms: Markup) -> Reply {
    let (title, path, how) = match entrance {
        Entrance::PassLink(secret) => (
            "A pass for",
            format!("/pass/{secret}"),
            "It needs no password, and works on the home’s network until the pass ends.",
        ),
        Entrance::Invitation(secret) => {
            ("An invitation for", format!("/join/{secret}"), "It works once, for three days.")
        }
        Entrance::SignIn => ("A pass for", "/".into(), "They sign in with their own account."),
        Entrance::Closed => {
            let why =
                "They have no role, so there is no link. A pass still counts for their MQTT login and their tokens.";
            return Page { title: user.id.to_string(), back: BACK, ..page }.show(html! {
                section .slim { (terms) (notice(Tone::Plain, why)) }
            });
        }
    };
    let link = format!("{}{path}", visit.origin);
    let loopback = ["//localhost", "//127.", "//[::1]"].iter().any(|host| link.contains(host));
    Page { title: format!("{title} {}", user.id), back: BACK, ..page }.show(html! {
        section .slim {
            (terms)
            p { "Let " b { (user.id) } " scan this, or send them the link. " (how) }
            (qr(&link, "The link, as a QR code"))
            (secret_box("link", &link))
            @if loopback {
                (notice(
                    Tone::Plain,
                    "This address works only on this computer. \
                     For a phone, open the console by its address on the home’s network.",
                ))
            }
        }
    })
}

fn secret_box(id: &str, text: &str) -> Markup {
    html! { div .secret { code id=(id) { (text) } button .quiet type="button" data-copy=(id) hidden { "Copy" } } }
}

fn guest_pass(visit: &Visit) -> Result<GuestPass, AccountError> {
    let wrong = |text: &str| AccountError::Wrong(text.into());
    let hours = match (visit.field("from"), visit.field("to")) {
        ("", "") => None,
        (from, to) => Some(
            format!("{from}-{to}").parse::<Hours>().map_err(|_| wrong("Give two different times of day, or none."))?,
        ),
    };
    Ok(GuestPass {
        holder: EntityId::user(visit.name()?),
        devices: devices(visit),
        most_w: visit.watts("most")?.map(f64::from),
        hours: hours.into_iter().collect(),
        until: until(visit)?,
    })
}

fn devices(visit: &Visit) -> BTreeSet<DeviceId> {
    visit.all("device").map(DeviceId::from).collect()
}

fn until(visit: &Visit) -> Result<Timestamp, AccountError> {
    Ok(visit.when("until", Direction::Future)?.ok_or_else(|| AccountError::Wrong("Say when it ends.".into()))?.end)
}

async fn guest_form(visit: &Visit, page: Page, session: &Session) -> Reply {
    let time = |name| html! { input type="time" name=(name) value=(visit.field(name)); };
    let limits = html! {
        details open[["most", "from", "to"].iter().any(|name| !visit.field(name).is_empty())] {
            summary { "Limit the power or the hours" }
            (field("Most power, in kW", "For chargers and batteries.", html! {
                input type="number" name="most" value=(visit.field("most")) min="0" step="any" inputmode="decimal";
            }))
            div .fields { (field("Each day from", "", time("from"))) (field("To", "", time("to"))) }
        }
        div .actions { button { "Make the pass" } }
    };
    let content = picker(visit, session, "Who is it for?", 2, limits).await?;
    Page { back: BACK, ..page }.lead("Some devices, for a while. Your guest needs no account.").show(content)
}

async fn agent_form(visit: &Visit, page: Page, session: &Session) -> Reply {
    let content = picker(visit, session, "The agent’s name", 90, html! { button { "Make the token" } }).await?;
    Page { back: BACK, ..page }.lead("A program or an AI assistant gets only the devices that you pick.").show(content)
}

/// A form for a name, some devices and an end, which is `days` away unless it is changed.
async fn picker(visit: &Visit, session: &Session, who: &str, days: i64, rest: Markup) -> Result<Markup, Failure> {
    let (roster, words, picked) =
        (visit.household.roster(session).await?, visit.field("find").to_lowercase(), devices(visit));
    let choices: Vec<&Device> = roster.devices.iter().filter(|it| it.matches(words.trim())).take(CHOICES).collect();
    let usual = visit.input_time(visit.now() + SignedDuration::from_hours(24 * days));
    Ok(html! {
        section .slim {
            @if roster.devices.len() > CHOICES { (search(visit, "Find devices, or a room")) }
            @if roster.devices.is_empty() {
                (empty(Icon::PLUG, "No devices to give yet", html! { a href="/devices" { "Add devices first" } }))
            } @else {
                (form(visit, &visit.with(&[]), &[], html! {
                    (field(who, "", name_input(visit.field("name"))))
                    fieldset .choices {
                        legend { "Which devices?" }
                        @for device in choices {
                            label {
                                input type="checkbox" name="device" value=(device.name)
                                    checked[picked.contains(&device.name)];
                                (words::kind(device.kind).1) span { (device.name) }
                            }
                        }
                    }
                    (field("Until", "", html! {
                        input type="datetime-local" name="until" step="any" required
                            value=(Some(visit.field("until")).filter(|it| !it.is_empty()).unwrap_or(&usual));
                    }))
                    (rest)
                }))
            }
        }
    })
}
