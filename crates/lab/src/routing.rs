//! `hearthgate-lab routing`: how many of a household's shared requests reach the chain, and how many are granted wrongly.

mod household;
mod mirror;
mod paper;
mod plot;
mod site;
pub(crate) mod tables;

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::ops::{Add, Range};
use std::path::{Path, PathBuf};
use std::thread;

use anyhow::anyhow;
use hearthgate_contracts::consortium::terms::Parameters;
use serde::Serialize;
use smol_str::SmolStr;
use tokio::runtime::Runtime;

use self::household::{Abnormal, Household, PEOPLE, WARM_UP};
use self::site::{Mode, Site};

/// Nothing is timed here, so the homes need no disk.
const MEMORY: &str = "/dev/shm";

#[derive(clap::Args)]
pub(crate) struct Routing {
    /// The same seed gives the same requests
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Days after the warm-up
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u16).range(1..=365))]
    days: u16,
    /// Where to make temporary homes [default: /dev/shm, or else the system's temporary folder]
    #[arg(long, value_name = "DIR")]
    scratch: Option<PathBuf>,
}

#[derive(Serialize)]
pub(crate) struct Report {
    seed: u64,
    days: u16,
    parameters: Parameters,
    #[serde(flatten)]
    measured: Comparison,
    warm_up: Comparison,
    /// Why hearthgate's requests took the full route, after the warm-up.
    full_route_causes: BTreeMap<SmolStr, usize>,
    abnormal_flagged_by_kind: BTreeMap<Abnormal, f64>,
    /// Most requests are from programs, which are far more regular.
    normal_flagged_share_of_people: Option<f64>,
    model_versions: u32,
}

#[derive(Serialize)]
struct Comparison {
    requests: usize,
    abnormal_requests: usize,
    /// Those that the shared policy refuses.
    forbidden_requests: usize,
    on_chain: Figures,
    paper: Figures,
    hearthgate: Figures,
}

#[derive(Serialize)]
struct Figures {
    transactions_per_1000: f64,
    wrong_grants: usize,
    transactions: Transactions,
    abnormal_flagged: usize,
    normal_flagged: usize,
    abnormal_flagged_share: Option<f64>,
    normal_flagged_share: Option<f64>,
}

#[derive(Clone, Copy, Default, Serialize)]
struct Transactions {
    full_evaluations: u64,
    checkpoints: u64,
    audits: u64,
    /// Joining, and changing the policy.
    other: u64,
}

/// What became of one request, with the transactions since the one before.
struct Handled {
    allowed: bool,
    unusual: bool,
    transactions: Transactions,
}

/// A gateway's whole run.
struct Run {
    handled: Vec<Handled>,
    causes: Vec<Option<SmolStr>>,
    versions: u32,
}

impl Routing {
    pub(crate) fn run(&self) -> anyhow::Result<Report> {
        let (household, parameters) = (Household::new(self.seed, self.days.into()), Parameters::default());
        let run = |mode| Run::of(&household, mode, self.scratch.as_deref());
        let (baselines, ours) = thread::scope(|scope| {
            let baselines = scope.spawn(|| anyhow::Ok((run(Mode::OnChain)?, paper::run(&household, &parameters)?)));
            let ours = run(Mode::Hearthgate);
            (baselines.join(), ours)
        });
        let ((on_chain, paper), ours) = (baselines.map_err(|_| anyhow!("a baseline failed"))??, ours?);
        let compare = |part: Range<usize>| {
            let (steps, figures) = (&household.steps[part.clone()], |all| Figures::of(&household, all, part.clone()));
            Comparison {
                requests: steps.len(),
                abnormal_requests: steps.iter().filter(|step| step.abnormal.is_some()).count(),
                forbidden_requests: steps.iter().filter(|step| !household.permits(step)).count(),
                on_chain: figures(&on_chain.handled),
                paper: figures(&paper),
                hearthgate: figures(&ours.handled),
            }
        };
        let (mut full_route_causes, mut kinds) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
        ours.causes[WARM_UP..].iter().flatten().for_each(|it| *full_route_causes.entry(it.clone()).or_default() += 1);
        for (step, handled) in household.steps.iter().zip(&ours.handled) {
            step.abnormal.into_iter().for_each(|kind| kinds.entry(kind).or_default().push(handled.unusual));
        }
        let people = household.steps.iter().zip(&ours.handled).skip(WARM_UP);
        let people = people.filter(|(step, _)| step.abnormal.is_none() && PEOPLE.contains(&step.subject));
        Ok(Report {
            normal_flagged_share_of_people: share(&Vec::from_iter(people.map(|(_, handled)| handled.unusual))),
            seed: self.seed,
            days: self.days,
            measured: compare(WARM_UP..household.steps.len()),
            warm_up: compare(0..WARM_UP),
            parameters,
            full_route_causes,
            abnormal_flagged_by_kind: kinds.into_iter().filter_map(|(kind, all)| Some((kind, share(&all)?))).collect(),
            model_versions: ours.versions,
        })
    }
}

/// Whether each request took the fast route, in the days after a real gateway's warm-up.
pub(crate) fn fast_routes(seed: u64, days: usize) -> anyhow::Result<Vec<bool>> {
    let run = Run::of(&Household::new(seed, days), Mode::Hearthgate, None)?;
    Ok(run.causes[WARM_UP..].iter().map(Option::is_none).collect())
}

impl Run {
    fn of(household: &Household, mode: Mode, scratch: Option<&Path>) -> anyhow::Result<Self> {
        let memory = Some(Path::new(MEMORY)).filter(|folder| crate::scratch(Some(folder)).is_ok());
        runtime()?.block_on(async {
            let mut site = Site::new(household, mode, scratch.or(memory), |contracts| contracts).await?;
            let mut handled = Vec::new();
            for step in &household.steps {
                handled.push(site.step(step).await?.0);
            }
            let (closing, logged) = (site.close().await?, site.logged(handled.len())?);
            handled.last_mut().into_iter().for_each(|last| last.transactions = last.transactions + closing);
            handled.iter_mut().zip(logged.unusual).for_each(|(handled, unusual)| handled.unusual = unusual);
            Ok(Self { handled, causes: logged.causes, versions: site.versions()? })
        })
    }
}

impl Figures {
    fn of(household: &Household, handled: &[Handled], part: Range<usize>) -> Self {
        let both = || household.steps[part.clone()].iter().zip(&handled[part.clone()]);
        let flags =
            |abnormal| Vec::from_iter(both().filter(|it| it.0.abnormal.is_some() == abnormal).map(|it| it.1.unusual));
        let (abnormal, normal) = (flags(true), flags(false));
        let transactions = both().fold(Transactions::default(), |sum, (_, it)| sum + it.transactions);
        Self {
            transactions_per_1000: 1000.0 * transactions.total() as f64 / part.len() as f64,
            wrong_grants: both().filter(|(step, it)| it.allowed && !household.permits(step)).count(),
            transactions,
            abnormal_flagged: count(&abnormal),
            normal_flagged: count(&normal),
            abnormal_flagged_share: share(&abnormal),
            normal_flagged_share: share(&normal),
        }
    }
}

impl Transactions {
    fn total(self) -> u64 {
        self.full_evaluations + self.checkpoints + self.audits + self.other
    }
}

impl Add for Transactions {
    type Output = Self;

    fn add(self, more: Self) -> Self {
        Self {
            full_evaluations: self.full_evaluations + more.full_evaluations,
            checkpoints: self.checkpoints + more.checkpoints,
            audits: self.audits + more.audits,
            other: self.other + more.other,
        }
    }
}

fn runtime() -> std::io::Result<Runtime> {
    tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()
}

fn count(flags: &[bool]) -> usize {
    flags.iter().filter(|flag| **flag).count()
}

fn share(flags: &[bool]) -> Option<f64> {
    (!flags.is_empty()).then(|| count(flags) as f64 / flags.len() as f64)
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "The warm-up: {}\nThe next {} days: {}", self.warm_up, self.days, self.measured)?;
        writeln!(f, "Why hearthgate took the full route, with {} versions of its model:", self.model_versions)?;
        self.full_route_causes.iter().try_for_each(|(cause, requests)| writeln!(f, "{requests:6}  {cause}"))?;
        let people = 100.0 * self.normal_flagged_share_of_people.unwrap_or_default();
        writeln!(f, "Of the people's normal requests, without the programs', it flagged {people:.1}%.")?;
        writeln!(f, "Abnormal requests that it flagged, by kind:")?;
        self.abnormal_flagged_by_kind
            .iter()
            .try_for_each(|(kind, share)| writeln!(f, "{:5.1}%  {kind:?}", 100.0 * share))
    }
}

impl Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { requests, abnormal_requests, forbidden_requests, .. } = self;
        writeln!(f, "{requests} requests, {abnormal_requests} abnormal, {forbidden_requests} against the policy")?;
        writeln!(f, "{:10}  per 1,000    full  checkpoints  audits  wrong grants  flagged: abnormal  normal", "")?;
        for (name, it) in [("on_chain", &self.on_chain), ("paper", &self.paper), ("hearthgate", &self.hearthgate)] {
            let Transactions { full_evaluations, checkpoints, audits, .. } = it.transactions;
            let percent = |share: Option<f64>| share.map_or("-".into(), |share| format!("{:.2}%", 100.0 * share));
            write!(f, "{name:10} {:10.1} {full_evaluations:7} {checkpoints:12} {audits:7}", it.transactions_per_1000)?;
            let (abnormal, normal) = (percent(it.abnormal_flagged_share), percent(it.normal_flagged_share));
            writeln!(f, " {:13} {abnormal:>18} {normal:>7}", it.wrong_grants)?;
        }
        Ok(())
    }
}
