//! Passes, holds, rates, floods and live facts, on a starter home with a simulated clock.
#![cfg(test)]

mod changes;
mod jumps;
mod model;
mod reserve;

use std::sync::Arc;

use hearthgate_contracts::Change;
use hearthgate_contracts::certificates::Scope;
use hearthgate_contracts::devices::NewDevice;
use hearthgate_gateway::{Approver, Clock, Command, Credential, Delivery, Gateway, Hold, Home, Refusal, Ruling};
use hearthgate_log::{Body, Entry, Event};
use hearthgate_policy::{Entity, Limit, Pass};
use hearthgate_store::{Line, Scan, StoreError};
use hearthgate_types::{Days, DeviceKind, EntityId, Intent, Json, Object, Order, Watts};
use jiff::{SignedDuration, Timestamp};
use tempfile::TempDir;

struct Fixture {
    gateway: Arc<Gateway>,
    home: Home,
    _folder: TempDir,
}

/// A time in Berlin on Friday 2027-01-08, or on a later day of that month.
fn berlin(day: u8, time: &str) -> Timestamp {
    format!("2027-01-{day:02}T{time}+01:00").parse().unwrap()
}

fn intent(device: &str, order: Order) -> Intent {
    Intent { device: device.into(), order }
}

fn login(user: &str) -> Credential {
    Credential::Login(user.into())
}

impl Fixture {
    fn new() -> Self {
        let (folder, clock) = (tempfile::tempdir().unwrap(), Clock::simulated(berlin(8, "12:00")));
        drop(Home::init(folder.path(), "Europe/Berlin", true, "test", clock.clone()).unwrap());
        let settings = folder.path().join("hearthgate.toml");
        let fact = "\n[facts.socPct]\ntopic = 'battery/soc'\nmax_age_seconds = 60\n";
        std::fs::write(&settings, std::fs::read_to_string(&settings).unwrap() + fact).unwrap();
        let mut home = Home::open(folder.path(), clock).unwrap();
        let kinds = [
            ("lamp", DeviceKind::Light),
            ("door", DeviceKind::Lock),
            ("charger", DeviceKind::Charger),
            ("battery", DeviceKind::Battery),
        ];
        let attrs = Object::from([("ratedW".into(), 11_000.into())]);
        let devices = kinds.map(|(name, kind)| NewDevice {
            name: name.into(),
            kind,
            binding: None,
            attrs: attrs.clone(),
            parents: [].into(),
        });
        home.commit("test", Change::AddDevices(devices.into())).unwrap();
        let entrusted = Object::from([("devices".into(), Json::List(kinds.map(|(name, _)| name.into()).into()))]);
        let users = ["agent", "child", "resident"].map(|role| Entity {
            attrs: entrusted.clone(),
            parents: [EntityId::new("Role", role)].into(),
            ..Entity::new(EntityId::user(role))
        });
        home.commit("test", Change::Import(users.into())).unwrap();
        Self { gateway: Arc::new(Gateway::start(&home).unwrap()), home, _folder: folder }
    }

    fn restart(&mut self) {
        self.gateway = Arc::new(Gateway::start(&self.home).unwrap());
    }

    fn wait(&self, seconds: i64) {
        self.home.clock().set(self.home.clock().now() + SignedDuration::from_secs(seconds));
    }

    async fn give(&self, credential: &Credential, intents: &[Intent]) -> Ruling {
        give(&self.gateway, credential, intents).await
    }

    /// The reason of a refusal, or `allowed` or `held`.
    async fn result(&self, user: &str, device: &str, order: Order) -> String {
        match self.give(&login(user), &[intent(device, order)]).await {
            Ruling::Allowed(_) => "allowed".into(),
            Ruling::Held { .. } => "held".into(),
            Ruling::Refused(refused) => refused.reason.into(),
        }
    }

    async fn hold(&self, credential: &Credential, intent: Intent) -> Hold {
        let Ruling::Held { hold, .. } = self.give(credential, &[intent]).await else { panic!("not held") };
        *hold
    }

    fn bodies(&self) -> Vec<Body<'static>> {
        let mut bodies = Vec::new();
        let keep = |_, line: Line<'_>| {
            if let Line::Entry(bytes) = line {
                bodies.push(Entry::parse(bytes)?.body);
            }
            Ok::<_, StoreError>(true)
        };
        self.home.reader().scan(&Scan::default(), keep).unwrap();
        bodies
    }
}

async fn give(gateway: &Gateway, credential: &Credential, intents: &[Intent]) -> Ruling {
    let command = Command { intents, delivery: &|| Delivery::Order(intents[0].clone()), observed: false };
    gateway.command(credential, &command).await.unwrap()
}

fn night_pass() -> Change {
    Change::Grant(Pass {
        name: "night".into(),
        subject: EntityId::user("visitor"),
        actions: ["setPower".into()].into(),
        devices: ["charger".into()].into(),
        limits: [("setPower".into(), Limit { key: "powerW".into(), min: 0.0, max: 7400.0 })].into(),
        days: Days::ALL,
        hours: vec!["22:00-06:00".parse().unwrap()],
        from: None,
        until: berlin(11, "00:00"),
    })
}

#[tokio::test(flavor = "multi_thread")]
async fn pass_holds_only_within_its_values_hours_and_dates() {
    let mut it = Fixture::new();
    it.home.commit("test", night_pass()).unwrap();
    for (day, time, device, watts, expected) in [
        (8, "21:59", "charger", 7400, "the pass works at 22:00-06:00"),
        (8, "22:00", "charger", 7400, "allowed"),
        (9, "05:59", "charger", 7401, "the pass allows powerW from 0 to 7400"),
        (9, "05:59", "charger", -1, "the pass allows powerW from 0 to 7400"),
        (9, "05:59", "battery", 100, "no rule permits it"),
        (10, "23:59", "charger", 1, "allowed"),
        (11, "00:00", "charger", 1, "the pass has ended"),
    ] {
        it.home.clock().set(berlin(day, time));
        assert_eq!(it.result("visitor", device, Order::SetPower(Watts(watts))).await, expected, "{day} {time}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn pass_yields_to_forbids_and_dies_with_its_device() {
    let mut it = Fixture::new();
    it.home.commit("test", night_pass()).unwrap();
    it.home.clock().set(berlin(8, "23:00"));
    let rated = |watts: i64| {
        let attrs = [("ratedW".into(), watts.into())].into();
        Change::AddDevices(vec![NewDevice {
            name: "charger".into(),
            kind: DeviceKind::Charger,
            binding: None,
            attrs,
            parents: [].into(),
        }])
    };
    it.home.commit("test", Change::Remove(EntityId::new("Device", "charger"))).unwrap();
    it.home.commit("test", rated(3700)).unwrap();
    assert_eq!(it.result("visitor", "charger", Order::SetPower(Watts(1000))).await, "no rule permits it");

    it.home.commit("test", Change::RevokePass("night".into())).unwrap();
    it.home.commit("test", night_pass()).unwrap();
    assert!(it.result("visitor", "charger", Order::SetPower(Watts(7400))).await.contains("rating"));
}

#[tokio::test(flavor = "multi_thread")]
async fn refused_command_leaves_no_allow_in_the_log() {
    let it = Fixture::new();
    let toggle = [intent("door", Order::Lock), intent("door", Order::Unlock)];
    let Ruling::Refused(refused) = it.give(&login("child"), &toggle).await else { panic!("not refused") };
    assert_eq!(refused.intent, toggle[1]);
    assert!(!it.bodies().iter().any(|body| matches!(body, Body::Decision(decision) if decision.decision)));
}

#[tokio::test(flavor = "multi_thread")]
async fn hold_survives_a_restart_and_runs_at_most_once() {
    let mut it = Fixture::new();
    let hold = it.hold(&login("agent"), intent("door", Order::Unlock)).await;
    assert_eq!(it.hold(&login("agent"), intent("door", Order::Unlock)).await, hold);
    it.restart();
    assert_eq!(it.gateway.holds().await.unwrap(), std::slice::from_ref(&hold));

    // Two gateways, as when a command approves while `serve` starts.
    let gateways = [it.gateway.clone(), Arc::new(Gateway::start(&it.home).unwrap())];
    let mut approvals = tokio::task::JoinSet::new();
    for gateway in gateways.into_iter().cycle().take(8) {
        let hold = hold.clone();
        approvals.spawn(async move { gateway.approve(&Approver::Caller(login("resident")), &hold).await });
    }
    let results = approvals.join_all().await;
    assert_eq!(results.iter().filter(|result| matches!(result, Ok(Ruling::Allowed(_)))).count(), 1);
    assert_eq!(results.iter().filter(|result| matches!(result, Err(Refusal::Missing(_)))).count(), 7);
    assert!(it.gateway.holds().await.unwrap().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn only_an_entitled_other_person_approves() {
    let it = Fixture::new();
    let hold = it.hold(&login("agent"), intent("door", Order::Unlock)).await;
    for user in ["agent", "child", "stranger"] {
        let result = it.gateway.approve(&Approver::Caller(login(user)), &hold).await;
        assert!(matches!(result, Err(Refusal::Forbidden(_))), "{user}");
    }
    assert!(it.gateway.holds_for(&login("child")).await.unwrap().is_empty());
    assert_eq!(it.gateway.holds_for(&login("resident")).await.unwrap().len(), 1);
    it.gateway.reject(&Approver::Caller(login("agent")), &hold).await.unwrap();
    assert!(it.gateway.holds().await.unwrap().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn approval_decides_again_with_fresh_facts() {
    let it = Fixture::new();
    it.gateway.learn_fact("socPct", "80", it.home.clock().now());
    let hold = it.hold(&login("agent"), intent("battery", Order::SetPower(Watts(-2000)))).await;
    it.gateway.learn_fact("socPct", "19.5", it.home.clock().now());
    let ruling = it.gateway.approve(&Approver::Operator("test".into()), &hold).await.unwrap();
    assert!(matches!(&ruling, Ruling::Refused(refused) if refused.reason.contains("reserve")), "{ruling:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn hold_lapses_and_dies_with_its_token() {
    let mut it = Fixture::new();
    let operator = Approver::Operator("test".into());
    let lapsed = it.hold(&login("agent"), intent("door", Order::Unlock)).await;
    it.wait(900);
    assert!(it.gateway.hold(&operator, lapsed.id).await.is_err());
    assert!(it.gateway.approve(&operator, &lapsed).await.is_err());
    assert_eq!(it.gateway.expire_holds().await.unwrap(), [lapsed]);
    assert!(matches!(it.bodies().last(), Some(Body::Report(report)) if report.event == Event::Expired));

    let subject = Some(EntityId::user("agent"));
    let (secret, _) = it.home.create_token("test", "bot", [Scope::Act].into(), subject, berlin(31, "00:00")).unwrap();
    let hold = it.hold(&Credential::token(secret.as_bytes()), intent("door", Order::Unlock)).await;
    it.home.commit("test", Change::RevokeToken("bot".into())).unwrap();
    assert!(matches!(it.gateway.approve(&operator, &hold).await, Err(Refusal::Missing(_))));
}

#[tokio::test(flavor = "multi_thread")]
async fn one_subject_cannot_park_without_end() {
    let it = Fixture::new();
    for watts in 0..10 {
        assert_eq!(it.result("agent", "battery", Order::SetPower(Watts(watts))).await, "held");
    }
    assert!(it.result("agent", "battery", Order::SetPower(Watts(10))).await.starts_with("too many"));
}

#[tokio::test(flavor = "multi_thread")]
async fn rate_limit_is_exact_under_concurrency_and_outlives_a_restart() {
    let mut it = Fixture::new();
    let mut commands = tokio::task::JoinSet::new();
    for _ in 0..50 {
        let gateway = it.gateway.clone();
        commands.spawn(async move { give(&gateway, &login("agent"), &[intent("lamp", Order::SwitchOn)]).await });
    }
    assert_eq!(commands.join_all().await.iter().filter(|ruling| matches!(ruling, Ruling::Allowed(_))).count(), 30);
    it.restart();
    it.wait(59);
    assert!(it.result("agent", "lamp", Order::SwitchOn).await.contains("30 commands"));
    assert_eq!(it.result("agent", "lamp", Order::SwitchOff).await, "allowed");
    it.wait(1);
    assert_eq!(it.result("agent", "lamp", Order::SwitchOn).await, "allowed");
}

#[tokio::test(flavor = "multi_thread")]
async fn flood_of_refusals_is_summed_and_none_goes_uncounted() {
    let it = Fixture::new();
    for _ in 0..1000 {
        it.result("child", "door", Order::Unlock).await;
    }
    it.gateway.tidy().await.unwrap();
    let bodies = it.bodies();
    assert_eq!(bodies.iter().filter(|body| matches!(body, Body::Decision(_))).count(), 200);
    assert!(matches!(bodies.last(), Some(Body::Flood(flood)) if flood.samples == [("unlock door".into(), 800)]));
}

#[tokio::test(flavor = "multi_thread")]
async fn stale_or_senseless_fact_is_absent() {
    let it = Fixture::new();
    let discharge = async || it.result("owner", "battery", Order::SetPower(Watts(-2000))).await;
    it.gateway.learn_fact("socPct", "80", it.home.clock().now());
    it.wait(59);
    assert_eq!(discharge().await, "allowed");
    it.wait(1);
    assert!(discharge().await.contains("unknown"));
    it.gateway.learn_fact("socPct", "full", it.home.clock().now());
    assert!(discharge().await.contains("unknown"));
    assert_eq!(it.result("owner", "lamp", Order::SwitchOn).await, "allowed");
}

#[tokio::test(flavor = "multi_thread")]
async fn erased_user_loses_their_rights_in_a_running_gateway() {
    let mut it = Fixture::new();
    assert_eq!(it.result("resident", "door", Order::Unlock).await, "allowed");
    it.home.erase("test", &EntityId::user("resident")).unwrap();
    assert_eq!(it.result("resident", "door", Order::Unlock).await, "no rule permits it");
}

#[tokio::test(flavor = "multi_thread")]
async fn agent_does_not_inherit_the_next_device_of_a_name() {
    let mut it = Fixture::new();
    it.home.commit("test", Change::Remove(EntityId::new("Device", "lamp"))).unwrap();
    let next = NewDevice {
        name: "lamp".into(),
        kind: DeviceKind::Hvac,
        binding: None,
        attrs: Object::new(),
        parents: [].into(),
    };
    it.home.commit("test", Change::AddDevices(vec![next])).unwrap();
    assert!(it.result("agent", "lamp", Order::SwitchOn).await.contains("only the devices that it was given"));
}

#[tokio::test(flavor = "multi_thread")]
async fn withdrawing_holds_does_not_make_room_without_end() {
    let it = Fixture::new();
    for _ in 0..20 {
        let hold = it.hold(&login("agent"), intent("door", Order::Unlock)).await;
        it.gateway.reject(&Approver::Caller(login("agent")), &hold).await.unwrap();
    }
    assert!(it.result("agent", "door", Order::Unlock).await.starts_with("too many"));
}

#[tokio::test(flavor = "multi_thread")]
async fn message_past_the_size_of_a_command_is_refused_and_not_parked() {
    let (it, intents) = (Fixture::new(), [intent("door", Order::Unlock)]);
    let send = async |bytes: usize| {
        let delivery = || Delivery::Message { topic: "door/set".into(), payload: vec![b' '; bytes] };
        it.gateway.command(&login("agent"), &Command { intents: &intents, delivery: &delivery, observed: false }).await
    };
    assert!(matches!(send(16_384).await, Ok(Ruling::Held { .. })));
    assert!(matches!(send(16_385).await, Ok(Ruling::Refused(refused)) if refused.reason.contains("too large")));
}
