//! An operator's key, and the network that it speaks to: validators, or a relay to Fabric.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, anyhow};
use ed25519_dalek::SigningKey;
use hearthgate_chain::{ChainError, Evidence, Finality, Genesis, Hash, Key, Proof};
use hearthgate_contracts::Rows;
use hearthgate_contracts::consortium::signers::{self, Role};
use hearthgate_contracts::consortium::{COMMON, Call, governance};
use hearthgate_types::terminal::{self, note, plain};
use hearthgate_types::{Direction, When};
use hearthgate_uplink::Uplink;
use hearthgate_uplink::network::{Caller, Network, Reading, Validators};
use hearthgate_uplink::relay::{self, Relay};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;
use serde_json::{Map, Value, json};
use tokio::runtime::{Builder, Runtime};

use super::Out;
use crate::now;
use hearthgate_validator::{folder, keys};

/// Validators make a block far more often than this.
const STALLED_SECONDS: i64 = 60;

#[derive(clap::Args)]
#[command(next_help_heading = "Access")]
pub(super) struct Access {
    /// The consortium's genesis file
    #[arg(long, global = true, value_name = "FILE", env = "HEARTHGATE_GENESIS", default_value = "genesis.json")]
    pub(super) genesis: PathBuf,
    /// Your private key, as a member or a user
    #[arg(long, global = true, value_name = "FILE", env = "HEARTHGATE_KEY", default_value = "member.key")]
    key: PathBuf,
    /// The socket of your relay, if the consortium runs on Fabric
    #[arg(long, global = true, value_name = "PATH", env = "HEARTHGATE_RELAY", default_value = relay::SOCKET)]
    relay: PathBuf,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

/// It connects when it is first used.
pub(super) struct Client {
    pub(super) genesis: Genesis,
    pub(super) secret: SigningKey,
    pub(super) key: Key,
    pub(super) json: bool,
    pub(super) caller: Caller,
    pub(super) runtime: Runtime,
    /// Holds the proof of the present validators, for when the founders have gone.
    saved: PathBuf,
}

/// Who a key is to the consortium.
#[derive(Serialize)]
pub(super) struct Identity {
    pub(super) role: Role,
    pub(super) name: String,
    pub(super) member: String,
}

impl Access {
    pub(super) fn connect(&self) -> anyhow::Result<Client> {
        self.connect_after(&[])
    }

    pub(super) fn connect_after(&self, handovers: &[Finality]) -> anyhow::Result<Client> {
        let genesis =
            folder::read_genesis(&self.genesis).map_err(|problem| problem.hint("name the file with --genesis"))?;
        let secret = keys::read(&self.key).map_err(|problem| problem.hint("name your key with --key"))?;
        let (key, runtime) = (keys::public(&secret), Builder::new_current_thread().enable_all().build()?);
        let saved = self.genesis.with_extension("validators");
        let network: Arc<dyn Network> = if genesis.fabric.is_some() {
            Arc::new(Relay::new(self.relay.clone(), genesis.id(), key))
        } else {
            let uplink = Uplink::new(&genesis, secret.clone(), handovers)?;
            // It is checked like any proof, so a file that is damaged or another consortium's does no harm.
            if let Some(proof) = fs::read_to_string(&saved).ok().and_then(|text| text.parse().ok()) {
                _ = uplink.resume(proof);
            }
            Arc::new(Validators::from(uplink))
        };
        let caller = Caller::new(network, secret.clone(), genesis.id());
        Ok(Client { genesis, secret, key, json: self.json, caller, runtime, saved })
    }
}

impl Client {
    /// The light client, for a job that needs validators.
    pub(super) fn uplink(&self) -> Result<&Uplink, ChainError> {
        self.caller.network.uplink().ok_or(ChainError::OnFabric)
    }

    /// The changes of validators that are known.
    pub(super) fn handovers(&self) -> Vec<Finality> {
        self.uplink().iter().flat_map(|uplink| uplink.succession().handovers().to_vec()).collect()
    }

    /// Signs a call and waits until it is final. Gives its transaction's id, and what it did.
    pub(super) fn call(&self, call: &Call) -> anyhow::Result<(Hash, String)> {
        let envelope = self.caller.sign(call).map_err(anyhow::Error::msg)?;
        let (id, submitted) = (envelope.id(), self.caller.network.submit(envelope));
        let (answer, _) = self.runtime.block_on(submitted).map_err(anyhow::Error::msg)?;
        self.save_validators();
        Ok((id, answer.done().map_err(|why| anyhow!("the consortium refused: {}", plain(&why)))?))
    }

    /// Makes a call, and prints what it did.
    pub(super) fn tell(&self, call: &Call, out: &mut Out) -> anyhow::Result<()> {
        let (_, done) = self.call(call)?;
        self.print(out, &json!({ "done": done }), &format!("done: {done}"))
    }

    pub(super) fn view(&self, prefixes: &[impl AsRef<str>]) -> anyhow::Result<Reading> {
        let prefixes: Vec<_> = prefixes.iter().map(|prefix| prefix.as_ref().to_owned()).collect();
        let view = self.runtime.block_on(self.caller.network.read(&prefixes)).map_err(anyhow::Error::msg)?;
        if now().duration_since(view.time).as_secs() > STALLED_SECONDS {
            note(format_args!(
                "warning: the newest block is from {}; the consortium may have stopped",
                local(view.time)
            ));
        }
        self.save_validators();
        Ok(view)
    }

    pub(super) fn read(&self, prefixes: &[impl AsRef<str>]) -> anyhow::Result<Rows> {
        Ok(self.view(prefixes)?.rows)
    }

    pub(super) fn common(&self) -> anyhow::Result<Rows> {
        self.read(&[COMMON])
    }

    pub(super) fn identity(&self, common: &Rows) -> anyhow::Result<Identity> {
        if let Some((name, _)) = governance::members(common)?.into_iter().find(|(_, key)| *key == self.key) {
            return Ok(Identity { role: Role::Member, member: name.clone(), name });
        }
        let mut users = signers::users(common)?.into_iter();
        let user = users.find(|user| user.claims.key == self.key && user.revoked.is_none());
        let claims = user.with_context(|| format!("{} is the key of no member and no user", self.key))?.claims;
        Ok(Identity { role: Role::User, name: claims.name.into(), member: claims.member.into() })
    }

    /// The value with `--json`, and else the text.
    pub(super) fn print(&self, out: &mut Out, value: &impl Serialize, text: &str) -> anyhow::Result<()> {
        if self.json {
            return Ok(writeln!(out, "{}", serde_json::to_string_pretty(value)?)?);
        }
        Ok(text.lines().try_for_each(|line| writeln!(out, "{}", plain(line)))?)
    }

    /// A table, or with `--json` an array of objects with the columns as their keys.
    pub(super) fn table<const N: usize>(
        &self,
        out: &mut Out,
        columns: [&str; N],
        rows: Vec<[Value; N]>,
    ) -> anyhow::Result<()> {
        if self.json {
            return self.print(out, &objects(columns, rows), "");
        }
        let titles = columns.map(|column| column.replace('_', " "));
        Ok(terminal::table(out, titles.each_ref().map(String::as_str), rows.into_iter().map(|row| row.map(cell)))?)
    }

    /// A time for a table: local for people, and RFC 3339 for programs.
    pub(super) fn time(&self, time: Timestamp) -> Value {
        if self.json { time.to_string() } else { local(time) }.into()
    }

    fn save_validators(&self) {
        let (ledger, handovers) = (self.genesis.id(), self.handovers());
        let Some(finality) = handovers.last().cloned() else { return };
        let text = Proof { ledger, handovers, finality, sections: Vec::new() }.to_string();
        if fs::read_to_string(&self.saved).ok().is_none_or(|saved| saved != text)
            && let Err(error) = write(&self.saved, &text)
        {
            note(format_args!("warning: the change of validators is not saved: {error:#}"));
        }
    }
}

/// The block that rows are from. Fabric does not say.
pub(super) fn height(view: &Reading) -> Option<u64> {
    view.proof.as_ref().and_then(Evidence::proof).map(|proof| proof.finality.header.height)
}

pub(super) fn objects<const N: usize>(columns: [&str; N], rows: Vec<[Value; N]>) -> Vec<Map<String, Value>> {
    rows.into_iter().map(|row| columns.into_iter().map(String::from).zip(row).collect()).collect()
}

pub(super) fn write(path: &Path, text: &str) -> anyhow::Result<()> {
    fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
}

pub(super) fn local(time: Timestamp) -> String {
    terminal::local(time, &TimeZone::system())
}

/// A time ahead, as it was typed after `option`.
pub(super) fn when(option: &str, text: &str) -> anyhow::Result<When> {
    let now = now().to_zoned_datetime(TimeZone::system());
    When::parse(text, &now, Direction::Future).map_err(|cause| anyhow!("{option}: {cause}"))
}

fn cell(value: Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::String(text) => text,
        Value::Array(items) => items.into_iter().map(cell).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}
