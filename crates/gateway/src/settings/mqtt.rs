//! The `[mqtt]` table.

use std::net::SocketAddr;
use std::ops::RangeInclusive;

use serde::{Deserialize, Deserializer, de};

/// The least lets any topic through, and the most is MQTT's own limit.
const PACKET_BYTES: RangeInclusive<usize> = 128 * 1024..=256 * 1024 * 1024;

/// The MQTT guard and the broker behind it.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MqttSettings {
    /// The broker, as `HOST:PORT`.
    #[serde(deserialize_with = "upstream")]
    pub upstream: Option<String>,
    /// Where the guard listens: one address or a list. With none, there is no guard.
    #[serde(deserialize_with = "addresses")]
    pub listen: Vec<SocketAddr>,
    /// Forward everything, and record what would have been refused.
    pub observe: bool,
    /// Take tokens without TLS from other machines.
    pub plain_tokens: bool,
    /// Give the broker the client ids and share names of logins unchanged, so that its own rules can use them.
    pub keep_client_ids: bool,
    /// The largest packet, either way.
    #[serde(deserialize_with = "packet_bytes")]
    pub max_packet_bytes: usize,
}

impl MqttSettings {
    /// Checks the form `HOST:PORT`. The name is looked up at each connection, as the broker may not be up yet.
    pub fn check_upstream(text: &str) -> Result<String, String> {
        match text.rsplit_once(':').map(|(host, port)| (host, port.parse::<u16>())) {
            Some((host, Ok(1..))) if !host.is_empty() && !host.contains(['/', '@', ' ']) => Ok(text.into()),
            _ => Err("write the broker's host and port, such as 127.0.0.1:1884".into()),
        }
    }
}

impl Default for MqttSettings {
    fn default() -> Self {
        Self {
            upstream: None,
            listen: Vec::new(),
            observe: false,
            plain_tokens: false,
            keep_client_ids: false,
            max_packet_bytes: 4 * 1024 * 1024,
        }
    }
}

fn upstream<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    MqttSettings::check_upstream(&String::deserialize(deserializer)?).map(Some).map_err(de::Error::custom)
}

fn addresses<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<SocketAddr>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "write an address such as \"0.0.0.0:1883\", or a list of them")]
    enum Addresses {
        One(SocketAddr),
        Many(Vec<SocketAddr>),
    }
    Ok(match Addresses::deserialize(deserializer)? {
        Addresses::One(address) => vec![address],
        Addresses::Many(addresses) => addresses,
    })
}

fn packet_bytes<'de, D: Deserializer<'de>>(deserializer: D) -> Result<usize, D::Error> {
    let bytes = Some(usize::deserialize(deserializer)?).filter(|bytes| PACKET_BYTES.contains(bytes));
    bytes
        .ok_or_else(|| de::Error::custom(format_args!("write from {} to {}", PACKET_BYTES.start(), PACKET_BYTES.end())))
}
