//! Keeps one connection up, and passes on what it hears.
//!
//! Home Assistant sends every change, so silence on a live link means that a value still holds. Each
//! answer to a ping therefore renews the facts. Once the link is down, they run out at their maximum age.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use hearthgate_gateway::Settings;
use hearthgate_types::Backoff;
use rustc_hash::FxHashMap;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, MissedTickBehavior, sleep_until, timeout};

use super::endpoint::{Broken, Endpoint, Socket};
use super::message::{self, Message};
use super::{Entities, Failure, Link, Request, Shared, notice};

/// Requests that wait to be sent, and again those that wait for an answer.
const REQUESTS: usize = 256;
const PING_EVERY: Duration = Duration::from_secs(10);
/// For signing in and reading the states, for one write, and for silence.
const PATIENCE: Duration = Duration::from_secs(25);
const BACKOFF: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(10));
/// Home Assistant tells its users of each failed sign-in, and may ban the address.
const PAUSE_AFTER_BAD_TOKEN: Duration = Duration::from_secs(600);

pub(super) fn busy() -> Failure {
    Failure::Unreachable("too many requests are waiting for it".into())
}

pub(super) async fn keep_up(shared: Arc<Shared>, endpoint: Endpoint) {
    let mut backoff = BACKOFF;
    loop {
        let began = Instant::now();
        let Err(broken) = Session::run(&shared, &endpoint).await;
        let cause = format!("{}: {broken}", endpoint.url());
        if !matches!(shared.link.send_replace(Link::Down(cause.clone())), Link::Down(known) if known == cause) {
            tracing::warn!(cause, "the link to Home Assistant is down");
        }
        *shared.entities.lock() = Entities::default();
        shared.commanded.lock().clear();
        if began.elapsed() > 2 * PATIENCE {
            backoff = BACKOFF;
        }
        tokio::time::sleep(if matches!(broken, Broken::Token) { PAUSE_AFTER_BAD_TOKEN } else { backoff.pause() }).await;
    }
}

struct Session<'a> {
    shared: &'a Shared,
    socket: Socket,
    last_id: u64,
    waiting: FxHashMap<u64, oneshot::Sender<Result<Box<RawValue>, Failure>>>,
}

impl<'a> Session<'a> {
    async fn run(shared: &'a Shared, endpoint: &Endpoint) -> Result<Infallible, Broken> {
        let mut session = timeout(PATIENCE, Self::open(shared, endpoint)).await.map_err(|_| Broken::Silent)??;
        let (queue, requests) = mpsc::channel(REQUESTS);
        if let Link::Down(_) = shared.link.send_replace(Link::Up(queue)) {
            session.restore_notices().await?;
        }
        tracing::info!(url = endpoint.url(), "connected to Home Assistant");
        session.serve(requests).await
    }

    async fn open(shared: &'a Shared, endpoint: &Endpoint) -> Result<Self, Broken> {
        let mut session = Self { shared, socket: endpoint.sign_in().await?, last_id: 0, waiting: FxHashMap::default() };
        let config = session.ask(json!({ "type": "get_config" })).await?;
        // Changes come in order with the states, so those that come first are in the states too.
        session.ask(json!({ "type": "subscribe_events", "event_type": "state_changed" })).await?;
        let states = session.ask(json!({ "type": "get_states" })).await?;
        let fields = shared.gateway.settings().sources().map(|(_, fact)| fact).filter(|fact| fact.entity.is_some());
        let fahrenheit = message::text_at(&config, &["unit_system", "temperature"]).is_some_and(|unit| unit == "°F");
        let mut entities = Entities::new(fahrenheit, fields.filter_map(|fact| fact.field.clone()).collect());
        entities.read(states.get()).map_err(Broken::States)?;
        *shared.entities.lock() = entities;
        session.renew_facts(None);
        Ok(session)
    }

    async fn serve(&mut self, mut requests: mpsc::Receiver<Request>) -> Result<Infallible, Broken> {
        let facts = self.shared.gateway.settings().sources().map(|(_, fact)| fact).filter(|fact| fact.entity.is_some());
        let period = facts.map(|fact| Duration::from_secs(fact.max_age_seconds.into()) / 4).fold(PING_EVERY, Ord::min);
        let (mut pings, mut heard) = (tokio::time::interval(period), Instant::now());
        pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                message = self.socket.receive() => {
                    self.hear(message?);
                    heard = Instant::now();
                }
                Some(request) = requests.recv() => self.pass_on(request).await?,
                _ = pings.tick() => drop(self.send(json!({ "type": "ping" })).await?),
                () = sleep_until(heard + PATIENCE) => return Err(Broken::Silent),
            }
        }
    }

    async fn pass_on(&mut self, Request { message, answer }: Request) -> Result<(), Broken> {
        self.waiting.retain(|_, answer| !answer.is_closed());
        // A command whose sender has given up must not run late.
        if answer.is_closed() || self.waiting.len() >= REQUESTS {
            _ = answer.send(Err(busy()));
        } else {
            let id = self.send(message).await?;
            self.waiting.insert(id, answer);
        }
        Ok(())
    }

    fn hear(&mut self, message: Message) {
        match message.kind.as_str() {
            "pong" => self.renew_facts(None),
            "event" => message.change().into_iter().for_each(|(entity, state)| self.changed(&entity, state.get())),
            _ => {
                if let Some(answer) = message.id.and_then(|id| self.waiting.remove(&id)) {
                    _ = answer.send(message.result().map_err(Failure::Refused));
                }
            }
        }
    }

    fn changed(&self, id: &str, state: &str) {
        let mut entities = self.shared.entities.lock();
        let mut commanded = self.shared.commanded.lock();
        if let Some(entity) = entities.update(id, state).filter(|entity| !entity.is_lock_in_motion())
            && let Some(device) = commanded.remove(id)
        {
            self.shared.gateway.device_reported(&device, &json!(entity.reading()).to_string());
        }
        drop((entities, commanded));
        self.renew_facts(Some(id));
    }

    /// Tells the gateway the facts of one entity, or of all.
    fn renew_facts(&self, only: Option<&str>) {
        let (gateway, entities) = (&self.shared.gateway, self.shared.entities.lock());
        for (name, fact) in gateway.settings().sources() {
            // The meter counts only when it reports: one that is frozen would give hours of no use, and then a spike.
            let is_news = |id: &&str| only.map_or(name != Settings::METER, |only| only == *id);
            if let Some(id) = fact.entity.as_deref().filter(is_news) {
                let text = entities.require(id).ok().and_then(|entity| entity.fact(fact.field.as_deref()));
                gateway.learn_fact(name, &text.unwrap_or_default(), gateway.clock().now());
            }
        }
    }

    /// Home Assistant forgets its notifications when it restarts.
    async fn restore_notices(&mut self) -> Result<(), Broken> {
        let gateway = &self.shared.gateway;
        for hold in gateway.holds().await.unwrap_or_default() {
            if let Some(message) = notice::restoration(gateway.settings(), &hold) {
                self.send(message).await?;
            }
        }
        Ok(())
    }

    async fn ask(&mut self, message: Value) -> Result<Box<RawValue>, Broken> {
        let id = self.send(message).await?;
        loop {
            let message = self.socket.receive().await?;
            if message.id == Some(id) && message.kind == "result" {
                return message.result().map_err(Broken::Protocol);
            }
        }
    }

    async fn send(&mut self, mut message: Value) -> Result<u64, Broken> {
        self.last_id += 1;
        message["id"] = self.last_id.into();
        timeout(PATIENCE, self.socket.send(&message)).await.map_err(|_| Broken::Silent)??;
        Ok(self.last_id)
    }
}
