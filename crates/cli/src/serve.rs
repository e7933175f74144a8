//! `hearthgate serve`.

use std::io::{self, IsTerminal, Write};
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;

use hearthgate_gateway::Gateway;
use hearthgate_http::Server;
use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};
use tracing::Level;

use crate::output::Out;
use crate::place::Place;

#[derive(clap::Args)]
pub(crate) struct Serve {
    /// The API's address. Any but loopback is served over TLS [default: from hearthgate.toml]
    #[arg(long, value_name = "ADDR", value_parser = address)]
    listen: Option<SocketAddr>,
    /// The least severe messages to write to standard error
    #[arg(long, env = "HEARTHGATE_LOG", default_value = "info")]
    log_level: Level,
}

impl Serve {
    pub(crate) fn run(self, place: &Place, out: &mut Out) -> anyhow::Result<()> {
        let home = place.open()?;
        let _lease = home.lease()?;
        log_to_stderr(self.log_level);
        let gateway = Arc::new(Gateway::start(&home)?);
        runtime()?.block_on(async {
            let stop = stop_signal()?;
            let server =
                Server::bind(&home, gateway.clone(), self.listen.unwrap_or(home.settings().http.listen)).await?;
            tracing::info!(url = server.url(), log = home.public_key().origin(), "serving");
            writeln!(out, "listening on {}", server.url())?;
            out.flush()?;
            server.run(stop).await;
            tracing::info!("stopped");
            Ok(())
        })
    }
}

/// Reads `HOST:PORT`.
pub(crate) fn address(text: &str) -> Result<SocketAddr, String> {
    let found = text.to_socket_addrs().ok().and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
    found.ok_or_else(|| "write a host and a port, such as 127.0.0.1:8640".into())
}

pub(crate) fn runtime() -> io::Result<Runtime> {
    tokio::runtime::Builder::new_multi_thread().max_blocking_threads(8).enable_all().build()
}

/// Ends on Ctrl-C or SIGTERM.
pub(crate) fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

/// Lines of text on a terminal, and JSON anywhere else.
pub(crate) fn log_to_stderr(level: Level) {
    let builder = tracing_subscriber::fmt().with_max_level(level).with_writer(io::stderr).log_internal_errors(false);
    if io::stderr().is_terminal() {
        builder.with_target(false).init()
    } else {
        builder.json().flatten_event(true).init()
    }
}
