use serde_json::json;

use super::*;
use crate::spellings::{DOOR_IEEE, LAMP_IEEE};

const DEVICES: &str = "zigbee2mqtt/bridge/devices";
const DOOR: &str = "zigbee2mqtt/Front door/set";
const LAMP: &str = "zigbee2mqtt/hall/lamp/set";

fn list(directory: &mut Directory, nodes: &[(&str, &str)]) {
    let nodes: Vec<_> =
        nodes.iter().map(|(ieee, name)| json!({ "ieee_address": ieee, "friendly_name": name })).collect();
    directory.learn(DEVICES, json!(nodes).to_string().as_bytes()).unwrap();
}

#[test]
fn plain_commands_need_exactly_what_they_do_with_or_without_an_inventory() {
    for directory in [home(), Directory::new(&Settings::default(), spellings::devices()).unwrap()] {
        expect(
            &directory,
            &[
                (DOOR, r#"{"state":"UNLOCK"}"#, "door unlock"),
                (DOOR, "lock", "door lock"),
                (DOOR, "Toggle", "door lock, door unlock"),
                (DOOR, r#"{"state":{"state":"unlock","code":"4711"}}"#, "door unlock"),
                ("zigbee2mqtt/Front door/1/set/state", "\"UNLOCK\"", "door unlock"),
                ("zigbee2mqtt/Front door/get", "", "door read"),
                ("zigbee2mqtt/Front door/get/set", "UNLOCK", "door read"),
                (LAMP, r#"{"state_l1":"ON","transition":2}"#, "lamp switchOn"),
                (LAMP, r#"{"brightness":127}"#, "lamp setLevel=50, lamp switchOn"),
                (LAMP, r#"{"brightness":0}"#, "lamp setLevel=0, lamp switchOff"),
                (LAMP, r#"{"color":{"x":0.3,"y":0.3}}"#, "lamp setColor"),
                ("zigbee2mqtt/hall/lamp/availability", "online", "state of lamp"),
            ],
        );
    }
}

#[test]
fn what_is_not_understood_needs_administer() {
    expect(
        &home(),
        &[
            (DOOR, r#"{"state":"LOCK","state":"UNLOCK"}"#, "door administer"),
            (DOOR, r#"{"state":"LOCK","pin_code":{"user":1,"pin_code":4711}}"#, "door lock, door administer"),
            (DOOR, "{}", "door administer"),
            (DOOR, "", "door administer"),
            ("zigbee2mqtt/Front door/cellar/set", "LOCK", "door administer, mqtt:zigbee2mqtt administer"),
            ("zigbee2mqtt/front door/set", "UNLOCK", "mqtt:zigbee2mqtt administer"),
            ("zigbee2mqtt/bridge/request/permit_join", "true", "mqtt:zigbee2mqtt administer"),
        ],
    );
}

#[test]
fn bridge_request_is_found_anywhere_in_a_topic() {
    let request = "zigbee2mqtt/bridge/request/permit_join";
    expect(
        &home(),
        &[
            (&format!("zigbee2mqtt/hall/lamp/{request}"), "true", "mqtt:zigbee2mqtt administer"),
            (&format!("zigbee2mqtt/hall/lamp/get/{request}"), "true", "lamp administer, mqtt:zigbee2mqtt administer"),
            (&format!("homeassistant/{request}"), "true", "mqtt:zigbee2mqtt administer"),
        ],
    );
}

#[test]
fn group_needs_every_member() {
    let mut home = home();
    let both = "door lock, door unlock, lamp switchOn, lamp switchOff";
    expect(&home, &[("zigbee2mqtt/hall/set", "toggle", both), ("zigbee2mqtt/7/set", "toggle", both)]);
    expect(&home, &[("zigbee2mqtt/hall", "{}", "state of door lamp")]);
    let members = [LAMP_IEEE, "0x00000000000000ff"].map(|ieee| json!({ "ieee_address": ieee }));
    let groups = json!([
        { "id": 1, "friendly_name": "mixed", "members": members },
        { "id": 2, "friendly_name": "empty", "members": [] },
    ]);
    home.learn("zigbee2mqtt/bridge/groups", groups.to_string().as_bytes()).unwrap();
    expect(
        &home,
        &[
            ("zigbee2mqtt/mixed/set", "ON", "lamp switchOn, mqtt:zigbee2mqtt administer"),
            ("zigbee2mqtt/empty/set", "ON", "mqtt:zigbee2mqtt administer"),
            ("zigbee2mqtt/hall/set", "ON", "mqtt:zigbee2mqtt administer"),
        ],
    );
}

#[test]
fn address_that_cannot_be_pinned_holds_up_no_other() {
    let mut directory = Directory::new(&Settings::default(), spellings::devices()).unwrap();
    let mut malformed = directory.clone();
    list(&mut directory, &[(DOOR_IEEE, "Front door"), (DOOR_IEEE, "hall/lamp")]);
    list(&mut malformed, &[(DOOR_IEEE, "Front door"), ("0xZ", "hall/lamp")]);
    for pins in [directory.pins(), malformed.pins()] {
        assert_eq!((pins.addresses, pins.unfit), ([("door".into(), DOOR_IEEE.into())].into(), vec!["lamp".into()]));
    }
}

#[test]
fn list_whose_names_would_unfold_in_memory_is_refused() {
    let node = serde_json::json!({ "ieee_address": DOOR_IEEE, "friendly_name": "a/".repeat(100) + "a" });
    let list = serde_json::to_vec(&vec![node; 300]).unwrap();
    assert!(home().learn("zigbee2mqtt/bridge/devices", &list).unwrap_err().message.contains("30000 levels"));
}

#[test]
fn rename_cannot_move_a_permission() {
    let mut swapped = home();
    list(&mut swapped, &[(DOOR_IEEE, "hall/lamp"), (LAMP_IEEE, "cellar"), ("0x00000000000000ff", "Front door")]);
    let mut rebuilt = Directory::new(&Settings::default(), spellings::devices()).unwrap();
    rebuilt.inherit(&swapped);

    let pins = Vec::from_iter(swapped.pins().addresses);
    assert_eq!(pins, [("door".into(), DOOR_IEEE.into()), ("lamp".into(), LAMP_IEEE.into())]);
    let mut devices = spellings::devices();
    for ((_, binding), (_, ieee)) in devices.iter_mut().zip(pins) {
        binding.options.insert("ieee".into(), ieee);
    }
    let mut restarted = Directory::new(&Settings::default(), devices).unwrap();
    list(&mut restarted, &[(DOOR_IEEE, "hall/lamp"), (LAMP_IEEE, "cellar"), ("0x00000000000000ff", "Front door")]);
    assert_eq!(restarted.pins().addresses, [].into());

    for directory in [swapped, rebuilt, restarted] {
        expect(
            &directory,
            &[
                (LAMP, "toggle", "door lock, door unlock"),
                ("zigbee2mqtt/cellar/set", "ON", "lamp switchOn"),
                (DOOR, "UNLOCK", "mqtt:zigbee2mqtt administer"),
                ("zigbee2mqtt/hall/lamp", "{}", "state of door"),
            ],
        );
    }
}

#[test]
fn unreadable_inventory_leaves_only_addresses() {
    let mut home = home();
    let problem = home.learn(DEVICES, br#"["4711"]"#).unwrap_err();
    assert_eq!(problem.to_string(), "zigbee2mqtt/bridge/devices: not a Zigbee2MQTT list, at line 1 column 7");
    let by_address = format!("zigbee2mqtt/{DOOR_IEEE}/set");
    expect(&home, &[(DOOR, "LOCK", "mqtt:zigbee2mqtt administer"), (&by_address, "LOCK", "door lock")]);
    list(&mut home, &[(DOOR_IEEE, "Front door")]);
    expect(&home, &[(DOOR, "LOCK", "door lock")]);
}

#[test]
fn endpoint_in_a_key_overrides_the_topic() {
    expect(
        &directory(&["a zigbee2mqtt light two channel=l1 channels=2", "b zigbee2mqtt light two channel=l2"]),
        &[
            ("zigbee2mqtt/two/l1/set", "ON", "a switchOn"),
            ("zigbee2mqtt/two/l1/set", r#"{"state_l2":"ON"}"#, "b switchOn"),
            ("zigbee2mqtt/two/set", r#"{"state_l1":"OFF","state_l2":"ON"}"#, "a switchOff, b switchOn"),
            ("zigbee2mqtt/two/2/set", "ON", "a switchOn, b switchOn"),
            ("zigbee2mqtt/two/l3/set", "ON", "mqtt:zigbee2mqtt/two administer"),
        ],
    );
}

#[test]
fn covers_and_thermostats_have_words_of_their_own() {
    expect(
        &configured("zigbee2mqtt.base_topic = 'home/z'", &["blind zigbee2mqtt cover b", "heat zigbee2mqtt hvac h"]),
        &[
            ("home/z/b/set", "ON", "blind open"),
            ("home/z/b/set/position", "20", "blind setLevel=20, blind open, blind close"),
            ("home/z/h/set/current_heating_setpoint", "21.5", "heat setTemperature=21.5"),
            ("home/z/h/set", r#"{"system_mode":"off"}"#, "heat setMode=off, heat switchOff"),
            ("home/z/h/set", r#"{"weekly_schedule":{}}"#, "heat administer"),
        ],
    );
}
