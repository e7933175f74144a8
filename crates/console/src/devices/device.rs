//! One device, for an owner: its kind, room, rating and criticality.

use axum::response::{IntoResponse, Redirect};
use hearthgate_contracts::Change;
use hearthgate_contracts::certificates::holders::Holder;
use hearthgate_gateway::{AccountError, DeviceDetails, Session};
use hearthgate_types::{DeviceId, DeviceKind};
use maud::{Markup, html};

use super::adding::DIALECTS;
use super::{BACK, certificate};
use crate::icons::Icon;
use crate::layout::{Page, Reply, address, form, unknown_form};
use crate::parts::{card, field, pairs, select, suggestions};
use crate::visit::Visit;
use crate::words::{self, CRITICALITIES, KINDS};

pub(crate) const HERE: &str = "/devices/device";

pub(crate) async fn page(visit: Visit) -> Reply {
    let (page, session) = Page::for_owner(&visit, visit.field("name")).await?;
    show(&visit, page, &session).await
}

pub(crate) async fn submit(visit: Visit) -> Reply {
    let (page, session) = Page::for_owner(&visit, visit.field("name")).await?;
    let name = DeviceId::from(visit.field("name"));
    let result = match visit.field("do") {
        "save" => async { visit.household.describe(&session, &name, details(&visit)?).await }.await.map(|()| "Saved."),
        "remove" => match visit.household.change(&session, Change::Remove(name.entity())).await {
            Ok(_) => return Ok(Redirect::to("/devices").into_response()),
            Err(problem) => Err(problem),
        },
        _ => Err(unknown_form()),
    };
    show(&visit, page.after(result), &session).await
}

pub(super) fn details(visit: &Visit) -> Result<DeviceDetails, AccountError> {
    let given = |name| Some(visit.field(name).trim()).filter(|text| !text.is_empty()).map(String::from);
    let criticality = given("criticality");
    if criticality.as_ref().is_some_and(|class| CRITICALITIES.iter().all(|(known, _)| known != class)) {
        return Err(AccountError::Wrong("Pick how critical it is from the list.".into()));
    }
    if visit.field("room").len() > 200 {
        return Err(AccountError::Wrong("A room’s name takes at most 200 bytes.".into()));
    }
    Ok(DeviceDetails {
        kind: visit.field("kind").parse().map_err(|_| AccountError::Wrong("Pick what kind of device it is.".into()))?,
        room: given("room"),
        rated_w: visit.watts("rated")?,
        criticality,
    })
}

pub(super) fn kind_field(chosen: DeviceKind) -> Markup {
    field("Kind", "", select("kind", KINDS.map(|(kind, label, _)| (kind.to_string(), label)), &chosen.to_string()))
}

async fn show(visit: &Visit, page: Page, session: &Session) -> Reply {
    let roster = visit.household.roster(session).await?;
    let device =
        roster.device(visit.field("name")).ok_or_else(|| AccountError::Wrong("No device has that name.".into()))?;
    let (here, entity) = (address(HERE, &[("name", &device.name.0)]), device.name.entity());
    let own = |it: &&Holder| it.name == entity.id || it.subject.as_ref() == Some(&entity);
    let mut link = Vec::new();
    if let Some(binding) = &device.binding {
        link.push(("Reached through", words::label(&DIALECTS, &binding.dialect.to_string()).to_owned()));
        link.push(("Address", binding.topic.clone()));
    }
    let offers = visit.household.offers_to(session, &session.user, &[device]).await?;
    if offers.iter().all(|offer| offer.read) {
        let state = visit.dispatcher.state(&device.name).await.map_or_else(String::from, |state| words::state(&state));
        link.push(("State", if state.is_empty() { "No news yet".into() } else { state }));
    }
    Page { back: BACK, ..page }.lead(device.room.as_deref().unwrap_or_default()).show(html! {
        div .actions.top {
            a .button.quiet href=(address("/activity", &[("device", &device.name.0)])) { (Icon::PULSE) "Activity" }
        }
        div .columns {
            (card("Details", html! {
                (form(visit, &here, &[("do", "save")], html! {
                    div .fields {
                        (kind_field(device.kind))
                        (field("Room", "", html! {
                            input name="room" value=[device.room.as_deref()] list="rooms"
                                maxlength="100" autocomplete="off";
                        }))
                    }
                    (suggestions("rooms", roster.rooms.iter().map(|room| room.as_str())))
                    (field("Rated power, in kW", "Nobody can ask for more. Without it, its power cannot be set.", html! {
                        input type="number" name="rated" min="0" step="any" inputmode="decimal"
                            value=[device.rated_w.map(|watts| watts as f64 / 1000.0)];
                    }))
                    (field(
                        "Criticality",
                        "Agents need approval above moderate. Approving for a critical device takes a fresh second factor.",
                        select("criticality", CRITICALITIES, &device.criticality),
                    ))
                    button { "Save" }
                }))
                details .careful {
                    summary { "Remove" }
                    p { "It leaves every pass and agent. Its records stay in the log." }
                    (form(visit, &here, &[("do", "remove")], html! { button .danger { "Remove " (device.name) } }))
                }
            }))
            (card("Connection", html! {
                div #connection data-live { (pairs(link)) }
                ul .rows { @for holder in roster.holders.iter().filter(own).take(5) { (certificate(visit, holder)) } }
            }))
        }
    })
}
