//! A table of logins, as a spreadsheet saves it.

use csv::StringRecord;
use hearthgate_risk::{Agent, Sighting};
use hearthgate_types::{Problem, Source, quoted};

use super::stamps::{self, Stamp};

/// Each column's name, and its name in the full data set of Wiefling et al.
const COLUMNS: [[&str; 2]; 6] = [
    ["timestamp", "login timestamp"],
    ["user", "user id"],
    ["ip", "ip address"],
    ["country", "country"],
    ["device", "device type"],
    ["success", "login successful"],
];

/// A closed list, because a misspelt device would pass for a new one.
const DEVICES: [&str; 6] = ["desktop", "mobile", "tablet", "bot", "unknown", ""];

#[derive(Debug, PartialEq)]
pub(super) struct Login {
    pub(super) user: String,
    pub(super) sighting: Sighting,
}

/// The successful logins. The header is the first row, by any common separator, that names all the columns.
pub(super) fn read(source: &Source) -> Result<Vec<Login>, Problem> {
    let mut readings = [b',', b';', b'\t', b'|'].into_iter().map(|separator| {
        let mut builder = csv::ReaderBuilder::new();
        builder.has_headers(false).flexible(true).delimiter(separator).trim(csv::Trim::All);
        builder.from_reader(source.text.as_bytes()).into_records().flatten()
    });
    let found = readings.find_map(|mut rows| Some((rows.find(|row| columns(row).is_some())?, rows)));
    let missing =
        || Problem::new(&source.name, "no row names the columns timestamp, user, ip, country, device and success");
    let (header, rows) = found.ok_or_else(missing)?;
    let places = columns(&header).ok_or_else(missing)?;
    let problem = |row: &StringRecord, cause: String| {
        // The reader puts a row at the end of the row before, ahead of any empty lines.
        let from = row.position().map_or(0, |position| position.byte() as usize);
        source.problem(source.text.len() - source.text[from..].trim_start_matches(['\r', '\n']).len(), cause)
    };
    if let Some([name, _]) = COLUMNS.iter().find(|names| header.iter().filter(|cell| is_named(cell, names)).count() > 1)
    {
        return Err(problem(&header, format!("two columns are named {name}")));
    }
    let rows = Vec::from_iter(rows.filter(|row| row.iter().any(|cell| !cell.is_empty()) && *row != header));
    let cells = Vec::from_iter(rows.iter().map(|row| places.map(|at| row.get(at).unwrap_or_default())));
    let times = Vec::from_iter(cells.iter().map(|cells| cells[0]));
    let stamps = stamps::read(&times).map_err(|(at, cause)| problem(&rows[at], cause))?;
    let mut logins = Vec::new();
    for ((row, cells), stamp) in rows.iter().zip(cells).zip(stamps) {
        logins.extend(login(cells, stamp).map_err(|cause| problem(row, cause))?);
    }
    Ok(logins)
}

fn is_named(cell: &str, names: &[&str; 2]) -> bool {
    names.iter().any(|name| cell.replace('_', " ").eq_ignore_ascii_case(name))
}

/// Where each column is, if this row is a header.
fn columns(row: &StringRecord) -> Option<[usize; COLUMNS.len()]> {
    let places = COLUMNS.iter().map(|names| row.iter().position(|cell| is_named(cell, names)));
    places.collect::<Option<Vec<_>>>()?.try_into().ok()
}

fn login(cells: [&str; COLUMNS.len()], (time, local): Stamp) -> Result<Option<Login>, String> {
    let [_, user, ip, country, device, success] = cells;
    match (success.to_lowercase().as_str(), success.replace(',', ".").parse::<f64>()) {
        ("true" | "yes", _) | (_, Ok(1.0)) => {}
        ("false" | "no", _) | (_, Ok(0.0)) => return Ok(None),
        _ => return Err(format!("success is {}; write 1 or 0", quoted(&success))),
    }
    if user.is_empty() || user.contains(char::is_control) {
        return Err(format!("{} is not a user's name", quoted(&user)));
    }
    if !["", "-"].contains(&country) && (country.len() != 2 || !country.bytes().all(|byte| byte.is_ascii_alphabetic()))
    {
        return Err(format!("{} is not a country; write its two letters, such as NO", quoted(&country)));
    }
    let Some(class) = DEVICES.iter().find(|known| device.eq_ignore_ascii_case(known)) else {
        return Err(format!(
            "{} is not a kind of device; write desktop, mobile, tablet, bot or unknown",
            quoted(&device)
        ));
    };
    let sighting = Sighting {
        time,
        minute_of_day: local.hour() as u16 * 60 + local.minute() as u16,
        weekday: local.weekday().to_monday_one_offset() as u8,
        address: ip.parse().map_err(|_| format!("{} is not an IP address", quoted(&ip)))?,
        browser_key: None,
        agent: Agent::new("", "", class),
        country: (country.len() == 2).then(|| country.to_uppercase().into()),
    };
    Ok(Some(Login { user: user.into(), sighting }))
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEADER: &str = "timestamp,user,ip,country,device,success\n";

    fn table(text: &str) -> Result<Vec<Login>, String> {
        read(&Source::new("a.csv", text)).map_err(|problem| format!("{}: {}", problem.place, problem.message))
    }

    #[test]
    fn table_saved_by_a_spreadsheet_reads_the_same_and_failures_are_left_out() {
        let plain = table(&format!("{HEADER}2020-02-03 12:45:31,ann,10.0.0.1,NO,mobile,1\n")).unwrap();
        assert_eq!((plain[0].sighting.minute_of_day, plain[0].sighting.weekday), (765, 1));
        let saved = "Logins;;\r\n\r\nUser ID;IP;Country;Device;Success;Timestamp;\r\n;;;\r\n\
            ann ;\"10.0.0.1\";no;Mobile;TRUE;03.02.2020 12:45:31;\r\nbob;10.0.0.2;NO;mobile;FALSE;03.02.2020 12:46:00;";
        assert_eq!(table(saved).unwrap(), plain);
    }

    #[test]
    fn fault_names_its_line_and_cause() {
        for (row, cause) in [
            ("2020-02-03 12:45,ann,10.0.1,NO,mobile,1", "\"10.0.1\" is not an IP address"),
            ("2020-02-03 12:45,,10.0.0.1,NO,mobile,1", "\"\" is not a user"),
            ("2020-02-03 12:45,ann,10.0.0.1,#N/A,mobile,1", "\"#N/A\" is not a country"),
            ("2020-02-03 12:45,ann,10.0.0.1,NO,mobil,1", "\"mobil\" is not a kind of device"),
            ("2020-02-03 12:45,ann,10.0.0.1,NO", "success is \"\""),
            ("43864.5,ann,10.0.0.1,NO,mobile,1", "\"43864.5\" is not a date"),
        ] {
            let error = table(&format!("{HEADER}\r\n{row}")).unwrap_err();
            assert!(error.starts_with(&format!("a.csv:3:1: {cause}")), "{error}");
        }
        assert!(table("time,user\n").unwrap_err().starts_with("a.csv: no row names the columns"));
        assert_eq!(table(&format!("ip,{HEADER}")).unwrap_err(), "a.csv:1:1: two columns are named ip");
    }
}
