//! A home with its broker and its gateway, and the way through each door.

use std::collections::BTreeMap;
use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Stdio;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use hearthgate_gateway::{Clock, Home};
use jiff::SignedDuration;
use serde_json::json;
use tempfile::TempDir;

use super::list::{Door, Way};
use super::plan::{Plan, Size, request};
use crate::crowd::{PASSWORD, cookies, exchange, send};
use crate::figures::milliseconds;
use crate::gateway;
use crate::guard::client::Client;
use crate::guard::site::{self, DEVICE, PERSON};
use crate::guard::{COMMAND_TOPIC, STATE, STATE_TOPIC};
use crate::load::{Script, Until};
use crate::process::{Pid, Process};

const BATCH: usize = 500;
const SCHEMA: &str = "home/rules/home.cedarschema";
/// How often a command's memory is looked at.
const GLANCE: Duration = Duration::from_millis(4);

pub(super) struct Place {
    /// The gateway, at the guard's address, and its API.
    running: Option<(Process, SocketAddr)>,
    broker: Process,
    folder: TempDir,
    program: PathBuf,
    /// To decide and audit, and to act as the owner.
    tokens: [String; 2],
    /// By user, the cookies and the secret of their forms.
    sessions: BTreeMap<&'static str, (String, String)>,
    record: String,
    round: u32,
}

/// One time through a door.
pub(super) struct Sample {
    pub(super) ms: f64,
    pub(super) answer: String,
    pub(super) peak_mib: Option<f64>,
}

impl Place {
    /// Also gives what it took to apply all of its rules.
    pub(super) fn build(programs: &site::Options, size: Size, seed: u64) -> anyhow::Result<(Self, Sample)> {
        let (program, folder, broker) = programs.prepare()?;
        let (tokens, sessions, record) = Default::default();
        let mut place = Self { running: None, broker, folder, program, tokens, sessions, record, round: 0 };
        let mut plan = Plan::new(size, seed);
        let applied = place.register(&mut plan)?;
        let token = |terms: &str| anyhow::Ok(place.run(&format!("token create {terms}"))?.answer.trim().to_owned());
        place.tokens = [token("--scope decide,audit,metrics lab")?, token("--scope act --subject owner owner")?];

        place.start()?;
        let mut script = Script::new(place.api()?, "/access/v1/evaluations", Some(&place.tokens[0]), r#""decision":"#);
        for _ in 0..size.records.div_ceil(BATCH as u64).min(200) {
            let requests: Vec<_> = (0..BATCH).map(|_| plan.request()).collect();
            script.push(&json!({ "evaluations": requests }).to_string(), &[true; BATCH]);
        }
        script.run(4, Until::Decisions(size.records))?;
        for user in ["owner", "kid", PERSON] {
            let session = place.join(user)?;
            place.sessions.insert(user, session);
        }
        place.record = between(&place.decide()?, r#""record":"#, &['}', ','])?.into();
        place.start()?;
        Ok((place, applied))
    }

    pub(super) fn gateway(&self) -> anyhow::Result<&Process> {
        Ok(&self.running.as_ref().context("the gateway is not running")?.0)
    }

    /// Fails unless the door gives what was asked for.
    pub(super) fn enter(&mut self, Door(way, before): &Door) -> anyhow::Result<Sample> {
        self.round += 1;
        self.write("one.cedar", &format!(r#"permit (principal == User::"one{}", action, resource);"#, self.round))?;
        if !before.is_empty() {
            self.run(&self.fill(before))?;
        }
        let guard = self.gateway()?.address;
        let carry = |[from, to]: [&str; 2], topic: &str, payload: &[u8]| {
            let (mut reader, mut writer) = (Client::subscribed(guard, to, topic, 0)?, Client::connect(guard, from)?);
            timed(|| writer.publish(topic, payload, 0).and_then(|()| Ok(str::from_utf8(reader.payload()?)?.into())))
        };
        let sample = match *way {
            Way::Start => self.start(),
            Way::Cli(arguments) => self.run(&self.fill(arguments)),
            Way::Ask(path, words) => {
                let body =
                    if path == "evaluations" { json!({ path: vec![request(words); 100] }) } else { request(words) };
                let (path, body) = (format!("/access/v1/{path}"), body.to_string());
                timed(|| self.call(&path, &body))
            }
            Way::Api(path, body) => timed(|| self.call(&self.fill(path), body)),
            Way::Connect => timed(|| Client::connect(guard, PERSON).map(|_| String::new())),
            Way::Subscribe(filter) => timed(|| Client::subscribed(guard, PERSON, filter, 0).map(|_| String::new())),
            Way::State => carry([DEVICE, PERSON], STATE_TOPIC, STATE),
            Way::Command => carry([PERSON, DEVICE], COMMAND_TOPIC, b"ON"),
            Way::Page(user, path) => {
                timed(|| ok(exchange(self.api()?, &self.fill(path), &self.sessions[user].0, None)?))
            }
            Way::Form(path, fields) => {
                let schema = fs::read(self.folder.path().join(SCHEMA))?;
                let schema: String = schema.iter().map(|byte| format!("%{byte:02x}")).collect();
                let (session, csrf) = &self.sessions["owner"];
                let form = format!("csrf={csrf}&{}", self.fill(fields).replace("{schema}", &schema));
                timed(|| ok(exchange(self.api()?, path, session, Some(&form))?))
            }
        }?;
        // The gateway takes up a change now, and not while something else is timed.
        self.decide()?;
        Client::subscribed(self.gateway()?.address, PERSON, STATE_TOPIC, 0)?;
        Ok(sample)
    }

    /// Passes are granted while there is no schema, which each would otherwise parse.
    fn register(&self, plan: &mut Plan) -> anyhow::Result<Sample> {
        let until = Clock::system().now() + SignedDuration::from_hours(48);
        self.write("one.cedar", "permit (principal, action, resource);")?;
        self.run("init")?;
        self.run("policy apply --no-schema one.cedar")?;
        let mut home = Home::open(&self.folder.path().join("home"), Clock::system())?;
        plan.changes(until).into_iter().try_for_each(|change| home.commit("lab", change).map(drop))?;
        self.write("entities.json", &plan.entities(until).to_string())?;
        self.write("site.cedar", &plan.policies())?;
        self.run("entity import entities.json")?;
        self.run(&format!("policy apply --schema {SCHEMA} home/rules/home.cedar site.cedar"))
    }

    /// Makes an account, with a second factor for the owner.
    fn join(&self, user: &str) -> anyhow::Result<(String, String)> {
        let (api, link) = (self.api()?, self.run(&format!("account invite {user} --url /"))?.answer);
        let signed_in = |response: String| {
            let session = cookies(&response);
            let page = ok(exchange(api, "/account", &session, None)?)?;
            anyhow::Ok((session, between(&page, r#"name="csrf" value=""#, &['"'])?.to_owned()))
        };
        let (session, csrf) = signed_in(exchange(api, link.trim(), "", Some(&format!("password={PASSWORD}")))?)?;
        if user != "owner" {
            return Ok((session, csrf));
        }
        let post = |fields: &str| ok(exchange(api, "/account", &session, Some(&format!("csrf={csrf}&do={fields}")))?);
        let key = totp_rs::Secret::try_from_base32(between(&post("start-totp")?, r#"id="key">"#, &['<'])?)?;
        let code = totp_rs::Builder::new().with_secret(key).build()?.generate(Clock::system().now().as_second() as u64);
        signed_in(post(&format!("finish-totp&code={code}"))?)
    }

    fn start(&mut self) -> anyhow::Result<Sample> {
        self.running.take().map(|(gateway, _)| gateway.stop()).transpose()?;
        timed(|| {
            self.running = Some(site::serve(&self.program, self.folder.path(), self.broker.address)?);
            Ok(String::new())
        })
    }

    fn run(&self, arguments: &str) -> anyhow::Result<Sample> {
        let (mut command, started) = (gateway::command(&self.program, self.folder.path(), arguments), Instant::now());
        let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let pid = Pid(child.id());
        let glances = std::iter::from_fn(move || pid.peak_mib().inspect(|_| thread::sleep(GLANCE)).ok());
        let watcher = thread::spawn(move || glances.skip(1).reduce(f64::max));
        let (output, ms) = (child.wait_with_output()?, milliseconds(started));
        ensure!(output.status.success(), "{arguments}: {:.600}", String::from_utf8_lossy(&output.stderr));
        let peak_mib = watcher.join().map_err(|_| anyhow!("a thread failed"))?;
        Ok(Sample { ms, answer: String::from_utf8(output.stdout)?, peak_mib })
    }

    fn decide(&self) -> anyhow::Result<String> {
        let answer = self.call("/access/v1/evaluation", &request([PERSON, "switchOn", DEVICE]).to_string())?;
        ensure!(answer.contains(r#""decision":true"#), "{PERSON} was refused: {answer}");
        Ok(answer)
    }

    fn call(&self, path: &str, body: &str) -> anyhow::Result<String> {
        let token = &self.tokens[usize::from(["/commands", "/holds"].contains(&path))];
        let headers = format!("Authorization: Bearer {token}\r\nContent-Type: application/json");
        ok(send(self.api()?, path, &headers, Some(body).filter(|body| !body.is_empty()))?)
    }

    fn api(&self) -> anyhow::Result<SocketAddr> {
        Ok(self.running.as_ref().context("the gateway is not running")?.1)
    }

    fn fill(&self, text: &str) -> String {
        text.replace("{n}", &self.round.to_string()).replace("{record}", &self.record)
    }

    fn write(&self, name: &str, text: &str) -> std::io::Result<()> {
        fs::write(self.folder.path().join(name), text)
    }
}

fn timed(work: impl FnOnce() -> anyhow::Result<String>) -> anyhow::Result<Sample> {
    let started = Instant::now();
    work().map(|answer| Sample { ms: milliseconds(started), answer, peak_mib: None })
}

fn ok(response: String) -> anyhow::Result<String> {
    ensure!(response.starts_with("HTTP/1.1 200"), "{response:.600}");
    Ok(response)
}

fn between<'a>(text: &'a str, start: &str, ends: &[char]) -> anyhow::Result<&'a str> {
    let rest = text.split_once(start).and_then(|(_, rest)| rest.split(ends).next());
    rest.with_context(|| format!("no {start:?} in {text:.300}"))
}
