//! The compact encoding, with a bound on what untrusted bytes may unfold to.

use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;

use serde::de::{DeserializeOwned, Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use crate::ChainError;

/// The most rows, prefixes and votes in one message or proof. Such an item can be two bytes long and take
/// a hundred in memory, so a limit on bytes is not enough.
pub const MAX_ITEMS: usize = 1 << 17;

thread_local! {
    /// What the value being decoded may still hold. Serde has no other way to hand a budget to nested fields.
    static ITEMS_LEFT: Cell<usize> = const { Cell::new(usize::MAX) };
}

#[expect(clippy::expect_used, reason = "postcard fails only on sequences of unknown length, and this crate has none")]
pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("plain data encodes")
}

pub(crate) fn decode<T: DeserializeOwned>(what: &'static str, bytes: &[u8]) -> Result<T, ChainError> {
    ITEMS_LEFT.set(MAX_ITEMS + 1);
    let decoded = postcard::take_from_bytes(bytes);
    match (decoded, ITEMS_LEFT.replace(usize::MAX)) {
        (_, 0) => Err(ChainError::malformed(what, format_args!("it holds more than {MAX_ITEMS} items"))),
        (Ok((value, [])), _) => Ok(value),
        (Ok(_), _) => Err(ChainError::malformed(what, "bytes follow its end")),
        (Err(postcard::Error::DeserializeUnexpectedEnd), _) => Err(ChainError::malformed(what, "it is cut short")),
        (Err(_), _) => Err(ChainError::malformed(what, "its bytes are damaged")),
    }
}

/// Reads a list whose items count towards [`MAX_ITEMS`].
pub(crate) fn counted<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    deserializer.deserialize_seq(Counted(PhantomData))
}

struct Counted<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for Counted<T> {
    type Value = Vec<T>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Vec<T>, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = sequence.next_element()? {
            items.push(item);
            if ITEMS_LEFT.replace(ITEMS_LEFT.get().saturating_sub(1)) <= 1 {
                return Err(A::Error::custom("too many items"));
            }
        }
        Ok(items)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::{Answer, Part, Reply};
    use crate::{Finality, Section, Trie};

    #[test]
    fn items_are_counted_over_the_whole_message() {
        let reply = |rows| {
            let section = Section { rows: vec![Default::default(); rows], ..Trie::new().prove(b"") };
            let answer = Answer::Rows(Finality::default(), vec![Part::Changed(section); 4]);
            Reply { id: 300, handovers: Vec::new(), answer }.encode()
        };
        let error = Reply::decode(&reply(MAX_ITEMS / 4)).unwrap_err();
        assert_eq!(error.to_string(), "the reply is malformed: it holds more than 131072 items");
        assert_eq!(Reply::decode(&reply(MAX_ITEMS / 4 - 1)).unwrap().id, 300);
        assert_eq!(Reply::id(&reply(0)), Some(300));
    }
}
