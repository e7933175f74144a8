//! Crashes, lost disks and snapshots, in the simulator.

use std::time::Duration;

use bytes::Bytes;

use crate::calls::evaluation;
use crate::simulation::{FOUR, Fault, Plan, simulate};

const SHORT_MEMORY: Plan = Plan { keep_blocks: 16, ..FOUR };

#[test]
fn all_four_crash_before_saving_and_nothing_final_is_lost() {
    simulate(FOUR, async |network| {
        network.found(0..4).await;
        let home = network.home(0, 0, 0).await;
        for round in 1..=3 {
            network.evaluate(0, &home, 6).await;
            let last = home.sign(network.world.now(), &evaluation());
            let before = network.submit(0, &last).await.unwrap();
            for number in 0..4 {
                network.kill(number).await;
            }
            for number in 0..4 {
                network.start(number, "first", Fault::default()).await;
            }
            network.evaluate(1, &home, 1).await;
            assert_eq!(network.submit(2, &last).await.unwrap().finality.header, before.finality.header);
            network.until("every entry", || (0..4).all(|at| network.entries(at).0.len() == 8 * round)).await;
        }
        assert_eq!(network.world.caught().await.unwrap(), [0; 0]);
    });
}

#[test]
fn empty_disk_takes_a_snapshot_then_every_entry_and_votes_again() {
    simulate(SHORT_MEMORY, async |network| {
        network.found(0..4).await;
        let home = network.home(0, 0, 0).await;
        network.evaluate(0, &home, 40).await;
        network.kill(3).await;
        network.start(3, "empty", Fault::default()).await;
        network.until("its votes", || network.metric(3, "votes_withheld") == 0).await;
        assert_eq!(network.metric(3, "snapshots_total"), 1);

        network.kill(0).await;
        network.evaluate(3, &home, 2).await;
        network.until("every entry", || network.entries(3).0.len() == 42).await;
        network.wait(2).await;
        assert_eq!(network.entries(3), network.entries(1));
        assert_eq!(network.world.caught().await.unwrap(), [0; 0]);

        network.kill(3).await;
        network.start(3, "empty", Fault::default()).await;
        network.evaluate(3, &home, 1).await;
    });
}

#[test]
fn empty_disk_does_not_vote_in_a_view_that_it_may_have_voted_in() {
    simulate(FOUR, async |network| {
        network.found(0..4).await;
        let home = network.home(0, 0, 0).await;
        network.kill(2).await;
        network.kill(3).await;
        network.start(3, "empty", Fault::default()).await;
        let request = home.sign(network.world.now(), &evaluation());
        assert!(network.within(Duration::from_secs(20), network.node(0).submit(request.bytes())).await.is_none());
        assert_eq!(network.node(3).head().height(), network.node(0).head().height());

        network.start(2, "first", Fault::default()).await;
        network.settle(0, &request).await;
        network.until("its votes", || network.metric(3, "votes_withheld") == 0).await;
    });
}

#[test]
fn validator_that_was_away_for_longer_than_blocks_are_kept_returns_with_its_own_disk() {
    simulate(SHORT_MEMORY, async |network| {
        network.found(0..4).await;
        let home = network.home(0, 0, 0).await;
        network.evaluate(0, &home, 4).await;
        network.wait(2).await;
        network.kill(3).await;
        network.evaluate(0, &home, 30).await;
        network.start(3, "first", Fault::default()).await;
        network.level().await;
        network.kill(0).await;
        network.evaluate(3, &home, 2).await;
        network.until("every entry", || network.entries(3).0.len() == 36).await;
        assert!(network.entries(3).1);
    });
}

#[test]
fn newcomer_joins_after_the_first_blocks_are_pruned() {
    simulate(Plan { founders: 1, spares: 1, epoch_length: 1024, ..SHORT_MEMORY }, async |network| {
        network.found([0]).await;
        let home = network.home(0, 0, 0).await;
        network.evaluate(0, &home, 280).await;
        network.wait(2).await;
        network.evaluate(0, &home, 1).await;
        network.kill(0).await;
        network.start(0, "first", Fault::default()).await;
        network.found([1]).await;
        network.level().await;
        network.evaluate(1, &home, 1).await;
        assert_eq!((network.metric(1, "snapshots_total"), network.metric(1, "transactions_total")), (1, 1));
        network.until("every entry", || network.entries(1).0.len() == 282).await;
    });
}

/// Changes the last byte of a page of rows or of entries.
fn lie(message: Bytes) -> Bytes {
    let mut message = message.to_vec();
    if let Some(last) = message.get_mut(1000..).and_then(<[u8]>::last_mut) {
        *last ^= 1;
    }
    message.into()
}

#[test]
fn snapshot_and_entries_that_the_validators_did_not_agree_on_are_not_taken() {
    simulate(SHORT_MEMORY, async |network| {
        network.found_faulty(0, Fault { help: Some(lie), ..Fault::default() }).await;
        network.found(1..4).await;
        let home = network.home(1, 0, 0).await;
        network.evaluate(1, &home, 40).await;
        network.kill(3).await;
        network.world.link(&|from, to| (from.max(to) < 3 || from.min(to) == 0).then_some(0)).await.unwrap();
        network.start(3, "empty", Fault::default()).await;
        network.wait(10).await;
        assert_eq!((network.metric(3, "peers"), network.metric(3, "snapshots_total")), (1, 0));

        network.world.link(&|_, _| Some(0)).await.unwrap();
        network.level().await;
        network.until("every entry", || network.entries(3).0.len() == 40).await;
        assert_eq!(network.entries(3), network.entries(1));
    });
}
