//! Transfers the store lock from a running node to this process.
//!
//! Invariant: the store lock is acquired only under the start lock. A process that holds the start
//! lock while the node exits is therefore certain to acquire the store lock next.

use std::time::Duration;

use bytes::Bytes;
use http::Request;

use crate::connection::{ConnectOutcome, Connection, NodeError, check_response};
use crate::stopwatch::{Stopwatch, run_with_timeout};
use crate::{Store, StoreError, StoreLock};

/// Asks a node to finish its requests and release the store lock. A gateway rejects the request.
pub const STOP_ROUTE: &str = "/local/stop";

const HANDOVER_TIMEOUT: Duration = Duration::from_secs(20);
const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// Acquires the store lock, after asking any running node to stop. That node's clients wait, and
/// then reconnect to the next node.
pub async fn acquire_store_lock(store: &Store) -> Result<StoreLock, NodeError> {
    store.create_if_missing()?;
    let timer = HandoverTimer::start(store);
    let start_lock = timer.wait_for_lock(|| store.try_lock_start()).await?;
    loop {
        if let Some(store_lock) = start_lock.try_lock_store()? {
            return Ok(store_lock);
        }
        // A node that does not respond is still starting, or already stopping.
        if let ConnectOutcome::Connected(mut connection) = Connection::connect(store).await?
            && let Err(error @ NodeError::Rejected(_)) =
                timer.stopwatch.measure(request_stop(&mut connection)).await
        {
            return Err(error);
        }
        timer.wait_for_next_poll().await?;
    }
}

/// Asks the node at the other end of `connection` to stop.
pub async fn request_stop(connection: &mut Connection) -> Result<(), NodeError> {
    let request = Request::post(STOP_ROUTE).body(Bytes::new()).map_err(NodeError::no_response)?;
    let result = run_with_timeout(HANDOVER_TIMEOUT, connection.send_request(request)).await;
    check_response(&result.map_err(NodeError::no_response)??)
}

/// Limits a wait for another process to start or stop.
///
/// The wait polls. A blocking `flock` cannot be cancelled, so after a timeout it could acquire the
/// store lock without the start lock, and it would not notice that a node has started to listen.
pub struct HandoverTimer<'a> {
    store: &'a Store,
    pub stopwatch: Stopwatch,
}

impl<'a> HandoverTimer<'a> {
    pub fn start(store: &'a Store) -> Self {
        Self { store, stopwatch: Stopwatch::start() }
    }

    pub fn check_timeout(&self) -> Result<(), StoreError> {
        if self.stopwatch.get_running_time() < HANDOVER_TIMEOUT {
            return Ok(());
        }
        Err(self.store.to_unusable_error(format!(
            "the process that holds its lock has not responded for {HANDOVER_TIMEOUT:?}; see {}",
            self.store.log_path().display()
        )))
    }

    pub async fn wait_for_next_poll(&self) -> Result<(), StoreError> {
        tokio::time::sleep(POLL_INTERVAL).await;
        self.check_timeout()
    }

    pub async fn wait_for_lock<T>(
        &self,
        try_lock: impl Fn() -> Result<Option<T>, StoreError>,
    ) -> Result<T, StoreError> {
        loop {
            if let Some(lock) = try_lock()? {
                return Ok(lock);
            }
            self.wait_for_next_poll().await?;
        }
    }
}
