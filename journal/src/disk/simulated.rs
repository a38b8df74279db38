//! An in-memory disk that provides only the guarantees of a real one.
//!
//! On power loss, any unsynced sector or directory entry may be lost, independently of the others.
//! As on Linux, a failed sync marks its sectors clean without writing them, and reads still return
//! them from the page cache.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Condvar, Mutex, MutexGuard};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{Disk, DiskFile, get_parent};

const SECTOR_BYTES: usize = 512;

/// A handle to one boot of a simulated machine. Its root directory `/` always exists.
#[derive(Clone, Default)]
pub struct SimulatedDisk(Arc<Mutex<DiskState>>);

#[derive(Default)]
struct DiskState {
    entries: BTreeMap<PathBuf, Entry>,
    durable_entries: BTreeMap<PathBuf, Entry>,
    files: Vec<FileState>,
    /// The number of modifications that succeed before the power fails.
    remaining_changes: Option<u64>,
    failing_syncs: u32,
    is_full: bool,
    /// Set while syncs are paused. It is notified when they resume.
    sync_pause: Option<Arc<Condvar>>,
    has_paused_sync: bool,
}

/// Resumes the disk's syncs when it is dropped.
struct SyncPause(SimulatedDisk);

impl Drop for SyncPause {
    fn drop(&mut self) {
        let mut state = self.0.0.lock();
        state.has_paused_sync = false;
        state.sync_pause.take().map(|condvar| condvar.notify_all());
    }
}

#[derive(Clone, Copy)]
enum Entry {
    Directory,
    File(usize),
}

#[derive(Clone, Default)]
struct FileState {
    cached: Vec<u8>,
    durable: Vec<u8>,
    dirty_sectors: BTreeSet<usize>,
    /// Whether the file was truncated since its last sync. Power loss may undo that.
    was_truncated: bool,
}

impl FileState {
    fn persist_truncation(&mut self) {
        if std::mem::take(&mut self.was_truncated) {
            self.durable.clear();
        }
    }

    fn persist_sector(&mut self, sector: usize) {
        let range = sector * SECTOR_BYTES..self.cached.len().min((sector + 1) * SECTOR_BYTES);
        self.durable.resize(self.durable.len().max(range.end), 0);
        self.durable[range.clone()].copy_from_slice(&self.cached[range]);
    }
}

impl SimulatedDisk {
    /// Lets `changes` more writes, syncs and renames succeed. Every later one fails.
    pub fn lose_power_after(&self, changes: u64) {
        self.0.lock().remaining_changes = Some(changes);
    }

    pub fn fail_next_sync(&self) {
        self.0.lock().failing_syncs += 1;
    }

    /// Blocks every sync of a file until the result is dropped.
    pub fn pause_syncs(&self) -> impl Drop + use<> {
        self.0.lock().sync_pause = Some(Arc::default());
        SyncPause(self.clone())
    }

    pub fn has_paused_sync(&self) -> bool {
        self.0.lock().has_paused_sync
    }

    /// While the disk is full, no file can grow.
    pub fn set_full(&self, is_full: bool) {
        self.0.lock().is_full = is_full;
    }

    /// Simulates power loss, and returns the disk as it is after the next boot.
    pub fn reboot(&self, seed: u64) -> Self {
        let mut rng = StdRng::seed_from_u64(seed);
        let mut state = self.0.lock();
        state.remaining_changes = Some(0);
        let mut files = state.files.clone();
        let persist_probability = rng.random_range(0.0..=1.0);
        for file in &mut files {
            file.was_truncated &= rng.random_bool(persist_probability);
            file.persist_truncation();
            for sector in std::mem::take(&mut file.dirty_sectors) {
                if rng.random_bool(persist_probability) {
                    file.persist_sector(sector);
                }
            }
            file.cached.clone_from(&file.durable);
        }
        let mut candidates = state.durable_entries.clone();
        candidates.extend(
            state.entries.clone().into_iter().filter(|_| rng.random_bool(persist_probability)),
        );
        let mut entries = BTreeMap::new();
        for (path, entry) in candidates {
            if get_parent(&path) == Path::new("/") || entries.contains_key(get_parent(&path)) {
                entries.insert(path, entry);
            }
        }
        let rebooted =
            DiskState { durable_entries: entries.clone(), entries, files, ..DiskState::default() };
        Self(Arc::new(Mutex::new(rebooted)))
    }

    /// Returns every file's path and current contents.
    pub fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let state = self.0.lock();
        let files = state.entries.iter().filter_map(|(path, entry)| match entry {
            Entry::File(index) => Some((path.clone(), state.files[*index].cached.clone())),
            Entry::Directory => None,
        });
        files.collect()
    }

    /// Counts one modification, and fails if the power is off.
    fn begin_change(&self) -> io::Result<MutexGuard<'_, DiskState>> {
        let mut state = self.0.lock();
        match &mut state.remaining_changes {
            Some(0) => return Err(io::Error::other("the power is off")),
            Some(remaining) => *remaining -= 1,
            None => {}
        }
        Ok(state)
    }
}

impl Disk for SimulatedDisk {
    fn open(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>> {
        match self.0.lock().entries.get(path) {
            Some(&Entry::File(index)) => Ok(Arc::new(SimulatedFile { disk: self.clone(), index })),
            _ => Err(ErrorKind::NotFound.into()),
        }
    }

    fn create(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>> {
        let mut state = self.begin_change()?;
        let index = match state.entries.get(path) {
            Some(&Entry::File(index)) => index,
            _ => state.files.len(),
        };
        let count = state.files.len().max(index + 1);
        state.files.resize_with(count, FileState::default);
        let file = &mut state.files[index];
        let durable = std::mem::take(&mut file.durable);
        *file = FileState { durable, was_truncated: true, ..FileState::default() };
        state.entries.insert(path.into(), Entry::File(index));
        Ok(Arc::new(SimulatedFile { disk: self.clone(), index }))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut state = self.begin_change()?;
        let entry = state.entries.remove(from).ok_or(ErrorKind::NotFound)?;
        state.entries.insert(to.into(), entry);
        Ok(())
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<String>> {
        let state = self.0.lock();
        let children = state.entries.keys().filter(|path| get_parent(path) == directory);
        Ok(children.filter_map(|path| Some(path.file_name()?.to_str()?.to_owned())).collect())
    }

    fn create_directory(&self, path: &Path) -> io::Result<()> {
        self.begin_change()?.entries.insert(path.into(), Entry::Directory);
        Ok(())
    }

    fn sync_directory(&self, directory: &Path) -> io::Result<()> {
        let state = &mut *self.begin_change()?;
        state.durable_entries.retain(|path, _| get_parent(path) != directory);
        let children = state.entries.iter().filter(|(path, _)| get_parent(path) == directory);
        state.durable_entries.extend(children.map(|(path, entry)| (path.clone(), *entry)));
        Ok(())
    }
}

struct SimulatedFile {
    disk: SimulatedDisk,
    index: usize,
}

impl DiskFile for SimulatedFile {
    fn length(&self) -> io::Result<u64> {
        Ok(self.disk.0.lock().files[self.index].cached.len() as u64)
    }

    fn read_at(&self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        let state = self.disk.0.lock();
        let bytes = state.files[self.index].cached.get(offset as usize..offset as usize + length);
        Ok(bytes.ok_or(ErrorKind::UnexpectedEof)?.to_vec())
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let state = &mut *self.disk.begin_change()?;
        let file = &mut state.files[self.index];
        let range = offset as usize..offset as usize + bytes.len();
        if range.end > file.cached.len() {
            if state.is_full {
                return Err(ErrorKind::StorageFull.into());
            }
            file.cached.extend_from_slice(&vec![0; range.end - file.cached.len()]);
        }
        file.dirty_sectors.extend(range.start / SECTOR_BYTES..range.end.div_ceil(SECTOR_BYTES));
        file.cached[range].copy_from_slice(bytes);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.disk.begin_change()?;
        while let Some(condvar) = state.sync_pause.clone() {
            state.has_paused_sync = true;
            condvar.wait(&mut state);
        }
        let state = &mut *state;
        let file = &mut state.files[self.index];
        let dirty_sectors = std::mem::take(&mut file.dirty_sectors);
        if state.failing_syncs > 0 {
            state.failing_syncs -= 1;
            return Err(io::Error::other("the sync failed"));
        }
        file.persist_truncation();
        dirty_sectors.into_iter().for_each(|sector| file.persist_sector(sector));
        Ok(())
    }
}
