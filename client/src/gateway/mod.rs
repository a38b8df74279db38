//! The client for a gateway, which can send and read while the gateway is unreachable.
//!
//! The *outbox* is a durable local queue of unsent messages, and the *cache* holds local copies of
//! messages. An [`Edge`] is one agent's outbox and cache for one gateway.
//!
//! Invariant: every successful send arrives exactly once, and in its sender's order.
//!
//! | Call | Behaviour while offline |
//! |---|---|
//! | A send | The message is queued in the [`Outbox`], as the output's `disposition` reports |
//! | A read of messages | The result comes from the cache, as the output's `freshness` reports |
//! | Any other | The call fails, because replaying it later would be unsafe |
//!
//! ```
//! use bridge_client::Client;
//! use bridge_client::gateway::{Endpoint, SyncInput};
//! use bridge_client::model::NewMessage;
//! use bridge_client::operations::{Publish, SendDisposition};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let home = tempfile::tempdir()?;
//! # let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
//! # let url = format!("http://{}", listener.local_addr()?);
//! # let (token, directory) = ("secret".to_owned(), home.path().to_owned());
//! # std::thread::spawn(move || listener.incoming().for_each(drop));
//! let endpoint = Endpoint { url, token, ca_file: None, directory };
//! let lead = Client::gateway(&endpoint, "team".parse()?)?.acting_as("lead".parse()?, None);
//!
//! // This gateway is down.
//! let note = NewMessage::new("context".parse()?, "The build is green".parse()?);
//! let sent = lead.call::<Publish>(&note).await?;
//! assert_eq!(sent.disposition, Some(SendDisposition::Queued));
//!
//! // A long-running program would spawn `keep_in_sync` instead.
//! let report = lead.edge()?.sync(&SyncInput::default(), std::time::Duration::ZERO).await?;
//! assert_eq!((report.online, report.pending), (false, 1));
//! # Ok(()) }
//! ```

mod cache;
mod call;
mod directory;
mod drain;
mod edge;
mod handshake;
mod health_probe;
mod known_agents;
mod outbox;
mod poll_fallback;
mod read;
mod remote;
mod response;
mod send;
mod status;
mod sync;
mod sync_state;
mod token_identity;
mod transport;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use bridge_model::Name;
use bridge_store::reject_sqlite;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use self::cache::Cache;
use self::handshake::NegotiatedProtocol;
use self::health_probe::ProbeResult;
use self::transport::HttpTransport;
use crate::Result;
use crate::batcher::Batcher;

pub(crate) use self::call::Call;
pub use self::directory::Owner;
pub use self::edge::Edge;
pub use self::handshake::probe_readiness;
pub use self::outbox::{Blocked, Contents, Outbox, Queued};
pub(crate) use self::remote::RemoteClient;
pub(crate) use self::response::has_current_protocol;
pub use self::status::{EdgeStatus, OtherOutboxSummary};
pub use self::sync::{SyncInput, SyncReport};
pub(crate) use self::token_identity::get_token_identity;

/// The settings for connecting to a gateway. Not `Debug`, because it holds a token.
#[derive(Clone)]
pub struct Endpoint {
    /// HTTPS, HTTP on loopback, or plain HTTP to any host with the scheme `http+insecure`.
    pub url: String,
    pub token: String,
    /// PEM certificates to trust instead of the system's.
    pub ca_file: Option<PathBuf>,
    /// The root directory of outboxes and caches. Any number of clients may share it.
    pub directory: PathBuf,
}

/// The state that the clones of a client share.
pub(crate) struct SharedState {
    transport: HttpTransport,
    batcher: Batcher,
    /// The cache of each agent that the client has acted as.
    caches: Mutex<HashMap<Name, Cache>>,
    negotiated_protocol: Mutex<Option<NegotiatedProtocol>>,
    last_probe: tokio::sync::Mutex<Option<ProbeResult>>,
    root_directory: PathBuf,
    /// Caches the token's principal, for a gateway that does not check the client's identity.
    principal_path: PathBuf,
    outbox_mutex: Arc<tokio::sync::Mutex<()>>,
}

impl SharedState {
    pub fn new(endpoint: &Endpoint) -> Result<Arc<Self>> {
        let transport = HttpTransport::new(endpoint)?;
        let root = &endpoint.directory;
        reject_sqlite(root)?;
        // A new outbox at the default path would hide the TypeScript package's queued messages.
        if root.ends_with(".agent-bridge/edge") && !root.exists() {
            reject_sqlite(&root.with_extension("sqlite3"))?;
        }
        let principal_name = hash_to_file_name(&[&transport.url, &endpoint.token]);
        Ok(Arc::new(Self {
            batcher: Batcher::new(Arc::new(transport.clone())),
            transport,
            caches: Mutex::default(),
            negotiated_protocol: Mutex::default(),
            last_probe: tokio::sync::Mutex::default(),
            root_directory: root.clone(),
            principal_path: root.join("principals-1").join(principal_name),
            outbox_mutex: Arc::default(),
        }))
    }
}

impl Drop for SharedState {
    fn drop(&mut self) {
        self.caches.get_mut().values().for_each(Cache::write_deferred_changes);
    }
}

pub(crate) fn hash_to_file_name(parts: &[&str]) -> String {
    hex::encode(&Sha256::digest(serde_json::json!(parts).to_string())[..16])
}
