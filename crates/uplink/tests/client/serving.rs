//! What a client gets from honest validators.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use hearthgate_uplink::Uplink;

use crate::network::{ASH, ID, Network, rows, secret};

#[tokio::test]
async fn transactions_in_flight_together_arrive_in_order() {
    let network = Network::start().await;
    let client = network.client(ASH);
    let sent: Vec<_> = (0..25).map(|number| vec![number]).collect();
    for outcome in join_all(sent.iter().map(|transaction| client.submit(ID, transaction.clone()))).await {
        assert_eq!(outcome.unwrap().bytes, b"allowed");
    }
    assert_eq!(*network.nodes[Network::first()].script.taken.lock(), sent);
}

#[tokio::test]
async fn watch_sleeps_through_other_homes_and_brings_only_what_changed() {
    let mut network = Network::start().await;
    let (client, prefixes) = (network.client(ASH), ["ash/1", "ash/2", "ash/3"]);
    let before = client.read(&prefixes).await.unwrap();
    assert_eq!(rows(&before), ["ash/1=on", "ash/2=off"]);
    let (after, ()) = tokio::join!(client.watch(&prefixes, &before), async {
        for writes in [("birch/1", "other"), ("ash/1", "on"), ("ash/3", "new")] {
            tokio::time::sleep(Duration::from_millis(30)).await;
            network.commit(&[writes]);
        }
    });
    let after = after.unwrap();
    assert_eq!(rows(&after), ["ash/1=on", "ash/2=off", "ash/3=new"]);
    assert_eq!(after.changed().map(|section| &section.prefix).collect::<Vec<_>>(), [b"ash/3"]);
    assert_eq!(after.proof().check(&network.genesis).unwrap().rows().count(), 3);
}

#[tokio::test]
async fn watch_returns_on_a_heartbeat_so_that_age_is_known() {
    let mut network = Network::start().await;
    let client = network.client(ASH);
    let before = client.read(&["ash/"]).await.unwrap();
    network.tip.finality.header.time_ms += 30_000;
    network.commit(&[]);
    let after = client.watch(&["ash/"], &before).await.unwrap();
    assert_eq!((after.changed().count(), after.time()), (0, network.tip.finality.header.time()));
}

#[tokio::test]
async fn dropped_watches_free_their_places() {
    let mut network = Network::start().await;
    let client = network.client(ASH);
    let before = client.read(&["ash/"]).await.unwrap();
    network.stop((0..4).filter(|index| *index != Network::first())).await;
    for _ in 0..40 {
        assert!(client.watch(&["ash/"], &before).now_or_never().is_none());
        client.read(&["ash/"]).await.unwrap();
    }
    network.commit(&[("ash/3", "new")]);
    assert_eq!(client.watch(&["ash/"], &before).await.unwrap().rows().count(), 3);
}

#[tokio::test]
async fn change_of_validators_is_followed_and_survives_a_restart() {
    let mut network = Network::start().await;
    network.hand_over(&[0, 1, 4, 5]);
    network.hand_over(&[4, 5, 6, 7]);
    let client = network.client(ASH);
    let saved = client.read(&["ash/"]).await.unwrap().proof().to_string();
    network.stop(0..4).await;
    assert_eq!(client.submit(ID, vec![1]).await.unwrap().height, 5);

    let restarted = Uplink::new(&network.genesis, secret(ASH), client.succession().handovers()).unwrap();
    assert_eq!(restarted.read(&["ash/1"]).await.unwrap().height(), 5);
    let resumed = network.client(ASH);
    assert_eq!(rows(&resumed.resume(saved.parse().unwrap()).unwrap()), ["ash/1=on", "ash/2=off"]);
    assert_eq!(resumed.submit(ID, vec![1]).await.unwrap().bytes, b"allowed");
}

#[tokio::test]
async fn silent_validator_is_passed_over() {
    let network = Network::start().await;
    network.nodes[Network::first()].serve(&network.tip, None);
    let client = network.client(ASH).with_deadline(Duration::from_secs(6));
    for _ in 0..2 {
        assert_eq!(client.submit(ID, vec![1]).await.unwrap().bytes, b"allowed");
    }
    assert_eq!(network.nodes[Network::first()].script.taken.lock().len(), 1);
}

#[tokio::test]
async fn errors_say_who_is_down_and_who_is_silent() {
    let mut network = Network::start().await;
    network.nodes[0].serve(&network.tip, None);
    network.stop(1..4).await;
    let error = network.client(ASH).with_deadline(Duration::from_secs(1)).submit(ID, vec![1]).await.unwrap_err();
    let silent = format!("{}: nothing final came within 1s", network.nodes[0].validator.address);
    assert!(error.to_string().contains(&silent), "{error}");

    let heights = network.client(ASH).survey().await.into_iter().map(|(_, header)| header.ok().map(|it| it.height));
    assert_eq!(heights.collect::<Vec<_>>(), [Some(1), None, None, None]);

    network.stop([0]).await;
    let error = network.client(ASH).read(&["ash/"]).await.unwrap_err().to_string();
    assert!(error.starts_with("the consortium cannot be reached: ") && error.ends_with(": nothing listens there"));
    assert_eq!(error.matches("127.0.0.1").count(), 4, "{error}");
}
