//! Simulated homes that ask a real ledger for verdicts, and check each.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Error, bail, ensure};
use futures_util::future::try_join_all;
use hearthgate_contracts::consortium::{Answer, Call};
use hearthgate_gateway::Clock;
use hearthgate_uplink::network::Network;
use tokio::sync::Mutex;

use super::homes::{Founder, Home};
use crate::figures::{median, milliseconds};

pub(crate) const JOINING_AT_ONCE: usize = 200;
const WARM_UP: Duration = Duration::from_secs(2);

pub(crate) struct Client {
    pub(crate) home: Mutex<Home>,
    pub(crate) network: Arc<dyn Network>,
}

/// What a ledger sustained.
pub(crate) struct Load {
    /// The verdicts within the measured time.
    pub(crate) measured: usize,
    /// Those of the warm-up and the end too.
    pub(crate) all: usize,
    pub(crate) p50_ms: f64,
}

impl Client {
    /// Registers a home, which shares every device.
    pub(crate) async fn join(founder: &Founder, home: Home, network: Arc<dyn Network>) -> anyhow::Result<Arc<Self>> {
        let (calls, client) = (home.joining(founder)?, Self { home: home.into(), network });
        for call in calls {
            client.call(&call).await?.done().map_err(Error::msg)?;
        }
        Ok(client.into())
    }

    pub(crate) async fn call(&self, call: &Call) -> anyhow::Result<Answer> {
        let envelope = self.home.lock().await.sign(call, Clock::system().now())?;
        Ok(self.network.submit(envelope).await.map_err(Error::msg)?.0)
    }

    /// Milliseconds from signing a request to holding its proven, and right, verdict.
    pub(crate) async fn evaluate(&self) -> anyhow::Result<f64> {
        let ((ask, allowed), started) = (self.home.lock().await.outside_request(), Instant::now());
        match self.call(&Call::FullEvaluateRequest(ask)).await? {
            Answer::Verdict(verdict) => ensure!(verdict.refusal.is_none() == allowed, "wrong verdict: {verdict:?}"),
            other => bail!("a full evaluation came to {other:?}"),
        }
        Ok(milliseconds(started))
    }
}

/// Every home keeps one request in flight.
pub(crate) async fn saturate(homes: &[Arc<Client>], seconds: u64) -> anyhow::Result<Load> {
    let from = Instant::now() + WARM_UP;
    let until = from + Duration::from_secs(seconds);
    let loops = homes.iter().cloned().map(|client| {
        tokio::spawn(async move {
            let mut delays = Vec::new();
            while Instant::now() < until {
                delays.push((client.evaluate().await?, Instant::now()));
            }
            anyhow::Ok(delays)
        })
    });
    let answers = try_join_all(loops).await?.into_iter().collect::<Result<Vec<_>, _>>()?.concat();
    let delays: Vec<_> = answers.iter().filter(|(_, at)| (from..until).contains(at)).map(|(delay, _)| *delay).collect();
    Ok(Load { measured: delays.len(), all: answers.len(), p50_ms: median(delays) })
}
