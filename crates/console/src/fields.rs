//! What a request's form and query say.

use hearthgate_gateway::AccountError;

use crate::layout::address;
use crate::visit::Visit;

impl Visit {
    /// A field of the form or else of the query, or nothing if it is absent.
    pub(crate) fn field(&self, name: &str) -> &str {
        self.form.iter().chain(&self.query).find(|(key, _)| key == name).map_or("", |(_, value)| value)
    }

    /// Each value of a field that a form has many times.
    pub(crate) fn all(&self, name: &'static str) -> impl Iterator<Item = &str> {
        self.form.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// The name for someone or something new.
    pub(crate) fn name(&self) -> Result<&str, AccountError> {
        let name = Some(self.field("name").trim()).filter(|name| (1..=190).contains(&name.len()));
        name.ok_or_else(|| AccountError::Wrong("Give a name, and not a very long one.".into()))
    }

    /// A field in kilowatts, unless it is empty.
    pub(crate) fn watts(&self, name: &str) -> Result<Option<u32>, AccountError> {
        let Some(text) = Some(self.field(name).trim()).filter(|text| !text.is_empty()) else { return Ok(None) };
        match text.replace(',', ".").parse::<f64>() {
            Ok(kilowatts @ 0.0..=1e6) => Ok(Some((kilowatts * 1000.0).round() as u32)),
            _ => Err(AccountError::Wrong(format!("{text:.40} is not a power. Write kilowatts, such as 7.4."))),
        }
    }

    /// The secret that a link has at the end of its path.
    pub(crate) fn secret(&self) -> &str {
        self.uri.path().rsplit('/').next().unwrap_or_default()
    }

    /// This page's address, with these fields of its query replaced.
    pub(crate) fn with(&self, changed: &[(&str, &str)]) -> String {
        let query = self.query.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let kept =
            query.filter(|(key, value)| key.len() + value.len() < 300 && changed.iter().all(|(other, _)| other != key));
        address(self.uri.path(), &kept.take(8).chain(changed.iter().copied()).collect::<Vec<_>>())
    }
}
