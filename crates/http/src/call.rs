//! Reads a call: its token first, and only then its body.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use hearthgate_contracts::certificates::Scope;
use hearthgate_gateway::{Credential, Refusal};
use hearthgate_types::limits::BODY_BYTES;
use hearthgate_types::{BadRequest, Object};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use tokio::sync::SemaphorePermit;
use tokio::time::timeout;

use crate::reply::{Failure, JSON};
use crate::routes::Api;

/// How long a caller has to send its body.
const BODY_TIME: Duration = Duration::from_secs(10);
/// A body that may be larger than this waits for a turn, which bounds memory.
const SMALL_BODY: u64 = 8 * 1024;

/// A known caller's JSON object.
pub(crate) struct Call<'a> {
    pub(crate) credential: Credential,
    pub(crate) body: Object,
    _turn: Option<SemaphorePermit<'a>>,
}

impl<'a> Call<'a> {
    pub(crate) async fn read(api: &'a Api, request: Request, scope: Scope) -> Result<Self, Failure> {
        let (head, mut body) = request.into_parts();
        let call = Self::from_parts(api, &head.headers, &mut body, scope).await;
        if call.is_err() && !body.is_end_stream() {
            // Closing on a caller that is still sending would reset the connection before it reads the cause.
            tokio::spawn(timeout(BODY_TIME, async move { while let Some(Ok(_)) = body.frame().await {} }));
        }
        call
    }

    async fn from_parts(api: &'a Api, headers: &HeaderMap, body: &mut Body, scope: Scope) -> Result<Self, Failure> {
        let too_large = || Refusal::TooLarge(format!("the body is larger than {} MiB", BODY_BYTES >> 20));
        let credential = credential(headers)?;
        api.gateway.admit(&credential, scope).await?;
        if body.size_hint().lower() > BODY_BYTES as u64 {
            return Err(too_large().into());
        }
        let media_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
        if !media_type.is_some_and(|media_type| media_type.trim().eq_ignore_ascii_case(JSON)) {
            return Err(BadRequest("Content-Type must be application/json".into()).into());
        }
        let turn = match body.size_hint().upper() {
            Some(length) if length <= SMALL_BODY => None,
            _ => api.large_bodies.acquire().await.ok(),
        };
        let bytes = match timeout(BODY_TIME, Limited::new(body, BODY_BYTES).collect()).await {
            Ok(Ok(collected)) => collected.to_bytes(),
            Ok(Err(error)) if error.is::<LengthLimitError>() => return Err(too_large().into()),
            Ok(Err(error)) => return Err(BadRequest(format!("the body cannot be read: {error}")).into()),
            Err(_) => return Err(Failure(StatusCode::REQUEST_TIMEOUT, "the body took more than 10 seconds".into())),
        };
        Ok(Self { credential, body: BadRequest::body(&bytes)?, _turn: turn })
    }
}

pub(crate) fn credential(headers: &HeaderMap) -> Result<Credential, Refusal> {
    match headers.get(AUTHORIZATION).and_then(|value| value.as_bytes().split_at_checked("Bearer ".len())) {
        Some((scheme, secret)) if scheme.eq_ignore_ascii_case(b"Bearer ") => Ok(Credential::token(secret.trim_ascii())),
        _ => Err(Refusal::Unknown("send a token in the header `Authorization: Bearer TOKEN`")),
    }
}
