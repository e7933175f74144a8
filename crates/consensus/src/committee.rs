//! Who signs in each epoch, and their certificates.

use std::sync::Arc;

use bytes::Bytes;
use commonware_codec::{DecodeExt, Encode};
use commonware_consensus::simplex::types::Proposal;
use commonware_consensus::types::{Epoch, Round, View};
use commonware_cryptography::certificate::{Provider, Scoped, Signers};
use commonware_cryptography::ed25519::{self, PrivateKey, PublicKey, Signature};
use commonware_cryptography::sha256;
use commonware_utils::Participant;
use commonware_utils::ordered::Set;

use crate::{Application, Error, Head, Key};

pub(crate) type Scheme = commonware_consensus::simplex::scheme::ed25519::Scheme;
pub(crate) type Finalization = commonware_consensus::simplex::types::Finalization<Scheme, sha256::Digest>;

/// A quorum's votes to make a block final.
#[derive(Clone, Debug)]
pub struct Certificate {
    /// The view in which the block was proposed.
    pub view: u64,
    /// The view of its parent.
    pub parent_view: u64,
    /// Each signer's place among the epoch's sorted keys, with its signature.
    pub votes: Vec<(u16, Vec<u8>)>,
}

impl From<Finalization> for Certificate {
    fn from(Finalization { proposal, certificate }: Finalization) -> Self {
        let votes = certificate.signers.iter().zip(&certificate.signatures);
        Self {
            view: proposal.round.view().get(),
            parent_view: proposal.parent.get(),
            votes: votes.map(|(signer, signature)| (signer.get() as u16, signature.encode().to_vec())).collect(),
        }
    }
}

/// The application's validators, as commonware wants them.
#[derive(Clone)]
pub(crate) struct Committees {
    pub(crate) namespace: Arc<[u8]>,
    pub(crate) application: Arc<dyn Application>,
}

impl Committees {
    fn members(&self, epoch: Epoch) -> Option<Set<PublicKey>> {
        let keys: Option<Vec<_>> = self.application.validators(epoch.get())?.iter().map(public).collect();
        Some(Set::from_iter_dedup(keys?))
    }

    /// The head's certificate in commonware's form. The genesis block has none.
    pub(crate) fn finalization(&self, head: &Head, epoch: Epoch) -> Result<Option<Finalization>, Error> {
        let Some(Certificate { view, parent_view, votes }) = &head.certificate else { return Ok(None) };
        let assemble = || {
            let signers = votes.iter().map(|(signer, _)| Participant::new((*signer).into()));
            let signers = Signers::new(self.members(epoch)?.len() as u32, signers).ok()?;
            let signatures = votes.iter().map(|(_, bytes)| Signature::decode(Bytes::copy_from_slice(bytes)).ok());
            let signatures = signatures.map(|signature| signature.map(Into::into)).collect::<Option<_>>()?;
            let round = Round::new(epoch, View::new(*view));
            let proposal = Proposal::new(round, View::new(*parent_view), sha256::Digest(head.digest));
            Some(Finalization { proposal, certificate: ed25519::certificate::Certificate { signers, signatures } })
        };
        assemble().map(Some).ok_or_else(|| Error(format!("the certificate of block {} is damaged", head.height)))
    }

    /// Checks votes and casts none.
    pub(crate) fn watcher(&self, epoch: Epoch) -> Option<Scheme> {
        Some(Scheme::verifier(&self.namespace, self.members(epoch)?))
    }

    /// `None` if `key` is not a validator in `epoch`.
    pub(crate) fn voter(&self, epoch: Epoch, key: &PrivateKey) -> Option<Scheme> {
        Scheme::signer(&self.namespace, self.members(epoch)?, key.clone())
    }
}

impl Provider for Committees {
    type Scope = Epoch;
    type Scheme = Scheme;

    fn scoped(&self, epoch: Epoch) -> Option<Scoped<Scheme>> {
        self.watcher(epoch).map(|scheme| Scoped::scheme(Arc::new(scheme)))
    }
}

pub(crate) fn public(key: &Key) -> Option<PublicKey> {
    PublicKey::decode(Bytes::copy_from_slice(key)).ok()
}

pub(crate) fn private(seed: &[u8; 32]) -> Result<PrivateKey, Error> {
    PrivateKey::decode(Bytes::copy_from_slice(seed)).map_err(|error| Error::of("the validator's key", error))
}
