//! Tells TCP, TLS and WebSocket apart by a client's first byte, so that one port serves them all.

use std::future::ready;
use std::io;

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use hearthgate_gateway::Credential;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::server::{Callback, ErrorResponse, Request, Response};
use tokio_tungstenite::tungstenite::http::HeaderValue;
use tokio_tungstenite::tungstenite::http::header::SEC_WEBSOCKET_PROTOCOL;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_util::io::{CopyToBytes, SinkWriter, StreamReader};

use super::Post;
use crate::wire::{Pipe, Stream};

const TLS_HANDSHAKE: u8 = 0x16;
const HTTP_GET: u8 = b'G';

/// What the transport shows of a client.
pub(super) struct Origin {
    /// Whether nobody else can have read what it sends.
    pub(super) private: bool,
    pub(super) certificate: Option<Credential>,
}

pub(super) async fn open(post: &Post, stream: TcpStream) -> io::Result<(Pipe, Origin)> {
    stream.set_nodelay(true)?;
    let mut first = [0];
    stream.peek(&mut first).await?;
    if first != [TLS_HANDSHAKE] {
        let origin = Origin { private: stream.peer_addr()?.ip().to_canonical().is_loopback(), certificate: None };
        return Ok((pipe(post, stream, first[0]).await?, origin));
    }
    let stream = Box::pin(post.tls.acceptor().accept(stream)).await?;
    let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
    let origin = Origin { private: true, certificate: certificate.map(|der| Credential::certificate(der)) };
    // Reads longer than this buffer pass it by.
    let mut stream = BufReader::with_capacity(1, Box::new(stream));
    let first = stream.fill_buf().await?.first().copied().unwrap_or_default();
    Ok((pipe(post, stream, first).await?, origin))
}

async fn pipe(post: &Post, stream: impl Stream + 'static, first: u8) -> io::Result<Pipe> {
    if first != HTTP_GET {
        return Ok(Pipe::new(Box::new(stream)));
    }
    let limit = Some(post.settings.max_packet_bytes);
    let config = WebSocketConfig::default().read_buffer_size(4096).max_message_size(limit).max_frame_size(limit);
    let chunks = Box::pin(tokio_tungstenite::accept_hdr_async_with_config(stream, Subprotocol, Some(config)))
        .await
        .map_err(io::Error::other)?
        .sink_map_err(io::Error::other)
        .with(|bytes| ready(io::Result::Ok(Message::Binary(bytes))))
        .map(|message| match message.map_err(io::Error::other)? {
            Message::Binary(bytes) => Ok(bytes),
            Message::Text(_) => Err(io::Error::other("MQTT does not come in text frames")),
            _ => Ok(Bytes::new()),
        });
    Ok(Pipe::new(Box::new(SinkWriter::new(StreamReader::new(CopyToBytes::new(chunks))))))
}

/// Agrees to MQTT, under whichever name the client offers it.
struct Subprotocol;

impl Callback for Subprotocol {
    fn on_request(self, request: &Request, mut response: Response) -> Result<Response, ErrorResponse> {
        let offers = request.headers().get_all(SEC_WEBSOCKET_PROTOCOL).iter().filter_map(|list| list.to_str().ok());
        let name = offers.flat_map(|list| list.split(',')).map(str::trim).find(|name| name.starts_with("mqtt"));
        if let Some(name) = name.and_then(|name| HeaderValue::from_str(name).ok()) {
            response.headers_mut().insert(SEC_WEBSOCKET_PROTOCOL, name);
        }
        Ok(response)
    }
}
