//! Client errors. The variant tells the caller whether a change may have been made.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bridge_model::OperationId;
use bridge_protocol::{ApiError, ErrorCode};
use bridge_store::StoreError;
use bridge_store::connection::NodeError;

const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    /// The backend responded with this error.
    #[error(transparent)]
    Refused(#[from] ApiError),
    /// Nothing was sent.
    #[error("{0}")]
    Settings(String),
    /// Nothing was sent.
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("{}: {cause}", .path.display())]
    File { path: PathBuf, cause: io::Error },
    /// The message was not queued.
    #[error("the outbox {} cannot be used: {problem}", .path.display())]
    Outbox { path: PathBuf, problem: String },
    /// No response was received. When a [`crate::Client`] returns this, nothing was changed.
    #[error("no response was received: {0}")]
    Unanswered(String),
    /// Nothing was sent.
    #[error("the gateway cannot be reached, so nothing was done: {0}")]
    Unreachable(String),
    #[error("protocol_mismatch: the gateway's URL does not support protocol 2.1: {0}")]
    Protocol(String),
    /// The change was either made completely or not made.
    #[error("the change may or may not have been recorded (operation {operation}): {cause}")]
    OutcomeUnknown { operation: OperationId, cause: Box<Self> },
}

impl From<NodeError> for ClientError {
    fn from(error: NodeError) -> Self {
        match error {
            NodeError::Store(error) => Self::Store(error),
            NodeError::Rejected(error) => Self::Refused(error),
            NodeError::NoResponse(cause) => Self::Unanswered(cause),
        }
    }
}

impl ClientError {
    pub fn code(&self) -> Option<ErrorCode> {
        match self {
            Self::Refused(error) => Some(error.code()),
            _ => None,
        }
    }

    /// Whether the backend is unreachable, overloaded or failing, so that a later call may succeed.
    pub fn is_outage(&self) -> bool {
        match self {
            Self::Unanswered(_) | Self::Unreachable(_) => true,
            Self::OutcomeUnknown { cause, .. } => cause.is_outage(),
            Self::Refused(error) => error.status >= 500 || error.code() == ErrorCode::RateLimited,
            _ => false,
        }
    }

    /// The backend's `Retry-After`, limited to an hour. Zero if it sent none.
    pub fn retry_after(&self) -> Duration {
        let Self::Refused(error) = self else { return Duration::ZERO };
        Duration::from_secs(error.retry_after_seconds().unwrap_or(0)).min(MAX_RETRY_AFTER)
    }

    pub fn with_path(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::File { path: path.into(), cause }
    }

    pub fn no_response(cause: impl ToString) -> Self {
        Self::Unanswered(cause.to_string())
    }

    /// Converts the error of a step that precedes the request, which therefore was not sent.
    pub(crate) fn into_unsent(self) -> Self {
        match self {
            Self::Unanswered(cause) => Self::Unreachable(cause),
            error => error,
        }
    }

    pub(crate) fn is_rate_limit(&self) -> bool {
        self.code() == Some(ErrorCode::RateLimited)
    }

    /// Whether an immediate retry of the same request may succeed.
    pub(crate) fn is_transient(&self) -> bool {
        matches!(self, Self::Unanswered(_)) || self.code().is_some_and(ErrorCode::is_transient)
    }

    /// Whether the backend may have committed the request despite this error.
    pub(crate) fn is_ambiguous(&self) -> bool {
        matches!(self, Self::Unanswered(_))
            || matches!(
                self.code(),
                Some(ErrorCode::MutationOutcomeUnknown | ErrorCode::InternalError)
            )
    }
}
