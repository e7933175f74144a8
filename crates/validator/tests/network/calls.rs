//! Signs the transactions that the tests send.

use std::cell::Cell;
use std::time::Duration;

use ed25519_dalek::SigningKey;
use hearthgate_chain::{Genesis, Hash};
use hearthgate_contracts::consortium::decisions::Ask;
use hearthgate_contracts::consortium::signers::{Certificate, Claims, Registration, Role};
use hearthgate_contracts::consortium::{Call, Envelope};
use hearthgate_log::LogKey;
use hearthgate_validator::keys;
use jiff::{SignedDuration, Timestamp};

pub(crate) struct Caller {
    pub(crate) key: SigningKey,
    ledger: Hash,
    stamp: Cell<i64>,
}

impl Caller {
    pub(crate) fn new(genesis: &Genesis, key: SigningKey) -> Self {
        Self { key, ledger: genesis.id(), stamp: Cell::new(0) }
    }

    pub(crate) fn sign(&self, now: Duration, call: &Call) -> Envelope {
        self.stamp.set((now.as_micros() as i64).max(self.stamp.get() + 1));
        Envelope::sign(&self.key, &self.ledger, self.stamp.get(), call).unwrap()
    }

    /// A gateway that this member certifies, and the transaction that registers it.
    pub(crate) fn certify(&self, genesis: &Genesis, number: u8, now: Duration) -> (Self, Envelope) {
        let member = genesis.members.iter().find(|member| member.key == keys::public(&self.key)).unwrap();
        let mut seed = self.key.to_bytes();
        seed[..2].copy_from_slice(&[number, 0xff]);
        let (home, name) = (Self::new(genesis, seed.into()), format!("{}-home{number}", member.name));
        let issued = Timestamp::UNIX_EPOCH + now;
        let claims = Claims {
            role: Role::Gateway,
            name: name.as_str().into(),
            member: member.name.as_str().into(),
            key: keys::public(&home.key),
            limit: None,
            attrs: Default::default(),
            issued,
            expires: issued + SignedDuration::from_hours(24),
        };
        let certificate = Certificate::issue(&self.key, &self.ledger, claims).unwrap();
        let log = Some(LogKey::new(&name, &seed).unwrap().public().to_string());
        let registration = home.sign(now, &Call::Register(Box::new(Registration { certificate, log })));
        (home, registration)
    }
}

/// A full evaluation. It leaves an entry whatever the verdict.
pub(crate) fn evaluation() -> Call {
    let (context, facts) = Default::default();
    Call::FullEvaluateRequest(Ask {
        by: None,
        device: "charger".into(),
        action: "read".into(),
        context,
        facts,
        order: None,
    })
}

/// One value from a validator's metrics.
pub(crate) fn metric(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(&format!("hearthgate_validator_{name} "))?.parse().ok())
}
