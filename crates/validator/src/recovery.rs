//! Notices that this validator is behind, and answers those that are.
//!
//! Validators tell each other their height. That is only a hint: whatever is fetched because of it is proven.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use hearthgate_chain::{Finality, Row};
use hearthgate_consensus::{Key, News, Topic};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use crate::entries::Batch;
use crate::{Node, Tip, encode};

const TICK: Duration = Duration::from_secs(2);
/// After this many ticks behind a peer and with no new block, the blocks are taken to be pruned.
const STUCK_TICKS: u32 = 4;
/// A peer that is silent for this long is gone, and the snapshot held for it is let go.
const SILENCE: Duration = Duration::from_secs(7);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(3);
const ATTEMPTS: usize = 3;
const PAGE_BYTES: usize = 256 << 10;
const PAGE_HANDOVERS: usize = 16;

#[derive(Serialize, Deserialize)]
enum Message {
    Height(u64),
    /// With a number that its answer repeats.
    Question(u64, Question),
    Answer(u64, Answer),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Question {
    /// The changes of validators from this epoch on, or else a snapshot.
    Head { since_epoch: u64 },
    /// The snapshot's rows, from the first or after a key.
    Rows { after: Option<Vec<u8>> },
    /// Entries, downwards from a height.
    Entries { height: u64 },
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Answer {
    Handovers(Vec<Finality>),
    Head(Box<Finality>),
    /// Empty after the last row.
    Rows(Vec<Row>),
    Entries(Vec<Batch>),
    Unable,
}

/// What is known of a peer. Only validators can connect, which bounds these.
#[derive(Default)]
struct Contact {
    height: u64,
    heard: Duration,
    /// The snapshot that it is fetching, and when it last asked.
    snapshot: Option<(Arc<Tip>, Duration)>,
}

type Contacts = Arc<Mutex<BTreeMap<Key, Contact>>>;

/// Asks one question at a time.
pub(crate) struct Asker {
    pub(crate) node: Node,
    answers: mpsc::Receiver<(Key, u64, Answer)>,
    asked: u64,
}

pub(crate) fn start(node: &Node, news: mpsc::Sender<News>) {
    let (contacts, (answered, answers)) = (Contacts::default(), mpsc::channel(4));
    let asker = Asker { node: node.clone(), answers, asked: node.now_ms().unsigned_abs() };
    node.0.host.spawn(Box::pin(listen(node.clone(), contacts.clone(), answered)));
    node.0.host.spawn(Box::pin(announce(node.clone(), contacts.clone())));
    node.0.host.spawn(Box::pin(keep_up(asker, contacts, news)));
}

async fn announce(node: Node, contacts: Contacts) {
    loop {
        send(&node, None, &Message::Height(node.head().height()));
        node.0.host.sleep(TICK).await;
        let (now, mut contacts) = (node.0.host.now(), contacts.lock());
        contacts.retain(|_, contact| {
            contact.snapshot.take_if(|(_, asked)| *asked + SILENCE < now);
            contact.heard + SILENCE >= now
        });
        node.0.metrics.peers.set(contacts.len() as i64);
    }
}

async fn keep_up(mut asker: Asker, contacts: Contacts, news: mpsc::Sender<News>) {
    let node = asker.node.clone();
    let (mut before, mut stuck, mut whole) = (0, 0, false);
    for turn in 0_usize.. {
        node.0.host.sleep(TICK).await;
        let ours = node.head().height();
        let peers: Vec<(Key, u64)> = contacts.lock().iter().map(|(key, contact)| (*key, contact.height)).collect();
        let ahead: Vec<_> = peers.iter().filter(|(_, height)| *height > ours).collect();
        stuck = if ahead.is_empty() || ours > before { 0 } else { stuck + 1 };
        before = ours;
        // Taking turns keeps a peer that lies or stalls from being the only one asked.
        if let Some(&&(peer, height)) = ahead.get(turn % ahead.len().max(1)) {
            drop(news.try_send(News::Ahead(peer, height)));
            let far = ours + node.0.options.keep_blocks / 2;
            if height > far || stuck >= STUCK_TICKS {
                match asker.restore(peer, if stuck >= STUCK_TICKS { ours } else { far }).await {
                    Ok(()) => drop(news.send(News::Restored).await),
                    Err(cause) => tracing::info!(peer = %hearthgate_chain::Key(peer), cause, "took no snapshot"),
                }
                whole = false;
            }
        }
        if let Some((peer, _)) = peers.get(turn % peers.len().max(1))
            && !whole
        {
            whole = asker.fill_entries(*peer, TICK).await;
        }
    }
}

async fn listen(node: Node, contacts: Contacts, answered: mpsc::Sender<(Key, u64, Answer)>) {
    while let Some((peer, message)) = node.0.host.receive(Topic::Recovery).await {
        contacts.lock().entry(peer).or_default().heard = node.0.host.now();
        match postcard::from_bytes(&message) {
            Ok(Message::Height(height)) => contacts.lock().entry(peer).or_default().height = height,
            Ok(Message::Answer(number, answer)) => drop(answered.try_send((peer, number, answer))),
            Ok(Message::Question(number, question)) => {
                let answer = answer(&node, &contacts, peer, question).await;
                send(&node, Some(peer), &Message::Answer(number, answer));
            }
            Err(_) => {}
        }
    }
}

async fn answer(node: &Node, contacts: &Contacts, peer: Key, question: Question) -> Answer {
    let now = node.0.host.now();
    match question {
        Question::Head { since_epoch } => {
            let head = node.head();
            let unknown = head.succession.handovers().iter().filter(|handover| handover.header.epoch >= since_epoch);
            let unknown: Vec<_> = unknown.take(PAGE_HANDOVERS).cloned().collect();
            if !unknown.is_empty() {
                return Answer::Handovers(unknown);
            }
            contacts.lock().entry(peer).or_default().snapshot = Some((head.clone(), now));
            Answer::Head(head.finality.clone().into())
        }
        Question::Rows { after } => {
            let mut contacts = contacts.lock();
            let Some((snapshot, asked)) = &mut contacts.entry(peer).or_default().snapshot else {
                return Answer::Unable;
            };
            *asked = now;
            Answer::Rows(match after {
                Some(key) => page(snapshot.state.after(&key)),
                None => page(snapshot.state.scan(&[])),
            })
        }
        Question::Entries { height } => {
            let batches = node.with_database(move |database| database.batches(height, PAGE_BYTES)).await;
            batches.map_or(Answer::Unable, Answer::Entries)
        }
    }
}

fn page<'a>(rows: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> Vec<Row> {
    let mut bytes = 0;
    let fits = |(key, value): &(&[u8], &[u8])| {
        let before = bytes;
        bytes += key.len() + value.len() + 8;
        before < PAGE_BYTES
    };
    rows.take_while(fits).map(|(key, value)| (key.to_vec(), value.to_vec())).collect()
}

impl Asker {
    pub(crate) async fn ask(&mut self, peer: Key, question: Question) -> Answer {
        self.asked += 1;
        for _ in 0..ATTEMPTS {
            send(&self.node, Some(peer), &Message::Question(self.asked, question.clone()));
            let mut timeout = self.node.0.host.sleep(ANSWER_TIMEOUT);
            loop {
                tokio::select! {
                    biased;
                    () = &mut timeout => break,
                    Some((from, number, answer)) = self.answers.recv() => if (from, number) == (peer, self.asked) {
                        return answer;
                    },
                }
            }
        }
        Answer::Unable
    }
}

fn send(node: &Node, to: Option<Key>, message: &Message) {
    node.0.host.send(Topic::Recovery, to, encode(message).into());
}
