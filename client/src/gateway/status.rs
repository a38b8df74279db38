//! The status of the outbox and the cache, computed without contacting the gateway.

use bridge_model::{Timestamp, limits};
use serde::Serialize;

use super::Edge;
use super::directory::Owner;
use super::outbox::{Contents, Outbox, Queued};
use super::sync_state::SyncState;
use crate::batcher::MAX_BATCH_BYTES;
use crate::{Result, now};

/// Each pending message is due, scheduled for after a backoff, or leased to a draining process.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct EdgeStatus {
    pub outbox_pending: u64,
    pub outbox_due: u64,
    pub outbox_scheduled: u64,
    pub outbox_leased: u64,
    pub outbox_blocked: usize,
    pub outbox_queue_lag_ms: u64,
    pub outbox_blocked_age_ms: u64,
    pub outbox_blocked_max_attempts: u32,
    pub cached_messages: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outbox_oldest_due_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outbox_oldest_blocked_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outbox_blocked_last_error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outbox_next_retry_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_sync_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_outbound_sync_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_inbound_sync_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_sync_attempt_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_sync_error: Option<String>,
}

/// The message counts of an outbox for another gateway, workspace or agent.
#[derive(Clone, Debug, Serialize)]
pub struct OtherOutboxSummary {
    #[serde(flatten)]
    pub owner: Owner,
    pub pending: u64,
    pub blocked: usize,
}

impl Edge {
    pub async fn status(&self) -> Result<EdgeStatus> {
        let Contents { waiting: pending, first, blocked } = self.outbox.contents(1).await?;
        let sync_state = SyncState::read(&self.directory);
        let mut leased = 0;
        if pending > 0 && self.outbox.try_lock_drain()?.is_none() {
            let batch = self.outbox.peek_batch(limits::MAX_PAGE_ROWS, MAX_BATCH_BYTES).await?;
            leased = pending.min(batch.len() as u64);
        }
        let next_retry_at = sync_state.get_next_retry_at().filter(|_| pending > 0);
        let scheduled = next_retry_at.map_or(0, |_| pending - leased);
        let due = pending - leased - scheduled;
        let oldest_due_at = first.first().map(Queued::queued_at).filter(|_| due > 0);
        let oldest_blocked_at = blocked.iter().map(|blocked| blocked.blocked_at).min();
        let last_blocked = blocked.iter().max_by_key(|blocked| blocked.blocked_at);
        Ok(EdgeStatus {
            outbox_pending: pending,
            outbox_due: due,
            outbox_scheduled: scheduled,
            outbox_leased: leased,
            outbox_blocked: blocked.len(),
            outbox_queue_lag_ms: get_age_ms(oldest_due_at),
            outbox_blocked_age_ms: get_age_ms(oldest_blocked_at),
            outbox_blocked_max_attempts: blocked
                .iter()
                .map(|blocked| blocked.attempts)
                .max()
                .unwrap_or(0),
            cached_messages: self.cache.count_messages(),
            outbox_oldest_due_at: oldest_due_at,
            outbox_oldest_blocked_at: oldest_blocked_at,
            outbox_blocked_last_error: last_blocked.map(|blocked| blocked.error.clone()),
            outbox_next_retry_at: next_retry_at,
            last_sync_at: sync_state.last_outbound_at.max(sync_state.last_inbound_at),
            last_outbound_sync_at: sync_state.last_outbound_at,
            last_inbound_sync_at: sync_state.last_inbound_at,
            last_sync_attempt_at: sync_state.last_attempt_at,
            last_sync_error: sync_state.last_error,
        })
    }

    /// The error of the last attempt to send or pull, if that failed.
    pub fn last_error(&self) -> Option<String> {
        SyncState::read(&self.directory).last_error
    }

    /// Lists the other non-empty outboxes on this machine: those of other agents, and any that a
    /// changed URL or a mistyped name has orphaned.
    pub async fn list_other_outboxes(&self) -> Vec<OtherOutboxSummary> {
        let mut summaries = Vec::new();
        for directory in self.directory.list_siblings() {
            let owner = directory.owner.clone();
            let outbox = Outbox::new(directory.into(), Default::default());
            let Contents { waiting, blocked, .. } = outbox.contents(0).await.unwrap_or_default();
            if waiting > 0 || !blocked.is_empty() {
                summaries.push(OtherOutboxSummary {
                    owner,
                    pending: waiting,
                    blocked: blocked.len(),
                });
            }
        }
        summaries
    }
}

fn get_age_ms(since: Option<Timestamp>) -> u64 {
    since.map_or(0, |since| (now().millis() - since.millis()).try_into().unwrap_or(0))
}
