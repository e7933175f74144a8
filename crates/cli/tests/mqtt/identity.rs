//! Who a client is.

use rumqttc::v5::mqttbytes::v5::{ConnectProperties, ConnectReturnCode, DisconnectReasonCode, Login};

use crate::client::Hello;
use crate::site::{PLUG_STATE, POWER, Site};

#[test]
#[ignore = "needs mosquitto"]
fn wrong_password_gets_nothing_through() {
    let site = Site::guarded();
    let hello = Hello { login: Some(Login::new("mum", "wrong")), ..Hello::new("") };
    assert_eq!(hello.answer(site.guard), ConnectReturnCode::NotAuthorized);
    assert_eq!(Hello { login: None, ..Hello::new("") }.answer(site.guard), ConnectReturnCode::NotAuthorized);
    assert!(site.decisions().is_empty());
}

#[test]
#[ignore = "needs mosquitto"]
fn names_are_not_believed_while_the_broker_takes_made_up_logins() {
    let mut site = Site::guarded();
    let token = site.token("mum");
    assert_eq!(site.client("mum").publish(POWER, "ON"), Ok(()));
    site.stop_broker();
    site.start_broker("allow_anonymous true");
    assert!(site.client("mum").publish(POWER, "ON").is_err());
    assert!(site.client("plug").publish(PLUG_STATE, "ON").is_err());
    assert_eq!(site.decisions()[1], "deny mqtt:anonymous switchOn plug");
    assert!(site.read("serve.log").contains("user names are not believed"));
    assert_eq!(Hello::token(&token).connect(site.guard).publish(POWER, "ON"), Ok(()));
}

#[test]
#[ignore = "needs mosquitto"]
fn token_acts_as_its_subject_and_never_reaches_the_broker() {
    let site = Site::guarded();
    let token = site.token("kid");
    let hello = Hello { login: Some(Login::new("mum", &token)), ..Hello::new("") };
    assert!(hello.connect(site.guard).publish(POWER, "ON").is_err());
    assert_eq!(site.decisions(), ["deny kid switchOn plug"]);
    assert_eq!(Hello::token("hg_madeup").answer(site.guard), ConnectReturnCode::BadUserNamePassword);
    assert_eq!(Hello::new(&token).answer(site.guard), ConnectReturnCode::BadUserNamePassword);
    let for_deciding = site.run("token create --scope decide api");
    assert_eq!(Hello::token(for_deciding.trim()).answer(site.guard), ConnectReturnCode::NotAuthorized);
    assert!(
        site.read("mosquitto.log").lines().any(|line| line.contains("as @User:kid:") && line.contains("u'gateway'"))
    );
    assert!(!site.read("mosquitto.log").contains("hg_") && !site.read("serve.log").contains("hg_"));
}

#[test]
#[ignore = "needs mosquitto"]
fn revoking_a_token_closes_its_idle_connection_and_discards_its_will() {
    let site = Site::guarded();
    let mut tap = site.tap("#");
    let mut plug = Hello::token(&site.token("plug")).will("tele/heater/LWT", "Offline").connect(site.guard);
    assert_eq!(plug.publish(PLUG_STATE, "ON"), Ok(()));
    site.run("token revoke plug-token");
    assert_eq!(plug.end(), Some(DisconnectReasonCode::NotAuthorized));
    assert_eq!(tap.messages(), [format!("{PLUG_STATE} ON")]);
}

#[test]
#[ignore = "needs mosquitto"]
fn will_that_becomes_a_command_is_discarded() {
    let site = Site::guarded();
    let mut tap = site.tap("#");
    let mut mum = Hello::new("mum").will("shelly-gate/command/switch:0", "on").connect(site.guard);
    site.run("device add gate --kind plug --dialect shelly2 --topic shelly-gate");
    assert_eq!(mum.end(), Some(DisconnectReasonCode::NotAuthorized));
    assert!(tap.messages().is_empty());
}

#[test]
#[ignore = "needs mosquitto"]
fn nobody_takes_over_another_users_session() {
    let site = Site::guarded();
    let token = site.token("kid");
    let mut plug = Hello::new("plug").lasting("DVES_1").connect(site.guard);
    plug.subscribe(&[POWER]);
    for id in ["DVES_1", "plug:DVES_1"] {
        for thief in [Hello::new("kid"), Hello::token(&token)] {
            assert!(!thief.lasting(id).over(site.socket()).1.session_present);
        }
    }
    plug.settle();
    let (mut again, answer) = Hello::new("plug").lasting("DVES_1").over(site.socket());
    assert!(answer.session_present);
    plug.end();
    site.client("mum").publish(POWER, "ON").unwrap();
    assert_eq!(again.message(), format!("{POWER} ON"));
}

#[test]
#[ignore = "needs mosquitto"]
fn client_ids_can_be_kept_for_the_brokers_own_rules() {
    let mut site = Site::furnished();
    site.configure("keep_client_ids = true");
    site.serve("");
    drop(Hello::new("plug").lasting("DVES_1").connect(site.guard));
    assert!(site.read("mosquitto.log").contains(" as DVES_1 "));
    let _bot = Hello::token(&site.token("bot")).lasting("x").connect(site.guard);
    assert!(!Hello::new("kid").lasting("@User:bot:x").over(site.socket()).1.session_present);
}

#[test]
#[ignore = "needs mosquitto"]
fn assigned_client_id_resumes_its_session() {
    let site = Site::guarded();
    let (_, answer) = Hello::new("mum").lasting("").over(site.socket());
    let id = answer.properties.unwrap().assigned_client_identifier.unwrap();
    assert!(Hello::new("mum").lasting(&id).over(site.socket()).1.session_present);
}

#[test]
#[ignore = "needs mosquitto"]
fn enhanced_authentication_is_refused_as_such() {
    let site = Site::guarded();
    let mut hello = Hello::new("mum");
    hello.connect.properties =
        Some(ConnectProperties { authentication_method: Some("SCRAM-SHA-1".into()), ..ConnectProperties::new() });
    assert_eq!(hello.answer(site.guard), ConnectReturnCode::BadAuthenticationMethod);
}
