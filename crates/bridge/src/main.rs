//! `hearthgate-bridge`: arguments and output.

mod couchdb;
mod evm;
mod fabric;
mod home;
mod outage;
mod remote;

use std::io;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use hearthgate_types::terminal::note;
use tracing::Level;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Connects hearthgate to Fabric, an EVM chain such as Besu, and CouchDB.
#[derive(Parser)]
#[command(name = "hearthgate-bridge", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the consortium on a Hyperledger Fabric channel
    #[command(subcommand)]
    Fabric(fabric::Command),
    /// Anchor a home's log or the consortium's ledger on an EVM chain such as Besu, and check receipts against it
    #[command(subcommand)]
    Evm(evm::Command),
    /// Mirror a home's decisions into CouchDB, and train its model from there
    #[command(subcommand)]
    Couchdb(couchdb::Command),
    #[command(flatten)]
    Help(hearthgate_program::Help),
}

fn main() -> ExitCode {
    let Arguments { command } = Arguments::parse();
    // Only our own lines: the libraries' would show addresses and headers, and those may hold secrets.
    hearthgate_program::log_to_stderr(Level::INFO, None);
    match run(command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            note(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Fabric(command) => command.run(),
        Command::Evm(command) => command.run(&mut io::stdout()),
        Command::Couchdb(command) => command.run(&mut io::stdout()),
        Command::Help(help) => help.run::<Arguments>(&mut io::stdout()),
    }
}
