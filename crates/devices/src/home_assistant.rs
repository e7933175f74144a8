//! Home Assistant as a back end: follows its entities, and carries out commands that were allowed and recorded.

mod endpoint;
mod entity;
mod message;
mod notice;
mod plan;
mod proposals;
mod session;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use hearthgate_gateway::{Allowed, Gateway, Hold, Home, HomeError, Recorded};
use hearthgate_types::{Binding, DeviceId, Order, RecordIndex};
use parking_lot::{Mutex, MutexGuard};
use rustc_hash::FxHashMap;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinHandle;

use self::endpoint::Endpoint;
pub use self::entity::{Entities, Reading};
pub use self::plan::Plan;

/// A service call returns when the device has answered, which takes a lock some seconds.
const ANSWER_TIME: Duration = Duration::from_secs(15);

/// Why Home Assistant did not do what was asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// The entity cannot take the order. Nothing was sent.
    #[error("{0}")]
    Unfit(String),
    /// There is no link, or it is too busy. Nothing was sent.
    #[error("Home Assistant cannot be reached: {0}")]
    Unreachable(String),
    /// Home Assistant answered with an error.
    #[error("Home Assistant refused: {0}")]
    Refused(String),
    /// The request may have been sent, and no answer came.
    #[error("Home Assistant did not answer, so it may or may not have acted")]
    Unanswered,
}

/// The link to Home Assistant. It reconnects by itself until it is dropped.
pub struct HomeAssistant {
    shared: Arc<Shared>,
    task: JoinHandle<()>,
}

struct Shared {
    gateway: Arc<Gateway>,
    link: watch::Sender<Link>,
    /// Empty while the link is down.
    entities: Mutex<Entities>,
    /// The registered entities that were commanded, and have not changed since.
    commanded: Mutex<FxHashMap<String, DeviceId>>,
}

#[derive(Clone)]
enum Link {
    Starting,
    /// Each connection has its own queue, so nothing waits in one to be sent on the next.
    Up(mpsc::Sender<Request>),
    Down(String),
}

struct Request {
    message: Value,
    answer: oneshot::Sender<Result<Box<RawValue>, Failure>>,
}

impl HomeAssistant {
    /// Starts to connect, if the settings name a Home Assistant. Call it inside a Tokio runtime.
    pub fn start(home: &Home, gateway: Arc<Gateway>) -> Result<Option<Self>, HomeError> {
        let Some(settings) = &home.settings().home_assistant else { return Ok(None) };
        let endpoint = Endpoint::new(settings, home.dir())?;
        let link = watch::Sender::new(Link::Starting);
        let shared = Arc::new(Shared { gateway, link, entities: Mutex::default(), commanded: Mutex::default() });
        Ok(Some(Self { task: tokio::spawn(session::keep_up(shared.clone(), endpoint)), shared }))
    }

    /// Waits for the first attempt to end. If the link is up, every state and fact has been read.
    pub async fn ready(&self) -> Result<(), Failure> {
        _ = self.shared.link.subscribe().wait_for(|link| !matches!(link, Link::Starting)).await;
        self.shared.queue().map(drop)
    }

    /// Whether the link is up now.
    pub fn is_connected(&self) -> bool {
        self.shared.queue().is_ok()
    }

    /// Why the link is down, if it is.
    pub fn fault(&self) -> Option<String> {
        self.shared.queue().err().map(|failure| failure.to_string())
    }

    /// The state of a device's entity. The caller must have been allowed `read`.
    pub fn state(&self, binding: &Binding) -> Result<Reading, Failure> {
        Ok(self.entities()?.require(&binding.topic).map_err(Failure::Unfit)?.reading())
    }

    /// The service call that gives `order` to `device`, and all that it may cause.
    /// `bindings` are the home's, in which the members of a group are looked up.
    pub fn plan(
        &self,
        bindings: &BTreeMap<DeviceId, Binding>,
        device: &DeviceId,
        order: &Order,
    ) -> Result<Plan, Failure> {
        let unfit = |cause| Failure::Unfit(format!("cannot send {} to {device}: {cause}", order.action()));
        self.entities()?.plan(bindings, device, order).map_err(unfit)
    }

    /// Carries out a plan, and gives the id of its context in Home Assistant's logbook.
    pub async fn call(&self, plan: &Plan, allowed: &Recorded<Allowed>) -> Result<String, Failure> {
        // A group may have gained a member while the command was held.
        if let Some(intent) = plan.intents().iter().find(|intent| !allowed.intents.contains(intent)) {
            return Err(Failure::Unfit(format!("the command would also {intent}, which was not decided")));
        }
        self.shared.commanded.lock().extend(plan.targets().iter().cloned());
        let answer = self.shared.ask(plan.message()).await?;
        Ok(message::text_at(&answer, &["context", "id"]).unwrap_or_default())
    }

    /// Announces a held command through each notify service in the settings. One that fails does not stop the rest.
    pub async fn notify(&self, hold: &Hold) -> Result<(), Failure> {
        let messages = notice::announcements(self.shared.gateway.settings(), &*self.entities()?, hold);
        self.ask_all(messages).await
    }

    /// Tells of an unusual sign-in through each notify service in the settings.
    pub async fn warn(&self, notice: &hearthgate_gateway::Notice) -> Result<(), Failure> {
        let messages = notice::warnings(self.shared.gateway.settings(), &*self.entities()?, notice);
        self.ask_all(messages).await
    }

    /// Takes back the announcements of a hold that has ended, where the service can.
    pub async fn dismiss(&self, hold: RecordIndex) -> Result<(), Failure> {
        self.ask_all(notice::dismissals(self.shared.gateway.settings(), hold)).await
    }

    /// Every entity, for [`Entities::findings`] and [`Entities::rating`].
    pub async fn inventory(&self) -> Result<Entities, Failure> {
        let mut entities = self.entities()?.clone();
        match self.shared.ask(json!({ "type": "config/entity_registry/list_for_display" })).await {
            Ok(registry) => entities.annotate(registry.get()),
            // Only a Home Assistant with its front end has this command.
            Err(Failure::Refused(_)) => {}
            Err(failure) => return Err(failure),
        }
        Ok(entities)
    }

    async fn ask_all(&self, messages: Vec<Value>) -> Result<(), Failure> {
        let answers = futures_util::future::join_all(messages.into_iter().map(|message| self.shared.ask(message)));
        answers.await.into_iter().try_for_each(|answer| answer.map(drop))
    }

    fn entities(&self) -> Result<MutexGuard<'_, Entities>, Failure> {
        self.shared.queue()?;
        Ok(self.shared.entities.lock())
    }
}

impl Drop for HomeAssistant {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Shared {
    fn queue(&self) -> Result<mpsc::Sender<Request>, Failure> {
        match &*self.link.borrow() {
            Link::Up(queue) => Ok(queue.clone()),
            Link::Starting => Err(Failure::Unreachable("the link is still being set up".into())),
            Link::Down(cause) => Err(Failure::Unreachable(cause.clone())),
        }
    }

    async fn ask(&self, message: Value) -> Result<Box<RawValue>, Failure> {
        let (answer, answered) = oneshot::channel();
        self.queue()?.try_send(Request { message, answer }).map_err(|_| session::busy())?;
        let outcome = tokio::time::timeout(ANSWER_TIME, answered).await;
        outcome.ok().and_then(Result::ok).unwrap_or(Err(Failure::Unanswered))
    }
}

fn service_call(domain: &str, service: &str, data: Value) -> Value {
    json!({ "type": "call_service", "domain": domain, "service": service, "service_data": data })
}
