//! What can be asked of a device, in words that no dialect owns.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::{DeviceId, EntityId, Json, Object, Request, Watts};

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
