//! Four real validators on loopback, under load from a light client, and killed with SIGKILL.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use futures_util::future::join_all;
use hearthgate_contracts::consortium::Call;
use hearthgate_contracts::consortium::decisions::Minimal;
use hearthgate_contracts::consortium::governance::{Motion, motion_id};
use hearthgate_uplink::Uplink;
use hearthgate_validator::devnet::{self, MEMBERS, Process};
use hearthgate_validator::folder::{self, Settings};
use hearthgate_validator::keys;

use crate::calls::{self, Caller};
use crate::commands::{PROGRAM, command};

pub(crate) fn now() -> Duration {
    UNIX_EPOCH.elapsed().unwrap()
}

/// `None` while the validator does not answer.
pub(crate) fn metric(dir: &Path, name: &str) -> Option<u64> {
    let mut stream = TcpStream::connect(Settings::read(dir).unwrap().metrics_listen?).ok()?;
    let mut text = String::new();
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").and_then(|()| stream.read_to_string(&mut text)).ok()?;
    calls::metric(&text, name)
}

pub(crate) async fn until(what: &str, holds: impl Fn() -> bool) {
    for _ in 0..1200 {
        if holds() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    panic!("never saw {what}");
}

#[tokio::test]
async fn killing_one_then_all_then_wiping_a_disk_makes_no_fork_and_loses_nothing_final() {
    let root = tempfile::tempdir().unwrap();
    let genesis = devnet::found(root.path(), jiff::Timestamp::UNIX_EPOCH + now(), 32).unwrap();
    let dirs: [PathBuf; 4] = MEMBERS.map(|member| root.path().join(member));
    let start = |number: usize| Some(Process::start(Path::new(PROGRAM), &dirs[number]).unwrap());
    let mut processes = [0, 1, 2, 3].map(start);

    let member = Caller::new(&genesis, keys::read(&dirs[0].join(folder::MEMBER_KEY)).unwrap());
    let (home, registration) = member.certify(&genesis, 0, now());
    let uplink = Uplink::new(&genesis, home.key.clone(), &[]).unwrap();
    for attempt in 0.. {
        match uplink.submit(registration.id(), registration.bytes().into()).await {
            Ok(_) => break,
            Err(error) => assert!(attempt < 300, "{error}"),
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }

    // The client takes an answer only with a certificate that holds under the genesis file's keys.
    let (proven, done) = (RefCell::new(BTreeSet::new()), Cell::new(false));
    let load = join_all((0..3).map(|_| async {
        while !done.get() {
            let request = home.sign(now(), &calls::evaluation());
            if uplink.submit(request.id(), request.bytes().into()).await.is_ok() {
                proven.borrow_mut().insert(request.id());
            }
            tokio::time::sleep(Duration::from_millis(30)).await;
        }
    }));
    let progress = async |what| {
        let wanted = proven.borrow().len() + 10;
        until(what, || proven.borrow().len() >= wanted).await;
    };
    let faults = async {
        progress("four validators at work").await;
        processes[0] = None;
        progress("three validators at work").await;
        processes[0] = start(0);
        processes[1] = None;
        progress("the restarted validator vote").await;
        processes[1] = start(1);

        processes.fill_with(|| None);
        processes = [0, 1, 2, 3].map(start);
        progress("the network resume").await;

        processes[2] = None;
        fs::remove_dir_all(dirs[2].join(folder::DATA)).unwrap();
        processes[2] = start(2);
        until("the wiped validator hold back", || metric(&dirs[2], "votes_withheld") == Some(1)).await;
        until("the wiped validator catch up", || metric(&dirs[2], "votes_withheld") == Some(0)).await;
        processes[3] = None;
        progress("the wiped validator vote").await;
        processes[3] = start(3);
        done.set(true);
    };
    tokio::join!(load, faults);

    let entries = |dir: &PathBuf| command(dir, &["entries", "--dir", "."]).ok();
    let hash = |line: &str| serde_json::from_str::<Minimal>(line).unwrap().hash.0;
    until("the same entries everywhere, with every proven one among them once", || {
        let Some(first) = entries(&dirs[0]) else { return false };
        let hashes: BTreeSet<_> = first.lines().map(hash).collect();
        assert_eq!(hashes.len(), first.lines().count());
        hashes.is_superset(&proven.borrow()) && dirs[1..].iter().all(|dir| entries(dir).as_ref() == Some(&first))
    })
    .await;
    for log in dirs.iter().map(|dir| fs::read_to_string(dir.join(devnet::LOG)).unwrap()) {
        // Consensus names a peer in a warning only when it blocks it, as it does for two votes in one view.
        let alarming = |line: &&str| line.contains(r#""WARN""#) && line.contains(r#""peer""#) || !line.starts_with('{');
        assert_eq!(log.lines().find(alarming), None);
    }
}

#[tokio::test]
async fn newcomer_is_let_in_by_a_motion_and_takes_a_founders_place() {
    let (root, other) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let genesis = devnet::found(root.path(), jiff::Timestamp::UNIX_EPOCH + now(), 16).unwrap();
    let start = |dir: PathBuf| Process::start(Path::new(PROGRAM), &dir).unwrap();
    let mut founders = Vec::from(MEMBERS.map(|member| start(root.path().join(member))));
    for founder in &founders {
        until("the first block", || metric(&founder.dir, "height") > Some(0)).await;
    }
    // Another devnet gives it a folder and free ports.
    let mut joining = devnet::found(other.path(), genesis.time, 16).unwrap().validators.remove(0);
    joining.peer_address = joining.peer_address.replace("127.0.0.1", "localhost");
    fs::write(other.path().join(MEMBERS[0]).join(folder::GENESIS), genesis.to_json()).unwrap();
    let newcomer = start(other.path().join(MEMBERS[0]));

    let members =
        [0, 1, 2].map(|at| Caller::new(&genesis, keys::read(&founders[at].dir.join(folder::MEMBER_KEY)).unwrap()));
    let uplink = Uplink::new(&genesis, members[0].key.clone(), &[]).unwrap().with_deadline(Duration::from_secs(30));
    let send = async |member: &Caller, call: &Call| {
        let signed = member.sign(now(), call);
        uplink.as_key(member.key.clone()).submit(signed.id(), signed.bytes().into()).await.unwrap();
        signed.id()
    };
    let next = [&genesis.validators[..3], &[joining]].concat();
    let motion = send(&members[0], &Call::Propose(Box::new(Motion::Validators(next.clone())))).await;
    let approval = Call::Approve(motion_id(&motion));
    send(&members[1], &approval).await;
    assert!(metric(&newcomer.dir, "height") <= Some(0));
    send(&members[2], &approval).await;
    until("the newcomer reach the handover", || metric(&newcomer.dir, "height") >= Some(15)).await;

    founders.truncate(2);
    send(&members[0], &Call::Nothing).await;
    assert_eq!(uplink.succession().validators(), next);
}
