//! The real `hearthgate`, set up through its command line and left at its default settings.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
pub(crate) use hearthgate_fleet::process::finish;
use tempfile::TempDir;

use crate::figures::bytes_under;
use crate::load::Script;
use crate::process::Process;
use crate::workload::{Setup, Workload};

pub(crate) const ALLOW: &str = r#""decision":true"#;
const HOME: &str = "home";

/// A temporary home that holds a workload.
pub(crate) struct Gateway {
    program: PathBuf,
    folder: TempDir,
    token: String,
    pub(crate) workload: Workload,
}

impl Gateway {
    pub(crate) fn new(setup: &Setup, policies: usize) -> anyhow::Result<Self> {
        let program = program(setup.hearthgate.as_deref())?;
        let (folder, workload) = (setup.scratch()?, Workload::new(setup, policies)?);
        fs::write(folder.path().join("schema.cedarschema"), &workload.schema)?;
        fs::write(folder.path().join("policies.cedar"), &workload.policies)?;
        fs::write(folder.path().join("entities.json"), workload.entities.to_string())?;
        fs::write(folder.path().join("requests.jsonl"), workload.requests.join("\n"))?;
        let mut gateway = Self { program, folder, token: String::new(), workload };
        gateway.output("init --empty")?;
        gateway.output("policy apply --schema schema.cedarschema policies.cedar")?;
        gateway.output("entity import entities.json")?;
        gateway.token = gateway.output("token create --scope decide lab")?.trim().into();
        Ok(gateway)
    }

    /// The decision on each request by `hearthgate check`, and how long the whole command took.
    pub(crate) fn check(&self) -> anyhow::Result<(Vec<bool>, Duration)> {
        let started = Instant::now();
        let answers = self.output(
            "check --schema schema.cedarschema --policies policies.cedar --entities entities.json requests.jsonl",
        )?;
        let elapsed = started.elapsed();
        let decisions: Vec<_> = answers.lines().map(|line| line.contains(ALLOW)).collect();
        ensure!(decisions.len() == self.workload.requests.len(), "`check` did not answer every request");
        Ok((decisions, elapsed))
    }

    /// Has it decide every request once, and train a model on that.
    pub(crate) fn train(&self, expected: &[bool]) -> anyhow::Result<()> {
        let server = self.serve()?;
        let mut script = self.batches(&server, expected, 100);
        script.run(4, script.once())?;
        server.stop()?;
        self.output("model train").map(drop)
    }

    /// Whether a model scored the last record.
    pub(crate) fn is_scoring(&self) -> anyhow::Result<bool> {
        Ok(self.output("log search --limit 1 --format jsonl")?.contains(r#""model":{"id":"#))
    }

    /// Adds to the workload's rules what a sign-in needs.
    pub(crate) fn let_users_sign_in(&self) -> anyhow::Result<()> {
        let schema = "entity Gateway; action signIn appliesTo { principal: User, resource: Gateway };";
        fs::write(self.folder.path().join("more.cedarschema"), format!("{}\n{schema}", self.workload.schema))?;
        fs::write(
            self.folder.path().join("more.cedar"),
            r#"permit (principal, action == Action::"signIn", resource);"#,
        )?;
        self.output("policy apply --schema more.cedarschema policies.cedar more.cedar").map(drop)
    }

    /// Returns once it listens.
    pub(crate) fn serve(&self) -> anyhow::Result<Process> {
        let errors = self.folder.path().join("serve.log");
        let mut command = self.command("serve --listen 127.0.0.1:0");
        let child = command.stdout(Stdio::piped()).stderr(File::create(&errors)?).spawn()?;
        let mut process = Process { child, address: ([127, 0, 0, 1], 0).into() };
        let mut line = String::new();
        BufReader::new(process.child.stdout.as_mut().context("no pipe")?).read_line(&mut line)?;
        let Some((_, address)) = line.split_once("http://") else {
            bail!("the gateway did not start: {}", fs::read_to_string(errors)?)
        };
        process.address = address.trim().parse()?;
        Ok(process)
    }

    /// One request to a call.
    pub(crate) fn singles(&self, server: &Process, expected: &[bool]) -> Script {
        let mut script = Script::new(server.address, "/access/v1/evaluation", Some(&self.token), ALLOW);
        self.workload.requests.iter().zip(expected).for_each(|(request, allowed)| script.push(request, &[*allowed]));
        script
    }

    /// `size` requests to a call.
    pub(crate) fn batches(&self, server: &Process, expected: &[bool], size: usize) -> Script {
        let mut script = Script::new(server.address, "/access/v1/evaluations", Some(&self.token), ALLOW);
        for (requests, expected) in self.workload.requests.chunks(size).zip(expected.chunks(size)) {
            script.push(&format!(r#"{{"evaluations":[{}]}}"#, requests.join(",")), expected);
        }
        script
    }

    /// The entries in the log, by its signed checkpoint.
    pub(crate) fn records(&self) -> anyhow::Result<u64> {
        records(&self.program, self.folder.path())
    }

    /// Of every file in the home.
    pub(crate) fn bytes(&self) -> anyhow::Result<u64> {
        bytes_under(&self.home())
    }

    pub(crate) fn home(&self) -> PathBuf {
        self.folder.path().join(HOME)
    }

    /// How long a command takes when nothing reads its output.
    pub(crate) fn time(&self, arguments: &str) -> anyhow::Result<Duration> {
        let started = Instant::now();
        let mut command = self.command(arguments);
        command.stdout(Stdio::null());
        finish(command)?;
        Ok(started.elapsed())
    }

    /// Puts a file where commands find it.
    pub(crate) fn write(&self, name: &str, text: &str) -> std::io::Result<()> {
        fs::write(self.folder.path().join(name), text)
    }

    pub(crate) fn output(&self, arguments: &str) -> anyhow::Result<String> {
        finish(self.command(arguments))
    }

    pub(crate) fn command(&self, arguments: &str) -> Command {
        command(&self.program, self.folder.path(), arguments)
    }
}

/// The `hearthgate` that was named, or the one beside this program.
pub(crate) fn program(named: Option<&Path>) -> anyhow::Result<PathBuf> {
    crate::programs::find("hearthgate", "hearthgate-cli", named)
}

/// A command on the home in a temporary folder.
pub(crate) fn command(program: &Path, folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(program);
    command.current_dir(folder).args(["--dir", HOME]).args(arguments.split(' '));
    command
}

pub(crate) fn records(program: &Path, folder: &Path) -> anyhow::Result<u64> {
    let checkpoint = finish(command(program, folder, "log checkpoint"))?;
    Ok(checkpoint.lines().nth(1).context("the checkpoint has no size")?.parse()?)
}
