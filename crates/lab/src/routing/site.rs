//! The household's real gateway, joined to the real contracts, on a simulated clock.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Error, ensure};
use hearthgate_contracts::Change;
use hearthgate_contracts::consortium::Call;
use hearthgate_contracts::consortium::governance::Motion;
use hearthgate_contracts::consortium::signers::Role;
use hearthgate_contracts::devices::NewDevice;
use hearthgate_contracts::membership::ORGANISATION;
use hearthgate_gateway::{Clock, Command, Credential, Delivery, Gateway, Home, Network, Ruling};
use hearthgate_log::{Body, Entry};
use hearthgate_policy::{Entity, RuleFiles};
use hearthgate_sim::Consortium;
use hearthgate_store::{Line, Scan, StoreError};
use hearthgate_types::{EntityId, Source};
use jiff::Timestamp;
use smol_str::SmolStr;
use tempfile::TempDir;

use super::household::{DEVICES, Household, PEOPLE, PROGRAMS, START, Step};
use super::{Handled, Transactions};

/// As often as a serving gateway hears from an idle consortium.
const REFRESH_SECONDS: i64 = 30;
/// A serving gateway looks more often whether a training is due, so this can only cost us.
const TRAINING_SECONDS: i64 = 3 * 3600;

/// How the gateway treats shared requests.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    /// With no model every request takes the full route, and then there is nothing to anchor or audit.
    OnChain,
    /// As it does by default.
    Hearthgate,
}

pub(super) struct Site<'a> {
    household: &'a Household,
    mode: Mode,
    consortium: Arc<Consortium>,
    gateway: Gateway,
    home: Home,
    /// When the gateway last heard from the consortium, or looked whether to train.
    refreshed: Timestamp,
    trained: Timestamp,
    _folder: TempDir,
}

/// What the gateway's own log says of its requests.
#[derive(Default)]
pub(super) struct Logged {
    pub(super) unusual: Vec<bool>,
    /// Why each that took the full route did.
    pub(super) causes: Vec<Option<SmolStr>>,
}

impl<'a> Site<'a> {
    /// `network` may put something between the gateway and the contracts.
    pub(super) async fn new(
        household: &'a Household,
        mode: Mode,
        scratch: Option<&Path>,
        network: impl FnOnce(Arc<Consortium>) -> Arc<dyn Network>,
    ) -> anyhow::Result<Self> {
        let (folder, clock, rules) = (crate::scratch(scratch)?, Clock::simulated(START), household.rules(START));
        let consortium = Consortium::found(&clock, household.seed)?;
        consortium.pass(Motion::Rules(rules)).map_err(Error::msg)?;
        let mut home = Home::init(folder.path(), "UTC", false, "lab", clock)?.through(network(consortium.clone()));
        furnish(&mut home)?;
        if mode == Mode::OnChain {
            home.stop_scoring()?;
        }
        let papers = consortium.certify(Role::Gateway, "home", home.consortium_key()?, None)?;
        home.join("lab", papers, DEVICES.iter().map(|device| device.0.into()).collect(), [].into()).await?;
        let gateway = Gateway::start(&home)?;
        gateway.refresh_replica().await.map_err(Error::msg)?;
        gateway.settle(false).await.map_err(Error::msg)?;
        Ok(Self { household, mode, consortium, gateway, home, refreshed: START, trained: START, _folder: folder })
    }

    /// Does what a serving gateway would have done by the time of a request, and then makes the request.
    /// It gives how long the request alone took, and fails if that was wrongly refused.
    pub(super) async fn step(&mut self, step: &Step) -> anyhow::Result<(Handled, Duration)> {
        self.home.clock().set(step.time);
        let changed = self.household.changes_rules(self.refreshed, step.time);
        if changed {
            self.consortium.pass(Motion::Rules(self.household.rules(step.time))).map_err(Error::msg)?;
        }
        if changed || step.time.duration_since(self.refreshed).as_secs() >= REFRESH_SECONDS {
            self.refreshed = step.time;
            self.gateway.refresh_replica().await.map_err(Error::msg)?;
            if self.mode == Mode::Hearthgate {
                self.gateway.settle(false).await.map_err(Error::msg)?;
            }
        }
        if step.time.duration_since(self.trained).as_secs() >= TRAINING_SECONDS {
            self.trained = step.time;
            self.gateway.train_if_due()?;
        }
        let (intents, started) = (std::slice::from_ref(&step.intent), Instant::now());
        let command = Command { intents, delivery: &|| Delivery::Order(step.intent.clone()), observed: false };
        let ruling = self.gateway.command(&Credential::Login(step.subject.into()), &command).await?;
        if let Ruling::Refused(refused) = &ruling
            && self.household.permits(step)
        {
            anyhow::bail!("at {}, {} was refused: {}", step.time, step.intent, refused.reason);
        }
        let (taken, allowed) = (started.elapsed(), matches!(ruling, Ruling::Allowed(_)));
        Ok((Handled { allowed, unusual: false, transactions: self.transactions() }, taken))
    }

    /// Anchors and audits what is left, so that every record has been paid for.
    pub(super) async fn close(&self) -> anyhow::Result<Transactions> {
        if self.mode == Mode::Hearthgate {
            self.gateway.settle(true).await.map_err(Error::msg)?;
        }
        Ok(self.transactions())
    }

    /// It fails unless each of the `requests` has a record that says it was shared.
    pub(super) fn logged(&self, requests: usize) -> anyhow::Result<Logged> {
        let mut logged = Logged::default();
        self.home.reader().scan(&Scan::default(), |_, line| {
            if let Line::Entry(bytes) = line
                && let Body::Decision(decision) = Entry::parse(bytes)?.body
                && let Some(shared) = decision.shared
            {
                logged.unusual.push(decision.model.is_some_and(|scored| scored.unusual()));
                logged.causes.push(shared.cause);
            }
            Ok::<_, StoreError>(true)
        })?;
        ensure!(logged.unusual.len() == requests, "{} of {requests} requests were shared", logged.unusual.len());
        Ok(logged)
    }

    /// The models that it has put to use.
    pub(super) fn versions(&self) -> anyhow::Result<u32> {
        Ok(self.home.models()?.current.unwrap_or(0))
    }

    fn transactions(&self) -> Transactions {
        let mut counts = Transactions::default();
        for included in self.consortium.take_transactions() {
            *match included.envelope.call() {
                Call::FullEvaluateRequest(_) => &mut counts.full_evaluations,
                Call::SubmitPrediction(_) => &mut counts.checkpoints,
                Call::Open(_) => &mut counts.audits,
                _ => &mut counts.other,
            } += 1;
        }
        counts
    }
}

/// The home's own policy permits everything, so that no request ends before it reaches the shared one.
fn furnish(home: &mut Home) -> anyhow::Result<()> {
    let policies = vec![Source::new("home.cedar", "permit (principal, action, resource);")];
    home.commit("lab", Change::ApplyRules(RuleFiles { schema: None, policies }))?;
    let devices = DEVICES.map(|(name, kind, watts)| NewDevice {
        name: name.into(),
        kind,
        binding: None,
        attrs: BTreeMap::from_iter((watts > 0).then(|| ("ratedW".into(), watts.into()))),
        parents: [].into(),
    });
    home.commit("lab", Change::AddDevices(devices.into()))?;
    let user = |name: &str| Entity::new(EntityId::user(name));
    let program = |name| Entity { attrs: [(ORGANISATION.into(), Consortium::MEMBER.into())].into(), ..user(name) };
    home.commit("lab", Change::Import(PEOPLE.map(user).into_iter().chain(PROGRAMS.map(program)).collect()))?;
    Ok(())
}
