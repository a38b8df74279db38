//! Applies durable events to a projection. Nodes and offline recovery share this code, so a
//! rebuilt index equals the one that a node builds.

use bridge_journal::{JournalError, Record};
use bridge_model::{Event, Timestamp};
use bridge_projections::{
    IndexError, MessageChange, Projection, Transaction, WriteSet, decode_authorized_event,
};

/// Decodes `records`, passes each event through `map_event`, and applies the results to
/// `projection` in one transaction. The caller must then wait for the index flush if
/// [`Projection::is_backlogged`].
pub fn replay_records<E: From<JournalError> + From<IndexError>>(
    projection: &mut Projection,
    records: &[Record],
    now: Timestamp,
    mut map_event: impl FnMut(&Record, Event) -> Result<Event, E>,
) -> Result<Vec<MessageChange>, E> {
    let mut transaction = Transaction::new(projection, now);
    for record in records {
        transaction.evolve(record, &map_event(record, decode_authorized_event(record)?)?)?;
    }
    let write_set = transaction.into_write_set();
    Ok(apply_write_set(projection, write_set, now)?)
}

/// Applies `write_set`, and starts an index flush if enough rows have changed.
pub(super) fn apply_write_set(
    projection: &mut Projection,
    write_set: WriteSet,
    now: Timestamp,
) -> Result<Vec<MessageChange>, IndexError> {
    let changes = projection.apply_write_set(write_set)?;
    if projection.should_flush() {
        projection.start_flush(now);
    }
    Ok(changes)
}
