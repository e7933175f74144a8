//! Agreement holds while the network and some validators misbehave.

use std::sync::Arc;
use std::time::Duration;

use hearthgate_chain::{Header, Succession};
use hearthgate_consensus::{Application, Block};
use hearthgate_contracts::consortium::Call;
use hearthgate_contracts::consortium::governance::{Motion, motion_id};
use hearthgate_validator::block;
use parking_lot::Mutex;

use crate::calls::evaluation;
use crate::simulation::{FOUR, Fault, Plan, simulate, validator};

#[test]
fn seed_fixes_the_whole_run() {
    let run = |seed| {
        let (sent, received) = std::sync::mpsc::channel();
        simulate(Plan { seed, ..FOUR }, async move |network| {
            network.found(0..4).await;
            network.world.link(&|_, _| Some(5)).await.unwrap();
            network.evaluate(0, &network.home(0, 0, 0).await, 3).await;
            sent.send(network.chain.lock().clone()).unwrap();
        });
        received.recv().unwrap()
    };
    assert_eq!(run(7), run(7));
    assert_ne!(run(7), run(8));
}

#[test]
fn even_split_decides_nothing_until_it_heals() {
    simulate(FOUR, async |network| {
        network.found(0..4).await;
        let home = network.home(0, 0, 0).await;
        network.level().await;
        network.world.link(&|from, to| (from / 2 == to / 2).then_some(0)).await.unwrap();
        let sides = [0, 2].map(|at| (at, home.sign(network.world.now(), &evaluation())));
        let mut answers = sides.each_ref().map(|(at, request)| Box::pin(network.node(*at).submit(request.bytes())));
        for answer in &mut answers {
            assert!(network.within(Duration::from_secs(8), answer).await.is_none());
        }
        network.world.link(&|_, _| Some(0)).await.unwrap();
        for (at, request) in &sides {
            network.settle(*at, request).await;
        }
        network.level().await;
    });
}

#[test]
fn validator_that_is_cut_off_holds_nobody_up_and_catches_up_across_epochs() {
    simulate(FOUR, async |network| {
        network.found(0..4).await;
        let home = network.home(0, 0, 0).await;
        network.world.link(&|from, to| (from != 3 && to != 3).then_some(0)).await.unwrap();
        network.evaluate(1, &home, 36).await;
        assert!(network.node(3).head().height() < 4);
        network.world.link(&|_, _| Some(0)).await.unwrap();
        network.level().await;
        assert_eq!(network.metric(3, "snapshots_total"), 0);
        network.kill(0).await;
        network.evaluate(3, &home, 2).await;
    });
}

#[test]
fn every_request_is_evaluated_once_when_a_fifth_of_messages_are_lost() {
    for seed in 1..=3 {
        simulate(Plan { seed, ..FOUR }, async |network| {
            network.found(0..4).await;
            let home = network.home(0, 0, 0).await;
            network.level().await;
            network.world.link(&|_, _| Some(20)).await.unwrap();
            for at in 0..4 {
                network.evaluate(at, &home, 4).await;
            }
            network.until("16 entries everywhere", || (0..4).all(|at| network.entries(at).0.len() == 16)).await;
            assert!((1..4).all(|at| network.entries(at) == network.entries(0)));
            assert_eq!(network.world.caught().await.unwrap(), [0; 0]);
        });
    }
}

#[test]
fn leader_that_proposes_two_blocks_makes_no_fork_and_is_caught() {
    for (seed, audience) in [(1, &[0][..]), (2, &[0, 1]), (3, &[1, 2])] {
        simulate(Plan { seed, ..FOUR }, async move |network| {
            network.found(0..3).await;
            network.found_twins(3, audience).await;
            let home = network.home(0, 0, 0).await;
            for at in 0..3 {
                network.evaluate(at, &home, 6).await;
            }
            network.level().await;
            assert_eq!(network.world.caught().await.unwrap(), [3]);
        });
    }
}

type Spoiler = fn(&mut Header, &mut Vec<Vec<u8>>);

/// Ways to spoil a block that holds a transaction.
const SPOILERS: [Spoiler; 8] = [
    |header, _| header.state[0] ^= 1,
    |header, _| header.outcomes[0] ^= 1,
    |header, _| header.epoch += 1,
    |header, _| header.next = Some(vec![validator(3)]),
    |_, transactions| transactions[0][50] ^= 1,
    |_, transactions| transactions.push(transactions[0].clone()),
    |_, transactions| transactions.push(b"not a transaction".into()),
    |_, transactions| transactions.clear(),
];

fn spoil(block: &Block, spoiler: impl Fn(&mut Header, &mut Vec<Vec<u8>>)) -> Block {
    let (mut header, body) = block::open(&block.bytes).unwrap();
    let mut transactions: Vec<_> = block::transactions(body).unwrap().into_iter().map(Vec::from).collect();
    spoiler(&mut header, &mut transactions);
    let body = block::body(&transactions.iter().map(Vec::as_slice).collect::<Vec<_>>());
    block::seal(&Header { body: block::body_hash(&body), ..header }, &body)
}

#[test]
fn invalid_block_is_never_final() {
    simulate(FOUR, async |network| {
        let spoiled = Arc::new(Mutex::new(Vec::new()));
        let noted = spoiled.clone();
        let propose = move |block: Block| {
            if block::open(&block.bytes).unwrap().1 == block::body(&[]) {
                return block;
            }
            let mut noted = noted.lock();
            let block = spoil(&block, SPOILERS[noted.len() % SPOILERS.len()]);
            noted.push(block.place.digest);
            block
        };
        network.found(0..3).await;
        network.found_faulty(3, Fault { propose: Some(Arc::new(propose)), ..Fault::default() }).await;
        let home = network.home(0, 0, 0).await;
        while spoiled.lock().len() < SPOILERS.len() {
            network.evaluate(0, &home, 1).await;
        }
        network.level().await;
        assert!(network.chain.lock().values().all(|digest| !spoiled.lock().contains(digest)));
        assert!(network.metric(0, "refused_blocks_total") >= SPOILERS.len() as u64);
    });
}

#[test]
fn block_needs_a_time_after_its_parents_and_near_the_voters_clock() {
    simulate(FOUR, async |network| {
        network.found(0..1).await;
        let voter = network.node(0);
        let empty = voter.propose(Application::head(voter).digest).await.unwrap();
        let founded_ms = network.genesis.time.as_millisecond();
        let holds = |after_ms: i64| voter.verify(&spoil(&empty, |header, _| header.time_ms = founded_ms + after_ms));
        assert_eq!([-1, 0, 1].map(holds), [false, false, true]);
        network.wait(20).await;
        assert_eq!([14_000, 16_000, 21_000, 23_000].map(holds), [false, true, true, false]);
    });
}

#[test]
fn leader_with_a_fast_clock_cannot_move_the_ledgers_time() {
    simulate(FOUR, async |network| {
        network.found(0..3).await;
        network.found_faulty(3, Fault { clock_ahead: Duration::from_secs(30), ..Fault::default() }).await;
        let home = network.home(0, 0, 0).await;
        for _ in 0..8 {
            network.evaluate(0, &home, 1).await;
            assert!(network.node(0).head().finality.header.time_ms <= network.world.now().as_millis() as i64);
        }
        assert!(network.metric(0, "refused_blocks_total") > 0);
    });
}

#[test]
fn quorum_of_members_changes_the_validators_and_a_light_client_follows() {
    simulate(Plan { spares: 2, keep_blocks: 16, ..FOUR }, async |network| {
        network.found(0..6).await;
        let (home, next) = (network.home(0, 0, 0).await, (2..6).map(validator).collect::<Vec<_>>());
        let sign = |member: usize, call| network.members[member].sign(network.world.now(), &call);
        let motion = sign(0, Call::Propose(Box::new(Motion::Validators(next.clone()))));
        let approval = || Call::Approve(motion_id(&motion.id()));
        network.settle(0, &motion).await.done().unwrap();
        network.settle(0, &sign(1, approval())).await.done().unwrap();
        network.evaluate(0, &home, 16).await;
        assert_eq!(network.node(0).head().succession.validators(), network.genesis.validators);

        network.settle(0, &sign(2, approval())).await.done().unwrap();
        network.until("the new set", || network.node(5).head().succession.validators() == next).await;
        network.kill(0).await;
        network.kill(1).await;
        network.evaluate(5, &home, 2).await;

        network.kill(5).await;
        network.start(5, "empty", Fault::default()).await;
        network.level().await;
        assert_eq!(network.metric(5, "snapshots_total"), 1);

        let (head, mut client) = (network.node(5).head(), Succession::new(&network.genesis));
        assert!(client.check(&head.finality).is_err());
        client.follow(&head.succession.handovers()[0]).unwrap();
        client.check(&head.finality).unwrap();
    });
}

#[test]
fn sixteen_validators_go_on_without_five_and_stop_without_six() {
    simulate(Plan { founders: 16, epoch_length: 8, ..FOUR }, async |network| {
        network.found(0..16).await;
        let home = network.home(0, 0, 0).await;
        network.evaluate(15, &home, 2).await;
        for number in 11..16 {
            network.kill(number).await;
        }
        network.evaluate(1, &home, 6).await;
        network.level().await;
        network.kill(10).await;
        let request = home.sign(network.world.now(), &evaluation());
        assert!(network.within(Duration::from_secs(5), network.node(0).submit(request.bytes())).await.is_none());
    });
}
