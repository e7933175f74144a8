//! Pairs of bars, as SVG.

use std::fmt::{self, Display};

const WIDTH: f64 = 560.0;
/// The height of the tallest bar, and where the bars stand.
const TALLEST: f64 = 170.0;
const GROUND: f64 = 250.0;
/// These two stay apart for the colour-blind.
const COLOURS: [&str; 2] = ["#d55e00", "#0072b2"];

/// Each bar has its value on it, so there is no axis to read. Its texts are ours, and need no escaping.
pub(super) struct Plot {
    pub(super) title: &'static str,
    pub(super) across: &'static str,
    pub(super) series: [&'static str; 2],
    pub(super) groups: Vec<(String, [f64; 2])>,
}

impl Display for Plot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { title, across, series, groups } = self;
        write!(f, r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} 300" width="{WIDTH}" role="img""#)?;
        writeln!(f, r#" font-family="sans-serif" font-size="12" text-anchor="middle"><title>{title}</title>"#)?;
        writeln!(f, r#"<rect width="100%" height="100%" fill="white"/>"#)?;
        writeln!(f, r#"<text x="20" y="26" font-size="15" font-weight="bold" text-anchor="start">{title}</text>"#)?;
        for ((name, colour), x) in series.iter().zip(COLOURS).zip([20, 120]) {
            write!(f, r#"<rect x="{x}" y="38" width="12" height="12" fill="{colour}"/>"#)?;
            writeln!(f, r#"<text x="{}" y="48" text-anchor="start">{name}</text>"#, x + 17)?;
        }
        let most = groups.iter().flat_map(|group| group.1).fold(f64::MIN_POSITIVE, f64::max);
        for (at, (name, values)) in groups.iter().enumerate() {
            let middle = 20.0 + (WIDTH - 40.0) * (at as f64 + 0.5) / groups.len() as f64;
            for ((value, colour), x) in values.iter().zip(COLOURS).zip([middle - 41.0, middle + 1.0]) {
                let top = GROUND - TALLEST * value / most;
                let places = if value.fract() == 0.0 || *value >= 100.0 { 0 } else { 2 };
                write!(
                    f,
                    r#"<rect x="{x:.0}" y="{top:.1}" width="40" height="{:.1}" fill="{colour}"/>"#,
                    GROUND - top
                )?;
                writeln!(f, r#"<text x="{:.0}" y="{:.0}">{value:.places$}</text>"#, x + 20.0, top - 5.0)?;
            }
            writeln!(f, r#"<text x="{middle:.0}" y="{}">{name}</text>"#, GROUND + 18.0)?;
        }
        writeln!(f, r#"<path d="M20 {GROUND}H{}" stroke="gray"/>"#, WIDTH - 20.0)?;
        writeln!(f, r#"<text x="50%" y="{}">{across}</text></svg>"#, GROUND + 38.0)
    }
}
