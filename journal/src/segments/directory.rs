//! The directory that holds one workspace's files, and their paths.

use std::io;
use std::path::{Path, PathBuf};

use bridge_model::{Name, Sequence};

use super::{ALIAS_DIRECTORY, SegmentJournal};
use crate::disk::Disk;
use crate::{Alias, Chain};

pub struct WorkspaceDirectory {
    pub journal: SegmentJournal,
    pub path: PathBuf,
    pub workspace: Name,
    pub chain: Chain,
}

impl WorkspaceDirectory {
    pub fn new(journal: &SegmentJournal, workspace: &Name) -> Self {
        // The prefix is for readability. The hash makes the name unique on any file system.
        let prefix: String =
            workspace.as_str().chars().filter(char::is_ascii_alphanumeric).take(40).collect();
        let hash = blake3::hash(workspace.as_str().as_bytes()).to_hex();
        Self {
            journal: journal.clone(),
            path: journal.root.join(format!("{prefix}-{}", &hash[..32])),
            workspace: workspace.clone(),
            chain: Chain::new(workspace),
        }
    }

    pub fn disk(&self) -> &(dyn Disk + 'static) {
        &*self.journal.disk
    }

    pub fn create(&self) -> io::Result<()> {
        self.disk().create_directory_durably(&self.journal.root)?;
        self.disk().create_directory_durably(&self.path)
    }

    pub fn list_segments(&self) -> io::Result<Vec<Sequence>> {
        list_segments(self.disk(), &self.path)
    }

    pub fn segment_path(&self, first: Sequence) -> PathBuf {
        segment_path(&self.path, first)
    }

    pub fn offsets_path(&self, first: Sequence) -> PathBuf {
        self.segment_path(first).with_extension("offsets")
    }

    pub fn snapshot_part_path(&self, number: u32) -> PathBuf {
        self.path.join(format!("snapshot-{number:06}"))
    }

    /// Formats a position in the segment that starts at `first`, for an error message.
    pub fn format_location(&self, first: Sequence, offset: usize) -> String {
        format!("byte {offset} of {}", self.segment_path(first).display())
    }

    pub fn write_alias(&self, alias: &Alias) -> io::Result<()> {
        self.disk().create_directory_durably(&self.journal.root.join(ALIAS_DIRECTORY))?;
        let name = self.workspace.as_str().as_bytes();
        self.disk().write_atomically(&self.journal.alias_path(alias), name).map(drop)
    }
}

pub fn segment_path(directory: &Path, first: Sequence) -> PathBuf {
    directory.join(format!("{first:020}.segment"))
}

/// Returns the first sequence of each segment in `directory`, in ascending order.
pub fn list_segments(disk: &dyn Disk, directory: &Path) -> io::Result<Vec<Sequence>> {
    let names = disk.list(directory)?;
    let mut segments: Vec<Sequence> =
        names.iter().filter_map(|name| name.strip_suffix(".segment")?.parse().ok()).collect();
    segments.sort_unstable();
    Ok(segments)
}
