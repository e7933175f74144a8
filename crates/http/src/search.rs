//! AuthZEN's searches, with paging.

use std::mem;

use axum::extract::Request as HttpRequest;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use hearthgate_contracts::certificates::Scope;
use hearthgate_types::limits::PAGE_ITEMS;
use hearthgate_types::{BadRequest, Json, Object, Request, Target};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::call::Call;
use crate::reply::{self, Reply};
use crate::routes::Api;

/// What a page token holds. It is not signed: a forged one only picks where the caller's own search goes on.
#[derive(Serialize, Deserialize)]
struct Cursor {
    /// Part of a hash of the search, which must not change between pages.
    search: [u8; 6],
    limit: usize,
    after: Option<String>,
}

pub(crate) async fn search(api: &Api, request: HttpRequest, target: Target) -> Reply {
    let mut call = Call::read(api, request, Scope::Decide).await?;
    let page = BadRequest::optional(&mut call.body, "", "page")?;
    let request = open_request(mem::take(&mut call.body), target)?;
    let mut cursor = Cursor::new(&page, target, &request)?;
    let found = api.gateway.search(&call.credential, target, &request, cursor.after.as_deref(), cursor.limit).await?;

    let result = |name| match target {
        Target::Subject => json!({ "type": request.subject.entity.kind, "id": name }),
        Target::Resource => json!({ "type": request.resource.entity.kind, "id": name }),
        Target::Action => json!({ "name": name }),
    };
    cursor.after = found.names.last().map(ToString::to_string).or(cursor.after);
    let next_token = if found.more { BASE64_URL_SAFE_NO_PAD.encode(json!(cursor).to_string()) } else { String::new() };
    reply::json(&json!({
        "page": { "next_token": next_token, "count": found.names.len() },
        "context": { "record": found.index() },
        "results": found.names.iter().map(result).collect::<Vec<_>>(),
    }))
}

/// The request with an empty name where the search is open, whatever the caller put there.
fn open_request(mut body: Object, target: Target) -> Result<Request, BadRequest> {
    let (member, key) = match target {
        Target::Subject => ("subject", "id"),
        Target::Resource => ("resource", "id"),
        Target::Action => ("action", "name"),
    };
    if target == Target::Action {
        body.insert(member.into(), Json::Object(Object::new()));
    }
    if let Some(Json::Object(open)) = body.get_mut(member) {
        open.insert(key.into(), "".into());
    }
    Request::from_object(body)
}

impl Cursor {
    fn new(page: &Object, target: Target, request: &Request) -> Result<Self, BadRequest> {
        let bad = |cause: &str| BadRequest(cause.into());
        let digest = Sha256::digest(serde_json::to_vec(&(target, request)).map_err(|error| bad(&error.to_string()))?);
        let search = std::array::from_fn(|at| digest[at]);
        let limit = match page.get("limit") {
            None | Some(Json::Null) => None,
            Some(&Json::Int(limit @ 0..)) => Some(limit.min(PAGE_ITEMS as i64) as usize),
            Some(_) => return Err(bad("page.limit must be a whole number, 0 or more")),
        };
        let token = page.get("token").filter(|token| **token != Json::Null && token.as_str() != Some(""));
        let Some(token) = token else { return Ok(Self { search, limit: limit.unwrap_or(PAGE_ITEMS), after: None }) };
        let bytes = token.as_str().and_then(|token| BASE64_URL_SAFE_NO_PAD.decode(token).ok());
        match bytes.and_then(|bytes| serde_json::from_slice::<Self>(&bytes).ok()).filter(|it| it.limit <= PAGE_ITEMS) {
            None => Err(bad("page.token is not one that this gateway gave")),
            Some(cursor) if cursor.search == search && limit.is_none_or(|limit| limit == cursor.limit) => Ok(cursor),
            Some(_) => Err(bad("the request has changed since page.token was given")),
        }
    }
}
