//! The RFC 6962 proof vectors of transparency-dev/merkle.
#![cfg(test)]

use std::fs;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hearthgate_log::{
    Frontier, Hash, check_consistency, check_inclusion, leaf_hash, prove_consistency, prove_inclusion,
};
use serde_json::Value;

/// The entries of the tree that the vectors are about.
const ENTRIES: [&[u8]; 8] = [b"", b"\x00", b"\x10", b"\x20\x21", b"01", b"@ABC", b"PQRSTUVW", b"`abcdefghijklmno"];

fn vectors(path: &Path) -> Vec<(PathBuf, Value)> {
    if path.is_file() {
        return vec![(path.into(), serde_json::from_slice(&fs::read(path).unwrap()).unwrap())];
    }
    fs::read_dir(path).unwrap().flat_map(|entry| vectors(&entry.unwrap().path())).collect()
}

/// None if it has not the length of a hash, which no receipt could carry.
fn hash(text: &Value) -> Option<Hash> {
    BASE64_STANDARD.decode(text.as_str()?).unwrap().try_into().ok().map(Hash)
}

fn proof(vector: &Value) -> Option<Vec<Hash>> {
    vector["proof"].as_array().into_iter().flatten().map(hash).collect()
}

fn accepted(vector: &Value) -> Option<()> {
    let tree = |size: &str, root: &str| Some((vector[size].as_u64().unwrap(), hash(&vector[root])?));
    match vector["leafIdx"].as_u64() {
        Some(index) => check_inclusion(&proof(vector)?, tree("treeSize", "root")?, index, hash(&vector["leafHash"])?),
        None => check_consistency(&proof(vector)?, tree("size2", "root2")?, tree("size1", "root1")?),
    }
    .ok()
}

#[test]
#[ignore = "needs ../shared/data"]
fn merkle_vectors_are_judged_and_reproduced() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data/merkle-rfc6962/testdata");
    let (vectors, leaves) = (vectors(&root), ENTRIES.map(leaf_hash));
    assert_eq!(vectors.len(), 196);
    let (mut placeholders, mut reproduced) = (0, 0);
    for (path, vector) in vectors {
        let valid = vector["wantErr"] == false;
        // One valid vector has twelve bytes of text for both roots.
        if valid && vector.get("root1").is_some_and(|root| hash(root).is_none()) {
            placeholders += 1;
            continue;
        }
        assert_eq!(accepted(&vector).is_some(), valid, "{}", path.display());
        if valid && path.ends_with("happy-path.json") {
            let number = |key: &str| vector[key].as_u64();
            let (size, root, ours) = match number("treeSize").zip(number("leafIdx")) {
                Some((size, index)) => (size, "root", prove_inclusion(&leaves[..], size, index)),
                None => {
                    let size = number("size2").unwrap();
                    (size, "root2", prove_consistency(&leaves[..], size, number("size1").unwrap()))
                }
            };
            assert_eq!(ours.ok(), proof(&vector), "{}", path.display());
            assert_eq!(Some(Frontier::load(&leaves[..], size).unwrap().root()), hash(&vector[root]));
            reproduced += 1;
        }
    }
    assert_eq!((placeholders, reproduced), (1, 10));
}
