//! The workspace is laid out as `docs/architecture.md` says.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::support::{files_under, items, succeed};

/// A library of each family that is slow to build, and the one crate that may use it.
const HEAVY: [(&str, &str); 3] = [("commonware", "consensus"), ("burn", "training"), ("tonic", "fabric")];
const IMPURE_LIBRARIES: [&str; 6] = ["tokio", "rusqlite", "rustix", "tempfile", "ureq", "mio"];
const IMPURE_WORDS: [&str; 12] = [
    "std::fs",
    "std::env",
    "std::process",
    "TcpStream",
    "UdpSocket",
    "Instant::",
    "SystemTime",
    "files::read",
    "files::create",
    "Source::read",
    "rand::random",
    "rand::rng",
];

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn cargo(arguments: &str) -> String {
    succeed(Command::new(env!("CARGO")).args(arguments.split(' ')).arg("--locked").current_dir(root()))
}

/// Each crate of the page's table, with its row's depth and name.
fn rows() -> BTreeMap<String, (usize, String)> {
    let page = fs::read_to_string(root().join("docs/architecture.md")).unwrap();
    let table = page.lines().skip_while(|line| !line.starts_with("| Row |")).skip(2);
    let (mut rows, mut row) = (BTreeMap::new(), (0, String::new()));
    for line in table.take_while(|line| line.starts_with('|')) {
        let cells = Vec::from_iter(line.split('|').map(|cell| cell.trim_matches([' ', '`'])));
        if !cells[1].is_empty() {
            row = (row.0 + 1, cells[1].into());
        }
        rows.insert(cells[2].to_owned(), row.clone());
    }
    rows
}

/// What each crate uses, outside its tests. Our own crates' names lack their prefix.
fn dependencies() -> BTreeMap<String, Vec<String>> {
    let metadata: Value = serde_json::from_str(&cargo("metadata --no-deps --format-version 1")).unwrap();
    let name = |it: &Value| it["name"].as_str().unwrap().trim_start_matches("hearthgate-").to_owned();
    // The logging facade `log` would pass for our crate of that name.
    let counts = |it: &&Value| it["kind"] != "dev" && it["name"] != "log";
    let used = |package: &Value| Vec::from_iter(items(&package["dependencies"]).filter(counts).map(name));
    items(&metadata["packages"]).map(|package| (name(package), used(package))).collect()
}

#[test]
fn crate_uses_only_its_own_row_and_those_below() {
    let (rows, dependencies) = (rows(), dependencies());
    assert_eq!(Vec::from_iter(rows.keys()), Vec::from_iter(dependencies.keys()), "the table and the workspace differ");
    for (user, all) in &dependencies {
        for used in all.iter().filter(|used| rows.contains_key(*used)) {
            assert!(rows[used].0 >= rows[user].0 && user != "consensus", "{user} uses {used}");
        }
        for (family, only) in HEAVY {
            assert!(user == only || !all.iter().any(|used| used.starts_with(family)), "{user} uses {family}");
        }
    }
}

#[test]
fn pure_crates_use_no_network_disk_or_clock() {
    let (mut pure, dependencies) = (rows(), dependencies());
    pure.retain(|_, (_, row)| row == "Pure");
    assert!(pure.contains_key("contracts"));
    for name in pure.keys() {
        assert_eq!(dependencies[name].iter().find(|used| IMPURE_LIBRARIES.contains(&used.as_str())), None, "{name}");
        for file in files_under(&root().join("crates").join(name).join("src")) {
            if file.to_string_lossy().contains("src/tests") || file.ends_with("vectors.rs") {
                continue;
            }
            let text = fs::read_to_string(&file).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            assert_eq!(IMPURE_WORDS.into_iter().find(|&word| code.contains(word)), None, "{}", file.display());
        }
    }
}

#[test]
fn gateway_is_built_without_consensus_neural_networks_or_grpc() {
    let tree = cargo("tree --package hearthgate-cli --edges normal,build --prefix none");
    let built = BTreeSet::from_iter(tree.lines().filter_map(|line| line.split(' ').next()));
    assert!(built.contains("cedar-policy-core"), "{tree}");
    for (family, _) in HEAVY {
        assert_eq!(built.iter().find(|name| name.starts_with(family)), None);
    }
}
