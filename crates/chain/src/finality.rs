//! Checks that a block is final, with plain Ed25519 and across changes of validators.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{ChainError, Genesis, Header, Key, Validator, check_validators, encode};

/// How many of `validators` must sign: more than two thirds.
pub fn quorum(validators: usize) -> usize {
    validators - validators.saturating_sub(1) / 3
}

/// One validator's vote to finalise.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Vote {
    /// The validator's place in its set, sorted by key.
    pub signer: u16,
    /// Its 64-byte signature.
    pub signature: Vec<u8>,
}

/// A simplex finalisation, less the epoch and the digest, which the header gives.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Certificate {
    /// The view in which the block was proposed.
    pub view: u64,
    /// The view of its parent.
    pub parent_view: u64,
    /// The votes, by rising signer.
    #[serde(deserialize_with = "crate::counted")]
    pub votes: Vec<Vote>,
}

impl Certificate {
    /// The bytes that each vote signs.
    pub fn message(&self, namespace: &[u8], header: &Header) -> Vec<u8> {
        // Postcard and simplex both write lengths and integers as LEB128, and arrays bare.
        encode(&([namespace, b"_FINALIZE"].concat(), header.epoch, self.view, self.parent_view, header.digest()))
    }
}

/// A header, and why it is final.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finality {
    /// The header that is proven.
    pub header: Header,
    /// For a block with no certificate of its own: its child, and so on up to a block that has one.
    pub descendants: Vec<Header>,
    /// The certificate of the last descendant, or else of the header.
    pub certificate: Certificate,
}

/// Every set of validators from the genesis on, each proven by the one before. Clones share their memory.
#[derive(Clone, Debug)]
pub struct Succession {
    namespace: Arc<[u8]>,
    founders: Arc<[Validator]>,
    handovers: Arc<Vec<Finality>>,
}

impl Succession {
    /// Knows the founding validators only.
    pub fn new(genesis: &Genesis) -> Self {
        let founders = genesis.validators.as_slice().into();
        Self { namespace: genesis.namespace().into(), founders, handovers: Arc::default() }
    }

    /// The newest set known.
    pub fn validators(&self) -> &[Validator] {
        self.set_after(self.handovers.len())
    }

    /// The set that votes in `epoch`, if no later handover is missing.
    pub fn validators_in(&self, epoch: u64) -> &[Validator] {
        self.set_after(self.handovers.partition_point(|handover| handover.header.epoch < epoch))
    }

    /// The first epoch of the newest set.
    pub fn since_epoch(&self) -> u64 {
        self.handovers.last().map_or(0, |last| last.header.epoch.saturating_add(1))
    }

    /// The blocks that changed the set, oldest first.
    pub fn handovers(&self) -> &[Finality] {
        &self.handovers
    }

    /// Takes the set that a final block names. A handover older than the newest set changes nothing.
    pub fn follow(&mut self, handover: &Finality) -> Result<(), ChainError> {
        if handover.header.epoch < self.since_epoch() {
            return Ok(());
        }
        self.check(handover)?;
        check_validators(handover.header.next.as_deref().unwrap_or_default())
            .map_err(|cause| ChainError::malformed("the change of validators", cause))?;
        Arc::make_mut(&mut self.handovers).push(handover.clone());
        Ok(())
    }

    /// The header, if a quorum of its epoch's validators made it final.
    pub fn check<'a>(&self, finality: &'a Finality) -> Result<&'a Header, ChainError> {
        let Finality { header, descendants, certificate } = finality;
        let refuse = |cause: &str| Err(ChainError::NotFinal { height: header.height, cause: cause.to_owned() });
        let mut signed = header;
        for child in descendants {
            if child.parent != signed.digest() {
                return refuse("the signed block does not descend from it");
            }
            signed = child;
        }
        let earlier = self.handovers.partition_point(|handover| handover.header.epoch < signed.epoch);
        if let Some(Finality { header: last, .. }) = self.handovers.get(earlier)
            && header != last
            && (header.height >= last.height || header.time_ms > last.time_ms)
        {
            return refuse("it is signed by validators that had been replaced by then");
        }
        let mut keys: Vec<Key> = self.set_after(earlier).iter().map(|validator| validator.key).collect();
        keys.sort_unstable();
        let (votes, needed) = (&certificate.votes, quorum(keys.len()).max(1));
        if !votes.is_sorted_by(|first, second| first.signer < second.signer) {
            return refuse("a validator's vote is repeated or out of order");
        }
        if votes.len() < needed {
            return refuse(&format!("{} of {} validators signed it, and {needed} must", votes.len(), keys.len()));
        }
        let message = certificate.message(&self.namespace, signed);
        let holds =
            |vote: &Vote| keys.get(usize::from(vote.signer)).is_some_and(|key| key.signed(&message, &vote.signature));
        if !votes.iter().all(holds) {
            return refuse("a signature is not by a validator of its epoch");
        }
        Ok(header)
    }

    fn set_after(&self, handovers: usize) -> &[Validator] {
        self.handovers[..handovers].last().and_then(|last| last.header.next.as_deref()).unwrap_or(&self.founders)
    }
}
