//! Whose guesses count together.
//!
//! A browser that has signed in to the account has tries of its own, so no stranger can use them up.
//! Any other shares its tries with its address; and from outside the home, with every stranger.

use std::net::{IpAddr, Ipv6Addr};
use std::time::Instant;

use hearthgate_identity::{Throttle, fold};
use parking_lot::Mutex;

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
}

/// A try that has been counted. The first key is the narrowest.
pub(super) struct Try(Vec<(Key, u32)>);

impl Guesses {
    pub(super) fn new() -> Self {
        Self { throttle: Mutex::default(), started: Instant::now() }
    }

    /// A name with no account is throttled like any other.
    pub(super) fn take(
        &self,
        secret: Secret,
        name: &str,
        visitor: &Visitor,
        browser: Option<u64>,
    ) -> Result<Try, AccountError> {
        let (name, address) = (fold(name), network(visitor.address));
        let keys = match browser {
            Some(browser) => vec![(Key::Browser(secret, browser), 10)],
            None => vec![
                (Key::NameAt(secret, name.clone(), address), 5),
                (Key::Name(secret, name, visitor.local), if secret == Secret::Code { 20 } else { 100 }),
                (Key::Address(address), 100),
            ],
        };
        self.throttle.lock().take(&keys, self.started.elapsed()).map_err(AccountError::Throttled)?;
        Ok(Try(keys))
    }

    pub(super) fn was_right(&self, Try(keys): &Try) {
        let mut throttle = self.throttle.lock();
        keys.iter().for_each(|(key, _)| throttle.refund(key));
        keys.first().into_iter().for_each(|(key, _)| throttle.clear(key));
    }
}

/// One IPv6 customer has a whole /64.
pub(super) fn network(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        v4 => v4,
    }
}
