//! Who can do what right now, asked of the rules themselves.

use hearthgate_gateway::Offer;
use hearthgate_types::Outcome;
use maud::{Markup, html};

use super::{BACK, person};
use crate::icons::Icon;
use crate::layout::{Page, Reply, address};
use crate::paging::{Paging, search};
use crate::parts::{Tone, empty};
use crate::visit::Visit;
use crate::words::{self, ACTIONS, ROLES};

const DEVICES: usize = 15;
const PEOPLE: usize = 8;

/// What a cell can say.
const MARKS: [(Icon, Tone, &str); 5] = [
    (Icon::CHECK, Tone::Good, "Can work it"),
    (Icon::HALF, Tone::Good, "Some controls"),
    (Icon::CLOCK, Tone::Warn, "Needs approval"),
    (Icon::EYE, Tone::Plain, "Can only see it"),
    (Icon::MINUS, Tone::Plain, "Nothing"),
];

pub(crate) async fn page(visit: Visit) -> Reply {
    let (page, session) = Page::for_owner(&visit, "Who can do what").await?;
    let (roster, words) = (visit.household.roster(&session).await?, visit.field("find").to_lowercase());
    let devices: Vec<_> = roster.devices.iter().filter(|device| device.matches(words.trim())).collect();
    let (down, across) = (Paging::new(&visit, "page", DEVICES), Paging::new(&visit, "people", PEOPLE));
    let (rows, people, mut columns) = (down.of(&devices), across.of(&roster.people), Vec::new());
    for person in people {
        columns.push(visit.household.offers_to(&session, &person.user, rows).await?);
    }
    Page { back: BACK, ..page }.lead("As the rules and passes stand at this moment.").show(html! {
        @if roster.devices.len() > DEVICES { (search(&visit, "Find a device or a room")) }
        section {
            @if rows.is_empty() {
                (empty(Icon::GRID, "No devices to show", "Each device gets a row here, and each person a column."))
            } @else {
                ul .key { @for (icon, tone, label) in MARKS { li { span class={ "disc " (tone.class()) } { (icon) } (label) } } }
                div .scroll tabindex="0" role="region" aria-label="People and devices" {
                    table .grid {
                        thead { tr {
                            th scope="col" { "Device" }
                            @for person in people {
                                th scope="col" {
                                    a href=(address(person::HERE, &[("name", &person.user.id)])) { (person.user.id) }
                                    small { (person.role.as_deref().map_or("Pass", |role| words::label(&ROLES, role))) }
                                }
                            }
                        } }
                        tbody {
                            @for (at, device) in rows.iter().enumerate() {
                                tr { th scope="row" { (device.name) } @for column in &columns { td { (cell(&column[at])) } } }
                            }
                        }
                    }
                }
            }
            (down.links(devices.len()))
            @if roster.people.len() > PEOPLE { h2 .day { "More people" } (across.links(roster.people.len())) }
        }
    })
}

fn cell(offer: &Offer) -> Markup {
    let mark = match offer.open().count() {
        _ if offer.open().any(|control| control.verdict.outcome == Outcome::Hold) => 2,
        0 => 4 - usize::from(offer.read),
        open => usize::from(open < offer.controls.len()),
    };
    let (icon, tone, label) = MARKS[mark];
    let open = offer.open().filter_map(|control| ACTIONS.iter().find(|known| known.0 == control.order.action()));
    let told =
        [label].into_iter().chain(open.filter(|_| mark == 1).map(|known| known.1)).collect::<Vec<_>>().join(". ");
    html! { span class={ "disc " (tone.class()) @if mark == 4 { " bare" } } role="img" aria-label=(told) title=(told) { (icon) } }
}
