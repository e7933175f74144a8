//! What someone with the database but not the log's key can do, `log verify` finds.

use hearthgate_gateway::Clock;
use hearthgate_log::leaf_hash;
use jiff::SignedDuration;
use rusqlite::params;

use crate::support::{Home, READ_ONLY, has, request};

/// The entries of one row, each with its leaf hash.
type Rows = Vec<(String, [u8; 32])>;

/// One entry in a full block, and one in the block of a single commit.
const PLACES: [u64; 2] = [300, 520];

/// Entries 3 to 539 are refusals.
fn filled() -> Home {
    let home = Home::with_rules(READ_ONLY);
    let mut server = home.serve();
    for range in [3..515, 515..530, 530..540] {
        server.records(range.map(|n| request(&format!("user{n}"), "unlock", "door")));
    }
    server.stop();
    has(&home.run("log verify"), "whole: 540 entries");
    let count = "SELECT count FROM blocks WHERE first <= ? ORDER BY first DESC";
    assert_eq!(PLACES.map(|index| home.database().query_row(count, [index], |row| row.get(0))), [Ok(256), Ok(15)]);
    home
}

/// A copy of the home in which `edit` has had the block of an entry, and the entry's place in it.
fn doctored(home: &Home, index: u64, edit: impl FnOnce(&mut Rows, usize)) -> Home {
    let copy = home.copy();
    let database = copy.database();
    let query = "SELECT first, packed, bodies, leaves FROM blocks WHERE first <= ? ORDER BY first DESC";
    let (first, packed, bodies, leaves): (u64, bool, Vec<u8>, Vec<u8>) =
        database.query_row(query, [index], |row| row.try_into()).unwrap();
    let bodies = String::from_utf8(if packed { zstd::decode_all(&*bodies).unwrap() } else { bodies }).unwrap();
    let mut rows: Rows = bodies.lines().map(String::from).zip(leaves.as_chunks().0.iter().copied()).collect();
    edit(&mut rows, (index - first) as usize);
    let bodies: Vec<u8> = rows.iter().flat_map(|(line, _)| format!("{line}\n").into_bytes()).collect();
    let bodies = if packed { zstd::bulk::compress(&bodies, 1).unwrap() } else { bodies };
    let leaves: Vec<u8> = rows.iter().flat_map(|(_, leaf)| *leaf).collect();
    let update = "UPDATE blocks SET (bodies, leaves, count) = (?, ?, ?) WHERE first = ?";
    database.execute(update, params![bodies, leaves, rows.len(), first]).unwrap();
    copy
}

fn edited(home: &Home, statement: &str) -> Home {
    let copy = home.copy();
    assert!(copy.database().execute(statement, []).unwrap() > 0, "{statement}");
    copy
}

fn allow(line: &mut String) {
    *line = line.replace(r#""decision":false"#, r#""decision":true"#);
}

#[test]
fn changed_dropped_or_reordered_entry_is_named() {
    let home = filled();
    let edits: [fn(&mut Rows, usize); 4] = [
        |rows, at| allow(&mut rows[at].0),
        |rows, at| (at + 1..rows.len()).for_each(|next| rows[next - 1].0 = rows[next].0.clone()),
        |rows, at| (rows[at].0, rows[at + 2].0) = (rows[at + 2].0.clone(), rows[at].0.clone()),
        |rows, at| rows[at].0.clear(),
    ];
    for index in PLACES {
        has(&doctored(&home, index, |_, _| {}).run("log verify"), "whole");
        for edit in edits {
            let copy = doctored(&home, index, edit);
            has(&copy.fail("log verify"), &format!("entry {index} is bad"));
            has(&copy.fail(&format!("log receipt {index}")), &format!("entry {index} is bad"));
        }
    }
}

/// A lone entry is stored as it is, not compressed.
#[test]
fn entry_changed_in_the_files_bytes_is_named() {
    let home = Home::with_rules(READ_ONLY);
    let mut server = home.serve();
    let [_, index, _] = ["before", "kid-one", "after"].map(|user| server.record(&request(user, "unlock", "door")));
    server.stop();
    let mut bytes = std::fs::read(home.path("home/hearthgate.db")).unwrap();
    let at = memchr::memmem::find(&bytes, b"kid-one").unwrap();
    bytes[at..at + 7].copy_from_slice(b"kid-two");
    home.write("home/hearthgate.db", bytes);
    has(&home.fail("log verify"), &format!("entry {index} is bad"));
}

/// No hash is left that could single the entry out, so the error gives a range that holds it.
#[test]
fn entry_forged_along_with_its_hash_is_placed_within_its_block() {
    let home = filled();
    let edits: [fn(&mut Rows, usize); 4] = [
        |rows, at| {
            allow(&mut rows[at].0);
            rows[at].1 = leaf_hash(rows[at].0.as_bytes()).0;
        },
        |rows, at| drop(rows.remove(at)),
        |rows, at| rows.swap(at, at + 1),
        |rows, at| rows.insert(at, rows[at].clone()),
    ];
    for (index, first) in PLACES.into_iter().zip([256, 515]) {
        for edit in edits {
            has(&doctored(&home, index, edit).fail("log verify"), &format!("entry {first} is bad: it or one up to"));
        }
    }
}

#[test]
fn missing_damaged_or_hidden_block_is_named() {
    let home = filled();
    for (statement, error) in [
        ("DELETE FROM blocks WHERE first = 256", "entry 256 is bad: it is missing"),
        ("DELETE FROM blocks WHERE first = 515", "entry 515 is bad: it is missing"),
        ("DELETE FROM blocks WHERE first = 530", "entry 530 is bad: it is missing"),
        ("UPDATE blocks SET bodies = substr(bodies, 1, 999) WHERE first = 256", "entry 256 is bad"),
        ("UPDATE blocks SET tags = x'' WHERE first = 256", "entry 256 is bad: it is hidden from searches"),
        ("UPDATE blocks SET latest = 0 WHERE first = 515", "entry 515 is bad: it is hidden from searches"),
        ("UPDATE subtrees SET hash = zeroblob(32) WHERE level = 8 AND n = 1", "entry 256 is bad"),
        ("UPDATE head SET size = 530", "damaged"),
        ("UPDATE head SET checkpoint = replace(checkpoint, '540' || char(10), '530' || char(10))", "not signed"),
    ] {
        has(&edited(&home, statement).fail("log verify"), error);
    }
}

#[test]
fn removal_that_no_erasure_accounts_for_is_named() {
    let home = filled();
    home.run("user erase user7");
    assert_eq!(home.entries()[540]["kind"], "erasure");
    for index in PLACES {
        // A real erasure, a later decision, an earlier change and nothing.
        for remover in ["540", "539", "0", "9999"] {
            let copy = doctored(&home, index, |rows, at| rows[at].0 = remover.into());
            has(&copy.fail("log verify"), &format!("entry {index} is bad: its body is gone"));
        }
    }
}

#[test]
fn change_cannot_be_passed_off_as_expired() {
    let home = filled();
    let later = Clock::simulated(Clock::system().now() + SignedDuration::from_hours(24 * 800));
    assert_eq!(hearthgate_gateway::Home::open(&home.path("home"), later).unwrap().expire(None).unwrap(), 537);
    has(&home.run("log verify"), "537 of them with the body removed");
    let copy = doctored(&home, 1, |rows, at| rows[at].0 = "540".into());
    has(&copy.fail("log verify"), "it expired 537 bodies before entry 540, and 538 are gone");
}

#[test]
fn truncated_or_forked_log_fails_against_an_earlier_checkpoint() {
    let home = Home::with_rules(READ_ONLY);
    let token = home.token("--scope decide app");
    let backup = home.copy();
    let fill =
        |home: &Home, action: &str, count| home.serve_with(&token).records(vec![request("kid", action, "door"); count]);
    fill(&home, "unlock", 10);
    let proofs = [("checkpoint", home.run("log checkpoint")), ("receipt", home.run("log receipt 5"))];
    for (name, text) in &proofs {
        home.write(name, text);
        backup.write(name, text);
        has(&backup.fail(&format!("log verify --since {name}")), "it has 3 entries, and the earlier checkpoint has 13");
    }
    fill(&home, "read", 300);
    fill(&backup, "read", 300);
    has(&backup.run("log verify"), "whole");
    for (name, _) in proofs {
        has(&home.run(&format!("log verify --since {name}")), "goes on from the earlier checkpoint of 13");
        has(&backup.fail(&format!("log verify --since {name}")), "first 13 entries are not those");
    }
}

#[test]
fn registry_or_policy_edited_outside_the_log_is_found() {
    let home = Home::starter();
    home.token("--scope decide old");
    home.run("token revoke old");
    for statement in [
        "UPDATE state SET value = CAST(replace(CAST(value AS TEXT), 'child', 'owner') AS BLOB) WHERE key = 'entity/User/kid'",
        "UPDATE state SET value = CAST(replace(CAST(value AS TEXT), 'forbid', 'permit') AS BLOB) WHERE key = 'rules/text/1'",
        "INSERT INTO state SELECT 'entity/User/thief', since, value FROM state WHERE key = 'entity/User/owner'",
        "DELETE FROM state WHERE key = 'token/old' AND value IS NULL",
        "UPDATE head SET state = state - 1",
    ] {
        has(&edited(&home, statement).fail("log verify"), "changed outside the log");
    }
}

#[test]
fn key_never_signs_over_a_doctored_log() {
    let copy = doctored(&filled(), 520, |rows, at| rows.swap(at, at + 1));
    for command in ["serve --listen 127.0.0.1:0", "user add thief"] {
        has(&copy.fail(command), "do not match its checkpoint");
    }
}

#[test]
fn erasure_does_not_cover_up_a_changed_entry() {
    let copy = doctored(&filled(), 300, |rows, at| allow(&mut rows[at].0));
    has(&copy.fail("user erase user300"), "entry 300 is bad");
    has(&copy.fail("log verify"), "entry 300 is bad");
}
