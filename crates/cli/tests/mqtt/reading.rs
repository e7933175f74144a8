//! What may be subscribed to, and what is delivered.

use rumqttc::v5::mqttbytes::v5::{Packet, PubRel, Publish};
use serde_json::json;

use crate::client::message;
use crate::site::{DOOR_SET, DOOR_STATE, LAMP_STATE, PLUG_STATE, POWER, Site};

#[test]
#[ignore = "needs mosquitto"]
fn filter_that_can_match_nothing_readable_is_refused_in_its_place() {
    let site = Site::guarded();
    let filters = ["stat/heater/#", LAMP_STATE, "$share/g/stat/+/POWER", "#", "$SYS/#", "zigbee2mqtt/+/+", DOOR_STATE];
    assert_eq!(site.client("kid").subscribe(&filters), [false, true, false, true, false, true, false]);
    assert_eq!(site.client("kid").subscribe(&[PLUG_STATE]), [false]);
    assert_eq!(site.decisions().last().unwrap(), "deny kid read plug");
    // A device or a bridge has no rule that lets it read.
    assert_eq!(site.client("plug").subscribe(&["cmnd/heater/#", "cmnd/tasmotas/#", DOOR_SET]), [true, true, false]);
    assert_eq!(site.client("zigbee2mqtt").subscribe(&["zigbee2mqtt/#"]), [true]);
}

#[test]
#[ignore = "needs mosquitto"]
fn wildcard_brings_only_what_is_readable_and_never_stalls() {
    let site = Site::guarded();
    let mut devices = site.direct();
    devices.offer(Publish { retain: true, ..message(DOOR_STATE, "retained", 1, 1) }).unwrap();
    let mut kid = site.subscriber("kid", "#");
    // Far more than the 20 that Mosquitto sends without an answer.
    for id in 1..=100 {
        devices.send([message(DOOR_STATE, "secret", 1, id), message(PLUG_STATE, "ON", 2, id)].map(Packet::Publish));
        devices.send([Packet::PubRel(PubRel::new(id, None))]);
        devices.settle();
    }
    devices.publish(LAMP_STATE, "ON").unwrap();
    assert_eq!(kid.message(), format!("{LAMP_STATE} ON"));
}

#[test]
#[ignore = "needs mosquitto"]
fn change_of_rights_holds_from_the_next_message_on_an_open_connection() {
    let site = Site::guarded();
    let (mut dad, mut plug) = (site.subscriber("dad", PLUG_STATE), site.client("plug"));
    for (suspended, heard) in [(false, 1), (true, 0), (false, 1)] {
        site.run(&format!("user set dad --suspended={suspended}"));
        plug.publish(PLUG_STATE, "ON").unwrap();
        assert_eq!(dad.messages().len(), heard);
        assert_eq!(dad.publish(POWER, "ON").is_err(), suspended);
    }
}

#[test]
#[ignore = "needs mosquitto"]
fn command_with_a_pin_is_not_delivered_to_a_mere_reader() {
    let site = Site::guarded();
    let mut listeners = ["dad", "mum", "zigbee2mqtt"].map(|user| site.subscriber(user, "zigbee2mqtt/#"));
    let mut mum = site.client("mum");
    mum.publish(DOOR_SET, "LOCK").unwrap();
    mum.publish(DOOR_SET, r#"{"state":{"state":"unlock","code":"4711"}}"#).unwrap();
    mum.publish(&format!("{DOOR_SET}/pin_code"), "4711").unwrap();
    let heard = listeners.each_mut().map(|listener| listener.messages());
    assert_eq!(heard[0], [format!("{DOOR_SET} LOCK")]);
    assert_eq!([heard[1].len(), heard[2].len()], [3, 3]);
}

#[test]
#[ignore = "needs mosquitto"]
fn joining_anothers_share_group_takes_none_of_its_messages() {
    let site = Site::guarded();
    let mut members = ["dad", "dad", "kid"].map(|user| site.subscriber(user, "$share/workers/#"));
    let mut plug = site.client("plug");
    (0..12).for_each(|_| plug.publish(PLUG_STATE, "ON").unwrap());
    assert_eq!(members.each_mut().map(|member| member.messages().len()), [6, 6, 0]);
}

#[test]
#[ignore = "needs mosquitto"]
fn held_command_is_not_forwarded_and_its_news_goes_only_to_those_concerned() {
    let site = Site::guarded();
    let mut tap = site.tap(DOOR_SET);
    let refusal = site.client("bot").publish(DOOR_SET, "UNLOCK").unwrap_err();
    let hold = site.entries("decision")[0]["index"].clone();
    assert!(refusal.starts_with(&format!("held for approval as hold {hold}")), "{refusal}");
    assert!(tap.messages().is_empty());

    let mut listeners = ["bot", "dad", "kid"].map(|user| site.subscriber(user, "hearthgate/holds/+"));
    for news in [json!({ "hold": hold, "subject": "made by the test" }), json!({ "ended": "made by the test" })] {
        site.direct().publish(&format!("hearthgate/holds/{hold}"), &news.to_string()).unwrap();
    }
    let heard = listeners.each_mut().map(|it| it.messages().iter().filter(|it| it.contains("by the test")).count());
    assert_eq!(heard, [2, 2, 1]);
}
