//! Checks that a running set-up protects the home. The findings are data, for any front end to show.

mod checkup;
mod ports;
mod proof;

use std::net::SocketAddr;
use std::sync::Arc;

use hearthgate_contracts::policies;
use hearthgate_gateway::settings::FactSource;
use hearthgate_gateway::{Gateway, Home, HomeError};
use hearthgate_types::{Dialect, Object};
use serde::Serialize;

pub use self::checkup::Checkup;
pub(crate) use self::checkup::Checkups;
use crate::home_assistant::HomeAssistant;
use crate::{Broker, BrokerError};

/// What one check found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    /// What was checked, in a word.
    pub check: &'static str,
    /// How it stands.
    pub health: Health,
    /// What was seen.
    pub found: String,
    /// What to do about it, unless it is well.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advice: Option<String>,
}

/// How something stands, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    /// It is as it should be.
    Ok,
    /// It may be meant, or could not be told.
    Warning,
    /// The home is not protected as its owner would think.
    Failure,
}

/// Where the MQTT guard and its broker are.
#[derive(Clone, Debug, Default)]
pub struct Addresses {
    /// Where the guard listens. The first is tried.
    pub guard: Vec<SocketAddr>,
    /// The broker, as `HOST:PORT`.
    pub broker: Option<String>,
}

/// The name of a check, from which its findings are made.
#[derive(Clone, Copy)]
struct Check(&'static str);

impl Check {
    fn ok(self, found: impl ToString) -> Finding {
        Finding { check: self.0, health: Health::Ok, found: found.to_string(), advice: None }
    }

    fn warning(self, found: impl ToString, advice: impl ToString) -> Finding {
        Finding { health: Health::Warning, advice: Some(advice.to_string()), ..self.ok(found) }
    }

    fn failure(self, found: impl ToString, advice: impl ToString) -> Finding {
        Finding { health: Health::Failure, ..self.warning(found, advice) }
    }
}

/// Runs every check that the settings call for. It adds a token to the home in the name of `by`, and revokes it.
/// `known` is `context.home` as the serving gateway has it: a new link would have heard only what is retained.
pub async fn examine(
    home: &mut Home,
    gateway: &Arc<Gateway>,
    by: &str,
    addresses: &Addresses,
    known: &Object,
) -> Result<Vec<Finding>, HomeError> {
    let mut findings = vec![serving(home)];
    match &addresses.broker {
        Some(address) => match connect(gateway, address).await {
            Ok(broker) => {
                findings.push(Check("broker").ok(format_args!("the broker at {address} accepts the gateway")));
                let proof = proof::attempt(home, by, &broker, addresses.guard.first().copied()).await?;
                findings.push(proof.finding);
                findings.push(observing(proof.observed.unwrap_or(home.settings().mqtt.observe)));
                findings.push(ports::broker_port(address, &addresses.guard).await);
                findings.push(ports::logins(&broker).await);
            }
            Err(error) => findings.push(
                Check("broker")
                    .failure(error, "check upstream under [mqtt], and run this with the login that `serve` has"),
            ),
        },
        None if home.settings().home_assistant.is_some() => {}
        None => findings.push(Check("guard").warning(
            "neither a broker nor Home Assistant is set, so decisions are made and nothing enforces them",
            "set [mqtt] or [home_assistant] in hearthgate.toml, or give the --mqtt options that `serve` has",
        )),
    }
    findings.extend(home_assistant(home, gateway).await);
    findings.extend(facts(home, known)?);
    findings.extend(meter(home)?);
    findings.extend(home.clock().doubt().map(|(found, advice)| Check("clock").failure(found, advice)));
    findings.extend(home.shortage().map(|(found, advice)| Check("disk").failure(found, advice)));
    findings.push(log(home));
    Ok(findings)
}

async fn connect(gateway: &Arc<Gateway>, address: &str) -> Result<Broker, BrokerError> {
    let broker = Broker::start(gateway.clone(), address).await?;
    broker.ready().await.map(|()| broker)
}

fn serving(home: &Home) -> Finding {
    match home.lease() {
        Err(HomeError::Invalid(_)) => Check("serve").ok("the gateway is running"),
        Err(error) => Check("serve").failure(error, "run this as the account that owns the home"),
        Ok(_) => Check("serve").failure("the gateway is not running", "start `hearthgate serve`"),
    }
}

fn observing(observe: bool) -> Finding {
    if observe {
        Check("observe").failure(
            "observe mode is on: the guard records what it would refuse, and forwards everything",
            "once `hearthgate log search --outcome deny` shows nothing that you need, turn it off and restart `serve`",
        )
    } else {
        Check("observe").ok("observe mode is off")
    }
}

async fn home_assistant(home: &mut Home, gateway: &Arc<Gateway>) -> Vec<Finding> {
    let check = Check("home-assistant");
    let link = match HomeAssistant::start(home, gateway.clone()) {
        Ok(Some(link)) => link,
        Ok(None) => return Vec::new(),
        Err(error) => return vec![check.failure(error, "correct [home_assistant] in hearthgate.toml, or its token")],
    };
    if let Err(failure) = link.ready().await {
        return vec![check.failure(failure, "check that it is running, url under [home_assistant], and the token")];
    }
    let bindings = gateway.snapshot().await.map(|snapshot| snapshot.bindings().clone()).unwrap_or_default();
    let bound: Vec<_> = bindings.iter().filter(|(_, binding)| binding.dialect == Dialect::Homeassistant).collect();
    let lost = bound.iter().filter(|(_, binding)| link.state(binding).map_or(true, |it| it.state == "unavailable"));
    let lost: Vec<_> = lost.map(|(device, binding)| format!("{device} ({})", binding.topic)).collect();
    let mut findings = vec![check.ok(format_args!("connected; devices reached through it: {}", bound.len()))];
    if !lost.is_empty() {
        findings.push(check.warning(
            format_args!("entities that are gone or unavailable: {:.600}", lost.join(", ")),
            "if one has a new id, run `hearthgate device set NAME --topic ENTITY`",
        ));
    }
    findings
}

fn facts(home: &Home, known: &Object) -> Result<Vec<Finding>, HomeError> {
    let (check, schema) = (Check("facts"), policies::schema(&home.reader().state()?)?);
    let finding = |(name, source): (&String, &FactSource)| {
        let Some(value) = known.get(name.as_str()) else {
            let from = source.topic.as_ref().or(source.entity.as_ref()).cloned().unwrap_or_default();
            let found = format!("{name} is absent: {from} gave no fitting value in {} s", source.max_age_seconds);
            return check
                .warning(found, "check its source, its field and its type in the schema; rules see it as unknown");
        };
        match schema.as_ref().map(|schema| schema.check_fact("home", name, value)) {
            Some(Ok(Some(problem)) | Err(problem)) => {
                check.warning(problem.message, problem.hint.unwrap_or_else(|| "declare it in the schema".into()))
            }
            _ => check.ok(format_args!("{name} is {value}")),
        }
    };
    Ok(home.settings().facts.iter().map(finding).collect())
}

fn meter(home: &Home) -> Result<Option<Finding>, HomeError> {
    let (check, now) = (Check("meter"), home.clock().now());
    let finding = match home.metered()?.filter(|metered| now.duration_since(metered.to).as_hours() < 3) {
        Some(metered) => check.ok(format_args!("it has measured {} hours, and missed {}", metered.hours, metered.gaps)),
        None => check.warning(
            "it has measured no whole hour in the last three",
            "if `serve` has run that long, check the source, field, unit and max_age_seconds under [meter]",
        ),
    };
    Ok(home.settings().meter.as_ref().map(|_| finding))
}

fn log(home: &Home) -> Finding {
    match home.verify(home.public_key(), None) {
        Ok(audit) => {
            Check("log").ok(format_args!("all {} entries match the signed checkpoint", audit.checkpoint.size()))
        }
        Err(error) => {
            Check("log").failure(error, "keep a copy of the home's folder as evidence, then restore a backup")
        }
    }
}
