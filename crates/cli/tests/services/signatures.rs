//! Requests signed as RFC 9421 says.

use std::thread;

use serde_json::json;

use crate::device::{Device, Message, ONLY_CERTIFICATES, RENEWAL, asked, digest, parameters, set_http};
use crate::support::{EVALUATION, EVALUATIONS, Home, Server, has};

const USED: &str = "nonce has been used";
const WRONG: &str = "does not fit this request";

fn site() -> (Home, Device, Server) {
    let home = Home::with_rules(ONLY_CERTIFICATES);
    let device = Device::issued(&home, "meter", "--scope decide,act --subject kid --renew-until 2y");
    let server = home.serve();
    (home, device, server)
}

#[test]
fn signed_request_is_answered_once_on_every_kind_of_route() {
    let (home, device, server) = site();
    let answer = device.sign(Message::evaluation(&server.url)).send(&server).json();
    assert_eq!(answer["decision"], true);
    has(&home.run("log export"), "certificate:meter");
    for (method, path, body, status) in [
        ("POST", EVALUATION, asked().to_string(), 200),
        ("POST", EVALUATIONS, json!({ "evaluations": [asked(), asked()] }).to_string(), 200),
        ("POST", "/access/v1/search/resource", asked().to_string(), 200),
        ("GET", &format!("/log/receipt/{}", answer["context"]["record"]), String::new(), 200),
        ("GET", "/log/consistency?from=1&to=2", String::new(), 200),
        ("GET", "/holds", String::new(), 200),
        ("POST", RENEWAL, device.renewal().to_string(), 200),
        // These must not pass later, when the hold exists or the scope is given.
        ("POST", "/holds/99/approve", String::new(), 404),
        ("GET", "/metrics", String::new(), 403),
        ("POST", EVALUATION, "{}".into(), 400),
    ] {
        let message = device.sign(Message::new(&server.url, method, path, &body));
        let reply = message.send(&server);
        assert_eq!(reply.status, status, "{path}: {}", reply.text);
        message.send(&server).refused(401, USED);
    }
}

#[test]
fn altered_request_is_refused_and_decides_nothing() {
    let (home, device, server) = site();
    let before = home.entries().len();
    let alterations: [(fn(&mut Message), _); 7] = [
        (|it| it.method = "PUT", WRONG),
        (|it| it.path = EVALUATIONS.into(), WRONG),
        (|it| it.path += "?x=1", WRONG),
        (|it| it.headers[0].1 = "other.example".into(), WRONG),
        (|it| it.body = it.body.replace("lamp", "door"), "the body does not fit"),
        (|it| it.body.clear(), "the body does not fit"),
        (|it| (it.body, it.headers[1].1) = ("{}".into(), digest("{}")), WRONG),
    ];
    for (alter, cause) in alterations {
        let mut message = device.sign(Message::evaluation(&server.url));
        alter(&mut message);
        message.send(&server).refused(401, cause);
    }
    assert_eq!(home.entries().len(), before);
}

#[test]
fn weak_or_malformed_signature_is_refused_with_its_cause() {
    let (_home, device, server) = site();
    let weakenings: [(fn(&mut Message), _); 16] = [
        (|it| drop(it.covered.remove(0)), "must cover @method"),
        (|it| it.covered[1].0 = "@path", "must cover @authority"),
        (|it| it.covered[1].0 = "@authority", "must cover @path"),
        (|it| drop(it.covered.remove(2)), "must cover content-digest"),
        (|it| it.covered.push(it.covered[0].clone()), "twice"),
        (|it| it.covered.push(("@status", "200".into())), "not supported"),
        (|it| it.covered.push(("date", String::new())), "the header date is missing"),
        (|it| it.headers[1].1 = "md5=:AAAA:".into(), "sha-256 or sha-512"),
        (|it| it.parameters = ";nonce=\"1\"".into(), "created"),
        (|it| it.parameters += ";nonce=\"\"", "needs a nonce"),
        (|it| it.parameters += ";created=\"now\"", "wrong type"),
        (|it| it.parameters = parameters(-130), "120 seconds"),
        (|it| it.parameters = parameters(600), "120 seconds"),
        (|it| it.parameters += ";expires=1", "has expired"),
        (|it| it.parameters += ";alg=\"hmac-sha256\"", WRONG),
        (|it| it.parameters += ";;", "signature-input is malformed"),
    ];
    for (weaken, cause) in weakenings {
        let mut message = Message::evaluation(&server.url);
        weaken(&mut message);
        device.sign(message).send(&server).refused(401, cause);
    }
    let mut open_query = Message::new(&server.url, "GET", "/log/consistency?from=1&to=2", "");
    open_query.covered.splice(1.., [("@authority", String::new()), ("@path", String::new())]);
    device.sign(open_query).send(&server).refused(401, "must cover @query");
    device.sign(device.sign(Message::evaluation(&server.url))).send(&server).refused(401, "more than one signature");
}

#[test]
fn replay_is_refused_after_a_restart_and_after_kill_9() {
    let (home, device, mut server) = site();
    let (address, mut sent) = (server.url.clone(), Vec::new());
    for orderly in [true, false] {
        sent.extend(
            [Message::evaluation(&address), Message::new(&address, "GET", "/holds", "")].map(|it| device.sign(it)),
        );
        sent.iter().rev().take(2).for_each(|message| drop(message.send(&server).ok()));
        if orderly {
            assert!(server.stop().success());
        }
        drop(server);
        server = home.serve_with("unused");
        sent.iter().for_each(|message| message.send(&server).refused(401, USED));
    }
    device.sign(Message::evaluation(&address)).send(&server).ok();
}

#[test]
fn copies_sent_at_once_make_one_decision() {
    let (home, device, server) = site();
    let (message, before) = (device.sign(Message::evaluation(&server.url)), home.entries().len());
    let mut statuses = thread::scope(|scope| {
        [(); 8].map(|()| scope.spawn(|| message.send(&server.client).status)).map(|sender| sender.join().unwrap())
    });
    statuses.sort_unstable();
    assert_eq!(statuses, [200, 401, 401, 401, 401, 401, 401, 401]);
    assert_eq!(home.entries().len(), before + 1);
}

#[test]
fn only_keys_of_working_certificates_sign() {
    let (home, old, server) = site();
    let ask = |device: &Device| device.sign(Message::evaluation(&server.url)).send(&server);
    let new = Device::new(&home, "meter");
    ask(&new).refused(401, WRONG);
    ask(&Device::new(&home, "stranger")).refused(401, "unknown or revoked");
    home.run("certificate renew meter --csr meter.csr --out next");
    ask(&old).ok();
    ask(&new).ok();
    home.run("certificate revoke meter --earlier");
    ask(&old).refused(401, WRONG);
    home.run("certificate revoke meter");
    ask(&new).refused(401, "unknown or revoked");
}

#[test]
fn behind_a_proxy_the_public_address_is_the_one_that_is_signed() {
    let home = Home::with_rules(ONLY_CERTIFICATES);
    set_http(&home, "public_url = 'https://gate.example/home/'");
    let (device, proxy) = (Device::issued(&home, "meter", "--scope decide"), Device::new(&home, "proxy"));
    let server = home.serve();
    let mut forwarded = proxy.sign(device.sign(Message::evaluation("https://gate.example/home")));
    forwarded.headers.remove(0);
    forwarded.send(&server).ok();
    for elsewhere in [&server.url, "http://gate.example/home", "https://gate.example"] {
        device.sign(Message::evaluation(elsewhere)).send(&server).refused(401, WRONG);
    }
}

#[test]
fn signed_command_is_held_once_under_its_certificate_and_its_sender_can_withdraw_it() {
    let (home, device, server) = site();
    home.apply("permit (principal, action, resource); @hold forbid (principal, action, resource) unless { context.auth.approved };");
    home.run("device add door --kind lock --dialect zigbee2mqtt --topic door");
    let command =
        || device.sign(Message::new(&server.url, "POST", "/commands", r#"{"device":"door","action":"unlock"}"#));
    let (first, second) = (command(), command());
    let (held, again) = (first.send(&server), second.send(&server));
    assert_eq!((held.status, &held.text), (202, &again.text));
    second.send(&server).refused(401, USED);
    let hold = &held.text.parse::<serde_json::Value>().unwrap()["record"];
    let withdrawal = device.sign(Message::new(&server.url, "POST", &format!("/holds/{hold}/reject"), ""));
    assert_eq!(withdrawal.send(&server).json()["outcome"], "rejected");
}
