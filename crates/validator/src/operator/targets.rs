//! Lists of devices, as people type them and as spreadsheets save them.

use hearthgate_contracts::consortium;
use hearthgate_contracts::consortium::orders::Target;
use hearthgate_types::cells::check_width;
use hearthgate_types::{Problem, Source, quoted};

const DELIMITERS: [u8; 4] = *b",;\t|";
const HOME_TITLES: [&str; 2] = ["home", "gateway"];
const DEVICE_TITLE: &str = "device";

/// A row's cells, after the offset at which it starts.
type Row = (usize, Vec<String>);

/// Reads an argument. All that follows its first slash is the device's name, which may have spaces.
pub(super) fn argument(text: &str, usual: Option<&str>) -> Result<Target, String> {
    let (home, device) = text.split_once('/').unwrap_or((text, ""));
    if device.contains('/') { parse(text, usual) } else { target(home.trim(), device.trim(), usual) }
}

/// Reads `HOME/DEVICE`, or the two with a delimiter between; or `HOME` alone if there is a `usual` device.
fn parse(text: &str, usual: Option<&str>) -> Result<Target, String> {
    let between = |c: char| c.is_whitespace() || c == '/' || c == '"' || DELIMITERS.map(char::from).contains(&c);
    match text.split(between).filter(|word| !word.is_empty()).collect::<Vec<_>>()[..] {
        [home] => target(home, "", usual),
        [home, device] => target(home, device, usual),
        _ => Err(format!("{} should be HOME/DEVICE", quoted(&text))),
    }
}

/// Reads a table under a header that names a `home` column, or else one device a line. What is above the header, other
/// columns, empty rows and `#` comments are passed over. Any other row that names no device stops the order.
pub(super) fn read(file: &Source, usual: Option<&str>) -> Result<Vec<Target>, Problem> {
    let file = &Source::new(&file.name, file.text.replace("\r\n", "\n").replace('\r', "\n"));
    check_width(&file.name, &file.text)?;
    // With the wrong delimiter a header is one cell, so the widest is the right one.
    let tables = DELIMITERS.into_iter().rev().filter_map(|delimiter| table(&file.text, delimiter));
    let targets: Vec<_> = match tables.max_by_key(|(header, _)| header.len()) {
        Some((header, rows)) => {
            let column = |titles: &[&str]| titles.iter().find_map(|title| header.iter().position(|cell| cell == title));
            let columns = [column(&HOME_TITLES), column(&[DEVICE_TITLE])];
            let read = |(offset, cells): &Row| {
                let [home, device] = columns.map(|at| at.and_then(|at| cells.get(at)).map_or("", String::as_str));
                match (cells[0].starts_with('#'), target(home, device, usual)) {
                    (true, Err(_)) => None,
                    // Its first cell may be a number such as #12.
                    (true, Ok(_)) => Some(Err(file
                        .problem(*offset, "this row names a device, and starts as a comment does")
                        .hint("remove the # or the row"))),
                    (false, target) => Some(target.map_err(|cause| file.problem(*offset, cause))),
                }
            };
            let is_header = |cells: &[String]| cells.iter().map(|cell| title(cell)).eq(header.iter().cloned());
            rows.iter().filter(|(_, cells)| !is_header(cells)).filter_map(read).collect::<Result<_, _>>()?
        }
        None => {
            let mut offset = 0;
            let lines = file.text.split_inclusive('\n').map(|line| {
                offset += line.len();
                (offset - line.len(), line.split('#').next().unwrap_or_default().trim())
            });
            let hint = "write one HOME/DEVICE a line, or a table with the columns home and device";
            let read = |(offset, line)| parse(line, usual).map_err(|cause| file.problem(offset, cause).hint(hint));
            let filled = lines.filter(|(_, line)| !line.bytes().all(|byte| DELIMITERS.contains(&byte)));
            filled.map(read).collect::<Result<_, _>>()?
        }
    };
    if targets.is_empty() { Err(Problem::new(&file.name, "it names no device")) } else { Ok(targets) }
}

/// The header's titles, and the rows beneath it.
fn table(text: &str, delimiter: u8) -> Option<(Vec<String>, Vec<Row>)> {
    let mut builder = csv::ReaderBuilder::new();
    let reader = builder.delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes());
    let rows = reader.into_records().map_while(Result::ok).map(|record| {
        // The reader counts a record from the end of the one before.
        let start = record.position().map_or(0, |position| position.byte() as usize);
        let offset = text.len() - text.get(start..).unwrap_or_default().trim_start_matches('\n').len();
        (offset, record.iter().map(|cell| cell.trim().trim_matches('"').to_owned()).collect::<Vec<_>>())
    });
    let mut rows = rows.filter(|(_, cells)| cells.iter().any(|cell| !cell.is_empty()));
    // A lone # heads a column of numbers.
    let is_comment = |cells: &[String]| cells[0].starts_with('#') && cells[0] != "#";
    let names_homes = |cells: &[String]| cells.iter().any(|cell| HOME_TITLES.contains(&title(cell).as_str()));
    let (_, header) = rows.find(|(_, cells)| !is_comment(cells) && names_homes(cells))?;
    Some((header.iter().map(|cell| title(cell)).collect(), rows.collect()))
}

/// `Home ID`, `home_name` and `homes` are all `home`.
fn title(cell: &str) -> String {
    let letters = cell.to_lowercase().replace([' ', '_', '-'], "");
    ["name", "id", "s"].iter().find_map(|end| letters.strip_suffix(end)).unwrap_or(&letters).to_owned()
}

fn target(home: &str, device: &str, usual: Option<&str>) -> Result<Target, String> {
    if home.is_empty() {
        return Err("the home is missing".into());
    }
    let device = Some(device).filter(|device| !device.is_empty()).or(usual);
    let device =
        device.ok_or_else(|| format!("{} has no device; write HOME/DEVICE, or add --device", quoted(&home)))?;
    consortium::check_name(home)
        .and(hearthgate_contracts::check_name(device))
        .map_err(|problem| problem.to_string())?;
    Ok(Target(home.into(), device.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listed(text: &str, usual: Option<&str>) -> Result<String, String> {
        let targets = read(&Source::new("list", text), usual).map_err(|problem| problem.to_string())?;
        Ok(targets.iter().map(|Target(home, device)| format!("{home}/{device}")).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn list_is_read_however_it_was_saved() {
        for text in [
            "ash/wallbox\n\n# the second\n007/charger # new\n",
            "ash,wallbox\r\n,\r\n\"007\",\"charger\"",
            "sep=;\rChargers, north;;\r;;\rNote;Device ID;Home\r\"a; b\";wallbox;ash\r;;\r; charger ;007\r",
            "#,home,device\n1,ash,wallbox\n# the second\n2,007,charger\n",
            "home,device\nash,wallbox\n#birch,charger\n007,charger\n",
            "gateway_name\tdevice\nash\twallbox\ngateway_name\tdevice\n007\n",
        ] {
            assert_eq!(listed(text, Some("charger")).as_deref(), Ok("ash/wallbox 007/charger"), "{text}");
        }
        assert_eq!(listed("home;device\nash;Küche links", None).as_deref(), Ok("ash/Küche links"));
        assert_eq!(argument("ash/Küche links", None), Ok(Target("ash".into(), "Küche links".into())));
        assert_eq!(listed("Homes\nash\n", Some("charger")).as_deref(), Ok("ash/charger"));
    }

    #[test]
    fn row_that_names_no_device_stops_the_order_with_its_line() {
        for (text, cause) in [
            ("home,device\nash,charger\n\nbirch,\n", "list:4:1: \"birch\" has no device"),
            ("home,device\n,charger\n", "list:2:1: the home is missing"),
            ("ash/charger\nbirch/charger/2\n", "list:2:1: \"birch/charger/2\" should be HOME/DEVICE"),
            ("no,home,device\n1,ash,a\n#2,birch,a\n", "list:3:1: this row names a device, and starts as a comment"),
            ("home,device\n", "list: it names no device"),
        ] {
            let error = listed(text, None).unwrap_err();
            assert!(error.starts_with(cause), "{error}");
        }
    }
}
