use serde_json::{Value, json};

use super::*;
use crate::Findings;

fn discover(directory: &Directory, messages: &[(&str, Value)]) -> Findings {
    let text = |payload: &Value| if payload.is_null() { String::new() } else { payload.to_string() };
    let payloads: Vec<_> = messages.iter().map(|(_, payload)| text(payload)).collect();
    directory.discover(
        messages.iter().zip(&payloads).map(|((topic, _), payload)| (*topic, payload.as_bytes())),
        Findings::default(),
    )
}

/// The proposals, in the form that `device` reads.
fn lines(findings: &Findings) -> Vec<String> {
    let line = |crate::Proposal { name, binding, .. }: &crate::Proposal| {
        let options: String = binding.options.iter().map(|(key, value)| format!(" {key}={value}")).collect();
        format!("{name} {} {} {}{options}", binding.dialect, binding.kind, binding.topic)
    };
    findings.proposals.iter().map(line).collect()
}

fn accepted(findings: &Findings) -> Directory {
    let devices = findings.proposals.iter().map(|proposal| (proposal.name.clone(), proposal.binding.clone()));
    Directory::new(&Settings::default(), devices).unwrap()
}

#[test]
fn announcements_become_the_dialect_that_their_topics_show() {
    let tasmota = json!({
        "t": "strip", "dn": "Desk", "ft": "%prefix%/%topic%/", "tp": ["cmnd", "stat", "tele"],
        "mac": "AABBCC112233", "rl": [1, 2, 0],
    });
    let parts = json!({ "bolt": { "p": "lock", "name": "Bolt", "pl_unlk": "0" }, "bell": { "p": "button" } });
    let findings = discover(
        &directory(&[]),
        &[
            ("homeassistant/device/g/config", json!({ "dev": { "name": "Gate" }, "cmd_t": "gate/do", "cmps": parts })),
            ("homeassistant/lock/n/shed/config", json!({ "name": "Shed", "command_topic": "n/lock/shed/command" })),
            ("homeassistant/switch/a/config", json!({ "~": "/relay/0/command", "cmd_t": "shellies/a~" })),
            ("homeassistant/switch/b/config", json!({ "cmd_t": "cmnd/b/POWER", "command_topic": "overridden" })),
            ("homeassistant/switch/c/config", json!({ "cmd_t": "c/set", "cmd_tpl": "{{ value }}" })),
            ("homeassistant/switch/gone/config", json!({ "cmd_t": "gone/set" })),
            ("homeassistant/switch/gone/config", Value::Null),
            ("tasmota/discovery/AABBCC112233/config", tasmota),
        ],
    );
    assert_eq!(
        lines(&findings),
        [
            "desk-1 tasmota plug strip channel=1 channels=2 fallback=DVES_112233_fb",
            "desk-2 tasmota light strip channel=2 channels=2 fallback=DVES_112233_fb",
            "gate-bolt mapping lock gate/do lock=LOCK unlock=0",
            "shed esphome lock n/lock/shed",
            "a shelly1 plug a component=relay",
            "b tasmota plug b",
        ]
    );
    let places: Vec<_> = findings.skipped.iter().map(|problem| &problem.place).collect();
    assert_eq!(places, ["homeassistant/device/g/config (bell)", "homeassistant/switch/c/config"]);
    expect(&accepted(&findings), &[("gate/do", "0", "gate-bolt unlock")]);
}

#[test]
fn announcement_cannot_take_a_registered_devices_name_or_topics() {
    let renamed = json!([{ "friendly_name": "New", "ieee_address": spellings::DOOR_IEEE, "definition": {} }]);
    let findings = discover(
        &home(),
        &[
            ("homeassistant/switch/a/config", json!({ "name": "Door", "cmd_t": "a/set" })),
            ("homeassistant/switch/b/config", json!({ "cmd_t": "garden/lock/shed/command", "pl_on": "UNLOCK" })),
            ("homeassistant/sensor/c/config", json!({ "stat_t": "weather/#" })),
            ("zigbee2mqtt/bridge/devices", renamed),
        ],
    );
    assert_eq!(lines(&findings), ["door-2 mapping plug a/set switchOff=OFF switchOn=ON"]);
    let skipped: Vec<_> = findings.skipped.iter().map(|problem| &problem.message).collect();
    assert_eq!(skipped.len(), 3, "{skipped:?}");
    for cause in ["has a wildcard", "belong to the device \"shed\"", "\"door\" has the same IEEE address"] {
        assert!(skipped.iter().any(|message| message.contains(cause)), "{skipped:?}");
    }
}

/// Each holds a text that would be copied many times. The first alone would unfold to a terabyte.
#[test]
fn small_announcement_cannot_unfold_to_fill_the_memory() {
    let long = "x".repeat(30_000);
    let tasmota = |full: String, host: String, mac: &str, relays: usize| {
        let prefixes = ["cmnd", "stat", "tele"];
        json!({ "t": "a", "tp": prefixes, "ft": full, "hn": host, "mac": mac, "rl": vec![1; relays] })
    };
    let parts = |count| Value::from_iter((0..count).map(|at: u32| (at.to_string(), json!({ "p": "lock" }))));
    let lights = json!({ "exposes": vec![json!({ "type": "light", "endpoint": "l1" }); 1000] });
    let (own, device) = ("tasmota/discovery/A/config", "homeassistant/device/a/config");
    for (topic, payload, cause) in [
        (own, tasmota("%hostname%".repeat(4000), "%id%".repeat(10_000), &long, 1), "longer than 256 bytes"),
        (own, tasmota("%hostname%".repeat(25), "%id%".repeat(64), "AABBCC112233", 1), "longer than 256 bytes"),
        (own, tasmota("%prefix%/%topic%/".into(), "a".into(), "AABBCC112233", 33), "more than 32 relays"),
        (device, json!({ "~": long, "cmd_t": "~/do", "cmps": parts(1000) }), "longer than 256 bytes"),
        (device, json!({ "cmd_t": long, "cmps": parts(1000) }), "longer than 256 bytes"),
        (device, json!({ "dev": { "name": long }, "cmd_t": "a/do", "cmps": parts(1000) }), "longer than 256 bytes"),
        (device, json!({ "cmd_t": "a/do", "cmps": parts(1001) }), "more than 1000 components"),
        (
            "zigbee2mqtt/bridge/devices",
            json!([{ "friendly_name": long, "ieee_address": spellings::DOOR_IEEE, "definition": lights }]),
            "longer than 256 bytes",
        ),
    ] {
        let Findings { proposals, skipped } = discover(&directory(&[]), &[(topic, payload)]);
        assert_eq!((proposals.len(), skipped.len()), (0, 1), "{topic} {cause}");
        assert!(skipped[0].message.contains(cause), "{}", skipped[0]);
    }
}

#[test]
#[ignore = "needs ../shared"]
fn real_zigbee_inventory_is_proposed_and_its_groups_resolve() {
    let (devices, groups) = (sample("zigbee2mqtt/bridge-devices.json"), sample("zigbee2mqtt/bridge-groups.json"));
    let findings = directory(&[]).discover([("zigbee2mqtt/bridge/devices", devices.as_bytes())], Findings::default());
    // Of 35 nodes, one is the coordinator, one has a malformed address, and three have two outputs.
    assert_eq!((findings.proposals.len(), findings.skipped.len()), (36, 2), "{:#?}", findings.skipped);
    let thermostat =
        "moes-thermo zigbee2mqtt hvac Moes thermo ieee=0xa4c13874c0b1e6dc setpoint=current_heating_setpoint";
    assert!(lines(&findings).contains(&thermostat.into()), "{:#?}", lines(&findings));
    let mut home = accepted(&findings);
    home.learn("zigbee2mqtt/bridge/devices", devices.as_bytes()).unwrap();
    home.learn("zigbee2mqtt/bridge/groups", groups.as_bytes()).unwrap();
    expect(
        &home,
        &[
            ("zigbee2mqtt/Covers/set", "OPEN", "window-shutter open"),
            ("zigbee2mqtt/Moes switch double/set/state_l2", "ON", "moes-switch-double-l2 switchOn"),
        ],
    );
    assert_eq!(classed(&home, "zigbee2mqtt/Lights/set", "OFF").matches("switchOff").count(), 6);
    assert_eq!(home.discover([("zigbee2mqtt/bridge/devices", devices.as_bytes())], Findings::default()).proposals, []);
}

#[test]
#[ignore = "needs ../shared"]
fn real_shelly_announcements_are_proposed_and_their_own_payloads_understood() {
    let text = sample("ha-discovery/shelly-gen2-discovery.jsonl");
    let records: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let messages: Vec<_> = records.iter().map(|one| (one["topic"].as_str().unwrap(), one["payload"].clone())).collect();
    let findings = discover(&directory(&[]), &messages);
    let topics: std::collections::BTreeSet<_> = messages.iter().map(|(topic, _)| topic).collect();
    assert_eq!(findings.proposals.len() + findings.skipped.len(), topics.len());
    let home = accepted(&findings);
    let mut switches = 0;
    for proposal in findings.proposals.iter().filter(|proposal| proposal.source.contains("/switch/")) {
        let (_, config) = messages.iter().rfind(|(topic, _)| *topic == proposal.source).unwrap();
        let topic = format!("{}rpc", config["~"].as_str().unwrap());
        assert_eq!(classed(&home, &topic, config["pl_on"].as_str().unwrap()), format!("{} switchOn", proposal.name));
        switches += 1;
    }
    assert!(switches >= 4, "{:#?}", lines(&findings));
}

#[test]
fn list_of_millions_is_one_finding_and_a_huge_device_hides_no_other() {
    let found =
        |list: String| directory(&[]).discover([("zigbee2mqtt/bridge/devices", list.as_bytes())], Findings::default());
    let millions = found(format!("[{}0]", "0,".repeat(1_000_000)));
    assert_eq!(Vec::from_iter(millions.skipped.iter().map(|it| &*it.message)), ["it lists more than 100000 devices"]);

    let sensor = r#"{"friendly_name":"hall","ieee_address":"0x00124b0000000001","definition":{}}"#;
    let beside = found(format!("[[{}0],{sensor}]", "0,".repeat(600_000)));
    assert_eq!((beside.proposals.len(), beside.skipped.len()), (1, 1));
}
