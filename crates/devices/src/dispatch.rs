//! Decides an order and then carries it out, through whichever back end its device has.

use std::sync::Arc;

use hearthgate_dialects::Message;
use hearthgate_gateway::settings::MqttSettings;
use hearthgate_gateway::{Allowed, Approver, Command, Credential, Delivery, Gateway, Hold, Recorded, Refusal, Ruling};
use hearthgate_types::{DeviceId, Dialect, Intent, Order, RecordIndex};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::doctor::Checkups;
use crate::home_assistant::{HomeAssistant, Plan};
use crate::{Broker, Simulator};

/// Commands devices for callers that hold no credential of the broker's or of Home Assistant's.
pub struct Dispatcher {
    pub(crate) gateway: Arc<Gateway>,
    pub(crate) broker: Option<Arc<Broker>>,
    pub(crate) home_assistant: Option<HomeAssistant>,
    pub(crate) simulator: Option<Arc<Simulator>>,
    /// The guard and the broker, as this process runs them.
    pub(crate) mqtt: MqttSettings,
    pub(crate) checkups: Checkups,
}

/// How a command ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "lowercase")]
pub enum Ending {
    /// It was allowed, and its back end took it.
    Done {
        /// Its first record.
        record: RecordIndex,
        /// The device's state, if the order was `read`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        state: Option<Value>,
    },
    /// It waits for approval.
    Held {
        /// Its record, which is also the id of the hold.
        record: RecordIndex,
        /// Why.
        reason: String,
        /// When it lapses.
        expires: Timestamp,
    },
    /// The policy refused it.
    Refused {
        /// Its record, unless it was only counted as part of a flood.
        record: Option<RecordIndex>,
        /// Why.
        reason: String,
    },
    /// A held command was turned down.
    Rejected {
        /// The record of that.
        record: RecordIndex,
    },
    /// It was allowed, and its back end did not take it or did not answer.
    Failed {
        /// Its first record.
        record: RecordIndex,
        /// Why.
        reason: String,
    },
}

/// An order, made ready for its back end.
enum Route<'a> {
    Publish(&'a Broker, Message),
    /// The topic and payload that a client sent to the guard.
    Relay(&'a Broker, &'a str, &'a [u8]),
    Call(&'a HomeAssistant, Plan),
    Read(Value),
    /// Ask a device on MQTT for its state.
    Ask(&'a Broker, DeviceId),
    Simulate(&'a Simulator),
}

impl Route<'_> {
    /// All that it may cause, where the back end has worked that out.
    fn intents(&self) -> Option<&[Intent]> {
        match self {
            Self::Publish(_, message) => Some(&message.intents),
            Self::Call(_, plan) => Some(plan.intents()),
            Self::Relay(..) | Self::Read(_) | Self::Ask(..) | Self::Simulate(_) => None,
        }
    }
}

impl Dispatcher {
    /// A dispatcher with the back ends that the home has.
    pub fn new(gateway: Arc<Gateway>, broker: Option<Arc<Broker>>, home_assistant: Option<HomeAssistant>) -> Self {
        let (mqtt, checkups) = (gateway.settings().mqtt.clone(), Checkups::default());
        Self { gateway, broker, home_assistant, simulator: None, mqtt, checkups }
    }

    /// A dispatcher whose devices are all simulated.
    pub fn simulated(gateway: Arc<Gateway>, simulator: Arc<Simulator>) -> Self {
        Self { simulator: Some(simulator), ..Self::new(gateway, None, None) }
    }

    /// Notes how the guard is run, where options differ from the settings.
    #[must_use]
    pub fn beside_guard(self, mqtt: MqttSettings) -> Self {
        Self { mqtt, ..self }
    }

    /// The gateway that decides.
    pub fn gateway(&self) -> &Arc<Gateway> {
        &self.gateway
    }

    /// The link to the broker, if the home has one.
    pub fn broker(&self) -> Option<&Arc<Broker>> {
        self.broker.as_ref()
    }

    /// Decides an order with all that it may cause, and carries it out if all of that is allowed.
    pub async fn order(&self, credential: &Credential, intent: &Intent) -> Result<Ending, Refusal> {
        let route = self.route(intent).await;
        // An order that cannot be sent is decided all the same, so that only a caller
        // who may give it learns whether the device exists and how its link is.
        let intents = route.as_ref().ok().and_then(Route::intents).unwrap_or(std::slice::from_ref(intent));
        let command = Command { intents, delivery: &|| Delivery::Order(intent.clone()), observed: false };
        let ruling = self.gateway.command(credential, &command).await?;
        Ok(self.follow(ruling, route).await)
    }

    /// Approves a held command, which is decided again and carried out if it is now allowed.
    /// If its back end is down, it stays held.
    pub async fn approve(&self, approver: &Approver, id: RecordIndex) -> Result<Ending, Refusal> {
        let hold = self.gateway.hold(approver, id).await?;
        let route = match &hold.delivery {
            Delivery::Order(intent) => self.route(intent).await,
            Delivery::Message { topic, payload } => {
                self.linked_broker().await.map(|broker| Route::Relay(broker, topic, payload))
            }
        };
        let route = match route {
            Ok(route) => route,
            Err(cause) => return Ok(held(&hold, format!("it cannot be carried out now: {cause}"))),
        };
        // It may have been held while its back end could not say what it would cause.
        if let Some(more) = route.intents().into_iter().flatten().find(|intent| !hold.intents.contains(intent)) {
            return Ok(held(&hold, format!("it would also {more}; reject it, and have it given again")));
        }
        let ending = self.follow(self.gateway.approve(approver, &hold).await?, Ok(route)).await;
        self.announce_end(id, if matches!(ending, Ending::Refused { .. }) { "refused" } else { "approved" }).await;
        Ok(ending)
    }

    /// Turns a held command down.
    pub async fn reject(&self, approver: &Approver, id: RecordIndex) -> Result<Ending, Refusal> {
        let record = self.gateway.reject(approver, &self.gateway.hold(approver, id).await?).await?;
        self.announce_end(id, "rejected").await;
        Ok(Ending::Rejected { record })
    }

    async fn route(&self, Intent { device, order }: &Intent) -> Result<Route<'_>, String> {
        if let Some(simulator) = &self.simulator {
            return Ok(Route::Simulate(simulator));
        }
        let snapshot = self.gateway.snapshot().await.map_err(|refusal| refusal.to_string())?;
        let binding = snapshot.bindings().get(device).ok_or_else(|| format!("the device {device} has no address"))?;
        if binding.dialect != Dialect::Homeassistant {
            let broker = self.linked_broker().await?;
            if *order == Order::Read {
                return Ok(Route::Ask(broker, device.clone()));
            }
            let directory = broker.directory().await.map_err(|refusal| refusal.to_string())?;
            return Ok(Route::Publish(broker, directory.spell(device, order).map_err(|error| error.to_string())?));
        }
        let link = self.home_assistant.as_ref().ok_or("the settings have no table [home_assistant]")?;
        let route = link.ready().await.and_then(|()| match order {
            Order::Read => link.state(binding).map(|reading| Route::Read(json!(reading))),
            _ => link.plan(snapshot.bindings(), device, order).map(|plan| Route::Call(link, plan)),
        });
        route.map_err(|failure| failure.to_string())
    }

    async fn linked_broker(&self) -> Result<&Broker, String> {
        let broker = self.broker.as_deref().ok_or("no broker is named: set upstream under [mqtt]")?;
        broker.ready().await.map(|()| broker).map_err(|error| error.to_string())
    }

    /// Ends a command that needs no sending.
    pub(crate) async fn pass_over(&self, ruling: Ruling, why: &str) -> Result<Ending, Refusal> {
        let Ruling::Allowed(allowed) = ruling else { return Ok(self.follow(ruling, Err(String::new())).await) };
        self.gateway.command_needless(&allowed, why).await?;
        Ok(Ending::Done { record: allowed.index(), state: None })
    }

    async fn follow(&self, ruling: Ruling, route: Result<Route<'_>, String>) -> Ending {
        match ruling {
            Ruling::Allowed(allowed) => self.send(&allowed, route).await,
            Ruling::Refused(refused) => Ending::Refused { record: refused.record, reason: refused.reason.into() },
            Ruling::Held { hold, new } => {
                if new {
                    self.announce(&hold).await;
                }
                held(&hold, hold.reason.to_string())
            }
        }
    }

    async fn send(&self, allowed: &Recorded<Allowed>, route: Result<Route<'_>, String>) -> Ending {
        let noted = |cause: String| {
            self.gateway.command_failed(allowed, &cause);
            cause
        };
        let publish = async |broker: &Broker, topic: &str, payload: &[u8]| {
            // The link notes its own failures.
            broker.publish(allowed, topic, payload).await.map(|()| None).map_err(|error| error.to_string())
        };
        let sent = match route {
            Ok(Route::Publish(broker, message)) => publish(broker, &message.topic, message.payload.as_bytes()).await,
            Ok(Route::Relay(broker, topic, payload)) => publish(broker, topic, payload).await,
            Ok(Route::Call(link, plan)) => match link.call(&plan, allowed).await {
                Ok(context) => {
                    self.gateway.command_sent(allowed, &context);
                    Ok(None)
                }
                Err(failure) => Err(noted(failure.to_string())),
            },
            Ok(Route::Read(state)) => Ok(Some(state)),
            Ok(Route::Ask(broker, device)) => {
                broker.read(allowed, &device).await.map(|state| Some(json!(state))).map_err(|it| noted(it.to_string()))
            }
            Ok(Route::Simulate(simulator)) => Ok(simulator.carry_out(&self.gateway, allowed)),
            Err(cause) => Err(noted(cause)),
        };
        match sent {
            Ok(state) => Ending::Done { record: allowed.index(), state },
            Err(reason) => Ending::Failed { record: allowed.index(), reason },
        }
    }
}

fn held(hold: &Hold, reason: String) -> Ending {
    Ending::Held { record: hold.id, reason, expires: hold.expires }
}
