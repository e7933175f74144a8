//! `hearthgate demo`: the real gateway, over a simulated home.

mod community;
mod stage;
mod technician;

use std::io::Write;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use hearthgate_contracts::certificates::Scope;
use hearthgate_devices::{Dispatcher, Ending};
use hearthgate_gateway::{Authority, Clock, Gateway, Home, records};
use hearthgate_http::Server;
use hearthgate_sim::{AGGREGATOR, CHILD, GUEST, OWNER, Simulation, Step};
use hearthgate_types::EntityId;
use jiff::ToSpan;
use jiff::tz::TimeZone;
use tracing::Level;

use self::stage::{BY, Stage};
use crate::output::Out;
use crate::serve;

const REQUEST: &str =
    r#"{"subject":{"type":"User","id":"Mia"},"action":{"name":"open"},"resource":{"type":"Device","id":"Blinds"}}"#;
const HISTORY_DAYS: i32 = 21;
/// The sensors report this often,
const TICK: Duration = Duration::from_secs(2);
/// and after this many reports someone gives a command.
const TICKS: usize = 8;

#[derive(clap::Args)]
pub(crate) struct Demo {
    /// The address of the console and the API [default: a free port on loopback]
    #[arg(long, value_name = "ADDR", value_parser = serve::address)]
    listen: Option<SocketAddr>,
    /// The same seed gives the same history
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Stop after this many live requests [default: at Ctrl-C]
    #[arg(long, value_name = "COUNT")]
    requests: Option<usize>,
}

impl Demo {
    pub(crate) fn run(self, out: &mut Out) -> anyhow::Result<()> {
        hearthgate_program::log_to_stderr(Level::ERROR, Some(Level::ERROR));
        let folder = tempfile::Builder::new().prefix("hearthgate-demo-").tempdir()?;
        let now = Clock::system().now().in_tz(TimeZone::system().iana_name().unwrap_or("UTC"))?;
        let start = now.checked_sub(HISTORY_DAYS.days())?.start_of_day()?;
        let (mut stage, mut home) = Stage::build(folder.path(), &start, &now)?;
        let (scopes, expires) = ([Scope::Decide, Scope::Audit, Scope::Metrics], now.checked_add(1.year())?.timestamp());
        let (token, _) = home.create_token(BY, "demo", scopes.into(), None, expires)?;
        let (_lease, gateway) = (home.lease()?, Arc::new(Gateway::start(&home)?));
        let dispatcher = Arc::new(Dispatcher::simulated(gateway, stage.simulator.clone()));
        let roles = [("Owner", OWNER), ("Child", CHILD), ("Guest", GUEST), ("Aggregator", AGGREGATOR)];
        let demo = hearthgate_console::Demo::new(roles.map(|(label, name)| (label, EntityId::user(name))).into());

        serve::runtime()?.block_on(async {
            let stop = hearthgate_program::stop_signal()?;
            let (address, path) = (self.listen.unwrap_or(([127, 0, 0, 1], 0).into()), demo.path());
            let server = Server::bind(&home, dispatcher.clone(), address, Some(demo)).await?;
            writeln!(
                out,
                "hearthgate is guarding a simulated home. Its people and devices are made up; the decisions are real."
            )?;
            out.flush()?;
            let mut simulation = Simulation::new(self.seed, start);
            stage.catch_up(&mut simulation, &now, &dispatcher, server.accounts()).await?;
            let hints = hints(&home, server.url(), &path, &token);
            let play = async {
                for tick in 0..self.requests.unwrap_or(usize::MAX).saturating_mul(TICKS) {
                    if tick.is_multiple_of(20 * TICKS) {
                        writeln!(out, "{hints}")?;
                    }
                    match simulation.step_at(home.local_now()).filter(|_| tick.is_multiple_of(TICKS)) {
                        Some(step) => writeln!(out, "{}", line(&step, stage.play(&step, &dispatcher).await))?,
                        None => stage.feel(&home.local_now(), &dispatcher),
                    }
                    out.flush()?;
                    // A run with an end is for a script, which does not watch.
                    tokio::time::sleep(if self.requests.is_some() { TICK / 100 } else { TICK }).await;
                }
                anyhow::Ok(())
            };
            let mut played = Ok(());
            let end = async {
                tokio::select! {
                    result = play => played = result,
                    () = serve::keep_tidy(&dispatcher) => {}
                    () = stop => {}
                }
            };
            server.run(end).await;
            played
        })?;
        let audit = home.verify(home.public_key(), None)?;
        Ok(writeln!(
            out,
            "\nAll {} entries of the log verify. The temporary home is removed.",
            audit.checkpoint.size()
        )?)
    }
}

fn line(step: &Step, ending: anyhow::Result<Ending>) -> String {
    // The visitor may have revoked the token that it was given with.
    let ending = ending.unwrap_or_else(|error| Ending::Refused { record: None, reason: error.to_string() });
    let (record, outcome, reason) = match ending {
        Ending::Done { record, .. } | Ending::Rejected { record } => (Some(record), "allow", None),
        Ending::Failed { record, reason } => (Some(record), "allow", Some(reason)),
        Ending::Held { record, reason, .. } => (Some(record), "hold", Some(reason)),
        Ending::Refused { record, reason } => (record, "deny", Some(reason)),
    };
    let summary = records::decision(&step.intent.request(step.subject.clone()), &[], reason.as_deref());
    let record = record.map_or("none".into(), |record| record.to_string());
    format!("{}  record {record:<4} {outcome:<5}  {summary}", step.time.strftime("%H:%M:%S"))
}

fn hints(home: &Home, url: &str, path: &str, token: &str) -> String {
    let quoted = |path: &std::path::Path| format!("'{}'", path.display().to_string().replace('\'', r"'\''"));
    let trust = if url.starts_with("https") {
        format!(" --cacert {}", quoted(&Authority::certificate_path(home.dir())))
    } else {
        String::new()
    };
    let url = url.replace("//0.0.0.0:", "//localhost:").replace("//[::]:", "//localhost:");
    let program = std::env::current_exe().map_or("hearthgate".into(), |path| quoted(&path));
    format!(
        "\nOpen the console:\n\n{url}{path}\n\nOr ask it yourself, from another terminal:\n\n\
         curl -s{trust} {url}/access/v1/evaluation -H 'Authorization: Bearer {token}' -H 'Content-Type: application/json' -d '{REQUEST}'\n\n\
         Then ask why, or try `log search` and `log receipt`. Ctrl-C ends the demo.\n\n\
         {program} --dir {} explain Mia open Blinds\n",
        quoted(home.dir()),
    )
}
