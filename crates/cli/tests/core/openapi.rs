//! The OpenAPI document says what the gateway does.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{Client, EVALUATION, EVALUATIONS, Home, Reply, items, request, with};

struct Document(Value);

impl Document {
    fn served_by(client: &Client) -> Self {
        Self(client.get("/openapi.json").json())
    }

    fn resolve<'a>(&'a self, node: &'a Value) -> &'a Value {
        node["$ref"].as_str().map_or(node, |target| self.0.pointer(&target[1..]).expect(target))
    }

    /// The part of JSON Schema that the document uses. It is stricter in one way: a member must be documented.
    fn fits(&self, schema: &Value, value: &Value) -> bool {
        let schema = self.resolve(schema);
        if let Some(choices) = schema["oneOf"].as_array() {
            return choices.iter().filter(|choice| self.fits(choice, value)).count() == 1;
        }
        let member_fits = |(key, member): (&String, &Value)| {
            let declared = schema.get("properties").map(|properties| properties.get(key));
            declared.is_none_or(|declared| declared.is_some_and(|declared| self.fits(declared, member)))
        };
        let (kind, contents_fit) = match value {
            Value::Null => ("null", true),
            Value::Bool(_) => ("boolean", true),
            Value::Number(number) if number.is_f64() || schema["type"] == "number" => ("number", true),
            Value::Number(_) => ("integer", true),
            Value::String(_) => ("string", true),
            Value::Array(all) => ("array", all.iter().all(|item| self.fits(&schema["items"], item))),
            Value::Object(members) => {
                let required = list(&schema["required"]).all(|key| members.contains_key(key.as_str().unwrap()));
                ("object", required && members.iter().all(member_fits))
            }
        };
        contents_fit
            && (schema["type"] == kind || list(&schema["type"]).any(|allowed| allowed == kind))
            && schema.get("enum").is_none_or(|choices| items(choices).any(|choice| choice == value))
    }

    /// Asserts that the operation documents this reply, and gives its status.
    #[track_caller]
    fn check(&self, operation: &Value, reply: &Reply) -> u16 {
        let media = reply.headers["content-type"].to_str().unwrap().split(';').next().unwrap();
        let body = if media == "application/json" { reply.text.parse().unwrap() } else { json!(reply.text) };
        let schema = &self.resolve(&operation["responses"][reply.status.to_string()])["content"][media]["schema"];
        assert!(self.fits(schema, &body), "{}: {reply:?}", operation["operationId"]);
        reply.status
    }

    /// Makes an operation's example call.
    fn example(&self, client: &Client, method: &str, path: &str, operation: &Value) -> Reply {
        let (mut path, mut separator) = (path.to_owned(), '?');
        for parameter in list(&operation["parameters"]).map(|parameter| self.resolve(parameter)) {
            let (name, example) = (parameter["name"].as_str().unwrap(), parameter["example"].to_string());
            path = path.replace(&format!("{{{name}}}"), &example);
            if parameter["in"] == "query" {
                path = format!("{path}{}{name}={example}", std::mem::replace(&mut separator, '&'));
            }
        }
        let body = operation["requestBody"]["content"].get("application/json").map(|content| {
            assert!(self.fits(&content["schema"], &content["example"]), "{path}");
            content["example"].to_string()
        });
        let headers = [("Content-Type", "application/json")];
        client.send(&method.to_uppercase(), &path, &headers, body.unwrap_or_default().as_bytes()).unwrap()
    }
}

fn list(maybe: &Value) -> impl Iterator<Item = &Value> {
    maybe.as_array().into_iter().flatten()
}

#[test]
fn every_documented_operation_exists_needs_its_scope_and_answers_as_documented() {
    let home = Home::starter();
    let server = home.serve();
    let holder = |scope: &str| server.with(&home.token(&format!("--scope {scope} {scope}")));
    let (auditor, monitor, document) = (holder("audit"), holder("metrics"), Document::served_by(&server));
    let actor = server.with(&home.token("--scope act --subject kid phone"));
    assert_eq!(document.0["info"]["version"], env!("CARGO_PKG_VERSION"));
    for (path, methods) in document.0["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            let call = |client: &Client| document.check(operation, &document.example(client, method, path, operation));
            let scopes = operation["security"][0].as_object().and_then(|schemes| schemes.values().next());
            let scope = scopes.and_then(|scopes| scopes[0].as_str());
            let entitled = match scope {
                Some("decide") => &server.client,
                Some("act") => &actor,
                Some("metrics") => &monitor,
                _ => &auditor,
            };
            // The child may not unlock the door, nothing is held, and a token is no certificate and no presentation.
            let status = match path.as_str() {
                "/commands" | "/certificate/renewal" => 403,
                "/presentations/token" => 401,
                _ if path.starts_with("/holds/") => 404,
                _ => 200,
            };
            assert_eq!(call(entitled), status, "{path}");
            assert_eq!(call(&server.without_token()), if scopes.is_some() { 401 } else { 200 }, "{path}");
            assert_eq!(call(&auditor), if scope.is_some() { 403 } else { status }, "{path}");
        }
    }
}

#[test]
fn rarer_answers_are_documented_too() {
    let home = Home::with_rules("permit (principal, action, resource); @hold forbid (principal, action, resource);");
    let server = home.serve();
    let (document, asked) = (Document::served_by(&server), request("kid", "unlock", "door"));
    for (path, body, status) in [
        (EVALUATION, asked.clone(), 200),
        (EVALUATION, json!({}), 400),
        (EVALUATION, with(asked.clone(), "context.x", json!("x".repeat(70_000))), 413),
        (EVALUATIONS, json!({ "evaluations": [asked, {}] }), 200),
        (EVALUATIONS, asked, 200),
    ] {
        assert_eq!(document.check(&document.0["paths"][path]["post"], &server.post(path, body)), status);
    }
    let receipt = &document.0["paths"]["/log/receipt/{index}"]["get"];
    assert_eq!(
        ["x", "999"].map(|index| document.check(receipt, &server.get(&format!("/log/receipt/{index}")))),
        [400, 404]
    );

    let answer = json!({ "$ref": "#/components/schemas/Answer" });
    for wrong in [
        json!({ "context": {} }),
        json!({ "decision": 1, "context": {} }),
        json!({ "decision": true, "context": { "x": 1 } }),
    ] {
        assert!(!document.fits(&answer, &wrong), "{wrong}");
    }
}

#[test]
fn commands_and_holds_answer_as_documented() {
    let home = Home::starter();
    home.run("user add helper --role agent --attr devices=[\"door\"]");
    let server = home.serve();
    let [owner, agent] =
        ["owner", "helper"].map(|it| server.with(&home.token(&format!("--scope act --subject {it} {it}"))));
    let document = Document::served_by(&server);
    let check = |path: &str, reply: &Reply| document.check(&document.0["paths"][path]["post"], reply);
    let unlock = json!({ "device": "door", "action": "unlock" });
    // The door has no address, so nothing can be sent to it.
    assert_eq!(check("/commands", &owner.post("/commands", &unlock)), 502);
    assert_eq!(check("/commands", &agent.post("/commands", &unlock)), 202);
    let holds = owner.get("/holds");
    assert_eq!(document.check(&document.0["paths"]["/holds"]["get"], &holds), 200);
    let id = &holds.json()["holds"][0]["hold"];
    for (client, verb, status) in [(&owner, "approve", 202), (&owner, "reject", 200)] {
        assert_eq!(check(&format!("/holds/{{id}}/{verb}"), &client.post(&format!("/holds/{id}/{verb}"), "")), status);
    }
}

#[test]
fn every_route_is_documented() {
    let document: Value = include_str!("../../../http/openapi.json").parse().unwrap();
    let literals = include_str!("../../../http/src/routes.rs").split('"').skip(1).step_by(2);
    let routes: BTreeSet<_> = literals.filter(|text| text.starts_with('/')).collect();
    assert_eq!(routes, document["paths"].as_object().unwrap().keys().map(String::as_str).collect());
}
