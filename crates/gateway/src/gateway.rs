//! The path of a request: who is it, facts, policy, consortium, record, answer.

use std::borrow::Cow;
use std::sync::Arc;

use hearthgate_contracts::certificates::Scope;
use hearthgate_log::{Body, Decision, Entry, Leaf, Route, Search};
use hearthgate_policy::Found;
use hearthgate_types::{Facts, RecordIndex, Request, Target, Verdict};
use jiff::Timestamp;
use parking_lot::Mutex;

use crate::caller::Caller;
use crate::consortium::Passage;
use crate::flood::Floods;
use crate::live::Live;
use crate::metrics::Metrics;
use crate::model::{Assessed, Trainer};
use crate::recorder::{Recorder, Terms, Unrecorded};
use crate::report::Awaited;
use crate::reserve::Reserve;
use crate::signed::UnderWay;
use crate::snapshot::{Latest, Snapshot};
use crate::upkeep::Upkeep;
use crate::visits::Visits;
use crate::{Clock, Credential, Home, HomeError, Recorded, Refusal, Settings};

/// Decides and records for one home. It needs a multi-threaded Tokio runtime.
pub struct Gateway {
    pub(crate) latest: Arc<Latest>,
    pub(crate) settings: Arc<Settings>,
    pub(crate) clock: Clock,
    pub(crate) live: Arc<Live>,
    pub(crate) floods: Floods,
    reserve: Arc<Reserve>,
    pub(crate) awaited: Awaited,
    pub(crate) under_way: UnderWay,
    pub(crate) visits: Visits,
    pub(crate) metrics: Arc<Metrics>,
    /// For reading proofs and holds.
    pub(crate) home: Arc<Mutex<Home>>,
    /// Held while a command is parked, so that the limits on holds are exact.
    pub(crate) parking: tokio::sync::Mutex<()>,
    pub(crate) recorder: Recorder,
    pub(crate) trainer: Arc<Trainer>,
    _upkeep: Upkeep,
}

/// One attempt at a request: the state, the caller and the time that it is decided with.
pub(crate) struct Attempt {
    pub(crate) snapshot: Arc<Snapshot>,
    pub(crate) caller: Arc<Caller>,
    pub(crate) facts: Facts,
    pub(crate) now: Timestamp,
}

/// A request, decided and not yet recorded.
pub(crate) struct Decided<'a> {
    pub(crate) request: Cow<'a, Request>,
    pub(crate) facts: Cow<'a, Facts>,
    pub(crate) verdict: Verdict,
    /// What the model made of it, if the home has one.
    pub(crate) assessed: Option<Assessed>,
    /// The consortium's part in it, if it had one.
    pub(crate) passage: Option<Passage>,
}

/// What else a decision's entry says.
#[derive(Clone, Copy, Default)]
pub(crate) struct Marks {
    pub(crate) hold: Option<RecordIndex>,
    pub(crate) observed: bool,
    pub(crate) barred: bool,
}

impl Gateway {
    /// Loads the ledger's state and starts the recorder.
    pub fn start(home: &Home) -> Result<Self, HomeError> {
        home.store.check()?;
        let metrics = Arc::new(Metrics::new(home.reader().head()?.size));
        let latest = Arc::new(Latest::new(home.reopen()?)?);
        latest.cached().judge.refresh(home);
        let trainer = Trainer::new(latest.cached().judge.clone());
        let (live, reserve) = (Arc::<Live>::default(), Arc::<Reserve>::default());
        Ok(Self {
            recorder: Recorder::start(home.reopen()?, metrics.clone())?,
            _upkeep: Upkeep::start(home.reopen()?, latest.clone(), live.clone(), trainer.clone(), reserve.clone())?,
            home: Arc::new(Mutex::new(home.reopen()?)),
            settings: home.settings().clone(),
            clock: home.clock().clone(),
            floods: Floods::default(),
            awaited: Awaited::default(),
            under_way: UnderWay::default(),
            visits: Visits::new(home),
            parking: tokio::sync::Mutex::default(),
            latest,
            live,
            reserve,
            trainer,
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
        loop {
            let attempt = self.attempt(credential, Scope::Decide).await?;
            self.check_share(&attempt)?;
            self.charge_visitor(&attempt, requests.len())?;
            let (mut entries, mut terms) = (Vec::with_capacity(requests.len()), Terms::default());
            for request in requests {
                let request = attempt.caller.confine(attempt.snapshot.engine.visible(request))?;
                let mut decided = attempt.decide_together([request]);
                attempt.consult(&mut decided).await;
                terms.shared.extend(Passage::records(&decided));
                for decided in decided {
                    entries.push((attempt.seal_decision(&decided, Marks::default())?, decided.verdict));
                }
                if entries.last().is_some_and(|(_, verdict)| stop_at == Some(verdict.allowed())) {
                    break;
                }
            }
            if let Some(verdicts) = self.record(&attempt, terms, entries).await? {
                verdicts.iter().for_each(|verdict| self.metrics.decided(verdict.outcome));
                return Ok(verdicts);
            }
        }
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
        loop {
            let attempt = self.attempt(credential, Scope::Decide).await?;
            self.check_share(&attempt)?;
            self.charge_visitor(&attempt, 1)?;
            let Attempt { snapshot, caller, facts, .. } = &attempt;
            let request = caller.confine(Cow::Borrowed(request))?;
            let decide = |request: &Request| attempt.foresee(request, facts);
            let found = tokio::task::block_in_place(|| snapshot.engine.search(target, &request, after, limit, decide));
            let (request, results) = (snapshot.engine.visible(&request), found.names.len());
            let search = Search { target, request, results, caller: caller.name.clone(), state: snapshot.state };
            let entries = vec![(seal(Body::Search(search), attempt.now)?, found)];
            if let Some(found) = self.record(&attempt, Terms::default(), entries).await?.and_then(|mut all| all.pop()) {
                return Ok(found);
            }
        }
    }

    /// Checks a credential, so that an edge need not read a stranger's request. With no scope, any will do.
    pub async fn admit(&self, credential: &Credential, scope: impl Into<Option<Scope>>) -> Result<(), Refusal> {
        self.identify(credential, scope.into(), self.clock.now()).await.map(drop)
    }

    /// Who is it, and what are the facts?
    pub(crate) async fn attempt(&self, credential: &Credential, scope: Scope) -> Result<Attempt, Refusal> {
        let now = self.clock.now();
        let (snapshot, caller) = self.identify(credential, Some(scope), now).await?;
        Ok(Attempt { facts: snapshot.facts(&caller.auth, now, &self.live), snapshot, caller, now })
    }

    /// Turns a caller away if the disk is nearly full and it has written its share.
    pub(crate) fn check_share(&self, attempt: &Attempt) -> Result<(), Refusal> {
        self.reserve.admit(&attempt.caller).inspect_err(|_| _ = self.metrics.slowed.inc())
    }

    /// Records an attempt's entries, unless a change came in since it began: then there is nothing, and
    /// the caller tries again. So each entry was decided on the last change before it in the log.
    pub(crate) async fn record<T>(
        &self,
        attempt: &Attempt,
        terms: Terms,
        entries: Vec<(Leaf, T)>,
    ) -> Result<Option<Vec<Recorded<T>>>, Refusal> {
        let bytes = entries.iter().map(|(leaf, _)| leaf.bytes.len()).sum();
        let nonce = attempt.caller.signed.as_ref().and_then(|signed| signed.unspent());
        match self.recorder.record(Terms { state: Some(attempt.snapshot.state), nonce, ..terms }, entries).await {
            Ok(recorded) => {
                self.reserve.charge(&attempt.caller, bytes);
                attempt.caller.signed.iter().for_each(|signed| signed.set_spent());
                Ok(Some(recorded))
            }
            Err(Unrecorded::Stale) => self.latest.reloaded().await.map(|_| None),
            Err(unrecorded) => Err(unrecorded.into()),
        }
    }

    async fn identify(
        &self,
        credential: &Credential,
        scope: Option<Scope>,
        now: Timestamp,
    ) -> Result<(Arc<Snapshot>, Arc<Caller>), Refusal> {
        let cached = self.latest.cached();
        if let Ok(caller) = cached.identify(credential, scope, now) {
            return Ok((cached, caller));
        }
        // The token may have been made a moment ago.
        let fresh = self.latest.fresh().await?;
        let caller = fresh.identify(credential, scope, now).inspect_err(|_| _ = self.metrics.unauthenticated.inc())?;
        Ok((fresh, caller))
    }
}

impl Attempt {
    /// Decides requests of one subject that stand or fall together. They count towards its rates if all are allowed.
    pub(crate) fn decide_together<'a>(
        &'a self,
        requests: impl IntoIterator<Item = Cow<'a, Request>>,
    ) -> Vec<Decided<'a>> {
        let mut requests = requests.into_iter().peekable();
        let counts = self.snapshot.counts.as_ref().zip(requests.peek());
        let history = counts.map(|(counts, first)| counts.of(&first.subject.entity));
        let mut history = history.as_ref().map(|history| history.lock());
        let mut all = Vec::<Decided<'a>>::with_capacity(1);
        for request in requests {
            let mut facts = Cow::Borrowed(&self.facts);
            if let Some(history) = &history {
                let pending = all.iter().filter(|earlier| earlier.request.action.name == request.action.name).count();
                facts.to_mut().risk.extend(history.risk(&request.action.name, pending, self.now));
            }
            let assessed = self.snapshot.judge.assess(&self.snapshot.engine, &request, &self.facts, self.now);
            assessed.iter().for_each(|it| facts.to_mut().risk.extend(it.scored.facts()));
            all.push(Decided {
                verdict: self.snapshot.engine.decide(&request, &facts),
                request,
                facts,
                assessed,
                passage: None,
            });
        }
        if let Some(history) = history.as_mut().filter(|_| all.iter().all(|decided| decided.verdict.allowed())) {
            all.iter().for_each(|decided| history.add(&decided.request.action.name, self.now));
        }
        all
    }

    /// Whether a request would be allowed. It is neither counted nor recorded.
    pub(crate) fn foresee(&self, request: &Request, facts: &Facts) -> bool {
        self.preview(request, facts).allowed()
    }

    /// How a request would end. It is neither counted nor recorded.
    pub(crate) fn preview(&self, request: &Request, facts: &Facts) -> Verdict {
        let mut facts = Cow::Borrowed(facts);
        if let Some(counts) = &self.snapshot.counts {
            facts.to_mut().risk = counts.of(&request.subject.entity).lock().risk(&request.action.name, 0, self.now);
        }
        let verdict = self.snapshot.engine.decide(request, &facts);
        verdict.allowed().then(|| self.foresee_refusal(request, &facts)).flatten().map_or(verdict, Verdict::deny)
    }

    /// Makes a decision's entry, which the subject's habits take in.
    pub(crate) fn seal_decision(
        &self,
        decided: &Decided<'_>,
        Marks { hold, observed, barred }: Marks,
    ) -> Result<Leaf, Refusal> {
        let Decided { request, facts, verdict, assessed, passage } = decided;
        let shared = passage.as_ref().map(|passage| passage.shared.clone());
        let decision = Decision {
            decision: verdict.allowed(),
            outcome: verdict.outcome,
            request: Cow::Borrowed(request),
            rules: Cow::Borrowed(&verdict.rules),
            reason: verdict.reason.clone(),
            caller: self.caller.name.clone(),
            state: self.snapshot.state,
            facts: Cow::Borrowed(facts),
            model: assessed.as_ref().map(|it| it.scored.clone()),
            hold,
            observed,
            barred: barred || shared.as_ref().is_some_and(|it| matches!(it.route, Route::Unanswered | Route::Unsent)),
            shared,
        };
        assessed.iter().for_each(|assessed| self.snapshot.judge.learn(&decision, assessed, self.now));
        seal(Body::Decision(decision), self.now)
    }
}

pub(crate) fn seal(body: Body<'_>, now: Timestamp) -> Result<Leaf, Refusal> {
    Entry::new(body, now, rand::random()).seal().map_err(|error| Refusal::TooLarge(error.to_string()))
}
