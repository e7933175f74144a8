//! Messages on a stream.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt};

/// How much is gathered into one write when more messages are waiting.
pub(crate) const BATCH_BYTES: usize = 16 << 10;

/// Reads one message. Memory grows with the bytes that come, and not with the length that is claimed.
pub(crate) async fn read(stream: &mut (impl AsyncRead + Unpin), limit: impl FnOnce() -> usize) -> io::Result<Vec<u8>> {
    let length = stream.read_u32().await? as usize;
    let limit = limit();
    if length > limit {
        return Err(io::Error::other(format!("it sent a message of {length} bytes, and the limit is {limit}")));
    }
    let mut message = Vec::with_capacity(length.min(BATCH_BYTES));
    if stream.take(length as u64).read_to_end(&mut message).await? < length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(message)
}

pub(crate) fn append(batch: &mut Vec<u8>, message: &[u8]) {
    batch.extend((message.len() as u32).to_be_bytes());
    batch.extend(message);
}
