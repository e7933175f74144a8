//! What can be said of each rule without reading Cedar.

use cedar_policy_core::ast::Effect;
use hearthgate_types::Outcome;
use smol_str::SmolStr;

use crate::{RuleFiles, Rules, syntax};

/// One rule, in brief.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outline {
    /// Its `@id`, or its place.
    pub id: SmolStr,
    /// `file:line`.
    pub place: SmolStr,
    /// What it does to a request that it applies to.
    pub effect: Outcome,
    /// Its `@reason`.
    pub reason: Option<SmolStr>,
}

impl Rules {
    /// Each rule, in the order in which they are written.
    pub fn outline(&self) -> impl Iterator<Item = Outline> {
        self.rules.iter().map(|rule| Outline {
            id: rule.id.clone(),
            place: rule.place.clone(),
            effect: match rule.effect {
                Effect::Permit => Outcome::Allow,
                Effect::Forbid if rule.hold => Outcome::Hold,
                Effect::Forbid => Outcome::Deny,
            },
            reason: rule.reason.clone(),
        })
    }
}

impl RuleFiles {
    /// The text of each rule, in the order of [`Rules::outline`], if the files have been accepted.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.policies.iter().flat_map(|source| {
            syntax::statements(source).unwrap_or_default().into_iter().map(|range| &source.text[range])
        })
    }
}
