//! Many validators on one thread, in virtual time, on a network that can be cut. A seed fixes the whole run.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use commonware_cryptography::Signer;
use commonware_cryptography::ed25519::{PrivateKey, PublicKey};
use commonware_p2p::simulated::{self, Link, Oracle, SplitOrigin, SplitTarget};
use commonware_p2p::{Message, Recipients};
use commonware_runtime::deterministic::{self, Context};
use commonware_runtime::{Clock, Handle, IoBuf, Runner, Spawner, Supervisor};
use commonware_utils::{NZUsize, Probability};
use futures_util::future::LocalBoxFuture;

use crate::committee::private;
use crate::machine::{CHANNELS, Channel, Machine, Network, quota};
use crate::{BoxFuture, Error, Host, MAX_MESSAGE_BYTES};

/// What a simulated validator does on its host.
pub type Main = Box<dyn FnOnce(Arc<dyn Host>) -> BoxFuture<'static, ()> + Send>;

/// Decides whom a message of one twin reaches.
type Forward = &'static (dyn Fn(SplitOrigin, &Recipients<PublicKey>, &IoBuf) -> Option<Recipients<PublicKey>> + Sync);

struct Simulated;

impl Network for Simulated {
    type Sender = simulated::SplitSender<PublicKey, Context, Forward>;
    type Receiver = simulated::Receiver<PublicKey>;
    type Directory = simulated::Manager<PublicKey, Context>;
    type Blocker = simulated::Control<PublicKey, Context>;
}

/// The world of one run. Validators are numbered in the order of their seeds.
pub struct World {
    context: Context,
    oracle: Oracle<PublicKey, Context>,
    keys: Vec<PrivateKey>,
}

/// A running validator.
pub struct Process(Handle<()>);

impl Process {
    /// Stops it between any two steps.
    pub async fn kill(self) {
        self.0.abort();
        drop(self.0.await);
    }
}

/// Runs `scenario` from the time `start`, with every validator connected to every other.
pub fn simulate(
    seed: u64,
    start: Duration,
    validators: &[[u8; 32]],
    scenario: Box<dyn FnOnce(World) -> LocalBoxFuture<'static, ()>>,
) -> Result<(), Error> {
    let keys = validators.iter().map(private).collect::<Result<Vec<_>, _>>()?;
    let config = deterministic::Config::new().with_seed(seed).with_start_time(UNIX_EPOCH + start);
    deterministic::Runner::new(config).start(|context| async move {
        let config = simulated::Config {
            max_size: MAX_MESSAGE_BYTES as u32,
            max_peers_per_set: NonZeroUsize::MIN.saturating_add(keys.len()),
            disconnect_on_block: true,
            tracked_peer_sets: NZUsize!(1),
        };
        let peers = keys.iter().map(Signer::public_key);
        let (network, oracle) = simulated::Network::new_with_peers(context.child("network"), config, peers).await;
        network.start();
        let world = World { context, oracle, keys };
        world.link(&|_, _| Some(0)).await?;
        scenario(world).await;
        Ok(())
    })
}

impl World {
    /// The virtual time since 1970.
    pub fn now(&self) -> Duration {
        self.context.current().duration_since(UNIX_EPOCH).unwrap_or_default()
    }

    /// Lets virtual time pass.
    pub async fn sleep(&self, duration: Duration) {
        self.context.sleep(duration).await;
    }

    /// Sets each link to lose this percentage of messages, or cuts it.
    pub async fn link(&self, loss: &dyn Fn(usize, usize) -> Option<u64>) -> Result<(), Error> {
        let numbered = || self.keys.iter().map(Signer::public_key).enumerate();
        for (from, sender) in numbered() {
            for (to, receiver) in numbered().filter(|(to, _)| *to != from) {
                // It fails only if the link is cut already.
                drop(self.oracle.remove_link(sender.clone(), receiver.clone()).await);
                if let Some(success_rate) = loss(from, to).and_then(|loss| Probability::new(100 - loss, 100)) {
                    let link =
                        Link { latency: Duration::from_millis(20), jitter: Duration::from_millis(5), success_rate };
                    self.oracle.add_link(sender.clone(), receiver, link).await.map_err(failed)?;
                }
            }
        }
        Ok(())
    }

    /// Starts a validator on the disk of this name. A new name is an empty disk.
    pub async fn start(&self, validator: usize, disk: &str, main: Main) -> Result<Process, Error> {
        let forward: Forward = &|_, recipients, _| Some(recipients.clone());
        let mut channels = Vec::new();
        for (sender, receiver) in self.register(validator).await? {
            channels.push((sender.split_with(forward).0, receiver));
        }
        self.launch(validator, disk, channels, main)
    }

    /// Starts a validator twice with one key, so that it signs conflicting messages. Both twins hear everything. The
    /// first is heard by `audience`, and the second by the rest.
    pub async fn start_twins(&self, validator: usize, audience: &[usize], mains: [Main; 2]) -> Result<(), Error> {
        let everyone: Vec<_> = self.keys.iter().map(Signer::public_key).enumerate().collect();
        let audience = audience.to_vec();
        let forward: Forward = Box::leak(Box::new(move |twin, recipients: &Recipients<PublicKey>, _: &IoBuf| {
            let hears = |(number, key): &&(usize, PublicKey)| {
                let addressed = match recipients {
                    Recipients::All => *number != validator,
                    Recipients::Some(keys) => keys.contains(key),
                    Recipients::One(one) => one == key,
                };
                addressed && audience.contains(number) == (twin == SplitOrigin::Primary)
            };
            Some(Recipients::Some(everyone.iter().filter(hears).map(|(_, key)| key.clone()).collect()))
        }));
        let mut twins = [Vec::new(), Vec::new()];
        for (sender, receiver) in self.register(validator).await? {
            let senders = sender.split_with(forward);
            let receivers =
                receiver.split_with(self.context.child("twins"), |_: &Message<PublicKey>| SplitTarget::Both);
            twins[0].push((senders.0, receivers.0));
            twins[1].push((senders.1, receivers.1));
        }
        for (twin, (channels, main)) in twins.into_iter().zip(mains).enumerate() {
            self.launch(validator, &format!("twin{twin}"), channels, main)?;
        }
        Ok(())
    }

    /// The validators that some other has caught breaking the protocol.
    pub async fn caught(&self) -> Result<Vec<usize>, Error> {
        let blocked = self.oracle.blocked().await.map_err(failed)?;
        let is_blocked = |key: &PrivateKey| blocked.iter().any(|(_, culprit)| *culprit == key.public_key());
        Ok((0..self.keys.len()).filter(|number| is_blocked(&self.keys[*number])).collect())
    }

    async fn register(
        &self,
        validator: usize,
    ) -> Result<Vec<(simulated::Sender<PublicKey, Context>, simulated::Receiver<PublicKey>)>, Error> {
        let (control, mut channels) = (self.oracle.control(self.keys[validator].public_key()), Vec::new());
        for channel in 0..CHANNELS as u64 {
            channels.push(control.register(channel, quota()).await.map_err(failed)?);
        }
        Ok(channels)
    }

    fn launch(
        &self,
        number: usize,
        disk: &str,
        channels: Vec<Channel<Simulated>>,
        main: Main,
    ) -> Result<Process, Error> {
        let channels = channels.try_into().map_err(|_| failed("a channel is missing"))?;
        let (key, disk) = (self.keys[number].clone(), format!("v{number}-{disk}-"));
        let peers = (self.oracle.manager(), self.oracle.control(key.public_key()));
        let context = self.context.child("validator").with_attribute("disk", &disk);
        Ok(Process(context.spawn(move |context| {
            // Links decide who is connected here, so the list of peers has no effect.
            main(Arc::new(Machine::<_, Simulated>::new(context, (key, disk), channels, peers, Box::new(|_| ()))))
        })))
    }
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::of("the simulated network", cause)
}
