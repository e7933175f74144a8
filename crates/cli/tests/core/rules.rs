//! `policy apply`, `test`, `diff` and `rollback`, `explain`, and `entity import`.

use serde_json::{Value, json};

use crate::support::{Home, READ_ONLY, has, request};

#[test]
fn apply_is_all_or_nothing_and_shows_file_line_and_hint() {
    let home = Home::starter();
    let before = (home.run("policy show"), home.run("log checkpoint"));
    home.write("good.cedar", "permit (principal, action, resource);");
    home.write(
        "bad.cedar",
        "// Three faults.\n\
         permit (principal, action, resource) when { resource.kin == \"light\" };\n\
         permit (principal, action == Action::\"unlok\", resource);\n\
         permit (principal, action, resource) when { resource.kind = \"light\" };\n",
    );
    let error = home.fail("policy apply good.cedar bad.cedar");
    for part in ["bad.cedar:2:45: ", "hint: did you mean `kind`?", "bad.cedar:3:30: ", "unlok", "bad.cedar:4:", "=="] {
        has(&error, part);
    }
    has(&home.fail("policy apply good.cedar absent.cedar"), "absent.cedar: No such file");
    home.write("narrow", "entity User; entity Device; action read appliesTo { principal: User, resource: Device };");
    has(&home.fail("policy apply --schema narrow good.cedar"), "the registry must fit the new schema");
    assert_eq!((home.run("policy show"), home.run("log checkpoint")), before);
}

#[test]
fn import_is_all_or_nothing_and_an_export_imports() {
    let home = Home::starter();
    let before = home.run("entity export");
    let good = r#"{"uid": {"type": "User", "id": "new"}}"#;
    home.write(
        "some.json",
        format!("[{good},\n{}]", r#"{"uid": {"type": "Device", "id": "x"}, "attrs": {"kind": 7}}"#),
    );
    has(&home.fail("entity import some.json"), r#"some.json:2:1: Device::"x": attrs.kind must be a string"#);
    assert_eq!(home.run("entity export"), before);

    let other = Home::absent();
    other.run("init");
    other.write("all.json", &before);
    other.run("entity import all.json");
    assert_eq!(other.run("entity export"), before);
}

#[test]
fn starter_rules_pass_their_tests_and_a_weakened_rule_fails_them() {
    let home = Home::starter();
    has(&home.run("policy test"), "cases pass");
    let loose = r#"@id("loose") permit (principal in Role::"child", action == Action::"unlock", resource);"#;
    home.write("loose.cedar", home.read("home/rules/home.cedar") + loose);
    let error = home.fail("policy test --policies loose.cedar");
    for part in
        [r#"User::"child" unlock Device::"door""#, "expected deny, got allow", "decided by: loose", "error: 1 of"]
    {
        has(&error, part);
    }
}

#[test]
fn misspelt_case_does_not_pass_as_a_denial() {
    let home = Home::starter();
    home.write("mine.csv", "subject,action,resource,expect\nkid,switchOn,lamp,allow\nkid,unlok,door,deny\n");
    let error = home.fail("policy test mine.csv");
    for part in ["mine.csv:3", "no action \"unlok\"", "1 of 2 cases failed"] {
        has(&error, part);
    }
}

#[test]
fn explain_names_the_rule_or_the_condition_that_failed() {
    let home = Home::starter();
    home.run("user add visitor --role guest --until 2099-01-01");
    home.run("device add car --kind charger --rated-w 11000");
    has(&home.run("explain kid switchOn lamp"), "allow\ndecided by: child-lights (home.cedar:");
    has(&home.run("explain owner setPower car powerW=11001"), "decided by: rating (home.cedar:");
    let too_much = home.run("explain visitor setPower car powerW=9000 --at 2030-01-01T23:00");
    for part in
        ["nearest permit: guest-charging", "failed: context.powerW <= context.home.guestMaxW", "guestMaxW is 7400"]
    {
        has(&too_much, part);
    }
    has(&home.run("explain visitor setPower car powerW=3000 --at 2030-01-01T18:00"), "context.home.hour is 18");
}

#[test]
fn record_is_explained_under_the_rules_and_registry_of_its_time() {
    let home = Home::starter();
    let index = home.serve().record(&request("kid", "switchOn", "lamp"));
    home.run("user remove kid");
    home.apply("");
    has(&home.run(&format!("explain {index}")), "allow\ndecided by: child-lights");
    has(&home.run("explain kid switchOn lamp"), "deny: no rule permits it");
    has(&home.fail("explain 0"), "not a decision");
}

#[test]
fn diff_lists_what_new_rules_would_change_and_changes_nothing() {
    let home = Home::with_rules(READ_ONLY);
    let asked = [("kid", "read"), ("kid", "read"), ("kid", "unlock"), ("owner", "read"), ("owner", "unlock")];
    let records = home.serve().records(asked.map(|(user, action)| request(user, action, "door")));
    let checkpoint = home.run("log checkpoint");
    home.write("new.cedar", r#"@id("owner") permit (principal == User::"owner", action, resource);"#);
    let diff: Value = serde_json::from_str(&home.run("policy diff --json new.cedar")).unwrap();
    let row = |at: usize, from: &str, to: &str, count: u64, rules: Value| {
        let (subject, resource) =
            (json!({ "type": "User", "id": asked[at].0 }), json!({ "type": "Device", "id": "door" }));
        json!({
            "subject": subject, "action": asked[at].1, "resource": resource,
            "from": from, "to": to, "count": count, "record": records[at], "rules": rules,
        })
    };
    let rows = [row(1, "allow", "deny", 2, json!([])), row(4, "deny", "allow", 1, json!(["owner"]))];
    assert_eq!(diff, json!({ "replayed": 5, "changed": 3, "differences": rows }));
    has(&home.run("policy diff new.cedar"), "allow -> deny  kid read door");
    assert_eq!(home.run("policy diff rules.cedar"), "0 of 5 recorded requests would end differently.\n");
    assert_eq!(home.run("log checkpoint"), checkpoint);
}

#[test]
fn rollback_brings_back_policies_and_schema_as_a_new_version() {
    let home = Home::starter();
    let (server, unlock) = (home.serve(), request("kid", "unlock", "door"));
    has(&home.fail("policy rollback"), "no earlier version");
    let first = (home.run("policy show"), home.run("policy show --schema"));
    home.write("open.cedar", "permit (principal, action, resource);");
    home.run("policy apply --no-schema open.cedar");
    assert!(server.allows(&unlock));
    has(&home.run("policy rollback"), "roll back to policy version 1, as version 3");
    assert!(!server.allows(&unlock));
    assert_eq!((home.run("policy show"), home.run("policy show --schema")), first);
    has(&home.run("policy history"), "rollback to 1");
    home.run("policy rollback 2");
    assert!(server.allows(&unlock));
    has(&home.fail("policy rollback 9"), "version 9: there is none");
}
