//! The results of the last attempts to reach the gateway, in a file that an agent's processes share.
//!
//! Losing the file, or one of two concurrent updates, causes only an early retry.

use std::time::Duration;

use bridge_journal::Backoff;
use bridge_model::Timestamp;
use bridge_protocol::{ApiError, ErrorCode, ErrorDetails};
use bridge_store::files;
use serde::{Deserialize, Serialize};

use super::directory::EdgeDirectory;
use crate::{ClientError, Result, now};

const FILE_NAME: &str = "progress-1.json";
const RETRY_BACKOFF: Backoff =
    Backoff { initial_delay: Duration::from_millis(500), max_delay: Duration::from_secs(30) };

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SyncState {
    pub last_attempt_at: Option<Timestamp>,
    pub last_outbound_at: Option<Timestamp>,
    pub last_inbound_at: Option<Timestamp>,
    pub last_error: Option<String>,
    /// Set from a failed send until the next successful one.
    #[serde(rename = "setback")]
    pub backoff: Option<BackoffState>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BackoffState {
    #[serde(rename = "failures")]
    pub failure_count: u32,
    #[serde(rename = "at")]
    failed_at: Timestamp,
    /// The expiry of the gateway's `Retry-After`, which delays every attempt.
    #[serde(rename = "heldUntil")]
    retry_after_expires_at: Timestamp,
    /// The end of the backoff, which delays only background attempts.
    next_retry_at: Timestamp,
    /// The start of the current unbroken series of internal errors.
    pub internal_errors_since: Option<Timestamp>,
}

impl SyncState {
    pub fn read(directory: &EdgeDirectory) -> Self {
        let Ok(json) = std::fs::read(directory.path.join(FILE_NAME)) else {
            return Self::default();
        };
        let mut state: Self = serde_json::from_slice(&json).unwrap_or_default();
        // A clock that moved backwards must not extend the backoff.
        state.backoff.take_if(|backoff| backoff.failed_at > now());
        state
    }

    pub fn update(directory: &EdgeDirectory, modify: impl FnOnce(&mut Self)) {
        let mut state = Self::read(directory);
        state.last_attempt_at = Some(now());
        modify(&mut state);
        let json = serde_json::json!(state).to_string();
        if directory.create_if_missing().is_ok() {
            let _ = files::write_unsynced(&directory.path.join(FILE_NAME), json.as_bytes());
        }
    }

    pub fn record_send_success(&mut self) {
        self.last_outbound_at = Some(now());
        self.last_error = None;
        self.backoff = None;
    }

    pub fn record_send_failure(&mut self, error: &ClientError) {
        let failed_at = now();
        let previous = self.backoff.as_ref();
        let failure_count = previous.map_or(0, |backoff| backoff.failure_count).saturating_add(1);
        let since = previous.and_then(|backoff| backoff.internal_errors_since).unwrap_or(failed_at);
        let to_expiry = |delay: Duration| failed_at.plus_ms(delay.as_millis() as i64);
        let is_internal_error = error.code() == Some(ErrorCode::InternalError);
        self.last_error = Some(error.to_string());
        self.backoff = Some(BackoffState {
            failure_count,
            failed_at,
            retry_after_expires_at: to_expiry(error.retry_after()),
            next_retry_at: to_expiry(
                RETRY_BACKOFF.delay_after(failure_count).max(error.retry_after()),
            ),
            internal_errors_since: is_internal_error.then_some(since),
        });
    }

    /// The time until the gateway's `Retry-After` expires.
    pub fn get_retry_after(&self) -> Duration {
        let expiry =
            self.backoff.as_ref().map_or(0, |backoff| backoff.retry_after_expires_at.millis());
        Duration::from_millis((expiry - now().millis()).try_into().unwrap_or(0))
    }

    /// Fails with `rate_limited` until the gateway's last `Retry-After` has expired.
    pub fn check_retry_after(&self) -> Result<()> {
        let retry_after = self.get_retry_after();
        if retry_after.is_zero() {
            return Ok(());
        }
        let seconds = retry_after.as_millis().div_ceil(1000) as u64;
        let details =
            ErrorDetails { retry_after_seconds: Some(seconds), ..ErrorDetails::default() };
        let message = format!("the gateway's Retry-After expires in {seconds} s");
        let error = ApiError::new(ErrorCode::RateLimited, message);
        Err(error.with(|body| body.details = Some(details)).into())
    }

    /// Returns `None` once the backoff has expired.
    pub fn get_next_retry_at(&self) -> Option<Timestamp> {
        self.backoff.as_ref().map(|backoff| backoff.next_retry_at).filter(|time| *time > now())
    }
}
