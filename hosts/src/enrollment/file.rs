//! An open enrollment file. Its lock is held from the first read to the last write.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use bridge_client::ClientError;
use bridge_client::settings::parse_gateway_url;
use bridge_store::files::{self, IfExists};
use rustix::fs::OFlags;
use serde::Serialize;

use super::lock::{DeletionOutcome, EnrollmentLock, delete_file};
use super::{Enrollment, EnrollmentPath, EnrollmentState, SCHEMA, VERSION};

const MAX_FILE_BYTES: u64 = 64 << 10;

pub struct EnrollmentFile {
    path: EnrollmentPath,
    enrollment: Enrollment,
    lock: EnrollmentLock,
}

/// The result of deleting a consumed file and its lock. A failure does not undo the installation.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CleanupReport {
    pub enrollment_deleted: bool,
    enrollment_status: &'static str,
    lock_release_status: &'static str,
    /// Set if the file could not be deleted. It no longer contains the token.
    #[serde(skip_serializing_if = "Option::is_none")]
    enrollment_file: Option<PathBuf>,
}

impl EnrollmentFile {
    pub(super) fn create(path: EnrollmentPath, enrollment: Enrollment) -> Result<Self> {
        let file =
            Self { lock: EnrollmentLock::acquire(path.verify_path()?, false)?, path, enrollment };
        file.write_file(IfExists::Fail).map(|()| file)
    }

    /// With `recover_lock`, a stale lock is replaced.
    pub(crate) fn open(path: EnrollmentPath, recover_lock: bool) -> Result<Self> {
        // Validated before locking too, so that no lock file is created for a mistyped path.
        read_enrollment(path.as_path())?;
        let lock = EnrollmentLock::acquire(path.verify_path()?, recover_lock)?;
        Ok(Self { enrollment: read_enrollment(path.verify_path()?)?, path, lock })
    }

    pub(super) fn path(&self) -> &Path {
        self.path.as_path()
    }

    pub(crate) fn enrollment(&self) -> &Enrollment {
        &self.enrollment
    }

    pub(crate) fn is_consumed(&self) -> bool {
        self.enrollment.state == EnrollmentState::Consumed
    }

    /// Writes the next revision. Fails if a program that ignores the lock has changed the file.
    pub(super) fn write_revision(&mut self, change: impl FnOnce(&mut Enrollment)) -> Result<()> {
        let path = self.path.verify_path()?;
        let is_unchanged = read_enrollment(path)? == self.enrollment;
        ensure!(is_unchanged, "{} was changed by another program; try again", path.display());
        change(&mut self.enrollment);
        self.enrollment.revision += 1;
        self.write_file(IfExists::Replace)
    }

    pub(crate) fn begin_consuming(&mut self) -> Result<()> {
        self.write_revision(|enrollment| enrollment.state = EnrollmentState::Consuming)
    }

    /// Removes the token from the file, and then tries to delete the file.
    pub(crate) fn finish_consuming(mut self) -> Result<CleanupReport> {
        if !self.is_consumed() {
            self.write_revision(|enrollment| {
                enrollment.state = EnrollmentState::Consumed;
                enrollment.token = None;
            })?;
        }
        let deletion = self.delete_file();
        Ok(CleanupReport {
            enrollment_deleted: matches!(
                deletion,
                DeletionOutcome::Deleted | DeletionOutcome::NotDurable
            ),
            enrollment_status: match deletion {
                DeletionOutcome::Deleted => "consumed",
                DeletionOutcome::Missing => "consumed-file-missing",
                DeletionOutcome::Retained => "consumed-file-retained",
                DeletionOutcome::NotDurable => "consumed-deletion-durability-unknown",
            },
            lock_release_status: match self.lock.release() {
                DeletionOutcome::Deleted | DeletionOutcome::Missing => "released",
                DeletionOutcome::Retained => "retained",
                DeletionOutcome::NotDurable => "durability-unknown",
            },
            enrollment_file: (deletion == DeletionOutcome::Retained).then(|| self.path().into()),
        })
    }

    pub(super) fn delete_file(&self) -> DeletionOutcome {
        self.path.verify_path().map_or(DeletionOutcome::Retained, delete_file)
    }

    fn write_file(&self, if_exists: IfExists) -> Result<()> {
        let path = self.path.verify_path()?;
        // A temporary file from a crashed write may contain the token.
        files::remove_temporary_files(path).map_err(ClientError::with_path(path))?;
        let json = serde_json::to_vec_pretty(&self.enrollment)?;
        Ok(files::write(path, &json, if_exists).map_err(ClientError::with_path(path))?)
    }
}

fn read_enrollment(path: &Path) -> Result<Enrollment> {
    let name = path.display();
    let text =
        io::read_to_string(open_private_file(path)?).map_err(ClientError::with_path(path))?;
    // Only the line number is reported, because serde's message could quote the token.
    let enrollment: Enrollment = serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|cause| anyhow!("{name} is not an enrollment (line {})", cause.line()))?;
    let is_supported = enrollment.schema == SCHEMA && enrollment.version == VERSION;
    ensure!(is_supported, "{name} is not an enrollment of a version that this release reads");
    parse_gateway_url(&enrollment.input.gateway_url)
        .map_err(|reason| anyhow!("{name} has a gateway URL that {reason}"))?;
    Ok(enrollment)
}

fn open_private_file(path: &Path) -> Result<File> {
    let name = path.display();
    let file = match files::open_without_following(path, OFlags::RDONLY) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => bail!("{name} does not exist"),
        result => result.map_err(ClientError::with_path(path))?,
    };
    let file = file.with_context(|| format!("{name} is a symbolic link; pass its target"))?;
    let metadata = file.metadata().map_err(ClientError::with_path(path))?;
    ensure!(metadata.is_file() && metadata.len() <= MAX_FILE_BYTES, "{name} is not an enrollment");
    let is_private = files::is_private(&metadata, files::ANY_ACCESS);
    ensure!(is_private, "{name} holds a token, so it must be private to you; `chmod 600` it");
    Ok(file)
}
