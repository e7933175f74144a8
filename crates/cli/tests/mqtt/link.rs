//! The gateway's own connection to the broker.

use std::io::{self, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use hearthgate_devices::{Broker, BrokerError};
use hearthgate_dialects::spellings::{self, DOOR_IEEE, LAMP_IEEE};
use hearthgate_gateway::{Clock, Command, Credential, Delivery, Gateway, Home, Ruling};
use hearthgate_types::{Intent, Order};
use rumqttc::v5::mqttbytes::v5::Publish;
use serde_json::{Value, json};

use crate::client::message;
use crate::program::eventually;
use crate::site::{PLUG_STATE, POWER, Site};

fn retain(site: &Site, topic: &str, payload: &str) {
    site.direct().offer(Publish { retain: true, ..message(topic, payload, 1, 1) }).unwrap();
}

fn with_charge_fact(max_age_seconds: u32) -> Site {
    let site = Site::furnished();
    let fact = format!("\n[facts.socPct]\ntopic = 'battery/soc'\nmax_age_seconds = {max_age_seconds}\n");
    site.write("home/hearthgate.toml", &(site.read("home/hearthgate.toml") + &fact));
    retain(&site, "battery/soc", "80");
    site
}

/// The fact, as a command is decided with it now.
fn charge(site: &Site) -> Value {
    site.client("mum").publish(POWER, "ON").unwrap();
    site.entries("decision").last().unwrap()["facts"]["home"]["socPct"].clone()
}

#[test]
#[ignore = "needs mosquitto"]
fn retained_fact_goes_stale_and_a_reconnect_does_not_revive_it() {
    let mut site = with_charge_fact(5);
    site.serve("");
    assert_eq!(charge(&site), 80);
    eventually("it is stale", || charge(&site).is_null());
    site.stop_broker();
    site.start_broker("password_file passwords");
    eventually("the link is back", || site.read("serve.log").matches(r#""connected to the broker"#).count() == 2);
    assert_eq!(charge(&site), Value::Null);
    site.direct().publish("battery/soc", "75").unwrap();
    eventually("news is taken", || charge(&site) == 75);
    assert!(site.client("dad").publish("battery/soc", "100").is_err());
}

#[test]
#[ignore = "needs mosquitto"]
fn link_falls_back_to_3_1_1() {
    let mut site = with_charge_fact(600);
    let (older, broker) = (TcpListener::bind("127.0.0.1:0").unwrap(), site.broker);
    let port = older.local_addr().unwrap().port();
    thread::spawn(move || {
        for mut near in older.incoming().map(Result::unwrap) {
            let mut start = [0; 9];
            if near.peek(&mut start).is_ok() && start[8] == 5 {
                let _ = near.write_all(&[0x20, 2, 0, 1]);
                continue;
            }
            let Ok(far) = TcpStream::connect(("127.0.0.1", broker)) else { return };
            for (mut from, mut to) in [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)] {
                thread::spawn(move || (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Write)));
            }
        }
    });
    site.serve_before(port, "");
    assert!(site.mosquitto_pub("mum", &format!("-V 311 -q 1 -t {POWER} -m ON")).status.success());
    assert_eq!(site.entries("decision")[0]["facts"]["home"]["socPct"], 80);
}

#[test]
#[ignore = "needs mosquitto"]
fn record_links_to_the_next_state_of_a_device_that_bypasses_the_guard() {
    let site = Site::guarded();
    let mut device = site.tap(POWER);
    site.client("mum").publish(POWER, "ON").unwrap();
    device.message();
    device.publish("tele/heater/SENSOR", r#"{"ENERGY":{"Total":3}}"#).unwrap();
    eventually("it is linked", || device.publish(PLUG_STATE, "ON").is_ok() && !site.entries("report").is_empty());
    let [report] = &site.entries("report")[..] else { panic!("more than one report") };
    assert_eq!([&report["record"], &report["detail"]], [&site.entries("decision")[0]["index"], &json!("ON")]);

    (0..300).for_each(|_| device.publish(PLUG_STATE, "ON").unwrap());
    eventually("it stops listening to a busy device", || site.read("mosquitto.log").contains("UNSUBSCRIBE"));
}

#[test]
#[ignore = "needs mosquitto"]
fn swapping_zigbee_names_moves_no_permission_even_across_a_restart() {
    let mut site = Site::guarded();
    let [(topic, devices), _] = spellings::inventory();
    site.client("zigbee2mqtt").publish(topic, &devices).unwrap();
    let pinned = |name, ieee| site.run(&format!("device show {name}")).contains(ieee);
    eventually("both are pinned", || pinned("lamp", LAMP_IEEE) && pinned("door", DOOR_IEEE));
    assert!(site.run("log export").contains("update the addresses of 2 devices"));
    site.stop();
    let swapped = [(DOOR_IEEE, "hall/lamp"), (LAMP_IEEE, "Front door")];
    retain(&site, topic, &json!(swapped.map(|it| json!({ "ieee_address": it.0, "friendly_name": it.1 }))).to_string());
    site.serve("");
    let mut kid = site.client("kid");
    assert!(kid.publish("zigbee2mqtt/hall/lamp/set", "ON").unwrap_err().contains(" door"));
    assert_eq!(kid.publish("zigbee2mqtt/Front door/set", "ON"), Ok(()));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs mosquitto"]
async fn link_alone_collects_what_is_retained_and_sends_only_what_was_allowed() {
    let mut site = Site::furnished();
    site.stop_broker();
    site.start_broker("allow_anonymous true");
    retain(&site, "found/a", "1");
    let mut tap = site.tap("cmnd/#");
    let gateway = Arc::new(Gateway::start(&Home::open(&site.path("home"), Clock::system()).unwrap()).unwrap());
    let broker = Broker::start(gateway.clone(), &format!("127.0.0.1:{}", site.broker)).await.unwrap();
    broker.ready().await.unwrap();
    assert_eq!(broker.checks_logins().await.unwrap(), Some(false));
    assert_eq!(broker.retained(&["found/#"]).await.unwrap(), [("found/a".into(), b"1".into())].into());

    let intent = Intent { device: "plug".into(), order: Order::SwitchOn };
    let delivery = || Delivery::Order(intent.clone());
    let command = Command { intents: std::slice::from_ref(&intent), delivery: &delivery, observed: false };
    let ruling = gateway.command(&Credential::Login("mum".into()), &command).await;
    let Ok(Ruling::Allowed(allowed)) = ruling else { panic!("{ruling:?}") };
    assert!(matches!(broker.publish(&allowed, POWER, b"OFF").await, Err(BrokerError::Changed)));
    assert!(matches!(broker.announce(POWER, b"OFF").await, Err(BrokerError::NotOwn)));
    broker.publish(&allowed, POWER, b"ON").await.unwrap();
    assert_eq!(tap.messages(), [format!("{POWER} ON")]);

    site.stop_broker();
    eventually("the link is down", || !broker.is_connected());
    assert!(matches!(broker.publish(&allowed, POWER, b"ON").await, Err(BrokerError::Unreachable { .. })));
}
