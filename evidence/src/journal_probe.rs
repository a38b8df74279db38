//! Determines properties of a workspace's journal from a few reads, without scanning it.

use std::fmt;
use std::ops::RangeInclusive;

use bridge_journal::{Head, JournalError, Reader, Result};
use bridge_model::Sequence;

/// Distinguishes journals that have the same workspace name and therefore overlapping sequences,
/// such as two machines' stores, or a store that was deleted and recreated. It is a prefix of the
/// first event's hash, which a restore preserves and which differs between workspaces. The sink
/// stores it in the `origin` column.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct JournalId(pub u64);

impl JournalId {
    /// Returns `None` for a workspace with no events.
    pub async fn read(reader: &dyn Reader) -> Result<Option<Self>> {
        let first = match reader.read_after(Sequence::ZERO, 1).await {
            Err(corruption @ JournalError::Corrupted(_)) => {
                Some(skip_corrupt_events(reader, Head::default()).await?.ok_or(corruption)?.hash)
            }
            page => page?.first().map(|first| first.hash()),
        };
        Ok(first.and_then(|hash| Some(Self(u64::from_le_bytes(*hash.0.first_chunk()?)))))
    }
}

impl fmt::Display for JournalId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// If the events directly after `head` are corrupt and an intact event follows, returns the head
/// from which a scan reaches that event. Intact events that break the hash chain are never skipped.
pub async fn skip_corrupt_events(reader: &dyn Reader, head: Head) -> Result<Option<Head>> {
    let mut last = head.sequence;
    loop {
        match reader.read_after(last, 1).await {
            Err(JournalError::Corrupted(corruption)) if corruption.sequence == last.next() => {
                last = corruption.sequence;
            }
            page => {
                let next = page?.pop().filter(|_| last > head.sequence);
                return Ok(next.map(|next| Head {
                    sequence: last,
                    hash: next.previous_hash(),
                    ..head
                }));
            }
        }
    }
}

/// Returns the sequence range of each epoch, up to `end`. Sequences are contiguous within an epoch,
/// and the gap between two epochs is longer than either, so an exponential search finds the end of
/// each.
pub async fn find_epochs(reader: &dyn Reader, end: Sequence) -> Result<Vec<RangeInclusive<u64>>> {
    let mut epochs = Vec::new();
    let mut last = 0;
    while last < end.0 {
        let Some(first) = find_next_sequence(reader, last).await? else { break };
        let mut step = 1;
        let mut is_doubling = true;
        last = first;
        while step > 0 {
            let probe = last + step;
            let exists =
                probe <= end.0 && find_next_sequence(reader, probe - 1).await? == Some(probe);
            last = if exists { probe } else { last };
            is_doubling &= exists;
            step = if is_doubling { step * 2 } else { step / 2 };
        }
        epochs.push(first..=last);
    }
    Ok(epochs)
}

/// Returns the first sequence after `after`, even if its event is corrupt.
async fn find_next_sequence(reader: &dyn Reader, after: u64) -> Result<Option<u64>> {
    match reader.read_after(Sequence(after), 1).await {
        Err(JournalError::Corrupted(corruption)) if corruption.sequence.0 > after => {
            Ok(Some(corruption.sequence.0))
        }
        page => Ok(page?.first().map(|record| record.sequence().0)),
    }
}
