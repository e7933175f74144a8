//! AuthZEN's evaluation and evaluations.

use std::mem;

use axum::extract::Request as HttpRequest;
use hearthgate_contracts::certificates::Scope;
use hearthgate_gateway::{Credential, Refusal};
use hearthgate_types::{Answer, Batch, Request};

use crate::call::Call;
use crate::reply::{self, Reply};
use crate::routes::Api;

pub(crate) async fn single(api: &Api, request: HttpRequest) -> Reply {
    let call = Call::read_by(api, request, Some(Scope::Decide), Request::parse).await?;
    // The other connections are read first, and then all are decided in a row, while that code is in the cache.
    tokio::task::yield_now().await;
    decide(api, &call.credential, &call.body).await
}

pub(crate) async fn batch(api: &Api, request: HttpRequest) -> Reply {
    let mut call = Call::read(api, request, Scope::Decide).await?;
    call.make_room(api).await;
    let Some(batch) = Batch::take(&mut call.body)? else {
        return decide(api, &call.credential, &Request::from_object(mem::take(&mut call.body))?).await;
    };
    let requests: Vec<_> = batch.items.iter().flatten().collect();
    let verdicts = api.gateway.decide(&call.credential, &requests, batch.stop_at).await?;
    reply::json(&batch.response(verdicts.iter().map(|verdict| Answer::new(verdict, Some(verdict.index())))))
}

async fn decide(api: &Api, credential: &Credential, request: &Request) -> Reply {
    let verdict = api.gateway.decide(credential, &[request], None).await?.pop().ok_or(Refusal::Unavailable)?;
    reply::json(&Answer::new(&verdict, Some(verdict.index())))
}
