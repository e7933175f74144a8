//! Values of no fixed form: attributes, context, facts and signals.
//!
//! Parsed, they may take a hundred times the memory of their text, and a mempool counts a transaction by its text.

use hearthgate_types::Json;

const VALUES: usize = 256;
const CONTAINERS: usize = 16;

/// Fails, with the end of a sentence, if those of one transaction are too many.
pub(super) fn check<'a>(values: impl Iterator<Item = &'a Json> + Clone) -> Result<(), String> {
    let count = |wanted: fn(&Json) -> bool| values.clone().map(|value| value.count(wanted)).sum::<usize>();
    if count(|_| true) > VALUES || count(Json::is_container) > CONTAINERS {
        return Err(format!("more than {VALUES} values, or more than {CONTAINERS} arrays and objects"));
    }
    Ok(())
}
