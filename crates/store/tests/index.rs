//! The summaries and the tallies, against a plain reading of every entry.
#![cfg(test)]

use hearthgate_log::{AccountEvent, Body, Entry, Filter, Heading, LogKey};
use hearthgate_store::{Line, Scan, Store, StoreError};
use hearthgate_types::{EntityId, RecordIndex};
use jiff::Timestamp;
use tempfile::TempDir;

/// Past the first summary of summaries, and in the middle of a block.
const SIZE: u64 = 70_000;
const RARE: [u64; 6] = [0, 4095, 4096, 30_001, 65_535, SIZE - 1];

/// One sign-in a second, mostly by the same person.
fn log() -> (TempDir, Store, LogKey) {
    let (folder, key) = (tempfile::tempdir().unwrap(), LogKey::new("example.org/log", &[7; 32]).unwrap());
    let mut store = Store::create(&folder.path().join("db")).unwrap();
    let leaf = |name, second: u64| {
        let event = AccountEvent::new("signedIn", &EntityId::user(name), String::new());
        Entry::new(Body::Account(event), Timestamp::from_second(second as i64).unwrap(), [0; 16]).seal().unwrap()
    };
    let written = store.write(&key, |writer| {
        (0..SIZE)
            .try_for_each(|at| writer.append(&leaf(if RARE.contains(&at) { "rare" } else { "usual" }, at)).map(drop))
    });
    written.unwrap();
    (folder, store, key)
}

fn about(name: &str) -> Filter {
    Filter { about: vec![EntityId::user(name)], ..Filter::default() }
}

/// Takes one match at a time, with the least budget, as a reader who pages through the log would.
fn page_through(store: &Store, filter: &Filter, newest_first: bool) -> Vec<u64> {
    let (mut left, mut found) = (0..u64::MAX, Vec::new());
    while !left.is_empty() {
        let scan = Scan { filter: filter.clone(), first: left.start, newest_first };
        let visit = |index: RecordIndex, _: Line<'_>| {
            found.push(index.0);
            Ok::<_, StoreError>(false)
        };
        left = store.reader().scan_part(&scan, left.end, 1, visit).unwrap();
    }
    found.sort_unstable();
    found
}

fn sign_ins(store: &Store, since: i64) -> i64 {
    let mut total = 0;
    store.reader().tallies(Timestamp::from_second(since).unwrap(), |_, tally| total += tally.sign_ins).unwrap();
    total
}

#[test]
fn index_finds_and_counts_what_is_there_and_forgets_what_is_removed() {
    let (folder, mut store, key) = log();
    let time = |second| Timestamp::from_second(second).ok();
    for newest_first in [true, false] {
        assert_eq!(page_through(&store, &about("rare"), newest_first), RARE);
        let minute = Filter { since: time(8190), until: time(8195), ..Filter::default() };
        assert_eq!(page_through(&store, &minute, newest_first), Vec::from_iter(8190..8195));
    }
    assert_eq!([sign_ins(&store, 0), sign_ins(&store, 900)], [SIZE as i64, SIZE as i64 - 900]);

    let doomed = |_, bytes: &[u8]| about("rare").matches(&Heading::parse(bytes).unwrap());
    let removed = store.write(&key, |writer| {
        RARE.iter().try_for_each(|&at| writer.remove_bodies(&writer.reader().block(at)?, doomed))
    });
    removed.unwrap();
    assert_eq!(sign_ins(&store, 0), (SIZE as usize - RARE.len()) as i64);
    store.reader().check_summaries().unwrap();
    let database = rusqlite::Connection::open(folder.path().join("db")).unwrap();
    let longest = database.query_row("SELECT max(length(tags)), count(*) FROM summaries", [], |row| row.try_into());
    assert_eq!(longest, Ok((2, 18)), "only the usual person's tag is left");

    database.execute("UPDATE summaries SET tags = x'' WHERE level = 1 AND n = 3", []).unwrap();
    assert!(store.reader().check_summaries().unwrap_err().to_string().contains("entry 12288 is bad"));
}
