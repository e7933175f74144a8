//! Notifications of held commands and unusual sign-ins.

use hearthgate_gateway::{Hold, Notice, Settings};
use hearthgate_types::{EntityId, RecordIndex};
use serde_json::{Value, json};

use super::{Entities, service_call};

const PERSISTENT: &str = "persistent_notification";
/// Starts the services of the companion apps, which can replace and clear a notification by its tag.
const APP: &str = "mobile_app_";
const TITLE: &str = "hearthgate: a command waits for approval";

pub(super) fn announcements(settings: &Settings, entities: &Entities, hold: &Hold) -> Vec<Value> {
    to_each_service(settings, entities, TITLE, &tag(hold.id), &text(settings, hold))
}

/// A later warning about the same user replaces the earlier one.
pub(super) fn warnings(settings: &Settings, entities: &Entities, notice: &Notice) -> Vec<Value> {
    let tag = format!("hearthgate_sign_in_{}", notice.user.id);
    to_each_service(settings, entities, "hearthgate: an unusual sign-in", &tag, &inert(&notice.to_string()))
}

fn to_each_service(settings: &Settings, entities: &Entities, title: &str, tag: &str, message: &str) -> Vec<Value> {
    let call = |service: &str| {
        let (mut data, entity) = (json!({ "title": title, "message": message }), format!("notify.{service}"));
        if service == PERSISTENT {
            data["notification_id"] = tag.into();
            return service_call(PERSISTENT, "create", data);
        } else if service.starts_with(APP) {
            data["data"] = json!({ "tag": tag });
        } else if entities.all.contains_key(&entity) {
            data["entity_id"] = entity.into();
            return service_call("notify", "send_message", data);
        }
        service_call("notify", service, data)
    };
    services(settings).map(call).collect()
}

/// The one announcement that can be repeated without ringing a phone.
pub(super) fn restoration(settings: &Settings, hold: &Hold) -> Option<Value> {
    let data = json!({ "notification_id": tag(hold.id), "title": TITLE, "message": text(settings, hold) });
    services(settings).any(|service| service == PERSISTENT).then(|| service_call(PERSISTENT, "create", data))
}

pub(super) fn dismissals(settings: &Settings, hold: RecordIndex) -> Vec<Value> {
    let dismissal = |service: &str| match service {
        PERSISTENT => Some(service_call(PERSISTENT, "dismiss", json!({ "notification_id": tag(hold) }))),
        _ if service.starts_with(APP) => Some(service_call(
            "notify",
            service,
            json!({ "message": "clear_notification", "data": { "tag": tag(hold) } }),
        )),
        _ => None,
    };
    services(settings).filter_map(dismissal).collect()
}

fn services(settings: &Settings) -> impl Iterator<Item = &str> {
    let names = settings.home_assistant.iter().flat_map(|settings| &settings.notify);
    names.map(|name| name.strip_prefix("notify.").unwrap_or(name))
}

fn tag(hold: RecordIndex) -> String {
    format!("hearthgate_hold_{hold}")
}

fn text(settings: &Settings, hold: &Hold) -> String {
    let who = if hold.subject.kind == EntityId::USER { hold.subject.id.to_string() } else { hold.subject.to_string() };
    let until = settings.time_zone.to_datetime(hold.expires).strftime("%a %H:%M");
    let (who, what, why, id) = (inert(&who), inert(&hold.summary()), inert(&hold.grounds()), hold.id);
    format!(
        "From {who}: {what}\n\nHeld because: {why}\n\nTo allow it before {until}, run: hearthgate hold approve {id}"
    )
}

/// Services read Markdown, HTML or templates, and phones turn addresses into links. No one way of escaping
/// suits them all, so each mark that could mean something becomes its full-width twin.
fn inert(text: &str) -> String {
    const FULL_WIDTH: u32 = 0xFEE0;
    let chars: Vec<_> = text.chars().take(300).collect();
    let shown = chars.iter().enumerate().map(|(at, &c)| match c {
        '-' | ',' | '=' | '\'' | '"' | '(' | ')' | '%' => c,
        '.' | ':' if chars.get(at + 1).is_none_or(|next| *next == ' ' || next.is_ascii_digit()) => c,
        _ if c.is_ascii_punctuation() => char::from_u32(u32::from(c) + FULL_WIDTH).unwrap_or(' '),
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => ' ',
        _ if c.is_control() || c.is_whitespace() => ' ',
        _ => c,
    });
    shown.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_cannot_become_links_markup_or_templates() {
        let shown = inert("[ok](http://a.example) <b>*x*</b>\n# {{ states }} www.a.example `y`");
        assert!(!shown.contains(['[', ']', '/', '<', '>', '*', '\n', '#', '{', '}', '.', '`']), "{shown}");
    }

    #[test]
    fn ordinary_words_are_left_alone() {
        let text = "setTemperature küche-2 temperatureC=21.5, after 22:00 (ask first).";
        assert_eq!(inert(text), text);
    }
}
