//! The client's retry loop. Each caller supplies the attempt and the policy.
//!
//! A failure is *ambiguous* if the backend may have committed the request, as after a timeout.
//!
//! Invariant: all attempts at one commit carry the same operation id, so it takes effect at most
//! once.

use std::time::Duration;

use bridge_model::OperationId;
use bridge_protocol::{ApiError, Effect, ErrorCode, Spec};
use bytes::Bytes;

use crate::{ClientError, Result};

/// The failed attempts of one call so far.
#[derive(Clone, Copy, Default)]
pub struct Failures {
    pub count: u32,
    /// Whether the call is a commit, and any of its failures was ambiguous.
    pub is_ambiguous: bool,
}

/// Repeats `attempt` until it succeeds, or until `get_delay` returns `None` for its error.
pub async fn retry_call<T, F: Future<Output = Result<T>>>(
    mut attempt: impl FnMut() -> F,
    mut get_delay: impl FnMut(&ClientError) -> Option<Duration>,
) -> Result<T> {
    loop {
        let delay = match attempt().await {
            Ok(output) => return Ok(output),
            Err(error) => get_delay(&error).ok_or(error)?,
        };
        tokio::time::sleep(delay).await;
    }
}

/// Like [`retry_call`], but passes `attempt` an operation id if `spec` commits, and fails with
/// [`ClientError::OutcomeUnknown`] if an ambiguous failure was never resolved.
pub async fn retry_operation<F: Future<Output = Result<Bytes>>>(
    spec: &Spec,
    mut attempt: impl FnMut(Option<OperationId>) -> F,
    mut get_delay: impl FnMut(&ClientError, Failures) -> Option<Duration>,
) -> Result<Bytes> {
    let operation_id = (spec.effect == Effect::Commit).then(|| OperationId(uuid::Uuid::now_v7()));
    let mut failures = Failures::default();
    let record_failure = |error: &ClientError| {
        failures.count += 1;
        failures.is_ambiguous |= operation_id.is_some() && error.is_ambiguous();
        get_delay(error, failures)
    };
    let result = retry_call(|| attempt(operation_id), record_failure).await;
    result.map_err(|error| match (error, operation_id) {
        (ClientError::Refused(error), _) if is_definitive(&error) => error.into(),
        (error, Some(operation)) if failures.is_ambiguous => {
            ClientError::OutcomeUnknown { operation, cause: error.into() }
        }
        (error, _) => error,
    })
}

/// Whether `error` proves that no earlier attempt committed, because the backend would otherwise
/// have returned that attempt's result. Authentication and rate limits precede that lookup.
fn is_definitive(error: &ApiError) -> bool {
    error.status < 500 && !matches!(error.code(), ErrorCode::Unauthorized | ErrorCode::RateLimited)
}
