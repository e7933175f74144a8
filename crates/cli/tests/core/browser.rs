//! Headless Chromium, driven through ChromeDriver.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};
use ureq::tls::TlsConfig;

use crate::support::{Client, succeed};

/// A browser with an empty profile. It quits when dropped.
pub(crate) struct Browser {
    driver: Child,
    session: Client,
}

impl Browser {
    pub(crate) fn new() -> Self {
        let spawned = Command::new("chromedriver").arg("--port=0").stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
        let mut browser =
            Self { driver: spawned.expect("chromedriver is on PATH"), session: Client::new(TlsConfig::default()) };
        let mut lines = BufReader::new(browser.driver.stdout.as_mut().unwrap()).lines();
        let port = lines.find_map(|line| Some(line.unwrap().split_once("successfully on port ")?.1.replace('.', "")));
        browser.session.url = format!("http://127.0.0.1:{}/session", port.unwrap());
        let quiet = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --disable-dev-shm-usage --window-size=420,900";
        let mut args: Vec<_> = quiet.split_whitespace().collect();
        // Chromium does not start as root with its sandbox on.
        args.extend((succeed(Command::new("id").arg("-u")).trim() == "0").then_some("--no-sandbox"));
        let wanted = json!({ "goog:chromeOptions": { "args": args }, "acceptInsecureCerts": true, "timeouts": { "implicit": 30_000 } });
        let id = browser.post("", json!({ "capabilities": { "alwaysMatch": wanted } }))["sessionId"].take();
        browser.session.url += &format!("/{}", id.as_str().unwrap());
        browser
    }

    /// Gives it a platform authenticator that verifies its user, and gives that authenticator's path.
    pub(crate) fn add_authenticator(&self) -> String {
        let options = json!({ "protocol": "ctap2", "transport": "internal", "hasResidentKey": true, "hasUserVerification": true, "isUserVerified": true });
        format!("/webauthn/authenticator/{}", self.post("/webauthn/authenticator", options).as_str().unwrap())
    }

    pub(crate) fn open(&self, url: &str) {
        self.post("/url", json!({ "url": url }));
    }

    pub(crate) fn forget_cookies(&self) {
        self.session.send("DELETE", "/cookie", &[], &[]).unwrap().ok();
    }

    pub(crate) fn fill(&self, name: &str, text: &str) {
        let field = self.find("css selector", &format!("input[name={name}]"));
        self.post(&format!("{field}/clear"), json!({}));
        self.post(&format!("{field}/value"), json!({ "text": text }));
    }

    /// Clicks the button or link with this text.
    pub(crate) fn press(&self, label: &str) {
        let path = format!("//form[not(@hidden)]//button[.='{label}'] | //a[.='{label}']");
        self.post(&format!("{}/click", self.find("xpath", &path)), json!({}));
    }

    pub(crate) fn text_of(&self, selector: &str) -> String {
        self.get(&format!("{}/text", self.find("css selector", selector))).as_str().unwrap().into()
    }

    /// Waits until the page shows this text.
    #[track_caller]
    pub(crate) fn sees(&self, wanted: &str) {
        let mut shown = String::new();
        for _ in 0..300 {
            let script = json!({ "script": "return document.body.innerText", "args": [] });
            // It fails while the page is being replaced.
            let reply: Value = serde_json::from_str(&self.session.post("/execute/sync", script).text).unwrap();
            shown = reply["value"].as_str().unwrap_or_default().into();
            if shown.contains(wanted) {
                return;
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        panic!("no {wanted:?} in {shown}");
    }

    #[track_caller]
    pub(crate) fn get(&self, path: &str) -> Value {
        serde_json::from_str::<Value>(&self.session.get(path).ok()).unwrap()["value"].take()
    }

    #[track_caller]
    pub(crate) fn post(&self, path: &str, body: Value) -> Value {
        serde_json::from_str::<Value>(&self.session.post(path, body).ok()).unwrap()["value"].take()
    }

    fn find(&self, using: &str, value: &str) -> String {
        let found = self.post("/element", json!({ "using": using, "value": value }));
        format!("/element/{}", found.as_object().unwrap().values().next().unwrap().as_str().unwrap())
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.session.send("DELETE", "", &[], &[]);
        let _ = self.driver.kill().and_then(|()| self.driver.wait());
    }
}
