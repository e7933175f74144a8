//! The ledger's state after one change, in the form that deciding needs.

use std::sync::Arc;

use arc_swap::{ArcSwap, ArcSwapOption};
use hearthgate_contracts::certificates::{self, Scope};
use hearthgate_contracts::resources::{self, Resource};
use hearthgate_contracts::{entities, policies};
use hearthgate_policy::{Engine, Rules};
use hearthgate_store::{Bell, Reader};
use hearthgate_types::{Bytes, Facts, Object, RecordIndex};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::caller::Caller;
use crate::{Credential, Home, HomeError, Refusal};

pub(crate) struct Snapshot {
    /// The change that made this state.
    pub(crate) state: RecordIndex,
    pub(crate) engine: Engine,
    tokens: FxHashMap<Bytes<32>, Arc<Caller>>,
    resources: Vec<(String, Resource)>,
    zone: TimeZone,
    /// `context.home` for one second.
    home: ArcSwapOption<(i64, Arc<Object>)>,
}

impl Snapshot {
    /// Keeps from `old` the policies and entities that have not changed, which are the slow parts.
    pub(crate) fn load(home: &Home, reader: &Reader, at: RecordIndex, old: Option<&Self>) -> Result<Self, HomeError> {
        let state = reader.state_at(at);
        let unchanged = |prefix| match old {
            Some(old) => Ok::<_, HomeError>((!reader.changed(prefix, old.state, at)?).then_some(&old.engine)),
            None => Ok(None),
        };
        let engine = match (unchanged(policies::PREFIX)?, unchanged(entities::PREFIX)?) {
            (Some(_), Some(engine)) => engine.clone(),
            (Some(engine), None) => Engine::new(engine.rules().clone(), &entities::all(&state, None)?)?,
            (None, _) => {
                Engine::new(Arc::new(Rules::load(&policies::current(&state)?)?), &entities::all(&state, None)?)?
            }
        };
        let tokens =
            certificates::tokens(&state)?.into_iter().map(|token| (token.hash, Arc::new(Caller::holding(token))));
        Ok(Self {
            state: at,
            engine,
            tokens: tokens.collect(),
            resources: resources::all(&state)?,
            zone: home.zone().clone(),
            home: ArcSwapOption::empty(),
        })
    }

    pub(crate) fn identify(
        &self,
        credential: &Credential,
        scope: Option<Scope>,
        now: Timestamp,
    ) -> Result<&Caller, Refusal> {
        let Credential::Token(hash) = credential;
        let caller = self.tokens.get(hash).ok_or(Refusal::Unknown("the token is unknown or revoked"))?;
        caller.admit(scope, now)?;
        Ok(caller)
    }

    pub(crate) fn facts(&self, auth: &Arc<Object>, now: Timestamp) -> Facts {
        let home = match self.home.load().as_deref() {
            Some((second, home)) if *second == now.as_second() => home.clone(),
            _ => {
                let home = Arc::new(resources::facts(&self.resources, &now.to_zoned_datetime(self.zone.clone())));
                self.home.store(Some(Arc::new((now.as_second(), home.clone()))));
                home
            }
        };
        Facts { home, auth: auth.clone(), risk: Object::new() }
    }
}

/// The newest snapshot that this process has loaded.
pub(crate) struct Latest {
    /// With what the bell read before it was loaded.
    snapshot: ArcSwap<(u64, Arc<Snapshot>)>,
    bell: Bell,
    /// Held while loading, so that many waiting requests cause one load.
    home: Mutex<Home>,
}

impl Latest {
    pub(crate) fn new(home: Home) -> Result<Self, HomeError> {
        let bell = Bell::open(&home.database()).map_err(HomeError::file(&home.database()))?;
        let rung = bell.read().unwrap_or_default();
        let snapshot = home.store.read(|reader| Snapshot::load(&home, reader, reader.head()?.state, None))?;
        Ok(Self { snapshot: ArcSwap::from_pointee((rung, Arc::new(snapshot))), bell, home: Mutex::new(home) })
    }

    /// It may be out of date. The recorder finds that out before anything is answered.
    pub(crate) fn cached(&self) -> Arc<Snapshot> {
        self.snapshot.load().1.clone()
    }

    /// It holds every change whose command has returned.
    pub(crate) async fn fresh(self: &Arc<Self>) -> Result<Arc<Snapshot>, Refusal> {
        let (rung, snapshot) = (**self.snapshot.load()).clone();
        if self.bell.read().ok() == Some(rung) { Ok(snapshot) } else { self.reloaded().await }
    }

    pub(crate) async fn reloaded(self: &Arc<Self>) -> Result<Arc<Snapshot>, Refusal> {
        let latest = self.clone();
        Ok(tokio::task::spawn_blocking(move || latest.reload()).await.map_err(|_| Refusal::Unavailable)??)
    }

    pub(crate) fn reload(&self) -> Result<Arc<Snapshot>, HomeError> {
        let home = self.home.lock();
        let (rung, old) = (self.bell.read().unwrap_or_default(), self.cached());
        let snapshot = home.store.read(|reader| match reader.head()?.state {
            state if state == old.state => Ok(old.clone()),
            state => Snapshot::load(&home, reader, state, Some(&old)).map(Arc::new),
        })?;
        self.snapshot.store(Arc::new((rung, snapshot.clone())));
        Ok(snapshot)
    }
}
