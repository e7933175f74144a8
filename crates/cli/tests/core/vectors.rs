//! Other projects' test vectors.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::{EVALUATIONS, Home, decisions, files_under, items, lines, shared};

const LIST_APP_RULES: &str = r#"
permit (principal, action in [Action::"can_read_user", Action::"can_read_todos"], resource);
permit (principal in role::"editor", action == Action::"can_create_todo", resource);
permit (principal in role::"editor", action in [Action::"can_update_todo", Action::"can_delete_todo"], resource)
when { resource.ownerID == principal.email };
permit (principal in role::"admin", action == Action::"can_delete_todo", resource);
permit (principal in role::"evil_genius", action == Action::"can_update_todo", resource);
"#;

fn read(path: &Path) -> Value {
    serde_json::from_str(&fs::read_to_string(path).unwrap()).unwrap()
}

/// Decides through `check` and through `serve`, with the folder's `rules.cedar` and `entities.json`.
fn both_ways(home: &Home, schema: &str, requests: &[Value]) -> [Vec<bool>; 2] {
    home.write("requests.jsonl", requests.iter().map(|request| format!("{request}\n")).collect::<String>());
    let checked = home.run(&format!("check {schema}--policies rules.cedar --entities entities.json requests.jsonl"));
    let checked = lines(&checked);
    home.run("init --empty");
    home.run(&format!("policy apply {schema}rules.cedar"));
    home.run("entity import entities.json");
    let server = home.serve();
    let served: Vec<_> = requests.iter().map(|request| server.post(EVALUATIONS, request).json()).collect();
    let each =
        |answer: &Value| answer.get("evaluations").map_or_else(|| decisions([answer]), |all| decisions(items(all)));
    [checked, served].map(|answers| answers.iter().flat_map(each).collect())
}

#[test]
#[ignore = "needs ../shared/data"]
fn all_74_decisions_of_cedars_integration_cases_are_matched() {
    let (root, mut count) = (shared("data/cedar-integration"), 0);
    for file in files_under(&root.join("tests")).iter().filter(|file| file.extension().is_some_and(|it| it == "json")) {
        let (case, home) = (read(file), Home::absent());
        for (key, name) in [("policies", "rules.cedar"), ("entities", "entities.json"), ("schema", "schema")] {
            home.write(name, fs::read(root.join(case[key].as_str().unwrap())).unwrap());
        }
        let request = |it: &Value| {
            let action = json!({ "name": it["action"]["id"] });
            json!({ "subject": it["principal"], "action": action, "resource": it["resource"], "context": it["context"] })
        };
        let requests: Vec<_> = items(&case["requests"]).map(request).collect();
        let expected: Vec<_> = items(&case["requests"]).map(|it| it["decision"] == "allow").collect();
        for got in both_ways(&home, "--schema schema ", &requests) {
            assert_eq!(got, expected, "{}", file.display());
        }
        count += expected.len();
    }
    assert_eq!(count, 74);
}

#[test]
#[ignore = "needs ../shared/data"]
fn authzen_todo_vectors_are_matched() {
    let member = |kind: &str, id: &str, roles: &[&str], attrs: Value| {
        let parents = Value::from_iter(roles.iter().map(|role| json!({ "type": "role", "id": role })));
        json!({ "uid": { "type": kind, "id": id }, "parents": parents, "attrs": attrs })
    };
    // The scenario's subject ids differ in one letter.
    let user = |letter: char, email: &str, roles: &[&str]| {
        let id = format!("CiRmZD{letter}2MTRkMy1jMzlhLTQ3ODEtYjdiZC04Yjk2ZjVhNTEwMGQSBWxvY2Fs");
        member("user", &id, roles, json!({ "email": email }))
    };
    let entities = json!([
        member("role", "admin", &["editor"], json!({})),
        member("role", "evil_genius", &["editor"], json!({})),
        user('A', "rick@the-citadel.com", &["admin", "evil_genius"]),
        user('E', "morty@the-citadel.com", &["editor"]),
        user('I', "summer@the-smiths.com", &["editor"]),
        user('M', "beth@the-smiths.com", &["viewer"]),
        user('Q', "jerry@the-smiths.com", &["viewer"]),
    ]);
    let (home, vectors) = (Home::absent(), read(&shared("data/authzen-todo/decisions.json")));
    home.write("rules.cedar", LIST_APP_RULES);
    home.write("entities.json", entities.to_string());
    let (singles, batches) = (&vectors["evaluation"], &vectors["evaluations"]);
    let requests: Vec<_> = items(singles).chain(items(batches)).map(|vector| vector["request"].clone()).collect();
    let mut expected: Vec<_> = items(singles).map(|vector| vector["expected"] == true).collect();
    expected.extend(items(batches).flat_map(|vector| decisions(items(&vector["expected"]))));
    assert_eq!((requests.len(), expected.len()), (43, 46));
    assert_eq!(both_ways(&home, "", &requests), [expected.clone(), expected]);
}
