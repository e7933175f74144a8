//! Reads a call: its credential first, and only then its body.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::Request;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, ORIGIN};
use axum::http::request::Parts;
use axum::http::{Extensions, HeaderMap, StatusCode};
use hearthgate_contracts::certificates::Scope;
use hearthgate_gateway::{Credential, Presented, Refusal, Signed};
use hearthgate_types::limits::BODY_BYTES;
use hearthgate_types::{BadRequest, Json, Object};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use tokio::sync::SemaphorePermit;
use tokio::time::timeout;

use crate::certificates::Handshake;
use crate::reply::{Failure, JSON};
use crate::routes::Api;
use crate::signature::ContentDigest;

/// How long a caller has to send its body.
const BODY_TIME: Duration = Duration::from_secs(10);
/// A body that may be larger than this waits for a turn, which bounds memory.
pub(crate) const SMALL_BODY: u64 = 8 * 1024;
/// So does one that may take more memory than this once it is parsed,
const SMALL_TREE: usize = 256 * 1024;
/// of which each array or object takes about this.
const CONTAINER_BYTES: usize = 640;

type Parser<Parsed> = fn(&[u8]) -> Result<Parsed, BadRequest>;

/// A known caller's body.
pub(crate) struct Call<'a, Parsed = Object> {
    pub(crate) credential: Credential,
    pub(crate) body: Parsed,
    turn: Option<SemaphorePermit<'a>>,
}

impl<'a> Call<'a> {
    pub(crate) async fn read(api: &'a Api, request: Request, scope: impl Into<Option<Scope>>) -> Result<Self, Failure> {
        Self::read_by(api, request, scope.into(), BadRequest::body).await
    }

    /// Waits for a turn if this is a batch whose defaults would take much memory, once each item has them.
    pub(crate) async fn make_room(&mut self, api: &'a Api) {
        let Some(Json::List(items)) = self.body.get("evaluations") else { return };
        let defaults = self.body.iter().filter(|(key, _)| *key != "evaluations");
        let each: usize =
            defaults.map(|(_, it)| 64 * it.count(|_| true) + CONTAINER_BYTES * it.count(Json::is_container)).sum();
        if self.turn.is_none() && each * items.len() > SMALL_TREE {
            self.turn = api.large_bodies.acquire().await.ok();
        }
    }
}

impl<'a, Parsed> Call<'a, Parsed> {
    pub(crate) async fn read_by(
        api: &'a Api,
        request: Request,
        scope: Option<Scope>,
        parse: Parser<Parsed>,
    ) -> Result<Self, Failure> {
        let (head, mut body) = request.into_parts();
        let call = Self::from_parts(api, &head, &mut body, scope, parse).await;
        if call.is_err() {
            drain(body);
        }
        call
    }

    async fn from_parts(
        api: &'a Api,
        head: &Parts,
        body: &mut Body,
        scope: Option<Scope>,
        parse: Parser<Parsed>,
    ) -> Result<Self, Failure> {
        let too_large = || Refusal::TooLarge(format!("the body is larger than {} MiB", BODY_BYTES >> 20));
        let credential = credential(&head.headers, &head.extensions)?;
        api.gateway.admit(&credential, scope).await?;
        if body.size_hint().lower() > BODY_BYTES as u64 {
            return Err(too_large().into());
        }
        let media_type = head.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
        if !media_type.is_some_and(|media_type| media_type.trim().eq_ignore_ascii_case(JSON)) {
            return Err(BadRequest("Content-Type must be application/json".into()).into());
        }
        let turn = match body.size_hint().upper() {
            Some(length) if length <= SMALL_BODY => None,
            _ => api.large_bodies.acquire().await.ok(),
        };
        let bytes = collect(body, BODY_BYTES, too_large).await?;
        if matches!(credential, Credential::Signed(_))
            && !head.extensions.get::<ContentDigest>().is_some_and(|digest| digest.fits(&bytes))
        {
            return Err(Refusal::Unknown("the body does not fit the signed Content-Digest").into());
        }
        let weight =
            16 * bytes.len() + CONTAINER_BYTES * bytes.iter().filter(|byte| matches!(byte, b'{' | b'[')).count();
        let turn = if turn.is_none() && weight > SMALL_TREE { api.large_bodies.acquire().await.ok() } else { turn };
        Ok(Self { credential, body: parse(&bytes)?, turn })
    }
}

pub(crate) async fn collect(body: &mut Body, most: usize, too_large: impl Fn() -> Refusal) -> Result<Bytes, Failure> {
    match timeout(BODY_TIME, Limited::new(body, most).collect()).await {
        Ok(Ok(collected)) => Ok(collected.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large().into()),
        Ok(Err(error)) => Err(BadRequest(format!("the body cannot be read: {error}")).into()),
        Err(_) => Err(Failure(StatusCode::REQUEST_TIMEOUT, "the body took more than 10 seconds".into())),
    }
}

/// A token or a presentation, or else the request's signature, or else the connection's certificate.
pub(crate) fn credential(headers: &HeaderMap, extensions: &Extensions) -> Result<Credential, Refusal> {
    if let Some(secret) = bearer(headers) {
        return Ok(Credential::token(secret));
    }
    if let Some(presented) = extensions.get::<Arc<Presented>>() {
        return Ok(Credential::Presented(presented.clone()));
    }
    match (extensions.get::<Arc<Signed>>(), extensions.get::<Handshake>()) {
        (Some(signed), _) => Ok(Credential::Signed(signed.clone())),
        // A browser presents its certificate for any page that asks, so another site could act with it.
        (None, Some(_)) if headers.contains_key(ORIGIN) => {
            Err(Refusal::Unknown("a client certificate does not count in a request from a web page"))
        }
        (None, Some(Handshake(certificate))) => Ok(certificate.clone()),
        (None, None) => {
            Err(Refusal::Unknown("send a token in the header `Authorization: Bearer TOKEN`, or use a certificate"))
        }
    }
}

pub(crate) fn bearer(headers: &HeaderMap) -> Option<&[u8]> {
    authorization(headers, "Bearer")
}

/// What follows the scheme in the `Authorization` header, if it is this one.
pub(crate) fn authorization<'a>(headers: &'a HeaderMap, scheme: &str) -> Option<&'a [u8]> {
    let (named, rest) = headers.get(AUTHORIZATION)?.as_bytes().split_at_checked(scheme.len())?;
    (named.eq_ignore_ascii_case(scheme.as_bytes()) && rest.starts_with(b" ")).then(|| rest.trim_ascii())
}

/// Closing on a caller that is still sending would reset the connection before it reads the cause.
pub(crate) fn drain(mut body: Body) {
    if !body.is_end_stream() {
        tokio::spawn(timeout(BODY_TIME, async move { while let Some(Ok(_)) = body.frame().await {} }));
    }
}
