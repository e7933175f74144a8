//! CONNECT and its answer.

use super::fields::Cursor;
use super::{Body, Fault, Packet, Properties, Publish, Version, code, kind};

/// A client's first packet. It has no `Debug`, as it holds a password.
#[derive(Clone, Copy)]
pub(crate) struct Connect<'a> {
    /// 3, 4 or 5. A broker that connects as a bridge also sets the top bit.
    pub(crate) level: u8,
    pub(crate) clean: bool,
    pub(crate) keep_alive_seconds: u16,
    pub(crate) properties: Properties<'a>,
    pub(crate) client_id: &'a str,
    pub(crate) will: Option<Publish<'a>>,
    pub(crate) user: Option<&'a str>,
    pub(crate) password: Option<&'a [u8]>,
}

impl<'a> Connect<'a> {
    /// With no login, and a session that ends with the connection.
    pub(crate) fn new(version: Version, client_id: &'a str) -> Self {
        Self {
            level: if version == Version::V5 { 5 } else { 4 },
            clean: true,
            keep_alive_seconds: 60,
            properties: Properties::default(),
            client_id,
            will: None,
            user: None,
            password: None,
        }
    }

    pub(crate) fn parse(packet: Packet<'a>) -> Result<Self, Fault> {
        if packet.kind() != kind::CONNECT {
            return Err(Fault::new(code::PROTOCOL_ERROR, "the first packet is not CONNECT"));
        }
        let mut rest = Cursor(packet.body);
        let (name, level) = (rest.field()?, rest.byte()?);
        if !(3..=5).contains(&(level & 0x7f)) || name != protocol_name(level) {
            return Err(Fault::new(code::UNSUPPORTED_VERSION, "the protocol is not MQTT 3.1, 3.1.1 or 5"));
        }
        let (version, flags) = (version(level), rest.byte()?);
        let (has_will, qos, retain) = (flags & 4 != 0, flags >> 3 & 3, flags & 0x20 != 0);
        if flags & 1 != 0 || qos == 3 {
            return Err(Fault::malformed("the flags of CONNECT are invalid"));
        }
        let (keep_alive_seconds, properties, client_id) = (rest.number()?, rest.properties(version)?, rest.text()?);
        let mut will = None;
        if has_will {
            let (properties, topic, payload) = (rest.properties(version)?, rest.topic()?, rest.field()?);
            will = Some(Publish { qos, retain, properties, ..Publish::new(topic, payload) });
        }
        let user = (flags & 0x80 != 0).then(|| rest.text()).transpose()?;
        let password = (flags & 0x40 != 0).then(|| rest.field()).transpose()?;
        if !rest.0.is_empty() {
            return Err(Fault::malformed("CONNECT goes on after its last field"));
        }
        Ok(Self { level, clean: flags & 2 != 0, keep_alive_seconds, properties, client_id, will, user, password })
    }

    pub(crate) fn version(&self) -> Version {
        version(self.level)
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let will = self.will.map_or(0, |will| 4 | will.qos << 3 | u8::from(will.retain) << 5);
        let login = u8::from(self.user.is_some()) << 7 | u8::from(self.password.is_some()) << 6;
        let mut body = Body::default()
            .field(protocol_name(self.level))
            .byte(self.level)
            .byte(login | will | u8::from(self.clean) << 1)
            .number(self.keep_alive_seconds)
            .properties(self.version(), self.properties)
            .field(self.client_id.as_bytes());
        if let Some(will) = self.will {
            body = body.properties(self.version(), will.properties).field(will.topic.as_bytes()).field(will.payload);
        }
        self.user.map(str::as_bytes).into_iter().chain(self.password).fold(body, Body::field).packet(kind::CONNECT << 4)
    }
}

fn version(level: u8) -> Version {
    if level & 0x7f == 5 { Version::V5 } else { Version::V3 }
}

fn protocol_name(level: u8) -> &'static [u8] {
    if level & 0x7f == 3 { b"MQIsdp" } else { b"MQTT" }
}

/// The codes of MQTT 5 that MQTT 3's return codes 0 to 5 stand for.
const RETURN_CODES: [u8; 6] = [
    code::SUCCESS,
    code::UNSUPPORTED_VERSION,
    code::BAD_CLIENT_ID,
    code::UNAVAILABLE,
    code::BAD_LOGIN,
    code::NOT_AUTHORISED,
];

/// The answer to CONNECT.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Connack<'a> {
    pub(crate) session_present: bool,
    /// As MQTT 5 numbers it, whatever the version.
    pub(crate) code: u8,
    pub(crate) properties: Properties<'a>,
}

impl<'a> Connack<'a> {
    /// Its length tells the version: a broker without MQTT 5 answers that in the older form.
    pub(crate) fn parse(bytes: &'a [u8]) -> Result<Self, Fault> {
        let packet = Packet::first(bytes, bytes.len())?.filter(|packet| packet.kind() == kind::CONNACK);
        let mut rest = Cursor(packet.ok_or(Fault::new(code::PROTOCOL_ERROR, "its answer is not CONNACK"))?.body);
        let (flags, code) = (rest.byte()?, rest.byte()?);
        let (code, properties) = match rest.0 {
            [] => (RETURN_CODES.get(usize::from(code)).copied().unwrap_or(code), Properties::default()),
            _ => (code, rest.properties(Version::V5)?),
        };
        Ok(Self { session_present: flags & 1 != 0, code, properties })
    }

    pub(crate) fn encode(&self, version: Version) -> Vec<u8> {
        let code = match version {
            Version::V5 => self.code,
            Version::V3 => RETURN_CODES.iter().position(|&code| code == self.code).unwrap_or(3) as u8,
        };
        let body = Body::default().byte(self.session_present.into()).byte(code);
        body.properties(version, self.properties).packet(kind::CONNACK << 4)
    }
}
