//! `hearthgate user`.

use std::io::Write;

use hearthgate_contracts::Change;
use hearthgate_contracts::entities::{self, Edit};
use hearthgate_gateway::Home;
use hearthgate_types::{Direction, EntityId};

use crate::entity::{self, Details, Removals};
use crate::output::{self, Out};
use crate::place::{Place, when};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Add a user
    Add {
        name: String,
        #[command(flatten)]
        options: Options,
    },
    /// Change a user
    Set {
        name: String,
        #[command(flatten)]
        options: Options,
        #[command(flatten)]
        removals: Removals,
    },
    /// List the users
    List,
    /// Print one user
    Show { name: String },
    /// Remove a user, and revoke the tokens tied to them. Their records stay
    Remove { name: String },
    /// Remove a user and the body of every record about them, for good
    Erase {
        /// A user's name, or TYPE::ID for a subject of another type
        name: String,
    },
}

#[derive(clap::Args)]
pub(crate) struct Options {
    /// In the starter rules: owner, resident, child, guest, installer, aggregator or agent
    #[arg(long)]
    role: Option<String>,
    /// When their access ends, such as 2h, sunday or "2027-01-31 18:00"
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// Whether they are shut out for now
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    suspended: Option<bool>,
    #[command(flatten)]
    details: Details,
}

impl Command {
    pub(crate) fn run(self, place: &Place, out: &mut Out) -> anyhow::Result<()> {
        let mut home = place.open()?;
        let change = match self {
            Self::Add { name, options } => Change::Add(options.edit(&home, name, Removals::default())?.into()),
            Self::Set { name, options, removals } => Change::Edit(options.edit(&home, name, removals)?),
            Self::List => return entity::list(&home, Some(EntityId::USER), out),
            Self::Show { name } => {
                return output::json(out, &entities::require(&home.reader().state()?, &EntityId::user(name))?);
            }
            Self::Remove { name } => return entity::remove(place, &mut home, EntityId::user(name), out),
            Self::Erase { name } => {
                let person = EntityId::from_typed(&name, EntityId::USER);
                let erased = home.erase(&place.by, &person)?;
                anyhow::ensure!(erased != Default::default(), "the registry and the log hold nothing about {person}");
                writeln!(
                    out,
                    "Erased {person}: {} records, and {} items of the registry.",
                    erased.records, erased.keys
                )?;
                return entity::warn_if_named(&home, &person);
            }
        };
        place.commit(&mut home, change, out)
    }
}

impl Options {
    fn edit(self, home: &Home, name: String, removals: Removals) -> anyhow::Result<Edit> {
        let mut edit = self.details.edit(EntityId::user(name), removals);
        self.role.inspect(|role| edit.move_to(EntityId::ROLE, Some(role)));
        if let Some(until) = self.until {
            edit.end_at(Some(when(home, "--until", &until, Direction::Future)?.end));
        }
        edit.attrs.extend(self.suspended.map(|suspended| ("suspended".into(), suspended.into())));
        Ok(edit)
    }
}
