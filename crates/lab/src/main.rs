//! `hearthgate-lab`: benchmarks beside peers. It reads `/proc`, so it runs on Linux.

mod bench;
mod bridges;
mod community;
mod consortium;
mod credentials;
mod crowd;
mod doors;
mod fabric;
mod federation;
mod figures;
mod flower;
mod forecast;
mod gateway;
mod guard;
mod images;
mod load;
mod model;
mod opa;
mod poisoning;
mod routing;
mod scale;
mod signin;
mod soak;
mod testbed;
mod weights;
mod workload;

use std::fmt::Display;
use std::io::{self, Write};

use clap::{Parser, Subcommand};
use hearthgate_fleet::{devnet, process, programs, scratch};
use serde::Serialize;

/// Measures the real programs. Build with --release first.
#[derive(Parser)]
#[command(name = "hearthgate-lab", version)]
struct Arguments {
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Rate, latency, processor time, memory and disk of the API, beside OPA
    Bench(bench::Bench),
    /// Rate, delay and memory of the MQTT guard, beside Mosquitto alone
    Guard(guard::Guard),
    /// What a sign-in costs beside its hash, and what many at once do
    Crowd(crowd::Crowd),
    /// What a presentation of private credentials costs beside its library, and what a flood of bad ones does
    Credentials(credentials::Credentials),
    /// The model's trees beside LightGBM, and what training on a long log takes
    Model(model::Model),
    /// Four validators, four homes and one order, told step by step. It needs Mosquitto
    Community(community::Community),
    /// Rate, delay, memory and ledger size of four validators, with a thousand homes
    Consortium(consortium::Consortium),
    /// The same contracts on Hyperledger Fabric and on our validators. It needs Fabric's programs
    Fabric(fabric::Fabric),
    /// What a round of a 200 MB model costs four validators, and the requests that they decide meanwhile
    Weights(weights::Weights),
    /// How many of a household's shared requests reach the chain, beside two baselines
    Routing(routing::Routing),
    /// Transactions, latency and energy with the fast route and without, against four validators
    Tables(routing::tables::Tables),
    /// What each command, endpoint, MQTT operation and page costs in a home, and on a very large site. It needs Mosquitto
    Doors(doors::Doors),
    /// What anchoring on an EVM chain and mirroring into CouchDB cost, on servers that you run
    Bridges(bridges::Bridges),
    /// What a very long log costs
    Scale(scale::Scale),
    /// The gateway's memory, minute by minute, under a mixed load. It needs Mosquitto
    Soak(soak::Soak),
    /// How well unusual sign-ins are told from honest ones, beside baselines
    Signin(signin::Signin),
    /// How well homes forecast tomorrow's load together, with privacy and without, beside the 7-day median
    Forecast(forecast::Forecast),
    /// What each aggregation rule loses when 4 of 20 homes poison their updates
    Poisoning(poisoning::Poisoning),
    /// The time of a federated round and a learner's memory, beside Flower with PyTorch
    Flower(flower::Flower),
    /// How well six nodes learn Fashion-MNIST together, beside one alone, with privacy, and with the paper's noise
    Images(images::Images),
}

fn main() -> anyhow::Result<()> {
    let Arguments { json, command } = Arguments::parse();
    match command {
        Command::Bench(bench) => print(&bench.run()?, json),
        Command::Guard(guard) => print(&guard.run()?, json),
        Command::Crowd(crowd) => print(&crowd.run()?, json),
        Command::Credentials(credentials) => print(&credentials.run()?, json),
        Command::Model(model) => print(&model.run()?, json),
        Command::Community(community) => print(&community.run(json)?, json),
        Command::Consortium(consortium) => print(&consortium.run()?, json),
        Command::Fabric(fabric) => print(&fabric.run()?, json),
        Command::Weights(weights) => print(&weights.run()?, json),
        Command::Routing(routing) => print(&routing.run()?, json),
        Command::Tables(tables) => print(&tables.run()?, json),
        Command::Doors(doors) => print(&doors.run()?, json),
        Command::Bridges(bridges) => print(&bridges.run()?, json),
        Command::Scale(scale) => print(&scale.run()?, json),
        Command::Soak(soak) => print(&soak.run()?, json),
        Command::Signin(signin) => print(&signin.run()?, json),
        Command::Forecast(forecast) => print(&forecast.run()?, json),
        Command::Poisoning(poisoning) => print(&poisoning.run()?, json),
        Command::Flower(flower) => print(&flower.run()?, json),
        Command::Images(images) => print(&images.run()?, json),
    }
}

fn print(report: &(impl Serialize + Display), json: bool) -> anyhow::Result<()> {
    let text = if json { serde_json::to_string_pretty(report)? } else { report.to_string() };
    Ok(writeln!(io::stdout(), "{}", text.trim_end())?)
}
