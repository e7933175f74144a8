//! `hearthgate.toml`.

mod facts;
mod home_assistant;
mod mqtt;

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;

use hearthgate_types::{Problem, Source, Versioned};
use jiff::tz::TimeZone;
use serde::{Deserialize, Deserializer, de};

pub use self::facts::FactSource;
pub use self::home_assistant::HomeAssistantSettings;
pub use self::mqtt::MqttSettings;

const VERSION: u32 = 1;

/// A home's settings.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    #[serde(rename = "version")]
    _version: u32,
    /// The zone of `context.home`, and of times typed without an offset.
    #[serde(deserialize_with = "time_zone")]
    pub time_zone: TimeZone,
    /// The API.
    #[serde(default)]
    pub http: HttpSettings,
    /// The log.
    #[serde(default)]
    pub log: LogSettings,
    /// Held commands.
    #[serde(default)]
    pub holds: HoldSettings,
    /// The MQTT guard and the broker behind it.
    #[serde(default)]
    pub mqtt: MqttSettings,
    /// How each family of devices spells its topics.
    #[serde(default)]
    pub dialects: hearthgate_dialects::Settings,
    /// Home Assistant, if the home has it.
    pub home_assistant: Option<HomeAssistantSettings>,
    /// The way to a consortium that runs on Fabric.
    #[serde(default)]
    pub fabric: FabricSettings,
    /// Where each live fact of `context.home` comes from.
    #[serde(default)]
    pub facts: BTreeMap<String, FactSource>,
    /// Where the household's load comes from.
    pub meter: Option<FactSource>,
}

/// The `[http]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HttpSettings {
    /// Where to listen.
    pub listen: SocketAddr,
    /// Whether loopback is served over TLS too.
    pub always_tls: bool,
    /// The user's own certificate chain, in PEM. With it, loopback is served over TLS too.
    pub certificate: Option<PathBuf>,
    /// That certificate's key, in PEM.
    pub private_key: Option<PathBuf>,
    /// More names for the certificate that the home's authority signs.
    pub names: Vec<String>,
    /// The address that clients use, if a proxy stands between.
    pub public_url: Option<String>,
    /// The proxies whose `X-Forwarded-For` is believed.
    pub trusted_proxies: Vec<IpAddr>,
}

/// The `[holds]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HoldSettings {
    /// How long a held command waits for approval.
    pub expire_seconds: u32,
}

/// The `[fabric]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FabricSettings {
    /// The relay's socket, from the home's folder.
    pub relay: PathBuf,
}

/// The `[log]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LogSettings {
    /// How long records of requests keep their bodies. 0 is for ever.
    pub retention_days: u16,
    /// With less than this free on the disk, each caller is held to a slow rate.
    pub reserve_mib: u32,
}

impl Settings {
    /// The name of the file in a home.
    pub const FILE: &str = "hearthgate.toml";

    /// What stands for the meter among the names of [`Settings::sources`].
    pub const METER: &str = "[meter]";

    /// All that the gateway listens to: the facts, and the meter.
    pub fn sources(&self) -> impl Iterator<Item = (&str, &FactSource)> {
        let facts = self.facts.iter().map(|(name, source)| (name.as_str(), source));
        facts.chain(self.meter.iter().map(|source| (Self::METER, source)))
    }

    /// Reads the settings.
    pub fn parse(source: &Source) -> Result<Self, Problem> {
        let placed =
            |error: toml::de::Error| source.problem(error.span().map_or(0, |span| span.start), error.message());
        toml::from_str::<Versioned>(&source.text).map_err(placed)?.check(VERSION, &source.name)?;
        let settings: Self = toml::from_str(&source.text).map_err(placed)?;
        if settings.http.certificate.is_some() != settings.http.private_key.is_some() {
            return Err(Problem::new(&source.name, "[http] needs both certificate and private_key, or neither"));
        }
        if let Some(problem) = settings.dialects.check().err().and_then(|problems| problems.0.into_iter().next()) {
            return Err(Problem { place: format!("{}: {}", source.name, problem.place), ..problem });
        }
        for (name, fact) in settings.sources() {
            let table = if name == Self::METER { name.into() } else { format!("[facts.{name}]") };
            let place = format!("{}: {table}", source.name);
            fact.check(name, settings.home_assistant.is_some()).map_err(|cause| Problem::new(place, cause))?;
        }
        Ok(settings)
    }
}

impl HttpSettings {
    /// Whether the API is served over TLS at this address.
    pub fn is_secure(&self, address: SocketAddr) -> bool {
        !address.ip().is_loopback() || self.always_tls || self.certificate.is_some()
    }

    /// Where a browser finds a gateway that listens at this address. It is a name where there is one, for passkeys' sake.
    pub fn browser_url(&self, address: SocketAddr) -> String {
        let scheme = if self.is_secure(address) { "https" } else { "http" };
        let host = match (self.names.first(), address.ip()) {
            (Some(name), ip) if !ip.is_loopback() => name.clone(),
            (_, ip) if ip == Ipv4Addr::LOCALHOST || ip == Ipv6Addr::LOCALHOST => "localhost".into(),
            (_, ip) if ip.is_unspecified() => gethostname::gethostname().to_string_lossy().into(),
            _ => return self.public_url.clone().unwrap_or_else(|| format!("{scheme}://{address}")),
        };
        self.public_url.clone().unwrap_or_else(|| format!("{scheme}://{host}:{}", address.port()))
    }
}

impl Default for HttpSettings {
    fn default() -> Self {
        let listen = ([127, 0, 0, 1], 8640).into();
        Self {
            listen,
            always_tls: false,
            certificate: None,
            private_key: None,
            names: Vec::new(),
            public_url: None,
            trusted_proxies: Vec::new(),
        }
    }
}

impl Default for FabricSettings {
    fn default() -> Self {
        Self { relay: [crate::keys::DIR, hearthgate_uplink::relay::SOCKET].iter().collect() }
    }
}

impl Default for HoldSettings {
    fn default() -> Self {
        Self { expire_seconds: 900 }
    }
}

impl Default for LogSettings {
    fn default() -> Self {
        Self { retention_days: 730, reserve_mib: 256 }
    }
}

fn time_zone<'de, D: Deserializer<'de>>(deserializer: D) -> Result<TimeZone, D::Error> {
    let name = String::deserialize(deserializer)?;
    TimeZone::get(&name)
        .map_err(|_| de::Error::custom(format_args!("{name:?} is not a time zone such as Europe/Berlin")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error(text: &str) -> String {
        Settings::parse(&Source::new("s.toml", text)).unwrap_err().to_string()
    }

    #[test]
    fn unknown_key_is_an_error_with_its_line() {
        let message = error("version = 1\ntime_zone = 'UTC'\n[log]\nretention = 3");
        assert!(message.starts_with("s.toml:4:1: unknown field `retention`"), "{message}");
    }

    #[test]
    fn any_address_but_loopback_is_served_over_tls() {
        let secure = |address: &str| HttpSettings::default().is_secure(address.parse().unwrap());
        assert_eq!(
            ["127.0.0.1:1", "[::1]:1", "0.0.0.0:1", "[::]:1", "192.168.1.2:1"].map(secure),
            [false, false, true, true, true]
        );
    }

    #[test]
    fn fact_in_a_message_past_the_limit_is_absent() {
        let text = "version = 1\ntime_zone = 'UTC'\n[facts.powerW]\ntopic = 'meter'\nfield = 'w'\nmax_age_seconds = 9";
        let settings = Settings::parse(&Source::new("s.toml", text)).unwrap();
        let read = |bytes: usize| settings.facts["powerW"].read(&format!("{:bytes$}", r#"{"w":7}"#));
        assert_eq!([read(16_384), read(16_385)], [Some(7.into()), None]);
    }

    #[test]
    fn newer_settings_are_refused_as_newer() {
        assert!(error("version = 2\nnew_key = 1").contains("format version 2"));
    }
}
