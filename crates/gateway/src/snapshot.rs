//! The ledger's state after one change, in the form that deciding needs.

use std::collections::BTreeMap;
use std::sync::Arc;

use arc_swap::{ArcSwap, ArcSwapOption};
use hearthgate_contracts::certificates::holders::{self, Holder};
use hearthgate_contracts::certificates::{self, Scope};
use hearthgate_contracts::resources::{self, Resource};
use hearthgate_contracts::{State, devices, entities, passes, policies};
use hearthgate_policy::{Engine, Rules};
use hearthgate_store::{Bell, Delta, Mark, Reader};
use hearthgate_types::{Binding, DeviceId, Facts, Json, Object, RecordIndex};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use smol_str::SmolStr;
use tokio::sync::watch;

use crate::caller::Caller;
use crate::consortium::Seat;
use crate::counts::Counts;
use crate::live::Live;
use crate::model::Judge;
use crate::visits::Trust;
use crate::{Credential, Home, HomeError, Refusal};

/// The ledger's state after one change.
pub struct Snapshot {
    /// The change that made this state.
    pub(crate) state: RecordIndex,
    /// Where the next snapshot can go on from. Only a gateway's snapshots have it.
    pub(crate) mark: Option<Mark>,
    pub(crate) engine: Engine,
    /// Kept only while a rule reads them.
    pub(crate) counts: Option<Counts>,
    /// The home's place in a consortium. Only a gateway's snapshots have it.
    pub(crate) seat: Option<Arc<Seat>>,
    pub(crate) judge: Arc<Judge>,
    bindings: Arc<BTreeMap<DeviceId, Binding>>,
    tokens: FxHashMap<Credential, Arc<Caller>>,
    holders: BTreeMap<SmolStr, Holder>,
    pub(crate) trust: Trust,
    resources: Vec<(String, Resource)>,
    pub(crate) zone: TimeZone,
    /// `context.home` for one second and one generation of live facts.
    home: ArcSwapOption<((i64, u64), Arc<Object>)>,
}

impl Snapshot {
    /// The devices that have an address. Snapshots share the `Arc` for as long as no address changes.
    pub fn bindings(&self) -> &Arc<BTreeMap<DeviceId, Binding>> {
        &self.bindings
    }

    /// Whoever holds the certificates of this name.
    pub fn holder(&self, name: &str) -> Option<&Holder> {
        self.holders.get(name)
    }

    /// Keeps from an `earlier` snapshot the slow parts that the writes since then have not changed.
    pub(crate) fn load(
        home: &Home,
        reader: &Reader,
        at: RecordIndex,
        earlier: Option<(&Self, &Delta)>,
    ) -> Result<Self, HomeError> {
        let (state, old) = (reader.state_at(at), earlier.map(|(old, _)| old));
        let unchanged = |prefix| earlier.filter(|(_, delta)| !delta.touches(prefix)).map(|(old, _)| old);
        let rules = match unchanged(policies::PREFIX) {
            Some(old) => old.engine.rules().clone(),
            None => Arc::new(Rules::load(&policies::current(&state)?)?),
        };
        let amended = match earlier {
            Some((old, Delta(Some(writes)))) => old.engine.amended(rules.clone(), &entities::written(writes)?),
            _ => None,
        };
        let engine = match amended {
            Some(engine) if unchanged(passes::PREFIX).is_some() => engine,
            Some(engine) => engine.with_passes(passes::all(&state)?),
            None => load_engine(rules, &state)?.with_passes(passes::all(&state)?),
        };
        let bindings = match unchanged(devices::PREFIX) {
            Some(old) => old.bindings.clone(),
            None => {
                let loaded = Arc::new(BTreeMap::from_iter(devices::bindings(&state)?));
                old.map(|old| old.bindings.clone()).filter(|known| *known == loaded).unwrap_or(loaded)
            }
        };
        let tokens = certificates::tokens(&state)?
            .into_iter()
            .map(|token| (Credential::Token(token.hash), Arc::new(Caller::holding(token))));
        let holders = holders::all(&state)?;
        Ok(Self {
            state: at,
            mark: None,
            engine,
            counts: None,
            seat: None,
            judge: old.map(|old| old.judge.clone()).unwrap_or_default(),
            bindings,
            tokens: tokens.chain(holders.iter().flat_map(Caller::certified)).collect(),
            holders: holders.into_iter().map(|holder| (holder.name.clone(), holder)).collect(),
            trust: Trust::load(&state, old.map(|old| &old.trust))?,
            resources: resources::all(&state)?,
            zone: home.zone().clone(),
            home: ArcSwapOption::empty(),
        })
    }

    /// Loads the state now, for a gateway. No decision on an older snapshot can be recorded
    /// after this state's change, so the log has all that the counts need.
    fn for_deciding(home: &Home, reader: &Reader, old: Option<&Self>) -> Result<Self, HomeError> {
        let head = reader.head()?;
        let delta = reader.delta(old.and_then(|old| old.mark), Some(head.mark()))?;
        let snapshot = Self::load(home, reader, head.state, old.map(|old| (old, &delta)))?;
        let counted = match old.filter(|_| !delta.touches(policies::PREFIX)) {
            Some(old) => old.counts.is_some(),
            None => snapshot.engine.rules().reads_any(&Facts::COUNTS.map(|(key, _)| key)),
        };
        let earlier = old.filter(|_| delta.0.is_some()).and_then(|old| old.counts.as_ref());
        let counts = counted.then(|| Counts::load(reader, home.clock().now(), earlier)).transpose()?;
        let seat = Seat::load(home, &reader.state_at(snapshot.state), old.and_then(|old| old.seat.as_deref()))?;
        Ok(Self { mark: Some(head.mark()), seat, counts, ..snapshot })
    }

    pub(crate) fn identify(
        &self,
        credential: &Credential,
        scope: Option<Scope>,
        now: Timestamp,
    ) -> Result<Arc<Caller>, Refusal> {
        let caller = match (Caller::vouched(credential), credential) {
            (Some(caller), _) => Arc::new(caller),
            (None, Credential::Signed(signed)) => {
                let mut caller = self.identify(&credential.lasting(), scope, now)?;
                Arc::make_mut(&mut caller).signed = Some(signed.clone());
                caller
            }
            (None, Credential::Presented(presented)) => self.visitor(presented, &["presentation"], now)?,
            (None, Credential::Token(hash)) => match self.tokens.get(credential) {
                Some(caller) => caller.clone(),
                None => self.visitor_with_token(hash, now)?,
            },
            (None, _) => self.tokens.get(credential).ok_or(Credential::UNKNOWN_CERTIFICATE)?.clone(),
        };
        caller.admit(scope, now)?;
        Ok(caller)
    }

    pub(crate) fn facts(&self, auth: &Arc<Object>, now: Timestamp, live: &Live) -> Facts {
        let moment = (now.as_second(), live.generation());
        let home = match self.home.load().as_deref() {
            Some((cached, home)) if *cached == moment => home.clone(),
            _ => {
                let mut home = resources::facts(&self.resources, &now.to_zoned_datetime(self.zone.clone()));
                // A sensor that reports nonsense must make its fact absent, not every request invalid.
                let schema = self.engine.rules().schema();
                let fits =
                    |name: &str, value: &Json| schema.is_none_or(|it| it.check_fact("home", name, value).is_ok());
                home.extend(live.current(now, &self.zone).into_iter().filter(|(name, value)| fits(name, value)));
                let home = Arc::new(home);
                self.home.store(Some(Arc::new((moment, home.clone()))));
                home
            }
        };
        Facts { home, auth: auth.clone(), risk: Object::new() }
    }
}

fn load_engine(rules: Arc<Rules>, state: &dyn State) -> Result<Engine, HomeError> {
    let mut unreadable = Ok(());
    let engine =
        Engine::load(rules, entities::each(state)?.map_while(|it| it.map_err(|error| unreadable = Err(error)).ok()));
    unreadable?;
    Ok(engine?)
}

/// The newest snapshot that this process has loaded.
pub(crate) struct Latest {
    /// With what the bell read before it was loaded.
    snapshot: ArcSwap<(u64, Arc<Snapshot>)>,
    bell: Bell,
    pub(crate) changed: watch::Sender<()>,
    /// Held while loading, so that many waiting requests cause one load.
    home: Mutex<Home>,
}

impl Latest {
    pub(crate) fn new(home: Home) -> Result<Self, HomeError> {
        let bell = Bell::open(&home.database()).map_err(HomeError::file(&home.database()))?;
        let rung = bell.read().unwrap_or_default();
        let snapshot = home.store.read(|reader| Snapshot::for_deciding(&home, reader, None))?;
        Ok(Self {
            snapshot: ArcSwap::from_pointee((rung, Arc::new(snapshot))),
            bell,
            changed: watch::Sender::new(()),
            home: Mutex::new(home),
        })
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
            _ => Snapshot::for_deciding(&home, reader, Some(&old)).map(Arc::new),
        })?;
        self.snapshot.store(Arc::new((rung, snapshot.clone())));
        if snapshot.state != old.state {
            self.changed.send_replace(());
        }
        Ok(snapshot)
    }
}
