//! Disk space that a store keeps allocated, so that an erasure can run on a full disk.
//!
//! An erasure needs space before it frees any: for its own commit, and for the compacted copy of
//! one segment at a time. The reserve is a file that is truncated for that work, and allocated
//! again after it.
//!
//! Invariant: an ordinary commit is refused while the reserve is incomplete, so space that an
//! erasure frees goes to the reserve first.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use parking_lot::Mutex;
use rustix::fs::FallocateFlags;
use rustix::io::Errno;

use crate::{JournalError, Result};

/// 4 MiB for the compacted copy of one segment, and 4 MiB for the commit that took that segment
/// over its size limit and for the erasure's commit.
const MAX_RESERVE_BYTES: u64 = 8 << 20;
/// The reserve is allocated in steps of this size, so that a partial allocation succeeds on a
/// nearly full disk.
const ALLOCATION_STEP_BYTES: u64 = 256 << 10;
/// A disk that cannot allocate this much beyond the reserve is reported as full.
const MIN_FREE_BYTES: u64 = 2 << 20;

pub struct SpaceReserve {
    file: File,
    target_bytes: u64,
    state: Mutex<ReserveState>,
}

#[derive(Default)]
struct ReserveState {
    allocated_bytes: u64,
    /// Whether a commit failed for lack of space. `statvfs` does not show an exhausted quota.
    was_commit_refused: bool,
}

impl SpaceReserve {
    /// The length of `file` is not trusted, because a copy of it may be sparse.
    pub(super) fn new(file: File) -> Self {
        let total_bytes = get_disk_space(&file).map_or(u64::MAX, |space| space.total_bytes);
        let target_bytes = MAX_RESERVE_BYTES.min(total_bytes / 2);
        let reserve = Self { file, target_bytes, state: Mutex::default() };
        // Ignore the error: `is_disk_full` reports an incomplete reserve, and reads work without
        // it.
        let _ = reserve.refill(&mut reserve.state.lock());
        reserve
    }

    /// Runs `operation(false)` if the free space is at least `target_bytes`. If it is less, or that
    /// call returns [`JournalError::Full`], releases the reserve, runs `operation(true)`, and
    /// allocates the reserve again.
    pub fn run_with_reserve<T>(&self, mut operation: impl FnMut(bool) -> Result<T>) -> Result<T> {
        if !self.has_less_free_than(self.target_bytes) {
            match operation(false) {
                Err(JournalError::Full) => {}
                result => return result,
            }
        }
        let mut state = self.state.lock();
        self.file.set_len(0)?;
        state.allocated_bytes = 0;
        let result = operation(true);
        let _ = self.refill(&mut state);
        result
    }

    /// Runs `operation` only if the reserve is complete.
    pub(crate) fn run_without_reserve<T>(
        &self,
        operation: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.refill(&mut self.state.lock())?;
        let result = operation();
        if matches!(result, Err(JournalError::Full)) {
            self.state.lock().was_commit_refused = true;
        }
        result
    }

    /// Whether ordinary commits are being refused for lack of space, or soon will be.
    pub(crate) fn is_disk_full(&self) -> bool {
        let mut state = self.state.lock();
        if self.refill(&mut state).is_err() {
            return true;
        }
        if state.was_commit_refused || self.has_less_free_than(MIN_FREE_BYTES) {
            state.was_commit_refused = self.allocate(self.target_bytes, MIN_FREE_BYTES).is_err();
            let _ = self.file.set_len(self.target_bytes);
        }
        state.was_commit_refused
    }

    fn refill(&self, state: &mut ReserveState) -> io::Result<()> {
        while state.allocated_bytes < self.target_bytes {
            let length = ALLOCATION_STEP_BYTES.min(self.target_bytes - state.allocated_bytes);
            self.allocate(state.allocated_bytes, length)?;
            state.allocated_bytes += length;
        }
        Ok(())
    }

    fn allocate(&self, offset: u64, length: u64) -> io::Result<()> {
        let allocate =
            || rustix::fs::fallocate(&self.file, FallocateFlags::empty(), offset, length);
        match rustix::io::retry_on_intr(allocate) {
            Err(error) if ![Errno::NOSPC, Errno::DQUOT].contains(&error) => {
                // The file system does not support `fallocate`.
                self.file.write_all_at(&vec![0; length as usize], offset)
            }
            result => Ok(result?),
        }
    }

    fn has_less_free_than(&self, bytes: u64) -> bool {
        get_disk_space(&self.file).is_some_and(|space| space.free_bytes < bytes)
    }
}

struct DiskSpace {
    total_bytes: u64,
    free_bytes: u64,
}

/// `None` if the file system does not report its size.
fn get_disk_space(file: &File) -> Option<DiskSpace> {
    let stats = rustix::fs::fstatvfs(file).ok().filter(|stats| stats.f_blocks > 0)?;
    Some(DiskSpace {
        total_bytes: stats.f_blocks.saturating_mul(stats.f_frsize),
        free_bytes: stats.f_bavail.saturating_mul(stats.f_frsize),
    })
}
