//! Finds the rules whose scope matches a request, in time that does not grow with the other rules.

use std::sync::Arc;

use cedar_policy_core::ast::{ActionConstraint, EntityReference, EntityUID, PrincipalOrResourceConstraint};
use rustc_hash::FxHashMap;

use crate::rules::Rule;

/// Rules by the entities that their scope names.
///
/// Each named entity gets a number, so a request hashes its own entities and their
/// groups once and then looks up small keys.
#[derive(Default)]
pub(crate) struct Index {
    numbers: FxHashMap<Arc<EntityUID>, u32>,
    /// By principal, then resource, then action.
    principals: FxHashMap<Key, FxHashMap<Key, ByAction>>,
}

type ByAction = Vec<(Key, Vec<u32>)>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Key {
    Any,
    Equal(u32),
    Within(u32),
}

/// A request's principal, action or resource, with the groups that it is in.
pub(crate) struct Member<'a, I> {
    pub(crate) uid: &'a EntityUID,
    pub(crate) ancestors: I,
}

impl Index {
    pub(crate) fn new(rules: &[Rule]) -> Self {
        let mut index = Self::default();
        let mut scopes = Vec::new();
        for (position, rule) in (0..).zip(rules) {
            let (principal, resource) = (index.party(&rule.principal), index.party(&rule.resource));
            let actions = match &rule.action {
                ActionConstraint::Any => vec![Key::Any],
                ActionConstraint::Eq(uid) => vec![Key::Equal(index.number(uid))],
                ActionConstraint::In(uids) => uids.iter().map(|uid| Key::Within(index.number(uid))).collect(),
            };
            scopes.extend(actions.into_iter().map(|action| ((principal, resource, action), position)));
        }
        scopes.sort_unstable();
        for same in scopes.chunk_by(|a, b| a.0 == b.0) {
            let (principal, resource, action) = same[0].0;
            let positions = same.iter().map(|&(_, position)| position).collect();
            index.principals.entry(principal).or_default().entry(resource).or_default().push((action, positions));
        }
        index
    }

    /// The positions of the rules whose scope matches, in order. An `is` in a scope is left for the caller to test.
    pub(crate) fn matching<'a>(&self, members: [Member<'a, impl Iterator<Item = &'a EntityUID>>; 3]) -> Vec<u32> {
        let [principals, actions, resources] = members.map(|member| self.keys(member));
        let mut found = Vec::with_capacity(8);
        for by_resource in principals.iter().filter_map(|key| self.principals.get(key)) {
            for by_action in resources.iter().filter_map(|key| by_resource.get(key)) {
                for action in &actions {
                    if let Ok(at) = by_action.binary_search_by_key(action, |(key, _)| *key) {
                        found.extend(&by_action[at].1);
                    }
                }
            }
        }
        found.sort_unstable();
        found.dedup();
        found
    }

    fn keys<'a>(&self, member: Member<'a, impl Iterator<Item = &'a EntityUID>>) -> Vec<Key> {
        let mut keys = Vec::with_capacity(4);
        keys.push(Key::Any);
        if let Some(&number) = self.numbers.get(member.uid) {
            keys.extend([Key::Equal(number), Key::Within(number)]);
        }
        keys.extend(member.ancestors.filter_map(|group| self.numbers.get(group)).map(|&number| Key::Within(number)));
        keys
    }

    fn party(&mut self, constraint: &PrincipalOrResourceConstraint) -> Key {
        use PrincipalOrResourceConstraint::{Eq, In, IsIn};
        match constraint {
            Eq(EntityReference::EUID(uid)) => Key::Equal(self.number(uid)),
            In(EntityReference::EUID(uid)) | IsIn(_, EntityReference::EUID(uid)) => Key::Within(self.number(uid)),
            // The parser refuses templates, so no scope has a slot.
            _ => Key::Any,
        }
    }

    fn number(&mut self, uid: &Arc<EntityUID>) -> u32 {
        let next = self.numbers.len() as u32;
        *self.numbers.entry(uid.clone()).or_insert(next)
    }
}
