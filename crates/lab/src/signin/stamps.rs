//! A column of times, in ISO 8601 or as a spreadsheet writes it back.

use hearthgate_types::quoted;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

/// An instant, and what the clock on the wall showed.
pub(super) type Stamp = (Timestamp, DateTime);

/// Two-digit years come first, because `%Y` would take them for the first century.
const DATES: [&str; 14] = [
    "%d.%m.%y",
    "%d.%m.%Y",
    "%d/%m/%y",
    "%d/%m/%Y",
    "%m/%d/%y",
    "%m/%d/%Y",
    "%d-%m-%Y",
    "%Y/%m/%d",
    "%Y-%m-%d",
    "%Y.%m.%d",
    "%d-%b-%y",
    "%d-%b-%Y",
    "%d %b %Y",
    "%b %d, %Y",
];
const TIMES: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"];

/// Reads all cells by one form of date, so that a day above 12 anywhere settles which number is the month.
/// A fault comes with the index of its cell.
pub(super) fn read(cells: &[&str]) -> Result<Vec<Stamp>, (usize, String)> {
    const FIX: &str = "write times such as 2020-02-03 12:45:31";
    let (mut found, mut furthest) = (None::<Vec<Stamp>>, 0);
    for date in DATES {
        let forms = TIMES.map(|time| format!("{date} {time}"));
        let stamps = Vec::from_iter(cells.iter().map_while(|cell| iso(cell).or_else(|| by_form(cell, &forms))));
        furthest = furthest.max(stamps.len());
        if stamps.len() == cells.len() {
            let first = found.get_or_insert_with(|| stamps.clone());
            if let Some(at) = first.iter().zip(&stamps).position(|(one, other)| one != other) {
                return Err((at, format!("{:?} could have the day or the month first; {FIX}", cells[at])));
            }
        }
    }
    found.ok_or_else(|| {
        (furthest, format!("{} is not a date with a time like those above; {FIX}", quoted(&cells[furthest])))
    })
}

/// A time with no offset is taken as it stands.
fn iso(cell: &str) -> Option<Stamp> {
    let pieces = Pieces::parse(cell).ok()?;
    let local = pieces.date().to_datetime(pieces.time()?);
    Some((pieces.to_numeric_offset().unwrap_or(Offset::UTC).to_timestamp(local).ok()?, local))
}

fn by_form(cell: &str, forms: &[String]) -> Option<Stamp> {
    let local = forms.iter().find_map(|form| DateTime::strptime(form, cell).ok()).filter(|it| it.year() >= 1970)?;
    Some((Offset::UTC.to_timestamp(local).ok()?, local))
}

#[cfg(test)]
mod tests {
    use super::read;

    #[test]
    fn spreadsheets_forms_give_the_same_times() {
        let expected = read(&["2020-02-03 15:04:00", "2020-02-13T09:00:00Z"]).unwrap();
        for cells in [
            ["03.02.2020 15:04", "13.02.2020 09:00"],
            ["03/02/2020 15:04:00", "13/02/2020 9:00:00"],
            ["2/3/20 3:04 PM", "2/13/20 9:00 AM"],
            ["3-Feb-2020 15:04", "13-Feb-2020 9:00"],
        ] {
            assert_eq!(read(&cells).unwrap(), expected, "{cells:?}");
        }
    }

    #[test]
    fn doubtful_time_is_refused_at_its_cell() {
        let (at, cause) = read(&["02/02/2020 10:00", "03/02/2020 10:00"]).unwrap_err();
        assert!(at == 1 && cause.contains("day or the month"), "{cause}");
        assert_eq!(read(&["13/02/2020 10:00", "02/13/2020 10:00"]).unwrap_err().0, 1);
        assert_eq!(read(&["2020-02-03 10:00", "2020-02-04"]).unwrap_err().0, 1);
    }
}
