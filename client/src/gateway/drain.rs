//! *Drains* the outbox: sends its messages to the gateway, in order.
//!
//! Invariant: a message is sent only after the gateway has responded for all earlier messages, or
//! in the same commit as those. A delayed request can therefore duplicate, but never reorder.

use std::fs::File;
use std::time::{Duration, Instant};

use bridge_model::limits;
use bridge_protocol::operations::{BatchInput, BatchResult, PublishBatch, PublishOutput};
use bridge_protocol::{ApiError, ErrorBody, ErrorCode};
use parking_lot::Mutex;

use super::Edge;
use super::handshake::ServerKind;
use super::outbox::{Queued, SendResult};
use super::sync_state::SyncState;
use crate::batcher::MAX_BATCH_BYTES;
use crate::client::decode_output;
use crate::{ClientError, Result, now};

/// How many messages are sent to a basic gateway, one per request, before the queue is updated.
const BASIC_BATCH_SIZE: usize = 16;
/// After this time a process drains without the lock, because its holder may be suspended.
const DRAIN_LOCK_TIMEOUT: Duration = Duration::from_secs(2);
const DRAIN_LOCK_POLL_INTERVAL: Duration = Duration::from_millis(5);
const OUTBOX_POLL_INTERVAL: Duration = Duration::from_millis(250);
/// The TypeScript gateway returns an internal error for some messages on every attempt. A message
/// that fails like that for this long is blocked.
const INTERNAL_ERROR_TIMEOUT_MS: i64 = 10 * 60 * 1000;

#[derive(Clone, Copy, Debug, Default)]
pub struct DrainCounts {
    pub created: usize,
    /// Messages that the gateway already had.
    pub deduplicated: usize,
    pub blocked: usize,
}

enum SendOutcome {
    Created,
    Deduplicated,
    Rejected(Box<ErrorBody>),
}

impl SendOutcome {
    fn from_created(is_created: bool) -> Self {
        if is_created { Self::Created } else { Self::Deduplicated }
    }
}

impl Edge {
    pub(super) async fn drain_all(&self) -> Result<()> {
        if !self.outbox.may_have_pending()? {
            return Ok(());
        }
        Box::pin(self.drain_outbox(usize::MAX, &Mutex::default())).await
    }

    /// Sends until the outbox is empty, the sum of `counts` reaches `max_count`, or a send fails.
    pub(super) async fn drain_outbox(
        &self,
        max_count: usize,
        counts: &Mutex<DrainCounts>,
    ) -> Result<()> {
        loop {
            let DrainCounts { created, deduplicated, blocked } = *counts.lock();
            let remaining_count = max_count.saturating_sub(created + deduplicated + blocked);
            if remaining_count == 0 || !self.outbox.may_have_pending()? {
                return Ok(());
            }
            SyncState::read(&self.directory).check_retry_after()?;
            let _lock = self.acquire_drain_lock().await?;
            let result = self.send_next_batch(remaining_count, counts).await;
            result.inspect_err(|error| self.record_send_failure(error))?;
        }
    }

    /// Drains the outbox whenever it has messages and its backoff has expired.
    pub async fn keep_draining(&self) -> ! {
        loop {
            let has_pending = self.outbox.may_have_pending().unwrap_or(false);
            if has_pending && SyncState::read(&self.directory).get_next_retry_at().is_none() {
                // A failure has been recorded for `status`, and has extended the backoff.
                let _ = self.drain_all().await;
            }
            tokio::time::sleep(OUTBOX_POLL_INTERVAL).await;
        }
    }

    pub(super) fn record_send_failure(&self, error: &ClientError) {
        SyncState::update(&self.directory, |state| state.record_send_failure(error));
    }

    /// Polls, because a send's timeout must be able to cancel the wait.
    async fn acquire_drain_lock(&self) -> Result<Option<File>> {
        let started_at = Instant::now();
        loop {
            let lock = self.outbox.try_lock_drain()?;
            if lock.is_some() || started_at.elapsed() > DRAIN_LOCK_TIMEOUT {
                return Ok(lock);
            }
            tokio::time::sleep(DRAIN_LOCK_POLL_INTERVAL).await;
        }
    }

    /// Removes each message that got an outcome from the outbox, even if a later one fails.
    async fn send_next_batch(&self, max_count: usize, counts: &Mutex<DrainCounts>) -> Result<()> {
        let is_extended = self.remote.negotiate_protocol().await? == ServerKind::Extended;
        let batch_size = if is_extended { limits::MAX_PAGE_ROWS } else { BASIC_BATCH_SIZE };
        let batch = self.outbox.peek_batch(max_count.min(batch_size), MAX_BATCH_BYTES).await?;
        let mut outcomes = Vec::new();
        let has_attachments = batch.iter().any(|queued| !queued.message.attachments.is_empty());
        let result = if is_extended && !batch.is_empty() && !has_attachments {
            self.send_batch(&batch, &mut outcomes).await
        } else {
            self.send_individually(&batch, &mut outcomes).await
        };
        if outcomes.is_empty() {
            return result;
        }
        let mut results = Vec::new();
        for (queued, outcome) in batch.into_iter().zip(outcomes) {
            let mut error = None;
            match outcome {
                SendOutcome::Created => counts.lock().created += 1,
                SendOutcome::Deduplicated => counts.lock().deduplicated += 1,
                SendOutcome::Rejected(body) => {
                    counts.lock().blocked += 1;
                    error = Some(format!("{}: {}", body.code, body.message));
                }
            }
            results.push(SendResult { queued, error });
        }
        let backoff = SyncState::read(&self.directory).backoff;
        let attempt_count = backoff.map_or(0, |backoff| backoff.failure_count) + 1;
        self.outbox.dequeue_batch(results, attempt_count).await?;
        SyncState::update(&self.directory, SyncState::record_send_success);
        result
    }

    async fn send_batch(&self, batch: &[Queued], outcomes: &mut Vec<SendOutcome>) -> Result<()> {
        let messages = batch.iter().map(|queued| queued.message.clone()).collect();
        let results = match self.remote.call_once::<PublishBatch>(&BatchInput { messages }).await {
            // Only separate requests can identify which message, if any, caused the error.
            Err(ClientError::Refused(error)) if self.is_permanent(&error) => {
                return self.send_individually(batch, outcomes).await;
            }
            result => result?.results,
        };
        outcomes.extend(results.into_iter().map(|result| match result {
            BatchResult::Sent { created, .. } => SendOutcome::from_created(created),
            BatchResult::Refused { error } => SendOutcome::Rejected(error),
        }));
        Ok(())
    }

    async fn send_individually(
        &self,
        batch: &[Queued],
        outcomes: &mut Vec<SendOutcome>,
    ) -> Result<()> {
        for queued in batch {
            let result = self.publish_once(&queued.message).await;
            match result.and_then(|json| decode_output::<PublishOutput>(&json)) {
                Ok(output) => outcomes.push(SendOutcome::from_created(output.created)),
                // The recorded duration of internal errors applies only to the first message.
                Err(ClientError::Refused(error))
                    if self.is_permanent(&error) && (outcomes.is_empty() || error.status < 500) =>
                {
                    outcomes.push(SendOutcome::Rejected(error.body));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Whether the message itself caused `error`. An error about the token blocks no message,
    /// because the queue must still be in order when the token is replaced.
    fn is_permanent(&self, error: &ApiError) -> bool {
        use ErrorCode::*;
        match error.code() {
            // A gateway of an older release has no route for an upload.
            NotFound => true,
            InvalidInput | MalformedJson | BodyTooLarge | IdempotencyConflict => true,
            InternalError => SyncState::read(&self.directory)
                .backoff
                .and_then(|backoff| backoff.internal_errors_since)
                .is_some_and(|since| since.plus_ms(INTERNAL_ERROR_TIMEOUT_MS) < now()),
            _ => false,
        }
    }
}
