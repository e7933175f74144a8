//! What is timed. `{n}` is a number that is new in each round, and `{record}` is a decision of Ada's.

use std::fmt::{self, Display};

use self::Way::{Api, Ask, Cli, Command, Connect, Form, Page, Start, State, Subscribe};

/// One thing to time, and the command that comes before it in each round, if any.
pub(super) struct Door(pub(super) Way, pub(super) &'static str);

#[derive(Clone, Copy)]
pub(super) enum Way {
    /// From running `serve` until it listens, linked to the broker.
    Start,
    Cli(&'static str),
    /// A path under `/access/v1/`, for a subject, an action and a device. `evaluations` asks a hundred times.
    Ask(&'static str, [&'static str; 3]),
    /// A path, and what is posted to it, if anything.
    Api(&'static str, &'static str),
    /// Ada connects to the guard,
    Connect,
    /// or connects and subscribes.
    Subscribe(&'static str),
    /// From the plug, through the guard, to Ada,
    State,
    /// and the other way.
    Command,
    /// Who looks, and at what.
    Page(&'static str, &'static str),
    /// What the owner posts, and where.
    Form(&'static str, &'static str),
}

const DECIDE: Way = Ask("evaluation", ["ada", "switchOn", "plug"]);
const ADD_USER: &str = "user add new{n} --role resident";
const ADD_DEVICE: &str = "device add new{n} --kind plug --dialect tasmota --topic new{n}";
const ADD_RULE: &str = "policy apply home/rules/home.cedar site.cedar one.cedar";
const GRANT: &str = "grant kid --actions read --devices door --until 2h";
const TOKEN: &str = "token create --scope decide new{n}";

/// Those that change nothing come first.
pub(super) const DOORS: &[Door] = &[
    Door(Start, ""),
    Door(DECIDE, ""),
    Door(Ask("evaluations", ["ada", "switchOn", "plug"]), ""),
    Door(Ask("search/resource", ["ada", "switchOn", ""]), ""),
    Door(Ask("search/resource", ["kid", "switchOn", ""]), ""),
    Door(Ask("search/subject", ["", "unlock", "door"]), ""),
    Door(Ask("search/action", ["ada", "", "plug"]), ""),
    Door(Api("/commands", r#"{"device":"plug","action":"switchOn"}"#), ""),
    Door(Api("/holds", ""), ""),
    Door(Api("/log/checkpoint", ""), ""),
    Door(Api("/log/receipt/{record}", ""), ""),
    Door(Api("/metrics", ""), ""),
    Door(Connect, ""),
    Door(Subscribe("#"), ""),
    Door(Subscribe("tele/#"), ""),
    Door(Subscribe("zigbee2mqtt/+"), ""),
    Door(Subscribe("stat/plug/#"), ""),
    Door(State, ""),
    Door(Command, ""),
    Door(Page("owner", "/"), ""),
    Door(Page("kid", "/"), ""),
    Door(Page("ada", "/"), ""),
    Door(Page("owner", "/?find=door"), ""),
    Door(Page("owner", "/activity"), ""),
    Door(Page("ada", "/activity"), ""),
    Door(Page("owner", "/activity?device=lamp"), ""),
    Door(Page("owner", "/activity?person=nobody"), ""),
    Door(Page("owner", "/activity/{record}"), ""),
    Door(Page("owner", "/activity/{record}/receipt"), ""),
    Door(Page("owner", "/approvals"), ""),
    Door(Page("owner", "/people"), ""),
    Door(Page("owner", "/people/person?name=ada"), ""),
    Door(Page("owner", "/people/pass"), ""),
    Door(Page("owner", "/people/grid"), ""),
    Door(Page("owner", "/devices"), ""),
    Door(Page("owner", "/devices/device?name=plug"), ""),
    Door(Page("owner", "/devices/found"), ""),
    Door(Page("owner", "/rules"), ""),
    Door(Page("owner", "/rules/edit"), ""),
    Door(Page("owner", "/rules/history"), ""),
    Door(Page("owner", "/rules/try?person=ada&order=unlock&device=door"), ""),
    Door(Page("owner", "/consortium"), ""),
    Door(Page("owner", "/forecast"), ""),
    Door(Page("owner", "/learning"), ""),
    Door(Page("owner", "/model"), ""),
    Door(Page("owner", "/visits"), ""),
    Door(Page("owner", "/health"), ""),
    Door(Page("owner", "/account"), ""),
    Door(Form("/", "device=plug&order=switchOn"), ""),
    Door(Form("/rules/edit", "do=preview&file=all&text=permit(principal,action,resource);&schema={schema}"), ""),
    Door(Cli("explain ada unlock door"), ""),
    Door(Cli("explain {record}"), ""),
    Door(Cli("do switchOn plug"), ""),
    Door(Cli("log receipt {record}"), ""),
    Door(Cli("log search --person ada"), ""),
    Door(Cli("device show plug"), ""),
    Door(Cli("device list"), ""),
    Door(Cli("user list"), ""),
    Door(Cli("pass list"), ""),
    Door(Cli("entity export"), ""),
    Door(Cli("policy show"), ""),
    Door(Cli("policy test"), ""),
    Door(Cli("policy diff --since now home/rules/home.cedar site.cedar one.cedar"), ""),
    Door(Cli("log verify"), ""),
    Door(Cli("backup {n}.backup"), ""),
    Door(Cli("restore --dir restored{n} {n}.backup"), "backup {n}.backup"),
    Door(Cli("key rotate"), ""),
    Door(Cli("model train"), ""),
    Door(Cli(TOKEN), ""),
    Door(Cli(GRANT), ""),
    Door(Cli(ADD_USER), ""),
    Door(Cli(ADD_DEVICE), ""),
    Door(Cli("resource set threshold guestMaxW {n}"), ""),
    Door(Cli("entity import entities.json"), ""),
    Door(Cli("user remove new{n}"), ADD_USER),
    Door(Cli("user erase new{n}"), ADD_USER),
    Door(Cli(ADD_RULE), ""),
    Door(Form("/people/pass", "name=guest{n}&device=lamp&until=2h"), ""),
    Door(DECIDE, TOKEN),
    Door(DECIDE, GRANT),
    Door(DECIDE, ADD_USER),
    Door(DECIDE, ADD_DEVICE),
    Door(DECIDE, ADD_RULE),
    Door(Subscribe("stat/plug/#"), ADD_DEVICE),
    Door(Page("owner", "/"), TOKEN),
    Door(Page("ada", "/"), ADD_USER),
    Door(Page("kid", "/"), ADD_DEVICE),
];

impl Display for Door {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Start => write!(f, "start-up"),
            Cli(arguments) => write!(f, "{arguments:.48}"),
            Ask(path, words) => write!(f, "HTTP {path}: {}", words.join(" ").trim()),
            Api(path, _) => write!(f, "HTTP {path}"),
            Connect => write!(f, "MQTT connect"),
            Subscribe(filter) => write!(f, "MQTT subscribe {filter}"),
            State => write!(f, "MQTT state"),
            Command => write!(f, "MQTT command"),
            Page(user, path) => write!(f, "page {path}, for {user}"),
            Form(path, _) => write!(f, "form {path}"),
        }?;
        match self.1.split(' ').take(2).collect::<Vec<_>>()[..] {
            [first, second] => write!(f, ", after {first} {second}"),
            _ => Ok(()),
        }
    }
}
