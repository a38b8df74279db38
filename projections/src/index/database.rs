//! One sled database. Its methods convert sled's panics to errors, and any error invalidates it.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use bridge_model::codec::{self, Decode};

use super::exhaustion::{has_free_descriptors, is_descriptor_exhaustion};
use super::handles::{Database, HandlePool};
use super::{Batch, Fence, IndexError, checksums, has_free_space};
use crate::Result;

#[derive(Clone)]
pub struct Index(Arc<IndexState>);

struct IndexState {
    handles: HandlePool,
    invalidation: OnceLock<IndexError>,
    unflushed_row_count: AtomicUsize,
    fence: OnceLock<Fence>,
}

impl Index {
    pub(super) fn create(directory: &Path) -> Result<Self> {
        catch_panic(|| HandlePool::create(directory)).map(Self::from_handles)
    }

    pub(super) fn open(directory: &Path) -> Result<Self> {
        catch_panic(|| HandlePool::open(directory)).map(Self::from_handles)
    }

    fn from_handles(handles: HandlePool) -> Self {
        Self(Arc::new(IndexState {
            handles,
            invalidation: OnceLock::new(),
            unflushed_row_count: 0.into(),
            fence: OnceLock::new(),
        }))
    }

    pub(super) fn set_fence(&self, fence: Fence) {
        let _ = self.0.fence.set(fence);
    }

    fn is_fenced(&self) -> bool {
        self.0.fence.get().is_some_and(|is_fenced| is_fenced())
    }

    /// Fails if the database has been invalidated or closed.
    pub fn check_valid(&self) -> Result<()> {
        self.0.invalidation.get().cloned().map_or(Ok(()), Err)
    }

    pub fn has_free_space(&self) -> bool {
        has_free_space(&self.0.handles.directory)
    }

    pub(super) fn has_free_descriptors(&self) -> bool {
        has_free_descriptors(&self.0.handles.directory)
    }

    /// Makes every later call fail. Also deletes the files, unless `cause` is `EMFILE` or `ENFILE`,
    /// or the index is fenced: its path may now hold another process's files.
    pub fn invalidate(&self, cause: impl ToString) -> IndexError {
        let invalidate = || {
            let error = IndexError(cause.to_string());
            if self.is_fenced() {
                self.0.handles.abandon();
                return error;
            }
            if error.is_descriptor_exhaustion() {
                tracing::warn!(cause = error.0, "the index is kept, and will be reopened");
                self.0.handles.abandon();
                return error;
            }
            tracing::warn!(%error);
            // Deleted immediately, so that no later process opens these files.
            self.0.handles.destroy();
            error
        };
        self.0.invalidation.get_or_init(invalidate).clone()
    }

    /// Flushes, and makes every later call fail. The files remain for the next process.
    pub(super) fn close(&self) {
        let closed = IndexError("the database is closed".into());
        if self.flush().is_ok() && self.0.invalidation.set(closed).is_ok() {
            self.0.handles.close();
        }
    }

    pub fn get<T: Decode<()>>(&self, key: &[u8]) -> Result<Option<T>> {
        self.with_database(|database| database.get(key)?.map(|value| decode(&value)).transpose())
    }

    /// Visits the rows whose keys have `prefix`, ascending from `prefix + start`, until `visit`
    /// returns false. `visit` receives the key without the prefix, and must not call the index.
    pub fn scan_forward<T: Decode<()>>(
        &self,
        prefix: &[u8],
        start: &[u8],
        visit: impl FnMut(&[u8], T) -> bool,
    ) -> Result<()> {
        // With an upper bound, sled would read to the end of the database before ending the
        // iteration.
        self.with_database(|database| {
            visit_rows(database.range([prefix, start].concat()..), prefix, visit)
        })
    }

    /// Like [`Self::scan_forward`], descending from `prefix + end`.
    pub fn scan_backward<T: Decode<()>>(
        &self,
        prefix: &[u8],
        end: &[u8],
        visit: impl FnMut(&[u8], T) -> bool,
    ) -> Result<()> {
        let range = prefix.to_vec()..=[prefix, end].concat();
        self.with_database(|database| visit_rows(database.range(range).rev(), prefix, visit))
    }

    /// Up to `limit` keys from `start` up to but not including `end`.
    pub fn list_keys(&self, start: &[u8], end: &[u8], limit: usize) -> Result<Vec<Vec<u8>>> {
        self.with_database(|database| {
            let keys = database.range(start..).keys().map(|key| key.map(|key| key.to_vec()));
            let is_before_end =
                |key: &io::Result<Vec<u8>>| !key.as_ref().is_ok_and(|key| **key >= *end);
            keys.take_while(is_before_end).take(limit).collect()
        })
    }

    /// Up to `limit` undecoded rows of the range that [`Self::scan_forward`] would visit.
    pub fn list_rows(
        &self,
        prefix: &[u8],
        start: &[u8],
        limit: usize,
    ) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
        self.with_database(|database| {
            let mut rows = Vec::new();
            for row in database.range([prefix, start].concat()..).take(limit) {
                let (key, value) = row?;
                let Some(suffix) = key.strip_prefix(prefix) else { break };
                rows.push((suffix.to_vec(), value.to_vec()));
            }
            Ok(rows)
        })
    }

    /// Applies `batch` atomically with respect to crashes. Concurrent readers see its rows appear
    /// in order.
    pub fn apply(&self, batch: Batch) -> Result<()> {
        self.0.unflushed_row_count.fetch_add(batch.row_count(), Ordering::Relaxed);
        self.with_database(|database| {
            batch.into_parts().try_for_each(|part| database.apply_batch(part))
        })
    }

    pub(super) fn unflushed_row_count(&self) -> usize {
        self.0.unflushed_row_count.load(Ordering::Relaxed)
    }

    /// Makes all applied batches durable, and returns the number of leaves written.
    pub(super) fn flush(&self) -> Result<u64> {
        if self.is_fenced() {
            return Err(self.invalidate("the store has been deleted, moved or replaced"));
        }
        self.0.unflushed_row_count.store(0, Ordering::Relaxed);
        self.with_database(|database| {
            let leaf_count = database.flush()?.objects_flushed;
            match checksums::save(&self.0.handles.directory) {
                // The previous checksums are still valid, as they are after a crash.
                Err(error) if is_descriptor_exhaustion(&error.to_string()) => Ok(leaf_count),
                result => result.map(|()| leaf_count),
            }
        })
    }

    /// Frees the memory of flushed leaves. Call it only directly after a successful flush.
    pub(super) fn evict_leaves(&self) -> Result<()> {
        catch_panic(|| self.0.handles.reopen()).map_err(|error| self.invalidate(error.0))
    }

    fn with_database<T>(&self, call: impl FnOnce(&Database) -> io::Result<T>) -> Result<T> {
        self.check_valid()?;
        catch_panic(|| self.0.handles.with_handle(call)).map_err(|error| self.invalidate(error.0))
    }
}

/// sled reports some corruption with a panic rather than an error.
fn catch_panic<T>(call: impl FnOnce() -> io::Result<T>) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(call)) {
        Ok(result) => result.map_err(|error| IndexError(error.to_string())),
        Err(_) => Err(IndexError("sled panicked".into())),
    }
}

fn decode<T: Decode<()>>(value: &[u8]) -> io::Result<T> {
    codec::decode(value).map_err(io::Error::other)
}

fn visit_rows<T: Decode<()>>(
    rows: impl Iterator<Item = io::Result<(sled::InlineArray, sled::InlineArray)>>,
    prefix: &[u8],
    mut visit: impl FnMut(&[u8], T) -> bool,
) -> io::Result<()> {
    for row in rows {
        let (key, value) = row?;
        let Some(suffix) = key.strip_prefix(prefix) else { break };
        if !visit(suffix, decode(&value)?) {
            break;
        }
    }
    Ok(())
}
