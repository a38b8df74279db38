//! Divides the process's file descriptor limit between connections and storage.
//!
//! Invariant: connections never hold the descriptors that the journal and the index need. Without
//! this, idle connections that present no token could make every `open` fail with `EMFILE`.

use std::sync::{Arc, LazyLock};

use rustix::process::{Resource, getrlimit};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Covers the index (about 85 files), the PostgreSQL pool, locks, listeners and the runtime.
const FIXED_DESCRIPTORS: usize = 128;
/// Lets a process whose limit is below `FIXED_DESCRIPTORS` still serve a few clients.
const MIN_CONNECTION_DESCRIPTORS: usize = 16;
/// The limit that is assumed if `RLIMIT_NOFILE` is higher or unlimited.
const MAX_DESCRIPTOR_LIMIT: u64 = 1 << 24;

/// Shared by all listeners. First used after `prepare_to_serve` has raised the soft limit.
static CONNECTION_PERMITS: LazyLock<Arc<Semaphore>> =
    LazyLock::new(|| Arc::new(Semaphore::new(DescriptorBudget::read().connection_descriptors)));

#[derive(Clone, Copy, Debug)]
pub struct DescriptorBudget {
    /// The soft `RLIMIT_NOFILE`.
    pub limit: usize,
    /// For the connections of all listeners together.
    connection_descriptors: usize,
    /// The TCP port's connection limit: seven eighths of `connection_descriptors`. The rest is
    /// reserved for local commands, which use the store's socket and FIFOs.
    pub max_port_connections: usize,
    /// Allows two segment descriptors per open workspace: one for its last segment, and on average
    /// one for a recently read older segment.
    pub max_open_workspaces: usize,
}

impl DescriptorBudget {
    /// Computes the budget from the current soft limit, a quarter of which is for segment files.
    pub fn read() -> Self {
        let soft_limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let limit = soft_limit.min(MAX_DESCRIPTOR_LIMIT) as usize;
        let segment_descriptors = limit / 4;
        let connection_descriptors = limit
            .saturating_sub(FIXED_DESCRIPTORS + segment_descriptors)
            .max(MIN_CONNECTION_DESCRIPTORS);
        Self {
            limit,
            connection_descriptors,
            max_port_connections: connection_descriptors - connection_descriptors / 8,
            max_open_workspaces: segment_descriptors / 2,
        }
    }
}

/// Reserves `descriptor_count` descriptors for one connection. None if the budget is exhausted.
pub fn reserve_descriptors(descriptor_count: u32) -> Option<OwnedSemaphorePermit> {
    CONNECTION_PERMITS.clone().try_acquire_many_owned(descriptor_count).ok()
}
