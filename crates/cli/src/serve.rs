//! `hearthgate serve`.

use std::io::{self, Write};
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use hearthgate_devices::{Dispatcher, Guard};
use hearthgate_gateway::settings::MqttSettings;
use hearthgate_gateway::{Accounts, Gateway, Hold, Home};
use hearthgate_http::Server;
use hearthgate_program::{log_to_stderr, stop_signal};
use tokio::runtime::Runtime;
use tokio::sync::broadcast::{self, error::RecvError};
use tokio::sync::watch;
use tokio::time::{interval, sleep};
use tracing::Level;

use crate::control::{self, Control};
use crate::output::Out;
use crate::place::Place;

const TIDY_TIME: Duration = Duration::from_secs(5);
const OBSERVING: &str = "OBSERVE MODE: the MQTT guard forwards everything, and only records what it would refuse";

#[derive(clap::Args)]
pub(crate) struct Serve {
    /// The API's address. Any but loopback is served over TLS [default: from hearthgate.toml]
    #[arg(long, value_name = "ADDR", value_parser = address)]
    listen: Option<SocketAddr>,
    /// Where the MQTT guard listens, for TCP, TLS and WebSocket alike. Repeat it for more ports
    #[arg(long, value_name = "ADDR", value_parser = address)]
    mqtt_listen: Vec<SocketAddr>,
    /// The broker. The gateway's login there is in HEARTHGATE_MQTT_USERNAME and HEARTHGATE_MQTT_PASSWORD
    #[arg(long, value_name = "ADDR", value_parser = MqttSettings::check_upstream)]
    mqtt_upstream: Option<String>,
    /// Let the MQTT guard forward everything, and only record what it would refuse
    #[arg(long)]
    observe: bool,
    /// The least severe messages to write to standard error
    #[arg(long, env = "HEARTHGATE_LOG", default_value = "info")]
    log_level: Level,
}

impl Serve {
    pub(crate) fn run(self, place: &Place, out: &mut Out) -> anyhow::Result<()> {
        let home = place.open()?;
        let mqtt = self.mqtt(&home)?;
        let lease = home.lease()?;
        log_to_stderr(self.log_level, Some(self.log_level));
        // The usual soft limit of 1,024 is below the connections that the API or the guard takes.
        if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
            tracing::warn!(%error, "cannot raise the limit on open files");
        }
        let gateway = Arc::new(Gateway::start(&home)?);
        runtime()?.block_on(async {
            let stop = stop_signal()?;
            let dispatcher = control::link(&home, gateway.clone(), mqtt.upstream.as_deref()).await?;
            let dispatcher = Arc::new(dispatcher.beside_guard(mqtt.clone()));
            let control = Control::bind(&home, &lease)?;
            let guard = match dispatcher.broker() {
                Some(broker) if !mqtt.listen.is_empty() => Some(Guard::bind(&home, broker, mqtt.clone()).await?),
                _ => None,
            };
            let server =
                Server::bind(&home, dispatcher.clone(), self.listen.unwrap_or(home.settings().http.listen), None)
                    .await?;
            tracing::info!(url = server.url(), log = %home.public_key(), "serving");
            writeln!(out, "listening on {}", server.url())?;
            for address in guard.iter().flat_map(Guard::addresses) {
                tracing::info!(%address, broker = mqtt.upstream, observe = mqtt.observe, "guarding MQTT");
                writeln!(out, "guarding MQTT on {address}")?;
            }
            if guard.is_some() && mqtt.observe {
                tracing::warn!("{OBSERVING}");
                writeln!(out, "{OBSERVING}")?;
            }
            let accounts = server.accounts().clone();
            // A secret, so it goes to standard output and not to the log.
            if let Some(secret) = accounts.first_link().await? {
                writeln!(
                    out,
                    "nobody has an account yet; create the owner within an hour at {}/join/{secret}",
                    server.browser_url()
                )?;
            }
            out.flush()?;

            let stopping = watch::Sender::new(false);
            let stopped = async || drop(stopping.subscribe().wait_for(|stopping| *stopping).await);
            let holds = guard.as_ref().map(Guard::holds);
            let guarding = async {
                if let Some(guard) = guard {
                    guard.run(stopped()).await;
                }
            };
            let upkeep = async {
                tokio::select! {
                    () = stop => {}
                    () = gateway.attend_consortium() => {}
                    () = dispatcher.follow_orders() => {}
                    () = keep_tidy(&dispatcher) => {}
                    () = announce(&dispatcher, holds) => {}
                    () = look_after(&accounts, &dispatcher) => {}
                    () = control.run(&dispatcher) => {}
                }
                stopping.send_replace(true);
            };
            tokio::join!(server.run(stopped()), guarding, upkeep);
            gateway.tidy().await?;
            tracing::info!("stopped");
            Ok(())
        })
    }

    /// The settings, with the options put over them.
    fn mqtt(&self, home: &Home) -> anyhow::Result<MqttSettings> {
        let mut mqtt = home.settings().mqtt.clone();
        if !self.mqtt_listen.is_empty() {
            mqtt.listen = self.mqtt_listen.clone();
        }
        mqtt.upstream = self.mqtt_upstream.clone().or(mqtt.upstream);
        mqtt.observe |= self.observe;
        if !mqtt.listen.is_empty() && mqtt.upstream.is_none() {
            bail!("the MQTT guard needs a broker: add --mqtt-upstream HOST:PORT, or upstream under [mqtt]");
        }
        if self.observe && mqtt.listen.is_empty() {
            bail!("--observe is for the MQTT guard: add --mqtt-listen ADDR");
        }
        Ok(mqtt)
    }
}

pub(crate) async fn keep_tidy(dispatcher: &Dispatcher) {
    loop {
        sleep(TIDY_TIME).await;
        // The recorder logs a failure of the disk.
        let _ = dispatcher.gateway().tidy().await;
        let _ = dispatcher.expire_holds().await;
    }
}

/// Passes unusual sign-ins on to Home Assistant, and keeps the forest trained. It never ends.
async fn look_after(accounts: &Accounts, dispatcher: &Dispatcher) {
    let (mut notices, mut minutes) = (accounts.notices(), interval(Duration::from_secs(60)));
    loop {
        tokio::select! {
            Ok(notice) = notices.recv() => dispatcher.announce_sign_in(&notice).await,
            // The store logs a failure of the disk.
            _ = minutes.tick() => drop(accounts.upkeep().await),
        }
    }
}

/// Announces the holds that the guard's clients cause. It never ends.
async fn announce(dispatcher: &Dispatcher, mut holds: Option<broadcast::Receiver<Hold>>) {
    while let Some(queue) = &mut holds {
        match queue.recv().await {
            Ok(hold) => dispatcher.announce(&hold).await,
            Err(RecvError::Lagged(holds)) => tracing::warn!(holds, "some holds were not announced"),
            Err(RecvError::Closed) => holds = None,
        }
    }
    std::future::pending().await
}

/// Reads `HOST:PORT`.
pub(crate) fn address(text: &str) -> Result<SocketAddr, String> {
    let found = text.to_socket_addrs().ok().and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
    found.ok_or_else(|| "write a host and a port, such as 127.0.0.1:8640".into())
}

pub(crate) fn runtime() -> io::Result<Runtime> {
    tokio::runtime::Builder::new_multi_thread().max_blocking_threads(16).enable_all().build()
}
