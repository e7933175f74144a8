//! Who lives in the simulated home, and what it holds.

use hearthgate_contracts::Change;
use hearthgate_contracts::devices::NewDevice;
use hearthgate_contracts::resources::Resource;
use hearthgate_policy::Entity;
use hearthgate_types::{Days, DeviceKind, EntityId, Json, Object};
use jiff::{SignedDuration, Timestamp};

const DEVICES: [(&str, DeviceKind, Option<i64>); 8] = [
    ("meter", DeviceKind::Meter, None),
    ("heat-pump", DeviceKind::Hvac, Some(6000)),
    ("inverter", DeviceKind::Inverter, Some(8000)),
    ("battery", DeviceKind::Battery, Some(5000)),
    ("controller", DeviceKind::Controller, None),
    ("charger", DeviceKind::Charger, Some(11_000)),
    ("front-door", DeviceKind::Lock, None),
    ("lamp", DeviceKind::Light, None),
];

/// The changes that turn a starter home into the simulated one, whose story begins at `start`.
pub fn household(start: Timestamp) -> Vec<Change> {
    let until = |hours| {
        let end = start.checked_add(SignedDuration::from_hours(hours)).unwrap_or(Timestamp::MAX);
        Object::from([("until".into(), end.to_string().as_str().into())])
    };
    let entrusted = Json::List(["lamp", "heat-pump", "front-door"].map(Json::from).into());
    let people = [
        ("resident", Object::new()),
        ("child", Object::new()),
        ("guest", until(7 * 24)),
        ("installer", until(8)),
        ("aggregator", Object::new()),
        ("agent", Object::from([("devices".into(), entrusted)])),
    ];
    let people = people.map(|(role, attrs)| Entity {
        attrs,
        parents: [EntityId::new(EntityId::ROLE, role)].into(),
        ..Entity::new(EntityId::user(role))
    });
    let devices = DEVICES.map(|(name, kind, rated_w)| NewDevice {
        name: name.into(),
        kind,
        binding: None,
        attrs: rated_w.map(|watts| ("ratedW".into(), watts.into())).into_iter().collect(),
        parents: [].into(),
    });
    let tariff = |name: &str, hours: &str, price| {
        let hours = hours.parse().into_iter().collect();
        Change::SetResource(name.into(), Resource::Tariff { days: Days::ALL, hours, price: Some(price) })
    };
    vec![
        Change::Import(people.into()),
        Change::AddDevices(devices.into()),
        tariff("day", "", 0.30),
        tariff("peak", "17:00-21:00", 0.42),
        tariff("night", "22:00-06:00", 0.18),
    ]
}
