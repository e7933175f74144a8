//! A wallet's connection to a home, and the name that the connection proves.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use hearthgate_credentials::{Ask, Site};
use hearthgate_gateway::Authority;
use hearthgate_types::{Problem, Source};
use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::http::{Response, Uri};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Body};

const PATIENCE: Duration = Duration::from_secs(60);
const REPLY_BYTES: u64 = 256 * 1024;

#[derive(clap::Args)]
pub(super) struct Address {
    /// The gateway, such as https://192.168.1.2:8640
    #[arg(long, value_name = "URL")]
    at: String,
    /// The home's authority.crt [default: none, for a home with a public certificate]
    #[arg(long, value_name = "FILE")]
    authority: Option<PathBuf>,
}

pub(super) struct Remote {
    /// The only home that can be at the other end.
    pub(super) site: Site,
    url: String,
    agent: Agent,
}

impl Address {
    pub(super) fn connect(&self) -> Result<Remote, Problem> {
        let url = self.at.trim().trim_end_matches('/');
        let fault = |cause: &str| Problem::new(format_args!("--at {url}"), cause);
        let uri: Uri = url.parse().map_err(|_| fault("it is no address such as https://192.168.1.2:8640"))?;
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let is_loopback = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
        // A redirect would lead away from what TLS has proved.
        let config =
            Agent::config_builder().http_status_as_error(false).max_redirects(0).timeout_global(Some(PATIENCE));
        let (site, config) = match (uri.scheme_str(), &self.authority) {
            (Some("https"), None) => (url.parse().map_err(|cause: String| fault(&cause))?, config),
            (Some(scheme), Some(path)) if scheme == "https" || scheme == "http" && is_loopback => {
                let authority = Authority::read_certificate(&Source::read(path)?)?;
                let roots = RootCerts::new_with_certs(&[Certificate::from_der(&authority).to_owned()]);
                (
                    Site::of_authority(&authority),
                    config.proxy(None).tls_config(TlsConfig::builder().root_certs(roots).build()),
                )
            }
            (Some("http"), None) if is_loopback => return Err(fault("add --authority, with the home's authority.crt")),
            _ => return Err(fault("it must start with https://, unless the gateway is on this machine")),
        };
        Ok(Remote { site, url: url.into(), agent: config.build().into() })
    }
}

impl Remote {
    pub(super) fn ask(&self) -> Result<Ask, Problem> {
        self.read(self.agent.get(format!("{}/presentations/ask", self.url)).call())
    }

    pub(super) fn post<T: DeserializeOwned>(&self, path: &str, authorization: &str, body: &str) -> Result<T, Problem> {
        let request = self.agent.post(format!("{}{path}", self.url)).header("Authorization", authorization);
        self.read(request.content_type("application/json").send(body))
    }

    fn read<T: DeserializeOwned>(&self, response: Result<Response<Body>, ureq::Error>) -> Result<T, Problem> {
        let failed = |error: ureq::Error| match Problem::new(&self.url, error) {
            problem if problem.message.contains("certificate") => {
                problem.hint("give that home's authority.crt with --authority")
            }
            problem => problem,
        };
        let mut response = response.map_err(failed)?;
        let bytes = response.body_mut().with_config().limit(REPLY_BYTES).read_to_vec().map_err(failed)?;
        serde_json::from_slice(&bytes).map_err(|_| {
            let reply: Value = serde_json::from_slice(&bytes).unwrap_or_default();
            let odd = format!("its answer, {}, is not a gateway's", response.status());
            Problem::new(&self.url, format_args!("{:.500}", reply["error"].as_str().unwrap_or(&odd)))
        })
    }
}
