//! The homes against real validators. Each is a light client under its own key, and checks every answer's proof.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, TryStreamExt, stream};
use hearthgate_contracts::consortium::{COMMON, Call, homes};
use hearthgate_uplink::Uplink;
use hearthgate_uplink::network::Validators;
use serde::Serialize;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::Consortium;
use super::homes::{Founder, Home};
use super::load::{Client, JOINING_AT_ONCE, saturate};
use crate::devnet::Devnet;
use crate::figures::{bytes_under, median, milliseconds};

const PAIRS_A_SECOND: u64 = 15;
/// Lets the validators finish saving and pruning what the load left.
const SETTLE: Duration = Duration::from_secs(2);

pub(super) struct Network<'a> {
    devnet: &'a Devnet,
    homes: Vec<Arc<Client>>,
    watches: JoinSet<anyhow::Result<()>>,
}

#[derive(Default, Serialize)]
pub(super) struct Figures {
    full_evaluations_per_second: f64,
    full_evaluations: usize,
    /// Under that load.
    loaded_p50_ms: f64,
    validator_cpu_us_per_full_evaluation: f64,
    /// One validator's folder, with the recent blocks that it will prune.
    disk_bytes_per_full_evaluation: f64,
    empty_p50_ms: f64,
    full_evaluation_p50_ms: f64,
    full_over_empty: f64,
    /// Of the validator with the most.
    validator_peak_mib: f64,
    validator_idle_cpu_percent: f64,
}

impl<'a> Network<'a> {
    /// Registers the homes. Each then watches its part of the state, as a gateway does.
    pub(super) async fn join(devnet: &'a Devnet, founder: &Founder, options: &Consortium) -> anyhow::Result<Self> {
        // They share the certificates that they have checked, as the load has no machine of its own.
        let shared = &Uplink::new(&devnet.genesis, founder.key.clone(), &[])?.with_deadline(Duration::from_secs(60));
        shared.read(&[COMMON]).await?;
        let join = |number| async move {
            let home = Home::new(founder, options.seed, number)?;
            let (uplink, prefixes) = (shared.as_key(home.key.clone()), [COMMON.to_owned(), homes::prefix(&home.name)]);
            let client = Client::join(founder, home, Arc::new(Validators::from(uplink.clone()))).await?;
            anyhow::Ok((uplink.read(&prefixes).await?, prefixes, uplink, client))
        };
        let joined: Vec<_> = stream::iter(0..options.homes).map(join).buffered(JOINING_AT_ONCE).try_collect().await?;
        let mut network = Self { devnet, homes: Vec::new(), watches: JoinSet::new() };
        for (mut view, prefixes, uplink, client) in joined {
            network.homes.push(client);
            network.watches.spawn(async move {
                loop {
                    view = uplink.watch(&prefixes, &view).await?;
                }
            });
        }
        Ok(network)
    }

    pub(super) async fn work(&self, seconds: u64) -> anyhow::Result<Figures> {
        let (mut empty, mut full) = (Vec::new(), Vec::new());
        for client in self.homes.iter().cycle().take((seconds * PAIRS_A_SECOND) as usize) {
            let started = Instant::now();
            client.call(&Call::Nothing).await?;
            empty.push(milliseconds(started));
            full.push(client.evaluate().await?);
        }
        let (empty_p50_ms, full_evaluation_p50_ms) = (median(empty), median(full));
        let full_over_empty = full_evaluation_p50_ms / empty_p50_ms;
        Ok(Figures { empty_p50_ms, full_evaluation_p50_ms, full_over_empty, ..self.load(seconds).await? })
    }

    pub(super) async fn idle(mut self, figures: Figures, seconds: u64) -> anyhow::Result<Figures> {
        sleep(SETTLE).await;
        let (before, started) = (self.devnet.cpu()?, Instant::now());
        sleep(Duration::from_secs(seconds)).await;
        let used = self.devnet.cpu()?.into_iter().zip(before).map(|(after, before)| after - before).max();
        let validator_idle_cpu_percent = 100.0 * used.unwrap_or_default().div_duration_f64(started.elapsed());
        if let Some(ended) = self.watches.try_join_next() {
            ended??;
        }
        let peaks =
            self.devnet.validators.iter().map(|validator| validator.peak_mib()).collect::<Result<Vec<_>, _>>()?;
        let validator_peak_mib = peaks.into_iter().fold(0.0, f64::max);
        Ok(Figures { validator_idle_cpu_percent, validator_peak_mib, ..figures })
    }

    async fn load(&self, seconds: u64) -> anyhow::Result<Figures> {
        let folder = self.devnet.folder.path().join(super::homes::MEMBER);
        let (disk, cpu) = (bytes_under(&folder)?, self.devnet.cpu()?.into_iter().sum::<Duration>());
        let load = saturate(&self.homes, seconds).await?;
        let (cpu, all) = (self.devnet.cpu()?.into_iter().sum::<Duration>() - cpu, load.all as f64);
        // Pruning may take a file away between listing it and measuring it.
        let grown = bytes_under(&folder).or_else(|_| bytes_under(&folder))?.saturating_sub(disk);
        Ok(Figures {
            full_evaluations_per_second: load.measured as f64 / seconds as f64,
            full_evaluations: load.measured,
            loaded_p50_ms: load.p50_ms,
            validator_cpu_us_per_full_evaluation: cpu.as_secs_f64() * 1e6 / all / self.devnet.validators.len() as f64,
            disk_bytes_per_full_evaluation: grown as f64 / all,
            ..Figures::default()
        })
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (what, value, decimals) in [
            ("An empty transaction alone, p50 ms", self.empty_p50_ms, 1),
            ("A full evaluation alone, p50 ms", self.full_evaluation_p50_ms, 1),
            ("  over an empty transaction", self.full_over_empty, 2),
            ("Full evaluations a second", self.full_evaluations_per_second, 0),
            ("  p50 ms at that rate", self.loaded_p50_ms, 0),
            ("  a validator's CPU for each, µs", self.validator_cpu_us_per_full_evaluation, 0),
            ("  a validator's disk for each, unpruned", self.disk_bytes_per_full_evaluation, 0),
            ("A validator's peak, MiB", self.validator_peak_mib, 0),
            ("A validator when idle, % of a core", self.validator_idle_cpu_percent, 2),
        ] {
            writeln!(f, "  {what:44}{value:>9.decimals$}")?;
        }
        Ok(())
    }
}
