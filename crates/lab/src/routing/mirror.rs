//! Makes a gateway on a simulated clock wait for real validators.
//!
//! They take only transactions of the real time, and ten days of habits cannot be lived in a minute. So each
//! transaction is signed again and made final on them, and its answer then comes from the same contracts in process.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::time::Duration;

use anyhow::{Context, Error, ensure};
use ed25519_dalek::SigningKey;
use hearthgate_chain::Key;
use hearthgate_contracts::consortium::governance::{Motion, motion_id, quorum};
use hearthgate_contracts::consortium::signers::{Certificate, Claims};
use hearthgate_contracts::consortium::{Answer, Call, Envelope};
use hearthgate_gateway::{Clock, Network, Pending, Reading};
use hearthgate_policy::RuleFiles;
use hearthgate_sim::Consortium;
use hearthgate_uplink::Uplink;
use jiff::Timestamp;
use smol_str::SmolStr;

use crate::devnet::Devnet;

/// Someone with a key, as the real validators know them.
struct Sender {
    key: SigningKey,
    ledger: [u8; 32],
    uplink: Uplink,
    stamp: AtomicI64,
}

/// A gateway's double on the real validators.
pub(super) struct Double {
    sender: Sender,
    name: SmolStr,
    member: (SmolStr, SigningKey),
    founded: Timestamp,
    /// Until this is set, full evaluations are not sent on, which spares the warm-up their time.
    pub(super) measuring: AtomicBool,
}

pub(super) struct Mirror(pub(super) Arc<Consortium>, pub(super) Arc<Double>);

/// Has a quorum of members put the rules in force.
pub(super) async fn enact(devnet: &Devnet, rules: RuleFiles) -> anyhow::Result<()> {
    let (members, mut call) = (&devnet.genesis.members, Call::Propose(Box::new(Motion::Rules(rules))));
    for member in &members[..quorum(members.len())] {
        let (id, answer) = Sender::new(devnet, devnet.member_key(&member.name)?)?.send(&call).await?;
        answer.done().map_err(Error::msg)?;
        if matches!(call, Call::Propose(_)) {
            call = Call::Approve(motion_id(&id));
        }
    }
    Ok(())
}

impl Sender {
    fn new(devnet: &Devnet, key: SigningKey) -> anyhow::Result<Self> {
        let uplink = Uplink::new(&devnet.genesis, key.clone(), &[])?;
        Ok(Self { key, ledger: devnet.genesis.id(), uplink, stamp: AtomicI64::new(0) })
    }

    async fn send(&self, call: &Call) -> anyhow::Result<([u8; 32], Answer)> {
        self.stamp.fetch_max(Clock::system().now().as_microsecond(), Ordering::Relaxed);
        let envelope = Envelope::sign(&self.key, &self.ledger, self.stamp.fetch_add(1, Ordering::Relaxed), call)?;
        let outcome = self.uplink.submit(envelope.id(), envelope.bytes().to_vec()).await?;
        Ok((envelope.id(), Answer::decode(&outcome.bytes)?))
    }
}

impl Double {
    pub(super) fn new(devnet: &Devnet, name: &str) -> anyhow::Result<Arc<Self>> {
        let member = devnet.genesis.members.first().context("the devnet has no member")?.name.clone();
        Ok(Arc::new(Self {
            sender: Sender::new(devnet, SigningKey::from_bytes(&rand::random()))?,
            name: name.into(),
            member: (member.as_str().into(), devnet.member_key(&member)?),
            founded: devnet.genesis.time,
            measuring: AtomicBool::new(false),
        }))
    }

    async fn repeat(&self, mut call: Call) -> anyhow::Result<()> {
        match &mut call {
            Call::FullEvaluateRequest(_) if !self.measuring.load(Ordering::Relaxed) => return Ok(()),
            Call::FullEvaluateRequest(ask) => ask.by = ask.by.as_ref().map(|_| self.member.0.clone()),
            Call::Register(registration) => {
                let (name, key) = (self.name.clone(), Key(self.sender.key.verifying_key().to_bytes()));
                let (member, issued) = (self.member.0.clone(), self.founded);
                let claims = Claims { name, key, member, issued, ..registration.certificate.claims.clone() };
                registration.certificate = Certificate::issue(&self.member.1, &self.sender.ledger, claims)?;
            }
            _ => {}
        }
        // The real validators draw other records for their audit, so they make an opening final and refuse it.
        let (_, answer) = self.sender.send(&call).await?;
        ensure!(
            matches!(call, Call::Open(_)) || !matches!(answer, Answer::Refused(_)),
            "the validators said {answer:?}"
        );
        Ok(())
    }
}

impl Network for Mirror {
    fn submit(&self, envelope: Envelope) -> Pending<'_, (Answer, Timestamp)> {
        Box::pin(async move {
            self.1.repeat(envelope.call().clone()).await.map_err(|error| error.to_string())?;
            self.0.submit(envelope).await
        })
    }

    fn read<'a>(&'a self, prefixes: &'a [String]) -> Pending<'a, Reading> {
        self.0.read(prefixes)
    }

    fn watch<'a>(&'a self, prefixes: &'a [String], every: Duration) -> Pending<'a, Reading> {
        self.0.watch(prefixes, every)
    }
}
