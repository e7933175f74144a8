//! SUBSCRIBE, UNSUBSCRIBE and SUBACK.

use std::borrow::Cow;

use super::fields::Cursor;
use super::{Body, Fault, Packet, Properties, Version, code, kind};

const FILTERS: usize = 4096;
const FILTER_BYTES: usize = 4096;

/// SUBSCRIBE or UNSUBSCRIBE.
pub(crate) struct Subscribe<'a> {
    pub(crate) kind: u8,
    pub(crate) id: u16,
    pub(crate) properties: Properties<'a>,
    /// Each with its options, which UNSUBSCRIBE does not have.
    pub(crate) filters: Vec<(Cow<'a, str>, u8)>,
}

impl<'a> Subscribe<'a> {
    /// At QoS 0.
    pub(crate) fn new(kind: u8, id: u16, filters: impl IntoIterator<Item = &'a str>) -> Self {
        let filters = filters.into_iter().map(|filter| (filter.into(), 0)).collect();
        Self { kind, id, properties: Properties::default(), filters }
    }

    pub(crate) fn parse(packet: Packet<'a>, version: Version) -> Result<Self, Fault> {
        let (kind, mut rest, mut filters) = (packet.kind(), Cursor(packet.body), Vec::new());
        let (id, properties) = (rest.packet_id()?, rest.properties(version)?);
        while filters.is_empty() || !rest.0.is_empty() {
            let filter = rest.text()?;
            if filter.len() > FILTER_BYTES || filters.len() == FILTERS {
                return Err(Fault::new(code::TOO_LARGE, "a packet may hold 4,096 filters of 4,096 bytes"));
            }
            filters.push((filter.into(), if kind == kind::SUBSCRIBE { rest.byte()? } else { 0 }));
        }
        Ok(Self { kind, id, properties, filters })
    }

    pub(crate) fn encode(&self, version: Version) -> Vec<u8> {
        let mut body = Body::default().number(self.id).properties(version, self.properties);
        for (filter, options) in &self.filters {
            body = body.field(filter.as_bytes());
            if self.kind == kind::SUBSCRIBE {
                body = body.byte(*options);
            }
        }
        body.packet(self.kind << 4 | 2)
    }
}

/// The answer to SUBSCRIBE.
pub(crate) struct Suback<'a> {
    pub(crate) id: u16,
    pub(crate) properties: Properties<'a>,
    /// One for each filter.
    pub(crate) codes: &'a [u8],
}

impl<'a> Suback<'a> {
    pub(crate) fn parse(packet: Packet<'a>, version: Version) -> Result<Self, Fault> {
        let mut rest = Cursor(packet.body);
        Ok(Self { id: rest.packet_id()?, properties: rest.properties(version)?, codes: rest.0 })
    }

    pub(crate) fn encode(&self, version: Version) -> Vec<u8> {
        // MQTT 3 has one code for every failure.
        let highest = if version == Version::V3 { code::FAILED } else { u8::MAX };
        let body = Body::default().number(self.id).properties(version, self.properties);
        self.codes.iter().fold(body, |body, &code| body.byte(code.min(highest))).packet(kind::SUBACK << 4)
    }
}
