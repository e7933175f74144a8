//! The sign-in experiment reaches its targets, and cannot reach them by a fault of its own.
#![cfg(test)]

use std::fmt::Write;
use std::process::{Command, Output};

use rand::{Rng, SeedableRng};
use serde_json::Value;

const HEADER: &str = "timestamp,user,ip,country,device,success\n";

fn run(arguments: &[&str]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hearthgate-lab"));
    command.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."));
    command.args(["signin", "--json"]).args(arguments).output().unwrap()
}

fn run_on(table: &str) -> Output {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, table).unwrap();
    run(&[file.path().to_str().unwrap()])
}

fn report(output: &Output) -> Value {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
#[ignore = "needs ../shared/data/rba-1000users"]
fn targeted_attackers_are_told_from_real_logins() {
    for seed in ["1", "2", "3"] {
        let report = report(&run(&["--seed", seed, "../shared/data/rba-1000users/parsed_logs_sample.csv"]));
        let targeted = &report["targeted"];
        assert!(number(&targeted["auc"]) >= 0.94 && number(&targeted["mcc"]) >= 0.70, "{targeted}");
        assert!(number(&targeted["auc"]) > number(&targeted["before_mimicry"]["auc"]), "{targeted}");
        assert!(number(&targeted["auc"]) > number(&targeted["new_address"]["auc"]), "{targeted}");
    }
}

#[test]
fn users_without_habits_cannot_be_told_from_attackers() {
    let (mut random, mut table) = (rand_chacha::ChaCha8Rng::seed_from_u64(1), HEADER.to_string());
    for _ in 0..3000 {
        let time = jiff::Timestamp::from_second(random.random_range(0..2_000_000)).unwrap();
        let (user, address) = (random.random_range(0..100), std::net::Ipv4Addr::from_bits(random.random()));
        let device = if random.random() { "mobile" } else { "desktop" };
        writeln!(table, "{time},{user},{address},NO,{device},1").unwrap();
    }
    let report = report(&run_on(&table));
    for attacker in ["naive", "vpn", "targeted"] {
        assert!((number(&report[attacker]["auc"]) - 0.5).abs() < 0.05, "{}", report[attacker]);
    }
}

#[test]
fn household_is_seldom_challenged_and_its_attackers_mostly_are() {
    let output = run(&["--seed", "7"]);
    assert_eq!(output.stdout, run(&["--seed", "7"]).stdout);
    let report = report(&output);
    let rows = report["household"]["challenged"].as_array().unwrap();
    let challenged = |who: &str| number(&rows.iter().find(|row| row["who"] == who).unwrap()["hearthgate"]);
    assert!(challenged("Honest") < 0.12, "{report}");
    assert_eq!((challenged("Outside, at night"), challenged("Home network, usual time")), (1.0, 1.0));
    assert!(challenged("Stolen cookie, outside, usual time") > 0.9, "{report}");
    assert!(challenged("Stolen cookie, home network, at night") > 0.7, "{report}");
}

#[test]
fn too_few_logins_are_an_error_and_not_a_figure() {
    for rows in [0, 3, 200] {
        let output = run_on(&format!("{HEADER}{}", "2020-02-03 12:45:31,ann,10.0.0.1,NO,mobile,1\n".repeat(rows)));
        assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains("too few"), "{output:?}");
    }
}
