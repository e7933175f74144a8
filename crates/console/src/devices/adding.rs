//! New devices: those that were announced, and those typed in by hand.

use axum::response::{IntoResponse, Redirect};
use hearthgate_contracts::Change;
use hearthgate_contracts::devices::NewDevice;
use hearthgate_devices::Announced;
use hearthgate_dialects::{Directory, Findings, Proposal};
use hearthgate_gateway::{AccountError, HomeError, Session};
use hearthgate_types::{Binding, DeviceKind, Dialect};
use maud::{Markup, html};

use super::BACK;
use super::device::{self, details, kind_field};
use crate::icons::Icon;
use crate::layout::{Page, Reply, address, form};
use crate::paging::Paging;
use crate::parts::{empty, field, name_input, pairs, select};
use crate::visit::Visit;
use crate::words;

const PAGE: usize = 12;
pub(super) const DIALECTS: [(&str, &str); 7] = [
    ("zigbee2mqtt", "Zigbee2MQTT"),
    ("tasmota", "Tasmota"),
    ("shelly2", "Shelly, second generation or later"),
    ("shelly1", "Shelly, first generation"),
    ("esphome", "ESPHome"),
    ("evcc", "evcc"),
    ("homeassistant", "Home Assistant"),
];

pub(crate) async fn found_page(visit: Visit) -> Reply {
    let (page, session) = Page::for_owner(&visit, "New devices").await?;
    show_found(&visit, page, &session).await
}

pub(crate) async fn accept(visit: Visit) -> Reply {
    let (page, session) = Page::for_owner(&visit, "New devices").await?;
    let accept = async {
        let (name, kind, (announced, found)) =
            (visit.name()?, details(&visit)?.kind, discover(&visit, &session).await?);
        // The announcement may have changed since the page was shown, and the owner accepts only what they saw.
        let proposal = found.proposals.into_iter().find(|proposal| mark(&proposal.binding) == visit.field("address"));
        let proposal = proposal.ok_or_else(|| AccountError::Wrong("That device is no longer announced.".into()))?;
        if visit.household.roster(&session).await?.device(name).is_some() {
            return Err(AccountError::Wrong(format!("There is a device called {name} already.")));
        }
        let proposal = Proposal { name: name.into(), binding: Binding { kind, ..proposal.binding }, ..proposal };
        let added = visit.household.manage(&session, |home, by| {
            let change = announced.acceptance(&home.reader().state()?, vec![proposal])?;
            home.commit(by, change)
        });
        added.await.map(|_| format!("{name} was added."))
    };
    let result = accept.await;
    show_found(&visit, page.after(result), &session).await
}

pub(crate) async fn new_page(visit: Visit) -> Reply {
    show_new(&visit, Page::for_owner(&visit, "Add a device").await?.0)
}

pub(crate) async fn add(visit: Visit) -> Reply {
    let (page, session) = Page::for_owner(&visit, "Add a device").await?;
    let add = async {
        let (name, kind, topic) = (visit.name()?.into(), details(&visit)?.kind, visit.field("topic").trim().to_owned());
        let dialect =
            visit.field("dialect").parse().map_err(|_| AccountError::Wrong("Pick how it is reached.".into()))?;
        let binding = (!topic.is_empty()).then(|| Binding { dialect, topic, kind, login: None, options: [].into() });
        let device = NewDevice { name, kind, binding, attrs: [].into(), parents: [].into() };
        visit.household.change(&session, Change::AddDevices(vec![device])).await
    };
    match add.await {
        Ok(_) => Ok(Redirect::to(&address(device::HERE, &[("name", visit.name()?)])).into_response()),
        Err(problem) => show_new(&visit, Page { problem: Some(problem), ..page }),
    }
}

async fn discover(visit: &Visit, session: &Session) -> Result<(Announced, Findings), AccountError> {
    let gateway = visit.accounts.gateway();
    let bindings = gateway.snapshot().await?.bindings().as_ref().clone();
    let directory = Directory::new(&gateway.settings().dialects, bindings).map_err(HomeError::from)?;
    let announced =
        visit.dispatcher.announced(&directory).await.map_err(|cause| AccountError::Wrong(words::capital(&cause)))?;
    let roster = visit.household.roster(session).await?;
    let found = announced.new_devices(&directory, |name| roster.device(&name.0).is_some());
    Ok((announced, found))
}

fn mark(binding: &Binding) -> String {
    format!("{} {:?} {:?} {:?}", binding.dialect, binding.topic, binding.login, binding.options)
}

async fn show_found(visit: &Visit, mut page: Page, session: &Session) -> Reply {
    let found = discover(visit, session).await.map(|(_, found)| found).unwrap_or_else(|problem| {
        page.problem = Some(problem);
        Findings::default()
    });
    let paging = Paging::new(visit, "page", PAGE);
    Page { back: BACK, ..page }.lead("Check each kind before you add it: the rules go by that.").show(html! {
        @if visit.dispatcher.links().is_empty() {
            section { (empty(Icon::WAVES, "There is nothing to ask yet", html! {
                "Name your MQTT broker or Home Assistant in " code { "hearthgate.toml" } ", and start the gateway again."
            })) }
        } @else if found.proposals.is_empty() {
            section { (empty(Icon::SEARCH, "Nothing new", "No device is announced that the home does not have.")) }
        }
        div .columns { @for proposal in paging.of(&found.proposals) { (offer(visit, proposal)) } }
        (paging.links(found.proposals.len()))
        @if !found.skipped.is_empty() {
            section { details {
                summary { (words::count(found.skipped.len() as u64, "announcement")) " could not be used" }
                (pairs(found.skipped.iter().take(30).map(|it| (&it.place, format!("{:.300}", it.message)))))
            } }
        }
    })
}

fn offer(visit: &Visit, Proposal { name, binding, .. }: &Proposal) -> Markup {
    // A friendly name is one that a person chose.
    let friendly = binding.dialect == Dialect::Zigbee2mqtt && !binding.options.contains_key("channel");
    let title = if friendly { &binding.topic } else { name.0.as_str() };
    html! {
        section .request aria-label=(name) {
            div .row {
                span .disc.accent { (words::kind(binding.kind).1) }
                div .words {
                    h2 { b { (binding.topic) } } small { (words::label(&DIALECTS, &binding.dialect.to_string())) }
                }
            }
            (form(visit, &visit.with(&[]), &[("address", &mark(binding))], html! {
                div .fields {
                    (field("Name", "", name_input(title)))
                    (kind_field(binding.kind))
                }
                button { (Icon::PLUS) "Add" }
            }))
        }
    }
}

fn show_new(visit: &Visit, page: Page) -> Reply {
    Page { back: BACK, ..page }.show(html! {
        section .slim {
            (form(visit, "/devices/new", &[], html! {
                (field("Name", "", name_input(visit.field("name"))))
                (kind_field(visit.field("kind").parse().unwrap_or(DeviceKind::Light)))
                (field("Reached through", "", select("dialect", DIALECTS, visit.field("dialect"))))
                (field("Its address there", "A friendly name, a topic or an entity id.", html! {
                    input name="topic" value=(visit.field("topic")) autocapitalize="none" autocomplete="off";
                }))
                button { "Add the device" }
            }))
        }
    })
}
