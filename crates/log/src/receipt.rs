//! Receipts, in the `c2sp.org/tlog-proof@v1` format.

use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hearthgate_types::{Bytes, RecordIndex};

use crate::{Checkpoint, Hash, LogError, PublicKey, check_inclusion, leaf_hash};

const HEADER: &str = "c2sp.org/tlog-proof@v1";

/// An entry, and the proof that a signed checkpoint covers it.
#[derive(Clone, Debug, PartialEq)]
pub struct Receipt {
    /// The entry's exact bytes.
    pub entry: Vec<u8>,
    /// Its place in the log.
    pub index: RecordIndex,
    /// The hashes from its sibling up to the root's child.
    pub proof: Vec<Hash>,
    /// The checkpoint.
    pub checkpoint: Checkpoint,
}

impl Receipt {
    /// Reads a receipt, and checks its signature and its proof.
    pub fn open(text: &str, key: &PublicKey) -> Result<Self, LogError> {
        let bad = |cause: &str| LogError::malformed("the receipt", cause);
        let (head, note) = text.split_once("\n\n").ok_or_else(|| bad("no empty line leads to a checkpoint"))?;
        let mut lines = head.split('\n');
        if lines.next() != Some(HEADER) {
            return Err(bad("line 1 is not c2sp.org/tlog-proof@v1"));
        }
        let entry = lines.next().and_then(|line| BASE64_STANDARD.decode(line.strip_prefix("extra ")?).ok());
        let entry = entry.ok_or_else(|| bad("line 2 is not `extra` and an entry in base64"))?;
        let digits = lines.next().and_then(|line| line.strip_prefix("index "));
        let index = digits.and_then(|digits| digits.parse().ok().filter(|index: &u64| index.to_string() == digits));
        let index = index.ok_or_else(|| bad("line 3 is not `index` and a number"))?;
        let hash =
            |(line, text)| Bytes::parse(text).ok_or_else(|| bad(&format!("line {line} is not a hash in base64")));
        let proof = (4..).zip(lines).map(|line| Ok(Hash(hash(line)?.0))).collect::<Result<_, LogError>>()?;
        let receipt = Self { entry, index: RecordIndex(index), proof, checkpoint: key.open(note)? };
        receipt.check()?;
        Ok(receipt)
    }

    /// Checks that the proof leads from the entry to the checkpoint.
    pub fn check(&self) -> Result<(), LogError> {
        check_inclusion(&self.proof, self.checkpoint.tree(), self.index.0, leaf_hash(&self.entry))
    }
}

impl fmt::Display for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{HEADER}\nextra {}\nindex {}", BASE64_STANDARD.encode(&self.entry), self.index)?;
        self.proof.iter().try_for_each(|hash| writeln!(f, "{}", Bytes(hash.0)))?;
        write!(f, "\n{}", self.checkpoint.note())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Frontier, LogKey, prove_inclusion};

    #[test]
    fn receipt_with_any_byte_changed_is_refused() {
        let key = LogKey::new("example.org/log", &[7; 32]).unwrap();
        let leaves = [b"a", b"b", b"c"].map(|entry| leaf_hash(entry));
        let checkpoint = key.sign(&Frontier::load(&leaves[..], 3).unwrap()).unwrap();
        let proof = prove_inclusion(&leaves[..], 3, 1).unwrap();
        let receipt = Receipt { entry: b"b".into(), index: RecordIndex(1), proof, checkpoint };
        let text = receipt.to_string();
        assert_eq!(Receipt::open(&text, key.public()), Ok(receipt));

        for at in (0..text.len()).filter(|&at| text.as_bytes()[at].is_ascii()) {
            let mut changed = text.clone().into_bytes();
            changed[at] ^= 1;
            assert!(Receipt::open(&String::from_utf8(changed).unwrap(), key.public()).is_err(), "byte {at}");
        }
        let other = LogKey::new("example.org/log", &[8; 32]).unwrap();
        assert_eq!(Receipt::open(&text, other.public()), Err(LogError::Unsigned));
    }
}
