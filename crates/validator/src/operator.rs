//! The commands of a consortium's members and their users. They are light clients, like gateways: all that they print
//! has been proven final.

mod access;
mod enrolment;
mod listings;
mod motions;
mod orders;
mod targets;
mod tasks;
mod wording;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use hearthgate_contracts::consortium::Call;
use hearthgate_contracts::consortium::anchors::Accusation;
use hearthgate_types::Source;

use self::access::Access;

type Out = BufWriter<io::Stdout>;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Certify a gateway or a user of your organisation. It needs no network
    Certify(With<enrolment::Certify>),
    /// Register as a user, with the file that `certify` wrote for your key
    Register(With<enrolment::Register>),
    /// Stop accepting one of your gateways or users
    Revoke(With<enrolment::Revoke>),
    /// Send an order to many homes, and see what became of it
    Order(With<Nested<orders::Command>>),
    /// Publish a federated task, follow its rounds, and fetch its model
    Task(With<Nested<tasks::Command>>),
    /// Propose a change that needs a quorum of members, and approve it yourself
    Propose(With<Nested<motions::Proposed>>),
    /// Show a motion, and approve it
    Approve(With<motions::Approve>),
    /// Change a resource or limit that a quorum has put in your care
    Set(With<Nested<motions::Value>>),
    /// Show the newest block, and how each validator stands
    Status(With<listings::Status>),
    /// List what the ledger holds
    List(With<Nested<listings::Listing>>),
    /// Show that a gateway has signed two histories, which revokes it
    Accuse(With<Accuse>),
}

// A command's own arguments, and those that all have.
#[derive(clap::Args)]
pub(crate) struct With<T: clap::Args> {
    #[command(flatten)]
    own: T,
    #[command(flatten)]
    access: Access,
}

// A command with commands of its own.
#[derive(clap::Args)]
pub(crate) struct Nested<T: clap::Subcommand> {
    #[command(subcommand)]
    command: T,
}

#[derive(clap::Args)]
pub(crate) struct Accuse {
    /// The gateway's name
    home: String,
    /// A signed checkpoint of its shared log
    first: PathBuf,
    /// Another of the same size, with a different root
    second: PathBuf,
}

impl Command {
    /// Runs the command, and writes its result to standard output.
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let out = &mut BufWriter::new(io::stdout());
        match self {
            Self::Certify(With { own, access }) => own.run(&access.connect()?, out),
            Self::Register(With { own, access }) => own.run(&access, out),
            Self::Revoke(With { own, access }) => own.run(&access.connect()?, out),
            Self::Order(With { own, access }) => own.command.run(&access.connect()?, out),
            Self::Task(With { own, access }) => own.command.run(&access.connect()?, out),
            Self::Propose(With { own, access }) => own.command.run(&access.connect()?, out),
            Self::Approve(With { own, access }) => own.run(&access.connect()?, out),
            Self::Set(With { own, access }) => access.connect()?.tell(&Call::Set(own.command.setting()?), out),
            Self::Status(With { own, access }) => own.run(&access.connect()?, out),
            Self::List(With { own, access }) => own.command.run(&access.connect()?, out),
            Self::Accuse(With { own: Accuse { home, first, second }, access }) => {
                // A note is signed with plain line ends, and one after its last line.
                let note = |path| Source::read(path).map(|file| file.text.replace('\r', "").trim().to_owned() + "\n");
                let accusation = Accusation { home: home.into(), checkpoints: [note(&first)?, note(&second)?] };
                access.connect()?.tell(&Call::Accuse(accusation.into()), out)
            }
        }?;
        Ok(out.flush()?)
    }
}
