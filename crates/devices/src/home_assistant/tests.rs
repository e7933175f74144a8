use std::collections::BTreeMap;

use hearthgate_dialects::Directory;
use hearthgate_types::{Binding, DeviceId, DeviceKind, Dialect, Intent, Order, Watts};
use serde_json::{Value, json};

use super::{Entities, Plan};

/// Entities that are all registered, each under the second half of its id.
struct House {
    entities: Entities,
    bindings: BTreeMap<DeviceId, Binding>,
}

fn house(all: &[(&str, DeviceKind, Value)]) -> House {
    let mut house = House { entities: Entities::default(), bindings: BTreeMap::new() };
    for (id, kind, attributes) in all {
        house
            .entities
            .read(&json!([{ "entity_id": id, "state": "on", "attributes": attributes }]).to_string())
            .unwrap();
        let (dialect, topic) = (Dialect::Homeassistant, id.to_string());
        let binding = Binding { dialect, topic, kind: *kind, login: None, options: BTreeMap::new() };
        house.bindings.insert(id.split_once('.').unwrap().1.into(), binding);
    }
    house
}

impl House {
    fn plan(&self, device: &str, order: Order) -> Result<Plan, String> {
        self.entities.plan(&self.bindings, &device.into(), &order)
    }

    fn causes(&self, device: &str, order: Order) -> String {
        self.plan(device, order).unwrap().intents().iter().map(Intent::to_string).collect::<Vec<_>>().join(", ")
    }

    fn data(&self, device: &str, order: Order) -> Value {
        self.plan(device, order).unwrap().message()["service_data"].take()
    }
}

#[test]
fn side_effects_are_among_the_intents() {
    let house = house(&[
        ("light.lamp", DeviceKind::Light, json!({ "supported_color_modes": ["brightness"] })),
        ("cover.blind", DeviceKind::Cover, json!({ "supported_features": 7 })),
        ("switch.strike", DeviceKind::Lock, json!({})),
        ("climate.pump", DeviceKind::Hvac, json!({ "hvac_modes": ["off", "heat"], "preset_modes": ["eco"] })),
    ]);
    assert_eq!(house.causes("lamp", Order::SetLevel(40)), "setLevel lamp levelPct=40, switchOn lamp");
    assert_eq!(house.causes("lamp", Order::SetLevel(0)), "setLevel lamp levelPct=0, switchOff lamp");
    assert_eq!(house.causes("blind", Order::SetLevel(5)), "setLevel blind levelPct=5, open blind, close blind");
    assert_eq!(house.causes("strike", Order::SwitchOn), "switchOn strike, lock strike, unlock strike");
    assert_eq!(house.causes("pump", Order::SetMode("off".into())), r#"setMode pump mode="off", switchOff pump"#);
    assert_eq!(house.causes("pump", Order::SetMode("eco".into())), r#"setMode pump mode="eco""#);
}

#[test]
fn order_that_the_entity_cannot_take_is_refused() {
    let mut house = house(&[
        ("light.bulb", DeviceKind::Light, json!({ "supported_color_modes": ["onoff"] })),
        ("script.anything", DeviceKind::Plug, json!({})),
    ]);
    assert_eq!(house.plan("bulb", Order::SetLevel(40)).unwrap_err(), "light.bulb has no such command");
    assert_eq!(house.plan("anything", Order::SwitchOn).unwrap_err(), "script.anything has no such command");
    house.entities.update("light.bulb", r#"{ "entity_id": "light.bulb", "state": "unavailable" }"#);
    assert_eq!(house.plan("bulb", Order::SwitchOn).unwrap_err(), "light.bulb is unavailable");
    house.entities.update("light.bulb", "null");
    assert_eq!(house.plan("bulb", Order::SwitchOn).unwrap_err(), "Home Assistant has no entity light.bulb");
}

#[test]
fn group_needs_every_member_and_calls_only_those() {
    let mut house = house(&[
        ("switch.all", DeviceKind::Plug, json!({ "entity_id": ["switch.fan", "switch.inner"] })),
        ("switch.inner", DeviceKind::Plug, json!({ "group_entities": ["switch.strike", "switch.all"] })),
        ("switch.fan", DeviceKind::Plug, json!({})),
        ("switch.strike", DeviceKind::Lock, json!({})),
        ("light.room", DeviceKind::Light, json!({ "is_hue_group": true })),
    ]);
    let causes = "switchOn all, switchOn fan, switchOn strike, lock strike, unlock strike";
    assert_eq!(house.causes("all", Order::SwitchOn), causes);
    let message = house.plan("all", Order::SwitchOn).unwrap().message();
    assert_eq!(message["target"], json!({ "entity_id": ["switch.fan", "switch.strike"] }));
    assert!(house.plan("room", Order::SwitchOn).unwrap_err().contains("does not name its members"));
    house.bindings.remove(&"strike".into());
    assert_eq!(house.plan("all", Order::SwitchOn).unwrap_err(), "its member switch.strike is not registered");
}

#[test]
fn power_is_converted_and_never_rounded_up() {
    let number = |unit, min, max, step| json!({ "unit_of_measurement": unit, "min": min, "max": max, "step": step });
    let mut house = house(&[
        ("number.battery", DeviceKind::Battery, number("kW", -5, 11, 0.1)),
        ("number.car", DeviceKind::Charger, number("A", 6, 32, 1.0)),
        ("number.volume", DeviceKind::Other, number("%", 0, 100, 1.0)),
    ]);
    let power = |watts| Order::SetPower(Watts(watts));
    for (watts, kilowatts) in [(7400, 7.4), (7499, 7.4), (-1299, -1.2), (0, 0.0)] {
        assert_eq!(house.data("battery", power(watts)), json!({ "value": kilowatts }));
    }
    assert_eq!(house.plan("battery", power(11_100)).unwrap_err(), "it takes -5000 to 11000 W");
    assert_eq!(house.entities.rating(&house.bindings[&"battery".into()]), Some(Watts(11_000)));
    assert!(house.plan("volume", power(50)).unwrap_err().contains("unit"));
    assert!(house.plan("car", power(7400)).unwrap_err().contains("phases"));
    house.bindings.get_mut(&"car".into()).unwrap().options.insert("phases".into(), "3".into());
    assert_eq!(house.data("car", power(7400)), json!({ "value": 10.0 }));
    assert_eq!(house.causes("car", power(7400)), "setPower car powerW=7400, setPower car powerW=6900");
}

#[test]
fn temperature_is_sent_in_the_unit_that_home_assistant_shows() {
    let mut house = house(&[(
        "climate.hall",
        DeviceKind::Hvac,
        json!({ "supported_features": 1, "min_temp": 45, "max_temp": 95 }),
    )]);
    house.entities.fahrenheit = true;
    assert_eq!(house.data("hall", Order::SetTemperature(21.0)), json!({ "temperature": 69.8 }));
    assert_eq!(house.plan("hall", Order::SetTemperature(70.0)).unwrap_err(), "it takes 45 to 95 °F");
}

#[test]
fn mode_has_one_spelling() {
    let house = house(&[("select.inverter", DeviceKind::Inverter, json!({ "options": ["Self Use", "Off"] }))]);
    assert_eq!(house.data("inverter", Order::SetMode("self_use".into())), json!({ "option": "Self Use" }));
    assert_eq!(house.plan("inverter", Order::SetMode("Off".into())).unwrap_err(), "its modes are self_use, off");
}

#[test]
fn reading_shows_no_code_or_token() {
    let attributes = json!({ "code": "1234", "access_token": "secret", "changed_by": "kim", "brightness": 3 });
    let house = house(&[("lock.door", DeviceKind::Lock, attributes)]);
    assert_eq!(
        json!(house.entities.require("lock.door").unwrap().reading()),
        json!({ "state": "on", "brightness": 3 })
    );
}

#[test]
fn unavailable_entity_gives_no_fact_from_its_attributes() {
    let mut entities = Entities::new(false, vec!["soc".into()]);
    let mut fact = |state| {
        let state = json!({ "entity_id": "sensor.a", "state": state, "attributes": { "soc": 80 } });
        entities.update("sensor.a", &state.to_string()).unwrap().fact(Some("soc"))
    };
    assert_eq!((fact("idle"), fact("unavailable")), (Some("80".into()), None));
}

#[test]
fn each_entity_is_proposed_or_skipped_with_a_cause() {
    let ids = ["lock.door", "light.door", "camera.yard", "light.zigbee", "switch.led"];
    let mut house = house(&ids.map(|id| (id, DeviceKind::Other, json!({}))));
    let registry = [json!({ "ei": "light.zigbee", "pl": "mqtt" }), json!({ "ei": "switch.led", "pl": "zha", "ec": 0 })];
    house.entities.annotate(&json!({ "entities": registry }).to_string());
    let directory = Directory::new(&Default::default(), []).unwrap();
    let found = directory.discover([], house.entities.findings(true));
    let proposed: Vec<_> = found.proposals.iter().map(|it| (it.name.0.as_str(), it.binding.kind)).collect();
    assert_eq!(proposed, [("door", DeviceKind::Light), ("door-2", DeviceKind::Lock)]);
    assert_eq!(
        found.skipped.iter().map(|it| &it.place).collect::<Vec<_>>(),
        ["camera.yard", "light.zigbee", "switch.led"]
    );
}

#[test]
fn group_may_have_256_members_and_one_whose_list_is_too_long_to_read_is_still_a_group() {
    let leaves = |members: usize| {
        let ids = Vec::from_iter((0..members).map(|at| format!("light.l{at}")));
        let group = json!({ "entity_id": "light.all", "state": "on", "attributes": { "entity_id": ids } });
        let states = ids.iter().map(|id| json!({ "entity_id": id, "state": "on" })).chain([group]);
        let mut entities = Entities::default();
        entities.read(&Value::from_iter(states).to_string()).unwrap();
        entities.leaves("light.all").map(|leaves| leaves.len())
    };
    assert_eq!(leaves(256), Ok(256));
    assert!(leaves(257).unwrap_err().contains("more than 256"));
    assert!(leaves(20_000).unwrap_err().contains("does not name its members"));
}
