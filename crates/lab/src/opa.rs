//! Open Policy Agent, the peer.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, bail};
use memchr::memmem::Finder;
use tempfile::TempDir;

use crate::load::Script;
use crate::process::Process;
use crate::workload::Setup;

/// Decisions are logged, as ours are. It is spared its access log, tokens and syncing, and gets its fast store.
const OPTIONS: [&str; 7] = [
    "run",
    "--server",
    "--skip-version-check",
    "--log-level=error",
    "--optimize-store-for-read-speed",
    "--set=decision_logs.console=true",
    "--shutdown-grace-period=1",
];

pub(crate) struct Opa {
    program: PathBuf,
    workload: PathBuf,
    folder: TempDir,
}

impl Opa {
    pub(crate) fn new(program: &Path, setup: &Setup) -> anyhow::Result<Self> {
        Ok(Self { program: program.into(), workload: fs::canonicalize(&setup.workload)?, folder: setup.scratch()? })
    }

    pub(crate) fn serve(&self) -> anyhow::Result<Process> {
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let log = File::create(self.log())?;
        let child = Command::new(&self.program)
            .args(OPTIONS)
            .arg(format!("--addr={address}"))
            .args(["policy.rego", "opa-data.json"].map(|name| self.workload.join(name)))
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()
            .with_context(|| format!("cannot run {}; see --opa and --no-opa", self.program.display()))?;
        let mut process = Process { child, address };
        for _ in 0..1000 {
            if TcpStream::connect(address).is_ok() {
                return Ok(process);
            }
            if process.child.try_wait()?.is_some() {
                break;
            }
            sleep(Duration::from_millis(20));
        }
        bail!("OPA did not start: {}", fs::read_to_string(self.log())?)
    }

    /// Its version 0 API takes the AuthZEN request as it is, and answers with the bare value.
    pub(crate) fn script(server: &Process, requests: &[String], expected: &[bool]) -> Script {
        let mut script = Script::new(server.address, "/v0/data/home/allow", None, "true");
        requests.iter().zip(expected).for_each(|(request, allowed)| script.push(request, &[*allowed]));
        script
    }

    /// The decisions in its log, and the log's bytes.
    pub(crate) fn logged(&self) -> anyhow::Result<(u64, u64)> {
        let (mark, mut count) = (Finder::new("\"decision_id\""), 0);
        for line in BufReader::new(File::open(self.log())?).split(b'\n') {
            count += u64::from(mark.find(&line?).is_some());
        }
        Ok((count, fs::metadata(self.log())?.len()))
    }

    fn log(&self) -> PathBuf {
        self.folder.path().join("decisions.jsonl")
    }
}
