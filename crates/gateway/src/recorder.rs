//! The one thread that writes a gateway's entries, many to a sync.

use std::ops::Deref;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Instant;

use hearthgate_log::Leaf;
use hearthgate_store::{StoreError, Writer};
use hearthgate_types::RecordIndex;
use tokio::sync::{mpsc, oneshot};

use crate::metrics::Metrics;
use crate::{Home, HomeError};

/// Callers wait when this many are ahead of them.
const QUEUE: usize = 1024;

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
    /// The disk failed. They may be on it all the same.
    Failed,
}

pub(crate) struct Recorder {
    queue: mpsc::Sender<Job>,
    /// Dropped after the queue, whose closing ends the thread.
    _thread: Joined,
}

struct Job {
    state: RecordIndex,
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
        Ok(Self { queue, _thread: Joined(Some(thread.map_err(HomeError::file(&path))?)) })
    }

    /// Writes one entry for each value, if `state` is still the last change, and waits for the sync.
    pub(crate) async fn record<T>(
        &self,
        state: RecordIndex,
        items: Vec<(Leaf, T)>,
    ) -> Result<Vec<Recorded<T>>, Unrecorded> {
        let (leaves, values): (Vec<_>, Vec<_>) = items.into_iter().unzip();
        let (reply, answer) = oneshot::channel();
        self.queue.send(Job { state, leaves, reply }).await.map_err(|_| Unrecorded::Failed)?;
        let first = answer.await.map_err(|_| Unrecorded::Failed)??;
        Ok((first.0..).zip(values).map(|(index, value)| Recorded { index: RecordIndex(index), value }).collect())
    }
}

/// Whatever queues up during one sync goes into the next, so a lone request waits for nobody.
fn run(mut home: Home, mut queue: mpsc::Receiver<Job>, metrics: &Metrics) {
    let mut jobs = Vec::new();
    while queue.blocking_recv_many(&mut jobs, QUEUE) > 0 {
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
                metrics.commit_failed(&error);
                vec![Err(Unrecorded::Failed); jobs.len()]
            }
        };
        for (job, first) in jobs.drain(..).zip(firsts) {
            // A caller that has hung up needs no answer.
            let _ = job.reply.send(first);
        }
    }
}

fn append(writer: &mut Writer<'_>, job: &Job) -> Result<Result<RecordIndex, Unrecorded>, StoreError> {
    if job.state != writer.state() {
        return Ok(Err(Unrecorded::Stale));
    }
    let first = writer.next_index();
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
