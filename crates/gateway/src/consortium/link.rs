//! How a gateway reaches its consortium, and signs what it sends.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use ed25519_dalek::SigningKey;
use hearthgate_chain::{ChainError, Finality, Genesis, Proof};
use hearthgate_contracts::Rows;
use hearthgate_contracts::consortium::{Answer, Call, Envelope};
use hearthgate_types::Problem;
use hearthgate_uplink::{Uplink, View};
use jiff::Timestamp;
use parking_lot::Mutex;

use crate::{Clock, Home, HomeError, keys};

/// An answer that is on its way. The error says, for a person, why there is none.
pub type Pending<'a, T> = Pin<Box<dyn Future<Output = Result<T, String>> + Send + 'a>>;

/// A ledger that runs the consortium's contracts. What it gives is final.
pub trait Network: Send + Sync {
    /// Runs a transaction, and gives its answer and its block's time.
    fn submit(&self, envelope: Envelope) -> Pending<'_, (Answer, Timestamp)>;

    /// All rows under these prefixes.
    fn read<'a>(&'a self, prefixes: &'a [String]) -> Pending<'a, Reading>;

    /// As [`Network::read`], once the rows differ from the last watch's, or a while has passed.
    fn watch<'a>(&'a self, prefixes: &'a [String], every: std::time::Duration) -> Pending<'a, Reading>;
}

/// Rows of the consortium's state.
pub struct Reading {
    /// The rows.
    pub rows: Rows,
    /// The time of the block that they are from.
    pub time: Timestamp,
    /// What shows them to anyone with the genesis file.
    pub proof: Option<Proof>,
}

/// A network, and the key that speaks to it.
pub(super) struct Link {
    pub(super) network: Arc<dyn Network>,
    pub(super) key: SigningKey,
    pub(super) clock: Clock,
    ledger: [u8; 32],
    last_stamp: Arc<AtomicI64>,
}

struct Validators {
    uplink: Uplink,
    watched: Mutex<Option<Arc<View>>>,
}

impl Link {
    /// Nothing is connected until it is used. It gives the rows of a saved proof, having checked it again.
    pub(super) fn new(
        home: &Home,
        genesis: &Genesis,
        handovers: &[Finality],
        saved: Option<Proof>,
    ) -> Result<(Self, Option<Reading>), HomeError> {
        let (key, mut reading) = (keys::consortium(home.dir())?, None);
        let network = match &home.network {
            Some(network) => network.clone(),
            None => {
                let unproven = |error| Problem::new("the consortium's validators", error);
                let uplink = Uplink::new(genesis, key.clone(), handovers).map_err(unproven)?;
                let view = saved.and_then(|proof| uplink.resume(proof).inspect_err(discarded).ok());
                reading = view.as_ref().map(Reading::from);
                Arc::new(Validators { uplink, watched: Mutex::new(None) })
            }
        };
        let (clock, last_stamp) = (home.clock().clone(), home.stamp.clone());
        Ok((Self { network, key, clock, ledger: genesis.id(), last_stamp }, reading))
    }

    /// Signs a call and waits for its answer.
    pub(super) async fn call(&self, call: &Call) -> Result<(Answer, Timestamp), String> {
        // The clock counts milliseconds. The digits below keep a command's stamps apart from a running gateway's.
        let now = self.clock.now().as_microsecond() + rand::random_range(0..500);
        // A clock that was put right must not leave the stamps in the future for good.
        let next = |last: i64| if (now..now + 1_000_000).contains(&last) { last + 1 } else { now };
        let last = self.last_stamp.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |last| Some(next(last)));
        let envelope = Envelope::sign(&self.key, &self.ledger, next(last.unwrap_or_default()), call);
        self.network.submit(envelope.map_err(|error| error.to_string())?).await
    }

    /// Makes a call that is no evaluation.
    pub(super) async fn tell(&self, call: &Call) -> Result<String, String> {
        self.call(call).await?.0.done().map_err(|why| format!("the consortium refused: {why}"))
    }
}

impl Network for Validators {
    fn submit(&self, envelope: Envelope) -> Pending<'_, (Answer, Timestamp)> {
        Box::pin(async move {
            let outcome = self.uplink.submit(envelope.id(), envelope.bytes().into()).await.map_err(words)?;
            Ok((Answer::decode(&outcome.bytes).map_err(words)?, outcome.time))
        })
    }

    fn read<'a>(&'a self, prefixes: &'a [String]) -> Pending<'a, Reading> {
        Box::pin(async move { Ok(Reading::from(&self.uplink.read(prefixes).await.map_err(words)?)) })
    }

    fn watch<'a>(&'a self, prefixes: &'a [String], every: std::time::Duration) -> Pending<'a, Reading> {
        Box::pin(async move {
            let have = self.watched.lock().clone();
            let view = match have {
                Some(have) => self.uplink.clone().with_refresh(every).watch(prefixes, &have).await,
                None => self.uplink.read(prefixes).await,
            };
            let view = Arc::new(view.map_err(words)?);
            *self.watched.lock() = Some(view.clone());
            Ok(Reading::from(&*view))
        })
    }
}

impl From<&View> for Reading {
    fn from(view: &View) -> Self {
        let rows = hearthgate_contracts::consortium::rows(view.rows());
        Self { rows, time: view.time(), proof: Some(view.proof().clone()) }
    }
}

/// The home must go on without a replica that is damaged.
pub(super) fn discarded(error: &ChainError) {
    tracing::warn!(%error, "the saved replica of the consortium is unusable; fetching another");
}

fn words(error: impl ToString) -> String {
    error.to_string()
}
