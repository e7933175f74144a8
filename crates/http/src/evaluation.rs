//! AuthZEN's evaluation and evaluations.

use std::mem;

use axum::extract::Request as HttpRequest;
use hearthgate_contracts::certificates::Scope;
use hearthgate_gateway::Refusal;
use hearthgate_types::{Answer, Batch, Request};

use crate::call::Call;
use crate::reply::{self, Reply};
use crate::routes::Api;

pub(crate) async fn single(api: &Api, request: HttpRequest) -> Reply {
    decide(api, Call::read(api, request, Scope::Decide).await?).await
}

pub(crate) async fn batch(api: &Api, request: HttpRequest) -> Reply {
    let mut call = Call::read(api, request, Scope::Decide).await?;
    let Some(batch) = Batch::take(&mut call.body)? else { return decide(api, call).await };
    let requests: Vec<_> = batch.items.iter().flatten().collect();
    let verdicts = api.gateway.decide(&call.credential, &requests, batch.stop_at).await?;
    reply::json(&batch.response(verdicts.iter().map(|verdict| Answer::new(verdict, Some(verdict.index())))))
}

async fn decide(api: &Api, mut call: Call<'_>) -> Reply {
    let request = Request::from_object(mem::take(&mut call.body))?;
    let verdict = api.gateway.decide(&call.credential, &[&request], None).await?.pop().ok_or(Refusal::Unavailable)?;
    reply::json(&Answer::new(&verdict, Some(verdict.index())))
}
