//! A motion in words, for those who are asked to approve it.

use std::collections::BTreeSet;

use hearthgate_chain::Validator;
use hearthgate_contracts::Rows;
use hearthgate_contracts::consortium::governance::{self, Motion, Setting};
use hearthgate_contracts::consortium::terms;
use hearthgate_policy::{RuleFiles, Rules};
use serde_json::json;

/// The rules that go and that come, and the schema if it changes. A `forbid` that is left out must not go unseen.
pub(super) fn difference(present: &RuleFiles, next: &RuleFiles) -> anyhow::Result<String> {
    let mut text = match &next.schema {
        Some(schema) if !next.has_schema_of(present) => format!("\nThe new schema:\n{}\n", schema.text.trim_end()),
        _ => String::new(),
    };
    let (present, next) = (Rules::load(present)?, Rules::load(next)?);
    for (sign, these, others) in [('-', &present, &next), ('+', &next, &present)] {
        let others: BTreeSet<_> = others.outline().map(|(_, rule)| rule).collect();
        for (_, rule) in these.outline().filter(|(_, rule)| !others.contains(rule)) {
            text.push('\n');
            text.extend(rule.lines().map(|line| format!("{sign} {line}\n")));
        }
    }
    Ok(if text.is_empty() { "No rule changes.".into() } else { text })
}

/// What a motion would change, from the state as it now is. A motion replaces all validators or all parameters, so one
/// that has waited may undo a later one, and this shows it.
pub(super) fn describe(motion: &Motion, common: &Rows) -> anyhow::Result<String> {
    let changes: Vec<_> = match motion {
        Motion::Admit(name, key) if governance::member(common, name)?.is_some() => {
            vec![format!("give {name} the new key {key}")]
        }
        Motion::Admit(name, key) => vec![format!("admit {name}, with the key {key}")],
        Motion::Expel(name) => vec![format!("expel {name}")],
        Motion::Validators(next) => {
            let present = governance::validators(common)?;
            let only = |verb, set: &[Validator], other: &[Validator]| -> Vec<_> {
                let show = |Validator { member, key, peer_address, address }: &Validator| {
                    format!("{verb} {member}'s validator {key} at {address}, for peers at {peer_address}")
                };
                set.iter().filter(|validator| !other.contains(validator)).map(show).collect()
            };
            [only("remove", &present, next), only("add", next, &present)].concat()
        }
        Motion::Rules(files) => {
            let names: Vec<_> = files.schema.iter().chain(&files.policies).map(|file| file.name.as_str()).collect();
            vec![format!("replace the shared rules with {}", names.join(", "))]
        }
        Motion::Parameters(next) => {
            let (present, next) = (json!(terms::current(common)?.parameters), json!(next));
            let changed = next.as_object().into_iter().flatten().filter(|(name, value)| present[name] != **value);
            changed.map(|(name, value)| format!("change {name} from {} to {value}", present[name])).collect()
        }
        Motion::Trust(it) => {
            vec![format!("trust the issuer {} ({}) for {}", it.card.name(), it.card.id(), it.vouched())]
        }
        Motion::Distrust(name) => vec![format!("stop trusting the issuer {name}")],
        Motion::Set(Setting::Limit(name, Some(watts))) => {
            vec![format!("limit {name} to {} W, and keep it in its care", watts.0)]
        }
        Motion::Set(Setting::Resource(name, Some(it))) => vec![format!("set {name} ({it}), and keep it in its care")],
        Motion::Set(Setting::Limit(name, None) | Setting::Resource(name, None)) => vec![format!("remove {name}")],
    };
    Ok(if changes.is_empty() { "change nothing".into() } else { changes.join("; ") })
}

#[cfg(test)]
mod tests {
    use hearthgate_types::Source;

    use super::*;

    #[test]
    fn approver_sees_the_rule_that_is_dropped_and_not_those_that_stay() {
        let files = |text: &str| RuleFiles { schema: None, policies: vec![Source::new("shared.cedar", text)] };
        let (kept, dropped) = ("permit (principal, action, resource);", "forbid (principal,\naction, resource);");
        let added = "permit (principal is User, action, resource);";
        let (present, next) = (files(&format!("{kept}\n{dropped}")), files(&format!("{added} // new\n{kept}")));
        let expected = format!("\n- forbid (principal,\n- action, resource);\n\n+ {added}\n");
        assert_eq!(difference(&present, &next).unwrap(), expected);
        assert_eq!(difference(&next, &next).unwrap(), "No rule changes.");
    }
}
