//! Checks the whole log from its entries up, and the ledger's state against the log.

use std::collections::BTreeMap;

use hearthgate_log::{
    Body, Checkpoint, Entry, Frontier, Handover, Hash, Heading, LogError, PublicKey, Subtrees, leaf_hash,
};
use hearthgate_store::{Block, Line, Reader, Store, StoreError};
use hearthgate_types::{Bytes, Problem, RecordIndex};

use crate::{Home, HomeError, rotation};

/// A log that passed.
#[derive(Debug)]
pub struct Audit {
    /// The checkpoint that covers it.
    pub checkpoint: Checkpoint,
    /// How many entries have had their bodies removed by erasure or retention.
    pub removed: u64,
}

impl Home {
    /// Checks that the log is what its keys signed, that `key` is one of them, and that it goes on from `earlier`.
    /// The error names the first bad entry where the damage allows.
    pub fn verify(&self, key: PublicKey, earlier: Option<&Checkpoint>) -> Result<Audit, HomeError> {
        let handovers = self.handovers()?;
        let fault = earlier.and_then(|earlier| past_a_handover(&handovers, earlier));
        let audit = verify(&self.store, &key, earlier.filter(|_| fault.is_none()))?;
        fault.map_or(Ok(audit), |fault| Err(fault.into()))
    }
}

pub(crate) fn verify(store: &Store, key: &PublicKey, earlier: Option<&Checkpoint>) -> Result<Audit, StoreError> {
    let (head, handovers) = store.read(|reader| Ok::<_, StoreError>((reader.head()?, rotation::handovers(reader)?)))?;
    let current = last_key(&handovers, key);
    if current != key && handovers.iter().all(|(_, handover)| handover.from != *key) {
        return Err(LogError::Unsigned.into());
    }
    let checkpoint = current.open(&head.checkpoint)?;
    let reader = store.reader();
    let mut walk = Walk {
        reader,
        earlier,
        tree: Frontier::default(),
        removed: 0,
        blamed: BTreeMap::new(),
        remover: None,
        ledger: None,
        state: None,
        handovers: Vec::new(),
    };
    while walk.tree.size() < checkpoint.size() {
        walk.block(&reader.block(walk.tree.size())?, checkpoint.size())?;
    }
    let damaged = |cause: String| Err(StoreError::Damaged(cause));
    if (head.size, walk.tree.root()) != checkpoint.tree() {
        return damaged("its entries and their hashes were rewritten, and do not give the signed root".into());
    }
    if let Some(earlier) = earlier.filter(|earlier| earlier.size() > head.size) {
        return damaged(format!("it has {} entries, and the earlier checkpoint has {}", head.size, earlier.size()));
    }
    if walk.ledger != Some(head.ledger) || walk.state.is_some_and(|state| state > head.state) {
        return damaged("the registries or policies were changed outside the log".into());
    }
    if walk.handovers != handovers {
        return damaged("the list of its keys was changed outside the log".into());
    }
    store.read(|reader| reader.signed_tree(&reader.head()?, last_key(&rotation::handovers(reader)?, key)))?;
    store.read(Reader::check_summaries)?;
    store.check()?;
    Ok(Audit { checkpoint, removed: walk.removed })
}

fn last_key<'a>(handovers: &'a [(RecordIndex, Handover)], first: &'a PublicKey) -> &'a PublicKey {
    handovers.last().map_or(first, |(_, last)| &last.to)
}

/// What it means if `earlier` goes further than its key does in this log.
fn past_a_handover(handovers: &[(RecordIndex, Handover)], earlier: &Checkpoint) -> Option<Problem> {
    let (size, fault) = (earlier.size(), |cause: String| Problem::new("the earlier checkpoint", cause));
    let mut passed = handovers.iter().filter(|(record, it)| record.0 < size && it.from.origin() == earlier.origin());
    passed.find_map(|(record, handover)| match handover.backup {
        Some(made) => {
            let cause = format!(
                "its records {record} to {} are lost, because the backup of {made:.0} was restored. \
                 This log is whole, and has other records from {record} on, under another name",
                size - 1
            );
            Some(fault(cause).hint("receipts of the lost records still verify with their own key"))
        }
        None => handover.from.is_named_in(earlier.note()).then(|| {
            fault(format!(
                "its key signed {size} entries, and was replaced at record {record}; \
                 it was stolen, or a copy of the home is being served"
            ))
        }),
    })
}

struct Walk<'a> {
    reader: &'a Reader,
    earlier: Option<&'a Checkpoint>,
    tree: Frontier,
    removed: u64,
    /// How many removed bodies point to each entry that is still to come.
    blamed: BTreeMap<RecordIndex, u64>,
    /// The erasure or expiry that was last looked up.
    remover: Option<(RecordIndex, Entry<'static>)>,
    /// What the last change or erasure says the state's digest is.
    ledger: Option<Bytes<32>>,
    /// The last change.
    state: Option<RecordIndex>,
    handovers: Vec<(RecordIndex, Handover)>,
}

impl Walk<'_> {
    fn block(&mut self, block: &Block, size: u64) -> Result<(), StoreError> {
        let start = self.tree.size();
        // A running gateway may have merged this block with those before it since the last was read.
        let lines = block.lines().zip(block.leaves()).filter(|((index, _), _)| (start..size).contains(&index.0));
        let mut subtrees = Vec::new();
        for ((index, line), &leaf) in lines {
            self.line(block, index, line, leaf).map_err(|cause| StoreError::bad_entry(index.0, cause))?;
            self.tree.push(leaf, |level, n, hash| {
                subtrees.extend((level >= Block::STORED_LEVEL).then_some((level, n, hash)))
            });
            if self.earlier.is_some_and(|old| old.size() == self.tree.size() && old.tree().1 != self.tree.root()) {
                let cause =
                    format!("its first {} entries are not those that the earlier checkpoint covers", self.tree.size());
                return Err(StoreError::Damaged(cause));
            }
        }
        if self.tree.size() < block.end().min(size) {
            return Err(StoreError::bad_entry(self.tree.size(), "it is missing"));
        }
        if block.lines().count() != block.leaves().len() {
            return Err(StoreError::bad_entry(block.end(), "a line was slipped in before it"));
        }
        if self.tree.size() == block.end() && self.tree.root() != block.root() {
            let cause = match block.end() - 1 {
                last if last == start => "it was moved, or replaced along with its hash".into(),
                last => format!("it or one up to entry {last} was moved, or replaced along with its hash"),
            };
            return Err(StoreError::bad_entry(start, cause));
        }
        for (level, n, hash) in subtrees {
            if self.reader.subtree(level, n)? != hash {
                return Err(StoreError::bad_entry(n << level, "a stored hash above it does not match the entries"));
            }
        }
        Ok(())
    }

    fn line(&mut self, block: &Block, index: RecordIndex, line: Line<'_>, leaf: Hash) -> Result<(), String> {
        let bytes = match line {
            Line::Entry(bytes) if leaf_hash(bytes) == leaf => bytes,
            Line::Entry(_) => return Err("it does not match its hash: it was changed, dropped or moved".into()),
            Line::RemovedBy(remover) if self.accounts_for(remover, index) => {
                self.removed += 1;
                *self.blamed.entry(remover).or_default() += 1;
                return Ok(());
            }
            Line::RemovedBy(_) => return Err("its body is gone, and no erasure or expiry accounts for that".into()),
        };
        if !block.indexes(&Heading::parse(bytes).map_err(|error| error.to_string())?) {
            return Err("it is hidden from searches".into());
        }
        if Entry::is_bookkeeping(bytes) {
            let blamed = self.blamed.remove(&index).unwrap_or(0);
            match Entry::parse(bytes).map_err(|error| error.to_string())?.body {
                Body::Change(change) => (self.ledger, self.state) = (Some(change.ledger), Some(index)),
                Body::Erasure(erasure) => self.ledger = Some(erasure.ledger),
                Body::Handover(handover) => self.hand_over(index, handover)?,
                Body::Expiry { before, count } if blamed > count => {
                    return Err(format!("it expired {count} bodies before entry {before}, and {blamed} are gone"));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn hand_over(&mut self, index: RecordIndex, handover: Handover) -> Result<(), String> {
        let last = handover.open().map_err(|error| error.to_string())?;
        if last.tree() != (self.tree.size(), self.tree.root()) {
            return Err("the key that it replaces signed other entries before it".into());
        }
        if *last_key(&self.handovers, &handover.from) != handover.from {
            return Err("it replaces a key that was not the log's".into());
        }
        self.handovers.push((index, handover));
        Ok(())
    }

    /// The remover comes later in the log, so the walk will check its hash in turn.
    fn accounts_for(&mut self, remover: RecordIndex, index: RecordIndex) -> bool {
        if self.remover.as_ref().is_none_or(|(known, _)| *known != remover) {
            let bytes = self.reader.entry(remover).ok().and_then(Result::ok);
            self.remover = bytes.and_then(|bytes| Some((remover, Entry::parse(&bytes).ok()?)));
        }
        match self.remover.as_ref().filter(|_| remover > index).map(|(_, entry)| &entry.body) {
            Some(Body::Erasure(erasure)) => erasure.records.binary_search(&index).is_ok(),
            Some(Body::Expiry { before, .. }) => index < *before,
            _ => false,
        }
    }
}
