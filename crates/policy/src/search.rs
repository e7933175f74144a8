//! AuthZEN's three searches: which subjects, resources or actions would be allowed.

use std::collections::BTreeSet;
use std::ops::Bound;

use cedar_policy_core::ast::EntityUID;
use hearthgate_types::{EntityId, Request, Target};
use smol_str::SmolStr;

use crate::{Engine, convert};

/// One page of results.
#[derive(Debug, PartialEq, Eq)]
pub struct Found {
    /// The ids or action names, in order.
    pub names: Vec<SmolStr>,
    /// Whether there is another page.
    pub more: bool,
}

impl Engine {
    /// Tries each name that the registry, the schema, a rule or a pass holds in the open part of
    /// `request`, and gives up to `limit` for which `allows` is true, starting after `after`.
    pub fn search(
        &self,
        target: Target,
        request: &Request,
        after: Option<&str>,
        limit: usize,
        allows: impl Fn(&Request) -> bool,
    ) -> Found {
        let mut request = request.clone();
        let kind = match target {
            Target::Subject => request.subject.entity.kind.clone(),
            Target::Resource => request.resource.entity.kind.clone(),
            Target::Action => "Action".into(),
        };
        let registered = self.registry.ids.get(&kind);
        let others: BTreeSet<SmolStr> = match self.rules.schema().filter(|_| target == Target::Action) {
            Some(schema) => schema.action_names().cloned().collect(),
            None => self
                .mentioned(&kind)
                .chain(self.passes.names(&kind))
                .filter(|id| registered.is_none_or(|ids| !ids.contains(id)))
                .collect(),
        };
        let range = (after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
        let mut candidates: Vec<_> =
            registered.into_iter().chain([&others]).flat_map(|ids| ids.range::<str, _>(range)).collect();
        candidates.sort();
        candidates.dedup();
        let allowed = candidates.into_iter().filter(|&name| {
            *match target {
                Target::Subject => &mut request.subject.entity.id,
                Target::Resource => &mut request.resource.entity.id,
                Target::Action => &mut request.action.name,
            } = name.clone();
            allows(&request)
        });
        let mut names: Vec<_> = allowed.take(limit + 1).cloned().collect();
        let more = names.len() > limit;
        names.truncate(limit);
        Found { names, more }
    }

    /// The places of the rules that name an entity.
    pub fn rules_naming(&self, entity: &EntityId) -> Vec<SmolStr> {
        let Ok(uid) = convert::uid(entity) else { return Vec::new() };
        let naming = self.rules.rules.iter().filter(|rule| rule.mentions().any(|named| *named == uid));
        naming.map(|rule| rule.place.clone()).collect()
    }

    fn mentioned(&self, kind: &str) -> impl Iterator<Item = SmolStr> {
        let wanted = convert::uid(&EntityId::new(kind, "")).ok();
        let of_kind = move |uid: &&EntityUID| wanted.as_ref().is_some_and(|it| it.entity_type() == uid.entity_type());
        let mentions = self.rules.rules.iter().flat_map(|rule| rule.mentions());
        mentions.filter(of_kind).map(|uid| uid.eid().clone().into_smolstr())
    }
}
