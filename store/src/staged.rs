//! Large outputs that hold private text: archives, backups and restored stores.
//!
//! Invariant: only the current user can read such an output, and it appears at its destination
//! complete and durable, or not at all.
//!
//! An output is written to a *staging path* beside its destination, and *published* by a rename.
//! The staging path is derived from the destination, so a run reuses what an interrupted run left
//! behind, and partial copies do not accumulate.

use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use tempfile::TempPath;

use crate::files::{self, IfExists};

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("{} already exists, and was left as it is; choose a new name", .0.display())]
    Exists(PathBuf),
    #[error("{} {reason}", .path.display())]
    Insecure { path: PathBuf, reason: &'static str },
    #[error("{} does not name a file", .0.display())]
    NotAFile(PathBuf),
    #[error("another process is writing {}; wait for it, or choose a new name", .0.display())]
    Busy(PathBuf),
    #[error("{}: {cause}", .path.display())]
    Io { path: PathBuf, cause: io::Error },
}

impl FileError {
    /// The stable error code that the CLI reports, if this variant has one.
    pub fn code(&self) -> Option<&'static str> {
        match self {
            Self::Exists(_) => Some("OUTPUT_EXISTS"),
            Self::Insecure { .. } => Some("INSECURE_PATH"),
            Self::NotAFile(_) => Some("INVALID_OUTPUT"),
            Self::Busy(_) | Self::Io { .. } => None,
        }
    }

    pub fn with_path<E: Into<io::Error>>(path: &Path) -> impl Fn(E) -> Self {
        move |cause| Self::Io { path: path.into(), cause: cause.into() }
    }
}

type Result<T> = std::result::Result<T, FileError>;

/// Opens a file for reading. Fails unless only the current user can access it and its directory.
pub fn open(path: &Path) -> Result<File> {
    check_parent_is_private(path)?;
    let file = open_regular_file(path, OFlags::RDONLY)?;
    let reason = "is open to other users; run `chmod 600` on it";
    check_private(path, file.metadata(), reason)?;
    Ok(file)
}

/// A file that is being written. Dropping it unpublished deletes it.
pub struct StagedFile {
    /// Declared before `file`, so that the path is deleted while the file is still locked.
    staging_path: TempPath,
    file: File,
    destination: PathBuf,
    if_exists: IfExists,
}

impl StagedFile {
    pub fn new(destination: &Path, may_replace: bool) -> Result<Self> {
        check_parent_is_private(destination)?;
        match fs::symlink_metadata(destination) {
            Ok(metadata) if metadata.is_dir() => {
                return Err(FileError::NotAFile(destination.into()));
            }
            Ok(metadata) if metadata.is_symlink() => return Err(to_symlink_error(destination)),
            Ok(_) if !may_replace => return Err(FileError::Exists(destination.into())),
            _ => {}
        }
        let path = build_staging_path(destination)?;
        let file = open_regular_file(&path, OFlags::RDWR | OFlags::CREATE)?;
        lock_staging_path(&file, &path, destination)?;
        file.set_len(0).map_err(FileError::with_path(&path))?;
        let staging_path = TempPath::try_from_path(&path).map_err(FileError::with_path(&path))?;
        let if_exists = if may_replace { IfExists::Replace } else { IfExists::Fail };
        Ok(Self { staging_path, file, destination: destination.into(), if_exists })
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn publish(self) -> Result<()> {
        self.file.sync_all().map_err(FileError::with_path(&self.staging_path))?;
        publish_path(self.staging_path, &self.destination, self.if_exists)
    }
}

/// A directory that is being written. Dropping it unpublished deletes it.
pub struct StagedDirectory {
    staging_path: PathBuf,
    destination: PathBuf,
    _lock: File,
}

impl StagedDirectory {
    pub fn new(destination: &Path) -> Result<Self> {
        let path = build_staging_path(destination)?;
        files::create_directory(&path).map_err(FileError::with_path(&path))?;
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let descriptor = rustix::fs::open(&path, flags, Mode::empty());
        let lock = descriptor.map_err(FileError::with_path(&path))?.into();
        lock_staging_path(&lock, &path, destination)?;
        check_parent_is_private(&path.join("content"))?;
        let staged = Self { staging_path: path, destination: destination.into(), _lock: lock };
        match fs::remove_dir_all(staged.content_path()) {
            Err(cause) if cause.kind() != ErrorKind::NotFound => {
                Err(FileError::with_path(&staged.staging_path)(cause))
            }
            _ => Ok(staged),
        }
    }

    /// The path at which the caller creates the directory.
    pub fn content_path(&self) -> PathBuf {
        self.staging_path.join("content")
    }

    /// `rename` replaces a directory only if it is empty, so no data is ever overwritten.
    pub fn publish(self) -> Result<()> {
        let source = TempPath::try_from_path(self.content_path());
        let source = source.map_err(FileError::with_path(&self.staging_path))?;
        publish_path(source, &self.destination, IfExists::Replace)
    }
}

impl Drop for StagedDirectory {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.staging_path);
    }
}

fn build_staging_path(destination: &Path) -> Result<PathBuf> {
    let name = destination.file_name().ok_or_else(|| FileError::NotAFile(destination.into()))?;
    Ok(destination.with_file_name(OsString::from_iter([".".as_ref(), name, ".partial".as_ref()])))
}

/// Locks `file`, which was opened at `staging_path`.
fn lock_staging_path(file: &File, staging_path: &Path, destination: &Path) -> Result<()> {
    let get_inode = |metadata: io::Result<Metadata>| metadata.ok().map(|metadata| metadata.ino());
    // The previous lock holder may have published the file between this open and this lock.
    let is_locked = file.try_lock().is_ok()
        && get_inode(fs::symlink_metadata(staging_path)) == get_inode(file.metadata());
    if is_locked { Ok(()) } else { Err(FileError::Busy(destination.into())) }
}

fn publish_path(source: TempPath, destination: &Path, if_exists: IfExists) -> Result<()> {
    files::rename_durably(source, destination, if_exists).map_err(|cause| match cause.kind() {
        ErrorKind::AlreadyExists => FileError::Exists(destination.into()),
        _ => FileError::Io { path: destination.into(), cause },
    })
}

fn open_regular_file(path: &Path, flags: OFlags) -> Result<File> {
    let file = files::open_without_following(path, flags).map_err(FileError::with_path(path))?;
    let file = file.ok_or_else(|| to_symlink_error(path))?;
    let is_file = file.metadata().map_err(FileError::with_path(path))?.is_file();
    if is_file { Ok(file) } else { Err(FileError::NotAFile(path.into())) }
}

fn to_symlink_error(path: &Path) -> FileError {
    FileError::Insecure { path: path.into(), reason: "is a symbolic link; name the file itself" }
}

fn check_parent_is_private(path: &Path) -> Result<()> {
    let directory = files::get_parent_directory(path);
    let reason = "is open to other users; use a directory made with `mkdir -m 700`";
    check_private(directory, fs::metadata(directory), reason)
}

/// `mode_reason` is the error's reason if the mode gives other users access.
fn check_private(
    path: &Path,
    metadata: io::Result<Metadata>,
    mode_reason: &'static str,
) -> Result<()> {
    let reason = match metadata.map_err(FileError::with_path(path))? {
        metadata if files::is_private(&metadata, files::ANY_ACCESS) => return Ok(()),
        metadata if files::is_owned_by_current_user(&metadata) => mode_reason,
        _ => "belongs to another user; use a file and a directory of your own",
    };
    Err(FileError::Insecure { path: path.into(), reason })
}
