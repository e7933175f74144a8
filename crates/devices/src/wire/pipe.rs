//! A connection, with buffers that take no memory while they are empty.

use std::future::poll_fn;
use std::io;
use std::mem::{self, MaybeUninit};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};

use super::Packet;

const READ_BYTES: usize = 32 * 1024;

/// TCP, TLS or WebSocket.
pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// Its user bounds the buffers, by reading no more while [`Pipe::unsent`] is high.
pub(crate) struct Pipe {
    stream: Box<dyn Stream>,
    inbox: Vec<u8>,
    outbox: Vec<u8>,
    /// How much of the outbox the stream has taken.
    sent: usize,
    stuck_since: Option<Instant>,
    /// Set when writing has failed or ended. What the peer sent before that can still be read.
    deaf: bool,
}

impl Pipe {
    pub(crate) fn new(stream: Box<dyn Stream>) -> Self {
        Self { stream, inbox: Vec::new(), outbox: Vec::new(), sent: 0, stuck_since: None, deaf: false }
    }

    /// Queues bytes. Whatever is queued between two polls goes out in one write.
    pub(crate) fn send(&mut self, bytes: &[u8]) {
        if !self.deaf {
            self.outbox.extend_from_slice(bytes);
        }
    }

    pub(crate) fn unsent(&self) -> usize {
        self.outbox.len() - self.sent
    }

    /// How long the peer has taken nothing of what waits for it.
    pub(crate) fn stuck_for(&self) -> Duration {
        self.stuck_since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// What has been read. Hand it back with [`Pipe::keep`].
    pub(crate) fn take(&mut self) -> Vec<u8> {
        mem::take(&mut self.inbox)
    }

    /// Keeps what follows the `used` bytes of an inbox.
    pub(crate) fn keep(&mut self, inbox: Vec<u8>, used: usize) {
        self.inbox = if used == 0 { inbox } else { inbox[used..].to_vec() };
    }

    /// Ready once nothing is queued.
    pub(crate) fn poll_send(&mut self, context: &mut Context<'_>) -> Poll<()> {
        if self.outbox.is_empty() {
            return Poll::Ready(());
        }
        let Poll::Ready(outcome) = self.poll_write(context) else {
            self.stuck_since.get_or_insert_with(Instant::now);
            // One sent byte stays, so that an outbox is empty only once it is flushed.
            if self.sent > self.outbox.len() / 2 {
                self.outbox.drain(..self.sent - 1);
                self.sent = 1;
            }
            return Poll::Pending;
        };
        (self.outbox, self.sent, self.stuck_since, self.deaf) = (Vec::new(), 0, None, outcome.is_err());
        Poll::Ready(())
    }

    /// Reads more. The end of the stream is an error.
    pub(crate) fn poll_fill(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut scratch = [MaybeUninit::uninit(); READ_BYTES];
        let mut read = ReadBuf::uninit(&mut scratch);
        ready!(Pin::new(&mut self.stream).poll_read(context, &mut read))?;
        if read.filled().is_empty() {
            return Poll::Ready(Err(io::Error::new(io::ErrorKind::UnexpectedEof, "it closed the connection")));
        }
        self.inbox.extend_from_slice(read.filled());
        Poll::Ready(Ok(()))
    }

    /// Sends what is queued while it waits for more to read. Dropping it loses nothing.
    pub(crate) async fn fill(&mut self) -> io::Result<()> {
        poll_fn(|context| {
            let _ = self.poll_send(context);
            self.poll_fill(context)
        })
        .await
    }

    /// Hands each whole packet that has been read to `take`.
    pub(crate) fn each(&mut self, limit: usize, mut take: impl FnMut(Packet<'_>) -> io::Result<()>) -> io::Result<()> {
        let (inbox, mut used) = (self.take(), 0);
        while let Some(packet) = Packet::first(&inbox[used..], limit)? {
            used += packet.raw.len();
            take(packet)?;
        }
        self.keep(inbox, used);
        Ok(())
    }

    /// Waits for one whole packet.
    pub(crate) async fn next(&mut self, limit: usize) -> io::Result<Vec<u8>> {
        loop {
            if let Some(size) = Packet::first(&self.inbox, limit)?.map(|packet| packet.raw.len()) {
                let rest = self.inbox.split_off(size);
                return Ok(mem::replace(&mut self.inbox, rest));
            }
            self.fill().await?;
        }
    }

    /// Sends what is queued, and then the end of the stream.
    pub(crate) async fn finish(&mut self) {
        poll_fn(|context| self.poll_send(context)).await;
        self.deaf = true;
        // It fails only if the peer has gone.
        let _ = self.stream.shutdown().await;
    }

    /// Finishes, and waits for the peer to close: closing over unread bytes would reset the
    /// connection, and the peer could lose the last that it was sent.
    pub(crate) async fn close(&mut self) {
        self.finish().await;
        while self.fill().await.is_ok() {
            self.take();
        }
    }

    fn poll_write(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        while self.unsent() > 0 {
            match ready!(Pin::new(&mut self.stream).poll_write(context, &self.outbox[self.sent..]))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => (self.sent, self.stuck_since) = (self.sent + written, None),
            }
        }
        Pin::new(&mut self.stream).poll_flush(context)
    }
}
