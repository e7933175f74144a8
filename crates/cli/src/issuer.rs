//! `hearthgate issuer`.

use std::path::PathBuf;

use anyhow::{anyhow, bail};
use hearthgate_credentials::{Application, Grant, Issuer, Site};
use hearthgate_gateway::Clock;
use hearthgate_gateway::records::attributes;
use hearthgate_types::{Direction, Json, Object, When};
use jiff::tz::TimeZone;
use smol_str::SmolStr;

use crate::output::{self, Out};
use crate::private::{PrivateFile, read_public};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The issuer's key and register [default: ~/.hearthgate-issuer.json]
    #[arg(long, global = true, value_name = "FILE", env = "HEARTHGATE_ISSUER")]
    issuer: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Make a key, and print the card that homes and holders need
    Create {
        name: String,
        /// All the attributes that it will ever vouch for
        #[arg(long, value_name = "NAME", required = true, value_delimiter = ',')]
        attributes: Vec<SmolStr>,
        /// Holders need a renewal at least this often, and a revoked credential stops within twice this
        #[arg(long, value_name = "HOURS", default_value_t = 12)]
        period_hours: u16,
    },
    /// Print the card
    Card,
    /// Tie a person, whose identity you have checked, to the wallet that made an application
    #[command(alias = "enroll")]
    Enrol {
        holder: String,
        /// From `wallet apply`, or - for standard input
        application: PathBuf,
        /// Take a new wallet in place of a lost one
        #[arg(long)]
        replace: bool,
    },
    /// Vouch for attributes of a holder, and print all their credentials
    Issue {
        holder: String,
        /// NAME=VALUE, or NAME alone for true
        #[arg(required = true)]
        attributes: Vec<String>,
        /// The one home at which it counts, as `visit site` prints it there
        #[arg(long)]
        site: Option<Site>,
        /// The one date on which it counts, such as today or 2027-01-31
        #[arg(long, value_name = "DATE")]
        day: Option<String>,
        /// Sign nothing that lasts beyond this time [default: until revoked]
        #[arg(long, value_name = "TIME")]
        until: Option<String>,
    },
    /// Print a holder's credentials for this period and the next
    Renew {
        #[arg(required_unless_present = "all")]
        holder: Option<String>,
        /// Print an object with everyone's, by name
        #[arg(long, conflicts_with = "holder")]
        all: bool,
    },
    /// Stop renewing a holder's credentials
    Revoke {
        holder: String,
        /// Only this one, as `holders` numbers it
        #[arg(long, value_name = "NUMBER")]
        grant: Option<usize>,
    },
    /// List the holders and their grants
    Holders,
}

impl Arguments {
    pub(crate) fn run(self, out: &mut Out) -> anyhow::Result<()> {
        let (file, now) = (PrivateFile::new(self.issuer, "issuer")?, Clock::system().now());
        match self.command {
            Command::Create { name, attributes, period_hours } => {
                let issuer = Issuer::new(&name, attributes.into_iter().collect(), period_hours)?;
                file.create(&issuer)?;
                output::note(format_args!(
                    "issuer {name} ({}) has its key in {}",
                    issuer.card().id(),
                    file.path().display()
                ));
                output::json(out, issuer.card())
            }
            Command::Card => output::json(out, file.read::<Issuer>()?.card()),
            Command::Enrol { holder, application, replace } => {
                let application: Application = read_public(&application, "what `hearthgate wallet apply` prints")?;
                file.change(|issuer: &mut Issuer| issuer.enrol(&holder, &application, replace, now))?;
                output::note(format_args!("{holder} is enrolled"));
                Ok(())
            }
            Command::Issue { holder, attributes, site, day, until } => {
                let local = now.to_zoned_datetime(TimeZone::system());
                let when = |option, text: Option<String>| {
                    let when = text.map(|text| When::parse(&text, &local, Direction::Future));
                    when.transpose().map_err(|cause| anyhow!("{option}: {cause}"))
                };
                let day = when("--day", day)?.map(|when| local.time_zone().to_datetime(when.start).date());
                let grant = Grant {
                    attributes: values(&attributes)?,
                    site,
                    day,
                    until: when("--until", until)?.map(|it| it.end),
                };
                output::json(out, &file.change(|issuer: &mut Issuer| issuer.issue(&holder, grant, now))?)
            }
            Command::Renew { holder: Some(holder), .. } => {
                output::json(out, &file.change(|issuer: &mut Issuer| issuer.renew(&holder, now))?)
            }
            Command::Renew { holder: None, .. } => {
                output::json(out, &file.change(|issuer: &mut Issuer| issuer.renew_all(now))?)
            }
            Command::Revoke { holder, grant } => {
                let lapses = file.change(|issuer: &mut Issuer| issuer.revoke(&holder, grant))?.max(now);
                let lapses = output::local(lapses, &TimeZone::system());
                output::note(format_args!("revoked: what {holder} holds of it stops working by {lapses}"));
                Ok(())
            }
            Command::Holders => list(&file.read()?, out),
        }
    }
}

/// A grant's attributes, site, day and end, for a table.
pub(crate) fn columns(grant: &Grant) -> [String; 4] {
    [
        attributes(&grant.attributes),
        grant.site.as_ref().map_or("any".into(), Site::to_string),
        grant.day.map_or("any".into(), |day| day.to_string()),
        grant.until.map_or("no end".into(), |until| output::local(until, &TimeZone::system())),
    ]
}

fn list(issuer: &Issuer, out: &mut Out) -> anyhow::Result<()> {
    let mut rows = Vec::new();
    for (name, holder) in issuer.holders() {
        if holder.grants.is_empty() {
            rows.push([name.as_str(), "none", "", "", "", ""].map(String::from));
        }
        for (at, grant) in holder.grants.iter().enumerate() {
            let [attributes, site, day, until] = columns(grant);
            rows.push([name.to_string(), (at + 1).to_string(), attributes, site, day, until]);
        }
    }
    Ok(output::table(out, ["holder", "grant", "attributes", "site", "day", "until"], rows)?)
}

fn values(pairs: &[String]) -> anyhow::Result<Object> {
    let mut values = Object::new();
    for pair in pairs {
        let (name, value) =
            pair.split_once('=').map_or((&**pair, true.into()), |(name, text)| (name, Json::from_typed(text)));
        if values.insert(name.into(), value).is_some() {
            bail!("the attribute {name} is given twice");
        }
    }
    Ok(values)
}
