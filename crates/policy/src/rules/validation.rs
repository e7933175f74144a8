//! Has Cedar parse and validate policies. That takes a tenth of a millisecond each, so many are shared among the cores.

use std::ops::Range;
use std::panic::resume_unwind;
use std::thread;

use cedar_policy_core::ast::{PolicySet, StaticPolicy};
use cedar_policy_core::parser::parse_policy_with_depth_limit;
use cedar_policy_core::validator::ValidationMode;
use hearthgate_types::limits::{EXPRESSION_DEPTH, POLICY_BYTES};
use hearthgate_types::{Problem, Problems, Source};

use crate::{Schema, syntax};

/// Fewer policies than this are not worth a thread.
const LEAST_SHARE: usize = 256;

/// A policy's file, and its place in that.
pub(super) type Statement<'a> = (&'a Source, Range<usize>);

#[derive(Default)]
struct Findings {
    faults: Problems,
    warnings: Problems,
}

/// Gives the first warnings, or the first faults. They are the same on any number of cores.
pub(super) fn check(schema: Option<&Schema>, statements: &[Statement<'_>]) -> Result<Vec<Problem>, Problems> {
    let cores = if statements.len() > LEAST_SHARE { thread::available_parallelism().map_or(1, usize::from) } else { 1 };
    let mut shares = statements.chunks(statements.len().div_ceil(cores).max(LEAST_SHARE));
    let examine = |share| syntax::on_deep_stack(|| Findings::of(schema, share));
    let Findings { faults, warnings } = thread::scope(|scope| {
        let first = shares.next();
        let start = |share| thread::Builder::new().spawn_scoped(scope, move || examine(share)).map_err(|_| share);
        let others = Vec::from_iter(shares.map(start)).into_iter().map(|other| match other {
            Ok(thread) => thread.join().unwrap_or_else(|panic| resume_unwind(panic)),
            // A validator that can start no thread must come to the same result as the others.
            Err(share) => examine(share),
        });
        others.fold(first.map(examine).unwrap_or_default(), Findings::followed_by)
    });
    faults.or(warnings.0)
}

impl Findings {
    fn of(schema: Option<&Schema>, statements: &[Statement<'_>]) -> Self {
        let mut findings = Self::default();
        for (source, bytes) in statements {
            if findings.faults.full() {
                break;
            }
            let checked = parse(source, bytes.clone()).and_then(|policy| {
                schema.map_or(Ok(()), |schema| findings.validate(schema, source, bytes.start, policy))
            });
            findings.faults.0.extend(checked.err());
        }
        findings
    }

    fn followed_by(mut self, later: Self) -> Self {
        for (kept, more) in [(&mut self.faults, later.faults), (&mut self.warnings, later.warnings)] {
            for problem in more.0 {
                kept.0.extend((!kept.full()).then_some(problem));
            }
        }
        self
    }

    fn validate(&mut self, schema: &Schema, source: &Source, base: usize, policy: StaticPolicy) -> Result<(), Problem> {
        let prefixes = [",", ":"].map(|end| format!("for policy `{}`{end} ", policy.id()));
        let placed = |diagnostic: &dyn miette::Diagnostic| {
            let problem = syntax::problem(source, base, diagnostic);
            let message = prefixes.iter().fold(problem.message, |message, prefix| message.replace(prefix, ""));
            Problem { message, ..problem }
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

fn parse(source: &Source, bytes: Range<usize>) -> Result<StaticPolicy, Problem> {
    if bytes.len() > POLICY_BYTES {
        let message = format!("this policy is longer than {POLICY_BYTES} bytes");
        return Err(source.problem(bytes.start, message).hint("put long lists of entities in a group"));
    }
    parse_policy_with_depth_limit(None, &source.text[bytes.clone()], Some(EXPRESSION_DEPTH))
        .map_err(|errors| syntax::problem(source, bytes.start, &errors))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{RuleFiles, Rules};

    #[test]
    fn faults_of_a_large_set_are_the_first_twenty_in_order() {
        let policy = |line| if line % 40 == 0 { "permit ()" } else { "permit (principal, action, resource)" };
        let text: String = (1..=1000).map(|line| policy(line).to_owned() + ";\n").collect();
        let files = RuleFiles { schema: None, policies: vec![Source::new("p", text)] };
        let faults = Rules::check(&files).err().unwrap();
        let lines: Vec<usize> =
            faults.0.iter().map(|it| it.place.split(':').nth(1).unwrap().parse().unwrap()).collect();
        assert_eq!(lines, Vec::from_iter((1..=20).map(|nth| nth * 40)));
    }
}
