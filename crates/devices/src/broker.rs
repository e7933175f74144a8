//! The gateway's own connection to the broker: it sends commands, and hears facts, inventories and state.

mod facts;
mod link;
mod logins;
mod reports;
mod states;
mod upstream;
mod view;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use hearthgate_dialects::{Class, Directory};
use hearthgate_gateway::{Allowed, Gateway, Recorded, Refusal};
use hearthgate_types::{DeviceId, Intent, Order, Problems};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::AbortHandle;
use tokio::time::timeout;

use self::link::{Publication, Status};
use self::logins::Logins;
pub(crate) use self::reports::Reports;
use self::states::States;
pub(crate) use self::upstream::Upstream;
pub(crate) use self::view::View;
use self::view::Views;
use crate::DeviceState;

/// What the gateway's own topics start with.
pub(crate) const OWN_TOPICS: &str = "hearthgate/";
/// How long the broker gets to answer anything.
const ANSWER_TIME: Duration = Duration::from_secs(5);
/// How long a device gets to tell its state,
const READ_TIME: Duration = Duration::from_secs(3);
/// and how often that is looked for.
const READ_PAUSE: Duration = Duration::from_millis(100);
/// Senders wait when this many messages are ahead of them.
const QUEUE: usize = 256;

/// Why the broker did not do what was asked.
#[derive(Clone, Debug, thiserror::Error)]
pub enum BrokerError {
    /// There is no connection, so nothing was sent.
    #[error("cannot reach the broker at {address}: {cause}")]
    Unreachable {
        /// Where it should be.
        address: String,
        /// What happened there.
        cause: String,
    },
    /// It refused the gateway's login.
    #[error("the broker refuses the gateway's login; set HEARTHGATE_MQTT_USERNAME and HEARTHGATE_MQTT_PASSWORD")]
    Login,
    /// It refused a message or a subscription, with this reason code.
    #[error("the broker refused it, with code {0:#04x}; check what its ACL lets the gateway's login do")]
    Refused(u8),
    /// What it retains is malformed or past a limit.
    #[error("the broker's retained messages cannot be read: {0}; one may have 16 MiB, and all 64 MiB")]
    Retained(String),
    /// It did not answer. A message may have reached it all the same.
    #[error("the broker did not answer in time, and may or may not have the message")]
    Unanswered,
    /// A device was asked for its state, and none came.
    #[error("the device has not reported its state")]
    Silent,
    /// The message would now do something that was not decided, as after a change to a group.
    #[error("the message would do more than was allowed, as the devices have changed since")]
    Changed,
    /// Any other topic needs a decision.
    #[error("an announcement's topic must start with {OWN_TOPICS}")]
    NotOwn,
    /// The devices' addresses or the dialects' settings are at fault.
    #[error(transparent)]
    Devices(#[from] Problems),
    /// The home cannot be read.
    #[error(transparent)]
    Home(#[from] Refusal),
}

/// The link to the broker. It reconnects by itself until it is dropped.
pub struct Broker {
    pub(crate) shared: Arc<Shared>,
    publications: mpsc::Sender<Publication>,
    tasks: [AbortHandle; 2],
}

/// What the link's tasks and the guard have in common.
pub(crate) struct Shared {
    pub(crate) gateway: Arc<Gateway>,
    pub(crate) upstream: Upstream,
    pub(crate) logins: Logins,
    pub(crate) reports: Reports,
    states: States,
    views: Views,
    status: watch::Sender<Status>,
}

impl Broker {
    /// Starts connecting to `HOST:PORT`, with the login in `HEARTHGATE_MQTT_USERNAME` and `HEARTHGATE_MQTT_PASSWORD`.
    pub async fn start(gateway: Arc<Gateway>, address: &str) -> Result<Self, BrokerError> {
        let shared = Arc::new(Shared {
            views: Views::new(&gateway).await?,
            upstream: Upstream::new(address),
            logins: Logins::default(),
            reports: Reports::default(),
            states: States::default(),
            status: watch::Sender::new(Status::Connecting),
            gateway,
        });
        let (publications, queue) = mpsc::channel(QUEUE);
        let tasks = [tokio::spawn(link::run(shared.clone(), queue)), tokio::spawn(view::keep_pinning(shared.clone()))];
        Ok(Self { shared, publications, tasks: tasks.map(|task| task.abort_handle()) })
    }

    /// Waits until it is connected and has read the retained facts and inventories, or until its first try fails.
    pub async fn ready(&self) -> Result<(), BrokerError> {
        let mut status = self.shared.status.subscribe();
        match status.wait_for(|status| !matches!(status, Status::Connecting)).await.as_deref() {
            Ok(Status::Down(error)) => Err(error.clone()),
            _ => Ok(()),
        }
    }

    /// Whether it is connected now.
    pub fn is_connected(&self) -> bool {
        self.shared.is_connected()
    }

    /// Why it is not connected, if it is not.
    pub fn fault(&self) -> Option<String> {
        match &*self.shared.status.borrow() {
            Status::Ready => None,
            Status::Connecting => Some("it is still connecting".into()),
            Status::Down(error) => Some(error.to_string()),
        }
    }

    /// What a device has reported since it was first looked at. The caller must be allowed `read`.
    pub async fn state(&self, device: &DeviceId) -> Result<DeviceState, Refusal> {
        let View { snapshot, directory, .. } = self.shared.view().await?;
        let Some(binding) = snapshot.bindings().get(device) else { return Ok(DeviceState::default()) };
        let (state, new) = self.shared.states.look(&directory, device, binding);
        if new {
            self.shared.reports.resubscribe();
        }
        Ok(state)
    }

    /// Asks a device for its state, if it takes such a query, and waits a moment for it to be known.
    pub(crate) async fn read(
        &self,
        allowed: &Recorded<Allowed>,
        device: &DeviceId,
    ) -> Result<DeviceState, BrokerError> {
        self.state(device).await?;
        if let Ok(query) = self.directory().await?.spell(device, &Order::Read)
            && query.intents.iter().all(|intent| allowed.intents.contains(intent))
        {
            self.send(&query.topic, query.payload.as_bytes()).await?;
        }
        for _ in 0..READ_TIME.as_millis() / READ_PAUSE.as_millis() {
            tokio::time::sleep(READ_PAUSE).await;
            match self.state(device).await? {
                state if state == DeviceState::default() => {}
                state => return Ok(state),
            }
        }
        Err(BrokerError::Silent)
    }

    /// The registered devices now, with what Zigbee2MQTT has told of them.
    pub async fn directory(&self) -> Result<Directory, Refusal> {
        Ok(self.shared.view().await?.directory)
    }

    /// Whether the broker refuses made-up logins, or `None` if its answer does not tell.
    pub async fn checks_logins(&self) -> Result<Option<bool>, BrokerError> {
        self.shared.checks_logins().await
    }

    /// Publishes an allowed command once, and waits for the broker to accept it.
    /// A failure is noted in the log, and so is the state that the device reports next.
    pub async fn publish(&self, allowed: &Recorded<Allowed>, topic: &str, payload: &[u8]) -> Result<(), BrokerError> {
        let sent = async {
            let directory = self.directory().await?;
            let intents = match directory.classify(topic, payload) {
                Class::Command(command) => command.intents,
                Class::Unknown(device) => vec![Intent { device, order: Order::Administer }],
                Class::State(_) => return Err(BrokerError::Changed),
            };
            if !intents.iter().all(|intent| allowed.intents.contains(intent)) {
                return Err(BrokerError::Changed);
            }
            self.shared.reports.listen_for(&directory, &intents);
            self.send(topic, payload).await
        };
        sent.await.inspect_err(|error| self.shared.gateway.command_failed(allowed, &error.to_string()))
    }

    /// Publishes on one of the gateway's own topics, such as `hearthgate/holds/7`, without the retain flag.
    pub async fn announce(&self, topic: &str, payload: &[u8]) -> Result<(), BrokerError> {
        if !topic.starts_with(OWN_TOPICS) {
            return Err(BrokerError::NotOwn);
        }
        self.send(topic, payload).await
    }

    /// The retained messages under some filters, by topic.
    pub async fn retained(&self, filters: &[&str]) -> Result<BTreeMap<String, Vec<u8>>, BrokerError> {
        self.shared.upstream.retained(filters).await
    }

    async fn send(&self, topic: &str, payload: &[u8]) -> Result<(), BrokerError> {
        self.ready().await?;
        let (reply, answer) = oneshot::channel();
        let publication = Publication { topic: topic.into(), payload: payload.into(), reply };
        let exchange = async {
            self.publications.send(publication).await.ok()?;
            answer.await.ok()
        };
        timeout(ANSWER_TIME, exchange).await.ok().flatten().unwrap_or(Err(BrokerError::Unanswered))
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.tasks.iter().for_each(AbortHandle::abort);
    }
}

impl Shared {
    fn is_connected(&self) -> bool {
        matches!(*self.status.borrow(), Status::Ready)
    }
}
