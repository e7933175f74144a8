//! Transactions that wait for a block, bounded in all, by member and by signer.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use hearthgate_chain::{Hash, Key};
use hearthgate_contracts::consortium::Verified;
use smol_str::SmolStr;
use tokio::sync::oneshot;

use crate::Rejection;
use crate::saving::Record;

const MAX_BYTES: usize = 16 << 20;
/// A member that floods leaves three quarters to the others.
const MAX_MEMBER_BYTES: usize = MAX_BYTES / 4;
/// One home cannot take its member's share, nor much more than half a block.
const MAX_SIGNER_BYTES: usize = MAX_MEMBER_BYTES / 8;
/// More would fall out of the signer's replay window before they ran.
const MAX_PER_SIGNER: usize = 64;
/// What a small transaction is charged, for the memory around its bytes.
const MIN_CHARGE_BYTES: usize = 1024;
/// The most callers that wait for one transaction.
const MAX_WAITERS: usize = 16;

pub(crate) type Reply = Result<Arc<Record>, Rejection>;
/// Someone who submitted a transaction here.
pub(crate) type Waiter = oneshot::Sender<Reply>;

pub(crate) struct Pending {
    pub(crate) transaction: Arc<Verified>,
    member: SmolStr,
    /// When it came.
    pub(crate) seen: Duration,
    pub(crate) waiters: Vec<Waiter>,
}

impl Pending {
    pub(crate) fn new(transaction: Verified, member: SmolStr, seen: Duration) -> Self {
        Self { transaction: Arc::new(transaction), member, seen, waiters: Vec::new() }
    }

    pub(crate) fn wait(&mut self, waiter: Waiter) {
        self.waiters.retain(|waiter| !waiter.is_closed());
        if self.waiters.len() < MAX_WAITERS {
            self.waiters.push(waiter);
        } else {
            drop(waiter.send(Err(Rejection::Busy("too many callers wait for this transaction"))));
        }
    }

    pub(crate) fn answer(self, answer: &Reply) {
        self.waiters.into_iter().for_each(|waiter| drop(waiter.send(answer.clone())));
    }

    fn charge(&self) -> usize {
        self.transaction.bytes().len().max(MIN_CHARGE_BYTES)
    }
}

#[derive(Default)]
pub(crate) struct Mempool {
    /// By stamp, which is the order that the replay window needs.
    queue: BTreeMap<(i64, Hash), Pending>,
    stamps: HashMap<Hash, i64>,
    bytes: usize,
    member_bytes: HashMap<SmolStr, usize>,
    /// Each signer's transactions and bytes.
    signers: HashMap<Key, (usize, usize)>,
}

impl Mempool {
    pub(crate) fn len(&self) -> usize {
        self.queue.len()
    }

    pub(crate) fn get(&mut self, id: &Hash) -> Option<&mut Pending> {
        self.queue.get_mut(&(*self.stamps.get(id)?, *id))
    }

    pub(crate) fn iter(&mut self) -> impl Iterator<Item = &mut Pending> {
        self.queue.values_mut()
    }

    pub(crate) fn into_pending(self) -> impl Iterator<Item = Pending> {
        self.queue.into_values()
    }

    /// Adds a transaction that is not here yet.
    pub(crate) fn insert(&mut self, pending: Pending) -> Result<(), Rejection> {
        let (transaction, charge) = (&pending.transaction, pending.charge());
        let (count, bytes) = self.signers.get(&transaction.signer()).copied().unwrap_or_default();
        if count >= MAX_PER_SIGNER || bytes + charge > MAX_SIGNER_BYTES {
            return Err(Rejection::Busy("this signer's share of the mempool is full"));
        }
        if self.member_bytes.get(&pending.member).is_some_and(|bytes| bytes + charge > MAX_MEMBER_BYTES) {
            return Err(Rejection::Busy("this member's share of the mempool is full"));
        }
        if self.bytes + charge > MAX_BYTES {
            return Err(Rejection::Busy("the mempool is full"));
        }
        self.bytes += charge;
        *self.member_bytes.entry(pending.member.clone()).or_default() += charge;
        self.signers.insert(transaction.signer(), (count + 1, bytes + charge));
        self.stamps.insert(transaction.id(), transaction.stamp());
        self.queue.insert((transaction.stamp(), transaction.id()), pending);
        Ok(())
    }

    pub(crate) fn remove(&mut self, id: &Hash) -> Option<Pending> {
        let pending = self.queue.remove(&(self.stamps.remove(id)?, *id))?;
        self.bytes -= pending.charge();
        // Members are few, so theirs may stay at zero.
        self.member_bytes.entry(pending.member.clone()).and_modify(|bytes| *bytes -= pending.charge());
        let signer = pending.transaction.signer();
        if let Some((count @ 2.., bytes)) = self.signers.remove(&signer) {
            self.signers.insert(signer, (count - 1, bytes - pending.charge()));
        }
        Some(pending)
    }
}
