//! IPFS, through the RPC API of the user's own Kubo node.

use std::fmt::Display;
use std::io::{self, Write};
use std::time::Duration;

use hearthgate_learning::Address;
use hearthgate_types::{Problem, quoted};
use serde_json::Value;
use ureq::Agent;
use ureq::http::Uri;

use crate::root::{NOT_BELIEVED, Root, hash, malformed};
use crate::{Content, Depot, DepotError, cid, quote};

/// How long the node may look for one block among its peers.
const PATIENCE: Duration = Duration::from_secs(60);
const CONNECT_LIMIT: Duration = Duration::from_secs(3);
/// Above the largest block that Kubo takes, so that any block can be judged by its hash.
const REPLY_BYTES: u64 = 3 << 20;
/// Lets a user find our pins among others.
const PIN_NAME: &str = "hearthgate";

/// A Kubo node. What is put there is pinned, and public.
#[derive(Clone, Debug)]
pub struct Kubo {
    url: String,
    agent: Agent,
}

impl Kubo {
    /// Where Kubo's RPC API listens unless it is told otherwise.
    pub const USUAL_URL: &str = "http://127.0.0.1:5001";

    /// The node whose RPC API is at `url`. It is not called yet.
    pub fn new(url: &str) -> Result<Self, Problem> {
        let url = url.trim().trim_end_matches('/').trim_end_matches("/api/v0");
        if url.contains('@') {
            // The address is not shown, as it may hold a password.
            return Err(Problem::new("the IPFS node's address", "it must not hold a user name or a password"));
        }
        let usable = |uri: Uri| {
            // A port that is no number would be taken for the default one.
            let has_port = uri.authority().map(|authority| authority.as_str()) != uri.host();
            matches!(uri.scheme_str(), Some("http" | "https"))
                && uri.host().is_some_and(|host| !host.is_empty())
                && has_port == uri.port_u16().is_some()
        };
        if !url.parse().is_ok_and(usable) || url.contains(['?', '#']) {
            let problem = Problem::new(quoted(&url), "it is not the address of a Kubo node's RPC API");
            return Err(problem.hint(format_args!("write it like {}", Self::USUAL_URL)));
        }
        // The API has no login, so it is on the user's own network: no proxy applies, and no redirect leads away.
        let config = Agent::config_builder().http_status_as_error(false).proxy(None).max_redirects(0);
        let config = config.timeout_connect(Some(CONNECT_LIMIT)).timeout_global(Some(PATIENCE));
        Ok(Self { url: url.into(), agent: config.build().into() })
    }

    fn get_block(&self, cid: &str) -> Result<Vec<u8>, DepotError> {
        self.call(&format!("block/get?arg={cid}"), None)
    }

    fn put_block(&self, codec: &str, cid: &str, block: &[u8]) -> Result<(), DepotError> {
        let command = format!("block/put?cid-codec={codec}&mhtype=sha2-256");
        // No block can contain its own hash, so that makes a safe boundary.
        let head = format!("--{cid}\r\nContent-Disposition: form-data; name=\"file\"; filename=\"block\"\r\n\r\n");
        let form = [head.as_bytes(), block, format!("\r\n--{cid}--\r\n").as_bytes()].concat();
        self.confirm(&self.call(&command, Some((cid, &form)))?, "/Key", cid)
    }

    fn confirm(&self, reply: &[u8], field: &str, cid: &str) -> Result<(), DepotError> {
        let reply: Value = serde_json::from_slice(reply).unwrap_or_default();
        if reply.pointer(field).is_some_and(|named| named == cid) { Ok(()) } else { Err(self.fault(NOT_KUBO)) }
    }

    fn call(&self, command: &str, form: Option<(&str, &[u8])>) -> Result<Vec<u8>, DepotError> {
        let request = self.agent.post(format!("{}/api/v0/{command}", self.url));
        let failed = |error| match error {
            ureq::Error::Io(error) if error.kind() == io::ErrorKind::ConnectionRefused => {
                self.fault("nothing listens there; start it with `ipfs daemon`")
            }
            ureq::Error::Timeout(_) => self.fault("it did not answer in time; it may be that no peer has the blob"),
            ureq::Error::Protocol(_) => self.fault(NOT_KUBO),
            error => self.fault(error),
        };
        let mut response = match form {
            Some((boundary, form)) => {
                request.content_type(format!("multipart/form-data; boundary={boundary}")).send(form)
            }
            None => request.send_empty(),
        }
        .map_err(failed)?;
        let body = response.body_mut().with_config().limit(REPLY_BYTES).read_to_vec().map_err(failed)?;
        if response.status().is_success() {
            return Ok(body);
        }
        Err(match serde_json::from_slice::<Value>(&body).unwrap_or_default()["Message"].as_str() {
            Some(message) => self.fault(quote(message)),
            None => self.fault(format_args!("{NOT_KUBO} ({})", response.status())),
        })
    }

    fn fault(&self, cause: impl Display) -> DepotError {
        DepotError::Unavailable(format!("the IPFS node at {}: {cause}", self.url))
    }
}

const NOT_KUBO: &str = "it does not answer as Kubo's RPC API does, which is usually on port 5001";

impl Depot for Kubo {
    fn put(&self, content: &mut dyn Content) -> Result<Address, DepotError> {
        let (root, mut buffer) = (Root::of(content)?, Vec::new());
        for chunk in 0..root.chunks.len() {
            root.reread(chunk, content, &mut buffer)?;
            self.put_block("raw", &root.cid_of(chunk), &buffer)?;
        }
        let cid = cid(root.address);
        self.put_block("dag-pb", &cid, &root.block)?;
        // A collection of garbage since the first block makes this fail, so success means that all are there.
        self.confirm(&self.call(&format!("pin/add?arg={cid}&name={PIN_NAME}"), None)?, "/Pins/0", &cid)?;
        Ok(root.address)
    }

    fn get(&self, address: Address, bytes: u64, to: &mut dyn Write) -> Result<(), DepotError> {
        let root = Root::check(address, bytes, &self.get_block(&cid(address))?).map_err(|error| match error {
            DepotError::Unavailable(cause) => self.fault(cause),
            error => error,
        })?;
        for (chunk, listed) in root.chunks.iter().enumerate() {
            let block = self.get_block(&root.cid_of(chunk))?;
            if hash(&block) != *listed {
                return Err(self.fault(NOT_BELIEVED));
            }
            if block.len() as u64 != root.size_of(chunk) {
                return Err(malformed(address, "has a chunk of another size than it lists"));
            }
            to.write_all(&block)?;
        }
        Ok(())
    }
}
