//! What is measured of one ledger, whichever it is.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Error, ensure};
use ed25519_dalek::SigningKey;
use futures_util::{StreamExt, TryStreamExt, stream};
use hearthgate_contracts::consortium::Call;
use hearthgate_contracts::consortium::orders::{self, NewOrder, OrderId, Target};
use hearthgate_types::Order;
use hearthgate_uplink::network::{Caller, Network};
use jiff::SignedDuration;
use serde::Serialize;

use super::Fabric;
use super::routes::Routed;
use crate::consortium::homes::{Founder, Home, MEMBER, steered};
use crate::consortium::load::{Client, JOINING_AT_ONCE, saturate};
use crate::figures::{bytes_under, median, milliseconds};
use crate::process::Pid;

/// Requests alone are timed until there are so many, or for so long.
const ALONE: usize = 100;
const ALONE_SECONDS: u64 = 3;

type Connect<'a> = dyn Fn(&str, &SigningKey) -> anyhow::Result<Arc<dyn Network>> + 'a;

pub(super) struct Trial<'a> {
    pub(super) name: String,
    pub(super) founder: Founder,
    /// Gives a name and its key their own connection.
    pub(super) connect: &'a Connect<'a>,
    /// Where one node keeps the ledger.
    pub(super) blocks: PathBuf,
    /// Each with its kind.
    pub(super) processes: Vec<(&'a str, Pid)>,
}

#[derive(Serialize)]
pub(super) struct Figures {
    pub(super) name: String,
    pub(super) alone_p50_ms: f64,
    pub(super) per_second: f64,
    pub(super) loaded_p50_ms: f64,
    /// For each full evaluation: a validator's whole folder, unpruned, or a peer's block files alone.
    pub(super) ledger_bytes: f64,
    pub(super) order_ms: f64,
    /// Of the largest process of each kind, after all of it.
    pub(super) peak_mib: BTreeMap<String, f64>,
    pub(super) routed: Option<Routed>,
}

impl Trial<'_> {
    pub(super) async fn run(self, options: &Fabric, routes: Option<&[bool]>) -> anyhow::Result<Figures> {
        let join = async |number| {
            let home = Home::new(&self.founder, options.seed, number)?;
            let network = (self.connect)(&home.name, &home.key)?;
            Client::join(&self.founder, home, network).await
        };
        let homes: Vec<_> = stream::iter(0..options.homes).map(join).buffered(JOINING_AT_ONCE).try_collect().await?;
        let (mut alone, started) = (Vec::new(), Instant::now());
        for client in homes.iter().cycle().take(ALONE).take_while(|_| started.elapsed().as_secs() < ALONE_SECONDS) {
            alone.push(client.evaluate().await?);
        }
        let (before, load) = (bytes_under(&self.blocks)?, saturate(&homes, options.seconds).await?);
        // Pruning may take a file away between listing it and measuring it.
        let grown = bytes_under(&self.blocks).or_else(|_| bytes_under(&self.blocks))?.saturating_sub(before);
        let routed = if let Some(routes) = routes { Some(Routed::count(&homes, routes).await?) } else { None };
        let (order_ms, mut peak_mib) = (self.order(&homes).await?, BTreeMap::new());
        for (kind, pid) in &self.processes {
            let peak = peak_mib.entry((*kind).into()).or_insert(0.0);
            *peak = pid.peak_mib()?.max(*peak);
        }
        Ok(Figures {
            name: self.name,
            alone_p50_ms: median(alone),
            per_second: load.measured as f64 / options.seconds as f64,
            loaded_p50_ms: load.p50_ms,
            ledger_bytes: grown as f64 / load.all as f64,
            order_ms,
            peak_mib,
            routed,
        })
    }

    /// The largest transaction there is, and then the largest read. It gives the time of the first.
    async fn order(&self, homes: &[Arc<Client>]) -> anyhow::Result<f64> {
        let Founder { genesis, key } = &self.founder;
        let caller = Caller::new((self.connect)(MEMBER, key)?, key.clone(), genesis.id());
        let (id, mut names) = (OrderId { member: MEMBER.into(), name: "lab".into() }, Vec::new());
        for client in homes {
            names.push(client.home.lock().await.name.clone());
        }
        let targets =
            names.iter().flat_map(|home| steered().map(move |device| Target(home.into(), device.into()))).collect();
        let (name, expires, started) = (id.name.clone(), caller.now() + SignedDuration::from_hours(1), Instant::now());
        let order = NewOrder { name, order: Order::SwitchOff, until: None, expires, targets };
        caller.tell(&Call::Order(order.into())).await.map_err(Error::msg)?;
        let (taken, prefixes) =
            (milliseconds(started), Vec::from_iter(names.iter().map(|home| orders::tasks_prefix(home, &id))));
        let tasks = caller.network.read(&prefixes).await.map_err(Error::msg)?.rows.len();
        ensure!(tasks == names.len() * steered().count(), "the order left {tasks} tasks");
        Ok(taken)
    }
}
