//! A home: a folder of settings, keys and a ledger, and the changes made to it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicI64;

use hearthgate_contracts::certificates::{Scope, Token};
use hearthgate_contracts::{Change, State, Transaction, devices};
use hearthgate_dialects::Directory;
use hearthgate_log::{Body, Entry, PublicKey};
use hearthgate_store::{Reader, Store, Writer};
use hearthgate_types::{DeviceId, EntityId, Problem, RecordIndex, Source};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

use crate::accounts::PASS_LINKS;
use crate::founding::{Founding, Plan};
use crate::keys::{Keys, create_file};
use crate::{Authority, Clock, HomeError, Network, Settings, caller, starter};

pub(crate) const DATABASE: &str = "hearthgate.db";

/// An open home. Any number of processes may have the same one open.
pub struct Home {
    dir: PathBuf,
    settings: Arc<Settings>,
    clock: Clock,
    pub(crate) keys: Arc<Keys>,
    pub(crate) store: Store,
    /// Stands in for the validators that the genesis names.
    pub(crate) network: Option<Arc<dyn Network>>,
    /// The last stamp on a call to the consortium. All connections share it, so that none repeats another's.
    pub(crate) stamp: Arc<AtomicI64>,
}

/// A change that is on disk and in force.
#[derive(Debug)]
pub struct Committed {
    /// Its entry in the log.
    pub record: RecordIndex,
    /// What it did, in words.
    pub what: String,
    /// What is legal but is probably a mistake.
    pub warnings: Vec<Problem>,
}

/// The right to serve a home. The system takes it back when the process ends, however it ends.
pub struct Lease(#[expect(dead_code, reason = "held for its lock")] File);

impl Lease {
    pub(crate) fn take(dir: &Path) -> Result<Self, HomeError> {
        let path = dir.join("serve.lock");
        let file = File::create(&path).map_err(HomeError::file(&path))?;
        match file.try_lock() {
            Ok(()) => Ok(Self(file)),
            Err(TryLockError::Error(error)) => Err(HomeError::file(&path)(error)),
            Err(TryLockError::WouldBlock) => {
                let problem = Problem::new(dir.display(), "another `hearthgate serve` is running on this home");
                Err(problem.hint("stop it first").into())
            }
        }
    }
}

impl Home {
    /// Makes a home. After a crash or a failure it can be run again.
    pub fn init(dir: &Path, time_zone: &str, with_starter: bool, by: &str, clock: Clock) -> Result<Self, HomeError> {
        let text = starter::settings(time_zone);
        let settings = Settings::parse(&Source::new(Settings::FILE, &text))?;
        let founding = Founding::begin(dir, &text, if with_starter { Plan::Starter } else { Plan::Empty }, &[])?;
        Keys::generate(dir)?;
        Authority::generate(dir, clock.now())?;
        let (keys, store) = (Arc::new(Keys::load(dir)?), Store::create(&dir.join(DATABASE))?);
        let mut home = Self {
            dir: dir.into(),
            settings: Arc::new(settings),
            clock,
            keys,
            store,
            network: None,
            stamp: Arc::default(),
        };
        home.commit(by, Change::Found)?;
        if with_starter {
            for (name, text) in starter::FILES {
                create_file(&dir.join(starter::DIR).join(name), text, 0o644)?;
            }
            for change in starter::changes() {
                home.commit(by, change)?;
            }
        }
        founding.finish()?;
        Ok(home)
    }

    /// Where a home is unless a command is told otherwise.
    pub fn usual_dir() -> Option<PathBuf> {
        Some(std::env::home_dir()?.join(".hearthgate"))
    }

    /// Opens a home that exists.
    pub fn open(dir: &Path, clock: Clock) -> Result<Self, HomeError> {
        if dir.is_file() {
            let problem = Problem::new(dir.display(), "this is a file, and a home is a folder");
            return Err(problem.hint("if it is a backup, make a home of it with `hearthgate restore`").into());
        }
        let path = dir.join(Settings::FILE);
        if !fs::exists(&path).map_err(HomeError::file(&path))? {
            let problem = Problem::new(dir.display(), "there is no home here");
            return Err(problem.hint("make one with `hearthgate init`, or name its folder with --dir").into());
        }
        Self::open_with(dir, Settings::parse(&Source::read(&path)?)?, clock)
    }

    pub(crate) fn open_with(dir: &Path, settings: Settings, clock: Clock) -> Result<Self, HomeError> {
        let (keys, store) = (Arc::new(Keys::load(dir)?), open_store(dir)?);
        Ok(Self {
            dir: dir.into(),
            settings: Arc::new(settings),
            clock: clock.checked_against(store.reader()),
            keys,
            store,
            network: None,
            stamp: Arc::default(),
        })
    }

    /// Another connection to the same home, for another thread.
    pub fn reopen(&self) -> Result<Self, HomeError> {
        let (dir, settings, clock, keys) =
            (self.dir.clone(), self.settings.clone(), self.clock.clone(), self.keys.clone());
        Ok(Self {
            store: open_store(&dir)?,
            dir,
            settings,
            clock,
            keys,
            network: self.network.clone(),
            stamp: self.stamp.clone(),
        })
    }

    /// Reaches the consortium through `network`, in place of its validators.
    #[must_use]
    pub fn through(self, network: Arc<dyn Network>) -> Self {
        Self { network: Some(network), ..self }
    }

    /// Takes the right to serve this home, which one process holds at a time.
    pub fn lease(&self) -> Result<Lease, HomeError> {
        Lease::take(&self.dir)
    }

    /// The folder.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The settings.
    pub fn settings(&self) -> &Arc<Settings> {
        &self.settings
    }

    /// The clock.
    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    /// The home's time zone.
    pub fn zone(&self) -> &TimeZone {
        &self.settings.time_zone
    }

    /// The time in the home.
    pub fn local_now(&self) -> ZonedDateTime {
        self.clock.now().to_zoned_datetime(self.zone().clone())
    }

    /// The key that checks the receipts that this home gives now. A damaged log has one too, to be checked against.
    pub fn public_key(&self) -> PublicKey {
        self.keys.log.public(&self.reader().head().map(|head| head.checkpoint).unwrap_or_default())
    }

    /// Reads the log and the ledger's state.
    pub fn reader(&self) -> &Reader {
        self.store.reader()
    }

    /// Signs a change, runs it through the contracts and records it. It is in force for the next request.
    pub fn commit(&mut self, by: &str, change: Change) -> Result<Committed, HomeError> {
        // Once this change is the log's last entry, nothing shows that the clock has gone back.
        self.keep_endings()?;
        self.commit_alone(by, change)
    }

    pub(crate) fn commit_alone(&mut self, by: &str, mut change: Change) -> Result<Committed, HomeError> {
        loop {
            // Validating a large policy takes seconds, so it is done before the write lock is taken.
            let (time, state) = (self.clock.now(), self.store.reader().state()?);
            let (key, sequence) = self.keys.ledger(&state)?;
            // Another process has replaced the key since the state was read.
            if sequence.is_none() && self.reader().head()?.state != state.change() {
                continue;
            }
            let sequence = sequence.unwrap_or(0);
            let transaction = Transaction::sign(&key.signing_key(), &key.origin, sequence, by, change, rand::random())?;
            let effects = hearthgate_contracts::execute(&state, &transaction, time)?;
            let (basis, digest) = (state.change(), transaction.digest()?);
            change = transaction.change;
            self.check_addresses(&state, &change)?;
            let record = self.store.write(&self.keys.log, |writer| {
                if writer.state() != basis {
                    return Ok(None);
                }
                writer.change(&effects.writes)?;
                // Otherwise the next user of that name would inherit the account and its sessions.
                if let Change::Remove(user) = &change {
                    writer.discard_owned(&user.to_string(), "")?;
                    crate::model::forget(writer, user)?;
                }
                // Otherwise a link that was taken back would work again with the holder's next pass.
                for holder in effects.about.iter().filter(|_| matches!(change, Change::RevokePass(_))) {
                    writer.discard_owned(&holder.to_string(), PASS_LINKS)?;
                }
                let (what, about, ledger) = (effects.what.clone(), effects.about.clone(), writer.ledger());
                let (by, signer, signature) = (transaction.by.clone(), transaction.signer, transaction.signature);
                let change = hearthgate_log::Change { what, by, about, sequence, digest, signer, signature, ledger };
                append(writer, Body::Change(change), time).map(Some)
            })?;
            if let Some(record) = record {
                return Ok(Committed { record, what: effects.what, warnings: effects.warnings });
            }
        }
    }

    /// Makes a token and gives its secret, which is stored nowhere.
    pub fn create_token(
        &mut self,
        by: &str,
        name: &str,
        scopes: BTreeSet<Scope>,
        subject: Option<EntityId>,
        expires: Timestamp,
    ) -> Result<(String, Committed), HomeError> {
        let (secret, hash) = caller::new_secret();
        let token = Token { name: name.into(), hash, scopes, subject, created: self.clock.now(), expires };
        Ok((secret, self.commit(by, Change::IssueToken(token))?))
    }

    /// Addresses depend on this home's dialect settings, which the contracts do not see.
    fn check_addresses(&self, state: &dyn State, change: &Change) -> Result<(), HomeError> {
        let changed: Vec<_> = match change {
            Change::AddDevices(added) => {
                added.iter().try_for_each(|device| hearthgate_dialects::check_name(&device.name))?;
                added.iter().filter_map(|device| Some((device.name.clone(), device.binding.clone()?))).collect()
            }
            Change::EditDevice(edit, binding) => vec![(DeviceId(edit.uid.id.clone()), binding.clone())],
            Change::Readdress(changed) => changed.iter().map(|it| (it.name.clone(), it.new.clone())).collect(),
            _ => return Ok(()),
        };
        let bindings: BTreeMap<_, _> = devices::bindings(state)?.into_iter().chain(changed).collect();
        Ok(Directory::new(&self.settings.dialects, bindings).map(drop)?)
    }

    pub(crate) fn database(&self) -> PathBuf {
        self.dir.join(DATABASE)
    }
}

pub(crate) fn append(writer: &mut Writer<'_>, body: Body<'_>, time: Timestamp) -> Result<RecordIndex, HomeError> {
    Ok(writer.append(&Entry::new(body, time, rand::random()).seal()?)?)
}

fn open_store(dir: &Path) -> Result<Store, Problem> {
    let path = dir.join(DATABASE);
    Store::open(&path).map_err(|error| Problem::new(path.display(), error))
}
