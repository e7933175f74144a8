//! Limits that span homes, such as a feeder's total power.
//!
//! A device holds the power that it was last granted until it is granted another, or is no longer shared.

use hearthgate_types::{DeviceId, Watts};
use smol_str::{SmolStr, format_smolstr};

use super::signers::Claims;
use super::work::Work;
use crate::state::{list, read};
use crate::{State, StateError};

/// Where each limit's total is kept.
pub const TOTALS: &str = "granted/";

/// What each limit has given out.
pub fn totals(state: &dyn State) -> Result<Vec<(String, Watts)>, StateError> {
    list(state, TOTALS)
}

/// Grants a device this power in place of what it held, or says why not. Less than it held is always granted.
pub(super) fn draw(
    work: &mut Work<'_>,
    gateway: &Claims,
    device: &DeviceId,
    wanted: Watts,
    most: Watts,
) -> Result<Result<(), SmolStr>, StateError> {
    let Some(limit) = &gateway.limit else { return Ok(Ok(())) };
    let (all, own) = (format!("{TOTALS}{limit}"), format!("draw/{limit}/{}/{device}", gateway.name));
    let (total, held) = (read::<i64>(work, &all)?.unwrap_or(0), read::<i64>(work, &own)?.unwrap_or(0));
    let (wanted, free) = (wanted.0.max(0), (most.0 - (total - held)).max(held));
    if wanted > free {
        return Ok(Err(format_smolstr!("the shared limit {limit} leaves {free} W for this device")));
    }
    if wanted != held {
        work.put(all, &(total - held + wanted))?;
        if wanted == 0 { work.remove(own) } else { work.put(own, &wanted)? }
    }
    Ok(Ok(()))
}

pub(super) fn give_back(work: &mut Work<'_>, gateway: &Claims, device: &DeviceId) -> Result<(), StateError> {
    draw(work, gateway, device, Watts(0), Watts(0)).map(drop)
}
