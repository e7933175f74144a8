use super::*;

#[test]
fn plain_tasmota_commands_need_exactly_what_they_do() {
    expect(
        &home(),
        &[
            ("cmnd/heater/POWER", "ON", "plug switchOn"),
            ("cmnd/heater/x/_power01", " true", "plug switchOn"),
            ("cmnd/heater/Power0", "0", "plug switchOff"),
            ("cmnd/heater/POWER", "", "plug read"),
            ("cmnd/heater/POWER", "?", "plug read"),
            ("cmnd/heater/Status", "10", "plug read"),
            ("cmnd/heater/POWER", "toggle", "plug switchOn, plug switchOff"),
            ("cmnd/heater/Dimmer", "40", "plug setLevel=40, plug switchOn"),
            ("cmnd/heater/Backlog0", "Status; Backlog cmnd/x/Power off;", "plug read, plug switchOff"),
            ("cmnd/heater/Json", r#"{"power":[1,"off"]}"#, "plug switchOn, plug switchOff"),
        ],
    );
}

#[test]
fn tasmota_command_that_is_not_understood_needs_administer() {
    let cut_short = format!("cmnd/heater/{}/POWER/Status", "x".repeat(132));
    expect(
        &home(),
        &[
            ("cmnd/heater/POWER", "0x1", "plug administer"),
            ("cmnd/heater/Topic", "elsewhere", "plug administer"),
            ("cmnd/heater/Backlog", "", "plug administer"),
            ("cmnd/heater/Backlog", "Power off; Delay 3600", "plug switchOff, plug administer"),
            ("cmnd/heater/Backlog", "Power=1/Status", "plug administer"),
            (&cut_short, "1", "plug administer"),
            ("cmnd/other/POWER", "ON", "mqtt:cmnd administer"),
        ],
    );
}

#[test]
fn tasmota_group_needs_every_member_known_or_not() {
    let plugs = ["a tasmota plug a groups=cellar", "b tasmota plug b fallback=DVES_0000BB_fb"];
    expect(
        &directory(&plugs),
        &[
            ("cmnd/tasmotas/POWER", "ON", "a switchOn, b switchOn, mqtt:cmnd administer"),
            ("cmnd/tasmotas/POWER", "", "a read, b read, mqtt:cmnd read"),
            ("cmnd/DVES_0000BB_fb/POWER", "ON", "b switchOn"),
            ("cmnd/DVES_123456_fb/POWER", "ON", "a switchOn, mqtt:cmnd administer"),
        ],
    );
    expect(
        &configured("tasmota = { all_registered = true, full_topic = '%topic%/%prefix%/' }", &plugs),
        &[
            ("tasmotas/cmnd/POWER", "ON", "a switchOn, b switchOn"),
            ("cmnd/cellar/POWER", "ON", "a switchOn"),
            ("b/cmnd/POWER", "ON", "b switchOn"),
            ("b/stat/POWER", "ON", "state of b"),
            ("c/cmnd/POWER", "ON", "mqtt:cmnd administer"),
        ],
    );
}

#[test]
fn one_relay_gives_no_hold_on_its_neighbours() {
    expect(
        &directory(&["fan tasmota plug strip channel=1", "tv tasmota plug strip channel=2"]),
        &[
            ("cmnd/strip/POWER", "ON", "fan switchOn"),
            ("cmnd/strip/POWER2", "ON", "tv switchOn"),
            ("cmnd/strip/POWER3", "ON", "mqtt:tasmota/strip administer"),
            ("cmnd/strip/POWER0", "ON", "fan switchOn, tv switchOn, mqtt:tasmota/strip administer"),
            ("cmnd/strip/Rule1", "1", "fan administer, tv administer, mqtt:tasmota/strip administer"),
            ("stat/strip/POWER2", "ON", "state of tv"),
            ("tele/strip/STATE", "{}", "state of fan tv"),
        ],
    );
    let whole = directory(&["fan tasmota plug strip channel=1 channels=2", "tv tasmota plug strip channel=2"]);
    expect(&whole, &[("cmnd/strip/POWER0", "ON", "fan switchOn, tv switchOn")]);
}

#[test]
fn relay_wired_to_a_lock_needs_unlock() {
    let strike = directory(&["strike tasmota lock strike"]);
    expect(&strike, &[("cmnd/strike/POWER", "OFF", "strike switchOff, strike lock, strike unlock")]);
}

#[test]
fn first_generation_shelly_is_read_by_component() {
    expect(
        &directory(&["s shelly1 other s"]),
        &[
            ("shellies/s/relay/0/command", "on", "s switchOn"),
            ("shellies/s/light/0/set", r#"{"turn":"on","brightness":5}"#, "s setLevel=5, s switchOn"),
            ("shellies/s/roller/0/command", "close", "s close"),
            ("shellies/s/roller/0/command/pos", "30", "s setLevel=30, s open, s close"),
            ("shellies/s/thermostat/0/command/target_t", "21.5", "s setTemperature=21.5"),
            ("shellies/s/thermostat/0/command/valve_pos", "100", "s administer"),
            ("shellies/s/command", "update", "s read"),
            ("shellies/s/command", "update_fw", "s administer"),
            ("shellies/command", "announce", "s read, mqtt:shellies read"),
            ("shellies/command", "update_fw", "s administer, mqtt:shellies administer"),
            ("shellies/t/relay/0/command", "on", "mqtt:shellies administer"),
            ("shellies/s/relay/0/power", "3", "state of s"),
        ],
    );
}

#[test]
fn shelly_calls_on_one_topic_are_told_apart() {
    let shelly = directory(&["s shelly2 plug s id=shellyplus1-aa", "t shelly2 plug t"]);
    let call = |src: &str, method: &str, params: &str| {
        classed(&shelly, "s/rpc", &format!(r#"{{"id":1,"src":"{src}","method":"{method}","params":{params}}}"#))
    };
    assert_eq!(call("me", "Switch.Set", r#"{"id":0,"on":false}"#), "s switchOff");
    assert_eq!(call("me", "switch.set", r#"{"id":0,"on":false,"toggle_after":5}"#), "s switchOff, s switchOn");
    assert_eq!(call("me", "Cover.GoToPosition", r#"{"id":0,"pos":10}"#), "s setLevel=10, s open, s close");
    assert_eq!(call("me", "Boolean.Set", r#"{"id":200,"value":true}"#), "s administer");
    for src in ["me", "home-assistant", "s/status"] {
        assert_eq!(call(src, "Shelly.GetStatus", "{}"), "s read");
    }
    // The reply would land on a command topic, or pass for a notification or another's state.
    for src in ["t", "cmnd/plug", "s/events", "t/status"] {
        assert_eq!(call(src, "Shelly.GetStatus", "{}"), "s administer");
    }
    expect(
        &shelly,
        &[
            ("s/command/switch:0", "on", "s switchOn"),
            ("shellyplus1-aa/command/switch:0", "on,10", "s switchOn, s switchOff"),
            ("s/command/cover:0", "pos,20", "s setLevel=20, s open, s close"),
            ("s/events/rpc", "{}", "state of s"),
            ("home-assistant/rpc", "{}", "state of s t"),
        ],
    );
}

#[test]
fn evcc_current_is_judged_as_power() {
    expect(
        &directory(&["car evcc charger 1", "bike evcc charger evcc/loadpoints/2 phases=1", "store evcc battery site"]),
        &[
            ("evcc/loadpoints/1/maxCurrent/set", "1.6e1", "car setPower=11040"),
            ("evcc/loadpoints/2/maxCurrent/set", "16.001", "bike setPower=3681"),
            ("evcc/loadpoints/1/maxCurrent/set", "NaN", "car administer"),
            ("evcc/loadpoints/1/mode/set", "NOW", "car setMode=now, car switchOn"),
            ("evcc/loadpoints/1/minSoc/set", "100", "car administer"),
            ("evcc/loadpoints/3/mode/set", "now", "mqtt:evcc administer"),
            ("evcc/site/batteryMode/set", "hold", "store setMode=hold"),
            (
                "evcc/site/smartCostLimit/set",
                "9",
                "car administer, bike administer, store administer, mqtt:evcc administer",
            ),
            ("evcc/loadpoints/2/chargePower", "0", "state of bike"),
            ("evcc/updated", "1", "state of mqtt:evcc"),
        ],
    );
}

#[test]
fn evcc_may_clear_its_own_setters() {
    let (home, topic) = (home(), "evcc/loadpoints/1/mode/set");
    let Class::State(audience) = home.classify(topic, b"") else { panic!("taken for a command") };
    assert!(audience.belongs_to("evcc") && !audience.belongs_to("kid"));
    assert!(home.topic(topic).is_command());
}

#[test]
fn esphome_entities_are_devices_of_their_own() {
    expect(
        &directory(&["shed esphome lock n/lock/shed", "bulb esphome light n/light/b", "all esphome other a/b"]),
        &[
            ("n/lock/shed/command", "Open", "shed unlock"),
            ("n/lock/shed/command", "LOCK\0", "shed administer"),
            ("n/light/b/command", r#"{"state":"ON","brightness":255}"#, "bulb setLevel=100, bulb switchOn"),
            ("n/switch/other/command", "ON", "mqtt:esphome/n administer"),
            ("n/light/b/state", "{}", "state of bulb"),
            ("n/sensor/t/state", "1", "state of mqtt:esphome/n"),
            ("n/status", "online", "state of bulb shed"),
            ("a/b/climate/c/target_temperature/command", "19", "all setTemperature=19.0"),
            ("a/b/button/restart/command", "PRESS", "all administer"),
        ],
    );
}

pub(super) const MAPPINGS: &str = r#"
[mappings.inverter]
state = ["{topic}/#"]
commands = [
  { topic = "{topic}/limit", payload = '{"watts":{value}}', actions = ["setPower"] },
  { topic = "{topic}/run", payload = "flip", actions = ["switchOn", "switchOff"] },
  { topic = "{topic}/run", payload = "mode {value}", actions = ["setMode"] },
  { topic = "{topic}/run", payload = "1", actions = ["switchOn"] },
]
"#;

#[test]
fn mapping_understands_only_what_it_lists() {
    expect(
        &configured(MAPPINGS, &["pv mapping inverter roof mapping=inverter", "gate mapping lock g/do unlock=4711"]),
        &[
            ("roof/limit", r#"{"watts":-600}"#, "pv setPower=-600"),
            ("roof/limit", r#"{"watts":600,"watts":9000}"#, "pv administer"),
            ("roof/run", "flip", "pv switchOn, pv switchOff"),
            ("roof/run", "01", "pv administer"),
            ("roof/power", "5", "state of pv"),
            ("g/do", "4711", "gate unlock"),
        ],
    );
}

#[test]
fn oversized_or_deep_payload_needs_administer() {
    let padded = format!(r#"{{"state":"LOCK"{}}}"#, " ".repeat(crate::COMMAND_BYTES));
    let deep = format!(r#"{{"color":{}}}"#, "[".repeat(10_000));
    expect(
        &home(),
        &[
            ("zigbee2mqtt/Front door/set", &padded, "door administer"),
            ("zigbee2mqtt/hall/lamp/set", &deep, "lamp administer"),
        ],
    );
}
