//! A technician's token from a presentation, at the guard.

use hearthgate_contracts::Change;
use hearthgate_credentials::Cast;
use hearthgate_gateway::{Clock, Home};
use rumqttc::v5::mqttbytes::v5::DisconnectReasonCode;

use crate::client::Hello;
use crate::site::{POWER, Site};

const MAPPING: &str = r#"
[dialects.mappings.solar]
state = ["{topic}/state"]
commands = [{ topic = "{topic}/mode", payload = "{value}", actions = ["setMode"] }]
"#;

#[test]
#[ignore = "needs mosquitto"]
fn technician_reaches_the_inverter_alone_until_barred() {
    let mut site = Site::furnished();
    site.write("home/hearthgate.toml", &(site.read("home/hearthgate.toml") + MAPPING));
    site.run("device add solar --kind inverter --dialect mapping --topic solar --option mapping=solar");
    let (mut home, mut cast) = (Home::open(&site.path("home"), Clock::system()).unwrap(), Cast::new().unwrap());
    for listing in cast.listings() {
        home.commit("test", Change::TrustIssuer(listing.into())).unwrap();
    }
    let wallet = cast.technician("Ada", &[&home.site().unwrap()], home.local_now().date(), home.clock().now()).unwrap();
    site.run("wallet --wallet ada create");
    site.write("ada", &serde_json::to_string(&wallet).unwrap());
    site.serve("");
    let present = |arguments: &str| {
        let to = format!("--at {} --authority home/authority.crt", site.api);
        site.run(&format!("wallet --wallet ada {arguments} {to} --disclose certifiedInstaller,workOrder"))
    };

    let mut tap = site.tap("#");
    assert!(present("do setMode solar service").contains("done"));
    let mut technician = Hello::token(present("token").trim()).connect(site.guard);
    assert_eq!(technician.publish("solar/mode", "normal"), Ok(()));
    assert!(technician.publish(POWER, "ON").is_err());
    assert_eq!(tap.messages(), ["solar/mode service", "solar/mode normal"]);

    site.run(&format!("visit bar {}", site.entries("visit")[0]["about"][0]["id"].as_str().unwrap()));
    assert_eq!(technician.end(), Some(DisconnectReasonCode::NotAuthorized));
}
