//! `images`: the gateway-peer paper's experiment, with the product's own CNN, rounds and aggregation.
//!
//! The paper measures on Stanford Cars, which its makers no longer give out. This measures on Fashion-MNIST.

pub(crate) mod fashion;
mod laplace;

use std::fmt;
use std::path::PathBuf;
use std::time::Instant;

use hearthgate_learning::{Draft, Privacy, Rule};
use hearthgate_training::supervised::Labelled;
use hearthgate_training::{Examples, cost, device_name, draft, first_weights};
use hearthgate_types::terminal::note;
use serde::Serialize;

use crate::federation::federate_from;

#[derive(clap::Args)]
pub(crate) struct Images {
    /// Decides the first weights, the nodes' shares and the order of training. The product's noise takes no seed
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many nodes share the training pictures
    #[arg(long, default_value_t = 6, value_parser = clap::value_parser!(u16).range(4..=100))]
    nodes: u16,
    /// Use only so many pictures for training, and at most as many for testing
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(400..))]
    pictures: Option<u32>,
    /// Run only these parts
    #[arg(long, value_delimiter = ',')]
    only: Vec<Part>,
    /// Fashion-MNIST's four files, as Debian's dataset-fashion-mnist installs them
    #[arg(default_value = fashion::FOLDER)]
    folder: PathBuf,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    StandAlone,
    Federated,
    Private,
    /// It takes its features from the federated model, so that runs too
    Laplace,
}

#[derive(Serialize)]
pub(crate) struct Report {
    data: &'static str,
    device: &'static str,
    seed: u64,
    nodes: u16,
    training_pictures: usize,
    test_pictures: usize,
    stand_alone: Option<Run>,
    federated: Option<Run>,
    federated_private: Option<Run>,
    laplace: Option<laplace::Report>,
}

#[derive(Serialize)]
struct Run {
    /// On the test pictures, after the last round.
    accuracy: f64,
    /// Each round's loss, the median of what the nodes reported.
    losses: Vec<f64>,
    /// What the accountant gives for each picture over all rounds.
    privacy: Option<Privacy>,
    seconds: f64,
    #[serde(skip)]
    weights: Vec<f32>,
}

impl Images {
    pub(crate) fn run(self) -> anyhow::Result<Report> {
        let most = self.pictures.map_or(usize::MAX, |count| count as usize);
        let training = fashion::Set::read(&self.folder, "train")?.shuffled(self.seed, most);
        let testing = fashion::Set::read(&self.folder, "t10k")?.shuffled(self.seed, most);
        let (shares, test) = (training.shares(self.nodes.into()), testing.labelled()?);
        let nodes = shares.iter().map(fashion::Set::labelled).collect::<Result<Vec<_>, _>>()?;
        let wanted = |part| self.only.is_empty() || self.only.contains(&part);
        let run = |name, nodes: &[Labelled], private| {
            let terms = draft(name, fashion::model(), private);
            let terms = if nodes.len() == 1 { Draft { rule: Rule::Fedavg, ..terms } } else { terms };
            let first = first_weights(&terms.model, self.seed);
            measure(&terms, first, nodes, &test, self.seed, |number| {
                note(format_args!("{name}: round {number} of {} is done", terms.rounds));
            })
        };

        let stand_alone =
            wanted(Part::StandAlone).then(|| run("stand-alone", &[training.labelled()?], false)).transpose()?;
        let federated =
            (wanted(Part::Federated) || wanted(Part::Laplace)).then(|| run("federated", &nodes, false)).transpose()?;
        let federated_private = wanted(Part::Private).then(|| run("private", &nodes, true)).transpose()?;
        let trained = federated.as_ref().filter(|_| wanted(Part::Laplace));
        let laplace = trained.map(|run| laplace::run(&run.weights, &shares, &testing, self.seed)).transpose()?;
        Ok(Report {
            data: "Fashion-MNIST",
            device: device_name(),
            seed: self.seed,
            nodes: self.nodes,
            training_pictures: training.classes.len(),
            test_pictures: testing.classes.len(),
            stand_alone,
            federated,
            federated_private,
            laplace,
        })
    }
}

/// Runs a whole task, and scores its last model.
fn measure(
    terms: &Draft,
    first: Vec<f32>,
    nodes: &[Labelled],
    test: &Labelled,
    seed: u64,
    ended: impl Fn(u32),
) -> anyhow::Result<Run> {
    let (start, mut losses) = (Instant::now(), Vec::new());
    let nodes = Vec::from_iter(nodes.iter().map(|node| node as &dyn Examples));
    let weights = federate_from(first, &nodes, terms, seed, &mut |number, _, updates| {
        losses.push(crate::figures::median(updates.iter().map(|(_, loss)| f64::from(*loss))));
        ended(number);
    })?;
    let seconds = start.elapsed().as_secs_f64();
    let privacy = cost(terms)?.zip(terms.privacy).map(|(releases, Privacy { delta, .. })| Privacy {
        epsilon: hearthgate_privacy::epsilon(&[releases.times(terms.rounds.into())], delta),
        delta,
    });
    Ok(Run { accuracy: test.score(&weights)?.accuracy.unwrap_or(0.0), losses, privacy, seconds, weights })
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { data, device, nodes, training_pictures, test_pictures, .. } = self;
        writeln!(f, "The 30/80-channel CNN and {data}, in place of the paper's Stanford Cars, on the {device}")?;
        writeln!(f, "{training_pictures} pictures to train on, shared by {nodes} nodes; {test_pictures} to test on\n")?;
        writeln!(f, "{:<20} {:>8} {:>7} {:>8}  Privacy of a picture", "", "Accuracy", "Rounds", "Seconds")?;
        let runs = [
            ("Stand-alone", &self.stand_alone),
            ("Federated", &self.federated),
            ("Federated, private", &self.federated_private),
        ];
        for (name, run) in runs {
            let Some(Run { accuracy, losses, privacy, seconds, .. }) = run else { continue };
            let privacy = privacy.map_or("none".into(), |it| format!("ε = {:.2} at δ = {:e}", it.epsilon, it.delta));
            writeln!(f, "{name:<20} {:>7.2}% {:>7} {seconds:>8.0}  {privacy}", accuracy * 100.0, losses.len())?;
        }
        self.laplace.iter().try_for_each(|laplace| write!(f, "\n{laplace}"))
    }
}
