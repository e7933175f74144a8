//! `hearthgate-lab flower`: a federated round on real learners and validators, beside Flower with PyTorch.

use std::fmt::{self, Display};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};
use hearthgate_fleet::process::finish;
use hearthgate_fleet::{Fleet, Programs};
use hearthgate_learning::{Draft, Model, weights};
use hearthgate_meter::{Options, days};
use hearthgate_training::forecast::Load;
use hearthgate_training::{Examples, draft};
use hearthgate_types::Source;
use hearthgate_types::terminal::note;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::figures::median;
use crate::images::fashion::{self, SIDE, Set};
use crate::{forecast, scratch};

const PEER: &str = include_str!("flower/peer.py");
const TASK: &str = "race";
const TESTED_PICTURES: usize = 2000;

#[derive(clap::Args)]
pub(crate) struct Flower {
    /// A meter export for each home. The CNN has as many homes
    #[arg(value_name = "FILE", required = true, num_args = 4..=20)]
    files: Vec<PathBuf>,
    /// A Python that has flwr and torch
    #[arg(long, value_name = "FILE", default_value = "flower-python")]
    python: PathBuf,
    /// The rounds of each task. The first includes starting up, and is not counted
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u32).range(2..=100))]
    rounds: u32,
    /// How many pictures each home has. 0 leaves the CNN out
    #[arg(long, default_value_t = 2000, value_parser = clap::value_parser!(u16).range(..=10_000))]
    pictures: u16,
    /// The folder with Fashion-MNIST's four files
    #[arg(long, value_name = "FOLDER", default_value = fashion::FOLDER)]
    data: PathBuf,
    /// The folder with hearthgate, hearthgate-validator and hearthgate-learner [default: this program's]
    #[arg(long, value_name = "FOLDER")]
    programs: Option<PathBuf>,
}

#[derive(Serialize)]
pub(crate) struct Report {
    homes: usize,
    forecast: Race,
    /// Ours alone, with the default privacy.
    forecast_private: Run,
    cnn: Option<Race>,
}

/// One task without privacy, three ways.
#[derive(Serialize)]
struct Race {
    hearthgate: Run,
    /// A SuperLink and SuperNodes.
    flower: Run,
    /// `start_server` and `start_client`, which are deprecated.
    flower_stream: Run,
    /// Our time over each of theirs.
    ratio: f64,
    stream_ratio: f64,
}

#[derive(Serialize)]
struct Run {
    /// The median time from one round's end to the next.
    round_seconds: f64,
    /// The most that any one training process held.
    peak_mib: f64,
    /// The last model's, computed here for every side: it shows that they did the same work.
    loss: f64,
}

/// What the peer writes.
#[derive(Deserialize)]
struct Outcome {
    ends: Vec<f64>,
    peak_mib: f64,
}

/// A task's data, as each side takes it.
struct Course<'a> {
    /// What follows `hearthgate-learner draft`.
    draft: Vec<String>,
    /// Each home's export or folder.
    data: Vec<PathBuf>,
    /// The peer's folder, which has each home's examples.
    job: &'a Path,
    judge: &'a dyn Examples,
}

impl Flower {
    pub(crate) fn run(self) -> anyhow::Result<Report> {
        let mut check = Command::new(&self.python);
        check.args(["-c", "import importlib.util as u; assert u.find_spec('flwr') and u.find_spec('torch')"]);
        finish(check).context("Flower needs a Python with `pip install flwr torch`; name it with --python")?;
        let (programs, job) = (Programs::find(self.programs.as_deref())?, scratch(None)?);
        let (terms, mut loads) = (draft(TASK, Model::Forecast {}, false), Vec::new());
        for (home, file) in self.files.iter().enumerate() {
            let load = Load::new(&days(&forecast::hours(file, &Options::default())?), &terms);
            ensure!(load.count() > 0, "{} has too few days to train on", file.display());
            let targets = load.hours().map(|(_, target)| target.unwrap_or(f32::NAN));
            write_examples(job.path(), home, &bytes(load.hours().flat_map(|(inputs, _)| inputs)), &bytes(targets))?;
            loads.push(load);
        }
        let data = self.files.iter().map(fs::canonicalize).collect::<Result<_, _>>()?;
        let course = Course { draft: vec!["forecast".into()], data, job: job.path(), judge: &loads[0] };
        let (forecast, forecast_private) = (self.race(&programs, &course)?, self.ours(&programs, &course, "")?);
        let cnn = (self.pictures > 0).then(|| self.cnn(&programs, job.path())).transpose()?;
        Ok(Report { homes: self.files.len(), forecast, forecast_private, cnn })
    }

    fn cnn(&self, programs: &Programs, job: &Path) -> anyhow::Result<Race> {
        let homes = self.files.len();
        let shares = Set::read(&self.data, "train")?.shuffled(1, homes * usize::from(self.pictures)).shares(homes);
        let data = Vec::from_iter((0..homes).map(|home| job.join(format!("pictures-{home}"))));
        for (home, Set { pixels, classes }) in shares.iter().enumerate() {
            write_examples(job, home, pixels, &Vec::from_iter(classes.iter().map(|&class| class as u8)))?;
            for (at, (picture, class)) in pixels.chunks(SIDE * SIDE).zip(classes).enumerate() {
                let (folder, side) = (data[home].join(class.to_string()), SIDE as u32);
                fs::create_dir_all(&folder)?;
                image::save_buffer(folder.join(format!("{at}.png")), picture, side, side, image::ColorType::L8)?;
            }
        }
        let judge = Set::read(&self.data, "t10k")?.shuffled(1, TESTED_PICTURES).labelled()?;
        let draft = vec!["images".into(), format!("--sample={}", data[0].display())];
        self.race(programs, &Course { draft, data, job, judge: &judge })
    }

    fn race(&self, programs: &Programs, course: &Course) -> anyhow::Result<Race> {
        let hearthgate = self.ours(programs, course, "--without-privacy")?;
        let (flower, flower_stream) = (self.theirs(course, "deployment")?, self.theirs(course, "stream")?);
        let [ratio, stream_ratio] = [&flower, &flower_stream].map(|it| hearthgate.round_seconds / it.round_seconds);
        Ok(Race { hearthgate, flower, flower_stream, ratio, stream_ratio })
    }

    /// It leaves the task's terms and first weights in the peer's folder, so that Flower gets the very same.
    fn ours(&self, programs: &Programs, course: &Course, privacy: &str) -> anyhow::Result<Run> {
        note(format_args!("{}: hearthgate {privacy}", course.draft[0]));
        let (homes, rounds) = (course.data.len(), self.rounds);
        let mut fleet = Fleet::start(programs.clone(), homes, None)?;
        let options = format!("--homes {homes} --least-homes {homes} --rounds {rounds} {privacy}");
        let folder = fleet.draft(TASK, course.draft.iter().map(String::as_str).chain(options.split_whitespace()))?;
        let terms = Draft::parse(&Source::read(&folder.join(Draft::FILE))?)?;
        let is_cnn = matches!(terms.model, Model::Cnn { .. });
        let job = json!({ "homes": homes, "rounds": rounds, "recipe": terms.recipe, "cnn": is_cnn });
        fs::write(course.job.join("job.json"), job.to_string())?;
        fs::write(course.job.join("first.f32"), bytes(weights::read_model(File::open(folder.join(Draft::WEIGHTS))?)?))?;
        fleet.publish(&folder)?;
        for (house, data) in fleet.homes.iter_mut().zip(&course.data) {
            house.opt_in(TASK, data, privacy)?;
            house.start("--threads 1")?;
        }
        let shown = fleet.show(TASK, 120 * rounds)?;
        let end = |round: &serde_json::Value| Timestamp::deserialize(&round["at"]).map(Timestamp::as_microsecond);
        let ends = shown["rounds"].as_array().into_iter().flatten().map(|round| Ok(end(round)? as f64 / 1e6));
        let ends = ends.collect::<anyhow::Result<Vec<_>>>()?;
        ensure!(
            ends.len() == rounds as usize,
            "the task did not finish: {}",
            fs::read_to_string(fleet.homes[0].log())?
        );
        let mut learners = fleet.homes.iter().flat_map(|house| &house.learner);
        let peak_mib = learners.try_fold(0.0, |most, learner| learner.peak_mib().map(|peak| peak.max(most)))?;
        finish(fleet.operator(&format!("task fetch {TASK} --out last")))?;
        let last = weights::read_model(File::open(fleet.folder().join("last").join(Draft::MODEL))?)?;
        course.judge(&Outcome { ends, peak_mib }, &last)
    }

    fn theirs(&self, course: &Course, mode: &str) -> anyhow::Result<Run> {
        note(format_args!("{}: Flower's {mode}", course.draft[0]));
        let own = scratch(None)?;
        let [app, log] = ["app", "log"].map(|name| own.path().join(name));
        fs::create_dir(&app)?;
        fs::write(app.join("peer.py"), PEER)?;
        let mut command = Command::new(&self.python);
        command
            .arg(app.join("peer.py"))
            .arg(mode)
            .env("PEER_JOB", course.job)
            .env("FLWR_HOME", own.path().join("flwr"));
        // Flower would otherwise report its use, look for updates and install the app's libraries.
        command.env("FLWR_TELEMETRY_ENABLED", "0").env("FLWR_DISABLE_UPDATE_CHECK", "1");
        command.env("FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION", "1").env("CUDA_VISIBLE_DEVICES", "");
        // Its clients start afresh in each round, and must not have to compile PyTorch's sources each time.
        command.env_remove("PYTHONDONTWRITEBYTECODE");
        let output = File::create(&log)?;
        let mut child = command.stdin(Stdio::piped()).stdout(output.try_clone()?).stderr(output).spawn()?;
        // The peer ends all that it started when its input closes, which `wait` would otherwise do at once.
        let _input = child.stdin.take();
        child.wait()?;
        let (result, log) = (course.job.join("result.json"), fs::read_to_string(&log)?);
        let outcome = fs::read(&result).with_context(|| format!("Flower's {mode} did not finish:\n{log}"))?;
        fs::remove_file(result)?;
        let last = fs::read(course.job.join("last.f32"))?;
        let last = Vec::from_iter(last.as_chunks().0.iter().copied().map(f32::from_le_bytes));
        course.judge(&serde_json::from_slice(&outcome)?, &last)
    }
}

impl Course<'_> {
    fn judge(&self, Outcome { ends, peak_mib }: &Outcome, last: &[f32]) -> anyhow::Result<Run> {
        let all = Vec::from_iter(0..self.judge.count());
        let loss = f64::from(self.judge.gradient(last, &all)?.1) / all.len() as f64;
        Ok(Run { round_seconds: median(ends.windows(2).map(|pair| pair[1] - pair[0])), peak_mib: *peak_mib, loss })
    }
}

fn write_examples(job: &Path, home: usize, inputs: &[u8], answers: &[u8]) -> std::io::Result<()> {
    fs::write(job.join(format!("{home}.x")), inputs)?;
    fs::write(job.join(format!("{home}.y")), answers)
}

fn bytes(values: impl IntoIterator<Item = f32>) -> Vec<u8> {
    values.into_iter().flat_map(f32::to_le_bytes).collect()
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:<36} {:>10} {:>12} {:>8}", format!("{} homes", self.homes), "Round, s", "Client, MiB", "Loss")?;
        let private = ("hearthgate, with privacy", &self.forecast_private);
        for (task, race, more) in [("Forecast", Some(&self.forecast), Some(private)), ("CNN", self.cnn.as_ref(), None)]
        {
            let Some(Race { hearthgate, flower, flower_stream, ratio, stream_ratio }) = race else { continue };
            let rows = [("Flower", flower), ("Flower, deprecated stream", flower_stream), ("hearthgate", hearthgate)];
            for (name, Run { round_seconds, peak_mib, loss }) in rows.into_iter().chain(more) {
                writeln!(f, "{task:<9} {name:<26} {round_seconds:>10.3} {peak_mib:>12.0} {loss:>8.3}")?;
            }
            writeln!(f, "{task:<9} ours takes {ratio:.3} of Flower's time, and {stream_ratio:.2} of its stream's\n")?;
        }
        Ok(())
    }
}
