//! A set of policy files, parsed and checked.

mod builder;
mod validation;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use cedar_policy_core::ast::{
    ActionConstraint, Effect, EntityUID, Expr, ExprKind, Literal, PrincipalOrResourceConstraint,
};
use hearthgate_types::{EntityId, Problem, Problems, Source};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use self::builder::Builder;
use crate::index::Index;
use crate::statement::Condition;
use crate::{Schema, convert, syntax};

/// Policies of up to this many bytes are checked whole at each change, so that every warning is given again.
const CHECKED_WHOLE_BYTES: usize = 256 * 1024;

/// The text of a schema and its policies.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RuleFiles {
    /// The schema, if there is one.
    pub schema: Option<Source>,
    /// The policy files.
    pub policies: Vec<Source>,
}

/// Parsed policies, indexed by scope, with their schema.
#[derive(Default)]
pub struct Rules {
    pub(crate) schema: Option<Schema>,
    pub(crate) rules: Vec<Rule>,
    pub(crate) index: Index,
    files: RuleFiles,
    warnings: Vec<Problem>,
    /// By type, the ids that rules name. Only searches need them.
    named: OnceLock<BTreeMap<SmolStr, BTreeSet<SmolStr>>>,
}

pub(crate) struct Rule {
    pub(crate) id: SmolStr,
    /// `file:line`.
    pub(crate) place: SmolStr,
    pub(crate) effect: Effect,
    pub(crate) hold: bool,
    /// What the rule's author wants a refused person to read.
    pub(crate) reason: Option<SmolStr>,
    pub(crate) principal: PrincipalOrResourceConstraint,
    pub(crate) action: ActionConstraint,
    pub(crate) resource: PrincipalOrResourceConstraint,
    pub(crate) condition: Option<Arc<Condition>>,
    /// Where its text is.
    pub(crate) file: u32,
    pub(crate) bytes: Range<usize>,
}

impl RuleFiles {
    /// Whether both have the same schema, or none.
    pub fn has_schema_of(&self, other: &Self) -> bool {
        self.schema.as_ref().map(|schema| &schema.text) == other.schema.as_ref().map(|schema| &schema.text)
    }
}

impl Rules {
    /// Parses files that a user brings, and validates the policies against the schema.
    pub fn check(files: &RuleFiles) -> Result<Self, Problems> {
        Self::check_after(files, &RuleFiles::default())
    }

    /// As [`Rules::check`]. Of a large set, it skips each policy that `accepted` has under the same schema.
    pub fn check_after(files: &RuleFiles, accepted: &RuleFiles) -> Result<Self, Problems> {
        let large = files.policies.iter().map(|source| source.text.len()).sum::<usize>() > CHECKED_WHOLE_BYTES;
        let mut known = FxHashSet::default();
        for source in accepted.policies.iter().filter(|_| large && files.has_schema_of(accepted)) {
            known.extend(syntax::statements(source)?.into_iter().map(|range| &source.text[range]));
        }
        syntax::on_deep_stack(|| Self::build(files, &|text| !known.contains(text)))
    }

    /// Reads files that [`Rules::check`] has accepted before.
    pub fn load(files: &RuleFiles) -> Result<Self, Problems> {
        syntax::on_deep_stack(|| Self::build(files, &|_| false))
    }

    /// The files that they were read from.
    pub fn files(&self) -> &RuleFiles {
        &self.files
    }

    /// The schema, if there is one.
    pub fn schema(&self) -> Option<&Schema> {
        self.schema.as_ref()
    }

    /// How many policies there are.
    pub fn count(&self) -> usize {
        self.rules.len()
    }

    /// Whether any condition reads or tests an attribute with one of these names.
    pub fn reads_any(&self, names: &[&str]) -> bool {
        let conditions = self.rules.iter().filter_map(|rule| rule.condition.as_ref());
        let conditions = conditions.filter(|condition| names.iter().any(|name| condition.may_hold(name)));
        conditions.flat_map(|condition| condition.subexpressions()).any(|expr| match expr.expr_kind() {
            ExprKind::GetAttr { attr, .. } | ExprKind::HasAttr { attr, .. } => names.contains(&attr.as_str()),
            ExprKind::ExtHasAttr { attrs, .. } => attrs.iter().any(|attr| names.contains(&attr.as_str())),
            _ => false,
        })
    }

    /// The attributes that conditions read or test straight from a variable, such as `context.home.socPct`.
    pub fn paths(&self) -> BTreeSet<String> {
        let conditions = self.rules.iter().filter_map(|rule| rule.condition.as_ref());
        conditions.flat_map(|condition| condition.subexpressions()).filter_map(path).collect()
    }

    /// What validation found that is legal but is probably a mistake.
    pub fn warnings(&self) -> &[Problem] {
        &self.warnings
    }

    /// The places of the rules that name an entity.
    pub fn naming(&self, entity: &EntityId) -> Vec<SmolStr> {
        let Ok(uid) = convert::uid(entity) else { return Vec::new() };
        let in_condition = |it: &Arc<Condition>| it.may_hold(&entity.id) && it.names().contains(entity);
        let names = |rule: &&Rule| rule.scope().any(|it| **it == uid) || rule.condition.iter().any(in_condition);
        self.rules.iter().filter(names).map(|rule| rule.place.clone()).collect()
    }

    /// The ids of one type that rules name.
    pub(crate) fn named(&self, kind: &str) -> Option<&BTreeSet<SmolStr>> {
        let gather = || {
            let scoped: FxHashSet<_> = self.rules.iter().flat_map(Rule::scope).collect();
            let others = self.rules.iter().flat_map(|rule| &rule.condition).flat_map(|condition| condition.names());
            let mut named = BTreeMap::<_, BTreeSet<_>>::new();
            for EntityId { kind, id } in scoped.into_iter().map(|uid| convert::name(uid)).chain(others) {
                named.entry(kind).or_default().insert(id);
            }
            named
        };
        self.named.get_or_init(gather).get(kind)
    }

    /// `is_new` picks the policies that Cedar must parse whole and validate.
    fn build(files: &RuleFiles, is_new: &dyn Fn(&str) -> bool) -> Result<Self, Problems> {
        let schema = files.schema.as_ref().map(Schema::parse).transpose()?;
        let statements = files.policies.iter().map(syntax::statements).collect::<Result<Vec<_>, _>>()?;
        let mut new = Vec::new();
        for (source, statements) in files.policies.iter().zip(&statements) {
            new.extend(statements.iter().filter(|&it| is_new(&source.text[it.clone()])).map(|it| (source, it.clone())));
        }
        let warnings = validation::check(schema.as_ref(), &new)?;
        let mut builder = Builder::default();
        for ((file, source), statements) in (0..).zip(&files.policies).zip(statements) {
            builder.add_file(file, source, statements);
        }
        let rules = builder.finish()?;
        Ok(Self { index: Index::new(&rules), schema, rules, files: files.clone(), warnings, named: OnceLock::new() })
    }
}

fn path(mut expr: &Expr) -> Option<String> {
    let mut names = Vec::new();
    loop {
        expr = match expr.expr_kind() {
            ExprKind::GetAttr { expr, attr } | ExprKind::HasAttr { expr, attr } => {
                names.push(attr.as_str());
                expr
            }
            ExprKind::ExtHasAttr { expr, attrs } => {
                names.extend(attrs.iter().rev().map(SmolStr::as_str));
                expr
            }
            ExprKind::Var(variable) => {
                return Some(names.iter().rfold(variable.to_string(), |path, name| path + "." + name));
            }
            _ => return None,
        }
    }
}

impl Rule {
    /// How many of the scope's three parts name an entity.
    pub(crate) fn named_parts(&self) -> usize {
        let parties = [&self.principal, &self.resource].map(|party| party.get_euid().is_some());
        parties.into_iter().chain([self.action != ActionConstraint::Any]).filter(|&named| named).count()
    }

    /// The entities that the condition names.
    pub(crate) fn literals(&self) -> impl Iterator<Item = &EntityUID> {
        self.condition.iter().flat_map(|condition| condition.subexpressions()).filter_map(|expr| {
            match expr.expr_kind() {
                ExprKind::Lit(Literal::EntityUID(uid)) => Some(&**uid),
                _ => None,
            }
        })
    }

    /// The entities that the scope names.
    fn scope(&self) -> impl Iterator<Item = &Arc<EntityUID>> {
        let actions = match &self.action {
            ActionConstraint::Any => &[],
            ActionConstraint::Eq(uid) => std::slice::from_ref(uid),
            ActionConstraint::In(uids) => uids.as_slice(),
        };
        [&self.principal, &self.resource].into_iter().filter_map(|party| party.get_euid()).chain(actions)
    }
}
