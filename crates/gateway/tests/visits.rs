//! Visits by holders of private credentials, on a starter home with a simulated clock.
#![cfg(test)]

use std::sync::Arc;

use hearthgate_contracts::Change;
use hearthgate_contracts::devices::NewDevice;
use hearthgate_credentials::{Call, Cast, Listing, Wallet};
use hearthgate_gateway::{
    Approver, Arrival, Clock, Command, Credential, Delivery, Gateway, Home, Presented, Refusal, Ruling, Turned,
    Visited, recheck, starter,
};
use hearthgate_log::Visit;
use hearthgate_policy::RuleFiles;
use hearthgate_types::{DeviceKind, Intent, Json, Order, Source};
use jiff::SignedDuration;
use tempfile::TempDir;

const BODY: &[u8] = br#"{"device":"inverter","action":"setMode","value":"service"}"#;

struct Fixture {
    gateway: Arc<Gateway>,
    home: Home,
    cast: Cast,
    ada: Wallet,
    _folder: TempDir,
}

impl Fixture {
    fn new() -> Self {
        let (folder, clock) = (tempfile::tempdir().unwrap(), Clock::simulated("2027-01-08T09:00Z".parse().unwrap()));
        let mut home = Home::init(folder.path(), "Europe/Berlin", true, "test", clock).unwrap();
        let (name, kind) = ("inverter".into(), DeviceKind::Inverter);
        let inverter = NewDevice { name, kind, binding: None, attrs: [].into(), parents: [].into() };
        home.commit("test", Change::AddDevices(vec![inverter])).unwrap();
        let mut cast = Cast::new().unwrap();
        for listing in cast.listings() {
            home.commit("test", Change::TrustIssuer(listing.into())).unwrap();
        }
        let ada =
            cast.technician("Ada", &[&home.site().unwrap()], home.local_now().date(), home.clock().now()).unwrap();
        Self { gateway: Arc::new(Gateway::start(&home).unwrap()), home, cast, ada, _folder: folder }
    }

    fn change(&mut self, change: Change) {
        self.home.commit("test", change).unwrap();
    }

    fn add_rule(&mut self, rule: &str) {
        let [schema, policies, ..] = starter::FILES.map(|(name, text)| Source::new(name, text));
        let policies = vec![policies, Source::new("more.cedar", rule)];
        self.change(Change::ApplyRules(RuleFiles { schema: Some(schema), policies }));
    }

    fn wait(&self, minutes: i64) {
        self.home.clock().set(self.home.clock().now() + SignedDuration::from_mins(minutes));
    }

    async fn sign(&self, wallet: &Wallet) -> String {
        let (ask, call) = (self.gateway.ask().await.unwrap(), Call::new("POST", "/commands", BODY));
        wallet.present(&self.home.site().unwrap(), &ask, &Cast::attributes(), &call, ask.time).unwrap().to_string()
    }

    async fn send(&self, text: &str) -> Result<Arc<Presented>, Turned> {
        let (presentation, address) = (text.as_bytes(), [127, 0, 0, 1].into());
        self.gateway.present(Arrival { presentation, method: "POST", path: "/commands", body: BODY, address }).await
    }

    async fn refusal(&self, text: &str) -> String {
        self.send(text).await.unwrap_err().to_string()
    }

    async fn visit(&self) -> Arc<Presented> {
        self.send(&self.sign(&self.ada).await).await.unwrap()
    }

    fn token(&self, presented: &Presented) -> Credential {
        Credential::token(self.gateway.token_for(presented).unwrap().0.as_bytes())
    }

    async fn service(&self, credential: &Credential) -> Result<Ruling, Refusal> {
        let intents = [Intent { device: "inverter".into(), order: Order::SetMode("service".into()) }];
        let command = Command { intents: &intents, delivery: &|| Delivery::Order(intents[0].clone()), observed: false };
        self.gateway.command(credential, &command).await
    }

    /// `allowed`, or the reason why not.
    async fn result(&self, credential: &Credential) -> String {
        match self.service(credential).await {
            Ok(Ruling::Allowed(_)) => "allowed".into(),
            Ok(Ruling::Held { .. }) => "held".into(),
            Ok(Ruling::Refused(refused)) => refused.reason.into(),
            Err(refusal) => refusal.to_string(),
        }
    }

    fn records(&self) -> u64 {
        self.home.reader().head().unwrap().size
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn presentation_counts_once_even_in_a_race_or_after_a_restart_and_refusals_leave_no_record() {
    let mut home = Fixture::new();
    let (text, before) = (home.sign(&home.ada).await, home.records());
    let (one, two, three) = tokio::join!(home.send(&text), home.send(&text), home.send(&text));
    assert_eq!([one, two, three].iter().flatten().count(), 1);
    assert!(home.refusal(&text).await.contains("replay"));
    home.gateway = Arc::new(Gateway::start(&home.home).unwrap());
    assert!(home.refusal(&text).await.contains("nonce is not from this gateway"));
    assert!(home.refusal("").await.contains("malformed"));
    assert_eq!(home.records(), before + 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn rate_limit_follows_the_holder_across_presentations_and_tokens() {
    let mut home = Fixture::new();
    home.add_rule(
        r#"@reason("twice") forbid (principal is Pseudonym, action, resource)
           unless { context.risk has lastHour && context.risk.lastHour < 2 };"#,
    );
    assert_eq!(home.result(&Credential::Presented(home.visit().await)).await, "allowed");
    assert_eq!(home.result(&home.token(&*home.visit().await)).await, "allowed");
    assert_eq!(home.result(&Credential::Presented(home.visit().await)).await, "twice");

    let (site, now) = (home.home.site().unwrap(), home.home.local_now());
    let grace = home.cast.technician("Grace", &[&site], now.date(), now.timestamp()).unwrap();
    let colleague = home.send(&home.sign(&grace).await).await.unwrap();
    assert_eq!(home.result(&Credential::Presented(colleague)).await, "allowed");
}

#[tokio::test(flavor = "multi_thread")]
async fn bar_or_distrust_ends_tokens_and_presentations_from_the_next_request() {
    let mut home = Fixture::new();
    let (visit, next) = (home.visit().await, home.sign(&home.ada).await);
    let token = home.token(&visit);
    home.change(Change::Bar(visit.holder.id.clone()));
    assert!(home.result(&token).await.contains("barred") && home.refusal(&next).await.contains("barred"));
    home.change(Change::Unbar(visit.holder.id.clone()));
    assert_eq!(home.result(&token).await, "allowed");

    let narrowed = Listing { card: home.cast.utility.card().clone(), vouches: ["staffNumber".into()].into() };
    home.change(Change::TrustIssuer(narrowed.into()));
    assert!(home.result(&token).await.contains("no longer trusted"));
    assert!(home.refusal(&next).await.contains(r#"utility is not trusted for the attribute "workOrder""#));
    home.change(Change::DistrustIssuer("utility".into()));
    assert!(home.refusal(&next).await.contains("does not trust the issuer"));
}

#[tokio::test(flavor = "multi_thread")]
async fn token_is_short_and_never_outlasts_a_credential() {
    let home = Fixture::new();
    let visit = home.visit().await;
    let tokens = [(); 5].map(|()| home.token(&visit));
    assert!(home.result(&tokens[0]).await.contains("unknown"));
    home.wait(14);
    assert_eq!(home.result(&tokens[1]).await, "allowed");
    home.wait(1);
    assert!(home.result(&tokens[1]).await.contains("expired"));

    // Five minutes before midnight in Berlin, when the work order ends.
    home.wait(13 * 60 + 40);
    let (token, late) = (home.token(&*home.visit().await), home.sign(&home.ada).await);
    assert_eq!(home.result(&token).await, "allowed");
    home.wait(5);
    assert!(home.result(&token).await.contains("expired") && home.refusal(&late).await.contains("not for today"));
    home.wait(60);
    assert!(home.refusal(&late).await.contains("revoked, or must be renewed"));
}

#[tokio::test(flavor = "multi_thread")]
async fn held_command_survives_a_restart_but_not_a_bar() {
    let mut home = Fixture::new();
    home.add_rule("@hold forbid (principal is Pseudonym, action, resource) unless { context.auth.approved };");
    let owner = Approver::Operator("test".into());
    for barred in [false, true] {
        for _ in 0..2 {
            assert_eq!(home.result(&Credential::Presented(home.visit().await)).await, "held");
        }
        home.gateway = Arc::new(Gateway::start(&home.home).unwrap());
        let [hold] = home.gateway.holds().await.unwrap().try_into().unwrap();
        if barred {
            home.change(Change::Bar(hold.subject.id.clone()));
        }
        assert_eq!(matches!(home.gateway.approve(&owner, &hold).await, Ok(Ruling::Allowed(_))), !barred);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn holder_cannot_fill_the_log() {
    let home = Fixture::new();
    let credential = Credential::Presented(home.visit().await);
    let intent = Intent { device: "inverter".into(), order: Order::Unlock };
    for _ in 0..198 {
        home.gateway.bar(&credential, &intent, "no", false).await.unwrap();
    }
    home.visit().await;
    assert!(matches!(home.send(&home.sign(&home.ada).await).await, Err(Turned::Refusal(Refusal::Busy(_)))));
    home.wait(1);
    home.visit().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn record_is_checked_again_without_the_list_and_an_altered_one_fails() {
    let mut home = Fixture::new();
    let presented = home.visit().await;
    home.change(Change::DistrustIssuer("utility".into()));
    let mut all = Vec::new();
    Visited::each(home.home.reader(), |visited| (all.push(visited), true).1).unwrap();
    let [Visited { record, time, visit }] = &all[..] else { panic!("not one visit") };
    assert_eq!((*record, visit.command.as_deref().map(str::as_bytes)), (presented.record, Some(BODY)));
    assert_eq!(recheck(visit, *time).unwrap().presentation.audience, home.home.site().unwrap());

    let denied =
        Json::parse(visit.evidence.to_string().replace(r#"Order":true"#, r#"Order":false"#).as_bytes()).unwrap();
    for (altered, cause) in [
        (Visit { command: Some("{}".into()), ..visit.clone() }, "does not say"),
        (Visit { about: vec![Visit::mark()], ..visit.clone() }, "does not say"),
        (Visit { attributes: [("workOrder".into(), true.into())].into(), ..visit.clone() }, "does not say"),
        (Visit { evidence: denied, ..visit.clone() }, "does not verify"),
    ] {
        assert!(recheck(&altered, *time).unwrap_err().contains(cause));
    }
    assert!(recheck(visit, *time + SignedDuration::from_hours(12)).unwrap_err().contains("not valid"));
    assert_eq!(home.home.erase("test", &presented.holder).unwrap().records, 1);
}
