//! Engine errors, classified by what the caller can assume about the outcome.

use bridge_journal::JournalError;
use bridge_model::authority::AdminError;
use bridge_model::{DomainError, ValidationError};
use bridge_projections::IndexError;
use bridge_protocol::{ApiError, ErrorCode};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The request had no effect, and a retry fails in the same way.
    #[error(transparent)]
    Rejected(#[from] DomainError),
    /// The request had no effect.
    #[error("too many requests are waiting, so this one was not started; try again shortly")]
    Overloaded,
    /// The request had no effect.
    #[error("the workspace is restarting, so nothing was done; try again shortly")]
    Restarting,
    /// The request had no effect.
    #[error("the journal's disk is full, so nothing was written; free some space and try again")]
    StorageFull,
    /// The request had no effect.
    #[error("the journal is unavailable, so nothing was written: {0}")]
    Unavailable(String),
    /// The change was committed completely or not at all. A retry with the same operation id is safe.
    #[error("the change may or may not have been recorded: {0}")]
    OutcomeUnknown(String),
    /// The journal is corrupt. The workspace stays stopped until an operator intervenes.
    #[error("{0}")]
    Corrupted(String),
    /// The workspace was written by a later release.
    #[error("{0}")]
    Unsupported(String),
}

impl Error {
    /// Whether the error persists after a restart of the workspace.
    pub(crate) fn is_permanent(&self) -> bool {
        matches!(self, Self::Corrupted(_) | Self::Unsupported(_))
    }

    /// Converts an error that occurred after a commit, so that it does not state that nothing was
    /// written.
    pub(crate) fn into_post_commit(self) -> Self {
        if self.is_permanent() { self } else { Self::interrupted() }
    }

    /// Separates the rejection of one part of a batch (the inner error) from a failure of the whole
    /// batch (the outer error).
    pub(crate) fn split_rejection<T>(
        result: Result<T, Self>,
    ) -> Result<Result<T, DomainError>, Self> {
        match result {
            Err(Self::Rejected(error)) => Ok(Err(error)),
            result => result.map(Ok),
        }
    }

    pub(crate) fn interrupted() -> Self {
        Self::OutcomeUnknown("the workspace stopped before it responded".into())
    }
}

impl From<JournalError> for Error {
    fn from(error: JournalError) -> Self {
        match error {
            JournalError::Conflict | JournalError::Rewound => Self::Restarting,
            JournalError::Full => Self::StorageFull,
            JournalError::Unavailable(cause) | JournalError::Denied(cause) => {
                Self::Unavailable(cause)
            }
            JournalError::OutcomeUnknown(cause) => Self::OutcomeUnknown(cause),
            JournalError::Corrupted(corruption) => Self::Corrupted(corruption.to_string()),
            JournalError::Unsupported(cause) => Self::Unsupported(cause),
        }
    }
}

/// Restarting the workspace rebuilds its index.
impl From<IndexError> for Error {
    fn from(_: IndexError) -> Self {
        Self::Restarting
    }
}

impl From<ValidationError> for Error {
    fn from(error: ValidationError) -> Self {
        Self::Rejected(error.into())
    }
}

impl From<AdminError> for Error {
    fn from(error: AdminError) -> Self {
        Self::Rejected(error.into())
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let code = match error {
            Error::Rejected(error) => return error.into(),
            Error::Overloaded => ErrorCode::Overloaded,
            Error::Restarting | Error::Unavailable(_) => ErrorCode::Unavailable,
            Error::StorageFull => ErrorCode::StorageFull,
            Error::OutcomeUnknown(_) => ErrorCode::MutationOutcomeUnknown,
            Error::Corrupted(_) | Error::Unsupported(_) => ErrorCode::WorkspaceStopped,
        };
        Self::new(code, error)
    }
}
