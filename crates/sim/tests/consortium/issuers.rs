//! Issuers of private credentials that the consortium lists.

use hearthgate_contracts::Change;
use hearthgate_contracts::consortium::governance::Motion;
use hearthgate_contracts::devices::NewDevice;
use hearthgate_credentials::{Call, Cast, Wallet};
use hearthgate_gateway::{Approver, Arrival, Command, Credential, Delivery, Refusal, Ruling};
use hearthgate_types::{DeviceKind, Intent, Order};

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

async fn service(world: &World, visitor: &Credential) -> Result<Ruling, Refusal> {
    let intents = [Intent { device: "inverter".into(), order: Order::SetMode("service".into()) }];
    let command = Command { intents: &intents, delivery: &|| Delivery::Order(intents[0].clone()), observed: false };
    world.gateway.command(visitor, &command).await
}

#[tokio::test(flavor = "multi_thread")]
async fn listed_issuer_counts_while_the_replica_is_fresh_and_until_it_is_struck_off() {
    let (world, _, wallet) = visited().await;
    let visitor = present(&world, &wallet).await;
    assert!(service(&world, &visitor).await.is_ok());

    world.wait(3600);
    assert!(service(&world, &visitor).await.is_err() && world.gateway.ask().await.unwrap().issuers.is_empty());
    world.sync().await;
    assert!(service(&world, &visitor).await.is_ok());

    world.consortium.pass(Motion::Distrust("utility".into())).unwrap();
    world.sync().await;
    assert!(service(&world, &visitor).await.is_err());
    assert!(world.consortium.pass(Motion::Distrust("utility".into())).unwrap_err().contains("not listed"));
}

#[tokio::test(flavor = "multi_thread")]
async fn consortium_alone_lets_nobody_into_a_starter_home() {
    let (mut world, cast, wallet) = visited().await;
    let visitor = present(&world, &wallet).await;
    for listing in cast.listings() {
        let Ok(Ruling::Held { hold, .. }) = service(&world, &visitor).await else { panic!("not held") };
        let approved = world.gateway.approve(&Approver::Operator("test".into()), &hold).await;
        assert!(matches!(approved, Ok(Ruling::Allowed(_))));
        world.home.commit("test", Change::TrustIssuer(listing.into())).unwrap();
    }
    world.wait(3600);
    assert!(matches!(service(&world, &visitor).await, Ok(Ruling::Allowed(_))));
}
