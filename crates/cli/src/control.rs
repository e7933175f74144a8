//! How a command reaches devices: through the running gateway, which has the live facts and
//! the links, or else through a gateway of its own for as long as it takes.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use hearthgate_devices::home_assistant::HomeAssistant;
use hearthgate_devices::{Broker, Dispatcher};
use hearthgate_gateway::{Approver, Credential, Gateway, Home, Lease, Refusal};
use hearthgate_types::{Intent, RecordIndex};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::time::{sleep, timeout};

use crate::serve;

/// Beside the keys, in the folder that only the home's owner can enter.
const FOLDER: &str = "keys";
const SOCKET: &str = "control.sock";
const CALL_BYTES: u64 = 64 * 1024;
/// A back end that is slower than this does not keep the gateway from starting.
const LINK_TIME: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
pub(crate) enum Call {
    Order(Credential, Intent),
    Approve(Approver, RecordIndex),
    Reject(Approver, RecordIndex),
    Facts,
}

impl Call {
    /// `upstream` is the broker to use if no gateway is running.
    pub(crate) fn make<T: DeserializeOwned>(self, home: &Home, upstream: Option<&str>) -> anyhow::Result<T> {
        let answer = serve::runtime()?.block_on(async {
            let (_folder, path) = socket_path(home.dir())?;
            let Ok(mut stream) = UnixStream::connect(path).await else {
                let dispatcher = link(home, Arc::new(Gateway::start(home)?), upstream).await?;
                let answer = self.answer(&dispatcher).await;
                dispatcher.gateway().tidy().await?;
                return Ok(answer?);
            };
            let mut reply = Vec::new();
            stream.write_all(&serde_json::to_vec(&self)?).await?;
            stream.shutdown().await?;
            stream.read_to_end(&mut reply).await?;
            let reply = serde_json::from_slice::<Result<Value, String>>(&reply);
            reply
                .map_err(|_| anyhow!("the gateway stopped before it answered; see `hearthgate log search`"))?
                .map_err(anyhow::Error::msg)
        })?;
        Ok(serde_json::from_value(answer)?)
    }

    async fn answer(self, dispatcher: &Dispatcher) -> Result<Value, Refusal> {
        Ok(match self {
            Self::Order(credential, intent) => json!(dispatcher.order(&credential, &intent).await?),
            Self::Approve(approver, id) => json!(dispatcher.approve(&approver, id).await?),
            Self::Reject(approver, id) => json!(dispatcher.reject(&approver, id).await?),
            Self::Facts => json!(dispatcher.gateway().home_facts().await?),
        })
    }
}

/// Links to the home's back ends, and waits for their facts so that the first command is decided with them.
pub(crate) async fn link(home: &Home, gateway: Arc<Gateway>, upstream: Option<&str>) -> anyhow::Result<Dispatcher> {
    let home_assistant = HomeAssistant::start(home, gateway.clone())?;
    let broker = match upstream.or(home.settings().mqtt.upstream.as_deref()) {
        Some(upstream) => Some(Arc::new(Broker::start(gateway.clone(), upstream).await?)),
        None => None,
    };
    // Each link reports its own failure, and keeps trying.
    let ready = async {
        if let Some(broker) = &broker {
            let _ = broker.ready().await;
        }
        if let Some(link) = &home_assistant {
            let _ = link.ready().await;
        }
    };
    let _ = timeout(LINK_TIME, async { tokio::join!(ready, gateway.refresh_replica()) }).await;
    Ok(Dispatcher::new(gateway, broker, home_assistant))
}

/// The running gateway's end of the socket.
pub(crate) struct Control {
    listener: UnixListener,
    path: PathBuf,
}

impl Control {
    /// The lease shows that a socket left here is a dead gateway's.
    pub(crate) fn bind(home: &Home, _: &Lease) -> anyhow::Result<Self> {
        let (path, (_folder, short)) = (home.dir().join(FOLDER).join(SOCKET), socket_path(home.dir())?);
        let _ = fs::remove_file(&path);
        let listener = UnixListener::bind(short).map_err(|error| anyhow!("{}: {error}", path.display()))?;
        Ok(Self { listener, path })
    }

    pub(crate) async fn run(&self, dispatcher: &Arc<Dispatcher>) {
        loop {
            match self.listener.accept().await {
                Ok((stream, _)) => drop(tokio::spawn(converse(stream, dispatcher.clone()))),
                Err(_) => sleep(Duration::from_millis(500)).await,
            }
        }
    }
}

impl Drop for Control {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

async fn converse(mut stream: UnixStream, dispatcher: Arc<Dispatcher>) -> io::Result<()> {
    let mut call = Vec::new();
    timeout(Duration::from_secs(10), (&mut stream).take(CALL_BYTES).read_to_end(&mut call)).await??;
    let answer = match serde_json::from_slice::<Call>(&call) {
        Ok(call) => call.answer(&dispatcher).await.map_err(|refusal| refusal.to_string()),
        Err(_) => Err("the running gateway is another version of hearthgate; restart it".into()),
    };
    stream.write_all(&serde_json::to_vec(&answer)?).await
}

/// A socket's path holds about 100 bytes. A longer one is reached through its open folder.
fn socket_path(home: &Path) -> io::Result<(File, PathBuf)> {
    let (folder, path) = (File::open(home.join(FOLDER))?, home.join(FOLDER).join(SOCKET));
    let short = format!("/proc/self/fd/{}/{SOCKET}", folder.as_raw_fd());
    Ok((folder, if path.as_os_str().len() < 100 { path } else { short.into() }))
}
