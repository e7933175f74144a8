//! Who lives in the simulated home, and what it holds.

use hearthgate_contracts::Change;
use hearthgate_contracts::devices::NewDevice;
use hearthgate_contracts::entities::Edit;
use hearthgate_contracts::resources::Resource;
use hearthgate_types::{Days, DeviceKind, EntityId, Json, Source};
use jiff::Timestamp;

/// The owner's name.
pub const OWNER: &str = "Alex";
/// The other adult's.
pub const RESIDENT: &str = "Sam";
/// The child's.
pub const CHILD: &str = "Mia";
/// The guest's.
pub const GUEST: &str = "Noor";
/// The energy company's.
pub const AGGREGATOR: &str = "Sunvolt";
/// The AI assistant's.
pub const AGENT: &str = "Assistant";

/// The topic and the payload with which a Zigbee bridge announces devices that the home has not accepted.
pub const ANNOUNCEMENTS: (&str, &str) = (
    "zigbee2mqtt/bridge/devices",
    r#"[{"friendly_name":"Porch light","ieee_address":"0x00124b0000000001","definition":{"exposes":[{"type":"light"}]}},
        {"friendly_name":"Shed door","ieee_address":"0x00124b0000000002","definition":{"exposes":[{"type":"lock","features":[{"property":"state"}]}]}}]"#,
);

const DEVICES: [(&str, DeviceKind, &str, Option<i64>); 12] = [
    ("Front door", DeviceKind::Lock, "Hall", None),
    ("Kitchen lights", DeviceKind::Light, "Kitchen", None),
    ("Coffee machine", DeviceKind::Plug, "Kitchen", None),
    ("Floor lamp", DeviceKind::Light, "Living room", None),
    ("Blinds", DeviceKind::Cover, "Living room", None),
    ("Heat pump", DeviceKind::Hvac, "Living room", Some(6000)),
    ("Desk lamp", DeviceKind::Light, "Mia’s room", None),
    ("Car charger", DeviceKind::Charger, "Outside", Some(11_000)),
    ("Home battery", DeviceKind::Battery, "Utility room", Some(5000)),
    ("Solar inverter", DeviceKind::Inverter, "Utility room", Some(8000)),
    ("Smart meter", DeviceKind::Meter, "Utility room", None),
    ("Energy controller", DeviceKind::Controller, "Utility room", None),
];

/// The changes that turn a starter home into the simulated one, whose guest leaves at `departure`.
pub fn household(departure: Timestamp) -> Vec<Change> {
    let roles = [
        (OWNER, "owner"),
        (RESIDENT, "resident"),
        (CHILD, "child"),
        (GUEST, "guest"),
        (AGGREGATOR, "aggregator"),
        (AGENT, "agent"),
    ];
    let entrusted = Json::List(["Floor lamp", "Kitchen lights", "Heat pump", "Front door"].map(Json::from).into());
    let people = roles.map(|(name, role)| {
        let mut person = Edit::new(EntityId::user(name));
        person.move_to(EntityId::ROLE, Some(role));
        person.end_at((name == GUEST).then_some(departure));
        person.attrs.extend((name == AGENT).then(|| ("devices".into(), entrusted.clone())));
        person.into()
    });
    let devices = DEVICES.map(|(name, kind, room, rated_w)| NewDevice {
        name: name.into(),
        kind,
        binding: None,
        attrs: rated_w.map(|watts| ("ratedW".into(), watts.into())).into_iter().collect(),
        parents: [EntityId::new(EntityId::ROOM, room)].into(),
    });
    let tariff = |name: &str, hours: &str, price| {
        let hours = hours.parse().into_iter().collect();
        Change::SetResource(name.into(), Resource::Tariff { days: Days::ALL, hours, price: Some(price) })
    };
    vec![
        Change::Remove(EntityId::user("owner")),
        Change::Import(people.into()),
        Change::AddDevices(devices.into()),
        tariff("day", "", 0.30),
        tariff("peak", "17:00-21:00", 0.42),
        tariff("night", "22:00-06:00", 0.18),
    ]
}

/// The rules that this household has added to the starter's.
pub fn own_rules() -> Source {
    Source::new("ours.cedar", include_str!("ours.cedar"))
}
