//! `hearthgate model evaluate`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::anyhow;
use hearthgate_model::table::{Kind, Options, Reading, Table};
use hearthgate_model::{Evaluation, Figures};
use hearthgate_types::Source;
use serde::Serialize;

use super::figure;
use crate::output::{self, Out};
use crate::place::Place;

#[derive(clap::Args)]
pub(crate) struct Evaluate {
    /// A CSV access log. It needs no home [default: the home's own log]
    #[arg(requires = "label")]
    file: Option<PathBuf>,
    /// The file's column that holds the decision
    #[arg(long, value_name = "COLUMN", requires = "file")]
    label: Option<String>,
    /// Folds of cross-validation
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u8).range(2..=100))]
    folds: u8,
    /// The label that means allowed [default: a word such as 1, true or allow, or else the commoner]
    #[arg(long, value_name = "VALUE", requires = "file")]
    positive: Option<String>,
    /// Read a column as categories only
    #[arg(long, value_name = "COLUMN", requires = "file")]
    category: Vec<String>,
    /// Read a column as amounts only
    #[arg(long, value_name = "COLUMN", requires = "file")]
    number: Vec<String>,
    /// Leave a column out
    #[arg(long, value_name = "COLUMN", requires = "file")]
    ignore: Vec<String>,
    /// The same seed gives a file the same folds
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    evaluation: Evaluation,
    #[serde(flatten)]
    reading: Option<Reading>,
}

impl Evaluate {
    pub(crate) fn run(self, place: &Place, json: bool, out: &mut Out) -> anyhow::Result<()> {
        let folds = self.folds.into();
        let report = match self.file.zip(self.label) {
            None => Report { evaluation: place.open()?.examples()?.evaluate(folds)?, reading: None },
            Some((file, label)) => {
                let (categories, numbers, ignored) = (self.category, self.number, self.ignore);
                let options = Options { label, positive: self.positive, categories, numbers, ignored };
                let table = Table::read(&Source::read(&file)?, &options)?;
                let evaluation =
                    table.evaluate(folds, self.seed).map_err(|error| anyhow!("{}: {error}", file.display()))?;
                Report { evaluation, reading: Some(table.reading) }
            }
        };
        if json { output::json(out, &report) } else { report.write(out) }
    }
}

impl Report {
    fn write(&self, out: &mut Out) -> anyhow::Result<()> {
        let Evaluation { figures, folds, by_time, .. } = &self.evaluation;
        if let Some(Reading { positive, positive_share, unlabelled_rows, columns }) = &self.reading {
            write!(out, "{} rows, {:.1}% of them {positive:?}", figures.rows, 100.0 * positive_share)?;
            writeln!(out, "; {unlabelled_rows} more have no label")?;
            let kinds = [
                (Kind::Category, "categories"),
                (Kind::OrderedCategory, "categories that may be amounts"),
                (Kind::Number, "amounts"),
                (Kind::Time, "times"),
                (Kind::Ignored, "left out"),
            ];
            for (kind, title) in kinds {
                let names =
                    Vec::from_iter(columns.iter().filter(|it| it.kind == kind).map(|it| output::plain(&it.name)));
                if !names.is_empty() {
                    writeln!(out, "{title}: {}", names.join(", "))?;
                }
            }
            for column in columns.iter().filter(|column| column.unreadable_cells > 0) {
                let (name, cells) = (output::plain(&column.name), column.unreadable_cells);
                writeln!(out, "{name}: {cells} of its cells are not numbers, and count as missing")?;
            }
            writeln!(out)?;
        }
        let row = |(name, it): (String, &Figures)| {
            let (loss, error) = (Some(it.log_loss), Some(it.calibration_error));
            let [a, b, c, d, e, f, g] =
                [Some(it.accuracy), it.precision, it.recall, it.f1, it.auc, loss, error].map(figure);
            [name, it.rows.to_string(), a, b, c, d, e, f, g]
        };
        let tests = [(format!("{folds} folds"), figures)]
            .into_iter()
            .chain(by_time.iter().map(|it| ("80/20 by time".into(), it)));
        let header = ["", "rows", "accuracy", "precision", "recall", "f1", "auc", "log loss", "calibration error"];
        Ok(output::table(out, header, tests.map(row))?)
    }
}
