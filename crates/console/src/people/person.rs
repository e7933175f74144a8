//! One person, for an owner: their access, sessions, passes and tokens.

use axum::response::{IntoResponse, Redirect};
use hearthgate_contracts::Change;
use hearthgate_contracts::entities::Edit;
use hearthgate_gateway::{AccountError, Overview, Person, Roster, Session, SessionId};
use hearthgate_types::EntityId;
use maud::{Markup, html};

use super::{BACK, access, passes};
use crate::icons::Icon;
use crate::layout::{Page, Reply, address, button, form, session_row, unknown_form};
use crate::parts::{Row, Tone, card, field, notice, select};
use crate::times::local;
use crate::visit::Visit;
use crate::words::{self, ROLES};

pub(crate) const HERE: &str = "/people/person";
const SHOWN: usize = 20;

pub(crate) async fn page(visit: Visit) -> Reply {
    let (page, session) = Page::for_owner(&visit, visit.field("name")).await?;
    show(&visit, page, &session).await
}

pub(crate) async fn submit(visit: Visit) -> Reply {
    let (page, session) = Page::for_owner(&visit, visit.field("name")).await?;
    let (household, user, id) = (&visit.household, EntityId::user(visit.field("name")), visit.field("id"));
    let suspend = async |suspended: bool| {
        let mut edit = Edit::new(user.clone());
        edit.attrs.insert("suspended".into(), suspended.into());
        household.change_person(&session, Change::Edit(edit)).await
    };
    let save = async || household.change_person(&session, Change::Edit(access(&visit, &user)?)).await;
    let result = match visit.field("do") {
        "save" => save().await.map(|()| "Saved."),
        "suspend" => suspend(true).await.map(|()| "They are suspended, and signed out everywhere."),
        "restore" => suspend(false).await.map(|()| "They have their access back."),
        "end" => {
            visit.accounts.end_session(&session, &SessionId(id.into()), false).await.map(|()| "The session was ended.")
        }
        "revoke-passes" => household.revoke_passes(&session, &user).await.map(|()| "The pass was taken back."),
        "revoke-token" => {
            household.change(&session, Change::RevokeToken(id.into())).await.map(|_| "The token was revoked.")
        }
        "link" => match visit.accounts.entrance(&session, &user).await {
            Ok(entrance) => return passes::hand_over(&visit, page, &user, &entrance, html! {}),
            Err(problem) => Err(problem),
        },
        "remove" => match household.change_person(&session, Change::Remove(user.clone())).await {
            Ok(()) => return Ok(Redirect::to("/people").into_response()),
            Err(problem) => Err(problem),
        },
        _ => Err(unknown_form()),
    };
    show(&visit, page.after(result), &session).await
}

async fn show(visit: &Visit, page: Page, session: &Session) -> Reply {
    let (roster, overview) = (visit.household.roster(session).await?, visit.accounts.overview(session).await?);
    let person =
        roster.person(visit.field("name")).ok_or_else(|| AccountError::Wrong("Nobody has that name.".into()))?;
    let view = View { visit, person, here: address(HERE, &[("name", &person.user.id)]) };
    let own = person.user == session.user;
    let role = person.role.as_deref().map_or("Has no role, so only what a pass gives.", |it| words::label(&ROLES, it));
    Page { back: BACK, ..page }.lead(role).show(html! {
        @if person.suspended { (notice(Tone::Bad, "Suspended: the rules refuse everything that they ask.")) }
        div .actions.top {
            a .button.quiet href=(address("/activity", &[("person", &person.user.id)])) { (Icon::PULSE) "Activity" }
            @if person.suspended {
                (view.button("Restore access", "restore", ""))
            } @else if !own { (view.button("Suspend", "suspend", "")) }
        }
        div .columns {
            div { (view.passes(&roster)) (view.tokens(&roster)) (view.sign_ins(&roster, &overview)) }
            @if !own { (view.access()) }
        }
    })
}

struct View<'a> {
    visit: &'a Visit,
    person: &'a Person,
    here: String,
}

impl View<'_> {
    fn button(&self, label: &str, deed: &str, id: &str) -> Markup {
        button(self.visit, &self.here, label, &[("do", deed), ("id", id)])
    }

    fn access(&self) -> Markup {
        let (visit, role) = (self.visit, self.person.role.as_deref().unwrap_or_default());
        let other = Some((role, role)).filter(|_| !role.is_empty() && ROLES.iter().all(|(known, _)| *known != role));
        card(
            "Access",
            html! {
                (form(visit, &self.here, &[("do", "save")], html! {
                    (field("Role", "", select("role", ROLES.into_iter().chain(other).chain([("", "No role")]), role)))
                    (field("Access ends", "Leave it empty for no end.", html! {
                        input type="datetime-local" name="until"
                            value=[self.person.until.map(|until| visit.input_time(until))];
                    }))
                    button { "Save" }
                }))
                details .careful {
                    summary { "Remove" }
                    p { "Their account, passes and tokens go. Their records stay in the log." }
                    (form(visit, &self.here, &[("do", "remove")], html! {
                        button .danger { "Remove " (self.person.user.id) }
                    }))
                }
            },
        )
    }

    fn sign_ins(&self, roster: &Roster, overview: &Overview) -> Markup {
        let has_pass = roster.passes.iter().any(|it| it.subject == self.person.user && it.until > self.visit.now());
        let profile = overview.profiles.iter().find(|profile| profile.user == self.person.user);
        let sessions = overview.sessions.iter().filter(|session| session.user == self.person.user);
        card(
            "Signing in",
            html! {
                small {
                    @match profile {
                        Some(profile) if profile.second_factor => "Has an account with a second factor.",
                        Some(_) => "Has an account with only a password.",
                        None => "Has no account.",
                    }
                }
                ul .rows {
                    @for session in sessions.take(SHOWN) {
                        (session_row(self.visit, session).end(self.button("End", "end", &session.id.0)))
                    }
                }
                @if profile.is_none() && self.person.role.as_deref().map_or(has_pass, |role| role != "agent") {
                    div .actions {
                        (self.button(if self.person.role.is_some() { "Invite" } else { "Make a new link" }, "link", ""))
                    }
                }
            },
        )
    }

    fn passes(&self, roster: &Roster) -> Markup {
        let live =
            roster.passes.iter().filter(|pass| pass.subject == self.person.user && pass.until > self.visit.now());
        let rows = live.take(SHOWN).map(|pass| {
            Row::new(Icon::TICKET, Tone::Accent, words::terms(pass))
                .detail(format!("Ends {}", local(self.visit, pass.until)))
        });
        listed("Pass", rows, html! { div .actions { (self.button("Take it back", "revoke-passes", "")) } })
    }

    fn tokens(&self, roster: &Roster) -> Markup {
        let tied = roster.tokens.iter().filter(|token| token.subject.as_ref() == Some(&self.person.user));
        let rows = tied.take(SHOWN).map(|token| {
            let ends = if token.expires > self.visit.now() { "Ends" } else { "Ended" };
            Row::new(Icon::KEY, Tone::Plain, token.name.as_str())
                .detail(format!("{ends} {}", local(self.visit, token.expires)))
                .end(self.button("Revoke", "revoke-token", &token.name))
        });
        listed("Tokens", rows, html! {})
    }
}

/// A card, unless it would have no rows.
fn listed(title: &str, rows: impl Iterator<Item = Row>, after: Markup) -> Markup {
    let rows: Vec<_> = rows.collect();
    html! { @if !rows.is_empty() { (card(title, html! { ul .rows { @for row in rows { (row) } } (after) })) } }
}
