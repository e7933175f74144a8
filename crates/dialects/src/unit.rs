//! One piece of hardware, which may hold several registered devices, and the effects of a command on it.

use hearthgate_types::{Binding, DeviceId, DeviceKind, Dialect, Intent, Order};
use smol_str::SmolStr;

use crate::class::{Audience, Command, stand_in};
use crate::mapping::Table;
use crate::value;

/// A board, a Zigbee node or a part of evcc: one address, one or more channels.
#[derive(Debug)]
pub(crate) struct Unit {
    pub(crate) dialect: Dialect,
    /// Its name in the dialect, without the channel.
    pub(crate) address: String,
    /// Either one member that is the whole unit, or one for each registered channel.
    pub(crate) members: Vec<Member>,
    pub(crate) logins: Vec<SmolStr>,
    /// Empty unless the dialect is a mapping.
    pub(crate) table: Table,
}

/// A registered device.
#[derive(Debug)]
pub(crate) struct Member {
    pub(crate) id: DeviceId,
    pub(crate) channel: Option<String>,
    pub(crate) binding: Binding,
}

impl Member {
    pub(crate) fn option(&self, key: &str) -> Option<&str> {
        self.binding.options.get(key).map(String::as_str)
    }
}

impl Unit {
    /// An option of the hardware. Members that give it agree.
    pub(crate) fn option(&self, key: &str) -> Option<&str> {
        self.members.iter().find_map(|member| member.option(key))
    }

    pub(crate) fn is_split(&self) -> bool {
        self.members.iter().any(|member| member.channel.is_some())
    }

    /// Whether it is known to have no channel that is not registered.
    fn is_complete(&self) -> bool {
        !self.is_split() || self.option("channels").and_then(value::whole) == Some(self.members.len() as u32)
    }

    /// Stands for its channels that are not registered.
    pub(crate) fn stand_in(&self) -> DeviceId {
        stand_in(&format!("{}/{}", self.dialect, self.address))
    }

    pub(crate) fn devices(&self) -> impl Iterator<Item = DeviceId> {
        self.members.iter().map(|member| member.id.clone())
    }

    /// The audience of a topic that is about only these devices of the unit.
    pub(crate) fn audience(&self, devices: impl IntoIterator<Item = DeviceId>) -> Audience {
        Audience::new(devices, self.logins.iter().cloned())
    }
}

/// The intents of one message, as they are found.
#[derive(Debug, Default)]
pub(crate) struct Effects {
    intents: Vec<Intent>,
    /// Where the current unit's intents start. Repeats are sought only from here, so that a
    /// command to a large group takes linear time.
    unit_start: usize,
    strays: bool,
}

impl Effects {
    /// Runs `read` on one unit. If it fails, or finds no effect, the unit needs `administer` too.
    pub(crate) fn on(&mut self, unit: &Unit, read: impl FnOnce(&mut Self) -> Option<()>) {
        self.unit_start = self.intents.len();
        if read(self).is_none() || self.intents.len() == self.unit_start {
            self.all(unit, &[Order::Administer]);
        }
    }

    /// Orders for one channel.
    pub(crate) fn channel(&mut self, unit: &Unit, channel: &str, orders: &[Order]) {
        match unit.members.iter().find(|member| member.channel.as_deref().is_none_or(|own| own == channel)) {
            Some(member) => self.member(member, orders),
            None => self.stray(unit.stand_in(), orders.iter().all(|order| *order == Order::Read)),
        }
    }

    /// Orders for every channel, or for one that cannot be told.
    pub(crate) fn all(&mut self, unit: &Unit, orders: &[Order]) {
        for member in &unit.members {
            self.member(member, orders);
        }
        if !unit.is_complete() && orders.iter().any(|order| *order != Order::Read) {
            self.stray(unit.stand_in(), false);
        }
    }

    /// Ends the message. `beyond` stands for unregistered devices that hear it too.
    pub(crate) fn finish(mut self, beyond: Option<&DeviceId>) -> Command {
        if let Some(stand_in) = beyond {
            let reads = !self.intents.is_empty() && self.intents.iter().all(|intent| intent.order == Order::Read);
            self.stray(stand_in.clone(), reads);
        }
        let understood = !self.strays && self.intents.iter().all(|intent| intent.order != Order::Administer);
        Command { intents: self.intents, understood }
    }

    fn member(&mut self, member: &Member, orders: &[Order]) {
        for order in orders {
            // Only a mapping says which way round a relay is wired.
            let implied =
                if member.binding.dialect == Dialect::Mapping { &[] } else { wiring(member.binding.kind, order) };
            for order in std::iter::once(order).chain(implied) {
                self.push(Intent { device: member.id.clone(), order: order.clone() });
            }
        }
    }

    fn stray(&mut self, stand_in: DeviceId, reads: bool) {
        self.strays = true;
        self.push(Intent { device: stand_in, order: if reads { Order::Read } else { Order::Administer } });
    }

    fn push(&mut self, intent: Intent) {
        if !self.intents[self.unit_start..].contains(&intent) {
            self.intents.push(intent);
        }
    }
}

/// What else an order may do to a device of this kind: a relay may be wired to a lock or a gate either way round.
pub fn wiring(kind: DeviceKind, order: &Order) -> &'static [Order] {
    match (kind, order) {
        (DeviceKind::Lock, Order::SwitchOn | Order::SwitchOff | Order::Open | Order::Close) => {
            &[Order::Lock, Order::Unlock]
        }
        (DeviceKind::Cover, Order::SwitchOn | Order::SwitchOff) => &[Order::Open, Order::Close],
        _ => &[],
    }
}
