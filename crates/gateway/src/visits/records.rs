//! Visits in the log: what is kept, and how it is checked again.

use hearthgate_credentials::{Call, Evidence};
use hearthgate_log::{Body, Entry, Filter, Visit};
use hearthgate_store::{Line, Reader, Scan, StoreError};
use hearthgate_types::{EntityId, Json, Object, RecordIndex};
use jiff::Timestamp;

/// A command has three known fields. Any other body may hold what no rule sees, which stays out of the log.
const COMMANDS: &str = "/commands";
const COMMAND_BYTES: usize = 1024;

/// A visit, with its place in the log.
pub struct Visited {
    /// Its entry.
    pub record: RecordIndex,
    /// Its time.
    pub time: Timestamp,
    /// What it proved.
    pub visit: Visit,
}

impl Visited {
    /// Hands each visit to `take`, newest first, until that gives false.
    pub fn each(log: &Reader, mut take: impl FnMut(Self) -> bool) -> Result<(), StoreError> {
        let filter = Filter { about: vec![Visit::mark()], ..Filter::default() };
        log.scan(&Scan { filter, first: 0, newest_first: true }, |record, line| {
            let Line::Entry(bytes) = line else { return Ok(true) };
            Ok::<_, StoreError>(match Entry::parse(bytes).map_err(|error| StoreError::bad_entry(record.0, error))? {
                Entry { body: Body::Visit(visit), time, .. } => take(Self { record, time, visit }),
                _ => true,
            })
        })
    }
}

/// Verifies a recorded visit's proofs again, and that they say what its entry says. It needs no home.
pub fn recheck(visit: &Visit, time: Timestamp) -> Result<Evidence, String> {
    let evidence: Evidence = serde_json::from_str(&visit.evidence.to_string())
        .map_err(|error| format!("its evidence cannot be read: {error}"))?;
    let proved = evidence.verify().map_err(|fault| fault.to_string())?;
    let Call { method, path, .. } = &evidence.call;
    if visit.about.first() != Some(&proved.holder)
        || visit.attributes != proved.attributes
        || !visit.issuers.iter().eq(evidence.issuers.iter().map(|card| card.name()))
        || visit.command.as_ref().is_some_and(|body| Call::new(method, path, body.as_bytes()) != evidence.call)
    {
        return Err("the entry does not say what its proofs show".into());
    }
    if evidence.parts().any(|(part, card)| part.disclosed.terms.period != card.period_at(time)) {
        return Err("a credential was not valid at the entry's time".into());
    }
    Ok(evidence)
}

pub(super) fn entry(evidence: &Evidence, holder: EntityId, attributes: Object, body: &[u8]) -> Option<Visit> {
    let is_command = evidence.call.path == COMMANDS && body.len() <= COMMAND_BYTES;
    Some(Visit {
        about: vec![holder, Visit::mark()],
        attributes,
        issuers: evidence.issuers.iter().map(|card| card.name().clone()).collect(),
        command: str::from_utf8(body).ok().filter(|_| is_command).map(String::from),
        evidence: Json::parse(&serde_json::to_vec(evidence).ok()?).ok()?,
    })
}
