//! One recipient's open deliveries, in memory. An entry has a fixed size, independent of its
//! message.
//!
//! Invariant: a queued delivery is in exactly one of three sets. It is *blocked* if it is not the
//! head of its order key, and otherwise *scheduled* or *due*. A claim reads only the due set, so its
//! cost does not depend on the size of the other two.

mod due_set;
mod order;
mod overlay;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use bridge_model::delivery::{DeliveryState, DeliveryStatus};
use bridge_model::{LabelDigest, MessageState, Priority, QueueControlsView, Sequence, Timestamp};

use self::due_set::DueSet;
use self::order::OrderIndex;
pub use self::overlay::QueueOverlay;
use crate::chunk::{Chunk, ChunkMap};

/// A queued delivery. Entries sort in claim order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct QueueEntry {
    priority: Priority,
    available_at: Timestamp,
    pub message: Sequence,
}

impl QueueEntry {
    pub fn new(message: &MessageState, status: &DeliveryStatus) -> Self {
        let priority = message.header.priority;
        Self { priority, available_at: status.available_at, message: message.sequence }
    }
}

/// The fields that are needed to move a queued delivery between the sets without reading its row.
#[derive(Clone, Copy)]
struct QueuedDelivery {
    entry: QueueEntry,
    project: Option<LabelDigest>,
    is_delayed: bool,
    is_pending: bool,
}

impl QueuedDelivery {
    fn new(message: &MessageState, status: &DeliveryStatus) -> Self {
        Self {
            entry: QueueEntry::new(message, status),
            project: message.header.project,
            is_delayed: status.delayed,
            is_pending: status.state == DeliveryState::Pending,
        }
    }
}

#[derive(Default)]
pub struct Queue {
    due: DueSet,
    /// The value is the message's project.
    scheduled: BTreeMap<(Timestamp, QueueEntry), Option<LabelDigest>>,
    /// The messages in `scheduled` that wait for their `notBefore` and not for a retry.
    not_before_messages: ChunkMap,
    /// By `available_at`.
    blocked: BTreeSet<(Timestamp, Sequence)>,
    blocked_messages: ChunkMap,
    order: OrderIndex,
    leases: BTreeSet<(Timestamp, Sequence)>,
    /// The number of entries that [`Self::advance`] has made due.
    advanced_count: u64,
}

/// Statistics of one recipient's deliveries.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct QueueCounts {
    pub(crate) by_state: [u64; 6],
    pub due: u64,
    pub scheduled: u64,
    /// Queued deliveries that an order key, a pause or `max_active` keeps from being due.
    pub blocked: u64,
    /// The due jobs of the agent's groups. They are in none of the other counts.
    pub group_due: u64,
    /// The group jobs that the agent holds. They are in none of the other counts.
    pub group_claimed: u64,
    pub expired_leases: u64,
    pub oldest_due_at: Option<Timestamp>,
    pub next_scheduled_at: Option<Timestamp>,
    /// When `due` or `group_due` may next increase without an event.
    pub next_change_at: Option<Timestamp>,
    pub controls: QueueControlsView,
}

impl QueueCounts {
    pub fn count_in_state(&self, state: DeliveryState) -> u64 {
        self.by_state[state as usize]
    }
}

impl Queue {
    pub fn add(&mut self, message: &MessageState, status: &DeliveryStatus) {
        self.update_delivery(message, status, true);
    }

    pub fn remove(&mut self, message: &MessageState, status: &DeliveryStatus) {
        self.update_delivery(message, status, false);
    }

    /// Adds the delivery if `is_member`, and otherwise removes it.
    fn update_delivery(
        &mut self,
        message: &MessageState,
        status: &DeliveryStatus,
        is_member: bool,
    ) {
        let order_key = message.header.attributes.order_key.filter(|_| status.state.is_open());
        // The update may change which delivery is the head of the order key, so block the current
        // head first.
        self.set_head_blocked(order_key, true);
        if let Some(lease) = status.live_lease() {
            set_membership(&mut self.leases, (lease.expires_at, message.sequence), is_member);
            if let Some(key) = order_key {
                self.order.set_leased(key, message.sequence, is_member);
            }
        } else if status.state.is_waiting() {
            let delivery = QueuedDelivery::new(message, status);
            if let Some(key) = order_key {
                self.order.set_queued(key, delivery, is_member);
                self.set_blocked(delivery.entry, is_member);
            } else {
                self.set_unblocked(delivery, is_member);
            }
        }
        self.set_head_blocked(order_key, false);
    }

    fn set_head_blocked(&mut self, order_key: Option<LabelDigest>, is_blocked: bool) {
        if let Some(head) = order_key.and_then(|key| self.order.find_head(key)) {
            self.set_unblocked(head, !is_blocked);
            self.set_blocked(head.entry, is_blocked);
        }
    }

    fn set_blocked(&mut self, entry: QueueEntry, is_member: bool) {
        set_membership(&mut self.blocked, (entry.available_at, entry.message), is_member);
        self.blocked_messages.set(entry.message, is_member);
    }

    /// Adds `delivery` to the scheduled or the due set, or removes it from both.
    fn set_unblocked(&mut self, delivery: QueuedDelivery, is_member: bool) {
        let QueuedDelivery { entry, project, is_delayed, is_pending } = delivery;
        if !is_member {
            if !self.due.remove(entry, project) {
                self.unschedule(entry);
            }
        } else if is_delayed {
            self.scheduled.insert((entry.available_at, entry), project);
            self.not_before_messages.set(entry.message, is_pending);
        } else {
            self.due.insert(entry, project);
        }
    }

    fn unschedule(&mut self, entry: QueueEntry) {
        self.scheduled.remove(&(entry.available_at, entry));
        self.not_before_messages.set(entry.message, false);
    }

    /// Removes the messages that wait for their `notBefore` or their order key from `chunk`.
    pub fn remove_unavailable(&self, chunk_number: u64, chunk: &mut Chunk) {
        self.not_before_messages.subtract_from(chunk_number, chunk);
        self.blocked_messages.subtract_from(chunk_number, chunk);
    }

    pub fn is_blocked(&self, message: Sequence) -> bool {
        self.blocked_messages.contains(message)
    }

    /// The messages of the due deliveries that became available after `since`, up to `until`.
    pub fn list_due_between(
        &self,
        since: Timestamp,
        until: Timestamp,
    ) -> impl Iterator<Item = Sequence> {
        self.due.list_between(since, until).map(|entry| entry.message)
    }

    /// Moves the scheduled entries that are available at `now` to the due set.
    pub fn advance(&mut self, now: Timestamp) {
        while let Some((&(time, entry), &project)) = self.scheduled.first_key_value()
            && time <= now
        {
            self.unschedule(entry);
            self.due.insert(entry, project);
            self.advanced_count += 1;
        }
    }

    /// The first due entry after `previous`. With `project`, only that project's entries match.
    pub fn find_next_due(
        &self,
        project: Option<LabelDigest>,
        previous: Option<QueueEntry>,
    ) -> Option<QueueEntry> {
        self.due.find_next(project, previous)
    }

    /// The deadline and message of each lease, soonest first.
    pub fn list_leases(&self) -> impl Iterator<Item = (Timestamp, Sequence)> {
        self.leases.iter().copied()
    }

    pub fn count_leases(&self) -> usize {
        self.leases.len()
    }

    /// The earliest `available_at` of the queued deliveries. It can be in the future.
    pub fn waiting_since(&self) -> Option<Timestamp> {
        let oldest_blocked_at = self.blocked.first().map(|(time, _)| *time);
        [self.due.find_oldest_time(), self.find_next_scheduled_time(), oldest_blocked_at]
            .into_iter()
            .flatten()
            .min()
    }

    fn find_next_scheduled_time(&self) -> Option<Timestamp> {
        self.scheduled.first_key_value().map(|((time, _), _)| *time)
    }

    /// The statistics, without the effect of the queue's controls and of the agent's groups.
    pub fn to_counts(&self, by_state: [u64; 6], now: Timestamp) -> QueueCounts {
        // A delivery that waits for input is scheduled for the maximum time.
        let next_scheduled_at =
            self.find_next_scheduled_time().filter(|time| *time < Timestamp::MAX);
        QueueCounts {
            by_state,
            due: self.due.count_entries() as u64,
            scheduled: self.scheduled.len() as u64,
            blocked: self.blocked.len() as u64,
            expired_leases: self
                .list_leases()
                .take_while(|(expires_at, _)| *expires_at <= now)
                .count() as u64,
            oldest_due_at: self.due.find_oldest_time(),
            next_scheduled_at,
            next_change_at: next_scheduled_at,
            ..QueueCounts::default()
        }
    }
}

fn set_membership<T: Ord>(set: &mut BTreeSet<T>, value: T, is_member: bool) {
    if is_member {
        set.insert(value);
    } else {
        set.remove(&value);
    }
}
