//! A set of policy files, parsed and checked.

use std::collections::BTreeSet;
use std::sync::Arc;

use cedar_policy_core::ast::{
    ActionConstraint, Effect, EntityReference, EntityUID, Expr, ExprKind, Literal, PolicyID, PolicySet,
    PrincipalOrResourceConstraint, StaticPolicy,
};
use cedar_policy_core::parser::parse_policy_with_depth_limit;
use cedar_policy_core::validator::ValidationMode;
use hearthgate_types::limits::{EXPRESSION_DEPTH, NAME_BYTES, POLICY_BYTES};
use hearthgate_types::{EntityId, Problem, Problems, Source};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use smol_str::{SmolStr, format_smolstr};

use crate::index::Index;
use crate::{Schema, convert, syntax};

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
    warnings: Vec<Problem>,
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
    pub(crate) condition: Option<Arc<Expr>>,
}

impl Rules {
    /// Parses files that a user brings, and validates the policies against the schema.
    pub fn check(files: &RuleFiles) -> Result<Self, Problems> {
        syntax::on_deep_stack(|| Self::build(files, true))
    }

    /// Parses files that [`Rules::check`] has accepted before.
    pub fn load(files: &RuleFiles) -> Result<Self, Problems> {
        syntax::on_deep_stack(|| Self::build(files, false))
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

    fn build(files: &RuleFiles, validate: bool) -> Result<Self, Problems> {
        let schema = files.schema.as_ref().map(Schema::parse).transpose()?;
        let mut builder = Builder { validating: schema.as_ref().filter(|_| validate), ..Builder::default() };
        for source in &files.policies {
            builder.add_file(source)?;
        }
        let Builder { rules, problems, warnings, .. } = builder;
        problems.or(Self { index: Index::new(&rules), schema, rules, warnings: warnings.0 })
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

#[derive(Default)]
struct Builder<'a> {
    validating: Option<&'a Schema>,
    rules: Vec<Rule>,
    ids: FxHashSet<SmolStr>,
    /// Generated policies repeat a few conditions thousands of times. Each is kept once.
    conditions: FxHashSet<Arc<Expr>>,
    /// Each entity that a scope names, once, and without the text that it was parsed from.
    entities: FxHashSet<Arc<EntityUID>>,
    problems: Problems,
    warnings: Problems,
}

impl Builder<'_> {
    fn add_file(&mut self, source: &Source) -> Result<(), Problem> {
        let file = source.name.rsplit(['/', '\\']).next().unwrap_or_default();
        let (mut line, mut counted) = (1, 0);
        for range in syntax::statements(source)? {
            if self.problems.full() {
                break;
            }
            line += source.text[counted..range.start].matches('\n').count();
            counted = range.start;
            let place = format_smolstr!("{file}:{line}");
            if let Err(problem) = self.add(source, range.start, &source.text[range], place) {
                self.problems.0.push(problem);
            }
        }
        Ok(())
    }

    fn add(&mut self, source: &Source, base: usize, text: &str, place: SmolStr) -> Result<(), Problem> {
        if text.len() > POLICY_BYTES {
            let message = format!("this policy is longer than {POLICY_BYTES} bytes");
            return Err(source.problem(base, message).hint("put long lists of entities in a group"));
        }
        let policy = parse_policy_with_depth_limit(Some(PolicyID::from_string(&place)), text, Some(EXPRESSION_DEPTH))
            .map_err(|errors| syntax::problem(source, base, &errors))?;
        let annotation = |name: &str| {
            policy.annotations().find(|(key, _)| key.as_ref() == name).map(|(_, annotation)| annotation.val.clone())
        };
        let (id, hold, reason) = (annotation("id"), annotation("hold").is_some(), annotation("reason"));
        if hold && policy.effect() == Effect::Permit {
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
        let condition = policy.non_scope_constraints().map(|condition| self.share(condition));
        let principal = self.party(policy.principal_constraint().as_inner());
        let resource = self.party(policy.resource_constraint().as_inner());
        let action = match policy.action_constraint() {
            ActionConstraint::Any => ActionConstraint::Any,
            ActionConstraint::Eq(uid) => ActionConstraint::Eq(self.entity(uid)),
            ActionConstraint::In(uids) => ActionConstraint::In(uids.iter().map(|uid| self.entity(uid)).collect()),
        };
        self.rules.push(Rule {
            id,
            place,
            effect: policy.effect(),
            hold,
            reason,
            principal,
            action,
            resource,
            condition,
        });
        self.validate(source, base, policy)
    }

    fn party(&mut self, constraint: &PrincipalOrResourceConstraint) -> PrincipalOrResourceConstraint {
        use PrincipalOrResourceConstraint::{Eq, In};
        match constraint {
            Eq(EntityReference::EUID(uid)) => Eq(EntityReference::EUID(self.entity(uid))),
            In(EntityReference::EUID(uid)) => In(EntityReference::EUID(self.entity(uid))),
            other => other.clone(),
        }
    }

    fn entity(&mut self, uid: &Arc<EntityUID>) -> Arc<EntityUID> {
        if let Some(shared) = self.entities.get(uid) {
            return shared.clone();
        }
        let named = EntityId::new(uid.entity_type().to_string(), uid.eid().clone().into_smolstr());
        let bare = convert::uid(&named).map_or_else(|_| uid.clone(), Arc::new);
        self.entities.insert(bare.clone());
        bare
    }

    fn share(&mut self, condition: &Expr) -> Arc<Expr> {
        let shared = self.conditions.get(condition).cloned().unwrap_or_else(|| Arc::new(condition.clone()));
        self.conditions.insert(shared.clone());
        shared
    }

    fn validate(&mut self, source: &Source, base: usize, policy: StaticPolicy) -> Result<(), Problem> {
        let Some(schema) = self.validating else { return Ok(()) };
        let prefix = format!("for policy `{}`, ", policy.id());
        let placed = |diagnostic: &dyn miette::Diagnostic| {
            let problem = syntax::problem(source, base, diagnostic);
            Problem { message: problem.message.replace(&prefix, ""), ..problem }
        };
        let mut set = PolicySet::new();
        set.add_static(policy).map_err(|error| source.problem(base, error))?;
        let result = schema.validator.validate(&set, ValidationMode::Strict);
        // Cedar gives them in no fixed order. One with a hint is the most use.
        let rank = |problem: &Problem| (problem.hint.is_none(), problem.to_string());
        if let Some(problem) = result.validation_errors().map(|error| placed(error)).min_by_key(rank) {
            return Err(if problem.hint.is_some() { problem } else { problem.hint("compare it with the schema") });
        }
        if !self.warnings.full() {
            self.warnings.0.extend(result.validation_warnings().map(|warning| placed(warning)).min_by_key(rank));
        }
        Ok(())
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

    /// Every entity that the rule names, in its scope or its condition.
    pub(crate) fn mentions(&self) -> impl Iterator<Item = &EntityUID> {
        let actions = match &self.action {
            ActionConstraint::Any => &[],
            ActionConstraint::Eq(uid) => std::slice::from_ref(uid),
            ActionConstraint::In(uids) => uids.as_slice(),
        };
        let parties = [&self.principal, &self.resource].into_iter().filter_map(|constraint| {
            use PrincipalOrResourceConstraint::{Eq, In, IsIn};
            match constraint {
                Eq(EntityReference::EUID(uid)) | In(EntityReference::EUID(uid)) => Some(uid),
                IsIn(_, EntityReference::EUID(uid)) => Some(uid),
                _ => None,
            }
        });
        parties.chain(actions).map(|uid| &**uid).chain(self.literals())
    }
}
