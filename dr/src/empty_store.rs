//! A store that exists and has no events, as the target of a restore. A gateway that starts after
//! its disk was lost creates one.
//!
//! Invariant: a restore never replaces an event. The store is checked while this process holds its
//! lock, so nothing can append between the check and the rename of the journal.

use std::fs;
use std::io::{self, ErrorKind};

use bridge_journal::{Head, History, JournalError, ReadOnlySegmentSource};
use bridge_store::connection::NodeError;
use bridge_store::handover::acquire_store_lock;
use bridge_store::{Store, StoreLock, files};

use crate::{RecoveryError, Result};

pub(crate) struct EmptyStore(StoreLock);

impl EmptyStore {
    /// Locks `target`, which stops its background node. Fails if a gateway holds the lock.
    pub async fn acquire(target: &Store) -> Result<Self> {
        // Also checked before locking, so that a mistyped target does not stop a node that is in
        // use.
        check_no_events(target).await?;
        let lock = acquire_store_lock(target).await.map_err(|error| match error {
            NodeError::Store(error) => error.into(),
            error => RecoveryError::TargetInUse { path: target.path().into(), cause: error },
        })?;
        check_no_events(target).await?;
        Ok(Self(lock))
    }

    /// Moves the journal and the index of `restored` into this store. Renaming the journal is the
    /// commit point: a crash before it leaves no events, and one after it costs only a replay.
    pub fn publish(self, restored: &Store) -> Result<()> {
        let target = self.0.store();
        ignore_not_found(fs::remove_dir_all(target.index_path()))?;
        ignore_not_found(fs::remove_dir_all(target.journal_path()))?;
        for (source, destination) in [
            (restored.journal_path(), target.journal_path()),
            (restored.index_path(), target.index_path()),
        ] {
            // A bundle without workspaces produces neither directory.
            if source.try_exists()? {
                fs::rename(source, destination)?;
            }
        }
        Ok(files::sync_directory(target.path())?)
    }
}

async fn check_no_events(target: &Store) -> Result<()> {
    match has_events(target).await {
        Ok(false) => Ok(()),
        // Events that cannot be decoded must be kept too.
        Ok(true) | Err(JournalError::Corrupted(_) | JournalError::Unsupported(_)) => {
            Err(RecoveryError::TargetNotEmpty(target.path().display().to_string()))
        }
        Err(error) => Err(error.into()),
    }
}

async fn has_events(store: &Store) -> bridge_journal::Result<bool> {
    let history = History::new(ReadOnlySegmentSource::new(store.journal_path()));
    for workspace in history.list_workspaces().await? {
        if history.read_head(&workspace).await? != Head::default() {
            return Ok(true);
        }
    }
    Ok(false)
}

fn ignore_not_found(result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        result => result,
    }
}
