//! Validates the path of an enrollment file.
//!
//! Invariant: no other user can read or replace a directory between the enrollment directory and
//! the file, none is a symbolic link, and each has the same inode at every later step.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bridge_client::ClientError;
use bridge_client::settings::{PREFIX, Sources};
use bridge_store::files::{self, ANY_ACCESS, WRITE_ACCESS};

pub struct EnrollmentPath {
    path: PathBuf,
    /// The directories that were validated.
    directories: Vec<DirectoryId>,
}

struct DirectoryId {
    path: PathBuf,
    device: u64,
    inode: u64,
}

impl EnrollmentPath {
    pub fn get_directory(sources: &Sources) -> PathBuf {
        sources.get_path_or_default("ENROLLMENT_DIR", "enrollments")
    }

    /// Validates a `path` inside the enrollment directory. Creates missing parents if `may_create`.
    pub fn in_enrollment_directory(
        sources: &Sources,
        path: &Path,
        may_create: bool,
    ) -> Result<Self> {
        let root: PathBuf = Self::get_directory(sources).components().collect();
        let path = std::path::absolute(path).map_err(ClientError::with_path(path))?;
        let is_normalized = |rest: &&Path| {
            rest.file_name().is_some()
                && rest.components().all(|component| matches!(component, Component::Normal(_)))
        };
        // A relative `path` was joined to the current directory, whose symbolic links are resolved.
        let roots = [Some(root.clone()), root.canonicalize().ok()].into_iter().flatten();
        let relative_path =
            roots.filter_map(|root| path.strip_prefix(root).ok()).find(is_normalized);
        let relative_path = relative_path.with_context(|| {
            let remedy = format!("keep it there, or set {PREFIX}ENROLLMENT_DIR");
            format!("{} is outside {}; {remedy}", path.display(), root.display())
        })?;

        let mut next = root;
        let mut directories = Vec::new();
        for component in relative_path {
            if may_create && fs::symlink_metadata(&next).is_err() {
                files::create_directory(&next).map_err(ClientError::with_path(&next))?;
            }
            directories.push(validate_directory(&next, ANY_ACCESS)?);
            next.push(component);
        }
        Ok(Self { path: next, directories })
    }

    /// Validates a `path` in any directory that only the current user can write to.
    pub fn from_external_path(path: &Path) -> Result<Self> {
        let path = std::path::absolute(path).map_err(ClientError::with_path(path))?;
        let parts = path.parent().zip(path.file_name());
        let (directory, name) =
            parts.with_context(|| format!("{} is not a file", path.display()))?;
        let directory = directory.canonicalize().map_err(ClientError::with_path(directory))?;
        let directories = vec![validate_directory(&directory, WRITE_ACCESS)?];
        Ok(Self { path: directory.join(name), directories })
    }

    pub fn as_path(&self) -> &Path {
        &self.path
    }

    /// Returns the path, unless one of its directories was replaced after validation.
    pub(super) fn verify_path(&self) -> Result<&Path> {
        let is_replaced = |id: &&DirectoryId| {
            !fs::symlink_metadata(&id.path)
                .is_ok_and(|metadata| metadata.dev() == id.device && metadata.ino() == id.inode)
        };
        match self.directories.iter().find(is_replaced) {
            Some(id) => bail!("{} was replaced during this command; try again", id.path.display()),
            None => Ok(&self.path),
        }
    }
}

/// Fails unless the current user owns `directory`, and its mode has none of the `forbidden_bits`.
fn validate_directory(directory: &Path, forbidden_bits: u32) -> Result<DirectoryId> {
    let metadata = fs::symlink_metadata(directory).map_err(ClientError::with_path(directory))?;
    let name = directory.display();
    ensure!(metadata.is_dir(), "{name} must be a directory, and not a symbolic link");
    let is_private = files::is_private(&metadata, forbidden_bits);
    ensure!(is_private, "{name} holds a token, so it must be private to you; `chmod 700` it");
    Ok(DirectoryId { path: directory.into(), device: metadata.dev(), inode: metadata.ino() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replaced_directory_is_detected() {
        let home = tempfile::tempdir().unwrap();
        let directory = home.path().join("enrollments");
        files::create_directory(&directory).unwrap();
        let path = EnrollmentPath::from_external_path(&directory.join("a.json")).unwrap();
        assert!(path.verify_path().is_ok());

        fs::rename(&directory, home.path().join("moved")).unwrap();
        files::create_directory(&directory).unwrap();

        assert!(path.verify_path().unwrap_err().to_string().contains("replaced"));
    }
}
