//! The errors of verification, backup and restore. After any of them, no output has been published.

use std::io;
use std::path::PathBuf;

use bridge_journal::{Corruption, DatabaseSetupError, JournalError};
use bridge_model::{MessageId, Name, Sequence};
use bridge_projections::IndexError;
use bridge_store::StoreError;
use bridge_store::connection::NodeError;
use bridge_store::staged::FileError;

#[derive(Debug, thiserror::Error)]
pub enum RecoveryError {
    #[error(
        "history is damaged at sequence {} ({}): {}; nothing was changed, and docs/recovery.md \
         describes the next steps",
        .0.sequence, .0.location, .0.cause
    )]
    Corrupted(Corruption),
    #[error(
        "the journal no longer has the anchored event at sequence {sequence}: history has been \
         truncated, rewritten, or restored to an earlier point"
    )]
    AnchorLost { sequence: Sequence },
    #[error("{} {reason}", .path.display())]
    InvalidBundle { path: PathBuf, reason: String },
    #[error(
        "workspace {0} does not continue from the base backup, which is of another journal or \
         from before a restore; take a full backup"
    )]
    Diverged(Name),
    #[error("there is no workspace {0} here; `replay verify` lists them")]
    UnknownWorkspace(Name),
    #[error("{0} is a message id, not a delivery id; give it as --message-id")]
    MessageIdAsDeliveryId(MessageId),
    #[error("each workspace has its own sequences, so name one with --workspace, or give a time")]
    AmbiguousSequence,
    #[error(
        "{0} holds events or other files, and was not modified; the target of a restore must be \
         new, an empty directory, or a store without events"
    )]
    TargetNotEmpty(String),
    #[error(
        "{} is in use, and was not modified; stop its gateway, and restore again ({cause})",
        .path.display()
    )]
    TargetInUse { path: PathBuf, cause: NodeError },
    #[error("the index could not be written; check that its disk has free space")]
    NoIndex,
    /// The error of each workspace that failed verification. There is at least one.
    #[error("{}", format_workspace_errors(.0))]
    Verification(Vec<(Name, Self)>),
    #[error(transparent)]
    Index(#[from] IndexError),
    #[error(transparent)]
    Journal(JournalError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Database(#[from] DatabaseSetupError),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

fn format_workspace_errors(errors: &[(Name, RecoveryError)]) -> String {
    let messages = errors.iter().map(|(name, error)| format!("workspace {name}: {error}"));
    messages.collect::<Vec<_>>().join("; ")
}

impl From<JournalError> for RecoveryError {
    fn from(error: JournalError) -> Self {
        match error {
            JournalError::Corrupted(corruption) => Self::Corrupted(corruption),
            other => Self::Journal(other),
        }
    }
}

impl RecoveryError {
    /// Returns the error code that scripts see, or `None` to use the command's default code.
    pub fn code(&self) -> Option<&'static str> {
        match self {
            Self::Corrupted(_) => Some("HISTORY_DAMAGED"),
            Self::AnchorLost { .. } => Some("ANCHOR_LOST"),
            Self::InvalidBundle { .. } | Self::Diverged(_) => Some("INVALID_BUNDLE"),
            Self::UnknownWorkspace(_)
            | Self::AmbiguousSequence
            | Self::MessageIdAsDeliveryId(_) => Some("INVALID_OPTION"),
            Self::TargetNotEmpty(_) | Self::Database(DatabaseSetupError::NotEmpty) => {
                Some("TARGET_EXISTS")
            }
            Self::TargetInUse { .. } => Some("TARGET_IN_USE"),
            Self::Verification(errors) => errors.first()?.1.code(),
            Self::File(error) => error.code(),
            _ => None,
        }
    }
}
