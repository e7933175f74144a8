//! What can be asked of a device, in words that no dialect owns.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::{DeviceId, EntityId, Json, Object, Request, Watts, quoted};

/// One effect of a command: this order, to this device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Intent {
    /// The device.
    pub device: DeviceId,
    /// What it would do.
    pub order: Order,
}

impl Intent {
    /// The question that the policy is asked about it.
    pub fn request(&self, subject: EntityId) -> Request {
        Request::new(subject, self.order.action(), self.device.entity(), self.order.context())
    }
}

impl std::fmt::Display for Intent {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.order.action(), self.device)?;
        self.order.context().iter().try_for_each(|(key, value)| write!(f, " {key}={value}"))
    }
}

/// An action with its value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Order {
    /// See its state.
    Read,
    /// Turn it on.
    SwitchOn,
    /// Turn it off.
    SwitchOff,
    /// Lock it.
    Lock,
    /// Unlock or unlatch it.
    Unlock,
    /// Open a cover.
    Open,
    /// Close a cover.
    Close,
    /// Set a brightness, speed or position, from 0 to 100: `context.levelPct`.
    SetLevel(u8),
    /// Change a light's colour.
    SetColor,
    /// Set its power: `context.powerW`.
    SetPower(Watts),
    /// Set its target in degrees Celsius: `context.temperatureC`.
    SetTemperature(f64),
    /// Choose a mode of operation: `context.mode`.
    SetMode(SmolStr),
    /// Configure it, or anything not understood.
    Administer,
}

impl Order {
    /// One order of each action. Their values mean nothing.
    pub const EACH: [Self; 13] = [
        Self::Read,
        Self::SwitchOn,
        Self::SwitchOff,
        Self::Lock,
        Self::Unlock,
        Self::Open,
        Self::Close,
        Self::SetColor,
        Self::SetLevel(0),
        Self::SetPower(Watts(0)),
        Self::SetTemperature(0.0),
        Self::SetMode(SmolStr::new_static("")),
        Self::Administer,
    ];

    /// Whether its action takes a value.
    pub fn has_value(&self) -> bool {
        matches!(self, Self::SetLevel(_) | Self::SetPower(_) | Self::SetTemperature(_) | Self::SetMode(_))
    }

    /// The name of the Cedar action.
    pub fn action(&self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::SwitchOn => "switchOn",
            Self::SwitchOff => "switchOff",
            Self::Lock => "lock",
            Self::Unlock => "unlock",
            Self::Open => "open",
            Self::Close => "close",
            Self::SetLevel(_) => "setLevel",
            Self::SetColor => "setColor",
            Self::SetPower(_) => "setPower",
            Self::SetTemperature(_) => "setTemperature",
            Self::SetMode(_) => "setMode",
            Self::Administer => "administer",
        }
    }

    /// The order with this action's name, and its value as JSON.
    pub fn from_action(action: &str, value: Option<Json>) -> Result<Self, String> {
        let number = value.as_ref().and_then(Json::as_f64);
        let needs = |what: &str| format!("{action} needs a value: {what}");
        match (action, Self::EACH.into_iter().find(|order| order.action() == action && !order.has_value())) {
            (_, Some(_)) if value.is_some() => Err(format!("{action} takes no value")),
            (_, Some(order)) => Ok(order),
            ("setLevel", _) => match number.filter(|percent| (0.0..=100.0).contains(percent)) {
                Some(percent) => Ok(Self::SetLevel(percent.round() as u8)),
                None => Err(needs("a percentage from 0 to 100")),
            },
            ("setPower", _) => match number.filter(|watts| watts.abs() < 1e12 && watts.fract() == 0.0) {
                Some(watts) => Ok(Self::SetPower(Watts(watts as i64))),
                None => Err(needs("a whole number of watts")),
            },
            ("setTemperature", _) => match number.filter(|celsius| celsius.abs() < 1000.0) {
                Some(celsius) => Ok(Self::SetTemperature(celsius)),
                None => Err(needs("degrees Celsius")),
            },
            ("setMode", _) => match value.as_ref().and_then(Json::as_str).filter(|mode| mode.len() <= 64) {
                Some(mode) => Ok(Self::SetMode(mode.into())),
                None => Err(needs("the name of a mode")),
            },
            _ => Err(format!(
                "{} is not an action; try switchOn, switchOff, lock, unlock, open, close, setLevel, \
                 setPower, setTemperature or setMode",
                quoted(&action)
            )),
        }
    }

    /// The value, under the context key that policies read.
    pub fn context(&self) -> Object {
        let (key, value) = match self {
            Self::SetLevel(percent) => ("levelPct", Json::Int((*percent).into())),
            Self::SetPower(watts) => ("powerW", Json::Int(watts.0)),
            Self::SetTemperature(celsius) => ("temperatureC", Json::Float(*celsius)),
            Self::SetMode(mode) => ("mode", Json::Text(mode.clone())),
            _ => return Object::new(),
        };
        Object::from([(key.into(), value)])
    }
}
