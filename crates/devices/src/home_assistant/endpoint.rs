//! Where Home Assistant is, and how to sign in to it.

use std::path::Path;
use std::sync::Arc;

use futures_util::{SinkExt, StreamExt};
use hearthgate_gateway::settings::HomeAssistantSettings;
use hearthgate_gateway::{HomeError, Settings};
use hearthgate_types::{Problem, Source};
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::http::Uri;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{self, Message as Frame};
use tokio_util::either::Either;

use super::message::Message;

/// All states come in one message, at about a kilobyte for each entity.
const MESSAGE_BYTES: usize = 32 * 1024 * 1024;

/// It has no `Debug`, because it holds the token.
pub(super) struct Endpoint {
    url: String,
    host: String,
    port: u16,
    tls: Option<(TlsConnector, ServerName<'static>)>,
    token: String,
}

/// Why a connection ended, or never began.
#[derive(Debug, thiserror::Error)]
pub(super) enum Broken {
    #[error("it refused the access token")]
    Token,
    #[error("it closed the connection")]
    Closed,
    #[error("it does not answer")]
    Silent,
    #[error("it does not speak Home Assistant's WebSocket API ({0})")]
    Protocol(String),
    #[error("its states cannot be read: {0}")]
    States(String),
    #[error(transparent)]
    Network(#[from] std::io::Error),
    #[error(transparent)]
    WebSocket(#[from] tungstenite::Error),
}

/// A connection that carries JSON.
pub(super) struct Socket(WebSocketStream<Either<TcpStream, TlsStream<TcpStream>>>);

impl Endpoint {
    pub(super) fn new(settings: &HomeAssistantSettings, home: &Path) -> Result<Self, HomeError> {
        let fault = |cause: &str| Problem::new(format_args!("{}: [home_assistant]", Settings::FILE), cause);
        let (url, host, port, secure) = address(&settings.url)
            .ok_or_else(|| fault("url is not an address such as http://homeassistant.local:8123"))?;
        let tls = match (secure, &settings.authority) {
            (false, None) => None,
            (false, Some(_)) => return Err(fault("authority needs a url that starts with https://").into()),
            (true, authority) => {
                let name = ServerName::try_from(host.clone()).map_err(|_| fault("url has no valid host name"))?;
                let roots = roots(authority.as_ref().map(|path| home.join(path)).as_deref())?;
                let builder = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
                let builder =
                    builder.with_safe_default_protocol_versions().map_err(|error| fault(&error.to_string()))?;
                let config = builder.with_root_certificates(roots).with_no_client_auth();
                Some((Arc::new(config).into(), name))
            }
        };
        Ok(Self { url, host, port, tls, token: settings.token(home)? })
    }

    pub(super) fn url(&self) -> &str {
        &self.url
    }

    pub(super) async fn sign_in(&self) -> Result<Socket, Broken> {
        let tcp = TcpStream::connect((self.host.as_str(), self.port)).await?;
        tcp.set_nodelay(true)?;
        let stream = match &self.tls {
            Some((connector, name)) => Either::Right(connector.connect(name.clone(), tcp).await?),
            None => Either::Left(tcp),
        };
        let config =
            WebSocketConfig::default().max_message_size(Some(MESSAGE_BYTES)).max_frame_size(Some(MESSAGE_BYTES));
        let mut socket = Socket(tokio_tungstenite::client_async_with_config(&self.url, stream, Some(config)).await?.0);
        if socket.receive().await?.kind != "auth_required" {
            return Err(Broken::Protocol("it did not ask for a token".into()));
        }
        socket.send(&json!({ "type": "auth", "access_token": self.token })).await?;
        if socket.receive().await?.kind == "auth_ok" { Ok(socket) } else { Err(Broken::Token) }
    }
}

impl Socket {
    pub(super) async fn send(&mut self, message: &Value) -> Result<(), Broken> {
        Ok(self.0.send(Frame::text(message.to_string())).await?)
    }

    /// The next message. Nothing is lost if the future is dropped.
    pub(super) async fn receive(&mut self) -> Result<Message, Broken> {
        loop {
            match self.0.next().await.transpose()? {
                Some(Frame::Text(text)) => {
                    return serde_json::from_str(&text).map_err(|_| Broken::Protocol("a message is malformed".into()));
                }
                Some(Frame::Close(_)) | None => return Err(Broken::Closed),
                Some(_) => {}
            }
        }
    }
}

/// The WebSocket's URL, its host and port, and whether it needs TLS.
fn address(text: &str) -> Option<(String, String, u16, bool)> {
    let uri: Uri = text.trim().parse().ok()?;
    let (scheme, usual_port) = match uri.scheme_str()? {
        "http" | "ws" => ("ws", 80),
        "https" | "wss" => ("wss", 443),
        _ => return None,
    };
    // The URL is logged, so it must have no room for a password.
    let authority = uri.authority().filter(|authority| !authority.as_str().contains('@') && uri.query().is_none())?;
    let port = if authority.as_str() == authority.host() { usual_port } else { authority.port_u16()? };
    let base = uri.path().trim_end_matches('/').trim_end_matches("/websocket").trim_end_matches("/api");
    let host = authority.host().trim_matches(['[', ']']);
    Some((format!("{scheme}://{authority}{base}/api/websocket"), host.into(), port, scheme == "wss"))
}

fn roots(authority: Option<&Path>) -> Result<RootCertStore, Problem> {
    let Some(path) = authority else { return Ok(webpki_roots::TLS_SERVER_ROOTS.iter().cloned().collect()) };
    let (source, mut roots) = (Source::read(path)?, RootCertStore::empty());
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(source.text.as_bytes()).flatten());
    if roots.is_empty() { Err(Problem::new(source.name, "it holds no certificate in PEM")) } else { Ok(roots) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn address_is_taken_as_a_browser_or_the_api_gives_it() {
        for text in ["http://ha.local:8123", "http://ha.local:8123/", "ws://ha.local:8123/api/websocket"] {
            let expected = ("ws://ha.local:8123/api/websocket".into(), "ha.local".into(), 8123, false);
            assert_eq!(address(text), Some(expected), "{text}");
        }
        assert_eq!(address("https://[::1]/ha"), Some(("wss://[::1]/ha/api/websocket".into(), "::1".into(), 443, true)));
    }

    #[test]
    fn address_with_a_secret_or_a_bad_port_is_refused() {
        for text in ["ha.local:8123", "http://me:secret@ha.local", "http://ha.local?token=1", "http://ha.local:81234"] {
            assert_eq!(address(text), None, "{text}");
        }
    }
}
