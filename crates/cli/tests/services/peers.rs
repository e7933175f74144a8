//! Other people's clients: OpenSSL, curl, and the Python package `http-message-signatures`.

use serde_json::{Value, json};

use crate::device::{ONLY_CERTIFICATES, asked, serve_tls};
use crate::support::{EVALUATION, Home, has, succeed};

const KEYS: [(&str, &str); 2] = [("edwards", "ed25519"), ("nist", "ec -pkeyopt ec_paramgen_curve:P-256 -sha384")];

fn run(home: &Home, program: &str, arguments: &str) -> String {
    succeed(home.program(program).args(arguments.split(' ')))
}

/// The request asks for more than it may have.
fn enrol(home: &Home, name: &str, key: &str) {
    let greedy = "-subj /CN=admin -addext basicConstraints=CA:TRUE -addext subjectAltName=DNS:gate.example";
    run(home, "openssl", &format!("req -new -newkey {key} -nodes -keyout {name}.key -out {name}.csr {greedy}"));
    home.run(&format!("certificate issue {name} --csr {name}.csr --scope decide"));
}

#[test]
#[ignore = "needs openssl and curl"]
fn curl_is_let_in_with_a_certificate_that_took_only_the_key_from_openssls_request() {
    let home = Home::with_rules(ONLY_CERTIFICATES);
    let server = serve_tls(&home);
    for (name, key) in KEYS {
        enrol(&home, name, key);
        run(&home, "openssl", &format!("verify -x509_strict -purpose sslclient -CAfile home/authority.crt {name}.crt"));
        let text = run(&home, "openssl", &format!("x509 -noout -text -in {name}.crt"));
        assert!(["admin", "CA:TRUE", "gate.example"].iter().all(|wish| !text.contains(wish)), "{text}");
        for version in ["1.2", "1.3"] {
            let tls = format!("--cacert home/authority.crt --cert {name}.crt --key {name}.key --tls-max {version}");
            let call = format!("-sS --noproxy * {tls} --json {} {}{EVALUATION}", asked(), server.url);
            has(&run(&home, "curl", &call), r#""decision":true"#);
        }
    }
}

#[test]
#[ignore = "needs openssl"]
fn handshake_names_the_homes_authority_alone_so_browsers_have_nothing_to_offer() {
    let home = Home::with_rules(ONLY_CERTIFICATES);
    let server = serve_tls(&home);
    let subject = run(&home, "openssl", "x509 -noout -subject -in home/authority.crt");
    let address = server.url.trim_start_matches("https://");
    let handshake = run(&home, "openssl", &format!("s_client -CAfile home/authority.crt -connect {address}"));
    has(&handshake, &format!("certificate CA names\n{}Requested Signature", subject.trim_start_matches("subject=")));
}

#[test]
#[ignore = "needs openssl, and signer-python from .ci/signer"]
fn independent_signer_is_accepted_once_with_either_key() {
    let home = Home::with_rules(ONLY_CERTIFICATES);
    let server = home.serve();
    home.write("signer.py", include_str!("signer.py"));
    for (name, key) in KEYS {
        enrol(&home, name, key);
        let statuses = run(&home, "signer-python", &format!("signer.py {} {name} {}", server.url, asked()));
        assert_eq!(
            statuses.parse::<Value>().unwrap(),
            json!([[200, 401], [200, 401], [200, 401], [200, 401]]),
            "{name}"
        );
    }
    assert_eq!(home.entries().iter().filter(|entry| entry["decision"] == true).count(), 4);
}
