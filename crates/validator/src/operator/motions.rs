//! Proposing and approving what needs a quorum.

use std::io::{self, BufRead, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Context, anyhow, bail, ensure};
use hearthgate_chain::Validator;
use hearthgate_contracts::consortium::governance::{self, MOTIONS, Motion, Setting};
use hearthgate_contracts::consortium::{COMMON, Call, terms};
use hearthgate_contracts::resources::{Resource, TariffOptions};
use hearthgate_contracts::{Rows, Under, policies};
use hearthgate_credentials::{Card, Listing};
use hearthgate_policy::{RuleFiles, Rules};
use hearthgate_types::terminal::note;
use hearthgate_types::{Json, Source, Watts};
use serde_json::json;
use smol_str::SmolStr;

use super::Out;
use super::access::{Client, when};
use super::orders::power;
use super::wording::{describe, difference};
use hearthgate_validator::folder::Public;

#[derive(clap::Subcommand)]
pub(crate) enum Proposed {
    /// Admit a member, or give one a new key
    Admit {
        /// Its name
        name: String,
        /// Its public key
        #[arg(value_name = "KEY")]
        public_key: String,
    },
    /// Expel a member, with its users and gateways
    Expel {
        /// Its name
        name: String,
    },
    /// Add a validator, or move the one with this key to other addresses
    AddValidator {
        /// The public.json that its `init` wrote
        public: PathBuf,
    },
    /// Remove a validator
    RemoveValidator {
        /// Its public key, its address, or the member that runs it
        which: String,
    },
    /// Replace all shared policies. `list policy` prints those in force
    Policy {
        /// Cedar policy files
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        /// A Cedar schema [default: the one in force]
        #[arg(long, value_name = "FILE")]
        schema: Option<PathBuf>,
    },
    /// Change how the fast route and the audits work. `list parameters` names them
    Parameters {
        /// Such as audit_share=0.1
        #[arg(required = true, value_name = "NAME=VALUE")]
        changes: Vec<String>,
    },
    /// Have every home take the word of an issuer of private credentials
    Trust {
        /// What `hearthgate issuer card` prints
        card: PathBuf,
        /// The attributes that it may vouch for
        #[arg(long = "for", value_name = "ATTRIBUTE", required = true, value_delimiter = ',')]
        attributes: Vec<SmolStr>,
        /// What homes call it [default: the name on the card]
        #[arg(long)]
        name: Option<String>,
    },
    /// Take an issuer off that list
    Distrust {
        /// Its name
        name: String,
    },
    #[command(flatten)]
    Value(Value),
}

#[derive(clap::Subcommand)]
pub(crate) enum Value {
    /// The most power that the homes certified for a limit are granted together
    Limit {
        /// Such as feeder-7
        name: String,
        /// Such as 250kW
        #[arg(value_parser = power)]
        power: Watts,
    },
    /// While it applies, `context.shared.tariff` is its name
    Tariff {
        /// Such as night
        name: String,
        #[command(flatten)]
        options: TariffOptions,
    },
    /// A fact for the shared policy, as `context.shared.NAME`
    Signal {
        /// Such as gridSignal
        name: String,
        /// A word, a number, true or false
        #[arg(allow_negative_numbers = true)]
        value: String,
        /// When it starts [default: at once]
        #[arg(long, value_name = "TIME", requires = "until")]
        from: Option<String>,
        /// When it ends, such as 2h [default: when it is changed]
        #[arg(long, value_name = "TIME")]
        until: Option<String>,
    },
    /// Remove a limit
    NoLimit {
        /// Its name
        name: String,
    },
    /// Remove a tariff or signal
    NoResource {
        /// Its name
        name: String,
    },
}

#[derive(clap::Args)]
pub(crate) struct Approve {
    /// The motion's id, from `list motions`
    id: String,
    /// Do not ask at a terminal
    #[arg(long)]
    yes: bool,
}

impl Proposed {
    pub(super) fn run(self, client: &Client, out: &mut Out) -> anyhow::Result<()> {
        let common = client.common()?;
        let (transaction, done) = client.call(&Call::Propose(self.motion(&common)?.into()))?;
        let id = governance::motion_id(&transaction);
        let passed = governance::quorum(governance::members(&common)?.len()) == 1;
        let next =
            if passed { String::new() } else { format!("\nOther members run: hearthgate-validator approve {id}") };
        client.print(out, &json!({ "motion": id, "done": done }), &format!("{done}{next}"))
    }

    fn motion(self, common: &Rows) -> anyhow::Result<Motion> {
        let mut validators = governance::validators(common)?;
        Ok(match self {
            Self::Admit { name, public_key } => Motion::Admit(name.into(), public_key.parse()?),
            Self::Expel { name } => Motion::Expel(name.into()),
            Self::AddValidator { public } => {
                let added = Public::read(&public)?
                    .validator
                    .with_context(|| format!("{} names no validator", public.display()))?;
                validators.retain(|validator| validator.key != added.key);
                validators.push(added);
                Motion::Validators(validators)
            }
            Self::RemoveValidator { which } => {
                let named = |it: &mut Validator| [&it.key.to_string(), &it.address, &it.member].contains(&&which);
                match validators.extract_if(.., named).count() {
                    1 => Motion::Validators(validators),
                    found => bail!("{which:?} names {found} validators; `status` lists them with their keys"),
                }
            }
            Self::Policy { files, schema } => {
                let policies = files.iter().map(|path| Source::read(path)).collect::<Result<_, _>>()?;
                let schema = match schema {
                    Some(path) => Some(Source::read(&path)?),
                    None => policies::schema_source(&Under(common, COMMON))?,
                };
                let mut files = RuleFiles { schema, policies };
                // The ledger would refuse them too, but cannot say why.
                Rules::check(&files)?.warnings().iter().for_each(|warning| note(format_args!("warning: {warning}")));
                // Every home gets these names, so they leave out the proposer's folders.
                for file in files.policies.iter_mut().chain(&mut files.schema) {
                    file.name = file.name.rsplit('/').next().unwrap_or_default().to_owned();
                }
                Motion::Rules(files)
            }
            Self::Parameters { changes } => {
                let mut parameters = serde_json::to_value(terms::current(common)?.parameters)?;
                for change in &changes {
                    let (name, value) =
                        change.split_once('=').with_context(|| format!("{change:?} should be NAME=VALUE"))?;
                    let place = parameters.get_mut(name);
                    *place
                        .with_context(|| format!("there is no parameter {name:?}; `list parameters` names them"))? =
                        serde_json::to_value(Json::from_typed(value))?;
                    serde_json::from_value::<terms::Parameters>(parameters.clone()).context(change.clone())?;
                }
                Motion::Parameters(serde_json::from_value(parameters)?)
            }
            Self::Trust { card, attributes, name } => {
                // The fault's line is not shown, in case this is the issuer's private key.
                let unreadable = |_| anyhow!("{}: this is not what `hearthgate issuer card` prints", card.display());
                let card: Card = serde_json::from_str(&Source::read(&card)?.text).map_err(unreadable)?;
                let card = name.map_or(Ok(card.clone()), |name| card.renamed(&name))?;
                Motion::Trust(Listing { card, vouches: attributes.into_iter().collect() }.into())
            }
            Self::Distrust { name } => Motion::Distrust(name.into()),
            Self::Value(value) => Motion::Set(value.setting()?),
        })
    }
}

impl Value {
    pub(super) fn setting(self) -> anyhow::Result<Setting> {
        let (name, resource) = match self {
            Self::Limit { name, power } => return Ok(Setting::Limit(name.into(), Some(power))),
            Self::NoLimit { name } => return Ok(Setting::Limit(name.into(), None)),
            Self::NoResource { name } => (name, None),
            Self::Tariff { name, options } => (name, Some(options.into())),
            Self::Signal { name, value, until: None, .. } => {
                (name, Some(Resource::Threshold { value: Json::from_typed(&value) }))
            }
            Self::Signal { name, value, from, until: Some(until) } => {
                let from = from.map(|from| when("--from", &from)).transpose()?.map(|from| from.start);
                let until = when("--until", &until)?.end;
                (name, Some(Resource::Signal { value: Json::from_typed(&value), from, until }))
            }
        };
        Ok(Setting::Resource(name.into(), resource))
    }
}

impl Approve {
    pub(super) fn run(self, client: &Client, out: &mut Out) -> anyhow::Result<()> {
        let mut state = client.read(&[COMMON, MOTIONS])?;
        if governance::proposals(&state)?.iter().all(|(id, _)| *id != self.id) {
            // That validator may be behind. A read after a transaction of our own has all that was final before.
            client.call(&Call::Nothing)?;
            state = client.read(&[COMMON, MOTIONS])?;
        }
        let found = governance::proposals(&state)?.into_iter().find(|(id, _)| *id == self.id);
        let (id, proposal) =
            found.with_context(|| format!("no motion {:?} waits; it may have passed or lapsed", self.id))?;
        note(format_args!("{} proposes to {}", proposal.by, describe(&proposal.motion, &state)?));
        if let Motion::Rules(files) = &proposal.motion {
            note(format_args!("{}", difference(&policies::current(&Under(&state, COMMON))?, files)?));
        }
        if !self.yes && io::stdin().is_terminal() {
            write!(io::stderr(), "Approve it? [y/N] ")?;
            let answer = io::stdin().lock().lines().next().transpose()?.unwrap_or_default();
            ensure!(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()), "it is not approved");
        }
        let (_, done) = client.call(&Call::Approve(id.as_str().into()))?;
        client.print(out, &json!({ "motion": id, "done": done }), &done)
    }
}
