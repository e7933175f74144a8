//! From CONNECT to CONNACK: who a client is, and whether it may leave its will.

use std::fmt::Display;
use std::io;
use std::time::Duration;

use hearthgate_gateway::{Credential, Refusal, Ruling};
use hearthgate_types::EntityId;
use hearthgate_types::limits::NAME_BYTES;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::client::{Client, Need, Will};
use super::publishes::ALIASES;
use super::relay::Relay;
use super::transport::{self, CONNECT_BYTES, Origin};
use super::{GRACE, Post};
use crate::broker::{Upstream, View};
use crate::wire::{Body, Connack, Connect, Fault, Packet, Pipe, Publish, Version, code, property};

/// For TLS, WebSocket and CONNECT together.
const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
/// A user name this long, with the prefix of tokens, is a token in the wrong field.
const TOKEN_BYTES: usize = 40;

/// Why a client is not let in, as its CONNACK will say.
struct Denial {
    code: u8,
    reason: String,
}

impl Denial {
    fn new(code: u8, reason: impl Display) -> Self {
        Self { code, reason: reason.to_string() }
    }

    fn by_broker(code: u8, client: &Client) -> Self {
        match code {
            code::BAD_LOGIN | code::NOT_AUTHORISED if client.has_token() => {
                Self::new(code::UNAVAILABLE, "the broker refuses the gateway's own login")
            }
            code::BAD_LOGIN | code::NOT_AUTHORISED => Self::new(code, "the broker refused the login"),
            _ => Self::new(code, "the broker refused the connection"),
        }
    }
}

impl From<Fault> for Denial {
    fn from(fault: Fault) -> Self {
        Self::new(fault.code, fault)
    }
}

impl From<io::Error> for Denial {
    fn from(_: io::Error) -> Self {
        Self::new(code::UNAVAILABLE, "the broker is not available")
    }
}

impl From<Refusal> for Denial {
    fn from(refusal: Refusal) -> Self {
        let code = match refusal {
            Refusal::Unknown(_) => code::BAD_LOGIN,
            Refusal::Unavailable | Refusal::Busy(_) => code::UNAVAILABLE,
            _ => code::NOT_AUTHORISED,
        };
        Self::new(code, refusal)
    }
}

/// Fails with the cause, unless the client just went away.
pub(super) async fn admit(post: &Post, stream: TcpStream) -> Result<Relay<'_>, Option<String>> {
    let (mut near, origin, bytes) = match timeout(HANDSHAKE_TIME, transport::greet(post, stream)).await {
        Ok(Ok(greeting)) => greeting,
        Ok(Err(error)) => return Err((error.kind() != io::ErrorKind::UnexpectedEof).then(|| error.to_string())),
        Err(_) => return Err(Some("no CONNECT came in time".into())),
    };
    let Ok(Some(packet)) = Packet::first(&bytes, CONNECT_BYTES) else { return Err(None) };
    let (version, Denial { code, reason }) = match Connect::parse(packet) {
        Ok(connect) => match join(post, &origin, connect).await {
            Ok((client, far, connack)) => {
                near.send(&connack);
                return Ok(Relay::new(post, client, near, far));
            }
            Err(denial) => (connect.version(), denial),
        },
        Err(fault) if fault.code == code::UNSUPPORTED_VERSION => (Version::V3, fault.into()),
        Err(fault) => return Err(Some(fault.to_string())),
    };
    let properties = Body::reason(&reason);
    near.send(&Connack { session_present: false, code, properties: properties.as_properties() }.encode(version));
    let _ = timeout(GRACE, near.close()).await;
    Err(Some(reason))
}

/// Connects to the broker for the client, and gives the CONNACK to send it.
async fn join(post: &Post, origin: &Origin, connect: Connect<'_>) -> Result<(Client, Pipe, Vec<u8>), Denial> {
    let (upstream, version) = (&post.broker.upstream, connect.version());
    let credential = identify(post, origin, &connect).await?;
    let view = post.broker.view().await?;
    let subject = post.broker.gateway.subject(&view.snapshot, &credential)?;

    // An id that the broker made up would not be in the client's own space when it comes back with it.
    let assigned = connect.client_id.is_empty().then(Upstream::unique_id);
    if assigned.is_some() && version == Version::V3 && !connect.clean {
        return Err(Denial::new(code::BAD_CLIENT_ID, "a lasting session needs a client id"));
    }
    let space = match credential {
        Credential::Token(_) | Credential::Certificate(_) => {
            format!("@{}:{}:", escape(&subject.kind), escape(&subject.id))
        }
        _ if post.settings.keep_client_ids && !connect.client_id.starts_with('@') => String::new(),
        _ => format!("{}:", escape(connect.user.unwrap_or_default())),
    };
    let mut client = Client {
        login: (credential != Credential::Anonymous && subject.kind == EntityId::USER).then_some(subject.id),
        disbelieved: credential == Credential::Anonymous && connect.user.is_some_and(|user| !user.is_empty()),
        party: post.parties.join(credential),
        session: format!("{space}{}", assigned.as_deref().unwrap_or(connect.client_id)).into(),
        space: space.into(),
        version,
        wants_reasons: connect.properties.number(property::WANTS_REASONS) != Some(0),
        max_packet_bytes: connect.properties.number(property::MAXIMUM_PACKET_SIZE).unwrap_or(usize::MAX),
        will: None,
    };
    let onward = if client.has_token() { upstream.signed(connect) } else { connect };
    if let Some(will) = &connect.will {
        weigh_will(post, &view, &client, &onward, will).await?;
        client.will = (!post.settings.observe).then(|| Will::of(will));
    }

    // The broker gets no aliases to use, so that each delivery shows its topic.
    let properties = connect.properties.without(&[property::ALIAS_MAXIMUM]);
    let onward = Connect { client_id: &client.session, properties: properties.as_properties(), ..onward };
    let (far, answer) = upstream.dial(&onward).await?;
    let answer = Connack::parse(&answer)?;
    if answer.code != code::SUCCESS {
        return Err(Denial::by_broker(answer.code, &client));
    }
    if !answer.session_present {
        post.unreleased.forget(&client.session);
    }
    let connack = welcome(post, answer, assigned.as_deref(), version);
    Ok((client, far, connack))
}

/// A login is only claimed until the broker has accepted it.
async fn identify(post: &Post, origin: &Origin, connect: &Connect<'_>) -> Result<Credential, Denial> {
    let user = connect.user.unwrap_or_default();
    if connect.properties.text(property::AUTHENTICATION_METHOD).is_some() {
        // The broker could then accept the client as someone other than its user name.
        return Err(Denial::new(code::BAD_AUTHENTICATION_METHOD, "use a password, a token or a certificate"));
    }
    if connect.client_id.len() > NAME_BYTES {
        return Err(Denial::new(code::BAD_CLIENT_ID, format_args!("a client id may have {NAME_BYTES} bytes")));
    }
    if user.len() > NAME_BYTES {
        return Err(Denial::new(code::BAD_LOGIN, format_args!("a user name may have {NAME_BYTES} bytes")));
    }
    if user.starts_with(Credential::TOKEN_PREFIX) && user.len() >= TOKEN_BYTES {
        return Err(Denial::new(code::BAD_LOGIN, "give the token as the password, with any user name"));
    }
    if let Some(certificate) = &origin.certificate {
        return Ok(certificate.clone());
    }
    if let Some(token) = connect.password.filter(|it| it.starts_with(Credential::TOKEN_PREFIX.as_bytes())) {
        if !origin.private && !post.settings.plain_tokens {
            return Err(Denial::new(code::NOT_AUTHORISED, "a token needs TLS"));
        }
        return Ok(Credential::token(token));
    }
    if user.is_empty() {
        return Ok(Credential::Anonymous);
    }
    match post.broker.checks_logins().await.map_err(io::Error::other)? {
        Some(true) => Ok(Credential::Login(user.into())),
        _ => Ok(Credential::Anonymous),
    }
}

/// The broker publishes a will without asking again, so it is judged before the broker hears of it.
async fn weigh_will(
    post: &Post,
    view: &View,
    client: &Client,
    connect: &Connect<'_>,
    will: &Publish<'_>,
) -> Result<(), Denial> {
    let need = client.need_for_will(post, view, &Will::of(will));
    if matches!(need, Need::Nothing(_)) {
        return Ok(());
    }
    // Nothing is recorded in a name before the broker has checked it.
    let id = Upstream::unique_id();
    let login = Connect { user: connect.user, password: connect.password, ..Connect::new(connect.version(), &id) };
    match post.broker.upstream.try_login(&login).await? {
        code::SUCCESS => {}
        code => return Err(Denial::by_broker(code, client)),
    }
    match client.rule(post, &need, will.topic, will.payload).await? {
        Some(ruling @ (Ruling::Refused(_) | Ruling::Held { .. })) if !need.is_observed(post) => {
            let reason = client.party.tell(will.topic, &ruling);
            Err(Denial::new(code::NOT_AUTHORISED, format_args!("its will is refused: {reason}")))
        }
        _ => Ok(()),
    }
}

/// The broker's CONNACK, with the guard's own limits in it.
fn welcome(post: &Post, answer: Connack<'_>, assigned: Option<&str>, version: Version) -> Vec<u8> {
    use property::{ALIAS_MAXIMUM, ASSIGNED_CLIENT_ID, MAXIMUM_PACKET_SIZE, SERVER_REFERENCE};
    let limit = answer.properties.number(MAXIMUM_PACKET_SIZE).unwrap_or(usize::MAX).min(post.settings.max_packet_bytes);
    let mut properties = answer
        .properties
        .without(&[ALIAS_MAXIMUM, ASSIGNED_CLIENT_ID, MAXIMUM_PACKET_SIZE, SERVER_REFERENCE])
        .byte(ALIAS_MAXIMUM)
        .number(ALIASES)
        .byte(MAXIMUM_PACKET_SIZE)
        .bytes(&(limit as u32).to_be_bytes());
    if let Some(id) = assigned {
        properties = properties.byte(ASSIGNED_CLIENT_ID).field(id.as_bytes());
    }
    Connack { properties: properties.as_properties(), ..answer }.encode(version)
}

/// A name that cannot run into what follows it, and that fits in one level of a filter.
fn escape(name: &str) -> String {
    let piece = |c: char| if "%:@/+#".contains(c) { format!("%{:02X}", c as u8) } else { c.into() };
    name.chars().map(piece).collect()
}
