//! `hearthgate-learner`: arguments and output.

mod commands {
    pub(crate) mod apply;
    pub(crate) mod draft;
    pub(crate) mod read;
    pub(crate) mod run;
}

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::{Parser, Subcommand};
use hearthgate_gateway::{Clock, Home};
use hearthgate_learner::Stderr;
use hearthgate_types::terminal;
use tracing::Level;

use self::commands::{apply, draft, read, run};

/// How the options of `read` are headed wherever else an export is read.
const EXPORT_OPTIONS: &str = "How to read an export (try them with `read`)";

/// Trains a home's part of federated tasks, and uses their models.
#[derive(Parser)]
#[command(name = "hearthgate-learner", version)]
struct Arguments {
    /// The home's folder [default: ~/.hearthgate]
    #[arg(long, global = true, env = "HEARTHGATE_DIR")]
    dir: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Train for the tasks that the owner has joined, and keep the home's forecast fresh
    Run(run::Run),
    /// Write a task's folder, for `hearthgate-validator task publish`
    #[command(subcommand)]
    Draft(draft::Command),
    /// Show how a meter's export is understood
    Read(read::Read),
    /// Forecast the day after a meter's export ends, with no home
    Forecast(apply::Tomorrow),
    /// Score a task's model on labelled images, a table or a meter's export
    Evaluate(apply::Apply),
    /// Give a model's answer for each image or row
    Predict(apply::Apply),
    #[command(flatten)]
    Help(hearthgate_program::Help),
}

/// The home that a command works on, if it needs one.
struct Place(Option<PathBuf>);

fn main() -> ExitCode {
    let Arguments { dir, command } = Arguments::parse();
    let (place, mut out) = (Place(dir), io::BufWriter::new(io::stdout()));
    let builder = tracing_subscriber::fmt().with_writer(|| Stderr).log_internal_errors(false).with_target(false);
    let builder = builder.with_ansi(io::stderr().is_terminal());
    match &command {
        Command::Run(run) if io::stderr().is_terminal() => builder.with_max_level(run.log_level).init(),
        Command::Run(run) => builder.with_max_level(run.log_level).json().flatten_event(true).init(),
        _ => builder.with_max_level(Level::INFO).init(),
    }
    let result = match command {
        Command::Run(run) => run.run(&place),
        Command::Draft(draft) => draft.run(&mut out),
        Command::Read(read) => read.run(&mut out),
        Command::Forecast(tomorrow) => tomorrow.run(&place, &mut out),
        Command::Evaluate(apply) => apply.evaluate(&place, &mut out),
        Command::Predict(apply) => apply.predict(&place, &mut out),
        Command::Help(help) => help.run::<Arguments>(&mut out),
    };
    match result.and_then(|()| Ok(out.flush()?)) {
        // The reader, such as `head`, has all that it wants.
        Err(error) if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) => ExitCode::SUCCESS,
        Err(error) => {
            terminal::note(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
        Ok(()) => ExitCode::SUCCESS,
    }
}

impl Place {
    fn open(&self) -> anyhow::Result<Home> {
        let dir = self.0.clone().or_else(Home::usual_dir).context("name the home's folder with --dir")?;
        Ok(Home::open(&dir, Clock::system())?)
    }
}
