//! What `hearthgate init` puts in a new home.

use hearthgate_contracts::Change;
use hearthgate_contracts::resources::Resource;
use hearthgate_policy::{Entity, RuleFiles};
use hearthgate_types::{EntityId, Source};

/// The folder of a home that holds the files below. The ledger has the rules in force; these are for editing.
pub const DIR: &str = "rules";

/// The starter schema, policies, tests and the tests' entities, each with its name.
pub const FILES: [(&str, &str); 4] = [
    ("home.cedarschema", include_str!("../starter/home.cedarschema")),
    ("home.cedar", include_str!("../starter/home.cedar")),
    ("tests.csv", include_str!("../starter/tests.csv")),
    ("tests.entities.json", include_str!("../starter/tests.entities.json")),
];

pub(crate) fn settings(time_zone: &str) -> String {
    include_str!("../starter/hearthgate.toml").replace("TIME_ZONE", &toml::Value::from(time_zone).to_string())
}

pub(crate) fn changes() -> Vec<Change> {
    let [schema, policies, ..] = FILES.map(|(name, text)| Source::new(name, text));
    let mut owner = Entity::new(EntityId::user("owner"));
    owner.parents.insert(EntityId::new(EntityId::ROLE, "owner"));
    let threshold =
        |name: &str, value: i64| Change::SetResource(name.into(), Resource::Threshold { value: value.into() });
    vec![
        Change::ApplyRules(RuleFiles { schema: Some(schema), policies: vec![policies] }),
        Change::Add(owner),
        threshold("reservePct", 20),
        threshold("guestMaxW", 7400),
    ]
}
