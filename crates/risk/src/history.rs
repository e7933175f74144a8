//! What is remembered of one user's sign-ins.

use std::net::IpAddr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::Agent;

/// The circumstances of one sign-in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sighting {
    /// When it happened.
    pub time: Timestamp,
    /// Minutes after local midnight.
    pub minute_of_day: u16,
    /// The local day, from 1 for Monday to 7 for Sunday.
    pub weekday: u8,
    /// Where it came from.
    pub address: IpAddr,
    /// Identifies the secret cookie that this account gave this browser at an earlier completed sign-in.
    /// In a history, it is the key that the browser held or was then given.
    pub browser_key: Option<u64>,
    /// What the browser said that it is.
    pub agent: Agent,
    /// The address's country, where that is known.
    pub country: Option<SmolStr>,
}

/// One user's sign-ins with a known outcome, oldest first. Failed attempts have no place here, so they teach nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct History {
    /// Those that ended in a session, and that nobody disowned.
    pub completed: Vec<Sighting>,
    /// Those that a person confirmed to be someone else's.
    pub hostile: Vec<Sighting>,
}

impl History {
    /// How many of each kind are kept. The oldest goes first.
    pub const KEPT: usize = 256;

    /// Remembers a completed sign-in.
    pub fn add_completed(&mut self, sighting: Sighting) {
        push(&mut self.completed, sighting);
    }

    /// Remembers a sign-in that was someone else's.
    pub fn add_hostile(&mut self, sighting: Sighting) {
        push(&mut self.hostile, sighting);
    }

    /// Takes the user's word that the completed sign-in of this time was not theirs.
    pub fn disown(&mut self, time: Timestamp) {
        for sighting in self.completed.extract_if(.., |sighting| sighting.time == time) {
            push(&mut self.hostile, sighting);
        }
    }
}

/// The order is that of arrival: sorting by time would drop the newest after the clock has jumped back.
fn push(list: &mut Vec<Sighting>, sighting: Sighting) {
    list.push(sighting);
    list.drain(..list.len().saturating_sub(History::KEPT));
}

/// The end of a list that came from outside, so that work stays bounded.
pub(crate) fn latest(list: &[Sighting]) -> &[Sighting] {
    &list[list.len().saturating_sub(History::KEPT)..]
}
