//! From an order to the message that a device takes.

use hearthgate_types::{DeviceId, Dialect, Intent, Order};

use crate::{Class, Directory, esphome, evcc, shelly1, shelly2, tasmota, value, zigbee};

/// A command, ready to publish without the retain flag.
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    /// The topic.
    pub topic: String,
    /// The payload.
    pub payload: String,
    /// Everything that it does, the order included: a brightness also turns a lamp on.
    /// Decide all of these before publishing it.
    pub intents: Vec<Intent>,
}

/// Why a device cannot be sent an order.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot send {action} to {device}: {cause}")]
pub struct Unspellable {
    /// The device.
    pub device: DeviceId,
    /// The order's action. Its value is left out.
    pub action: &'static str,
    /// The reason.
    pub cause: &'static str,
}

/// A topic and a payload, or the reason why there is none.
pub(crate) type Spelled = Result<(String, String), &'static str>;

pub(crate) const NO_SUCH_COMMAND: &str = "a device of its dialect and kind has no such command";

impl Directory {
    /// The message that gives `order` to `device`.
    pub fn spell(&self, device: &DeviceId, order: &Order) -> Result<Message, Unspellable> {
        self.message(device, order).map_err(|cause| Unspellable {
            device: device.clone(),
            action: order.action(),
            cause,
        })
    }

    fn message(&self, device: &DeviceId, order: &Order) -> Result<Message, &'static str> {
        let (index, unit, member) = self.fixed.units.find(device).ok_or("it has no binding")?;
        match order {
            Order::Administer => return Err("that is a permission, not a command"),
            Order::SetColor if unit.dialect != Dialect::Mapping => return Err("the order names no colour"),
            Order::SetLevel(101..) => return Err("a level is from 0 to 100"),
            Order::SetTemperature(celsius) if value::temperature(*celsius).is_none() => {
                return Err("a temperature is from -50 to 150 degrees Celsius");
            }
            Order::SetMode(mode) if value::mode(mode).as_ref() != Some(mode) => {
                return Err("a mode is up to 32 small letters, hyphens and underscores");
            }
            _ => {}
        }
        let settings = &self.fixed.settings;
        let (topic, payload) = match unit.dialect {
            Dialect::Zigbee2mqtt => zigbee::spell(&self.network.topic_of(index, unit), member, order),
            Dialect::Tasmota => tasmota::spell(&settings.tasmota, unit, member, order),
            Dialect::Shelly1 => shelly1::spell(unit, member, order),
            Dialect::Shelly2 => shelly2::spell(unit, member, order),
            Dialect::Evcc => evcc::spell(&settings.evcc, unit, order),
            Dialect::Esphome => esphome::spell(unit, member, order),
            Dialect::Mapping => unit.table.spell(order),
            Dialect::Homeassistant => Err("it is reached through Home Assistant, not through MQTT"),
        }?;
        // Reading the message back means that what is sent is what the guard would have judged.
        let asked = Intent { device: device.clone(), order: order.clone() };
        match self.classify(&topic, payload.as_bytes()) {
            Class::Command(command) if command.understood && command.intents.contains(&asked) => {
                Ok(Message { topic, payload, intents: command.intents })
            }
            _ => Err("the device does not take that value, or the message could reach something unregistered"),
        }
    }
}
