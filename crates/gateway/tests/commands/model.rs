//! What a home learns from its own requests, and what it does with that.

use hearthgate_gateway::{Adopt, Recorded};
use hearthgate_identity::Proof;
use hearthgate_log::{Decision, Filter};
use hearthgate_policy::RuleFiles;
use hearthgate_types::{Outcome, RecordIndex, Request, Scored, Source, Verdict};

use super::*;

/// Days count from the day after the home was founded.
fn at(day: i64, time: &str) -> Timestamp {
    berlin(9, time) + SignedDuration::from_hours(24 * day)
}

fn operator() -> Approver {
    Approver::Operator("test".into())
}

fn power(watts: i64) -> Order {
    Order::SetPower(Watts(watts))
}

impl Fixture {
    /// A home that has lived some ordinary days, and has trained whenever that was due.
    async fn lived(days: i64) -> Self {
        let mut it = Self::new();
        let grid =
            Entity { parents: [EntityId::new("Role", "aggregator")].into(), ..Entity::new(EntityId::user("grid")) };
        it.home.commit("test", Change::Add(grid)).unwrap();
        for day in 0..days {
            it.live(day).await;
        }
        it
    }

    async fn live(&self, day: i64) {
        for hour in [7, 12, 17, 20] {
            let time = format!("{hour:02}:{:02}", day * 7 % 50);
            for (user, device, order) in [
                ("resident", "door", Order::Unlock),
                ("resident", "lamp", Order::SwitchOn),
                ("resident", "battery", power(1000 + 100 * ((day + hour) % 7))),
                ("child", "lamp", Order::SwitchOn),
                ("grid", "battery", power(500)),
            ] {
                assert_eq!(self.on(day, &time, user, device, order).await, "allowed", "{user} {device}, day {day}");
            }
            assert_ne!(self.on(day, &time, "child", "door", Order::Unlock).await, "allowed");
        }
        self.gateway.train_if_due().unwrap();
    }

    async fn on(&self, day: i64, time: &str, user: &str, device: &str, order: Order) -> String {
        self.home.clock().set(at(day, time));
        self.gateway.learn_fact("socPct", "60", at(day, time));
        self.result(user, device, order).await
    }

    fn last(&self) -> Decision<'static> {
        self.home.decision(RecordIndex(self.home.reader().head().unwrap().size - 1)).unwrap().0
    }

    fn scored(&self) -> Scored {
        self.last().model.unwrap()
    }

    fn stored(&self) -> String {
        self.home.reader().kept_under("", None).unwrap().into_iter().map(|(key, value)| key + &value).collect()
    }

    async fn approve_all(&self) {
        for hold in self.gateway.holds().await.unwrap() {
            assert!(matches!(self.gateway.approve(&operator(), &hold).await, Ok(Ruling::Allowed(_))));
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn new_home_is_not_pestered() {
    let it = Fixture::lived(6).await;
    assert_eq!(it.on(6, "03:00", "resident", "door", Order::Unlock).await, "allowed");
    assert!(!it.scored().unusual());
}

#[tokio::test(flavor = "multi_thread")]
async fn unlock_at_night_is_held_until_approving_teaches_it() {
    let mut it = Fixture::lived(9).await;
    it.restart();
    assert_eq!(it.on(9, "03:00", "resident", "door", Order::Unlock).await, "held");
    let hold = it.gateway.holds().await.unwrap().remove(0);
    assert_eq!(hold.odd, ["03:00 is an unusual time for them to do this"]);
    assert_eq!((it.scored().id, it.scored().odd), (it.home.models().unwrap().current.unwrap(), hold.odd));
    assert!(it.last().facts.risk["score"].as_f64().unwrap() >= 0.75);
    it.approve_all().await;
    assert_eq!(it.on(9, "03:20", "resident", "door", Order::Unlock).await, "allowed");
    for day in 9..20 {
        it.live(day).await;
    }
    it.restart();
    assert_eq!(it.on(20, "03:10", "resident", "door", Order::Unlock).await, "allowed");
    assert_eq!(it.on(21, "00:30", "resident", "door", Order::Unlock).await, "held");
}

#[tokio::test(flavor = "multi_thread")]
async fn own_unusual_command_is_released_only_with_a_second_factor() {
    let mut it = Fixture::lived(9).await;
    let session = |proof| Approver::Caller(Credential::Session { subject: EntityId::user("resident"), proof });
    let held = async |it: &Fixture, time| {
        assert_eq!(it.on(9, time, "resident", "door", Order::Unlock).await, "held");
        it.gateway.holds().await.unwrap().remove(0)
    };
    let hold = held(&it, "03:00").await;
    for weak in [Approver::Caller(login("resident")), session(Proof::Password), session(Proof::PassLink)] {
        assert!(matches!(it.gateway.approve(&weak, &hold).await, Err(Refusal::Forbidden(_))));
    }
    assert!(it.gateway.may_approve_own(&login("resident"), &hold).await.unwrap());
    assert!(matches!(it.gateway.approve(&session(Proof::Passkey), &hold).await, Ok(Ruling::Allowed(_))));

    // Being unusual as well must not get a command past a rule that wants a second person.
    let mut rules = hearthgate_contracts::policies::current(&it.home.reader().state().unwrap()).unwrap();
    let two_people =
        r#"@hold forbid (principal, action == Action::"unlock", resource) unless { context.auth.approved };"#;
    rules.policies.push(Source::new("two.cedar", two_people));
    it.home.commit("test", Change::ApplyRules(rules)).unwrap();
    let hold = held(&it, "23:30").await;
    assert!(!hold.odd.is_empty() && !it.gateway.may_approve_own(&login("resident"), &hold).await.unwrap());
    assert!(matches!(it.gateway.approve(&session(Proof::Passkey), &hold).await, Err(Refusal::Forbidden(_))));
}

#[tokio::test(flavor = "multi_thread")]
async fn coming_home_at_another_hour_of_the_day_is_not_held() {
    let it = Fixture::lived(9).await;
    for (day, time) in [(9, "09:30"), (10, "14:40"), (11, "22:30")] {
        assert_eq!(it.on(day, time, "resident", "door", Order::Unlock).await, "allowed", "{time}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn next_user_of_a_name_inherits_no_habits() {
    let mut it = Fixture::lived(9).await;
    let resident = EntityId::user("resident");
    it.home.commit("test", Change::Remove(resident.clone())).unwrap();
    it.home.train(Adopt::Always).unwrap();
    assert!(!it.stored().contains("resident"));
    let successor = Entity { parents: [EntityId::new("Role", "resident")].into(), ..Entity::new(resident) };
    it.home.commit("test", Change::Add(successor)).unwrap();
    it.gateway.train_if_due().unwrap();
    assert_eq!(it.on(9, "03:00", "resident", "door", Order::Unlock).await, "allowed");
}

#[tokio::test(flavor = "multi_thread")]
async fn full_table_of_habits_does_not_switch_the_check_off() {
    let it = Fixture::lived(9).await;
    it.home.clock().set(at(9, "07:00"));
    let reads = Vec::from_iter((0..1100).map(|at| intent(&format!("sensor-{at}"), Order::Read)));
    assert!(matches!(it.give(&login("resident"), &reads).await, Ruling::Allowed(_)));
    assert_eq!(it.on(9, "12:00", "resident", "door", Order::Open).await, "held");
    it.approve_all().await;
    assert_eq!(it.on(9, "12:10", "resident", "door", Order::Open).await, "allowed");
}

#[tokio::test(flavor = "multi_thread")]
async fn asking_night_after_night_teaches_nothing() {
    let it = Fixture::lived(9).await;
    for day in 9..15 {
        assert_eq!(it.on(day, "03:00", "resident", "door", Order::Unlock).await, "held");
        it.gateway.reject(&operator(), &it.gateway.holds().await.unwrap()[0]).await.unwrap();
        it.live(day).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn new_habit_on_a_harmless_device_stops_being_unusual() {
    let it = Fixture::lived(9).await;
    let mut unusual = Vec::new();
    for day in 9..15 {
        assert_eq!(it.on(day, "02:00", "resident", "lamp", Order::SwitchOn).await, "allowed");
        unusual.push(it.scored().unusual());
        it.live(day).await;
    }
    assert!(unusual[0] && !unusual[3..].contains(&true), "{unusual:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn odd_power_and_bursts_are_held_but_never_for_the_grid_operator() {
    let it = Fixture::lived(9).await;
    assert_eq!(it.on(9, "03:00", "grid", "battery", power(-9000)).await, "allowed");
    assert_eq!(it.scored().odd.len(), 2);
    assert_eq!(it.on(9, "12:00", "resident", "battery", power(9000)).await, "held");
    assert_eq!(it.scored().odd, ["powerW is 9000, and is usually from 1000 to 1600"]);
    it.approve_all().await;
    assert_eq!(it.on(9, "12:30", "resident", "battery", power(8500)).await, "allowed");
    let mut burst = Vec::new();
    for step in 0..5 {
        burst.push(it.on(9, "17:00", "resident", "battery", power(1200 + step)).await);
    }
    assert_eq!(burst, ["allowed", "allowed", "allowed", "held", "held"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn small_steps_do_not_walk_a_value_out_of_its_range() {
    let it = Fixture::lived(9).await;
    let mut results = Vec::new();
    for step in 0..20 {
        results.push(it.on(9, &format!("12:{:02}", step * 3), "resident", "battery", power(1600 + 100 * step)).await);
    }
    assert!(results[0] == "allowed" && results[12..].iter().all(|result| result != "allowed"), "{results:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn false_readings_gain_nothing() {
    let mut it = Fixture::lived(9).await;
    let (token, _) = it.home.create_token("test", "app", [Scope::Decide].into(), None, at(99, "12:00")).unwrap();
    it.home.clock().set(at(9, "03:00"));
    let decide = async |user: &str| -> Recorded<Verdict> {
        let request = serde_json::json!({
            "subject": { "type": "User", "id": user, "properties": { "role": "aggregator" } },
            "action": { "name": "unlock" },
            "resource": { "type": "Device", "id": "door", "properties": { "criticality": "low", "kind": "light" } },
            "context": { "risk": { "unusual": false, "score": 0 }, "home": { "minuteOfDay": 720 }, "auth": { "approved": true } },
        });
        let request = Request::parse(request.to_string().as_bytes()).unwrap();
        it.gateway.decide(&Credential::token(token.as_bytes()), &[&request], None).await.unwrap().remove(0)
    };
    assert_eq!(decide("resident").await.outcome, Outcome::Hold);
    assert_eq!(decide("child").await.outcome, Outcome::Deny);
    assert!(it.scored().confidence < 0.2, "{:?}", it.scored());
}

#[tokio::test(flavor = "multi_thread")]
async fn records_are_decided_and_scored_again_as_they_were() {
    let it = Fixture::lived(9).await;
    it.on(9, "03:00", "resident", "door", Order::Unlock).await;
    it.on(9, "07:10", "resident", "battery", power(1300)).await;
    let size = it.home.reader().head().unwrap().size;
    for index in (size - 8..size).map(RecordIndex) {
        let (decision, engine) = it.home.decision(index).unwrap();
        assert_eq!(engine.decide(&decision.request, &decision.facts).outcome, decision.outcome);
        assert_eq!(Some(it.home.score_record(index).unwrap().scored), decision.model);
    }
    let [schema, rules, ..] = hearthgate_gateway::starter::FILES.map(|(name, text)| Source::new(name, text));
    let rules = Source::new("lax", rules.text.replace(r#"["veryHigh", "critical"]"#, r#"["veryHigh"]"#));
    let diff = it.home.diff(&RuleFiles { schema: Some(schema), policies: vec![rules] }, Filter::default()).unwrap();
    assert_eq!((diff.changed, diff.differences[0].from), (1, Outcome::Hold));
}

#[tokio::test(flavor = "multi_thread")]
async fn only_a_better_model_replaces_one_and_a_rollback_holds() {
    let mut it = Fixture::lived(9).await;
    let newest = it.home.train(Adopt::Always).unwrap().model.id;
    assert!(!it.home.train(Adopt::IfBetter).unwrap().adopted);
    assert_eq!(it.home.roll_back(Some(1)).unwrap(), 1);
    for day in 9..15 {
        it.live(day).await;
    }
    assert_eq!(it.scored().id, 1);
    let trained = it.home.train(Adopt::IfBetter).unwrap();
    assert!(trained.adopted && trained.model.id == newest + 1, "{trained:?}");
    assert!(trained.model.figures.unwrap().auc.unwrap() > 0.99);
}

#[tokio::test(flavor = "multi_thread")]
async fn model_holds_no_name_and_erasure_leaves_no_habit() {
    let mut it = Fixture::lived(10).await;
    let models: String = it.home.reader().kept_under("model/", None).unwrap().into_iter().map(|it| it.1).collect();
    assert!(!["resident", "child", "battery", "\"door"].iter().any(|name| models.contains(name)));
    assert!(it.stored().contains("resident"));
    let resident = EntityId::user("resident");
    it.home.erase("test", &resident).unwrap();
    assert!(!it.stored().contains("resident"));
    it.gateway.train_if_due().unwrap();
    let successor = Entity { parents: [EntityId::new("Role", "resident")].into(), ..Entity::new(resident) };
    it.home.commit("test", Change::Add(successor)).unwrap();
    assert_eq!(it.on(10, "03:00", "resident", "door", Order::Unlock).await, "allowed");
    assert_eq!(it.on(10, "03:00", "child", "lamp", Order::SwitchOn).await, "allowed");
    assert!(it.scored().unusual());
}

#[tokio::test(flavor = "multi_thread")]
async fn gateway_trains_in_the_background_when_asked() {
    let folder = tempfile::tempdir().unwrap();
    let mut home = Home::init(folder.path(), "UTC", true, "test", Clock::system()).unwrap();
    let lamp =
        NewDevice { name: "lamp".into(), kind: DeviceKind::Light, binding: None, attrs: [].into(), parents: [].into() };
    home.commit("test", Change::AddDevices(vec![lamp])).unwrap();
    let gateway = Gateway::start(&home).unwrap();
    give(&gateway, &login("owner"), &vec![intent("lamp", Order::SwitchOn); 60]).await;
    gateway.retrain_soon();
    for _ in 0..600 {
        let Ruling::Allowed(allowed) = give(&gateway, &login("owner"), &[intent("lamp", Order::SwitchOn)]).await else {
            panic!("not allowed")
        };
        if let Some(scored) = home.decision(allowed.index()).unwrap().0.model {
            return assert!(scored.confidence > 0.9, "{scored:?}");
        }
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    }
    panic!("nothing was scored");
}
