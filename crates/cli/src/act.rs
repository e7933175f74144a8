//! `hearthgate do` and `hearthgate hold`.

use std::io::Write;

use anyhow::bail;
use hearthgate_devices::Ending;
use hearthgate_gateway::settings::MqttSettings;
use hearthgate_gateway::{Approver, Credential, Hold, Home};
use hearthgate_types::{EntityId, Intent, Json, Order, RecordIndex};

use crate::control::Call;
use crate::output::{self, Out};
use crate::place::Place;

#[derive(clap::Args)]
pub(crate) struct Do {
    /// Such as switchOn, unlock, setPower or read
    action: String,
    device: String,
    /// Watts, a percentage, degrees Celsius or a mode, as the action needs
    #[arg(allow_negative_numbers = true)]
    value: Option<String>,
    /// The user to ask as
    #[arg(long = "as", value_name = "USER", default_value = "owner")]
    user: String,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List the commands that wait for approval
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Decide a held command again, as approved, and carry it out
    Approve(Ruling),
    /// Turn a held command down
    Reject(Ruling),
}

#[derive(clap::Args)]
pub(crate) struct Ruling {
    /// The hold's id
    id: u64,
    /// The user to act as, who needs the action `approve` [default: the system account, which needs no rule]
    #[arg(long = "as", value_name = "USER")]
    user: Option<String>,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
struct Options {
    /// The broker, if no gateway is running [default: from hearthgate.toml]
    #[arg(long, value_name = "ADDR", value_parser = MqttSettings::check_upstream)]
    mqtt_upstream: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Do {
    pub(crate) fn run(self, place: &Place, out: &mut Out) -> anyhow::Result<()> {
        let order = Order::from_action(&self.action, self.value.as_deref().map(Json::from_typed))
            .map_err(anyhow::Error::msg)?;
        let call = Call::Order(local(place, &self.user), Intent { device: self.device.as_str().into(), order });
        self.options.make(call, &place.open()?, out)
    }
}

impl Command {
    pub(crate) fn run(self, place: &Place, out: &mut Out) -> anyhow::Result<()> {
        let home = place.open()?;
        let approver = |user: Option<String>| match user {
            Some(user) => Approver::Caller(local(place, &user)),
            None => Approver::Operator(place.by.as_str().into()),
        };
        match self {
            Self::List { json } => list(&home, json, out),
            Self::Approve(it) => it.options.make(Call::Approve(approver(it.user), RecordIndex(it.id)), &home, out),
            Self::Reject(it) => it.options.make(Call::Reject(approver(it.user), RecordIndex(it.id)), &home, out),
        }
    }
}

impl Options {
    /// Fails unless what was asked has happened, so that a script cannot take a held command for a done one.
    fn make(self, call: Call, home: &Home, out: &mut Out) -> anyhow::Result<()> {
        let ending: Ending = call.make(home, self.mqtt_upstream.as_deref())?;
        if self.json {
            output::json(out, &ending)?;
        }
        let line = match ending {
            Ending::Done { record, state: None } => format!("record {record}: done"),
            Ending::Done { record, state: Some(state) } => format!("record {record}: {state}"),
            Ending::Rejected { record } => format!("record {record}: rejected"),
            Ending::Held { record, reason, expires } => {
                let until = output::local(expires, home.zone());
                bail!("held until {until}: {reason}\n  hint: `hearthgate hold approve {record}` carries it out")
            }
            Ending::Refused { record: Some(record), reason } => {
                bail!("refused: {reason}\n  hint: `hearthgate explain {record}` says why")
            }
            Ending::Refused { record: None, reason } => bail!("refused: {reason}"),
            Ending::Failed { record, reason } => bail!("record {record} allowed it, but {reason}"),
        };
        if !self.json {
            writeln!(out, "{}", output::plain(&line))?;
        }
        Ok(())
    }
}

fn local(place: &Place, user: &str) -> Credential {
    Credential::Local { by: place.by.as_str().into(), subject: EntityId::from_typed(user, EntityId::USER) }
}

fn list(home: &Home, json: bool, out: &mut Out) -> anyhow::Result<()> {
    let mut holds = Hold::all(home.reader())?;
    holds.retain(|hold| hold.expires > home.clock().now());
    if json {
        return output::json(out, &holds.iter().map(Hold::public).collect::<Vec<_>>());
    }
    let rows = holds.iter().map(|hold| {
        let (who, until) = (output::short(&hold.subject, EntityId::USER), output::local(hold.expires, home.zone()));
        [hold.id.to_string(), who, hold.summary(), until, hold.grounds()]
    });
    Ok(output::table(out, ["id", "from", "command", "lapses", "why"], rows)?)
}
