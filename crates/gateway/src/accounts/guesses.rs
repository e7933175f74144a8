//! Whose guesses count together.
//!
//! A browser that has signed in to the account has tries of its own, so no stranger can use them up.
//! Any other shares its tries with its address; and at an address that is new to the account, with every stranger.

use std::net::IpAddr;
use std::time::Instant;

use hearthgate_identity::{Account, Throttle, fold};
use hearthgate_types::network;
use parking_lot::Mutex;

use super::sign_in::browser_key;
use super::{AccountError, Visitor};

pub(super) struct Guesses {
    throttle: Mutex<Throttle<Key>>,
    started: Instant,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Secret {
    Password,
    Code,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    Browser(Secret, u64),
    NameAt(Secret, String, IpAddr),
    /// From any address that is, or is not, the home's.
    Name(Secret, String, bool),
    Address(IpAddr),
    NewPassword(String),
}

/// The keys under which one try counts, each with its free tries. The first is the narrowest.
pub(super) struct Try(Vec<(Key, u32)>);

impl Guesses {
    pub(super) fn new() -> Self {
        Self { throttle: Mutex::default(), started: Instant::now() }
    }

    pub(super) fn take(&self, Try(keys): &Try) -> Result<(), AccountError> {
        self.throttle.lock().take(keys, self.started.elapsed()).map_err(AccountError::Throttled)
    }

    /// Gives back a try that was never checked.
    pub(super) fn refund(&self, Try(keys): &Try) {
        let mut throttle = self.throttle.lock();
        keys.iter().for_each(|(key, _)| throttle.refund(key));
    }

    /// A password counts as right only once its sign-in is complete, or whoever has nothing else could try without end.
    pub(super) fn was_right(&self, counted: &Try) {
        self.refund(counted);
        counted.0.first().into_iter().for_each(|(key, _)| self.throttle.lock().clear(key));
    }
}

impl Try {
    /// A name with no account is throttled like any other.
    pub(super) fn new(secret: Secret, name: &str, visitor: &Visitor, account: Option<&Account>) -> Self {
        if let Some(browser) = account.and_then(|account| browser_key(visitor, account)) {
            return Self(vec![(Key::Browser(secret, browser), 10)]);
        }
        let (name, address) = (fold(name), network(visitor.address));
        let mut keys = vec![(Key::NameAt(secret, name.clone(), address), 5), (Key::Address(address), 100)];
        if account.is_none_or(|account| !account.addresses.contains(&address)) {
            keys.push((Key::Name(secret, name, visitor.local), if secret == Secret::Code { 20 } else { 100 }));
        }
        Self(keys)
    }

    /// Each takes a turn at hashing from those who sign in.
    pub(super) fn new_password(name: &str) -> Self {
        Self(vec![(Key::NewPassword(fold(name)), 20)])
    }
}
