//! Determines whether a mutation with an unknown outcome was committed.

use bridge_model::{Event, OperationId, Sequence, Timestamp};
use bridge_projections::decode_event;

use crate::runtime::Batch;
use crate::{Caller, IdempotencyToken, Result, Workspace};

/// The first event of an operation.
#[derive(Clone, Debug, PartialEq)]
pub struct OperationRecord {
    pub sequence: Sequence,
    pub time: Timestamp,
    pub event: Event,
}

/// Finds the first event of the caller's operation `id`. The lookup goes through the command queue,
/// so it is ordered after every attempt that this node has already accepted.
pub async fn find_operation(
    workspace: &Workspace,
    caller: &Caller,
    id: OperationId,
) -> Result<Option<OperationRecord>> {
    IdempotencyToken::check_age(id, workspace.now())?;
    let agent = caller.agent.clone();
    let lookup = move |batch: &mut Batch| Ok(batch.transaction().find_operation(&agent, id)?);
    let Some(sequence) = workspace.submit(lookup).await? else { return Ok(None) };
    let record = workspace.fetch_record(sequence).await?;
    let event = decode_event(&record)?;
    Ok(Some(OperationRecord { sequence, time: record.envelope().time, event }))
}
