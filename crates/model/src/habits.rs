//! Everyone's habits. A gateway keeps them up as it decides, and training builds the same from the log.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicUsize, Ordering};

use hearthgate_types::{EntityId, Outcome};
use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Serialize};

use crate::habit::{Comparison, Days, Habit, Hours};
use crate::{Features, Registered, Sighting};

/// Subjects are spread over this many locks, so requests seldom wait for one another.
const SHARDS: usize = 64;
/// One subject may have this many habits,
const EACH: usize = 1024;
/// and a home this many. Past that only an approval makes a new habit, so a flood cannot push out an old one.
const IN_ALL: usize = 8192;

/// The habits of every subject.
pub struct Habits {
    shards: [Mutex<FxHashMap<EntityId, Box<Subject>>>; SHARDS],
    count: AtomicUsize,
}

/// One subject's habits. It holds no name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Subject {
    day: i64,
    days: Days,
    hours: Hours,
    habits: FxHashMap<u64, Box<Habit>>,
}

impl Habits {
    /// The features of a request, from what came before it.
    pub fn features(&self, sighting: &Sighting<'_>, registered: &Registered) -> Features {
        let subject = &sighting.request.subject.entity;
        let comparison = match self.shard(subject).lock().get_mut(subject) {
            Some(subject) => {
                let room = self.has_room(subject) || registered.is_critical();
                subject.compare(sighting, room)
            }
            None => Subject::default().compare(sighting, false),
        };
        Features::new(sighting, registered, &comparison)
    }

    /// Takes in how a request ended. Only an allowed one forms a habit.
    pub fn learn(&self, sighting: &Sighting<'_>, features: &Features, outcome: Outcome) {
        let id = &sighting.request.subject.entity;
        let mut shard = self.shard(id).lock();
        let subject = match shard.get_mut(id) {
            Some(subject) => subject,
            None if outcome == Outcome::Allow && self.has_room(&Subject::default()) => {
                shard.entry(id.clone()).or_default()
            }
            None => return,
        };
        if outcome == Outcome::Allow {
            subject.age(sighting.day);
            subject.days.mark();
            if !features.odd_hour() {
                subject.hours.mark(sighting.hour());
            }
            if self.has_room(subject) || sighting.approved() {
                subject.habits.entry(sighting.habit).or_insert_with(|| {
                    self.count.fetch_add(1, Ordering::Relaxed);
                    Box::default()
                });
            }
        }
        let Some(habit) = subject.habits.get_mut(&sighting.habit) else { return };
        habit.age(sighting.day);
        match outcome {
            Outcome::Allow => habit.learn(sighting, features.odd_hour()),
            Outcome::Hold => habit.hold(sighting),
            Outcome::Deny => habit.refuse(),
        }
    }

    /// Each subject's habits, to be stored under their name and removed with it.
    pub fn into_subjects(self) -> impl Iterator<Item = (EntityId, Subject)> {
        self.shards.into_iter().flat_map(Mutex::into_inner).map(|(id, subject)| (id, *subject))
    }

    /// Puts back what [`Habits::into_subjects`] gave.
    pub fn restore(&self, id: EntityId, subject: Subject) {
        self.count.fetch_add(subject.habits.len(), Ordering::Relaxed);
        self.shard(&id).lock().insert(id, Box::new(subject));
    }

    fn shard(&self, subject: &EntityId) -> &Mutex<FxHashMap<EntityId, Box<Subject>>> {
        // The maps use the lowest and highest bits of the same hash.
        &self.shards[(FxBuildHasher.hash_one(&subject.id) >> 32) as usize % SHARDS]
    }

    fn has_room(&self, subject: &Subject) -> bool {
        subject.habits.len() < EACH && self.count.load(Ordering::Relaxed) < IN_ALL
    }
}

impl Default for Habits {
    fn default() -> Self {
        Self { shards: std::array::from_fn(|_| Mutex::default()), count: AtomicUsize::new(0) }
    }
}

impl Subject {
    fn age(&mut self, today: i64) {
        let days = today.saturating_sub(self.day);
        if days > 0 {
            self.days.age(days);
            self.hours.age(days);
            self.day = today;
        }
    }

    fn compare(&mut self, sighting: &Sighting<'_>, room: bool) -> Comparison {
        self.age(sighting.day);
        if let Some(habit) = self.habits.get_mut(&sighting.habit) {
            habit.age(sighting.day);
            return habit.compare(sighting, self.days, &self.hours);
        }
        // What there is no room to learn would be odd for ever, unless it is critical, and so held and approved.
        let comparison = Habit::default().compare(sighting, self.days, &self.hours);
        Comparison { first: comparison.first && room, odd_hour: comparison.odd_hour && room, ..comparison }
    }
}
