//! Responses, and the statuses of refusals.

use axum::body::Body;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use hearthgate_gateway::Refusal;
use hearthgate_types::BadRequest;
use serde::Serialize;

pub(crate) const JSON: &str = "application/json";

pub(crate) type Reply = Result<Response, Failure>;

/// A call that gets no answer, with the cause.
pub(crate) struct Failure(pub(crate) StatusCode, pub(crate) String);

pub(crate) fn json(value: &impl Serialize) -> Reply {
    let bytes =
        serde_json::to_vec(value).map_err(|error| Failure(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
    Ok(typed(JSON, bytes))
}

pub(crate) fn text(text: String) -> Reply {
    let mut response = typed("text/plain; charset=utf-8", text);
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    Ok(response)
}

pub(crate) fn typed(content_type: &'static str, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let mut response = typed(JSON, serde_json::json!({ "error": self.1 }).to_string());
        *response.status_mut() = self.0;
        if self.0 == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static(r#"Bearer realm="hearthgate""#));
        }
        response
    }
}

impl From<BadRequest> for Failure {
    fn from(BadRequest(cause): BadRequest) -> Self {
        Self(StatusCode::BAD_REQUEST, cause)
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        let status = match refusal {
            Refusal::Unknown(_) => StatusCode::UNAUTHORIZED,
            Refusal::Forbidden(_) => StatusCode::FORBIDDEN,
            Refusal::Missing(_) => StatusCode::NOT_FOUND,
            Refusal::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Refusal::Busy(_) => StatusCode::TOO_MANY_REQUESTS,
            Refusal::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self(status, refusal.to_string())
    }
}
