//! Callers that hold a certificate: their signed requests, and their renewals.

use std::sync::Arc;

use axum::body::HttpBody;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use hearthgate_gateway::{Applicant, Credential, Signed};
use hearthgate_types::{BadRequest, Json, Source};
use serde_json::json;

use crate::call::{self, Call};
use crate::reply::{self, Failure, Reply};
use crate::routes::Api;
use crate::signature::{self, Offered, Target};

/// The certificate that a connection's handshake proved, among the extensions of its requests.
#[derive(Clone)]
pub(crate) struct Handshake(pub(crate) Credential);

/// A token comes first, so a signature that is meant for someone else does no harm.
pub(crate) fn is_signed(request: &Request) -> bool {
    request.headers().contains_key(signature::INPUT) && call::bearer(request.headers()).is_none()
}

/// Answers a signed request through `route`, and holds the answer back until the nonce is on disk.
pub(crate) async fn answer_signed<F>(api: &Api, request: Request, route: impl FnOnce(Request) -> F) -> Response
where
    F: Future<Output = Response>,
{
    let (mut head, body) = request.into_parts();
    let signed = match verify(api, &mut head, !body.is_end_stream()).await {
        Ok(signed) => signed,
        Err(failure) => {
            call::drain(body);
            return failure.into_response();
        }
    };
    let response = route(Request::from_parts(head, body)).await;
    // A refused request is spent too: sent again when the rules have changed, it might pass.
    match api.gateway.spend(&signed).await {
        Err(refusal) if response.status() != StatusCode::SERVICE_UNAVAILABLE => Failure::from(refusal).into_response(),
        _ => response,
    }
}

pub(crate) async fn renew(api: &Api, request: Request) -> Reply {
    let call = Call::read(api, request, None).await?;
    let text = call.body.get("csr").and_then(Json::as_str).ok_or_else(|| BadRequest("csr must be a string".into()))?;
    let applicant = Applicant::from_request(&Source::new("csr", text)).map_err(|it| BadRequest(it.to_string()))?;
    let certificate = api.gateway.renew(&call.credential, &applicant).await?;
    reply::json(&json!({ "certificate": certificate.pem, "expires": certificate.expires }))
}

/// Leaves the credential and the body's digest in the extensions. The body is not read for a stranger.
async fn verify(api: &Api, head: &mut Parts, has_body: bool) -> Result<Arc<Signed>, Failure> {
    let refused = |cause| Failure(StatusCode::UNAUTHORIZED, cause);
    let snapshot = api.gateway.snapshot().await?;
    let target = Target::of(head, api.scheme, api.public_url.as_deref()).map_err(BadRequest)?;
    let offered = Offered::pick(&head.headers, |keyid| snapshot.holder(keyid).is_some()).map_err(refused)?;
    let digest = offered.check_coverage(head, &target, has_body).map_err(refused)?;
    let base = offered.base(head, &target).map_err(refused)?;
    let signed = api.gateway.verify(&offered.over(&base).map_err(refused)?).await?;
    head.extensions.insert(signed.clone());
    if let Some(digest) = digest {
        head.extensions.insert(digest);
    }
    Ok(signed)
}
