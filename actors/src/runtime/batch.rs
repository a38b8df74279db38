//! The events that one sync commits, and the construction of their records.

use bridge_journal::{Alias, Chain, Envelope, Head, Principal, Record, RedactionClass, Role};
use bridge_model::delivery::{Command, Decision, Delivery};
use bridge_model::{
    CredentialId, DeliveryId, DomainError, ErasedMessage, Event, Name, PrivateDetail,
    PrivatePayload, Sequence, Timestamp,
};
use bridge_projections::{
    EventPayload, Projection, SCHEMA_VERSION, StagedChanges, Transaction, WriteSet,
};

use crate::{IdempotencyToken, Result, generate_id};

/// Once a batch reaches this size, the remaining commands wait for the next batch.
const MAX_BATCH_BYTES: usize = 4 << 20;
/// The key of an alias that every owner event has. Its hash is stored, so it must not change.
pub(super) const OWNER_CHANGE_ALIAS: &[u8] = b"an operator's change";

/// Builds hash-chained records for one principal and operation.
pub struct RecordBuilder {
    chain: Chain,
    principal: Principal,
    /// Recorded in the events of an agent.
    credential_id: Option<CredentialId>,
    idempotency: IdempotencyToken,
    now: Timestamp,
    erased_sequences: Vec<Sequence>,
}

impl RecordBuilder {
    pub fn for_system(chain: Chain, now: Timestamp) -> Self {
        Self {
            chain,
            principal: Principal::SYSTEM,
            credential_id: None,
            idempotency: IdempotencyToken::generate(now),
            now,
            erased_sequences: Vec::new(),
        }
    }

    pub fn for_owner(chain: Chain, name: Name, now: Timestamp) -> Self {
        Self { principal: Principal { role: Role::Owner, name }, ..Self::for_system(chain, now) }
    }

    /// Makes the next record erase the private payloads of the events at `sequences`.
    pub fn set_erased_sequences(&mut self, sequences: Vec<Sequence>) {
        self.erased_sequences = sequences;
    }

    /// Builds the record that follows `head`, at `sequence`.
    pub fn build(
        &mut self,
        head: Head,
        sequence: Sequence,
        event: &Event,
        payload: PrivatePayload,
    ) -> Record {
        // The request hash is read only from an operation's first event.
        let payload = PrivatePayload { request: self.idempotency.request_hash.take(), ..payload };
        let envelope = Envelope {
            sequence,
            time: self.now.max(head.time),
            event_id: generate_id(self.now),
            operation_id: self.idempotency.id,
            principal: self.principal.clone(),
            aggregate: event.aggregate(sequence),
            schema_version: SCHEMA_VERSION,
            redaction: RedactionClass::METADATA,
            starts_epoch: matches!(event, Event::EpochStarted(_)),
            aliases: list_aliases(event),
            erases: std::mem::take(&mut self.erased_sequences),
        };
        let salted_payload = (!payload.is_empty()).then(|| (rand::random(), &payload));
        let credential_id = self.credential_id.filter(|_| self.principal.role == Role::Agent);
        self.chain.seal(head.hash, envelope, &EventPayload { event, credential_id }, salted_payload)
    }
}

fn list_aliases(event: &Event) -> Vec<Alias> {
    if matches!(event, Event::Group(_)) {
        return vec![Alias::from_key(OWNER_CHANGE_ALIAS)];
    }
    let Event::Owner(owner_change) = event else { return Vec::new() };
    let credentials = owner_change.change.issued_credential().into_iter();
    let keys = credentials
        .flat_map(|credential| [&credential.token_hash.0[..], credential.id.0.as_bytes()]);
    // In PostgreSQL only the operator role can insert aliases, so `OWNER_CHANGE_ALIAS` proves that
    // an operator wrote the event.
    keys.chain([OWNER_CHANGE_ALIAS]).map(Alias::from_key).collect()
}

pub(crate) struct Batch<'a> {
    transaction: Transaction<'a>,
    builder: RecordBuilder,
    records: Vec<Record>,
    byte_count: usize,
}

/// A [`Batch`] while it does not hold the projection. See [`StagedChanges`].
#[derive(Default)]
pub(super) struct SuspendedBatch {
    changes: StagedChanges,
    records: Vec<Record>,
    byte_count: usize,
}

impl SuspendedBatch {
    pub fn new(projection: &Projection) -> Self {
        Self { changes: StagedChanges::new(projection), ..Self::default() }
    }

    /// Returns the records to append, and the empty batch that follows them.
    pub fn into_records_and_successor(self) -> (Vec<Record>, Self) {
        (self.records, Self { changes: self.changes.into_successor(), ..Self::default() })
    }

    /// Removes the write set of the batch that this one follows.
    pub fn take_previous_write_set(&mut self) -> Option<WriteSet> {
        self.changes.take_in_flight()
    }

    pub fn can_resume(&self) -> bool {
        self.changes.can_resume()
    }

    pub fn is_full(&self) -> bool {
        self.byte_count >= MAX_BATCH_BYTES
    }
}

impl<'a> Batch<'a> {
    pub(super) fn resume(
        projection: &'a mut Projection,
        SuspendedBatch { changes, records, byte_count }: SuspendedBatch,
        chain: Chain,
        now: Timestamp,
    ) -> Self {
        let transaction = Transaction::resume(projection, changes, now);
        Self { transaction, builder: RecordBuilder::for_system(chain, now), records, byte_count }
    }

    pub(super) fn suspend(self) -> SuspendedBatch {
        let Self { transaction, records, byte_count, .. } = self;
        SuspendedBatch { changes: transaction.suspend(), records, byte_count }
    }

    /// The durable state, overlaid with every event staged so far.
    pub fn transaction(&self) -> &Transaction<'a> {
        &self.transaction
    }

    /// The time at which the current command is decided.
    pub fn now(&self) -> Timestamp {
        self.builder.now
    }

    pub fn next_sequence(&self) -> Sequence {
        self.transaction.head().sequence.next()
    }

    /// See [`Transaction::find_due_delivery`].
    pub fn find_due_delivery(
        &mut self,
        agent: &Name,
        project: Option<bridge_model::LabelDigest>,
    ) -> Result<Option<Delivery>> {
        Ok(self.transaction.find_due_delivery(agent, project)?)
    }

    /// See [`Transaction::is_due_for`].
    pub fn is_due_for(&mut self, agent: &Name, delivery: &Delivery) -> bool {
        self.transaction.is_due_for(agent, delivery)
    }

    /// See [`Transaction::has_capacity`].
    pub fn has_capacity(&mut self, agent: &Name, delivery: &Delivery) -> bool {
        self.transaction.has_capacity(agent, delivery)
    }

    /// Attributes the events that are staged after this call to `principal` and `idempotency`.
    pub fn begin_operation(&mut self, principal: Principal, idempotency: IdempotencyToken) {
        self.builder.principal = principal;
        self.builder.idempotency = idempotency;
    }

    /// Records `credential_id` in the agent's events that are staged after this call.
    pub(super) fn set_credential(&mut self, credential_id: Option<CredentialId>) {
        self.builder.credential_id = credential_id;
    }

    /// Like [`Self::begin_operation`], with a generated operation id.
    pub fn begin_as(&mut self, role: Role, name: &Name) {
        let principal = Principal { role, name: name.clone() };
        self.begin_operation(principal, IdempotencyToken::generate(self.now()));
    }

    pub fn begin_as_system(&mut self) {
        self.begin_operation(Principal::SYSTEM, IdempotencyToken::generate(self.now()));
    }

    /// Stages an event that has no private payload.
    pub fn stage_event(&mut self, event: &Event) -> Result<()> {
        self.stage_with_payload(event, PrivatePayload::default())
    }

    pub fn stage_with_payload(&mut self, event: &Event, payload: PrivatePayload) -> Result<()> {
        let sequence = self.next_sequence();
        let record = self.builder.build(self.transaction.head(), sequence, event, payload);
        self.transaction.evolve(&record, event)?;
        self.byte_count += record.stored_parts().0.len() + record.stored_parts().1.len();
        self.records.push(record);
        Ok(())
    }

    /// Stages the erasure of `messages`, whose text is in the payloads at `payload_sequences`.
    pub fn stage_erasure(
        &mut self,
        messages: Vec<ErasedMessage>,
        payload_sequences: Vec<Sequence>,
    ) -> Result<()> {
        self.builder.set_erased_sequences(payload_sequences);
        self.stage_event(&Event::Erased(messages))
    }

    pub fn stage_decision(&mut self, decision: &Decision) -> Result<()> {
        let detail = decision.error.clone().map_or_default(PrivateDetail::Error);
        self.stage_with_payload(&Event::Delivery(decision.transition.clone()), detail.into())
    }

    /// Decides `command` for the current state of delivery `id`, without staging anything.
    pub fn decide_by_id(
        &self,
        id: DeliveryId,
        command: &Command,
    ) -> Result<(Delivery, Option<Decision>)> {
        let delivery = self.transaction.get_delivery(id)?;
        let decision = command.decide(id, delivery.as_ref(), self.now())?;
        Ok((delivery.ok_or(DomainError::UnknownDelivery(id))?, decision))
    }

    /// Like [`Self::apply_command`], for the current state of delivery `id`, if it exists.
    pub fn apply_by_id(&mut self, id: DeliveryId, command: &Command) -> Result<Option<Decision>> {
        let delivery = self.transaction.get_delivery(id)?;
        delivery.map_or(Ok(None), |delivery| self.apply_command(&delivery, command))
    }

    /// Decides `command` for `delivery`, and stages the resulting transition, if any.
    pub fn apply_command(
        &mut self,
        delivery: &Delivery,
        command: &Command,
    ) -> Result<Option<Decision>> {
        if matches!(command, Command::Claim { holder, .. } if !self.is_due_for(&holder.agent, delivery))
        {
            return Ok(None);
        }
        let decision = command.decide(delivery.id(), Some(delivery), self.now())?;
        decision.iter().try_for_each(|decision| self.stage_decision(decision))?;
        Ok(decision)
    }

    pub(super) fn is_full(&self) -> bool {
        self.byte_count >= MAX_BATCH_BYTES
    }

    pub(super) fn count_events(&self) -> usize {
        self.records.len()
    }
}
