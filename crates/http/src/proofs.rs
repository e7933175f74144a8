//! Checkpoints, receipts and consistency proofs.

use axum::extract::{Query, Request};
use hearthgate_types::{BadRequest, Bytes, RecordIndex};
use serde::Deserialize;

use crate::call::credential;
use crate::reply::{self, Reply};
use crate::routes::Api;

pub(crate) async fn checkpoint(api: &Api, request: Request) -> Reply {
    let credential = credential(request.headers(), request.extensions())?;
    reply::text(api.gateway.checkpoint(&credential).await?)
}

pub(crate) async fn receipt(api: &Api, request: Request) -> Reply {
    let credential = credential(request.headers(), request.extensions())?;
    let index = request.uri().path().rsplit('/').next().and_then(|index| index.parse().ok());
    let index = index.ok_or_else(|| BadRequest("the path must end in a record's index".into()))?;
    reply::text(api.gateway.receipt(&credential, RecordIndex(index)).await?.to_string())
}

pub(crate) async fn consistency(api: &Api, request: Request) -> Reply {
    #[derive(Deserialize)]
    struct Sizes {
        from: u64,
        to: u64,
    }
    let credential = credential(request.headers(), request.extensions())?;
    let Query(Sizes { from, to }) =
        Query::try_from_uri(request.uri()).map_err(|error| BadRequest(error.body_text()))?;
    let proof = api.gateway.consistency(&credential, from, to).await?;
    reply::text(proof.iter().map(|hash| format!("{}\n", Bytes(hash.0))).collect())
}
