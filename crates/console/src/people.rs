//! Everyone who can get in, and the way to add someone.

pub(crate) mod grid;
pub(crate) mod passes;
pub(crate) mod person;

use hearthgate_contracts::Change;
use hearthgate_contracts::entities::Edit;
use hearthgate_gateway::{AccountError, Entrance, Overview, Person, Roster, Session};
use hearthgate_types::{Direction, EntityId};
use maud::{Markup, html};

use crate::icons::Icon;
use crate::layout::{Page, Reply, address, form};
use crate::paging::{Paging, search};
use crate::parts::{Row, Tone, badge, card, field, name_input, select};
use crate::times::local;
use crate::visit::Visit;
use crate::words::{self, ROLES};

const HERE: &str = "/people";
pub(crate) const BACK: Option<(&str, &str)> = Some((HERE, "People"));
const PAGE: usize = 25;

pub(crate) async fn page(visit: Visit) -> Reply {
    let (page, session) = Page::for_owner(&visit, "People").await?;
    show(&visit, page, &session).await
}

pub(crate) async fn submit(visit: Visit) -> Reply {
    let (page, session) = Page::for_owner(&visit, "People").await?;
    match add(&visit, &session).await {
        Ok((user, secret)) => passes::hand_over(&visit, page, &user, &Entrance::Invitation(secret), html! {}),
        Err(problem) => show(&visit, Page { problem: Some(problem), ..page }, &session).await,
    }
}

async fn add(visit: &Visit, session: &Session) -> Result<(EntityId, String), AccountError> {
    let user = EntityId::user(visit.name()?);
    visit.household.change(session, Change::Add(access(visit, &user)?.into())).await?;
    Ok((user.clone(), visit.accounts.invite(session, &user).await?))
}

/// The role and the end in a form.
fn access(visit: &Visit, user: &EntityId) -> Result<Edit, AccountError> {
    let (role, until) = (visit.field("role"), visit.when("until", Direction::Future)?);
    if until.is_none() && ["guest", "installer"].contains(&role) {
        return Err(AccountError::Wrong("A guest or an installer needs an end to their access.".into()));
    }
    let mut edit = Edit::new(user.clone());
    edit.move_to(EntityId::ROLE, Some(role).filter(|role| !role.is_empty()));
    edit.end_at(until.map(|until| until.end));
    Ok(edit)
}

async fn show(visit: &Visit, page: Page, session: &Session) -> Reply {
    let (roster, overview) = (visit.household.roster(session).await?, visit.accounts.overview(session).await?);
    let (paging, words) = (Paging::new(visit, "page", PAGE), visit.field("find").to_lowercase());
    let people: Vec<_> = roster.people.iter().filter(|it| it.user.id.to_lowercase().contains(words.trim())).collect();
    page.lead("Who can get in, and for how long.").show(html! {
        div .actions.top {
            a .button href="/people/pass" { (Icon::TICKET) "Give a guest pass" }
            a .button.quiet href="/people/agent" { (Icon::CHIP) "Add an agent" }
            a .button.quiet href="/people/grid" { (Icon::GRID) "Who can do what" }
        }
        div .columns.wide-first {
            div {
                @if roster.people.len() > PAGE { (search(visit, "Find a person")) }
                section {
                    ul .rows { @for person in paging.of(&people) { (row(visit, person, &roster, &overview)) } }
                    @if people.is_empty() { small { "Nobody has such a name." } }
                    (paging.links(people.len()))
                }
            }
            (card("Invite someone", form(visit, HERE, &[], html! {
                (field("Name", "", name_input(visit.field("name"))))
                (field("Role", "", select("role", ROLES.into_iter().take(5), visit.field("role"))))
                (field("Access ends", "Needed for a guest or an installer.", html! {
                    input type="datetime-local" name="until" value=(visit.field("until"));
                }))
                button { "Make an invitation" }
            })))
        }
    })
}

fn row(visit: &Visit, person: &Person, roster: &Roster, overview: &Overview) -> Row {
    let signed_in = overview.sessions.iter().any(|it| it.user == person.user && it.stage.proof().is_some());
    let has_pass = roster.passes.iter().any(|pass| pass.subject == person.user && pass.until > visit.now());
    let ended = person.until.is_some_and(|until| until <= visit.now());
    let (icon, role) = match person.role.as_deref() {
        Some(role @ ("agent" | "aggregator")) => (Icon::CHIP, words::label(&ROLES, role)),
        Some(role) => (Icon::PERSON, words::label(&ROLES, role)),
        None if has_pass => (Icon::TICKET, "Guest pass"),
        None => (Icon::PERSON, "No role"),
    };
    let until = person.until.filter(|_| !ended).map(|until| format!(" · until {}", local(visit, until)));
    let status: Markup = match (person.suspended, ended, signed_in) {
        (true, ..) => badge(Tone::Bad, "Suspended"),
        (_, true, _) => badge(Tone::Plain, "Ended"),
        (.., true) => badge(Tone::Good, "Signed in"),
        _ => html! {},
    };
    Row::new(icon, if person.suspended || ended { Tone::Plain } else { Tone::Accent }, html! { b { (person.user.id) } })
        .detail(format!("{role}{}", until.unwrap_or_default()))
        .end(status)
        .link(address(person::HERE, &[("name", &person.user.id)]))
}
