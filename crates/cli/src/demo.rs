//! `hearthgate demo`: the real gateway, over a simulated home.

use std::io::Write;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use hearthgate_contracts::certificates::Scope;
use hearthgate_devices::Dispatcher;
use hearthgate_gateway::{Authority, Clock, Credential, Gateway, Home, records};
use hearthgate_http::Server;
use hearthgate_sim::{Simulation, household};
use jiff::tz::TimeZone;
use jiff::{ToSpan, civil};
use tracing::Level;

use crate::output::Out;
use crate::serve;

const BY: &str = "simulation";
const REQUEST: &str = r#"{"subject":{"type":"User","id":"child"},"action":{"name":"unlock"},"resource":{"type":"Device","id":"front-door"}}"#;

#[derive(clap::Args)]
pub(crate) struct Demo {
    /// The API's address [default: a free port on loopback]
    #[arg(long, value_name = "ADDR", value_parser = serve::address)]
    listen: Option<SocketAddr>,
    /// The same seed gives the same requests
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Stop after this many requests [default: at Ctrl-C]
    #[arg(long, value_name = "COUNT")]
    requests: Option<usize>,
}

impl Demo {
    pub(crate) fn run(self, out: &mut Out) -> anyhow::Result<()> {
        serve::log_to_stderr(Level::WARN);
        let folder = tempfile::Builder::new().prefix("hearthgate-demo-").tempdir()?;
        let zone = TimeZone::system().iana_name().unwrap_or("UTC").to_owned();
        let yesterday = Clock::system().now().in_tz(&zone)?.yesterday()?;
        let start = yesterday.with().time(civil::time(12, 0, 0, 0)).build()?;
        let mut home = Home::init(folder.path(), &zone, true, BY, Clock::simulated(start.timestamp()))?;
        for change in household(start.timestamp()) {
            home.commit(BY, change)?;
        }
        let expires = start.checked_add(100.years())?.timestamp();
        let (token, _) =
            home.create_token(BY, "demo", [Scope::Decide, Scope::Audit, Scope::Metrics].into(), None, expires)?;
        let gateway = Arc::new(Gateway::start(&home)?);

        serve::runtime()?.block_on(async {
            let stop = serve::stop_signal()?;
            let server = Server::bind(
                &home,
                Arc::new(Dispatcher::new(gateway.clone(), None, None)),
                self.listen.unwrap_or(([127, 0, 0, 1], 0).into()),
            )
            .await?;
            let hints = hints(&home, server.url(), &token);
            writeln!(
                out,
                "hearthgate is guarding a simulated home. The people and the time are made up; the decisions are real."
            )?;
            let simulation = Simulation::new(self.seed, start).take(self.requests.unwrap_or(usize::MAX));
            let credential = Credential::token(token.as_bytes());
            let play = async {
                for (number, step) in simulation.enumerate() {
                    if number % 30 == 0 {
                        writeln!(out, "{hints}")?;
                    }
                    home.clock().set(step.time.timestamp());
                    for signal in step.signals {
                        home.commit(BY, signal)?;
                    }
                    for verdict in gateway.decide(&credential, &[&step.request], None).await? {
                        let summary = records::decision(&step.request, &verdict.rules, verdict.reason.as_deref());
                        let time = step.time.strftime("%a %H:%M");
                        writeln!(out, "{time}  record {:<4} {:<5}  {summary}", verdict.index().0, verdict.outcome)?;
                    }
                    out.flush()?;
                    tokio::time::sleep(Duration::from_millis(if number < 10 { 100 } else { 1500 })).await;
                }
                anyhow::Ok(())
            };
            let mut played = Ok(());
            let end = async {
                tokio::select! {
                    result = play => played = result,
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

fn hints(home: &Home, url: &str, token: &str) -> String {
    let quoted = |path: &std::path::Path| format!("'{}'", path.display().to_string().replace('\'', r"'\''"));
    let trust = if url.starts_with("https") {
        format!(" --cacert {}", quoted(&Authority::certificate_path(home.dir())))
    } else {
        String::new()
    };
    let url = url.replace("//0.0.0.0:", "//localhost:").replace("//[::]:", "//localhost:");
    let program = std::env::current_exe().map_or("hearthgate".into(), |path| quoted(&path));
    format!(
        "\nAsk it yourself, from another terminal:\n\n\
         curl -s{trust} {url}/access/v1/evaluation -H 'Authorization: Bearer {token}' -H 'Content-Type: application/json' -d '{REQUEST}'\n\n\
         Then ask why, or try `log search` and `log receipt`. Ctrl-C ends the demo.\n\n\
         {program} --dir {} explain child unlock front-door\n",
        quoted(home.dir()),
    )
}
