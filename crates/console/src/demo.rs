//! The demo's link, and its switch between roles. A gateway that is not the demo has neither route.

use axum::response::{IntoResponse, Redirect};
use hearthgate_gateway::{AccountError, Admitted, Session};
use hearthgate_identity::First;
use hearthgate_types::EntityId;
use maud::{Markup, html};
use sha2::{Digest, Sha256};

use crate::layout::{Reply, form};
use crate::visit::Visit;

/// What makes a console the demo's.
pub struct Demo {
    secret: String,
    roles: Vec<(&'static str, EntityId)>,
}

impl Demo {
    /// `roles` are those whom a visitor can be, each with a label. The link makes them the first, who has two factors.
    pub fn new(roles: Vec<(&'static str, EntityId)>) -> Self {
        Self { secret: format!("{:032x}", rand::random::<u128>()), roles }
    }

    /// The path of the link that opens the console.
    pub fn path(&self) -> String {
        format!("/demo/{}", self.secret)
    }
}

pub(crate) async fn open(visit: Visit) -> Reply {
    let owner = visit.demo.as_ref().filter(|demo| Sha256::digest(&demo.secret) == Sha256::digest(visit.secret()));
    let wrong = || AccountError::Forbidden("That is not the link that this demo printed.".into());
    Ok(visit.admit(sign_in(&visit, &owner.and_then(|demo| demo.roles.first()).ok_or_else(wrong)?.1).await?))
}

pub(crate) async fn switch(visit: Visit) -> Reply {
    visit.session().await?;
    match visit.demo.iter().flat_map(|demo| &demo.roles).find(|(label, _)| *label == visit.field("role")) {
        Some((_, user)) => Ok(visit.admit(sign_in(&visit, user).await?)),
        None => Ok(Redirect::to("/").into_response()),
    }
}

pub(crate) async fn sign_in(visit: &Visit, user: &EntityId) -> Result<Admitted, AccountError> {
    let owner = visit.demo.as_ref().and_then(|demo| demo.roles.first()).is_some_and(|(_, owner)| owner == user);
    visit
        .accounts
        .simulate_sign_in(&visit.visitor, user, if owner { First::Passkey } else { First::Password }, true)
        .await
}

pub(crate) fn banner(visit: &Visit, demo: &Demo, session: &Session) -> Markup {
    html! {
        aside .banner.demo aria-label="Demo" {
            span { strong { "Simulated home." } " View it as" }
            (form(visit, "/demo", &[], html! {
                @for (label, user) in &demo.roles {
                    button name="role" value=(label) aria-pressed=(*user == session.user) { (label) }
                }
            }))
        }
    }
}
