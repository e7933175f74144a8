//! One request, as habits and features see it.

use hearthgate_types::{Facts, Json, Request};
use jiff::Timestamp;
use smol_str::SmolStr;

use crate::encoding::code;
use crate::numbers::bounded;

/// The context key of a power, which is scaled by the device's rating.
pub(crate) const POWER: &str = "powerW";

/// What the registry says of a request's parties. A caller's `properties` never get here.
#[derive(Clone, Debug, Default)]
pub struct Registered {
    /// The subject's role.
    pub role: Option<SmolStr>,
    /// The resource's kind.
    pub kind: Option<SmolStr>,
    /// The resource's criticality class.
    pub criticality: Option<SmolStr>,
    /// The resource's rated power.
    pub rated_w: Option<i64>,
}

/// A request at a moment. Its time is the gateway's, whatever the request says.
pub struct Sighting<'a> {
    pub(crate) request: &'a Request,
    pub(crate) facts: &'a Facts,
    pub(crate) millisecond: i64,
    /// Local days since 1970.
    pub(crate) day: i64,
    /// Minutes since local midnight.
    pub(crate) minute: u16,
    /// Stands for the action and the resource together.
    pub(crate) habit: u64,
}

impl Registered {
    pub(crate) fn is_critical(&self) -> bool {
        matches!(self.criticality.as_deref(), Some("veryHigh" | "critical"))
    }
}

impl<'a> Sighting<'a> {
    /// Sign-ins have a model of their own, and an approval must never need one, so neither is sighted.
    pub fn new(request: &'a Request, facts: &'a Facts, time: Timestamp) -> Option<Self> {
        const DAY: i64 = 24 * 60;
        let (action, resource) = (request.action.name.as_str(), &request.resource.entity);
        if matches!(action, "signIn" | "approve") {
            return None;
        }
        let minute = (facts.home.get("minuteOfDay")?.as_f64()? as i64).rem_euclid(DAY);
        // Local midnight, to the nearest midnight of UTC: no time zone is needed, and summer time moves nothing.
        let day = (time.as_second().div_euclid(60) - minute + DAY / 2).div_euclid(DAY);
        let habit = code(&[action, &resource.kind, &resource.id]);
        Some(Self { request, facts, millisecond: time.as_millisecond(), day, minute: minute as u16, habit })
    }

    pub(crate) fn hour(&self) -> usize {
        usize::from(self.minute / 60)
    }

    pub(crate) fn approved(&self) -> bool {
        self.facts.auth.get("approved") == Some(&Json::Bool(true))
    }

    /// The numbers in the request's context and its action's properties, with their keys.
    pub(crate) fn numbers(&self) -> impl Iterator<Item = (&'a SmolStr, f32)> {
        let all = self.request.context.iter().chain(&self.request.action.properties);
        all.filter_map(|(key, value)| Some((key, bounded(value.as_f64()?))))
    }
}
