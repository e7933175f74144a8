//! The examples of RFC 9421, appendix B. They have no nonce, so they stop short of the gateway.

use axum::http::Request;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hearthgate_contracts::certificates::holders::Key;
use hearthgate_types::Bytes;

use super::*;

const ED25519: &str = "JrQLj5P/89iXES9+vFgrIy29clF9CC/oPPsw3c5D0bs=";
const P256_DER: &str = "MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEqIVYZVLCrPZHGHjP17CTW0/+D9Lfw0EkjqF7xB4FivAxzic30tMM4GF+hR6Dxh71\
    Z50VGGdldkkDXZCnTNnoXQ==";
const CLIENT_CERT: &str = ":MIIBqDCCAU6gAwIBAgIBBzAKBggqhkjOPQQDAjA6MRswGQYDVQQKDBJMZXQncyBBdXRoZW50aWNhdGUxGzAZBgNVBAMMEkx\
    BIEludGVybWVkaWF0ZSBDQTAeFw0yMDAxMTQyMjU1MzNaFw0yMTAxMjMyMjU1MzNaMA0xCzAJBgNVBAMMAkJDMFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcD\
    QgAE8YnXXfaUgmnMtOXU/IncWalRhebrXmckC8vdgJ1p5Be5F/3YC8OthxM4+k1M6aEAEFcGzkJiNy6J84y7uzo9M6NyMHAwCQYDVR0TBAIwADAfBgNVH\
    SMEGDAWgBRm3WjLa38lbEYCuiCPct0ZaSED2DAOBgNVHQ8BAf8EBAMCBsAwEwYDVR0lBAwwCgYIKwYBBQUHAwIwHQYDVR0RAQH/BBMwEYEPYmRjQGV4YW\
    1wbGUuY29tMAoGCCqGSM49BAMCA0gAMEUCIBHda/r1vaL6G3VliL4/Di6YK0Q6bMjeSkC3dFCOOB8TAiEAx/kHSB4urmiZ0NX5r5XarmPk0wmuydBVoU4\
    hBVZ1yhk=:";

fn head(method: &str, path: &str, headers: &[(&str, &str)]) -> Parts {
    let request = Request::builder().method(method).uri(path);
    headers
        .iter()
        .fold(request, |request, (name, value)| request.header(*name, *value))
        .body(())
        .unwrap()
        .into_parts()
        .0
}

fn verifies(head: &Parts, key: Key) -> bool {
    let offered = Offered::pick(&head.headers, |_| true).unwrap();
    let base = offered.base(head, &Target::of(head, "https", None).unwrap()).unwrap();
    let (base, bytes) = (base.as_bytes(), &offered.bytes);
    Signature { keyid: "", algorithm: None, created: 0, expires: None, nonce: "", base, bytes }.is_by(&key)
}

fn ed25519() -> Key {
    Key::Ed25519(Bytes::parse(ED25519).unwrap())
}

#[test]
fn example_b_2_6_verifies_with_ed25519() {
    let input = r#"sig-b26=("date" "@method" "@path" "@authority" "content-type" "content-length");created=1618884473;keyid="test-key-ed25519""#;
    let signature =
        "sig-b26=:wqcAqbmYJ2ji2glfAMaRy4gruYYnx2nEFN2HN6jrnDnQCK1u02Gb04v9EDgwUPiu4A0w6vuQv5lIp5WPpBKRCw==:";
    let sent = |method, host| {
        let headers = [
            ("Host", host),
            ("Date", "Tue, 20 Apr 2021 02:07:55 GMT"),
            ("Content-Type", "application/json"),
            ("Content-Length", "18"),
            ("Signature-Input", input),
            ("Signature", signature),
        ];
        verifies(&head(method, "/foo?param=Value&Pet=dog", &headers), ed25519())
    };
    assert!(sent("POST", "example.com") && sent("POST", "Example.COM:443"));
    assert!(!sent("PUT", "example.com") && !sent("POST", "example.com:8443"));
}

#[test]
fn example_b_3_verifies_with_p256() {
    let input =
        r#"ttrp=("@path" "@query" "@method" "@authority" "client-cert");created=1618884473;keyid="test-key-ecc-p256""#;
    let signature = "ttrp=:xVMHVpawaAC/0SbHrKRs9i8I3eOs5RtTMGCWXm/9nvZzoHsIg6Mce9315T6xoklyy0yzhD9ah4JHRwMLOgmizw==:";
    let headers = [
        ("Host", "service.internal.example"),
        ("Client-Cert", CLIENT_CERT),
        ("Signature-Input", input),
        ("Signature", signature),
    ];
    let key = Key::P256(Bytes(*BASE64_STANDARD.decode(P256_DER).unwrap().last_chunk().unwrap()));
    assert!(verifies(&head("POST", "/foo?param=Value&Pet=dog", &headers), key));
    assert!(!verifies(&head("POST", "/foo?param=Value&Pet=cat", &headers), key));
}

#[test]
fn example_b_4_survives_joined_lines_and_not_swapped_ones() {
    let input = r#"transform=("@method" "@path" "@authority" "accept");created=1618884473;keyid="test-key-ed25519""#;
    let signature =
        "transform=:ZT1kooQsEHpZ0I1IjCqtQppOmIqlJPeo7DHR3SoMn0s5JZ1eRGS0A+vyYP9t/LXlh5QMFFQ6cpLt2m0pmj3NDA==:";
    let sent = |accepts: &[&str]| {
        let mut headers = vec![("Host", "example.org"), ("Signature-Input", input), ("Signature", signature)];
        headers.extend(accepts.iter().map(|accept| ("Accept", *accept)));
        verifies(&head("GET", "/demo?name1=Value1&Name2=value2", &headers), ed25519())
    };
    assert!(sent(&["application/json", "*/*"]) && sent(&["application/json, */*"]));
    assert!(!sent(&["*/*", "application/json"]));
}

#[test]
fn example_digest_fits_its_body_alone() {
    let value = "sha-512=:WZDPaVn/7XgHaAy8pmojAkGWoRx2UFChF41A2svX+TaPm+AbwAgBWnrIiYllu7BNNyealdVLvRwEmTHWXvJwew==:";
    let digest = ContentDigest::read(&head("POST", "/", &[("Content-Digest", value)]).headers).unwrap();
    assert!(digest.fits(br#"{"hello": "world"}"#) && !digest.fits(br#"{"hello": "World"}"#));
    assert!(ContentDigest::read(&head("POST", "/", &[("Content-Digest", "md5=:AAAA:")]).headers).is_err());
}

#[test]
fn host_header_cannot_carry_part_of_the_path() {
    assert!(Target::of(&head("GET", "/holds", &[("Host", "example.org/other")]), "https", None).is_err());
}
