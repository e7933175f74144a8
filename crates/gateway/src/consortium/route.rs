//! The consortium's say in a request that the home's own policy has allowed.
//!
//! The shared policy is evaluated on either route. The model only chooses between them.

use std::sync::atomic::Ordering;

use hearthgate_contracts::consortium::anchors::Record;
use hearthgate_contracts::consortium::decisions::{Ask, Judgement};
use hearthgate_contracts::consortium::{Answer, Call};
use hearthgate_log::{Route, Shared};
use hearthgate_types::{Bytes, DeviceId, EntityId, Facts, Json, Request, Scored, Verdict};
use jiff::Timestamp;
use smol_str::{SmolStr, format_smolstr};

use super::Seat;
use super::replica::Replica;
use crate::gateway::{Attempt, Decided};

/// The values of an action that may leave the home if the shared policy reads them. Power always does.
const VALUES: [&str; 3] = ["levelPct", "temperatureC", "mode"];

const UNHEARD: &str = "the gateway has not heard from its consortium lately";

/// How a request went to the consortium.
pub(crate) struct Passage {
    /// For the home's log.
    pub(crate) shared: Shared,
    /// For the shared log, if anything may have left the home.
    record: Option<String>,
}

/// What the consortium has to do with a request.
enum Scope {
    Home,
    Shared(Ask),
    /// It is refused without asking.
    Barred(SmolStr),
}

impl Passage {
    /// What these requests add to the shared log.
    pub(crate) fn records<'a>(decided: &'a [Decided<'_>]) -> impl Iterator<Item = String> + 'a {
        decided.iter().filter_map(|it| it.passage.as_ref()?.record.clone())
    }
}

impl Attempt {
    /// Takes requests that stand or fall together to the consortium, where they concern it. Nothing leaves
    /// the home unless its own policy allows them all.
    pub(crate) async fn consult(&self, decided: &mut [Decided<'_>]) {
        let Some(seat) = self.snapshot.seat.as_deref() else { return };
        if !decided.iter().all(|it| it.verdict.allowed()) {
            return;
        }
        let replica = seat.peer.replica();
        for Decided { request, facts, verdict, assessed, passage } in decided {
            let scored = assessed.as_ref().map(|it| &it.scored);
            let (refusal, taken) = match (seat.scope(self, replica.as_deref(), request, facts), &replica) {
                (Scope::Home, _) => continue,
                (Scope::Shared(ask), Some(replica)) => seat.route(replica, ask, scored, self.now).await,
                (Scope::Shared(_), None) => barred(UNHEARD.into()),
                (Scope::Barred(reason), _) => barred(reason),
            };
            *passage = Some(taken);
            if let Some(reason) = refusal {
                *verdict = Verdict::deny(reason);
                return;
            }
        }
    }

    /// Why the consortium would refuse a request, as far as the replica can tell. Someone from outside
    /// gets nothing on a stale one.
    pub(crate) fn foresee_refusal(&self, request: &Request, facts: &Facts) -> Option<SmolStr> {
        let seat = self.snapshot.seat.as_deref()?;
        let replica = seat.peer.replica();
        match (seat.scope(self, replica.as_deref(), request, facts), replica) {
            (Scope::Home, _) => None,
            (Scope::Barred(reason), _) => Some(reason),
            (Scope::Shared(ask), Some(it)) if ask.by.is_none() || it.is_fresh(self.now) => it.refusal(&ask, self.now),
            (Scope::Shared(_), _) => Some(UNHEARD.into()),
        }
    }
}

impl Seat {
    fn scope(&self, attempt: &Attempt, replica: Option<&Replica>, request: &Request, facts: &Facts) -> Scope {
        let (resource, action) = (&request.resource.entity, &request.action.name);
        let outside = attempt.caller.outside.as_deref();
        let by = outside.map(|it| &it.by).or_else(|| self.outsiders.get(&request.subject.entity));
        let device = DeviceId(resource.id.clone());
        if resource.kind != EntityId::DEVICE || !self.devices.contains_key(&device) {
            return by
                .map_or(Scope::Home, |_| Scope::Barred("the home does not share this with the consortium".into()));
        }
        let ordering = outside.map(|it| &it.order.member);
        let wanted = request.context.get("powerW").and_then(Json::as_f64).filter(|_| action == "setPower");
        let mut caps = self.caps.iter().filter(|cap| cap.device == device && attempt.now < cap.until);
        if let Some(cap) = caps.find(|cap| Some(&cap.order.member) != ordering && wanted > Some(cap.watts.0 as f64)) {
            let until = attempt.snapshot.zone.to_datetime(cap.until).strftime("%a %H:%M").to_string();
            return Scope::Barred(format_smolstr!("{} limits it to {} W until {until}", cap.order.member, cap.watts.0));
        }
        // What a household looks at is its own business, and a home that was revoked is bound by nothing.
        let covers =
            |it: &Replica| it.gateway.stands(attempt.now) && it.judge.covers(&it.gateway.claims, &device, action);
        if by.is_none() && (action == "read" || replica.is_some_and(|replica| !covers(replica))) {
            return Scope::Home;
        }
        let named = |record, name: &str| replica.is_some_and(|replica| replica.names(record, name));
        let (mut context, mut facts) = (request.context.clone(), (*facts.home).clone());
        context.retain(|name, _| {
            (name == "powerW" && wanted.is_some()) || (VALUES.contains(&&**name) && named("context", name))
        });
        facts.retain(|name, _| self.membership.facts.contains(name) && named("context.home", name));
        let ordered = |(ordered, name): &(DeviceId, SmolStr)| *ordered == device && name == action;
        let order = outside.filter(|it| it.task.as_ref().is_some_and(ordered)).map(|it| it.order.clone());
        let ask = Ask { by: by.cloned(), device, action: action.clone(), context, facts, order };
        match ask.check() {
            Ok(()) => Scope::Shared(ask),
            Err(cause) => Scope::Barred(format_smolstr!("the consortium would not take {cause}")),
        }
    }

    async fn route(
        &self,
        replica: &Replica,
        ask: Ask,
        scored: Option<&Scored>,
        now: Timestamp,
    ) -> (Option<SmolStr>, Passage) {
        let mut judgement = Judgement { revision: replica.judge.terms.revision, refusal: None };
        let (mut route, mut time) = (Route::Fast, now);
        let cause = self.needs_full_route(replica, &ask, scored, now);
        if cause.is_some() {
            route = Route::Full;
            match self.peer.link.call(&Call::FullEvaluateRequest(ask.clone())).await {
                Ok((Answer::Verdict(given), block)) => (judgement, time) = (given, block),
                Ok((Answer::Refused(why) | Answer::Done(why), _)) => judgement.refusal = Some(why.into()),
                Err(why) => (route, judgement.refusal) = (Route::Unanswered, Some(format_smolstr!("{why:.300}"))),
            }
        }
        let Judgement { revision, refusal } = judgement;
        let (allowed, fast, salt) = (refusal.is_none(), route == Route::Fast, Bytes(rand::random()));
        let record = serde_json::to_string(&Record { v: Record::VERSION, ask, time, revision, allowed, fast, salt });
        self.peer.routed.notify_one();
        let shared = Shared { route, cause: cause.map(SmolStr::new_static) };
        (refusal, Passage { shared, record: record.ok() })
    }

    /// Why the gateway may not decide alone, if it may not.
    fn needs_full_route(
        &self,
        replica: &Replica,
        ask: &Ask,
        scored: Option<&Scored>,
        now: Timestamp,
    ) -> Option<&'static str> {
        let (judge, parameters) = (&replica.judge, &replica.judge.terms.parameters);
        let device = self.devices.get(&ask.device).map(|device| replica.disclosed(device));
        Some(match scored {
            _ if ask.order.is_some() => "it is an order",
            _ if judge.limit(&replica.gateway.claims, &ask.action).is_some() => "it draws on a shared limit",
            _ if !replica.is_fresh(now) => "the replica is stale",
            _ if replica.anchor.trust(parameters, now) <= parameters.trust_floor => "trust is low",
            _ if self.peer.stuck.load(Ordering::Relaxed) => "the last checkpoint was refused",
            _ if device.as_ref() != replica.devices.get(&ask.device) => "the device has changed",
            None => "there is no model yet",
            Some(scored) if scored.unusual() => "it is unusual",
            Some(scored) if scored.confidence < parameters.confidence => "the model is unsure",
            Some(_) if replica.refusal(ask, now).is_some() => "the replica does not permit it",
            Some(_) => return None,
        })
    }
}

impl Replica {
    fn refusal(&self, ask: &Ask, now: Timestamp) -> Option<SmolStr> {
        if !self.gateway.stands(now) {
            return Some("the consortium has revoked this home, or its certificate has ended".into());
        }
        let refusal = self.judge.refusal(&*self.rows, &self.gateway.claims, ask, (now, now));
        refusal.unwrap_or_else(|error| Some(error.to_string().into()))
    }
}

fn barred(reason: SmolStr) -> (Option<SmolStr>, Passage) {
    (Some(reason), Passage { shared: Shared { route: Route::Unsent, cause: None }, record: None })
}
