//! Who can do what right now, asked of the rules themselves.

use hearthgate_gateway::Offer;
use hearthgate_types::Outcome;
use maud::{Markup, html};

use super::{BACK, person};
use crate::icons::Icon;
use crate::layout::{Page, Reply, address};
use crate::paging::{Paging, search};
use crate::parts::empty;
use crate::visit::Visit;
use crate::words::{self, ACTIONS, ROLES};

const DEVICES: usize = 15;
const PEOPLE: usize = 8;

/// What a cell can say.
type Mark = (Icon, &'static str, &'static str);
const ALL: Mark = (Icon::CHECK, "disc good", "Can work it");
const SOME: Mark = (Icon::HALF, "disc good", "Some controls");
const HELD: Mark = (Icon::CLOCK, "disc warn", "Needs approval");
const SEES: Mark = (Icon::EYE, "disc plain", "Can only see it");
const NONE: Mark = (Icon::MINUS, "disc bare", "Nothing");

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
                ul .key {
                    @for (icon, class, label) in [ALL, SOME, HELD, SEES, NONE] {
                        li { span class=(class) { (icon) } (label) }
                    }
                }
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
                                tr {
                                    th scope="row" { (device.name) } @for column in &columns {
                                        td { (cell(&column[at])) }
                                    }
                                }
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
    let (icon, class, label) = match offer.open().count() {
        _ if offer.open().any(|control| control.verdict.outcome == Outcome::Hold) => HELD,
        0 if offer.read => SEES,
        0 => NONE,
        open if open < offer.controls.len() => SOME,
        _ => ALL,
    };
    let open = offer.open().filter_map(|control| ACTIONS.iter().find(|known| known.0 == control.order.action()));
    let told: Vec<_> = [label].into_iter().chain(open.filter(|_| label == SOME.2).map(|known| known.1)).collect();
    html! { span class=(class) role="img" aria-label=(told.join(". ")) title=(told.join(". ")) { (icon) } }
}
