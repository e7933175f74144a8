//! When, how much and how fast one subject usually does one thing to one resource.
//!
//! A request is compared with the days before it, never with its own day, so nobody can creep up on a limit in one
//! sitting. An odd request becomes part of the habit only if a person approves it, or if it keeps coming back.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use smol_str::{SmolStr, format_smolstr};

use crate::encoding::{code, mix};
use crate::numbers::{OUTLIER, Spread};
use crate::sighting::{POWER, Sighting};

/// Nothing is odd about a habit, or for a subject, that is younger than this.
pub(crate) const SETTLED_DAYS: u32 = 7;
/// An hour is odd if less than this share of the habit falls within an hour of it.
const RARE: f32 = 0.02;
/// By day, people come and go as they like, so these hours start with this many sightings.
const DAYTIME: (Range<usize>, f32) = (6..23, 1.5);
/// The subject's other habits count for this many sightings in a habit's hours.
const BORROWED: f32 = 8.0;
/// A habit follows this many numbers of a request,
const NUMBERS: usize = 4;
/// and keeps this many values of each,
const SAMPLE: usize = 32;
/// and needs this many to call one odd.
const ENOUGH_VALUES: usize = 10;
/// A busy habit's range ends at this many values from each extreme, so that a few strays cannot ratchet it up.
const EXTREMES: usize = 8;

/// On which of the last 64 days something happened. Bit 0 is today.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Days(u64);

/// The days on which something happened in each hour.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Hours([Days; 24]);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Habit {
    /// The day that bit 0 stands for.
    day: i64,
    /// When it was allowed at all.
    days: Days,
    /// When it was allowed at an hour that was not odd,
    hours: Hours,
    /// and at one that was.
    odd_hours: Hours,
    numbers: Vec<Number>,
    pace: Pace,
    /// The share of its latest requests that were refused.
    refused: f32,
}

/// One number in a habit's requests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Number {
    key: u64,
    seen: u64,
    sample: Vec<f32>,
    /// The least few that were not odd, and the greatest few negated, with today's. The most extreme come first.
    extremes: [[f32; EXTREMES]; 2],
    /// The range and the spread when today began.
    usual: Option<([f32; 2], Spread)>,
    /// The latest odd value, and the days on which it came.
    newcomer: (f32, Days),
}

/// Allowed requests, each fading by a factor of e in a minute.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Pace {
    last_millisecond: i64,
    level: f32,
    top_today: f32,
    /// The highest on any earlier day that had no burst.
    usual_top: f32,
    bursts: Days,
    held_today: bool,
}

/// How a request compares with its subject's habit. A number that is not known is NaN.
#[derive(Clone, Debug)]
pub(crate) struct Comparison {
    pub(crate) subject_days: f32,
    pub(crate) habit_days: f32,
    pub(crate) hour_share: f32,
    pub(crate) refused_share: f32,
    pub(crate) pace: f32,
    /// Of the number that is furthest out: its robust z-score,
    pub(crate) z: f32,
    /// and its place in the habit's range, by equation 6.
    pub(crate) place: f32,
    pub(crate) first: bool,
    pub(crate) odd_hour: bool,
    /// The key, the value and the usual range.
    pub(crate) odd_number: Option<(SmolStr, f32, [f32; 2])>,
    pub(crate) burst: bool,
}

impl Days {
    pub(crate) fn age(&mut self, days: i64) {
        self.0 = self.0.unbounded_shl(days.clamp(0, 64) as u32);
    }

    pub(crate) fn mark(&mut self) {
        self.0 |= 1;
    }

    /// The days before today.
    pub(crate) fn count(self) -> u32 {
        (self.0 >> 1).count_ones()
    }

    /// Whether it began at least a week ago, and is more than a few.
    pub(crate) fn settled(self) -> bool {
        self.0 >> SETTLED_DAYS != 0 && self.count() >= 5
    }

    /// On three of the last six days, or on this weekday in each of the last two weeks.
    fn recurs(self) -> bool {
        const WEEKLY: u64 = 1 << 7 | 1 << 14;
        (self.0 & 0b111_1110).count_ones() >= 3 || self.0 & WEEKLY == WEEKLY
    }

    /// On five of the last six days.
    fn is_daily(self) -> bool {
        (self.0 & 0b111_1110).count_ones() >= 5
    }

    /// Makes it recur for today and the next three days, by which time it has marks of its own.
    fn vouch(&mut self) {
        self.0 |= 0b1111;
    }
}

impl Hours {
    pub(crate) fn age(&mut self, days: i64) {
        self.0.iter_mut().for_each(|hour| hour.age(days));
    }

    pub(crate) fn mark(&mut self, hour: usize) {
        self.0[hour].mark();
    }

    /// The marks within an hour of this one, and all of them.
    fn counts(&self, hour: usize) -> [f32; 2] {
        [self.near(hour).map(Days::count).sum::<u32>() as f32, self.0.iter().map(|it| it.count()).sum::<u32>() as f32]
    }

    fn near(&self, hour: usize) -> impl Iterator<Item = Days> {
        [23, 0, 1].into_iter().map(move |step| self.0[(hour + step) % 24])
    }
}

impl Habit {
    /// Moves on to a later day. A clock that went back leaves it where it is.
    pub(crate) fn age(&mut self, today: i64) {
        let days = today.saturating_sub(self.day);
        if days <= 0 {
            return;
        }
        self.day = today;
        self.pace.end_day(days);
        self.days.age(days);
        self.hours.age(days);
        self.odd_hours.age(days);
        for number in &mut self.numbers {
            number.newcomer.1.age(days);
            let enough = number.sample.len() >= ENOUGH_VALUES;
            number.usual = enough.then(|| (number.range(), Spread::of(number.sample.iter().copied())));
        }
    }

    pub(crate) fn is_forgotten(&self) -> bool {
        self.days == Days::default()
    }

    /// `days` and `hours` are the subject's, over all their habits.
    pub(crate) fn compare(&self, sighting: &Sighting<'_>, days: Days, hours: &Hours) -> Comparison {
        let ([near, all], [theirs_near, theirs]) = (self.hours.counts(sighting.hour()), hours.counts(sighting.hour()));
        let near = near + if DAYTIME.0.contains(&sighting.hour()) { DAYTIME.1 } else { 0.0 };
        let hour_share = (near + BORROWED * (theirs_near + 0.125) / (theirs + 1.0)) / (all + BORROWED);
        let odd_hours = Days(self.odd_hours.near(sighting.hour()).fold(0, |all, days| all | days.0));
        let (settled, pace) = (self.days.settled(), self.pace.with_one_more(sighting));
        let mut comparison = Comparison {
            subject_days: days.count() as f32,
            habit_days: self.days.count() as f32,
            hour_share,
            refused_share: if self.is_forgotten() { f32::NAN } else { self.refused },
            pace,
            z: f32::NAN,
            place: f32::NAN,
            first: days.settled() && self.days.count() < 2,
            odd_hour: days.settled() && hour_share < RARE && !odd_hours.recurs() && !self.is_vouched(sighting.hour()),
            odd_number: None,
            burst: settled && self.pace.is_burst(pace),
        };
        for (key, value) in sighting.numbers() {
            let wanted = code(&[key]);
            let Some(number) = self.numbers.iter().find(|number| number.key == wanted) else { continue };
            let Some(([least, most], spread)) = number.usual else { continue };
            let z = spread.robust_z(value);
            if comparison.z.is_nan() || z.abs() > comparison.z.abs() {
                (comparison.z, comparison.place) = (z, (value - least) / (most - least).max(1e-3));
            }
            if settled && number.is_odd(value) {
                comparison.odd_number = Some((key.clone(), value, [least, most]));
            }
        }
        comparison
    }

    /// Takes in an allowed request. `odd_hour` is what [`Habit::compare`] said of it.
    pub(crate) fn learn(&mut self, sighting: &Sighting<'_>, odd_hour: bool) {
        let (hour, approved, settled) = (sighting.hour(), sighting.approved(), self.days.settled());
        self.refused *= 0.75;
        self.days.mark();
        if odd_hour { &mut self.odd_hours } else { &mut self.hours }.mark(hour);
        if approved {
            self.days.vouch();
            self.hours.0[hour].vouch();
            self.odd_hours.0[hour].vouch();
        }
        self.pace.learn(sighting, settled, approved);
        for (key, value) in sighting.numbers() {
            let wanted = code(&[key]);
            match self.numbers.iter_mut().position(|number| number.key == wanted) {
                Some(at) => self.numbers[at].learn(value, settled, approved),
                // The power always has room, so other numbers cannot crowd it out.
                None if self.numbers.len() < NUMBERS || key == POWER => self.numbers.push(Number::new(wanted, value)),
                None => {}
            }
        }
    }

    /// A burst that is held never shows among the allowed requests, and its start must not become the usual pace.
    pub(crate) fn hold(&mut self, sighting: &Sighting<'_>) {
        self.pace.held_today |= self.days.settled() && self.pace.is_burst(self.pace.with_one_more(sighting));
    }

    pub(crate) fn refuse(&mut self) {
        self.refused = 0.75 * self.refused + 0.25;
    }

    /// Only an approval marks an hour as odd and as usual on the same days, so it is remembered for as long as any.
    fn is_vouched(&self, hour: usize) -> bool {
        self.hours.near(hour).zip(self.odd_hours.near(hour)).any(|(usual, odd)| usual.0 & odd.0 != 0)
    }
}

impl Number {
    fn new(key: u64, value: f32) -> Self {
        Self {
            key,
            seen: 1,
            sample: vec![value],
            extremes: [[value; EXTREMES], [-value; EXTREMES]],
            usual: None,
            newcomer: (value, Days::default()),
        }
    }

    fn range(&self) -> [f32; 2] {
        let rank = (self.seen as usize / SAMPLE).min(EXTREMES - 1);
        [self.extremes[0][rank], -self.extremes[1][rank]]
    }

    /// An outlier counts only if it is well beyond the range: a charger that is mostly off is often at full power too.
    /// Values that are spread wide have no outliers, so once there are enough to trust the range, it counts alone.
    fn is_odd(&self, value: f32) -> bool {
        self.usual.is_some_and(|([least, most], spread)| {
            let excess = (least - value).max(value - most);
            let far = self.seen >= 2 * SAMPLE as u64 && excess > least.abs().max(most.abs()) / 4.0;
            let outlier = excess > (most - least) / 4.0 && spread.robust_z(value).abs() > OUTLIER;
            (far || outlier) && !(self.is_newcomer(value) && self.newcomer.1.recurs())
        })
    }

    fn is_newcomer(&self, value: f32) -> bool {
        (value - self.newcomer.0).abs() <= 0.1 * self.newcomer.0.abs()
    }

    fn learn(&mut self, value: f32, settled: bool, approved: bool) {
        if let Some((range, _)) = self.usual.as_mut().filter(|_| approved) {
            *range = [range[0].min(value), range[1].max(value)];
        }
        if settled && self.is_odd(value) {
            if !self.is_newcomer(value) {
                self.newcomer = (value, Days::default());
            }
            return self.newcomer.1.mark();
        }
        self.seen += 1;
        for (extremes, value) in self.extremes.iter_mut().zip([value, -value]) {
            let mut lesser = value;
            for kept in extremes {
                (*kept, lesser) = (kept.min(lesser), if approved { value } else { kept.max(lesser) });
            }
        }
        // A reservoir that leans to the last few hundred values.
        let slot = (mix(self.seen) % self.seen.min(16 * SAMPLE as u64)) as usize;
        if self.sample.len() < SAMPLE {
            self.sample.push(value);
        } else if let Some(old) = self.sample.get_mut(slot) {
            *old = value;
        }
    }
}

impl Pace {
    fn with_one_more(&self, sighting: &Sighting<'_>) -> f32 {
        let minutes = sighting.millisecond.saturating_sub(self.last_millisecond).max(0) as f32 / 60_000.0;
        self.level * (-minutes).exp() + 1.0
    }

    fn is_burst(&self, level: f32) -> bool {
        level > 1.5 * self.usual_top.max(1.0) + 2.0 && !self.bursts.is_daily()
    }

    fn learn(&mut self, sighting: &Sighting<'_>, settled: bool, approved: bool) {
        (self.level, self.last_millisecond) = (self.with_one_more(sighting), sighting.millisecond);
        self.top_today = self.top_today.max(self.level);
        if approved {
            self.usual_top = self.usual_top.max(self.top_today);
        } else if settled && self.is_burst(self.level) {
            self.bursts.mark();
        }
    }

    fn end_day(&mut self, days: i64) {
        if self.bursts.0 & 1 == 0 && !self.held_today {
            self.usual_top = self.usual_top.max(self.top_today);
        }
        (self.top_today, self.held_today) = (0.0, false);
        self.bursts.age(days);
    }
}

impl Comparison {
    /// What was odd, in words that name no person or device.
    pub(crate) fn words(&self, minute: u16) -> Vec<SmolStr> {
        let mut words = Vec::new();
        if self.first {
            words.push(SmolStr::new_static("they have seldom or never done this to this device"));
        }
        if self.odd_hour {
            words.push(format_smolstr!("{:02}:{:02} is an unusual time for them to do this", minute / 60, minute % 60));
        }
        if let Some((key, value, [least, most])) = &self.odd_number {
            words.push(format_smolstr!("{key:.40} is {value}, and is usually from {least} to {most}"));
        }
        if self.burst {
            words.push(format_smolstr!("about {:.0} of these came in a minute, far more than usual", self.pace));
        }
        words
    }
}
