//! The lifecycle of a node, from acquiring the store lock to releasing it.

use std::fs;
use std::future::ready;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use bridge_actors::{Engine, EngineConfig, SystemClock};
use bridge_api::{Service, ServiceOptions};
use bridge_store::StoreLock;
use bridge_store::fifo::FifoListener;
use bridge_store::launch::Build;
use parking_lot::Mutex;
use tokio::net::UnixListener;
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;

use crate::connections::{ConnectionLimits, Connections};
use crate::descriptors::DescriptorBudget;
use crate::local_routes;
use crate::locked_store::LockedStore;

const MONITOR_INTERVAL: Duration = Duration::from_secs(1);

/// Determines when a node stops. In every mode it also stops if its store is displaced.
pub enum NodeMode {
    /// Stops when idle, on request, or when a client has a newer build.
    Background { idle_timeout: Duration, build: Build },
    /// Stops on request, or when the command that contains it ends.
    InProcess,
    /// Stops only on a signal.
    Gateway,
}

pub struct LocalNode {
    pub service: Service,
    pub mode: NodeMode,
    pub shutdown: CancellationToken,
    pub locked_store: Arc<LockedStore>,
    activity: Mutex<Activity>,
}

struct Activity {
    active_request_count: usize,
    last_request_ended_at: Instant,
}

/// Counts one request as active until it is dropped.
pub struct RequestGuard<'a>(&'a Mutex<Activity>);

/// A node whose listeners are open, but which does not accept connections yet.
pub struct ListeningNode {
    pub node: Arc<LocalNode>,
    fifo_listener: FifoListener,
    /// `None` if sockets are denied, or if the path is too long for a socket address.
    socket_listener: Option<UnixListener>,
}

impl LocalNode {
    pub async fn open(
        store_lock: StoreLock,
        mode: NodeMode,
        options: ServiceOptions,
        shutdown: CancellationToken,
    ) -> Result<ListeningNode> {
        let locked_store = LockedStore::open(store_lock, shutdown.clone())?;
        let fifo_listener = locked_store.open_fifo_listener()?;
        let socket_path = locked_store.store().socket_path();
        let _ = fs::remove_file(&socket_path);
        let socket_listener = UnixListener::bind(socket_path).ok();
        let journal = Arc::new(locked_store.open_journal());
        let config = EngineConfig::new(journal, locked_store.open_index(), Arc::new(SystemClock));
        let max_open_workspaces = DescriptorBudget::read().max_open_workspaces;
        let config = EngineConfig { max_open_workspaces, ..config };
        let service = Service::new(Engine::start(config).await?, options);
        let activity = Activity { active_request_count: 0, last_request_ended_at: Instant::now() };
        let node = Self { service, mode, shutdown, locked_store, activity: activity.into() };
        Ok(ListeningNode { node: Arc::new(node), fifo_listener, socket_listener })
    }

    pub fn begin_request(&self) -> RequestGuard<'_> {
        self.activity.lock().active_request_count += 1;
        RequestGuard(&self.activity)
    }

    fn is_idle_for(&self, duration: Duration) -> bool {
        let activity = self.activity.lock();
        activity.active_request_count == 0 && activity.last_request_ended_at.elapsed() >= duration
    }

    /// Starts the shutdown on displacement or idleness. Ends the long polls on any shutdown.
    async fn monitor_until_shutdown(&self) {
        let wait_for_tick = || tokio::time::sleep(MONITOR_INTERVAL);
        while self.shutdown.run_until_cancelled(wait_for_tick()).await.is_some() {
            self.locked_store.detect_displacement();
            if let NodeMode::Background { idle_timeout, .. } = self.mode
                && self.is_idle_for(idle_timeout)
            {
                self.shutdown.cancel();
            }
        }
        self.service.engine().release_waiters();
    }
}

impl ListeningNode {
    /// Serves until the node has shut down and `other_listeners` has completed. Fails if the store
    /// was displaced meanwhile.
    pub fn run(self, runtime: Runtime, other_listeners: impl Future<Output = ()>) -> Result<()> {
        // Holds the store lock until the runtime's drop has waited for any write in progress.
        let node = self.node.clone();
        runtime.block_on(self.serve_listeners(other_listeners));
        drop(runtime);
        let result = node.locked_store.check_displacement();
        result.inspect_err(|error| tracing::error!(%error, "stopped serving the store"))
    }

    async fn serve_listeners(self, other_listeners: impl Future<Output = ()>) {
        let Self { node, mut fifo_listener, socket_listener } = self;
        let router = local_routes::build_router(&node);
        let sockets = Connections::new(router, ConnectionLimits::default(), node.shutdown.clone());
        let fifos = sockets.clone_for_fifos();
        let serve_fifos = fifos.serve(async move || Ok(ready(Ok(fifo_listener.accept().await?))));
        let serve_sockets = async {
            if let Some(listener) = socket_listener {
                sockets.serve(async move || Ok(ready(Ok(listener.accept().await?.0)))).await;
            }
        };
        tokio::join!(serve_fifos, serve_sockets, other_listeners, node.monitor_until_shutdown());
        // Flushing a displaced store's index could write into the store that replaced it.
        if !node.locked_store.is_displaced() {
            node.service.engine().stop().await;
        }
    }
}

impl Drop for RequestGuard<'_> {
    fn drop(&mut self) {
        let mut activity = self.0.lock();
        activity.active_request_count -= 1;
        activity.last_request_ended_at = Instant::now();
    }
}
