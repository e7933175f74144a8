//! `signin`: the SmartIoT paper's experiment, with the product's own features and forest.

mod household;
mod logins;
mod metrics;
mod replay;
mod stamps;

use std::fmt;
use std::path::PathBuf;

use hearthgate_types::Source;
use serde::Serialize;

/// The share of the sign-ins, earliest first, that models learn from. The rest tests them.
const TRAINING_SHARE: f64 = 0.7;

#[derive(clap::Args)]
pub(crate) struct Signin {
    /// Decides the attackers, the household and the trees
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Also time training and assessment, which makes runs differ
    #[arg(long)]
    timings: bool,
    /// Tables with the columns timestamp, user, ip, country, device and success. Without one, only the household runs
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
}

#[derive(Serialize)]
pub(crate) struct Report {
    seed: u64,
    #[serde(flatten)]
    replay: Option<replay::Report>,
    household: household::Report,
}

impl Signin {
    pub(crate) fn run(self) -> anyhow::Result<Report> {
        let mut logins = Vec::new();
        for file in &self.files {
            logins.extend(logins::read(&Source::read(file)?)?);
        }
        let replay = (!self.files.is_empty()).then(|| replay::run(logins, self.seed)).transpose()?;
        Ok(Report { seed: self.seed, replay, household: household::run(self.seed, self.timings)? })
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(replay) = &self.replay {
            writeln!(f, "{replay}")?;
        }
        write!(f, "{}", self.household)
    }
}

/// One feature's part in a forest.
#[derive(Serialize)]
struct Importance {
    feature: &'static str,
    share: f64,
}

impl Importance {
    fn of(model: &hearthgate_risk::Model) -> Vec<Self> {
        let used = model.importance().into_iter().filter(|(_, share)| *share > 0.0);
        used.map(|(feature, share)| Self { feature, share }).collect()
    }

    fn write(all: &[Self], f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "\nWhat the forest goes by")?;
        all.iter().try_for_each(|one| writeln!(f, "{:>6.1}%  {}", one.share * 100.0, one.feature))
    }
}
