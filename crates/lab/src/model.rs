//! `hearthgate-lab model`: the trees beside LightGBM, and what training on a long log takes.

use std::fmt::{self, Display};
use std::fs;
use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use hearthgate_model::Trees;
use hearthgate_model::table::{Options, Table};
use hearthgate_types::Source;
use serde::Serialize;

use crate::figures::median;
use crate::gateway::{Gateway, finish};
use crate::load::Until;
use crate::process::Process;
use crate::workload::Setup;

const PEER: &str = include_str!("model/peer.py");
const ROUNDS: usize = 5;
const PASSES: usize = 20;

#[derive(clap::Args)]
pub(crate) struct Model {
    #[command(flatten)]
    setup: Setup,
    /// A Python that has lightgbm
    #[arg(long, value_name = "FILE", default_value = "lightgbm-python")]
    python: PathBuf,
    /// The rows that LightGBM trains on
    #[arg(long, default_value_t = 100_000, value_parser = clap::value_parser!(u32).range(1000..=1_000_000))]
    rows: u32,
    /// The records that a home trains on. 0 leaves that out
    #[arg(long, default_value_t = 1_000_000)]
    records: u64,
    /// Compare the AUC on this CSV access log too, whose other columns are all categories
    #[arg(long, value_name = "FILE", requires = "label")]
    log: Option<PathBuf>,
    /// That log's column of decisions
    #[arg(long, value_name = "COLUMN", requires = "log")]
    label: Option<String>,
}

#[derive(Serialize)]
pub(crate) struct Report {
    /// Between our chance and LightGBM's, over every tested row of both imported models.
    greatest_difference: f64,
    one_row_ns: f64,
    lightgbm_one_row_ns: f64,
    /// The median of the rounds' own ratios.
    speed_ratio: f64,
    training: Option<Training>,
    auc: Option<f64>,
    lightgbm_auc: Option<f64>,
}

#[derive(Serialize)]
struct Training {
    records: u64,
    seconds: f64,
    peak_mib: f64,
}

/// A model that LightGBM made, with rows and the chances that LightGBM gives them.
struct Imported {
    trees: Trees,
    rows: Vec<(Vec<f32>, f64)>,
}

impl Model {
    pub(crate) fn run(self) -> anyhow::Result<Report> {
        let folder = self.setup.scratch()?;
        let peer = |arguments: &[&str]| {
            let mut command = Command::new(&self.python);
            command.current_dir(&folder).args(["-c", PEER]).args(arguments);
            let printed =
                finish(command).with_context(|| format!("cannot run LightGBM by {}", self.python.display()))?;
            anyhow::Ok(printed.trim().parse::<f64>()?)
        };
        peer(&["train", &self.rows.to_string()])?;
        let [plain, mixed] = ["plain", "mixed"].map(|name| Imported::read(&folder.path().join(name)));
        let (plain, mixed) = (plain?, mixed?);
        let rounds =
            (0..ROUNDS).map(|_| Ok((plain.one_row_ns(), peer(&["time"])?))).collect::<anyhow::Result<Vec<_>>>()?;
        let (mut auc, mut lightgbm_auc) = (None, None);
        if let Some((log, label)) = self.log.as_ref().zip(self.label.clone()) {
            lightgbm_auc = Some(peer(&["auc", &fs::canonicalize(log)?.to_string_lossy(), &label])?);
            let table = Table::read(&Source::read(log)?, &Options { label, ..Options::default() })?;
            auc = table.evaluate(5, self.setup.seed)?.figures.auc;
        }
        Ok(Report {
            greatest_difference: plain.difference().max(mixed.difference()),
            one_row_ns: median(rounds.iter().map(|round| round.0)),
            lightgbm_one_row_ns: median(rounds.iter().map(|round| round.1)),
            speed_ratio: median(rounds.iter().map(|round| round.1 / round.0)),
            training: (self.records > 0).then(|| self.training()).transpose()?,
            auc,
            lightgbm_auc,
        })
    }

    fn training(&self) -> anyhow::Result<Training> {
        let gateway = Gateway::new(&self.setup, 0)?;
        let (expected, server) = (gateway.check()?.0, gateway.serve()?);
        let records = gateway.batches(&server, &expected, 500).run(4, Until::Decisions(self.records))?.decisions;
        let (address, started, mut peak_mib) = (server.address, Instant::now(), 0.0);
        server.stop()?;
        let mut training = Process { child: gateway.command("model train").stdout(Stdio::null()).spawn()?, address };
        // The system keeps the peak, but only for as long as the process lives.
        while let Ok(so_far) = training.peak_mib() {
            peak_mib = so_far;
            sleep(Duration::from_millis(2));
        }
        ensure!(training.child.wait()?.success(), "training failed");
        Ok(Training { records, seconds: started.elapsed().as_secs_f64(), peak_mib })
    }
}

impl Imported {
    fn read(path: &Path) -> anyhow::Result<Self> {
        let (trees, _) = Trees::from_lightgbm(&fs::read_to_string(path.with_extension("txt"))?)?;
        let rows: Vec<(Vec<Option<f32>>, f64)> = serde_json::from_slice(&fs::read(path.with_extension("json"))?)?;
        let filled = |row: Vec<Option<f32>>| row.into_iter().map(|cell| cell.unwrap_or(f32::NAN)).collect();
        Ok(Self { trees, rows: rows.into_iter().map(|(row, chance)| (filled(row), chance)).collect() })
    }

    fn difference(&self) -> f64 {
        self.rows.iter().map(|(row, chance)| (self.trees.chance(row) - chance).abs()).fold(0.0, f64::max)
    }

    fn one_row_ns(&self) -> f64 {
        let (started, calls) = (Instant::now(), PASSES * self.rows.len());
        self.rows.iter().cycle().take(calls).for_each(|(row, _)| _ = black_box(self.trees.chance(black_box(row))));
        started.elapsed().as_nanos() as f64 / calls as f64
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { greatest_difference, one_row_ns, lightgbm_one_row_ns, speed_ratio, .. } = self;
        writeln!(f, "Imported models differ from LightGBM by at most {greatest_difference:.1e}.")?;
        write!(f, "One row, 100 trees: {one_row_ns:.0} ns, against {lightgbm_one_row_ns:.0} ns")?;
        writeln!(f, " for LightGBM's single-row call: {speed_ratio:.2}×.")?;
        if let Some(Training { records, seconds, peak_mib }) = self.training {
            writeln!(f, "Training on {records} records: {seconds:.1} s, with a peak of {peak_mib:.0} MiB.")?;
        }
        if let Some((ours, theirs)) = self.auc.zip(self.lightgbm_auc) {
            writeln!(f, "Five-fold AUC on the log: {ours:.4}, against {theirs:.4} for untuned LightGBM.")?;
        }
        Ok(())
    }
}
