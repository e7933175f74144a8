//! Commands that the gateway sends itself: `do`, passes and approved holds.

use crate::site::{DOOR_SET, PASSWORD, POWER, Site};

#[test]
#[ignore = "needs mosquitto"]
fn do_reaches_the_broker_only_as_far_as_a_pass_allows() {
    let site = Site::guarded();
    let mut tap = site.tap(POWER);
    let refused = |line| assert!(!site.command(line).output().unwrap().status.success(), "{line}");
    refused("do --as visitor switchOn plug");
    site.run("grant visitor --actions switchOn --devices plug --until 2h");
    site.run("do --as visitor switchOn plug");
    refused("do --as visitor switchOff plug");
    site.run("pass revoke visitor-1");
    refused("do --as visitor switchOn plug");
    assert_eq!(tap.messages(), [format!("{POWER} ON")]);
}

#[test]
#[ignore = "needs mosquitto"]
fn held_message_is_announced_and_sent_once_after_approval_with_no_gateway_running() {
    let mut site = Site::guarded();
    let (mut tap, mut news) = (site.tap(DOOR_SET), site.subscriber("dad", "hearthgate/holds/+"));
    site.client("bot").publish(DOOR_SET, "UNLOCK").unwrap_err();
    assert!(news.message().contains(r#""action":"unlock""#));
    let hold = site.entries("decision")[0]["index"].clone();
    site.stop();

    let approve = |user| {
        let mut command =
            site.command(&format!("hold approve {hold} --as {user} --mqtt-upstream 127.0.0.1:{}", site.broker));
        command.envs([("HEARTHGATE_MQTT_USERNAME", "gateway"), ("HEARTHGATE_MQTT_PASSWORD", PASSWORD)]);
        command.output().unwrap().status.success()
    };
    assert_eq!(["bot", "kid", "dad", "dad"].map(approve), [false, false, true, false]);
    assert_eq!(tap.messages(), [format!("{DOOR_SET} UNLOCK")]);
}

#[test]
#[ignore = "needs mosquitto"]
fn read_asks_a_device_on_mqtt_and_gives_its_answer() {
    let site = Site::guarded();
    let mut plug = site.tap(POWER);
    let reading = site.command("do --as dad read plug").stdout(std::process::Stdio::piped()).spawn().unwrap();
    assert_eq!(plug.message().trim(), POWER);
    plug.publish(&POWER.replace("cmnd", "stat"), "ON").unwrap();
    let shown = String::from_utf8(reading.wait_with_output().unwrap().stdout).unwrap();
    assert!(shown.replace(' ', "").contains(r#""state":"on""#), "{shown}");
    assert!(!site.command("do --as visitor read plug").output().unwrap().status.success());
}
