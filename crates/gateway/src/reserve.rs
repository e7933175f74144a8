//! Keeps the last of the disk from any one caller, since a gateway that cannot record refuses everyone.

use std::sync::atomic::{AtomicBool, Ordering};

use hearthgate_log::Leaf;
use hearthgate_types::EntityId;

use crate::flood::Floods;
use crate::gateway::Attempt;
use crate::{Home, Refusal};

/// While the disk is nearly full, a caller earns this many bytes of entries a second.
const BYTES_EACH_SECOND: usize = 1024;

#[derive(Default)]
pub(crate) struct Reserve {
    in_use: AtomicBool,
    allowances: Floods,
}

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
        self.allowances.take(home.clock().now());
    }

    /// Each way in has its own allowance, so an owner's runaway token does not lock the owner out.
    pub(crate) fn charge<T>(&self, attempt: &Attempt, entries: &[(Leaf, T)]) -> Result<(), Refusal> {
        if !self.in_use.load(Ordering::Relaxed) {
            return Ok(());
        }
        let subject = attempt.caller.subject.as_ref().map(|subject| subject.id.clone());
        let writer = EntityId::new(attempt.caller.name.clone(), subject.unwrap_or_default());
        let bytes: usize = entries.iter().map(|(leaf, _)| leaf.bytes.len()).sum();
        if self.allowances.spend(&writer, bytes.div_ceil(BYTES_EACH_SECOND) as i64, attempt.now) {
            return Ok(());
        }
        Err(Refusal::Busy("the gateway's disk is nearly full, and this caller has used its share"))
    }
}
