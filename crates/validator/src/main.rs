//! `hearthgate-validator`: arguments and output.

mod devnet_command;
mod operator;
mod setup;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use hearthgate_types::terminal::note;
use hearthgate_validator::{Database, folder};
use tracing::Level;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs the consortium's contracts under Byzantine agreement.
#[derive(Parser)]
#[command(name = "hearthgate-validator", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run four validators on loopback, to try things out
    Devnet(devnet_command::Devnet),
    /// Make a private key for a member or a user, and print its public key
    Keygen(setup::Keygen),
    /// Make a validator's folder, with its keys and the public file for the other members
    Init(setup::Init),
    /// Found a consortium from its members' public files
    Genesis(setup::Found),
    /// Run a validator
    Run(Run),
    /// Print the entry of every full evaluation, as JSON Lines
    Entries(Folder),
    #[command(flatten)]
    Operator(operator::Command),
    #[command(flatten)]
    Help(hearthgate_program::Help),
}

#[derive(Args)]
struct Folder {
    /// The validator's folder
    #[arg(long, env = "HEARTHGATE_VALIDATOR_DIR", default_value = "validator")]
    dir: PathBuf,
}

#[derive(Args)]
struct Run {
    #[command(flatten)]
    folder: Folder,
    /// error, warn, info or debug
    #[arg(long, default_value = "info")]
    log_level: Level,
    /// Stop when standard input is closed, as it is when the parent process dies
    #[arg(long, hide = true)]
    until_input_ends: bool,
}

fn main() -> ExitCode {
    let mut out = io::stdout();
    let result = match Arguments::parse().command {
        Command::Devnet(devnet) => devnet.run(&mut out),
        Command::Keygen(keygen) => keygen.run(&mut out),
        Command::Init(init) => init.run(&mut out),
        Command::Genesis(found) => found.run(&mut out),
        Command::Run(run) => run.run(),
        Command::Entries(folder) => entries(&folder, &mut out),
        Command::Operator(command) => command.run(),
        Command::Help(help) => help.run::<Arguments>(&mut out),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            note(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

impl Run {
    fn run(self) -> anyhow::Result<()> {
        // Consensus opens spans for every message at its own info level, which costs more than the messages do.
        let libraries = if self.log_level > Level::INFO { self.log_level } else { self.log_level.min(Level::WARN) };
        hearthgate_program::log_to_stderr(self.log_level, Some(libraries));

        let (ended, input) = tokio::sync::oneshot::channel();
        if self.until_input_ends {
            std::thread::spawn(move || ended.send(io::copy(&mut io::stdin(), &mut io::sink())));
            return hearthgate_validator::run::run(&self.folder.dir, Box::pin(async { drop(input.await) }));
        }
        hearthgate_validator::run::run(&self.folder.dir, Box::pin(std::future::pending()))
    }
}

fn entries(Folder { dir }: &Folder, out: &mut dyn Write) -> anyhow::Result<()> {
    let database = Database::open(&dir.join(folder::DATA), &folder::read_genesis(&dir.join(folder::GENESIS))?)?;
    let (mut out, mut written) = (io::BufWriter::new(out), Ok(()));
    let whole = database.entries(&mut |entry| {
        written = out.write_all(entry).and_then(|()| writeln!(out));
        written.is_ok()
    })?;
    match written.and_then(|()| out.flush()) {
        // The reader, such as `head`, has all that it wants.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(()),
        written => written?,
    }
    anyhow::ensure!(whole, "some entries are missing: the validator joined by a snapshot, and is still fetching them");
    Ok(())
}

#[expect(clippy::disallowed_methods, reason = "a person's commands have no host's clock")]
fn now() -> jiff::Timestamp {
    jiff::Timestamp::now()
}
