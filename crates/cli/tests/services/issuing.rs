//! `hearthgate certificate`.

use std::fs;
use std::os::unix::fs::MetadataExt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rcgen::{CertificateParams, KeyPair, PKCS_ECDSA_P384_SHA384};
use serde_json::Value;

use crate::device::Device;
use crate::support::{Home, has};

#[test]
fn each_step_is_a_change_in_the_log_and_no_private_key_stays_in_the_home() {
    let home = Home::starter();
    has(&home.run("certificate issue meter --scope decide,act --subject kid --expires 30d"), "meter.key");
    assert_eq!(fs::metadata(home.path("meter.key")).unwrap().mode() & 0o777, 0o600);
    assert!(home.files_holding(home.read("meter.key").lines().nth(1).unwrap()).is_empty());
    assert_eq!(home.run("certificate show meter --pem"), home.read("meter.crt"));
    has(&home.run("certificate list"), "meter  decide,act  kid");

    home.run("certificate renew meter --out next");
    assert!(!home.path("next/meter.key").exists());
    let shown: Value = home.run("certificate show meter").parse().unwrap();
    assert_eq!(shown["current"]["key"], shown["earlier"][0]["key"]);
    assert_eq!(shown["current"]["pem"], home.read("next/meter.crt"));
    assert!((shown["lifetimeSeconds"].as_i64().unwrap() - 30 * 86_400).abs() <= 3601);
    home.run("certificate revoke meter --earlier");
    home.run("certificate revoke meter");
    has(&home.fail("certificate show meter"), "there is none");

    let log = home.run("log export");
    for what in
        ["issue certificate meter to decide, act as", "renew certificate meter", "earlier", "revoke certificate"]
    {
        has(&log, what);
    }
    home.run("log verify");
}

#[test]
fn bad_orders_name_their_cause_and_change_nothing() {
    let home = Home::starter();
    Device::issued(&home, "taken", "--scope decide");
    let other_curve = KeyPair::generate_for(&PKCS_ECDSA_P384_SHA384).unwrap();
    home.write("p384.csr", CertificateParams::default().serialize_request(&other_curve).unwrap().pem().unwrap());
    let mut der = CertificateParams::default().serialize_request(&Device::new(&home, "a").key).unwrap().der().to_vec();
    *der.last_mut().unwrap() ^= 1;
    let label = "CERTIFICATE REQUEST-----";
    home.write("forged.csr", format!("-----BEGIN {label}\n{}\n-----END {label}\n", BASE64_STANDARD.encode(der)));
    home.write("long.csr", "x".repeat(20_000));
    let before = home.entries().len();
    for (arguments, cause) in [
        ("issue a --scope decide --csr taken.crt", "taken.crt: it is not a certificate signing request"),
        ("issue a --scope decide --csr p384.csr", "neither Ed25519 nor ECDSA P-256"),
        ("issue a --scope decide --csr forged.csr", "not signed by its own key"),
        ("issue a --scope decide --csr long.csr", "16 KiB"),
        ("issue a --scope decide --out taken.crt/below", "taken.crt/below"),
        ("issue ../a --scope decide", "ASCII letters"),
        ("issue a --scope act", "must be tied to one subject"),
        ("issue a --scope audit --subject kid", "cannot audit"),
        ("issue taken --scope decide", "taken.crt: the file exists already"),
        ("issue taken --scope decide --out elsewhere", "one of this name already"),
        ("renew a", "there is none"),
        ("revoke taken --earlier", "no earlier certificate"),
    ] {
        has(&home.fail(&format!("certificate {arguments}")), cause);
    }
    assert_eq!(home.entries().len(), before);
    assert!(!home.path("a.key").exists() && !home.path("elsewhere/taken.key").exists());
}

#[test]
fn renewal_refuses_rather_than_drop_a_certificate_that_may_be_in_use() {
    let home = Home::starter();
    home.run("certificate issue meter --scope decide");
    for folder in ["1", "2", "3"] {
        home.run(&format!("certificate renew meter --new-key --out {folder}"));
    }
    has(&home.fail("certificate renew meter --out 4"), "revoke --earlier");
}

#[test]
fn removing_a_user_revokes_their_certificates() {
    let home = Home::starter();
    home.run("certificate issue phone --scope act --subject kid");
    home.run("user remove kid");
    has(&home.fail("certificate show phone"), "there is none");
}
