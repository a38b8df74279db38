//! The changes of a transaction that does not hold its projection.
//!
//! A transaction can be *suspended*, so that readers can use the projection, and resumed later. It
//! can also start on top of a write set that is *in flight*, which means decided but not yet durable.
//!
//! Invariant: until a transaction is resumed, no write set but the one in flight is applied to its
//! projection. Its own write set holds only its own events, so it can be applied after that one.

use bridge_model::Timestamp;

use super::claims::QueueOverlays;
use super::{Transaction, WriteSet};
use crate::Projection;

#[derive(Default)]
pub struct StagedChanges {
    in_flight: Option<WriteSet>,
    write_set: WriteSet,
    overlays: QueueOverlays,
}

impl StagedChanges {
    /// No changes, at the head of `projection`.
    pub fn new(projection: &Projection) -> Self {
        let checkpoint = &projection.checkpoint;
        let write_set = WriteSet::from_head(checkpoint.head, checkpoint.max_created_at);
        Self { write_set, ..Self::default() }
    }

    /// Puts these changes in flight, and returns the empty changes that follow them.
    pub fn into_successor(self) -> Self {
        let in_flight = self.write_set;
        Self {
            write_set: WriteSet::from_head(in_flight.head, in_flight.max_created_at),
            overlays: QueueOverlays::for_write_set(&in_flight),
            in_flight: Some(in_flight),
        }
    }

    /// Removes the write set that is in flight. The caller must apply it before it resumes.
    pub fn take_in_flight(&mut self) -> Option<WriteSet> {
        self.overlays = QueueOverlays::for_write_set(&self.write_set);
        self.in_flight.take()
    }

    /// `false` while the write set in flight changes more than messages, their deliveries and their
    /// receipts. A transaction reads nothing else from it.
    pub fn can_resume(&self) -> bool {
        self.in_flight.as_ref().is_none_or(WriteSet::changes_only_messages)
    }
}

impl WriteSet {
    fn from_head(head: bridge_journal::Head, max_created_at: Timestamp) -> Self {
        Self { head, max_created_at, ..Self::default() }
    }

    fn changes_only_messages(&self) -> bool {
        // Lists every field, so that a new one must be classified.
        let Self {
            head: _,
            first_event_hash: _,
            max_created_at: _,
            last_format_1_event: _,
            messages: _,
            lookup_keys: _,
            operations: _,
            receipts: _,
            reports: _,
            epoch,
            failures_read,
            erasures,
            new_agents,
            directory,
            auth_state,
            queue_controls,
            groups,
            changed_groups: _,
        } = self;
        epoch.is_none()
            && failures_read.is_empty()
            && erasures.is_empty()
            && new_agents.is_empty()
            && directory.has_only_event_times()
            && auth_state.is_none()
            && queue_controls.is_empty()
            && groups.is_none()
    }
}

impl<'a> Transaction<'a> {
    /// Continues with `changes` at the time `now`. [`StagedChanges::can_resume`] must be true.
    pub fn resume(projection: &'a mut Projection, changes: StagedChanges, now: Timestamp) -> Self {
        debug_assert!(changes.can_resume());
        let StagedChanges { in_flight, write_set, overlays } = changes;
        Self { projection, in_flight, write_set, overlays, now }
    }

    pub fn suspend(self) -> StagedChanges {
        let Self { in_flight, write_set, overlays, .. } = self;
        StagedChanges { in_flight, write_set, overlays }
    }
}
