//! What a presentation shows, what it hides, and what is refused.

#![cfg(test)]

use std::collections::BTreeSet;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hearthgate_credentials::{
    Ask, Asked, Call, Card, Cast, Evidence, Fault, Flaw, Grant, Listing, Presentation, Proved, Site, Wallet,
};
use hearthgate_types::{Bytes, Object, Problem};
use jiff::{SignedDuration, Timestamp, ZonedDateTime};
use serde_json::{Value, json};

/// Two homes that trust the same issuers, and a technician with work at both.
struct Town {
    cast: Cast,
    listings: Vec<Listing>,
    homes: [Site; 2],
    now: ZonedDateTime,
    ada: Wallet,
}

fn call() -> Call {
    Call::new("POST", "/commands", b"service")
}

impl Town {
    fn new() -> Self {
        let now: ZonedDateTime = "2027-01-04T09:00[Europe/Berlin]".parse().unwrap();
        let (mut cast, homes) = (Cast::new().unwrap(), [b"one", b"two"].map(|der| Site::of_authority(der)));
        let ada = cast.technician("Ada Lovelace", &homes.each_ref(), now.date(), now.timestamp()).unwrap();
        Self { listings: cast.listings().into(), cast, homes, now, ada }
    }

    fn hire(&mut self, name: &str) -> Wallet {
        self.cast.technician(name, &[&self.homes[0]], self.now.date(), self.time()).unwrap()
    }

    fn time(&self) -> Timestamp {
        self.now.timestamp()
    }

    fn wait(&mut self, hours: i64) {
        self.now = self.now.checked_add(SignedDuration::from_hours(hours)).unwrap();
    }

    fn ask(&self, home: usize) -> Ask {
        let (audience, issuers) = (self.homes[home].clone(), self.listings.iter().map(Asked::from).collect());
        Ask { audience, nonce: Bytes([home as u8 + 1; 32]), time: self.time(), day: self.now.date(), issuers }
    }

    fn show(&self, wallet: &Wallet, home: usize, attributes: &[&str]) -> Result<Presentation, Problem> {
        let attributes = attributes.iter().map(|&name| name.into()).collect();
        wallet.present(&self.homes[home], &self.ask(home), &attributes, &call(), self.time())
    }

    fn present(&self, wallet: &Wallet, home: usize) -> Presentation {
        self.show(wallet, home, &["certifiedInstaller", "workOrder"]).unwrap()
    }

    fn screen(&self, presentation: &Presentation, home: usize, call: Call) -> Result<Evidence, Fault> {
        Presentation::parse(presentation.to_string().as_bytes())?.screen(
            &self.homes[home],
            call,
            &self.listings,
            &self.now,
        )
    }

    fn check(&self, presentation: &Presentation, home: usize) -> Result<Proved, Fault> {
        self.screen(presentation, home, call())?.verify()
    }
}

fn edited(presentation: &Presentation, edit: impl FnOnce(&mut Presentation)) -> Presentation {
    let mut copy = presentation.clone();
    edit(&mut copy);
    copy
}

fn is_false(result: Result<Proved, Fault>) -> bool {
    matches!(result, Err(Fault::Proof { flaw: Flaw::False, .. }))
}

/// Every run of eight bytes in every value outside `disclosed`.
fn runs(value: &Value, found: &mut BTreeSet<Vec<u8>>) {
    match value {
        Value::Object(members) => members.iter().filter(|it| it.0 != "disclosed").for_each(|it| runs(it.1, found)),
        Value::Array(items) => items.iter().for_each(|item| runs(item, found)),
        Value::String(text) => {
            found.extend(BASE64_STANDARD.decode(text).unwrap_or(text.clone().into()).windows(8).map(<[u8]>::to_vec));
        }
        other => drop(found.insert(other.to_string().into())),
    }
}

#[test]
fn two_homes_share_no_value_but_what_is_disclosed_and_that_fits_any_colleague() {
    let mut town = Town::new();
    let [one, two] = [0, 1].map(|home| town.present(&town.ada, home));
    let [first, second] = [town.check(&one, 0).unwrap(), town.check(&two, 1).unwrap()];
    assert_eq!(json!(first.attributes), json!({ "certifiedInstaller": true, "workOrder": true }));
    assert_ne!(first.holder, second.holder);
    let [here, there] = [&one, &two].map(|presentation| {
        let mut found = BTreeSet::new();
        runs(&json!(presentation), &mut found);
        found
    });
    assert!(here.len() > 700 && here.is_disjoint(&there));
    assert!(!json!(one).to_string().contains("Ada"));

    // Someone with a longer name, who is issued to at another hour.
    town.wait(2);
    let grace = town.hire("Rear Admiral Grace Brewster Hopper");
    let colleague = town.present(&grace, 0);
    for other in [&two, &colleague] {
        assert!(one.credentials.iter().zip(&other.credentials).all(|(a, b)| a.disclosed == b.disclosed));
        assert_eq!(one.to_string().len(), other.to_string().len());
    }
    assert_ne!(town.check(&colleague, 0).unwrap().holder, first.holder);
}

#[test]
fn holder_keeps_one_pseudonym_across_renewals_and_cannot_enrol_a_second() {
    let mut town = Town::new();
    let holder =
        |town: &Town| town.check(&town.show(&town.ada, 0, &["certifiedInstaller"]).unwrap(), 0).unwrap().holder;
    let before = town.check(&town.present(&town.ada, 0), 0).unwrap().holder;
    town.wait(100);
    let (now, name) = (town.time(), "Ada Lovelace");
    town.ada.accept(town.cast.trade_body.renew(name, now).unwrap(), now).unwrap();
    assert_eq!(holder(&town), before);

    let (issuer, mut spare) = (&mut town.cast.trade_body, Wallet::generate());
    let (own, other) = (town.ada.apply(issuer.card()).unwrap(), spare.apply(issuer.card()).unwrap());
    for (name, application, replace, cause) in [
        (name, &other, false, "another wallet"),
        (name, &other, true, "old wallet's credentials work until"),
        ("ADA LOVELACE", &other, false, "enrolled already"),
        ("Someone Else", &own, false, "enrolled already"),
    ] {
        let refusal = issuer.enrol(name, application, replace, now).unwrap_err();
        assert!(refusal.message.contains(cause), "{refusal}");
    }
    assert!(spare.accept(issuer.renew(name, now).unwrap(), now).unwrap_err().contains("another wallet"));
    let later = issuer.holders()[name].signed_until;
    issuer.enrol(name, &other, true, later).unwrap();
    spare.accept(issuer.renew(name, later).unwrap(), later).unwrap();
}

#[test]
fn ill_formed_proofs_are_refused_before_any_arithmetic() {
    let town = Town::new();
    let good = town.present(&town.ada, 0);
    let flaw = |edit: &dyn Fn(&mut Presentation)| match town.screen(&edited(&good, edit), 0, call()) {
        Err(Fault::Proof { flaw, .. }) => flaw,
        other => panic!("{other:?}"),
    };
    let identity: [u8; 48] = std::array::from_fn(|at| if at == 0 { 0xc0 } else { 0 });
    for points in [&[0][..], &[48], &[96], &[0, 48]] {
        let set = |it: &mut Presentation| {
            points.iter().for_each(|&at| it.credentials[1].proof[at..at + 48].copy_from_slice(&identity));
        };
        assert_eq!(flaw(&set), Flaw::Identity);
    }
    assert_eq!(flaw(&|it| it.credentials.iter_mut().for_each(|it| it.pseudonym = Bytes(identity))), Flaw::Identity);
    assert_eq!(flaw(&|it| it.credentials[0].proof[144..176].fill(0)), Flaw::Zero);
    let wanted = good.credentials[0].proof.len();
    for found in (0..wanted + 70).chain([3000]).filter(|&found| found != wanted) {
        assert_eq!(flaw(&|it| it.credentials[0].proof.resize(found, 1)), Flaw::Length { found, wanted });
    }
    let huge = edited(&good, |it| it.credentials[0].proof.resize(32 * 1024, 1));
    assert_eq!(town.screen(&huge, 0, call()), Err(Fault::Oversized));

    let mut card = json!(town.cast.utility.card());
    card["key"] = json!(Bytes::<96>(std::array::from_fn(|at| if at == 0 { 0xc0 } else { 0 })));
    assert!(serde_json::from_value::<Card>(card).unwrap_err().to_string().contains("identity"));
}

#[test]
fn no_part_of_a_presentation_can_be_changed() {
    let town = Town::new();
    let good = town.present(&town.ada, 0);
    for at in (0..good.credentials[0].proof.len()).step_by(16) {
        let result = town.check(&edited(&good, |it| it.credentials[0].proof[at] ^= 1), 0);
        assert!(matches!(result, Err(Fault::Proof { flaw: Flaw::False | Flaw::Encoding, .. })), "{at}: {result:?}");
    }
    let edits: [&dyn Fn(&mut Presentation); 6] = [
        &|it| it.credentials[1].disclosed.for_this_site = false,
        &|it| it.credentials[0].disclosed.for_this_site = true,
        &|it| it.credentials[1].disclosed.terms.day = None,
        &|it| it.credentials[0].disclosed.attributes = Object::from([("certifiedInstaller".into(), "true".into())]),
        &|it| it.credentials.truncate(1),
        &|it| it.credentials.reverse(),
    ];
    assert!(edits.iter().all(|edit| is_false(town.check(&edited(&good, edit), 0))));
    let malformed =
        |edit: &dyn Fn(&mut Presentation)| matches!(town.check(&edited(&good, edit), 0), Err(Fault::Malformed(_)));
    assert!(malformed(&|it| it.credentials.clear()));
    assert!(malformed(&|it| it.credentials.push(it.credentials[0].clone())));
    assert!(malformed(&|it| it.credentials[0].disclosed.attributes.clear()));
    let text = good.to_string();
    assert!((0..text.len()).step_by(7).all(|end| Presentation::parse(&text.as_bytes()[..end]).is_err()));
}

#[test]
fn presentation_counts_for_one_call_to_one_home() {
    let town = Town::new();
    let [good, elsewhere] = [0, 1].map(|home| town.present(&town.ada, home));
    assert_eq!(town.check(&good, 1), Err(Fault::OtherAudience(town.homes[1].clone())));
    for (method, path, body) in
        [("PUT", "/commands", "service"), ("POST", "/holds", "service"), ("POST", "/commands", "off")]
    {
        assert_eq!(town.screen(&good, 0, Call::new(method, path, body.as_bytes())), Err(Fault::OtherCall));
    }
    assert_eq!(town.check(&edited(&good, |it| it.nonce.0[0] ^= 1), 0), Err(Fault::OtherCall));

    // The digest is anyone's to work out. The proofs are not.
    assert!(is_false(town.check(&edited(&elsewhere, |it| it.credentials = good.credentials.clone()), 1)));
    let off = Call::new("POST", "/commands", b"off");
    let other = town.ada.present(&town.homes[0], &town.ask(0), &Cast::attributes(), &off, town.time()).unwrap();
    assert!(is_false(town.screen(&edited(&good, |it| it.signs = other.signs), 0, off).unwrap().verify()));
}

#[test]
fn two_people_cannot_pool_their_credentials() {
    let mut town = Town::new();
    let grace = town.hire("Grace");
    let hers = town.present(&grace, 0).credentials.remove(1);
    let pooled = edited(&town.present(&town.ada, 0), |it| it.credentials[1] = hers);
    assert_eq!(town.check(&pooled, 0), Err(Fault::Pooled));
    assert!(is_false(town.check(&edited(&pooled, |it| it.credentials[1].pseudonym = it.credentials[0].pseudonym), 0)));

    let mut merged = json!(town.ada);
    merged["pockets"][1] = json!(grace)["pockets"][1].take();
    assert!(is_false(town.check(&town.present(&serde_json::from_value(merged).unwrap(), 0), 0)));
}

#[test]
fn revoked_credential_stops_within_two_periods() {
    let mut town = Town::new();
    let (revoked, name) = (town.time(), "Ada Lovelace");
    let lapses = town.cast.trade_body.revoke(name, None).unwrap();
    assert!(revoked.duration_until(lapses).as_hours() <= town.cast.trade_body.card().revocation_hours().into());
    town.wait(15);
    let last = town.show(&town.ada, 0, &["certifiedInstaller"]).unwrap();
    assert!(town.check(&last, 0).is_ok());
    town.wait(1);
    assert_eq!(town.time(), lapses);
    assert_eq!(town.check(&last, 0), Err(Fault::Expired { issuer: "trade-body".into(), at: lapses }));
    assert!(is_false(town.check(&edited(&last, |it| it.credentials[0].disclosed.terms.period += 1), 0)));
    assert!(town.show(&town.ada, 0, &["certifiedInstaller"]).unwrap_err().message.contains("expired"));
    assert!(town.cast.trade_body.renew(name, lapses).unwrap_err().message.contains("revoked"));
}

#[test]
fn work_order_counts_on_its_local_day_and_no_credential_outlasts_its_grant() {
    let mut town = Town::new();
    town.wait(14);
    let late = town.present(&town.ada, 0);
    assert!(town.check(&late, 0).is_ok());
    town.wait(1);
    assert!(matches!(town.check(&late, 0), Err(Fault::OtherDay { .. })));

    let (now, issuer) = (town.time(), &mut town.cast.trade_body);
    let grant = |hours| Grant {
        attributes: [("certifiedInstaller".into(), true.into())].into(),
        until: now.checked_add(SignedDuration::from_hours(hours)).ok(),
        ..Grant::default()
    };
    issuer.revoke("Ada Lovelace", Some(1)).unwrap();
    assert!(issuer.issue("Ada Lovelace", grant(0), now).unwrap_err().message.contains("ends before this period"));
    town.ada.accept(issuer.issue("Ada Lovelace", grant(5), now).unwrap(), now).unwrap();
    assert!(town.ada.contents()[0].1.until.unwrap() <= grant(5).until.unwrap());
}

#[test]
fn issuer_counts_only_for_what_it_is_listed_for() {
    let mut town = Town::new();
    town.listings[0].vouches.insert("name".into());
    let named = town.show(&town.ada, 0, &["certifiedInstaller", "name"]).unwrap();
    assert_eq!((named.credentials.len(), town.check(&named, 0).unwrap().attributes.len()), (1, 2));
    town.listings[0].vouches.remove("name");
    assert_eq!(town.check(&named, 0), Err(Fault::NotVouched { issuer: "trade-body".into(), attribute: "name".into() }));

    let good = town.present(&town.ada, 0);
    town.listings = Cast::new().unwrap().listings().into();
    assert!(matches!(town.check(&good, 0), Err(Fault::UnknownIssuer(_))));
    let relabelled = edited(&good, |it| {
        it.credentials
            .iter_mut()
            .zip(&town.listings)
            .for_each(|(part, to)| part.disclosed.issuer = to.card.id().clone());
    });
    assert!(is_false(town.check(&relabelled, 0)));
}

#[test]
fn wallet_shows_nothing_unasked_and_nothing_to_a_home_that_lies() {
    let mut town = Town::new();
    let grace = town.hire("Grace");
    assert!(town.show(&grace, 0, &["name"]).unwrap_err().message.contains("does not ask"));
    assert!(town.show(&grace, 1, &["workOrder"]).unwrap_err().message.contains("no credential"));
    let refusal =
        |site, ask: &Ask| grace.present(site, ask, &Cast::attributes(), &call(), town.time()).unwrap_err().message;
    assert!(refusal(&town.homes[1], &town.ask(0)).contains("the connection proves"));
    assert!(refusal(&town.homes[0], &Ask { time: Timestamp::UNIX_EPOCH, ..town.ask(0) }).contains("its clock"));
    assert!(refusal(&town.homes[0], &Ask { day: "2027-01-07".parse().unwrap(), ..town.ask(0) }).contains("its date"));
}
