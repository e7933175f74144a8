//! What can be asked of the consortium, and what it answers.

use std::collections::BTreeMap;

use hearthgate_types::DeviceId;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::anchors::{Accusation, Opening, Submission};
use super::decisions::{Ask, Judgement};
use super::free_values;
use super::governance::{Motion, Setting};
use super::homes::Device;
use super::learning::Step;
use super::orders::{NewOrder, Report};
use super::signers::{Registration, Role};
use crate::StateError;
use crate::resources::Resource;

/// The content of a transaction.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Call {
    /// Do nothing. It shows that the ledger is running, and how fast.
    Nothing,
    /// Take part, with a certificate for the signer's key.
    Register(Box<Registration>),
    /// A member stops accepting one of its users or gateways.
    Revoke(Role, SmolStr),
    /// A member proposes a motion, and approves it.
    Propose(Box<Motion>),
    /// A member approves a motion.
    Approve(SmolStr),
    /// A member changes a resource or limit that a quorum has put in its care.
    Set(Setting),
    /// A member or user orders devices in many homes.
    Order(Box<NewOrder>),
    /// Anyone shows that a gateway has signed two histories.
    Accuse(Box<Accusation>),
    /// A gateway stops taking part.
    Leave,
    /// A gateway lists the devices that it shares, in place of any others.
    Share(BTreeMap<DeviceId, Device>),
    /// A gateway asks for the shared policy's verdict.
    FullEvaluateRequest(Ask),
    /// A gateway says what became of an order.
    Report(Report),
    /// A gateway anchors a checkpoint of its shared log.
    SubmitPrediction(Submission),
    /// A gateway shows the records that an audit drew.
    Open(Vec<Opening>),
    /// A step of a federated task.
    Learning(Step),
}

impl Call {
    pub(super) fn check_free_values(&self) -> Result<(), String> {
        let of_setting = |setting: &Setting| match setting {
            Setting::Resource(_, Some(Resource::Signal { value, .. } | Resource::Threshold { value })) => {
                free_values::check([value].into_iter())
            }
            _ => Ok(()),
        };
        match self {
            Self::Register(registration) => free_values::check(registration.certificate.claims.attrs.values()),
            Self::FullEvaluateRequest(ask) => free_values::check(ask.values()),
            Self::Set(setting) => of_setting(setting),
            Self::Propose(motion) => match &**motion {
                Motion::Set(setting) => of_setting(setting),
                _ => Ok(()),
            },
            _ => Ok(()),
        }
    }
}

/// The outcome of a transaction.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Answer {
    /// What it did, in words.
    Done(String),
    /// Why it did nothing.
    Refused(String),
    /// The shared policy's verdict.
    Verdict(Judgement),
}

impl Answer {
    /// Reads an outcome's bytes.
    pub fn decode(outcome: &[u8]) -> Result<Self, StateError> {
        crate::state::decode("the outcome", outcome)
    }

    /// What a call that is no evaluation did, or why it did nothing.
    pub fn done(self) -> Result<String, String> {
        match self {
            Self::Done(what) => Ok(what),
            Self::Refused(why) => Err(why),
            Self::Verdict(_) => Err("the answer is a verdict".into()),
        }
    }
}
