//! Visits: requests from holders of private credentials, whom the home knows only by a pseudonym.

mod door;
mod nonces;
mod records;
mod trust;

use std::hash::{Hash, Hasher};
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use hearthgate_credentials::{Ask, Asked, Call, Disclosed, Evidence, Fault, PSEUDONYM, Presentation, Proved, Site};
use hearthgate_log::Body;
use hearthgate_types::{EntityId, Problem, RecordIndex, Source};
use jiff::{SignedDuration, Timestamp, ZonedDateTime};
use serde::{Deserialize, Serialize};

use self::door::Door;
use self::nonces::Nonces;
pub use self::records::{Visited, recheck};
pub(crate) use self::trust::Trust;
use crate::caller::new_secret;
use crate::gateway::{Attempt, seal};
use crate::recorder::Terms;
use crate::{Authority, Gateway, Home, HttpSettings, Recorded, Refusal};

/// The longest that a token for a presentation lasts.
const TOKEN_TIME: SignedDuration = SignedDuration::from_mins(15);
/// The record keeps a request's method and path, and they are the caller's own text.
const CALL_BYTES: usize = 256;

/// What a gateway keeps for visits. It holds no thread, and no table that a stranger can add to.
pub(crate) struct Visits {
    dir: PathBuf,
    site: OnceLock<Site>,
    started: Instant,
    nonces: Nonces,
    door: Door,
}

/// A request that comes with a presentation.
pub struct Arrival<'a> {
    /// The presentation's text.
    pub presentation: &'a [u8],
    /// The request's method.
    pub method: &'a str,
    /// Its path, with any query.
    pub path: &'a str,
    /// Its body.
    pub body: &'a [u8],
    /// Where it comes from.
    pub address: IpAddr,
}

/// A presentation that is verified and on record. Its issuers and the bars are looked up again at each use.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Presented {
    /// The pseudonym.
    pub holder: EntityId,
    /// The entry that keeps the proof.
    pub record: RecordIndex,
    /// When the first of its credentials lapses, or the token for it.
    pub ends: Timestamp,
    disclosed: Vec<Disclosed>,
}

/// Why a presentation is turned away.
#[derive(Debug, thiserror::Error)]
pub enum Turned {
    /// It is at fault.
    #[error(transparent)]
    Fault(#[from] Fault),
    /// The gateway refuses it for a cause of its own.
    #[error(transparent)]
    Refusal(#[from] Refusal),
}

impl Visits {
    pub(crate) fn new(home: &Home) -> Self {
        let (dir, started) = (home.dir().into(), Instant::now());
        Self { dir, site: OnceLock::new(), started, nonces: Nonces::new(rand::random()), door: Door::new() }
    }

    /// Nonces age by this, so that no change to the clock can make one usable again.
    fn seconds_running(&self) -> u64 {
        self.started.elapsed().as_secs()
    }
}

impl Home {
    /// The name under which issuers and wallets know this home.
    pub fn site(&self) -> Result<Site, Problem> {
        site(self.dir(), &self.settings().http)
    }
}

impl Gateway {
    /// What the home takes, with a nonce for one presentation. Nothing is stored.
    pub async fn ask(&self) -> Result<Ask, Refusal> {
        let (snapshot, now) = (self.latest.fresh().await?, self.local_now());
        Ok(Ask {
            audience: self.site()?.clone(),
            nonce: self.visits.nonces.issue(self.visits.seconds_running(), rand::random()),
            time: now.timestamp(),
            day: now.date(),
            issuers: snapshot.issuers(now.timestamp()).iter().map(Asked::from).collect(),
        })
    }

    /// Verifies and records a presentation. A refusal leaves no record, and is slow to come if there are many.
    pub async fn present(&self, arrival: Arrival<'_>) -> Result<Arc<Presented>, Turned> {
        // Boxed, so that a refusal waits without the memory of its presentation.
        let presented = Box::pin(self.receive(arrival)).await;
        if presented.is_err() {
            self.metrics.unauthenticated.inc();
            self.visits.door.delay_refusal().await;
        }
        presented
    }

    /// Trades a presentation for a token. It is kept in memory alone, so it ends when the gateway stops.
    pub fn token_for(&self, presented: &Presented) -> Result<(String, Timestamp), Turned> {
        let ((secret, hash), now) = (new_secret(), self.clock.now());
        let ends = presented.ends.min(now.checked_add(TOKEN_TIME).unwrap_or(now));
        self.latest.cached().trust.keep_token(hash, Presented { ends, ..presented.clone() }, now)?;
        Ok((secret, ends))
    }

    /// A stranger's questions are each a record, whatever the answer, so they draw on the pseudonym's allowance.
    pub(crate) fn charge_visitor(&self, attempt: &Attempt, records: usize) -> Result<(), Refusal> {
        match &attempt.caller.subject {
            Some(holder)
                if holder.kind == PSEUDONYM
                    && !(0..records).all(|_| self.floods.admit(holder, || "an evaluation".into(), attempt.now)) =>
            {
                Err(Refusal::Forbidden("this pseudonym has asked too often".into()))
            }
            _ => Ok(()),
        }
    }

    async fn receive(&self, arrival: Arrival<'_>) -> Result<Arc<Presented>, Turned> {
        if arrival.method.len() + arrival.path.len() > CALL_BYTES {
            return Err(Refusal::TooLarge(format!(
                "a presentation signs a method and path of {CALL_BYTES} bytes at most"
            ))
            .into());
        }
        let (snapshot, now, visits) = (self.latest.fresh().await?, self.local_now(), &self.visits);
        let call = Call::new(arrival.method, arrival.path, arrival.body);
        let listed = snapshot.issuers(now.timestamp());
        let evidence = Presentation::parse(arrival.presentation)?.screen(self.site()?, call, &listed, &now)?;
        visits.nonces.check(&evidence.presentation.nonce, visits.seconds_running())?;

        let ((evidence, proved), turn) = visits.door.in_turn(arrival.address, move || verified(evidence)).await?;
        let Proved { holder, attributes, .. } = proved?;
        snapshot.trust.check_bar(&holder)?;
        // Each visit is a record on the disk, so it draws on the allowance that the holder's refusals do.
        if !self.floods.admit(&holder, || "a presentation".into(), now.timestamp()) {
            return Err(Refusal::Busy("this pseudonym has presented too often").into());
        }
        visits.nonces.spend(&evidence.presentation.nonce, visits.seconds_running())?;
        turn.was_worth_it();

        let entry = records::entry(&evidence, holder.clone(), attributes, arrival.body).ok_or(Refusal::Unavailable)?;
        let leaf = seal(Body::Visit(entry), now.timestamp())?;
        let recorded = self.recorder.record(Terms::default(), vec![(leaf, ())]).await.map_err(Refusal::from)?;
        let ends = evidence.parts().map(|(part, card)| part.disclosed.terms.end(card, &now)).min();
        Ok(Arc::new(Presented {
            holder,
            record: recorded.first().map(Recorded::index).ok_or(Refusal::Unavailable)?,
            ends: ends.unwrap_or(Timestamp::MIN),
            disclosed: evidence.presentation.credentials.into_iter().map(|part| part.disclosed).collect(),
        }))
    }

    fn site(&self) -> Result<&Site, Refusal> {
        if let Some(site) = self.visits.site.get() {
            return Ok(site);
        }
        let site = site(&self.visits.dir, &self.settings.http).map_err(crate::HomeError::from)?;
        Ok(self.visits.site.get_or_init(|| site))
    }

    fn local_now(&self) -> ZonedDateTime {
        self.clock.now().to_zoned_datetime(self.settings.time_zone.clone())
    }
}

/// The same command, given again with another presentation of the same things, is the same held command.
impl PartialEq for Presented {
    fn eq(&self, other: &Self) -> bool {
        self.holder == other.holder && self.disclosed == other.disclosed
    }
}

impl Eq for Presented {}

impl Hash for Presented {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.holder.hash(state);
    }
}

fn verified(evidence: Evidence) -> (Evidence, Result<Proved, Fault>) {
    let proved = evidence.verify();
    (evidence, proved)
}

/// A home has one name, or a holder could have a pseudonym under each.
fn site(dir: &Path, http: &HttpSettings) -> Result<Site, Problem> {
    match &http.public_url {
        Some(url) if http.certificate.is_some() || !http.trusted_proxies.is_empty() => url.parse().map_err(|_| {
            Problem::new("[http] public_url", "it must start with https:// for private credentials to name this home")
        }),
        _ => Ok(Site::of_authority(&Authority::read_certificate(&Source::read(&Authority::certificate_path(dir))?)?)),
    }
}
