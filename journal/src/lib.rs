//! The append-only journal: one hash chain of events, called a log, for each workspace.
//!
//! Invariant: once [`LogStorage::append`] returns `Ok`, its records survive any crash, and every
//! later read returns them unchanged or reports corruption. The only modification is the erasure
//! of a record's private part.
//!
//! A *head* identifies the last event of a log, and a *commit* is the records of one append. An
//! *epoch* starts after events may have been lost, and skips the sequences that they may have used.
//!
//! This crate does not interpret events. It has two back ends: [`SegmentJournal`] stores them in
//! files, and `PostgresJournal`, which needs the feature `postgres`, in a database.

pub mod disk;

mod backoff;
mod cluster;
mod ephemeral;
mod error;
mod history;
mod log;
#[cfg(feature = "postgres")]
mod postgres;
mod record;
mod segments;

use std::sync::Arc;

use async_trait::async_trait;
use bridge_model::Name;
use tokio::sync::mpsc;

pub use backoff::Backoff;
pub use bridge_model::Aggregate;
pub use cluster::{ChangeNotification, LogCoordination, MAX_TAIL_RECORDS, Tail, WriteLock};
pub use ephemeral::{EphemeralEntry, EphemeralNamespace, EphemeralStore, Quota};
pub use error::{Corruption, JournalError};
pub use history::{History, Reader, Scan, Source};
pub use log::{Log, LogEnd, LogStorage, PayloadFilter};
#[cfg(feature = "postgres")]
pub use postgres::{
    DatabaseRole, DatabaseSetupError, MIGRATIONS, Migration, MigrationReport, PostgresDestination,
    PostgresJournal, connect_external, migrate,
};
pub use record::{
    Alias, Chain, Envelope, Hash, Head, Principal, PrivatePart, Record, RedactionClass, Role, Salt,
};
pub use segments::{ReadOnlySegmentSource, SegmentDestination, SegmentJournal};

pub type Result<T, E = JournalError> = std::result::Result<T, E>;

/// The logs of all workspaces.
#[async_trait]
pub trait Journal: Send + Sync {
    /// Opens a workspace's log, and runs crash recovery on it. An unknown workspace's log is empty.
    async fn open(&self, workspace: &Name) -> Result<Arc<dyn Log>>;

    /// Returns every workspace that has a log.
    async fn list_workspaces(&self) -> Result<Vec<Name>>;

    /// Returns the workspace in which a record declared `alias`. The result is only a hint, so the
    /// caller must verify it against that workspace's events.
    async fn resolve_alias(&self, alias: &Alias) -> Result<Option<Name>>;

    /// Returns one part of the workspace's snapshot. The caller must verify its contents.
    async fn read_snapshot_part(&self, workspace: &Name, number: u32) -> Result<Option<Vec<u8>>>;

    /// Replaces one part of the snapshot. A process that does not own the journal may call this.
    async fn save_snapshot_part(&self, workspace: &Name, number: u32, part: Vec<u8>) -> Result<()>;

    /// Whether other processes also append, in which case a cached head may be stale.
    fn is_shared(&self) -> bool;

    /// Reports other nodes' changes until the receiver is dropped. Returns `None` unless this is a
    /// gateway's connection to a shared journal.
    fn subscribe(&self) -> Option<mpsc::Receiver<ChangeNotification>> {
        None
    }

    /// Whether ordinary commits fail for lack of space. Only a store's journal detects this.
    async fn is_disk_full(&self) -> bool {
        false
    }

    /// Checks whether the journal can serve requests. The default method tries one read.
    async fn check_health(&self) -> Health {
        let error = self.resolve_alias(&Alias([0; 32])).await.err().map(|error| error.to_string());
        Health { error, has_row_isolation: false }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Health {
    /// Why the journal cannot serve requests, with the remedy.
    pub error: Option<String>,
    /// Whether a check has confirmed that the database isolates each workspace's rows.
    pub has_row_isolation: bool,
}

/// The journal that a restore writes. It cannot be read until it is published.
#[async_trait]
pub trait Destination: Send {
    /// Appends records that continue the workspace's chain. The events that they erase must have
    /// been appended without their private parts.
    async fn append(&mut self, workspace: &Name, records: Arc<[Record]>) -> Result<()>;

    /// Makes the appended records durable. Call it after each workspace's last append.
    async fn finish_workspace(&mut self) -> Result<()> {
        Ok(())
    }
}
