//! The task that holds the gateway's connection.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, interval_at, sleep};

use super::facts::Facts;
use super::upstream::PACKET_BYTES;
use super::{ANSWER_TIME, BrokerError, Shared, View};
use crate::wire::{Ack, PING, Packet, Pipe, Publish, Suback, Subscribe, Version, code, kind};

const FIRST_RETRY: Duration = Duration::from_millis(100);
const LAST_RETRY: Duration = Duration::from_secs(2);
/// A wrong password stays wrong, and each try is a line in the broker's log.
const LOGIN_RETRY: Duration = Duration::from_secs(10);
/// Unacknowledged messages at one time. Mosquitto takes 20.
const IN_FLIGHT: usize = 10;

pub(super) enum Status {
    /// The first try has not ended.
    Connecting,
    Ready,
    Down(BrokerError),
}

/// A message to send at QoS 1.
pub(super) struct Publication {
    pub(super) topic: String,
    pub(super) payload: Vec<u8>,
    pub(super) reply: oneshot::Sender<Result<(), BrokerError>>,
}

/// Nothing is sent again after a reconnect: a command must not run late, or twice.
pub(super) async fn run(shared: Arc<Shared>, mut queue: mpsc::Receiver<Publication>) {
    let (mut facts, mut pause) = (Facts::new(&shared.gateway), FIRST_RETRY);
    loop {
        let error = match shared.upstream.connect().await {
            Ok((pipe, version)) => {
                let mut link = Link::new(&shared, &mut facts, version);
                let Err(error) = link.converse(pipe, &mut queue).await;
                shared.upstream.unreachable(error)
            }
            Err(error) => error,
        };
        shared.logins.forget();
        shared.states.forget();
        match shared.status.send_replace(Status::Down(error.clone())) {
            Status::Down(earlier) if earlier.to_string() == error.to_string() => {}
            Status::Ready => {
                facts.lost_touch(shared.gateway.clock().now());
                pause = FIRST_RETRY;
                tracing::warn!(%error, "lost the broker; reconnecting");
            }
            _ => tracing::warn!(%error, "not connected to the broker; trying again"),
        }
        while let Ok(publication) = queue.try_recv() {
            let _ = publication.reply.send(Err(error.clone()));
        }
        sleep(if matches!(error, BrokerError::Login) { LOGIN_RETRY } else { pause }).await;
        pause = LAST_RETRY.min(2 * pause);
    }
}

struct Link<'a> {
    shared: &'a Shared,
    facts: &'a mut Facts,
    version: Version,
    last_id: u16,
    subscribed: BTreeSet<String>,
    unanswered: FxHashMap<u16, oneshot::Sender<Result<(), BrokerError>>>,
}

impl<'a> Link<'a> {
    fn new(shared: &'a Shared, facts: &'a mut Facts, version: Version) -> Self {
        Self { shared, facts, version, last_id: 0, subscribed: BTreeSet::new(), unanswered: FxHashMap::default() }
    }

    async fn converse(&mut self, mut pipe: Pipe, queue: &mut mpsc::Receiver<Publication>) -> io::Result<Infallible> {
        self.subscribe(&mut pipe).await?;
        // Its answer comes after the retained messages.
        pipe.send(&PING);
        let (mut ticks, mut heard) = (interval_at(Instant::now() + ANSWER_TIME, ANSWER_TIME), false);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                // A subscription to a device's state must go out before the command that it answers.
                biased;
                () = self.shared.reports.changed() => self.subscribe(&mut pipe).await?,
                _ = ticks.tick() => {
                    if !std::mem::take(&mut heard) {
                        return Err(io::Error::other("it does not answer"));
                    }
                    self.unanswered.retain(|_, reply| !reply.is_closed());
                    self.subscribe(&mut pipe).await?;
                    pipe.send(&PING);
                }
                Some(publication) = queue.recv(), if self.unanswered.len() < IN_FLIGHT => {
                    self.publish(&mut pipe, publication);
                }
                filled = pipe.fill() => {
                    filled?;
                    heard = true;
                    let view = self.view().await?;
                    pipe.each(PACKET_BYTES, |packet| self.take(&view, packet))?;
                }
            }
        }
    }

    /// Brings the subscriptions in line with what is wanted now.
    async fn subscribe(&mut self, pipe: &mut Pipe) -> io::Result<()> {
        let View { directory, snapshot, .. } = self.view().await?;
        let mut wanted = self.shared.reports.filters();
        wanted.extend(self.shared.states.filters(snapshot.bindings()));
        wanted.extend(self.facts.topics().chain(directory.inventory_topics()).cloned());
        let old = std::mem::take(&mut self.subscribed);
        for (kind, from, less) in [(kind::SUBSCRIBE, &wanted, &old), (kind::UNSUBSCRIBE, &old, &wanted)] {
            let packet = Subscribe::new(kind, self.next_id(), from.difference(less).map(String::as_str));
            if !packet.filters.is_empty() {
                pipe.send(&packet.encode(self.version));
            }
        }
        self.subscribed = wanted;
        Ok(())
    }

    fn publish(&mut self, pipe: &mut Pipe, Publication { topic, payload, reply }: Publication) {
        // Its sender has been told that it failed.
        if !reply.is_closed() {
            let id = self.next_id();
            pipe.send(&Publish { qos: 1, id, ..Publish::new(&topic, &payload) }.encode(self.version));
            self.unanswered.insert(id, reply);
        }
    }

    fn take(&mut self, view: &View, packet: Packet<'_>) -> io::Result<()> {
        let Shared { gateway, reports, status, .. } = self.shared;
        match packet.kind() {
            kind::PUBLISH => {
                let message = Publish::parse(packet, self.version)?;
                self.facts.take(gateway, &message);
                if self.shared.states.take(&view.directory, &message) {
                    reports.resubscribe();
                }
                if view.directory.inventory_topics().iter().any(|topic| topic == message.topic) {
                    self.shared.learn(message.topic, message.payload);
                } else if !message.retain {
                    reports.overheard(gateway, &view.directory, &message);
                }
            }
            kind::PUBACK => {
                let Ack { id, code, .. } = Ack::parse(packet)?;
                if let Some(reply) = self.unanswered.remove(&id) {
                    let _ = reply.send(if code < code::FAILED { Ok(()) } else { Err(BrokerError::Refused(code)) });
                }
            }
            kind::SUBACK if Suback::parse(packet, self.version)?.codes.iter().any(|&code| code >= code::FAILED) => {
                tracing::warn!("the broker refused a subscription; let the gateway's login read every topic");
            }
            kind::PINGRESP if !self.shared.is_connected() => {
                self.shared.logins.forget();
                status.send_replace(Status::Ready);
                tracing::info!("connected to the broker");
            }
            _ => {}
        }
        Ok(())
    }

    async fn view(&self) -> io::Result<View> {
        self.shared.view().await.map_err(io::Error::other)
    }

    fn next_id(&mut self) -> u16 {
        self.last_id = self.last_id.checked_add(1).unwrap_or(1);
        self.last_id
    }
}
