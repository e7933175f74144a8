//! What the broker sends. A message reaches a client only if it may read it now.

use hearthgate_dialects::{Class, Topic};
use hearthgate_gateway::{Credential, Gateway};
use hearthgate_types::limits::STATE_BYTES;
use hearthgate_types::{DeviceKind, Json};

use super::acks::Sent;
use super::party::REFUSED_TOPIC;
use super::relay::{End, Relay};
use crate::broker::View;
use crate::wire::{Ack, Packet, Publish, Version, code, kind};

const HOLD_TOPICS: &str = "hearthgate/holds/";
/// Enough of a PUBLISH to hold any topic and the packet id.
const HEAD_BYTES: usize = 2 + u16::MAX as usize + 2;
/// A command that spells one of these may carry a secret. An escape could hide any of them.
const SECRET_WORDS: [&str; 5] = ["code", "pin", "pass", "auth", "\\"];

impl Relay<'_> {
    /// Takes the broker's packets. Without a view the connection is ending, and messages stay with the broker.
    pub(super) async fn take_deliveries(&mut self, view: Option<&View>) -> Result<(), End> {
        let (inbox, mut used, gateway) = (self.far.take(), 0, &self.post.broker.gateway);
        loop {
            let skipped = self.skip_bytes.min(inbox.len() - used);
            (self.skip_bytes, used) = (self.skip_bytes - skipped, used + skipped);
            let Some((packet, size)) = Packet::begun(&inbox[used..]).map_err(|_| End::BrokerLeft)? else { break };
            let too_large = size > self.post.settings.max_packet_bytes && packet.kind() == kind::PUBLISH;
            if packet.raw.len() < size && !(too_large && packet.body.len() >= HEAD_BYTES) {
                break;
            }
            self.skip_bytes = size;
            if packet.kind() != kind::PUBLISH {
                self.take_answer(packet)?;
                continue;
            }
            let Some(view) = view else { continue };
            // Whoever publishes straight to the broker must not be able to cut subscribers off with a bad message.
            let Some(message) = Publish::parse(packet, self.client.version).ok().filter(|_| !too_large) else {
                self.withhold(&Publish::parse(packet, Version::V3).map_err(|_| End::BrokerLeft)?);
                continue;
            };
            let readable = match message.topic.strip_prefix(HOLD_TOPICS) {
                Some(id) => Box::pin(may_hear(gateway, &self.client.party.credential, id, message.payload)).await,
                None => message.topic != REFUSED_TOPIC && (self.post.settings.observe || self.may_read(view, &message)),
            };
            if !readable {
                self.withhold(&message);
                continue;
            }
            self.near.send(packet.raw);
            if message.qos > 0 {
                self.owed_to_broker.expect(Sent { id: message.id, ..Sent::default() });
            }
        }
        self.far.keep(inbox, used);
        Ok(())
    }

    fn take_answer(&mut self, packet: Packet<'_>) -> Result<(), End> {
        let ack = || Ack::parse(packet).map_err(|_| End::BrokerLeft);
        match packet.kind() {
            kind::PUBACK | kind::PUBREC => {
                let ack = ack()?;
                let sent = self.owed_to_client.relay(ack.id, packet.raw, &mut self.near);
                if ack.code < code::FAILED && ack.kind == kind::PUBREC && sent.recorded {
                    self.post.unreleased.add(&self.client.session, ack.id);
                } else if let Some(command) = sent.allowed.filter(|_| ack.code >= code::FAILED) {
                    let cause = format!("the broker refused it, with code {:#04x}", ack.code);
                    self.post.broker.gateway.command_failed(&command, &cause);
                }
            }
            kind::PUBREL => match ack()?.id {
                id if self.withheld.remove(&id) => self.far.send(&Ack::new(kind::PUBCOMP, id).plain()),
                _ => self.near.send(packet.raw),
            },
            kind::PUBCOMP => {
                let id = ack()?.id;
                match self.own_releases.iter().position(|&own| own == id) {
                    Some(at) => _ = self.own_releases.remove(at),
                    None => self.near.send(packet.raw),
                }
            }
            kind::SUBACK => self.take_suback(packet).map_err(|_| End::BrokerLeft)?,
            kind::PINGRESP if self.own_pings > 0 => self.own_pings -= 1,
            kind::DISCONNECT => {
                self.near.send(packet.raw);
                return Err(End::BrokerLeft);
            }
            _ => self.near.send(packet.raw),
        }
        Ok(())
    }

    /// Acknowledges in the client's place, or the broker would stop sending once its window is full.
    fn withhold(&mut self, message: &Publish<'_>) {
        if message.qos > 0 {
            self.owed_to_broker.give(&Ack::first(message.qos, message.id).plain(), &mut self.far);
        }
        if message.qos == 2 {
            self.withheld.insert(message.id);
        }
    }

    fn may_read(&self, view: &View, message: &Publish<'_>) -> bool {
        let topic = view.directory.topic(message.topic);
        let reads = |device| self.client.party.may_read(&self.post.broker.gateway, view, device);
        let administers = |device| self.client.administers(self.post, view, device);
        self.client.owns(&topic)
            || (topic.reveals().iter().all(reads)
                && (!may_carry_secret(view, &topic, message) || topic.reveals().iter().all(administers)))
    }
}

/// News that a hold has ended names nobody and nothing, so anyone may have it.
async fn may_hear(gateway: &Gateway, credential: &Credential, hold: &str, payload: &[u8]) -> bool {
    let ended = |news: Json| news.get("subject").or(news.get("intents")).is_none();
    payload.is_empty()
        || (payload.len() <= STATE_BYTES && Json::parse(payload).is_ok_and(ended))
        || gateway.holds_for(credential).await.is_ok_and(|all| all.iter().any(|it| hold.parse() == Ok(it.id.0)))
}

/// Whether it is a command that might hold a PIN or a password.
fn may_carry_secret(view: &View, topic: &Topic<'_>, message: &Publish<'_>) -> bool {
    if !topic.is_command() {
        return false;
    }
    let Class::Command(command) = view.directory.classify(message.topic, message.payload) else { return false };
    let text = String::from_utf8_lossy(message.payload).to_lowercase();
    let is_lock = |device| view.snapshot.bindings().get(device).is_some_and(|it| it.kind == DeviceKind::Lock);
    !command.understood
        || SECRET_WORDS.iter().any(|word| text.contains(word))
        || (text.contains(|c: char| c.is_ascii_digit()) && topic.reveals().iter().any(is_lock))
}
