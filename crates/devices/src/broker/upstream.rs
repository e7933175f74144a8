//! Opens connections to the broker.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;
use std::{env, io};

use hearthgate_dialects::DOCUMENT_BYTES;
use tokio::net::{TcpStream, lookup_host};
use tokio::time::{Instant, timeout, timeout_at};

use super::{ANSWER_TIME, BrokerError};
use crate::wire::{Connack, Connect, GOODBYE, PING, Pipe, Publish, Suback, Subscribe, Version, code, kind};

/// The largest packet that the gateway takes for itself: an inventory, with its topic.
pub(super) const PACKET_BYTES: usize = DOCUMENT_BYTES + 128 * 1024;
const CONNACK_BYTES: usize = 64 * 1024;
/// For all the retained messages of one collection.
const RETAINED_BYTES: usize = 4 * DOCUMENT_BYTES;
/// MQTT does not mark the last retained message, so a pause this long stands for it.
const PAUSE: Duration = Duration::from_millis(250);

/// The broker's address, and the gateway's login there.
pub(crate) struct Upstream {
    address: String,
    user: Option<String>,
    password: Option<String>,
}

impl Upstream {
    pub(super) fn new(address: &str) -> Self {
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        let user = variable("HEARTHGATE_MQTT_USERNAME");
        let password = variable("HEARTHGATE_MQTT_PASSWORD").filter(|_| user.is_some());
        Self { address: address.into(), user, password }
    }

    /// An id for a connection that takes over no other, within the 23 letters and digits that every broker takes.
    pub(crate) fn unique_id() -> String {
        format!("hearthgate{:012x}", rand::random::<u64>() >> 16)
    }

    /// Whether a listener at `local` would get the connections that are meant for the broker.
    pub(crate) async fn is_at(&self, local: SocketAddr) -> bool {
        let reaches = |ip: IpAddr| ip == local.ip() || (local.ip().is_unspecified() && ip.is_loopback());
        let mut found = lookup_host(&self.address).await.into_iter().flatten();
        found.any(|address| address.port() == local.port() && reaches(address.ip()))
    }

    /// The same CONNECT, under the gateway's login.
    pub(crate) fn signed<'a>(&'a self, connect: Connect<'a>) -> Connect<'a> {
        Connect { user: self.user.as_deref(), password: self.password.as_deref().map(str::as_bytes), ..connect }
    }

    /// Sends CONNECT on a new connection, and gives the broker's answer.
    pub(crate) async fn dial(&self, connect: &Connect<'_>) -> io::Result<(Pipe, Vec<u8>)> {
        let exchange = async {
            let stream = TcpStream::connect(&self.address).await?;
            stream.set_nodelay(true)?;
            let mut pipe = Pipe::new(Box::new(stream));
            pipe.send(&connect.encode());
            let answer = pipe.next(CONNACK_BYTES).await?;
            Ok((pipe, answer))
        };
        timeout(ANSWER_TIME, exchange).await?
    }

    /// The code that the broker answers a login with. No session is touched.
    pub(crate) async fn try_login(&self, connect: &Connect<'_>) -> io::Result<u8> {
        let (mut pipe, answer) = self.dial(connect).await?;
        let code = Connack::parse(&answer)?.code;
        if code == code::SUCCESS {
            pipe.send(&GOODBYE);
            timeout(ANSWER_TIME, pipe.finish()).await?;
        }
        Ok(code)
    }

    /// Connects as the gateway: with MQTT 5 if the broker has it, as only that tells of a refused message.
    pub(crate) async fn connect(&self) -> Result<(Pipe, Version), BrokerError> {
        let id = Self::unique_id();
        let attempt = async |version| {
            let (pipe, answer) = self.dial(&self.signed(Connect::new(version, &id))).await?;
            Ok::<_, io::Error>((Connack::parse(&answer)?.code, pipe, version))
        };
        let outcome = match attempt(Version::V5).await {
            Ok((code::UNSUPPORTED_VERSION, ..)) => attempt(Version::V3).await,
            // An older broker may just hang up on what it cannot read.
            Err(error) if matches!(error.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset) => {
                attempt(Version::V3).await
            }
            outcome => outcome,
        };
        match outcome.map_err(|error| self.unreachable(error))? {
            (code::SUCCESS, pipe, version) => Ok((pipe, version)),
            (code::BAD_LOGIN | code::NOT_AUTHORISED, ..) => Err(BrokerError::Login),
            (code, ..) => Err(self.unreachable(format_args!("it answered with code {code:#04x}"))),
        }
    }

    /// A connection of its own gets every retained message, whatever the link has subscribed to.
    pub(super) async fn retained(&self, filters: &[&str]) -> Result<BTreeMap<String, Vec<u8>>, BrokerError> {
        let (mut found, mut bytes, mut refusal) = (BTreeMap::new(), 0, None);
        if filters.is_empty() {
            return Ok(found);
        }
        let (mut pipe, version) = self.connect().await?;
        pipe.send(&Subscribe::new(kind::SUBSCRIBE, 1, filters.iter().copied()).encode(version));
        pipe.send(&PING);
        let (mut answered, mut deadline) = (false, Instant::now() + ANSWER_TIME);
        while let Ok(filled) = timeout_at(deadline, pipe.fill()).await {
            let read = pipe.each(PACKET_BYTES, |packet| {
                match packet.kind() {
                    kind::PINGRESP => answered = true,
                    kind::SUBACK => refusal = Suback::parse(packet, version)?.codes.iter().copied().max(),
                    kind::PUBLISH => {
                        let message = Publish::parse(packet, version)?;
                        if !message.retain {
                            return Ok(());
                        }
                        bytes += packet.raw.len();
                        if bytes > RETAINED_BYTES {
                            return Err(io::Error::other("they are too large together"));
                        }
                        found.insert(message.topic.into(), message.payload.into());
                    }
                    _ => return Ok(()),
                }
                deadline = Instant::now() + if answered { PAUSE } else { ANSWER_TIME };
                Ok(())
            });
            filled.map_err(|error| self.unreachable(error))?;
            read.map_err(|error| BrokerError::Retained(error.to_string()))?;
        }
        pipe.send(&GOODBYE);
        let _ = timeout(PAUSE, pipe.finish()).await;
        match refusal {
            Some(code @ code::FAILED..) => Err(BrokerError::Refused(code)),
            _ if !answered => Err(self.unreachable("it did not answer a subscription")),
            _ => Ok(found),
        }
    }

    pub(super) fn unreachable(&self, cause: impl Display) -> BrokerError {
        BrokerError::Unreachable { address: self.address.clone(), cause: cause.to_string() }
    }
}
