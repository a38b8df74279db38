//! The system events of a batch: expiry of leases and messages.

use bridge_model::delivery::{Command, Delivery};
use bridge_model::{DeliveryId, Event, Sequence};

use crate::Result;
use crate::runtime::Batch;

/// The maximum number of leases, and of messages, that one commit expires.
pub(super) const EXPIRY_BATCH_SIZE: usize = 1024;

/// Expires the leases that became due with no delivery actor, and voids those from before `epoch`.
pub(super) fn end_stale_leases(batch: &mut Batch, epoch: Sequence) -> Result<()> {
    for leased in batch.transaction().projection().list_leased_deliveries()? {
        let Some(delivery) = batch.transaction().get_delivery(leased.id())? else { continue };
        let is_void =
            delivery.transition_sequences().last().is_some_and(|sequence| *sequence < epoch);
        let command = if is_void { Command::VoidLease } else { Command::Expire };
        batch.begin_as_system();
        batch.apply_command(&delivery, &command)?;
    }
    Ok(())
}

pub(super) fn expire_leases(
    batch: &mut Batch,
    ids: impl Iterator<Item = DeliveryId>,
) -> Result<()> {
    for id in ids.take(EXPIRY_BATCH_SIZE) {
        let Some(delivery) = batch.transaction().get_delivery(id)? else { continue };
        batch.begin_as_system();
        batch.apply_command(&delivery, &Command::Expire)?;
    }
    Ok(())
}

pub(super) fn expire_messages(batch: &mut Batch) -> Result<()> {
    let expiries = batch.transaction().projection().list_expiries();
    let overdue = expiries.take_while(|(deadline, _)| *deadline <= batch.now());
    for (_, sequence) in overdue.take(EXPIRY_BATCH_SIZE).collect::<Vec<_>>() {
        // A command that was decided ahead may have erased the message.
        let state = batch.transaction().get_message(sequence)?;
        let Some(state) = state.filter(|state| !state.erased) else { continue };
        batch.begin_as_system();
        if !state.expired {
            batch.stage_event(&Event::MessageExpired { message: sequence, id: state.header.id })?;
        }
        for delivery in Delivery::list_all(&state) {
            batch.apply_command(&delivery, &Command::Expire)?;
        }
    }
    Ok(())
}
