//! The only module that calls the BBS library, behind the guards that the library lacks.
//!
//! `zkryptium` takes the identity for a point and zero for a scalar, which the draft forbids: with the identity
//! for `Abar` and `Bbar`, the pairing holds under any key. It also indexes past the end of a short proof, ignores
//! trailing bytes, works through a proof of any length, and prints secrets in `Debug`. So nothing reaches it
//! that has not passed [`screen`], and none of its types leaves this module.

#[cfg(test)]
mod vectors;

use hearthgate_types::Bytes;
use serde::{Deserialize, Serialize};
use zkryptium::bbsplus::commitment::BlindFactor;
use zkryptium::bbsplus::keys::{BBSplusPublicKey, BBSplusSecretKey};
use zkryptium::bbsplus::pseudonym::{BBSplusPseudonym, PseudonymSecret};
use zkryptium::keys::pair::KeyPair;
use zkryptium::schemes::algorithms::BbsBls12381Sha256 as Suite;
use zkryptium::schemes::generics::{self, BlindSignature, PoKSignature};

const POINT_BYTES: usize = 48;
const SCALAR_BYTES: usize = 32;
/// The bit that marks the identity in a compressed point's first byte.
const INFINITY: u8 = 0x40;
/// The messages that the holder adds to every credential: the blinding, and the secret.
const HOLDER_MESSAGES: usize = 2;

pub(crate) type Signature = Bytes<{ POINT_BYTES + SCALAR_BYTES }>;
/// A commitment to a holder's secret, with a proof that its maker can open it.
pub(crate) type Commitment = Bytes<{ POINT_BYTES + 3 * SCALAR_BYTES }>;
pub(crate) type Pseudonym = Bytes<POINT_BYTES>;

/// What is wrong with a key, a signature or a proof.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Flaw {
    /// It is not as long as it must be.
    #[error("it has {found} bytes, and must have {wanted}")]
    Length {
        /// Its length.
        found: usize,
        /// The one length that fits.
        wanted: usize,
    },
    /// A point in it is the identity.
    #[error("it holds the identity point")]
    Identity,
    /// A scalar in it is zero.
    #[error("it holds a scalar of zero")]
    Zero,
    /// A point is outside its group, or a scalar outside its field.
    #[error("it holds a value that is not in the curve's group or field")]
    Encoding,
    /// It is well formed, and false.
    #[error("it does not verify")]
    False,
}

/// A scalar that must not be shown. It has no `Debug`, so neither has anything that holds one.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Secret(Bytes<SCALAR_BYTES>);

/// An issuer's key, checked and decompressed once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Bytes<96>", into = "Bytes<96>")]
pub(crate) struct PublicKey(BBSplusPublicKey);

/// What an issuer signs.
pub(crate) struct Statement<'a> {
    pub(crate) key: &'a PublicKey,
    /// What no proof can hide.
    pub(crate) header: Vec<u8>,
    pub(crate) messages: Vec<Vec<u8>>,
}

/// What a proof is for, and how much it shows.
pub(crate) struct Occasion<'a> {
    /// One holder has one pseudonym for each.
    pub(crate) audience: &'a [u8],
    /// What the proof signs.
    pub(crate) header: &'a [u8],
    /// The places of the disclosed messages, in order.
    pub(crate) disclosed: &'a [usize],
}

impl Secret {
    pub(crate) fn for_holder() -> Self {
        Self(Bytes(PseudonymSecret::random().to_bytes()))
    }

    pub(crate) fn for_issuer() -> Result<(Self, PublicKey), Flaw> {
        let pair = KeyPair::<Suite>::random().map_err(|_| Flaw::Encoding)?;
        Ok((Self(Bytes(pair.private_key().to_bytes())), PublicKey(pair.public_key().clone())))
    }

    fn as_holder(&self) -> Result<Vec<PseudonymSecret>, Flaw> {
        screen(&self.0.0, 0, 1)?;
        Ok(vec![PseudonymSecret::from_bytes(&self.0.0).map_err(|_| Flaw::Encoding)?])
    }

    fn as_blinding(&self) -> Result<BlindFactor, Flaw> {
        BlindFactor::from_bytes(&self.0.0).map_err(|_| Flaw::Encoding)
    }
}

impl TryFrom<Bytes<96>> for PublicKey {
    type Error = String;

    fn try_from(Bytes(bytes): Bytes<96>) -> Result<Self, String> {
        let key = match bytes[0] & INFINITY {
            0 => BBSplusPublicKey::from_bytes(&bytes).map_err(|_| Flaw::Encoding),
            _ => Err(Flaw::Identity),
        };
        key.map(Self).map_err(|flaw| format!("the key is no BBS key: {flaw}"))
    }
}

impl From<PublicKey> for Bytes<96> {
    fn from(key: PublicKey) -> Self {
        Self(key.0.to_bytes())
    }
}

/// Commits to a holder's secret, and gives the blinding that opens the commitment.
pub(crate) fn commit(holder: &Secret) -> Result<(Commitment, Secret), Flaw> {
    let (commitment, blinding) =
        generics::Commitment::<Suite>::commit_with_nym(None, holder.as_holder()?).map_err(|_| Flaw::Encoding)?;
    Ok((exactly(commitment.to_bytes())?, Secret(Bytes(blinding.to_bytes()))))
}

/// Whether two commitments are one, whatever proofs come with them.
pub(crate) fn is_same(one: &Commitment, other: &Commitment) -> bool {
    one.0[..POINT_BYTES] == other.0[..POINT_BYTES]
}

/// Signs a statement together with the secret in a commitment.
pub(crate) fn sign(issuer: &Secret, statement: &Statement<'_>, commitment: &Commitment) -> Result<Signature, Flaw> {
    screen(&commitment.0, 1, 3)?;
    let secret = BBSplusSecretKey::from_bytes(&issuer.0.0).map_err(|_| Flaw::Encoding)?;
    // The draft lets an issuer add to the holder's secret. Then two issuers' credentials would not share a pseudonym.
    let nothing = PseudonymSecret::from_bytes(&[0; SCALAR_BYTES]).map_err(|_| Flaw::Encoding)?;
    let Statement { key, header, messages } = statement;
    let signature = BlindSignature::<Suite>::blind_sign_with_nym(
        &secret,
        &key.0,
        Some(&commitment.0),
        1,
        Some(header),
        &nothing,
        Some(messages),
    );
    Ok(Bytes(signature.map_err(|_| Flaw::False)?.to_bytes()))
}

/// Checks that a signature is over this statement and this holder's secret.
pub(crate) fn verify_signature(
    signature: &Signature,
    Statement { key, header, messages }: &Statement<'_>,
    holder: &Secret,
    blinding: &Secret,
) -> Result<(), Flaw> {
    screen(&signature.0, 1, 1)?;
    let signature = BlindSignature::<Suite>::from_bytes(&signature.0).map_err(|_| Flaw::Encoding)?;
    let (holder, blinding) = (holder.as_holder()?, blinding.as_blinding()?);
    let verified =
        signature.verify_finalize_with_nym(&key.0, Some(header), Some(messages), None, holder, None, Some(&blinding));
    verified.map(drop).map_err(|_| Flaw::False)
}

/// Proves that the holder has a signature over a statement, and shows only part of it.
pub(crate) fn prove(
    signature: &Signature,
    statement: &Statement<'_>,
    holder: &Secret,
    blinding: &Secret,
    occasion: &Occasion<'_>,
) -> Result<(Vec<u8>, Pseudonym), Flaw> {
    screen(&signature.0, 1, 1)?;
    let proved = PoKSignature::<Suite>::proof_gen_with_nym(
        &statement.key.0,
        &signature.0,
        Some(&statement.header),
        Some(occasion.header),
        &holder.as_holder()?,
        occasion.audience,
        Some(&statement.messages),
        None,
        Some(occasion.disclosed),
        None,
        Some(&blinding.as_blinding()?),
    );
    let (proof, pseudonym) = proved.map_err(|_| Flaw::Encoding)?;
    Ok((proof.to_bytes(), exactly(pseudonym.to_bytes())?))
}

/// Checks, without arithmetic, the form of a proof that hides this many of its issuer's messages.
pub(crate) fn screen_proof(proof: &[u8], pseudonym: &Pseudonym, hidden: usize) -> Result<(), Flaw> {
    screen_core_proof(proof, hidden + HOLDER_MESSAGES)?;
    screen(&pseudonym.0, 1, 0)
}

/// Verifies a proof of a statement of `length` messages, of which `shown` holds the disclosed ones.
pub(crate) fn verify_proof(
    proof: &[u8],
    pseudonym: &Pseudonym,
    shown: &Statement<'_>,
    length: usize,
    occasion: &Occasion<'_>,
) -> Result<(), Flaw> {
    let places = occasion.disclosed;
    if places.len() != shown.messages.len()
        || !places.is_sorted_by(|one, next| one < next)
        || places.last().is_some_and(|&last| last >= length)
    {
        return Err(Flaw::False);
    }
    screen_proof(proof, pseudonym, length - places.len())?;
    let proof = PoKSignature::<Suite>::from_bytes(proof).map_err(|_| Flaw::Encoding)?;
    let pseudonym = BBSplusPseudonym::from_bytes(&pseudonym.0).map_err(|_| Flaw::Encoding)?;
    let verified = proof.proof_verify_with_nym(
        &shown.key.0,
        Some(&shown.header),
        Some(occasion.header),
        &pseudonym,
        occasion.audience,
        1,
        Some(length),
        Some(&shown.messages),
        None,
        Some(places),
        None,
    );
    verified.map_err(|_| Flaw::False)
}

/// `Abar`, `Bbar` and `D`; then three responses, one more for each hidden message, and the challenge.
fn screen_core_proof(proof: &[u8], hidden: usize) -> Result<(), Flaw> {
    screen(proof, 3, hidden + 4)
}

/// Passes exactly this many points and then scalars, none of them the identity or zero.
fn screen(bytes: &[u8], points: usize, scalars: usize) -> Result<(), Flaw> {
    let wanted = points * POINT_BYTES + scalars * SCALAR_BYTES;
    if bytes.len() != wanted {
        return Err(Flaw::Length { found: bytes.len(), wanted });
    }
    let (points, scalars) = bytes.split_at(points * POINT_BYTES);
    if points.iter().step_by(POINT_BYTES).any(|first| first & INFINITY != 0) {
        return Err(Flaw::Identity);
    }
    if scalars.chunks(SCALAR_BYTES).any(|scalar| scalar == [0; SCALAR_BYTES]) { Err(Flaw::Zero) } else { Ok(()) }
}

fn exactly<const N: usize>(bytes: Vec<u8>) -> Result<Bytes<N>, Flaw> {
    bytes.try_into().map(Bytes).map_err(|bytes: Vec<u8>| Flaw::Length { found: bytes.len(), wanted: N })
}
