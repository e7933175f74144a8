//! What a Fabric channel's peers sign, and how anyone with the genesis file checks it. It needs no gRPC.

use std::collections::BTreeSet;

use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1, UnparsedPublicKey};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use x509_parser::pem::parse_x509_pem;
use x509_parser::time::ASN1Time;

use crate::{ChainError, Genesis, Hash, MAX_VALIDATORS, Member, Row, decode, encode};

const WHAT: &str = "Fabric's answer";
const VERSION: u8 = 1;

/// Where on Fabric a consortium runs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Channel {
    /// The channel's name.
    pub channel: String,
    /// The name that the chaincode has there.
    pub chaincode: String,
    /// The organisations whose peers run the chaincode. An answer counts once more than half have signed it.
    pub endorsers: Vec<Organisation>,
}

/// An organisation that endorses.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Organisation {
    /// Its MSP id.
    pub msp: String,
    /// The certificates that may issue its peers', in PEM.
    pub authorities: Vec<String>,
}

/// What the chaincode answers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Statement {
    /// The id of the genesis.
    pub ledger: Hash,
    /// The caller's time, which each endorser found close to its own, in milliseconds since 1970.
    pub time_ms: i64,
    /// What came of the call.
    pub says: Says,
}

/// What came of a call to the chaincode.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Says {
    /// The ledger would be founded.
    Founded,
    /// A transaction would come to this. It counts only once Fabric has committed it.
    Ran {
        /// The transaction's id.
        id: Hash,
        /// The contracts' answer.
        outcome: Vec<u8>,
        /// The minimal entry of a full evaluation, which the block keeps for good.
        entry: Option<Vec<u8>>,
    },
    /// These are all the committed rows under some prefixes.
    Rows {
        /// The hash of the prefixes.
        asked: Hash,
        /// The rows.
        #[serde(deserialize_with = "crate::counted")]
        rows: Vec<Row>,
        /// An event that holds one of these means that the rows may have changed.
        #[serde(deserialize_with = "crate::counted")]
        tags: Vec<[u8; 8]>,
    },
}

/// A statement, as peers signed it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endorsed {
    /// Fabric's `ProposalResponsePayload`.
    pub response: Vec<u8>,
    /// Each peer's `SerializedIdentity`, and its signature.
    #[serde(deserialize_with = "crate::counted")]
    pub signatures: Vec<(Vec<u8>, Vec<u8>)>,
}

impl Channel {
    /// How many organisations must sign.
    pub fn majority(&self) -> usize {
        self.endorsers.len() / 2 + 1
    }

    /// The genesis of a consortium on this channel. A member's name is its MSP id.
    pub fn found(self, name: &str, time: Timestamp, members: Vec<Member>) -> Result<Genesis, ChainError> {
        let (version, epoch_length, fabric) = (Genesis::VERSION, Genesis::EPOCH_LENGTH, Some(self.into()));
        let genesis =
            Genesis { version, name: name.into(), time, epoch_length, members, validators: Vec::new(), fabric };
        genesis.check().map(|()| genesis)
    }

    pub(crate) fn fault(&self) -> Result<(), String> {
        let mut seen = BTreeSet::new();
        if !(1..=MAX_VALIDATORS).contains(&self.endorsers.len()) {
            return Err(format!("it has {} endorsers, and needs 1 to {MAX_VALIDATORS}", self.endorsers.len()));
        }
        let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        for name in [&self.channel, &self.chaincode].into_iter().chain(self.endorsers.iter().map(|it| &it.msp)) {
            if !(1..250).contains(&name.len()) || !name.bytes().all(plain) {
                return Err(format!("{name:?} cannot name a channel, a chaincode or an MSP"));
            }
        }
        match self.endorsers.iter().find(|it| !seen.insert(&it.msp) || it.authorities.is_empty()) {
            Some(it) => Err(format!("the endorser {} is named twice, or has no authority", it.msp)),
            None => Ok(()),
        }
    }
}

impl Statement {
    /// Its bytes.
    pub fn encode(&self) -> Vec<u8> {
        encode(&(VERSION, self))
    }

    /// Its time. One beyond the calendar reads as the earliest.
    pub fn time(&self) -> Timestamp {
        Timestamp::from_millisecond(self.time_ms).unwrap_or(Timestamp::MIN)
    }
}

impl Endorsed {
    /// The statement, for someone who trusts whoever handed it over.
    pub fn unchecked(&self) -> Result<Statement, ChainError> {
        // ProposalResponsePayload.extension, ChaincodeAction.response, Response.payload.
        match nested(&self.response, &[2, 3, 3]) {
            Some([VERSION, statement @ ..]) => decode(WHAT, statement),
            Some(&[version, ..]) if version > VERSION => Err(ChainError::Newer { what: WHAT, version: version.into() }),
            _ => Err(ChainError::malformed(WHAT, "it is not from hearthgate's chaincode")),
        }
    }

    /// The statement and the organisations that signed it, if those are enough. It needs no network, and so
    /// knows of no certificate that was revoked.
    pub fn check<'a>(&self, genesis: &'a Genesis) -> Result<(Statement, Vec<&'a str>), ChainError> {
        let statement = self.unchecked()?;
        let channel = genesis.fabric.as_deref().filter(|_| statement.ledger == genesis.id());
        let channel = channel.ok_or(ChainError::OtherLedger)?;
        // ProposalResponsePayload.extension, ChaincodeAction.chaincode_id, ChaincodeID.name.
        if nested(&self.response, &[2, 4, 2]) != Some(channel.chaincode.as_bytes()) {
            return Err(ChainError::NotEndorsed(format!("it is not from the chaincode {}", channel.chaincode)));
        }
        let (mut signers, mut doubt) = (Vec::new(), String::new());
        for organisation in &channel.endorsers {
            let own = |(identity, _): &&(Vec<u8>, _)| nested(identity, &[1]) == Some(organisation.msp.as_bytes());
            let Some((identity, signature)) = self.signatures.iter().find(own) else { continue };
            match self.signed(organisation, identity, signature, statement.time()) {
                Ok(()) => signers.push(organisation.msp.as_str()),
                Err(cause) => doubt = format!("; the certificate from {} {cause}", organisation.msp),
            }
        }
        let (count, all, needed) = (signers.len(), channel.endorsers.len(), channel.majority());
        if count < needed {
            let cause = format!("{count} of {all} organisations signed it, and {needed} must{doubt}");
            return Err(ChainError::NotEndorsed(cause));
        }
        Ok((statement, signers))
    }

    fn signed(
        &self,
        by: &Organisation,
        identity: &[u8],
        signature: &[u8],
        time: Timestamp,
    ) -> Result<(), &'static str> {
        let (_, pem) = parse_x509_pem(nested(identity, &[2]).unwrap_or_default()).map_err(|_| "is unreadable")?;
        let peer = pem.parse_x509().map_err(|_| "is unreadable")?;
        let issued = |authority: &String| {
            let (_, pem) = parse_x509_pem(authority.as_bytes()).ok()?;
            peer.verify_signature(Some(pem.parse_x509().ok()?.public_key())).ok()
        };
        by.authorities.iter().find_map(issued).ok_or("is not from an authority that the genesis file names")?;
        // Homes hold certificates from the same authorities.
        if !peer.subject().iter_organizational_unit().any(|unit| unit.as_str() == Ok("peer")) {
            return Err("is not a peer's: it has no OU=peer");
        }
        if !ASN1Time::from_timestamp(time.as_second()).is_ok_and(|time| peer.validity().is_valid_at(time)) {
            return Err("was not valid at the time");
        }
        let key = UnparsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, &peer.public_key().subject_public_key.data);
        key.verify(&[&self.response, identity].concat(), signature).map_err(|_| "did not sign these bytes")
    }
}

/// The bytes at a path of field numbers in a protobuf message. Postcard spells numbers and lengths as protobuf does.
fn nested<'a>(message: &'a [u8], path: &[u64]) -> Option<&'a [u8]> {
    path.iter().try_fold(message, |mut rest, &wanted| {
        loop {
            let (tag, value) = postcard::take_from_bytes::<u64>(rest).ok()?;
            rest = match (tag & 7, tag >> 3 == wanted) {
                (0, _) => postcard::take_from_bytes::<u64>(value).ok()?.1,
                (2, false) => postcard::take_from_bytes::<&[u8]>(value).ok()?.1,
                (2, true) => return postcard::from_bytes(value).ok(),
                _ => return None,
            };
        }
    })
}
