//! AuthZEN's evaluations request, and the responses to it.

use serde::Serialize;

use crate::limits::{BATCH_BYTES, BATCH_ITEMS, JSON_CONTAINERS};
use crate::{BadRequest, Json, Object, Outcome, RecordIndex, Request, Verdict};

/// Several evaluations in one request.
#[derive(Debug)]
pub struct Batch {
    /// The evaluations with their defaults filled in, up to a malformed one that ends the batch.
    pub items: Vec<Result<Request, BadRequest>>,
    /// The decision after which no more are made.
    pub stop_at: Option<bool>,
}

impl Batch {
    /// Takes the batch out of a body. A body with no evaluations is a single request, and is left as it is.
    pub fn take(body: &mut Object) -> Result<Option<Self>, BadRequest> {
        let items = match body.remove("evaluations") {
            None | Some(Json::Null) => Vec::new(),
            Some(Json::List(items)) if items.len() <= BATCH_ITEMS => items,
            Some(Json::List(_)) => return Err(BadRequest(format!("evaluations has more than {BATCH_ITEMS} items"))),
            Some(other) => return Err(BadRequest(format!("evaluations must be an array, not {}", other.sort()))),
        };
        if items.is_empty() {
            return Ok(None);
        }
        let semantic = BadRequest::optional(body, "", "options")?.remove("evaluations_semantic");
        let stop_at = match semantic.as_ref().filter(|semantic| **semantic != Json::Null).map(Json::as_str) {
            None | Some(Some("execute_all")) => None,
            Some(Some("deny_on_first_deny")) => Some(false),
            Some(Some("permit_on_first_permit")) => Some(true),
            Some(_) => {
                let known = "execute_all, deny_on_first_deny or permit_on_first_permit";
                return Err(BadRequest(format!("options.evaluations_semantic must be {known}")));
            }
        };
        let defaults: Vec<_> =
            ["subject", "action", "resource", "context"].iter().filter_map(|&key| body.remove_entry(key)).collect();
        let lacks = |item: &Json, key: &str| item.get(key).is_none_or(|value| *value == Json::Null);
        let copies = |key| items.iter().filter(|item| lacks(item, key)).count();
        let copied = |size: fn(&Json) -> usize| defaults.iter().map(|(key, it)| size(it) * copies(key)).sum::<usize>();
        if copied(|it| it.to_string().len()) > BATCH_BYTES
            || copied(|it| it.count(Json::is_container)) > JSON_CONTAINERS
        {
            let most = format!("{} MiB or {JSON_CONTAINERS} arrays and objects", BATCH_BYTES >> 20);
            return Err(BadRequest(format!("the defaults, copied into each item, pass {most}")));
        }
        let mut batch = Self { items: Vec::with_capacity(items.len()), stop_at };
        for item in items {
            let inherited: Vec<_> = defaults.iter().filter(|(key, _)| lacks(&item, key)).cloned().collect();
            batch.items.push(match item {
                Json::Object(mut members) => {
                    members.extend(inherited);
                    Request::from_object(members)
                }
                other => Err(BadRequest(format!("an evaluation must be an object, not {}", other.sort()))),
            });
            if stop_at == Some(false) && batch.items.last().is_some_and(Result::is_err) {
                break;
            }
        }
        Ok(Some(batch))
    }

    /// The response, given the answers to the well-formed items as far as they were decided.
    pub fn response<'a>(&'a self, answers: impl IntoIterator<Item = Answer<'a>>) -> impl Serialize + 'a {
        #[derive(Serialize)]
        struct Response<'a> {
            evaluations: Vec<Answer<'a>>,
        }
        let (mut answers, mut evaluations) = (answers.into_iter(), Vec::<Answer<'a>>::new());
        for item in &self.items {
            if evaluations.last().is_some_and(|last| self.stop_at == Some(last.decision)) {
                break;
            }
            evaluations.extend(item.as_ref().map_or_else(|bad| Some(Answer::malformed(bad)), |_| answers.next()));
        }
        Response { evaluations }
    }
}

/// AuthZEN's response to one evaluation.
#[derive(Debug, Serialize)]
pub struct Answer<'a> {
    decision: bool,
    #[serde(skip_serializing_if = "Details::is_empty")]
    context: Details<'a>,
}

#[derive(Debug, Default, Serialize)]
struct Details<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    record: Option<RecordIndex>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a str>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    needs_approval: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Fault<'a>>,
}

#[derive(Debug, Serialize)]
struct Fault<'a> {
    status: u16,
    message: &'a str,
}

impl<'a> Answer<'a> {
    /// The answer for a verdict, and the record of it if there is one.
    pub fn new(verdict: &'a Verdict, record: Option<RecordIndex>) -> Self {
        let (reason, needs_approval) = (verdict.reason.as_deref(), verdict.outcome == Outcome::Hold);
        Self { decision: verdict.allowed(), context: Details { record, reason, needs_approval, error: None } }
    }

    /// The answer for an item that is not a request.
    pub fn malformed(bad: &'a BadRequest) -> Self {
        let error = Some(Fault { status: 400, message: &bad.0 });
        Self { decision: false, context: Details { error, ..Details::default() } }
    }
}

impl Details<'_> {
    fn is_empty(&self) -> bool {
        self.record.is_none() && self.reason.is_none() && self.error.is_none()
    }
}
