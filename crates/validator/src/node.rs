//! A running validator, and the handle that its server holds.

use std::collections::VecDeque;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hearthgate_chain::{Finality, Genesis, Hash, Succession, Validator};
use hearthgate_consensus::{BoxFuture, Chain, Host, Peer};
use hearthgate_contracts::consortium::Contracts;
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, oneshot, watch};

use crate::database::Database;
use crate::execution::Executed;
use crate::intake::{self, Submission};
use crate::mempool::Mempool;
use crate::metrics::Metrics;
use crate::saving::Unsaved;
use crate::votes::Votes;
use crate::{Tip, block, recovery};

/// What an operator chooses.
#[derive(Clone, Debug)]
pub struct Options {
    /// Holds the database, and consensus's folder.
    pub data: PathBuf,
    /// How many final blocks are kept for validators that are behind.
    pub keep_blocks: u64,
    /// Validators to reach before the ledger names them: for joining after the founders have left.
    pub peers: Vec<Validator>,
}

/// Why a validator cannot start or go on.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NodeError(pub String);

impl NodeError {
    pub(crate) fn at(path: &Path, cause: impl std::fmt::Display) -> Self {
        Self(format!("{}: {cause}", path.display()))
    }
}

impl From<NodeError> for hearthgate_consensus::Error {
    fn from(error: NodeError) -> Self {
        Self(error.0)
    }
}

/// A handle to a validator. Clones share it.
#[derive(Clone)]
pub struct Node(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) host: Arc<dyn Host>,
    pub(crate) genesis: Genesis,
    /// The genesis's id.
    pub(crate) ledger: Hash,
    pub(crate) options: Options,
    pub(crate) contracts: Contracts,
    pub(crate) live: Mutex<Live>,
    /// Changes only while `live` is locked.
    pub(crate) head: watch::Sender<Arc<Tip>>,
    /// The height of the head in the database.
    pub(crate) saved: watch::Sender<u64>,
    /// Wakes a leader that waits for work.
    pub(crate) work: Notify,
    pub(crate) submissions: mpsc::Sender<Submission>,
    pub(crate) votes: Mutex<Votes>,
    pub(crate) metrics: Metrics,
    database: Mutex<Database>,
}

/// What changes with every block. It is never locked while a signature is checked or a contract runs.
pub(crate) struct Live {
    /// The last block applied.
    pub(crate) tip: Arc<Executed>,
    /// Blocks that may yet become final, in the order of their execution.
    pub(crate) candidates: VecDeque<Arc<Executed>>,
    /// Applied blocks that wait for a descendant's certificate.
    pub(crate) unproven: Vec<Arc<Executed>>,
    pub(crate) mempool: Mempool,
    pub(crate) unsaved: Unsaved,
    pub(crate) peers: Vec<Peer>,
}

impl Node {
    /// Opens the data folder. The future is the validator at work: it ends only on a failure.
    pub fn open(
        host: Arc<dyn Host>,
        genesis: Genesis,
        options: Options,
    ) -> Result<(Self, BoxFuture<'static, NodeError>), NodeError> {
        let founded = Executed::genesis(&genesis).map_err(|error| NodeError(format!("the genesis file: {error}")))?;
        let first_block = block::seal(&founded.header, &block::body(&[]));
        let finality = Finality { header: founded.header, ..Finality::default() };
        let founded = Tip { state: founded.state, finality, succession: Succession::new(&genesis) };
        let mut database = Database::open(&options.data, &genesis)?;
        let head = database.resume(founded)?;
        let live = Live {
            tip: Executed::at(&head),
            candidates: VecDeque::new(),
            unproven: Vec::new(),
            mempool: Mempool::default(),
            unsaved: Unsaved::resume(&database)?,
            peers: Vec::new(),
        };
        let (submissions, submitted) = mpsc::channel(intake::MAX_QUEUED);
        let (news, told) = mpsc::channel(16);
        let chain = Chain {
            namespace: genesis.namespace(),
            genesis: first_block,
            reader: block::read,
            epoch_length: NonZeroU64::new(genesis.epoch_length).unwrap_or(NonZeroU64::MIN),
            news: told,
        };
        let node = Self(Arc::new(Shared {
            ledger: genesis.id(),
            contracts: Contracts::default(),
            live: Mutex::new(live),
            saved: watch::Sender::new(head.height()),
            head: watch::Sender::new(Arc::new(head)),
            work: Notify::new(),
            submissions,
            votes: Mutex::new(Votes::open(&options.data, host.now())?),
            metrics: Metrics::new(),
            database: Mutex::new(database),
            host,
            genesis,
            options,
        }));
        node.connect(&mut node.0.live.lock());

        let running = node.clone();
        let work = async move {
            let (host, node) = (running.0.host.clone(), running);
            let (failed, mut failure) = mpsc::channel(1);
            let supervise = |task: BoxFuture<'static, NodeError>| {
                let failed = failed.clone();
                host.spawn(Box::pin(async move { drop(failed.send(task.await).await) }));
            };
            let agreement = host.agree(chain, Arc::new(node.clone()));
            supervise(Box::pin(async { NodeError(agreement.await.0) }));
            supervise(Box::pin(node.clone().keep_saving()));
            host.spawn(Box::pin(node.clone().take_submissions(submitted)));
            host.spawn(Box::pin(node.clone().take_gossip()));
            host.spawn(Box::pin(node.clone().keep_sweeping()));
            recovery::start(&node, news);
            drop(failed);
            failure.recv().await.unwrap_or_else(|| NodeError("the validator was stopped".into()))
        };
        Ok((node, Box::pin(work)))
    }

    /// What founded the ledger.
    pub fn genesis(&self) -> &Genesis {
        &self.0.genesis
    }

    /// The latest final state, as it changes.
    pub fn watch(&self) -> watch::Receiver<Arc<Tip>> {
        self.0.head.subscribe()
    }

    /// The latest final state.
    pub fn head(&self) -> Arc<Tip> {
        self.0.head.borrow().clone()
    }

    pub(crate) fn now_ms(&self) -> i64 {
        self.0.host.now().as_millis() as i64
    }

    /// Uses the database off the threads that run consensus.
    pub(crate) async fn with_database<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Database) -> Result<T, NodeError> + Send + 'static,
    ) -> Result<T, NodeError> {
        let (node, (done, result)) = (self.clone(), oneshot::channel());
        self.0.host.blocking(Box::new(move || drop(done.send(work(&mut node.0.database.lock()))))).await;
        result.await.map_err(|_| NodeError("the validator was stopped".into()))?
    }

    /// Lets in the validators, and those that will be next, so that they can catch up before their first vote.
    pub(crate) fn connect(&self, live: &mut Live) {
        let successors = live.tip.successors().unwrap_or_default();
        let peers: Vec<_> = (live.tip.validators.iter().chain(&successors).chain(&self.0.options.peers))
            .map(|validator| Peer { key: validator.key.0, address: validator.peer_address.clone() })
            .collect();
        if peers != live.peers {
            self.0.host.connect(&peers);
            live.peers = peers;
        }
    }
}
