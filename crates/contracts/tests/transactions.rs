//! The contracts take a change only from the ledger's signer, for this ledger, once.
#![cfg(test)]

use ed25519_dalek::SigningKey;
use hearthgate_contracts::{Change, Rows, Transaction, execute};
use hearthgate_policy::Entity;
use hearthgate_types::{Bytes, EntityId};
use jiff::Timestamp;

const OWNER: u8 = 1;
const STRANGER: u8 = 2;

#[derive(Debug, Default, PartialEq)]
struct Ledger(Rows);

impl Ledger {
    fn founded() -> Self {
        let mut ledger = Self::default();
        ledger.run(&sign(OWNER, "home", 0, Change::Found)).unwrap();
        ledger
    }

    fn run(&mut self, transaction: &Transaction) -> Result<(), String> {
        let effects =
            execute(&self.0, transaction, Timestamp::UNIX_EPOCH).map_err(|rejection| rejection.to_string())?;
        effects.writes.apply(&mut self.0);
        Ok(())
    }

    #[track_caller]
    fn refuses(&mut self, transaction: &Transaction, cause: &str) {
        let error = self.run(transaction).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

fn sign(signer: u8, ledger: &str, sequence: u64, change: Change) -> Transaction {
    Transaction::sign(&SigningKey::from_bytes(&[signer; 32]), ledger, sequence, "ann", change, [0; 16]).unwrap()
}

fn import(name: &str) -> Change {
    Change::Import(vec![Entity::new(EntityId::user(name))])
}

#[test]
fn transaction_counts_once_and_in_order() {
    let mut ledger = Ledger::founded();
    let [first, second] = [1, 2].map(|sequence| sign(OWNER, "home", sequence, import("kid")));
    ledger.refuses(&second, "sequence");
    ledger.run(&first).unwrap();
    ledger.refuses(&first, "sequence");
    ledger.run(&second).unwrap();
}

#[test]
fn foreign_transaction_is_refused() {
    let mut ledger = Ledger::founded();
    ledger.refuses(&sign(OWNER, "next door", 1, import("kid")), "another ledger");
    for sequence in [0, 1] {
        ledger.refuses(&sign(STRANGER, "home", sequence, import("kid")), "not a signer");
        ledger.refuses(&sign(STRANGER, "home", sequence, Change::Found), "founded already");
    }
    Ledger::default().refuses(&sign(OWNER, "home", 0, import("kid")), "another ledger");
}

#[test]
fn signature_covers_every_field() {
    let (mut ledger, signed) = (Ledger::founded(), sign(OWNER, "home", 1, import("kid")));
    let forged = sign(STRANGER, "home", 1, import("kid"));
    for altered in [
        Transaction { change: import("thief"), ..signed.clone() },
        Transaction { by: "bob".into(), ..signed.clone() },
        Transaction { salt: Bytes([1; 16]), ..signed.clone() },
        Transaction { sequence: 1, ..sign(OWNER, "home", 0, import("kid")) },
        Transaction { ledger: "home".into(), ..sign(OWNER, "next door", 1, import("kid")) },
        Transaction { signature: Bytes([0; 64]), ..signed.clone() },
        Transaction { signer: signed.signer, ..forged },
    ] {
        ledger.refuses(&altered, "signature is wrong");
    }
    ledger.run(&signed).unwrap();
}

#[test]
fn transaction_sent_as_json_gives_another_host_the_same_state() {
    let mut kid = Entity::new(EntityId::user("kid"));
    kid.attrs = serde_json::from_str(r#"{"share": 0.1, "whole": 2.0, "tags": ["b", "a"], "name": "Jörg\n"}"#).unwrap();
    let (mut here, mut there) = (Ledger::founded(), Ledger::founded());
    for (sequence, change) in (1..).zip([Change::Add(kid), import("guest"), Change::Remove(EntityId::user("guest"))]) {
        let transaction = sign(OWNER, "home", sequence, change);
        here.run(&transaction).unwrap();
        there.run(&serde_json::from_str(&serde_json::to_string(&transaction).unwrap()).unwrap()).unwrap();
    }
    assert_eq!(here, there);
    assert_ne!(here, Ledger::founded());
}
