//! A reference model of messages and deliveries, which uses only lists and linear scans.

use bridge_model::delivery::DeliveryState::{self, *};
use bridge_model::{MessageId, Priority, Timestamp};
use bridge_protocol::operations::{HistoryQuery, Mailbox, ReceiptState};

use crate::fixture::LEASE_MS;

pub const MAX_ATTEMPTS: u32 = 2;
pub const RETRY_MS: i64 = 3000;

#[derive(Clone)]
pub struct ModelMessage {
    pub id: MessageId,
    pub text: String,
    pub sender: &'static str,
    pub targets: Vec<&'static str>,
    pub kind: &'static str,
    pub project: Option<&'static str>,
    pub priority: Priority,
    pub sent_at: Timestamp,
    pub not_before: Option<Timestamp>,
    pub expires_at: Option<Timestamp>,
    pub readers: Vec<&'static str>,
}

pub struct ModelDelivery {
    pub message: ModelMessage,
    pub recipient: &'static str,
    pub state: DeliveryState,
    pub attempt: u32,
    /// The number of claims since the last requeue.
    claim_count: u32,
    /// When the delivery becomes due, or when its lease expires.
    deadline: Timestamp,
}

#[derive(Default)]
pub struct ReferenceModel {
    pub messages: Vec<ModelMessage>,
    pub deliveries: Vec<ModelDelivery>,
}

impl ModelMessage {
    fn is_addressed_to(&self, agent: &str) -> bool {
        self.targets.is_empty() || self.targets.contains(&agent)
    }

    fn has_expired(&self, now: Timestamp) -> bool {
        self.expires_at.is_some_and(|expiry| expiry <= now)
    }

    fn get_due_time(&self, now: Timestamp) -> Timestamp {
        self.not_before.unwrap_or(now).max(now)
    }
}

impl ReferenceModel {
    pub fn send_message(&mut self, message: ModelMessage) {
        self.deliveries.extend(message.targets.iter().map(|recipient| ModelDelivery {
            message: message.clone(),
            recipient,
            state: Pending,
            attempt: 0,
            claim_count: 0,
            deadline: message.get_due_time(message.sent_at),
        }));
        self.messages.push(message);
    }

    /// Records a receipt, and returns whether it is new.
    pub fn mark_read(&mut self, agent: &'static str, index: usize) -> bool {
        let message = &mut self.messages[index];
        let is_new = message.is_addressed_to(agent) && !message.readers.contains(&agent);
        message.readers.extend(is_new.then_some(agent));
        is_new
    }

    pub fn claim_next(&mut self, agent: &str, now: Timestamp) -> Option<usize> {
        let due = self
            .deliveries
            .iter_mut()
            .enumerate()
            .filter(|(_, delivery)| delivery.is_due_for(agent, now));
        let (index, delivery) = due.min_by_key(|(index, delivery)| {
            (delivery.message.priority, delivery.deadline, *index)
        })?;
        delivery.state = Claimed;
        delivery.deadline = now.plus_ms(LEASE_MS);
        delivery.attempt += 1;
        delivery.claim_count += 1;
        Some(index)
    }

    /// Expires leases and messages, and returns whether any delivery changed.
    pub fn apply_expiries(&mut self, now: Timestamp) -> bool {
        let mut has_fired = false;
        for delivery in &mut self.deliveries {
            let previous_state = delivery.state;
            if delivery.state == Claimed && delivery.deadline <= now {
                delivery.fail_attempt(now);
            }
            if delivery.state.is_waiting() && delivery.message.has_expired(now) {
                delivery.state = Dead;
            }
            has_fired |= delivery.state != previous_state;
        }
        has_fired
    }

    pub fn read_contents(&self, agent: &str, query: &HistoryQuery, now: Timestamp) -> Vec<String> {
        let matches = |message: &&ModelMessage| {
            let is_in_mailbox = match query.mailbox {
                Mailbox::Inbox => message.is_addressed_to(agent),
                Mailbox::Sent => message.sender == agent,
                Mailbox::All => message.is_addressed_to(agent) || message.sender == agent,
            };
            let is_read = message.readers.contains(&agent);
            let excluded_state = if is_read { ReceiptState::Unread } else { ReceiptState::Read };
            is_in_mailbox
                && query.receipt_state != excluded_state
                && (query.include_expired || !message.has_expired(now))
                && (query.kinds.is_empty()
                    || query.kinds.iter().any(|kind| kind.as_str() == message.kind))
                && query.source.as_ref().is_none_or(|source| source.as_str() == message.sender)
                && query
                    .project
                    .as_ref()
                    .is_none_or(|label| Some(label.as_str()) == message.project)
                && query.since.is_none_or(|since| since <= message.sent_at)
        };
        let contents = self.messages.iter().filter(matches).map(|message| message.text.clone());
        if query.newest_first { contents.rev().take(4).collect() } else { contents.collect() }
    }
}

/// Each command returns whether it is allowed. `lease` is the attempt number of its claim.
impl ModelDelivery {
    pub fn is_due_for(&self, agent: &str, now: Timestamp) -> bool {
        self.recipient == agent && self.state.is_waiting() && self.deadline <= now
    }

    pub fn extend(&mut self, lease: u32, now: Timestamp) -> bool {
        self.update_if_leased(lease, |delivery| delivery.deadline = now.plus_ms(LEASE_MS))
    }

    pub fn ack(&mut self, lease: u32) -> bool {
        (self.state, self.attempt) == (Acked, lease)
            || self.update_if_leased(lease, |delivery| delivery.state = Acked)
    }

    pub fn nack(&mut self, lease: u32, now: Timestamp) -> bool {
        self.update_if_leased(lease, |delivery| delivery.fail_attempt(now.plus_ms(RETRY_MS)))
    }

    pub fn cancel(&mut self, agent: &str) -> bool {
        let is_allowed = self.message.sender == agent && ![Acked, Dead].contains(&self.state);
        if is_allowed {
            self.state = Cancelled;
        }
        is_allowed
    }

    pub fn requeue(&mut self, agent: &str, now: Timestamp) -> bool {
        let is_terminal = [Dead, Cancelled].contains(&self.state);
        let is_allowed =
            self.message.sender == agent && is_terminal && !self.message.has_expired(now);
        if is_allowed {
            self.state = Pending;
            self.claim_count = 0;
            self.deadline = self.message.get_due_time(now);
        }
        is_allowed
    }

    fn fail_attempt(&mut self, retry_at: Timestamp) {
        self.state = if self.claim_count < MAX_ATTEMPTS { Retrying } else { Dead };
        self.deadline = retry_at;
    }

    fn update_if_leased(&mut self, lease: u32, change: impl FnOnce(&mut Self)) -> bool {
        let is_leased = (self.state, self.attempt) == (Claimed, lease);
        if is_leased {
            change(self);
        }
        is_leased
    }
}
