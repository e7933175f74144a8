//! Tokens, and changes that take hold without a restart.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use serde_json::json;

use crate::support::{EVALUATION, EVALUATIONS, Home, READ_ONLY, has, request, with};

#[test]
fn token_is_good_only_for_its_scopes() {
    let home = Home::with_rules(READ_ONLY);
    let (server, asked) = (home.serve(), request("kid", "read", "lamp"));
    let [auditor, monitor] =
        ["audit", "metrics"].map(|scope| server.with(&home.token(&format!("--scope {scope} {scope}"))));
    for path in ["evaluation", "evaluations", "search/subject", "search/resource", "search/action"] {
        let path = format!("/access/v1/{path}");
        server.post(&path, &asked).ok();
        auditor.post(&path, &asked).refused(403, "lacks the scope decide");
        monitor.post(&path, &asked).refused(403, "lacks the scope decide");
        server.with("hg_made-up").post(&path, &asked).refused(401, "unknown");
        let reply = server.without_token().post(&path, &asked);
        has(reply.headers["www-authenticate"].to_str().unwrap(), "Bearer");
        reply.refused(401, "Authorization: Bearer");
    }
    server.get("/metrics").refused(403, "lacks the scope metrics");
    for path in ["/metrics", "/log/checkpoint", "/log/consistency?from=1&to=2"] {
        server.without_token().get(path).refused(401, "token");
    }
    let metrics = monitor.get("/metrics").ok();
    has(&metrics, "hearthgate_decisions_total{outcome=\"allow\"} 2\n");
    assert!(!metrics.contains("kid") && !metrics.contains("lamp"));
    assert_eq!(home.entries().iter().filter(|entry| entry["kind"] != "change").count(), 5);
}

#[test]
fn secret_is_stored_nowhere_and_its_hash_opens_nothing() {
    let home = Home::with_rules(READ_ONLY);
    let (token, asked) = (home.token("--scope decide app"), request("kid", "read", "lamp"));
    let mut server = home.serve_with(&token);
    assert!(server.allows(&asked));
    let shown = home.run("token show app");
    let hash = serde_json::from_str::<serde_json::Value>(&shown).unwrap()["hash"].as_str().unwrap().to_owned();
    server.with(&hash).post(EVALUATION, &asked).refused(401, "unknown");
    assert!(home.files_holding(&token[3..]).is_empty() && !home.files_holding(&hash).is_empty());
    server.stop();
    for text in [shown, home.run("token list"), home.run("log export"), home.read("serve.log")] {
        assert!(!text.contains(&token[3..]));
    }
}

#[test]
fn tied_token_asks_only_as_its_subject_and_is_not_believed_about_it() {
    let home =
        Home::with_rules("permit (principal, action, resource) when { principal has adult || resource has toy };");
    let server = home.serve();
    let kid = server.with(&home.token("--scope decide --subject kid phone"));
    let (own, other) = (request("kid", "unlock", "door"), request("owner", "unlock", "door"));
    for path in ["subject.properties.adult", "resource.properties.toy"] {
        let claim = with(own.clone(), path, json!(true));
        assert_eq!((server.allows(&claim), kid.allows(&claim)), (true, false));
    }
    let recorded = home.entries().len();
    for (path, body) in [
        (EVALUATION, other.clone()),
        (EVALUATION, with(own.clone(), "subject.type", json!("Robot"))),
        (EVALUATIONS, json!({ "evaluations": [own, other] })),
        ("/access/v1/search/subject", own),
        ("/access/v1/search/resource", other.clone()),
        ("/access/v1/search/action", other),
    ] {
        kid.post(path, body).refused(403, r#"only as User::"kid""#);
    }
    assert_eq!(home.entries().len(), recorded);
    has(&home.fail("token create --scope audit --subject kid spy"), "cannot audit");
}

#[test]
fn every_kind_of_change_holds_for_the_next_request() {
    let home = Home::starter();
    let server = home.serve();
    let charge = with(request("kid", "setPower", "car"), "context.powerW", json!(7000));
    for (command, allowed) in [
        ("device add car --kind charger --rated-w 11000", false),
        ("user set kid --role resident", true),
        ("user set kid --suspended", false),
        ("user set kid --suspended=false", true),
        ("device set car --rated-w 3700", false),
        ("device set car --rated-w 7400", true),
        ("resource set signal gridSignal dim --until 2h", false),
        ("resource remove gridSignal", true),
        ("device remove car", false),
        ("device add car --kind charger --rated-w 11000", true),
    ] {
        home.run(command);
        assert_eq!(server.allows(&charge), allowed, "{command}");
    }
    let phone = server.with(&home.token("--scope decide --subject kid phone"));
    assert!(phone.allows(&charge));
    home.run("user remove kid");
    assert!(!server.allows(&charge));
    home.run("user add kid --role owner");
    phone.post(EVALUATION, &charge).refused(401, "revoked");
    home.run("token revoke app");
    server.post(EVALUATION, &charge).refused(401, "revoked");
}

#[test]
fn under_load_each_decision_follows_the_last_change_before_it_in_the_log() {
    let home = Home::with_rules(READ_ONLY);
    let (server, asked) = (home.serve(), request("kid", "read", "lamp"));
    let (crowd, done) = (Mutex::new(server.client.clone()), AtomicBool::new(false));
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                while !done.load(Ordering::Relaxed) {
                    let client = crowd.lock().unwrap().clone();
                    assert!(matches!(client.post(EVALUATION, &asked).status, 200 | 401));
                }
            });
        }
        let changes = scope.spawn(|| {
            for allowed in [false, true].repeat(5) {
                let passing = server.with(&home.token("--scope decide passing"));
                *crowd.lock().unwrap() = passing.clone();
                home.apply(if allowed { READ_ONLY } else { "" });
                assert_eq!(passing.allows(&asked), allowed);
                home.run("token revoke passing");
                passing.post(EVALUATION, &asked).refused(401, "revoked");
            }
        });
        let result = changes.join();
        done.store(true, Ordering::Relaxed);
        result.unwrap();
    });

    let (mut state, mut allowed, mut revoked) = (json!(0), true, false);
    for entry in home.entries() {
        match entry["what"].as_str() {
            Some(what) if what.starts_with("apply") => allowed = !what.ends_with("with 0 policies"),
            Some(what) => revoked = what.starts_with("revoke"),
            None => {
                assert_eq!((&entry["state"], &entry["decision"], revoked), (&state, &json!(allowed), false));
                continue;
            }
        }
        state = entry["index"].clone();
    }
}

#[test]
fn changes_made_at_once_all_count() {
    let home = Home::with_rules(READ_ONLY);
    thread::scope(|scope| {
        for number in 0..8 {
            let home = &home;
            scope.spawn(move || home.run(&format!("user add user{number}")));
        }
    });
    assert_eq!(home.run("user list").lines().count(), 1 + 8);
    has(&home.run("log verify"), "whole: 10 entries");
}
