//! The transport to a local store. It connects to the store's *node*, the process that holds the
//! store's lock, and starts a node if none is running.

mod launcher;

use async_trait::async_trait;
use bridge_protocol::ErrorCode;
use bridge_store::StoreLock;
use bridge_store::connection::{ConnectOutcome, Connection, NodeError, check_response};
use bridge_store::handover::{HandoverTimer, request_stop};
use bridge_store::launch::Build;
use bytes::Bytes;
use http::header::HOST;
use http::{HeaderValue, Request, Response, Uri};
use parking_lot::Mutex;

use crate::{ClientError, Result, Transport};

pub use self::launcher::Launcher;
pub use bridge_store::{Store, StoreError};

const MAX_IDLE_CONNECTIONS: usize = 64;
/// The largest body that is sent without first probing the node, which is the capacity of a FIFO. A
/// node may reject a larger body before the client has finished writing it.
const MAX_UNPROBED_BYTES: usize = if cfg!(target_os = "linux") { 64 << 10 } else { 4 << 10 };

pub(crate) struct LocalTransport {
    store: Store,
    launcher: Launcher,
    idle_connections: Mutex<Vec<Connection>>,
}

#[async_trait]
impl Transport for LocalTransport {
    async fn exchange(&self, mut request: Request<Bytes>) -> Result<Response<Bytes>> {
        request.headers_mut().insert(HOST, HeaderValue::from_static("localhost"));
        // An outdated node closes the connection without reading the body, which would hide its
        // response. A probe has no body, so it replaces that node first.
        if request.body().len() > MAX_UNPROBED_BYTES {
            let mut probe = Request::new(Bytes::new());
            *probe.uri_mut() = Uri::from_static("/healthz");
            *probe.headers_mut() = request.headers().clone();
            self.exchange(probe).await?;
        }
        let build = self.launcher.build.as_ref().and_then(|build| build.to_string().parse().ok());
        request.headers_mut().extend(build.map(|build: HeaderValue| (Build::HEADER, build)));
        loop {
            let mut connection = self.acquire_connection().await?;
            let response = connection.send_request(request.clone()).await?;
            match check_response(&response) {
                Err(NodeError::Rejected(error)) if error.code() == ErrorCode::NodeOutdated => {
                    self.replace_node(connection).await?;
                }
                _ => {
                    self.release_connection(connection);
                    return Ok(response);
                }
            }
        }
    }
}

impl LocalTransport {
    pub fn new(store: Store, launcher: Launcher) -> Self {
        Self { store, launcher, idle_connections: Mutex::default() }
    }

    async fn acquire_connection(&self) -> Result<Connection> {
        let pop_idle = || self.idle_connections.lock().pop();
        if let Some(connection) = std::iter::from_fn(pop_idle).find(Connection::is_open) {
            return Ok(connection);
        }
        let timer = HandoverTimer::start(&self.store);
        loop {
            let is_sandboxed = match Connection::connect(&self.store).await? {
                ConnectOutcome::Connected(connection) => return Ok(connection),
                ConnectOutcome::NoNode { is_sandboxed } => is_sandboxed,
            };
            let store_lock = self.store.try_lock_start()?.map(|guard| guard.try_lock_store());
            match store_lock.transpose()?.flatten() {
                Some(store_lock) => {
                    timer.stopwatch.measure(self.launch_node(store_lock, is_sandboxed)).await?;
                    timer.check_timeout()?;
                }
                None => timer.wait_for_next_poll().await?,
            }
        }
    }

    fn release_connection(&self, connection: Connection) {
        let mut idle_connections = self.idle_connections.lock();
        if idle_connections.len() < MAX_IDLE_CONNECTIONS {
            idle_connections.push(connection);
        }
    }

    /// Replaces the outdated node behind `connection`, unless another process is already doing so.
    async fn replace_node(&self, mut connection: Connection) -> Result<()> {
        let timer = HandoverTimer::start(&self.store);
        let Some(start_lock) = self.store.try_lock_start()? else {
            return Ok(timer.wait_for_next_poll().await?);
        };
        request_stop(&mut connection).await?;
        let store_lock = timer.wait_for_lock(|| start_lock.try_lock_store()).await?;
        let outcome = Connection::connect(&self.store).await?;
        let is_sandboxed = matches!(outcome, ConnectOutcome::NoNode { is_sandboxed: true });
        self.launch_node(store_lock, is_sandboxed).await
    }

    async fn launch_node(&self, store_lock: StoreLock, is_sandboxed: bool) -> Result<()> {
        let launcher = self.launcher.clone();
        let task =
            tokio::task::spawn_blocking(move || launcher.launch_node(store_lock, is_sandboxed));
        Ok(task.await.map_err(ClientError::no_response)??)
    }
}
