//! Commands that the gateway decides and then carries out, and the approval of held ones.

use std::sync::Arc;

use axum::extract::Request;
use axum::http::StatusCode;
use hearthgate_contracts::certificates::Scope;
use hearthgate_devices::{Dispatcher, Ending};
use hearthgate_gateway::{Approver, Hold, Refusal};
use hearthgate_types::{BadRequest, DeviceId, Intent, Json, Order, RecordIndex, quoted};
use serde_json::json;

use crate::call::{Call, credential};
use crate::reply::{self, Reply};
use crate::routes::Api;

pub(crate) async fn command(api: &Api, request: Request) -> Reply {
    let Call { credential, mut body, .. } = Call::read(api, request, Scope::Act).await?;
    let device = DeviceId(BadRequest::name(&mut body, "", "device")?);
    let action = BadRequest::name(&mut body, "", "action")?;
    let order =
        Order::from_action(&action, body.remove("value").filter(|value| *value != Json::Null)).map_err(BadRequest)?;
    if let Some(key) = body.keys().next() {
        return Err(BadRequest(format!("{} is not one of device, action and value", quoted(&key))).into());
    }
    finish(api, async move |dispatcher| dispatcher.order(&credential, &Intent { device, order }).await).await
}

pub(crate) async fn holds(api: &Api, request: Request) -> Reply {
    let credential = credential(request.headers(), request.extensions())?;
    let holds = api.gateway.holds_for(&credential).await?;
    reply::json(&json!({ "holds": holds.iter().map(Hold::public).collect::<Vec<_>>() }))
}

pub(crate) async fn approve(api: &Api, request: Request) -> Reply {
    let (approver, id) = ruling_on(&request)?;
    finish(api, async move |dispatcher| dispatcher.approve(&approver, id).await).await
}

pub(crate) async fn reject(api: &Api, request: Request) -> Reply {
    let (approver, id) = ruling_on(&request)?;
    finish(api, async move |dispatcher| dispatcher.reject(&approver, id).await).await
}

fn ruling_on(request: &Request) -> Result<(Approver, RecordIndex), reply::Failure> {
    let approver = Approver::Caller(credential(request.headers(), request.extensions())?);
    let id = request.uri().path().split('/').nth(2).and_then(|id| id.parse().ok());
    Ok((approver, RecordIndex(id.ok_or_else(|| BadRequest("a hold's id is a record's index".into()))?)))
}

/// Runs the work to its end even if the caller hangs up, so that what is recorded as allowed is also sent.
async fn finish<F>(api: &Api, work: impl FnOnce(Arc<Dispatcher>) -> F) -> Reply
where
    F: Future<Output = Result<Ending, Refusal>> + Send + 'static,
{
    let ending = tokio::spawn(work(api.dispatcher.clone())).await.map_err(|_| Refusal::Unavailable)??;
    let mut response = reply::json(&ending)?;
    *response.status_mut() = match ending {
        Ending::Done { .. } | Ending::Rejected { .. } => StatusCode::OK,
        Ending::Held { .. } => StatusCode::ACCEPTED,
        Ending::Refused { .. } => StatusCode::FORBIDDEN,
        Ending::Failed { .. } => StatusCode::BAD_GATEWAY,
    };
    Ok(response)
}
