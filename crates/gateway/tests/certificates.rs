//! What the clock does to signed requests and to renewals.
#![cfg(test)]

use hearthgate_contracts::certificates::Scope;
use hearthgate_contracts::certificates::holders::{Certificate, Key};
use hearthgate_gateway::{Applicant, Clock, Credential, Gateway, Home, Refusal, Rights, Signature};
use hearthgate_log::LogKey;
use hearthgate_store::{Nonce, Store, StoreError};
use hearthgate_types::{Bytes, EntityId, Object, Request};
use jiff::{SignedDuration, Timestamp};
use rcgen::{KeyPair, PKCS_ED25519, SigningKey};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tempfile::TempDir;

const YEAR: i64 = 365 * 86_400;

struct Site {
    gateway: Gateway,
    home: Home,
    key: KeyPair,
    first: Certificate,
    _folder: TempDir,
}

fn day(number: i64) -> Timestamp {
    "2030-01-01T00:00:00Z".parse::<Timestamp>().unwrap() + SignedDuration::from_hours(24 * number)
}

impl Site {
    /// A home made on day 0, with the certificate `meter`.
    fn new(expires: Timestamp, renew_until: Option<Timestamp>) -> Self {
        let (folder, key) = (tempfile::tempdir().unwrap(), KeyPair::generate_for(&PKCS_ED25519).unwrap());
        let mut home = Home::init(folder.path(), "UTC", false, "test", Clock::simulated(day(0))).unwrap();
        let applicant = Key::Ed25519(Bytes(key.public_key_raw().try_into().unwrap())).into();
        let rights = Rights { scopes: [Scope::Decide].into(), subject: None, expires, renew_until };
        let (first, _) = home.issue_certificate("test", "meter", &applicant, rights).unwrap();
        Self { gateway: Gateway::start(&home).unwrap(), home, key, first, _folder: folder }
    }

    /// Sets the clock, and signs at that time. The same nonce and time make a replay.
    async fn sign(&self, gateway: &Gateway, time: Timestamp, nonce: &str) -> Result<Credential, Refusal> {
        self.home.clock().set(time);
        let (base, created) = (nonce.as_bytes(), time.as_second());
        let bytes = &self.key.sign(base).unwrap();
        let signature = Signature { keyid: "meter", algorithm: None, created, expires: None, nonce, base, bytes };
        gateway.verify(&signature).await.map(Credential::Signed)
    }

    async fn ask(&self, time: Timestamp, nonce: &str) -> Result<(), Refusal> {
        decide(&self.gateway, &self.sign(&self.gateway, time, nonce).await?).await
    }

    async fn renew(&self, time: Timestamp, proved: &Certificate) -> Result<Certificate, Refusal> {
        self.home.clock().set(time);
        self.gateway.renew(&Credential::certificate(&der(proved)), &Applicant::generate().unwrap()).await
    }
}

async fn decide(gateway: &Gateway, credential: &Credential) -> Result<(), Refusal> {
    let request = Request::new(EntityId::user("kid"), "read", EntityId::new("Device", "lamp"), Object::new());
    gateway.decide(credential, &[&request], None).await.map(drop)
}

fn der(certificate: &Certificate) -> CertificateDer<'static> {
    CertificateDer::from_pem_slice(certificate.pem.as_bytes()).unwrap()
}

#[track_caller]
fn refused<T: std::fmt::Debug>(result: Result<T, Refusal>, cause: &str) {
    let refusal = result.unwrap_err().to_string();
    assert!(refusal.contains(cause), "{refusal}");
}

#[tokio::test(flavor = "multi_thread")]
async fn replay_is_refused_after_the_clock_jumps_back_and_honest_requests_are_not() {
    let site = Site::new(day(5000), None);
    site.ask(day(1), "first").await.unwrap();
    site.ask(day(4000), "while the clock is wrong").await.unwrap();
    refused(site.ask(day(1), "first").await, "nonce has been used");
    site.ask(day(1), "second").await.unwrap();
    refused(site.ask(day(4000), "while the clock is wrong").await, "nonce has been used");
    refused(site.ask(day(5000), "late").await, "the certificate has expired");
}

#[tokio::test(flavor = "multi_thread")]
async fn nonce_is_written_with_the_decision_so_a_copy_that_slips_past_the_check_decides_nothing() {
    let site = Site::new(day(9), None);
    let other = Gateway::start(&site.home).unwrap();
    let (one, copy) = (site.sign(&site.gateway, day(1), "n").await, site.sign(&other, day(1), "n").await);
    decide(&site.gateway, &one.unwrap()).await.unwrap();
    let size = site.home.reader().head().unwrap().size;
    refused(decide(&other, &copy.unwrap()).await, "nonce has been used");
    assert_eq!(site.home.reader().head().unwrap().size, size);
}

#[tokio::test(flavor = "multi_thread")]
async fn certificates_bytes_are_no_token() {
    let site = Site::new(day(9), None);
    decide(&site.gateway, &Credential::certificate(&der(&site.first))).await.unwrap();
    refused(decide(&site.gateway, &Credential::token(&der(&site.first))).await, "the token is unknown");
}

#[tokio::test(flavor = "multi_thread")]
async fn device_cannot_renew_itself_past_what_the_owner_allowed() {
    let site = Site::new(day(30), Some(day(60)));
    let lost = site.renew(day(19), &site.first).await.unwrap();
    let second = site.renew(day(20), &site.first).await.unwrap();
    assert_eq!(second.expires, day(50));
    refused(site.renew(day(21), &lost).await, "revoked");
    let third = site.renew(day(45), &second).await.unwrap();
    assert_eq!(third.expires, day(60));
    refused(site.renew(day(51), &second).await, "revoked or expired");
    assert_eq!(site.renew(day(59), &third).await.unwrap().expires, day(60));
    refused(site.renew(day(60), &third).await, "may not renew itself");
}

#[tokio::test(flavor = "multi_thread")]
async fn earlier_certificate_cannot_oust_the_one_that_the_owner_gave() {
    let mut site = Site::new(day(30), Some(day(600)));
    let (given, _) =
        site.home.renew_certificate("test", "meter", &Applicant::generate().unwrap(), day(40), None).unwrap();
    refused(site.renew(day(1), &site.first).await, "a newer certificate exists");
    assert_eq!(site.renew(day(1), &given).await.unwrap().expires, day(41));
}

#[test]
fn pruned_nonces_stay_spent_and_a_busy_spell_in_the_future_bars_nobody_today() {
    let folder = tempfile::tempdir().unwrap();
    let (path, key) = (folder.path().join("db"), LogKey::new("test", &[1; 32]).unwrap());
    let nonce = |number: i64, created| Nonce { signer: [1; 16], value: i128::from(number).to_be_bytes(), created };
    // The middle third is signed while the clock is ten years ahead. Each third is more than is kept whole.
    let all =
        (0..30_000).map(|number| nonce(number, number / 4 * 7 + if number / 10_000 == 1 { 10 * YEAR } else { 0 }));
    let spend_all = |writer: &mut hearthgate_store::Writer<'_>| {
        all.clone().map(|nonce| writer.spend(&nonce).map(usize::from)).sum::<Result<usize, StoreError>>()
    };
    assert_eq!(Store::create(&path).unwrap().write(&key, spend_all).unwrap(), 30_000);
    let mut reopened = Store::open(&path).unwrap();
    assert_eq!(reopened.write(&key, spend_all).unwrap(), 0);
    assert!(!reopened.reader().is_spent(&nonce(-1, YEAR)).unwrap());
    assert!(!reopened.reader().is_spent(&Nonce { signer: [2; 16], ..nonce(0, 0) }).unwrap());

    let counts = "SELECT (SELECT count(*) FROM nonces), (SELECT count(*) FROM pruned_nonces)";
    let database = rusqlite::Connection::open(&path).unwrap();
    let (whole, spans) = database.query_row(counts, [], |row| <(u32, u32)>::try_from(row)).unwrap();
    assert!(whole < 9216 && spans <= 16, "{whole} nonces, {spans} spans");
}
