//! A dialect that the owner lists message by message, in the settings or in a binding's options.

use std::sync::LazyLock;

use hearthgate_types::{Order, Watts, quoted};

use crate::routes::{Hearers, Rank, Routes};
use crate::spell::Spelled;
use crate::unit::{Effects, Member, Unit};
use crate::{COMMAND_BYTES, MappedCommand, Mapping, Settings, filter, value};

/// A binding names a mapping, or gives a state filter and a payload for each action.
pub(crate) static OPTIONS: LazyLock<Vec<&str>> = LazyLock::new(|| [&["mapping", "state"][..], &ACTIONS[..]].concat());
static ACTIONS: LazyLock<Vec<&str>> =
    LazyLock::new(|| Order::EACH.iter().filter(|&order| *order != Order::Administer).map(Order::action).collect());
static VALUED: LazyLock<Vec<&str>> =
    LazyLock::new(|| Order::EACH.iter().filter(|order| order.has_value()).map(Order::action).collect());
const VALUE: &str = "{value}";

/// A checked mapping, with one device's topic filled in.
#[derive(Debug, Default)]
pub(crate) struct Table {
    pub(crate) state: Vec<String>,
    pub(crate) commands: Vec<MappedCommand>,
}

impl Table {
    pub(crate) fn of(settings: &Settings, member: &Member) -> Result<Self, String> {
        let (topic, options) = (&member.binding.topic, &member.binding.options);
        filter::check_filter(topic)?;
        if let Some(name) = member.option("mapping") {
            if options.len() > 1 {
                return Err("the option `mapping` cannot be combined with others".into());
            }
            let listed = settings.mappings.get(name);
            return Self::new(listed.ok_or_else(|| format!("the settings have no mapping {}", quoted(&name)))?, topic);
        }
        if options.is_empty() {
            let cause =
                || format!("the settings have no mapping {}; name one with the option `mapping`", quoted(&topic));
            return Self::new(settings.mappings.get(topic).ok_or_else(cause)?, topic);
        }
        let command = |(action, payload): (&String, &String)| MappedCommand {
            topic: topic.clone(),
            payload: payload.clone(),
            actions: vec![action.clone()],
        };
        let commands = options.iter().filter(|(key, _)| *key != "state").map(command).collect();
        Self { state: options.get("state").cloned().into_iter().collect(), commands }.checked()
    }

    pub(crate) fn new(mapping: &Mapping, topic: &str) -> Result<Self, String> {
        let fill = |template: &String| template.replace("{topic}", topic);
        let command = |listed: &MappedCommand| MappedCommand { topic: fill(&listed.topic), ..listed.clone() };
        Self {
            state: mapping.state.iter().map(fill).collect(),
            commands: mapping.commands.iter().map(command).collect(),
        }
        .checked()
    }

    /// Its errors do not quote payloads, which may hold a code.
    fn checked(self) -> Result<Self, String> {
        if self.state.is_empty() && self.commands.is_empty() {
            return Err("it lists no state topic and no command".into());
        }
        self.state.iter().try_for_each(|state| filter::check_filter(state))?;
        for MappedCommand { topic, payload, actions } in &self.commands {
            filter::check_filter(topic)?;
            let valued = actions.iter().filter(|action| VALUED.contains(&action.as_str())).count();
            let fault = if topic.contains(['+', '#']) {
                "has a wildcard in its topic".into()
            } else if self.state.contains(topic) {
                "shares its topic with the device's state".into()
            } else if actions.is_empty() || actions.iter().any(|action| !ACTIONS.contains(&action.as_str())) {
                format!("must list actions from {}", ACTIONS.join(", "))
            } else if valued > 1 || payload.matches(VALUE).count() != valued {
                format!("must have {VALUE} once if it has one of {}, and otherwise not at all", VALUED.join(", "))
            } else if payload.len() > COMMAND_BYTES {
                format!("has a payload of more than {COMMAND_BYTES} bytes")
            } else {
                continue;
            };
            return Err(format!("the command on {topic:?} {fault}"));
        }
        Ok(self)
    }

    pub(crate) fn routes(&self, routes: &mut Routes, index: usize, unit: &Unit) {
        for state in &self.state {
            routes.unit_state(state.clone(), unit);
        }
        for command in &self.commands {
            let hearers = Hearers { units: vec![index], ..Hearers::default() };
            routes.command(command.topic.clone(), Rank::Command, hearers, &[]);
        }
    }

    pub(crate) fn read(&self, effects: &mut Effects, unit: &Unit, topic: &str, payload: &str) -> Option<()> {
        let mut listed = false;
        for command in self.commands.iter().filter(|command| command.topic == topic) {
            let text = match command.payload.split_once(VALUE) {
                Some((before, after)) => payload.strip_prefix(before).and_then(|rest| rest.strip_suffix(after)),
                None => (payload == command.payload).then_some(""),
            };
            let orders = text.and_then(|text| command.actions.iter().map(|action| order(action, text)).collect());
            if let Some::<Vec<_>>(orders) = orders {
                effects.all(unit, &orders);
                listed = true;
            }
        }
        listed.then_some(())
    }

    /// Picks the command that does least besides. One that also does the opposite is a toggle, and will not do.
    pub(crate) fn spell(&self, order: &Order) -> Spelled {
        let opposite = match order {
            Order::SwitchOn => "switchOff",
            Order::SwitchOff => "switchOn",
            Order::Lock => "unlock",
            Order::Unlock => "lock",
            Order::Open => "close",
            Order::Close => "open",
            _ => "",
        };
        let text = match order {
            Order::SetLevel(percent) => Some(percent.to_string()),
            Order::SetPower(watts) => Some(watts.0.to_string()),
            Order::SetTemperature(celsius) => Some(celsius.to_string()),
            Order::SetMode(mode) => Some(mode.to_string()),
            _ => None,
        };
        let fits = |command: &&MappedCommand| {
            let has = |action: &str| command.actions.iter().any(|listed| listed == action);
            has(order.action()) && !has(opposite) && command.payload.contains(VALUE) == text.is_some()
        };
        let command = self.commands.iter().filter(fits).min_by_key(|command| command.actions.len());
        let command = command.ok_or("its mapping lists no such command")?;
        Ok((command.topic.clone(), command.payload.replace(VALUE, &text.unwrap_or_default())))
    }
}

fn order(action: &str, text: &str) -> Option<Order> {
    Some(match action {
        "read" => Order::Read,
        "switchOn" => Order::SwitchOn,
        "switchOff" => Order::SwitchOff,
        "lock" => Order::Lock,
        "unlock" => Order::Unlock,
        "open" => Order::Open,
        "close" => Order::Close,
        "setColor" => Order::SetColor,
        "setLevel" => Order::SetLevel(value::percent(value::whole(text)?.into(), 100.0)?),
        "setPower" => Order::SetPower(Watts(value::decimal(text).filter(|watts| watts.fract() == 0.0)? as i64)),
        "setTemperature" => value::temperature(value::decimal(text)?)?,
        "setMode" => Order::SetMode(value::mode(text)?),
        _ => return None,
    })
}
