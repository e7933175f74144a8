//! Every level of the OpenID AuthZEN 1.0 certification scenario, over TLS. Comments give its section numbers.
//!
//! Each level runs with a schema and without, since the two read requests differently.

use serde_json::{Value, json};

use crate::support::{Client, EVALUATION, EVALUATIONS, Home, decisions, items, with};

const RULES: &str = r#"
permit (principal in team::"staff", action == Action::"read", resource)
when { resource has status };
permit (principal == user::"alice", action == Action::"write", resource)
when { resource has status && resource.status != "archived" };
permit (principal, action == Action::"write", resource)
when { principal has role && principal.role == "admin" && resource has status && resource.status == "archived" };
permit (principal == user::"alice", action == Action::"delete", resource)
when { context has action && context.action has soft && context.action.soft };
"#;

const SCHEMA: &str = "
entity team;
entity user in [team] { role?: String };
entity record { status?: String };
action read, write appliesTo { principal: user, resource: record, context: { time?: datetime, ip?: ipaddr } };
action delete appliesTo { principal: user, resource: record, context: { action?: { soft?: Bool } } };
";

const ENTITIES: &str = r#"[
{"uid": {"type": "user", "id": "alice"}, "parents": [{"type": "team", "id": "staff"}]},
{"uid": {"type": "user", "id": "bob"}, "parents": [{"type": "team", "id": "staff"}], "attrs": {"role": "admin"}},
{"uid": {"type": "record", "id": "record-1"}, "attrs": {"status": "active"}},
{"uid": {"type": "record", "id": "record-2"}, "attrs": {"status": "archived"}}
]"#;

fn certify(level: impl Fn(&Client)) {
    for schema in ["", "--schema schema "] {
        let home = Home::absent();
        for (name, text) in [("rules.cedar", RULES), ("schema", SCHEMA), ("entities.json", ENTITIES)] {
            home.write(name, text);
        }
        home.run("init --empty");
        home.run(&format!("policy apply {schema}rules.cedar"));
        home.run("entity import entities.json");
        let server = home.serve_over_tls();
        assert!(server.url.starts_with("https://"));
        level(&server);
    }
}

fn ask(user: &str, action: &str, record: &str) -> Value {
    json!({
        "subject": { "type": "user", "id": user },
        "action": { "name": action },
        "resource": { "type": "record", "id": record },
    })
}

fn alice_reads() -> Value {
    ask("alice", "read", "record-1")
}

fn archived(request: Value) -> Value {
    with(request, "resource.properties.status", json!("archived"))
}

fn admin(request: Value) -> Value {
    with(request, "subject.properties.role", json!("admin"))
}

fn in_context(request: Value) -> Value {
    with(request, "context", json!({ "time": "2025-06-27T18:03-07:00", "ip": "192.168.1.1" }))
}

fn without(mut request: Value, path: &str) -> Value {
    let (parent, key) = path.split_once('.').map_or((None, path), |(parent, key)| (Some(parent), key));
    let object = if let Some(parent) = parent { &mut request[parent] } else { &mut request };
    object.as_object_mut().unwrap().remove(key).unwrap();
    request
}

/// A batch whose items have only the member `varied`. The rest comes from the first request, as defaults.
fn varying(varied: &str, requests: &[Value]) -> Value {
    let items = requests.iter().map(|request| json!({ varied: request[varied] }));
    with(without(requests[0].clone(), varied), "evaluations", items.collect())
}

#[track_caller]
fn batch(client: &Client, body: &Value) -> Vec<bool> {
    let reply = client.post(EVALUATIONS, body).json();
    assert_eq!(reply.get("decision"), None);
    decisions(items(&reply["evaluations"]))
}

/// The names found for the open member of a request.
#[track_caller]
fn search(client: &Client, target: &str, body: &Value) -> Vec<String> {
    let reply = client.post(&format!("/access/v1/search/{target}"), body).json();
    assert_eq!(reply["page"]["next_token"], "");
    let name = |found: &Value| {
        assert_eq!(found["type"], body[target]["type"]);
        found[if target == "action" { "name" } else { "id" }].as_str().unwrap().to_owned()
    };
    items(&reply["results"]).map(name).collect()
}

/// The request as a search for `target`.
fn open(target: &str, request: Value) -> Value {
    without(request, &if target == "action" { target.into() } else { format!("{target}.id") })
}

/// 2.4.3 to 2.5, and 5: they hold at every level.
fn transport(client: &Client, path: &str, body: &Value) {
    let (json, text) = (("Content-Type", "application/json"), body.to_string());
    let send = |headers: &[_], body: &str| client.send("POST", path, headers, body.as_bytes()).unwrap();
    send(&[("Content-Type", "text/plain")], &text).refused(400, "Content-Type");
    send(&[], &text).refused(400, "Content-Type");
    send(&[json], &text[..text.len() - 1]).refused(400, "not valid JSON");
    send(&[json], "").refused(400, "empty");
    send(&[("Content-Type", "Application/JSON; charset=utf-8")], &text).json();
    for (body, status) in [(&*text, 200), ("{}", 400)] {
        let reply = send(&[json, ("X-Request-ID", "bfe9eb29-ab87")], body);
        assert_eq!((reply.status, reply.headers["x-request-id"].to_str().unwrap()), (status, "bfe9eb29-ab87"));
    }
    client.post(path, with(body.clone(), "futureField.nested", json!(true))).json();
}

#[test]
fn basic_core() {
    certify(|client| {
        // 1.4, 2.2.1 to 2.2.3, 2.3 and 2.6
        for (user, action) in [("alice", "read"), ("alice", "write"), ("bob", "read"), ("bob", "write")] {
            let request = ask(user, action, "record-1");
            for request in [&request, &request, &in_context(request.clone())] {
                let answer = client.post(EVALUATION, request).json();
                assert_eq!(answer["decision"], (user, action) != ("bob", "write"), "{request}");
                assert!(answer["context"].is_object());
            }
        }
        // 2.2.8 and 2.2.9
        let mut more = with(alice_reads(), "subject.properties", json!({ "department": "Sales", "role": "manager" }));
        more["action"]["properties"] = json!({ "method": "GET" });
        more["resource"]["properties"] = json!({ "status": "active", "owner": "bob" });
        assert!(client.allows(&more));
        assert!(client.allows(&with(with(alice_reads(), "foo", json!("bar")), "futureField.nested", json!(true))));
        // 2.4.1, 2.4.2 and 2.4.6
        for path in "subject action resource subject.type subject.id action.name resource.type resource.id".split(' ') {
            client.post(EVALUATION, without(alice_reads(), path)).refused(400, &format!("{path} is missing"));
        }
        for (path, value) in [("subject", json!("alice")), ("action.name", json!(123))] {
            client.post(EVALUATION, with(alice_reads(), path, value)).refused(400, &format!("{path} must be"));
        }
        transport(client, EVALUATION, &alice_reads());
    });
}

#[test]
fn basic_properties() {
    certify(|client| {
        // 2.2.4 to 2.2.7
        assert!(!client.allows(&archived(ask("alice", "write", "record-2"))));
        assert!(client.allows(&admin(archived(ask("bob", "write", "record-2")))));
        for soft in [true, false] {
            let request = with(ask("alice", "delete", "record-1"), "action.properties.soft", json!(soft));
            assert_eq!(client.allows(&request), soft);
        }
        // Rules 5 and 6 again, where only the properties can tell.
        assert!(client.allows(&with(ask("alice", "write", "new"), "resource.properties.status", json!("active"))));
        assert!(!client.allows(&archived(ask("alice", "write", "new"))));
        assert!(client.allows(&admin(archived(ask("carol", "write", "new")))));
        assert!(!client.allows(&archived(ask("carol", "write", "new"))));
    });
}

#[test]
fn batch_core() {
    certify(|client| {
        let both_records = varying("resource", &[alice_reads(), ask("alice", "read", "record-2")]);
        let (reads, writes) = (ask("bob", "read", "record-1"), ask("bob", "write", "record-1"));
        // 3.2.1, 3.2.2, 3.2.5 and 3.3
        assert_eq!(batch(client, &both_records), [true, true]);
        assert_eq!(batch(client, &varying("action", &[reads, writes.clone()])), [true, false]);
        assert_eq!(batch(client, &json!({ "evaluations": [alice_reads(), writes] })), [true, false]);
        // 3.2.6
        let mut overridden = in_context(both_records.clone());
        overridden["evaluations"][1]["context"] = json!({ "time": "2025-06-27T19:00-07:00", "source": "batch" });
        assert_eq!(batch(client, &overridden), [true, true]);
        // 3.4.1
        let mut broken = with(both_records.clone(), "options.evaluations_semantic", json!("execute_all"));
        broken["evaluations"][1] = json!({});
        assert_eq!(batch(client, &broken), [true, false]);
        assert_eq!(client.post(EVALUATIONS, broken).json()["evaluations"][1]["context"]["error"]["status"], 400);
        // 3.4.2 and 3.4.3
        for single in [alice_reads(), with(alice_reads(), "evaluations", json!([]))] {
            let reply = client.post(EVALUATIONS, single).json();
            assert_eq!((&reply["decision"], reply.get("evaluations")), (&json!(true), None));
        }
        transport(client, EVALUATIONS, &both_records);
    });
}

#[test]
fn batch_properties() {
    certify(|client| {
        let active = with(ask("alice", "write", "record-1"), "resource.properties.status", json!("active"));
        let [alice, bob] = ["alice", "bob"].map(|user| archived(ask(user, "write", "record-2")));
        // 3.2.3, 3.2.4 and 3.2.7
        assert_eq!(batch(client, &varying("resource", &[active.clone(), alice.clone()])), [true, false]);
        assert_eq!(batch(client, &varying("subject", &[alice.clone(), admin(bob)])), [false, true]);
        // The last item would be allowed if the default's properties were merged into it.
        let own = json!([{}, { "resource": alice["resource"] }, { "resource": { "type": "record", "id": "new" } }]);
        assert_eq!(batch(client, &with(active, "evaluations", own)), [true, false, false]);
    });
}

#[test]
fn batch_stops_where_its_semantic_says() {
    certify(|client| {
        let (yes, no, bad) = (alice_reads(), ask("bob", "write", "record-1"), json!({}));
        let run = |semantic: &str, items: Value| {
            batch(client, &json!({ "options": { "evaluations_semantic": semantic }, "evaluations": items }))
        };
        assert_eq!(run("execute_all", json!([bad, yes, no, yes])), [false, true, false, true]);
        assert_eq!(run("deny_on_first_deny", json!([yes, no, yes])), [true, false]);
        assert_eq!(run("deny_on_first_deny", json!([yes, bad, yes])), [true, false]);
        assert_eq!(run("permit_on_first_permit", json!([no, bad, yes, bad, yes])), [false, false, true]);
        assert_eq!(run("execute_all", json!([bad])), [false]);
    });
}

#[test]
fn search_core() {
    certify(|client| {
        let expected =
            [("subject", ["alice", "bob"]), ("resource", ["record-1", "record-2"]), ("action", ["read", "write"])];
        for (target, names) in expected {
            // 4.2.1 to 4.4.2
            let (body, path) = (open(target, alice_reads()), format!("/access/v1/search/{target}"));
            for body in [body.clone(), in_context(body.clone()), alice_reads()] {
                assert_eq!(search(client, target, &body), names, "{body}");
            }
            // 4.5
            let first = client.post(&path, with(body.clone(), "page.limit", json!(1))).json();
            let next = with(body.clone(), "page.token", first["page"]["next_token"].clone());
            assert_eq!((items(&first["results"]).count(), &first["page"]["count"]), (1, &json!(1)));
            assert_eq!(search(client, target, &next), names[1..]);
            client.post(&path, in_context(next)).refused(400, "has changed");
            client.post(&path, with(body.clone(), "page.token", json!("made-up"))).refused(400, "page.token");
            // 4.6
            let input = if target == "subject" { "resource" } else { "subject" };
            for path in [&format!("{input}.id"), "subject.type", "resource.type"] {
                let unknown = with(body.clone(), path, json!("spaceship"));
                assert_eq!(search(client, target, &unknown), [""; 0], "{unknown}");
            }
            // 4.7
            for missing in ["subject", "action", "resource", "subject.id", "resource.id"] {
                if !missing.starts_with(target) {
                    client.post(&path, without(body.clone(), missing)).refused(400, &format!("{missing} is missing"));
                }
            }
            transport(client, &path, &body);
        }
    });
}

#[test]
fn search_properties() {
    certify(|client| {
        // 4.2.4, 4.3.4 and 4.4.3
        let request = || ask("bob", "write", "record-2");
        assert_eq!(search(client, "subject", &open("subject", archived(request()))), ["bob"]);
        assert_eq!(search(client, "resource", &open("resource", admin(request()))), ["record-2"]);
        assert_eq!(search(client, "action", &open("action", admin(archived(request())))), ["read", "write"]);
        assert_eq!(search(client, "action", &open("action", admin(archived(ask("carol", "", "new"))))), ["write"]);
    });
}

#[test]
fn discovery() {
    certify(|client| {
        // 6
        let metadata = client.without_token().get("/.well-known/authzen-configuration").json();
        assert_eq!(metadata["policy_decision_point"], client.url);
        for (name, member) in [
            ("access_evaluation", "decision"),
            ("access_evaluations", "decision"),
            ("search_subject", "results"),
            ("search_resource", "results"),
            ("search_action", "results"),
        ] {
            let path = metadata[format!("{name}_endpoint")].as_str().unwrap().strip_prefix(&client.url).unwrap();
            assert!(client.post(path, alice_reads()).json().get(member).is_some(), "{name}");
        }
    });
}
