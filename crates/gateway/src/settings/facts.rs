//! The `[facts.NAME]` tables, and `[meter]`.

use hearthgate_contracts::resources::BUILT_IN;
use hearthgate_meter::{Gauge, Unit};
use hearthgate_types::Json;
use hearthgate_types::limits::STATE_BYTES;
use serde::Deserialize;

use super::Settings;

/// Where one live fact of `context.home` comes from.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FactSource {
    /// The MQTT topic that carries it.
    pub topic: Option<String>,
    /// The Home Assistant entity that carries it.
    pub entity: Option<String>,
    /// A dotted path into a JSON payload, or the name of the entity's attribute.
    pub field: Option<String>,
    /// What a number is multiplied by, such as 1000 for kW to W.
    pub scale: Option<f64>,
    /// After this long without news, the fact is absent.
    pub max_age_seconds: u32,
    /// For the meter only: W or kW for its power now, or Wh, kWh or MWh for its running total.
    pub unit: Option<Unit>,
}

impl FactSource {
    /// The fact in a payload or state. It is absent if the source does not know it.
    pub fn read(&self, text: &str) -> Option<Json> {
        let whole = Json::from_typed(Some(text).filter(|text| text.len() <= STATE_BYTES)?.trim());
        let path = self.field.iter().filter(|_| self.topic.is_some()).flat_map(|field| field.split('.'));
        let value = path.into_iter().try_fold(&whole, |value, key| value.get(key))?;
        // Devices often quote their numbers.
        let value = value.as_str().map_or_else(|| value.clone(), Json::from_typed);
        if let Some(number) = value.as_f64().map(|number| number * self.scale.unwrap_or(1.0)) {
            let whole = number.fract() == 0.0 && number.abs() < 1e15;
            return number.is_finite().then_some(if whole { Json::Int(number as i64) } else { Json::Float(number) });
        }
        match value.as_str().map(str::to_lowercase).as_deref() {
            Some("on" | "true" | "home" | "occupied") => Some(true.into()),
            Some("off" | "false" | "not_home" | "away") => Some(false.into()),
            Some("" | "unknown" | "unavailable" | "none" | "nan") => None,
            Some(word) => (word.len() <= 64).then_some(value),
            None => matches!(value, Json::Bool(_)).then_some(value),
        }
    }

    pub(super) fn check(&self, name: &str, has_home_assistant: bool) -> Result<(), &'static str> {
        if BUILT_IN.contains(&name) && !["price", "tariff"].contains(&name) {
            return Err("the clock supplies this fact");
        }
        match (name == Settings::METER, self.unit) {
            (true, None) => return Err("it needs a unit: W or kW for power, or Wh, kWh or MWh for a running total"),
            (true, _) if self.max_age_seconds > Gauge::MOST_PATIENCE_SECONDS => {
                return Err("max_age_seconds is at most 3900, or energy could not be placed in its hour");
            }
            (false, Some(_)) => return Err("only [meter] has a unit; a fact takes a scale"),
            _ => {}
        }
        match (&self.topic, &self.entity) {
            (Some(_), Some(_)) | (None, None) => Err("it needs a topic or an entity, and not both"),
            (Some(topic), _) if topic.is_empty() || topic.contains(['+', '#']) => {
                Err("its topic cannot be empty or a filter")
            }
            (_, Some(_)) if !has_home_assistant => Err("an entity needs the table [home_assistant]"),
            _ if self.max_age_seconds == 0 => Err("max_age_seconds must be at least 1"),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn payloads_become_numbers_booleans_or_nothing() {
        let source =
            |extra: &str| toml::from_str::<FactSource>(&format!("topic = 't'\nmax_age_seconds = 9\n{extra}")).unwrap();
        assert_eq!(source("field = 'a.kw'\nscale = 1000").read(r#"{"a":{"kw":"7.5"}}"#), Some(Json::Int(7500)));
        assert_eq!(source("").read("ON"), Some(true.into()));
        assert_eq!(source("").read("dim\n"), Some("dim".into()));
        assert_eq!(source("").read("unavailable"), None);
        assert_eq!(source("field = 'b'").read(r#"{"a":1}"#), None);
    }
}
