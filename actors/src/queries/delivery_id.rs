//! Detects a message id that a caller passed as a delivery id. Both are UUIDs.
//!
//! Invariant: only a viewer who can read the message gets the specific error. For any other, the id
//! remains an unknown delivery id, so that the error does not reveal that the message exists.

use bridge_model::{DeliveryId, DomainError, MessageId, Name};
use bridge_projections::Viewer;

use crate::{Result, Workspace};

/// Replaces an unknown-delivery or lost-lease `error`, if its id is that of a message.
pub(crate) fn refine_delivery_error(
    workspace: &Workspace,
    agent: &Name,
    error: DomainError,
) -> DomainError {
    let (DomainError::LeaseLost(id) | DomainError::UnknownDelivery(id)) = error else {
        return error;
    };
    let requires_lease = matches!(error, DomainError::LeaseLost(_));
    // The original error is still correct if the lookup fails.
    match is_message_id(workspace, &Viewer::Agent(agent.clone()), id) {
        Ok(true) => DomainError::MessageIdAsDeliveryId { id, requires_lease },
        Ok(false) | Err(_) => error,
    }
}

/// Fails if `id` is that of a message, for which the operation would return an empty result.
pub(crate) fn reject_message_id(
    workspace: &Workspace,
    viewer: &Viewer,
    id: DeliveryId,
) -> Result<()> {
    if is_message_id(workspace, viewer, id)? {
        return Err(DomainError::MessageIdAsDeliveryId { id, requires_lease: false }.into());
    }
    Ok(())
}

fn is_message_id(workspace: &Workspace, viewer: &Viewer, id: DeliveryId) -> Result<bool> {
    workspace.read(|projection| {
        // A sender chooses its message's id, which can therefore equal a delivery's.
        let is_delivery_id = projection.get_delivery(id)?.is_some();
        let state = projection.find_message_by_id(MessageId(id.0))?;
        Ok(!is_delivery_id && state.is_some_and(|state| viewer.can_read_message(&state)))
    })
}
