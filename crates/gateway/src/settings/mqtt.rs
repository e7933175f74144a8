//! The `[mqtt]` table.

use serde::Deserialize;

/// The MQTT guard and the broker behind it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MqttSettings {
    /// The broker, as `HOST:PORT`.
    pub upstream: Option<String>,
}
