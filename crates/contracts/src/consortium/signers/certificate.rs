//! What a member signs to let a user or gateway take part, and the file that carries it.

use ed25519_dalek::{Signer as _, SigningKey};
use hearthgate_chain::{Finality, Genesis, Key};
use hearthgate_types::{Bytes, Object, Problem, Source, Versioned};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{Role, Signer};
use crate::consortium::{check_name, free_values, refuse};
use crate::state::encode;
use crate::{Rejection, StateError};

const ATTRIBUTE_BYTES: usize = 1024;

/// What a member says of one of its users or gateways.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Claims {
    /// A user or a gateway.
    pub role: Role,
    /// Its name in the consortium.
    pub name: SmolStr,
    /// The member.
    pub member: SmolStr,
    /// Its key.
    pub key: Key,
    /// The limit that a gateway's devices draw on, such as its feeder's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<SmolStr>,
    /// What the shared policy may read of it.
    #[serde(default, skip_serializing_if = "Object::is_empty")]
    pub attrs: Object,
    /// When the member signed. It must be after any revocation of this key.
    pub issued: Timestamp,
    /// When it ends.
    pub expires: Timestamp,
}

/// Claims that a member has signed. It holds no secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Certificate {
    /// The claims.
    pub claims: Claims,
    /// The member's signature.
    pub signature: Bytes<64>,
}

/// The file that a member gives a user or gateway: its certificate, and how to find the consortium.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Papers {
    /// The format: [`Papers::VERSION`].
    pub version: u32,
    /// The certificate.
    pub certificate: Certificate,
    /// The consortium.
    pub genesis: Genesis,
    /// The changes of validators since the genesis.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub handovers: Vec<Finality>,
}

impl Certificate {
    /// Signs claims with a member's key, for the ledger with this id.
    pub fn issue(key: &SigningKey, ledger: &[u8; 32], claims: Claims) -> Result<Self, Rejection> {
        claims.check()?;
        Ok(Self { signature: Bytes(key.sign(&claims.message(ledger)?).to_bytes()), claims })
    }

    pub(super) fn is_signed(&self, member: Key, ledger: &[u8; 32]) -> Result<bool, StateError> {
        Ok(member.signed(&self.claims.message(ledger)?, &self.signature.0))
    }
}

impl Papers {
    /// The format that this release writes.
    pub const VERSION: u32 = 1;

    /// Papers that lead to the founding validators.
    pub fn new(genesis: Genesis, certificate: Certificate) -> Self {
        Self { version: Self::VERSION, certificate, genesis, handovers: Vec::new() }
    }

    /// Reads the file.
    pub fn parse(source: &Source) -> Result<Self, Problem> {
        // No line is shown, in case this is the private key that goes with them.
        let malformed = |error| {
            let problem = Problem { excerpt: None, ..source.json_problem(&error) };
            problem.hint("give the file that `hearthgate-validator certify` made")
        };
        serde_json::from_str::<Versioned>(&source.text).map_err(malformed)?.check(Self::VERSION, &source.name)?;
        let papers: Self = serde_json::from_str(&source.text).map_err(malformed)?;
        papers.genesis.check().map_err(|error| Problem::new(&source.name, error))?;
        Ok(papers)
    }
}

impl Claims {
    fn message(&self, ledger: &[u8; 32]) -> Result<Vec<u8>, StateError> {
        Ok([b"hearthgate certificate v1\n".as_slice(), ledger, &encode("the certificate", self)?].concat())
    }

    pub(super) fn check(&self) -> Result<(), Rejection> {
        [&self.name].into_iter().chain(&self.limit).try_for_each(|name| check_name(name))?;
        if !self.key.is_sound() {
            return Err(refuse(self.key, "it is not a usable public key; copy it again"));
        }
        if matches!(self.role, Role::Member | Role::Validator) {
            return Err(refuse(&self.name, "a member or validator is admitted by a motion, not by a certificate"));
        }
        if encode("the attributes", &self.attrs)?.len() > ATTRIBUTE_BYTES {
            return Err(refuse(&self.name, format_args!("its attributes take more than {ATTRIBUTE_BYTES} bytes")));
        }
        free_values::check(self.attrs.values())
            .map_err(|cause| refuse(&self.name, format_args!("its attributes hold {cause}")))
    }

    pub(super) fn signer(&self, revoked: Option<Timestamp>) -> Signer {
        Signer { role: self.role, name: self.name.clone(), member: self.member.clone(), expires: self.expires, revoked }
    }
}
