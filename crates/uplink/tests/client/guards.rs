//! What a validator does not give, and does not take.

use hearthgate_chain::wire::MAX_TRANSACTION_BYTES;
use hearthgate_uplink::UplinkError;

use crate::network::{ASH, ID, Network, public};

#[tokio::test]
async fn one_home_cannot_read_or_watch_another_s_rows() {
    let network = Network::start().await;
    let client = network.client(ASH);
    let own = client.read(&["ash/"]).await.unwrap();
    for prefix in ["birch/", "", "ash"] {
        let refusal = UplinkError::Refused(format!("the key {} may not read \"{prefix}\"", public(ASH)));
        assert_eq!(client.read(&["ash/", prefix]).await.unwrap_err(), refusal);
        assert_eq!(client.watch(&["ash/", prefix], &own).await.unwrap_err(), refusal);
    }
}

#[tokio::test]
async fn unregistered_key_reads_nothing_and_sends_little() {
    let network = Network::start().await;
    let (stranger, large) = (network.client(ASH + 1), vec![0; 20_000]);
    assert!(
        stranger.read(&["ash/"]).await.unwrap_err().to_string().ends_with("is not registered, or has been revoked")
    );
    stranger.submit(ID, vec![1]).await.unwrap();
    stranger.submit(ID, large.clone()).await.unwrap_err();
    assert!(network.nodes.iter().all(|node| !node.script.taken.lock().contains(&large)));
    network.client(ASH).submit(ID, large).await.unwrap();
}

#[tokio::test]
async fn request_past_a_limit_is_refused_before_it_is_sent() {
    let network = Network::start().await;
    let client = network.client(ASH);
    client.submit(ID, vec![0; MAX_TRANSACTION_BYTES]).await.unwrap();
    let error = client.submit(ID, vec![0; MAX_TRANSACTION_BYTES + 1]).await.unwrap_err();
    assert!(matches!(error, UplinkError::TooLarge(_)), "{error}");
    assert!(matches!(client.read(&[[0; 513]]).await, Err(UplinkError::TooLarge(_))));
}

#[tokio::test]
async fn reply_past_the_limit_is_refused_with_advice() {
    let mut network = Network::start().await;
    network.commit(&[("ash/large", &"x".repeat(1 << 20))]);
    let error = network.client(ASH).read(&["ash/"; 13]).await.unwrap_err();
    assert_eq!(error, UplinkError::Refused("the rows do not fit in one reply; ask for fewer at a time".into()));
}
