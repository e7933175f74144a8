//! CityLearn's files, whose rows give a month, an hour from 1 to 24 and a day of the week, but no date.

use hearthgate_types::Problem;
use hearthgate_types::cells::number;

use crate::notes::Notes;
use crate::table::Table;
use crate::{DAY, HOUR, stamp};

/// The calendar repeats after 28 years. These start in 2016, the year of CityLearn's own homes.
const DAYS: std::ops::Range<i64> = 16_801..16_801 + 28 * 366;

/// Whether this is the format's name for a home's use, which is in kWh.
pub(crate) fn is_load(heading: &str) -> bool {
    heading.replace(' ', "_").eq_ignore_ascii_case("non_shiftable_load")
}

/// The columns of the month, the hour and the day of the week.
pub(crate) fn columns<'a>(header: impl IntoIterator<Item = &'a str>) -> Option<[usize; 3]> {
    let names = Vec::from_iter(header.into_iter().map(|name| name.to_lowercase().replace(' ', "_")));
    let find = |wanted| names.iter().position(|name| name == wanted);
    Some([find("month")?, find("hour")?, find("day_type")?])
}

/// When the first row's hour starts, in the first year whose calendar fits every row.
pub(crate) fn start(table: &Table, columns: [usize; 3], notes: &mut Notes) -> Result<i64, Problem> {
    let whole = |row, column| {
        let cell = table.cell(row, column);
        number(cell, '.').or_else(|| number(cell, ',')).map_or(0, |number| i64::from(number as i8))
    };
    let rows = Vec::from_iter((0..table.len()).map(|row| columns.map(|column| whole(row, column))));
    let fitting = |start: i64| {
        let fits = |&(at, &[month, hour, weekday]): &(i64, &[i64; 3])| {
            let time = stamp::civil(start + at * HOUR);
            // Day 8 is a holiday.
            let same_day = weekday == 8 || weekday == i64::from(time.weekday().to_monday_one_offset());
            same_day && month == i64::from(time.month()) && hour == i64::from(time.hour()) + 1
        };
        (0..).zip(&rows).take_while(fits).count()
    };
    let (hour, mut best) = (rows.first().map_or(0, |row| row[1] - 1), 0);
    for start in DAYS.map(|day| day * DAY + hour * HOUR) {
        best = best.max(fitting(start));
        if best == rows.len() {
            notes.say("The file has no dates; its months and weekdays fit the ones shown, and those of other years");
            return Ok(start);
        }
    }
    let problem = table.problem_at(best, "this month, hour and day_type do not follow from the rows before");
    Err(problem.hint("a file without dates needs a row for every hour, in order, with hours from 1 to 24"))
}
