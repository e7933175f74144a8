//! A validator that lies is not believed, and the truth is had from another.

use std::time::Duration;

use hearthgate_chain::wire::Answer;
use hearthgate_chain::{Finality, Header, Section, Trie};
use hearthgate_uplink::server::Tip;
use hearthgate_uplink::{Uplink, UplinkError};

use crate::network::{ASH, ID, Network, rows};

fn true_outcome(network: &mut Network) -> (Finality, Section) {
    let Answer::Outcome(finality, section) = network.commit(&[]) else { unreachable!() };
    (finality, section)
}

/// The first validator tells the lie, and then all do. Gives the error of the second case.
async fn outcome_lie(network: &Network, lie: &Answer) -> String {
    network.nodes[Network::first()].serve(&network.tip, Some(lie));
    assert_eq!(network.client(ASH).submit(ID, vec![1]).await.unwrap().bytes, b"allowed");
    network.nodes.iter().for_each(|node| node.serve(&network.tip, Some(lie)));
    network.client(ASH).submit(ID, vec![1]).await.unwrap_err().to_string()
}

async fn state_lie(network: &Network, client: &Uplink, lie: &Tip) -> String {
    network.nodes[Network::first()].serve(lie, None);
    assert_eq!(rows(&client.read(&["ash/"]).await.unwrap()), ["ash/1=on", "ash/2=off"]);
    network.nodes.iter().for_each(|node| node.serve(lie, None));
    client.read(&["ash/"]).await.unwrap_err().to_string()
}

#[tokio::test]
async fn wrong_outcome_is_not_believed() {
    let mut network = Network::start().await;
    let (finality, mut section) = true_outcome(&mut network);
    section.rows[0].1 = b"denied".to_vec();
    let error = outcome_lie(&network, &Answer::Outcome(finality, section)).await;
    assert!(
        error.ends_with("it is not believed, as block 2 does not hold that outcome for this transaction"),
        "{error}"
    );
}

#[tokio::test]
async fn true_outcome_of_another_transaction_is_not_believed() {
    let network = Network::start().await;
    let error = network.client(ASH).submit([8; 32], vec![1]).await.unwrap_err().to_string();
    assert!(error.contains("does not hold that outcome"), "{error}");
}

#[tokio::test]
async fn too_few_signatures_are_not_believed() {
    let mut network = Network::start().await;
    let (mut finality, section) = true_outcome(&mut network);
    finality.certificate.votes.pop();
    let error = outcome_lie(&network, &Answer::Outcome(finality, section)).await;
    assert!(error.ends_with("2 of 4 validators signed it, and 3 must"), "{error}");
}

#[tokio::test]
async fn one_refusal_is_not_the_consortium_s() {
    let network = Network::start().await;
    let error = outcome_lie(&network, &Answer::Refused("no\nway".into())).await;
    assert_eq!(error, UplinkError::Refused("no way".into()).to_string());
}

#[tokio::test]
async fn withheld_row_is_not_believed() {
    let network = Network::start().await;
    let mut lie = network.tip.clone();
    lie.state.remove(b"ash/2");
    let error = state_lie(&network, &network.client(ASH), &lie).await;
    assert!(error.ends_with("the rows under \"ash/\" are not the ones that the validators agreed on"), "{error}");
}

#[tokio::test]
async fn withheld_change_is_not_believed() {
    let mut network = Network::start().await;
    let client = network.client(ASH).with_refresh(Duration::from_millis(30));
    let (before, state) = (client.read(&["ash/"]).await.unwrap(), network.tip.state.clone());
    network.commit(&[("ash/3", "order")]);
    network.nodes[Network::first()].serve(&Tip { state, ..network.tip.clone() }, None);
    assert_eq!(client.watch(&["ash/"], &before).await.unwrap().rows().count(), 3);
}

#[tokio::test]
async fn replaced_validators_are_not_believed() {
    let mut network = Network::start().await;
    network.hand_over(&[0, 1, 2, 3, 4, 5, 6, 7]);
    let client = network.client(ASH);
    client.read(&["ash/"]).await.unwrap();
    let state: Trie = [("ash/1", "forged")].into_iter().collect();
    for (epoch, cause) in [(1, "validators that had been replaced by then"), (9, "3 of 8 validators signed it")] {
        network.commit(&[]);
        let header = Header { epoch, height: 99, state: state.root(), ..network.tip.finality.header.clone() };
        let finality = network.sign(header, &network.genesis.validators);
        let error = state_lie(&network, &client, &Tip { finality, state: state.clone(), ..network.tip.clone() }).await;
        assert!(error.contains(cause), "{error}");
    }
}

#[tokio::test]
async fn state_older_than_what_was_seen_is_never_given() {
    let mut network = Network::start().await;
    let (client, old) = (network.client(ASH), network.tip.clone());
    network.commit(&[("ash/1", "off")]);
    client.submit(ID, vec![1]).await.unwrap();
    network.nodes[Network::first()].serve(&old, None);
    assert_eq!(rows(&client.read(&["ash/1"]).await.unwrap()), ["ash/1=off"]);
}

#[tokio::test]
async fn validator_that_serves_only_stale_state_is_left() {
    let mut network = Network::start().await;
    network.tip.finality.header.time_ms -= 3_600_000;
    network.commit(&[]);
    let (client, stale) = (network.client(ASH).with_refresh(Duration::from_millis(30)), network.tip.clone());
    // While none has anything newer, the old state is given with its true age.
    let before = client.read(&["ash/1"]).await.unwrap();
    assert_eq!(before.time(), stale.finality.header.time());

    network.tip.finality.header.time_ms += 3_600_000;
    network.commit(&[("ash/1", "off")]);
    network.nodes[Network::first()].serve(&stale, None);
    assert_eq!(rows(&client.watch(&["ash/1"], &before).await.unwrap()), ["ash/1=off"]);
    assert_eq!(rows(&network.client(ASH).read(&["ash/1"]).await.unwrap()), ["ash/1=off"]);
}

#[tokio::test]
async fn nothing_is_sent_to_another_key_than_the_validator_s() {
    let mut network = Network::start().await;
    for index in 0..4 {
        network.genesis.validators[index].address = network.nodes[index + 4].validator.address.clone();
    }
    let error = network.client(ASH).submit(ID, vec![1]).await.unwrap_err().to_string();
    assert!(error.contains("another key answers there"), "{error}");
    assert!(network.nodes.iter().all(|node| node.script.taken.lock().is_empty()));
}
