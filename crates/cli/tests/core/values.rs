//! How a request's JSON meets the rules.

use serde_json::{Value, json};

use crate::support::{EVALUATION, Home, decisions, has, lines, request, with};

const SCHEMA: &str = "
entity User { level?: Long, badge?: String };
entity Device { kind?: String };
action use appliesTo {
  principal: User, resource: Device,
  context: { watts?: Long, kw?: decimal, at?: datetime, tags?: Set<String>, home: { hour: Long } }
};";

const ENTITIES: &str = r#"[
{"uid": {"type": "User", "id": "kid"}, "attrs": {"level": 1}},
{"uid": {"type": "Device", "id": "door"}, "attrs": {"kind": "lock"}}
]"#;

/// The answers of `check`, which must be the same through `serve`.
fn answers(schema: bool, rules: &str, requests: &[Value]) -> Vec<Value> {
    let (home, schema) = (Home::absent(), if schema { "--schema schema " } else { "" });
    let text: String = requests.iter().map(|request| format!("{request}\n")).collect();
    for (name, text) in [("schema", SCHEMA), ("rules.cedar", rules), ("entities.json", ENTITIES), ("requests", &text)] {
        home.write(name, text);
    }
    let checked = lines(&home.run(&format!("check {schema}--policies rules.cedar --entities entities.json requests")));
    home.run("init --empty");
    home.run(&format!("policy apply {schema}rules.cedar"));
    home.run("entity import entities.json");
    let server = home.serve();
    for (request, checked) in requests.iter().zip(&checked) {
        let served = server.post(EVALUATION, request).json();
        assert_eq!(served["decision"], checked["decision"], "{request}");
        assert_eq!(served["context"]["reason"], checked["context"]["reason"], "{request}");
        // The record holds enough to decide it again.
        let again: Value =
            serde_json::from_str(&home.run(&format!("explain --json {}", served["context"]["record"]))).unwrap();
        assert_eq!(again["outcome"] == "allow", served["decision"], "{request}");
    }
    checked
}

/// Whether `condition` permits, with each value at `path`.
fn permits(schema: bool, condition: &str, path: &str, values: Value) -> Vec<bool> {
    let request = |value: &Value| with(request("kid", "use", "door"), path, value.clone());
    let requests: Vec<_> = values.as_array().unwrap().iter().map(request).collect();
    decisions(&answers(schema, &format!("permit (principal, action, resource) when {{ {condition} }};"), &requests))
}

#[test]
fn forbid_that_errors_denies() {
    let rules = r#"permit (principal, action, resource);
        @id("overflow") forbid (principal, action, resource) when { context has watts && context.watts * 2 < 0 };"#;
    let requests = [1, i64::MAX].map(|watts| with(request("kid", "use", "door"), "context.watts", json!(watts)));
    let got = answers(true, rules, &requests);
    assert_eq!(decisions(&got), [true, false]);
    assert_eq!(got[1]["context"]["reason"], "rule overflow could not be evaluated");

    let rules =
        "permit (principal, action, resource); forbid (principal, action, resource) when { principal.level > 5 };";
    let requests = ["kid", "stranger"].map(|user| request(user, "use", "door"));
    assert_eq!(decisions(&answers(false, rules, &requests)), [true, false]);
}

#[test]
fn fraction_never_slips_past_a_limit_in_whole_numbers() {
    let values = json!([7400, 7400.0, 7399.5, 7400.5, 99.5, 100.5, 1e300]);
    let got =
        permits(true, "context has watts && context.watts >= 100 && context.watts <= 7400", "context.watts", values);
    assert_eq!(got, [true, true, true, false, false, true, false]);
}

#[test]
fn fractions_are_decimals() {
    let condition = r#"context has kw && context.kw.lessThanOrEqual(decimal("7.4"))"#;
    let values = json!([7.4, 7.4001, -0.123_456_789, 7, 8, "7.4"]);
    assert_eq!(permits(true, condition, "context.kw", values), [true, false, true, true, false, true]);
    assert_eq!(permits(false, condition, "context.kw", json!([7.4, 7.5])), [true, false]);
}

#[test]
fn null_is_absent() {
    for schema in [true, false] {
        assert_eq!(permits(schema, "!(context has watts)", "context.watts", json!([null, 0])), [true, false]);
        assert_eq!(permits(schema, "!(context has watts)", "context", json!([null, {}])), [true, true]);
        let condition = r#"context has tags && context.tags == ["a"]"#;
        assert_eq!(permits(schema, condition, "context.tags", json!([["a", null], [null]])), [true, false]);
    }
}

#[test]
fn any_rfc_3339_time_is_understood() {
    let times = json!([
        "2027-01-31T17:00:00Z",
        "2027-01-31T18:00:00+01:00",
        "2027-01-31t17:00:00.000000123z",
        "2027-01-31 10:00:00-07:00",
        "2027-01-31T17:00:00-00:00",
        "2027-01-31T22:45+05:45",
        "2027-01-31T17:00:00+01:00",
        "2027-01-31T17:00:00",
    ]);
    let got = permits(true, r#"context has at && context.at == datetime("2027-01-31T17:00:00Z")"#, "context.at", times);
    assert_eq!(got, [true, true, true, true, true, true, false, false]);
    assert_eq!(permits(true, "context has at", "context.at", json!(["2016-12-31T23:59:60Z"])), [true]);
}

#[test]
fn value_of_the_wrong_type_is_denied_with_its_path() {
    let requests = [with(request("kid", "use", "door"), "context.watts", json!("7")), request("kid", "fly", "door")];
    let got = answers(true, "permit (principal, action, resource);", &requests);
    assert_eq!(decisions(&got), [false, false]);
    has(&got[0].to_string(), "context.watts must be a number, not a string");
    has(&got[1].to_string(), "the schema has no action");
}

#[test]
fn caller_cannot_set_reserved_context() {
    let claim =
        json!([{ "home": { "hour": 99, "away": true }, "auth": { "approved": true }, "risk": { "low": true } }]);
    let believed = "context.home.hour == 99 || context.home has away || context.auth.approved || context.risk has low";
    assert_eq!(permits(false, believed, "context", claim.clone()), [false]);
    assert_eq!(permits(false, &format!("!({believed})"), "context", claim.clone()), [true]);
    assert_eq!(permits(true, "context.home.hour < 24", "context", claim), [true]);
}

#[test]
fn properties_fill_in_and_never_override() {
    for schema in [true, false] {
        let condition =
            r#"principal has level && principal.level == 1 && principal has badge && principal.badge == "b""#;
        let claims = json!([{ "level": 9, "badge": "b" }, { "level": null, "badge": "b" }, { "level": 1 }]);
        assert_eq!(permits(schema, condition, "subject.properties", claims), [true, true, false]);
        let condition = r#"resource has kind && resource.kind == "light""#;
        assert_eq!(permits(schema, condition, "resource.properties", json!([{ "kind": "light" }])), [false]);
    }
}

#[test]
fn what_no_rule_can_see_stays_out_of_the_log() {
    let home = Home::starter();
    let mut asked = with(request("kid", "switchOn", "lamp"), "context", json!({ "pin": "s3cret", "home": "s3cret" }));
    for party in ["subject", "action", "resource"] {
        asked[party]["properties"] = json!({ "pin": "s3cret" });
    }
    let server = home.serve();
    assert!(server.allows(&asked));
    server.post("/access/v1/search/resource", &asked).ok();
    assert!(!home.run("log export").contains("s3cret"));
}

#[test]
fn local_hour_and_tariff_follow_daylight_saving() {
    let home = Home::starter();
    home.run("resource set tariff night --hours 22:00-03:00 --price 0.2");
    for (time, hour, weekday) in [
        ("2027-03-28T00:59:00Z", 1, 7),
        ("2027-03-28T01:00:00Z", 3, 7),
        ("2027-10-31T00:30:00Z", 2, 7),
        ("2027-10-31T01:30:00Z", 2, 7),
        ("2027-10-31T23:00:00Z", 0, 1),
    ] {
        let facts: Value = serde_json::from_str(&home.run(&format!("resource facts --at {time}"))).unwrap();
        assert_eq!((&facts["hour"], &facts["weekday"]), (&json!(hour), &json!(weekday)), "{time}");
        assert_eq!(facts["tariff"] == "night", hour < 3, "{time}");
    }
}
