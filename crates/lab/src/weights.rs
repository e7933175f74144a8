//! `hearthgate-lab weights`: what a whole round of a very large task costs the validators, and the homes that wait for
//! their verdicts meanwhile. The homes send random updates, as training is not what is measured.

use std::cell::Cell;
use std::fmt;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail, ensure};
use ed25519_dalek::SigningKey;
use futures_util::future::try_join_all;
use hearthgate_contracts::consortium::learning::{self, Round, Step};
use hearthgate_contracts::consortium::{Answer, Call};
use hearthgate_depot::{Depot, DepotError};
use hearthgate_learning::weights::{self, Kind};
use hearthgate_learning::{Address, Column, Draft, Model, Optimizer, Recipe, Table, Target, Task};
use hearthgate_uplink::Uplink;
use hearthgate_uplink::network::{Caller, Validators};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::Serialize;
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};

use crate::consortium::homes::{Founder, Home, MEMBER};
use crate::devnet::Devnet;
use crate::figures::bytes_under;
use crate::load::Run;
use crate::testbed::Testbed;

const TASK: &str = "large";
const HOMES: u64 = 4;
const REQUEST_EVERY: Duration = Duration::from_millis(50);
const LONGEST_ROUND: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
pub(crate) struct Weights {
    /// Fixes the homes and the weights
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The size of the model. The run takes 45 times as much of the disk
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..=260))]
    megabytes: u32,
    /// How long requests are timed before any weights move
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u64).range(1..=600))]
    idle_seconds: u64,
    #[command(flatten)]
    testbed: Testbed,
}

#[derive(Serialize)]
pub(crate) struct Report {
    model_bytes: u64,
    /// The updates that counted.
    homes: u32,
    stages: Vec<Stage>,
}

#[derive(Serialize)]
struct Stage {
    name: &'static str,
    seconds: f64,
    full_evaluations: u64,
    p50_ms: f64,
    p99_ms: f64,
    worst_ms: f64,
    /// Of the validator with the most, since its start.
    validator_peak_mib: f64,
    /// One validator's blocks and state.
    ledger_bytes: u64,
}

struct Client {
    caller: Caller,
    store: hearthgate_depot::Validators,
}

/// A home that takes no part in the task, and keeps asking for verdicts.
struct Bystander<'a> {
    devnet: &'a Devnet,
    home: Home,
    client: Client,
    stages: Vec<Stage>,
}

impl Weights {
    pub(crate) fn run(&self) -> anyhow::Result<Report> {
        let devnet = self.testbed.start()?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(self.measure(&devnet))
    }

    async fn measure(&self, devnet: &Devnet) -> anyhow::Result<Report> {
        let terms = terms(self.megabytes);
        let parameters = terms.model.parameters();
        let model_bytes = Kind::Model.bytes(parameters);
        let blob = |number, kind| random_blob(devnet.folder.path(), self.seed + number, kind, parameters);
        let mut first = blob(0, Kind::Model)?;
        let updates = (1..=HOMES).map(|number| blob(number, Kind::Update)).collect::<Result<Vec<_>, _>>()?;

        let founder = Founder { key: devnet.member_key(MEMBER)?, genesis: devnet.genesis.clone() };
        let member = Client::new(&founder, &founder.key)?;
        member.caller.network.read(&[learning::PUBLIC.into()]).await.map_err(anyhow::Error::msg)?;
        let mut homes = try_join_all((0..=HOMES).map(|number| Client::join(&founder, self.seed, number))).await?;
        let (home, client) = homes.pop().context("there is no home")?;
        let mut bystander = Bystander { devnet, home, client, stages: Vec::new() };

        let idle = async {
            sleep(Duration::from_secs(self.idle_seconds)).await;
            Ok(())
        };
        bystander.during("No weights move", idle).await?;
        let publish = async {
            let first = member.transfer(move |store| store.put(&mut first)).await?;
            member.step(Step::Publish(Task { terms, parameters, first }.into())).await.map(|()| first)
        };
        let first = bystander.during("The member publishes", publish).await?;
        let take_part = homes.iter().zip(updates).map(async |((_, home), mut update)| {
            home.step(Step::Join(TASK.into())).await?;
            home.fetch(first, model_bytes).await?;
            let address = home.transfer(move |store| store.put(&mut update)).await?;
            home.step(Step::Update { task: TASK.into(), round: 1, address }).await
        });
        bystander.during("Homes fetch and send", try_join_all(take_part)).await?;
        let round = bystander.during("Validators aggregate", member.first_round()).await?;
        ensure!(round.weights != first, "the round left the model as it was");
        bystander
            .during("A home fetches the result", async {
                let (_, home) = &homes[0];
                home.first_round().await?;
                home.fetch(round.weights, model_bytes).await
            })
            .await?;
        Ok(Report { model_bytes, homes: round.homes, stages: bystander.stages })
    }
}

impl Bystander<'_> {
    async fn during<T>(
        &mut self,
        name: &'static str,
        work: impl Future<Output = anyhow::Result<T>>,
    ) -> anyhow::Result<T> {
        let (started, mut latencies, ended) = (Instant::now(), Vec::new(), Cell::new(None));
        let work = async { work.await.inspect(|_| ended.set(Some(started.elapsed()))) };
        // The request in flight is awaited, so that a stall at a stage's end counts.
        let ask = async {
            let mut ticks = interval(REQUEST_EVERY);
            ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
            while ended.get().is_none() {
                ticks.tick().await;
                let ((ask, allowed), asked) = (self.home.outside_request(), Instant::now());
                match self.client.caller.call(&Call::FullEvaluateRequest(ask)).await.map_err(anyhow::Error::msg)?.0 {
                    Answer::Verdict(verdict) if verdict.refusal.is_none() == allowed => latencies.push(asked.elapsed()),
                    other => bail!("a full evaluation came to {other:?}"),
                }
            }
            Ok(())
        };
        let ((), done) = tokio::try_join!(ask, work)?;
        let elapsed = ended.get().unwrap_or_default();
        latencies.sort();
        let run = Run { decisions: latencies.len() as u64, elapsed, latencies };
        let peaks = self.devnet.validators.iter().map(|pid| pid.peak_mib()).collect::<Result<Vec<_>, _>>()?;
        let data = self.devnet.folder.path().join(MEMBER).join("data");
        let ledger = ["consensus", "ledger.db", "ledger.db-wal"].map(|name| bytes_under(&data.join(name)));
        self.stages.push(Stage {
            name,
            seconds: elapsed.as_secs_f64(),
            full_evaluations: run.decisions,
            p50_ms: run.latency_ms(50),
            p99_ms: run.latency_ms(99),
            worst_ms: run.latency_ms(100),
            validator_peak_mib: peaks.into_iter().fold(0.0, f64::max),
            ledger_bytes: ledger.into_iter().sum::<anyhow::Result<_>>()?,
        });
        Ok(done)
    }
}

impl Client {
    fn new(founder: &Founder, key: &SigningKey) -> anyhow::Result<Self> {
        let uplink = Uplink::new(&founder.genesis, key.clone(), &[])?.with_deadline(Duration::from_secs(60));
        let caller = Caller::new(Arc::new(Validators::from(uplink.clone())), key.clone(), founder.genesis.id());
        Ok(Self { caller, store: hearthgate_depot::Validators::new(uplink) })
    }

    async fn join(founder: &Founder, seed: u64, number: u64) -> anyhow::Result<(Home, Self)> {
        let home = Home::new(founder, seed, number)?;
        let client = Self::new(founder, &home.key)?;
        for call in home.joining(founder)? {
            client.caller.tell(&call).await.map_err(anyhow::Error::msg)?;
        }
        Ok((home, client))
    }

    async fn step(&self, step: Step) -> anyhow::Result<()> {
        self.caller.tell(&Call::Learning(step)).await.map(drop).map_err(anyhow::Error::msg)
    }

    async fn transfer<T: Send + 'static>(
        &self,
        work: impl FnOnce(&dyn Depot) -> Result<T, DepotError> + Send + 'static,
    ) -> anyhow::Result<T> {
        let store = self.store.clone();
        Ok(tokio::task::spawn_blocking(move || work(&store)).await??)
    }

    async fn fetch(&self, address: Address, bytes: u64) -> anyhow::Result<()> {
        self.transfer(move |store| store.get(address, bytes, &mut io::sink())).await
    }

    async fn first_round(&self) -> anyhow::Result<Round> {
        let finished = async {
            loop {
                let prefixes = [learning::history_prefix(TASK)];
                let reading = self.caller.network.watch(&prefixes, LONGEST_ROUND).await.map_err(anyhow::Error::msg)?;
                if let Some(round) = learning::history(&reading.rows, TASK)?.pop() {
                    return Ok(round);
                }
            }
        };
        timeout(LONGEST_ROUND, finished).await.map_err(|_| anyhow!("the round did not end"))?
    }
}

/// One round of a network with two equally wide layers, under the default rule.
fn terms(megabytes: u32) -> Draft {
    let model = Model::Table(Table {
        hidden: vec![(megabytes * 250_000).isqrt(); 2],
        target: Target::Number { name: "y".into(), centre: 0.0, scale: 1.0 },
        columns: vec![Column::Number { name: "x".into(), centre: 0.0, scale: 1.0 }],
    });
    let recipe = Recipe { optimizer: Optimizer::Sgd, learning_rate: 0.1, epochs: 1, batch: 1, lots: 1, clip: 1.0 };
    Draft { expected_homes: Some(HOMES as u32), ..Draft::new(TASK, model, recipe, 1) }
}

fn random_blob(folder: &Path, seed: u64, kind: Kind, parameters: u64) -> anyhow::Result<File> {
    let mut values = vec![0_i16; parameters as usize];
    ChaCha8Rng::seed_from_u64(seed).fill(values.as_mut_slice());
    let values: Vec<_> = values.into_iter().map(f32::from).collect();
    let mut file = tempfile::tempfile_in(folder)?;
    file.write_all(&match kind {
        Kind::Model => weights::encode_model(&values)?,
        Kind::Update => weights::encode_update(&values, 1.0)?,
    })?;
    // Or the disk would be busy with this while requests are timed.
    file.sync_all()?;
    Ok(file)
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let megabytes = self.model_bytes as f64 / 1e6;
        writeln!(f, "One round of a {megabytes:.0} MB model, with four validators and {} homes", self.homes)?;
        writeln!(f, "{:36}Full evaluations meanwhile, ms        A validator", "")?;
        writeln!(f, "{:28}Seconds    Count     p50     p99   Worst  Peak MiB  Ledger MB", "")?;
        for stage in &self.stages {
            let Stage { name, seconds, full_evaluations, p50_ms, p99_ms, worst_ms, validator_peak_mib, .. } = stage;
            write!(f, "  {name:26}{seconds:7.1}{full_evaluations:9}{p50_ms:8.1}{p99_ms:8.1}{worst_ms:8.1}")?;
            writeln!(f, "{validator_peak_mib:10.0}{:11.1}", stage.ledger_bytes as f64 / 1e6)?;
        }
        Ok(())
    }
}
