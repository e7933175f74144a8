//! A [`Host`] made of a commonware runtime and network, real or simulated.

use std::sync::{Arc, Mutex};
use std::time::{Duration, UNIX_EPOCH};

use bytes::Bytes;
use commonware_cryptography::ed25519::{PrivateKey, PublicKey};
use commonware_p2p::{Blocker, Provider, Receiver, Recipients, Sender};
use commonware_runtime::{Quota, Spawner};
use commonware_utils::NZU32;
use rand_core::CryptoRng;

use crate::committee::public;
use crate::{Application, BoxFuture, Chain, Error, Host, Key, MAX_MESSAGE_BYTES, Peer, Topic, engine};

/// What the engine needs of a runtime.
pub(crate) trait Runtime: commonware_storage::Context + Spawner + CryptoRng {}

impl<E: commonware_storage::Context + Spawner + CryptoRng> Runtime for E {}

/// The types of one kind of network.
pub(crate) trait Network: Send + 'static {
    type Sender: Sender<PublicKey = PublicKey>;
    type Receiver: Receiver<PublicKey = PublicKey>;
    type Directory: Provider<PublicKey = PublicKey>;
    type Blocker: Blocker<PublicKey = PublicKey>;
}

pub(crate) type Channel<N> = (<N as Network>::Sender, <N as Network>::Receiver);

/// How many channels a validator registers. Their order in [`Machine::new`] is part of the protocol.
pub(crate) const CHANNELS: usize = 7;

/// What one peer may send on one channel. The burst also sizes queues that are allocated at the start: each unit
/// of it costs about 1 MiB.
pub(crate) fn quota() -> Quota {
    Quota::per_second(NZU32!(2000)).allow_burst(NZU32!(16))
}

/// The part of the network that consensus itself uses.
pub(crate) struct Wires<N: Network> {
    pub(crate) key: PrivateKey,
    /// Starts the name of every partition. Simulated validators share one storage.
    pub(crate) disk: String,
    pub(crate) votes: Channel<N>,
    pub(crate) certificates: Channel<N>,
    pub(crate) missed_certificates: Channel<N>,
    pub(crate) blocks: Channel<N>,
    pub(crate) missed_blocks: Channel<N>,
    pub(crate) directory: N::Directory,
    pub(crate) blocker: N::Blocker,
}

/// Tells the network of new peers.
pub(crate) type Connect = Box<dyn Fn(&[Peer]) + Send + Sync>;

pub(crate) struct Machine<E, N: Network> {
    runtime: E,
    topics: [(N::Sender, tokio::sync::Mutex<N::Receiver>); 2],
    connect: Connect,
    wires: Mutex<Option<Wires<N>>>,
}

impl<E: Runtime, N: Network> Machine<E, N> {
    pub(crate) fn new(
        runtime: E,
        (key, disk): (PrivateKey, String),
        channels: [Channel<N>; CHANNELS],
        (directory, blocker): (N::Directory, N::Blocker),
        connect: Connect,
    ) -> Self {
        let [votes, certificates, missed_certificates, blocks, missed_blocks, gossip, recovery] = channels;
        let wires =
            Wires { key, disk, votes, certificates, missed_certificates, blocks, missed_blocks, directory, blocker };
        let topics = [gossip, recovery].map(|(sender, receiver)| (sender, tokio::sync::Mutex::new(receiver)));
        Self { runtime, topics, connect, wires: Mutex::new(Some(wires)) }
    }
}

impl<E: Runtime, N: Network> Host for Machine<E, N> {
    fn now(&self) -> Duration {
        self.runtime.current().duration_since(UNIX_EPOCH).unwrap_or_default()
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        Box::pin(self.runtime.sleep(duration))
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        self.runtime.child("task").spawn(|_| task);
    }

    fn blocking(&self, work: Box<dyn FnOnce() + Send>) -> BoxFuture<'static, ()> {
        let done = self.runtime.child("disk").shared(true).spawn(|_| async { work() });
        Box::pin(async { drop(done.await) })
    }

    fn random(&self) -> [u8; 32] {
        let mut bytes = [0; 32];
        self.runtime.child("random").fill_bytes(&mut bytes);
        bytes
    }

    fn connect(&self, peers: &[Peer]) {
        (self.connect)(peers);
    }

    fn send(&self, topic: Topic, to: Option<Key>, message: Bytes) {
        // The network would panic.
        if message.len() > MAX_MESSAGE_BYTES {
            tracing::error!(?topic, bytes = message.len(), "a message is too large to send");
            return;
        }
        let recipients = to.map_or(Some(Recipients::All), |key| public(&key).map(Recipients::One));
        if let Some(recipients) = recipients {
            self.topics[topic as usize].0.clone().send(recipients, message, false);
        }
    }

    fn receive(&self, topic: Topic) -> BoxFuture<'_, Option<(Key, Bytes)>> {
        Box::pin(async move {
            let (from, message) = self.topics[topic as usize].1.lock().await.recv().await.ok()?;
            // A copy, so that what the application keeps does not pin the network's buffers.
            Some((Key::try_from(from.as_ref()).ok()?, Bytes::copy_from_slice(message.as_ref())))
        })
    }

    fn agree(&self, chain: Chain, application: Arc<dyn Application>) -> BoxFuture<'static, Error> {
        let wires = self.wires.lock().ok().and_then(|mut wires| wires.take());
        let runtime = self.runtime.child("consensus");
        Box::pin(async move {
            let Some(wires) = wires else { return Error("consensus was started twice".into()) };
            let Err(error) = engine::run(runtime, wires, chain, application).await;
            error
        })
    }
}
