//! How a sign-in compares with its user's earlier ones. Training, serving and the rules all ask here.

use crate::history::{Sighting, latest};
use crate::network::{HOST, NETWORK, PROVIDER, closeness};

pub(crate) const DAY_MINUTES: u16 = 24 * 60;
/// Times of day this close count as the same habit.
const NEAR_MINUTES: u16 = 90;

/// A feature's name for people, and its value. Nothing is about other users or absolute: no address, hour or country.
///
/// The pause since the last sign-in is left out on purpose. Honest users move after long pauses, so it scores well
/// against attackers who come at the victim's own time, and it would excuse any attacker who waits. In a short
/// history the day of the week stands in for that pause.
type Feature = (&'static str, fn(&Comparison) -> f32);

pub(crate) const FEATURES: [Feature; 13] = [
    ("Whether the browser has signed in before", |it| f32::from(it.browser > 0)),
    ("Whether the browser's cookie has moved", |it| f32::from(it.cookie_moved())),
    ("How often this kind of browser was used", |it| it.share(it.agent)),
    ("Whether the kind of browser is that of last time", |it| f32::from(it.agent_as_last)),
    ("How often this address was used", |it| it.share(it.address)),
    ("How often this network was used", |it| it.share(it.network)),
    ("How often this provider was used", |it| it.share(it.provider)),
    ("How close the address is to a known one", |it| it.nearest as f32),
    ("How often this country was used", |it| it.share(it.country)),
    ("How usual the time of day is", |it| it.share(it.time_of_day)),
    ("How often this user has a new address", |it| it.share(it.addresses)),
    ("How often this user changes provider", |it| it.share(it.provider_changes)),
    ("How many sign-ins are known", |it| it.earlier as f32),
];

pub(crate) type Row = [f32; FEATURES.len()];

/// Unless said otherwise, a field counts the earlier sign-ins that had the same.
#[derive(Default)]
pub(crate) struct Comparison {
    pub(crate) earlier: usize,
    pub(crate) browser: usize,
    pub(crate) browser_and_agent: usize,
    pub(crate) browser_and_address: usize,
    pub(crate) agent: usize,
    pub(crate) address: usize,
    pub(crate) network: usize,
    pub(crate) provider: usize,
    pub(crate) country: usize,
    pub(crate) time_of_day: usize,
    /// How many different addresses there were.
    addresses: usize,
    /// The greatest closeness to an earlier address.
    nearest: u32,
    agent_as_last: bool,
    /// The earlier sign-ins that came from another provider than the one before them.
    provider_changes: usize,
}

impl Comparison {
    pub(crate) fn new(past: &[Sighting], now: &Sighting) -> Self {
        let past = latest(past);
        let mut it = Self { earlier: past.len(), ..Self::default() };
        for then in past {
            let browser = now.browser_key.is_some() && then.browser_key == now.browser_key;
            let (agent, close) = (then.agent == now.agent, closeness(then.address, now.address));
            let apart = then.minute_of_day.abs_diff(now.minute_of_day) % DAY_MINUTES;
            it.browser += usize::from(browser);
            it.browser_and_agent += usize::from(browser && agent);
            it.browser_and_address += usize::from(browser && close == HOST);
            it.agent += usize::from(agent);
            it.address += usize::from(close == HOST);
            it.network += usize::from(close >= NETWORK);
            it.provider += usize::from(close >= PROVIDER);
            it.nearest = it.nearest.max(close);
            it.country += usize::from(then.country == now.country);
            it.time_of_day += usize::from(apart.min(DAY_MINUTES - apart) <= NEAR_MINUTES);
        }
        it.provider_changes =
            past.windows(2).filter(|two| closeness(two[0].address, two[1].address) < PROVIDER).count();
        let mut addresses = Vec::from_iter(past.iter().map(|then| then.address));
        addresses.sort_unstable();
        it.addresses = addresses.chunk_by(PartialEq::eq).count();
        it.agent_as_last = past.last().is_some_and(|last| last.agent == now.agent);
        it
    }

    /// Whether a known cookie comes from a kind of browser that never held it.
    pub(crate) fn cookie_moved(&self) -> bool {
        self.browser > 0 && self.browser_and_agent == 0
    }

    pub(crate) fn row(&self) -> Row {
        FEATURES.map(|(_, value)| value(self))
    }

    fn share(&self, count: usize) -> f32 {
        count as f32 / self.earlier.max(1) as f32
    }
}
