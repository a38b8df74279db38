//! The changes that one transaction has made to a committed [`Queue`].
//!
//! Invariant: every delivery that is due after the changes is a *candidate*, either in the committed
//! queue or in the overlay. The converse does not hold, so the caller checks each candidate against
//! its current state, and discards those that fail.

use std::collections::BTreeSet;

use bridge_model::delivery::DeliveryStatus;
use bridge_model::{LabelDigest, MessageState, Sequence};
use foldhash::{HashMap, HashSet};

use super::{DueSet, OrderIndex, Queue, QueueEntry, QueuedDelivery};

#[derive(Default)]
pub struct QueueOverlay {
    /// The change in the number of leases that count towards the queue's `max_active`.
    pub lease_count_delta: isize,
    /// For each project filter, the last committed entry that has been discarded.
    last_discarded: HashMap<Option<LabelDigest>, QueueEntry>,
    /// The committed queue's `advanced_count` when `last_discarded` was last valid. An entry that
    /// has become due since then may precede the discarded ones.
    advanced_count: u64,
    added: DueSet,
    /// The messages with an order key that have changed.
    changed_messages: HashSet<Sequence>,
    /// Those of `changed_messages` that are open.
    order: OrderIndex,
    /// The order keys whose head may not be a candidate yet.
    changed_keys: BTreeSet<LabelDigest>,
}

impl QueueOverlay {
    /// Records that the delivery of `message` went from the status `before` to `after`. A status is
    /// `None` if the delivery does not exist.
    pub fn record_change(
        &mut self,
        message: &MessageState,
        before: Option<&DeliveryStatus>,
        after: Option<&DeliveryStatus>,
    ) {
        let count_leases = |status: Option<&DeliveryStatus>| {
            isize::from(status.is_some_and(|status| status.live_lease().is_some()))
        };
        self.lease_count_delta += count_leases(after) - count_leases(before);
        let waiting = after.filter(|status| status.state.is_waiting());
        let Some(key) = message.header.attributes.order_key else {
            if let Some(status) = waiting {
                self.added.insert(QueueEntry::new(message, status), message.header.project);
            }
            return;
        };
        self.changed_messages.insert(message.sequence);
        self.changed_keys.insert(key);
        self.order.set_leased(key, message.sequence, count_leases(after) > 0);
        if let Some(status) = after.or(before) {
            self.order.set_queued(key, QueuedDelivery::new(message, status), waiting.is_some());
        }
    }

    /// The message of the only delivery with the order key `key` that can be claimed.
    pub fn find_order_head(&self, committed: &Queue, key: LabelDigest) -> Option<Sequence> {
        self.find_head(committed, key).map(|head| head.entry.message)
    }

    fn find_head(&self, committed: &Queue, key: LabelDigest) -> Option<QueuedDelivery> {
        let is_changed = |message| self.changed_messages.contains(&message);
        committed.order.find_head_with(&self.order, key, is_changed)
    }

    /// The first candidate in claim order. With `project`, only that project's deliveries match.
    pub fn find_candidate(
        &mut self,
        committed: &Queue,
        project: Option<LabelDigest>,
    ) -> Option<QueueEntry> {
        if self.advanced_count != committed.advanced_count {
            self.advanced_count = committed.advanced_count;
            self.last_discarded.clear();
        }
        while let Some(key) = self.changed_keys.pop_first() {
            if let Some(head) = self.find_head(committed, key) {
                self.added.insert(head.entry, head.project);
            }
        }
        let next_committed =
            committed.find_next_due(project, self.last_discarded.get(&project).copied());
        next_committed.into_iter().chain(self.added.find_next(project, None)).min()
    }

    /// Discards `entry`, which [`Self::find_candidate`] returned for `project`.
    pub fn discard_candidate(
        &mut self,
        committed: &Queue,
        project: Option<LabelDigest>,
        entry: QueueEntry,
    ) {
        self.added.remove(entry, project);
        let previous = self.last_discarded.get(&project).copied();
        if committed.find_next_due(project, previous) == Some(entry) {
            self.last_discarded.insert(project, entry);
        }
    }
}
