//! Asks the rules in force about a request that nobody has made.

use hearthgate_gateway::{AccountError, Session};
use hearthgate_policy::Explanation;
use hearthgate_types::{DeviceId, Direction, EntityId, Json, Object, Order, Outcome, Request};
use maud::{Markup, html};

use crate::icons::Icon;
use crate::layout::{Page, Reply};
use crate::parts::{card, empty, field, pairs, select, suggestions};
use crate::sentences::{deed, name};
use crate::visit::Visit;
use crate::words::{self, ACTIONS};

pub(crate) async fn page(visit: Visit) -> Reply {
    let (mut page, session) = Page::for_owner(&visit, "Rules").await?;
    let roster = visit.household.roster(&session).await?;
    let mut answer = html! {
        section { (empty(Icon::SCROLL, "Ask the rules", "Nothing is sent to a device, and nothing is recorded.")) }
    };
    if !visit.field("person").is_empty() {
        match ask(&visit, &session).await {
            Ok((request, explanation)) => answer = explain(&request, &explanation),
            Err(problem) => page.problem = Some(problem),
        }
    }
    let named = |name| html! { input name=(name) value=(visit.field(name)) list=(name) autocomplete="off" required; };
    let form = html! {
        form action="/rules/try#answer" {
            div .fields { (field("Person", "", named("person"))) (field("Device", "", named("device"))) }
            (suggestions("person", roster.people.iter().map(|person| person.user.id.as_str())))
            (suggestions("device", roster.devices.iter().map(|device| device.name.0.as_str())))
            div .fields {
                (field(
                    "Wants to",
                    "",
                    select("order", ACTIONS.map(|action| (action.0, action.1)), visit.field("order")),
                ))
                (field("Value", "In %, kW or °C.", html! {
                    input name="value" value=(visit.field("value")) autocomplete="off";
                }))
            }
            (field("When", "Leave it empty for now.", html! {
                input type="datetime-local" name="at" value=(visit.field("at"));
            }))
            button { "Try it" }
        }
    };
    super::show(&visit, page, html! { div .columns { (card("What if…", form)) div #answer { (answer) } } })
}

async fn ask(visit: &Visit, session: &Session) -> Result<(Request, Explanation), AccountError> {
    let (action, typed) = (visit.field("order"), Json::from_typed(visit.field("value").trim()));
    let context = match action {
        "setPower" | "setLevel" | "setTemperature" | "setMode" => {
            let watts =
                typed.as_f64().filter(|_| action == "setPower").map(|kilo| Json::Float((kilo * 1000.0).round()));
            let wrong = |_| {
                AccountError::Wrong(
                    "That needs a value: a level in %, a power in kW, a temperature in °C, or a mode.".into(),
                )
            };
            Order::from_action(action, watts.or(Some(typed))).map_err(wrong)?.context()
        }
        _ => Object::new(),
    };
    let (subject, device) = (EntityId::user(visit.field("person")), DeviceId::from(visit.field("device")));
    let request = Request::new(subject, action, device.entity(), context);
    let time = visit.when("at", Direction::Future)?.map_or(visit.now(), |when| when.start);
    let explanation = visit.household.try_request(session, &request, time).await?;
    Ok((request, explanation))
}

fn explain(request: &Request, explanation: &Explanation) -> Markup {
    let (_, tone, icon) = words::outcome(explanation.outcome);
    let may = match explanation.outcome {
        Outcome::Allow => " may ",
        Outcome::Hold => " needs approval to ",
        Outcome::Deny => " may not ",
    };
    html! {
        section .headline {
            span class={ "disc " (tone.class()) } { (icon) }
            div .words {
                p { (name(&request.subject.entity)) (may) (deed(request, false)) }
                @if let Some(reason) = &explanation.reason { div { (words::reason(reason)) } }
            }
        }
        @if !explanation.decided_by.is_empty() {
            (card("Decided by", html! {
                (pairs(explanation.decided_by.iter().map(|rule| (words::rule(&rule.id), rule.place.as_str()))))
                @for error in explanation.decided_by.iter().filter_map(|rule| rule.error.as_ref()) { pre { (error) } }
            }))
        }
        @if let Some(miss) = &explanation.nearest_permit {
            (card("The rule that came closest", html! {
                p { b { (words::rule(&miss.rule.id)) } " would allow it, but this does not hold:" }
                pre { (format!("{:.2000}", miss.condition)) }
                (pairs(miss.values.iter().take(12).map(|(name, value)| {
                    (html! { code { (name) } }, format!("{value:.200}"))
                })))
            }))
        }
    }
}
