//! Bounds the connections. A full room turns out an old one, so that nobody can lock others out by filling it.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::net::IpAddr;
use std::sync::Arc;

use hearthgate_chain::Key;
use parking_lot::Mutex;
use tokio::sync::Notify;

/// Connections in their handshake, or under a key that is not registered.
const STRANGERS: usize = 1024;
const REGISTERED: usize = 16_384;
const PER_KEY: usize = 16;

#[derive(Default)]
pub(super) struct Door(Mutex<Rooms>);

#[derive(Default)]
struct Rooms {
    last_number: u64,
    strangers: Room<IpAddr>,
    registered: Room<Key>,
}

/// Connections by who holds them, and then by age.
struct Room<Holder> {
    seats: HashMap<Holder, BTreeMap<u64, Arc<Notify>>>,
    taken: usize,
}

/// One connection's place, until it is dropped.
pub(super) struct Seat {
    door: Arc<Door>,
    number: u64,
    network: IpAddr,
    key: Option<Key>,
    /// Tells the connection to close.
    pub(super) lost: Arc<Notify>,
}

impl Door {
    pub(super) fn enter(self: &Arc<Self>, from: IpAddr) -> Seat {
        let network = hearthgate_types::network(from);
        let mut rooms = self.0.lock();
        rooms.last_number += 1;
        let seat = Seat { door: self.clone(), number: rooms.last_number, network, key: None, lost: Arc::default() };
        rooms.strangers.add(network, &seat, STRANGERS, STRANGERS);
        seat
    }
}

impl Seat {
    pub(super) fn is_registered(&self) -> bool {
        self.key.is_some()
    }

    pub(super) fn register(&mut self, key: Key) {
        let mut rooms = self.door.0.lock();
        rooms.strangers.remove(&self.network, self.number);
        rooms.registered.add(key, self, PER_KEY, REGISTERED);
        self.key = Some(key);
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut rooms = self.door.0.lock();
        match &self.key {
            Some(key) => rooms.registered.remove(key, self.number),
            None => rooms.strangers.remove(&self.network, self.number),
        }
    }
}

impl<Holder: Copy + Eq + Hash> Room<Holder> {
    fn add(&mut self, holder: Holder, seat: &Seat, each: usize, all: usize) {
        let crowding = if self.seats.get(&holder).is_some_and(|held| held.len() >= each) {
            self.seats.get_key_value(&holder)
        } else if self.taken >= all {
            self.seats.iter().min_by_key(|(_, held)| (usize::MAX - held.len(), held.keys().next()))
        } else {
            None
        };
        if let Some((&crowder, held)) = crowding
            && let Some((&oldest, lost)) = held.first_key_value()
        {
            lost.notify_one();
            self.remove(&crowder, oldest);
        }
        self.seats.entry(holder).or_default().insert(seat.number, seat.lost.clone());
        self.taken += 1;
    }

    fn remove(&mut self, holder: &Holder, number: u64) {
        let Some(held) = self.seats.get_mut(holder) else { return };
        self.taken -= usize::from(held.remove(&number).is_some());
        if held.is_empty() {
            self.seats.remove(holder);
        }
    }
}

impl<Holder> Default for Room<Holder> {
    fn default() -> Self {
        Self { seats: HashMap::new(), taken: 0 }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn lost(seats: &[Seat]) -> Vec<usize> {
        (0..seats.len()).filter(|&index| seats[index].lost.notified().now_or_never().is_some()).collect()
    }

    #[test]
    fn crowd_from_one_network_turns_out_only_its_own() {
        let door = Arc::<Door>::default();
        let mut seats = vec![door.enter([192, 0, 2, 1].into())];
        seats.extend((0..=STRANGERS as u16).map(|host| door.enter([0x2001, 0xdb8, 0, 0, 0, 0, 0, host].into())));
        assert_eq!(lost(&seats), [1, 2]);
        drop(seats);
        assert_eq!(door.0.lock().strangers.taken, 0);
    }

    #[test]
    fn key_with_too_many_connections_loses_its_oldest() {
        let door = Arc::<Door>::default();
        let mut seats: Vec<_> = (0..PER_KEY + 2).map(|_| door.enter([192, 0, 2, 1].into())).collect();
        seats.iter_mut().enumerate().for_each(|(index, seat)| seat.register(Key([index.min(1) as u8; 32])));
        assert_eq!(lost(&seats), [1]);
    }
}
