//! Runs a validator's folder on this machine: consensus, the server for gateways, federated rounds, and the metrics.

use std::fs::File;
use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use axum::Router;
use axum::routing::get;
use ed25519_dalek::SigningKey;
use hearthgate_chain::Genesis;
use hearthgate_consensus::{self as consensus, BoxFuture, Host};
use hearthgate_depot::Kubo;
use tokio::net::TcpListener;

use crate::folder::{self, Settings};
use crate::{Node, Options, keys, rounds, votes, weights};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Runs until a failure, Ctrl-C, SIGTERM or the end of `stop`. Stopping needs no care: it is no worse than a crash.
pub fn run(dir: &Path, stop: BoxFuture<'static, ()>) -> anyhow::Result<()> {
    let settings = Settings::read(dir)?;
    let key_file = dir.join(folder::VALIDATOR_KEY);
    let key = keys::read(&key_file)?;
    let genesis = folder::read_genesis(&dir.join(folder::GENESIS))
        .map_err(|problem| problem.hint("copy the consortium's genesis file there"))?;
    genesis.require_validators()?;
    let options = settings.options(dir)?;
    let lock = File::open(&key_file)?;
    lock.try_lock().map_err(|_| anyhow!("{}: this validator is running already", dir.display()))?;

    let machine = consensus::Settings {
        seed: key.to_bytes(),
        namespace: genesis.namespace(),
        listen: settings.peer_listen,
        folder: options.data.join(votes::FOLDER),
        threads: settings.threads.into(),
    };
    let main = |host| -> BoxFuture<_> {
        Box::pin(async move {
            let served = tokio::select! {
                biased;
                served = serve(host, settings, key, genesis, options) => served,
                () = stop => Ok(()),
            };
            served.map_err(|error| consensus::Error(format!("{error:#}")))
        })
    };
    Ok(consensus::run(machine, Box::new(main))?)
}

async fn serve(
    host: Arc<dyn Host>,
    settings: Settings,
    key: SigningKey,
    genesis: Genesis,
    options: Options,
) -> anyhow::Result<()> {
    let stop = hearthgate_program::stop_signal()?;
    let kubo = settings.ipfs.as_deref().map(Kubo::new).transpose().context(folder::SETTINGS)?;
    let (node, work) = Node::open(host, genesis, options)?;
    let keeper = weights::keep(&node, &key, u64::from(settings.weights_gib) << 30)?;
    if let Some(address) = settings.metrics_listen {
        let node = node.clone();
        let metrics = get(move || std::future::ready(([("content-type", OPEN_METRICS)], node.metrics())));
        let server = axum::serve(bind(address, "Prometheus").await?, Router::new().route("/metrics", metrics));
        tokio::spawn(server.into_future());
    }
    let gateways = bind(settings.listen, "gateways").await?;
    tracing::info!(key = %keys::public(&key), height = node.head().height(), listen = %settings.listen, "started");
    tokio::spawn(rounds::aggregate(node.clone(), key.clone(), kubo));
    let service = tokio::spawn(crate::service::serve(gateways, key, node, keeper));
    tokio::select! {
        error = work => Err(error.into()),
        ended = service => ended?.map(|never| match never {}).context("the server for gateways has stopped"),
        () = stop => Ok(()),
    }
}

async fn bind(address: SocketAddr, whom: &str) -> anyhow::Result<TcpListener> {
    let bound: io::Result<_> = TcpListener::bind(address).await;
    bound.with_context(|| format!("cannot listen for {whom} on {address}"))
}
