//! `hearthgate-lab crowd`: what a sign-in costs beside its hash, and what many at once do to the gateway.

use std::fmt;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use argon2::{Argon2, Block};
use serde::Serialize;

use crate::figures::median;
use crate::gateway::Gateway;
use crate::load::{Run, Until};
use crate::workload::Setup;

pub(crate) const PASSWORD: &str = "kettle-lantern-river-oak";
/// Fewer than the tries that one browser may have under way.
const EACH: usize = 8;

#[derive(clap::Args)]
pub(crate) struct Crowd {
    #[command(flatten)]
    setup: Setup,
    /// Sign-ins at once
    #[arg(long, default_value_t = 200)]
    sign_ins: usize,
}

#[derive(Serialize)]
pub(crate) struct Report {
    hash_ms: f64,
    sign_in_ms: f64,
    ratio: f64,
    with_page_ms: f64,
    at_once: usize,
    all_done_s: f64,
    peak_mib: f64,
    decisions_alone: Decisions,
    decisions_meanwhile: Decisions,
}

#[derive(Serialize)]
struct Decisions {
    per_second: f64,
    p99_ms: f64,
    slowest_ms: f64,
}

impl Crowd {
    pub(crate) fn run(self) -> anyhow::Result<Report> {
        let gateway = Gateway::new(&self.setup, 10)?;
        let (expected, _) = gateway.check()?;
        gateway.let_users_sign_in()?;
        let server = gateway.serve()?;
        let (address, mut browsers) = (server.address, Vec::new());
        for number in 0..self.sign_ins.div_ceil(EACH) {
            let name = format!("person{number}");
            gateway.output(&format!("user add {name} --attr role=none --attr home=none --suspended=false"))?;
            let path = gateway.output(&format!("account invite {name} --url /"))?;
            browsers.push((name, cookies(&exchange(address, path.trim(), "", Some(&format!("password={PASSWORD}")))?)));
        }

        // The baseline keeps its memory from one hash to the next, which is the least that a hash can cost.
        let (argon2, (name, browser)) = (Argon2::default(), browsers.first().context("there are no sign-ins")?);
        let mut memory = vec![Block::default(); argon2.params().block_count()];
        let (mut hashes, mut sign_ins, mut with_pages) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..101 {
            let started = Instant::now();
            let hashed =
                argon2.hash_password_into_with_memory(PASSWORD.as_bytes(), &[0; 16], &mut [0; 32], &mut memory);
            hashed.map_err(|error| anyhow!("{error}"))?;
            hashes.push(started.elapsed().as_secs_f64() * 1000.0);
            let started = Instant::now();
            sign_ins.push(sign_in(address, name, browser)?.as_secs_f64() * 1000.0);
            with_pages.push(started.elapsed().as_secs_f64() * 1000.0);
        }
        let (hash_ms, sign_in_ms) = (median(hashes), median(sign_ins));

        let mut script = gateway.singles(&server, &expected);
        // The crowd cannot be through sooner than this, even with two hashes at a time.
        let window = Until::Elapsed(Duration::from_secs_f64(hash_ms * self.sign_ins as f64 / 2000.0));
        let alone = script.run(4, window)?;
        let started = Instant::now();
        let meanwhile = thread::scope(|scope| {
            let people = browsers.iter().cycle().take(self.sign_ins);
            let crowd: Vec<_> =
                people.map(|(name, browser)| scope.spawn(move || sign_in(address, name, browser))).collect();
            let run = script.run(4, window)?;
            crowd
                .into_iter()
                .try_for_each(|person| person.join().map_err(|_| anyhow!("a thread failed"))?.map(drop))
                .map(|()| run)
        })?;
        Ok(Report {
            hash_ms,
            sign_in_ms,
            ratio: sign_in_ms / hash_ms,
            with_page_ms: median(with_pages),
            at_once: self.sign_ins,
            all_done_s: started.elapsed().as_secs_f64(),
            peak_mib: server.peak_mib()?,
            decisions_alone: alone.into(),
            decisions_meanwhile: meanwhile.into(),
        })
    }
}

/// Signs in and fetches the account page. It gives the time from opening the connection to having the session.
pub(crate) fn sign_in(address: SocketAddr, name: &str, browser: &str) -> anyhow::Result<Duration> {
    let started = Instant::now();
    let known = browser.split("; ").filter(|cookie| cookie.contains("-browser=")).collect::<String>();
    let admitted = exchange(address, "/signin", &known, Some(&format!("name={name}&password={PASSWORD}")))?;
    let took = started.elapsed();
    let page = exchange(address, "/account", &cookies(&admitted), None)?;
    ensure!(page.contains("Signed in as"), "{name} was not signed in: {admitted:.300}");
    Ok(took)
}

pub(crate) fn exchange(address: SocketAddr, path: &str, cookies: &str, form: Option<&str>) -> anyhow::Result<String> {
    send(address, path, &format!("Origin: http://{address}\r\nCookie: {cookies}"), form)
}

/// One request on a connection of its own. With a body, it is a POST.
pub(crate) fn send(address: SocketAddr, path: &str, headers: &str, body: Option<&str>) -> anyhow::Result<String> {
    let (method, body) = body.map_or(("GET", ""), |body| ("POST", body));
    let headers = format!("Host: {address}\r\n{headers}\r\nConnection: close");
    let (mut stream, mut response) = (TcpStream::connect(address)?, String::new());
    stream.set_read_timeout(Some(Duration::from_secs(120)))?;
    stream.write_all(
        format!("{method} {path} HTTP/1.1\r\n{headers}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).as_bytes(),
    )?;
    stream.read_to_string(&mut response)?;
    Ok(response)
}

pub(crate) fn cookies(response: &str) -> String {
    let set = response.lines().filter_map(|line| line.strip_prefix("set-cookie: ")?.split(';').next());
    set.collect::<Vec<_>>().join("; ")
}

impl From<Run> for Decisions {
    fn from(run: Run) -> Self {
        Self { per_second: run.per_second(), p99_ms: run.latency_ms(99), slowest_ms: run.latency_ms(100) }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "Argon2id alone: {:.1} ms. A sign-in: {:.1} ms, {:.2}×. With the account page after it: {:.1} ms.",
            self.hash_ms, self.sign_in_ms, self.ratio, self.with_page_ms
        )?;
        writeln!(
            f,
            "{} at once: done in {:.1} s, with a peak of {:.0} MiB.",
            self.at_once, self.all_done_s, self.peak_mib
        )?;
        for (when, it) in [("alone", &self.decisions_alone), ("meanwhile", &self.decisions_meanwhile)] {
            writeln!(
                f,
                "Decisions over 4 connections, {when}: {:.0}/s, p99 {:.1} ms, slowest {:.1} ms.",
                it.per_second, it.p99_ms, it.slowest_ms
            )?;
        }
        Ok(())
    }
}
