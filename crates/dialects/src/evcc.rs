//! evcc: `<root>/loadpoints/<n>/<key>/set`, and the same for `site` and `vehicles/<name>`.

use hearthgate_types::{Dialect, Order, Watts, quoted};

use crate::class::{Audience, stand_in};
use crate::routes::{Hearers, Owner, Rank, Routes};
use crate::spell::{NO_SUCH_COMMAND, Spelled};
use crate::unit::{Effects, Member, Unit};
use crate::{EvccSettings, filter, value};

const CHARGE_MODES: [&str; 5] = ["off", "now", "minpv", "pv", "smart"];
const BATTERY_MODES: [&str; 3] = ["normal", "hold", "charge"];
const MOST_AMPERES: f64 = 999.0;

pub(crate) fn check_supply(volts: u16, phases: u16) -> Result<(), String> {
    if !(100..=1000).contains(&volts) || !(1..=3).contains(&phases) {
        return Err("`volts` must be from 100 to 1000 and `phases` from 1 to 3".into());
    }
    Ok(())
}

/// Volts and phases. An option that is no number becomes zero, which the check refuses.
pub(crate) fn supply(settings: &EvccSettings, member: &Member) -> (u16, u16) {
    let option = |key, default| member.option(key).map_or(default, |text| text.parse().unwrap_or(0));
    (option("volts", settings.volts), option("phases", settings.phases))
}

fn watts_per_ampere(settings: &EvccSettings, unit: &Unit) -> f64 {
    let (volts, phases) = supply(settings, &unit.members[0]);
    f64::from(volts) * f64::from(phases)
}

pub(crate) fn address(settings: &EvccSettings, member: &Member) -> Result<String, String> {
    let (volts, phases) = supply(settings, member);
    check_supply(volts, phases)?;
    let topic = &member.binding.topic;
    let topic = filter::below(topic, &settings.root).unwrap_or(topic);
    let is_number = |text| value::whole(text).is_some_and(|number| number > 0);
    match filter::split(topic) {
        (number, None) if is_number(number) => Ok(format!("loadpoints/{number}")),
        ("loadpoints", Some(number)) if is_number(number) => Ok(topic.into()),
        ("vehicles", Some(name)) if !name.contains('/') => Ok(topic.into()),
        ("site", None) => Ok(topic.into()),
        _ => Err(format!("the topic {} is not loadpoints/N (from 1), site or vehicles/NAME", quoted(&topic))),
    }
}

pub(crate) fn routes(routes: &mut Routes) {
    routes.owner = Owner::Shared("evcc");
    let (EvccSettings { root, logins, .. }, units) = (&routes.settings.evcc, routes.units);
    let hearers = |units, beyond| Hearers { units, skip: root.len() + 1, beyond, cleared: true };
    routes.state(format!("{root}/#"), Rank::State, Audience::new([stand_in(root)], logins));
    // A setting of the site or of a vehicle can start any charger.
    let all: Vec<_> = units.of(Dialect::Evcc).map(|(index, _)| index).collect();
    for rest in ["+/+/set", "+/+/+/set"] {
        routes.command(format!("{root}/{rest}"), Rank::Command, hearers(all.clone(), Some(stand_in(root))), logins);
    }
    let unregistered = hearers(Vec::new(), Some(stand_in(root)));
    routes.command(format!("{root}/loadpoints/+/+/set"), Rank::NarrowerCommand, unregistered, logins);
    for (index, unit) in units.of(Dialect::Evcc) {
        let prefix = format!("{root}/{}", unit.address);
        routes.state(format!("{prefix}/#"), Rank::ChannelState, unit.audience(unit.devices()));
        let key = match filter::split(&unit.address).0 {
            "loadpoints" => "+",
            "site" => "batteryMode",
            _ => continue,
        };
        routes.command(format!("{prefix}/{key}/set"), Rank::ChannelCommand, hearers(vec![index], None), logins);
    }
}

pub(crate) fn read(
    effects: &mut Effects,
    settings: &EvccSettings,
    unit: &Unit,
    rest: &str,
    payload: &str,
) -> Option<()> {
    let key = filter::below(rest, &unit.address)?.strip_suffix("/set")?;
    let mode = |modes: &[&str]| value::mode(payload).filter(|mode| modes.contains(&mode.as_str()));
    let orders = match (filter::split(&unit.address).0, key) {
        ("loadpoints", "mode") => value::running_mode(&mode(&CHARGE_MODES)?)?,
        ("loadpoints", "maxCurrent" | "minCurrent") => {
            // Rust and Go read decimal numbers alike. Go's hexadecimal ones fail here, and NaN is in no range.
            let amperes = payload.parse::<f64>().ok().filter(|amperes| *amperes > 0.0 && *amperes <= MOST_AMPERES)?;
            // Rounded up, so that no limit is passed, but not for the error of the multiplication itself.
            let watts = (amperes * watts_per_ampere(settings, unit) - 1e-6).ceil();
            vec![Order::SetPower(Watts(watts as i64))]
        }
        ("site", "batteryMode") => vec![Order::SetMode(mode(&BATTERY_MODES)?)],
        _ => return None,
    };
    effects.all(unit, &orders);
    Some(())
}

pub(crate) fn spell(settings: &EvccSettings, unit: &Unit, order: &Order) -> Spelled {
    let (key, payload) = match (filter::split(&unit.address).0, order) {
        ("loadpoints", Order::SwitchOn) => ("mode", "now".into()),
        ("loadpoints", Order::SwitchOff) => ("mode", "off".into()),
        ("loadpoints", Order::SetMode(mode)) if CHARGE_MODES.contains(&mode.as_str()) => ("mode", mode.to_string()),
        ("loadpoints", Order::SetMode(_)) => return Err("its modes are off, now, minpv, pv and smart"),
        ("loadpoints", Order::SetPower(Watts(..=0))) => {
            return Err("its power must be above zero; switch it off instead");
        }
        ("loadpoints", Order::SetPower(Watts(watts))) => {
            ("maxCurrent", (*watts as f64 / watts_per_ampere(settings, unit)).to_string())
        }
        ("site", Order::SetMode(mode)) if BATTERY_MODES.contains(&mode.as_str()) => ("batteryMode", mode.to_string()),
        ("site", Order::SetMode(_)) => return Err("its modes are normal, hold and charge"),
        (_, Order::Read) => return Err("evcc reports by itself and takes no query"),
        _ => return Err(NO_SUCH_COMMAND),
    };
    Ok((format!("{}/{}/{key}/set", settings.root, unit.address), payload))
}
