//! The gateways, and the devices that each shares. A device is certified by its gateway's signature.

use std::collections::BTreeMap;

use hearthgate_types::{DeviceId, DeviceKind, Watts};
use serde::{Deserialize, Serialize};

use super::signers::{self, Claims, Registered, Role};
use super::work::Work;
use super::{anchors, limits, refuse};
use crate::state::{list, read};
use crate::{Rejection, State, StateError, check_name};

/// A home shares at most this many devices.
pub const DEVICES: usize = 256;

/// What the consortium knows of a device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Device {
    /// What it is.
    pub kind: DeviceKind,
    /// Its rating, if the shared policy reads that.
    #[serde(rename = "ratedW", default, skip_serializing_if = "Option::is_none")]
    pub rating: Option<Watts>,
}

/// Where all that concerns one home is kept.
pub fn prefix(home: &str) -> String {
    format!("home/{home}/")
}

/// One gateway.
pub fn gateway(state: &dyn State, home: &str) -> Result<Option<Registered>, StateError> {
    read(state, &signers::place(Role::Gateway, home))
}

/// One device.
pub fn device(state: &dyn State, home: &str, device: &DeviceId) -> Result<Option<Device>, StateError> {
    read(state, &format!("{}{device}", devices_prefix(home)))
}

/// The devices that a home shares.
pub fn devices(state: &dyn State, home: &str) -> Result<BTreeMap<DeviceId, Device>, StateError> {
    Ok(list(state, &devices_prefix(home))?.into_iter().map(|(name, it)| (name.as_str().into(), it)).collect())
}

/// Where a home's devices are kept.
pub fn devices_prefix(home: &str) -> String {
    format!("home/{home}/device/")
}

pub(super) fn require(state: &dyn State, home: &str) -> Result<Claims, Rejection> {
    Ok(gateway(state, home)?.ok_or_else(|| refuse(home, "no gateway has this name"))?.claims)
}

pub(super) fn register(work: &mut Work<'_>, claims: &Claims, log: Option<&str>) -> Result<(), Rejection> {
    let old = gateway(work, &claims.name)?.map(|old| old.claims);
    if let Some(old) = old.as_ref().filter(|old| old.limit != claims.limit) {
        devices(work, &old.name)?.keys().try_for_each(|device| limits::give_back(work, old, device))?;
    }
    let log = log.ok_or_else(|| refuse(&claims.name, "a gateway must name its log"))?;
    anchors::start(work, &claims.name, log, old.is_none_or(|old| old.issued < claims.issued))
}

pub(super) fn share(work: &mut Work<'_>, home: &str, shared: &BTreeMap<DeviceId, Device>) -> Result<String, Rejection> {
    if shared.len() > DEVICES {
        return Err(refuse(home, format_args!("a home shares at most {DEVICES} devices")));
    }
    // An audit judges a record by the devices as they are.
    if anchors::anchor(work, home)?.is_some_and(|anchor| !anchor.drawn.is_empty()) {
        return Err(refuse(home, "it must open the records of its audit first"));
    }
    replace(work, &require(work, home)?, shared)?;
    Ok(format!("{home} shares {} devices", shared.len()))
}

pub(super) fn withdraw(work: &mut Work<'_>, gateway: &Claims) -> Result<(), Rejection> {
    replace(work, gateway, &BTreeMap::new())
}

fn replace(work: &mut Work<'_>, gateway: &Claims, shared: &BTreeMap<DeviceId, Device>) -> Result<(), Rejection> {
    let prefix = devices_prefix(&gateway.name);
    for gone in devices(work, &gateway.name)?.into_keys().filter(|name| !shared.contains_key(name)) {
        limits::give_back(work, gateway, &gone)?;
        work.remove(format!("{prefix}{gone}"));
    }
    for (name, device) in shared {
        check_name(&name.0)?;
        work.put(format!("{prefix}{name}"), device)?;
    }
    Ok(())
}
