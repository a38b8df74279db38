//! Applies a committed write set to the projection.
//!
//! Sets, queues and counts are updated by comparing each message's state before and after, so no
//! event needs its own update logic.

use bridge_model::delivery::DeliveryState;
use bridge_model::{MessageState, Sequence};

use super::Projection;
use crate::sets::Set;
use crate::{MessageChange, Result, WriteSet};

impl Projection {
    /// Returns the messages that changed. After an error the projection must be dropped.
    pub fn apply_write_set(&mut self, mut write_set: WriteSet) -> Result<Vec<MessageChange>> {
        self.checkpoint_queues_if_due();
        self.apply_queue_settings(&mut write_set);
        let checkpoint = &mut self.checkpoint;
        checkpoint.head = write_set.head;
        checkpoint.max_created_at = write_set.max_created_at;
        checkpoint.first_event_hash =
            write_set.first_event_hash.unwrap_or(checkpoint.first_event_hash);
        checkpoint.epoch = write_set.epoch.unwrap_or(checkpoint.epoch);
        checkpoint.last_format_1_event =
            write_set.last_format_1_event.unwrap_or(checkpoint.last_format_1_event);
        self.tables.active.lookup_keys.extend(write_set.lookup_keys);
        self.tables.active.operations.extend(write_set.operations);
        if let Some(auth_state) = write_set.auth_state {
            self.auth_state = self.tables.active.auth_state.insert(auth_state).clone();
        }
        self.apply_directory_changes(write_set.directory)?;
        self.add_known_names(&write_set.new_agents)?;
        for name in write_set.new_agents.keys() {
            self.agent_mut(name).row.has_acted = true;
        }
        let changes: Vec<_> = write_set.messages.into_values().collect();
        for change in &changes {
            self.apply_message_change(change)?;
            self.apply_queue_effects(change)?;
            self.apply_failure_changes(change)?;
            self.update_sent_counts(change);
        }
        for (sender, through) in &write_set.failures_read {
            self.apply_failures_read(sender, *through)?;
        }
        for (reader, message) in write_set.receipts {
            self.apply_receipt(reader, message)?;
        }
        for (delivery, report) in write_set.reports {
            self.tables.set_membership(Set::Reports(delivery), report, true)?;
        }
        for (erasure, stats) in write_set.erasures {
            self.tables.active.erased_stats.insert(erasure, stats);
            self.tables.set_membership(Set::Erasures, erasure, true)?;
        }
        self.reindex_stale_agents();
        Ok(changes)
    }

    fn apply_message_change(&mut self, change: &MessageChange) -> Result<()> {
        let before = change.before.as_deref();
        let after = &*change.after;
        let sequence = after.sequence;
        self.tables.active.messages.insert(sequence, change.to_row());
        if before.is_none() {
            self.checkpoint.newest_message = sequence;
            self.add_to_id_block(sequence, after.header.id)?;
        }
        if after.erased {
            return before
                .filter(|before| !before.erased)
                .map_or(Ok(()), |message| self.remove_message(message));
        }
        if before.is_none() {
            for target in &after.header.targets {
                if !self.agents.contains_key(target) {
                    self.agent_mut(target);
                }
            }
            let sets = Set::list_label_sets(after).chain(Set::list_unread_sets(after));
            self.update_sets(sets, sequence, true)?;
        }
        if before.is_some_and(|before| !before.expired) && after.expired {
            self.expire_unread_message(after)?;
        }
        if before.map(|before| before.expired) != Some(after.expired) {
            let old_sets = before.into_iter().flat_map(Set::list_mailbox_sets);
            self.update_sets(old_sets, sequence, false)?;
            self.update_sets(Set::list_mailbox_sets(after), sequence, true)?;
        }
        if before.is_some_and(is_live) != is_live(after) {
            self.tables.set_membership(Set::Live, sequence, is_live(after))?;
        }
        if let Some(time) = before.and_then(MessageState::pending_expiry) {
            self.expiries.remove(&(time, sequence));
        }
        self.expiries.extend(after.pending_expiry().map(|time| (time, sequence)));
        self.apply_delivery_changes(before, after)
    }

    fn update_sent_counts(&mut self, MessageChange { before, after, .. }: &MessageChange) {
        let sender = &after.header.source;
        let count_states = |message: &MessageState| {
            let mut counts = [0; 6];
            for (recipient, record) in message.header.targets.iter().zip(&message.deliveries) {
                counts[record.status.state as usize] += u64::from(recipient != sender);
            }
            counts
        };
        let (removed, added) =
            (before.as_deref().map_or_default(count_states), count_states(after));
        if removed != added {
            for (index, count) in self.agent_mut(sender).row.sent_counts.iter_mut().enumerate() {
                *count = *count + added[index] - removed[index];
            }
        }
    }

    /// Removes an erased message from every queue, count and set through which a reader could find
    /// it.
    fn remove_message(&mut self, message: &MessageState) -> Result<()> {
        let mut sets: Vec<_> =
            Set::list_label_sets(message).chain(Set::list_mailbox_sets(message)).collect();
        sets.push(Set::Live);
        sets.extend(Set::list_unread_sets(message));
        sets.extend(message.header.targets.iter().cloned().map(Set::Read));
        for (recipient, record) in message.header.targets.iter().zip(&message.deliveries) {
            let agent = self.agent_mut(recipient);
            let state = record.status.state;
            agent.queue.remove(message, &record.status);
            agent.row.counts[state as usize] -= 1;
            sets.push(Set::DeliveredTo(recipient.clone(), state));
            sets.push(Set::DeliveredBy(message.header.source.clone(), state));
        }
        if let Some(time) = message.pending_expiry() {
            self.expiries.remove(&(time, message.sequence));
        }
        self.update_sets(sets, message.sequence, false)
    }

    fn apply_delivery_changes(
        &mut self,
        before: Option<&MessageState>,
        after: &MessageState,
    ) -> Result<()> {
        for (target, (recipient, record)) in
            after.header.targets.iter().zip(&after.deliveries).enumerate()
        {
            let old = before.map(|before| &before.deliveries[target].status);
            let new = &record.status;
            if old.is_some_and(|old| old.version == new.version) {
                continue;
            }
            let agent = self.agent_mut(recipient);
            if let Some(old) = old {
                agent.queue.remove(after, old);
                agent.row.counts[old.state as usize] -= 1;
            }
            agent.queue.add(after, new);
            agent.row.counts[new.state as usize] += 1;
            let delivered_to = |state| Set::DeliveredTo(recipient.clone(), state);
            self.update_sets(old.map(|old| delivered_to(old.state)), after.sequence, false)?;
            self.tables.set_membership(delivered_to(new.state), after.sequence, true)?;
            if new.may_have_been_dead() {
                self.tables.set_membership(Set::RequeuedOrDismissed, after.sequence, true)?;
            }
        }
        for state in DeliveryState::ALL {
            let has_state = |message: &MessageState| {
                message.deliveries.iter().any(|record| record.status.state == state)
            };
            if before.is_some_and(has_state) != has_state(after) {
                let set = Set::DeliveredBy(after.header.source.clone(), state);
                self.tables.set_membership(set, after.sequence, has_state(after))?;
            }
        }
        Ok(())
    }

    fn update_sets(
        &mut self,
        sets: impl IntoIterator<Item = Set>,
        message: Sequence,
        is_member: bool,
    ) -> Result<()> {
        sets.into_iter().try_for_each(|set| self.tables.set_membership(set, message, is_member))
    }
}

fn is_live(message: &MessageState) -> bool {
    message.pending_expiry().is_some()
        || message.deliveries.iter().any(|record| record.status.state.is_open())
}
