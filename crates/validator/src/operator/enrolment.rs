//! Certifying, registering and revoking gateways and users.

use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use hearthgate_chain::Key;
use hearthgate_contracts::consortium::Call;
use hearthgate_contracts::consortium::signers::{Certificate, Claims, Papers, Registration, Role};
use hearthgate_types::{Json, Source};
use hearthgate_validator::folder;
use serde_json::json;

use super::Out;
use super::access::{Access, Client, local, when, write};
use crate::now;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Holder {
    /// A home
    Gateway,
    /// A person or program that sends orders
    User,
}

#[derive(clap::Args)]
pub(crate) struct Certify {
    /// What it is
    role: Holder,
    /// Its name in the consortium, which other members see
    name: String,
    /// Its public key, from `hearthgate consortium key` or `keygen`
    #[arg(value_name = "KEY")]
    public_key: String,
    /// The shared limit that a gateway's devices draw on, such as its feeder's
    #[arg(long, value_name = "NAME")]
    limit: Option<String>,
    /// Something for the shared policy to read
    #[arg(long = "attr", value_name = "NAME=VALUE")]
    attributes: Vec<String>,
    /// When the certificate ends
    #[arg(long, value_name = "TIME", default_value = "2 years")]
    until: String,
    /// Your organisation, if the genesis file does not have your key
    #[arg(long, value_name = "NAME")]
    member: Option<String>,
    /// The file to write [default: NAME.papers.json]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(crate) struct Register {
    /// The file that your organisation gave you. The genesis file is taken from it, if you have none
    papers: PathBuf,
}

#[derive(clap::Args)]
pub(crate) struct Revoke {
    /// What it is
    role: Holder,
    /// Its name in the consortium
    name: String,
}

impl Certify {
    pub(super) fn run(self, client: &Client, out: &mut Out) -> anyhow::Result<()> {
        let Self { role, name, public_key, limit, attributes, until, member, out: file } = self;
        let key: Key = public_key.parse()?;
        ensure!(key != client.key, "that is your own key; give the key of the {}", role.role());
        ensure!(role == Holder::Gateway || limit.is_none(), "--limit is for gateways");
        let founder = client.genesis.members.iter().find(|founder| founder.key == client.key);
        let member = match (founder, member) {
            (Some(founder), Some(named)) if founder.name != named => {
                bail!("your key is {}'s, not {named}'s", founder.name)
            }
            (Some(founder), _) => founder.name.clone(),
            (None, named) => {
                named.context("your key is no founder's; if it is a later member's, name that with --member")?
            }
        };
        let attribute = |text: &String| {
            let (name, value) =
                text.split_once('=').with_context(|| format!("--attr: {text:?} should be NAME=VALUE"))?;
            anyhow::Ok((name.into(), Json::from_typed(value)))
        };
        let (issued, expires) = (now(), when("--until", &until)?.end);
        ensure!(expires > issued, "--until: {} has passed", local(expires));
        let claims = Claims {
            role: role.role(),
            name: name.as_str().into(),
            member: member.into(),
            key,
            limit: limit.map(Into::into),
            attrs: attributes.iter().map(attribute).collect::<Result<_, _>>()?,
            issued,
            expires,
        };
        let certificate = Certificate::issue(&client.secret, &client.genesis.id(), claims)?;
        let handovers = client.handovers();
        let papers = Papers { handovers, ..Papers::new(client.genesis.clone(), certificate) };
        let file = file.unwrap_or_else(|| format!("{name}.papers.json").into());
        write(&file, &(serde_json::to_string_pretty(&papers)? + "\n"))?;
        let next = match role {
            Holder::Gateway => "hearthgate consortium join FILE --share DEVICE...",
            Holder::User => "hearthgate-validator register FILE --key KEYFILE",
        };
        let relay = "with `hearthgate-bridge fabric relay` running under a Fabric identity of that name";
        let next = if client.genesis.fabric.is_some() { format!("{next}\n{relay}") } else { next.into() };
        let (shown, until) = (file.display(), local(expires));
        let text =
            format!("wrote {shown}, good until {until}. It holds no secret. Give it to {name}, who runs:\n  {next}");
        client.print(out, &json!({ "file": file, "expires": expires }), &text)
    }
}

impl Register {
    pub(super) fn run(self, access: &Access, out: &mut Out) -> anyhow::Result<()> {
        let Papers { genesis, certificate, handovers, .. } = Papers::parse(&Source::read(&self.papers)?)?;
        ensure!(
            certificate.claims.role == Role::User,
            "these papers are a gateway's; use `hearthgate consortium join`"
        );
        if !access.genesis.exists() {
            write(&access.genesis, &genesis.to_json())?;
        }
        let same = folder::read_genesis(&access.genesis)? == genesis;
        ensure!(same, "the papers are from another consortium than {}", access.genesis.display());
        let client = access.connect_after(&handovers)?;
        ensure!(client.key == certificate.claims.key, "the papers are for another key than yours; see --key");
        client.tell(&Call::Register(Registration { certificate, log: None }.into()), out)
    }
}

impl Revoke {
    pub(super) fn run(self, client: &Client, out: &mut Out) -> anyhow::Result<()> {
        client.tell(&Call::Revoke(self.role.role(), self.name.into()), out)
    }
}

impl Holder {
    fn role(self) -> Role {
        match self {
            Self::Gateway => Role::Gateway,
            Self::User => Role::User,
        }
    }
}
