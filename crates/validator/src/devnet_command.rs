//! The `devnet` command.

use std::io::Write;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use clap::Args;
use hearthgate_chain::Genesis;
use hearthgate_contracts::consortium::COMMON;
use hearthgate_uplink::Uplink;
use hearthgate_validator::devnet::{self, MEMBERS, Process};
use hearthgate_validator::folder::{self, Settings};
use hearthgate_validator::keys;
use tokio::signal::unix::{SignalKind, signal};

const POLL: Duration = Duration::from_millis(50);
const START_POLLS: usize = 1200;
const FIRST_BLOCK_TRIES: usize = 30;

#[derive(Args)]
pub(crate) struct Devnet {
    /// Keep the network here, and resume it if it is there already [default: a temporary folder]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// The RPC address of a Kubo node, which a new network's validators use for tasks on IPFS
    #[arg(long, value_name = "URL")]
    ipfs: Option<String>,
}

impl Devnet {
    pub(crate) fn run(self, out: &mut dyn Write) -> anyhow::Result<()> {
        let temporary = tempfile::Builder::new().prefix("hearthgate-devnet-").tempdir()?;
        let dir = match self.dir {
            Some(dir) => temporary.close().map(|()| dir)?,
            None => return supervise(temporary.path(), self.ipfs, out),
        };
        supervise(&dir, self.ipfs, out)
    }
}

fn supervise(dir: &Path, ipfs: Option<String>, out: &mut dyn Write) -> anyhow::Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut stop = std::pin::pin!(hearthgate_program::stop_signal()?);
        let mut child_ended = signal(SignalKind::child())?;
        let is_new = !dir.join(folder::GENESIS).exists();
        if is_new {
            devnet::found(dir, crate::now(), Genesis::EPOCH_LENGTH)?;
            for member in MEMBERS.map(|member| dir.join(member)) {
                let mut settings = Settings::read(&member)?;
                settings.ipfs.clone_from(&ipfs);
                std::fs::write(member.join(folder::SETTINGS), toml::to_string(&settings)?)?;
            }
        }
        let program = std::env::current_exe()?;
        let started = MEMBERS.iter().map(|member| Process::start(&program, &dir.join(member)));
        let mut processes = started.collect::<anyhow::Result<Vec<_>>>()?;
        describe(dir, &mut processes, out)?;
        if is_new {
            await_first_block(dir).await?;
        }
        writeln!(out, "The devnet is running. Ctrl-C stops it.")?;
        while !processes.is_empty() {
            tokio::select! {
                biased;
                () = &mut stop => return Ok(()),
                _ = child_ended.recv() => {}
            }
            for ended in processes.extract_if(.., |process| !matches!(process.child.try_wait(), Ok(None))) {
                let dir = ended.dir.display();
                writeln!(out, "A validator has ended. Start it again with: hearthgate-validator run --dir {dir}")?;
            }
        }
        bail!("every validator has ended")
    })
}

/// Waits until all four listen.
fn describe(dir: &Path, processes: &mut [Process], out: &mut dyn Write) -> anyhow::Result<()> {
    let mut table = format!("{:12}{:9}{:18}METRICS\n", "MEMBER", "PID", "GATEWAYS");
    for (member, process) in MEMBERS.iter().zip(processes) {
        let Settings { listen, metrics_listen, .. } = Settings::read(&process.dir)?;
        let log = process.dir.join(devnet::LOG);
        let listens = (0..START_POLLS).any(|_| {
            std::thread::sleep(POLL);
            !matches!(process.child.try_wait(), Ok(None)) || TcpStream::connect(listen).is_ok()
        });
        let said = std::fs::read_to_string(&log).with_context(|| log.display().to_string())?;
        let last = said.lines().last().unwrap_or_default();
        ensure!(listens && process.child.try_wait()?.is_none(), "the validator of {member} did not start: {last}");
        let metrics = metrics_listen.map_or(String::new(), |address| format!("http://{address}/metrics"));
        table += &format!("{member:12}{:<9}{:18}{metrics}\n", process.child.id(), listen.to_string());
    }
    let dir = dir.display();
    writeln!(out, "{table}")?;
    writeln!(out, "Genesis file:  {dir}/{}", folder::GENESIS)?;
    writeln!(out, "Members' keys: {dir}/MEMBER/{}", folder::MEMBER_KEY)?;
    writeln!(out, "Logs:          {dir}/MEMBER/{}\n", devnet::LOG)?;
    writeln!(out, "Next, in another terminal:")?;
    let (genesis, member, key) = (folder::GENESIS, MEMBERS[1], folder::MEMBER_KEY);
    writeln!(out, "  export HEARTHGATE_GENESIS={dir}/{genesis} HEARTHGATE_KEY={dir}/{member}/{key}")?;
    Ok(writeln!(out, "  hearthgate-validator status\n")?)
}

/// Validators that start together can take longer to find each other than a command waits.
async fn await_first_block(dir: &Path) -> anyhow::Result<()> {
    let genesis = folder::read_genesis(&dir.join(folder::GENESIS))?;
    let uplink = Uplink::new(&genesis, keys::read(&dir.join(MEMBERS[0]).join(folder::MEMBER_KEY))?, &[])?;
    for _ in 1..FIRST_BLOCK_TRIES {
        if uplink.read(&[COMMON]).await.is_ok() {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    uplink.read(&[COMMON]).await.map(drop).context("the validators have made no block")
}
