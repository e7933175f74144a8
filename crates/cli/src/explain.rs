//! `hearthgate explain`.

use std::io::Write;

use anyhow::anyhow;
use hearthgate_gateway::Home;
use hearthgate_gateway::records;
use hearthgate_policy::{Case, Engine, Explanation};
use hearthgate_types::{Direction, EntityId, Facts, Json, RecordIndex, Request};
use jiff::Timestamp;

use crate::entity;
use crate::output::{self, Out};
use crate::place::{Place, when};

#[derive(clap::Args)]
pub(crate) struct Explain {
    #[command(flatten)]
    question: Question,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// A record, or a request to suppose.
#[derive(clap::Args)]
pub(crate) struct Question {
    /// A record's index; or a user, or TYPE::ID
    #[arg(value_name = "RECORD | SUBJECT")]
    first: String,
    /// Such as unlock
    #[arg(requires = "resource")]
    action: Option<String>,
    /// A device, or TYPE::ID
    resource: Option<String>,
    /// Context, such as powerW=7400, or a fact to suppose, such as home.socPct=15
    #[arg(value_name = "KEY=VALUE", value_parser = entity::pair)]
    context: Vec<(String, Json)>,
    /// Suppose this time, instead of now
    #[arg(long, value_name = "TIME", requires = "action")]
    at: Option<String>,
}

pub(crate) enum Asked {
    Record(RecordIndex),
    Supposed(Box<Supposed>),
}

pub(crate) struct Supposed {
    engine: Engine,
    pub(crate) request: Request,
    pub(crate) facts: Facts,
    pub(crate) time: Timestamp,
}

impl Question {
    pub(crate) fn read(self, home: &Home) -> anyhow::Result<Asked> {
        let Some((action, resource)) = self.action.zip(self.resource) else {
            let index = self.first.parse().map_err(|_| anyhow!("give a record's index, or SUBJECT ACTION RESOURCE"))?;
            return Ok(Asked::Record(RecordIndex(index)));
        };
        let time = when(home, "--at", self.at.as_deref().unwrap_or("now"), Direction::Future)?.start;
        let (engine, mut facts) = home.engine(time)?;
        let context = Case::context(self.context, &mut facts).map_err(anyhow::Error::msg)?;
        let subject = EntityId::from_typed(&self.first, EntityId::USER);
        let request = Request::new(subject, &action, EntityId::from_typed(&resource, EntityId::DEVICE), context);
        Ok(Asked::Supposed(Box::new(Supposed { engine, request, facts, time })))
    }
}

impl Explain {
    pub(crate) fn run(self, place: &Place, out: &mut Out) -> anyhow::Result<()> {
        let home = place.open()?;
        let explanation = match self.question.read(&home)? {
            Asked::Supposed(supposed) => {
                let Supposed { engine, request, mut facts, time } = *supposed;
                // A gateway decides without a model that it cannot read.
                let scoring = home.score(&request, &facts, time).unwrap_or_default();
                for (key, value) in scoring.iter().flat_map(|it| it.scored.facts()) {
                    facts.risk.entry(key).or_insert(value);
                }
                engine.explain(&request, &facts)
            }
            Asked::Record(index) => {
                let (decision, engine) = home.decision(index)?;
                let explanation = if decision.barred || (decision.shared.is_some() && !decision.decision) {
                    // No rule of the home's refused it.
                    let (outcome, reason) = (decision.outcome, decision.reason.clone());
                    Explanation { outcome, reason, decided_by: Vec::new(), nearest_permit: None }
                } else {
                    engine.explain(&decision.request, &decision.facts)
                };
                if !self.json {
                    let request = records::decision(&decision.request, &[], None);
                    writeln!(
                        out,
                        "record {index}: {request}, under the rules and registry of record {}",
                        decision.state
                    )?;
                    for odd in decision.model.iter().flat_map(|scored| &scored.odd) {
                        writeln!(out, "unusual: {}", output::plain(odd))?;
                    }
                }
                if explanation.outcome != decision.outcome {
                    output::note(format_args!(
                        "warning: the record says {}; part of the registry was erased since",
                        decision.outcome
                    ));
                }
                explanation
            }
        };
        if self.json {
            return output::json(out, &explanation);
        }
        Ok(explanation.to_string().lines().try_for_each(|line| writeln!(out, "{}", output::plain(line)))?)
    }
}
