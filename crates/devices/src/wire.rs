//! MQTT 3.1.1 and 5 on the wire.
//!
//! Packets are read in place and only as far as needed, so that the guard can forward the bytes that it got.

mod connect;
mod fields;
mod pipe;
mod publish;
mod subscribe;

pub(crate) use self::connect::{Connack, Connect};
pub(crate) use self::fields::{Body, Properties, property};
pub(crate) use self::pipe::{Pipe, Stream};
pub(crate) use self::publish::{Ack, Publish};
pub(crate) use self::subscribe::{Suback, Subscribe};

/// Packet types.
pub(crate) mod kind {
    pub(crate) const CONNECT: u8 = 1;
    pub(crate) const CONNACK: u8 = 2;
    pub(crate) const PUBLISH: u8 = 3;
    pub(crate) const PUBACK: u8 = 4;
    pub(crate) const PUBREC: u8 = 5;
    pub(crate) const PUBREL: u8 = 6;
    pub(crate) const PUBCOMP: u8 = 7;
    pub(crate) const SUBSCRIBE: u8 = 8;
    pub(crate) const SUBACK: u8 = 9;
    pub(crate) const UNSUBSCRIBE: u8 = 10;
    pub(crate) const PINGREQ: u8 = 12;
    pub(crate) const PINGRESP: u8 = 13;
    pub(crate) const DISCONNECT: u8 = 14;
}

/// Reason codes of MQTT 5. Those from `FAILED` on are failures.
pub(crate) mod code {
    pub(crate) const SUCCESS: u8 = 0;
    pub(crate) const FAILED: u8 = 0x80;
    pub(crate) const MALFORMED: u8 = 0x81;
    pub(crate) const PROTOCOL_ERROR: u8 = 0x82;
    pub(crate) const IMPLEMENTATION_SPECIFIC: u8 = 0x83;
    pub(crate) const UNSUPPORTED_VERSION: u8 = 0x84;
    pub(crate) const BAD_CLIENT_ID: u8 = 0x85;
    pub(crate) const BAD_LOGIN: u8 = 0x86;
    pub(crate) const NOT_AUTHORISED: u8 = 0x87;
    pub(crate) const UNAVAILABLE: u8 = 0x88;
    pub(crate) const SHUTTING_DOWN: u8 = 0x8B;
    pub(crate) const BAD_AUTHENTICATION_METHOD: u8 = 0x8C;
    pub(crate) const BAD_ALIAS: u8 = 0x94;
    pub(crate) const TOO_LARGE: u8 = 0x95;
    pub(crate) const QUOTA_EXCEEDED: u8 = 0x97;
}

pub(crate) const PING: [u8; 2] = [kind::PINGREQ << 4, 0];
/// A normal end, after which the broker discards the will.
pub(crate) const GOODBYE: [u8; 2] = [kind::DISCONNECT << 4, 0];

/// MQTT 3.1 differs from 3.1.1 only in its CONNECT.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Version {
    V3,
    V5,
}

/// Why a connection cannot go on. The cause never quotes what the peer sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub(crate) struct Fault {
    pub(crate) code: u8,
    pub(crate) cause: &'static str,
}

impl Fault {
    pub(crate) const fn new(code: u8, cause: &'static str) -> Self {
        Self { code, cause }
    }

    pub(crate) const fn malformed(cause: &'static str) -> Self {
        Self::new(code::MALFORMED, cause)
    }
}

impl From<Fault> for std::io::Error {
    fn from(fault: Fault) -> Self {
        Self::new(std::io::ErrorKind::InvalidData, fault)
    }
}

/// One packet.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Packet<'a> {
    /// Its type and flags.
    pub(crate) head: u8,
    /// What follows its length.
    pub(crate) body: &'a [u8],
    /// All of it.
    pub(crate) raw: &'a [u8],
}

impl<'a> Packet<'a> {
    /// The packet that `bytes` start with, once all of it is there. One past `limit` is refused by its length alone.
    pub(crate) fn first(bytes: &'a [u8], limit: usize) -> Result<Option<Self>, Fault> {
        match Self::begun(bytes)? {
            Some((_, size)) if size > limit => Err(Fault::new(code::TOO_LARGE, "the packet is too large")),
            Some((packet, size)) if packet.raw.len() == size => Ok(Some(packet)),
            _ => Ok(None),
        }
    }

    /// As much of the first packet as has come, and its full size.
    pub(crate) fn begun(bytes: &'a [u8]) -> Result<Option<(Self, usize)>, Fault> {
        let Some((&head, rest)) = bytes.split_first() else { return Ok(None) };
        let flags_fit = match head >> 4 {
            0 => false,
            kind::PUBLISH => head & 6 != 6,
            // MQTT 3.1 marks repeats of these too.
            kind::PUBREL | kind::SUBSCRIBE | kind::UNSUBSCRIBE => head & 7 == 2,
            _ => head & 15 == 0,
        };
        if !flags_fit {
            return Err(Fault::malformed("the packet's type or flags are invalid"));
        }
        Ok(fields::varint(rest)?.map(|(length, width)| {
            let size = 1 + width + length;
            let raw = &bytes[..size.min(bytes.len())];
            (Self { head, body: &raw[1 + width..], raw }, size)
        }))
    }

    pub(crate) fn kind(&self) -> u8 {
        self.head >> 4
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn oversized_packet_is_refused_by_its_length_alone() {
        assert_eq!(Packet::first(&[0x30, 0xff, 0xff, 0x7f], 1024).unwrap_err().code, code::TOO_LARGE);
        assert_eq!(Packet::first(&[0x30, 0x80, 0x80, 0x80, 0x80], 1024).unwrap_err().code, code::MALFORMED);
    }

    #[test]
    fn packet_is_given_only_when_whole() {
        let bytes = Publish::new("a/b", &[7; 200]).encode(Version::V5);
        for end in 0..bytes.len() {
            assert!(Packet::first(&bytes[..end], 1024).unwrap().is_none());
        }
        assert_eq!(Packet::first(&[&bytes[..], &PING].concat(), 1024).unwrap().unwrap().raw, bytes);
    }

    #[test]
    fn damaged_publish_is_refused_or_means_what_its_bytes_say() {
        let properties = Body::default().byte(property::RESPONSE_TOPIC).field(b"r").number(0x2600).bytes(&[0, 0, 0]);
        let message = Publish { qos: 1, id: 9, properties: properties.as_properties(), ..Publish::new("a/b", b"on") };
        let (mut dice, mut read) = (rand::rngs::StdRng::seed_from_u64(1), 0);
        for _ in 0..20_000 {
            let mut bytes = message.encode(Version::V5);
            let at = dice.random_range(1..bytes.len());
            bytes[at] = dice.random_range(0..0x80);
            let Ok(Some(packet)) = Packet::first(&bytes, 1024) else { continue };
            if let Ok(parsed) = Publish::parse(packet, Version::V5) {
                assert_eq!(parsed.encode(Version::V5), packet.raw);
                read += 1;
            }
        }
        assert!(read > 1000, "only {read} were readable");
    }
}
