//! Takes over another validator's state, and then the entries that it skipped, trusting none of it.

use std::sync::Arc;
use std::time::Duration;

use hearthgate_chain::{MAX_KEY_BYTES, Trie};
use hearthgate_consensus::Key;

use crate::execution::{Executed, handovers};
use crate::recovery::{Answer, Asker, Question};
use crate::{Node, Rejection, Tip};

/// Rows are proven only once all have come, so these bound what a lying peer can cost.
const MAX_BYTES: usize = 1 << 30;
const MAX_TIME: Duration = Duration::from_secs(600);
/// What a row costs in memory besides its bytes.
const ROW_BYTES: usize = 192;

impl Asker {
    /// Moves to the peer's head, if that is above `above`.
    pub(crate) async fn restore(&mut self, peer: Key, above: u64) -> Result<(), String> {
        let host = self.node.0.host.clone();
        let deadline = host.now() + MAX_TIME;
        let mut succession = self.node.head().succession.clone();
        let finality = loop {
            let since_epoch = succession.since_epoch();
            match self.ask(peer, Question::Head { since_epoch }).await {
                Answer::Head(finality) => break *finality,
                Answer::Handovers(more) => {
                    more.iter().try_for_each(|next| succession.follow(next)).map_err(|error| error.to_string())?;
                }
                _ => {}
            }
            if succession.since_epoch() == since_epoch {
                return Err("it offered none".into());
            }
        };
        let header = succession.check(&finality).map_err(|error| error.to_string())?;
        let next_epoch = (header.height + 1) / self.node.0.genesis.epoch_length;
        if header.height <= above || !finality.descendants.is_empty() || succession.since_epoch() > next_epoch {
            return Err(format!("its block {} is not a later head", header.height));
        }

        let (mut state, mut after, mut bytes) = (Trie::new(), None, 0);
        loop {
            if self.node.head().height() >= header.height {
                return Err("the blocks came first".into());
            }
            let Answer::Rows(mut rows) = self.ask(peer, Question::Rows { after }).await else {
                return Err("it stopped sending".into());
            };
            for (key, value) in &rows {
                bytes += key.len() + value.len() + ROW_BYTES;
                if key.len() > MAX_KEY_BYTES || bytes > MAX_BYTES || host.now() > deadline {
                    return Err("its state is too large or too slow".into());
                }
                state.insert(key, value);
            }
            let Some((last, _)) = rows.pop() else { break };
            after = Some(last);
        }
        if state.root() != header.state {
            return Err("its rows are not the ones that the validators agreed on".into());
        }
        if handovers(&state) != succession.handovers().len() {
            return Err("it left out a change of validators".into());
        }
        self.node.jump(Tip { state, finality, succession });
        Ok(())
    }

    /// Fetches missing entries for about `time`, and says whether all are here.
    pub(crate) async fn fill_entries(&mut self, peer: Key, time: Duration) -> bool {
        let node = self.node.clone();
        // The database learns of a gap when the snapshot is saved.
        let (height, deadline) = (node.head().height(), node.0.host.now() + time);
        drop(node.0.saved.subscribe().wait_for(|saved| *saved >= height).await);
        loop {
            let gap = match node.with_database(|database| database.gap()).await {
                Ok(Some(gap)) => gap,
                found => return found.is_ok(),
            };
            let Answer::Entries(batches) = self.ask(peer, Question::Entries { height: gap.height }).await else {
                return false;
            };
            let filled = node.with_database(move |database| database.fill(gap, &batches)).await;
            if !filled.unwrap_or(false) || node.0.host.now() > deadline {
                return false;
            }
        }
    }
}

impl Node {
    fn jump(&self, head: Tip) {
        let mut live = self.0.live.lock();
        if head.height() <= live.tip.header.height {
            return;
        }
        tracing::info!(height = head.height(), rows = head.state.len(), "took over a snapshot");
        live.tip = Executed::at(&head);
        live.candidates.clear();
        live.unproven.clear();
        // Any of them may be in a block that was skipped.
        let waiting = std::mem::take(&mut live.mempool).into_pending();
        waiting.for_each(|pending| pending.answer(&Err(Rejection::Busy("the validator was behind"))));
        live.unsaved.restored = true;
        self.0.head.send_replace(Arc::new(head));
        self.0.metrics.snapshots.inc();
        self.connect(&mut live);
    }
}
