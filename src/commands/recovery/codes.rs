//! The error codes of `archive`, `dr` and `replay`, by which scripts distinguish failures.

use anyhow::Error;
use bridge_archive::ArchiveError;
use bridge_dr::RecoveryError;
use bridge_store::staged::FileError;
use clap::error::ErrorKind;

use crate::arguments::UsageError;
use crate::storage::MissingDatabaseUrl;

/// An error that a command detects itself, such as an invalid combination of flags.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(super) struct CodedError {
    code: &'static str,
    message: String,
}

impl CodedError {
    pub fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }
}

/// Returns `None` unless `command` is `archive`, `dr` or `replay`.
pub fn get_error_code(command: &str, error: &Error) -> Option<&'static str> {
    let default_code = match command {
        "archive" => "ARCHIVE_OPERATION_FAILED",
        "dr" => "DR_OPERATION_FAILED",
        "replay" => "REPLAY_FAILED",
        _ => return None,
    };
    (error.downcast_ref().map(|error: &CodedError| error.code))
        .or_else(|| error.is::<MissingDatabaseUrl>().then_some("MISSING_AUTHORITY"))
        .or_else(|| error.downcast_ref().map(ArchiveError::code))
        .or_else(|| error.downcast_ref().and_then(RecoveryError::code))
        .or_else(|| error.downcast_ref().and_then(FileError::code))
        .or_else(|| error.downcast_ref().map(get_usage_error_code))
        .or(Some(default_code))
}

fn get_usage_error_code(error: &UsageError) -> &'static str {
    let argument = error.argument.as_deref().unwrap_or_default();
    match (error.kind, argument.split(' ').next()) {
        (
            ErrorKind::InvalidSubcommand
            | ErrorKind::MissingSubcommand
            | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand,
            _,
        ) => "INVALID_COMMAND",
        (ErrorKind::MissingRequiredArgument, _) => "MISSING_OPTION",
        (ErrorKind::InvalidValue, _) => "MISSING_OPTION_VALUE",
        (ErrorKind::UnknownArgument, _) if !argument.starts_with('-') => "INVALID_ARGUMENT",
        (ErrorKind::ValueValidation, Some("--provider")) => "INVALID_PROVIDER",
        (ErrorKind::ValueValidation, Some("--request-id")) => "INVALID_REQUEST_ID",
        _ => "INVALID_OPTION",
    }
}
