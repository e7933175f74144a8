//! Acknowledgements, which must keep the order of their messages whether the guard or the other side gives them.

use std::collections::{HashMap, VecDeque};

use hearthgate_gateway::{Allowed, Recorded};
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use crate::wire::Pipe;

/// A sender is not read from while it is owed this many.
const OWED: usize = 8192;
/// Sessions that broke off in the middle of a QoS 2 command, and have not come back.
const SESSIONS: usize = 8192;

/// The acknowledgements that one side is waiting for.
#[derive(Default)]
pub(super) struct Acks(VecDeque<Owed>);

enum Owed {
    /// The other side will give it.
    Relayed(Sent),
    /// The guard's own, which waits for its turn.
    Own(Box<[u8]>),
}

/// A message that was passed on.
#[derive(Default)]
pub(super) struct Sent {
    pub(super) id: u16,
    /// Whether it has a record, so that a repeat of it must not be decided or passed on again.
    pub(super) recorded: bool,
    pub(super) allowed: Option<Box<Recorded<Allowed>>>,
}

impl Acks {
    pub(super) fn is_full(&self) -> bool {
        self.0.len() >= OWED
    }

    pub(super) fn awaits(&self, id: u16) -> bool {
        self.position(id).is_some()
    }

    pub(super) fn expect(&mut self, sent: Sent) {
        self.0.push_back(Owed::Relayed(sent));
    }

    /// Answers for a message that was not passed on.
    pub(super) fn give(&mut self, ack: &[u8], sender: &mut Pipe) {
        if self.0.is_empty() { sender.send(ack) } else { self.0.push_back(Owed::Own(ack.into())) }
    }

    /// Passes on the other side's answer, and those that waited for it.
    pub(super) fn relay(&mut self, id: u16, ack: &[u8], sender: &mut Pipe) -> Sent {
        sender.send(ack);
        let answered = self.position(id).and_then(|at| self.0.remove(at));
        while let Some(Owed::Own(ack)) = self.0.front() {
            sender.send(ack);
            self.0.pop_front();
        }
        match answered {
            Some(Owed::Relayed(sent)) => sent,
            _ => Sent::default(),
        }
    }

    /// The commands that were passed on and never answered.
    pub(super) fn unanswered(&self) -> impl Iterator<Item = &Recorded<Allowed>> {
        self.0.iter().filter_map(|owed| if let Owed::Relayed(sent) = owed { sent.allowed.as_deref() } else { None })
    }

    pub(super) fn shrink(&mut self) {
        self.0.shrink_to_fit();
    }

    fn position(&self, id: u16) -> Option<usize> {
        self.0.iter().position(|owed| matches!(owed, Owed::Relayed(sent) if sent.id == id))
    }
}

/// For each session, the recorded QoS 2 messages that have their PUBREC and that the client has not released.
/// It outlives a connection, since a client repeats them on its next one.
#[derive(Default)]
pub(super) struct Unreleased(Mutex<HashMap<Box<str>, FxHashSet<u16>>>);

impl Unreleased {
    pub(super) fn has(&self, session: &str, id: u16) -> bool {
        self.0.lock().get(session).is_some_and(|ids| ids.contains(&id))
    }

    pub(super) fn add(&self, session: &str, id: u16) {
        let mut sessions = self.0.lock();
        if sessions.len() >= SESSIONS && !sessions.contains_key(session) {
            sessions.extract_if(|_, _| true).next();
        }
        sessions.entry(session.into()).or_default().insert(id);
    }

    pub(super) fn release(&self, session: &str, id: u16) {
        let mut sessions = self.0.lock();
        if sessions.get_mut(session).is_some_and(|ids| ids.remove(&id) && ids.is_empty()) {
            sessions.remove(session);
        }
    }

    pub(super) fn forget(&self, session: &str) {
        self.0.lock().remove(session);
    }
}
