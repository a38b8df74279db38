//! Finds the delivery that a claim leases, given the uncommitted changes of its transaction.
//!
//! Invariant: a claim sees every previous command of its batch. An ack therefore unblocks the next
//! delivery of its order key at once, and two claims in one batch cannot exceed a queue's limit.
//!
//! The overlays are updated only when a claim needs them, so a replay does not build them.

use std::sync::Arc;

use bridge_model::delivery::Delivery;
use bridge_model::{BlockReason, Groups, LabelDigest, MessageState, Name, QueueControls, Sequence};
use foldhash::HashMap;

use super::{Transaction, WriteSet};
use crate::Result;
use crate::queue::{QueueEntry, QueueOverlay};

#[derive(Default)]
pub(super) struct QueueOverlays {
    by_queue: HashMap<Name, QueueOverlay>,
    /// The messages that have changed since the overlays were last updated.
    pub stale_messages: Vec<Sequence>,
    /// The state of each changed message that the overlays reflect.
    recorded_states: HashMap<Sequence, Arc<MessageState>>,
}

impl QueueOverlays {
    /// Overlays that will reflect the changes in `write_set`.
    pub fn for_write_set(write_set: &WriteSet) -> Self {
        Self { stale_messages: write_set.messages.keys().copied().collect(), ..Self::default() }
    }

    fn get_overlay(&mut self, queue: &Name) -> &mut QueueOverlay {
        self.by_queue.entry(queue.clone()).or_default()
    }

    fn record_change(&mut self, committed: Option<&Arc<MessageState>>, after: &Arc<MessageState>) {
        let previous = self.recorded_states.insert(after.sequence, after.clone());
        let before = previous.as_ref().or(committed);
        for (target, recipient) in after.header.targets.iter().enumerate() {
            let [old, new] =
                [before, Some(after)].map(|state| Some(&state?.deliveries.get(target)?.status));
            if old != new {
                self.get_overlay(recipient).record_change(after, old, new);
            }
        }
        for (state, delta) in [(before, -1), (Some(after), 1)] {
            if let Some(member) = state.and_then(|state| state.get_holding_member()) {
                self.get_overlay(member).lease_count_delta += delta;
            }
        }
    }
}

impl Transaction<'_> {
    pub fn groups(&self) -> &Arc<Groups> {
        self.write_set.groups.as_ref().unwrap_or(self.projection.groups())
    }

    pub fn get_queue_controls(&self, queue: &Name) -> QueueControls {
        let changed = self.write_set.queue_controls.get(queue).copied();
        changed.unwrap_or_else(|| self.projection.get_queue_controls(queue))
    }

    /// The first delivery in claim order that `agent` can lease, from its own queue or that of one
    /// of its groups. With `project`, only that project's deliveries match.
    pub fn find_due_delivery(
        &mut self,
        agent: &Name,
        project: Option<LabelDigest>,
    ) -> Result<Option<Delivery>> {
        if self.get_block_reason(agent).is_some() {
            return Ok(None);
        }
        let mut candidates = Vec::from_iter(self.find_due_in_queue(agent, project)?);
        let groups = self.groups().clone();
        for address in groups.list_groups_of(agent) {
            if self.get_block_reason(address).is_none() {
                candidates.extend(self.find_due_in_queue(address, project)?);
            }
        }
        Ok(candidates.into_iter().min_by_key(to_queue_entry))
    }

    /// Whether `delivery` is due for `agent`: it is addressed to the agent or one of its groups,
    /// neither queue is paused, and no other delivery with its order key precedes it.
    pub fn is_due_for(&mut self, agent: &Name, delivery: &Delivery) -> bool {
        let recipient = delivery.recipient();
        let is_paused = |queue| self.get_queue_controls(queue).get_pause_end(self.now).is_some();
        (recipient == agent || self.groups().is_member(recipient, agent))
            && !is_paused(agent)
            && !is_paused(recipient)
            && self.is_claimable(delivery)
    }

    /// Whether a lease of `agent` on `delivery` is within the `max_active` of both their queues.
    pub fn has_capacity(&mut self, agent: &Name, delivery: &Delivery) -> bool {
        [agent, delivery.recipient()]
            .into_iter()
            .all(|queue| self.get_block_reason(queue).is_none())
    }

    /// The jobs of the group at `address` that are claimed.
    pub fn list_claimed_group_jobs(&self, address: &Name) -> Result<Vec<Delivery>> {
        let committed =
            self.projection.get_queue(address).list_leases().map(|(_, message)| message);
        let changed = self.list_write_sets().flat_map(|write_set| write_set.messages.keys());
        let mut sequences = Vec::from_iter(committed.chain(changed.copied()));
        sequences.sort_unstable();
        sequences.dedup();
        let mut jobs = Vec::new();
        for sequence in sequences {
            let state = self.get_message(sequence)?;
            let claimed = state.filter(|state| state.get_holding_member().is_some());
            jobs.extend(claimed.and_then(|state| Delivery::find_by_recipient(&state, address)));
        }
        Ok(jobs)
    }

    fn find_due_in_queue(
        &mut self,
        queue: &Name,
        project: Option<LabelDigest>,
    ) -> Result<Option<Delivery>> {
        self.update_overlays();
        self.projection.advance_queue(queue, self.now);
        loop {
            let committed = self.projection.get_queue(queue);
            let candidate = self.overlays.get_overlay(queue).find_candidate(committed, project);
            let Some(entry) = candidate else { return Ok(None) };
            if let Some(state) = self.get_message(entry.message)?
                && let Some(delivery) = Delivery::find_by_recipient(&state, queue)
                && to_queue_entry(&delivery) == entry
                && self.is_claimable(&delivery)
            {
                return Ok(Some(delivery));
            }
            let committed = self.projection.get_queue(queue);
            self.overlays.get_overlay(queue).discard_candidate(committed, project, entry);
        }
    }

    /// Whether `delivery` is due, and is the head of its order key if it has one.
    fn is_claimable(&mut self, delivery: &Delivery) -> bool {
        let message = delivery.message_state();
        let is_head = |key| {
            self.update_overlays();
            let committed = self.projection.get_queue(delivery.recipient());
            let overlay = self.overlays.get_overlay(delivery.recipient());
            overlay.find_order_head(committed, key) == Some(message.sequence)
        };
        message.header.attributes.order_key.is_none_or(is_head) && delivery.is_claimable(self.now)
    }

    fn get_block_reason(&mut self, queue: &Name) -> Option<BlockReason> {
        self.update_overlays();
        let delta = self.overlays.by_queue.get(queue).map_or(0, |queue| queue.lease_count_delta);
        let lease_count = self.projection.count_leases(queue).saturating_add_signed(delta);
        self.get_queue_controls(queue).get_block_reason(lease_count, self.now)
    }

    fn update_overlays(&mut self) {
        while let Some(sequence) = self.overlays.stale_messages.pop() {
            let staged = self.write_set.messages.get(&sequence);
            let in_flight = self.in_flight.as_ref().and_then(|set| set.messages.get(&sequence));
            if let Some((oldest, newest)) = in_flight.or(staged).zip(staged.or(in_flight)) {
                self.overlays.record_change(oldest.before.as_ref(), &newest.after);
            }
        }
    }
}

fn to_queue_entry(delivery: &Delivery) -> QueueEntry {
    QueueEntry::new(delivery.message_state(), delivery.status())
}
