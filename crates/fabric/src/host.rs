//! Runs the contracts for one proposal: what a validator does for a block, on Fabric's terms.

use std::collections::BTreeSet;

use hearthgate_chain::fabric::{Channel, Says, Statement};
use hearthgate_chain::wire::MAX_PREFIXES;
use hearthgate_chain::{Genesis, Hash, Key};
use hearthgate_contracts::consortium::signers::{self, Role, Signer};
use hearthgate_contracts::consortium::{self, Call, Contracts, Envelope, Inadmissible, Moment, anchors, homes};
use hearthgate_contracts::{State, StateError, Writes};
use hearthgate_types::{Problem, quoted};

use crate::caller::Caller;
use crate::{AuditKey, FOUND, READ, SUBMIT};

/// A caller's time may be this far from an endorser's.
const SKEW_SECONDS: i64 = 10;
/// Holds the id of the genesis. It is written once.
const FOUNDED: &str = "fabric/founded";
const STAMPS: &str = "stamps/";
/// A signer's stamps are spread over so many keys, so that its transactions in one block seldom conflict.
const LANES: i64 = 16;
/// Leads each value. It also keeps a CouchDB state database from taking values for JSON and spelling them anew.
const VALUE_VERSION: u8 = 1;

/// The chaincode of one consortium.
pub struct Host {
    genesis: Genesis,
    ledger: Hash,
    channel: Channel,
    secret: AuditKey,
    contracts: Contracts,
}

/// Why a proposal is not endorsed.
pub(crate) enum Failure {
    /// The caller is at fault.
    Refused(String),
    /// This service or its peer is.
    Broken(String),
}

/// What a peer is asked to sign.
pub(crate) struct Simulated {
    pub(crate) statement: Vec<u8>,
    pub(crate) writes: Writes,
    /// The tags of what it changes.
    pub(crate) event: Vec<u8>,
}

/// The peer's state as the contracts must see it.
struct View<'a> {
    stored: &'a dyn State,
    draws: [u8; 32],
    lane: i64,
}

impl Host {
    /// It serves only this genesis, so a ledger is founded only on one that the endorsers' operators have all chosen.
    pub fn new(genesis: Genesis, secret: AuditKey) -> Result<Self, Problem> {
        let channel = crate::client::channel(&genesis)?.clone();
        Ok(Self { ledger: genesis.id(), genesis, channel, secret, contracts: Contracts::default() })
    }

    pub(crate) fn run(
        &self,
        stored: &dyn State,
        channel: &str,
        caller: &Caller,
        arguments: &[Vec<u8>],
    ) -> Result<Simulated, Failure> {
        self.admit(channel, caller)?;
        let mut view = View { stored, draws: self.secret.derive("draws", &self.ledger), lane: 0 };
        let arguments: Vec<&[u8]> = arguments.iter().map(Vec::as_slice).collect();
        let (says, writes) = match (view.get(FOUNDED)?, &arguments[..]) {
            (None, [FOUND]) => self.found(caller)?,
            (None, _) => {
                return refuse("the ledger is not founded yet; a member runs `hearthgate-bridge fabric found`");
            }
            (Some(id), _) if id != self.ledger => {
                return Err(Failure::Broken(
                    "the ledger was founded on another genesis file than this service's".into(),
                ));
            }
            (_, [FOUND]) => return refuse("the ledger is founded already"),
            (_, [SUBMIT, envelope]) => self.submit(&mut view, caller, envelope)?,
            (_, [READ, key, prefixes @ ..]) => (self.read(&view, caller, key, prefixes)?, Writes::default()),
            _ => return refuse("the chaincode's functions are found, submit and read, as the relay calls them"),
        };
        let changed: BTreeSet<_> =
            writes.0.keys().filter(|key| !key.starts_with(STAMPS)).map(|it| section(it)).collect();
        let anything = (!changed.is_empty()).then_some("");
        let event = changed.into_iter().chain(anything).flat_map(|section| self.tag(section)).collect();
        let statement = Statement { ledger: self.ledger, time_ms: caller.time.as_millisecond(), says }.encode();
        Ok(Simulated { statement, writes: view.stored_as(writes), event })
    }

    fn admit(&self, called_on: &str, caller: &Caller) -> Result<(), Failure> {
        let Channel { channel, chaincode, .. } = &self.channel;
        if (called_on, &caller.chaincode) != (channel, chaincode) {
            let called = format!("{:.100} on the channel {called_on:.100}", caller.chaincode);
            return refuse(format_args!("{called} was called, and the genesis file names {chaincode} on {channel}"));
        }
        let skew = caller.time.duration_since(crate::now()).as_secs_f64().abs();
        if skew > SKEW_SECONDS as f64 {
            let cause = format!("the proposal's time is {skew:.0} s from an endorser's, and may be {SKEW_SECONDS} s");
            return refuse(format_args!("{cause}; check both machines' clocks"));
        }
        Ok(())
    }

    fn found(&self, caller: &Caller) -> Result<(Says, Writes), Failure> {
        if !self.genesis.members.iter().any(|member| caller.is(Role::Member, &member.name, &member.name)) {
            return refuse(format_args!("{caller} is not a founding member's, nor an admin's of one"));
        }
        let mut writes = consortium::found(&self.genesis).map_err(|error| Failure::Broken(error.to_string()))?;
        writes.0.insert(FOUNDED.into(), Some(self.ledger.into()));
        Ok((Says::Founded, writes))
    }

    fn submit(&self, view: &mut View<'_>, caller: &Caller, envelope: &[u8]) -> Result<(Says, Writes), Failure> {
        let verified = Envelope::decode(envelope)?.verify(&self.ledger)?;
        // One stamp always has one lane, so it still counts once.
        view.lane = verified.stamp().rem_euclid(LANES);
        let signer = consortium::admit(view, &verified, caller.time)?;
        caller.require(&signer).map_err(Failure::Refused)?;
        if matches!(verified.call(), Call::Register(_)) {
            require_own_name(view, &signer)?;
        }
        let moment = Moment { time: caller.time, beacon: None };
        let executed = self.contracts.execute(view, &verified, moment)?;
        Ok((Says::Ran { id: verified.id(), outcome: executed.outcome, entry: executed.entry }, executed.writes))
    }

    fn read(&self, view: &View<'_>, caller: &Caller, key: &[u8], prefixes: &[&[u8]]) -> Result<Says, Failure> {
        let Ok(key) = key.try_into().map(Key) else { return refuse("a read starts with the reader's key") };
        let Some(signer) = signers::signer(view, key)? else { return refuse("the reader's key is not registered") };
        caller.require(&signer).map_err(Failure::Refused)?;
        if prefixes.len() > MAX_PREFIXES {
            return refuse(format_args!("a read takes at most {MAX_PREFIXES} prefixes"));
        }
        let (mut rows, mut tags) = (Vec::new(), BTreeSet::new());
        for prefix in prefixes {
            let Ok(prefix) = str::from_utf8(prefix) else { return refuse("a prefix is not text") };
            if !consortium::may_read(view, key, prefix)? {
                return refuse(format_args!("the {} {} may not read {}", signer.role, signer.name, quoted(&prefix)));
            }
            rows.extend(view.scan(prefix)?.into_iter().map(|(key, value)| (key.into_bytes(), value)));
            tags.insert(self.tag(section(prefix)));
        }
        Ok(Says::Rows { asked: crate::asked(prefixes), rows, tags: tags.into_iter().collect() })
    }

    /// Every home hears every event. Keyed, a tag means something only to those who may read its section.
    fn tag(&self, section: &str) -> [u8; 8] {
        self.secret.derive("tag", section.as_bytes())
    }
}

impl View<'_> {
    fn place(&self, key: &str) -> String {
        if key.starts_with(STAMPS) { format!("{key}/{}", self.lane) } else { key.into() }
    }

    fn stored_as(&self, Writes(writes): Writes) -> Writes {
        let versioned = |value: Vec<u8>| [&[VALUE_VERSION][..], &value].concat();
        Writes(writes.into_iter().map(|(key, value)| (self.place(&key), value.map(versioned))).collect())
    }

    fn open(&self, key: &str, stored: &[u8]) -> Result<Vec<u8>, StateError> {
        match stored {
            [VALUE_VERSION, value @ ..] => anchors::draw(key, value.into(), &self.draws),
            _ => Err(StateError(format!("{key} was written by a newer hearthgate, or by another chaincode"))),
        }
    }
}

impl State for View<'_> {
    fn get(&self, key: &str) -> Result<Option<Vec<u8>>, StateError> {
        self.stored.get(&self.place(key))?.map(|stored| self.open(key, &stored)).transpose()
    }

    fn scan(&self, prefix: &str) -> Result<Vec<(String, Vec<u8>)>, StateError> {
        let rows = self.stored.scan(prefix)?.into_iter();
        rows.map(|(key, stored)| self.open(&key, &stored).map(|value| (key, value))).collect()
    }
}

impl From<StateError> for Failure {
    fn from(error: StateError) -> Self {
        Self::Broken(error.to_string())
    }
}

impl From<Inadmissible> for Failure {
    fn from(error: Inadmissible) -> Self {
        match error {
            Inadmissible::State(error) => error.into(),
            refusal => Self::Refused(refusal.to_string()),
        }
    }
}

/// A certificate gives a name and no role, so two signers of one name and member could read as each other.
fn require_own_name(state: &dyn State, Signer { role, name, member, .. }: &Signer) -> Result<(), Failure> {
    let other = if *role == Role::Gateway { signers::user(state, name)? } else { homes::gateway(state, name)? };
    if name == member || other.is_some_and(|other| other.claims.member == *member) {
        return refuse(format_args!("on Fabric, {member} and its users and homes cannot share the name {name}"));
    }
    Ok(())
}

/// The part of the state that a key is in: one home, or else its first folder. A prefix that spans parts has none.
fn section(key: &str) -> &str {
    let end = key.match_indices('/').nth(usize::from(key.starts_with("home/")));
    end.map_or("", |(end, _)| &key[..end])
}

fn refuse<T>(cause: impl ToString) -> Result<T, Failure> {
    Err(Failure::Refused(cause.to_string()))
}

#[cfg(test)]
mod tests {
    use hearthgate_contracts::Rows;

    use super::*;

    #[test]
    fn newer_value_is_refused() {
        let stored = Rows::from([("old".into(), vec![VALUE_VERSION, 7]), ("new".into(), vec![VALUE_VERSION + 1, 7])]);
        let view = View { stored: &stored, draws: [0; 32], lane: 0 };
        assert_eq!(view.get("old").unwrap(), Some(vec![7]));
        assert!(view.get("new").unwrap_err().to_string().contains("newer hearthgate"));
    }
}
