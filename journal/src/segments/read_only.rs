//! Reads, without modifying them, segment files that another process may be writing.
//!
//! Invariant: the reader returns only durable events, and reports only real corruption.
//!
//! It takes no lock, so it can observe a partly written commit or erasure, which resembles
//! corruption. Real corruption is persistent, so an error is reported only if a retry returns the
//! same error. The reader syncs the active segment after reading it, because the writer may not
//! have synced yet. That makes the events durable, since recovery keeps every intact commit.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bridge_model::{Name, Sequence};
use parking_lot::Mutex;

use super::catalog::Catalog;
use super::directory::WorkspaceDirectory;
use super::format::Frame;
use super::recovery::inspect_segment;
use super::{OpenMode, SegmentJournal, run_blocking};
use crate::disk::ReadOnlyDisk;
use crate::{Corruption, Hash, Head, JournalError, Reader, Record, Result, Source};

/// Long enough for the writer to finish its current system call.
const RETRY_INTERVAL: Duration = Duration::from_millis(20);

/// The embedded journal as a [`Source`], whether or not a node is writing to it.
pub struct ReadOnlySegmentSource {
    journal: SegmentJournal,
    cached_heads: Mutex<HashMap<Name, CachedHead>>,
}

/// A workspace's head when it was last read, and its position in the active segment.
#[derive(Clone, Copy)]
struct CachedHead {
    head: Head,
    segment: Sequence,
    end_offset: u64,
    /// The offset of the head's hash, which distinguishes this file from one that replaces it.
    hash_offset: u64,
}

impl ReadOnlySegmentSource {
    /// Reads the journal in the directory `root`. If that does not exist, the journal is empty.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        let journal = SegmentJournal::new(Arc::new(ReadOnlyDisk), root);
        Self {
            journal: SegmentJournal { mode: OpenMode::ReadOnly, ..journal },
            cached_heads: Mutex::default(),
        }
    }
}

impl CachedHead {
    fn is_current(self, directory: &WorkspaceDirectory) -> Result<bool> {
        if directory.list_segments()?.last() != Some(&self.segment) {
            return Ok(false);
        }
        let file = directory.disk().open(&directory.segment_path(self.segment))?;
        let hash = file.read_at(self.hash_offset, size_of::<Hash>());
        if !hash.is_ok_and(|hash| hash == self.head.hash.0) {
            return Ok(false);
        }
        let frame = file.read_at(self.end_offset, Frame::BYTES);
        Ok(frame.map_or(file.length()? == self.end_offset, |bytes| Frame::has_zero_length(&bytes)))
    }
}

#[async_trait]
impl Source for ReadOnlySegmentSource {
    /// Fails if a directory has no valid segment header, so that a verification or a backup cannot
    /// silently omit its workspace.
    async fn list_workspaces(&self) -> Result<Vec<Name>> {
        let journal = self.journal.clone();
        let build_error = |path: PathBuf| Corruption {
            sequence: Sequence::ZERO.next(),
            location: path.display().to_string(),
            cause: "no segment's header names the workspace of this directory".into(),
        };
        let directories = run_blocking(move || journal.list_directories()).await?.into_iter();
        directories.map(|(path, name)| Ok(name.ok_or_else(|| build_error(path))?)).collect()
    }

    async fn open_reader(&self, workspace: &Name) -> Result<Arc<dyn Reader>> {
        let directory = Arc::new(WorkspaceDirectory::new(&self.journal, workspace));
        let snapshot = run_blocking(move || {
            retry_until_stable(
                || SegmentSnapshot::load(&directory),
                |result| result.as_ref().ok()?.head.as_ref().err(),
            )
        });
        let snapshot = snapshot.await?;
        self.cached_heads.lock().extend(snapshot.cached_head.map(|head| (workspace.clone(), head)));
        Ok(Arc::new(snapshot))
    }

    /// Uses the cached head while it is current, because building a [`SegmentSnapshot`] verifies
    /// the whole active segment.
    async fn read_head(&self, workspace: &Name) -> Result<Head> {
        let directory = WorkspaceDirectory::new(&self.journal, workspace);
        let cached_head = self.cached_heads.lock().get(workspace).copied();
        match cached_head {
            Some(cached) if run_blocking(move || cached.is_current(&directory)).await? => {
                Ok(cached.head)
            }
            _ => self.open_reader(workspace).await?.read_head().await,
        }
    }
}

/// One workspace's segments as they were at one instant.
struct SegmentSnapshot {
    head: Result<Head>,
    cached_head: Option<CachedHead>,
    catalog: Arc<Catalog>,
}

impl SegmentSnapshot {
    fn load(directory: &Arc<WorkspaceDirectory>) -> Result<Self> {
        let mut closed = directory.list_segments()?;
        let Some(first) = closed.pop() else {
            let catalog = Arc::new(Catalog::new(directory.clone(), closed, None));
            return Ok(Self { head: Ok(Head::default()), cached_head: None, catalog });
        };
        let active = inspect_segment(directory, first)?;
        active.segment.file.sync()?;
        let head = active.segment.error.clone().map_or(Ok(active.head), Err);
        let last_slot = active.segment.slots.last().filter(|_| head.is_ok());
        let cached_head = last_slot.map(|slot| CachedHead {
            head: active.head,
            segment: first,
            end_offset: slot.range().end as u64,
            hash_offset: (slot.public_range().end - size_of::<Hash>()) as u64,
        });
        let mut catalog = Catalog::new(directory.clone(), closed, Some(active.segment));
        catalog.pending_erasures.extend(active.pending_erasures);
        Ok(Self { head, cached_head, catalog: Arc::new(catalog) })
    }

    async fn read_records(
        &self,
        read: impl Fn(&Catalog) -> Result<Vec<Record>> + Send + 'static,
    ) -> Result<Vec<Record>> {
        let catalog = self.catalog.clone();
        run_blocking(move || retry_until_stable(|| read(&catalog), |page| page.as_ref().err()))
            .await
    }
}

#[async_trait]
impl Reader for SegmentSnapshot {
    async fn read_head(&self) -> Result<Head> {
        self.head.clone()
    }

    async fn read_after(&self, after: Sequence, limit: usize) -> Result<Vec<Record>> {
        self.read_records(move |catalog| catalog.read_after(after, limit)).await
    }

    async fn fetch(&self, sequences: &[Sequence]) -> Result<Vec<Record>> {
        let sequences = sequences.to_vec();
        self.read_records(move |catalog| catalog.fetch(&sequences)).await
    }
}

/// Repeats `read` until its result has no error, or the same error twice in a row.
fn retry_until_stable<T>(
    read: impl Fn() -> T,
    get_error: impl Fn(&T) -> Option<&JournalError>,
) -> T {
    let mut previous_error = None;
    loop {
        let result = read();
        match get_error(&result) {
            Some(error) if previous_error.as_ref() != Some(error) => {
                previous_error = Some(error.clone());
            }
            _ => return result,
        }
        std::thread::sleep(RETRY_INTERVAL);
    }
}
