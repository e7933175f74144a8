use hearthgate_types::{Order, Watts};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::filter::tests::matches;
use crate::spellings::Spelling;

fn intents(directory: &Directory, topic: &str, payload: &str) -> Vec<Intent> {
    match directory.classify(topic, payload.as_bytes()) {
        Class::Command(command) => command.intents,
        other => panic!("{topic} {payload:?} is {other:?}"),
    }
}

#[test]
fn no_spelling_of_a_command_is_classed_without_its_order_or_administer() {
    let (home, unlisted) = (home(), Directory::new(&Settings::default(), spellings::devices()).unwrap());
    let mut exact = 0;
    for seed in 0..10_000 {
        let Spelling { intent, topic, payload } = spellings::spelling(seed);
        let administer = Intent { device: intent.device.clone(), order: Order::Administer };
        let found = intents(&home, &topic, &payload);
        assert!(found.contains(&intent) || found.contains(&administer), "{topic} {payload:?}: {found:?}");
        assert!(home.topic(&topic).is_command(), "{topic}");
        assert!(!format!("{found:?}").contains("4711"), "{found:?}");
        exact += usize::from(found.contains(&intent));
        // Without the bridge's lists, an address or a group falls to the bridge.
        let found = intents(&unlisted, &topic, &payload);
        assert!(found.iter().any(|one| *one == intent || one.order == Order::Administer), "{topic} {payload:?}");
    }
    assert!(exact > 4000, "only {exact} spellings were understood");
}

/// Each device, and the actions that it must be able to take.
const ABLE: [(&str, &str); 21] = [
    ("z1 zigbee2mqtt lock z1", "read lock unlock"),
    ("z2 zigbee2mqtt light z\"2 channel=l2", "read switchOn switchOff setLevel"),
    ("z3 zigbee2mqtt cover z3", "read open close setLevel"),
    ("z4 zigbee2mqtt hvac z4", "read switchOn switchOff setTemperature setMode"),
    ("t1 tasmota plug t1 channel=2", "read switchOn switchOff"),
    ("t2 tasmota light t;2", "read switchOn switchOff setLevel"),
    ("t3 tasmota cover t3", "read switchOn switchOff open close setLevel"),
    ("s1 shelly1 plug s1 channel=1", "read switchOn switchOff"),
    ("s2 shelly1 light shellydimmer-1", "read switchOn switchOff setLevel"),
    ("s3 shelly1 cover s3", "read open close setLevel"),
    ("s4 shelly1 hvac shellytrv-1", "read setTemperature"),
    ("r1 shelly2 light r1", "read switchOn switchOff"),
    ("r2 shelly2 light r2 component=cct channel=1", "read switchOn switchOff setLevel"),
    ("r3 shelly2 cover r3", "read open close setLevel"),
    ("car evcc charger 1", "switchOn switchOff setPower setMode"),
    ("e1 esphome light e/light/a", "switchOn switchOff setLevel"),
    ("e2 esphome lock e/lock/a", "lock unlock"),
    ("e3 esphome cover e/cover/a", "open close setLevel"),
    ("e4 esphome hvac e/climate/a", "setTemperature setMode"),
    ("m1 mapping inverter roof mapping=inverter", "switchOn setPower setMode"),
    ("h1 homeassistant light light.hall", ""),
];

fn orders() -> impl Strategy<Value = Vec<Order>> {
    (0..=100u8, 1..100_000i64, -50.0..150.0, prop::sample::select(vec!["off", "pv"])).prop_map(|values| {
        let (percent, watts, celsius, mode) = values;
        use Order::*;
        let plain = [Read, SwitchOn, SwitchOff, Lock, Unlock, Open, Close, SetColor, Administer];
        [&plain[..], &[SetLevel(percent), SetPower(Watts(watts)), SetTemperature(celsius), SetMode(mode.into())]]
            .concat()
    })
}

const TOPIC: &str = "(zigbee2mqtt|cmnd|stat|shellies|evcc|garden|shellyplus1-aabbcc|homeassistant|é)\
    (/(Front door|hall|lamp|7|set|get|bridge|request|heater|x_fb|Backlog|Json|command|rpc|loadpoints|1|lock|shed|é|)){0,5}";

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 128, ..ProptestConfig::default() })]

    #[test]
    fn spelled_order_is_classed_as_that_order(orders in orders()) {
        let directory = configured(commands::MAPPINGS, &ABLE.map(|(line, _)| line));
        for (line, actions) in ABLE {
            let name = device(line).0;
            for order in &orders {
                let spelled = directory.spell(&name, order);
                let able = actions.split(' ').any(|action| action == order.action());
                prop_assert_eq!(spelled.is_ok(), able, "{} {:?}: {:?}", line, order, spelled);
                let Ok(message) = spelled else { continue };
                let found = intents(&directory, &message.topic, &message.payload);
                let asked = Intent { device: name.clone(), order: order.clone() };
                prop_assert!(found.contains(&asked));
                prop_assert!(found.iter().all(|intent| intent.device == name && intent.order != Order::Administer));
            }
        }
    }

    #[test]
    fn text_in_a_mode_cannot_add_a_command(mode in r#"[a-z";{}/#,: \\]{0,12}"#) {
        let directory = configured(commands::MAPPINGS, &["m mapping inverter roof mapping=inverter"]);
        let plain = !mode.is_empty() && mode.chars().all(|c| c.is_ascii_lowercase());
        let sent = directory.spell(&"m".into(), &Order::SetMode(mode.as_str().into())).ok().map(|sent| sent.payload);
        prop_assert_eq!(sent, plain.then(|| format!("mode {mode}")));
    }

    #[test]
    fn every_message_needs_something_of_someone(
        messages in prop::collection::vec((TOPIC, "(Power|backlog|[{}\\[\\]\":;, é1]|state|ON){0,8}"), 32),
    ) {
        let home = home();
        for (topic, payload) in messages {
            let kind = home.topic(&topic);
            prop_assert!(!kind.reveals().is_empty(), "{}", topic);
            if let Class::Command(command) = home.classify(&topic, payload.as_bytes()) {
                prop_assert!(kind.is_command() && !command.intents.is_empty(), "{}", topic);
            }
        }
    }

    #[test]
    fn filter_reaches_every_registered_device_that_its_topics_reveal(
        cases in prop::collection::vec((TOPIC, any::<u8>(), 0..8usize), 32),
    ) {
        let home = home();
        for (topic, wild, cut) in cases {
            let levels = topic.split('/').enumerate().map(|(at, level)| if wild >> at & 1 == 1 { "+" } else { level });
            let tail = (cut < topic.split('/').count()).then_some("#");
            let filter = levels.take(cut).chain(tail).collect::<Vec<_>>().join("/");
            prop_assert!(matches(&filter, &topic));
            let (reach, revealed) = (home.reach(&filter), home.topic(&topic));
            for device in revealed.reveals().iter().filter(|device| crate::check_name(device).is_ok()) {
                prop_assert!(reach.devices().contains(device), "{} misses {} on {}", filter, device, topic);
            }
        }
    }
}
