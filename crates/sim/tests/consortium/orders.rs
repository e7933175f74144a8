//! An operator's orders, carried out on simulated devices.

use hearthgate_contracts::consortium::Call;
use hearthgate_contracts::consortium::orders::{self, NewOrder, Target, Task};
use hearthgate_contracts::policies;
use hearthgate_devices::{Dispatcher, Simulator};
use hearthgate_gateway::{Approver, Progress, Run};

use super::*;

struct Site {
    world: World,
    dispatcher: Dispatcher,
    devices: Arc<Simulator>,
}

impl Site {
    async fn new() -> Self {
        let (world, devices) = (World::new().await, Arc::new(Simulator::new([].into())));
        Self { dispatcher: Dispatcher::simulated(world.gateway.clone(), devices.clone()), world, devices }
    }

    fn restart(&mut self) {
        self.world.gateway = Arc::new(Gateway::start(&self.world.home).unwrap());
        self.dispatcher = Dispatcher::simulated(self.world.gateway.clone(), self.devices.clone());
    }

    /// It expires in five minutes.
    fn send(&self, name: &str, device: &str, watts: i64, hours: Option<i64>) -> Result<String, String> {
        let now = self.world.home.clock().now();
        self.world.consortium.call(&Call::Order(Box::new(NewOrder {
            name: name.into(),
            order: power(watts),
            until: hours.map(|hours| now + SignedDuration::from_hours(hours)),
            expires: now + SignedDuration::from_mins(5),
            targets: [Target(HOME.into(), device.into())].into(),
        })))
    }

    async fn live(&self, seconds: i64) {
        for step in [0, seconds, 3, 0] {
            self.world.wait(step);
            self.world.sync().await;
            self.dispatcher.work_on_orders().await.unwrap();
        }
    }

    async fn set(&self, watts: i64) -> String {
        let intent = Intent { device: "charger".into(), order: power(watts) };
        serde_json::to_string(&self.dispatcher.order(&Credential::Login("robin".into()), &intent).await.unwrap())
            .unwrap()
    }

    fn task(&self, name: &str) -> Task {
        let tasks = self.world.consortium.inspect(|rows| orders::tasks(rows, "home/")).unwrap();
        tasks.into_iter().find(|task| task.sent.id.name == name).unwrap()
    }

    fn status(&self, name: &str) -> String {
        self.task(name).status(self.world.home.clock().now())
    }

    fn watts(&self) -> Option<f64> {
        self.devices.state(&"charger".into()).power_w
    }

    fn hold_orders(&self) {
        let mut rules = policies::current(&self.world.home.reader().state().unwrap()).unwrap();
        let hold =
            r#"@hold forbid (principal in Role::"aggregator", action, resource) unless { context.auth.approved };"#;
        rules.policies.push(Source::new("ask.cedar", hold));
        self.world.gateway.commit(Change::ApplyRules(rules)).unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn limit_is_carried_out_measured_held_and_ended() {
    let mut site = Site::new().await;
    site.set(9000).await;
    site.send("evening", "charger", 4200, Some(2)).unwrap();
    assert_eq!(site.status("evening"), "not reached yet");
    site.live(0).await;
    let task = site.task("evening");
    assert_eq!((&*site.status("evening"), task.measured.unwrap().0), ("carried out", Watts(4200)));
    assert_eq!(Run::all(site.world.home.reader()).unwrap()[0].task, task);
    assert!(site.send("evening", "charger", 5000, None).unwrap_err().contains("sent already"));

    site.restart();
    site.live(60).await;
    assert!(site.set(7000).await.contains("utility limits it to 4200 W until Fri 14:00"));
    assert_eq!(site.watts(), Some(4200.0));
    site.live(2 * 3600).await;
    assert_eq!((site.watts(), site.world.gateway.caps().await), (Some(9000.0), vec![]));
}

#[tokio::test(flavor = "multi_thread")]
async fn standing_limit_is_left_alone_until_it_ends() {
    let site = Site::new().await;
    let pause = async || site.dispatcher.work_on_orders().await.unwrap().map(|pause| pause.as_secs());
    site.send("evening", "charger", 4200, Some(1)).unwrap();
    site.live(0).await;
    assert_eq!(pause().await, Some(60));
    site.world.home.clock().set(site.world.gateway.caps().await[0].until - SignedDuration::from_secs(20));
    assert_eq!(pause().await, Some(20));
    site.live(20).await;
    assert_eq!((pause().await, site.watts()), (None, Some(11_000.0)));
}

#[tokio::test(flavor = "multi_thread")]
async fn limit_never_raises_power_and_its_end_undoes_nothing_of_the_household_s() {
    let site = Site::new().await;
    site.set(2000).await;
    site.send("first", "charger", 4200, Some(1)).unwrap();
    site.live(0).await;
    assert_eq!((&*site.status("first"), site.watts()), ("carried out", Some(2000.0)));
    site.send("second", "charger", 5000, Some(1)).unwrap();
    site.live(0).await;
    assert_eq!(site.watts(), Some(2000.0));
    site.live(3600).await;
    site.send("again", "charger", 4200, Some(1)).unwrap();
    site.live(0).await;
    assert_eq!(site.watts(), Some(2000.0));
    site.live(3600).await;
    assert_eq!(site.watts(), Some(2000.0));

    site.set(9000).await;
    site.send("third", "charger", 4200, Some(1)).unwrap();
    site.live(0).await;
    site.set(1500).await;
    site.live(3600).await;
    assert_eq!(site.watts(), Some(1500.0));
}

#[tokio::test(flavor = "multi_thread")]
async fn owner_lifts_a_limit_and_the_operator_sees_it() {
    let site = Site::new().await;
    site.send("evening", "charger", 4200, Some(2)).unwrap();
    site.live(0).await;
    site.world.gateway.commit(Change::Lift("charger".into())).unwrap();
    site.live(0).await;
    assert_eq!((&*site.status("evening"), site.watts()), ("carried out, then lifted by the household", Some(11_000.0)));
}

#[tokio::test(flavor = "multi_thread")]
async fn either_policy_refuses_and_the_operator_learns_why() {
    let site = Site::new().await;
    site.world.share_rules(CHARGING_CAP);
    site.send("low", "charger", 1000, None).unwrap();
    site.send("high", "charger", 10_000, None).unwrap();
    assert!(site.send("hidden", "heating", 5000, None).unwrap_err().contains("no home shares home-1/heating"));
    site.live(0).await;
    assert!(site.status("low").starts_with("refused: An aggregator can") && site.task("low").verdict.is_none());
    assert_eq!((&*site.status("high"), site.watts()), ("refused: Too much for the street", None));
}

#[tokio::test(flavor = "multi_thread")]
async fn order_waits_out_an_outage_but_never_runs_after_it_expires() {
    let site = Site::new().await;
    for (name, outage, status, watts) in
        [("late", 300, "not reached", None), ("timely", 200, "carried out", Some(5000.0))]
    {
        site.send(name, "charger", 5000, None).unwrap();
        site.world.sync().await;
        site.world.consortium.set_down(true);
        assert!(site.dispatcher.work_on_orders().await.is_err());
        site.world.wait(outage);
        site.world.consortium.set_down(false);
        site.live(0).await;
        assert_eq!((&*site.status(name), site.watts()), (status, watts));
    }
    assert_eq!(Run::all(site.world.home.reader()).unwrap()[1].progress, Progress::Missed);
}

#[tokio::test(flavor = "multi_thread")]
async fn order_that_a_crash_interrupted_is_not_run_again() {
    let mut site = Site::new().await;
    site.send("once", "charger", 5000, None).unwrap();
    let run = Run::new(site.task("once"), Progress::Started, site.world.home.clock().now());
    site.world.gateway.save_run(&run).await.unwrap();
    site.restart();
    site.live(0).await;
    assert!(site.status("once").starts_with("failed: the gateway was interrupted") && site.watts().is_none());
}

#[tokio::test(flavor = "multi_thread")]
async fn held_order_runs_if_it_is_approved_before_it_expires() {
    let (site, owner) = (Site::new().await, Approver::Caller(Credential::Login("robin".into())));
    site.hold_orders();
    site.send("ignored", "charger", 6000, None).unwrap();
    site.live(0).await;
    let hold = site.world.gateway.holds().await.unwrap()[0].id;
    site.world.wait(300);
    assert!(site.dispatcher.approve(&owner, hold).await.is_err());
    site.live(0).await;
    assert!(site.status("ignored").starts_with("refused") && site.watts().is_none());

    site.send("approved", "charger", 5000, Some(1)).unwrap();
    site.live(0).await;
    site.dispatcher.approve(&owner, site.world.gateway.holds().await.unwrap()[0].id).await.unwrap();
    site.live(15).await;
    assert_eq!((&*site.status("approved"), site.watts()), ("carried out", Some(5000.0)));
    assert_eq!(site.world.gateway.caps().await.len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn limit_that_was_lifted_offline_ends_though_the_consortium_has_dropped_its_order() {
    let site = Site::new().await;
    site.send("old", "charger", 4200, Some(2)).unwrap();
    site.live(0).await;
    site.world.gateway.commit(Change::Lift("charger".into())).unwrap();
    site.world.wait(31 * 24 * 3600);
    // Sending drops the old order. The home refuses so low a power.
    site.send("new", "charger", 1000, None).unwrap();
    site.live(0).await;
    assert_eq!((site.watts(), site.world.gateway.caps().await), (Some(11_000.0), vec![]));
}
