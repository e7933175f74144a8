//! No answer without its record: not in a crash, at shutdown or on a failing disk.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc;
use std::thread;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

use crate::support::{Client, EVALUATION, EVALUATIONS, Home, PROGRAM, READ_ONLY, Server, has, items, lines, request};

/// What clients were told, by record: the subject, which no two requests share, and the decision.
#[derive(Default)]
struct Answers(BTreeMap<u64, (String, bool)>);

impl Answers {
    fn add(&mut self, request: &Value, answer: &Value) {
        let told = (request["subject"]["id"].as_str().unwrap().into(), answer["decision"].as_bool().unwrap());
        let index = answer["context"]["record"].as_u64().unwrap();
        assert_eq!(self.0.insert(index, told), None, "record {index} was given out twice");
    }

    /// Asks once, and gives whether there was an answer. The only other outcome is a 503.
    fn ask(&mut self, client: &Client) -> bool {
        let request = fresh();
        let reply = client.post(EVALUATION, &request);
        let answered = reply.status == 200;
        if answered {
            self.add(&request, &reply.json())
        } else {
            reply.refused(503, "allows nothing")
        }
        answered
    }

    /// Keeps eight clients busy, some with batches, and calls `end` after `count` replies.
    fn under_load(&mut self, server: &mut Server, count: usize, end: impl FnOnce(&mut Server)) {
        let (sender, replies) = mpsc::channel();
        for size in [1, 1, 1, 1, 1, 2, 5, 30] {
            let (client, sender) = (server.client.clone(), sender.clone());
            thread::spawn(move || {
                loop {
                    let requests = Value::from_iter((0..size).map(|_| fresh()));
                    let Ok(reply) = client.try_post(EVALUATIONS, json!({ "evaluations": requests })) else { break };
                    sender.send((requests, reply)).unwrap();
                }
            });
        }
        drop(sender);
        let mut all: Vec<_> = replies.iter().take(count).collect();
        assert_eq!(all.len(), count);
        end(server);
        all.extend(replies);
        for (requests, reply) in all {
            items(&requests).zip(items(&reply.json()["evaluations"])).for_each(|(asked, told)| self.add(asked, told));
        }
    }

    #[track_caller]
    fn are_in(&self, home: &Home) {
        let entries = home.entries();
        for (index, (subject, decision)) in &self.0 {
            let entry = &entries[*index as usize];
            assert_eq!((&entry["request"]["subject"]["id"], &entry["decision"]), (&json!(subject), &json!(decision)));
        }
        has(&home.run("log verify"), "The log is whole");
    }
}

fn fresh() -> Value {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    let number = COUNT.fetch_add(1, Ordering::Relaxed);
    request(&format!("user{number}"), if number.is_multiple_of(3) { "unlock" } else { "read" }, "door")
}

#[test]
fn hundred_kills_under_load_lose_no_answered_decision() {
    let home = Home::with_rules(READ_ONLY);
    let (token, mut answers, mut random) =
        (home.token("--scope decide app"), Answers::default(), StdRng::seed_from_u64(1));
    for _ in 0..100 {
        answers.under_load(&mut home.serve_with(&token), random.random_range(1..40), |it| it.child.kill().unwrap());
    }
    assert!(answers.0.len() > 1000, "too few to fill blocks");
    answers.are_in(&home);
}

#[test]
fn shutdown_answers_all_that_it_records_and_closes_the_database() {
    let (home, mut answers) = (Home::with_rules(READ_ONLY), Answers::default());
    answers.under_load(&mut home.serve(), 50, |server| assert!(server.stop().success()));
    assert!(!home.path("home/hearthgate.db-wal").exists());
    answers.are_in(&home);
    assert_eq!(home.entries().iter().filter(|entry| entry["kind"] == "decision").count(), answers.0.len());
    assert_eq!(lines(&home.read("serve.log")).last().unwrap()["message"], "stopped");
}

#[test]
fn full_disk_refuses_and_loses_nothing() {
    let (home, mut answers) = (Home::with_rules(READ_ONLY), Answers::default());
    let token = home.token("--scope decide app");
    let mut limited = home.program("sh");
    limited.args(["-c", r#"trap "" XFSZ; ulimit -f 400; exec "$0" "$@""#, PROGRAM]);
    let server = home.start(&mut limited, "127.0.0.1:0", &token);
    let answered = (0..5000).take_while(|_| answers.ask(&server)).count();
    assert!((1..5000).contains(&answered), "{answered}");
    server.get("/healthz").refused(503, "allows nothing");
    // A smaller write may still fit, and is then answered and recorded.
    assert!((0..50).filter(|_| answers.ask(&server)).count() < 50);
    has(&home.read("serve.log"), "the log cannot be written");

    drop(server);
    assert!(answers.ask(&home.serve_with(&token)));
    answers.are_in(&home);
}

#[test]
fn database_deleted_under_a_gateway_allows_nothing() {
    let (home, mut answers) = (Home::with_rules(READ_ONLY), Answers::default());
    let server = home.serve();
    assert!(answers.ask(&server));
    std::fs::remove_file(home.path("home/hearthgate.db")).unwrap();
    assert!(!answers.ask(&server));
}

/// With `-D` the gateway itself is the child, and strace ends when it does.
fn traced(home: &Home, token: &str, options: &[&str]) -> Server {
    let mut strace = home.program("strace");
    home.start(strace.args(["-D", "-f", "-qq", "-o", "trace"]).args(options).arg(PROGRAM), "127.0.0.1:0", token)
}

/// A kill cannot show this, since the system keeps what a dead process wrote. A power cut would.
#[test]
#[ignore = "needs strace"]
fn each_answer_follows_a_sync() {
    let (home, mut answers) = (Home::with_rules(READ_ONLY), Answers::default());
    let calls = "--trace=fsync,fdatasync,pwrite64,write,writev,sendto";
    let mut server = traced(&home, &home.token("--scope decide app"), &[calls]);
    assert!((0..20).all(|_| answers.ask(&server)));
    server.stop();
    let (mut synced, mut sent) = (false, 0);
    for line in home.read("trace").lines() {
        if line.contains("HTTP/1.1 200") {
            assert!(synced, "{line}");
            (synced, sent) = (false, sent + 1);
        } else if line.contains("pwrite64") {
            synced = false;
        } else if line.contains("sync") && line.ends_with("= 0") {
            synced = true;
        }
    }
    assert_eq!(sent, 20);
}

/// After a failed sync the entry may be on disk all the same, unanswered.
#[test]
#[ignore = "needs strace"]
fn gateway_refuses_while_writes_or_syncs_fail_and_recovers_by_itself() {
    let (home, mut answers) = (Home::with_rules(READ_ONLY), Answers::default());
    let token = home.token("--scope decide app");
    let syncs = (1..5).map(|first| format!("--inject=fsync,fdatasync:error=EIO:when={first}..{}", first + 2));
    let writes = (20..30).map(|first| format!("--inject=pwrite64:error=ENOSPC:when={first}..{}", first + 2));
    for fault in syncs.chain(writes) {
        let server = traced(&home, &token, &["--trace=fsync,fdatasync,pwrite64", &fault]);
        let answered: Vec<_> = (0..20).map(|_| answers.ask(&server)).collect();
        assert!(answered.contains(&false) && answered[19], "{fault}: {answered:?}");
        server.get("/healthz").ok();
    }
    answers.are_in(&home);
}
