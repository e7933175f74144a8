//! Someone on the pages without a browser: cookies, forms, and nothing else.

use std::collections::BTreeMap;

use hearthgate_gateway::Clock;
use ureq::SendBody;
use ureq::http::Request;

use crate::support::{Home, Reply};

pub(crate) const PASSWORD: &str = "kettle lantern river oak";

/// It follows no redirect.
pub(crate) struct Visitor {
    url: String,
    cookies: BTreeMap<String, String>,
}

impl Visitor {
    pub(crate) fn stranger(url: &str) -> Self {
        Self { url: url.into(), cookies: BTreeMap::new() }
    }

    /// Invites a registered user, who makes an account with only a password.
    pub(crate) fn joined(home: &Home, url: &str, user: &str) -> Self {
        let (link, mut visitor) = (home.run(&format!("account invite {user} --url {url}")), Self::stranger(url));
        let reply = visitor.post(link.trim().strip_prefix(url).unwrap(), &[("password", PASSWORD)]);
        assert_eq!(reply.status, 303, "{}", reply.text);
        visitor
    }

    /// Adds an authenticator app, which gives the session its second factor.
    pub(crate) fn with_two_factors(mut self) -> Self {
        let page = self.post("/account", &[("do", "start-totp")]).ok();
        let secret = totp_rs::Secret::try_from_base32(between(&page, r#"id="key">"#, '<')).unwrap();
        let app = totp_rs::Builder::new().with_secret(secret).build().unwrap();
        let code = app.generate(Clock::system().now().as_second() as u64).to_string();
        self.post("/account", &[("do", "finish-totp"), ("code", &code)]).ok();
        self
    }

    pub(crate) fn get(&mut self, path: &str) -> Reply {
        self.send("GET", path, String::new())
    }

    /// Posts a form as one of the session's own pages would.
    pub(crate) fn post(&mut self, path: &str, fields: &[(&str, &str)]) -> Reply {
        let page = self.get("/more").text + &self.get("/signin").text;
        let csrf = between(&page, r#"name="csrf" value=""#, '"');
        self.send("POST", path, serde_urlencoded::to_string([fields, &[("csrf", csrf)]].concat()).unwrap())
    }

    /// The body of an event stream is left unread.
    pub(crate) fn send(&mut self, method: &str, path: &str, body: String) -> Reply {
        let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).max_redirects(0);
        let cookies: Vec<_> = self.cookies.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request = request.header("Origin", &self.url).header("Cookie", cookies.join("; "));
        let agent = ureq::Agent::from(config.build());
        let response = match method {
            "GET" => agent.run(request.body(SendBody::none()).unwrap()),
            _ => agent.run(request.body(body).unwrap()),
        };
        let (head, mut body) = response.unwrap().into_parts();
        for cookie in head.headers.get_all("set-cookie") {
            let (name, value) = cookie.to_str().unwrap().split(';').next().unwrap().split_once('=').unwrap();
            self.cookies.insert(name.into(), value.into());
        }
        let endless = head.headers.get("content-type").is_some_and(|kind| kind == "text/event-stream");
        let text = if endless { String::new() } else { body.read_to_string().unwrap() };
        Reply { status: head.status.as_u16(), headers: head.headers, text }
    }
}

#[track_caller]
pub(crate) fn between<'a>(text: &'a str, start: &str, end: char) -> &'a str {
    text.split_once(start).unwrap_or_else(|| panic!("no {start:?} in {text}")).1.split(end).next().unwrap()
}
