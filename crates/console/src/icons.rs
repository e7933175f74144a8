//! Line drawings on a grid of 24. Each stands beside words, so screen readers skip it.

use maud::{Markup, Render, html};

/// The path of a drawing.
#[derive(Clone, Copy)]
pub(crate) struct Icon(pub(crate) &'static str);

impl Icon {
    pub(crate) const HEARTH: Self =
        Self("M3 11 12 3l9 8v9a1 1 0 0 1-1 1H4a1 1 0 0 1-1-1zM12 10c2 2 3 3.3 3 5a3 3 0 0 1-6 0c0-1.7 1.5-2.5 3-5z");
    pub(crate) const PERSON: Self = Self("M8 8a4 4 0 1 0 8 0 4 4 0 1 0-8 0M4 21c0-4 3.5-6 8-6s8 2 8 6");
    pub(crate) const PEOPLE: Self = Self(
        "M5.5 8a3.5 3.5 0 1 0 7 0 3.5 3.5 0 1 0-7 0M2 20c0-3.5 3-5 7-5s7 1.5 7 5M16 4.7a3.5 3.5 0 0 1 0 6.6M19 15.5c2 .8 3 2.2 3 4.5",
    );
    pub(crate) const MORE: Self = Self("M4 7h16M4 12h16M4 17h16");
    pub(crate) const NEXT: Self = Self("m9 5 7 7-7 7");
    pub(crate) const BACK: Self = Self("m15 5-7 7 7 7");
    pub(crate) const CHECK: Self = Self("m5 12.5 4.5 4.5L19 7.5");
    pub(crate) const CROSS: Self = Self("m6.5 6.5 11 11m0-11-11 11");
    pub(crate) const WARNING: Self = Self("M12 3.5 22 20H2zM12 10v4.5M12 17.3v.2");
    pub(crate) const INFO: Self = Self("M3 12a9 9 0 1 0 18 0 9 9 0 1 0-18 0M12 11v5.5M12 7.7v.2");
    pub(crate) const KEY: Self =
        Self("M3 15.5a4.5 4.5 0 1 0 9 0 4.5 4.5 0 1 0-9 0M10.8 12.2 20 3M16.5 6.5l3 3M13.8 9.2l2 2");
}

impl Render for Icon {
    fn render(&self) -> Markup {
        html! { svg .icon viewBox="0 0 24 24" aria-hidden="true" { path d=(self.0) {} } }
    }
}
