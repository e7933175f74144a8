//! The shared policy's verdict on a request. Validators, audits and a gateway's fast route all ask here.
//!
//! Someone from outside a home needs a `permit`. The household needs none, so for it only a `forbid` counts.

use std::fmt;
use std::sync::Arc;

use hearthgate_policy::Engine;
use hearthgate_types::{Bytes, DeviceId, EntityId, Facts, Json, Object, Party, Request, Watts};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use smol_str::{SmolStr, format_smolstr};

use super::orders::{self, OrderId};
use super::signers::{self, Claims};
use super::terms::{Judge, Judges, SHARED};
use super::work::Work;
use super::{free_values, governance, homes, limits, refuse};
use crate::state::encode;
use crate::{Rejection, State, StateError};

const OPERATOR: &str = "Operator";
const HOME: &str = "Home";
/// The most that a request may take as JSON.
const ASK_BYTES: usize = 2048;

/// A request, as it leaves a home.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ask {
    /// The member or user who asks. With none it is someone in the household, and the consortium does not learn who.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<SmolStr>,
    /// The device.
    pub device: DeviceId,
    /// The action.
    pub action: SmolStr,
    /// The action's values, such as `powerW`.
    #[serde(default, skip_serializing_if = "Object::is_empty")]
    pub context: Object,
    /// `context.home`.
    #[serde(default, skip_serializing_if = "Object::is_empty")]
    pub facts: Object,
    /// The order that it carries out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub order: Option<OrderId>,
}

/// The shared policy's verdict.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Judgement {
    /// The revision of the terms that it was made on.
    pub revision: u64,
    /// Why the request is refused, if it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<SmolStr>,
}

/// What the ledger keeps of a full evaluation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Minimal {
    /// The hash of the signed request.
    pub hash: Bytes<32>,
    /// The home's name, a slash and the device's.
    pub device: String,
    /// The action.
    pub action: SmolStr,
    /// The block's time, in Unix milliseconds.
    pub time: i64,
    /// The verdict.
    pub allowed: bool,
}

impl Ask {
    /// Fails if it is too large for the ledger. A home asks this too, so that both routes take the same requests.
    pub fn check(&self) -> Result<(), Rejection> {
        if encode("the request", self)?.len() > ASK_BYTES {
            return Err(refuse("the request", format_args!("it takes more than {ASK_BYTES} bytes")));
        }
        free_values::check(self.values()).map_err(|cause| refuse("the request", format_args!("it holds {cause}")))
    }

    pub(super) fn values(&self) -> impl Iterator<Item = &Json> + Clone {
        self.context.values().chain(self.facts.values())
    }

    /// The power that it would draw from a limit.
    pub fn power(&self) -> Option<Watts> {
        let watts = self.context.get("powerW").and_then(Json::as_f64).filter(|_| self.action == "setPower");
        watts.map(|watts| Watts(watts.ceil() as i64))
    }
}

impl fmt::Display for Ask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.by.as_deref().unwrap_or("the household"), self.action, self.device)?;
        self.context.iter().try_for_each(|(name, value)| write!(f, " {name}={value}"))?;
        self.facts.iter().try_for_each(|(name, value)| write!(f, " home.{name}={value}"))?;
        self.order.iter().try_for_each(|order| write!(f, " (order {order})"))
    }
}

impl Judge {
    /// The attributes that the rules read of a record, such as `context.home`. No other leaves a home.
    pub fn named<'a>(&'a self, record: &'a str) -> impl Iterator<Item = &'a str> {
        self.paths.iter().filter_map(move |path| path.strip_prefix(record)?.strip_prefix('.'))
    }

    /// Whether the household's own request is any of the consortium's business.
    pub fn covers(&self, gateway: &Claims, device: &DeviceId, action: &str) -> bool {
        let request =
            Request::new(EntityId::new(HOME, gateway.name.clone()), action, resource(gateway, device), Object::new());
        self.limit(gateway, action).is_some() || self.engine.may_forbid(&request)
    }

    /// The limit that this action draws on.
    pub fn limit(&self, gateway: &Claims, action: &str) -> Option<Watts> {
        gateway.limit.as_ref().filter(|_| action == "setPower").and_then(|name| self.terms.limits.get(name)).copied()
    }

    /// Why the shared policy refuses a request, if it does. Its parties count as they stood at `known`,
    /// which for a replica is a little before `time`.
    pub fn refusal(
        &self,
        state: &dyn State,
        gateway: &Claims,
        ask: &Ask,
        (known, time): (Timestamp, Timestamp),
    ) -> Result<Option<SmolStr>, StateError> {
        let Some(device) = homes::device(state, &gateway.name, &ask.device)? else {
            return Ok(Some("the home does not share this device".into()));
        };
        let subject = match &ask.by {
            None => party(EntityId::new(HOME, gateway.name.clone()), gateway),
            Some(name) => match operator(state, name, known)? {
                Some(operator) => operator,
                None => return Ok(Some(format_smolstr!("{name:.64} is not in the consortium, or was revoked"))),
            },
        };
        let mut resource = party(resource(gateway, &ask.device), gateway);
        resource.properties.insert("home".into(), Json::Text(gateway.name.clone()));
        resource.properties.insert("kind".into(), Json::Text(format_smolstr!("{}", device.kind)));
        resource.properties.extend(device.rating.map(|watts| ("ratedW".into(), Json::Int(watts.0))));
        let mut context = ask.context.clone();
        context.insert(SHARED.into(), Json::Object(self.shared(time)));
        let request = Request { subject, action: ask.action.as_str().into(), resource, context };
        let facts = Facts { home: Arc::new(ask.facts.clone()), ..Facts::default() };
        let decide = if ask.by.is_some() { Engine::try_decide } else { Engine::unless_forbidden };
        Ok(match decide(&self.engine, &request, &facts) {
            Ok(verdict) => (!verdict.allowed()).then(|| verdict.reason.unwrap_or_default()),
            Err(misfit) => Some(format_smolstr!("{misfit:.200}")),
        })
    }
}

pub(super) fn evaluate(work: &mut Work<'_>, judges: &Judges, home: &str, ask: &Ask) -> Result<Judgement, Rejection> {
    ask.check()?;
    let (judge, gateway, time) = (judges.current(work)?, homes::require(work, home)?, work.time);
    let task = ask.order.as_ref().map(|order| orders::open_task(work, home, order, ask)).transpose()?;
    let mut refusal = judge.refusal(work, &gateway, ask, (time, time))?;
    if let Some(most) = judge.limit(&gateway, &ask.action).filter(|_| refusal.is_none()) {
        refusal = match ask.power() {
            Some(wanted) => limits::draw(work, &gateway, &ask.device, wanted, most)?.err(),
            None => Some("it draws on a shared limit, and names no power".into()),
        };
    }
    let judgement = Judgement { revision: judge.terms.revision, refusal };
    if let Some(task) = task {
        orders::note_verdict(work, task, &judgement)?;
    }
    let entry = Minimal {
        hash: Bytes(work.id),
        device: format!("{home}/{}", ask.device),
        action: ask.action.clone(),
        time: time.as_millisecond(),
        allowed: judgement.refusal.is_none(),
    };
    work.entry = Some(encode("the entry", &entry)?);
    Ok(judgement)
}

fn operator(state: &dyn State, name: &SmolStr, time: Timestamp) -> Result<Option<Party>, StateError> {
    let entity = EntityId::new(OPERATOR, name.clone());
    if let Some(user) = signers::user(state, name)? {
        return Ok(user.stands(time).then(|| party(entity, &user.claims)));
    }
    let stood = governance::member_key(state, name)?.is_some()
        || governance::expelled(state, name)?.is_some_and(|expelled| time < expelled);
    Ok(stood.then(|| Party { entity, properties: [("member".into(), Json::Text(name.clone()))].into() }))
}

/// What the ledger itself knows overrides what a certificate says.
fn party(entity: EntityId, claims: &Claims) -> Party {
    let mut properties = claims.attrs.clone();
    properties.retain(|name, _| !["ratedW", "limit"].contains(&name.as_str()));
    properties.insert("member".into(), Json::Text(claims.member.clone()));
    properties.extend(claims.limit.clone().map(|limit| ("limit".into(), Json::Text(limit))));
    Party { entity, properties }
}

fn resource(gateway: &Claims, device: &DeviceId) -> EntityId {
    EntityId::new(EntityId::DEVICE, format_smolstr!("{}/{device}", gateway.name))
}
