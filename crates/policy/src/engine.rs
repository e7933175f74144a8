//! Decides a request.

use std::borrow::Cow;
use std::sync::Arc;

use cedar_policy_core::ast::{Effect, Expr, Literal, SlotEnv, ValueKind};
use cedar_policy_core::evaluator::{EvaluationError, Evaluator};
use hearthgate_types::limits::ROUNDED_VALUES;
use hearthgate_types::{EntityId, Facts, Outcome, Problems, Request, Verdict};
use smol_str::{SmolStr, format_smolstr};

use crate::convert::Converter;
use crate::pass::Passes;
use crate::question::{ACTION_PROPERTIES, Question};
use crate::rules::Rule;
use crate::{Entity, Pass, Registry, Rules, syntax};

/// A record names at most this many of the rules that decided it.
const RULES_NAMED: usize = 8;

/// Rules, and the entities that they look up.
#[derive(Clone, Default)]
pub struct Engine {
    pub(crate) rules: Arc<Rules>,
    pub(crate) registry: Arc<Registry>,
    pub(crate) passes: Arc<Passes>,
}

impl Engine {
    /// Fails if an entity does not fit the rules' schema.
    pub fn new(rules: Arc<Rules>, entities: &[Entity]) -> Result<Self, Problems> {
        Ok(Self { registry: Arc::new(Registry::new(entities, rules.schema())?), rules, passes: Arc::default() })
    }

    /// As [`Engine::new`], for entities that the ledger has accepted.
    pub fn load(rules: Arc<Rules>, entities: impl Iterator<Item = Entity>) -> Result<Self, Problems> {
        Ok(Self { registry: Arc::new(Registry::load(entities, rules.schema())?), rules, passes: Arc::default() })
    }

    /// The same engine with these passes, in place of any others.
    #[must_use]
    pub fn with_passes(self, passes: Vec<Pass>) -> Self {
        Self { passes: Arc::new(Passes::new(passes)), ..self }
    }

    /// The rules.
    pub fn rules(&self) -> &Arc<Rules> {
        &self.rules
    }

    /// Decides. A request that does not fit the schema is denied, with the cause as its reason.
    pub fn decide(&self, request: &Request, facts: &Facts) -> Verdict {
        self.try_decide(request, facts).unwrap_or_else(Verdict::deny)
    }

    /// Decides, or says how the request fails to fit the schema.
    pub fn try_decide(&self, request: &Request, facts: &Facts) -> Result<Verdict, String> {
        self.strictest(request, facts).map(|(verdict, _)| verdict)
    }

    /// As [`Engine::try_decide`], for a subject that needs no permit.
    pub fn unless_forbidden(&self, request: &Request, facts: &Facts) -> Result<Verdict, String> {
        self.strictest_with(&Ok(SmolStr::default()), request, facts).map(|(verdict, _)| verdict)
    }

    /// The request without what no rule can see, so that it stays out of the log: reserved
    /// context keys, and with a schema, every context key and property that it does not declare.
    pub fn visible<'a>(&self, request: &'a Request) -> Cow<'a, Request> {
        let schema = self.rules.schema();
        let context = schema.and_then(|schema| schema.action(&request.action.name)?.context());
        let in_context = |key: &str| {
            let declared = schema.is_none() || context.is_some_and(|attributes| attributes.get_attr(key).is_some());
            declared && !Facts::RESERVED.contains(&key)
        };
        let of = |entity: &EntityId, key: &str| schema.is_none_or(|schema| schema.declares(&entity.kind, key));
        let mut visible = Cow::Borrowed(request);
        for key in request.context.keys().filter(|key| !in_context(key)) {
            visible.to_mut().context.remove(key);
        }
        if !request.action.properties.is_empty() && !in_context(ACTION_PROPERTIES) {
            visible.to_mut().action.properties.clear();
        }
        for key in request.subject.properties.keys().filter(|key| !of(&request.subject.entity, key)) {
            visible.to_mut().subject.properties.remove(key);
        }
        for key in request.resource.properties.keys().filter(|key| !of(&request.resource.entity, key)) {
            visible.to_mut().resource.properties.remove(key);
        }
        visible
    }

    /// A fraction where the schema wants a whole number is tried rounded down and up, and the
    /// strictest verdict counts. So 7400.5 W passes neither `<= 7400` nor `>= 7401`.
    pub(crate) fn strictest(&self, request: &Request, facts: &Facts) -> Result<(Verdict, Question<'_>), String> {
        self.strictest_with(&self.passes.admit(request, facts), request, facts)
    }

    fn strictest_with(
        &self,
        pass: &Result<SmolStr, Option<SmolStr>>,
        request: &Request,
        facts: &Facts,
    ) -> Result<(Verdict, Question<'_>), String> {
        let mut converter = Converter::default();
        let question = Question::new(self, request, facts, &mut converter)?;
        if converter.rounded > ROUNDED_VALUES {
            return Err(format!(
                "more than {ROUNDED_VALUES} values have fractions where the schema wants whole numbers"
            ));
        }
        let mut strictest = (combine(&question, pass), question);
        for round_up in 1..1 << converter.rounded {
            let question = Question::new(self, request, facts, &mut Converter { round_up, rounded: 0 })?;
            let verdict = combine(&question, pass);
            if verdict.outcome > strictest.0.outcome {
                strictest = (verdict, question);
            }
        }
        Ok(strictest)
    }
}

/// Cedar's combination of permits and forbids, except that a `forbid` that errors denies.
/// A pass that admits the request counts as a permit.
fn combine(question: &Question<'_>, pass: &Result<SmolStr, Option<SmolStr>>) -> Verdict {
    let evaluator = question.evaluator();
    let applies = |rule: &Rule| rule.condition.as_ref().map_or(Ok(true), |condition| holds(&evaluator, condition));
    let with = |effect| question.rules.iter().copied().filter(move |rule| rule.effect == effect);
    let refuse = |outcome, rule: &Rule, reason| Verdict { outcome, rules: vec![rule.id.clone()], reason: Some(reason) };

    let mut held = None;
    for rule in with(Effect::Forbid) {
        match applies(rule) {
            Ok(false) => {}
            Ok(true) if rule.hold => held = held.or(Some(rule)),
            Ok(true) => {
                let reason = rule.reason.clone().unwrap_or_else(|| format_smolstr!("rule {} forbids it", rule.id));
                return refuse(Outcome::Deny, rule, reason);
            }
            // The error can quote the registry, so `explain` shows it and the caller does not see it.
            Err(_) => return refuse(Outcome::Deny, rule, format_smolstr!("rule {} could not be evaluated", rule.id)),
        }
    }
    let permits = with(Effect::Permit).filter(|rule| applies(rule) == Ok(true));
    let rules: Vec<_> = permits.map(|rule| rule.id.clone()).chain(pass.clone().ok()).take(RULES_NAMED).collect();
    if rules.is_empty() {
        let advice = pass.clone().err().flatten().or_else(|| with(Effect::Permit).find_map(|rule| rule.reason.clone()));
        return Verdict::deny(advice.unwrap_or(SmolStr::new_static("no rule permits it")));
    }
    match held {
        None => Verdict { outcome: Outcome::Allow, rules, reason: None },
        Some(rule) => refuse(Outcome::Hold, rule, rule.reason.clone().unwrap_or("it needs approval".into())),
    }
}

/// Evaluates a condition.
pub(crate) fn holds(evaluator: &Evaluator<'_>, condition: &Expr) -> Result<bool, String> {
    let interpret = || evaluator.interpret(condition, &SlotEnv::new()).map_err(Box::new);
    let value = match interpret() {
        Err(error) if matches!(*error, EvaluationError::RecursionLimit(_)) => syntax::on_deep_stack(interpret),
        other => other,
    };
    let value = value.map_err(|error| error.to_string())?;
    match value.value_kind() {
        ValueKind::Lit(Literal::Bool(result)) => Ok(*result),
        _ => Err(format!("the condition gives {value}, not true or false")),
    }
}
