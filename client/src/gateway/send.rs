//! Sends a message to the gateway, or queues it in the outbox during an outage.
//!
//! Invariant: a successful send is durable, at the gateway or in the outbox, and arrives after
//! every send of this agent that had succeeded before it began.
//!
//! If the outbox is empty, the message is sent without a write to the outbox. After an ambiguous
//! failure it is queued with the same id and idempotency key, so the gateway detects the duplicate.

use std::time::Duration;

use bridge_model::{DomainError, IdempotencyKey, Message, MessageId, NewMessage, Timestamp};
use bridge_protocol::ApiError;
use bridge_protocol::json::to_json;
use bridge_protocol::operations::{Publish, PublishOutput, SendDisposition};
use bridge_protocol::upload::compute_transfer_time;
use bytes::Bytes;
use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio::time::{sleep, timeout};

use super::Edge;
use super::handshake::ServerKind;
use super::sync_state::SyncState;
use crate::client::decode_output;
use crate::retry::retry_call;
use crate::{ClientError, Result, now};

/// Limits a send, including the backlog before it, while the gateway responds to health probes.
const SEND_TIMEOUT: Duration = Duration::from_secs(5);
/// Limits the time that attachments add to a send, so that it ends before a host's tool timeout.
const MAX_TRANSFER_TIME: Duration = Duration::from_secs(40);
/// A send that takes longer probes the gateway's health.
const PROBE_DELAY: Duration = Duration::from_millis(100);
/// The longest `Retry-After` for which a send waits instead of queueing its message.
pub(super) const MAX_SEND_DELAY: Duration = Duration::from_secs(1);

/// A message that has passed local validation, and has an id and an idempotency key.
struct PreparedMessage {
    message: NewMessage,
    /// Whether the sender chose the id or the key, and so may have used it before.
    may_be_duplicate: bool,
}

impl Edge {
    /// Adds a message to the outbox without contacting the gateway.
    pub async fn queue(&self, message: NewMessage) -> Result<PublishOutput> {
        self.enqueue_message(self.prepare_message(message)?).await
    }

    /// Returns a [`PublishOutput`] as JSON.
    pub(super) async fn send_message(&self, message: NewMessage) -> Result<Bytes> {
        let prepared = self.prepare_message(message)?;
        let transfer_time = compute_transfer_time(prepared.message.attachments.count_bytes());
        let send_timeout = SEND_TIMEOUT + transfer_time.min(MAX_TRANSFER_TIME);
        let mut is_first_failure = true;
        let get_delay = |error: &ClientError| {
            let can_retry = std::mem::take(&mut is_first_failure) && is_short_rate_limit(error);
            can_retry.then(|| SyncState::read(&self.directory).get_retry_after())
        };
        let result = tokio::select! {
            biased;
            result = retry_call(|| self.send_after_backlog(&prepared.message), get_delay) => result,
            error = self.wait_for_timeout(send_timeout) => {
                self.record_send_failure(&error);
                Err(error)
            }
        };
        match result {
            Ok(output_json) => {
                self.cache.store_sent_message(output_json.clone());
                Ok(output_json)
            }
            Err(error) if error.is_outage() => {
                Ok(to_json(&Box::pin(self.enqueue_message(prepared)).await?).into())
            }
            Err(error) => Err(error),
        }
    }

    async fn send_after_backlog(&self, message: &NewMessage) -> Result<Bytes> {
        self.drain_all().await?;
        let sync_state = SyncState::read(&self.directory);
        sync_state.check_retry_after()?;
        let result = self.publish_once(message).await.and_then(|json| mark_committed(&json));
        match &result {
            Err(error) if error.is_outage() => self.record_send_failure(error),
            Ok(_) if sync_state.backoff.is_some() => {
                SyncState::update(&self.directory, SyncState::record_send_success);
            }
            _ => {}
        }
        result
    }

    pub(super) async fn publish_once(&self, message: &NewMessage) -> Result<Bytes> {
        let mut basic_message = None;
        if self.remote.negotiate_protocol().await? == ServerKind::Basic {
            let message = Box::new(NewMessage { traceparent: None, ..message.clone() });
            basic_message.insert(message).resolve_durations(now());
        }
        self.remote
            .call_once_undecoded::<Publish>(basic_message.as_deref().unwrap_or(message))
            .await
    }

    pub(super) async fn wait_for_send_timeout(&self) -> ClientError {
        self.wait_for_timeout(SEND_TIMEOUT).await
    }

    /// Completes after `send_timeout`, or earlier if a health probe fails.
    async fn wait_for_timeout(&self, send_timeout: Duration) -> ClientError {
        let transport = &self.remote.shared.transport;
        sleep(PROBE_DELAY).await;
        let probe_failure = async {
            match Box::pin(self.remote.probe_health()).await {
                Err(error) => error,
                Ok(()) => std::future::pending().await,
            }
        };
        let result = timeout(send_timeout - PROBE_DELAY, probe_failure).await;
        result.unwrap_or_else(|_| transport.to_timeout_error(send_timeout))
    }

    fn prepare_message(&self, mut message: NewMessage) -> Result<PreparedMessage> {
        let may_be_duplicate = message.id.is_some() || message.idempotency_key.is_some();
        let id = *message.id.get_or_insert_with(|| MessageId(uuid::Uuid::now_v7()));
        message.idempotency_key.get_or_insert_with(|| IdempotencyKey::from_message_id(id));
        // Time in the outbox must not postpone the message's expiry.
        if message.has_durations() {
            message.durations_from.get_or_insert_with(now);
        }
        // Validates the message.
        self.build_preview(&message, now())?;
        Ok(PreparedMessage { message, may_be_duplicate })
    }

    /// Returns the message as the gateway will store it, except for its sequence and time.
    fn build_preview(&self, message: &NewMessage, created_at: Timestamp) -> Result<Message> {
        let owner = &self.directory.owner;
        let unused_id = MessageId(uuid::Uuid::nil());
        let result =
            message.clone().complete(&owner.workspace, &owner.agent, unused_id, created_at);
        Ok(result.map_err(ApiError::from)?)
    }

    /// For a duplicate of a queued message, returns the result that the gateway would return.
    async fn enqueue_message(&self, prepared: PreparedMessage) -> Result<PublishOutput> {
        let PreparedMessage { mut message, may_be_duplicate } = prepared;
        let preview = self.build_preview(&message, now())?;
        message.traceparent = message.traceparent.or(self.remote.identity.get_traceparent());
        let existing = self.outbox.push_message(message, may_be_duplicate).await?;
        let existing =
            existing.map(|queued| self.build_preview(&queued.message, queued.queued_at()));
        let existing = existing.transpose()?;
        if let Some(existing) = &existing
            && existing.body_hash() != preview.body_hash()
        {
            let error = if existing.idempotency_key == preview.idempotency_key {
                DomainError::KeyReused
            } else {
                DomainError::MessageIdReused(existing.id)
            };
            return Err(ApiError::from(error).into());
        }
        Ok(PublishOutput {
            created: existing.is_none(),
            attachments: preview.list_attachments(),
            message: existing.unwrap_or(preview).into(),
            unknown_targets: Vec::new(),
            disposition: Some(SendDisposition::Queued),
            authoritative: Some(false),
        })
    }
}

/// Adds the client's own fields to the gateway's output. It checks the output's syntax, but does not
/// decode and encode its message.
fn mark_committed(output_json: &[u8]) -> Result<Bytes> {
    const ADDED_FIELDS: &[u8] = br#","disposition":"committed","authoritative":true}"#;
    #[derive(Deserialize)]
    struct Output {
        #[serde(rename = "message")]
        _message: IgnoredAny,
    }
    decode_output::<Output>(output_json)?;
    let fields = output_json.trim_ascii_end().strip_suffix(b"}");
    let fields = fields.ok_or_else(|| ClientError::no_response("the output is not an object"))?;
    Ok([fields, ADDED_FIELDS].concat().into())
}

pub(super) fn is_short_rate_limit(error: &ClientError) -> bool {
    error.is_rate_limit() && error.retry_after() <= MAX_SEND_DELAY
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn committed_output_has_client_fields() {
        let json = mark_committed(b"{\"message\":{},\"created\":true}\n").unwrap();
        let expected = serde_json::json!({"message": {}, "created": true,
            "disposition": SendDisposition::Committed, "authoritative": true});
        assert_eq!(serde_json::from_slice::<serde_json::Value>(&json).unwrap(), expected);
    }

    #[test]
    fn malformed_output_is_outage() {
        for json in ["{}", "[1]", r#"{"message":{}"#, "<p>}"] {
            assert!(mark_committed(json.as_bytes()).unwrap_err().is_outage(), "{json}");
        }
    }
}
