//! `hearthgate`: arguments and output.

mod account;
mod act;
mod backup;
mod certificate;
mod check;
mod consortium;
mod control;
mod demo;
mod device;
mod discover;
mod doctor;
mod entity;
mod explain;
mod format;
mod init;
mod issuer;
mod key;
mod learning;
mod log;
mod model;
mod mosquitto;
mod output;
mod pass;
mod place;
mod policy;
mod private;
mod resource;
mod serve;
mod token;
mod user;
mod verify;
mod visit;
mod wallet;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::output::Out;
use crate::place::Place;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Decides who may do what to which device, enforces it, and proves it afterwards.
#[derive(Parser)]
#[command(name = "hearthgate", version)]
struct Arguments {
    /// The home's folder [default: ~/.hearthgate]
    #[arg(long, global = true, env = "HEARTHGATE_DIR")]
    dir: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a gateway over a simulated home, in a temporary folder
    Demo(demo::Demo),
    /// Make a home
    Init(init::Init),
    /// Run the gateway
    Serve(serve::Serve),
    /// Check that a running set-up protects the home
    Doctor(doctor::Doctor),
    /// Copy the whole home, keys included, into one file. It works while the gateway runs
    Backup(backup::Backup),
    /// Make a home of a backup. Its log goes on under a new name and key
    Restore(backup::Restore),
    /// The home's private keys
    #[command(subcommand)]
    Key(key::Command),
    /// People and programs that ask
    #[command(subcommand)]
    User(user::Command),
    /// How people sign in: invitations, sessions and recovery
    #[command(subcommand)]
    Account(account::Command),
    /// Devices
    #[command(subcommand)]
    Device(device::Command),
    /// Entities of any type
    #[command(subcommand)]
    Entity(entity::Command),
    /// Tariffs, grid signals and thresholds
    #[command(subcommand)]
    Resource(resource::Command),
    /// The rules
    #[command(subcommand)]
    Policy(policy::Command),
    /// Give someone chosen actions on chosen devices for a time, with no Cedar
    Grant(pass::Grant),
    /// The passes that `grant` gave
    #[command(subcommand)]
    Pass(pass::Command),
    /// Decide an order as a user, and then give it to the device
    Do(act::Do),
    /// Commands that wait for approval
    #[command(subcommand)]
    Hold(act::Command),
    /// The model that tells the home's usual requests from unusual ones
    Model(model::Model),
    /// Take over the users and rules of a Mosquitto broker
    #[command(subcommand)]
    Mosquitto(mosquitto::Command),
    /// The consortium: joining it, what is shared, and orders from outside
    #[command(subcommand)]
    Consortium(consortium::Command),
    /// Train models together with other homes, and see the load forecast
    #[command(subcommand)]
    Learning(learning::Command),
    /// Tokens for the API
    #[command(subcommand)]
    Token(token::Command),
    /// Certificates for devices and services
    #[command(subcommand)]
    Certificate(certificate::Command),
    /// Which issuers of private credentials this home believes
    #[command(subcommand)]
    Trust(visit::Trust),
    /// Visits by holders of private credentials
    #[command(subcommand)]
    Visit(visit::Command),
    /// Issue, renew and revoke private credentials, with no home
    Issuer(issuer::Arguments),
    /// Hold private credentials, and prove them to a home
    Wallet(wallet::Arguments),
    /// Say why a request, or a recorded one, ends as it does
    Explain(explain::Explain),
    /// Decide requests from a file, with no home and no record
    Check(check::Check),
    /// The log of decisions and changes
    #[command(subcommand)]
    Log(log::Command),
    /// Check a receipt with only the public key, or an order's evidence with only the genesis file
    Verify(verify::Verify),
    #[command(flatten)]
    Help(hearthgate_program::Help),
}

fn main() -> ExitCode {
    let Arguments { dir, command } = Arguments::parse();
    let mut out = output::stdout();
    let result = run(command, &Place::new(dir), &mut out);
    match result.and(out.flush().map_err(Into::into)) {
        Ok(()) => ExitCode::SUCCESS,
        // The reader, such as `head`, has all that it wants.
        Err(error) if error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe) => {
            ExitCode::SUCCESS
        }
        Err(error) => {
            output::note(format_args!("error: {error}"));
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command, place: &Place, out: &mut Out) -> anyhow::Result<()> {
    match command {
        Command::Demo(demo) => demo.run(out),
        Command::Init(init) => init.run(place, out),
        Command::Serve(serve) => serve.run(place, out),
        Command::Doctor(doctor) => doctor.run(place, out),
        Command::Backup(backup) => backup.run(place, out),
        Command::Restore(restore) => restore.run(place, out),
        Command::Key(command) => command.run(place, out),
        Command::User(command) => command.run(place, out),
        Command::Account(command) => command.run(place, out),
        Command::Device(command) => command.run(place, out),
        Command::Entity(command) => command.run(place, out),
        Command::Resource(command) => command.run(place, out),
        Command::Policy(command) => command.run(place, out),
        Command::Grant(grant) => grant.run(place, out),
        Command::Pass(command) => command.run(place, out),
        Command::Do(order) => order.run(place, out),
        Command::Hold(command) => command.run(place, out),
        Command::Model(model) => model.run(place, out),
        Command::Mosquitto(command) => command.run(place, out),
        Command::Consortium(command) => command.run(place, out),
        Command::Learning(command) => command.run(place, out),
        Command::Token(command) => command.run(place, out),
        Command::Certificate(command) => command.run(place, out),
        Command::Trust(command) => command.run(place, out),
        Command::Visit(command) => command.run(place, out),
        Command::Issuer(issuer) => issuer.run(out),
        Command::Wallet(wallet) => wallet.run(out),
        Command::Explain(explain) => explain.run(place, out),
        Command::Check(check) => check.run(out),
        Command::Log(command) => command.run(place, out),
        Command::Verify(verify) => verify.run(out),
        Command::Help(help) => help.run::<Arguments>(out),
    }
}
