//! `hearthgate wallet`.

mod remote;

use std::io::Write;
use std::path::PathBuf;

use anyhow::bail;
use hearthgate_credentials::{Call, Card, Disclosed, Issued, Presentation, Wallet};
use hearthgate_devices::Ending;
use hearthgate_gateway::Clock;
use hearthgate_gateway::records::attributes;
use hearthgate_types::{Json, Order, Problem};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use smol_str::SmolStr;

use self::remote::{Address, Remote};
use crate::issuer::columns;
use crate::output::{self, Out, plain};
use crate::private::{PrivateFile, read_public};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The wallet [default: ~/.hearthgate-wallet.json]
    #[arg(long, global = true, value_name = "FILE", env = "HEARTHGATE_WALLET")]
    wallet: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Make a wallet with a new secret
    Create,
    /// Print an application to the issuer of a card
    Apply { card: PathBuf },
    /// Check and keep what an issuer sent
    Accept {
        /// From `issuer issue` or `issuer renew`, or - for standard input
        credentials: PathBuf,
    },
    /// List the credentials
    List,
    /// Show what a home asks for and what it would learn. It sends nothing from the wallet
    Ask(Address),
    /// Give a device an order
    Do {
        /// Such as setMode or read
        action: String,
        device: String,
        /// Watts, a percentage, degrees Celsius or a mode, as the action needs
        #[arg(allow_negative_numbers = true)]
        value: Option<String>,
        #[command(flatten)]
        showing: Showing,
    },
    /// Print a token of 15 minutes for the API and the MQTT guard
    Token(Showing),
    /// Print the Authorization header's value for one request, to send within two minutes
    Sign {
        /// Such as POST
        method: String,
        /// Such as /access/v1/evaluation
        path: String,
        /// The body, byte for byte
        body: Option<String>,
        #[command(flatten)]
        showing: Showing,
    },
}

#[derive(clap::Args)]
struct Showing {
    #[command(flatten)]
    address: Address,
    /// The attributes to disclose, of those that `wallet ask` lists
    #[arg(long, value_name = "ATTRIBUTE", required = true, value_delimiter = ',')]
    disclose: Vec<SmolStr>,
}

impl Arguments {
    pub(crate) fn run(self, out: &mut Out) -> anyhow::Result<()> {
        let file = PrivateFile::new(self.wallet, "wallet")?;
        match self.command {
            Command::Create => {
                file.create(&Wallet::generate())?;
                Ok(writeln!(out, "The wallet is {}. Whoever can read it can pose as you.", file.path().display())?)
            }
            Command::Apply { card } => {
                let card: Card = read_public(&card, "what `hearthgate issuer card` prints")?;
                output::json(out, &file.change(|wallet: &mut Wallet| wallet.apply(&card))?)
            }
            Command::Accept { credentials } => {
                let issued: Issued = read_public(&credentials, "what `hearthgate issuer issue` or `renew` prints")?;
                let fault = |cause| Problem::new(credentials.display(), cause);
                file.change(|wallet: &mut Wallet| wallet.accept(issued, Clock::system().now()).map_err(fault))?;
                list(&file.read()?, out)
            }
            Command::List => list(&file.read()?, out),
            Command::Ask(address) => ask(&file.read()?, &address.connect()?, out),
            Command::Do { action, device, value, showing } => {
                let value = value.as_deref().map(Json::from_typed);
                Order::from_action(&action, value.clone()).map_err(anyhow::Error::msg)?;
                let body = json!({ "device": device, "action": action, "value": value }).to_string();
                report(showing.post(&file.read()?, "/commands", &body)?, out)
            }
            Command::Token(showing) => {
                #[derive(Deserialize)]
                struct Traded {
                    token: String,
                    expires: Timestamp,
                }
                let Traded { token, expires } = showing.post(&file.read()?, "/presentations/token", "")?;
                output::note(format_args!("the token works until {}", output::local(expires, &TimeZone::system())));
                Ok(writeln!(out, "{}", plain(&token))?)
            }
            Command::Sign { method, path, body, showing } => {
                let call = Call::new(&method.to_uppercase(), &path, body.unwrap_or_default().as_bytes());
                Ok(writeln!(out, "{}", showing.sign(&file.read()?, &showing.address.connect()?, &call)?)?)
            }
        }
    }
}

impl Showing {
    fn sign(&self, wallet: &Wallet, home: &Remote, call: &Call) -> anyhow::Result<String> {
        let attributes = self.disclose.iter().cloned().collect();
        let presentation = wallet.present(&home.site, &home.ask()?, &attributes, call, Clock::system().now())?;
        Ok(format!("{} {presentation}", Presentation::SCHEME))
    }

    fn post<T: DeserializeOwned>(&self, wallet: &Wallet, path: &str, body: &str) -> anyhow::Result<T> {
        let home = self.address.connect()?;
        Ok(home.post(path, &self.sign(wallet, &home, &Call::new("POST", path, body.as_bytes()))?, body)?)
    }
}

fn list(wallet: &Wallet, out: &mut Out) -> anyhow::Result<()> {
    let now = Clock::system().now();
    let rows = wallet.contents().into_iter().map(|(card, grant)| {
        let [attributes, site, day, until] = columns(&grant);
        let expired = if grant.until.is_some_and(|until| until <= now) { " (expired)" } else { "" };
        [card.name().to_string(), attributes, site, day, until + expired]
    });
    Ok(output::table(out, ["issuer", "attributes", "site", "day", "renew before"], rows)?)
}

fn ask(wallet: &Wallet, home: &Remote, out: &mut Out) -> anyhow::Result<()> {
    let (ask, now) = (home.ask()?, Clock::system().now());
    ask.check(&home.site, now)?;
    let mut rows = Vec::new();
    for issuer in &ask.issuers {
        for attribute in &issuer.attributes {
            let learns = match wallet.preview(&ask, attribute) {
                Ok(disclosed) if disclosed.issuer == issuer.id => describe(&disclosed),
                Ok(_) => "nothing from this issuer".into(),
                Err(problem) => format!("nothing: {}", problem.message),
            };
            rows.push([attribute.to_string(), issuer.name.to_string(), learns]);
        }
    }
    if rows.is_empty() {
        return Ok(writeln!(out, "The home {} trusts no issuer.", home.site)?);
    }
    writeln!(
        out,
        "The home {} asks for these. It also learns your pseudonym there, which no other home sees.\n",
        home.site
    )?;
    Ok(output::table(out, ["attribute", "from", "if disclosed, it learns"], rows)?)
}

fn describe(disclosed: &Disclosed) -> String {
    let site = if disclosed.for_this_site { ", for this site" } else { "" };
    let day = if disclosed.terms.day.is_some() { ", for today" } else { "" };
    format!("{}{site}{day}", attributes(&disclosed.attributes))
}

/// Fails unless the order was carried out, so that a script cannot take a held one for a done one.
fn report(ending: Ending, out: &mut Out) -> anyhow::Result<()> {
    match ending {
        Ending::Done { record, state } => {
            Ok(writeln!(out, "record {record}: {}", state.map_or("done".into(), |state| plain(&state.to_string())))?)
        }
        Ending::Held { record, reason, .. } => {
            bail!("held until someone in the home approves record {record}: {reason}")
        }
        Ending::Refused { reason, .. } => bail!("refused: {reason}"),
        Ending::Rejected { record } => bail!("record {record}: rejected"),
        Ending::Failed { record, reason } => bail!("record {record} allowed it, but {reason}"),
    }
}
