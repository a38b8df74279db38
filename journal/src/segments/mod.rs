//! The embedded journal: a directory of segment files for each workspace.
//!
//! ```text
//! journal/
//!   aliases/<alias>                    the name of a workspace
//!   <workspace>-<hash>/
//!     <first sequence>.segment         events; see `format`
//!     <first sequence>.offsets         the record offsets of a closed segment; disposable
//!     <sequence>-<hash>.torn           a corrupt tail that recovery quarantined
//!     snapshot-<number>                part of a snapshot; disposable
//!     copy-marker                      empty; see `copy_detection`
//!     notices                          ephemeral entries; disposable
//! ```
//!
//! A segment is identified by its first sequence. The last segment is *active* and receives
//! appends; the others are *closed*. Only one process may open a journal for writing, and only one
//! `Log` for each workspace may append.

mod catalog;
mod closed_segment;
mod compaction;
mod copy_detection;
mod destination;
mod directory;
mod ephemeral;
mod format;
mod log;
mod read_only;
mod recovery;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use bridge_model::{Name, Sequence};

pub use self::destination::SegmentDestination;
use self::directory::{WorkspaceDirectory, list_segments, segment_path};
use self::format::SegmentHeader;
use self::log::SegmentLog;
pub use self::read_only::ReadOnlySegmentSource;
use crate::disk::{Disk, SpaceReserve, StoreDisk};
use crate::{Alias, Journal, JournalError, Log, Result};

/// Opening a log verifies its whole active segment, so this bounds the start-up time.
const DEFAULT_SEGMENT_BYTES: u64 = 4 << 20;
const ALIAS_DIRECTORY: &str = "aliases";

#[derive(Clone)]
pub struct SegmentJournal {
    disk: Arc<dyn Disk>,
    /// The same disk as `disk`, if this is the journal of a store that a node is serving.
    store: Option<Arc<StoreDisk>>,
    root: PathBuf,
    segment_bytes: u64,
    mode: OpenMode,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum OpenMode {
    ReadWrite,
    /// Ignores `.offsets` files, because the writing process may replace a segment at any time.
    ReadOnly,
    /// Does not preallocate, and leaves each commit's sync to the [`SegmentDestination`].
    Restore,
}

impl SegmentJournal {
    /// A journal in the directory `root`, which the first append creates. Its parent must exist.
    pub fn new(disk: Arc<dyn Disk>, root: impl Into<PathBuf>) -> Self {
        let mode = OpenMode::ReadWrite;
        Self { disk, store: None, root: root.into(), segment_bytes: DEFAULT_SEGMENT_BYTES, mode }
    }

    /// The journal of a served store. It acknowledges no commit once the store is displaced,
    /// requires a new epoch if its files are a copy, and can erase on a full disk.
    pub fn from_store(store: Arc<StoreDisk>) -> Self {
        let journal = Self::new(store.clone(), store.get_journal_path());
        Self { store: Some(store), ..journal }
    }

    /// Starts a new segment once the active one has reached `segment_bytes`.
    #[must_use]
    pub fn with_segment_bytes(self, segment_bytes: u64) -> Self {
        Self { segment_bytes, ..self }
    }

    fn get_reserve(&self) -> Option<&SpaceReserve> {
        self.store.as_deref().map(StoreDisk::get_reserve)
    }

    fn alias_path(&self, alias: &Alias) -> PathBuf {
        self.root.join(ALIAS_DIRECTORY).join(hex::encode(alias.0))
    }

    /// Returns each directory that has segments, with its workspace, ordered by workspace.
    fn list_directories(&self) -> Result<Vec<(PathBuf, Option<Name>)>> {
        let mut directories = Vec::new();
        for name in self.disk.list(&self.root)?.iter().filter(|name| name.contains('-')) {
            let path = self.root.join(name);
            let segments = list_segments(&*self.disk, &path)?;
            if !segments.is_empty() {
                let workspace = self.read_workspace_name(&path, &segments)?;
                directories.push((path, workspace));
            }
        }
        directories.sort_by(|left, right| left.1.cmp(&right.1));
        Ok(directories)
    }

    /// Returns the workspace in the first valid header of `segments`.
    fn read_workspace_name(&self, directory: &Path, segments: &[Sequence]) -> Result<Option<Name>> {
        for &first in segments {
            let file = self.disk.open(&segment_path(directory, first))?;
            let prefix = file.read_at(0, file.length()?.min(SegmentHeader::MAX_BYTES) as usize)?;
            if let Ok((header, _)) = SegmentHeader::parse(&prefix) {
                return Ok(Some(header.workspace));
            }
        }
        Ok(None)
    }
}

#[async_trait]
impl Journal for SegmentJournal {
    async fn open(&self, workspace: &Name) -> Result<Arc<dyn Log>> {
        let directory = WorkspaceDirectory::new(self, workspace);
        Ok(Arc::new(run_blocking(|| SegmentLog::open(directory)).await?))
    }

    async fn list_workspaces(&self) -> Result<Vec<Name>> {
        let journal = self.clone();
        let directories = run_blocking(move || journal.list_directories()).await?;
        Ok(directories.into_iter().filter_map(|(_, workspace)| workspace).collect())
    }

    async fn resolve_alias(&self, alias: &Alias) -> Result<Option<Name>> {
        let disk = self.disk.clone();
        let path = self.alias_path(alias);
        let name = run_blocking(move || Ok(disk.read_file(&path)?)).await?;
        Ok(name.and_then(|name| String::from_utf8(name).ok()?.parse().ok()))
    }

    async fn read_snapshot_part(&self, workspace: &Name, number: u32) -> Result<Option<Vec<u8>>> {
        let disk = self.disk.clone();
        let path = WorkspaceDirectory::new(self, workspace).snapshot_part_path(number);
        run_blocking(move || Ok(disk.read_file(&path)?)).await
    }

    async fn save_snapshot_part(&self, workspace: &Name, number: u32, part: Vec<u8>) -> Result<()> {
        let disk = self.disk.clone();
        let path = WorkspaceDirectory::new(self, workspace).snapshot_part_path(number);
        run_blocking(move || Ok(disk.create(&path)?.write_at(0, &part)?)).await
    }

    fn is_shared(&self) -> bool {
        false
    }

    async fn is_disk_full(&self) -> bool {
        let journal = self.clone();
        let probe = move || Ok(journal.get_reserve().is_some_and(SpaceReserve::is_disk_full));
        run_blocking(probe).await == Ok(true)
    }
}

/// Runs `operation` on a blocking thread, so that a slow disk cannot stall the async runtime.
async fn run_blocking<T: Send + 'static>(
    operation: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let result = tokio::task::spawn_blocking(operation).await;
    result.unwrap_or_else(|error| Err(JournalError::OutcomeUnknown(error.to_string())))
}
