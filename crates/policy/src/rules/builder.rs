//! Turns the text of policies that Cedar has accepted into rules.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use cedar_policy_core::ast::{
    ActionConstraint, Effect, Eid, EntityReference, EntityUID, PrincipalOrResourceConstraint, StaticPolicy,
};
use cedar_policy_core::parser::parse_policy_with_depth_limit;
use hearthgate_types::limits::{EXPRESSION_DEPTH, NAME_BYTES};
use hearthgate_types::{Problem, Problems, Source};
use rustc_hash::{FxHashMap, FxHashSet};
use smol_str::{SmolStr, format_smolstr};

use super::Rule;
use crate::statement::{Condition, Head};

/// The parsed shapes are dropped when there are this many.
const SHAPES: usize = 1024;

#[derive(Default)]
pub(super) struct Builder<'a> {
    rules: Vec<Rule>,
    ids: FxHashSet<SmolStr>,
    /// Of the policy at hand.
    head: Head,
    shapes: FxHashMap<String, Rc<StaticPolicy>>,
    /// Generated policies repeat a few conditions thousands of times. Each is kept once.
    conditions: FxHashMap<&'a str, Arc<Condition>>,
    /// Each entity that a scope names, once.
    entities: FxHashSet<Arc<EntityUID>>,
    problems: Problems,
}

impl<'a> Builder<'a> {
    pub(super) fn add_file(&mut self, file: u32, source: &'a Source, statements: Vec<Range<usize>>) {
        let name = source.name.rsplit(['/', '\\']).next().unwrap_or_default();
        let (mut line, mut counted) = (1, 0);
        self.rules.reserve(statements.len());
        for bytes in statements {
            if self.problems.full() {
                break;
            }
            line += source.text[counted..bytes.start].matches('\n').count();
            counted = bytes.start;
            let added = self.add(file, source, bytes, format_smolstr!("{name}:{line}"));
            self.problems.0.extend(added.err());
        }
    }

    pub(super) fn finish(self) -> Result<Vec<Rule>, Problems> {
        self.problems.or(self.rules)
    }

    fn add(&mut self, file: u32, source: &'a Source, bytes: Range<usize>, place: SmolStr) -> Result<(), Problem> {
        let base = bytes.start;
        let read = self.head.read(&source.text[bytes.clone()]).and_then(|tail| Some((tail, self.shape()?)));
        let (tail, shape) = read.ok_or_else(|| source.problem(base, "this policy's scope cannot be read"))?;
        let annotation = |name: &str| {
            shape.annotations().find(|(key, _)| key.as_ref() == name).map(|(_, it)| self.head.string(&it.val))
        };
        let (id, hold, reason) = (annotation("id"), annotation("hold").is_some(), annotation("reason"));
        let effect = shape.effect();
        if hold && effect == Effect::Permit {
            let hint = "write a forbid marked @hold, unless context.auth.approved";
            return Err(source.problem(base, "@hold on a permit would allow without asking").hint(hint));
        }
        if id.iter().chain(&reason).any(|text| text.len() > NAME_BYTES) {
            return Err(source.problem(base, format_args!("@id and @reason may hold {NAME_BYTES} bytes each")));
        }
        let id = match id {
            Some(id) if self.ids.contains(&id) => {
                return Err(source.problem(base, format_args!("two policies have the id {id:?}")).hint("rename one"));
            }
            Some(id) => id,
            None if self.ids.contains(&place) => format_smolstr!("{place}#{}", self.rules.len()),
            None => place.clone(),
        };
        self.ids.insert(id.clone());
        let condition =
            (tail != ";").then(|| self.conditions.entry(tail).or_insert_with(|| Condition::new(tail).into()).clone());
        let principal = self.party(shape.principal_constraint().as_inner());
        let resource = self.party(shape.resource_constraint().as_inner());
        let action = match shape.action_constraint() {
            ActionConstraint::Any => ActionConstraint::Any,
            ActionConstraint::Eq(uid) => ActionConstraint::Eq(self.entity(uid)),
            ActionConstraint::In(uids) => ActionConstraint::In(uids.iter().map(|uid| self.entity(uid)).collect()),
        };
        self.rules.push(Rule { id, place, effect, hold, reason, principal, action, resource, condition, file, bytes });
        Ok(())
    }

    fn shape(&mut self) -> Option<Rc<StaticPolicy>> {
        if let Some(known) = self.shapes.get(&self.head.shape) {
            return Some(known.clone());
        }
        if self.shapes.len() == SHAPES {
            self.shapes.clear();
        }
        let parsed = Rc::new(parse_policy_with_depth_limit(None, &self.head.shape, Some(EXPRESSION_DEPTH)).ok()?);
        self.shapes.insert(self.head.shape.clone(), parsed.clone());
        Some(parsed)
    }

    fn party(&mut self, constraint: &PrincipalOrResourceConstraint) -> PrincipalOrResourceConstraint {
        use EntityReference::EUID;
        use PrincipalOrResourceConstraint::{Eq, In, IsIn};
        match constraint {
            Eq(EUID(uid)) => Eq(EUID(self.entity(uid))),
            In(EUID(uid)) => In(EUID(self.entity(uid))),
            IsIn(kind, EUID(uid)) => IsIn(kind.clone(), EUID(self.entity(uid))),
            other => other.clone(),
        }
    }

    /// The entity that one of the shape's stands for.
    fn entity(&mut self, placed: &EntityUID) -> Arc<EntityUID> {
        let id = Eid::new(self.head.string(placed.eid().as_ref()));
        let uid = EntityUID::from_components(placed.entity_type().clone(), id, None);
        if let Some(shared) = self.entities.get(&uid) {
            return shared.clone();
        }
        let shared = Arc::new(uid);
        self.entities.insert(shared.clone());
        shared
    }
}
