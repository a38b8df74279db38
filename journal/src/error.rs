//! The journal's errors. Each variant states what the caller may assume about its write.

use std::io;

use bridge_model::Sequence;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum JournalError {
    /// Nothing was written.
    #[error("another writer appended first; read the tail and decide again")]
    Conflict,
    /// Nothing was written.
    #[error("the disk that holds the journal is full, so nothing was written; free some space")]
    Full,
    /// Nothing was written.
    #[error("the journal is unavailable, and nothing was written: {0}")]
    Unavailable(String),
    /// Nothing was written.
    #[error("the database denied the request, and nothing was written: {0}")]
    Denied(String),
    /// Nothing was written.
    #[error(
        "the database has failed over or been restored, and may have lost events; reopen the workspace"
    )]
    Rewound,
    /// Either all of the records were stored or none was. Reopen the log to determine which.
    #[error("the journal could not confirm a write: {0}")]
    OutcomeUnknown(String),
    #[error(transparent)]
    Corrupted(#[from] Corruption),
    /// The data was written by a later release or another program, and was not modified.
    #[error("{0}")]
    Unsupported(String),
}

/// History that does not match its hashes. Corruption is reported, and never repaired.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the journal is damaged at sequence {sequence} ({location}): {cause}; \
     nothing was changed, and this workspace stays stopped until it is restored from a copy"
)]
pub struct Corruption {
    pub sequence: Sequence,
    /// The file and byte offset, or the database row.
    pub location: String,
    pub cause: String,
}

/// Use this only for errors that occur before anything is written.
impl From<io::Error> for JournalError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::Full,
            _ => Self::Unavailable(error.to_string()),
        }
    }
}
