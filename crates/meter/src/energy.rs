//! What a series' numbers are, and so how much energy was used when.

use hearthgate_types::Problem;

use crate::clocks::{self, Sample};
use crate::notes::Notes;
use crate::series::{Pick, is_export};
use crate::table::Table;
use crate::timeline::Timeline;
use crate::words::{self, ELECTRICITY, IMPORT, RUNNING, says};
use crate::{DAY, HOUR, Options, Series, Stamps, Unit, Values, calendar, register};

/// More than a home draws.
pub(crate) const MOST_KW: f64 = 50.0;
/// Less than a home draws.
const LEAST_WATTS: f64 = 5.0;

pub(crate) struct Measured {
    pub(crate) series: Series,
    pub(crate) stamps: Stamps,
    pub(crate) step: i64,
    /// In order, and not overlapping.
    pub(crate) spans: Vec<Span>,
}

/// Energy that was used between two moments.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub(crate) start: i64,
    pub(crate) end: i64,
    /// A moment whose local time is known, and its offset.
    pub(crate) clock: (i64, i64),
    pub(crate) kwh: f64,
}

pub(crate) fn measure(
    table: &Table,
    timeline: &Timeline,
    pick: &Pick,
    options: &Options,
    notes: &mut Notes,
) -> Result<Measured, Problem> {
    let mut samples = clocks::place(table, timeline, pick, options, notes)?;
    let heading = &table.header[pick.column];
    let name = format!("{heading} {}", pick.label).trim_end().to_owned();
    let step = clocks::usual_step(&Vec::from_iter(samples.iter().map(|sample| sample.at)));
    let step = samples.first().and_then(|sample| sample.length).or(step).or_else(|| timeline.step());
    let step =
        step.ok_or_else(|| table.problem(format_args!("{name:?} has one reading, so its interval is unknown")))?;
    let shape = Shape::of(&samples, step);
    let unit = options.unit.map_or_else(|| unit(table, pick, &name, &shape, notes), Ok)?;
    let values = match options.values {
        Some(Values::Totals) if unit.is_power() => {
            return Err(table.problem(format_args!("{unit} is power, which has no running total")).hint("give --unit"));
        }
        _ if unit.is_power() => Values::Intervals,
        given => given.or(pick.values).or_else(|| shape.values(heading, unit)).ok_or_else(|| {
            let problem = table.problem(format_args!("{name:?} could hold each interval's energy or a running total"));
            problem.hint("give --values intervals or --values totals")
        })?,
    };
    if is_export(&name) {
        notes.say(format!("{name:?} is named as energy that was made or fed in, not used"));
    }
    for sample in &mut samples {
        match &mut sample.value {
            None => notes.count("Rows without a value", table.line(sample.row)),
            Some(value) => *value *= unit.scale(),
        }
    }
    let (stamps, spans) = if values == Values::Totals {
        (Stamps::End, register::spans(table, &samples, notes))
    } else {
        let stamps = options.stamps.filter(|_| !shape.has_ends).or(timeline.stamps);
        let stamps = stamps.unwrap_or_else(|| infer_stamps(&samples, step, notes));
        (stamps, intervals(table, &samples, step, stamps, unit, notes)?)
    };
    let kwh = spans.iter().map(|span| span.kwh).sum();
    let label = Some(pick.label.clone()).filter(|label| !label.is_empty());
    let series = Series { column: heading.clone(), label, unit, values, decimal: pick.decimal, kwh };
    Ok(Measured { series, stamps, step, spans })
}

/// How a series' numbers move.
struct Shape {
    rises: usize,
    falls: usize,
    /// The mean value for each hour of a step: power, if the values are intervals.
    level: f64,
    /// All the rises, for each hour: power, if the values are totals.
    slope: f64,
    has_ends: bool,
}

impl Shape {
    fn of(samples: &[Sample], step: i64) -> Self {
        let points = Vec::from_iter(samples.iter().filter_map(|sample| Some((sample.at, sample.value?))));
        let hours = |length: i64| length as f64 / HOUR as f64;
        let climb: f64 = points.windows(2).map(|pair| (pair[1].1 - pair[0].1).max(0.0)).sum();
        let ends = points.first().zip(points.last());
        Self {
            rises: points.windows(2).filter(|pair| pair[1].1 > pair[0].1).count(),
            falls: points.windows(2).filter(|pair| pair[1].1 < pair[0].1).count(),
            level: points.iter().map(|point| point.1).sum::<f64>() / points.len().max(1) as f64 / hours(step),
            slope: ends.map_or(0.0, |(first, last)| climb / hours((last.0 - first.0).max(1))),
            has_ends: samples.iter().any(|sample| sample.length.is_some()),
        }
    }

    /// Use falls about as often as it rises. A total falls only when it is reset.
    fn values(&self, heading: &str, unit: Unit) -> Option<Values> {
        let Self { rises, falls, .. } = *self;
        let (running, too_high) = (says(heading, RUNNING), self.level * unit.scale() > MOST_KW);
        let (long, wanders) = (rises >= 24, falls * 2 > rises);
        if wanders {
            let sure = falls >= 12 && rises * 2 > falls;
            return (!running && (sure || !too_high)).then_some(Values::Intervals);
        }
        if running || too_high && (rises > 0 || !self.has_ends) || long && falls == 0 {
            return Some(Values::Totals);
        }
        let headed = self.has_ends || says(heading, IMPORT);
        (rises == 0 || if long { falls * 5 > rises || self.has_ends && falls * 100 > rises } else { headed })
            .then_some(Values::Intervals)
    }
}

/// The unit that the heading or the rows name, or else the preamble.
fn unit(table: &Table, pick: &Pick, name: &str, shape: &Shape, notes: &mut Notes) -> Result<Unit, Problem> {
    let heading = &table.header[pick.column];
    let mut sources = [heading, &pick.label, &table.preamble].map(|text| words::units(text));
    if let (&[headed], &[labelled]) = (&sources[0][..], &sources[1][..])
        && headed != labelled
    {
        sources[0].push(labelled);
    }
    let by_code = words::has_import_code(name) || words::has_export_code(name);
    let tiny_as_wh = shape.rises > shape.falls * 10 && shape.slope > 0.0 && shape.slope < LEAST_WATTS;
    match sources.iter().find(|units| !units.is_empty()).map_or(&[][..], Vec::as_slice) {
        &[unit] => Ok(unit),
        [] if calendar::is_load(heading) => Ok(Unit::KilowattHours),
        [] if by_code => {
            notes.say("The unit was taken as kWh, from the OBIS code; --unit names another");
            Ok(Unit::KilowattHours)
        }
        [] if tiny_as_wh
            && says(name, ELECTRICITY)
            && shape.values(heading, Unit::KilowattHours) == Some(Values::Totals) =>
        {
            notes.say(format!(
                "The unit was taken as kWh: in Wh, the mean would be {:.2} W; --unit names another",
                shape.slope
            ));
            Ok(Unit::KilowattHours)
        }
        _ => {
            let problem = table.problem(format_args!("the file does not name one unit for {name:?}"));
            Err(problem.hint("give --unit kWh, Wh or MWh for energy, or --unit kW or W for mean power"))
        }
    }
}

/// Exports are of whole days, so one that is stamped at the ends starts a step after midnight.
fn infer_stamps(samples: &[Sample], step: i64, notes: &mut Notes) -> Stamps {
    let time = |sample: Option<&Sample>| sample.map(|sample| (sample.at + sample.offset).rem_euclid(DAY));
    let (first, last) = (time(samples.first()), time(samples.last()));
    let ends = first != Some(0) && (last == Some(0) || first == Some(step) && last != Some(DAY - step));
    let stamps = if ends { Stamps::End } else { Stamps::Start };
    notes.say(format!("Times were taken as the {stamps} of each interval; --stamps says otherwise"));
    stamps
}

fn intervals(
    table: &Table,
    samples: &[Sample],
    step: i64,
    stamps: Stamps,
    unit: Unit,
    notes: &mut Notes,
) -> Result<Vec<Span>, Problem> {
    let distances = Vec::from_iter(samples.windows(2).map(|pair| pair[1].at - pair[0].at));
    // A sensor that reports when its value changes keeps no steady pace, and its value holds until the next.
    let steady = distances.iter().filter(|&&distance| distance % step == 0).count() * 2 > distances.len();
    let longest = if steady { step } else { HOUR.max(step * 3 / 2) };
    // A meter may change its pace, which shows as a run of equal distances.
    let runs = distances.chunk_by(|one, other| one == other);
    let lengths = Vec::from_iter(runs.flat_map(|run| {
        let paced = run[0] <= longest || run.len() >= 4 && run[0] <= HOUR;
        std::iter::repeat_n(if paced { run[0] } else { step }, run.len())
    }));
    let mut spans: Vec<Span> = Vec::new();
    for (at, sample) in samples.iter().enumerate() {
        let Some(value) = sample.value else { continue };
        let own = if stamps == Stamps::End { at.saturating_sub(1) } else { at.min(lengths.len().saturating_sub(1)) };
        let length = sample.length.or(lengths.get(own).copied()).unwrap_or(step);
        let start = if stamps == Stamps::End { sample.at - length } else { sample.at };
        if spans.last().is_some_and(|last| last.end > start) {
            let problem = table.problem_at(sample.row, "this interval overlaps the one before");
            return Err(problem.hint("if the clocks changed, give --timezone; otherwise remove one"));
        }
        if value < 0.0 {
            notes.count("Negative values, subtracted", table.line(sample.row));
        }
        let kwh = if unit.is_power() { value * length as f64 / HOUR as f64 } else { value };
        spans.push(Span { start, end: start + length, clock: (sample.at, sample.offset), kwh });
    }
    Ok(spans)
}
