//! Sends a forbidden command through the guard, and watches the broker for it.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use hearthgate_contracts::Change;
use hearthgate_contracts::certificates::Scope;
use hearthgate_gateway::{Home, HomeError};
use hearthgate_log::{Body, Decision, Entry};
use hearthgate_types::{EntityId, RecordIndex};
use jiff::SignedDuration;
use tokio::net::TcpSocket;
use tokio::time::timeout;

use super::{Check, Finding};
use crate::Broker;
use crate::broker::Upstream;
use crate::wire::{Connack, Connect, GOODBYE, Packet, Pipe, Publish, Subscribe, Version, code, kind};

const GUARD: Check = Check("guard");
const PATIENCE: Duration = Duration::from_secs(10);
const PACKET_BYTES: usize = 64 * 1024;
/// If the doctor is killed before it revokes its token, the token lapses by itself.
const TOKEN_LIFE: SignedDuration = SignedDuration::from_mins(2);
const COMMAND: &[u8] = b"ON";
const MARKER: &[u8] = b"?";

pub(super) struct Proof {
    pub(super) finding: Finding,
    /// Whether the running guard only observes, as its record shows. An option of `serve` can turn that on.
    pub(super) observed: Option<bool>,
}

pub(super) async fn attempt(
    home: &mut Home,
    by: &str,
    broker: &Broker,
    guard: Option<SocketAddr>,
) -> Result<Proof, HomeError> {
    let Some(guard) = guard.map(reachable) else {
        let advice = "set listen under [mqtt], or give the --mqtt-listen that `serve` has";
        let finding = GUARD.failure("no address is set for the guard, so it was not tried", advice);
        return Ok(Proof { finding, observed: None });
    };
    // The name is new each time, so no rule can name this subject, and no device can have this topic.
    let name = format!("doctor-{:012x}", rand::random::<u64>() >> 16);
    let (subject, topic) = (EntityId::user(&name), format!("cmnd/hearthgate-{name}/POWER"));
    let expires = home.clock().now() + TOKEN_LIFE;
    let (secret, made) = home.create_token(by, &name, [Scope::Act].into(), Some(subject.clone()), expires)?;
    let arrived = timeout(PATIENCE, arrives(&broker.shared.upstream, guard, &name, &secret, &topic)).await;
    let revoked = home.commit(by, Change::RevokeToken(name.into()))?;
    let record = decision(home, &subject, made.record, revoked.record)?;
    let finding = match (arrived.unwrap_or(Err(Stuck::Silence)), &record) {
        (Ok(false), Some((index, decision))) if !decision.decision => GUARD
            .ok(format_args!("a forbidden command sent to {guard} did not reach the broker, and is record {index}")),
        (Ok(_), Some((index, decision))) if decision.decision => GUARD.failure(
            format_args!("the rules allow a stranger's command, by {}", decision.rules.join(", ")),
            format_args!("see `hearthgate explain {index}`, and narrow that rule"),
        ),
        (Ok(_), Some((index, _))) => GUARD.failure(
            format_args!("a forbidden command sent to {guard} reached the broker; it is record {index}"),
            "turn observe mode off",
        ),
        (Ok(arrived), None) => GUARD.failure(
            format_args!(
                "a forbidden command sent to {guard} {} and left no record",
                if arrived { "reached the broker" } else { "vanished" }
            ),
            "check that this is the guard's port and not the broker's, and that `serve` runs on this home",
        ),
        (Err(Stuck::Guard(cause)), _) => GUARD.failure(
            format_args!("the guard at {guard} cannot be used: {cause}"),
            "check that `serve` runs on this home, with its guard at this address",
        ),
        (Err(Stuck::Silence), _) => GUARD.failure(
            "the guard did not answer, or the broker hides the test's topic from the gateway, so nothing is proved",
            "let the gateway's login read and write every topic at the broker",
        ),
    };
    Ok(Proof { finding, observed: record.map(|(_, decision)| decision.observed) })
}

enum Stuck {
    Guard(io::Error),
    Silence,
}

/// Silence alone proves nothing. So a marker follows on the same topic, straight to the broker, and must be seen.
async fn arrives(broker: &Upstream, guard: SocketAddr, name: &str, secret: &str, topic: &str) -> Result<bool, Stuck> {
    let (mut watcher, version) = broker.connect().await.map_err(|_| Stuck::Silence)?;
    watcher.send(&Subscribe::new(kind::SUBSCRIBE, 1, [topic]).encode(version));
    next(&mut watcher, kind::SUBACK).await.map_err(|_| Stuck::Silence)?;
    command(guard, name, secret, topic).await.map_err(Stuck::Guard)?;
    watcher.send(&Publish::new(topic, MARKER).encode(version));
    let first = next(&mut watcher, kind::PUBLISH).await.map_err(|_| Stuck::Silence)?;
    watcher.send(&GOODBYE);
    watcher.finish().await;
    Ok(!first.ends_with(MARKER))
}

/// It returns once the guard, or the broker behind it, has acknowledged the command.
async fn command(guard: SocketAddr, name: &str, secret: &str, topic: &str) -> io::Result<()> {
    let connect = Connect { user: Some(name), password: Some(secret.as_bytes()), ..Connect::new(Version::V3, name) };
    // From loopback, the token cannot leave this machine, and so the guard takes it without TLS.
    let socket = if guard.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.bind((loopback(guard), 0).into())?;
    let mut pipe = Pipe::new(Box::new(socket.connect(guard).await?));
    pipe.send(&connect.encode());
    if Connack::parse(&pipe.next(PACKET_BYTES).await?)?.code != code::SUCCESS {
        return Err(io::Error::other("it refuses this home's token"));
    }
    pipe.send(&Publish { qos: 1, id: 1, ..Publish::new(topic, COMMAND) }.encode(Version::V3));
    next(&mut pipe, kind::PUBACK).await?;
    pipe.send(&GOODBYE);
    pipe.finish().await;
    Ok(())
}

async fn next(pipe: &mut Pipe, wanted: u8) -> io::Result<Vec<u8>> {
    loop {
        let bytes = pipe.next(PACKET_BYTES).await?;
        if Packet::first(&bytes, PACKET_BYTES)?.is_some_and(|packet| packet.kind() == wanted) {
            return Ok(bytes);
        }
    }
}

/// The first decision about `subject` between two records.
fn decision(
    home: &Home,
    subject: &EntityId,
    after: RecordIndex,
    before: RecordIndex,
) -> Result<Option<(RecordIndex, Decision<'static>)>, HomeError> {
    for index in (after.0 + 1..before.0).map(RecordIndex) {
        if let Ok(bytes) = home.reader().entry(index)?
            && let Body::Decision(decision) = Entry::parse(&bytes)?.body
            && decision.request.subject.entity == *subject
        {
            return Ok(Some((index, decision)));
        }
    }
    Ok(None)
}

/// An address that stands for all of this machine's is tried on loopback.
fn reachable(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(loopback(address));
    }
    address
}

fn loopback(like: SocketAddr) -> IpAddr {
    if like.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() }
}
