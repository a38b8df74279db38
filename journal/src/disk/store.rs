//! A store's directory, held by handle for as long as a node serves it.
//!
//! A store is *displaced* when it, or a directory or open segment in it, is deleted, moved or
//! overwritten by another process.
//!
//! Invariant: nothing is written to a file or directory that replaced one of the store's. Every
//! path is resolved from the handle, and each directory on it must have the device and inode that
//! it had when it was first resolved. The first mismatch fails that operation and all later ones.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use parking_lot::Mutex;
use rustix::fs::{AtFlags, Dir, Mode, OFlags};
use rustix::io::Errno;

use super::reserve::SpaceReserve;
use super::{Disk, DiskFile};

const FILE_MODE: Mode = Mode::RUSR.union(Mode::WUSR);

/// The paths of the files that a [`StoreDisk`] manages. The last two are inside `root`.
pub struct StorePaths {
    pub root: PathBuf,
    pub journal: PathBuf,
    pub reserve: PathBuf,
}

pub struct StoreDisk {
    paths: StorePaths,
    root: File,
    root_id: FileId,
    /// Each directory below the root that has been resolved. `None` if it did not exist.
    directory_ids: Mutex<HashMap<PathBuf, Option<FileId>>>,
    /// The journal directory's mtime when its subdirectories were last verified.
    verified_mtime: Mutex<Option<SystemTime>>,
    displacement: Arc<Displacement>,
    reserve: SpaceReserve,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct FileId {
    device: u64,
    inode: u64,
}

/// The first cause of displacement, and the callback that is run when it is recorded.
struct Displacement {
    cause: OnceLock<String>,
    callback: Box<dyn Fn() + Send + Sync>,
}

struct StoreFile {
    file: File,
    id: FileId,
    displacement: Arc<Displacement>,
}

impl StoreDisk {
    /// Opens the store's directory and allocates its reserve. `on_displacement` runs at most once.
    pub fn new(
        paths: StorePaths,
        on_displacement: impl Fn() + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let root = File::open(&paths.root)?;
        let reserve_name = paths.reserve.strip_prefix(&paths.root).map_err(io::Error::other)?;
        let reserve = open_at(&root, reserve_name.as_os_str(), OFlags::RDWR | OFlags::CREATE)?;
        let displacement =
            Displacement { cause: OnceLock::new(), callback: Box::new(on_displacement) };
        Ok(Self {
            root_id: FileId::from(&root.metadata()?),
            directory_ids: Mutex::default(),
            verified_mtime: Mutex::default(),
            displacement: Arc::new(displacement),
            reserve: SpaceReserve::new(reserve),
            paths,
            root,
        })
    }

    pub fn get_reserve(&self) -> &SpaceReserve {
        &self.reserve
    }

    pub(crate) fn get_journal_path(&self) -> &Path {
        &self.paths.journal
    }

    /// Rewrites `path` to go through the directory handle, for code that accepts only paths. The
    /// result is valid until `self` is dropped. Without `/proc`, it is `path` itself.
    pub fn pin_path(&self, path: &Path) -> PathBuf {
        let handle_path = PathBuf::from(format!("/proc/self/fd/{}", self.root.as_raw_fd()));
        let is_usable = fs::metadata(&handle_path)
            .is_ok_and(|metadata| FileId::from(&metadata) == self.root_id);
        match path.strip_prefix(&self.paths.root) {
            Ok(relative) if is_usable => handle_path.join(relative),
            _ => path.into(),
        }
    }

    /// Why the store is displaced, if that has been detected.
    pub fn get_displacement(&self) -> Option<&str> {
        self.displacement.cause.get().map(String::as_str)
    }

    /// Records that another process has deleted or replaced `path`, and returns that as an error.
    pub fn report_displacement(&self, path: &Path) -> io::Error {
        self.displacement.report(path)
    }

    /// Fails if the store or its journal directory is displaced. Costs one `stat`.
    pub fn verify_journal(&self) -> io::Result<()> {
        let journal_id = self.directory_ids.lock().get(&self.paths.journal).copied().flatten();
        match journal_id {
            Some(id) => self.displacement.verify_path(&self.paths.journal, id),
            None => self.displacement.verify_path(&self.paths.root, self.root_id),
        }
    }

    /// Also verifies the journal's subdirectories, if its entries have changed since the last call.
    pub fn verify_directories(&self) -> io::Result<()> {
        self.verify_journal()?;
        let mtime = fs::metadata(&self.paths.journal).and_then(|metadata| metadata.modified()).ok();
        if std::mem::replace(&mut *self.verified_mtime.lock(), mtime) == mtime {
            return Ok(());
        }
        let directory_ids = self.directory_ids.lock().clone();
        let mut existing = directory_ids.iter().filter_map(|(path, id)| Some((path, (*id)?)));
        existing.try_for_each(|(path, id)| self.displacement.verify_path(path, id))
    }

    pub(crate) fn open_file(&self, path: &Path, flags: OFlags) -> io::Result<File> {
        let (directory, name) = self.open_parent(path)?;
        open_at(&directory, name, flags)
    }

    pub(crate) fn remove_file(&self, path: &Path) -> io::Result<()> {
        let (directory, name) = self.open_parent(path)?;
        Ok(rustix::fs::unlinkat(directory, name, AtFlags::empty())?)
    }

    fn open_store_file(&self, path: &Path, flags: OFlags) -> io::Result<Arc<dyn DiskFile>> {
        let file = self.open_file(path, flags)?;
        let id = FileId::from(&file.metadata()?);
        Ok(Arc::new(StoreFile { file, id, displacement: self.displacement.clone() }))
    }

    fn open_parent<'a>(&self, path: &'a Path) -> io::Result<(File, &'a OsStr)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::InvalidInput)?;
        Ok((self.open_directory(parent)?, name))
    }

    fn open_directory(&self, path: &Path) -> io::Result<File> {
        self.displacement.check()?;
        if path == self.paths.root {
            return self.root.try_clone();
        }
        let (parent, name) = self.open_parent(path)?;
        self.open_subdirectory(&parent, path, name, &mut self.directory_ids.lock())
    }

    /// Opens `name` in `parent`, and compares it with the entry for `path` in `directory_ids`.
    fn open_subdirectory(
        &self,
        parent: &File,
        path: &Path,
        name: &OsStr,
        directory_ids: &mut HashMap<PathBuf, Option<FileId>>,
    ) -> io::Result<File> {
        let directory = match open_at(parent, name, OFlags::RDONLY | OFlags::DIRECTORY) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            opened => Some(opened?),
        };
        let id = directory.as_ref().map(File::metadata).transpose()?.as_ref().map(FileId::from);
        if *directory_ids.entry(path.into()).or_insert(id) != id {
            return Err(self.report_displacement(path));
        }
        directory.ok_or_else(|| ErrorKind::NotFound.into())
    }
}

impl Disk for StoreDisk {
    fn open(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>> {
        self.open_store_file(path, OFlags::RDWR)
    }

    fn create(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>> {
        self.open_store_file(path, OFlags::RDWR | OFlags::CREATE | OFlags::TRUNC)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let (from_directory, from_name) = self.open_parent(from)?;
        let (to_directory, to_name) = self.open_parent(to)?;
        Ok(rustix::fs::renameat(from_directory, from_name, to_directory, to_name)?)
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<String>> {
        let directory = match self.open_directory(directory) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            opened => opened?,
        };
        let mut names = Vec::new();
        for entry in Dir::read_from(directory)? {
            names.push(entry?.file_name().to_string_lossy().into_owned());
        }
        names.retain(|name| name != "." && name != "..");
        Ok(names)
    }

    fn create_directory(&self, path: &Path) -> io::Result<()> {
        let (parent, name) = self.open_parent(path)?;
        // Locked throughout, so that no other thread reports the new directory as a replacement.
        let mut directory_ids = self.directory_ids.lock();
        if directory_ids.get(path).is_none_or(Option::is_none) {
            match rustix::fs::mkdirat(&parent, name, Mode::RWXU) {
                Ok(()) => drop(directory_ids.remove(path)),
                Err(Errno::EXIST) => {}
                Err(error) => return Err(error.into()),
            }
        }
        self.open_subdirectory(&parent, path, name, &mut directory_ids).map(drop)
    }

    fn sync_directory(&self, path: &Path) -> io::Result<()> {
        self.open_directory(path)?.sync_all()
    }
}

impl DiskFile for StoreFile {
    fn length(&self) -> io::Result<u64> {
        self.file.length()
    }

    fn read_at(&self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        DiskFile::read_at(&self.file, offset, length)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.displacement.check()?;
        DiskFile::write_at(&self.file, offset, bytes)
    }

    fn sync(&self) -> io::Result<()> {
        self.file.sync()
    }

    fn verify_path(&self, path: &Path) -> io::Result<()> {
        self.displacement.verify_path(path, self.id)
    }
}

impl Displacement {
    fn check(&self) -> io::Result<()> {
        self.cause.get().map_or(Ok(()), |cause| Err(io::Error::other(cause.clone())))
    }

    fn report(&self, path: &Path) -> io::Error {
        let cause = format!(
            "{} was deleted, moved or replaced while the store was being served",
            path.display()
        );
        if self.cause.set(cause.clone()).is_ok() {
            (self.callback)();
        }
        io::Error::other(cause)
    }

    /// Fails unless the absolute `path` resolves to `expected`.
    fn verify_path(&self, path: &Path, expected: FileId) -> io::Result<()> {
        self.check()?;
        match fs::metadata(path) {
            Ok(metadata) if FileId::from(&metadata) == expected => Ok(()),
            Err(error)
                if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                Err(error)
            }
            _ => Err(self.report(path)),
        }
    }
}

impl From<&Metadata> for FileId {
    fn from(metadata: &Metadata) -> Self {
        Self { device: metadata.dev(), inode: metadata.ino() }
    }
}

fn open_at(directory: &File, name: &OsStr, flags: OFlags) -> io::Result<File> {
    Ok(rustix::fs::openat(directory, name, flags | OFlags::CLOEXEC, FILE_MODE)?.into())
}
