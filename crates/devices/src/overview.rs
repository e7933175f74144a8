//! What a dispatcher can tell of its devices and its links, without commanding anything.

use hearthgate_types::{DeviceId, Dialect, Intent};
use serde_json::json;

use crate::{DeviceState, Dispatcher};

/// A link to a back end.
pub struct Link {
    /// What it leads to.
    pub name: &'static str,
    /// Why it is down, if it is.
    pub fault: Option<String>,
}

impl Dispatcher {
    /// A device's last known state, or why there is none. The caller must be allowed `read`.
    pub async fn state(&self, device: &DeviceId) -> Result<DeviceState, &'static str> {
        const DOWN: &str = "Cannot be reached";
        if let Some(simulator) = &self.simulator {
            return Ok(simulator.state(device));
        }
        let snapshot = self.gateway.snapshot().await.map_err(|_| DOWN)?;
        let binding = snapshot.bindings().get(device).ok_or("Has no address")?;
        if binding.dialect != Dialect::Homeassistant {
            let broker = self.broker.as_ref().filter(|broker| broker.is_connected()).ok_or(DOWN)?;
            return broker.state(device).await.map_err(|_| DOWN);
        }
        let reading = self.home_assistant.as_ref().and_then(|link| link.state(binding).ok()).ok_or(DOWN)?;
        Ok(DeviceState::reported(&json!(reading).to_string(), Some(binding)))
    }

    /// Whether the device has such a command, as far as its back end can say now.
    pub async fn takes(&self, Intent { device, order }: &Intent) -> bool {
        let Ok(snapshot) = self.gateway.snapshot().await else { return true };
        match (snapshot.bindings().get(device).map(|binding| binding.dialect), &self.broker, &self.home_assistant) {
            (Some(Dialect::Homeassistant), _, Some(link)) if link.is_connected() => {
                link.plan(snapshot.bindings(), device, order).is_ok()
            }
            (Some(Dialect::Homeassistant) | None, ..) | (_, None, _) => true,
            (_, Some(broker), _) => broker.directory().await.is_ok_and(|all| all.spell(device, order).is_ok()),
        }
    }

    /// The links that the settings call for.
    pub fn links(&self) -> Vec<Link> {
        let broker = self.broker.as_ref().map(|broker| Link { name: "MQTT broker", fault: broker.fault() });
        let home_assistant =
            self.home_assistant.as_ref().map(|link| Link { name: "Home Assistant", fault: link.fault() });
        let simulator = self.simulator.as_ref().map(|_| Link { name: "Simulated devices", fault: None });
        [broker, home_assistant, simulator].into_iter().flatten().collect()
    }

    /// Whether a guard is running that forwards even what it would refuse.
    pub fn is_observing(&self) -> bool {
        self.mqtt.observe && !self.mqtt.listen.is_empty()
    }
}
