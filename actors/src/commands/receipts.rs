//! Marks messages as read. A receipt settles no delivery, and a settlement writes no receipt.

use bridge_model::{DomainError, Event, MessageId, Name, Receipts};
use bridge_projections::decode_event;

use crate::runtime::{Batch, Execution, execute_once};
use crate::{Caller, IdempotencyToken, Result, Workspace};

/// Returns the number of new receipts. Ids outside the caller's inbox are skipped.
pub async fn record_receipts(
    workspace: &Workspace,
    caller: &Caller,
    idempotency: IdempotencyToken,
    ids: Vec<MessageId>,
) -> Result<usize> {
    let reader = caller.agent.clone();
    let decide = move |batch: &mut Batch| stage_receipts(batch, &reader, &ids);
    match execute_once(workspace, caller, idempotency, decide).await? {
        Execution::Decided(receipt_count) => Ok(receipt_count),
        Execution::Repeated((record, _)) => match decode_event(&record)? {
            Event::Read(receipts) => Ok(receipts.messages.len()),
            _ => Err(DomainError::OperationIdReused(idempotency.id).into()),
        },
    }
}

/// Stages one event for those of `ids` that are unread in `reader`'s inbox, and returns their count.
pub(super) fn stage_receipts(batch: &mut Batch, reader: &Name, ids: &[MessageId]) -> Result<usize> {
    let mut messages = Vec::new();
    for id in ids {
        if let Some(state) = batch.transaction().find_message_by_id(*id)?
            && state.is_in_inbox_of(reader)
            && !state.erased
            && !messages.contains(&state.sequence)
            && !batch.transaction().has_read(reader, state.sequence)?
        {
            messages.push(state.sequence);
        }
    }
    let receipt_count = messages.len();
    if receipt_count > 0 {
        let receipts = Receipts { reader: reader.clone(), messages, read_at: batch.now() };
        batch.stage_event(&Event::Read(receipts))?;
    }
    Ok(receipt_count)
}
