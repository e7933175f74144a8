//! What a home asks for, and what a holder answers.

use std::collections::BTreeSet;
use std::fmt;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use hearthgate_types::{Bytes, Object};
use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::json;
use sha2::{Digest, Sha256};
use smol_str::SmolStr;

use crate::bbs::Pseudonym;
use crate::{Fault, IssuerId, Listing, Site, Terms};

/// A value that a home gives out and takes back once.
pub type Nonce = Bytes<32>;

/// What a home tells anyone who wants to present.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ask {
    /// The home's name for itself.
    pub audience: Site,
    /// For one presentation.
    pub nonce: Nonce,
    /// The home's clock.
    pub time: Timestamp,
    /// The date in the home.
    pub day: Date,
    /// Whose word counts, and for what.
    pub issuers: Vec<Asked>,
}

/// The attributes that a home takes from one issuer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Asked {
    /// The issuer.
    pub id: IssuerId,
    /// The home's name for it.
    pub name: SmolStr,
    /// The attributes.
    pub attributes: BTreeSet<SmolStr>,
}

/// The HTTP request that a presentation signs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Call {
    /// Its method.
    pub method: String,
    /// Its path, with any query.
    pub path: String,
    /// The SHA-256 of its body.
    pub body: Bytes<32>,
}

/// Proofs of a few credentials, made for one call to one home. Its text goes in the `Authorization` header.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Presentation {
    /// The home.
    pub audience: Site,
    /// From that home's [`Ask`].
    pub nonce: Nonce,
    /// A digest of the audience, the nonce and the call. With it a refusal can name its cause at no cost.
    pub signs: Bytes<32>,
    /// The credentials.
    pub credentials: Vec<Part>,
}

/// The proof of one credential.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Part {
    /// All that it tells.
    pub disclosed: Disclosed,
    /// The holder, to this audience.
    pub pseudonym: Pseudonym,
    /// The BBS proof.
    #[serde(serialize_with = "to_base64", deserialize_with = "from_base64")]
    pub proof: Vec<u8>,
}

/// What a home learns of one credential.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Disclosed {
    /// Who vouches.
    pub issuer: IssuerId,
    /// For what.
    pub attributes: Object,
    /// For how long.
    pub terms: Terms,
    /// Whether it was issued for the audience alone.
    pub for_this_site: bool,
}

impl From<&Listing> for Asked {
    fn from(Listing { card, vouches }: &Listing) -> Self {
        Self { id: card.id().clone(), name: card.name().clone(), attributes: vouches.clone() }
    }
}

impl Call {
    /// A request with this method, path and body.
    pub fn new(method: &str, path: &str, body: &[u8]) -> Self {
        Self { method: method.into(), path: path.into(), body: Bytes(Sha256::digest(body).into()) }
    }

    pub(crate) fn digest(&self, audience: &Site, nonce: &Nonce) -> Bytes<32> {
        let whole = json!(["hearthgate presentation v1", audience, nonce, self.method, self.path, self.body]);
        Bytes(Sha256::digest(whole.to_string()).into())
    }
}

impl Presentation {
    /// The scheme of its `Authorization` header.
    pub const SCHEME: &str = "Presentation";
    /// The most that its text may have.
    pub const BYTES: usize = 8 * 1024;
    /// The most credentials that it may have.
    pub const CREDENTIALS: usize = 4;

    /// Reads its text, which is its JSON in base64url.
    pub fn parse(text: &[u8]) -> Result<Self, Fault> {
        if text.len() > Self::BYTES {
            return Err(Fault::Oversized);
        }
        let json = BASE64_URL_SAFE_NO_PAD.decode(text).map_err(|_| Fault::Malformed("it is not base64url".into()))?;
        serde_json::from_slice(&json).map_err(|error| Fault::Malformed(format!("{:.200}", error.to_string())))
    }
}

impl fmt::Display for Presentation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_vec(self).map_err(|_| fmt::Error)?))
    }
}

/// What each proof signs: the call, and what all of them disclose, so that none can be dropped or swapped.
pub(crate) fn proof_header<'a>(signs: &Bytes<32>, all: impl Iterator<Item = &'a Disclosed>) -> Vec<u8> {
    let all = all.map(|it| json!([it.issuer, it.terms.period, it.terms.day, it.for_this_site, it.attributes]));
    json!([signs, all.collect::<Vec<_>>()]).to_string().into_bytes()
}

fn to_base64<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
}

fn from_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(de::Error::custom)
}
