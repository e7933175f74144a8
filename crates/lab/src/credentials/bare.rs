//! The baseline: the BBS library alone, on a proof of the same shape as a technician's, parsed beforehand.

use zkryptium::bbsplus::keys::BBSplusPublicKey;
use zkryptium::bbsplus::pseudonym::{BBSplusPseudonym, PseudonymSecret};
use zkryptium::errors::Error;
use zkryptium::keys::pair::KeyPair;
use zkryptium::schemes::algorithms::BbsBls12381Sha256 as Suite;
use zkryptium::schemes::generics::{BlindSignature, Commitment, PoKSignature};

const AUDIENCE: &[u8] = b"home";
const SHOWN: Option<&[usize]> = Some(&[0]);

/// A proof, under a pseudonym, of one of two attributes.
pub(super) struct Bare {
    key: BBSplusPublicKey,
    messages: [Vec<u8>; 2],
    proof: PoKSignature<Suite>,
    pseudonym: BBSplusPseudonym,
}

impl Bare {
    pub(super) fn new() -> Result<Self, Error> {
        let (issuer, secret) = (KeyPair::<Suite>::random()?, PseudonymSecret::random_vec(1));
        let (key, messages) = (issuer.public_key().clone(), [b"true".to_vec(), b"4711".to_vec()]);
        let (commitment, blinding) = Commitment::<Suite>::commit_with_nym(None, secret.clone())?;
        let (commitment, zero) = (commitment.to_bytes(), PseudonymSecret::from_bytes(&[0; 32])?);
        let (signer, all) = (issuer.private_key(), Some(&messages[..]));
        let signed =
            BlindSignature::<Suite>::blind_sign_with_nym(signer, &key, Some(&commitment), 1, None, &zero, all)?;
        let (signature, blinding) = (signed.to_bytes(), Some(&blinding));
        let (proof, pseudonym) = PoKSignature::proof_gen_with_nym(
            &key, &signature, None, None, &secret, AUDIENCE, all, None, SHOWN, None, blinding,
        )?;
        Ok(Self { key, messages, proof, pseudonym })
    }

    pub(super) fn verify(&self) -> Result<(), Error> {
        let Self { key, messages, proof, pseudonym } = self;
        let (length, shown) = (Some(messages.len()), Some(&messages[..1]));
        proof.proof_verify_with_nym(key, None, None, pseudonym, AUDIENCE, 1, length, shown, None, SHOWN, None)
    }
}
