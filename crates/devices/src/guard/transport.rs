//! Tells TCP, TLS and WebSocket apart by a client's first byte, so that one port serves them all.

use std::future::{poll_fn, ready};
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Poll;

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
use tokio_util::io::{CopyToBytes, InspectReader, SinkWriter, StreamReader};

use super::Post;
use crate::wire::{Pipe, Stream};

pub(super) const CONNECT_BYTES: usize = 64 * 1024;
const TLS_HANDSHAKE: u8 = 0x16;
const HTTP_GET: u8 = b'G';

/// What the transport shows of a client.
pub(super) struct Origin {
    /// Whether nobody else can have read what it sends.
    pub(super) private: bool,
    pub(super) certificate: Option<Credential>,
}

/// Opens the transport, and reads the first packet.
pub(super) async fn greet(post: &Post, stream: TcpStream) -> io::Result<(Pipe, Origin, Vec<u8>)> {
    let framed_bytes = Arc::new(AtomicUsize::new(0));
    let mut greeting = pin!(async {
        let (mut pipe, origin) = open(post, stream, framed_bytes.clone()).await?;
        let first = pipe.next(CONNECT_BYTES).await?;
        Ok((pipe, origin, first))
    });
    // WebSocket gives nothing until a frame is whole, and a stranger must not get the room of the largest.
    poll_fn(|context| match greeting.as_mut().poll(context) {
        Poll::Pending if framed_bytes.load(Ordering::Relaxed) > 2 * CONNECT_BYTES => {
            Poll::Ready(Err(io::Error::other("too much came before CONNECT")))
        }
        outcome => outcome,
    })
    .await
}

async fn open(post: &Post, stream: TcpStream, framed_bytes: Arc<AtomicUsize>) -> io::Result<(Pipe, Origin)> {
    stream.set_nodelay(true)?;
    let mut first = [0];
    stream.peek(&mut first).await?;
    if first != [TLS_HANDSHAKE] {
        let origin = Origin { private: stream.peer_addr()?.ip().to_canonical().is_loopback(), certificate: None };
        return Ok((pipe(post, stream, first[0], framed_bytes).await?, origin));
    }
    let stream = Box::pin(post.tls.acceptor().accept(stream)).await?;
    let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
    let origin = Origin { private: true, certificate: certificate.map(|der| Credential::certificate(der)) };
    // Reads longer than this buffer pass it by.
    let mut stream = BufReader::with_capacity(1, Box::new(stream));
    let first = stream.fill_buf().await?.first().copied().unwrap_or_default();
    Ok((pipe(post, stream, first, framed_bytes).await?, origin))
}

async fn pipe(
    post: &Post,
    stream: impl Stream + 'static,
    first: u8,
    framed_bytes: Arc<AtomicUsize>,
) -> io::Result<Pipe> {
    if first != HTTP_GET {
        return Ok(Pipe::new(Box::new(stream)));
    }
    let stream = InspectReader::new(stream, move |bytes| _ = framed_bytes.fetch_add(bytes.len(), Ordering::Relaxed));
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
