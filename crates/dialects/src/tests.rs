//! The crate's promises, tested through its public face.

mod commands;
mod directory;
mod discovery;
mod import;
mod properties;
mod zigbee;

use hearthgate_types::{Binding, DeviceId, Intent};

use crate::{Class, Directory, Settings, spellings};

/// A device from `name dialect kind topic [option=value]...`.
fn device(line: &str) -> (DeviceId, Binding) {
    let words: Vec<_> = line.split(' ').collect();
    let pair = |word: &&str| word.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned())).unwrap();
    let mut options: std::collections::BTreeMap<_, _> = words[4..].iter().map(pair).collect();
    let (dialect, kind) = (words[1].parse().unwrap(), words[2].parse().unwrap());
    (words[0].into(), Binding { dialect, topic: words[3].into(), kind, login: options.remove("login"), options })
}

fn configured(settings: &str, lines: &[&str]) -> Directory {
    Directory::new(&toml::from_str(settings).unwrap(), lines.iter().map(|line| device(line))).unwrap()
}

fn directory(lines: &[&str]) -> Directory {
    configured("", lines)
}

/// The home that the spellings are aimed at, with Zigbee2MQTT's lists.
fn home() -> Directory {
    let mut home = Directory::new(&Settings::default(), spellings::devices()).unwrap();
    for (topic, payload) in spellings::inventory() {
        home.learn(topic, payload.as_bytes()).unwrap();
    }
    home
}

fn names<'a>(devices: impl IntoIterator<Item = &'a DeviceId>) -> String {
    devices.into_iter().map(DeviceId::to_string).collect::<Vec<_>>().join(" ")
}

/// A class in short: `plug switchOn, lamp setLevel=50`, `state of plug` or `unknown mqtt:x`.
fn classed(directory: &Directory, topic: &str, payload: &str) -> String {
    let shown = |Intent { device, order }: &Intent| {
        let value: String = order.context().values().map(|value| format!("={value}").replace('"', "")).collect();
        format!("{device} {}{value}", order.action())
    };
    match directory.classify(topic, payload.as_bytes()) {
        Class::Command(command) => command.intents.iter().map(shown).collect::<Vec<_>>().join(", "),
        Class::State(audience) => format!("state of {}", names(audience.devices())),
        Class::Unknown(stand_in) => format!("unknown {stand_in}"),
    }
}

#[track_caller]
fn expect(directory: &Directory, cases: &[(&str, &str, &str)]) {
    for (topic, payload, class) in cases {
        assert_eq!(classed(directory, topic, payload), *class, "{topic} {payload}");
    }
}

fn sample(path: &str) -> String {
    let path = format!("{}/../../../shared/data/{path}", env!("CARGO_MANIFEST_DIR"));
    std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{path}: {error}"))
}
