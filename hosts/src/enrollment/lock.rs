//! The lock file of an enrollment file.
//!
//! The lock is the file's existence, not a kernel lock, because the TypeScript installer uses the
//! same protocol. A crash leaves a stale lock, which is recovered only if its holder has exited.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use bridge_client::ClientError;
use bridge_store::files::{self, IfExists};
use rustix::io::Errno;
use rustix::process::{self, Pid};
use serde::{Deserialize, Serialize};

const MIN_STALE_LOCK_AGE: Duration = Duration::from_secs(60);

/// Holds the lock file's path until the lock is released.
pub struct EnrollmentLock(Option<PathBuf>);

/// The result of an attempt to delete a file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DeletionOutcome {
    Deleted,
    Missing,
    Retained,
    /// The file was unlinked, but syncing its directory failed.
    NotDurable,
}

pub fn delete_file(path: &Path) -> DeletionOutcome {
    match files::remove(path) {
        Ok(()) => DeletionOutcome::Deleted,
        Err(_) if path.exists() => DeletionOutcome::Retained,
        Err(cause) if cause.kind() == ErrorKind::NotFound => DeletionOutcome::Missing,
        Err(_) => DeletionOutcome::NotDurable,
    }
}

#[derive(Serialize, Deserialize)]
struct LockHolder {
    host: String,
    pid: i32,
}

impl EnrollmentLock {
    pub fn acquire(enrollment_path: &Path, may_recover: bool) -> Result<Self> {
        let path = enrollment_path.with_added_extension("lock");
        if may_recover && path.exists() {
            remove_stale_lock(&path)?;
        }
        let holder =
            LockHolder { host: get_hostname(), pid: process::getpid().as_raw_nonzero().get() };
        match files::write(&path, &serde_json::to_vec(&holder)?, IfExists::Fail) {
            Ok(()) => Ok(Self(Some(path))),
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => bail!(
                "the lock {} is held; if its holder has crashed, wait 60 seconds and add --recover-lock",
                path.display()
            ),
            Err(cause) => Err(ClientError::with_path(&path)(cause).into()),
        }
    }

    pub fn release(&mut self) -> DeletionOutcome {
        self.0.take().map_or(DeletionOutcome::Missing, |path| delete_file(&path))
    }
}

impl Drop for EnrollmentLock {
    fn drop(&mut self) {
        self.release();
    }
}

fn remove_stale_lock(path: &Path) -> Result<()> {
    // Without a kernel lock on the directory, concurrent recoveries could delete each other's lock.
    let directory = std::path::absolute(path).map(|path| path.with_file_name("."));
    let directory = directory.and_then(fs::File::open).map_err(ClientError::with_path(path))?;
    directory.lock().map_err(ClientError::with_path(path))?;

    let metadata = fs::symlink_metadata(path).map_err(ClientError::with_path(path))?;
    let holder =
        fs::read(path).ok().and_then(|json| serde_json::from_slice::<LockHolder>(&json).ok());
    let is_same_user = files::is_owned_by_current_user(&metadata);
    let name = path.display();
    let Some(holder) = holder.filter(|holder| is_same_user && holder.host == get_hostname()) else {
        bail!("the lock {name} is held by another host or user");
    };
    let age = metadata.modified().ok().and_then(|time| time.elapsed().ok());
    ensure!(age >= Some(MIN_STALE_LOCK_AGE), "the lock {name} is not yet 60 seconds old");
    let probe = Pid::from_raw(holder.pid.max(0)).map(process::test_kill_process);
    let has_exited = probe == Some(Err(Errno::SRCH));
    ensure!(has_exited, "the lock {name} is held; process {} is still running", holder.pid);
    Ok(fs::remove_file(path).map_err(ClientError::with_path(path))?)
}

fn get_hostname() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}
