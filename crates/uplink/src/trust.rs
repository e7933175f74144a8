//! What a client has verified so far.

use std::collections::VecDeque;

use hearthgate_chain::{ChainError, Finality, Genesis, Hash, Succession};
use parking_lot::Mutex;

const REMEMBERED_BLOCKS: usize = 32;

pub(crate) struct Trust {
    pub(crate) ledger: Hash,
    known: Mutex<Known>,
}

struct Known {
    succession: Succession,
    height: u64,
    /// Whole certificates are compared, and not only headers, because they are passed on in evidence.
    verified: VecDeque<Finality>,
}

impl Trust {
    pub(crate) fn new(genesis: &Genesis) -> Self {
        let known = Known { succession: Succession::new(genesis), height: 0, verified: VecDeque::new() };
        Self { ledger: genesis.id(), known: known.into() }
    }

    pub(crate) fn succession(&self) -> Succession {
        self.known.lock().succession.clone()
    }

    /// The highest block seen to be final.
    pub(crate) fn height(&self) -> u64 {
        self.known.lock().height
    }

    pub(crate) fn follow(&self, handovers: &[Finality]) -> Result<(), ChainError> {
        handovers.iter().try_for_each(|handover| {
            let mut known = self.known.lock();
            let before = known.succession.since_epoch();
            known.succession.follow(handover)?;
            if known.succession.since_epoch() != before {
                known.height = known.height.max(handover.header.height);
                known.verified.clear();
            }
            Ok(())
        })
    }

    /// Checks that a block is final. The replies for one block's transactions cost one check of its signatures.
    pub(crate) fn check(&self, finality: &Finality) -> Result<(), ChainError> {
        let mut known = self.known.lock();
        if !known.verified.contains(finality) {
            let height = known.succession.check(finality)?.height;
            known.height = known.height.max(height);
            known.verified.truncate(REMEMBERED_BLOCKS - 1);
            known.verified.push_front(finality.clone());
        }
        Ok(())
    }
}
