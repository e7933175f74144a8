//! Who is calling, and what they may ask.

use std::borrow::Cow;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use hearthgate_contracts::certificates::{Scope, Token};
use hearthgate_types::{Bytes, Facts, Object, Request};
use jiff::Timestamp;
use sha2::{Digest, Sha256};
use smol_str::{SmolStr, format_smolstr};

use crate::Refusal;

/// What a caller presents.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Credential {
    /// The hash of a token's secret.
    Token(Bytes<32>),
}

impl Credential {
    /// The credential of whoever holds this secret.
    pub fn token(secret: &[u8]) -> Self {
        Self::Token(hash(secret))
    }
}

/// A caller that the ledger knows.
#[derive(Clone)]
pub(crate) struct Caller {
    /// How records name it.
    pub(crate) name: SmolStr,
    /// `context.auth`.
    pub(crate) auth: Arc<Object>,
    pub(crate) token: Token,
}

impl Caller {
    pub(crate) fn holding(token: Token) -> Self {
        Self { name: format_smolstr!("token:{}", token.name), auth: Facts::auth(&["token"], false), token }
    }

    /// With no scope named, any will do.
    pub(crate) fn admit(&self, scope: Option<Scope>, now: Timestamp) -> Result<(), Refusal> {
        if now >= self.token.expires {
            return Err(Refusal::Unknown("the token has expired"));
        }
        match scope {
            Some(scope) if !self.has(scope) => Err(Refusal::Forbidden(format!("the token lacks the scope {scope}"))),
            _ => Ok(()),
        }
    }

    pub(crate) fn has(&self, scope: Scope) -> bool {
        self.token.scopes.contains(&scope)
    }

    /// A caller tied to a subject asks only as that subject, and is not believed about
    /// itself or about the resource: it has an interest in the answer.
    pub(crate) fn confine<'a>(&self, mut request: Cow<'a, Request>) -> Result<Cow<'a, Request>, Refusal> {
        let Some(subject) = &self.token.subject else { return Ok(request) };
        if request.subject.entity != *subject {
            tracing::warn!(caller = %self.name, "refused a request made as another subject");
            return Err(Refusal::Forbidden(format!("the token may ask only as {subject}")));
        }
        if !(request.subject.properties.is_empty() && request.resource.properties.is_empty()) {
            request.to_mut().subject.properties.clear();
            request.to_mut().resource.properties.clear();
        }
        Ok(request)
    }
}

/// A new token's secret and its hash. The secret has 256 random bits, so a plain hash protects it.
pub(crate) fn new_secret() -> (String, Bytes<32>) {
    let secret = format!("hg_{}", BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>()));
    let hash = hash(secret.as_bytes());
    (secret, hash)
}

fn hash(secret: &[u8]) -> Bytes<32> {
    Bytes(Sha256::digest(secret).into())
}
