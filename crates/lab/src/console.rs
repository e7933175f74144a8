//! `hearthgate-lab console`: each page in the demo home, and in the same home grown very large.

use std::fmt::{self, Display};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, ensure};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::Serialize;
use serde_json::json;

use crate::crowd::{cookies, exchange};
use crate::gateway::{finish, program};
use crate::load::{Script, Until};
use crate::median;
use crate::process::Process;

const DEMO_DEVICES: usize = 12;
const BATCH: usize = 500;
const PREVIEW: &str = "/rules/edit, posted for a preview";
/// Each is a role, and a page. The pages that the owner's menu names come on top of these.
const PAGES: [(&str, &str); 23] = [
    ("Owner", "/"),
    ("Child", "/"),
    ("Aggregator", "/"),
    ("Owner", "/?find=lamp"),
    ("Owner", "/activity"),
    ("Child", "/activity"),
    ("Guest", "/activity"),
    // In the large home, this person and this outcome are only at the log's start, and this device is one of many.
    ("Owner", "/activity?person=Noor"),
    ("Owner", "/activity?outcome=hold"),
    ("Owner", "/activity?device=Floor+lamp"),
    ("Owner", "/activity?person=nobody"),
    ("Owner", "/activity?day=yesterday"),
    ("Owner", "/activity/DECISION"),
    ("Owner", "/activity/DECISION/receipt"),
    ("Owner", "/approvals"),
    ("Owner", "/people/person?name=Sam"),
    ("Owner", "/people/pass"),
    ("Owner", "/people/grid"),
    ("Owner", "/devices/device?name=Solar+inverter"),
    ("Owner", "/devices/found"),
    ("Owner", "/rules/edit"),
    ("Owner", PREVIEW),
    ("Owner", "/rules/try?person=Mia&order=unlock&device=Front+door"),
];

#[derive(clap::Args)]
pub(crate) struct Console {
    /// The gateway [default: the one beside this program]
    #[arg(long, value_name = "FILE")]
    hearthgate: Option<PathBuf>,
    /// Where to make the homes [default: the system's temporary folder]
    #[arg(long, value_name = "DIR")]
    scratch: Option<PathBuf>,
    /// Devices in the large home
    #[arg(long, default_value_t = 1000)]
    devices: usize,
    /// Records added to the large home
    #[arg(long, default_value_t = 10_000_000)]
    records: u64,
    /// How often each page is fetched from each home
    #[arg(long, default_value_t = 41)]
    rounds: usize,
}

#[derive(Serialize)]
pub(crate) struct Report {
    demo_start_s: f64,
    devices: usize,
    records: u64,
    pages: Vec<Page>,
}

/// Each pair is of the demo home, and then of the large one.
#[derive(Serialize)]
struct Page {
    role: &'static str,
    page: String,
    /// The first view, which may fill a cache.
    first_ms: [f64; 2],
    median_ms: [f64; 2],
    /// The median of the rounds' own ratios.
    ratio: f64,
    bytes: [usize; 2],
}

/// A running `hearthgate demo`.
struct Demo {
    process: Process,
    link: String,
    token: String,
    home: String,
}

impl Console {
    pub(crate) fn run(self) -> anyhow::Result<Report> {
        let (program, folder) = (program(self.hearthgate.as_deref())?, crate::scratch(self.scratch.as_deref())?);
        let started = Instant::now();
        let small = Demo::start(&program, folder.path())?;
        let demo_start_s = started.elapsed().as_secs_f64();
        let homes = [small, Demo::start(&program, folder.path())?];
        eprintln!("growing a home to {} devices and {} records", self.devices, self.records);
        self.grow(&homes[1], &program, folder.path())?;

        eprintln!("measuring");
        let menu = homes[0].get(&homes[0].sign_in("Owner")?, "/more")?;
        let mut wanted: Vec<_> = PAGES.iter().map(|&(role, page)| (role, page.to_owned())).collect();
        let sections = menu.split(r#"<a class="row" href=""#).skip(1).filter_map(|rest| rest.split('"').next());
        wanted.extend(sections.chain(["/rules/history", "/style.css"]).map(|page| ("Owner", page.to_owned())));
        let pages =
            wanted.into_iter().map(|(role, page)| self.measure(&homes, role, page)).collect::<Result<_, _>>()?;
        Ok(Report { demo_start_s, devices: self.devices, records: self.records, pages })
    }

    /// Adds lights and sockets in 50 rooms. The adults work them all, and the child is refused the sockets.
    fn grow(&self, demo: &Demo, program: &Path, folder: &Path) -> anyhow::Result<()> {
        let added = self.devices.saturating_sub(DEMO_DEVICES).max(2);
        let devices = (0..added).map(|at| {
            json!({
                "uid": { "type": "Device", "id": format!("Device {at}") },
                "attrs": { "kind": if at % 2 == 0 { "plug" } else { "light" }, "criticality": "low" },
                "parents": [{ "type": "Room", "id": format!("Room {}", at % 50) }],
            })
        });
        std::fs::write(folder.join("devices.json"), serde_json::Value::from_iter(devices).to_string())?;
        let mut import = Command::new(program);
        import.args(["--dir", &demo.home, "entity", "import"]).arg(folder.join("devices.json"));
        finish(import)?;

        let mut script =
            Script::new(demo.process.address, "/access/v1/evaluations", Some(&demo.token), r#""decision":true"#);
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        for _ in 0..100 {
            let request = |_| {
                let (at, who) = (rng.random_range(0..=added), ["Alex", "Sam", "Mia"][rng.random_range(0..3)]);
                let who = if at % 2 == 0 && at < added { who } else { "Sam" };
                let device = if at < added { format!("Device {at}") } else { "Floor lamp".into() };
                let (subject, resource) =
                    (json!({ "type": "User", "id": who }), json!({ "type": "Device", "id": device }));
                (json!({ "subject": subject, "action": { "name": "switchOn" }, "resource": resource }), who != "Mia")
            };
            let (requests, allowed): (Vec<_>, Vec<_>) = (0..BATCH).map(request).unzip();
            script.push(&json!({ "evaluations": requests }).to_string(), &allowed);
        }
        script.run(4, Until::Decisions(self.records)).map(drop)
    }

    fn measure(&self, homes: &[Demo; 2], role: &'static str, page: String) -> anyhow::Result<Page> {
        let mut visits = Vec::new();
        for home in homes {
            let session = home.sign_in(role)?;
            let mut address = page.clone();
            if page.contains("DECISION") {
                let listed = home.get(&session, "/activity?outcome=allow&person=Sam")?;
                address = page.replace("DECISION", between(&listed, r#"class="row" href="/activity/"#, '"')?);
            }
            let form = (page == PREVIEW).then(|| home.preview(&session)).transpose()?;
            visits.push((home, session, address.replace(PREVIEW, "/rules/edit"), form));
        }
        let (mut rounds, mut bytes) = (Vec::new(), [0; 2]);
        for _ in 0..=self.rounds {
            let mut took = [0.0; 2];
            for (at, (home, session, address, form)) in visits.iter().enumerate() {
                let started = Instant::now();
                bytes[at] = home.fetch(session, address, form.as_deref())?.len();
                took[at] = started.elapsed().as_secs_f64() * 1e3;
            }
            rounds.push(took);
        }
        let median_ms = [0, 1].map(|at| median(rounds[1..].iter().map(|took| took[at])));
        let ratio = median(rounds[1..].iter().map(|[small, large]| large / small));
        Ok(Page { role, page, first_ms: rounds[0], median_ms, ratio, bytes })
    }
}

impl Demo {
    fn start(program: &Path, folder: &Path) -> anyhow::Result<Self> {
        let child = Command::new(program).arg("demo").env("TMPDIR", folder).stdout(Stdio::piped()).spawn()?;
        let (mut process, mut printed) = (Process { child, address: ([127, 0, 0, 1], 0).into() }, String::new());
        let mut lines = BufReader::new(process.child.stdout.as_mut().context("no pipe")?);
        while !printed.contains(" explain ") {
            ensure!(lines.read_line(&mut printed)? > 0, "the demo ended: {printed}");
        }
        process.address = between(&printed, "http://", '/')?.parse()?;
        Ok(Self {
            process,
            link: format!("/demo/{}", between(&printed, "/demo/", '\n')?),
            token: between(&printed, "Bearer ", '\'')?.into(),
            home: between(&printed, "--dir '", '\'')?.into(),
        })
    }

    /// The cookies of a new session.
    fn sign_in(&self, role: &str) -> anyhow::Result<String> {
        let owner = cookies(&exchange(self.process.address, &self.link, "", None)?);
        let form = format!("role={role}&csrf={}", self.csrf(&owner)?);
        Ok(cookies(&exchange(self.process.address, "/demo", &owner, Some(&form))?))
    }

    fn get(&self, session: &str, page: &str) -> anyhow::Result<String> {
        self.fetch(session, page, None)
    }

    /// The form that asks what would change if everything were allowed.
    fn preview(&self, session: &str) -> anyhow::Result<String> {
        Ok(format!("csrf={}&do=preview&file=all.cedar&text=permit(principal,action,resource);", self.csrf(session)?))
    }

    fn csrf(&self, session: &str) -> anyhow::Result<String> {
        Ok(between(&self.get(session, "/more")?, r#"name="csrf" value=""#, '"')?.into())
    }

    fn fetch(&self, session: &str, page: &str, form: Option<&str>) -> anyhow::Result<String> {
        let response = exchange(self.process.address, page, session, form)?;
        ensure!(response.starts_with("HTTP/1.1 200"), "{page}: {response:.300}");
        Ok(response)
    }
}

fn between<'a>(text: &'a str, start: &str, end: char) -> anyhow::Result<&'a str> {
    text.split_once(start)
        .and_then(|(_, rest)| rest.split(end).next())
        .with_context(|| format!("no {start:?} in {text:.300}"))
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { demo_start_s, devices, records, .. } = self;
        writeln!(
            f,
            "The demo starts in {demo_start_s:.2} s. The large home has {devices} devices and {records} more records."
        )?;
        writeln!(
            f,
            "{:52} {:>9} {:>9} {:>6} {:>16} {:>9}",
            "", "demo, ms", "large, ms", "ratio", "first view, ms", "large, KB"
        )?;
        self.pages.iter().try_for_each(|Page { role, page, first_ms, median_ms: [small, large], ratio, bytes }| {
            let ([first, first_large], weight) = (first_ms, bytes[1] as f64 / 1e3);
            writeln!(
                f,
                "{role:10} {page:41.41} {small:9.2} {large:9.2} {ratio:6.2} {first:8.2}{first_large:8.2} {weight:9.1}"
            )
        })
    }
}
