//! A file-system abstraction, so that tests can inject full disks, failed syncs and power loss.

mod read_only;
mod real;
mod reserve;
mod simulated;
mod store;

use std::io;
use std::path::Path;
use std::sync::Arc;

pub(crate) use read_only::ReadOnlyDisk;
pub use real::RealDisk;
pub use reserve::SpaceReserve;
pub use simulated::SimulatedDisk;
pub use store::{StoreDisk, StorePaths};

/// No change is durable until it is synced: a file's contents by [`DiskFile::sync`], and its
/// directory entry by [`Disk::sync_directory`].
pub trait Disk: Send + Sync {
    /// Opens an existing file for reading and writing.
    fn open(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>>;

    /// Creates a file that only its owner can read, or truncates an existing one.
    fn create(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>>;

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;

    /// Returns the entry names in `directory`, or none if it does not exist.
    fn list(&self, directory: &Path) -> io::Result<Vec<String>>;

    /// Creates a directory unless it exists. Its parent must exist.
    fn create_directory(&self, path: &Path) -> io::Result<()>;

    fn sync_directory(&self, path: &Path) -> io::Result<()>;
}

pub trait DiskFile: Send + Sync {
    fn length(&self) -> io::Result<u64>;

    /// Reads exactly `length` bytes.
    fn read_at(&self, offset: u64, length: usize) -> io::Result<Vec<u8>>;

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;

    /// After a failure, the unsynced bytes may remain readable but never reach the disk, and a
    /// second call may succeed without writing them.
    fn sync(&self) -> io::Result<()>;

    /// Fails if `path` no longer resolves to this file. Only a [`StoreDisk`] checks.
    fn verify_path(&self, _path: &Path) -> io::Result<()> {
        Ok(())
    }

    fn read_all(&self) -> io::Result<Vec<u8>> {
        self.read_at(0, usize::try_from(self.length()?).map_err(io::Error::other)?)
    }
}

impl dyn Disk {
    /// Creates a directory and syncs its entry in its parent.
    pub(crate) fn create_directory_durably(&self, path: &Path) -> io::Result<()> {
        self.create_directory(path)?;
        self.sync_directory(get_parent(path))
    }

    /// Writes a file durably, through a temporary file, so that a crash never leaves part of it.
    pub(crate) fn write_atomically(
        &self,
        path: &Path,
        bytes: &[u8],
    ) -> io::Result<Arc<dyn DiskFile>> {
        let temporary_path = path.with_extension("new");
        let file = self.create(&temporary_path)?;
        // After a failure the temporary file is truncated, to release its space on a full disk.
        let result = file.write_at(0, bytes).and_then(|()| file.sync());
        result.inspect_err(|_| drop(self.create(&temporary_path)))?;
        self.rename(&temporary_path, path)?;
        self.sync_directory(get_parent(path))?;
        Ok(file)
    }

    /// Returns a file's contents, or `None` if it does not exist.
    pub(crate) fn read_file(&self, path: &Path) -> io::Result<Option<Vec<u8>>> {
        match self.open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            result => result?.read_all().map(Some),
        }
    }
}

fn get_parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
