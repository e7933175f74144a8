//! The numbers, strings and properties that packets are made of.

use super::{Fault, Version};

/// The properties of MQTT 5 that the gateway reads or writes.
pub(crate) mod property {
    pub(crate) const RESPONSE_TOPIC: u8 = 0x08;
    pub(super) const SUBSCRIPTION_ID: u8 = 0x0B;
    pub(crate) const ASSIGNED_CLIENT_ID: u8 = 0x12;
    pub(crate) const AUTHENTICATION_METHOD: u8 = 0x15;
    pub(crate) const WANTS_REASONS: u8 = 0x17;
    pub(crate) const SERVER_REFERENCE: u8 = 0x1C;
    pub(crate) const REASON: u8 = 0x1F;
    pub(crate) const ALIAS_MAXIMUM: u8 = 0x22;
    pub(crate) const ALIAS: u8 = 0x23;
    pub(super) const USER: u8 = 0x26;
    pub(crate) const MAXIMUM_PACKET_SIZE: u8 = 0x27;
}

const SHORT: Fault = Fault::malformed("a field runs past the end of its packet");

/// A variable-length number and its width, or nothing if it has not all come.
pub(super) fn varint(bytes: &[u8]) -> Result<Option<(usize, usize)>, Fault> {
    let mut value = 0;
    for (at, &byte) in bytes.iter().take(4).enumerate() {
        value |= usize::from(byte & 0x7f) << (7 * at);
        if byte < 0x80 {
            // Brokers disagree about what a padded number means.
            let padded = at > 0 && byte == 0;
            return if padded { Err(Fault::malformed("a length is padded")) } else { Ok(Some((value, at + 1))) };
        }
    }
    if bytes.len() < 4 { Ok(None) } else { Err(Fault::malformed("a length has more than four bytes")) }
}

/// The unread part of a packet.
pub(super) struct Cursor<'a>(pub(super) &'a [u8]);

impl<'a> Cursor<'a> {
    pub(super) fn byte(&mut self) -> Result<u8, Fault> {
        Ok(self.take(1)?[0])
    }

    pub(super) fn number(&mut self) -> Result<u16, Fault> {
        self.take(2).map(|bytes| u16::from_be_bytes([bytes[0], bytes[1]]))
    }

    pub(super) fn packet_id(&mut self) -> Result<u16, Fault> {
        Some(self.number()?).filter(|&id| id != 0).ok_or(Fault::malformed("a packet id is zero"))
    }

    pub(super) fn field(&mut self) -> Result<&'a [u8], Fault> {
        let length = self.number()?;
        self.take(length.into())
    }

    pub(super) fn text(&mut self) -> Result<&'a str, Fault> {
        let text = str::from_utf8(self.field()?).ok().filter(|text| !text.contains('\0'));
        text.ok_or(Fault::malformed("a string is not UTF-8, or holds a NUL"))
    }

    /// A topic to publish on. Brokers drop a client for control characters, so nothing is recorded for one.
    pub(super) fn topic(&mut self) -> Result<&'a str, Fault> {
        let bytes = self.field()?;
        let bad = bytes.iter().fold(false, |bad, byte| bad | matches!(byte, ..0x20 | 0x7f | b'+' | b'#'));
        let topic = str::from_utf8(bytes).ok().filter(|_| !bad);
        topic.ok_or(Fault::malformed("a topic is not UTF-8, or holds a wildcard or a control character"))
    }

    /// None may come twice: the guard would check one, and a device might use the other.
    pub(super) fn properties(&mut self, version: Version) -> Result<Properties<'a>, Fault> {
        if version == Version::V3 {
            return Ok(Properties::default());
        }
        let length = self.varint()?;
        let bytes = self.take(length)?;
        let (mut rest, mut seen) = (Cursor(bytes), 0_u64);
        while !rest.0.is_empty() {
            let (id, _) = rest.property()?;
            if seen >> id & 1 == 1 && ![property::USER, property::SUBSCRIPTION_ID].contains(&id) {
                return Err(Fault::malformed("a property comes twice"));
            }
            seen |= 1 << id;
        }
        Ok(Properties(bytes))
    }

    fn property(&mut self) -> Result<(u8, &'a [u8]), Fault> {
        let id = self.byte()?;
        let start = self.0;
        match id {
            0x01 | 0x17 | 0x19 | 0x24 | 0x25 | 0x28..=0x2A => _ = self.take(1)?,
            0x13 | 0x21..=0x23 => _ = self.take(2)?,
            0x02 | 0x11 | 0x18 | 0x27 => _ = self.take(4)?,
            0x09 | 0x16 => _ = self.field()?,
            0x03 | 0x12 | 0x15 | 0x1A | 0x1C | 0x1F => _ = self.text()?,
            property::RESPONSE_TOPIC => _ = self.topic()?,
            property::SUBSCRIPTION_ID => _ = self.varint()?,
            property::USER => _ = (self.text()?, self.text()?),
            _ => return Err(Fault::malformed("a property is unknown")),
        }
        Ok((id, &start[..start.len() - self.0.len()]))
    }

    fn varint(&mut self) -> Result<usize, Fault> {
        let (value, width) = varint(self.0)?.ok_or(SHORT)?;
        self.take(width).map(|_| value)
    }

    fn take(&mut self, count: usize) -> Result<&'a [u8], Fault> {
        self.0.split_off(..count).ok_or(SHORT)
    }
}

/// A well-formed list of properties. It is empty in MQTT 3.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Properties<'a>(&'a [u8]);

impl<'a> Properties<'a> {
    /// The value of a property of one, two or four bytes.
    pub(crate) fn number(self, id: u8) -> Option<usize> {
        Some(self.value(id)?.iter().fold(0, |number, &byte| number << 8 | usize::from(byte)))
    }

    pub(crate) fn text(self, id: u8) -> Option<&'a str> {
        Cursor(self.value(id)?).text().ok()
    }

    /// A copy without some, to which others can be added.
    pub(crate) fn without(self, ids: &[u8]) -> Body {
        let kept = self.all().filter(|(id, _)| !ids.contains(id));
        kept.fold(Body::default(), |body, (id, value)| body.byte(id).bytes(value))
    }

    fn value(self, wanted: u8) -> Option<&'a [u8]> {
        self.all().find(|(id, _)| *id == wanted).map(|(_, value)| value)
    }

    fn all(self) -> impl Iterator<Item = (u8, &'a [u8])> {
        let mut rest = Cursor(self.0);
        std::iter::from_fn(move || rest.property().ok())
    }
}

/// A packet's body, or a list of properties, as it is written.
#[derive(Default)]
pub(crate) struct Body(Vec<u8>);

impl Body {
    /// The property that tells a person why.
    pub(crate) fn reason(text: &str) -> Self {
        let text: String = text.chars().take(300).map(|c| if c.is_control() { ' ' } else { c }).collect();
        if text.is_empty() { Self::default() } else { Self::default().byte(property::REASON).field(text.as_bytes()) }
    }

    pub(crate) fn byte(self, byte: u8) -> Self {
        self.bytes(&[byte])
    }

    pub(crate) fn number(self, number: u16) -> Self {
        self.bytes(&number.to_be_bytes())
    }

    pub(crate) fn bytes(mut self, bytes: &[u8]) -> Self {
        self.0.extend_from_slice(bytes);
        self
    }

    /// Bytes after their length. Callers keep within the 65,535 that fit; more is cut, so that it cannot become a packet.
    pub(crate) fn field(self, bytes: &[u8]) -> Self {
        let length = u16::try_from(bytes.len()).unwrap_or(u16::MAX);
        self.number(length).bytes(&bytes[..length.into()])
    }

    pub(crate) fn properties(self, version: Version, properties: Properties<'_>) -> Self {
        match version {
            Version::V3 => self,
            Version::V5 => self.varint(properties.0.len()).bytes(properties.0),
        }
    }

    pub(crate) fn as_properties(&self) -> Properties<'_> {
        Properties(&self.0)
    }

    /// The whole packet.
    pub(crate) fn packet(self, head: u8) -> Vec<u8> {
        Self(Vec::with_capacity(self.0.len() + 5)).byte(head).varint(self.0.len()).bytes(&self.0).0
    }

    fn varint(mut self, mut value: usize) -> Self {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.byte(value as u8)
    }
}
