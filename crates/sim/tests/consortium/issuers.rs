//! Issuers of private credentials that the consortium lists.

use hearthgate_contracts::Change;
use hearthgate_contracts::consortium::governance::Motion;
use hearthgate_contracts::devices::NewDevice;
use hearthgate_credentials::{Call, Cast, Wallet};
use hearthgate_gateway::{Arrival, Credential, starter};
use hearthgate_policy::RuleFiles;
use hearthgate_types::{DeviceKind, Intent, Order, Source};

use crate::World;

/// A member home with an inverter, whose consortium lists both of a technician's issuers.
async fn visited() -> (World, Cast, Wallet) {
    let (mut world, mut cast) = (World::new().await, Cast::new().unwrap());
    let (name, kind) = ("inverter".into(), DeviceKind::Inverter);
    let inverter = NewDevice { name, kind, binding: None, attrs: [].into(), parents: [].into() };
    world.home.commit("test", Change::AddDevices(vec![inverter])).unwrap();
    for listing in cast.listings() {
        world.consortium.pass(Motion::Trust(listing.into())).unwrap();
    }
    world.sync().await;
    let now = world.home.local_now();
    let wallet = cast.technician("Ada", &[&world.home.site().unwrap()], now.date(), now.timestamp()).unwrap();
    (world, cast, wallet)
}

async fn present(world: &World, wallet: &Wallet) -> Credential {
    let (ask, (method, path, body)) = (world.gateway.ask().await.unwrap(), ("GET", "/holds", &[][..]));
    let made = wallet.present(&ask.audience, &ask, &Cast::attributes(), &Call::new(method, path, body), ask.time);
    let (text, address) = (made.unwrap().to_string(), [127, 0, 0, 1].into());
    let arrival = Arrival { presentation: text.as_bytes(), method, path, body, address };
    Credential::Presented(world.gateway.present(arrival).await.unwrap())
}

async fn may_service(world: &World, visitor: &Credential) -> bool {
    let intent = Intent { device: "inverter".into(), order: Order::SetMode("service".into()) };
    world.gateway.may(&world.gateway.snapshot().await.unwrap(), visitor, &intent)
}

#[tokio::test(flavor = "multi_thread")]
async fn listed_issuer_counts_while_the_replica_is_fresh_and_until_it_is_struck_off() {
    let (world, _, wallet) = visited().await;
    let visitor = present(&world, &wallet).await;
    assert!(may_service(&world, &visitor).await);

    world.wait(3600);
    assert!(!may_service(&world, &visitor).await && world.gateway.ask().await.unwrap().issuers.is_empty());
    world.sync().await;
    assert!(may_service(&world, &visitor).await);

    world.consortium.pass(Motion::Distrust("utility".into())).unwrap();
    world.sync().await;
    assert!(!may_service(&world, &visitor).await);
    assert!(world.consortium.pass(Motion::Distrust("utility".into())).unwrap_err().contains("not listed"));
}

#[tokio::test(flavor = "multi_thread")]
async fn home_can_keep_the_choice_of_issuers_to_itself() {
    let (mut world, cast, wallet) = visited().await;
    let [schema, policies, ..] = starter::FILES.map(|(name, text)| Source::new(name, text));
    let own = "forbid (principal is Pseudonym, action, resource)
               unless { context.auth has presented && context.auth.presented.byConsortium.isEmpty() };";
    let rules = RuleFiles { schema: Some(schema), policies: vec![policies, Source::new("own.cedar", own)] };
    world.home.commit("test", Change::ApplyRules(rules)).unwrap();
    let visitor = present(&world, &wallet).await;
    for listing in cast.listings() {
        assert!(!may_service(&world, &visitor).await);
        world.home.commit("test", Change::TrustIssuer(listing.into())).unwrap();
    }
    world.wait(3600);
    assert!(may_service(&world, &visitor).await);
}
