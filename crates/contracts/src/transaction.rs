//! Changes, and the signatures that authorise them.

use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use hearthgate_credentials::Listing;
use hearthgate_policy::{Entity, Pass, RuleFiles};
use hearthgate_types::{Binding, Bytes, DeviceId, EntityId};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use smol_str::SmolStr;

use crate::StateError;
use crate::certificates::Token;
use crate::certificates::holders::{Holder, Renewal};
use crate::consents::Consent;
use crate::devices::{NewDevice, Readdressed};
use crate::entities::Edit;
use crate::membership::{Cap, Membership};
use crate::resources::Resource;

/// What a transaction asks for.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Change {
    /// Start a ledger, whose one signer is this transaction's.
    Found,
    /// Accept this signer in place of this transaction's.
    ReplaceSigner(Bytes<32>),
    /// Record that the home has a new TLS authority, by the SHA-256 of its certificate.
    NoteAuthority(Bytes<32>),
    /// Replace the schema and the policies.
    ApplyRules(RuleFiles),
    /// Put an earlier version of the schema and policies in force again.
    RollBack(u32),
    /// Add or replace these entities.
    Import(Vec<Entity>),
    /// Add an entity that is not there.
    Add(Entity),
    /// Change part of an entity.
    Edit(Edit),
    /// Remove an entity, with its address, tokens, certificates and passes.
    Remove(EntityId),
    /// Add devices.
    AddDevices(Vec<NewDevice>),
    /// Change a device and its address.
    EditDevice(Edit, Binding),
    /// Change the addresses of many devices, unless one has been changed since it was read.
    Readdress(Vec<Readdressed>),
    /// Add or replace a tariff, signal or threshold.
    SetResource(SmolStr, Resource),
    /// Remove a tariff, signal or threshold.
    RemoveResource(SmolStr),
    /// List an issuer of private credentials, or change what it vouches for.
    TrustIssuer(Box<Listing>),
    /// Take an issuer off the list.
    DistrustIssuer(SmolStr),
    /// Refuse a pseudonym, whatever it proves.
    Bar(SmolStr),
    /// Stop refusing a pseudonym.
    Unbar(SmolStr),
    /// Join a consortium, or change what is shared with it.
    Join(Box<Membership>),
    /// Leave the consortium, and all of its tasks.
    Leave,
    /// Take part in a federated task.
    OptIn(Box<Consent>),
    /// Stop taking part in the task of this name.
    OptOut(SmolStr),
    /// Hold a device to an order's limit.
    Cap(Cap),
    /// Drop the limit that this member put on this device.
    Uncap(SmolStr, DeviceId),
    /// End every limit on a device early.
    Lift(DeviceId),
    /// Give a pass.
    Grant(Pass),
    /// Take a pass back.
    RevokePass(SmolStr),
    /// Accept a new token.
    IssueToken(Token),
    /// Stop accepting a token.
    RevokeToken(SmolStr),
    /// Accept a new holder's certificate.
    IssueCertificate(Box<Holder>),
    /// Accept another certificate of a holder.
    RenewCertificate(Box<Renewal>),
    /// Stop accepting all of a holder's certificates.
    RevokeCertificate(SmolStr),
    /// Stop accepting all but a holder's newest certificate.
    RevokeEarlierCertificates(SmolStr),
}

/// A change, signed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Transaction {
    /// The name of the ledger that it is for, so that no other accepts it.
    pub ledger: String,
    /// How many transactions its signer made before, so that it counts once.
    pub sequence: u64,
    /// The person that the signer acts for.
    pub by: SmolStr,
    /// What it asks for.
    pub change: Change,
    /// Keeps anyone from guessing an erased change by its digest.
    pub salt: Bytes<16>,
    /// The signer's Ed25519 key.
    pub signer: Bytes<32>,
    /// The signature, which a log entry lets anyone check without the change itself.
    pub signature: Bytes<64>,
}

impl Transaction {
    /// Signs a change. `salt` must be random.
    pub fn sign(
        key: &SigningKey,
        ledger: &str,
        sequence: u64,
        by: &str,
        change: Change,
        salt: [u8; 16],
    ) -> Result<Self, StateError> {
        let (signer, signature) = (Bytes(key.verifying_key().to_bytes()), Bytes([0; 64]));
        let unsigned =
            Self { ledger: ledger.into(), sequence, by: by.into(), change, salt: Bytes(salt), signer, signature };
        Ok(Self { signature: Bytes(key.sign(unsigned.message()?.as_bytes()).to_bytes()), ..unsigned })
    }

    /// The SHA-256 of the salt and the change as JSON.
    pub fn digest(&self) -> Result<Bytes<32>, StateError> {
        let mut hasher = Sha256::new_with_prefix(self.salt.0);
        serde_json::to_writer(&mut hasher, &self.change).map_err(|error| StateError(error.to_string()))?;
        Ok(Bytes(hasher.finalize().into()))
    }

    pub(crate) fn is_signed(&self) -> Result<bool, StateError> {
        let (message, signature) = (self.message()?, Signature::from_bytes(&self.signature.0));
        let key = VerifyingKey::from_bytes(&self.signer.0);
        Ok(key.and_then(|key| key.verify_strict(message.as_bytes(), &signature)).is_ok())
    }

    fn message(&self) -> Result<String, StateError> {
        Ok(format!("hearthgate transaction v1\n{}\n{}\n{}\n{}\n", self.ledger, self.sequence, self.digest()?, self.by))
    }
}
