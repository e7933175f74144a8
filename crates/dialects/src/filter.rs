//! MQTT topics and topic filters.

use hearthgate_types::quoted;

use crate::TOPIC_BYTES;

/// Why `topic` cannot be a device's address.
pub(crate) fn check_topic(topic: &str) -> Result<(), String> {
    if topic.contains(['+', '#']) {
        return Err(format!("the topic {} has a wildcard, + or #", quoted(&topic)));
    }
    if topic.starts_with('/') || topic.ends_with('/') {
        return Err(format!("the topic {} starts or ends with a slash", quoted(&topic)));
    }
    check_filter(topic)
}

/// Why `filter` cannot stand for a device's topics.
pub(crate) fn check_filter(filter: &str) -> Result<(), String> {
    let fault = match filter {
        "" => return Err("the topic is empty".into()),
        _ if filter.len() > TOPIC_BYTES => return Err(format!("the topic is longer than {TOPIC_BYTES} bytes")),
        _ if filter.contains(char::is_control) => "has a control character",
        _ if filter.starts_with('$') => "starts with $, which brokers keep for themselves",
        _ if !is_well_formed(filter) => "has a wildcard that is not a whole level, or a # before its end",
        _ => return Ok(()),
    };
    Err(format!("the topic {} {fault}", quoted(&filter)))
}

/// Whether every wildcard stands where MQTT allows it.
pub(crate) fn is_well_formed(filter: &str) -> bool {
    let body = if filter == "#" { "" } else { filter.strip_suffix("/#").unwrap_or(filter) };
    body.split('/').all(|level| level == "+" || !level.contains(['+', '#']))
}

/// The first level, and the rest if there is any.
pub(crate) fn split(topic: &str) -> (&str, Option<&str>) {
    topic.split_once('/').map_or((topic, None), |(level, rest)| (level, Some(rest)))
}

/// What follows `prefix` and a slash.
pub(crate) fn below<'a>(topic: &'a str, prefix: &str) -> Option<&'a str> {
    topic.strip_prefix(prefix)?.strip_prefix('/')
}

/// Whether `wide` matches every topic that `narrow` does.
pub(crate) fn covers(wide: &str, narrow: &str) -> bool {
    intersect(wide, narrow).is_some_and(|both| both == narrow)
}

/// The filter for the topics that both match, if there are any.
pub(crate) fn intersect(left: &str, right: &str) -> Option<String> {
    let hidden = |wild: &str, other: &str| wild.starts_with(['+', '#']) && other.starts_with('$');
    if hidden(left, right) || hidden(right, left) {
        return None;
    }
    let (mut left, mut right) = (left.split('/'), right.split('/'));
    let mut both = Vec::new();
    loop {
        match (left.next(), right.next()) {
            (None, None) => break,
            (Some("#"), other) => {
                both.extend(other.into_iter().chain(right));
                break;
            }
            (other, Some("#")) => {
                both.extend(other.into_iter().chain(left));
                break;
            }
            (Some("+"), Some(level)) | (Some(level), Some("+")) => both.push(level),
            (Some(one), Some(other)) if one == other => both.push(one),
            _ => return None,
        }
    }
    Some(both.join("/"))
}

#[cfg(test)]
pub(crate) mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// The standard's rule, written apart from the code under test.
    pub(crate) fn matches(filter: &str, topic: &str) -> bool {
        let (wanted, given): (Vec<_>, Vec<_>) = (filter.split('/').collect(), topic.split('/').collect());
        let fixed = wanted.iter().take_while(|level| **level != "#").count();
        let fits = if fixed < wanted.len() { given.len() >= fixed } else { given.len() == fixed };
        fits && (0..fixed).all(|at| wanted[at] == "+" || wanted[at] == given[at])
    }

    pub(crate) const FILTER: &str = "([ab+]/){0,3}[ab+#]";
    pub(crate) const TOPIC: &str = "([ab]/){0,3}[ab]";

    #[test]
    fn leading_wildcard_misses_the_brokers_own_topics() {
        assert!(!covers("#", "$SYS/uptime"));
        assert!(covers("$SYS/#", "$SYS/uptime"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

        #[test]
        fn intersection_matches_what_both_filters_match(left in FILTER, right in FILTER, topic in TOPIC) {
            let by_both = intersect(&left, &right).is_some_and(|both| matches(&both, &topic));
            prop_assert_eq!(by_both, matches(&left, &topic) && matches(&right, &topic));
        }
    }
}
