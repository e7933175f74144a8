//! The one thread that writes a gateway's entries, many to a sync.

use std::ops::Deref;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use hearthgate_log::Leaf;
use hearthgate_store::{Nonce, StoreError, Writer};
use hearthgate_types::RecordIndex;
use tokio::sync::{mpsc, oneshot};

use crate::metrics::Metrics;
use crate::{Home, HomeError, Refusal};

/// Callers wait when this many are ahead of them.
const QUEUE: usize = 1024;
/// Entries that nobody waits for get this long to share a sync, so that the next request does not wait behind theirs.
const LINGER: Duration = Duration::from_millis(50);

/// A value whose entry is on disk. Only the recorder makes one, so nothing can be answered unrecorded.
#[derive(Debug)]
pub struct Recorded<T> {
    index: RecordIndex,
    value: T,
}

impl<T> Recorded<T> {
    /// The index of its entry.
    pub fn index(&self) -> RecordIndex {
        self.index
    }

    /// Keeps the proof, for a value that follows from the recorded one.
    pub(crate) fn map<U>(self, change: impl FnOnce(T) -> U) -> Recorded<U> {
        Recorded { index: self.index, value: change(self.value) }
    }
}

impl<T> Deref for Recorded<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

/// Why entries were not acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unrecorded {
    /// The ledger changed after they were decided. Nothing was written.
    Stale,
    /// The hold that they end has been ended by someone else. Nothing was written.
    Gone,
    /// Their request's nonce was used before. Nothing was written.
    Replayed,
    /// The disk failed. They may be on it all the same.
    Failed,
}

pub(crate) struct Recorder {
    queue: mpsc::Sender<Job>,
    /// Dropped after the queue, whose closing ends the thread.
    thread: Joined,
}

/// What must be true for entries to be written, and what is written with them.
#[derive(Default)]
pub(crate) struct Terms {
    /// The change that must still be the last. Entries that decide nothing name none.
    pub(crate) state: Option<RecordIndex>,
    /// A command to park under the first entry's index.
    pub(crate) park: Option<String>,
    /// A parked command to take away. Only one job can, so it runs at most once.
    pub(crate) release: Option<RecordIndex>,
    /// The nonce of a signed request. Only one job can use it, so the request counts at most once.
    pub(crate) nonce: Option<Nonce>,
    /// Records for the shared log.
    pub(crate) shared: Vec<String>,
}

struct Job {
    terms: Terms,
    leaves: Vec<Leaf>,
    reply: oneshot::Sender<Result<RecordIndex, Unrecorded>>,
}

impl Recorder {
    /// Fails if the log cannot be written to, or is not the one that was last signed.
    pub(crate) fn start(mut home: Home, metrics: Arc<Metrics>) -> Result<Self, HomeError> {
        home.store.write(&home.keys.log, |_| Ok::<_, StoreError>(()))?;
        let (queue, jobs) = mpsc::channel(QUEUE);
        let path = home.database();
        let thread = thread::Builder::new().name("recorder".into()).spawn(move || run(home, jobs, &metrics));
        Ok(Self { queue, thread: Joined(Some(thread.map_err(HomeError::file(&path))?)) })
    }

    /// Queues an entry that nothing waits for. False if the queue is full.
    pub(crate) fn record_later(&self, leaf: Leaf) -> bool {
        self.queue.try_send(Job { terms: Terms::default(), leaves: vec![leaf], reply: oneshot::channel().0 }).is_ok()
    }

    /// Writes one entry for each value, if the terms hold, and waits for the sync.
    pub(crate) async fn record<T>(&self, terms: Terms, items: Vec<(Leaf, T)>) -> Result<Vec<Recorded<T>>, Unrecorded> {
        let (leaves, values): (Vec<_>, Vec<_>) = items.into_iter().unzip();
        let (reply, answer) = oneshot::channel();
        self.queue.send(Job { terms, leaves, reply }).await.map_err(|_| Unrecorded::Failed)?;
        self.thread.0.iter().for_each(|lingering| lingering.thread().unpark());
        let first = answer.await.map_err(|_| Unrecorded::Failed)??;
        Ok((first.0..).zip(values).map(|(index, value)| Recorded { index: RecordIndex(index), value }).collect())
    }
}

impl From<Unrecorded> for Refusal {
    fn from(unrecorded: Unrecorded) -> Self {
        match unrecorded {
            Unrecorded::Gone => Self::Missing("no such command is waiting for this approver".into()),
            Unrecorded::Replayed => {
                Self::Unknown("the signature's nonce has been used, or its time is too old to tell")
            }
            Unrecorded::Stale | Unrecorded::Failed => Self::Unavailable,
        }
    }
}

/// Whatever queues up during one sync goes into the next, so a lone request waits for nobody.
fn run(mut home: Home, mut queue: mpsc::Receiver<Job>, metrics: &Metrics) {
    let mut jobs = Vec::new();
    while queue.blocking_recv_many(&mut jobs, QUEUE) > 0 {
        linger(&mut jobs, &mut queue);
        let started = Instant::now();
        let written = home.store.write(&home.keys.log, |writer| {
            let firsts = jobs.iter().map(|job| append(writer, job)).collect::<Result<Vec<_>, _>>()?;
            Ok::<_, StoreError>((firsts, writer.next_index()))
        });
        // A crash from here on loses answers, never entries.
        let firsts = match written {
            Ok((firsts, size)) => {
                metrics.committed(size.0, started.elapsed());
                firsts
            }
            Err(error) => {
                let requests = jobs.iter().filter(|job| job.terms.state.is_some()).count();
                metrics.commit_failed(&error, requests, home.clock().now());
                vec![Err(Unrecorded::Failed); jobs.len()]
            }
        };
        for (job, first) in jobs.drain(..).zip(firsts) {
            // A caller that has hung up needs no answer.
            let _ = job.reply.send(first);
        }
    }
}

fn linger(jobs: &mut Vec<Job>, queue: &mut mpsc::Receiver<Job>) {
    let started = Instant::now();
    while jobs.len() < QUEUE && jobs.iter().all(|job| job.reply.is_closed()) && started.elapsed() < LINGER {
        thread::park_timeout(LINGER.saturating_sub(started.elapsed()));
        jobs.extend(std::iter::from_fn(|| queue.try_recv().ok()).take(QUEUE));
    }
}

fn append(writer: &mut Writer<'_>, job: &Job) -> Result<Result<RecordIndex, Unrecorded>, StoreError> {
    if job.terms.state.is_some_and(|state| state != writer.state()) {
        return Ok(Err(Unrecorded::Stale));
    }
    if let Some(nonce) = &job.terms.nonce
        && !writer.spend(nonce)?
    {
        return Ok(Err(Unrecorded::Replayed));
    }
    if let Some(hold) = job.terms.release
        && !writer.release(hold)?
    {
        return Ok(Err(Unrecorded::Gone));
    }
    let first = writer.next_index();
    if let Some(command) = &job.terms.park {
        writer.park(first, command)?;
    }
    job.terms.shared.iter().try_for_each(|record| writer.share(record))?;
    for leaf in &job.leaves {
        writer.append(leaf)?;
    }
    Ok(Ok(first))
}

/// A thread that is waited for, so that the database is closed cleanly.
pub(crate) struct Joined(pub(crate) Option<JoinHandle<()>>);

impl Drop for Joined {
    fn drop(&mut self) {
        if let Some(thread) = self.0.take() {
            let _ = thread.join();
        }
    }
}
