//! One database, over CouchDB's HTTP API.

use std::env;
use std::ops::Range;
use std::path::PathBuf;

use anyhow::{anyhow, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hearthgate_types::Problem;
use hearthgate_types::files::read_private;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use ureq::http::Method;

use super::document;
use crate::remote::{Remote, Security, excerpt};

const PASSWORD: &str = "HEARTHGATE_COUCHDB_PASSWORD";
/// CouchDB spends nearly twice as long on each document in requests of thousands.
const WRITTEN_AT_ONCE: usize = 500;
/// CouchDB lists about this many ids in the time that it takes to look one up.
const LISTED_PER_LOOKUP: u64 = 20;

#[derive(clap::Args)]
pub(crate) struct Access {
    /// The database, such as https://couch.example:6984/home
    #[arg(long, env = "HEARTHGATE_COUCHDB_URL", hide_env_values = true)]
    url: String,
    /// The CouchDB user. Its password is in HEARTHGATE_COUCHDB_PASSWORD, or in --password-file
    #[arg(long, env = "HEARTHGATE_COUCHDB_USER")]
    user: String,
    /// A file whose first line is the password, and that only you can read
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,
    #[command(flatten)]
    security: Security,
}

pub(super) struct Database {
    /// Its address.
    pub(super) name: String,
    pub(super) remote: Remote,
    user: String,
}

#[derive(Deserialize)]
pub(super) struct Info {
    pub(super) doc_count: u64,
    pub(super) compact_running: bool,
}

/// A record's document as it now is.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Revision {
    pub(super) record: u64,
    rev: String,
}

#[derive(Deserialize)]
struct Permissions {
    #[serde(default)]
    members: Members,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Members {
    names: Vec<IgnoredAny>,
    roles: Vec<IgnoredAny>,
}

#[derive(Deserialize)]
struct Rows<T> {
    rows: Vec<T>,
}

#[derive(Deserialize)]
struct Row {
    key: String,
    value: Option<Current>,
    doc: Option<Box<RawValue>>,
}

#[derive(Deserialize)]
struct Current {
    rev: String,
    #[serde(default)]
    deleted: bool,
}

#[derive(Deserialize)]
struct Written {
    error: Option<String>,
    #[serde(default)]
    id: String,
    #[serde(default)]
    reason: String,
}

impl Access {
    pub(super) fn database(&self) -> anyhow::Result<Database> {
        let password = match &self.password_file {
            Some(path) => read_private(path)?.split(['\r', '\n']).next().unwrap_or_default().into(),
            None => env::var(PASSWORD).unwrap_or_default(),
        };
        ensure!(!self.user.contains(':'), "--user: give the name alone, and the password in {PASSWORD}");
        let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{}:{password}", self.user)));
        let remote = Remote::new("--url", &self.url, &self.security, Some(basic))?;
        ensure!(!password.is_empty(), "there is no password; set {PASSWORD}, or give --password-file");
        let name = remote.path.rsplit('/').next().unwrap_or_default();
        let legal = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "_$()+-".contains(c);
        if !name.starts_with(|c: char| c.is_ascii_lowercase())
            || !name.chars().all(legal)
            || self.url.contains(['?', '#'])
        {
            bail!("--url: it must end in a database's name: a letter, then any of a to z, 0 to 9 and _$()+-");
        }
        Ok(Database { name: format!("{}{}", remote.name, remote.path), remote, user: self.user.clone() })
    }
}

impl Database {
    /// None if there is no such database.
    pub(super) fn info(&self) -> anyhow::Result<Option<Info>> {
        self.find("")
    }

    pub(super) fn existing(&self) -> anyhow::Result<Info> {
        self.ask(Method::GET, "", b"", "read it")
    }

    /// One shard keeps ranges of ids together, and one home writes no faster than that takes.
    pub(super) fn create(&self) -> anyhow::Result<()> {
        self.ask(Method::PUT, "?q=1", b"", "make it, which takes a server admin").map(|IgnoredAny| ())
    }

    /// CouchDB lets anyone read a database that names no members.
    pub(super) fn is_public(&self) -> anyhow::Result<bool> {
        let Permissions { members } = self.ask(Method::GET, "/_security", b"", "read it")?;
        Ok(members.names.is_empty() && members.roles.is_empty())
    }

    pub(super) fn design_documents(&self) -> anyhow::Result<u64> {
        let Rows::<IgnoredAny> { rows } = self.ask(Method::GET, "/_design_docs", b"", "read it")?;
        Ok(rows.len() as u64)
    }

    /// The documents that there are of these records.
    pub(super) fn within(&self, records: &Range<u64>) -> anyhow::Result<Vec<Revision>> {
        Ok(self.rows(&range(records, false))?.filter_map(live).collect())
    }

    /// As [`Database::within`], for some records in rising order.
    pub(super) fn among(&self, records: &[u64]) -> anyhow::Result<Vec<Revision>> {
        let (Some(&first), Some(&last)) = (records.first(), records.last()) else { return Ok(Vec::new()) };
        if last - first < records.len() as u64 * LISTED_PER_LOOKUP {
            let mut found = self.within(&(first..last + 1))?;
            found.retain(|it| records.binary_search(&it.record).is_ok());
            return Ok(found);
        }
        let keys: Vec<_> = records.iter().copied().map(document::id).collect();
        Ok(self.rows(&json!({ "keys": keys }))?.filter_map(live).collect())
    }

    /// The documents of these records, in order.
    pub(super) fn read(&self, records: &Range<u64>) -> anyhow::Result<Vec<(u64, Box<RawValue>)>> {
        Ok(self.rows(&range(records, true))?.filter_map(|(record, row)| Some((record, row.doc?))).collect())
    }

    /// Whether the body of this revision can still be read.
    pub(super) fn keeps(&self, Revision { record, rev }: &Revision) -> anyhow::Result<bool> {
        Ok(self.find::<IgnoredAny>(&format!("/{}?rev={rev}", document::id(*record)))?.is_some())
    }

    /// Writes documents. One that someone else has written meanwhile is left as it is.
    pub(super) fn write(&self, documents: &[Vec<u8>]) -> anyhow::Result<()> {
        documents.chunks(WRITTEN_AT_ONCE).try_for_each(|documents| self.write_at_once(documents))
    }

    fn write_at_once(&self, documents: &[Vec<u8>]) -> anyhow::Result<()> {
        let body = [&br#"{"docs":["#[..], &documents.join(&b','), b"]}"].concat();
        let results: Vec<Written> = self.ask(Method::POST, "/_bulk_docs", &body, "write to it")?;
        ensure!(results.len() == documents.len(), self.remote.outage("it did not answer for every document"));
        for Written { error, id, reason } in results {
            match error.as_deref() {
                None | Some("conflict") => {}
                Some(error) => bail!("{}: it refuses the document {id}: {error}: {reason:.200}", self.name),
            }
        }
        Ok(())
    }

    /// Leaves tombstones, which hold only an id and which replicas follow. A purge would not reach those.
    pub(super) fn delete(&self, revisions: &[Revision]) -> anyhow::Result<()> {
        let tombstone = |it: &Revision| json!({ "_id": document::id(it.record), "_rev": it.rev, "_deleted": true });
        self.write(&Vec::from_iter(revisions.iter().map(|it| tombstone(it).to_string().into_bytes())))
    }

    pub(super) fn start_compacting(&self) -> anyhow::Result<()> {
        let what = "compact it, and removed records stay in its file until then; make them an admin of the database";
        self.ask(Method::POST, "/_compact", b"", what).map(|IgnoredAny| ())
    }

    /// None if it is not there.
    pub(super) fn find<T: DeserializeOwned>(&self, path: &str) -> anyhow::Result<Option<T>> {
        let is_missing = |it: Written| it.error.is_some_and(|error| error == "not_found");
        match self.remote.send(Method::GET, path, b"")? {
            (404, body) if serde_json::from_slice(&body).is_ok_and(is_missing) => Ok(None),
            reply => self.understand(reply, "read it").map(Some),
        }
    }

    /// `what` ends the sentence "The user may not".
    pub(super) fn ask<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &[u8],
        what: &str,
    ) -> anyhow::Result<T> {
        self.understand(self.remote.send(method, path, body)?, what)
    }

    fn rows(&self, query: &Value) -> anyhow::Result<impl Iterator<Item = (u64, Row)> + use<>> {
        let Rows::<Row> { rows } = self.ask(Method::POST, "/_all_docs", query.to_string().as_bytes(), "read it")?;
        Ok(rows.into_iter().filter_map(|row| Some((document::record(&row.key)?, row))))
    }

    fn understand<T: DeserializeOwned>(&self, (status, body): (u16, Vec<u8>), what: &str) -> anyhow::Result<T> {
        let (name, user) = (&self.name, &self.user);
        let foreign = || anyhow!("{name}: its answer, {status}, is not CouchDB's: {}", excerpt(&body));
        if (200..300).contains(&status) {
            return serde_json::from_slice(&body).map_err(|error| match error.is_eof() {
                true => self.remote.outage("its answer was cut short"),
                // It may be a record, so none of it is shown.
                false => anyhow!("{name}: its answer is not CouchDB's"),
            });
        }
        let reason = serde_json::from_slice(&body).map(|Written { reason, .. }| reason).unwrap_or_default();
        Err(match status {
            401 if reason.is_empty() || reason.contains("password") => {
                Problem::new(name, format_args!("the password of the user {user:?} is wrong, or there is no such user"))
                    .into()
            }
            _ if reason.is_empty() => foreign(),
            401 | 403 => anyhow!("{name}: the user {user:?} may not {what} (CouchDB says: {reason:.200})"),
            // It was deleted or made just now, and the next try starts from that.
            404 | 409 | 412 => self.remote.outage(format_args!("{reason:.200}")),
            _ => anyhow!("{name}: it answers {status}: {reason:.200}"),
        })
    }
}

fn range(records: &Range<u64>, include_docs: bool) -> Value {
    let (start, end) = (document::id(records.start), document::id(records.end));
    json!({ "start_key": start, "end_key": end, "inclusive_end": false, "include_docs": include_docs })
}

fn live((record, row): (u64, Row)) -> Option<Revision> {
    row.value.filter(|current| !current.deleted).map(|current| Revision { record, rev: current.rev })
}
