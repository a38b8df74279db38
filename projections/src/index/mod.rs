//! The index: an ordered key-value store that all of a node's workspaces share. Only this module
//! uses sled.
//!
//! Invariant: a lookup returns the correct result or an error, and never a false "not found", which
//! would allow a duplicate message. So any error or panic *invalidates* the whole database. Every
//! projection that uses it then fails, and is rebuilt from the journal into a new one. The
//! exception is descriptor exhaustion, after which the same files are reopened.
//!
//! When the disk is nearly full nothing is written, and projections keep their rows in memory.

mod batch;
mod checksums;
mod database;
mod exhaustion;
mod handles;
#[cfg(test)]
mod tests;
mod writer;

use std::fs::{self, DirBuilder};
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bridge_journal::Backoff;
use parking_lot::Mutex;

pub use self::batch::Batch;
pub use self::database::Index;
pub use self::writer::Writer;
use crate::Result;

/// The delay before the next attempt to create a database, after one has failed.
const CREATE_RETRY_DELAY: Duration = Duration::from_secs(5);
/// The delay before the next attempt to open a database, after `EMFILE` or `ENFILE`.
const EXHAUSTION_RETRY_DELAY: Duration = Duration::from_millis(250);
/// Each invalidation costs a replay and leaks the database's memory, so repeated rebuilds are
/// delayed.
const REBUILD_BACKOFF: Backoff =
    Backoff { initial_delay: CREATE_RETRY_DELAY, max_delay: Duration::from_mins(20) };
/// The free disk space that is reserved for the journal.
const MIN_FREE_BYTES: u64 = 64 << 20;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the index is invalid, and will be rebuilt from the journal: {0}")]
pub struct IndexError(String);

impl IndexError {
    pub(crate) fn new(cause: impl ToString) -> Self {
        Self(cause.to_string())
    }

    fn is_descriptor_exhaustion(&self) -> bool {
        exhaustion::is_descriptor_exhaustion(&self.0)
    }
}

/// Returns true once the index's path may hold another process's files, which must not be changed.
type Fence = Arc<dyn Fn() -> bool + Send + Sync>;

/// A database, and the thread that writes it.
#[derive(Clone)]
pub(crate) struct OpenIndex {
    pub index: Index,
    pub writer: Writer,
}

/// Provides the current database, and replaces it after it is invalidated.
#[derive(Clone)]
pub struct IndexStore(Arc<Mutex<StoreState>>);

#[derive(Default)]
struct StoreState {
    /// Each database has its own subdirectory, so an abandoned one cannot modify its replacement.
    root: Option<PathBuf>,
    open_index: Option<OpenIndex>,
    retry_at: Option<Instant>,
    invalidation_count: u32,
    /// Whether an abandoned database in this process holds the locks of the files in `root`.
    has_stale_locks: bool,
    /// The descriptor exhaustion that made the last attempt to open the database fail.
    open_error: Option<IndexError>,
    fence: Option<Fence>,
}

impl IndexStore {
    /// Stores the index in `root`, which is created on first use. Its parent must exist.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self(Arc::new(Mutex::new(StoreState { root: Some(root.into()), ..StoreState::default() })))
    }

    /// Once `is_fenced` returns true, no database is opened, flushed or deleted.
    #[must_use]
    pub fn with_fence(self, is_fenced: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        self.0.lock().fence = Some(Arc::new(is_fenced));
        self
    }

    /// Has no database, so projections keep all their rows in memory.
    pub fn in_memory() -> Self {
        Self(Arc::default())
    }

    /// Returns the database, if one exists and can be opened.
    pub(crate) fn open_existing(&self) -> Option<OpenIndex> {
        self.0.lock().get_or_open(false)
    }

    /// Returns the database, creating it if none exists and the disk has enough free space.
    pub(crate) fn open_or_create(&self) -> Option<OpenIndex> {
        self.0.lock().get_or_open(true)
    }

    /// Fails with the cause if the last attempt to open the database had no free descriptors. A
    /// missing checkpoint then does not mean that the workspace has to be replayed.
    pub fn check_available(&self) -> std::result::Result<(), String> {
        self.0.lock().open_error.as_ref().map_or(Ok(()), |error| {
            Err(format!("the index cannot be opened: {}; raise `ulimit -n`", error.0))
        })
    }

    /// Blocks until the writes submitted so far can be read.
    pub(crate) fn wait_for_writes(&self) {
        let writer = self.0.lock().open_index.as_ref().map(|open| open.writer.clone());
        writer.inspect(Writer::wait_for_writes);
    }

    /// The path at which a rebuild publishes the index that will replace the one in `root`.
    pub fn rebuilt_index_path(root: &Path) -> PathBuf {
        root.with_extension("rebuilt")
    }

    /// Closes the database if a rebuilt index exists, and returns whether one does. Blocks.
    pub fn close_if_rebuilt(&self) -> bool {
        let mut state = self.0.lock();
        let has_rebuilt_index =
            state.root.as_ref().is_some_and(|root| Self::rebuilt_index_path(root).exists());
        if let Some(OpenIndex { writer, .. }) = state.open_index.take_if(|_| has_rebuilt_index) {
            writer.shut_down();
        }
        has_rebuilt_index
    }

    /// Completes the queued writes and closes the database. Blocks.
    pub fn close(&self) {
        let mut state = self.0.lock();
        state.root = None;
        if let Some(OpenIndex { writer, .. }) = state.open_index.take() {
            writer.shut_down();
        }
    }
}

impl StoreState {
    fn get_or_open(&mut self, may_create: bool) -> Option<OpenIndex> {
        let root = self.root.clone()?;
        if let Some(error) =
            self.open_index.as_ref().and_then(|open| open.index.check_valid().err())
        {
            self.open_index = None;
            self.has_stale_locks = error.is_descriptor_exhaustion();
            if !self.has_stale_locks {
                self.retry_at = (self.invalidation_count > 0)
                    .then(|| Instant::now() + REBUILD_BACKOFF.delay_after(self.invalidation_count));
                self.invalidation_count += 1;
            }
        }
        if self.open_index.is_none()
            && self.retry_at.is_none_or(|retry_at| retry_at <= Instant::now())
        {
            if self.fence.as_ref().is_some_and(|is_fenced| is_fenced()) {
                return None;
            }
            let mut index = match open_or_delete(&root, self.has_stale_locks) {
                Ok(index) => index,
                Err(error) => {
                    self.open_error = Some(error);
                    self.retry_at = Some(Instant::now() + EXHAUSTION_RETRY_DELAY);
                    return None;
                }
            };
            self.has_stale_locks = false;
            self.open_error = None;
            if index.is_none() && may_create {
                index = create_database(&root)
                    .inspect_err(|error| tracing::warn!(%error, "cannot create the index"))
                    .ok();
                self.retry_at = index.is_none().then(|| Instant::now() + CREATE_RETRY_DELAY);
            }
            if let Some((index, fence)) = index.as_ref().zip(self.fence.clone()) {
                index.set_fence(fence);
            }
            self.open_index = index.and_then(|index| {
                Some(OpenIndex { writer: Writer::start(index.clone()).ok()?, index })
            });
        }
        self.open_index.clone()
    }
}

/// Opens the database in `root`, or deletes it if it is corrupt. Fails only on descriptor
/// exhaustion.
fn open_or_delete(root: &Path, has_stale_locks: bool) -> Result<Option<Index>> {
    match open_database(root, has_stale_locks) {
        Err(error) if !error.is_descriptor_exhaustion() => {
            tracing::warn!(%error);
            let _ = fs::remove_dir_all(root);
            Ok(None)
        }
        result => result,
    }
}

fn open_database(root: &Path, has_stale_locks: bool) -> Result<Option<Index>> {
    let rebuilt_path = IndexStore::rebuilt_index_path(root);
    if rebuilt_path.exists() {
        if root.exists() {
            fs::remove_dir_all(root).map_err(IndexError::new)?;
        }
        fs::rename(rebuilt_path, root).map_err(IndexError::new)?;
    }
    let first_entry = match fs::read_dir(root) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        entries => entries.map_err(IndexError::new)?.next(),
    };
    let Some(entry) = first_entry else { return Ok(None) };
    let mut directory = entry.map_err(IndexError::new)?.path();
    if has_stale_locks {
        directory = exhaustion::release_locks(&directory).map_err(IndexError::new)?;
    }
    Index::open(&directory).map(Some)
}

fn create_database(root: &Path) -> Result<Index> {
    let _ = fs::remove_dir_all(root);
    // Not recursive, so that a deleted store directory is never recreated.
    DirBuilder::new().mode(0o700).create(root).map_err(IndexError::new)?;
    if !has_free_space(root) {
        return Err(IndexError::new(format!("the disk has less than {MIN_FREE_BYTES} bytes free")));
    }
    Index::create(&root.join(rand::random::<u32>().to_string()))
}

/// Returns true if the free space is unknown. A write to a full disk then reports the error.
fn has_free_space(directory: &Path) -> bool {
    let disk = rustix::fs::statvfs(directory).ok().filter(|disk| disk.f_blocks > 0);
    disk.is_none_or(|disk| disk.f_bavail.saturating_mul(disk.f_frsize) >= MIN_FREE_BYTES)
}
