//! One round of the mixed load. Its connections and most of its names are new, so whatever is kept for each shows.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use anyhow::ensure;
use serde_json::{Value, json};

use crate::crowd::{PASSWORD, cookies, exchange, sign_in};
use crate::gateway::ALLOW;
use crate::guard::client::Client;
use crate::guard::site::{DEVICE, PERSON, Site};
use crate::guard::{COMMAND_TOPIC, STATE, STATE_TOPIC};
use crate::load::Script;

const OWNER: &str = "olga";
const SINGLES: usize = 100;
const BATCH: usize = 200;
const STATES: usize = 50;
/// A round opens one of these, with its own number at the end. The other pages need a second factor.
const PAGES: [&str; 6] = [
    "/?find=",
    "/activity?round=",
    "/activity?person=stranger-1-",
    "/approvals?round=",
    "/account?round=",
    "/more?round=",
];
/// The rounds from one sign-in, change of the registry and change of the rules to the next.
const SIGN_IN_EVERY: usize = 10;
const ENTITY_EVERY: usize = 40;
const POLICY_EVERY: usize = 120;

pub(super) struct Load<'a> {
    site: &'a Site,
    token: String,
    /// The cookies of the owner's browser, and of the resident's.
    browsers: [String; 2],
}

impl<'a> Load<'a> {
    pub(super) fn new(site: &'a Site) -> anyhow::Result<Self> {
        site.run(&format!("user add {OWNER} --role owner"))?;
        let join = |name| {
            let path = site.run(&format!("account invite {name} --url /"))?;
            anyhow::Ok(cookies(&exchange(site.api, path.trim(), "", Some(&format!("password={PASSWORD}")))?))
        };
        let token = site.run("token create --scope decide lab")?.trim().into();
        Ok(Self { site, token, browsers: [join(OWNER)?, join(PERSON)?] })
    }

    pub(super) fn round(&self, number: usize) -> anyhow::Result<()> {
        self.ask(number)?;
        self.browse(number)?;
        self.publish(number)?;
        self.change(number)
    }

    /// Half of the requests are the resident's, and half are by strangers, for devices that are not there.
    fn ask(&self, number: usize) -> anyhow::Result<()> {
        let request = |at: usize| {
            let allowed = at.is_multiple_of(2);
            let (subject, device) = match allowed {
                true => (PERSON.into(), DEVICE.into()),
                false => (format!("stranger-{at}-{number}"), format!("device-{at}-{number}")),
            };
            let request = json!({
                "subject": { "type": "User", "id": subject },
                "action": { "name": "switchOn" },
                "resource": { "type": "Device", "id": device },
            });
            (request, allowed)
        };
        let script = |path, allow| Script::new(self.site.api, path, Some(&self.token), allow);

        let mut singles = script("/access/v1/evaluation", ALLOW);
        (0..SINGLES).map(request).for_each(|(request, allowed)| singles.push(&request.to_string(), &[allowed]));
        let mut batch = script("/access/v1/evaluations", ALLOW);
        let (requests, allowed): (Vec<Value>, Vec<_>) = (SINGLES..SINGLES + BATCH).map(request).unzip();
        batch.push(&json!({ "evaluations": requests }).to_string(), &allowed);
        let mut searches = script("/access/v1/search/resource", r#""type":"Device""#);
        for (mut search, found) in (0..4).map(request) {
            search["resource"] = json!({ "type": "Device" });
            searches.push(&search.to_string(), &[found]);
        }
        let unknown = Script::refused(self.site.api, "/access/v1/evaluation", &format!("Bearer unknown-{number}"));
        [singles, batch, searches, unknown].iter_mut().try_for_each(|it| it.run(4, it.once()).map(drop))
    }

    /// A page, its stream of events, which is left at once, and now and then a right and a wrong sign-in.
    fn browse(&self, number: usize) -> anyhow::Result<()> {
        let (api, [owner, resident]) = (self.site.api, &self.browsers);
        let path = format!("{}{number}", PAGES[number % PAGES.len()]);
        let page = exchange(api, &path, owner, None)?;
        ensure!(page.starts_with("HTTP/1.1 200"), "{path}: {page:.300}");

        let (mut events, mut status) = (TcpStream::connect(api)?, [0; 12]);
        events.write_all(format!("GET /events HTTP/1.1\r\nHost: {api}\r\nCookie: {owner}\r\n\r\n").as_bytes())?;
        events.read_exact(&mut status)?;
        ensure!(&status == b"HTTP/1.1 200", "/events: {}", String::from_utf8_lossy(&status));

        if number.is_multiple_of(SIGN_IN_EVERY) {
            sign_in(api, PERSON, resident)?;
            let refused = exchange(api, "/signin", "", Some(&format!("name=stranger-{number}&password=wrong")))?;
            ensure!(!cookies(&refused).contains("session"), "a stranger was signed in");
        }
        Ok(())
    }

    /// A command and the state that follows it, then a message on a topic that no device has.
    fn publish(&self, number: usize) -> anyhow::Result<()> {
        let guard = self.site.gateway.address;
        let mut device = Client::subscribed(guard, DEVICE, COMMAND_TOPIC, 0)?;
        let mut person = Client::subscribed(guard, PERSON, STATE_TOPIC, 0)?;
        person.publish(COMMAND_TOPIC, b"ON", 0)?;
        device.receive()?;
        (0..STATES).try_for_each(|_| device.publish(STATE_TOPIC, STATE, 0))?;
        (0..STATES).try_for_each(|_| person.receive())?;
        person.publish(&format!("cmnd/device-{number}/POWER"), b"ON", 0)
    }

    /// A guest takes the last one's place, and a new rule takes the last one's.
    fn change(&self, number: usize) -> anyhow::Result<()> {
        if number.is_multiple_of(ENTITY_EVERY) {
            self.site.run(&format!("user add guest-{number} --role guest --until 2h"))?;
            if let Some(last) = number.checked_sub(ENTITY_EVERY) {
                self.site.run(&format!("user remove guest-{last}"))?;
            }
        }
        if number.is_multiple_of(POLICY_EVERY) {
            let rule =
                format!(r#"@id("rule-{number}") forbid (principal == User::"guest-{number}", action, resource);"#);
            fs::write(self.site.folder.path().join("more.cedar"), rule)?;
            self.site.run("policy apply --schema home/rules/home.cedarschema home/rules/home.cedar more.cedar")?;
        }
        Ok(())
    }
}
