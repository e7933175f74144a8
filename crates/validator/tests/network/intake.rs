//! What a validator takes in, and what it answers.

use std::time::Duration;

use futures_util::future::join_all;
use hearthgate_contracts::consortium::{Call, Envelope};
use hearthgate_validator::Rejection;

use crate::calls::{Caller, evaluation};
use crate::simulation::{FOUR, Plan, simulate};

#[test]
fn transaction_sent_everywhere_and_again_runs_once_and_is_checked_once_at_each_validator() {
    simulate(FOUR, async |network| {
        network.found(0..4).await;
        let home = network.home(0, 0, 0).await;
        network.level().await;
        let request = home.sign(network.world.now(), &evaluation());
        let first = join_all((0..4).map(|at| network.submit(at, &request))).await;
        let unsaved = network.submit(1, &request).await;
        network.wait(3).await;
        let saved = network.submit(2, &request).await.unwrap();
        for settled in first.into_iter().chain([unsaved]).map(Result::unwrap) {
            assert_eq!((&settled.finality.header, &settled.outcome), (&saved.finality.header, &saved.outcome));
        }
        for at in 0..4 {
            assert_eq!((network.entries(at).0.len(), network.metric(at, "signatures_total")), (1, 2));
        }
    });
}

#[test]
fn inadmissible_transaction_is_refused_with_its_cause() {
    simulate(FOUR, async |network| {
        network.found(0..4).await;
        let (member, now) = (&network.members[0], network.world.now());
        let stamp = now.as_micros() as i64;
        network.settle(0, &member.sign(now, &Call::Nothing)).await;
        let signed =
            |ledger, stamp| Envelope::sign(&member.key, &ledger, stamp, &Call::Leave).unwrap().bytes().to_vec();
        let stranger = Caller::new(&network.genesis, [9; 32].into()).sign(now, &Call::Nothing);
        for (transaction, cause) in [
            (b"hello".to_vec(), "malformed"),
            (signed([0; 32], stamp + 1), "not signed for this consortium"),
            (stranger.bytes().to_vec(), "not registered"),
            (signed(network.genesis.id(), stamp + 90_000_000), "clock"),
            (signed(network.genesis.id(), stamp), "has run already"),
        ] {
            let rejection = network.node(0).submit(&transaction).await.unwrap_err();
            assert!(matches!(&rejection, Rejection::Inadmissible(text) if text.contains(cause)), "{rejection}");
        }
    });
}

#[test]
fn forged_signature_in_a_batch_refuses_only_its_own_transaction() {
    simulate(FOUR, async |network| {
        network.found(0..4).await;
        let sign = |_| network.members[0].sign(network.world.now(), &Call::Nothing).bytes().to_vec();
        let mut transactions: Vec<_> = (0..20).map(sign).collect();
        transactions[7][80] ^= 1;
        let answers = join_all(transactions.iter().map(|bytes| network.node(0).submit(bytes))).await;
        assert_eq!((0..20).filter(|at| answers[*at].is_err()).collect::<Vec<_>>(), [7]);
    });
}

#[test]
fn flood_fills_only_its_own_share_and_leaves_when_it_is_stale() {
    simulate(FOUR, async |network| {
        network.found(0..4).await;
        let homes = join_all((0..8).map(|number| network.home(0, 0, number))).await;
        for number in 1..4 {
            network.kill(number).await;
        }
        let (node, now) = (network.node(0), network.world.now());
        let refusal = async |transaction: Envelope| {
            let answer = network.within(Duration::from_millis(20), node.submit(transaction.bytes())).await;
            answer.map(|answer| answer.unwrap_err().to_string())
        };
        let oldest = node.submit(network.members[1].sign(now, &Call::Nothing).bytes());
        for _ in 1..64 {
            assert_eq!(refusal(network.members[1].sign(now, &Call::Nothing)).await, None);
        }
        assert!(refusal(network.members[1].sign(now, &Call::Nothing)).await.unwrap().contains("this signer"));

        let large = Call::Approve("x".repeat(250 << 10).into());
        for home in &homes {
            assert_eq!([refusal(home.sign(now, &large)).await, refusal(home.sign(now, &large)).await], [None, None]);
            assert!(refusal(home.sign(now, &large)).await.unwrap().contains("this signer"));
        }
        assert!(refusal(network.members[0].sign(now, &large)).await.unwrap().contains("this member"));
        assert_eq!(refusal(network.members[2].sign(now, &large)).await, None);

        assert!(matches!(oldest.await, Err(Rejection::Inadmissible(_))));
        network.until("an empty mempool", || network.metric(0, "mempool") == 0).await;
        assert_eq!(refusal(homes[0].sign(network.world.now(), &large)).await, None);
    });
}

#[test]
fn large_transactions_that_do_not_fit_leave_the_rest_of_a_block_to_small_ones() {
    simulate(FOUR, async |network| {
        network.found(0..4).await;
        let home = network.home(0, 0, 0).await;
        let (large, now) = (Call::Approve("x".repeat(250 << 10).into()), network.world.now());
        let mut transactions: Vec<_> = network.members.iter().map(|member| member.sign(now, &large)).collect();
        transactions.push(home.sign(now + Duration::from_millis(1), &Call::Nothing));
        let last = transactions[..4].iter().map(Envelope::id).max().unwrap();
        // Every validator holds them all before any can lead.
        network.world.link(&|_, _| None).await.unwrap();
        network.wait(3).await;
        for at in 0..4 {
            transactions.iter().for_each(|transaction| drop(network.node(at).submit(transaction.bytes())));
        }
        network.wait(1).await;
        network.world.link(&|_, _| Some(0)).await.unwrap();
        let height = async |transaction| network.submit(0, transaction).await.unwrap().finality.header.height;
        let deferred = transactions.iter().find(|transaction| transaction.id() == last).unwrap();
        assert!(height(&transactions[4]).await < height(deferred).await);
    });
}

#[test]
fn pruning_forgets_outcomes_and_keeps_entries() {
    simulate(Plan { founders: 1, keep_blocks: 16, ..FOUR }, async |network| {
        network.found(0..1).await;
        let home = network.home(0, 0, 0).await;
        let first = home.sign(network.world.now(), &evaluation());
        network.settle(0, &first).await;
        network.evaluate(0, &home, 20).await;
        network.wait(3).await;
        assert_eq!(network.submit(0, &first).await.unwrap_err(), Rejection::Forgotten);
        assert_eq!(network.entries(0).0.len(), 21);
    });
}
