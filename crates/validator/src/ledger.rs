//! Proposes, verifies and applies blocks. Each is executed once: the result waits as a candidate until it is final.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use hearthgate_chain::{Certificate, Finality, Hash, Header, Vote};
use hearthgate_consensus::{self as consensus, Application, Block, BoxFuture, Head, MAX_BLOCK_BYTES};
use hearthgate_contracts::consortium::{Envelope, Verified};

use crate::execution::{Draft, Executed};
use crate::node::Live;
use crate::saving::Record;
use crate::{Node, NodeError, Tip, block};

/// How far a block's time may be ahead of a voter's clock.
pub(crate) const MAX_AHEAD_MS: i64 = 2_000;
/// How far it may be behind, which includes its way here.
const MAX_BEHIND_MS: i64 = 5_000;
/// An idle network makes a block this often, so that gateways can tell a quiet ledger from a stale one.
const HEARTBEAT_MS: i64 = 10_000;
/// A block may become final only through a child. It gets an empty one after this long.
const LINGER_MS: i64 = 300;
/// A leader stops adding transactions after this long, so that costly ones cannot make every view time out.
const MAX_BUILD_MS: i64 = 250;
/// Leaves room for a header that names the next validators.
const MAX_BODY_BYTES: usize = MAX_BLOCK_BYTES - (64 << 10);
const MAX_CANDIDATES: usize = 64;
/// The longest chain of headers in a proof. Outcomes further from a certificate are not kept.
const MAX_DESCENDANTS: usize = 64;
/// Catching up waits when the database is this far behind.
const MAX_UNSAVED_BLOCKS: u64 = 2048;

impl Application for Node {
    fn head(&self) -> Head {
        let Finality { header, certificate, .. } = &Node::head(self).finality;
        let certificate = (header.height > 0).then(|| consensus::Certificate {
            view: certificate.view,
            parent_view: certificate.parent_view,
            votes: certificate.votes.iter().map(|vote| (vote.signer, vote.signature.clone())).collect(),
        });
        Head { height: header.height, digest: header.digest(), certificate }
    }

    fn applied(&self) -> u64 {
        self.0.live.lock().tip.header.height
    }

    fn prunable(&self) -> u64 {
        self.0.saved.borrow().saturating_sub(self.0.options.keep_blocks)
    }

    fn validators(&self, epoch: u64) -> Option<Vec<consensus::Key>> {
        let head = Node::head(self);
        let known = epoch <= (head.height() + 1) / self.0.genesis.epoch_length;
        known.then(|| head.succession.validators_in(epoch).iter().map(|validator| validator.key.0).collect())
    }

    fn may_vote(&self) -> Result<bool, consensus::Error> {
        Ok(self.0.votes.lock().allow(&Node::head(self).finality.header, self.0.genesis.epoch_length)?)
    }

    fn has_executed(&self, block: &Hash) -> bool {
        self.0.live.lock().find(block).is_some()
    }

    fn execute(&self, block: &Block) {
        if let Err(cause) = self.executed(block) {
            tracing::debug!(height = block.place.height, cause, "an ancestor was not executed");
        }
    }

    fn propose(&self, parent: Hash) -> BoxFuture<'_, Option<Block>> {
        Box::pin(async move {
            let parent = self.0.live.lock().find(&parent)?;
            let hurry = parent.header.height == 0 || parent.successors().is_some();
            let since = self.now_ms();
            loop {
                let work = self.0.work.notified();
                let (waiting, lingers) = self.0.live.lock().waiting_after(&parent);
                let due = match (hurry, lingers) {
                    (true, _) => since,
                    (_, true) => since + LINGER_MS,
                    _ => parent.header.time_ms + HEARTBEAT_MS,
                };
                let left_ms = due - self.now_ms();
                if (left_ms <= 0 || !waiting.is_empty())
                    && let Some(block) = self.build(&parent, &waiting, left_ms <= 0)
                {
                    return Some(block);
                }
                tokio::select! {
                    biased;
                    () = work => {}
                    () = self.0.host.sleep(Duration::from_millis(left_ms.unsigned_abs())) => {}
                }
            }
        })
    }

    fn verify(&self, block: &Block) -> bool {
        let ahead_ms = block::open(&block.bytes).map_or(0, |(header, _)| header.time_ms.saturating_sub(self.now_ms()));
        let verdict = if (-MAX_BEHIND_MS..=MAX_AHEAD_MS).contains(&ahead_ms) {
            self.executed(block)
        } else {
            Err(format!("its time is {ahead_ms} ms from this machine's; one of the two clocks is wrong"))
        };
        if let Err(cause) = &verdict {
            tracing::warn!(height = block.place.height, cause, "refused a proposed block");
            self.0.metrics.refused_blocks.inc();
        }
        verdict.is_ok()
    }

    fn apply(
        &self,
        block: Block,
        certificate: Option<consensus::Certificate>,
    ) -> BoxFuture<'_, Result<(), consensus::Error>> {
        Box::pin(async move {
            let proven = Node::head(self).height();
            drop(self.0.saved.subscribe().wait_for(|saved| proven <= saved + MAX_UNSAVED_BLOCKS).await);
            let (height, executed) = (block.place.height, self.executed(&block));
            let mut live = self.0.live.lock();
            if live.tip.header.height >= height {
                // A snapshot has overtaken it.
                return Ok(());
            }
            let advice = "run the same release as the other validators";
            let tip = executed.map_err(|cause| NodeError(format!("final block {height}: {cause}; {advice}")))?;
            live.candidates.retain(|candidate| candidate.header.height > height);
            live.unproven.push(tip.clone());
            live.tip = tip;
            if let Some(consensus::Certificate { view, parent_view, votes }) = certificate {
                let votes = votes.into_iter().map(|(signer, signature)| Vote { signer, signature }).collect();
                self.settle(&mut live, Certificate { view, parent_view, votes })?;
            }
            Ok(())
        })
    }
}

impl Node {
    /// `None` if none of `waiting` can run, unless an empty block is due.
    fn build(&self, parent: &Executed, waiting: &[Arc<Verified>], due: bool) -> Option<Block> {
        let start_ms = self.now_ms();
        let time_ms = start_ms.max(parent.header.time_ms + 1);
        let mut draft = Draft::new(&self.0.contracts, parent, time_ms, self.0.host.random());
        let (mut taken, mut room, mut deferred) = (Vec::new(), MAX_BODY_BYTES, HashSet::new());
        for transaction in waiting {
            // A signer's later transactions wait with one that does not fit, so that they keep their order.
            let fits =
                room.checked_sub(transaction.bytes().len()).filter(|_| !deferred.contains(&transaction.signer()));
            let Some(left) = fits else {
                deferred.insert(transaction.signer());
                continue;
            };
            if draft.run(transaction).is_ok() {
                taken.push(transaction.bytes());
                room = left;
            }
            if taken.len() == block::MAX_TRANSACTIONS || self.now_ms() > start_ms + MAX_BUILD_MS {
                break;
            }
        }
        if taken.is_empty() && !due {
            return None;
        }
        let body = block::body(&taken);
        let executed = draft.finish(block::body_hash(&body), self.0.genesis.epoch_length);
        Some(block::seal(&self.0.live.lock().remember(executed).header, &body))
    }

    /// The ledger after a block, or what is wrong with the block.
    fn executed(&self, block: &Block) -> Result<Arc<Executed>, String> {
        let parent = {
            let live = self.0.live.lock();
            if let Some(executed) = live.find(&block.place.digest) {
                return Ok(executed);
            }
            live.find(&block.place.parent).ok_or("it does not build on the final chain")?
        };
        let (header, body) = block::open(&block.bytes).ok_or("its header is malformed")?;
        if header.time_ms <= parent.header.time_ms {
            return Err("its time is not after its parent's".into());
        }
        let mut draft = Draft::new(&self.0.contracts, &parent, header.time_ms, header.beacon);
        for transaction in self.verified(body)? {
            draft.run(&transaction).map_err(|error| format!("it holds an inadmissible transaction: {error}"))?;
        }
        let executed = draft.finish(header.body, self.0.genesis.epoch_length);
        if executed.header != header {
            return Err("executing it gives another header".into());
        }
        Ok(self.0.live.lock().remember(executed))
    }

    /// A body's transactions. Only those that the mempool lacks have their signatures checked.
    fn verified(&self, body: &[u8]) -> Result<Vec<Arc<Verified>>, String> {
        let bad = |error| format!("it holds a bad transaction: {error}");
        let envelopes = block::transactions(body).ok_or("its body is malformed")?.into_iter().map(Envelope::decode);
        let envelopes = envelopes.collect::<Result<Vec<_>, _>>().map_err(bad)?;
        let known: Vec<_> = {
            let mempool = &mut self.0.live.lock().mempool;
            envelopes.iter().map(|envelope| Some(mempool.get(&envelope.id())?.transaction.clone())).collect()
        };
        let unknown = envelopes.into_iter().zip(&known).filter(|(_, known)| known.is_none());
        let mut checked = self.check(unknown.map(|(envelope, _)| envelope).collect()).into_iter();
        let each = |known: Option<_>| known.map(Ok).or_else(|| Some(checked.next()?.map(Arc::new)));
        known.into_iter().filter_map(each).collect::<Result<_, _>>().map_err(bad)
    }

    /// Takes the tip's certificate, which also proves the blocks before it that had none.
    fn settle(&self, live: &mut Live, certificate: Certificate) -> Result<(), NodeError> {
        let finality = Finality { header: live.tip.header.clone(), descendants: Vec::new(), certificate };
        let mut succession = self.head().succession.clone();
        if finality.header.next.is_some() {
            succession.follow(&finality).map_err(|error| NodeError(error.to_string()))?;
            tracing::info!(validators = succession.validators().len(), "the validators have changed");
        }
        let blocks = std::mem::take(&mut live.unproven);
        let headers: Vec<Header> = blocks.iter().map(|block| block.header.clone()).collect();
        let certificate = finality.certificate.clone();
        // First, so that whoever has an outcome finds its effects in the head.
        self.0.head.send_replace(Arc::new(Tip { state: live.tip.state.clone(), finality, succession }));
        for (index, block) in blocks.iter().enumerate() {
            let (header, descendants) = (block.header.clone(), &headers[index + 1..]);
            let finality = (descendants.len() <= MAX_DESCENDANTS).then(|| Finality {
                header,
                descendants: descendants.to_vec(),
                certificate: certificate.clone(),
            });
            let record = Arc::new(Record { height: block.header.height, finality, effects: block.effects.clone() });
            let answer = Ok(record.clone());
            record.ids().filter_map(|id| live.mempool.remove(&id)).for_each(|pending| pending.answer(&answer));
            self.0.metrics.transactions.inc_by(block.effects.outcomes.len() as u64);
            live.unsaved.push(record);
        }
        self.connect(live);
        self.0.work.notify_waiters();
        Ok(())
    }
}

impl Live {
    fn find(&self, digest: &Hash) -> Option<Arc<Executed>> {
        self.candidates.iter().rev().chain([&self.tip]).find(|block| block.digest == *digest).cloned()
    }

    fn remember(&mut self, executed: Executed) -> Arc<Executed> {
        if self.candidates.len() == MAX_CANDIDATES {
            self.candidates.pop_front();
        }
        let executed = Arc::new(executed);
        self.candidates.push_back(executed.clone());
        executed
    }

    /// The transactions for a child of `parent`, and whether earlier ones have yet to be proven final.
    fn waiting_after(&mut self, parent: &Arc<Executed>) -> (Vec<Arc<Verified>>, bool) {
        let ancestors = std::iter::successors(Some(parent.clone()), |block| self.find(&block.header.parent));
        let open = ancestors.take_while(|block| block.header.height > self.tip.header.height);
        let open: Vec<_> =
            open.chain(self.unproven.clone()).filter(|block| !block.effects.outcomes.is_empty()).collect();
        let transactions = self.mempool.iter().map(|pending| &pending.transaction);
        let waiting = transactions.filter(|transaction| !open.iter().any(|block| block.holds(&transaction.id())));
        (waiting.take(2 * block::MAX_TRANSACTIONS).cloned().collect(), !open.is_empty())
    }
}
