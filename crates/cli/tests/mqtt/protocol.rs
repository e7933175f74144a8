//! The guard keeps MQTT's promises while it answers some packets itself.

use std::thread::sleep;
use std::time::Duration;

use rumqttc::v5::mqttbytes::v5::{DisconnectReasonCode, Packet, PubRel, Publish, PublishProperties};
use rumqttc::{Event, Incoming, MqttOptions, QoS};

use crate::client::{Hello, accepted, message};
use crate::site::{DOOR_SET, PASSWORD, PATIENCE, PLUG_STATE, POWER, Site};

#[test]
#[ignore = "needs mosquitto"]
fn independent_client_of_3_1_1_completes_every_exchange() {
    let site = Site::guarded();
    let mut tap = site.tap("#");
    let mut options = MqttOptions::new("rumqttc", "127.0.0.1", site.guard);
    options.set_credentials("kid", PASSWORD).set_inflight(10);
    let (client, mut connection) = rumqttc::Client::new(options, 100);
    for qos in [QoS::AtMostOnce, QoS::AtLeastOnce, QoS::ExactlyOnce].repeat(10) {
        client.publish(DOOR_SET, qos, false, "UNLOCK").unwrap();
        client.publish(DOOR_SET, qos, false, "LOCK").unwrap();
    }
    // It fails on any answer that it did not ask for.
    let events = std::iter::from_fn(|| Some(connection.recv_timeout(PATIENCE).unwrap().unwrap()));
    let done = events.filter(|event| matches!(event, Event::Incoming(Incoming::PubAck(_) | Incoming::PubComp(_))));
    assert_eq!(done.take(40).count(), 40);
    assert_eq!(tap.messages(), vec![format!("{DOOR_SET} LOCK"); 30]);
}

#[test]
#[ignore = "needs mosquitto"]
fn pipelined_messages_and_their_answers_keep_their_order() {
    let site = Site::guarded();
    let (mut tap, mut kid) = (site.tap("#"), site.client("kid"));
    let level = |id: u16| format!(r#"{{"brightness":{}}}"#, id % 250 + 1);
    let topic = |id: u16| if id.is_multiple_of(3) { POWER } else { "zigbee2mqtt/hall/lamp/set" };
    kid.send((1..=400).map(|id| Packet::Publish(message(topic(id), &level(id), 1, id))));
    let answers = kid.settle().into_iter().map(|answer| match answer {
        Packet::PubAck(ack) => (ack.pkid, accepted(&ack)),
        other => panic!("{other:?}"),
    });
    assert!(answers.eq((1..=400).map(|id| (id, topic(id) != POWER))));
    let passed = (1..=400).filter(|&id| topic(id) != POWER).map(|id| format!("{} {}", topic(id), level(id)));
    assert_eq!(tap.messages(), passed.collect::<Vec<_>>());
}

#[test]
#[ignore = "needs mosquitto"]
fn repeated_qos_2_command_is_recorded_once_and_runs_once() {
    let site = Site::guarded();
    let connect = || Hello::new("mum").lasting("phone").connect(site.guard);
    let (mut tap, mut mum) = (site.tap(POWER), connect());
    let (first, release) = (message(POWER, "ON", 2, 7), || Packet::PubRel(PubRel::new(7, None)));
    let repeat = || Packet::Publish(Publish { dup: true, ..first.clone() });
    mum.send([Packet::Publish(first.clone()), repeat()]);
    assert!(matches!(mum.settle()[..], [Packet::PubRec(_), Packet::PubRec(_)]));
    // It has run without its release, so it cannot be saved up for a time when it would be refused.
    assert_eq!(tap.messages().len(), 1);

    let mut mum = connect();
    mum.send([repeat(), release()]);
    assert!(matches!(mum.settle()[..], [Packet::PubRec(_), Packet::PubComp(_)]));
    assert_eq!((tap.messages().len(), site.decisions().len()), (0, 1));

    // Once released, the id is free for another command.
    mum.send([Packet::Publish(first.clone()), release(), Packet::Publish(first.clone()), release()]);
    assert_eq!(mum.settle().len(), 4);
    assert_eq!((tap.messages().len(), site.decisions().len()), (2, 3));
}

#[test]
#[ignore = "needs mosquitto"]
fn topic_alias_is_judged_by_the_topic_that_it_stands_for() {
    let site = Site::guarded();
    let (mut tap, mut kid) = (site.tap("#"), site.client("kid"));
    let aliased = |topic: &str, alias| {
        let properties = Some(PublishProperties { topic_alias: Some(alias), ..Default::default() });
        Publish { properties, ..message(topic, "ON", 1, 1) }
    };
    let lamp = "zigbee2mqtt/hall/lamp/set";
    assert_eq!([lamp, "", POWER, ""].map(|topic| kid.offer(aliased(topic, 1)).is_ok()), [true, true, false, false]);
    assert_eq!(tap.messages(), vec![format!("{lamp} ON"); 2]);
    kid.send([Packet::Publish(aliased(lamp, 17))]);
    assert_eq!(kid.end(), Some(DisconnectReasonCode::TopicAliasInvalid));
}

#[test]
#[ignore = "needs mosquitto"]
fn refused_messages_keep_a_connection_alive_and_silence_does_not() {
    let site = Site::guarded();
    let mut hello = Hello::new("kid");
    hello.connect.keep_alive = 2;
    let mut kid = hello.connect(site.guard);
    // Mosquitto looks for silent clients every five seconds.
    for _ in 0..30 {
        assert!(kid.publish(POWER, "ON").unwrap_err().starts_with("switchOn"));
        sleep(Duration::from_millis(300));
    }
    assert_eq!(kid.answer(), None);
}

#[test]
#[ignore = "needs mosquitto"]
fn brokers_refusal_reaches_the_client_and_the_log() {
    let mut site = Site::furnished();
    site.stop_broker();
    site.write("acl", "user gateway\ntopic #\nuser mum\ntopic read #\n");
    site.start_broker("password_file passwords\nacl_file acl");
    site.serve("");
    assert!(site.client("mum").publish(POWER, "ON").is_err());
    site.stop();
    assert_eq!(site.entries("report")[0]["event"], "failed");
}

#[test]
#[ignore = "needs mosquitto"]
fn stopping_tells_each_client_and_lets_wills_speak() {
    let mut site = Site::guarded();
    let mut tap = site.tap("#");
    let mut plug = Hello::new("plug").will("tele/heater/LWT", "Offline").connect(site.guard);
    plug.publish(PLUG_STATE, "ON").unwrap();
    site.stop();
    assert_eq!(plug.end(), Some(DisconnectReasonCode::ServerShuttingDown));
    assert_eq!([tap.message(), tap.message()], [format!("{PLUG_STATE} ON"), "tele/heater/LWT Offline".into()]);
}
