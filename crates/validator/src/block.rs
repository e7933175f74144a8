//! A block's bytes: its header, then its transactions.

use bytes::Bytes;
use hearthgate_chain::{Hash, Header};
use hearthgate_consensus::{Block, Place};
use sha2::{Digest, Sha256};

use crate::encode;

/// The most transactions in a block.
pub const MAX_TRANSACTIONS: usize = 1024;

/// The bytes that hold these transactions.
pub fn body(transactions: &[&[u8]]) -> Vec<u8> {
    encode(&transactions)
}

/// What a header says of its body.
pub fn body_hash(body: &[u8]) -> Hash {
    Sha256::digest(body).into()
}

/// The transactions in a body, unless it is malformed or holds too many.
pub fn transactions(body: &[u8]) -> Option<Vec<&[u8]>> {
    let (count, _) = postcard::take_from_bytes::<usize>(body).ok()?;
    match (count <= MAX_TRANSACTIONS).then(|| postcard::take_from_bytes(body))? {
        Ok((transactions, [])) => Some(transactions),
        _ => None,
    }
}

/// Joins a header and the body that it names.
pub fn seal(header: &Header, body: &[u8]) -> Block {
    Block { place: place(header), bytes: [&header.encode(), body].concat().into() }
}

/// The header and the body.
pub fn open(bytes: &[u8]) -> Option<(Header, &[u8])> {
    postcard::take_from_bytes(bytes).ok()
}

/// Refuses a second spelling of a block, which could be stored and passed on in place of the one that was agreed.
pub(crate) fn read(bytes: &Bytes) -> Option<Place> {
    let (header, body) = open(bytes)?;
    (header.body == body_hash(body) && bytes.strip_prefix(&*header.encode()) == Some(body)).then(|| place(&header))
}

fn place(header: &Header) -> Place {
    Place { digest: header.digest(), parent: header.parent, height: header.height }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digest_commits_to_every_byte() {
        let body = body(&[b"one", b"two"]);
        let block = seal(&Header { height: 5, body: body_hash(&body), ..Header::default() }, &body);
        assert_eq!(read(&block.bytes), Some(block.place));
        for at in 0..block.bytes.len() {
            let mut changed = block.bytes.to_vec();
            changed[at] ^= 1;
            assert_ne!(read(&changed.into()), Some(block.place), "byte {at}");
        }
        let padded_height = [&block.bytes[..32], &[0x85, 0], &block.bytes[33..]].concat();
        assert_eq!(open(&padded_height).unwrap().0.height, 5);
        assert_eq!(read(&padded_height.into()), None);
    }

    #[test]
    fn body_past_the_limit_is_refused() {
        assert_eq!(transactions(&body(&[b"x".as_slice(); MAX_TRANSACTIONS])).unwrap().len(), MAX_TRANSACTIONS);
        assert_eq!(transactions(&body(&[b"x".as_slice(); MAX_TRANSACTIONS + 1])), None);
    }
}
