//! `hearthgate token`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{anyhow, bail, ensure};
use hearthgate_contracts::Change;
use hearthgate_contracts::certificates::{self, Scope};
use hearthgate_types::{Direction, EntityId};
use serde::Deserialize;
use serde::de::{IntoDeserializer, value};

use crate::output::{self, Out};
use crate::place::{Place, when};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Make a token, and print its secret, which cannot be shown again
    Create {
        name: String,
        /// decide, act, audit or metrics
        #[arg(long = "scope", value_name = "SCOPE", required = true, value_delimiter = ',', value_parser = scope)]
        scopes: Vec<Scope>,
        /// Let it ask only as this user, or as TYPE::ID
        #[arg(long, value_name = "USER")]
        subject: Option<String>,
        /// When it stops working, such as 2h, 30d or 2027-06-30
        #[arg(long, value_name = "TIME", default_value = "1 year", alias = "until")]
        expires: String,
    },
    /// Make a client certificate for the MQTT guard, and write it and its key to NAME.crt and NAME.key
    Certificate {
        name: String,
        /// The user that it acts as
        #[arg(long, value_name = "USER")]
        subject: String,
        /// When it stops working
        #[arg(long, value_name = "TIME", default_value = "1 year", alias = "until")]
        expires: String,
        /// The folder for the two files
        #[arg(long, value_name = "DIR", default_value = ".")]
        out: PathBuf,
    },
    /// List the tokens
    List,
    /// Print one token, without its secret
    Show { name: String },
    /// Stop accepting a token or a certificate
    #[command(alias = "remove")]
    Revoke { name: String },
}

impl Command {
    pub(crate) fn run(self, place: &Place, out: &mut Out) -> anyhow::Result<()> {
        let mut home = place.open()?;
        let tokens = certificates::tokens(&home.reader().state()?)?;
        match self {
            Self::Create { name, scopes, subject, expires } => {
                let expires = when(&home, "--expires", &expires, Direction::Future)?.end;
                let subject = subject.map(|subject| EntityId::from_typed(&subject, EntityId::USER));
                let (secret, made) =
                    home.create_token(&place.by, &name, scopes.into_iter().collect(), subject, expires)?;
                output::note(format_args!("record {}: {}", made.record, made.what));
                Ok(writeln!(out, "{secret}")?)
            }
            Self::Certificate { name, subject, expires, out: folder } => {
                ensure!(!name.contains('/'), "the name goes into a file name, so it cannot hold a slash");
                let paths = ["crt", "key"].map(|ending| folder.join(format!("{name}.{ending}")));
                ensure!(folder.is_dir(), "{}: there is no such folder", folder.display());
                if let Some(path) = paths.iter().find(|path| path.exists()) {
                    bail!("{}: the file exists already", path.display());
                }
                let expires = when(&home, "--expires", &expires, Direction::Future)?.end;
                let subject = EntityId::from_typed(&subject, EntityId::USER);
                let (identity, made) = home.create_certificate(&place.by, &name, subject, expires)?;
                identity.save(&paths[0], &paths[1])?;
                output::committed(out, &made)?;
                Ok(writeln!(out, "Wrote {} and {}.", paths[0].display(), paths[1].display())?)
            }
            Self::List => {
                let rows = tokens.into_iter().map(|token| {
                    let scopes: Vec<_> = token.scopes.iter().map(Scope::to_string).collect();
                    let subject = token.subject.map_or("anyone".into(), |it| output::short(&it, EntityId::USER));
                    let expired = if token.expires <= home.clock().now() { " (expired)" } else { "" };
                    [token.name.into(), scopes.join(","), subject, output::local(token.expires, home.zone()) + expired]
                });
                Ok(output::table(out, ["name", "scopes", "asks as", "expires"], rows)?)
            }
            Self::Show { name } => {
                let token = tokens.iter().find(|token| token.name == name);
                output::json(out, token.ok_or_else(|| anyhow!("there is no token {name:?}"))?)
            }
            Self::Revoke { name } => place.commit(&mut home, Change::RevokeToken(name.into()), out),
        }
    }
}

fn scope(text: &str) -> Result<Scope, value::Error> {
    Scope::deserialize(text.into_deserializer())
}
