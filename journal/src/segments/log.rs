//! Implements [`Log`](crate::Log) on one workspace's segment files.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use bridge_model::{EpochCause, Sequence, Timestamp};
use parking_lot::{Mutex, RwLock};

use super::catalog::Catalog;
use super::copy_detection::{detect_copy, reset_marker};
use super::directory::WorkspaceDirectory;
use super::ephemeral::{EntryTable, save_entries};
use super::format::measure_commit;
use super::recovery::{TORN_SUFFIX, recover_segment};
use super::run_blocking;
use super::writer::Writer;
use crate::disk::DiskFile;
use crate::{
    EphemeralEntry, EphemeralNamespace, EphemeralStore, Head, JournalError, LogCoordination,
    LogEnd, LogStorage, PayloadFilter, Quota, Record, Result, Role,
};

/// The active segment is closed for compaction if one commit erases this much of it.
const MIN_ERASED_BYTES_TO_CLOSE: usize = 64 << 10;
/// The active segment is closed at once if a large commit takes it past this size.
const MAX_ACTIVE_SEGMENT_BYTES: u64 = 16 << 20;
/// The largest commit by the owner that may use the store's reserved space. A revocation or a
/// change of the retention period fits, and an import does not.
const MAX_OWNER_COMMIT_BYTES: usize = 4 << 10;

/// The number of bytes that an erasure zeroed in each segment.
type ZeroedBytes = BTreeMap<Sequence, usize>;

pub struct SegmentLog(Arc<LogState>);

/// The state of a log. Its methods block on disk I/O.
struct LogState {
    directory: Arc<WorkspaceDirectory>,
    writer: Mutex<Writer>,
    catalog: Catalog,
    /// Write-locked while a private part is being zeroed, because a reader would report a partly
    /// zeroed one as corruption.
    erasure_lock: RwLock<()>,
    entries: Mutex<EntryTable>,
    torn_files: Vec<String>,
    /// Whether the files are a copy, and no epoch has started since they were copied.
    is_copy: AtomicBool,
}

impl SegmentLog {
    pub fn open(directory: WorkspaceDirectory) -> Result<Self> {
        let directory = Arc::new(directory);
        let mut closed = directory.list_segments()?;
        let is_copy = closed.last().map_or(Ok(false), |last| detect_copy(&directory, *last))?;
        let recovered = closed.pop().map(|last| recover_segment(&directory, last)).transpose()?;
        let (contents, active) = recovered.unzip();
        let head = contents.as_ref().map_or_default(|contents| contents.head);
        let (segment, pending_erasures) =
            contents.map(|contents| (contents.segment, contents.pending_erasures)).unzip();
        let mut torn_files = directory.disk().list(&directory.path)?;
        torn_files.retain(|name| name.ends_with(TORN_SUFFIX));
        let state = LogState {
            writer: Mutex::new(Writer {
                directory: directory.clone(),
                head,
                active,
                unsynced_file: None,
                failure: None,
            }),
            catalog: Catalog::new(directory.clone(), closed, segment),
            erasure_lock: RwLock::default(),
            entries: Mutex::new(EntryTable::load(&directory)),
            torn_files,
            is_copy: is_copy.into(),
            directory,
        };
        state.erase_private_parts(&pending_erasures.unwrap_or_default())?;
        Ok(Self(Arc::new(state)))
    }

    /// During a restore, returns the file that the last append left for its caller to sync.
    pub fn take_unsynced_file(&self) -> Option<Arc<dyn DiskFile>> {
        self.0.writer.lock().unsynced_file.take()
    }

    /// Runs `operation` on a blocking thread.
    async fn with_state<T: Send + 'static>(
        &self,
        operation: impl FnOnce(&LogState) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let state = self.0.clone();
        run_blocking(move || operation(&state)).await
    }

    /// Runs `read` on a blocking thread, while no erasure is in progress.
    async fn with_catalog<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Catalog) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.with_state(move |state| {
            let _guard = state.erasure_lock.read();
            read(&state.catalog)
        })
        .await
    }
}

impl LogState {
    fn read_end(&self) -> Result<LogEnd> {
        let writer = self.writer.lock();
        if let Some(failure) = &writer.failure {
            return Err(JournalError::Unavailable(failure.clone()));
        }
        let next = writer.head.sequence.next();
        let min_next_sequence = writer.active.as_ref().map_or(next, |active| active.next_sequence);
        let is_torn = self.torn_files.iter().any(|name| name.starts_with(&format!("{next:020}")));
        // A crash during an epoch's first commit leaves an empty segment that starts after `next`.
        let is_rewound = min_next_sequence > next || self.is_copy.load(Ordering::Relaxed);
        let needs_epoch = match (is_torn, is_rewound) {
            (true, _) => Some(EpochCause::TailQuarantined),
            (false, true) => Some(EpochCause::Rewound),
            (false, false) => None,
        };
        Ok(LogEnd { head: writer.head, needs_epoch, min_next_sequence })
    }

    fn append(&self, records: &[Record]) -> Result<()> {
        let mut writer = self.writer.lock();
        let reserve = self.directory.journal.get_reserve();
        let usable_reserve = reserve.filter(|_| may_use_reserve(records));
        let zeroed = match (usable_reserve, reserve) {
            (Some(reserve), _) => reserve.run_with_reserve(|_| self.commit(&mut writer, records)),
            (_, Some(reserve)) => reserve.run_without_reserve(|| self.commit(&mut writer, records)),
            _ => self.commit(&mut writer, records),
        }?;
        let mut reclaim = |is_space_low| self.reclaim_space(&mut writer, &zeroed, is_space_low);
        let result = match usable_reserve {
            Some(reserve) if !zeroed.is_empty() => reserve.run_with_reserve(reclaim),
            _ => reclaim(false),
        };
        if let Err(error) = result {
            tracing::warn!(%error, "could not close or compact a segment");
        }
        Ok(())
    }

    /// Appends `records`, and applies their erasures.
    fn commit(&self, writer: &mut Writer, records: &[Record]) -> Result<ZeroedBytes> {
        let is_first_commit = writer.head == Head::default();
        writer.append(records, &self.catalog)?;
        if records.first().is_some_and(|first| is_first_commit || first.envelope().starts_epoch) {
            reset_marker(&self.directory);
            self.is_copy.store(false, Ordering::Relaxed);
        }
        // The writer is still locked, so a crash can interrupt only the last commit's erasures.
        let erasures = records.iter().flat_map(|record| &record.envelope().erases);
        let result = self.erase_private_parts(&erasures.copied().collect::<Vec<_>>());
        result.map_err(|error| writer.poison(error))
    }

    /// Compacts the segments in `zeroed`. Closes the active segment first if much of it was erased,
    /// because only closed segments are compacted, or if it is too large to verify at each start.
    fn reclaim_space(
        &self,
        writer: &mut Writer,
        zeroed: &ZeroedBytes,
        is_space_low: bool,
    ) -> Result<()> {
        let zeroed_bytes = self.catalog.get_active_segment().and_then(|first| zeroed.get(&first));
        let needs_compaction =
            zeroed_bytes.is_some_and(|bytes| is_space_low || *bytes >= MIN_ERASED_BYTES_TO_CLOSE);
        let active_bytes = writer.active.as_ref().map_or(0, |active| active.end_offset);
        if needs_compaction || active_bytes > MAX_ACTIVE_SEGMENT_BYTES {
            writer.close_segment(&self.catalog)?;
        }
        // Continue after an error: if one segment's copy does not fit, others may still free space.
        let compact =
            |first| self.catalog.compact_segment(first, is_space_low, || self.erasure_lock.write());
        zeroed.keys().copied().map(compact).fold(Ok(()), Result::and)
    }

    /// Durably overwrites the private parts of the events at `sequences` with zeros.
    fn erase_private_parts(&self, sequences: &[Sequence]) -> Result<ZeroedBytes> {
        let mut zeroed = ZeroedBytes::new();
        let Some(newest) = sequences.iter().max() else { return Ok(zeroed) };
        let mut unsynced_file: Option<Arc<dyn DiskFile>> = None;
        for &sequence in sequences {
            let extent = self.catalog.get_extent(sequence, 1)?;
            if let Some(file) = unsynced_file.take_if(|file| !Arc::ptr_eq(file, &extent.file)) {
                file.sync()?;
            }
            let range = extent.slots[0].private_range();
            let _guard = self.erasure_lock.write();
            extent.file.write_at(range.start as u64, &vec![0; range.len()])?;
            *zeroed.entry(extent.segment).or_default() += range.len();
            unsynced_file = Some(extent.file);
        }
        unsynced_file.map_or(Ok(()), |file| file.sync())?;
        self.truncate_leftover_files(*newest).map(|()| zeroed)
    }

    /// Truncates the files that may hold a copy of erased text, and cannot be erased selectively.
    /// These are the temporary file of an interrupted write, and each quarantined tail that
    /// precedes `newest_erased`, because a retry may have committed the tail's text at a later
    /// sequence.
    fn truncate_leftover_files(&self, newest_erased: Sequence) -> Result<()> {
        let disk = self.directory.disk();
        let newest_prefix = format!("{newest_erased:020}");
        for name in disk.list(&self.directory.path)? {
            let is_older_tail = name.ends_with(TORN_SUFFIX) && name < newest_prefix;
            let is_temporary = name.ends_with(".new") && name.starts_with(char::is_numeric);
            if is_older_tail || is_temporary {
                disk.create(&self.directory.path.join(name))?.sync()?;
            }
        }
        Ok(())
    }

    fn flush_deferred_writes(&self) -> Result<()> {
        self.writer.lock().write_seal()?;
        let unsaved = self.entries.lock().take_unsaved();
        unsaved.map_or(Ok(()), |bytes| save_entries(&self.directory, &bytes))
    }
}

/// Whether a commit may use the store's reserved space: an erasure, the start of an epoch, without
/// which a workspace does not open, or a small change by the owner.
fn may_use_reserve(records: &[Record]) -> bool {
    let mut envelopes = records.iter().map(Record::envelope);
    let is_small = || measure_commit(records) <= MAX_OWNER_COMMIT_BYTES;
    envelopes.clone().any(|envelope| !envelope.erases.is_empty() || envelope.starts_epoch)
        || (envelopes.any(|envelope| envelope.principal.role == Role::Owner)
            && records.iter().all(|record| record.stored_parts().1.is_empty())
            && is_small())
}

#[async_trait]
impl LogStorage for SegmentLog {
    async fn read_end(&self) -> Result<LogEnd> {
        self.with_state(LogState::read_end).await
    }

    async fn append(&self, records: Arc<[Record]>) -> Result<()> {
        self.with_state(move |state| state.append(&records)).await
    }

    async fn read_after(&self, after: Sequence, limit: usize) -> Result<Vec<Record>> {
        self.with_catalog(move |catalog| catalog.read_after(after, limit)).await
    }

    async fn fetch(&self, sequences: &[Sequence]) -> Result<Vec<Record>> {
        let sequences = sequences.to_vec();
        self.with_catalog(move |catalog| catalog.fetch(&sequences)).await
    }

    async fn filter_by_payload(
        &self,
        sequences: Vec<Sequence>,
        filter: PayloadFilter,
    ) -> Result<Vec<Sequence>> {
        self.with_catalog(move |catalog| catalog.filter_by_payload(&sequences, &filter)).await
    }

    async fn flush_deferred_writes(&self) -> Result<()> {
        self.with_state(LogState::flush_deferred_writes).await
    }

    fn list_quarantined_files(&self) -> Vec<String> {
        let to_path = |name| self.0.directory.path.join(name).display().to_string();
        self.0.torn_files.iter().map(to_path).collect()
    }
}

impl LogCoordination for SegmentLog {}

#[async_trait]
impl EphemeralStore for SegmentLog {
    async fn put_entry(&self, entry: EphemeralEntry, quota: Quota, now: Timestamp) -> Result<bool> {
        Ok(self.0.entries.lock().put_entry(entry, quota, now))
    }

    async fn list_entries(
        &self,
        namespace: EphemeralNamespace,
        now: Timestamp,
    ) -> Result<Vec<EphemeralEntry>> {
        Ok(self.0.entries.lock().list_entries(namespace, now).cloned().collect())
    }
}
