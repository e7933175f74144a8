//! Callers that prove private credentials.

use std::net::IpAddr;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use axum::http::header::CACHE_CONTROL;
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode};
use hearthgate_credentials::{Fault, Presentation};
use hearthgate_gateway::{Arrival, Presented, Refusal, Turned};
use serde_json::json;

use crate::call::{self, SMALL_BODY};
use crate::reply::{self, Failure, Reply};
use crate::routes::Api;

pub(crate) fn is_presented(request: &Request) -> bool {
    call::authorization(request.headers(), Presentation::SCHEME).is_some()
}

/// Gives the request back with its presentation verified, recorded and among its extensions.
pub(crate) async fn receive(api: &Api, request: Request, address: IpAddr) -> Result<Request, Failure> {
    let (mut head, mut body) = request.into_parts();
    // The caller is a stranger until the body is read, so it gets no more than any caller has without a turn.
    let too_large = || Refusal::TooLarge(format!("a presentation signs a body of at most {} KiB", SMALL_BODY >> 10));
    let bytes = call::collect(&mut body, SMALL_BODY as usize, too_large).await.inspect_err(|_| call::drain(body))?;
    let Parts { method, uri, headers, .. } = &head;
    let arrival = Arrival {
        presentation: call::authorization(headers, Presentation::SCHEME).unwrap_or_default(),
        method: method.as_str(),
        path: uri.path_and_query().map_or("/", |path| path.as_str()),
        body: &bytes,
        address,
    };
    let presented = api.gateway.present(arrival).await?;
    head.extensions.insert(presented);
    Ok(Request::from_parts(head, Body::from(bytes)))
}

pub(crate) async fn ask(api: &Api, _: Request) -> Reply {
    unstored(reply::json(&api.gateway.ask().await?))
}

/// A token does not do, or one presentation would last for ever.
pub(crate) async fn token(api: &Api, request: Request) -> Reply {
    let presented = request.extensions().get::<Arc<Presented>>();
    let presented = presented.ok_or(Refusal::Unknown("send the header `Authorization: Presentation ...`"))?;
    let (token, expires) = api.gateway.token_for(presented)?;
    let Presented { holder, record, .. } = &**presented;
    unstored(reply::json(&json!({ "token": token, "expires": expires, "subject": holder, "record": record })))
}

fn unstored(reply: Reply) -> Reply {
    let mut response = reply?;
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    Ok(response)
}

impl From<Turned> for Failure {
    fn from(turned: Turned) -> Self {
        let status = match turned {
            Turned::Refusal(refusal) => return refusal.into(),
            Turned::Fault(Fault::Oversized) => StatusCode::PAYLOAD_TOO_LARGE,
            Turned::Fault(_) => StatusCode::UNAUTHORIZED,
        };
        Self(status, turned.to_string())
    }
}
