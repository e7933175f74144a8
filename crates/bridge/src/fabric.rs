//! `hearthgate-bridge fabric`: the consortium on a Hyperledger Fabric channel.

mod access;
mod devnet;
mod relay;
mod rounds;
mod setup;

use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::Context;
use hearthgate_fabric::package::Package;
use hearthgate_fabric::{AuditKey, Host, service};
use tokio::net::TcpListener;

use self::access::{Access, GenesisFile};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Run a Fabric network with the chaincode on loopback, from your own Fabric programs, to try things out
    Devnet(devnet::Devnet),
    /// Write the genesis file of a consortium on a channel, and the endorsers' audit key
    Genesis(setup::Found),
    /// Make the package to install on your peers, and the keys of your chaincode service
    Package(setup::Pack),
    /// Run the contracts as a chaincode service
    Chaincode(Chaincode),
    /// Found the ledger on the channel. One member does this, once
    Found(Access),
    /// Issue a client's identity from the `ca` folder of a devnet or of cryptogen
    Enrol(setup::Enrol),
    /// Let a home, or an operator's commands, reach the channel under one Fabric identity
    Relay(relay::Relay),
    /// Aggregate federated rounds for a member, with their weights in IPFS
    Aggregate(rounds::Aggregate),
}

#[derive(clap::Args)]
pub(crate) struct Chaincode {
    #[command(flatten)]
    genesis: GenesisFile,
    /// The folder that `fabric package` made
    #[arg(long, value_name = "DIR", default_value = "chaincode")]
    package: PathBuf,
    /// The secret that all endorsers share
    #[arg(long, value_name = "FILE", default_value = hearthgate_fabric::devnet::AUDIT_KEY)]
    audit_key: PathBuf,
    /// Where your peers connect
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9999")]
    listen: SocketAddr,
}

impl Command {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let out = &mut io::stdout();
        match self {
            Self::Devnet(devnet) => until_stopped(devnet.run(out)),
            Self::Genesis(found) => found.run(out),
            Self::Package(pack) => pack.run(out),
            Self::Chaincode(chaincode) => until_stopped(chaincode.run()),
            // A signal ends this one as it ends any command, so that no script takes it for done.
            Self::Found(access) => runtime()?.block_on(async {
                let (genesis, client) = access.connect()?;
                client.found().await?;
                Ok(writeln!(out, "founded {}", hearthgate_types::terminal::plain(&genesis.name))?)
            }),
            Self::Enrol(enrol) => enrol.run(out),
            Self::Relay(relay) => until_stopped(relay.run()),
            Self::Aggregate(aggregate) => until_stopped(aggregate.run()),
        }
    }
}

impl Chaincode {
    async fn run(self) -> anyhow::Result<()> {
        let host = Host::new(self.genesis.read()?, AuditKey::read(&self.audit_key)?)?;
        let package = Package::open(&self.package)?;
        let listener =
            TcpListener::bind(self.listen).await.with_context(|| format!("cannot listen on {}", self.listen))?;
        tracing::info!(address = %listener.local_addr()?, package = %package.id, "the chaincode is waiting for peers");
        Ok(service::serve(listener, package, host).await?)
    }
}

fn runtime() -> io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

/// Runs a job until it ends, or until Ctrl-C or SIGTERM drops it.
fn until_stopped(job: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    let runtime = runtime()?;
    let result = runtime.block_on(async {
        let stop = hearthgate_program::stop_signal()?;
        tokio::select! {
            result = job => result,
            () = stop => Ok(()),
        }
    });
    // A proposal's thread may be waiting for its peer.
    runtime.shutdown_background();
    result
}
