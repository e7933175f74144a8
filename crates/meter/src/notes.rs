//! The account of what was left out, mended or inferred.

#[derive(Default)]
pub(crate) struct Notes {
    said: Vec<String>,
    /// What happened, to how many lines, and the first few of them.
    counted: Vec<(&'static str, usize, Vec<u32>)>,
}

impl Notes {
    pub(crate) fn say(&mut self, note: impl Into<String>) {
        let note = note.into();
        if !self.said.contains(&note) {
            self.said.push(note);
        }
    }

    pub(crate) fn count(&mut self, what: &'static str, line: u32) {
        match self.counted.iter_mut().find(|counted| counted.0 == what) {
            Some((_, count, lines)) => {
                *count += 1;
                lines.extend((lines.len() < 3).then_some(line));
            }
            None => self.counted.push((what, 1, vec![line])),
        }
    }

    pub(crate) fn finish(mut self) -> Vec<String> {
        self.said.extend(self.counted.into_iter().map(|(what, count, lines)| {
            let plural = if count > 1 { "s" } else { "" };
            let more = if count > lines.len() { ", ..." } else { "" };
            let lines = Vec::from_iter(lines.iter().map(u32::to_string)).join(", ");
            format!("{what}: {count} (line{plural} {lines}{more})")
        }));
        self.said
    }
}

/// Names for a message, quoted.
pub(crate) fn list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut shown = Vec::from_iter(names.into_iter().take(13).map(|name| format!("{:?}", format!("{name:.120}"))));
    if let Some(last) = shown.get_mut(12) {
        *last = "...".into();
    }
    shown.join(", ")
}
