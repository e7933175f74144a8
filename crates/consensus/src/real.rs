//! The real machine: tokio, files, and authenticated, encrypted TCP.

use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use commonware_cryptography::ChaCha20Poly1305;
use commonware_cryptography::ed25519::PublicKey;
use commonware_p2p::authenticated::lookup;
use commonware_p2p::{Address, AddressableManager, Ingress};
use commonware_runtime::{Runner, Supervisor, tokio as runtime};
use commonware_stream::cups::{self, Cups};
use commonware_stream::sake::{self, Sake};
use commonware_utils::ordered::Map;
use commonware_utils::{Hostname, NZUsize};

use crate::committee::{private, public};
use crate::machine::{Connect, Machine, Network, quota};
use crate::{BoxFuture, Error, Host, MAX_MESSAGE_BYTES, MAX_PEERS, Peer};

/// What a real validator needs from its operator.
pub struct Settings {
    /// The seed of its Ed25519 key.
    pub seed: [u8; 32],
    /// Keeps validators of other chains from connecting.
    pub namespace: Vec<u8>,
    /// Where other validators connect.
    pub listen: SocketAddr,
    /// Holds blocks and votes.
    pub folder: PathBuf,
    /// Threads that run tasks.
    pub threads: NonZeroUsize,
}

struct Tcp;

impl Network for Tcp {
    type Sender = lookup::Sender<PublicKey, runtime::Context>;
    type Receiver = lookup::Receiver<PublicKey>;
    type Directory = lookup::Oracle<PublicKey>;
    type Blocker = lookup::Oracle<PublicKey>;
}

/// What a validator does on its host.
type Main<'a> = Box<dyn FnOnce(Arc<dyn Host>) -> BoxFuture<'a, Result<(), Error>> + 'a>;

/// Runs `main` to its end, inside a tokio runtime that it may use too.
pub fn run(settings: Settings, main: Main<'_>) -> Result<(), Error> {
    let key = private(&settings.seed)?;
    // The network would panic, and not say which address it wanted.
    std::net::TcpListener::bind(settings.listen)
        .map_err(|error| Error::of(&format!("cannot listen for validators on {}", settings.listen), error))?;
    let config = runtime::Config::new()
        .with_storage_directory(settings.folder)
        .with_worker_threads(settings.threads.get())
        .with_max_blocking_threads(16)
        .with_tcp_nodelay(Some(true));
    runtime::Runner::new(config).start(|context| async move {
        let handshake = Sake {
            signer: key.clone(),
            synchrony_bound: Duration::from_secs(5),
            max_handshake_age: Duration::from_secs(10),
            version: sake::Version::V1,
        };
        // Members often meet on a private network, and redial within a second of a restart.
        let mut config = lookup::Config::local(
            Cups::<_, ChaCha20Poly1305>::new(handshake, cups::Version::V1),
            &settings.namespace,
            settings.listen,
            NZUsize!(MAX_PEERS),
            MAX_MESSAGE_BYTES as u32,
            NZUsize!(256),
        );
        // A peer is its key. Behind NAT, it dials from another address than it listens on.
        config.bypass_ip_check = true;
        config.tracked_peer_sets = NZUsize!(2);
        config.block_duration = Duration::from_secs(600);
        let (mut network, oracle) = lookup::Network::new(context.child("network"), config);
        let channels = std::array::from_fn(|channel| network.register(channel as u64, quota()));
        let network = network.start();

        let (sets, tracker) = (AtomicU64::new(0), oracle.clone());
        let connect: Connect = Box::new(move |peers| {
            let peers: Map<_, _> = Map::from_iter_dedup(peers.iter().filter_map(locate).take(MAX_PEERS - 1));
            let _ = tracker.clone().track(sets.fetch_add(1, Ordering::Relaxed), peers);
        });
        let machine =
            Machine::<_, Tcp>::new(context, (key, String::new()), channels, (oracle.clone(), oracle), connect);
        tokio::select! {
            result = main(Arc::new(machine)) => result,
            _ = network => Err(Error("the network has stopped".into())),
        }
    })
}

fn locate(peer: &Peer) -> Option<(PublicKey, Address)> {
    let named = || {
        let (host, port) = peer.address.rsplit_once(':')?;
        let ingress = Ingress::Dns { host: Hostname::new(host).ok()?, port: port.parse().ok()? };
        Some(Address::Asymmetric { ingress, egress: (Ipv4Addr::UNSPECIFIED, 0).into() })
    };
    let address = peer.address.parse().ok().map(Address::Symmetric).or_else(named);
    if address.is_none() {
        tracing::warn!(address = peer.address, "a validator's address is not host:port");
    }
    public(&peer.key).zip(address)
}
