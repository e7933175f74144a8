//! Keeps the directory in step with the registry and with Zigbee2MQTT's lists.

use std::collections::BTreeMap;
use std::sync::Arc;

use hearthgate_contracts::Change;
use hearthgate_contracts::devices::Readdressed;
use hearthgate_dialects::{Directory, Pins};
use hearthgate_gateway::{Epoch, Gateway, Refusal, Snapshot};
use hearthgate_types::{Binding, DeviceId, Problems};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{BrokerError, Shared};

type Bindings = Arc<BTreeMap<DeviceId, Binding>>;

/// The home at one moment.
pub(crate) struct View {
    pub(crate) snapshot: Arc<Snapshot>,
    pub(crate) epoch: Epoch,
    pub(crate) directory: Directory,
}

pub(super) struct Views {
    /// With the bindings that it was made from.
    directory: Mutex<(Bindings, Directory)>,
    learnt: Notify,
}

impl Views {
    pub(super) async fn new(gateway: &Gateway) -> Result<Self, BrokerError> {
        let bindings = gateway.snapshot().await?.bindings().clone();
        let directory = index(gateway, &bindings)?;
        Ok(Self { directory: Mutex::new((bindings, directory)), learnt: Notify::new() })
    }
}

impl Shared {
    /// It holds every change whose command has returned.
    pub(crate) async fn view(&self) -> Result<View, Refusal> {
        let snapshot = self.gateway.snapshot().await?;
        let (bindings, directory) = &mut *self.views.directory.lock();
        if !Arc::ptr_eq(bindings, snapshot.bindings()) {
            *bindings = snapshot.bindings().clone();
            match index(&self.gateway, bindings) {
                Ok(mut new) => {
                    new.inherit(directory);
                    *directory = new;
                }
                Err(error) => tracing::error!(%error, "the devices' addresses are at fault; the last good ones stay"),
            }
        }
        Ok(View { epoch: self.gateway.epoch(&snapshot), directory: directory.clone(), snapshot })
    }

    /// Takes in one of Zigbee2MQTT's lists.
    pub(super) fn learn(&self, topic: &str, payload: &[u8]) {
        if let Err(error) = self.views.directory.lock().1.learn(topic, payload) {
            tracing::warn!(%error, "cannot read Zigbee2MQTT's list; commands that depend on it need administer");
        }
        self.views.learnt.notify_one();
    }
}

/// Stores each Zigbee device's IEEE address when it is first seen.
pub(super) async fn keep_pinning(shared: Arc<Shared>) {
    let mut changes = shared.gateway.changes();
    loop {
        if let Err(error) = pin(&shared).await {
            tracing::error!(%error, "cannot store a Zigbee device's IEEE address");
        }
        tokio::select! {
            Ok(()) = changes.changed() => {}
            () = shared.views.learnt.notified() => {}
        }
    }
}

async fn pin(shared: &Shared) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let View { snapshot, directory, .. } = shared.view().await?;
    let Pins { addresses, unfit } = directory.pins();
    if !unfit.is_empty() {
        tracing::error!(devices = ?unfit, "the IEEE address of each is malformed, or is that of another device");
    }
    let readdressed = addresses.into_iter().filter_map(|(name, ieee)| {
        let old = snapshot.bindings().get(&name)?.clone();
        let mut new = old.clone();
        new.options.insert("ieee".into(), ieee);
        Some(Readdressed { name, old, new })
    });
    let (readdressed, gateway) = (Vec::from_iter(readdressed), shared.gateway.clone());
    if !readdressed.is_empty() {
        // If the owner has changed one meanwhile, this fails, and their change starts another pass.
        tokio::task::spawn_blocking(move || gateway.commit(Change::Readdress(readdressed))).await??;
    }
    Ok(())
}

fn index(gateway: &Gateway, bindings: &Bindings) -> Result<Directory, Problems> {
    Directory::new(&gateway.settings().dialects, BTreeMap::clone(bindings))
}
