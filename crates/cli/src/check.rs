//! `hearthgate check`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{anyhow, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use hearthgate_gateway::Clock;
use hearthgate_policy::{Engine, Entity, Rules};
use hearthgate_types::limits::BODY_BYTES;
use hearthgate_types::{Answer, BadRequest, Batch, Direction, Facts, Problem, Request, Source, When};
use jiff::tz::TimeZone;

use crate::output::{self, Out};
use crate::policy::read_rules;

#[derive(clap::Args)]
pub(crate) struct Check {
    /// A Cedar policy file; may be given several times
    #[arg(long, value_name = "FILE", required = true)]
    policies: Vec<PathBuf>,
    /// Entities, in Cedar's JSON format
    #[arg(long, value_name = "FILE")]
    entities: Option<PathBuf>,
    /// A Cedar schema, in either syntax
    #[arg(long, value_name = "FILE")]
    schema: Option<PathBuf>,
    /// The time for `context.home`, in this machine's zone
    #[arg(long, value_name = "TIME", default_value = "now")]
    at: String,
    /// One AuthZEN request on each line, or - for standard input
    #[arg(value_name = "REQUESTS.jsonl")]
    requests: PathBuf,
}

impl Check {
    pub(crate) fn run(self, out: &mut Out) -> anyhow::Result<()> {
        let rules = Arc::new(Rules::check(&read_rules(&self.policies, self.schema.as_deref())?)?);
        let entities = match &self.entities {
            Some(path) => Entity::read_all(&Source::read(path)?, rules.schema())?,
            None => Vec::new(),
        };
        let engine = Engine::new(rules, &entities)?;
        let now = Clock::system().now().to_zoned_datetime(TimeZone::system());
        let at = When::parse(&self.at, &now, Direction::Future).map_err(|cause| anyhow!("--at: {cause}"))?;
        let facts = Facts::without_home(&at.start.to_zoned_datetime(TimeZone::system()));

        let name = self.requests.display();
        let unreadable = |error| Problem::new(&name, error);
        let input: Box<dyn Read> = match self.requests.to_str() {
            Some("-") => Box::new(io::stdin()),
            _ => Box::new(File::open(&self.requests).map_err(unreadable)?),
        };
        let mut input =
            BufReader::with_capacity(64 * 1024, DecodeReaderBytesBuilder::new().strip_bom(true).build(input));
        let (mut line, mut malformed) = (Vec::new(), 0);
        for number in 1.. {
            // A program on the other end of a pipe may wait for each answer.
            if input.buffer().is_empty() {
                out.flush()?;
            }
            line.clear();
            if input.by_ref().take(BODY_BYTES as u64 + 1).read_until(b'\n', &mut line).map_err(unreadable)? == 0 {
                break;
            }
            ensure!(line.len() <= BODY_BYTES, "{name}:{number}: the line is longer than {} MiB", BODY_BYTES >> 20);
            if line.trim_ascii().is_empty() {
                continue;
            }
            let response = respond(&engine, &facts, &line).unwrap_or_else(|bad| {
                malformed += 1;
                if malformed <= 20 {
                    output::note(format_args!("{name}:{number}: {bad}"));
                }
                serde_json::to_vec(&Answer::malformed(&bad))
            });
            out.write_all(&response?)?;
            out.write_all(b"\n")?;
        }
        ensure!(
            malformed == 0,
            "lines that are not requests, and were denied: {malformed}\n  hint: put each whole request on one line, as `jq -c` does"
        );
        Ok(())
    }
}

fn respond(engine: &Engine, facts: &Facts, line: &[u8]) -> Result<serde_json::Result<Vec<u8>>, BadRequest> {
    let mut body = BadRequest::body(line)?;
    Ok(match Batch::take(&mut body)? {
        None => serde_json::to_vec(&Answer::new(&engine.decide(&Request::from_object(body)?, facts), None)),
        Some(batch) => {
            let verdicts: Vec<_> = batch.items.iter().flatten().map(|request| engine.decide(request, facts)).collect();
            serde_json::to_vec(&batch.response(verdicts.iter().map(|verdict| Answer::new(verdict, None))))
        }
    })
}
