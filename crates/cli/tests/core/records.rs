//! Searching and exporting the log.

use serde_json::{Value, json};

use crate::support::{Home, READ_ONLY, has, lines, request, with};

#[test]
fn search_finds_what_a_plain_filter_of_the_export_finds() {
    let home = Home::with_rules(READ_ONLY);
    let server = home.serve();
    let users = ["kid", "ki\"d", "jörg", "lamp", "kid"];
    let asked = |n: usize| request(users[n % 5], ["read", "unlock"][n % 2], ["lamp", "door", "kid"][n % 3]);
    for range in [0..300, 300..520, 520..530] {
        server.records(range.map(asked));
    }
    let entries = home.entries();
    let middle = entries[400]["time"].as_str().unwrap();
    let time = |text: &str| text.parse::<jiff::Timestamp>().unwrap();
    let later = |entry: &Value| time(entry["time"].as_str().unwrap()) >= time(middle);
    let is = |entry: &Value, party: &str, id: &str| entry["request"][party]["id"] == id;
    type Wanted<'a> = &'a dyn Fn(&Value) -> bool;
    let searches: [(&str, Wanted<'_>); 8] = [
        ("--person kid", &|entry| is(entry, "subject", "kid")),
        ("--person ki\"d", &|entry| is(entry, "subject", "ki\"d")),
        ("--person jörg --device door", &|entry| is(entry, "subject", "jörg") && is(entry, "resource", "door")),
        ("--device lamp --outcome deny", &|entry| is(entry, "resource", "lamp") && entry["decision"] == false),
        ("--outcome allow", &|entry| entry["decision"] == true),
        ("--person nobody", &|_| false),
        (&format!("--since {middle}"), &later),
        (&format!("--until {middle}"), &|entry| !later(entry)),
    ];
    for (conditions, wanted) in searches {
        let mut expected: Vec<_> = entries.iter().filter(|entry| wanted(entry)).cloned().collect();
        assert!(lines(&home.run(&format!("log export {conditions}"))) == expected, "{conditions}");
        expected.reverse();
        expected.truncate(50);
        assert!(lines(&home.run(&format!("log search --format jsonl {conditions}"))) == expected, "{conditions}");
    }
}

#[test]
fn every_change_is_an_entry_that_says_who_made_it() {
    let home = Home::starter();
    let entries = home.entries();
    for (index, entry) in entries.iter().enumerate() {
        assert_eq!(
            [&entry["index"], &entry["sequence"], &entry["by"]],
            [&json!(index), &json!(index), &json!("cli:tester")]
        );
    }
    has(&home.run("log search --person kid"), r#"add User::"kid": in Role::"child" (by cli:tester)"#);
}

#[test]
fn callers_text_stays_text_in_a_spreadsheet_and_on_a_terminal() {
    let home = Home::with_rules(READ_ONLY);
    let names = ["=1+1", "+1+1", "-1+1", "@SUM(A1)", " =1", "\t=1", "\r=1", "a;=1", "a,=1", "a\"\n=1", "\u{1b}[2J"];
    let asked = names.map(|name| with(request(name, name, name), "context", json!({ name: name })));
    home.serve().records(asked);
    let export = home.run("log export --format csv");
    let mut table = csv::Reader::from_reader(export.as_bytes());
    let subject = table.headers().unwrap().iter().position(|name| name == "subject").unwrap();
    let rows: Vec<_> = table.records().map(Result::unwrap).collect();
    assert_eq!((rows.len(), &rows[3][subject], &rows[10][subject]), (3 + names.len(), "'=1+1", "a;=1"));
    for cell in rows.iter().flatten() {
        assert!(!cell.trim_start().starts_with(['=', '+', '-', '@']) && !cell.contains(char::is_control), "{cell:?}");
    }
    has(&export, r#""a;=1""#);
    for text in [home.run("log search"), home.run("explain 13"), home.run("log show 13")] {
        assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
    }
    assert_eq!(home.run("log search").lines().count(), rows.len());
}
