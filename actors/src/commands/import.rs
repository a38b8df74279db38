//! Imports an archive, and records the audit event of an import or an export.
//!
//! Invariant: an import is one commit, so it is atomic. Its parts are buffered in memory until
//! then, so an abandoned import leaves no copy of its text in storage.

use std::collections::BTreeMap;
use std::sync::Arc;

use bridge_journal::Role;
use bridge_model::{
    ArchiveAudit, DeliveryPolicy, DomainError, Event, ImportPart, Message, MessageHeader, Name,
    PrivatePayload, Receipt, Receipts, RequestId,
};
use bridge_projections::Transaction;

use crate::runtime::Batch;
use crate::{Result, Workspace};

/// The buffered parts of a workspace's current import, by part number.
#[derive(Default)]
pub(super) struct PendingImport {
    request_id: Option<RequestId>,
    parts: BTreeMap<u32, ImportPart>,
}

/// Buffers `part` for [`record_archive`]. A new `request_id` or part 0 discards the buffered parts.
pub fn buffer_import_part(
    workspace: &Workspace,
    request_id: RequestId,
    number: u32,
    part: ImportPart,
) {
    let mut pending = workspace.command_state().pending_import.lock();
    if pending.request_id.replace(request_id) != Some(request_id) || number == 0 {
        pending.parts.clear();
    }
    pending.parts.insert(number, part);
}

/// Commits the `part_count` buffered parts and `audit`. An export has no parts.
pub async fn record_archive(
    workspace: &Workspace,
    operator: &Name,
    audit: ArchiveAudit,
    part_count: u32,
) -> Result<()> {
    let operator = operator.clone();
    let parts = take_parts(workspace, audit.request, part_count)?;
    let decide = move |batch: &mut Batch| {
        parts.iter().try_for_each(|part| reject_duplicates(batch.transaction(), part))?;
        batch.begin_as(Role::Owner, &operator);
        for message in parts.iter().flat_map(|part| &part.messages) {
            stage_imported_message(batch, message)?;
        }
        for receipt in parts.iter().flat_map(|part| &part.receipts) {
            stage_imported_receipt(batch, receipt)?;
        }
        batch.stage_event(&Event::Archived(audit.clone()))
    };
    workspace.submit(decide).await
}

fn take_parts(
    workspace: &Workspace,
    request_id: RequestId,
    part_count: u32,
) -> Result<Vec<ImportPart>> {
    if part_count == 0 {
        return Ok(Vec::new());
    }
    let mut pending = workspace.command_state().pending_import.lock();
    if pending.request_id != Some(request_id) || !pending.parts.keys().copied().eq(0..part_count) {
        return Err(DomainError::ImportOutdated.into());
    }
    Ok(std::mem::take(&mut pending.parts).into_values().collect())
}

/// The caller omitted the messages and receipts that existed when it planned the import, so a
/// duplicate means that the workspace has changed since then.
fn reject_duplicates(transaction: &Transaction, part: &ImportPart) -> Result<()> {
    let mut has_duplicate = false;
    for message in &part.messages {
        has_duplicate |= transaction.find_message_by_id(message.id)?.is_some();
        if let Some(key) = &message.idempotency_key {
            has_duplicate |= transaction.find_message_by_key(&message.source, key)?.is_some();
        }
    }
    for receipt in &part.receipts {
        if let Some(state) = transaction.find_message_by_id(receipt.message)? {
            has_duplicate |=
                state.erased || transaction.has_read(&receipt.reader, state.sequence)?;
        }
    }
    if has_duplicate { Err(DomainError::ImportOutdated.into()) } else { Ok(()) }
}

fn stage_imported_message(batch: &mut Batch, message: &Message) -> Result<()> {
    let message = Message { sequence: batch.next_sequence(), ..message.clone() };
    // The message keeps its policy but gets no deliveries, so an upgrade does not repeat old work.
    let header = MessageHeader { policy: DeliveryPolicy::Mailbox, ..MessageHeader::from(&message) };
    let payload = PrivatePayload { message: Some(Arc::new(message)), ..PrivatePayload::default() };
    batch.stage_with_payload(&Event::Published(Arc::new(header)), payload)
}

fn stage_imported_receipt(batch: &mut Batch, receipt: &Receipt) -> Result<()> {
    let Some(state) = batch.transaction().find_message_by_id(receipt.message)? else {
        return Ok(());
    };
    batch.stage_event(&Event::Read(Receipts {
        reader: receipt.reader.clone(),
        messages: vec![state.sequence],
        read_at: receipt.read_at,
    }))
}
