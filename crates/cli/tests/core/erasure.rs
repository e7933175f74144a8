//! Erasing one person.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use serde_json::json;

use crate::support::{EVALUATION, Home, READ_ONLY, has, request, with};

const NAME: &str = "zuleika-quill";

#[track_caller]
fn assert_no_trace(home: &Home, name: &str) {
    assert_eq!(home.files_holding(name), [] as [std::path::PathBuf; 0], "{name}");
    // Compressed blocks hide text from a search of the files.
    assert!(!home.run("log export").contains(name), "{name}");
}

#[test]
fn erasure_leaves_no_trace_and_every_other_proof_valid() {
    let home = Home::starter();
    home.run(&format!("user add {NAME} --role guest --until 2h --attr name=Zuleika"));
    home.run(&format!("user set {NAME} --role resident"));
    let token = home.token(&format!("--scope decide --subject {NAME} {NAME}-phone"));
    let server = home.serve();
    let person = |n: usize| if n.is_multiple_of(3) { NAME } else { "kid" };
    let records = server.records((0..300).map(|n| request(person(n), "switchOn", "lamp")));
    server.with(&token).post("/access/v1/search/action", request(NAME, "", "door")).ok();
    let (before, key) = (home.entries(), home.run("log key"));
    home.write("checkpoint", home.run("log checkpoint"));
    home.write("theirs", home.run(&format!("log receipt {}", records[0])));
    assert!(!home.files_holding(NAME).is_empty());

    has(&home.run(&format!("user erase {NAME}")), "105 records");
    assert_no_trace(&home, NAME);
    assert_no_trace(&home, "Zuleika");
    server.with(&token).post(EVALUATION, request(NAME, "read", "lamp")).refused(401, "unknown");
    for (old, new) in before.iter().zip(home.entries()) {
        assert!(if old.to_string().contains(NAME) { new["kind"] == "removed" } else { new == *old }, "{old}");
    }
    has(&home.run("log verify --since checkpoint"), "105 of them with the body removed");
    has(&home.fail(&format!("log receipt {}", records[0])), "removed its body");
    home.write("first", server.get(&format!("/log/receipt/{}", records[1])).ok());
    home.write("last", server.get(&format!("/log/receipt/{}", records[299])).ok());
    for receipt in ["theirs", "first", "last"] {
        has(&home.run(&format!("verify --key {} {receipt}", key.trim())), "valid");
    }
    has(&home.run(&format!("explain {}", records[1])), "decided by: child-lights");
    assert!(server.allows(&request("kid", "switchOn", "lamp")));
    has(&home.fail(&format!("user erase {NAME}")), "hold nothing about");
}

/// SQLite moves rows about as pages fill and empty, and can leave copies behind.
#[test]
fn erasure_leaves_no_trace_in_a_database_that_has_churned() {
    let home = Home::with_rules(READ_ONLY);
    let name = |n: usize| format!("person-{:03}-quill", n * 37 % 400);
    for round in 0..3 {
        let entity =
            |n| json!({ "uid": { "type": "User", "id": name(n) }, "attrs": { "n": "x".repeat(n * round % 90) } });
        home.write("entities.json", json!((0..400).map(entity).collect::<Vec<_>>()).to_string());
        home.run("entity import entities.json");
    }
    let server = home.serve();
    for n in 0..400 {
        server.record(&request(&name(n), "read", "lamp"));
    }
    for n in (0..400).step_by(9) {
        home.run(&format!("user erase {}", name(n)));
        assert_no_trace(&home, &name(n));
    }
    has(&home.run("log verify"), "whole");
}

#[test]
fn erasure_under_load_refuses_nobody_and_the_log_verifies_throughout() {
    let home = Home::with_rules(READ_ONLY);
    let (server, done) = (home.serve(), AtomicBool::new(false));
    for _ in 0..3 {
        server.records(vec![request(NAME, "read", "lamp"); 1000]);
    }
    thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                assert!(server.allows(&request("kid", "read", "lamp")));
            }
        });
        let erasing = scope.spawn(|| home.run(&format!("user erase {NAME}")));
        let checking = scope.spawn(|| (0..3).for_each(|_| has(&home.run("log verify"), "whole")));
        let (erased, checked) = (erasing.join(), checking.join());
        done.store(true, Ordering::Relaxed);
        checked.unwrap();
        has(&erased.unwrap(), "3000 records");
    });
    assert_no_trace(&home, NAME);
    has(&home.run("log verify"), "3000 of them with the body removed");
}

#[test]
fn erasure_spares_those_who_only_share_the_name() {
    let home = Home::with_rules(READ_ONLY);
    let namesakes =
        [request("anna", "read", "ann"), with(request("ann", "read", "lamp"), "subject.type", json!("Robot"))];
    let server = home.serve();
    let kept = server.records(namesakes);
    server.record(&request("ann", "read", "lamp"));
    has(&home.run("user erase ann"), "1 records");
    let entries = home.entries();
    assert!(kept.iter().all(|&index| entries[index as usize]["kind"] == "decision"));
}
