//! The `[home_assistant]` table.

use serde::Deserialize;

/// The link to Home Assistant.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HomeAssistantSettings {
    /// Its address, such as `http://homeassistant.local:8123`.
    pub url: String,
}
