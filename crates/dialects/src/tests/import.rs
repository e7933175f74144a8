use hearthgate_types::{Order, Source};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;
use crate::Import;
use crate::filter::tests::matches;

fn import(text: &str) -> Import {
    home().import_mosquitto(&Source::new("acl", text)).unwrap()
}

/// The grants in short, with `all` for every action that publishing can take.
fn granted(import: &Import) -> Vec<String> {
    let shown = |grant: &crate::Grant| {
        let all = grant.actions.contains("administer");
        let listed = grant.actions.iter().copied().filter(|action| !all || *action == "read");
        format!(
            "{} {}: {}",
            grant.user,
            grant.device,
            all.then_some("all").into_iter().chain(listed).collect::<Vec<_>>().join(" ")
        )
    };
    import.grants.iter().map(shown).collect()
}

fn left_out(import: &Import) -> Vec<String> {
    import.left_out.iter().map(ToString::to_string).collect()
}

#[test]
fn acl_file_becomes_grants_on_devices() {
    let import = import(
        "topic read #\r\n\
         user kid\n\
         topic write cmnd/heater/POWER\n\
         topic zigbee2mqtt/#\n\
         topic deny zigbee2mqtt/Front door/set\n\
         # a comment\n\
         user  Jörg \"B\" \n\
         topic read evcc/loadpoints/+/#\n\
         topic foo/bar\n\
         pattern write %c/#\n",
    );
    assert_eq!(import.users, ["Jörg \"B\"", "kid"]);
    assert_eq!(granted(&import), ["Jörg \"B\" charger: read", "kid lamp: all read", "kid plug: switchOff switchOn"]);
    let first = "permit (\n  principal == User::\"Jörg \\\"B\\\"\",\n  action in [Action::\"read\"],\n  \
                 resource == Device::\"charger\"\n);\n";
    assert!(import.policy.starts_with(first), "{}", import.policy);
    for line in [
        "acl:1: it is for anonymous clients",
        "acl:3: publishing \"cmnd/heater/POWER\" by \"kid\" is not carried over for: plug beyond switchOff, switchOn",
        "acl:4: reading \"zigbee2mqtt/#\" by \"kid\" is not carried over for: door; mqtt:zigbee2mqtt",
        r#"acl:9: reading "foo/bar" by "Jörg \"B\"" is not carried over for: topics of no registered device"#,
        "acl:10: it depends on the client id, which a client chooses itself",
    ] {
        assert!(left_out(&import).contains(&line.into()), "{line} in {:#?}", left_out(&import));
    }
}

#[test]
fn pattern_applies_to_each_named_user() {
    let import = import("user heater\nuser +\nuser other\npattern write cmnd/%u/#\n");
    assert_eq!(granted(&import), ["heater plug: all"]);
    assert_eq!(granted(&self::import("user a\npattern write cmnd/#\npattern deny cmnd/%c/POWER")), [""; 0]);
}

#[test]
fn broken_file_is_refused_by_line_without_echoing_secrets() {
    let refusal = |text: &str| home().import_mosquitto(&Source::new("acl", text)).unwrap_err().to_string();
    assert_eq!(refusal("user a\nkid:$7$secret"), "acl:2: the line does not start with `user`, `topic` or `pattern`");
    assert!(refusal("topic raed a").starts_with("acl:1: the access is not read, write, readwrite or deny"));
    assert_eq!(refusal(r#"{"clients":[{"password":"secret",}]}"#), "acl:1:34: trailing comma");
    assert_eq!(refusal(r#"{"clients":["secret"]}"#), "acl:1:20: a member is missing here, or has the wrong type");
}

#[test]
fn dynamic_security_denial_stands_unless_surely_outranked() {
    let send = |topic, allow, priority| json!({ "acltype": "publishClientSend", "topic": topic, "allow": allow, "priority": priority });
    let role = |name, priority| json!({ "rolename": name, "priority": priority });
    let file = json!({
        "defaultACLAccess": { "publishClientReceive": true },
        "clients": [
            { "username": "above", "roles": [role("heat", 2), role("nothing", 1)] },
            { "username": "tied", "roles": [role("heat", 1), role("nothing", 1)] },
            { "username": "narrow", "roles": [role("narrow", 0)] },
            { "username": "member" },
            { "username": "off", "disabled": true, "roles": [role("heat", 0)] },
        ],
        "groups": [{ "groupname": "g", "roles": [role("watch", 0)], "clients": [{ "username": "member" }] }],
        "roles": [
            { "rolename": "heat", "acls": [send("cmnd/heater/#", true, 9)] },
            { "rolename": "nothing", "acls": [send("#", false, 0)] },
            { "rolename": "narrow", "acls": [send("#", false, 0), send("shellyplus1-aabbcc/rpc", true, 1)] },
            { "rolename": "watch", "acls": [{ "acltype": "subscribePattern", "topic": "+/heater/#", "allow": true }] },
        ],
    });
    let import = import(&file.to_string());
    assert_eq!(granted(&import), ["above plug: all", "member plug: read", "narrow boiler: all"]);
    assert!(left_out(&import).contains(&"acl: client \"off\": it is disabled".into()));
}

#[test]
#[ignore = "needs ../shared"]
fn mosquittos_own_samples_import() {
    let example = import(&sample("mosquitto/acl_file.example"));
    assert_eq!((&example.users[..], &*example.policy), (&["resident1".to_owned()][..], ""));
    let places: std::collections::BTreeSet<_> = example.left_out.iter().map(|problem| &*problem.place).collect();
    assert_eq!(places, ["acl:2", "acl:6", "acl:11"].into());

    let initial = import(&sample("mosquitto/dynamic-security.init.json"));
    assert!(initial.grants.len() == 9 && granted(&initial).iter().all(|grant| grant.ends_with(": read")));
    let used = import(&sample("mosquitto/dynamic-security.user.json"));
    assert_eq!(used.users, ["admin", "testuser"]);
    assert_eq!(
        granted(&used).iter().filter(|grant| grant.starts_with("admin") && grant.ends_with(": all read")).count(),
        9
    );
    assert_eq!(used.grants.len(), 9);
}

const FILTER: &str = "#|(cmnd|stat|zigbee2mqtt|evcc|\\+)(/(heater|Front door|loadpoints/1|\\+))?(/(POWER|set|\\+|#))?";

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn import_grants_nothing_that_the_broker_refused(
        rules in prop::collection::vec(("read|write|readwrite|readwrite|deny", FILTER), 0..8),
    ) {
        let broker = |wanted: &str, topic: &str| {
            let found: Vec<_> = rules.iter().filter(|(_, filter)| matches(filter, topic)).map(|(access, _)| access).collect();
            found.iter().all(|access| *access != "deny") && found.iter().any(|access| access.contains(wanted))
        };
        let home = Directory::new(&Settings::default(), spellings::devices()).unwrap();
        let text: String = rules.iter().map(|(access, filter)| format!("topic {access} {filter}\n")).collect();
        let import = home.import_mosquitto(&Source::new("acl", format!("user u\n{text}"))).unwrap();
        let holds = |device: &str, action: &str| {
            import.grants.iter().any(|grant| grant.device.0 == device && grant.actions.contains(action))
        };
        for (device, order) in [("plug", Order::SwitchOn), ("door", Order::Unlock), ("charger", Order::SwitchOn)] {
            let topic = home.spell(&device.into(), &order).unwrap().topic;
            prop_assert!(!holds(device, order.action()) || broker("write", &topic));
        }
        prop_assert!(!holds("plug", "administer") || broker("write", "cmnd/heater/Backlog"));
        for (device, topic) in [("plug", "tele/heater/STATE"), ("plug", "stat/heater/POWER"), ("door", "zigbee2mqtt/Front door")] {
            prop_assert!(!holds(device, "read") || broker("read", topic));
        }
    }
}
