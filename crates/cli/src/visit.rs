//! `hearthgate trust` and `hearthgate visit`: a home's side of private credentials.

use std::io::Write;
use std::path::PathBuf;

use anyhow::bail;
use hearthgate_contracts::{Change, issuers};
use hearthgate_credentials::{Card, Listing, PSEUDONYM};
use hearthgate_gateway::{Home, Visited, recheck};
use hearthgate_log::{Body, Entry, Visit};
use hearthgate_types::{EntityId, Problem, RecordIndex};
use jiff::Timestamp;
use smol_str::SmolStr;

use crate::output::{self, Out, plain};
use crate::place::Place;
use crate::private::read_public;

#[derive(clap::Subcommand)]
pub(crate) enum Trust {
    /// Take an issuer's word for some attributes, in place of any that it had
    Add {
        /// What `issuer card` prints, or - for standard input
        card: PathBuf,
        /// The attributes
        #[arg(long = "for", value_name = "ATTRIBUTE", required = true, value_delimiter = ',')]
        attributes: Vec<SmolStr>,
        /// What to call it [default: the name on the card]
        #[arg(long)]
        name: Option<String>,
    },
    /// List the issuers
    List,
    /// Stop taking an issuer's word, also in tokens and held commands
    Remove { name: String },
}

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Print the name under which issuers and wallets know this home
    Site,
    /// List the latest visits
    List {
        /// How many
        #[arg(long, default_value_t = 50)]
        limit: usize,
    },
    /// Verify the recorded proofs again
    Check {
        /// One visit [default: all]
        record: Option<u64>,
    },
    /// Refuse a pseudonym, whatever it proves
    Bar { pseudonym: String },
    /// Lift a bar
    Unbar { pseudonym: String },
    /// List the barred pseudonyms
    Barred,
}

impl Trust {
    pub(crate) fn run(self, place: &Place, out: &mut Out) -> anyhow::Result<()> {
        let mut home = place.open()?;
        match self {
            Self::Add { card, attributes, name } => {
                let card: Card = read_public(&card, "what `hearthgate issuer card` prints")?;
                let card = name.map_or(Ok(card.clone()), |name| card.renamed(&name))?;
                let listing = Listing { card, vouches: attributes.into_iter().collect() };
                place.commit(&mut home, Change::TrustIssuer(listing.into()), out)
            }
            Self::List => {
                let own = issuers::all(&home.reader().state()?)?.into_iter().map(|it| (it, "this home"));
                let shared = home.consortium_issuers()?.into_iter().map(|it| (it, "the consortium"));
                let rows = own.chain(shared).map(|(it, by)| {
                    let within = format!("{} hours", it.card.revocation_hours());
                    [it.card.name().to_string(), it.card.id().to_string(), it.vouched(), within, by.into()]
                });
                Ok(output::table(out, ["name", "id", "vouches for", "revokes within", "listed by"], rows)?)
            }
            Self::Remove { name } => place.commit(&mut home, Change::DistrustIssuer(name.into()), out),
        }
    }
}

impl Command {
    pub(crate) fn run(self, place: &Place, out: &mut Out) -> anyhow::Result<()> {
        let mut home = place.open()?;
        let id = |typed: &str| EntityId::from_typed(typed.trim(), PSEUDONYM).id.to_lowercase().into();
        match self {
            Self::Site => Ok(writeln!(out, "{}", home.site()?)?),
            Self::List { limit } => {
                let mut rows = Vec::new();
                Visited::each(home.reader(), |Visited { record, time, visit }| {
                    rows.push([
                        record.to_string(),
                        output::local(time, home.zone()),
                        visit.holder().into(),
                        visit.summary(),
                    ]);
                    rows.len() < limit
                })?;
                Ok(output::table(out, ["record", "time", "pseudonym", "proved"], rows.into_iter().take(limit).rev())?)
            }
            Self::Check { record: Some(record) } => match Entry::parse(&home.entry(RecordIndex(record))?)? {
                Entry { body: Body::Visit(visit), time, .. } => check(RecordIndex(record), &visit, time, out),
                _ => Err(Problem::new(format_args!("record {record}"), "it is not a visit")
                    .hint("see `hearthgate visit list`")
                    .into()),
            },
            Self::Check { record: None } => check_all(&home, out),
            Self::Bar { pseudonym } => place.commit(&mut home, Change::Bar(id(&pseudonym)), out),
            Self::Unbar { pseudonym } => place.commit(&mut home, Change::Unbar(id(&pseudonym)), out),
            Self::Barred => {
                Ok(issuers::barred(&home.reader().state()?)?.iter().try_for_each(|it| writeln!(out, "{it}"))?)
            }
        }
    }
}

/// Verifies a visit's proofs, and names all that they rest on, for the reader to compare.
pub(crate) fn check(record: RecordIndex, visit: &Visit, time: Timestamp, out: &mut Out) -> anyhow::Result<()> {
    let evidence = recheck(visit, time).map_err(|cause| Problem::new(format_args!("record {record}"), cause))?;
    let (call, command) = (&evidence.call, visit.command.as_deref().unwrap_or_default());
    writeln!(out, "The proofs hold: {} proved {}.", visit.holder(), plain(&visit.summary()))?;
    writeln!(out, "  at      {}", evidence.presentation.audience)?;
    writeln!(out, "  signed  {}", plain(format!("{} {} {command}", call.method, call.path).trim_end()))?;
    Ok(evidence.issuers.iter().try_for_each(|card| writeln!(out, "  issuer  {} ({})", card.name(), card.id()))?)
}

fn check_all(home: &Home, out: &mut Out) -> anyhow::Result<()> {
    let (mut visits, mut failed) = (0, 0);
    Visited::each(home.reader(), |Visited { record, time, visit }| {
        visits += 1;
        if let Err(cause) = recheck(&visit, time) {
            output::note(format_args!("record {record}: {cause}"));
            failed += 1;
        }
        true
    })?;
    if failed > 0 {
        bail!("the proofs of {failed} of {visits} visits do not hold");
    }
    Ok(writeln!(out, "The proofs hold in every visit: {visits} checked.")?)
}
