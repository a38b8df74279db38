//! Publishes a message.
//!
//! Invariant: an idempotency key or a message id identifies one message permanently. A duplicate
//! with the same body hash returns that message, and any other duplicate is rejected.

use std::sync::Arc;

use bridge_model::{
    Choices, DomainError, Event, Message, MessageHeader, MessageState, NewAttachments, NewMessage,
    PrivateDetail, PrivatePayload, Sequence, UnknownTarget,
};

use crate::queries::{find_misspelled_target, list_unknown_targets};
use crate::runtime::{Batch, Execution, execute_once};
use crate::{Caller, IdempotencyToken, Result, Workspace, generate_id};

#[derive(Clone, Debug, PartialEq)]
pub struct Published {
    pub message: Arc<Message>,
    pub created: bool,
    pub unknown_targets: Vec<UnknownTarget>,
}

pub(super) enum InsertOutcome {
    Inserted,
    /// An existing message has the same key or id. `conflict` is the error if their bodies differ.
    Duplicate {
        existing: Arc<MessageState>,
        conflict: DomainError,
    },
}

pub async fn publish_message(
    workspace: &Workspace,
    caller: &Caller,
    idempotency: IdempotencyToken,
    new_message: NewMessage,
) -> Result<Published> {
    publish_with(workspace, caller, idempotency, new_message, stage_message).await
}

/// Publishes `request` with `choices`. Unless `allow_unknown` is set, rejects it if one of its
/// targets is unknown and has a near match. A duplicate of an existing message returns that
/// message, even if such a match has appeared since.
pub async fn publish_request(
    workspace: &Workspace,
    caller: &Caller,
    idempotency: IdempotencyToken,
    request: NewMessage,
    choices: Choices,
    allow_unknown: bool,
) -> Result<Published> {
    let misspelled_target = if allow_unknown {
        None
    } else {
        find_misspelled_target(workspace, &request.targets).await?
    };
    let stage = move |batch: &mut Batch, message: &mut Arc<Message>| {
        Arc::make_mut(message).extras.choices.clone_from(&choices);
        let Some(target) = &misspelled_target else { return stage_message(batch, message) };
        let duplicate = find_duplicate(batch, message, batch.next_sequence())?;
        Ok(duplicate.ok_or_else(|| DomainError::UnknownTarget(target.clone()))?)
    };
    publish_with(workspace, caller, idempotency, request, stage).await
}

/// Publishes through `stage`, which may stage more events after the message.
pub(super) async fn publish_with(
    workspace: &Workspace,
    caller: &Caller,
    idempotency: IdempotencyToken,
    new_message: NewMessage,
    stage: impl Fn(&mut Batch, &mut Arc<Message>) -> Result<InsertOutcome> + Send + 'static,
) -> Result<Published> {
    let now = workspace.now();
    let attachments = new_message.attachments.clone();
    let mut message =
        Arc::new(new_message.complete(workspace.name(), &caller.agent, generate_id(now), now)?);
    let decide = move |batch: &mut Batch| {
        let outcome = stage(batch, &mut message)?;
        if matches!(outcome, InsertOutcome::Inserted) {
            stage_chunks(batch, &message, &attachments)?;
        }
        Ok((outcome, message.clone()))
    };
    let (message, created) = match execute_once(workspace, caller, idempotency, decide).await? {
        Execution::Decided((outcome, message)) => {
            resolve_insert(workspace, outcome, message).await?
        }
        Execution::Repeated((_, payload)) => {
            (payload.message.ok_or(DomainError::OperationIdReused(idempotency.id))?, true)
        }
    };
    // The list is advisory, and an error here must not report a durable message as unsent.
    let unknown_targets = list_unknown_targets(workspace, &message.targets).unwrap_or_default();
    Ok(Published { message, created, unknown_targets })
}

/// Returns the stored message that corresponds to `submitted`, and whether it is new. The batch
/// that produced `outcome` must be durable.
pub(super) async fn resolve_insert(
    workspace: &Workspace,
    outcome: InsertOutcome,
    submitted: Arc<Message>,
) -> Result<(Arc<Message>, bool)> {
    let InsertOutcome::Duplicate { existing, conflict } = outcome else {
        workspace.cache_message(&submitted);
        return Ok((submitted, true));
    };
    if existing.erased {
        return Err(DomainError::MessageErased.into());
    }
    let stored = workspace.load_message(existing.sequence).await?;
    if stored.body_hash() != submitted.body_hash() {
        return Err(conflict.into());
    }
    Ok((stored, false))
}

/// Assigns `message` its sequence and creation time and stages it, unless it is a duplicate.
pub(super) fn stage_message(
    batch: &mut Batch,
    message: &mut Arc<Message>,
) -> Result<InsertOutcome> {
    if let Some(duplicate) = find_duplicate(batch, message, batch.next_sequence())? {
        return Ok(duplicate);
    }
    super::groups::resolve_group_targets(batch, message)?;
    let staged = Arc::make_mut(message);
    staged.sequence = batch.next_sequence();
    staged.created_at = batch.now();
    let header = MessageHeader::from(&**message);
    let payload = PrivatePayload { message: Some(message.clone()), ..PrivatePayload::default() };
    batch.stage_with_payload(&Event::Published(Arc::new(header)), payload)?;
    Ok(InsertOutcome::Inserted)
}

/// Stages the bytes of `attachments`, which belong to the staged `message`.
fn stage_chunks(batch: &mut Batch, message: &Message, attachments: &NewAttachments) -> Result<()> {
    let event = Event::AttachmentChunk { message: message.sequence, id: message.id };
    attachments.list_chunks().try_for_each(|chunk| {
        batch.stage_with_payload(&event, PrivateDetail::AttachmentChunk(chunk.into()).into())
    })
}

/// Finds a message with a sequence below `before` that has the key or the id of `message`.
pub(super) fn find_duplicate(
    batch: &Batch,
    message: &Message,
    before: Sequence,
) -> Result<Option<InsertOutcome>> {
    let transaction = batch.transaction();
    let is_in_range = |state: &Arc<MessageState>| state.sequence < before;
    if let Some(key) = &message.idempotency_key
        && let Some(existing) =
            transaction.find_message_by_key(&message.source, key)?.filter(is_in_range)
    {
        return Ok(Some(InsertOutcome::Duplicate { existing, conflict: DomainError::KeyReused }));
    }
    let existing = transaction.find_message_by_id(message.id)?.filter(is_in_range);
    let conflict = DomainError::MessageIdReused(message.id);
    Ok(existing.map(|existing| InsertOutcome::Duplicate { existing, conflict }))
}
