//! An open connection: it moves bytes both ways, and reads from a side only while the other keeps up.

use std::future::{pending, poll_fn};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use hearthgate_gateway::{Epoch, Refusal};
use rustc_hash::FxHashSet;
use tokio::sync::{broadcast, watch};
use tokio::time::timeout;

use super::acks::Acks;
use super::client::Client;
use super::party::REFUSED_TOPIC;
use super::subscriptions::Subscriptions;
use super::{GRACE, Post};
use crate::wire::{Body, Fault, GOODBYE, PING, Pipe, Publish, Version, code, kind};

/// A side is not read from while this much waits for the other.
const BACKLOG_BYTES: usize = 64 * 1024;
/// A side that takes nothing for this long is given up.
const STUCK_TIME: Duration = Duration::from_secs(120);
/// How old the broker's last sign of life from a client may get while the guard answers that client itself.
const SILENCE: Duration = Duration::from_millis(250);

pub(super) struct Relay<'a> {
    pub(super) post: &'a Post,
    pub(super) client: Client,
    /// To the client.
    pub(super) near: Pipe,
    /// To the broker.
    pub(super) far: Pipe,
    pub(super) owed_to_client: Acks,
    pub(super) owed_to_broker: Acks,
    pub(super) subscriptions: Subscriptions,
    pub(super) aliases: Vec<Box<str>>,
    /// The guard's own PINGREQs and PUBRELs, whose answers are not for the client.
    pub(super) own_pings: usize,
    pub(super) own_releases: Vec<u16>,
    /// QoS 2 deliveries that the guard took in the client's place.
    pub(super) withheld: FxHashSet<u16>,
    /// What is still to come of a delivery that is too large.
    pub(super) skip_bytes: usize,
    pub(super) requests: Requests,
    last_sent: Instant,
    checked: Epoch,
}

/// What the client's inbox holds.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Requests {
    /// No whole packet.
    Taken,
    /// Perhaps more.
    Waiting,
    /// A packet that must wait for an answer from the broker.
    Blocked,
}

/// Why a connection ends.
pub(super) enum End {
    ClientLeft,
    BrokerLeft,
    /// The client is told, and the broker publishes its will.
    Closed(Fault),
    /// The client is told, and its will is discarded.
    Revoked(Fault),
}

enum Event {
    Traffic(Result<bool, End>),
    Notice(Arc<str>),
    Pulse,
}

impl From<Fault> for End {
    fn from(fault: Fault) -> Self {
        Self::Closed(fault)
    }
}

impl From<Refusal> for End {
    /// No message is acknowledged, so the client sends them again.
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Unknown(cause) => Self::Revoked(Fault::new(code::NOT_AUTHORISED, cause)),
            Refusal::Busy(cause) => Self::Closed(Fault::new(code::QUOTA_EXCEEDED, cause)),
            _ => Self::Closed(Fault::new(code::FAILED, "the gateway cannot record, so it allows nothing")),
        }
    }
}

impl<'a> Relay<'a> {
    pub(super) fn new(post: &'a Post, client: Client, near: Pipe, far: Pipe) -> Self {
        Self {
            post,
            client,
            near,
            far,
            owed_to_client: Acks::default(),
            owed_to_broker: Acks::default(),
            subscriptions: Subscriptions::default(),
            aliases: Vec::new(),
            own_pings: 0,
            own_releases: Vec::new(),
            withheld: FxHashSet::default(),
            skip_bytes: 0,
            requests: Requests::Waiting,
            last_sent: Instant::now(),
            checked: Epoch::default(),
        }
    }

    /// Gives the cause, if it was the guard that closed the connection.
    pub(super) async fn run(&mut self, mut pulse: watch::Receiver<bool>) -> Option<String> {
        // Packets may have come right behind CONNECT and CONNACK.
        let mut event = if *pulse.borrow() { Event::Pulse } else { Event::Traffic(Ok(true)) };
        let end = loop {
            let outcome = match event {
                Event::Traffic(Ok(from_broker)) => self.take(from_broker).await,
                Event::Traffic(Err(end)) => Err(end),
                Event::Notice(notice) => {
                    self.notify(&notice);
                    Ok(())
                }
                Event::Pulse => {
                    let stopping = *pulse.borrow_and_update();
                    self.check(stopping).await
                }
            };
            if let Err(end) = outcome {
                break end;
            }
            let mut notices = self.subscriptions.notices.take();
            event = tokio::select! {
                heard = poll_fn(|context| self.poll(context)) => Event::Traffic(heard),
                notice = next_notice(&mut notices) => Event::Notice(notice),
                _ = pulse.changed() => Event::Pulse,
            };
            self.subscriptions.notices = notices;
        };
        Box::pin(self.part(&end)).await;
        match end {
            End::Closed(fault) | End::Revoked(fault) if fault.code != code::SHUTTING_DOWN => Some(fault.to_string()),
            _ => None,
        }
    }

    /// Ready when there are packets to take. It says whether some are from the broker.
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<Result<bool, End>> {
        let _ = (self.far.poll_send(context), self.near.poll_send(context));
        // A client that is slow to read must still be able to ping, unless the guard's own answers pile up.
        let room = self.far.unsent() < BACKLOG_BYTES
            && self.near.unsent() < self.post.settings.max_packet_bytes + 4 * BACKLOG_BYTES
            && !self.owed_to_client.is_full();
        if room && self.requests == Requests::Taken {
            match self.near.poll_fill(context) {
                Poll::Ready(Ok(())) => self.requests = Requests::Waiting,
                Poll::Ready(Err(_)) => return Poll::Ready(Err(End::ClientLeft)),
                Poll::Pending => {}
            }
        }
        if self.near.unsent() < BACKLOG_BYTES
            && !self.owed_to_broker.is_full()
            && let Poll::Ready(filled) = self.far.poll_fill(context)
        {
            return Poll::Ready(filled.map(|()| true).map_err(|_| End::BrokerLeft));
        }
        if room && self.requests == Requests::Waiting { Poll::Ready(Ok(false)) } else { Poll::Pending }
    }

    async fn take(&mut self, from_broker: bool) -> Result<(), End> {
        let view = self.post.broker.view().await?;
        if std::mem::replace(&mut self.checked, view.epoch) != view.epoch {
            self.client.check_standing(self.post, &view).map_err(End::Revoked)?;
        }
        if from_broker {
            self.take_deliveries(Some(&view)).await?;
            if self.requests == Requests::Blocked {
                self.requests = Requests::Waiting;
            }
        }
        if self.requests == Requests::Waiting {
            let before = self.far.unsent();
            let took_some = self.take_requests(&view).await?;
            // The broker times the keep-alive, and has not seen what the guard answered itself.
            if took_some && self.far.unsent() == before && self.last_sent.elapsed() > SILENCE {
                self.own_pings += 1;
                self.far.send(&PING);
            }
            if self.far.unsent() > before {
                self.last_sent = Instant::now();
            }
        }
        Ok(())
    }

    fn notify(&mut self, notice: &str) {
        let packet = Publish::new(REFUSED_TOPIC, notice.as_bytes()).encode(self.client.version);
        if self.near.unsent() < BACKLOG_BYTES && packet.len() <= self.client.max_packet_bytes {
            self.near.send(&packet);
        }
    }

    async fn check(&mut self, stopping: bool) -> Result<(), End> {
        if stopping {
            return Err(Fault::new(code::SHUTTING_DOWN, "the gateway is stopping").into());
        }
        if self.near.stuck_for() > STUCK_TIME {
            return Err(Fault::new(code::QUOTA_EXCEEDED, "the client has read nothing for two minutes").into());
        }
        if self.far.stuck_for() > STUCK_TIME {
            return Err(End::BrokerLeft);
        }
        self.owed_to_client.shrink();
        self.owed_to_broker.shrink();
        let view = self.post.broker.view().await?;
        self.client.check_standing(self.post, &view).map_err(End::Revoked)
    }

    /// What was passed on still reaches the broker, and the broker's answers still reach the client.
    async fn part(&mut self, end: &End) {
        if matches!(end, End::Revoked(_)) {
            self.far.send(&GOODBYE);
        }
        let hear_out = async {
            if matches!(end, End::BrokerLeft) {
                return;
            }
            self.far.finish().await;
            while self.take_deliveries(None).await.is_ok() && self.far.fill().await.is_ok() {}
        };
        let _ = timeout(GRACE, hear_out).await;
        for command in self.owed_to_client.unanswered() {
            self.post.broker.gateway.command_failed(command, "the connection ended before the broker accepted it");
        }
        if let (End::Closed(fault) | End::Revoked(fault), Version::V5) = (end, self.client.version) {
            let reason = Body::reason(self.client.fitting(fault.cause));
            let body = Body::default().byte(fault.code).properties(Version::V5, reason.as_properties());
            self.near.send(&body.packet(kind::DISCONNECT << 4));
        }
        let _ = timeout(GRACE / 5, self.near.close()).await;
    }
}

async fn next_notice(notices: &mut Option<broadcast::Receiver<Arc<str>>>) -> Arc<str> {
    let Some(notices) = notices else { return pending().await };
    loop {
        // The party keeps the channel open, so an error only says that some were missed.
        if let Ok(notice) = notices.recv().await {
            return notice;
        }
    }
}
