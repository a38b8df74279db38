//! Stores a client's [`NotificationState`] in a file that all of its hooks share.
//!
//! Invariant: a hook holds an exclusive lock from before it polls the inbox until it has recorded
//! its notice, so two hooks never announce the same item. The write is neither atomic nor synced,
//! because a lost or corrupt file only repeats a notice.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bridge_client::{ClientError, Result};
use bridge_store::files;

use super::state::NotificationState;

/// The number is the format version. A release with another format uses a separate file.
const STATE_FILE_NAME: &str = "notices-1.json";
const LOCK_FILE_NAME: &str = "notices.lock";
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(2);

pub struct LockedStateFile {
    pub state: NotificationState,
    saved_state: NotificationState,
    path: PathBuf,
    _lock: File,
}

impl LockedStateFile {
    /// Waits for the lock in `directory`, and reads the state.
    pub async fn open(directory: &Path) -> Result<Self> {
        let to_error = ClientError::with_path(directory);
        files::create_directory(directory).map_err(&to_error)?;
        let lock = loop {
            match files::lock(&directory.join(LOCK_FILE_NAME), Duration::ZERO).map_err(&to_error)? {
                Some(lock) => break lock,
                None => tokio::time::sleep(LOCK_POLL_INTERVAL).await,
            }
        };
        let path = directory.join(STATE_FILE_NAME);
        let state: NotificationState =
            serde_json::from_slice(&fs::read(&path).unwrap_or_default()).unwrap_or_default();
        Ok(Self { saved_state: state.clone(), state, path, _lock: lock })
    }

    /// Writes the state if it has changed, and releases the lock.
    pub fn save_state(self) -> Result<()> {
        if self.state == self.saved_state {
            return Ok(());
        }
        // Overwrites and then truncates, because ext4 flushes a file that is replaced by a rename
        // or truncated to zero.
        let write_file = || {
            let mut file =
                File::options().write(true).create(true).truncate(false).open(&self.path)?;
            let json = serde_json::to_vec(&self.state)?;
            file.write_all(&json)?;
            file.set_len(json.len() as u64)
        };
        write_file().map_err(ClientError::with_path(&self.path))
    }
}
