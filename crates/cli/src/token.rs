//! `hearthgate token`.

use std::collections::BTreeSet;
use std::io::Write;

use anyhow::anyhow;
use hearthgate_contracts::Change;
use hearthgate_contracts::certificates::{self, Scope};
use hearthgate_gateway::Home;
use hearthgate_types::{Direction, EntityId};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::{IntoDeserializer, value};

use crate::output::{self, Out};
use crate::place::{Place, when};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Make a token, and print its secret, which cannot be shown again
    Create {
        name: String,
        #[command(flatten)]
        terms: Terms,
    },
    /// List the tokens
    List,
    /// Print one token, without its secret
    Show { name: String },
    /// Stop accepting a token
    #[command(alias = "remove")]
    Revoke { name: String },
}

/// What a token or a certificate is good for.
#[derive(clap::Args)]
pub(crate) struct Terms {
    /// decide, act, audit or metrics
    #[arg(long = "scope", value_name = "SCOPE", required = true, value_delimiter = ',', value_parser = scope)]
    scopes: Vec<Scope>,
    /// Let it ask only as this user, or as TYPE::ID
    #[arg(long, value_name = "USER")]
    subject: Option<String>,
    /// When it stops working, such as 2h, 30d or 2027-06-30
    #[arg(long, value_name = "TIME", default_value = "1 year", alias = "until")]
    expires: String,
}

impl Terms {
    /// The scopes, the subject and the expiry.
    pub(crate) fn read(self, home: &Home) -> anyhow::Result<(BTreeSet<Scope>, Option<EntityId>, Timestamp)> {
        let subject = self.subject.map(|subject| EntityId::from_typed(&subject, EntityId::USER));
        Ok((self.scopes.into_iter().collect(), subject, when(home, "--expires", &self.expires, Direction::Future)?.end))
    }
}

impl Command {
    pub(crate) fn run(self, place: &Place, out: &mut Out) -> anyhow::Result<()> {
        let mut home = place.open()?;
        let tokens = certificates::tokens(&home.reader().state()?)?;
        match self {
            Self::Create { name, terms } => {
                let (scopes, subject, expires) = terms.read(&home)?;
                let (secret, made) = home.create_token(&place.by, &name, scopes, subject, expires)?;
                output::note(format_args!("record {}: {}", made.record, made.what));
                Ok(writeln!(out, "{secret}")?)
            }
            Self::List => {
                let rows = tokens.into_iter().map(|token| {
                    let [scopes, subject, expires] =
                        columns(&home, &token.scopes, token.subject.as_ref(), token.expires);
                    [token.name.into(), scopes, subject, expires]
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

/// A credential's scopes, subject and end, for a table.
pub(crate) fn columns(
    home: &Home,
    scopes: &BTreeSet<Scope>,
    subject: Option<&EntityId>,
    expires: Timestamp,
) -> [String; 3] {
    let scopes: Vec<_> = scopes.iter().map(Scope::to_string).collect();
    let subject = subject.map_or("anyone".into(), |it| output::short(it, EntityId::USER));
    let expired = if expires <= home.clock().now() { " (expired)" } else { "" };
    [scopes.join(","), subject, output::local(expires, home.zone()) + expired]
}

fn scope(text: &str) -> Result<Scope, value::Error> {
    Scope::deserialize(text.into_deserializer())
}
