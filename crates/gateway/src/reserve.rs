//! Keeps the last of the disk from any one caller, since a gateway that cannot record refuses everyone.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use hearthgate_credentials::PSEUDONYM;
use hearthgate_types::EntityId;
use parking_lot::Mutex;
use smol_str::SmolStr;

use crate::caller::Caller;
use crate::{Home, Refusal};

/// While the disk is nearly full, a caller earns this many bytes of entries a second,
const BYTES_EACH_SECOND: usize = 1024;
/// and may be this far ahead of what it has earned.
const STRETCH: Duration = Duration::from_secs(2000);

#[derive(Default)]
pub(crate) struct Reserve {
    in_use: AtomicBool,
    /// When each caller will have earned what it has written.
    debts: Mutex<HashMap<Writer, Instant>>,
}

/// A way in and a subject, so that an owner's runaway token does not lock the owner out.
type Writer = (SmolStr, Option<EntityId>);

impl Home {
    /// If the disk has less room than its reserve, what that means, and what to do about it.
    pub fn shortage(&self) -> Option<(String, &'static str)> {
        let disk = rustix::fs::statvfs(self.dir()).ok()?;
        let (free, reserve) = (disk.f_bavail.saturating_mul(disk.f_frsize) >> 20, self.settings().log.reserve_mib);
        (free < reserve.into()).then(|| {
            let found = format!("the disk has {free} MiB free, below the reserve of {reserve}");
            let advice = "free some room, and see with `hearthgate log search` whether a caller has run away";
            (format!("{found}, so each caller gets about one request a second"), advice)
        })
    }
}

impl Reserve {
    /// Call it every second.
    pub(crate) fn refresh(&self, home: &Home) {
        let shortage = home.shortage();
        match (self.in_use.swap(shortage.is_some(), Ordering::Relaxed), shortage) {
            (false, Some((found, advice))) => tracing::warn!("{found}; {advice}"),
            (true, None) => tracing::info!("the disk has room again"),
            _ => {}
        }
        self.debts.lock().retain(|_, earned| *earned > Instant::now());
    }

    /// Ask before deciding, so that a request that is turned away has no effect.
    pub(crate) fn admit(&self, caller: &Caller) -> Result<(), Refusal> {
        match self.writer(caller).and_then(|writer| self.debts.lock().get(&writer).copied()) {
            Some(earned) if earned > Instant::now() + STRETCH => {
                Err(Refusal::Busy("the gateway's disk is nearly full, and this caller has used its share"))
            }
            _ => Ok(()),
        }
    }

    /// Counts entries that were written.
    pub(crate) fn charge(&self, caller: &Caller, bytes: usize) {
        if let Some(writer) = self.writer(caller) {
            let (now, mut debts) = (Instant::now(), self.debts.lock());
            let earned = debts.entry(writer).or_insert(now);
            *earned = now.max(*earned) + Duration::from_secs(bytes.div_ceil(BYTES_EACH_SECOND) as u64);
        }
    }

    /// The consortium bounds its orders. A visitor's way in has a new name at each visit, so only the pseudonym counts.
    fn writer(&self, caller: &Caller) -> Option<Writer> {
        (self.in_use.load(Ordering::Relaxed) && caller.outside.is_none()).then(|| {
            let visits = caller.subject.as_ref().is_some_and(|subject| subject.kind == PSEUDONYM);
            (if visits { SmolStr::default() } else { caller.name.clone() }, caller.subject.clone())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn share_is_earned_back_and_a_new_visit_brings_no_new_one() {
        let reserve = Reserve { in_use: true.into(), ..Reserve::default() };
        let holder = EntityId::new(PSEUDONYM, "p");
        let visit =
            |name: &str| Caller::visiting(name.into(), holder.clone(), Default::default(), jiff::Timestamp::MAX);
        reserve.charge(&visit("visit:1"), 2100 * 1024);
        assert!(reserve.admit(&visit("visit:2")).is_err());
        reserve.debts.lock().values_mut().for_each(|earned| *earned -= Duration::from_secs(101));
        assert!(reserve.admit(&visit("visit:2")).is_ok());
    }
}
