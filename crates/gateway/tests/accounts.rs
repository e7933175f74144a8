//! Signing in, on a starter home with a simulated clock.
#![cfg(test)]

use std::sync::Arc;

use hearthgate_contracts::Change;
use hearthgate_gateway::{
    AccountError, Accounts, Admitted, Amendment, Clock, Evidence, Gateway, Home, Session, Shown, Visitor, starter,
};
use hearthgate_identity::{Proof, Second, Stage};
use hearthgate_policy::{Entity, RuleFiles};
use hearthgate_risk::Agent;
use hearthgate_store::{Line, Scan, StoreError};
use hearthgate_types::{EntityId, Source};
use jiff::{SignedDuration, Timestamp};
use tempfile::TempDir;

const PASSWORD: &str = "kettle lantern river oak";
const FIREFOX: &str = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0";

struct Fixture {
    accounts: Accounts,
    home: Home,
    folder: TempDir,
}

/// A browser, and the cookies that it has been given.
#[derive(Clone)]
struct Browser {
    visitor: Visitor,
    session: String,
}

impl Browser {
    fn at(address: &str) -> Self {
        let (local, agent) = (address.starts_with("192.168."), Agent::parse(FIREFOX));
        Self {
            visitor: Visitor { address: address.parse().unwrap(), local, agent, browser_secrets: Vec::new() },
            session: String::new(),
        }
    }

    fn keep(&mut self, admitted: Result<Admitted, AccountError>) -> Result<Stage, AccountError> {
        let admitted = admitted?;
        self.session = admitted.session;
        self.visitor.browser_secrets.extend(admitted.browser);
        Ok(admitted.stage)
    }
}

impl Fixture {
    fn new() -> Self {
        let (folder, clock) = (tempfile::tempdir().unwrap(), Clock::simulated("2027-01-08T12:00Z".parse().unwrap()));
        let mut home = Home::init(folder.path(), "UTC", true, "test", clock).unwrap();
        home.commit("test", Change::Add(resident())).unwrap();
        Self { accounts: Accounts::new(&home, Arc::new(Gateway::start(&home).unwrap())).unwrap(), home, folder }
    }

    fn wait(&self, minutes: i64) {
        self.home.clock().set(self.home.clock().now() + SignedDuration::from_mins(minutes));
    }

    async fn join(&mut self, user: &str) -> Browser {
        let (link, mut browser) =
            (self.home.invite("test", &EntityId::user(user)).unwrap(), Browser::at("192.168.1.2"));
        browser.keep(self.accounts.join(&browser.visitor, &link, "", PASSWORD.into()).await).unwrap();
        assert!(self.accounts.invitation(&link).await.is_err(), "a link works once");
        browser
    }

    async fn sign_in(&self, browser: &mut Browser, name: &str, password: &str) -> Result<Stage, AccountError> {
        browser.keep(self.accounts.sign_in(&browser.visitor, name, password.into()).await)
    }

    async fn session(&self, browser: &Browser) -> Session {
        self.accounts.session(&browser.session, &browser.visitor).await.unwrap()
    }

    async fn give_code(&self, browser: &mut Browser, code: &str) -> Result<Stage, AccountError> {
        browser.keep(self.accounts.confirm(&browser.visitor, &self.session(browser).await, Evidence::Code(code)).await)
    }

    /// Adds an authenticator app, and gives its key.
    async fn add_app(&self, browser: &mut Browser) -> String {
        let session = self.session(browser).await;
        let Ok(Shown::Totp(key, _)) = self.accounts.amend(&session, Amendment::StartTotp).await else {
            panic!("no key")
        };
        let Ok(Shown::Renewed(_, secret)) =
            self.accounts.amend(&session, Amendment::FinishTotp(&self.code(&key))).await
        else {
            panic!("not added")
        };
        assert!(
            self.accounts.session(&browser.session, &browser.visitor).await.is_err(),
            "a copy of the cookie gains nothing"
        );
        browser.session = secret;
        self.wait(1);
        key
    }

    fn code(&self, key: &str) -> String {
        let app =
            totp_rs::Builder::new().with_secret(totp_rs::Secret::try_from_base32(key).unwrap()).build_noncompliant();
        app.generate(self.home.clock().now().as_second() as u64).to_string()
    }

    fn log(&self) -> String {
        let mut text = String::new();
        let keep = |_, line: Line<'_>| {
            if let Line::Entry(bytes) = line {
                text += str::from_utf8(bytes).unwrap();
            }
            Ok::<_, StoreError>(true)
        };
        self.home.reader().scan(&Scan::default(), keep).unwrap();
        text
    }
}

fn resident() -> Entity {
    Entity { parents: [EntityId::new("Role", "resident")].into(), ..Entity::new(EntityId::user("zoë")) }
}

#[tokio::test(flavor = "multi_thread")]
async fn familiar_browser_is_asked_for_no_more_and_a_new_one_for_a_code_that_works_once() {
    let mut it = Fixture::new();
    let mut own = it.join("zoë").await;
    let key = it.add_app(&mut own).await;
    assert_eq!(it.sign_in(&mut own, "ZOË", PASSWORD).await, Ok(Stage::SignedIn(Proof::Password)));
    assert!(it.home.notices().unwrap().is_empty());

    let [mut first, mut second] = [Browser::at("192.168.1.2"), Browser::at("192.168.1.2")];
    assert_eq!(it.sign_in(&mut first, "zoë", PASSWORD).await, Ok(Stage::AwaitingFactor));
    assert!(it.session(&first).await.credential().is_err());
    assert!(it.home.notices().unwrap()[0].reasons[0].contains("browser"));
    let (before, code) = (first.session.clone(), it.code(&key));
    assert_eq!(it.give_code(&mut first, &code).await, Ok(Stage::SignedIn(Proof::PasswordAnd(Second::Totp))));
    assert!(it.accounts.session(&before, &first.visitor).await.is_err(), "the secret changes with the stage");
    it.sign_in(&mut second, "zoë", PASSWORD).await.unwrap();
    assert!(matches!(it.give_code(&mut second, &code).await, Err(AccountError::Wrong(_))));

    let log = it.log();
    assert!(log.contains(r#""factors":["password","totp"]"#) && log.contains("wrong code"));
    for secret in [PASSWORD, &key, &first.session, &first.visitor.browser_secrets[0], "argon2"] {
        assert!(!log.contains(secret), "{secret}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn without_a_second_factor_an_owner_with_two_decides() {
    let mut it = Fixture::new();
    let (mut owner, mut resident) = (it.join("owner").await, it.join("zoë").await);
    let mut new = Browser::at("203.0.113.7");
    assert_eq!(it.sign_in(&mut new, "zoë", PASSWORD).await, Ok(Stage::AwaitingApproval));
    let waiting = it.session(&new).await;
    assert!(it.accounts.resume(&waiting).await.is_err());
    assert_eq!(it.accounts.approve(&waiting, &waiting.id).await, Err(AccountError::SignedOut));
    assert_eq!(it.accounts.approve(&it.session(&owner).await, &waiting.id).await, Err(AccountError::Unconfirmed));
    it.add_app(&mut owner).await;
    it.add_app(&mut resident).await;
    assert!(matches!(
        it.accounts.approve(&it.session(&resident).await, &waiting.id).await,
        Err(AccountError::Forbidden(_))
    ));
    it.accounts.approve(&it.session(&owner).await, &waiting.id).await.unwrap();
    assert_eq!(new.keep(it.accounts.resume(&waiting).await), Ok(Stage::SignedIn(Proof::PasswordAndApproval)));
}

#[tokio::test(flavor = "multi_thread")]
async fn password_alone_cannot_change_the_factors_of_an_account_that_has_more() {
    let mut it = Fixture::new();
    let mut own = it.join("zoë").await;
    let key = it.add_app(&mut own).await;
    it.sign_in(&mut own, "zoë", PASSWORD).await.unwrap();
    let session = it.session(&own).await;
    assert!(matches!(it.accounts.amend(&session, Amendment::RemoveTotp).await, Err(AccountError::Unconfirmed)));
    assert!(it.accounts.confirm(&own.visitor, &session, Evidence::Password(PASSWORD.into())).await.is_err());
    it.give_code(&mut own, &it.code(&key)).await.unwrap();
    it.wait(10);
    assert!(matches!(
        it.accounts.amend(&it.session(&own).await, Amendment::RemoveTotp).await,
        Err(AccountError::Unconfirmed)
    ));
    it.give_code(&mut own, &it.code(&key)).await.unwrap();
    assert!(it.accounts.amend(&it.session(&own).await, Amendment::RemoveTotp).await.is_ok());
}

#[tokio::test(flavor = "multi_thread")]
async fn stranger_is_slowed_in_every_spelling_and_the_owner_is_not() {
    let mut it = Fixture::new();
    let (mut own, mut stranger) = (it.join("zoë").await, Browser::at("192.168.1.2"));
    for name in ["zoë", "ZOË", "zoe\u{308}", " Ｚｏë ", "Zoë"] {
        assert!(matches!(it.sign_in(&mut stranger, name, "guess").await, Err(AccountError::Wrong(_))));
    }
    // The wait is a second at first, which a slow machine can spend on one hash. It doubles with each try.
    let mut tries = 0;
    while !matches!(it.sign_in(&mut stranger, "zOË", "guess").await, Err(AccountError::Throttled(_))) {
        tries += 1;
        assert!(tries < 5);
    }
    assert_eq!(it.sign_in(&mut own, "zoë", PASSWORD).await, Ok(Stage::SignedIn(Proof::Password)));
    assert_eq!(it.sign_in(&mut Browser::at("192.168.1.3"), "zoë", PASSWORD).await, Ok(Stage::AwaitingApproval));
}

#[tokio::test(flavor = "multi_thread")]
async fn unknown_name_gets_the_same_answer_and_stays_out_of_the_log() {
    let mut it = Fixture::new();
    it.join("zoë").await;
    let mut stranger = Browser::at("203.0.113.7");
    for password in ["", "guess"] {
        let size = |it: &Fixture| it.home.reader().head().unwrap().size;
        let before = size(&it);
        assert_eq!(
            it.sign_in(&mut stranger, "typed-my-password-here", password).await,
            it.sign_in(&mut stranger, "zoë", password).await
        );
        assert_eq!(size(&it), before + 2);
    }
    assert!(!it.log().contains("typed-my-password-here"));
}

#[tokio::test(flavor = "multi_thread")]
async fn unfinished_sign_ins_teach_nothing_and_push_out_no_session() {
    let mut it = Fixture::new();
    let mut own = it.join("zoë").await;
    it.add_app(&mut own).await;
    for _ in 0..30 {
        it.wait(600);
        it.sign_in(&mut own, "zoë", PASSWORD).await.unwrap();
    }
    it.sign_in(&mut own, "zoë", PASSWORD).await.unwrap();
    let trained = it.home.sign_in_importance().unwrap();
    for host in 0..25 {
        let mut thief = Browser::at(&format!("203.0.113.{host}"));
        it.accounts.upkeep().await.unwrap();
        assert_eq!(it.sign_in(&mut thief, "zoë", PASSWORD).await, Ok(Stage::AwaitingFactor));
    }
    assert_eq!(it.home.sign_in_importance().unwrap(), trained);
    assert!(it.accounts.session(&own.session, &own.visitor).await.is_ok());
}

#[tokio::test(flavor = "multi_thread")]
async fn session_ends_after_an_idle_hour_or_a_day_and_no_clock_revives_it() {
    let mut it = Fixture::new();
    let mut own = it.join("zoë").await;
    for _ in 0..24 {
        it.wait(59);
        it.session(&own).await;
    }
    it.wait(24);
    assert!(it.accounts.session(&own.session, &own.visitor).await.is_err());
    it.sign_in(&mut own, "zoë", PASSWORD).await.unwrap();
    it.wait(60);
    assert!(it.accounts.session(&own.session, &own.visitor).await.is_err());
    it.wait(-600);
    assert!(it.accounts.session(&own.session, &own.visitor).await.is_err());
}

#[tokio::test(flavor = "multi_thread")]
async fn board_that_starts_in_the_past_goes_on_from_the_end_of_its_log() {
    let mut it = Fixture::new();
    it.wait(100_000);
    it.join("zoë").await;
    let (last, flat) = (it.home.clock().now(), Clock::simulated(Timestamp::UNIX_EPOCH));
    let home = Home::open(it.folder.path(), flat.clone()).unwrap();
    assert!(home.clock().now() >= last);
    flat.set("2028-01-01T00:00Z".parse().unwrap());
    assert_eq!(home.clock().now(), flat.now());
}

#[tokio::test(flavor = "multi_thread")]
async fn rule_can_refuse_or_ask_for_more_and_sees_the_factors() {
    let mut it = Fixture::new();
    let mut own = it.join("zoë").await;
    let key = it.add_app(&mut own).await;
    let [schema, rules, ..] = starter::FILES.map(|(name, text)| Source::new(name, text));
    let more = r#"@hold forbid (principal, action == Action::"signIn", resource) unless { context.auth.factors.contains("totp") };
        forbid (principal, action == Action::"signIn", resource) unless { context.network.address.isInRange(ip("192.168.0.0/16")) };"#;
    let files = RuleFiles { schema: Some(schema), policies: vec![rules, Source::new("more", more)] };
    it.home.commit("test", Change::ApplyRules(files)).unwrap();
    assert_eq!(it.sign_in(&mut own, "zoë", PASSWORD).await, Ok(Stage::AwaitingFactor));
    assert!(it.give_code(&mut own, &it.code(&key)).await.unwrap().proof().is_some());
    assert!(matches!(
        it.sign_in(&mut Browser::at("203.0.113.7"), "zoë", PASSWORD).await,
        Err(AccountError::Forbidden(_))
    ));
}

#[tokio::test(flavor = "multi_thread")]
async fn disowned_browser_is_forgotten() {
    let mut it = Fixture::new();
    let mut stolen = it.join("zoë").await;
    it.home.end_session("test", &it.session(&stolen).await.id, true).unwrap();
    assert_eq!(it.sign_in(&mut stolen, "zoë", PASSWORD).await, Ok(Stage::AwaitingApproval));
}

#[tokio::test(flavor = "multi_thread")]
async fn account_dies_with_its_user_and_recovery_clears_its_factors() {
    let (mut it, user) = (Fixture::new(), EntityId::user("zoë"));
    let mut own = it.join("zoë").await;
    it.add_app(&mut own).await;
    let link = it.home.recover("test", &user).unwrap();
    assert!(it.accounts.session(&own.session, &own.visitor).await.is_err());
    assert_eq!(it.accounts.first_link().await, Ok(None), "a recovery is no first run");
    own.keep(it.accounts.join(&own.visitor, &link, "", "another quiet harbour song".into()).await).unwrap();
    assert!(!it.home.profiles().unwrap()[0].second_factor);

    it.home.commit("test", Change::Remove(user)).unwrap();
    it.home.commit("test", Change::Add(resident())).unwrap();
    assert!(it.accounts.session(&own.session, &own.visitor).await.is_err());
    assert!(matches!(it.sign_in(&mut own, "zoë", "another quiet harbour song").await, Err(AccountError::Wrong(_))));
}

#[tokio::test(flavor = "multi_thread")]
async fn suspension_holds_from_the_next_request_of_an_open_session() {
    let mut it = Fixture::new();
    let own = it.join("zoë").await;
    let suspended = Entity { attrs: [("suspended".into(), true.into())].into(), ..resident() };
    it.home.commit("test", Change::Import(vec![suspended])).unwrap();
    assert!(matches!(it.accounts.session(&own.session, &own.visitor).await, Err(AccountError::SignedOut)));
}

#[tokio::test(flavor = "multi_thread")]
async fn stolen_password_alone_is_throttled_too() {
    let mut it = Fixture::new();
    it.join("zoë").await;
    let (mut thief, mut tries) = (Browser::at("203.0.113.7"), 0);
    while it.sign_in(&mut thief, "zoë", PASSWORD).await == Ok(Stage::AwaitingApproval) {
        tries += 1;
        assert!(tries < 10);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn owners_password_alone_cannot_add_the_factor_that_opens_administration() {
    let mut it = Fixture::new();
    let mut family = it.join("owner").await;
    it.sign_in(&mut family, "owner", PASSWORD).await.unwrap();
    let refused = it.accounts.amend(&it.session(&family).await, Amendment::StartTotp).await;
    assert!(matches!(refused, Err(AccountError::Forbidden(_))));

    let mut private = Browser::at("192.168.1.2");
    it.sign_in(&mut private, "owner", PASSWORD).await.unwrap();
    let waiting = it.session(&private).await;
    it.home.approve_sign_in("test", &waiting.id).unwrap();
    private.keep(it.accounts.resume(&waiting).await).unwrap();
    it.add_app(&mut private).await;
    assert_eq!(it.accounts.admit_administrator(&it.session(&private).await).await, Ok(()));
}
