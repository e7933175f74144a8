//! The draft's fixtures, for both of its suites, through the guards and then the library.

use std::fs;
use std::path::Path;

use serde_json::Value;
use zkryptium::bbsplus::ciphersuites::{BbsCiphersuite, Bls12381Sha256, Bls12381Shake256};
use zkryptium::bbsplus::generators::Generators;
use zkryptium::schemes::algorithms::BBSplus;
use zkryptium::utils::message::bbsplus_message::BBSplusMessage;
use zkryptium::utils::util::bbsplus_utils::hash_to_scalar;

use super::*;

const SHA: &str = "bls12-381-sha-256";
const SHAKE: &str = "bls12-381-shake-256";

fn read(suite: &str, name: &str) -> Value {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data/bbs-core").join(suite).join(name);
    serde_json::from_slice(&fs::read(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))).unwrap()
}

fn hex(value: &Value) -> Vec<u8> {
    let text = value.as_str().unwrap();
    (0..text.len()).step_by(2).map(|at| u8::from_str_radix(&text[at..at + 2], 16).unwrap()).collect()
}

fn each(value: &Value) -> Vec<Vec<u8>> {
    value.as_array().unwrap().iter().map(hex).collect()
}

fn key(value: &Value) -> BBSplusPublicKey {
    PublicKey::try_from(exactly::<96>(hex(value)).unwrap()).unwrap().0
}

fn signatures<S: BbsCiphersuite>(suite: &str) {
    let mut valid = 0;
    for number in 1..=10 {
        let case = read(suite, &format!("signature/signature{number:03}.json"));
        let (bytes, header, messages) = (hex(&case["signature"]), hex(&case["header"]), each(&case["messages"]));
        let key = key(&case["signerKeyPair"]["publicKey"]);
        screen(&bytes, 1, 1).unwrap();
        let signature = generics::Signature::<BBSplus<S>>::from_bytes(&bytes.clone().try_into().unwrap()).unwrap();
        let verifies = signature.verify(&key, Some(&messages), Some(&header)).is_ok();
        assert_eq!(case["result"]["valid"], verifies, "{suite}: {}", case["caseName"]);
        if verifies {
            let secret = BBSplusSecretKey::from_bytes(&hex(&case["signerKeyPair"]["secretKey"])).unwrap();
            let made = generics::Signature::<BBSplus<S>>::sign(Some(&messages), &secret, &key, Some(&header));
            assert_eq!(made.unwrap().to_bytes()[..], bytes);
            valid += 1;
        }
    }
    assert_eq!(valid, 3);
}

fn proofs<S: BbsCiphersuite>(suite: &str) {
    let mut valid = 0;
    for number in 1..=15 {
        let case = read(suite, &format!("proof/proof{number:03}.json"));
        let (bytes, messages) = (hex(&case["proof"]), each(&case["messages"]));
        let places: Vec<usize> = serde_json::from_value(case["disclosedIndexes"].clone()).unwrap();
        let shown: Vec<_> = places.iter().map(|&place| messages[place].clone()).collect();
        let (header, signs) = (hex(&case["header"]), hex(&case["presentationHeader"]));
        let library = PoKSignature::<BBSplus<S>>::from_bytes(&bytes).and_then(|proof| {
            proof.proof_verify(&key(&case["signerPublicKey"]), Some(&shown), Some(&places), Some(&header), Some(&signs))
        });
        assert_eq!(case["result"]["valid"], library.is_ok(), "{suite}: {}", case["caseName"]);
        if library.is_ok() {
            assert_eq!(screen_core_proof(&bytes, messages.len() - places.len()), Ok(()));
            valid += 1;
        }
    }
    assert_eq!(valid, 5);
}

fn foundations<S: BbsCiphersuite>(suite: &str) {
    let case = read(suite, "keypair.json");
    let (material, info, tag) = (hex(&case["keyMaterial"]), hex(&case["keyInfo"]), hex(&case["keyDst"]));
    let pair = KeyPair::<BBSplus<S>>::generate(&material, Some(&info), Some(&tag)).unwrap();
    assert_eq!(pair.private_key().to_bytes()[..], hex(&case["keyPair"]["secretKey"]));
    assert_eq!(*pair.public_key(), key(&case["keyPair"]["publicKey"]));

    let case = read(suite, "generators.json");
    let wanted = [vec![hex(&case["P1"]), hex(&case["Q1"])], each(&case["MsgGenerators"])].concat();
    let made = Generators::create::<S>(wanted.len() - 1, Some(S::API_ID));
    let made = [made.g1_base_point].into_iter().chain(made.values).map(|point| point.to_compressed().to_vec());
    assert_eq!(made.collect::<Vec<_>>(), wanted);

    let case = read(suite, "h2s.json");
    let scalar = hash_to_scalar::<S>(&hex(&case["message"]), &hex(&case["dst"])).unwrap();
    assert_eq!(scalar.to_be_bytes()[..], hex(&case["scalar"]));
    for case in read(suite, "MapMessageToScalarAsHash.json")["cases"].as_array().unwrap() {
        let message = BBSplusMessage::map_message_to_scalar_as_hash::<S>(&hex(&case["message"]), S::API_ID).unwrap();
        assert_eq!(message.value.to_be_bytes()[..], hex(&case["scalar"]));
    }
}

#[test]
#[ignore = "needs ../shared/data/bbs-core"]
fn signature_vectors_pass_and_the_invalid_ones_fail() {
    signatures::<Bls12381Sha256>(SHA);
    signatures::<Bls12381Shake256>(SHAKE);
}

#[test]
#[ignore = "needs ../shared/data/bbs-core"]
fn proof_vectors_pass_and_the_invalid_ones_fail() {
    proofs::<Bls12381Sha256>(SHA);
    proofs::<Bls12381Shake256>(SHAKE);
}

#[test]
#[ignore = "needs ../shared/data/bbs-core"]
fn keys_generators_and_hashes_are_the_drafts() {
    foundations::<Bls12381Sha256>(SHA);
    foundations::<Bls12381Shake256>(SHAKE);
}
