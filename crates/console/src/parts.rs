//! The pieces that pages are built from. `style.css` gives them their looks.

use maud::{Markup, PreEscaped, Render, html};
use qrcode::QrCode;
use qrcode::render::svg;

use crate::icons::Icon;

/// What a colour says. Words or an icon always say it too.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tone {
    Good,
    Warn,
    Bad,
    Accent,
    Plain,
}

impl Tone {
    pub(crate) fn class(self) -> &'static str {
        match self {
            Self::Good => "good",
            Self::Warn => "warn",
            Self::Bad => "bad",
            Self::Accent => "accent",
            Self::Plain => "plain",
        }
    }

    pub(crate) fn icon(self) -> Icon {
        match self {
            Self::Good => Icon::CHECK,
            Self::Warn => Icon::WARNING,
            Self::Bad => Icon::CROSS,
            Self::Accent | Self::Plain => Icon::INFO,
        }
    }
}

/// A line of a `ul .rows`.
pub(crate) struct Row {
    icon: Icon,
    tone: Tone,
    title: Markup,
    detail: Markup,
    end: Markup,
    link: Option<String>,
}

impl Row {
    pub(crate) fn new(icon: Icon, tone: Tone, title: impl Render) -> Self {
        Self { icon, tone, title: title.render(), detail: html! {}, end: html! {}, link: None }
    }

    /// Smaller words under the title.
    pub(crate) fn detail(self, detail: impl Render) -> Self {
        Self { detail: detail.render(), ..self }
    }

    /// A badge or buttons at its end. A row that is a link takes no buttons.
    pub(crate) fn end(self, end: impl Render) -> Self {
        Self { end: end.render(), ..self }
    }

    /// Makes the whole row a link.
    pub(crate) fn link(self, to: impl Into<String>) -> Self {
        Self { link: Some(to.into()), ..self }
    }
}

impl Render for Row {
    fn render(&self) -> Markup {
        let inside = html! {
            span class={ "disc " (self.tone.class()) } { (self.icon) }
            div .words { div { (self.title) } @if !self.detail.0.is_empty() { small { (self.detail) } } }
            @if !self.end.0.is_empty() { div .end { (self.end) } }
        };
        html! {
            li {
                @if let Some(link) = &self.link {
                    a .row href=(link) { (inside) (Icon::NEXT) }
                } @else { div .row { (inside) } }
            }
        }
    }
}

/// A box with a heading.
pub(crate) fn card(title: impl Render, content: impl Render) -> Markup {
    html! { section { h2 { (title) } (content) } }
}

/// A word or two in a coloured pill.
pub(crate) fn badge(tone: Tone, text: impl Render) -> Markup {
    html! { span class={ "badge " (tone.class()) } { (text) } }
}

/// A sentence or two that must not be missed.
pub(crate) fn notice(tone: Tone, text: impl Render) -> Markup {
    html! { div class={ "notice " (tone.class()) } { (tone.icon()) div { (text) } } }
}

/// What stands in for a list with nothing in it.
pub(crate) fn empty(icon: Icon, title: &str, text: impl Render) -> Markup {
    html! { div .empty { span .disc.plain { (icon) } strong { (title) } p { (text) } } }
}

/// Large figures side by side, each with its label.
pub(crate) fn figures(all: &[(&str, String)]) -> Markup {
    html! { dl .figures { @for (label, figure) in all { div { dt { (label) } dd { (figure) } } } } }
}

/// Names with their values.
pub(crate) fn pairs<N: Render, V: Render>(all: impl IntoIterator<Item = (N, V)>) -> Markup {
    html! { dl .pairs { @for (name, value) in all { div { dt { (name) } dd { (value) } } } } }
}

/// An input with its label, and a hint unless that is empty.
pub(crate) fn field(label: &str, hint: &str, input: Markup) -> Markup {
    html! { label { (label) @if !hint.is_empty() { small { (hint) } } (input) } }
}

/// The input for the name of someone or something new.
pub(crate) fn name_input(value: &str) -> Markup {
    html! { input name="name" value=(value) maxlength="100" autocomplete="off" required; }
}

/// A list to pick from, of values with their labels.
pub(crate) fn select<'a>(
    name: &str,
    options: impl IntoIterator<Item = (impl AsRef<str>, &'a str)>,
    chosen: &str,
) -> Markup {
    html! {
        select name=(name) {
            @for (value, label) in options {
                option value=(value.as_ref()) selected[value.as_ref() == chosen] { (label) }
            }
        }
    }
}

/// What an input with this `list` suggests. Others can still be typed.
pub(crate) fn suggestions<'a>(list: &str, all: impl Iterator<Item = &'a str>) -> Markup {
    html! { datalist id=(list) { @for name in all.take(60) { option value=(name) {} } } }
}

/// A link or a secret, as a QR code.
pub(crate) fn qr(text: &str, label: &str) -> Markup {
    let drawn = QrCode::new(text).map(|code| code.render::<svg::Color<'_>>().build()).unwrap_or_default();
    html! {
        div .qr role="img" aria-label=(label) { (PreEscaped(drawn.find("<svg").map_or("", |start| &drawn[start..]))) }
    }
}
