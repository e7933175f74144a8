//! Four validators on loopback, each a process of its own.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::Context;
use hearthgate_chain::Genesis;
use hearthgate_types::files::create_file;
use jiff::Timestamp;

use crate::folder::{self, Plan};

/// The members, which also name the validators' folders.
pub const MEMBERS: [&str; 4] = ["grid", "aggregator", "community", "regulator"];
/// A validator's standard error, in its folder.
pub const LOG: &str = "log";

/// Makes a folder for each member under `dir`, on free ports, and their genesis.
pub fn found(dir: &Path, time: Timestamp, epoch_length: u64) -> anyhow::Result<Genesis> {
    // Below the ports that Linux gives to outgoing connections, one of which could take a stopped validator's.
    let free = |_| TcpListener::bind((Ipv4Addr::LOCALHOST, rand::random_range(20_000..32_000))).ok();
    let held: Vec<_> = (0..1000).filter_map(free).take(3 * MEMBERS.len()).collect();
    let mut ports = held.iter().filter_map(|listener| Some(listener.local_addr().ok()?.port()));
    let mut port = || ports.next().context("no port on loopback is free");
    let mut founders = Vec::new();
    for member in MEMBERS {
        let (host, port, peer_port, metrics_port) = (Ipv4Addr::LOCALHOST.to_string(), port()?, port()?, port()?);
        let plan = Plan { member: member.into(), member_key: None, host, port, peer_port, metrics_port };
        founders.push(folder::init(&dir.join(member), &plan)?);
    }
    let genesis = folder::found("devnet", time, epoch_length, &founders)?;
    for place in MEMBERS.into_iter().chain([""]) {
        create_file(&dir.join(place).join(folder::GENESIS), &genesis.to_json(), 0o644)?;
    }
    Ok(genesis)
}

/// A validator's process. It is killed when dropped, and ends by itself if this process is killed.
#[derive(Debug)]
pub struct Process {
    /// Its folder, which also gets its `log` and its `pid`.
    pub dir: PathBuf,
    /// The process.
    pub child: Child,
}

impl Process {
    /// Runs `program`, which is `hearthgate-validator`, on a folder.
    pub fn start(program: &Path, dir: &Path) -> anyhow::Result<Self> {
        let log = File::options().create(true).append(true).open(dir.join(LOG));
        let mut command = Command::new(program);
        command.args(["run", "--until-input-ends", "--dir"]).arg(dir).stdin(Stdio::piped()).stdout(Stdio::null());
        let child = command.stderr(log.with_context(|| dir.display().to_string())?).spawn();
        let process = Self { dir: dir.into(), child: child.with_context(|| program.display().to_string())? };
        fs::write(dir.join("pid"), format!("{}\n", process.child.id()))?;
        Ok(process)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // It may have ended already.
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
