//! Mosquitto's `acl_file`.

use hearthgate_types::{Problem, Problems, Source};

use super::{Access, Rule, Rules, widened};
use crate::filter;

/// A `topic` or `pattern` line.
struct Line<'a> {
    place: String,
    accesses: &'static [Access],
    allow: bool,
    filter: &'a str,
}

impl Line<'_> {
    fn add_to(&self, rules: &mut Rules, user: &str, filter: &str, priority: i64) -> Result<(), Problem> {
        self.accesses.iter().try_for_each(|&access| {
            let (place, filter) = (self.place.clone(), filter.into());
            rules.add(user, Rule { place, access, allow: self.allow, filter, standing: vec![(priority, 0)] })
        })
    }
}

pub(super) fn read(source: &Source) -> Result<Rules, Problems> {
    let (mut rules, mut problems) = (Rules::default(), Problems::default());
    let (mut user, mut patterns) = (None, Vec::new());
    for (number, text) in (1..).zip(source.text.trim_start_matches('\u{feff}').lines()) {
        let place = format!("{}:{number}", source.name);
        // A whole file with old Mac line ends would pass for one comment, or one user's name.
        if text.trim_ascii_end().contains('\r') {
            return Err(Problem::new(place, "a carriage return stands inside the line")
                .hint("save it with LF line ends")
                .into());
        }
        if text.starts_with('#') || text.trim_ascii().is_empty() || problems.full() {
            continue;
        }
        // No excerpt is shown: a password file given by mistake must not be echoed.
        match word(text.trim_ascii_end()) {
            ("user", "") => problems.0.push(Problem::new(place, "`user` has no name after it")),
            ("user", name) => {
                rules.users.entry(name.into()).or_default();
                user = Some(name);
            }
            (keyword @ ("topic" | "pattern"), rest) => match (line(place, rest), user) {
                (Err(problem), _) => problems.0.push(problem),
                (Ok(line), _) if keyword == "pattern" => patterns.push(line),
                // The broker consults a user's own lines before any pattern.
                (Ok(line), Some(user)) => line.add_to(&mut rules, user, line.filter, 1)?,
                (Ok(line), None) => rules.left_out.push(Problem::new(line.place, "it is for anonymous clients")),
            },
            _ => problems.0.push(Problem::new(place, "the line does not start with `user`, `topic` or `pattern`")),
        }
    }
    let users: Vec<_> = rules.users.keys().cloned().collect();
    for line in patterns {
        let by_client = line.filter.contains("%c");
        if line.allow && by_client {
            rules.left_out.push(Problem::new(line.place, "it depends on the client id, which a client chooses itself"));
            continue;
        }
        if line.allow {
            rules
                .left_out
                .push(Problem::new(&line.place, "it is carried over only for the users that this file names"));
        }
        // The broker refuses every pattern to a name with a wildcard, and some versions to one with a slash.
        for user in users.iter().filter(|user| !line.allow || !user.contains(['+', '#', '/'])) {
            let filter = if by_client { widened(line.filter) } else { line.filter.replace("%u", user) };
            line.add_to(&mut rules, user, &filter, 0)?;
        }
    }
    problems.or(rules)
}

/// Only a space ends a word. A tab does not.
fn word(text: &str) -> (&str, &str) {
    let text = text.trim_start_matches(' ');
    text.split_once(' ').map_or((text, ""), |(word, rest)| (word, rest.trim_ascii()))
}

fn line(place: String, rest: &str) -> Result<Line<'_>, Problem> {
    const ALL: &[Access] = &[Access::Publish, Access::Subscribe, Access::Receive];
    let (accesses, allow, filter) = match word(rest) {
        ("", _) => return Err(Problem::new(place, "the rule has no topic")),
        (filter, "") | ("readwrite", filter) => (ALL, true, filter),
        ("read", filter) => (&ALL[1..], true, filter),
        ("write", filter) => (&ALL[..1], true, filter),
        ("deny", filter) => (ALL, false, filter),
        _ => {
            let problem = Problem::new(place, "the access is not read, write, readwrite or deny");
            return Err(problem.hint("a topic with a space in it needs one of these before it"));
        }
    };
    if !filter::is_well_formed(filter) {
        return Err(Problem::new(place, "the topic has a wildcard that is not a whole level, or a # before its end"));
    }
    Ok(Line { place, accesses, allow, filter })
}
