//! Answers simplex's two questions, what to propose and whether to vote, from the application.

use std::sync::Arc;

use commonware_consensus::marshal::ancestry::Ancestry;
use commonware_consensus::simplex::types::Context;
use commonware_cryptography::ed25519::PublicKey;
use commonware_cryptography::{Digested, sha256};
use futures_util::StreamExt;
use tokio::sync::watch;

use crate::committee::Scheme;
use crate::{Application, Block, Digest};

/// Further behind than this, walking back from a proposal would load what is about to be applied in order anyway.
const NEAR_BLOCKS: u64 = 8;

#[derive(Clone)]
pub(crate) struct Automaton {
    pub(crate) application: Arc<dyn Application>,
    /// How many blocks are known to be final and not yet applied.
    pub(crate) backlog: watch::Receiver<u64>,
}

impl Automaton {
    /// Makes sure that the first of `ancestry` has been executed, and gives its digest. A validator may have missed it:
    /// the others did not need its vote, or it has restarted since.
    async fn reach(&mut self, mut ancestry: impl Ancestry<Block>) -> Option<Digest> {
        let parent = ancestry.peek()?.inner().place.digest;
        if !self.application.has_executed(&parent) {
            self.backlog.wait_for(|blocks| *blocks <= NEAR_BLOCKS).await.ok()?;
        }
        let (mut missed, mut wanted) = (Vec::new(), parent);
        while !self.application.has_executed(&wanted) {
            let block = ancestry.next().await?;
            if block.inner().place.height <= self.application.applied() {
                break;
            }
            wanted = block.inner().place.parent;
            missed.push(block);
        }
        for block in missed.iter().rev() {
            self.application.execute(block.inner());
        }
        self.application.has_executed(&parent).then_some(parent)
    }
}

impl<E: Send> commonware_consensus::Application<E> for Automaton {
    type SigningScheme = Scheme;
    type Context = Context<sha256::Digest, PublicKey>;
    type Block = Block;
    type Input = ();

    async fn propose(
        &mut self,
        _: (E, Self::Context),
        ancestry: impl Ancestry<Block>,
        (): (),
    ) -> Option<Digested<Block>> {
        let parent = self.reach(ancestry).await?;
        self.application.propose(parent).await.map(Block::digested)
    }

    async fn verify(&mut self, _: (E, Self::Context), mut ancestry: impl Ancestry<Block>) -> bool {
        if let Some(block) = ancestry.next().await
            && self.reach(ancestry).await.is_some()
        {
            return self.application.verify(block.inner());
        }
        // Not being able to judge a block says nothing against it. The view's timeout ends the wait.
        std::future::pending().await
    }
}
