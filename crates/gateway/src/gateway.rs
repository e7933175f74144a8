//! The path of a request: who is it, facts, policy, record, answer.

use std::borrow::Cow;
use std::sync::Arc;

use hearthgate_contracts::certificates::Scope;
use hearthgate_log::{Body, Decision, Entry, Leaf, Search};
use hearthgate_policy::Found;
use hearthgate_types::{Facts, Request, Target, Verdict};
use jiff::Timestamp;
use parking_lot::Mutex;

use crate::caller::Caller;
use crate::metrics::Metrics;
use crate::recorder::{Recorder, Unrecorded};
use crate::snapshot::{Latest, Snapshot};
use crate::upkeep::Upkeep;
use crate::{Clock, Credential, Home, HomeError, Recorded, Refusal};

/// Decides and records for one home. It needs a multi-threaded Tokio runtime.
pub struct Gateway {
    pub(crate) latest: Arc<Latest>,
    pub(crate) clock: Clock,
    pub(crate) metrics: Arc<Metrics>,
    /// For reading proofs.
    pub(crate) home: Arc<Mutex<Home>>,
    recorder: Recorder,
    _upkeep: Upkeep,
}

/// One attempt at a request: the state, the caller and the time that it is decided with.
struct Attempt<'a> {
    snapshot: &'a Snapshot,
    caller: &'a Caller,
    facts: Facts,
    now: Timestamp,
}

impl Gateway {
    /// Loads the ledger's state and starts the recorder.
    pub fn start(home: &Home) -> Result<Self, HomeError> {
        let metrics = Arc::new(Metrics::new(home.reader().head()?.size));
        let latest = Arc::new(Latest::new(home.reopen()?)?);
        Ok(Self {
            recorder: Recorder::start(home.reopen()?, metrics.clone())?,
            _upkeep: Upkeep::start(home.reopen()?, latest.clone())?,
            home: Arc::new(Mutex::new(home.reopen()?)),
            clock: home.clock().clone(),
            latest,
            metrics,
        })
    }

    /// Decides requests in order, and stops after the first whose decision is `stop_at`.
    pub async fn decide(
        &self,
        credential: &Credential,
        requests: &[&Request],
        stop_at: Option<bool>,
    ) -> Result<Vec<Recorded<Verdict>>, Refusal> {
        let decide_all = |attempt: &Attempt<'_>| {
            let mut decided = Vec::with_capacity(requests.len());
            for request in requests {
                let (leaf, verdict) = attempt.decide(request)?;
                let stop = stop_at == Some(verdict.allowed());
                decided.push((leaf, verdict));
                if stop {
                    break;
                }
            }
            Ok(decided)
        };
        let verdicts = self.recorded(credential, Scope::Decide, decide_all).await?;
        verdicts.iter().for_each(|verdict| self.metrics.decided(verdict.outcome));
        Ok(verdicts)
    }

    /// Finds up to `limit` subjects, resources or actions, after the name `after`, that would be allowed.
    pub async fn search(
        &self,
        credential: &Credential,
        target: Target,
        request: &Request,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Recorded<Found>, Refusal> {
        let search = |attempt: &Attempt<'_>| {
            let Attempt { snapshot, caller, facts, .. } = attempt;
            let request = caller.confine(Cow::Borrowed(request))?;
            let found = tokio::task::block_in_place(|| snapshot.engine.search(target, &request, facts, after, limit));
            let (request, results) = (snapshot.engine.visible(&request), found.names.len());
            let search = Search { target, request, results, caller: caller.name.clone(), state: snapshot.state };
            Ok(vec![(attempt.seal(Body::Search(search))?, found)])
        };
        self.recorded(credential, Scope::Decide, search).await?.pop().ok_or(Refusal::Unavailable)
    }

    /// Checks a credential, so that an edge need not read a stranger's request.
    pub async fn admit(&self, credential: &Credential, scope: Scope) -> Result<(), Refusal> {
        self.knowing(credential, scope).await.map(drop)
    }

    /// Runs `work` and records its entries. The recorder takes them only if no change came in between;
    /// otherwise all is done again. So each entry was decided on the last change before it in the log.
    async fn recorded<T>(
        &self,
        credential: &Credential,
        scope: Scope,
        work: impl Fn(&Attempt<'_>) -> Result<Vec<(Leaf, T)>, Refusal>,
    ) -> Result<Vec<Recorded<T>>, Refusal> {
        let mut snapshot = self.knowing(credential, scope).await?;
        loop {
            let now = self.clock.now();
            let caller = snapshot.identify(credential, Some(scope), now)?;
            let attempt = Attempt { snapshot: &snapshot, caller, facts: snapshot.facts(&caller.auth, now), now };
            match self.recorder.record(snapshot.state, work(&attempt)?).await {
                Ok(recorded) => return Ok(recorded),
                Err(Unrecorded::Stale) => snapshot = self.latest.reloaded().await?,
                Err(Unrecorded::Failed) => return Err(Refusal::Unavailable),
            }
        }
    }

    /// A snapshot that accepts the credential, which may have been made a moment ago.
    async fn knowing(&self, credential: &Credential, scope: Scope) -> Result<Arc<Snapshot>, Refusal> {
        let (cached, now) = (self.latest.cached(), self.clock.now());
        if cached.identify(credential, Some(scope), now).is_ok() {
            return Ok(cached);
        }
        let fresh = self.latest.fresh().await?;
        if let Err(refusal) = fresh.identify(credential, Some(scope), now) {
            self.metrics.unauthenticated.inc();
            return Err(refusal);
        }
        Ok(fresh)
    }
}

impl Attempt<'_> {
    fn decide(&self, request: &Request) -> Result<(Leaf, Verdict), Refusal> {
        let request = self.caller.confine(self.snapshot.engine.visible(request))?;
        let verdict = self.snapshot.engine.decide(&request, &self.facts);
        let leaf = self.seal(Body::Decision(Decision {
            decision: verdict.allowed(),
            outcome: verdict.outcome,
            request,
            rules: Cow::Borrowed(&verdict.rules),
            reason: verdict.reason.clone(),
            caller: self.caller.name.clone(),
            state: self.snapshot.state,
            facts: Cow::Borrowed(&self.facts),
        }))?;
        Ok((leaf, verdict))
    }

    fn seal(&self, body: Body<'_>) -> Result<Leaf, Refusal> {
        Entry::new(body, self.now, rand::random()).seal().map_err(|error| Refusal::TooLarge(error.to_string()))
    }
}
