//! How transactions reach the mempool, from callers and from other validators, and how stale ones leave it.

use std::sync::Arc;
use std::time::Duration;

use hearthgate_chain::{Finality, Hash, Section};
use hearthgate_consensus::Topic;
use hearthgate_contracts::consortium::{self, Envelope, Inadmissible, Verified};
use jiff::Timestamp;
use tokio::sync::{mpsc, oneshot};

use crate::execution::{Executed, View};
use crate::mempool::{Pending, Reply, Waiter};
use crate::node::Live;
use crate::{Node, block};

/// The most submissions whose signatures have yet to be checked.
pub(crate) const MAX_QUEUED: usize = 2048;
const MAX_BATCH: usize = 256;
const MAX_GOSSIP_BYTES: usize = 256 << 10;
/// With this many waiting, the next block is a while off, and a pause makes larger batches at no cost in time.
const CROWD: usize = 64;
const CROWDED_PAUSE: Duration = Duration::from_millis(10);
/// Keeps gossip within the network's quota.
const PAUSE: Duration = Duration::from_millis(1);
/// A transaction that has waited this long is judged again, and passed on again if it was submitted here.
const PATIENCE: Duration = Duration::from_secs(2);

/// A transaction's outcome, with its proof.
#[derive(Clone, Debug)]
pub struct Settled {
    /// The block that holds the transaction.
    pub finality: Finality,
    /// The one row under the transaction's id, proven against the header's `outcomes`.
    pub outcome: Section,
}

/// Why a transaction has no outcome.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    /// No block may hold it. It is malformed, forged, stale or replayed, or its signer is not registered.
    #[error("{0}")]
    Inadmissible(String),
    /// It may be submitted again, here or at another validator.
    #[error("{0}; try again")]
    Busy(&'static str),
    /// It is final, and this validator can no longer prove its outcome.
    #[error("the transaction is final, but this validator no longer has its outcome")]
    Forgotten,
}

impl From<Inadmissible> for Rejection {
    fn from(error: Inadmissible) -> Self {
        Self::Inadmissible(error.to_string())
    }
}

pub(crate) type Submission = (Envelope, Option<Waiter>);

impl Node {
    /// Queues a transaction at once. The future waits until it is final, which it may be already. Dropping the future
    /// does not withdraw it.
    pub fn submit(&self, transaction: &[u8]) -> impl Future<Output = Result<Settled, Rejection>> + use<> {
        let (node, queued) = (self.clone(), self.queue(transaction));
        async move {
            let settled = async {
                let (id, answer) = queued?;
                match answer.await {
                    Ok(record) => record?.prove(&id),
                    // Intake drops the waiter of a transaction that is final already.
                    Err(_) => node.recall(&id).await,
                }
            };
            settled.await.inspect_err(|_| _ = node.0.metrics.rejected.inc())
        }
    }

    fn queue(&self, transaction: &[u8]) -> Result<(Hash, oneshot::Receiver<Reply>), Rejection> {
        let place = self.0.submissions.try_reserve().map_err(|_| Rejection::Busy("the validator is overloaded"))?;
        let (envelope, (waiter, answer)) = (Envelope::decode(transaction)?, oneshot::channel());
        let id = envelope.id();
        place.send((envelope, Some(waiter)));
        Ok((id, answer))
    }

    pub(crate) async fn take_submissions(self, mut submitted: mpsc::Receiver<Submission>) {
        let mut batch = Vec::new();
        while submitted.recv_many(&mut batch, MAX_BATCH).await > 0 {
            let full = batch.len() == MAX_BATCH;
            self.gossip(&self.admit(std::mem::take(&mut batch)));
            let crowded = self.0.live.lock().mempool.len() >= CROWD;
            self.0.host.sleep(if crowded && !full { CROWDED_PAUSE } else { PAUSE }).await;
        }
    }

    /// Gossip goes one hop: every validator is connected to every other.
    pub(crate) async fn take_gossip(self) {
        while let Some((_, message)) = self.0.host.receive(Topic::Gossip).await {
            let transactions = block::transactions(&message).unwrap_or_default().into_iter();
            self.admit(transactions.filter_map(|bytes| Some((Envelope::decode(bytes).ok()?, None))).collect());
        }
    }

    pub(crate) async fn keep_sweeping(self) {
        loop {
            self.0.host.sleep(PATIENCE).await;
            let (now, head, mut old) = (self.0.host.now(), self.head(), Vec::new());
            for pending in self.0.live.lock().mempool.iter().filter(|pending| pending.seen + PATIENCE <= now) {
                old.push((pending.transaction.clone(), !pending.waiters.is_empty()));
            }
            let mut again = Vec::new();
            for (transaction, ours) in old {
                match consortium::admit(&View(&head.state), &transaction, self.time()) {
                    Ok(_) => again.extend(ours.then_some(transaction)),
                    Err(error) => {
                        let stale = self.0.live.lock().mempool.remove(&transaction.id());
                        stale
                            .into_iter()
                            .for_each(|pending| pending.answer(&Err(Rejection::Inadmissible(error.to_string()))));
                    }
                }
            }
            self.gossip(&again);
        }
    }

    /// Checks signatures, as one batch.
    pub(crate) fn check(&self, envelopes: Vec<Envelope>) -> Vec<Result<Verified, Inadmissible>> {
        self.0.metrics.signatures.inc_by(envelopes.len() as u64);
        Envelope::verify_all(envelopes, &self.0.ledger)
    }

    /// Gives the transactions that are new to the mempool.
    fn admit(&self, mut batch: Vec<Submission>) -> Vec<Arc<Verified>> {
        let states: Vec<Arc<Executed>> = {
            let mut live = self.0.live.lock();
            batch.retain_mut(|(envelope, waiter)| live.is_new(&envelope.id(), waiter));
            [&live.tip].into_iter().chain(live.unproven.first()).chain(live.candidates.back()).cloned().collect()
        };
        let (envelopes, waiters): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
        let (head, time, now) = (self.head(), self.time(), self.0.host.now());
        let judge = |transaction: Verified| {
            let admit = |state| consortium::admit(&View(state), &transaction, time);
            // Its signer may have been registered in a block that is final elsewhere and not yet here.
            let later = |error| states.iter().find_map(|block| admit(&block.state).ok()).ok_or(error);
            let member = admit(&head.state).or_else(later);
            (transaction.id(), member.map(|signer| Pending::new(transaction, signer.member, now)))
        };
        let judged: Vec<_> = self.check(envelopes).into_iter().map(|checked| checked.map(judge)).collect();

        let (mut live, mut admitted) = (self.0.live.lock(), Vec::new());
        for (judged, mut waiter) in judged.into_iter().zip(waiters) {
            let inserted = match judged {
                Ok((id, _)) if !live.is_new(&id, &mut waiter) => continue,
                Ok((id, Ok(pending))) => live.mempool.insert(pending).map(|()| id),
                Ok((_, Err(error))) | Err(error) => Err(error.into()),
            };
            match inserted.map(|id| live.mempool.get(&id)) {
                Ok(Some(pending)) => {
                    admitted.push(pending.transaction.clone());
                    pending.waiters.extend(waiter);
                }
                Ok(None) => {}
                Err(rejection) => drop(waiter.map(|waiter| waiter.send(Err(rejection)))),
            }
        }
        if !admitted.is_empty() {
            self.0.work.notify_waiters();
        }
        admitted
    }

    fn gossip(&self, transactions: &[Arc<Verified>]) {
        let mut rest = transactions.iter().map(|transaction| transaction.bytes()).peekable();
        while rest.peek().is_some() {
            let (mut message, mut bytes) = (Vec::new(), 0);
            while let Some(transaction) = rest.next_if(|_| bytes < MAX_GOSSIP_BYTES && message.len() < MAX_BATCH) {
                bytes += transaction.len();
                message.push(transaction);
            }
            self.0.host.send(Topic::Gossip, None, block::body(&message).into());
        }
    }

    fn time(&self) -> Timestamp {
        Timestamp::from_millisecond(self.now_ms()).unwrap_or(Timestamp::MIN)
    }
}

impl Live {
    /// Whether a transaction needs admitting. If it is in the mempool, the waiter joins it there.
    fn is_new(&mut self, id: &Hash, waiter: &mut Option<Waiter>) -> bool {
        if let Some(pending) = self.mempool.get(id) {
            waiter.take().into_iter().for_each(|waiter| pending.wait(waiter));
            return false;
        }
        // Gossip that its block has overtaken is not checked again. If the block fails, the gossip is repeated.
        let proposed = waiter.is_none() && self.candidates.iter().any(|block| block.holds(id));
        !proposed && self.unsaved.height_of(id).is_none()
    }
}
