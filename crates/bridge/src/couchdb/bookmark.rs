//! How far a mirror has got. It is kept in the database itself, so the two are lost or restored together.

use hearthgate_gateway::Home;
use hearthgate_log::Frontier;
use hearthgate_types::{Bytes, Problem, Versioned};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use ureq::http::Method;

use super::database::{Database, Revision};

/// A local document has no old revisions, and no query or replica shows it.
const PATH: &str = "/_local/hearthgate";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Bookmark {
    version: u32,
    /// The name of the home's log.
    log: String,
    /// The size and root of a tree that has every record that the database may have. It is saved before they are.
    pub(super) tree: (u64, Bytes<32>),
    /// The records before this one are dealt with.
    pub(super) done: u64,
    /// The records before this one are gone by retention.
    pub(super) expired: u64,
    /// How many documents the database should have, those that are not records included.
    pub(super) documents: u64,
    /// The last revision that was deleted, until compaction has removed its body. It is saved before the deletion.
    pub(super) deleted: Option<Revision>,
}

impl Bookmark {
    /// The start of a mirror in a database that has these design documents, and nothing else.
    pub(super) fn first(home: &Home, documents: u64) -> Self {
        let (log, tree) = (home.public_key().origin().to_owned(), (0, Bytes(Frontier::default().root().0)));
        Self { version: VERSION, log, tree, done: 0, expired: 0, documents, deleted: None }
    }

    /// The database's bookmark, which must be of this home and of this history.
    pub(super) fn read(database: &Database, home: &Home) -> anyhow::Result<Option<Self>> {
        let Some(stored) = database.find::<Box<RawValue>>(PATH)? else { return Ok(None) };
        let fault = |cause: &str| Problem::new(&database.name, cause).hint("name a new database, or delete this one");
        let damaged = |_| fault("its bookmark, _local/hearthgate, is damaged");
        serde_json::from_str::<Versioned>(stored.get()).map_err(damaged)?.check(VERSION, &database.name)?;
        let it: Self = serde_json::from_str(stored.get()).map_err(damaged)?;
        if it.log != home.public_key().origin() {
            let cause = format!("it mirrors another home, or this one before a restore: the log {:.60}", it.log);
            return Err(Problem::new(&database.name, cause).hint("each home needs a database of its own").into());
        }
        let (size, root) = it.tree;
        if it.done > size || it.expired > size {
            return Err(fault("its bookmark, _local/hearthgate, is past its own tree").into());
        }
        if size > home.reader().head()?.size || Frontier::load(home.reader(), size)?.root().0 != root.0 {
            return Err(
                fault("it has records that the home's log does not; was the home restored from a backup?").into()
            );
        }
        Ok(Some(it))
    }

    pub(super) fn save(&self, database: &Database) -> anyhow::Result<()> {
        database.ask(Method::PUT, PATH, &serde_json::to_vec(self)?, "write to it").map(|IgnoredAny| ())
    }
}
