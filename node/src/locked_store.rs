//! A store's lock and directory handle, and the journal and index that are opened through them.
//!
//! Invariant: once the store is displaced (deleted, moved or overwritten by another process),
//! neither the journal nor the index writes again, and the node shuts down.

use std::io;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use bridge_journal::SegmentJournal;
use bridge_journal::disk::{StoreDisk, StorePaths};
use bridge_projections::IndexStore;
use bridge_store::fifo::FifoListener;
use bridge_store::{Store, StoreLock};
use tokio_util::sync::CancellationToken;

pub struct LockedStore {
    store_lock: StoreLock,
    disk: Arc<StoreDisk>,
}

impl LockedStore {
    /// `shutdown` is cancelled when a displacement is detected.
    pub fn open(store_lock: StoreLock, shutdown: CancellationToken) -> Result<Arc<Self>> {
        let store = store_lock.store();
        let paths = StorePaths {
            root: store.path().into(),
            journal: store.journal_path(),
            reserve: store.reserve_path(),
        };
        let disk = StoreDisk::new(paths, move || shutdown.cancel());
        let disk = Arc::new(disk.map_err(|cause| store.to_io_error(cause))?);
        let locked_store = Self { store_lock, disk };
        // The handle was opened by path, so check that it refers to the locked directory.
        locked_store.verify_lock()?;
        Ok(Arc::new(locked_store))
    }

    pub fn store(&self) -> &Store {
        self.store_lock.store()
    }

    /// On a full disk, frees the store's reserved space to create the FIFO directory. Otherwise the
    /// node could not start, and `erase` could not run.
    pub fn open_fifo_listener(&self) -> Result<FifoListener> {
        let store = self.store();
        let result = self.disk.get_reserve().run_with_reserve(|_| Ok(FifoListener::open(store)))?;
        Ok(result.map_err(|cause| store.to_io_error(cause))?)
    }

    pub fn open_journal(&self) -> SegmentJournal {
        SegmentJournal::from_store(self.disk.clone())
    }

    pub fn open_index(self: &Arc<Self>) -> IndexStore {
        // The index may outlive the store lock, so it has a weak reference to that. It owns a clone
        // of `disk`, because its path resolves through that directory handle.
        let locked_store = Arc::downgrade(self);
        let disk = self.disk.clone();
        let is_fenced = move || {
            disk.get_displacement().is_some()
                || locked_store.upgrade().is_none_or(|store| store.is_displaced())
        };
        IndexStore::new(self.disk.pin_path(&self.store().index_path())).with_fence(is_fenced)
    }

    /// Checks the lock file and the journal directory, with one `stat` each.
    pub fn is_displaced(&self) -> bool {
        let _ = self.verify_lock().and_then(|()| self.disk.verify_journal());
        self.disk.get_displacement().is_some()
    }

    /// Also checks each workspace's directory, so that an idle node detects its removal.
    pub fn detect_displacement(&self) {
        let _ = self.verify_lock().and_then(|()| self.disk.verify_directories());
    }

    /// Fails with the cause if a displacement has been detected.
    pub fn check_displacement(&self) -> Result<()> {
        let Some(cause) = self.disk.get_displacement() else { return Ok(()) };
        Err(anyhow!("{cause}; no later commit was acknowledged"))
    }

    fn verify_lock(&self) -> io::Result<()> {
        if self.store_lock.is_store_replaced() {
            return Err(self.disk.report_displacement(self.store().path()));
        }
        Ok(())
    }
}
