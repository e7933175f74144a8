//! PUBLISH and its acknowledgements.

use super::fields::Cursor;
use super::{Body, Fault, Packet, Properties, Version, code, kind};

/// A message.
#[derive(Clone, Copy)]
pub(crate) struct Publish<'a> {
    pub(crate) duplicate: bool,
    pub(crate) qos: u8,
    pub(crate) retain: bool,
    /// Empty if an alias stands for it.
    pub(crate) topic: &'a str,
    /// Zero at QoS 0.
    pub(crate) id: u16,
    pub(crate) properties: Properties<'a>,
    pub(crate) payload: &'a [u8],
}

impl<'a> Publish<'a> {
    /// At QoS 0, and not retained.
    pub(crate) fn new(topic: &'a str, payload: &'a [u8]) -> Self {
        Self { duplicate: false, qos: 0, retain: false, topic, id: 0, properties: Properties::default(), payload }
    }

    pub(crate) fn parse(packet: Packet<'a>, version: Version) -> Result<Self, Fault> {
        let (duplicate, qos, retain) = (packet.head & 8 != 0, packet.head >> 1 & 3, packet.head & 1 != 0);
        let mut rest = Cursor(packet.body);
        let topic = rest.topic()?;
        let id = if qos > 0 { rest.packet_id()? } else { 0 };
        let properties = rest.properties(version)?;
        Ok(Self { duplicate, qos, retain, topic, id, properties, payload: rest.0 })
    }

    pub(crate) fn encode(&self, version: Version) -> Vec<u8> {
        let mut body = Body::default().field(self.topic.as_bytes());
        if self.qos > 0 {
            body = body.number(self.id);
        }
        let head = kind::PUBLISH << 4 | u8::from(self.duplicate) << 3 | self.qos << 1 | u8::from(self.retain);
        body.properties(version, self.properties).bytes(self.payload).packet(head)
    }
}

/// PUBACK, PUBREC, PUBREL or PUBCOMP.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ack {
    pub(crate) kind: u8,
    pub(crate) id: u16,
    pub(crate) code: u8,
}

impl Ack {
    pub(crate) fn new(kind: u8, id: u16) -> Self {
        Self { kind, id, code: code::SUCCESS }
    }

    /// The first answer to a message at QoS 1 or 2.
    pub(crate) fn first(qos: u8, id: u16) -> Self {
        Self::new(if qos == 1 { kind::PUBACK } else { kind::PUBREC }, id)
    }

    pub(crate) fn parse(packet: Packet<'_>) -> Result<Self, Fault> {
        let mut rest = Cursor(packet.body);
        Ok(Self { kind: packet.kind(), id: rest.packet_id()?, code: rest.byte().unwrap_or(code::SUCCESS) })
    }

    /// The form that every version reads as success.
    pub(crate) fn plain(&self) -> [u8; 4] {
        let [high, low] = self.id.to_be_bytes();
        [self.kind << 4 | if self.kind == kind::PUBREL { 2 } else { 0 }, 2, high, low]
    }

    /// With its code and a reason, where the version has room for them.
    pub(crate) fn encode(&self, version: Version, reason: &str) -> Vec<u8> {
        if version == Version::V3 {
            return self.plain().into();
        }
        let body = Body::default().number(self.id).byte(self.code);
        body.properties(version, Body::reason(reason).as_properties()).packet(self.plain()[0])
    }
}
