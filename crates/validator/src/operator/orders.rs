//! One order to many homes, and what became of it in each.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use hearthgate_contracts::consortium::orders::{self, Addressees, Conduct, NewOrder, OrderId, Sent, Target, Task};
use hearthgate_contracts::consortium::signers::Role;
use hearthgate_contracts::consortium::{Call, ENVELOPE_BYTES, check_name, homes};
use hearthgate_types::terminal::note;
use hearthgate_types::{DeviceKind, Json, Order, Source, Watts};
use hearthgate_uplink::network::{Reading, UNREACHABLE};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::access::{Client, height, local, objects, when, write};
use super::{Out, listings, targets};
use crate::now;

const POLL: Duration = Duration::from_millis(300);
const COLUMNS: [&str; 6] = ["home", "device", "result", "at", "measured_w", "reason"];
const RESULTS: [&str; 7] = ["carried out", "lifted", "refused", "failed", "waiting", "not reached", "not shared"];

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Send an order, such as: send limit 4.2kW --for 2h --to-file chargers.csv
    Send(Box<Send>),
    /// List your organisation's orders
    List,
    /// For each device: whether the order was carried out, refused and why, or not reached
    Show {
        /// The order
        name: String,
        /// First wait so many seconds at most, until every home has answered
        #[arg(long, value_name = "SECONDS", default_value_t = 0)]
        wait: u32,
    },
    /// Write a file that proves what became of an order. `hearthgate verify` checks it offline
    Evidence {
        /// The order
        name: String,
        /// The homes that it covers. It shows nothing of others [default: all]
        homes: Vec<String>,
        /// The file to write [default: NAME.evidence]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
}

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("targets").required(true).multiple(true)))]
pub(crate) struct Send {
    /// `limit`, or an action such as setPower, switchOff, setTemperature or setMode
    action: String,
    /// Its value, such as 4.2kW
    #[arg(allow_hyphen_values = true)]
    value: Option<String>,
    /// How long a limit holds, such as 2h; or when it ends
    #[arg(long = "for", visible_alias = "until", value_name = "TIME")]
    until: Option<String>,
    /// Devices, as HOME/DEVICE
    #[arg(long, group = "targets", num_args = 1.., value_name = "HOME/DEVICE")]
    to: Vec<String>,
    /// A file of HOME/DEVICE lines, or a CSV file with the columns home and device
    #[arg(long, group = "targets", value_name = "FILE")]
    to_file: Option<PathBuf>,
    /// Every device of this kind in your organisation's homes, such as charger
    #[arg(long, group = "targets", value_name = "KIND")]
    to_all: Option<DeviceKind>,
    /// The device, where only a home is given
    #[arg(long, value_name = "NAME")]
    device: Option<String>,
    /// No home starts on it after this [default: when a limit ends, or else 15m]
    #[arg(long, value_name = "TIME")]
    expires: Option<String>,
    /// A name can be used once, so sending again under it is safe [default: the date and time]
    #[arg(long)]
    name: Option<String>,
    /// Wait so many seconds at most for the homes' answers, and show them
    #[arg(long, value_name = "SECONDS")]
    wait: Option<u32>,
    /// List the devices that it would go to, and send nothing
    #[arg(long)]
    dry_run: bool,
}

impl Command {
    pub(super) fn run(self, client: &Client, out: &mut Out) -> anyhow::Result<()> {
        let you = client.identity(&client.common()?)?;
        let id =
            |name: &str| check_name(name).map(|()| OrderId { member: you.member.as_str().into(), name: name.into() });
        match self {
            Self::Send(send) => {
                ensure!(
                    send.to_all.is_none() || you.role == Role::Member,
                    "--to-all needs a member's key, to list homes"
                );
                let name = send.name.clone().unwrap_or_else(|| now().strftime("%Y%m%d-%H%M%S%.3f").to_string());
                send.run(client, &id(&name)?, out)
            }
            Self::List => {
                let all = orders::sent(&client.read(&[orders::sent_prefix(&you.member)])?, &you.member)?;
                let row = |(sent, devices): &(Sent, usize)| {
                    [json!(sent.id.name), client.time(sent.time), json!(sent.by), json!(devices), json!(describe(sent))]
                };
                client.table(out, ["name", "sent", "by", "devices", "order"], all.iter().map(row).collect())
            }
            Self::Show { name, wait } => show(client, &id(&name)?, wait, out),
            Self::Evidence { name, homes, out: file } => {
                let id = id(&name)?;
                let mut targets = find(client, &id)?.1.tasks;
                for home in &homes {
                    ensure!(targets.iter().any(|target| target.0 == home), "the order {name} did not go to {home}");
                }
                targets.retain(|target| homes.is_empty() || homes.iter().any(|home| target.0 == home));
                let (view, file) =
                    (tasks(client, &id, &targets)?, file.unwrap_or_else(|| format!("{name}.evidence").into()));
                write(&file, &view.proof.as_ref().context("the ledger gave no proof")?.to_string())?;
                let (shown, count, height) = (file.display(), targets.len(), height(&view));
                let as_of = height.map_or_else(|| local(view.time), |height| format!("block {height}"));
                let text = format!(
                    "wrote {shown}, for {} as of {as_of}. Anyone can check it with:\n  \
                     hearthgate verify --genesis genesis.json {shown}",
                    devices(count)
                );
                client.print(out, &json!({ "file": file, "devices": count, "height": height }), &text)
            }
        }
    }
}

impl Send {
    fn run(&self, client: &Client, id: &OrderId, out: &mut Out) -> anyhow::Result<()> {
        let (name, limit) = (&id.name, self.action == "limit");
        ensure!(!limit || self.until.is_some(), "a limit needs an end; add, say, --for 2h");
        ensure!(limit || self.until.is_none(), "only a limit holds for a time; leave out --for");
        let order = if limit || self.action == "setPower" {
            let value =
                self.value.as_deref().with_context(|| format!("{} needs a power, such as 4.2kW", self.action))?;
            power(value).map(Order::SetPower)
        } else {
            Order::from_action(&self.action, self.value.as_deref().map(Json::from_typed))
        };
        let until = self.until.as_ref().map(|text| when("--for", text)).transpose()?.map(|until| until.end);
        let expires = match (&self.expires, until) {
            (None, Some(until)) => until,
            (text, _) => when("--expires", text.as_deref().unwrap_or("15m"))?.end,
        };
        let (order, targets) = (order.map_err(|cause| anyhow!(cause))?, self.targets(client, &id.member)?);
        if self.dry_run {
            let rows = targets.iter().map(|Target(home, device)| [json!(home), json!(device)]);
            return client.table(out, ["home", "device"], rows.collect());
        }
        let new = NewOrder { name: name.clone(), order, until, expires, targets };
        client.call(&Call::Order(new.into())).map_err(|error| match error.to_string() {
            cause if cause.starts_with(UNREACHABLE) => {
                anyhow!(
                    "{error}\n  hint: the order may still arrive; send it again with --name {name}, and it runs once"
                )
            }
            _ => error,
        })?;
        let (sent, Addressees { tasks, unknown }) = find(client, id)?;
        if let Some(Target(home, device)) = unknown.first() {
            note(format_args!("warning: no home shares {} of the devices, such as {home}/{device}", unknown.len()));
        }
        if let Some(wait) = self.wait {
            return show(client, id, wait, out);
        }
        let text = format!(
            "sent {name} to {}: {}\nSee what became of it with: hearthgate-validator order show {name}",
            devices(tasks.len()),
            describe(&sent)
        );
        client.print(out, &json!({ "name": name, "devices": tasks.len(), "not_shared": unknown }), &text)
    }

    fn targets(&self, client: &Client, member: &str) -> anyhow::Result<BTreeSet<Target>> {
        let device = self.device.as_deref();
        let mut all = BTreeSet::new();
        for text in self.to.iter().flat_map(|list| list.split(',')).filter(|text| !text.is_empty()) {
            all.insert(targets::argument(text, device).map_err(|cause| anyhow!("--to: {cause}"))?);
        }
        if let Some(path) = &self.to_file {
            all.extend(targets::read(&Source::read(path)?, device)?);
        }
        if let Some(kind) = self.to_all {
            let (gateways, state) = listings::gateways(client, homes::devices_prefix)?;
            for home in gateways.iter().filter(|it| it.claims.member == member).map(|it| &it.claims.name) {
                let devices = homes::devices(&state, home)?.into_iter().filter(|(_, device)| device.kind == kind);
                all.extend(devices.map(|(name, _)| Target(home.clone(), name)));
            }
            ensure!(!all.is_empty(), "no home of {member} shares a {kind}");
        }
        ensure!(all.len() <= orders::TARGETS, "an order takes at most {} devices, not {}", orders::TARGETS, all.len());
        let room = ENVELOPE_BYTES - 2048;
        ensure!(serde_json::to_vec(&all)?.len() <= room, "the devices' names do not fit in one order; split it in two");
        Ok(all)
    }
}

/// Reads a power with its unit. A bare number is refused, as 11 may be watts or kilowatts.
pub(super) fn power(text: &str) -> Result<Watts, String> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let watts = match (number.trim().parse::<f64>(), unit.trim()) {
        // 4.200 W is four thousand to some, and four to others.
        (Ok(watts), "W" | "w") if !number.contains('.') => watts,
        (Ok(kilowatts), "kW" | "kw" | "KW") => kilowatts * 1e3,
        (Ok(megawatts), "MW") => megawatts * 1e6,
        _ => f64::NAN,
    };
    if watts.abs() < 1e12 {
        Ok(Watts(watts.round() as i64))
    } else {
        Err(format!("{text:?} is not a power; write it as 4.2kW or 4200W"))
    }
}

fn find(client: &Client, id: &OrderId) -> anyhow::Result<(Sent, Addressees)> {
    let state = client.read(&[orders::sent_prefix(&id.member) + &id.name, orders::addressees_key(id)])?;
    let sent = orders::sent(&state, &id.member)?.into_iter().map(|(sent, _)| sent).find(|sent| sent.id == *id);
    let found = sent.zip(orders::addressees(&state, id)?);
    found.with_context(|| format!("{} has no order {}; `order list` names those that are kept", id.member, id.name))
}

fn tasks(client: &Client, id: &OrderId, targets: &[Target]) -> anyhow::Result<Reading> {
    let prefixes: BTreeSet<_> = targets.iter().map(|target| orders::tasks_prefix(&target.0, id)).collect();
    client.view(&Vec::from_iter(prefixes))
}

fn show(client: &Client, id: &OrderId, wait_seconds: u32, out: &mut Out) -> anyhow::Result<()> {
    let (sent, addressees) = find(client, id)?;
    let deadline = Instant::now() + Duration::from_secs(wait_seconds.into());
    let (view, mut found) = loop {
        let view = tasks(client, id, &addressees.tasks)?;
        let found = orders::tasks(&view.rows, "home/")?;
        if found.iter().all(|task| task.result.is_some()) || view.time >= sent.expires || Instant::now() >= deadline {
            break (view, found);
        }
        std::thread::sleep(POLL);
    };
    found.sort_by(|first, second| first.target.cmp(&second.target));
    let mut table: Vec<_> = found.iter().map(|task| row(client, task, view.time)).collect();
    table.extend(addressees.unknown.iter().map(|Target(home, device)| {
        [json!(home), json!(device), json!("not shared"), Value::Null, Value::Null, json!("no home shares this device")]
    }));
    let counts = RESULTS.map(|result| (result, table.iter().filter(|row| row[2] == result).count()));
    if client.json {
        let counts: Value = counts.iter().map(|(result, count)| (result.replace(' ', "_"), *count)).collect();
        let shown =
            json!({ "order": sent, "height": height(&view), "counts": counts, "devices": objects(COLUMNS, table) });
        return client.print(out, &shown, "");
    }
    let counts: Vec<_> =
        counts.iter().filter(|it| it.1 > 0).map(|(result, count)| format!("{count} {result}")).collect();
    client.print(
        out,
        &(),
        &format!("{}: {}, sent by {} at {}\n\n", id.name, describe(&sent), sent.by, local(sent.time)),
    )?;
    client.table(out, COLUMNS, table)?;
    Ok(writeln!(out, "\n{}", counts.join(", "))?)
}

fn row(client: &Client, task: &Task, now: Timestamp) -> [Value; 6] {
    let (result, reason) = match task.result.as_ref().map(|(conduct, _)| conduct) {
        Some(Conduct::CarriedOut) if task.lifted.is_some() => ("lifted", Some("the household lifted the limit early")),
        Some(Conduct::CarriedOut) => ("carried out", None),
        Some(Conduct::Refused(reason)) => ("refused", Some(reason.as_str())),
        Some(Conduct::Failed(reason)) => ("failed", Some(reason.as_str())),
        None if now < task.sent.expires => ("waiting", None),
        None => ("not reached", task.verdict.as_ref().map(|_| "the home asked for a verdict, and reported nothing")),
    };
    let at = task.lifted.or(task.result.as_ref().map(|(_, time)| *time)).map(|time| client.time(time));
    let measured = task.measured.map(|(watts, _)| watts);
    [json!(task.target.0), json!(task.target.1), json!(result), json!(at), json!(measured), json!(reason)]
}

fn devices(count: usize) -> String {
    format!("{count} device{}", if count == 1 { "" } else { "s" })
}

fn describe(sent: &Sent) -> String {
    match (&sent.order, sent.until) {
        (Order::SetPower(watts), Some(until)) => format!("limit to {} W until {}", watts.0, local(until)),
        (order, _) => {
            order.context().iter().fold(order.action().into(), |text, (key, value)| format!("{text} {key}={value}"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn power_needs_a_unit_and_one_reading() {
        for (text, watts) in [("4.2kW", 4200), ("4.2 kw", 4200), ("4200W", 4200), ("-3kW", -3000), ("1.5MW", 1_500_000)]
        {
            assert_eq!(power(text), Ok(Watts(watts)));
        }
        for text in ["11", "4.200W", "4,200kW", "5mW", "infkW", "kW", "4kWh"] {
            assert!(power(text).is_err(), "{text}");
        }
    }
}
