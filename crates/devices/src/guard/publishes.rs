//! What a client sends. Messages reach the broker in the order that they came, and only once they are recorded.

use std::borrow::Cow;

use futures_util::future::join_all;
use hearthgate_gateway::Ruling;

use super::acks::Sent;
use super::client::Need;
use super::relay::{End, Relay, Requests};
use crate::broker::{Reports, View};
use crate::wire::{Ack, Fault, Packet, Publish, Version, code, kind, property};

/// Topic aliases that a client may use.
pub(super) const ALIASES: u16 = 16;
/// Messages that are decided together, and so share their syncs.
const BATCH: usize = 128;

/// A message that waits for its own ruling, or for one before it.
struct Case<'a> {
    /// As the broker would get it.
    packet: Cow<'a, [u8]>,
    qos: u8,
    id: u16,
    need: Need<'a>,
    topic: Box<str>,
    payload_bytes: usize,
}

impl Relay<'_> {
    /// Takes packets from the client's inbox, and says whether there were any.
    pub(super) async fn take_requests(&mut self, view: &View) -> Result<bool, End> {
        let (inbox, mut used, mut cases) = (self.near.take(), 0, Vec::new());
        let outcome = self.sort(view, &inbox, &mut used, &mut cases).await;
        // What came before a bad packet still counts.
        if !cases.is_empty() {
            Box::pin(self.settle(cases)).await?;
        }
        self.requests = outcome?;
        self.near.keep(inbox, used);
        Ok(used > 0)
    }

    async fn sort<'a>(
        &mut self,
        view: &'a View,
        inbox: &'a [u8],
        used: &mut usize,
        cases: &mut Vec<Case<'a>>,
    ) -> Result<Requests, End> {
        while let Some(packet) = Packet::first(&inbox[*used..], self.post.settings.max_packet_bytes)? {
            match packet.kind() {
                kind::PUBLISH if cases.len() < BATCH => {
                    if !self.take_publish(view, packet, cases)? {
                        return Ok(if cases.is_empty() { Requests::Blocked } else { Requests::Waiting });
                    }
                }
                // Answers to deliveries have no order with the client's own messages.
                kind::PUBACK | kind::PUBREC => {
                    self.owed_to_broker.relay(Ack::parse(packet)?.id, packet.raw, &mut self.far);
                }
                kind::PUBCOMP => self.far.send(packet.raw),
                _ if !cases.is_empty() => return Ok(Requests::Waiting),
                kind::SUBSCRIBE | kind::UNSUBSCRIBE if self.subscriptions.is_full() => return Ok(Requests::Blocked),
                kind::SUBSCRIBE | kind::UNSUBSCRIBE => Box::pin(self.take_subscribe(view, packet)).await?,
                kind::PUBREL => {
                    let id = Ack::parse(packet)?.id;
                    // A PUBREL that overtook its PUBREC would leave the id marked as a repeat.
                    if self.own_releases.contains(&id) && self.owed_to_client.awaits(id) {
                        return Ok(Requests::Blocked);
                    }
                    self.post.unreleased.release(&self.client.session, id);
                    // A broker completes any id, also one that it never saw or has completed before.
                    self.far.send(packet.raw);
                }
                kind::PINGREQ => self.far.send(packet.raw),
                kind::DISCONNECT => {
                    self.far.send(packet.raw);
                    return Err(End::ClientLeft);
                }
                _ => return Err(Fault::new(code::PROTOCOL_ERROR, "a client cannot send this packet here").into()),
            }
            *used += packet.raw.len();
        }
        Ok(Requests::Taken)
    }

    /// False if it repeats a QoS 2 message, and cannot be answered yet.
    fn take_publish<'a>(&mut self, view: &'a View, packet: Packet<'a>, cases: &mut Vec<Case<'a>>) -> Result<bool, End> {
        let version = self.client.version;
        let (mut message, mut bytes) = (Publish::parse(packet, version)?, Cow::Borrowed(packet.raw));
        let (topic, properties);
        if let Some(alias) = message.properties.number(property::ALIAS) {
            topic = self.resolve(alias, message.topic)?;
            properties = message.properties.without(&[property::ALIAS]);
            message = Publish { topic: &topic, properties: properties.as_properties(), ..message };
            bytes = message.encode(version).into();
        }
        if message.topic.is_empty() {
            return Err(Fault::new(code::PROTOCOL_ERROR, "a message has no topic").into());
        }
        let (Publish { qos, id, .. }, need) = (message, self.client.need(self.post, view, &message));
        if qos == 2 && !matches!(need, Need::Nothing(_)) {
            let answered = self.post.unreleased.has(&self.client.session, id);
            if self.owed_to_client.awaits(id) || cases.iter().any(|case| answered || case.id == id) {
                return Ok(false);
            }
            if answered {
                self.owed_to_client.give(&Ack::first(qos, id).plain(), &mut self.near);
                return Ok(true);
            }
        }
        match &need {
            Need::Nothing(Some(audience)) => Reports::take(&self.post.broker.gateway, audience, &message),
            Need::Decision(intents) => self.post.broker.reports.listen_for(&view.directory, intents),
            Need::Nothing(None) | Need::Barred(..) => {}
        }
        if cases.is_empty() && matches!(need, Need::Nothing(_)) {
            self.pass(&bytes, qos, Sent { id, ..Sent::default() });
        } else {
            let (topic, payload_bytes) = (message.topic.into(), message.payload.len());
            cases.push(Case { packet: bytes, qos, id, need, topic, payload_bytes });
        }
        Ok(true)
    }

    async fn settle(&mut self, cases: Vec<Case<'_>>) -> Result<(), End> {
        let rulings = join_all(cases.iter().map(|Case { packet, need, topic, payload_bytes, .. }| {
            self.client.rule(self.post, need, topic, &packet[packet.len() - payload_bytes..])
        }));
        let (rulings, mut failure) = (rulings.await, None);
        for (Case { packet, qos, id, need, topic, .. }, ruling) in cases.into_iter().zip(rulings) {
            match ruling {
                Err(refusal) => failure = Some(refusal),
                Ok(Some(Ruling::Allowed(allowed))) if failure.is_some() => {
                    self.post.broker.gateway.command_failed(&allowed, "a message before it was not recorded");
                }
                _ if failure.is_some() => {}
                Ok(None) => self.pass(&packet, qos, Sent { id, ..Sent::default() }),
                Ok(Some(Ruling::Allowed(allowed))) => {
                    self.pass(&packet, qos, Sent { id, recorded: true, allowed: Some(Box::new(allowed)) });
                }
                Ok(Some(_)) if need.is_observed(self.post) => {
                    self.pass(&packet, qos, Sent { id, recorded: true, allowed: None });
                }
                Ok(Some(ruling)) => self.refuse(&topic, &ruling, qos, id),
            }
        }
        failure.map_or(Ok(()), |refusal| Err(refusal.into()))
    }

    fn pass(&mut self, packet: &[u8], qos: u8, sent: Sent) {
        self.far.send(packet);
        // A broker may keep a QoS 2 message until its release, so a client could otherwise
        // have a command allowed now and set it off whenever it likes.
        if qos == 2 && sent.recorded {
            self.far.send(&Ack::new(kind::PUBREL, sent.id).plain());
            self.own_releases.push(sent.id);
        }
        if qos > 0 {
            self.owed_to_client.expect(sent);
        }
    }

    /// MQTT 3 cannot refuse a message, and a client that got no answer would send it for ever.
    fn refuse(&mut self, topic: &str, ruling: &Ruling, qos: u8, id: u16) {
        let reason = self.client.party.tell(topic, ruling);
        if qos > 0 {
            let held = matches!(ruling, Ruling::Held { .. });
            let code = if held { code::IMPLEMENTATION_SPECIFIC } else { code::NOT_AUTHORISED };
            let ack = Ack { code, ..Ack::first(qos, id) }.encode(self.client.version, self.client.fitting(&reason));
            self.owed_to_client.give(&ack, &mut self.near);
        }
        // In MQTT 5 a refusal ends the exchange.
        if qos == 2 && self.client.version == Version::V3 {
            self.post.unreleased.add(&self.client.session, id);
        }
    }

    /// The broker never learns an alias: the message that set it may have been refused.
    fn resolve(&mut self, alias: usize, topic: &str) -> Result<Box<str>, Fault> {
        self.aliases.resize(ALIASES.into(), Box::default());
        let known = self.aliases.get_mut(alias.wrapping_sub(1));
        let known = known.ok_or(Fault::new(code::BAD_ALIAS, "a topic alias is out of range"))?;
        if !topic.is_empty() {
            *known = topic.into();
        }
        Ok(known.clone())
    }
}
