//! A device with a key of its own, and a gateway that speaks TLS on loopback.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hearthgate_gateway::{Authority, Clock};
use rcgen::{CertificateParams, KeyPair, PKCS_ED25519, SigningKey};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};

use crate::support::{Client, EVALUATION, Home, Reply, Server, request};

pub(crate) const RENEWAL: &str = "/certificate/renewal";
pub(crate) const ONLY_CERTIFICATES: &str =
    r#"permit (principal, action, resource) when { context.auth.factors.contains("certificate") };"#;

pub(crate) struct Device {
    name: String,
    pub(crate) key: KeyPair,
}

/// A request whose parts can be changed before or after it is signed.
#[derive(Clone)]
pub(crate) struct Message {
    pub(crate) method: &'static str,
    pub(crate) path: String,
    pub(crate) body: String,
    pub(crate) headers: Vec<(&'static str, String)>,
    /// The covered components, with their values.
    pub(crate) covered: Vec<(&'static str, String)>,
    pub(crate) parameters: String,
}

impl Device {
    /// A new Ed25519 key, with its request in `NAME.csr`.
    pub(crate) fn new(home: &Home, name: &str) -> Self {
        let device = Self { name: name.into(), key: KeyPair::generate_for(&PKCS_ED25519).unwrap() };
        home.write(&format!("{name}.csr"), device.request());
        device
    }

    /// The same, with its certificate in `NAME.crt`.
    pub(crate) fn issued(home: &Home, name: &str, options: &str) -> Self {
        let device = Self::new(home, name);
        home.run(&format!("certificate issue {name} --csr {name}.csr {options}"));
        device
    }

    pub(crate) fn request(&self) -> String {
        CertificateParams::default().serialize_request(&self.key).unwrap().pem().unwrap()
    }

    pub(crate) fn renewal(&self) -> Value {
        json!({ "csr": self.request() })
    }

    pub(crate) fn connect(&self, home: &Home, server: &Server, certificate: &str) -> Client {
        connect(home, server, certificate, &self.key.serialize_pem())
    }

    pub(crate) fn sign(&self, mut message: Message) -> Message {
        let names: Vec<_> = message.covered.iter().map(|(name, _)| format!("\"{name}\"")).collect();
        let input = format!("({});keyid=\"{}\"{}", names.join(" "), self.name, message.parameters);
        let lines: Vec<_> = message.covered.iter().map(|(name, value)| format!("\"{name}\": {value}\n")).collect();
        let signature = self.key.sign(format!("{}\"@signature-params\": {input}", lines.concat()).as_bytes()).unwrap();
        let label = message.headers.len();
        message.headers.push(("Signature-Input", format!("s{label}={input}")));
        message.headers.push(("Signature", format!("s{label}=:{}:", BASE64_STANDARD.encode(signature))));
        message
    }
}

impl Message {
    /// `base` is the gateway's address as the sender knows it.
    pub(crate) fn new(base: &str, method: &'static str, path: &str, body: &str) -> Self {
        let mut headers = vec![("Host", base.split('/').nth(2).unwrap().to_owned())];
        let mut covered = vec![("@method", method.to_owned()), ("@target-uri", format!("{base}{path}"))];
        if !body.is_empty() {
            headers.extend([("Content-Digest", digest(body)), ("Content-Type", "application/json".into())]);
            covered.push(("content-digest", digest(body)));
        }
        Self { method, path: path.into(), body: body.into(), headers, covered, parameters: parameters(0) }
    }

    pub(crate) fn evaluation(base: &str) -> Self {
        Self::new(base, "POST", EVALUATION, &asked().to_string())
    }

    pub(crate) fn send(&self, client: &Client) -> Reply {
        let headers: Vec<_> = self.headers.iter().map(|(name, value)| (*name, value.as_str())).collect();
        client.without_token().send(self.method, &self.path, &headers, self.body.as_bytes()).unwrap()
    }
}

pub(crate) fn asked() -> Value {
    request("kid", "switchOn", "lamp")
}

/// A fresh nonce, and a time this many seconds from now.
pub(crate) fn parameters(seconds: i64) -> String {
    format!(";nonce=\"{}\";created={}", rand::random::<u128>(), Clock::system().now().as_second() + seconds)
}

pub(crate) fn digest(body: &str) -> String {
    format!("sha-256=:{}:", BASE64_STANDARD.encode(Sha256::digest(body)))
}

pub(crate) fn set_http(home: &Home, settings: &str) {
    home.write("home/hearthgate.toml", format!("version = 1\ntime_zone = 'UTC'\n[http]\n{settings}"));
}

/// Loopback is served over TLS only with a certificate in the settings.
pub(crate) fn serve_tls(home: &Home) -> Server {
    let authority = Authority::load(&home.path("home")).unwrap();
    let identity = authority.server(vec!["127.0.0.1".into()], Clock::system().now()).unwrap();
    home.write("home/own.crt", identity.certificate);
    home.write("home/own.key", identity.private_key);
    set_http(home, "certificate = 'own.crt'\nprivate_key = 'own.key'");
    home.serve()
}

/// A client that presents a certificate, and keeps its connection open.
pub(crate) fn connect(home: &Home, server: &Server, certificate: &str, key: &str) -> Client {
    let [authority, certificate] =
        [&home.read("home/authority.crt"), certificate].map(|pem| Certificate::from_pem(pem.as_bytes()).unwrap());
    let own = ClientCert::new_with_certs(&[certificate], PrivateKey::from_pem(key.as_bytes()).unwrap());
    let tls = TlsConfig::builder().root_certs(RootCerts::new_with_certs(&[authority])).client_cert(Some(own));
    let mut client = Client::new(tls.build());
    client.url = server.url.clone();
    client
}
