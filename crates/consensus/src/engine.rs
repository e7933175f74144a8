//! Runs one simplex instance after another, and hands final blocks to the application in order.

use std::convert::Infallible;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use commonware_actor::Feedback;
use commonware_broadcast::buffered;
use commonware_consensus::Reporter;
use commonware_consensus::marshal::standard::{Inline, Standard};
use commonware_consensus::marshal::{self, Update};
use commonware_consensus::simplex::config::{Floor, ForwardPolicy, SkipPolicy};
use commonware_consensus::simplex::elector::RoundRobin;
use commonware_consensus::simplex::{self, SkipBudget};
use commonware_consensus::types::{Epoch, FixedEpocher, Height, ViewDelta};
use commonware_cryptography::certificate::Verifier;
use commonware_cryptography::ed25519::{PrivateKey, PublicKey};
use commonware_cryptography::{Sha256, Signer, sha256};
use commonware_p2p::utils::mux::{self, Builder, MuxHandle, Muxer, SubReceiver, SubSender};
use commonware_parallel::Sequential;
use commonware_runtime::Handle;
use commonware_runtime::buffer::paged::{CacheRef, page_size};
use commonware_storage::archive::prunable;
use commonware_storage::translator::FourCap;
use commonware_utils::vec::NonEmptyVec;
use commonware_utils::{Acknowledgement, NZDuration, NZU64, NZUsize};
use tokio::sync::{mpsc, watch};

use crate::automaton::Automaton;
use crate::committee::{Committees, Finalization, Scheme, public};
use crate::machine::{Network, Runtime, Wires};
use crate::{Application, Block, Chain, Error, Head, News};

/// How long a leader may stay silent. An idle network changes leader this often.
const LEADER_TIMEOUT: Duration = Duration::from_secs(1);
const VIEW_TIMEOUT: Duration = Duration::from_secs(2);
/// A leader that has not been heard for this long is skipped without waiting.
const ABSENCE: Duration = Duration::from_secs(3);
const FETCH_TIMEOUT: Duration = Duration::from_secs(2);
const FETCH_RETRY: Duration = Duration::from_millis(100);
const MAILBOX: NonZeroUsize = NZUsize!(256);
const BUFFER_BYTES: NonZeroUsize = NZUsize!(64 << 10);
const UNAPPLIED_BLOCKS: NonZeroUsize = NZUsize!(4);

type Marshal = marshal::core::Mailbox<Scheme, Standard<Block>>;
/// An epoch's votes, certificates and requests for certificates.
type Channels<N> = [(SubSender<<N as Network>::Sender>, SubReceiver<PublicKey>); 3];

/// The simplex instance of one epoch.
struct Instance {
    epoch: u64,
    votes: bool,
    task: Handle<()>,
}

struct Engine<E: Runtime, N: Network> {
    runtime: E,
    key: PrivateKey,
    disk: String,
    application: Arc<dyn Application>,
    committees: Committees,
    epoch_length: u64,
    marshal: Marshal,
    inline: Inline<E, Scheme, Automaton, Block, FixedEpocher>,
    blocker: N::Blocker,
    pages: CacheRef,
    /// Votes, certificates and requests for certificates, each divided by epoch.
    channels: [MuxHandle<N::Sender>; 3],
    /// The next epoch's channels. They keep the first votes of validators that change over a moment sooner.
    early: Option<(Epoch, Channels<N>)>,
    instance: Option<Instance>,
    pruned: u64,
}

pub(crate) async fn run<E: Runtime, N: Network>(
    runtime: E,
    wires: Wires<N>,
    mut chain: Chain,
    application: Arc<dyn Application>,
) -> Result<Infallible, Error> {
    let committees = Committees { namespace: chain.namespace.as_slice().into(), application: application.clone() };
    let pages = CacheRef::new(page_size(4096), NZUsize!(256));
    let epochs = FixedEpocher::new(chain.epoch_length);

    let (broadcast, recent_blocks) = buffered::Engine::new(
        runtime.child("broadcast"),
        buffered::Config {
            public_key: wires.key.public_key(),
            mailbox_size: MAILBOX,
            deque_size: 4,
            priority: true,
            codec_config: chain.reader,
            peer_provider: wires.directory.clone(),
            strategy: Sequential,
        },
    );
    broadcast.start(wires.blocks);
    let backfill = marshal::resolver::p2p::init(
        runtime.child("backfill"),
        marshal::resolver::p2p::Config {
            public_key: wires.key.public_key(),
            peer_provider: wires.directory,
            blocker: wires.blocker.clone(),
            mailbox_size: MAILBOX,
            fetch_timeout: NZDuration!(FETCH_TIMEOUT),
            fetch_retry_delay: FETCH_RETRY,
            priority_requests: false,
            priority_responses: false,
        },
        wires.missed_blocks,
    );
    let certificates =
        archive(&format!("{}certificates", wires.disk), &pages, Scheme::certificate_codec_config_unbounded());
    let certificates = prunable::Archive::init(runtime.child("certificates"), certificates).await;
    let blocks = archive(&format!("{}blocks", wires.disk), &pages, chain.reader);
    let blocks = prunable::Archive::init(runtime.child("blocks"), blocks).await;
    let (actor, marshal, _) = marshal::core::Actor::<_, Standard<Block>, _, _, _, _, _>::init(
        runtime.child("marshal"),
        certificates.map_err(|error| Error::of("the stored certificates cannot be read", error))?,
        blocks.map_err(|error| Error::of("the stored blocks cannot be read", error))?,
        marshal::Config {
            provider: committees.clone(),
            epocher: epochs.clone(),
            start: marshal::Start::Genesis(chain.genesis.digested()),
            partition_prefix: format!("{}marshal", wires.disk),
            mailbox_size: MAILBOX,
            view_retention: ViewDelta::new(64),
            prunable_items_per_section: NZU64!(256),
            page_cache: pages.clone(),
            replay_buffer: BUFFER_BYTES,
            key_write_buffer: BUFFER_BYTES,
            value_write_buffer: BUFFER_BYTES,
            block_codec_config: chain.reader,
            max_repair: NZUsize!(16),
            max_pending_acks: UNAPPLIED_BLOCKS,
            strategy: Sequential,
        },
    )
    .await;
    // Installing a floor may deliver a second round of blocks before the first is taken.
    let (delivered, mut deliveries) = mpsc::channel(MAILBOX.get());
    let (tip, backlog) = (watch::Sender::new(0), watch::Sender::new(0));
    let mut store = actor.start(Deliveries { delivered, tip: tip.clone() }, recent_blocks, backfill);

    let (muxer, votes, mut stray_votes) =
        Muxer::builder(runtime.child("votes"), wires.votes.0, wires.votes.1).with_backup().build();
    muxer.start();
    let [certificates, missed] = [wires.certificates, wires.missed_certificates].map(|(sender, receiver)| {
        let (muxer, handle) = Muxer::new(runtime.child("channel"), sender, receiver);
        muxer.start();
        handle
    });
    let automaton = Automaton { application: application.clone(), backlog: backlog.subscribe() };
    let mut engine = Engine::<E, N> {
        inline: Inline::new(runtime.child("inline"), automaton, marshal.clone(), epochs),
        runtime,
        key: wires.key,
        disk: wires.disk,
        application,
        committees,
        epoch_length: chain.epoch_length.get(),
        marshal,
        blocker: wires.blocker,
        pages,
        channels: [votes, certificates, missed],
        early: None,
        instance: None,
        pruned: 0,
    };

    engine.resume().await?;
    loop {
        engine.take_part().await?;
        backlog.send_replace(tip.borrow().saturating_sub(engine.application.applied()));
        tokio::select! {
            biased;
            _ = &mut store => return Err(Error("the block store has stopped".into())),
            Some(news) = chain.news.recv() => match news {
                News::Restored => engine.resume().await?,
                News::Ahead(peer, height) => public(&peer).into_iter().for_each(|peer| engine.ask(peer, height)),
            },
            Some(Update::Block(block, acknowledgement)) = deliveries.recv() => {
                engine.apply(block.inner()).await?;
                acknowledgement.acknowledge();
            }
            Some((epoch, (peer, _))) = stray_votes.recv() => {
                if epoch > engine.epoch() {
                    engine.ask(peer, u64::MAX);
                }
            }
        }
    }
}

impl<E: Runtime, N: Network> Engine<E, N> {
    /// The epoch of the next block.
    fn epoch(&self) -> u64 {
        (self.application.head().height + 1) / self.epoch_length
    }

    fn finalization(&self, head: &Head) -> Result<Option<Finalization>, Error> {
        self.committees.finalization(head, Epoch::new(head.height / self.epoch_length))
    }

    /// Brings the application and the block store level, whichever is ahead.
    async fn resume(&mut self) -> Result<(), Error> {
        let head = self.application.head();
        if let Some(certificate) = self.finalization(&head)?
            && !self.will_deliver(head.height).await
        {
            self.marshal.set_floor(certificate);
        }
        while let Some(block) = self.marshal.get_block(Height::new(self.application.applied() + 1)).await {
            self.apply(block.inner()).await?;
        }
        Ok(())
    }

    /// Whether the store reaches `height` without a gap. It would wait for ever for blocks that peers have pruned.
    async fn will_deliver(&mut self, height: u64) -> bool {
        let delivered = self.marshal.get_processed().await.map_or(0, |processed| processed.height().get());
        for next in delivered + 1..=height {
            if self.marshal.get_info(Height::new(next)).await.is_none() {
                return false;
            }
        }
        true
    }

    /// Skips a block that is not the next: it is a repeat, or the application needs a snapshot and will resume.
    async fn apply(&mut self, block: &Block) -> Result<(), Error> {
        if block.place.height != self.application.applied() + 1 {
            return Ok(());
        }
        let certificate = self.marshal.get_finalization(Height::new(block.place.height)).await;
        self.application.apply(block.clone(), certificate.map(Into::into)).await?;
        let prunable = self.application.prunable();
        if prunable > self.pruned {
            self.pruned = prunable;
            self.marshal.prune(Height::new(prunable));
        }
        Ok(())
    }

    /// Asks a peer for the certificate at `height`, or for the last one that this epoch's keys can check.
    fn ask(&self, peer: PublicKey, height: u64) {
        let last = (self.epoch() + 1).saturating_mul(self.epoch_length) - 1;
        self.marshal.hint_finalized(Height::new(height.min(last)), NonEmptyVec::new(peer));
    }

    async fn stop(&mut self) {
        if let Some(instance) = self.instance.take() {
            instance.task.abort();
            drop(instance.task.await);
        }
    }

    /// Starts a new instance if the epoch has changed, or if a validator that only watched may now vote.
    async fn take_part(&mut self) -> Result<(), Error> {
        let head = self.application.head();
        let epoch = Epoch::new((head.height + 1) / self.epoch_length);
        let running = self.instance.as_ref().filter(|instance| instance.epoch == epoch.get());
        if running.is_some_and(|instance| instance.votes) {
            return Ok(());
        }
        let may_vote = self.application.may_vote()?;
        let voter = may_vote.then(|| self.committees.voter(epoch, &self.key)).flatten();
        if running.is_some() && voter.is_none() {
            return Ok(());
        }
        let votes = voter.is_some();
        let scheme = voter.or_else(|| self.committees.watcher(epoch));
        let scheme = scheme.ok_or_else(|| Error(format!("the validators of epoch {epoch} are not known")))?;

        let ended = self.instance.as_ref().map(|instance| instance.epoch).into_iter().chain(epoch.get().checked_sub(1));
        self.stop().await;
        for ended in ended.filter(|ended| *ended < epoch.get()) {
            for voted in [false, true].into_iter().filter(|voted| may_vote || !voted) {
                // Mostly it is missing, and otherwise a journal left behind costs only its space.
                drop(self.runtime.remove(&self.journal(ended, voted), None).await);
            }
        }

        let floor = match self.finalization(&head)? {
            Some(certificate) if head.height / self.epoch_length == epoch.get() => Floor::Finalized(certificate),
            _ => Floor::Genesis(sha256::Digest(head.digest)),
        };
        let simplex = simplex::Engine::new(
            self.runtime.child("simplex"),
            simplex::Config {
                scheme,
                elector: RoundRobin::<Sha256>::default(),
                blocker: self.blocker.clone(),
                automaton: self.inline.clone(),
                relay: self.inline.clone(),
                reporter: self.inline.clone(),
                track_historical_votes: false,
                strategy: Sequential,
                partition: self.journal(epoch.get(), votes),
                mailbox_size: MAILBOX,
                epoch,
                floor,
                replay_buffer: BUFFER_BYTES,
                write_buffer: BUFFER_BYTES,
                page_cache: self.pages.clone(),
                leader_timeout: LEADER_TIMEOUT,
                certification_timeout: VIEW_TIMEOUT,
                timeout_retry: LEADER_TIMEOUT,
                view_retention: ViewDelta::new(16),
                skip: SkipPolicy::Enabled { timeout: ABSENCE, budget: SkipBudget::Participants },
                fetch_timeout: NZDuration!(FETCH_TIMEOUT),
                fetch_retry_delay: FETCH_RETRY,
                forward: ForwardPolicy::Disabled,
            },
        );
        let [vote_channel, certificates, missed] = self.open(epoch).await?;
        let task = simplex.start(vote_channel, certificates, missed);
        self.early = Some((epoch.next(), self.open(epoch.next()).await?));
        tracing::info!(epoch = epoch.get(), height = head.height, votes, "following the chain");
        self.instance = Some(Instance { epoch: epoch.get(), votes, task });
        Ok(())
    }

    /// A watcher's journal is apart, so that it never stands in for a voter's.
    fn journal(&self, epoch: u64, votes: bool) -> String {
        format!("{}{}-{epoch}", self.disk, if votes { "votes" } else { "watch" })
    }

    async fn open(&mut self, epoch: Epoch) -> Result<Channels<N>, Error> {
        match self.early.take() {
            Some((opened, channels)) if opened == epoch => return Ok(channels),
            stale => drop(stale),
        }
        Ok([self.register(0, epoch).await?, self.register(1, epoch).await?, self.register(2, epoch).await?])
    }

    async fn register(
        &mut self,
        channel: usize,
        epoch: Epoch,
    ) -> Result<(SubSender<N::Sender>, SubReceiver<PublicKey>), Error> {
        loop {
            match self.channels[channel].register(epoch.get()).await {
                // The instance that was just stopped has not let go yet.
                Err(mux::Error::AlreadyRegistered(_)) => self.runtime.sleep(Duration::from_millis(10)).await,
                opened => return opened.map_err(|error| Error::of("the network has stopped", error)),
            }
        }
    }
}

fn archive<C>(name: &str, pages: &CacheRef, codec_config: C) -> prunable::Config<FourCap, C> {
    prunable::Config {
        translator: FourCap,
        metadata_partition: format!("{name}-metadata"),
        key_partition: format!("{name}-keys"),
        value_partition: format!("{name}-values"),
        key_page_cache: pages.clone(),
        compression: None,
        codec_config,
        items_per_section: NZU64!(256),
        key_write_buffer: BUFFER_BYTES,
        value_write_buffer: BUFFER_BYTES,
        replay_buffer: BUFFER_BYTES,
    }
}

/// Takes marshal's reports off its own task.
#[derive(Clone)]
struct Deliveries {
    delivered: mpsc::Sender<Update<Block>>,
    tip: watch::Sender<u64>,
}

impl Reporter for Deliveries {
    type Activity = Update<Block>;

    fn report(&mut self, update: Update<Block>) -> Feedback {
        match update {
            Update::Tip(_, height, _) => drop(self.tip.send_replace(height.get())),
            // marshal sends no more than UNAPPLIED_BLOCKS ahead, and stops if one is dropped.
            block @ Update::Block(..) => drop(self.delivered.try_send(block)),
        }
        Feedback::Ok
    }
}
