//! Recovery codes: kept hashed, and each good once.

use hearthgate_types::Bytes;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// Crockford's base 32, which has no letters that look like digits.
const ALPHABET: &[u8; 32] = b"0123456789ABCDEFGHJKMNPQRSTVWXYZ";

/// The hashes of the codes that are left. A code has 120 random bits, so a plain hash protects it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct RecoveryCodes(Vec<Bytes<32>>);

impl RecoveryCodes {
    /// Makes a code of each run of random bytes, and gives the codes to show once.
    pub fn new(random: [[u8; 24]; 8]) -> (Self, Vec<String>) {
        let group =
            |bytes: &[u8]| bytes.iter().map(|byte| char::from(ALPHABET[usize::from(byte % 32)])).collect::<String>();
        let codes: Vec<_> =
            random.iter().map(|bytes| bytes.chunks(4).map(group).collect::<Vec<_>>().join("-")).collect();
        (Self(codes.iter().map(|code| hash(code)).collect()), codes)
    }

    /// How many are left.
    pub fn left(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn spend(&mut self, code: &str) -> bool {
        let hash = hash(code);
        self.0.iter().position(|known| *known == hash).map(|at| self.0.remove(at)).is_some()
    }
}

fn hash(code: &str) -> Bytes<32> {
    let plain = code.to_uppercase().replace('O', "0").replace(['I', 'L'], "1").replace(['-', ' '], "");
    Bytes(Sha256::digest(plain.trim()).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_works_once_however_it_is_typed() {
        let (mut stored, codes) = RecoveryCodes::new(std::array::from_fn(|n| std::array::from_fn(|at| (n + at) as u8)));
        assert!(!serde_json::to_string(&stored).unwrap().contains(&codes[0][..9]));
        assert!(stored.spend(&codes[0].to_lowercase().replace('-', " ").replace('0', "o")));
        assert!(!stored.spend(&codes[0]) && !stored.spend(""));
        assert_eq!(stored.left(), 7);
    }
}
