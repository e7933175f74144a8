//! Who did what. An owner with two factors sees everyone; anyone else sees what is about them.

use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::IntoResponse;
use hearthgate_gateway::{AccountError, Activity, Roster};
use hearthgate_log::Filter;
use hearthgate_types::{Direction, EntityId};
use maud::{Markup, html};

use crate::icons::Icon;
use crate::layout::{Page, Reply, address};
use crate::parts::{Tone, empty, field, notice, select, suggestions};
use crate::sentences::{Sentence, is_news};
use crate::visit::Visit;
use crate::{charts, words};

const PAGE: usize = 25;
const FILTERS: [&str; 4] = ["person", "device", "outcome", "day"];
const OUTCOMES: [(&str, &str); 4] = [("", "Anything"), ("allow", "Allowed"), ("deny", "Refused"), ("hold", "Held")];

pub(crate) async fn page(visit: Visit) -> Reply {
    let session = visit.session().await?;
    let page = Page::new("Activity", None).signed_in(&visit, &session).await?;
    let (filter, before) = (filter(&visit)?, visit.field("before").parse().unwrap_or(u64::MAX));
    let (filtered, roster) = (filter != Filter::default(), visit.household.roster(&session).await.ok());
    let charts = match roster.is_some() && !filtered && before == u64::MAX {
        true => charts::render(&visit.household.charts(&session).await?),
        false => html! {},
    };
    let activity = visit.household.activity(&session, filter, before, PAGE, is_news).await?;
    let unconfirmed = roster.is_none() && page.menu.as_ref().is_some_and(|menu| menu.owner);
    let export = address("/activity/export", &FILTERS.map(|name| (name, visit.field(name))));
    page.lead(if roster.is_some() {
        "Who did what, as it happens."
    } else { "What you did, as it happens." }).show(html! {
        @if unconfirmed {
            (notice(Tone::Accent, html! {
                a href="/confirm?next=/activity" { "Confirm that it is you" } " to see everyone’s activity."
            }))
        }
        div #charts data-live { (charts) }
        section {
            details .filters open[filtered] {
                summary { "Filter" }
                (filters(&visit, roster.as_deref(), filtered))
            }
            div #feed data-live { (feed(&visit, &activity, filtered)) }
            div .paging {
                a .button.quiet href=(export) download { (Icon::DOWNLOAD) "Export" }
                span #older data-live {
                    @if let Some(older) = activity.older {
                        a .button.quiet href=(visit.with(&[("before", &older.to_string())])) { "Older" (Icon::NEXT) }
                    }
                }
            }
        }
    })
}

pub(crate) async fn export(visit: Visit) -> Reply {
    let table = visit.household.export(&visit.session().await?, filter(&visit)?).await?;
    let headers =
        [(CONTENT_TYPE, "text/csv; charset=utf-8"), (CONTENT_DISPOSITION, "attachment; filename=activity.csv")];
    // Without the mark, Excel takes the file for Latin-1.
    Ok((headers, ["\u{feff}".as_bytes(), &table].concat()).into_response())
}

fn filter(visit: &Visit) -> Result<Filter, AccountError> {
    let given = |name| Some(visit.field(name)).filter(|text| !text.is_empty());
    let about = [("person", EntityId::USER), ("device", EntityId::DEVICE)];
    let day = visit.when("day", Direction::Past)?;
    Ok(Filter {
        about: about.into_iter().filter_map(|(name, kind)| Some(EntityId::new(kind, given(name)?))).collect(),
        outcome: given("outcome").map(str::parse).transpose().map_err(AccountError::Wrong)?,
        since: day.map(|day| day.start),
        until: day.map(|day| day.end),
    })
}

fn filters(visit: &Visit, roster: Option<&Roster>, filtered: bool) -> Markup {
    let input =
        |name| html! { input name=(name) value=(visit.field(name)) list=[roster.map(|_| name)] autocomplete="off"; };
    html! {
        form action="/activity" {
            div .fields {
                @if roster.is_some() { (field("Person", "", input("person"))) }
                (field("Device", "", input("device")))
                (field("Result", "", select("outcome", OUTCOMES, visit.field("outcome"))))
                (field("Day", "", html! { input type="date" name="day" value=(visit.field("day")); }))
            }
            @if let Some(roster) = roster {
                (suggestions("person", roster.people.iter().map(|person| person.user.id.as_str())))
                (suggestions("device", roster.devices.iter().map(|device| device.name.0.as_str())))
            }
            div .actions { button { "Show" } @if filtered { a .button.quiet href="/activity" { "Clear" } } }
        }
    }
}

fn feed(visit: &Visit, activity: &Activity, filtered: bool) -> Markup {
    let date = |time| visit.civil(time).date();
    html! {
        @for day in activity.records.chunk_by(|a, b| date(a.entry.time) == date(b.entry.time)) {
            h2 .day { (words::capital(&visit.day(date(day[0].entry.time)))) }
            ul .rows {
                @for record in day {
                    (Sentence::of(&record.entry.body, None).row()
                        .end(html! { small { (visit.civil(record.entry.time).strftime("%H:%M")) } })
                        .link(format!("/activity/{}", record.index)))
                }
            }
        }
        @if activity.records.is_empty() {
            @match (activity.older, filtered) {
                (Some(_), _) => (empty(Icon::SEARCH, "Nothing in this stretch", "Older records may still match.")),
                (None, true) => (empty(Icon::SEARCH, "Nothing matches", "A name must be typed in full.")),
                (None, false) => (empty(
                    Icon::PULSE,
                    "Nothing yet",
                    "Each request shows here as soon as it is decided.",
                )),
            }
        }
    }
}
