//! Validates history cursors, which can refer to events that a restore or data loss has removed.

use bridge_model::{Sequence, Timestamp};

use crate::{Result, Workspace};

/// The creation time of the message at `sequence`, or `None` if that event is not a message.
pub fn get_creation_time(workspace: &Workspace, sequence: Sequence) -> Result<Option<Timestamp>> {
    let state = workspace.read(|projection| projection.get_message(sequence))?;
    Ok(state.map(|state| state.header.created_at))
}

/// Returns `None` if a cursor at `sequence` is valid. If the cursor is from lost history whose
/// sequences are being reused, returns the sequence after which a read skips no newer message.
///
/// `created_at` is the creation time of the message that the cursor refers to, if it has one.
pub async fn rewind_cursor(
    workspace: &Workspace,
    sequence: Sequence,
    created_at: Option<Timestamp>,
) -> Result<Option<Sequence>> {
    let (head, epoch, newest_message) = workspace.read(|projection| {
        Ok((projection.head().sequence, projection.epoch(), projection.newest_message()))
    })?;
    let resume_after = match created_at.map(Timestamp::millis) {
        None if sequence <= head => return Ok(None),
        // The cursor is past the head. Starting an epoch moves the head past every lost sequence,
        // so the events were lost in the current epoch. Resume from its start.
        None => epoch,
        Some(millis)
            if get_creation_time(workspace, sequence)?.map(Timestamp::millis) == Some(millis) =>
        {
            return Ok(None);
        }
        // An epoch skipped this sequence, so every newer message is already after the cursor.
        Some(_) if sequence < epoch && !has_event(workspace, sequence).await? => return Ok(None),
        // The events that reuse the lost sequences were written after the lost message.
        Some(millis) => {
            find_last_before(workspace, Timestamp::from_millis(millis), sequence.min(head)).await?
        }
    };
    Ok(Some(resume_after.min(newest_message)))
}

async fn has_event(workspace: &Workspace, sequence: Sequence) -> Result<bool> {
    let records = workspace.read_records(Sequence(sequence.0.saturating_sub(1)), 1).await?;
    Ok(records.first().is_some_and(|record| record.sequence() == sequence))
}

/// The highest sequence, at most `limit`, up to which every event is older than `time`.
/// This is a binary search, because journal time never decreases.
async fn find_last_before(
    workspace: &Workspace,
    time: Timestamp,
    limit: Sequence,
) -> Result<Sequence> {
    let mut low = 0;
    let mut high = limit.0;
    while low < high {
        let middle = low + (high - low) / 2;
        match workspace.read_records(Sequence(middle), 1).await?.first() {
            Some(next) if next.envelope().time < time => low = next.sequence().0.min(high),
            _ => high = middle,
        }
    }
    Ok(Sequence(low))
}
