//! The registered devices, for an owner, with the certificates and the facts that they give.

pub(crate) mod adding;
pub(crate) mod device;

use hearthgate_contracts::certificates::holders::Holder;
use hearthgate_gateway::{AccountError, Device};
use jiff::SignedDuration;
use maud::{Markup, html};

use crate::icons::Icon;
use crate::layout::{Page, Reply, address};
use crate::paging::{Paging, search};
use crate::parts::{Row, Tone, badge, card, empty};
use crate::times::local;
use crate::visit::Visit;
use crate::words;

pub(crate) const BACK: Option<(&str, &str)> = Some(("/devices", "Devices"));
const PAGE: usize = 25;
const CERTIFICATES: usize = 10;
/// A certificate that ends sooner than this is marked.
const SOON: SignedDuration = SignedDuration::from_hours(14 * 24);

pub(crate) async fn page(visit: Visit) -> Reply {
    let (page, session) = Page::for_owner(&visit, "Devices").await?;
    let (roster, words) = (visit.household.roster(&session).await?, visit.field("find").to_lowercase());
    let devices: Vec<_> = roster.devices.iter().filter(|device| device.matches(words.trim())).collect();
    let mut holders: Vec<_> = roster.holders.iter().collect();
    holders.sort_by_key(|holder| holder.current.expires);
    let (paging, more) = (Paging::new(&visit, "page", PAGE), Paging::new(&visit, "certificates", CERTIFICATES));
    let facts = facts(&visit).await?;
    page.lead("What the home holds, and how much is at stake in each.").show(html! {
        div .actions.top {
            a .button href="/devices/found" { (Icon::SEARCH) "Look for new devices" }
            a .button.quiet href="/devices/new" { (Icon::PLUS) "Add one by hand" }
        }
        div .columns.wide-first {
            div {
                @if roster.devices.len() > PAGE { (search(&visit, "Find a device or a room")) }
                section {
                    @if roster.devices.is_empty() {
                        (empty(
                            Icon::PLUG,
                            "No devices yet",
                            "Nothing that a device announces counts until you accept it.",
                        ))
                    } @else if devices.is_empty() {
                        small { "No device or room has such a name." }
                    } @else {
                        ul .rows { @for device in paging.of(&devices) { (row(device)) } }
                    }
                    (paging.links(devices.len()))
                }
            }
            div {
                (facts)
                (card("Certificates", html! {
                    @if holders.is_empty() {
                        small { "None yet. Make one with " code { "hearthgate certificate issue" } "." }
                    }
                    ul .rows { @for holder in more.of(&holders) { (certificate(&visit, holder)) } }
                    (more.links(holders.len()))
                }))
            }
        }
    })
}

fn row(device: &Device) -> Row {
    let (kind, icon) = words::kind(device.kind);
    let rating = device.rated_w.map(|watts| words::power(watts as f64).replace(' ', "\u{a0}"));
    let details: Vec<_> = [Some(kind), device.room.as_deref(), rating.as_deref()].into_iter().flatten().collect();
    Row::new(icon, Tone::Accent, html! { b { (device.name) } })
        .detail(details.join(" · "))
        .end(html! { @if device.criticality == "critical" { (badge(Tone::Warn, "Critical")) } })
        .link(address(device::HERE, &[("name", &device.name.0)]))
}

fn certificate(visit: &Visit, holder: &Holder) -> Row {
    let (tone, state, ends) = match holder.current.expires.duration_since(visit.now()) {
        left if !left.is_positive() => (Tone::Bad, "Expired", "Ended"),
        left if left < SOON => (Tone::Warn, "Ends soon", "Ends"),
        _ => (Tone::Good, "Valid", "Ends"),
    };
    Row::new(Icon::SHIELD, tone, holder.name.as_str())
        .detail(format!("{ends} {}", local(visit, holder.current.expires)))
        .end(badge(tone, state))
}

/// The facts that devices report. One past its maximum age is absent, and rules that need it refuse.
async fn facts(visit: &Visit) -> Result<Markup, AccountError> {
    let gateway = visit.accounts.gateway();
    let (known, sources) = (gateway.home_facts().await?, &gateway.settings().facts);
    Ok(card(
        "Facts that rules read",
        html! {
            @if sources.is_empty() {
                small { "No device reports one yet. They are set under " code { "[facts]" } " in the settings." }
            }
            ul #facts .rows data-live {
                @for (name, source) in sources.iter().take(100) {
                    @let label = words::fact_label(name);
                    @match known.get(name.as_str()).and_then(|value| words::fact(name, value)) {
                        Some((_, value)) => (Row::new(Icon::WAVES, Tone::Good, label).end(html! { b { (value) } })),
                        None => (Row::new(Icon::WARNING, Tone::Warn, label)
                            .detail(format!(
                                "No news in {}, so rules take it as unknown",
                                words::count(u64::from(source.max_age_seconds.div_ceil(60)), "minute")
                            ))
                            .end(badge(Tone::Warn, "Stale"))),
                    }
                }
            }
        },
    ))
}
