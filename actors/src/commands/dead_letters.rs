//! Bulk requeue or dismissal of dead letters, and cancellation of open deliveries, regardless of
//! their publisher. The caller is the owner, or an agent with the scope `workspace:operate`.
//!
//! Invariant: each change is a separate delivery event with the caller as its principal, so both the
//! journal and the delivery's event list identify who made it.

use bridge_journal::Role;
use bridge_model::delivery::{ActorRole, Command, Delivery, Remedy};
use bridge_model::{DomainError, Name, Sequence};
use bridge_projections::{Transaction, Viewer, decode_event};
use bridge_protocol::operations::DeadLetterFilter;

use crate::queries::reject_message_id;
use crate::runtime::{Batch, Execution, execute_batch_once};
use crate::{Caller, IdempotencyToken, Result, Workspace};

/// The number of messages that one call examines, which bounds how long it blocks other writers.
const MESSAGE_BATCH_SIZE: usize = 1024;

#[derive(Clone, Debug)]
pub struct DeadLetterUpdate {
    pub action: Remedy,
    pub filter: DeadLetterFilter,
    /// The `resume_after` of the previous page, or zero.
    pub after: Sequence,
    /// If set, the matching deliveries are only counted.
    pub is_dry_run: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DeadLetterUpdateCounts {
    pub changed: u64,
    /// Deliveries that stay dead, because an expired message cannot be requeued.
    pub expired: u64,
    /// The start of the next page, if there may be one.
    pub resume_after: Option<Sequence>,
}

/// Applies `update` to one page of deliveries, with the owner's role. `operator` is the name that
/// the journal records.
pub async fn update_dead_letters(
    workspace: &Workspace,
    operator: &Name,
    update: DeadLetterUpdate,
) -> Result<DeadLetterUpdateCounts> {
    validate_filter(workspace, &update.filter)?;
    let operator = operator.clone();
    let decide = move |batch: &mut Batch| {
        batch.begin_as(Role::Owner, &operator);
        decide_page(batch, ActorRole::Owner, &update)
    };
    workspace.submit(decide).await
}

/// Applies `update` to one page of deliveries, as `caller`, whose scope has been checked.
///
/// A retry with the same `idempotency` changes nothing. It returns the number of events that the
/// first call committed, and the message of the last one as `resume_after`.
pub async fn update_deliveries_as_operator(
    workspace: &Workspace,
    caller: &Caller,
    idempotency: IdempotencyToken,
    update: DeadLetterUpdate,
) -> Result<DeadLetterUpdateCounts> {
    validate_filter(workspace, &update.filter)?;
    let decide = move |batch: &mut Batch| decide_page(batch, ActorRole::Operator, &update);
    let records = match execute_batch_once(workspace, caller, idempotency, decide).await? {
        Execution::Decided(counts) => return Ok(counts),
        Execution::Repeated(records) => records,
    };
    let last = &records[records.len() - 1];
    let resume_after = decode_event(last)?.get_message(last.sequence());
    Ok(DeadLetterUpdateCounts { changed: records.len() as u64, expired: 0, resume_after })
}

fn validate_filter(workspace: &Workspace, filter: &DeadLetterFilter) -> Result<()> {
    filter.delivery_id.map_or(Ok(()), |id| reject_message_id(workspace, &Viewer::Auditor, id))
}

/// Stages the changes under the batch's current principal.
fn decide_page(
    batch: &mut Batch,
    role: ActorRole,
    update: &DeadLetterUpdate,
) -> Result<DeadLetterUpdateCounts> {
    let command = Command::DeadLetter(update.action, role);
    let page = list_candidates(batch.transaction(), update)?;
    let resume_after = page.get(MESSAGE_BATCH_SIZE - 1).copied();
    let mut counts = DeadLetterUpdateCounts { resume_after, ..DeadLetterUpdateCounts::default() };
    for sequence in page.into_iter().filter(|sequence| *sequence > update.after) {
        let Some(state) = batch.transaction().get_message(sequence)? else { continue };
        let deliveries = Delivery::list_all(&state);
        for delivery in deliveries.filter(|delivery| matches_update(update, delivery)) {
            match command.decide(delivery.id(), Some(&delivery), batch.now()) {
                Ok(Some(decision)) if !update.is_dry_run => batch.stage_decision(&decision)?,
                Ok(_) => {}
                Err(DomainError::MessageExpired) => {
                    counts.expired += 1;
                    continue;
                }
                Err(error) => return Err(error.into()),
            }
            counts.changed += 1;
        }
    }
    Ok(counts)
}

fn matches_update(
    DeadLetterUpdate { action, filter, .. }: &DeadLetterUpdate,
    delivery: &Delivery,
) -> bool {
    let header = &delivery.message_state().header;
    action.applies_to(delivery.status().state)
        && filter.recipient.as_ref().is_none_or(|recipient| recipient == delivery.recipient())
        && filter.source.as_ref().is_none_or(|source| *source == header.source)
        && filter.message_id.is_none_or(|id| id == header.id)
        && filter.delivery_id.is_none_or(|id| id == delivery.id())
        && filter.before.is_none_or(|before| header.created_at < before)
}

/// Lists the next page of messages that may have a delivery that matches `update`.
fn list_candidates(transaction: &Transaction, update: &DeadLetterUpdate) -> Result<Vec<Sequence>> {
    Ok(match (update.filter.delivery_id, update.filter.message_id) {
        (Some(id), _) => vec![id.message()],
        (_, Some(id)) => {
            transaction.find_message_by_id(id)?.iter().map(|state| state.sequence).collect()
        }
        _ => transaction.projection().list_remedy_candidates(
            update.action,
            &update.filter,
            update.after,
            MESSAGE_BATCH_SIZE,
        )?,
    })
}
