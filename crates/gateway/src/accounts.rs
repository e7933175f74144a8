//! People's accounts, their sign-ins and their sessions.
//!
//! Each step changes the account and appends its entries in one transaction, so a code cannot be
//! spent twice and nobody is signed in unrecorded. What needs no running gateway is on [`Home`].

mod administration;
mod challenges;
mod checks;
mod desk;
mod factors;
mod guesses;
mod invitation;
mod pass_link;
mod restored;
mod session;
mod sign_in;
mod simulation;

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use hearthgate_risk::{Agent, Model};
use hearthgate_store::StoreError;
use tokio::sync::{Mutex, Semaphore, broadcast};

pub use self::administration::{Notice, Overview};
use self::challenges::Challenges;
use self::desk::Desk;
pub use self::factors::{Amendment, Profile, Shown};
use self::guesses::Guesses;
pub use self::invitation::Invitation;
pub(crate) use self::pass_link::LINKS as PASS_LINKS;
pub use self::session::{Session, SessionId};
pub use self::sign_in::{Admitted, Evidence, PasskeyAnswer};
use crate::{Gateway, Home, HomeError, Refusal};

/// More sign-ins than this, waiting for their hash, are turned away.
const HASH_QUEUE: usize = 512;

/// The accounts of a running gateway.
pub struct Accounts {
    gateway: Arc<Gateway>,
    home: Mutex<Home>,
    guesses: Guesses,
    challenges: Challenges,
    /// Each hash takes 19 MiB and a whole core, so few run at once and decisions keep a core.
    hashers: Arc<Semaphore>,
    hash_queue: Semaphore,
    model: ArcSwapOption<Model>,
    /// Whether a history has changed since the model was trained.
    untrained: AtomicBool,
    notices: broadcast::Sender<Notice>,
    closing: AtomicBool,
}

/// Where a request comes from.
#[derive(Clone, Debug)]
pub struct Visitor {
    /// The client's address, as far as it can be believed.
    pub address: IpAddr,
    /// Whether that is on this machine or the home's own network, with no proxy of unknown standing between.
    pub local: bool,
    /// What the browser says it is.
    pub agent: Agent,
    /// The secrets that accounts gave this browser at earlier sign-ins.
    pub browser_secrets: Vec<String>,
}

/// Why something was not done for a person. The text is for them to read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AccountError {
    /// What they gave is at fault.
    #[error("{0}")]
    Wrong(String),
    /// They have tried too often.
    #[error("Too many tries. Try again in {} seconds.", .0.as_secs() + 1)]
    Throttled(Duration),
    /// They have no session, or it is not complete.
    #[error("Please sign in.")]
    SignedOut,
    /// They must first prove again who they are.
    #[error("Please confirm that it is you.")]
    Unconfirmed,
    /// The rules do not allow it.
    #[error("{0}")]
    Forbidden(String),
    /// The gateway is too busy, or its disk has failed.
    #[error("The gateway cannot do this now. Try again shortly.")]
    Unavailable,
}

impl Accounts {
    /// Opens the accounts of the home that `gateway` runs on.
    pub fn new(home: &Home, gateway: Arc<Gateway>) -> Result<Self, HomeError> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Ok(Self {
            gateway,
            home: Mutex::new(home.reopen()?),
            guesses: Guesses::new(),
            challenges: Challenges::default(),
            hashers: Arc::new(Semaphore::new((cores / 2).clamp(1, 3))),
            hash_queue: Semaphore::new(HASH_QUEUE),
            model: ArcSwapOption::empty(),
            untrained: AtomicBool::new(true),
            notices: broadcast::Sender::new(64),
            closing: AtomicBool::new(false),
        })
    }

    /// The gateway.
    pub fn gateway(&self) -> &Arc<Gateway> {
        &self.gateway
    }

    /// Each unusual sign-in from now on.
    pub fn notices(&self) -> broadcast::Receiver<Notice> {
        self.notices.subscribe()
    }

    /// Makes [`Accounts::peek`] fail from now on, so that open streams end and the server can stop.
    pub fn close_streams(&self) {
        self.closing.store(true, Ordering::Relaxed);
    }

    /// Removes what has expired, and trains the forest again if there is anything new. Call it about once a minute.
    pub async fn upkeep(&self) -> Result<(), AccountError> {
        self.at_desk(|desk| desk.sweep()).await?;
        if self.untrained.swap(false, Ordering::Relaxed) {
            let histories = self.reading(Home::histories).await?;
            let model = tokio::task::spawn_blocking(move || Model::train(&histories, administration::SEED)).await;
            self.model.store(model.ok().flatten().map(Arc::new));
        }
        Ok(())
    }

    /// Runs a write transaction. Callers queue without holding a thread.
    async fn at_desk<T>(
        &self,
        job: impl FnOnce(&mut Desk<'_, '_>) -> Result<T, AccountError>,
    ) -> Result<T, AccountError> {
        let mut home = self.home.lock().await;
        tokio::task::block_in_place(|| home.at_desk(job))
    }

    async fn reading<T>(&self, job: impl FnOnce(&Home) -> Result<T, AccountError>) -> Result<T, AccountError> {
        job(&*self.home.lock().await)
    }

    /// Runs work that hashes a password.
    async fn hashing<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T, AccountError> {
        let _place = self.hash_queue.try_acquire().map_err(|_| AccountError::Unavailable)?;
        let turn = self.hashers.clone().acquire_owned().await.map_err(|_| AccountError::Unavailable)?;
        // The turn goes with the work, so a client that hangs up frees nothing early.
        let hashed = tokio::task::spawn_blocking(move || (work(), drop(turn)).0);
        hashed.await.map_err(|_| AccountError::Unavailable)
    }
}

impl AccountError {
    fn wrong(text: impl Into<String>) -> Self {
        Self::Wrong(text.into())
    }
}

impl From<Refusal> for AccountError {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Forbidden(cause) => Self::Forbidden(format!("That was refused: {cause}.")),
            Refusal::Missing(cause) | Refusal::TooLarge(cause) => Self::Wrong(format!("That cannot be done: {cause}.")),
            Refusal::Busy(_) => Self::Wrong(format!("That cannot be done now: {refusal}.")),
            Refusal::Unknown(_) | Refusal::Unavailable => Self::Unavailable,
        }
    }
}

impl From<HomeError> for AccountError {
    fn from(error: HomeError) -> Self {
        match error {
            HomeError::Invalid(problems) => Self::Wrong(problems.to_string()),
            other => Refusal::from(other).into(),
        }
    }
}

impl From<StoreError> for AccountError {
    fn from(error: StoreError) -> Self {
        HomeError::from(error).into()
    }
}
