//! A [`Transaction`] applies uncommitted events on top of a projection, into a [`WriteSet`].
//!
//! Invariant: events change only the write set. Commands in one batch see each other's changes
//! through the transaction, but readers do not. If the journal append fails, the write set is
//! dropped.

mod claims;
mod staged;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bridge_journal::{Hash, Head, Record, Role};
use bridge_model::authority::AuthState;
use bridge_model::delivery::{Delivery, RecordedAction, Transition};
use bridge_model::reservation::ReservationTable;
use bridge_model::{
    DeliveryId, EpochCause, Event, IdempotencyKey, MessageHeader, MessageId, MessageState, Name,
    OperationId, Sequence, Timestamp, limits,
};
use foldhash::HashMap;

use self::claims::QueueOverlays;
pub use self::staged::StagedChanges;
use crate::projection::directory::DirectoryChanges;
use crate::schema::{LookupKey, MessageRow, OperationKey};
use crate::sets::Set;
use crate::{Projection, QueueStats, QueueStatsByAgent, Result};

pub struct MessageChange {
    /// `None` for a new message.
    pub before: Option<Arc<MessageState>>,
    pub after: Arc<MessageState>,
    pub(crate) max_created_at: Timestamp,
}

impl MessageChange {
    pub(crate) fn to_row(&self) -> MessageRow {
        MessageRow { message: self.after.clone(), max_created_at: self.max_created_at }
    }
}

#[derive(Default)]
pub struct WriteSet {
    pub(crate) head: Head,
    pub(crate) first_event_hash: Option<Hash>,
    pub(crate) epoch: Option<Sequence>,
    pub(crate) max_created_at: Timestamp,
    pub(crate) messages: BTreeMap<Sequence, MessageChange>,
    pub(crate) lookup_keys: HashMap<LookupKey, Sequence>,
    pub(crate) operations: HashMap<OperationKey, Sequence>,
    pub(crate) receipts: BTreeSet<(Name, Sequence)>,
    /// Each sender that acknowledged its failures, with the last sequence that it acknowledged.
    pub(crate) failures_read: Vec<(Name, Sequence)>,
    pub(crate) last_format_1_event: Option<Sequence>,
    pub(crate) reports: Vec<(DeliveryId, Sequence)>,
    pub(crate) erasures: Vec<(Sequence, QueueStatsByAgent)>,
    /// Each agent that these events add to the known agents, with the sequence of its first
    /// operation or of the event that issued its credential.
    pub(crate) new_agents: HashMap<Name, Sequence>,
    pub(crate) directory: DirectoryChanges,
    pub(crate) auth_state: Option<Arc<AuthState>>,
    pub(crate) queue_controls: HashMap<Name, bridge_model::QueueControls>,
    pub(crate) groups: Option<Arc<bridge_model::Groups>>,
    /// The address of each group whose members changed.
    pub(crate) changed_groups: Vec<Name>,
}

/// The state that commands are decided against: the projection plus the uncommitted write sets.
pub struct Transaction<'a> {
    projection: &'a mut Projection,
    /// The write set that precedes this transaction's own, and is not durable yet.
    in_flight: Option<WriteSet>,
    write_set: WriteSet,
    overlays: QueueOverlays,
    now: Timestamp,
}

impl<'a> Transaction<'a> {
    pub fn new(projection: &'a mut Projection, now: Timestamp) -> Self {
        let changes = StagedChanges::new(projection);
        Self::resume(projection, changes, now)
    }

    pub fn into_write_set(self) -> WriteSet {
        self.write_set
    }

    /// The committed state, without any uncommitted change.
    pub fn projection(&self) -> &Projection {
        self.projection
    }

    pub fn head(&self) -> Head {
        self.write_set.head
    }

    pub fn auth_state(&self) -> &Arc<AuthState> {
        self.write_set.auth_state.as_ref().unwrap_or(self.projection.auth_state())
    }

    pub fn has_acted(&self, agent: &Name) -> bool {
        (self.projection.has_acted(agent)
            && !self.write_set.directory.removed_agents.contains(agent))
            || self.write_set.new_agents.contains_key(agent)
    }

    pub fn reservations(&self) -> &ReservationTable {
        self.write_set.directory.reservations.as_ref().unwrap_or(self.projection.reservations())
    }

    pub fn count_open_deliveries(&self, recipient: &Name) -> u64 {
        let count_open = |state: &Arc<MessageState>| {
            let delivery = Delivery::find_by_recipient(state, recipient);
            let own = delivery.filter(|delivery| delivery.recipient() == recipient);
            let is_open = own.is_some_and(|delivery| delivery.status().state.is_open());
            u64::from(is_open || state.get_holding_member() == Some(recipient))
        };
        let committed_count = self.projection.count_open_deliveries(recipient);
        let changes =
            self.list_write_sets().rev().flat_map(|write_set| write_set.messages.values());
        changes.fold(committed_count, |count, change| {
            count + count_open(&change.after) - change.before.as_ref().map_or(0, count_open)
        })
    }

    pub fn get_message(&self, sequence: Sequence) -> Result<Option<Arc<MessageState>>> {
        match self.find_change(sequence) {
            Some(change) => Ok(Some(change.after.clone())),
            None => self.projection.get_message(sequence),
        }
    }

    pub fn get_delivery(&self, id: DeliveryId) -> Result<Option<Delivery>> {
        Ok(self.get_message(id.message())?.and_then(|state| Delivery::find_by_id(&state, id)))
    }

    pub fn find_message_by_id(&self, id: MessageId) -> Result<Option<Arc<MessageState>>> {
        self.find_message(&LookupKey::Id(id))
    }

    pub fn find_message_by_key(
        &self,
        sender: &Name,
        key: &IdempotencyKey,
    ) -> Result<Option<Arc<MessageState>>> {
        let digest = key.to_digest();
        if let Some(id) = key.to_message_id()
            && let Some(state) = self.find_message_by_id(id)?
            && state.header.source == *sender
            && state.header.idempotency_key == Some(digest)
        {
            return Ok(Some(state));
        }
        self.find_message(&LookupKey::Idempotency { sender: sender.clone(), key: digest })
    }

    /// The first event of an agent's operation.
    pub fn find_operation(&self, agent: &Name, id: OperationId) -> Result<Option<Sequence>> {
        let Some(key) = OperationKey::new(agent, id) else { return Ok(None) };
        match self.list_write_sets().find_map(|write_set| write_set.operations.get(&key)) {
            Some(sequence) => Ok(Some(*sequence)),
            None => self.projection.tables.find_operation(key),
        }
    }

    /// Every progress report of every delivery of `message`.
    pub fn list_all_reports(&self, message: &Arc<MessageState>) -> Result<Vec<Sequence>> {
        let deliveries = Vec::from_iter(Delivery::list_all(message));
        let range = Sequence::ZERO..=Sequence::MAX;
        let mut reports = self.projection.list_reports(&deliveries, range, usize::MAX)?;
        let staged = self.list_write_sets().rev().flat_map(|write_set| &write_set.reports);
        let staged = staged.filter(|(id, _)| id.message() == message.sequence);
        reports.extend(staged.map(|(_, report)| report));
        Ok(reports)
    }

    pub fn has_read(&self, agent: &Name, message: Sequence) -> Result<bool> {
        let receipt = (agent.clone(), message);
        Ok(self.list_write_sets().any(|write_set| write_set.receipts.contains(&receipt))
            || self.projection.tables.contains(&Set::Read(agent.clone()), message)?)
    }

    /// Applies the next event. `event` must be the decoded payload of `record`.
    pub fn evolve(&mut self, record: &Record, event: &Event) -> Result<()> {
        let sequence = record.sequence();
        self.apply_envelope(record);
        self.write_set.directory.evolve(self.projection, record, event);
        match event {
            Event::ProfileUpdated(_) | Event::Reservation(_) => {}
            Event::AgentRemoved { agent } => drop(self.write_set.new_agents.remove(agent)),
            Event::AgentSeen | Event::Denied(_) | Event::Archived(_) => {}
            Event::EpochStarted(cause) => {
                self.write_set.epoch = Some(sequence);
                if *cause == EpochCause::Restored {
                    self.auth_state_mut().suspended_since = Some(record.envelope().time);
                }
            }
            Event::Published(header) => self.apply_publication(sequence, header),
            Event::AttachmentChunk { message, .. } => {
                self.message_mut(*message)?.chunk_sequences.push(sequence);
            }
            Event::MessageExpired { message, .. } => self.message_mut(*message)?.expired = true,
            Event::Erased(messages) => {
                let mut stats = QueueStatsByAgent::new();
                for message in messages {
                    let state = self.message_mut(message.sequence)?;
                    QueueStats::add_message(&mut stats, state);
                    state.erase();
                }
                self.write_set.erasures.push((sequence, stats));
            }
            Event::FailuresRead { sender, through } => {
                self.write_set.failures_read.push((sender.clone(), *through));
            }
            Event::Read(receipts) => {
                let entries =
                    receipts.messages.iter().map(|message| (receipts.reader.clone(), *message));
                self.write_set.receipts.extend(entries);
            }
            Event::Delivery(transition) => {
                let message = self.message_mut(transition.delivery.message())?;
                message.evolve(sequence, record.envelope().time, transition);
                message.evolve_group_job(&record.envelope().principal.name, transition);
                self.apply_job_action(sequence, transition)?;
            }
            Event::Offered(offer) => {
                self.message_mut(offer.delivery.message())?.evolve_offer(offer)
            }
            Event::Queue(event) => {
                let mut controls = self.get_queue_controls(&event.queue);
                controls.evolve(event);
                self.write_set.queue_controls.insert(event.queue.clone(), controls);
            }
            Event::Group(change) => {
                let committed = self.projection.groups();
                let groups = self.write_set.groups.get_or_insert_with(|| committed.clone());
                Arc::make_mut(groups).evolve(change);
                self.write_set.changed_groups.push(change.group.address().clone());
            }
            Event::Owner(change) => {
                self.auth_state_mut().evolve(change);
                // A provisioned agent is a known target even before its first operation.
                let credential = change.change.issued_credential();
                if let Some(agent) = credential.and_then(|credential| credential.agent.clone()) {
                    self.write_set.new_agents.entry(agent).or_insert(sequence);
                }
            }
        }
        Ok(())
    }

    /// The uncommitted write sets, newest first.
    fn list_write_sets(&self) -> impl DoubleEndedIterator<Item = &WriteSet> {
        std::iter::once(&self.write_set).chain(&self.in_flight)
    }

    /// The newest uncommitted change of the message at `sequence`.
    fn find_change(&self, sequence: Sequence) -> Option<&MessageChange> {
        self.list_write_sets().find_map(|write_set| write_set.messages.get(&sequence))
    }

    fn apply_job_action(&mut self, sequence: Sequence, transition: &Transition) -> Result<()> {
        let action = transition.after.last_action;
        if let RecordedAction::Progress { .. } = action {
            self.write_set.reports.push((transition.delivery, sequence));
        } else if let Some(message) = action.conversation_message() {
            self.message_mut(message)?.conversation_of = Some(transition.delivery);
        }
        Ok(())
    }

    fn auth_state_mut(&mut self) -> &mut AuthState {
        let committed = self.projection.auth_state();
        Arc::make_mut(self.write_set.auth_state.get_or_insert_with(|| committed.clone()))
    }

    fn apply_envelope(&mut self, record: &Record) {
        let envelope = record.envelope();
        if self.write_set.head == Head::default() {
            self.write_set.first_event_hash = Some(record.hash());
        }
        self.write_set.head = record.head();
        if envelope.schema_version == 1 {
            self.write_set.last_format_1_event = Some(envelope.sequence);
        }
        if envelope.principal.role != Role::Agent {
            return;
        }
        let agent = &envelope.principal.name;
        self.write_set.directory.record_event_time(agent, envelope.time);
        if !self.has_acted(agent) {
            self.write_set.new_agents.entry(agent.clone()).or_insert(envelope.sequence);
        }
        let retention_start = self.now.plus_ms(-limits::OPERATION_RETENTION_MS);
        if envelope.operation_id.created_at().is_some_and(|time| time >= retention_start)
            && let Some(key) = OperationKey::new(agent, envelope.operation_id)
        {
            self.write_set.operations.entry(key).or_insert(envelope.sequence);
        }
    }

    fn apply_publication(&mut self, sequence: Sequence, header: &Arc<MessageHeader>) {
        let write_set = &mut self.write_set;
        write_set.lookup_keys.insert(LookupKey::Id(header.id), sequence);
        // A default key is found through the id in it. Its own row would be in a random leaf of the
        // index, which each flush would rewrite.
        if let Some(key) = header.idempotency_key
            && key != IdempotencyKey::from_message_id(header.id).to_digest()
        {
            let key = LookupKey::Idempotency { sender: header.source.clone(), key };
            write_set.lookup_keys.insert(key, sequence);
        }
        let max_created_at = write_set.max_created_at.max(header.created_at);
        write_set.max_created_at = max_created_at;
        let after = Arc::new(MessageState::new(sequence, header.clone()));
        write_set.messages.insert(sequence, MessageChange { before: None, after, max_created_at });
        self.overlays.stale_messages.push(sequence);
    }

    fn message_mut(&mut self, sequence: Sequence) -> Result<&mut MessageState> {
        use std::collections::btree_map::Entry::{Occupied, Vacant};
        let change = match self.write_set.messages.entry(sequence) {
            Occupied(change) => change.into_mut(),
            Vacant(entry) => {
                let in_flight = self.in_flight.as_ref();
                let row = match in_flight.and_then(|write_set| write_set.messages.get(&sequence)) {
                    Some(change) => change.to_row(),
                    None => self.projection.tables.require_message(sequence)?,
                };
                entry.insert(MessageChange {
                    before: Some(row.message.clone()),
                    after: row.message,
                    max_created_at: row.max_created_at,
                })
            }
        };
        self.overlays.stale_messages.push(sequence);
        Ok(Arc::make_mut(&mut change.after))
    }

    fn find_message(&self, key: &LookupKey) -> Result<Option<Arc<MessageState>>> {
        let staged = self.list_write_sets().find_map(|write_set| write_set.lookup_keys.get(key));
        let sequence = match staged {
            Some(sequence) => Some(*sequence),
            None => self.projection.tables.find_sequence(key)?,
        };
        let Some(sequence) = sequence else { return Ok(None) };
        match self.find_change(sequence) {
            Some(change) => Ok(Some(change.after.clone())),
            None => Ok(Some(self.projection.tables.require_message(sequence)?.message)),
        }
    }
}
