//! A block as bytes, with the little that consensus must know about it.

use bytes::{BufMut, Bytes};
use commonware_codec::{Buf, EncodeSize, RangeCfg, Read, Write};
use commonware_consensus::Heightable;
use commonware_consensus::types::Height;
use commonware_cryptography::{Digested, Digestible, sha256};

use crate::Digest;

/// The most bytes of a block.
pub const MAX_BLOCK_BYTES: usize = 1 << 20;

/// Where a block stands in its chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// What validators sign.
    pub digest: Digest,
    /// The digest of the block before.
    pub parent: Digest,
    /// 0 for the genesis block.
    pub height: u64,
}

/// Finds a block's place. It must refuse bytes unless the digest commits to every one of them.
pub type Reader = fn(&Bytes) -> Option<Place>;

/// An opaque block.
#[derive(Clone, Debug)]
pub struct Block {
    /// What the chain's [`Reader`] finds in `bytes`.
    pub place: Place,
    /// At most [`MAX_BLOCK_BYTES`].
    pub bytes: Bytes,
}

impl Block {
    pub(crate) fn digested(self) -> Digested<Self> {
        let digest = self.digest();
        Digested::precomputed(self, digest)
    }
}

impl Write for Block {
    fn write(&self, buffer: &mut impl BufMut) {
        self.bytes.write(buffer);
    }
}

impl EncodeSize for Block {
    fn encode_size(&self) -> usize {
        self.bytes.encode_size()
    }
}

impl Read for Block {
    type Cfg = Reader;

    fn read_cfg(buffer: &mut impl Buf, reader: &Reader) -> Result<Self, commonware_codec::Error> {
        let bytes = Bytes::read_cfg(buffer, &RangeCfg::from(..=MAX_BLOCK_BYTES))?;
        let place = reader(&bytes).ok_or(commonware_codec::Error::Invalid("Block", "malformed"))?;
        Ok(Self { place, bytes })
    }
}

impl Digestible for Block {
    type Digest = sha256::Digest;

    fn digest(&self) -> sha256::Digest {
        sha256::Digest(self.place.digest)
    }
}

impl Heightable for Block {
    fn height(&self) -> Height {
        Height::new(self.place.height)
    }
}

impl commonware_consensus::Block for Block {
    fn parent(&self) -> sha256::Digest {
        sha256::Digest(self.place.parent)
    }
}
