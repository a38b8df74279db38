//! Input defaults and validation that several handlers share.

use bridge_model::PageLimit;
use bridge_model::limits::MAX_PAGE_ROWS;
use bridge_protocol::operations::DEFAULT_PAGE_LIMIT;
use bridge_protocol::{ApiError, Result};

pub fn to_page_size(limit: Option<PageLimit>) -> usize {
    limit.unwrap_or(DEFAULT_PAGE_LIMIT).get() as usize
}

pub fn require_batch_size(field: &str, entry_count: usize) -> Result<()> {
    if (1..=MAX_PAGE_ROWS).contains(&entry_count) {
        return Ok(());
    }
    Err(ApiError::invalid(field, format!("must have 1 to {MAX_PAGE_ROWS} entries")))
}

/// The error for a nack that has no `error` field.
pub fn create_missing_error() -> ApiError {
    ApiError::invalid("error", "is required: give the reason for the failure")
}
