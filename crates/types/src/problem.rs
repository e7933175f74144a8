//! Faults in files that users write, shown with their place.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// A file's name and its text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    /// The name as the user gave it.
    pub name: String,
    /// The contents.
    pub text: String,
}

impl Source {
    /// A file called `name` that holds `text`.
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self { name: name.into(), text: text.into() }
    }

    /// Reads a user's file: UTF-8, or UTF-16 with a byte order mark.
    pub fn read(path: &Path) -> Result<Self, Problem> {
        let bytes = crate::files::read_bytes(path)?;
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        let source = Self::new(path.display().to_string(), text);
        let Some(offset) = malformed.then(|| source.text.find(char::REPLACEMENT_CHARACTER)).flatten() else {
            return Ok(source);
        };
        // The line is not shown, since it may hold a password or a key.
        Err(Problem { excerpt: None, ..source.problem(offset, "the file is not UTF-8 text").hint("save it as UTF-8") })
    }

    /// A fault at a byte offset in this file.
    pub fn problem(&self, offset: usize, message: impl fmt::Display) -> Problem {
        const SHOWN: usize = 80;
        let (before, after) = self.text.split_at_checked(offset).unwrap_or((&self.text, ""));
        let left = before.rsplit('\n').next().unwrap_or_default();
        let column = left.chars().count();
        let printable = |c: char| if c.is_control() { ' ' } else { c };
        let right = after.chars().take_while(|&c| c != '\n').take(SHOWN);
        let line: String = left.chars().skip(column.saturating_sub(SHOWN)).chain(right).map(printable).collect();
        Problem {
            place: format!("{}:{}:{}", self.name, before.matches('\n').count() + 1, column + 1),
            message: message.to_string(),
            excerpt: Some(format!("  | {}\n  | {}^", line.trim_end(), " ".repeat(column.min(SHOWN)))),
            hint: None,
        }
    }

    /// The fault that a JSON parser found in this file.
    pub fn json_problem(&self, error: &serde_json::Error) -> Problem {
        let lines = self.text.split_inclusive('\n').take(error.line().saturating_sub(1));
        let offset = lines.map(str::len).sum::<usize>() + error.column().saturating_sub(1);
        let offset = (0..=offset.min(self.text.len())).rfind(|&at| self.text.is_char_boundary(at));
        let message = error.to_string();
        let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
        self.problem(offset.unwrap_or(0), cause)
    }
}

/// One fault: where it is, what it is and what to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// The file, line and column, or the name of the thing at fault.
    pub place: String,
    /// The cause.
    pub message: String,
    /// The line at fault, with a mark under the place.
    pub excerpt: Option<String>,
    /// What to do next.
    pub hint: Option<String>,
}

impl Problem {
    /// A fault in something that has a name but no line.
    pub fn new(place: impl fmt::Display, message: impl fmt::Display) -> Self {
        Self { place: place.to_string(), message: message.to_string(), excerpt: None, hint: None }
    }

    /// Adds what to do next.
    #[must_use]
    pub fn hint(self, hint: impl fmt::Display) -> Self {
        Self { hint: Some(hint.to_string()), ..self }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.place, self.message)?;
        if let Some(excerpt) = &self.excerpt {
            write!(f, "\n{excerpt}")?;
        }
        if let Some(hint) = &self.hint {
            write!(f, "\n  hint: {hint}")?;
        }
        Ok(())
    }
}

impl std::error::Error for Problem {}

/// The faults found in one pass over some files.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Problems(pub Vec<Problem>);

impl Problems {
    /// Whether a pass has found as many as a person will read, and should stop.
    pub fn full(&self) -> bool {
        self.0.len() >= 20
    }

    /// `value` if there are no faults.
    pub fn or<T>(self, value: T) -> Result<T, Self> {
        if self.0.is_empty() { Ok(value) } else { Err(self) }
    }
}

impl From<Problem> for Problems {
    fn from(problem: Problem) -> Self {
        Self(vec![problem])
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown: Vec<_> = self.0.iter().map(Problem::to_string).collect();
        f.write_str(&shown.join("\n"))?;
        if self.full() {
            f.write_str("\nThere may be more; fix these first.")?;
        }
        Ok(())
    }
}

impl std::error::Error for Problems {}

/// A user's text for a message: in quotes, with escapes, and cut short if it is long. `{:.80?}` would not cut it.
pub fn quoted(text: &impl AsRef<str>) -> String {
    let text = text.as_ref();
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_text_is_cut_short_when_it_is_quoted() {
        assert_eq!(quoted(&"a\n"), r#""a\n""#);
        assert_eq!(quoted(&"ü".repeat(100_000)), format!("{:?}…", "ü".repeat(80)));
    }

    #[test]
    fn problem_points_at_its_line_and_column() {
        let source = Source::new("a.cedar", "one\r\ntwö three\r\n");
        let problem = source.problem(10, "bad word").hint("drop it");
        assert_eq!(problem.to_string(), "a.cedar:2:5: bad word\n  | twö three\n  |     ^\n  hint: drop it");
    }
}
