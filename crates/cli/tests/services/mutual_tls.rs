//! A client certificate as the credential of a connection.

use hearthgate_gateway::Clock;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::device::{Device, ONLY_CERTIFICATES, RENEWAL, asked, connect, serve_tls};
use crate::support::{EVALUATION, Home, has, request};

#[test]
fn certificate_is_a_credential_with_its_scopes_and_subject_and_clients_without_one_still_work() {
    let home = Home::with_rules(ONLY_CERTIFICATES);
    home.run("certificate issue phone --scope decide,act --subject kid");
    let server = serve_tls(&home);
    let phone = connect(&home, &server, &home.read("phone.crt"), &home.read("phone.key"));
    assert!(phone.allows(&asked()));
    assert!(!server.allows(&asked()));
    has(&home.run("log export"), "certificate:phone");
    for path in [&format!("/log/receipt/{}", phone.record(&asked())), "/log/checkpoint", "/holds"] {
        phone.get(path).ok();
    }
    phone.get("/metrics").refused(403, "the certificate lacks the scope metrics");
    phone.post(EVALUATION, request("mum", "read", "lamp")).refused(403, "may ask only as");
    server.without_token().get("/healthz").ok();
    server.without_token().post(EVALUATION, asked()).refused(401, "or use a certificate");
}

#[test]
fn another_sites_page_cannot_act_with_a_browsers_certificate() {
    let home = Home::with_rules(ONLY_CERTIFICATES);
    let device = Device::issued(&home, "phone", "--scope act --subject mum");
    let server = serve_tls(&home);
    let browser = device.connect(&home, &server, &home.read("phone.crt"));
    let reply = browser.send("POST", "/holds/1/approve", &[("Origin", "https://elsewhere.example")], &[]);
    reply.unwrap().refused(401, "from a web page");
}

#[test]
fn renewal_cuts_nobody_off_and_revocation_holds_on_open_connections() {
    let home = Home::with_rules(ONLY_CERTIFICATES);
    let first = Device::issued(&home, "meter", "--scope decide");
    let server = serve_tls(&home);
    let old = first.connect(&home, &server, &home.read("meter.crt"));
    let record = old.record(&asked());
    let second = Device::new(&home, "meter");
    home.run("certificate renew meter --csr meter.csr --out next");
    let new = second.connect(&home, &server, &home.read("next/meter.crt"));
    assert!(old.allows(&asked()) && new.allows(&asked()));
    new.get(&format!("/log/receipt/{record}")).ok();

    home.run("certificate revoke meter --earlier");
    old.post(EVALUATION, asked()).refused(401, "revoked");
    assert!(new.allows(&asked()));
    home.run("certificate revoke meter");
    new.get("/log/checkpoint").refused(401, "revoked");
    new.post(EVALUATION, asked()).refused(401, "revoked");
}

#[test]
fn expired_certificate_is_refused_though_its_own_dates_still_hold() {
    let home = Home::with_rules(ONLY_CERTIFICATES);
    let device = Device::issued(&home, "meter", "--scope decide --expires 2s --renew-until 1h");
    let server = serve_tls(&home);
    let shown: Value = home.run("certificate show meter").parse().unwrap();
    let expires: Timestamp = shown["current"]["expires"].as_str().unwrap().parse().unwrap();
    std::thread::sleep(Clock::system().now().duration_until(expires).try_into().unwrap_or_default());
    let client = device.connect(&home, &server, &home.read("meter.crt"));
    client.post(EVALUATION, asked()).refused(401, "the certificate has expired");
    client.post(RENEWAL, device.renewal()).refused(401, "the certificate has expired");
}

#[test]
fn foreign_certificate_and_public_bytes_open_nothing() {
    let (home, other) = (Home::with_rules(ONLY_CERTIFICATES), Home::with_rules(ONLY_CERTIFICATES));
    Device::issued(&home, "meter", "--scope decide");
    let foreign = Device::issued(&other, "meter", "--scope decide");
    let server = serve_tls(&home);
    assert!(foreign.connect(&home, &server, &other.read("meter.crt")).try_post(EVALUATION, asked()).is_err());

    let (pem, shown) = (home.read("meter.crt"), home.run("certificate show meter").parse::<Value>().unwrap());
    let base64: String = pem.lines().filter(|line| !line.starts_with('-')).collect();
    for text in [&base64, shown["current"]["hash"].as_str().unwrap(), "meter"] {
        server.with(text).post(EVALUATION, asked()).refused(401, "the token is unknown");
    }
}

#[test]
fn device_renews_itself_only_if_allowed_and_a_lost_answer_costs_nothing() {
    let home = Home::with_rules(ONLY_CERTIFICATES);
    let meter = Device::issued(&home, "meter", "--scope decide --expires 30d --renew-until 90d");
    let fixed = Device::issued(&home, "fixed", "--scope decide");
    let server = serve_tls(&home);
    let (old, next) = (meter.connect(&home, &server, &home.read("meter.crt")), Device::new(&home, "next"));
    let answer = old.post(RENEWAL, next.renewal()).json();
    assert_eq!(old.post(RENEWAL, next.renewal()).json(), answer);
    let new = next.connect(&home, &server, answer["certificate"].as_str().unwrap());
    assert!(old.allows(&asked()) && new.allows(&asked()));
    assert_eq!(home.run("log export").matches("renew certificate meter").count(), 1);

    new.post(RENEWAL, fixed.renewal()).refused(403, "less than an hour ago");
    new.post(RENEWAL, json!({ "csr": "hello" })).refused(400, "csr: it is not a certificate signing request");
    new.post(RENEWAL, json!({})).refused(400, "csr must be a string");
    server.post(RENEWAL, next.renewal()).refused(403, "only a certificate");
    fixed.connect(&home, &server, &home.read("fixed.crt")).post(RENEWAL, next.renewal()).refused(403, "--renew-until");
}
