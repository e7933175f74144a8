//! Final blocks on their way to the database, and finding a recent outcome again.
//!
//! Nothing waits for these writes. A crash loses the last second of them, and consensus gives those blocks again.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use hearthgate_chain::{Finality, Hash};

use crate::database::Database;
use crate::execution::Effects;
use crate::{Node, NodeError, Rejection, Settled};

/// A row that many blocks change is written once in this time.
const INTERVAL: Duration = Duration::from_secs(1);
/// At least this many of the latest transactions can be submitted again for their outcome.
const REMEMBERED: usize = 100_000;

/// What is kept of a final block.
#[derive(Debug)]
pub(crate) struct Record {
    pub(crate) height: u64,
    pub(crate) finality: Option<Finality>,
    pub(crate) effects: Arc<Effects>,
}

impl Record {
    pub(crate) fn ids(&self) -> impl Iterator<Item = Hash> {
        self.effects.outcomes.scan(&[]).filter_map(|(id, _)| id.try_into().ok())
    }

    pub(crate) fn prove(&self, id: &Hash) -> Result<Settled, Rejection> {
        let (finality, outcome) = (self.finality.clone(), self.effects.outcomes.prove(id));
        let finality = finality.filter(|_| !outcome.rows.is_empty()).ok_or(Rejection::Forgotten)?;
        Ok(Settled { finality, outcome })
    }
}

#[derive(Default)]
pub(crate) struct Unsaved {
    records: VecDeque<Arc<Record>>,
    /// The state is a snapshot's, so the database's rows are all out of date.
    pub(crate) restored: bool,
    /// The heights of recent transactions, by the start of their ids. The newer generation is first.
    heights: [HashMap<u64, u64>; 2],
}

impl Unsaved {
    pub(crate) fn resume(database: &Database) -> Result<Self, NodeError> {
        let mut unsaved = Self::default();
        database.records(u64::MAX, &mut |record| {
            unsaved.heights[1].extend(record.ids().map(|id| (short(&id), record.height)));
            unsaved.heights[1].len() < REMEMBERED
        })?;
        Ok(unsaved)
    }

    pub(crate) fn push(&mut self, record: Arc<Record>) {
        if self.heights[0].len() >= REMEMBERED {
            self.heights.swap(0, 1);
            self.heights[0].clear();
        }
        self.heights[0].extend(record.ids().map(|id| (short(&id), record.height)));
        self.records.push_back(record);
    }

    pub(crate) fn height_of(&self, id: &Hash) -> Option<u64> {
        self.heights.iter().find_map(|generation| generation.get(&short(id)).copied())
    }
}

fn short(id: &Hash) -> u64 {
    u64::from_le_bytes(id.first_chunk().copied().unwrap_or_default())
}

impl Node {
    pub(crate) async fn keep_saving(self) -> NodeError {
        let mut heads = self.watch();
        loop {
            let saved = *self.0.saved.borrow();
            drop(heads.wait_for(|head| head.height() > saved).await);
            self.0.host.sleep(INTERVAL).await;
            if let Err(error) = self.save().await {
                return error;
            }
        }
    }

    async fn save(&self) -> Result<(), NodeError> {
        let (head, records, restored) = {
            let unsaved = &mut self.0.live.lock().unsaved;
            (self.head(), Vec::from(unsaved.records.clone()), std::mem::take(&mut unsaved.restored))
        };
        let (height, count, start) = (head.height(), records.len(), self.0.host.now());
        let oldest = height.saturating_sub(self.0.options.keep_blocks);
        self.with_database(move |database| database.save(&head, &records, restored, oldest)).await?;
        self.0.metrics.saves.observe(self.0.host.now().saturating_sub(start).as_secs_f64());
        let written: Vec<_> = self.0.live.lock().unsaved.records.drain(..count).collect();
        drop(written);
        self.0.saved.send_replace(height);
        Ok(())
    }

    /// The outcome of a transaction that was final before it was submitted.
    pub(crate) async fn recall(&self, id: &Hash) -> Result<Settled, Rejection> {
        let height = {
            let unsaved = &self.0.live.lock().unsaved;
            let height = unsaved.height_of(id).ok_or(Rejection::Busy("the validator is stopping"))?;
            if let Some(record) = unsaved.records.iter().find(|record| record.height == height) {
                return record.prove(id);
            }
            height
        };
        let id = *id;
        let read = self.with_database(move |database| {
            let mut settled = Err(Rejection::Forgotten);
            database.records(height, &mut |record| {
                settled = record.prove(&id);
                false
            })?;
            Ok(settled)
        });
        read.await.map_err(|_| Rejection::Busy("the validator cannot read its database"))?
    }
}
