//! The console's sections: a side bar on a wide screen, and tabs under the thumb on a phone.

use maud::{Markup, html};

use crate::icons::Icon;
use crate::layout::{Page, Reply, button};
use crate::parts::{Row, Tone};
use crate::visit::Visit;

/// A page in the menu. Pages whose paths start with its path belong to it.
struct Section {
    path: &'static str,
    label: &'static str,
    /// What it is for, on a phone's "More" page.
    about: &'static str,
    icon: Icon,
    place: Place,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// Everyone has it, and a phone has a tab for it.
    Tab,
    /// Only owners are offered it. The page itself must still check.
    Owners,
}

const SECTIONS: &[Section] = &[
    Section { path: "/account", label: "Account", about: "", icon: Icon::PERSON, place: Place::Tab },
    Section {
        path: "/people",
        label: "People",
        about: "Invitations, guest passes and agents",
        icon: Icon::PEOPLE,
        place: Place::Owners,
    },
];

/// What the menu needs to know of whoever is signed in.
pub(crate) struct Menu {
    pub(crate) owner: bool,
    pub(crate) path: String,
    pub(crate) sign_out: Markup,
}

impl Menu {
    pub(crate) fn render(&self) -> Markup {
        let within = |section: &Section| {
            self.path.strip_prefix(section.path).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        let in_a_tab = SECTIONS.iter().any(|section| section.place == Place::Tab && within(section));
        html! {
            nav #menu aria-label="Sections" {
                @for section in SECTIONS.iter().filter(|section| self.owner || section.place != Place::Owners) {
                    a .wide[section.place != Place::Tab] href=(section.path) aria-current=[within(section).then_some("page")] {
                        (section.icon) span { (section.label) }
                    }
                }
                a .narrow href="/more" aria-current=[(!in_a_tab).then_some("true")] { (Icon::MORE) span { "More" } }
                div .wide { (self.sign_out) }
            }
        }
    }
}

/// The sections that a phone has no tab for.
pub(crate) async fn more(visit: Visit) -> Reply {
    let session = visit.session().await?;
    let owner = visit.accounts.is_administrator(&session).await?;
    let offered = |section: &&Section| section.place != Place::Tab && (owner || section.place != Place::Owners);
    Page::new("More", None).signed_in(&visit, &session).await?.show(html! {
        section {
            ul .rows {
                @for section in SECTIONS.iter().filter(offered) {
                    (Row::new(section.icon, Tone::Accent, section.label).detail(section.about).link(section.path))
                }
            }
        }
        (button(&visit, "/signout", "Sign out", &[]))
    })
}
