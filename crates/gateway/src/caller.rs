//! Who is calling, and what they may ask.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use hearthgate_contracts::certificates::holders::Holder;
use hearthgate_contracts::certificates::{Scope, Token};
use hearthgate_identity::Proof;
use hearthgate_types::{Bytes, EntityId, Facts, Object, Request};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use smol_str::{SmolStr, format_smolstr};

use crate::{Outside, Presented, Refusal, Signed};

/// What a caller presents, or what an edge vouches for.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Credential {
    /// The hash of a token's secret.
    Token(Bytes<32>),
    /// The hash of a client certificate whose key the caller has proved to hold.
    Certificate(Bytes<32>),
    /// One request, signed with a certificate's key.
    #[serde(skip)]
    Signed(Arc<Signed>),
    /// One request, signed by a presentation of private credentials.
    Presented(Arc<Presented>),
    /// A user name that the broker accepted.
    Login(SmolStr),
    /// An MQTT client whose name is not known or not believed. It asks as `User::"mqtt:anonymous"`.
    Anonymous,
    /// Someone who has signed in.
    Session {
        /// Who.
        subject: EntityId,
        /// With what.
        proof: Proof,
    },
    /// An order that came through the consortium.
    Order(Box<Outside>),
    /// Someone who can read the home's folder, and so could change any rule, asking as a subject.
    Local {
        /// Their account, as changes name it.
        by: SmolStr,
        /// Who they ask as.
        subject: EntityId,
    },
}

impl Credential {
    /// What every token's secret starts with.
    pub const TOKEN_PREFIX: &str = "hg_";
    pub(crate) const UNKNOWN_CERTIFICATE: Refusal = Refusal::Unknown("the certificate is unknown or revoked");

    /// The credential of whoever holds this secret.
    pub fn token(secret: &[u8]) -> Self {
        Self::Token(hash(secret))
    }

    /// The credential of whoever finished a TLS handshake with this certificate, in DER.
    pub fn certificate(der: &[u8]) -> Self {
        Self::Certificate(hash(der))
    }

    /// What is left of it when its request is over.
    pub(crate) fn lasting(&self) -> Self {
        match self {
            Self::Signed(signed) => Self::Certificate(signed.certificate),
            other => other.clone(),
        }
    }
}

/// A caller that the gateway accepts.
#[derive(Clone)]
pub(crate) struct Caller {
    /// How records name it.
    pub(crate) name: SmolStr,
    /// `context.auth`.
    pub(crate) auth: Arc<Object>,
    /// The one subject that it asks as, if it is tied to one.
    pub(crate) subject: Option<EntityId>,
    /// Records from before this are of an earlier caller with the same name.
    pub(crate) since: Timestamp,
    /// The request, if it is a signed one.
    pub(crate) signed: Option<Arc<Signed>>,
    /// The order, if the caller is one.
    pub(crate) outside: Option<Box<Outside>>,
    expires: Timestamp,
    scopes: BTreeSet<Scope>,
}

impl Caller {
    pub(crate) fn holding(token: Token) -> Self {
        let Token { name, subject, created: since, expires, scopes, .. } = token;
        let (name, auth) = (format_smolstr!("token:{name}"), Facts::auth(&["token"], false));
        Self { name, auth, subject, since, signed: None, outside: None, expires, scopes }
    }

    /// One for each of a holder's certificates, which differ only in when they end.
    pub(crate) fn certified(holder: &Holder) -> impl Iterator<Item = (Credential, Arc<Self>)> {
        holder.certificates().map(|certificate| {
            let caller = Self {
                name: format_smolstr!("certificate:{}", holder.name),
                auth: Facts::auth(&["certificate"], false),
                subject: holder.subject.clone(),
                since: holder.created,
                signed: None,
                outside: None,
                expires: certificate.expires,
                scopes: holder.scopes.clone(),
            };
            (Credential::Certificate(certificate.hash), Arc::new(caller))
        })
    }

    /// A holder of private credentials. They get no receipt: a record holds the home's facts, such as who is in.
    pub(crate) fn visiting(name: SmolStr, holder: EntityId, auth: Arc<Object>, expires: Timestamp) -> Self {
        let scopes = [Scope::Decide, Scope::Act].into();
        Self { name, auth, subject: Some(holder), since: Timestamp::MAX, signed: None, outside: None, expires, scopes }
    }

    /// The caller, if the credential is one that an edge vouches for.
    pub(crate) fn vouched(credential: &Credential) -> Option<Self> {
        let (name, factors, subject): (SmolStr, &[&str], _) = match credential {
            Credential::Token(_) | Credential::Certificate(_) | Credential::Signed(_) | Credential::Presented(_) => {
                return None;
            }
            Credential::Login(user) => ("mqtt".into(), &["broker"], EntityId::user(user.clone())),
            Credential::Anonymous => ("mqtt".into(), &[], EntityId::user("mqtt:anonymous")),
            Credential::Session { subject, proof } => ("session".into(), proof.factors(), subject.clone()),
            Credential::Order(order) => (order.name(), &["order"], order.subject.clone()),
            Credential::Local { by, subject } => (by.clone(), &["local"], subject.clone()),
        };
        let outside = if let Credential::Order(order) = credential { Some(order.clone()) } else { None };
        let (auth, scopes) = (Facts::auth(factors, false), [Scope::Act].into());
        Some(Self {
            name,
            auth,
            subject: Some(subject),
            since: Timestamp::MAX,
            signed: None,
            expires: outside.as_ref().map_or(Timestamp::MAX, |order| order.expires),
            outside,
            scopes,
        })
    }

    /// With no scope named, any will do.
    pub(crate) fn admit(&self, scope: Option<Scope>, now: Timestamp) -> Result<(), Refusal> {
        if now >= self.expires {
            return Err(Refusal::Unknown(if self.outside.is_some() {
                "the order has expired"
            } else if self.kind() == "token" {
                "the token has expired"
            } else {
                "the certificate has expired"
            }));
        }
        match scope {
            Some(scope) if !self.has(scope) => {
                Err(Refusal::Forbidden(format!("the {} lacks the scope {scope}", self.kind())))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn has(&self, scope: Scope) -> bool {
        self.scopes.contains(&scope)
    }

    pub(crate) fn actor(&self) -> Result<&EntityId, Refusal> {
        self.subject.as_ref().ok_or_else(|| Refusal::Forbidden(format!("the {} is not tied to a subject", self.kind())))
    }

    /// A caller tied to a subject asks only as that subject, and is not believed about
    /// itself or about the resource: it has an interest in the answer.
    pub(crate) fn confine<'a>(&self, mut request: Cow<'a, Request>) -> Result<Cow<'a, Request>, Refusal> {
        let Some(subject) = &self.subject else { return Ok(request) };
        if request.subject.entity != *subject {
            tracing::warn!(caller = %self.name, "refused a request made as another subject");
            return Err(Refusal::Forbidden(format!("the {} may ask only as {subject}", self.kind())));
        }
        if !(request.subject.properties.is_empty() && request.resource.properties.is_empty()) {
            request.to_mut().subject.properties.clear();
            request.to_mut().resource.properties.clear();
        }
        Ok(request)
    }

    fn kind(&self) -> &'static str {
        if self.name.starts_with("certificate:") { "certificate" } else { "token" }
    }
}

/// A new token's secret and its hash. The secret has 256 random bits, so a plain hash protects it.
pub(crate) fn new_secret() -> (String, Bytes<32>) {
    let secret = format!("{}{}", Credential::TOKEN_PREFIX, random_secret());
    let hash = hash(secret.as_bytes());
    (secret, hash)
}

pub(crate) fn random_secret() -> String {
    BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>())
}

pub(crate) fn hash(secret: &[u8]) -> Bytes<32> {
    Bytes(Sha256::digest(secret).into())
}
