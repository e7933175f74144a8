//! Byzantine agreement on opaque blocks: commonware's simplex, with its block store, backfill and network.
//!
//! commonware is generic throughout and slow to compile. All of it is instantiated here, behind two object-safe
//! traits. A [`Host`] is the machine: the real one from [`run`], or a simulated one. An [`Application`] is what the
//! blocks mean.

mod automaton;
mod block;
mod committee;
mod engine;
mod machine;
mod real;
#[cfg(feature = "simulator")]
pub mod simulator;

use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::Duration;

pub use block::{Block, MAX_BLOCK_BYTES, Place, Reader};
use bytes::Bytes;
pub use committee::Certificate;
pub use futures_util::future::BoxFuture;
pub use real::{Settings, run};
use tokio::sync::mpsc;

/// A block's SHA-256 digest.
pub type Digest = [u8; 32];

/// A validator's Ed25519 public key.
pub type Key = [u8; 32];

/// The most bytes of one message between validators.
pub const MAX_MESSAGE_BYTES: usize = MAX_BLOCK_BYTES + (64 << 10);

/// The most peers that a validator talks to: the present set and the next.
pub const MAX_PEERS: usize = 128;

/// A validator to stay connected to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peer {
    /// Authenticates it.
    pub key: Key,
    /// `host:port`.
    pub address: String,
}

/// A stream of the application's own messages. Each has its own queue, so one cannot crowd out the other.
#[derive(Clone, Copy, Debug)]
pub enum Topic {
    /// Transactions that wait for a block.
    Gossip,
    /// Helping a validator that is behind.
    Recovery,
}

/// The clock, tasks, network and disk that a validator runs on.
pub trait Host: Send + Sync {
    /// The time since 1970.
    fn now(&self) -> Duration;

    /// Completes after `duration`.
    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()>;

    /// Runs `task` until it ends or the validator stops.
    fn spawn(&self, task: BoxFuture<'static, ()>);

    /// Runs `work` where it may wait for the disk.
    fn blocking(&self, work: Box<dyn FnOnce() + Send>) -> BoxFuture<'static, ()>;

    /// Bytes that nobody can predict.
    fn random(&self) -> [u8; 32];

    /// Replaces the peers that may connect and are dialled.
    fn connect(&self, peers: &[Peer]);

    /// Sends to one peer, or to all. Delivery is not promised.
    fn send(&self, topic: Topic, to: Option<Key>, message: Bytes);

    /// The next message and its authenticated sender, or `None` once the network has stopped.
    fn receive(&self, topic: Topic) -> BoxFuture<'_, Option<(Key, Bytes)>>;

    /// Takes part in consensus until something fails. Call it once.
    fn agree(&self, chain: Chain, application: Arc<dyn Application>) -> BoxFuture<'static, Error>;
}

/// What is fixed about a chain, and a way to prompt its engine.
pub struct Chain {
    /// Keeps votes from counting on another chain.
    pub namespace: Vec<u8>,
    /// The block at height 0.
    pub genesis: Block,
    /// Reads a block's bytes.
    pub reader: Reader,
    /// Blocks in an epoch. Validators change only between epochs.
    pub epoch_length: NonZeroU64,
    /// What the application learns on its own.
    pub news: mpsc::Receiver<News>,
}

/// Something that the engine cannot see by itself.
#[derive(Debug)]
pub enum News {
    /// The application's head has moved to a snapshot.
    Restored,
    /// A peer claims a certificate at this height.
    Ahead(Key, u64),
}

/// The latest applied block that has a certificate of its own.
#[derive(Clone, Debug)]
pub struct Head {
    /// Its height.
    pub height: u64,
    /// Its digest.
    pub digest: Digest,
    /// As given to [`Application::apply`]. The genesis block has none.
    pub certificate: Option<Certificate>,
}

/// What blocks mean.
pub trait Application: Send + Sync {
    /// Where consensus resumes.
    fn head(&self) -> Head;

    /// The height of the last applied block, which may be above the head.
    fn applied(&self) -> u64;

    /// The height below which no block will be asked for again, also after a crash.
    fn prunable(&self) -> u64;

    /// Who votes in an epoch, once the last block of the one before is applied.
    fn validators(&self, epoch: u64) -> Option<Vec<Key>>;

    /// Whether every vote that this key has cast after the head is in the engine's journal. Until then the engine only
    /// watches. Journals of earlier epochs are deleted after this returns true.
    fn may_vote(&self) -> Result<bool, Error>;

    /// Whether the state after a block is at hand.
    fn has_executed(&self, block: &Digest) -> bool;

    /// Executes a block that a quorum has verified, and whose parent has been executed.
    fn execute(&self, block: &Block);

    /// Builds on an executed parent. Stay pending while there is nothing to do.
    fn propose(&self, parent: Digest) -> BoxFuture<'_, Option<Block>>;

    /// Whether to vote for a block whose parent has been executed.
    fn verify(&self, block: &Block) -> bool;

    /// Applies the final block after [`Self::applied`]. It is on disk, and is given again if a crash loses its effects.
    /// A block that became final through a descendant has no certificate.
    fn apply(&self, block: Block, certificate: Option<Certificate>) -> BoxFuture<'_, Result<(), Error>>;
}

/// Why a validator cannot go on.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

impl Error {
    fn of(what: &str, cause: impl std::fmt::Display) -> Self {
        Self(format!("{what}: {cause}"))
    }
}
