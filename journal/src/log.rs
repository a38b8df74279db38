//! One workspace's log: its durable events, and the traits that a back end implements for it.

use std::sync::Arc;

use async_trait::async_trait;
use bridge_model::{EpochCause, Sequence};

use crate::{EphemeralStore, Head, LogCoordination, Record, Result};

const FILTER_BATCH_SIZE: usize = 512;

/// A predicate on the stored bytes of a record's private part.
pub type PayloadFilter = Arc<dyn Fn(&[u8]) -> bool + Send + Sync>;

/// An open workspace. Every type that implements the three supertraits is a `Log`.
pub trait Log: LogStorage + LogCoordination + EphemeralStore {}

impl<T: LogStorage + LogCoordination + EphemeralStore> Log for T {}

/// The durable events of one workspace.
#[async_trait]
pub trait LogStorage: Send + Sync {
    /// Returns the current head, and the constraints on the next append.
    async fn read_end(&self) -> Result<LogEnd>;

    /// Commits `records` atomically and durably if the first of them follows the current head.
    /// Then erases the private parts of the events that their envelopes list in `erases`.
    async fn append(&self, records: Arc<[Record]>) -> Result<()>;

    /// Returns up to `limit` records that follow `after`, in order. The result is empty only at
    /// the end of the log. Each record's hash is verified; [`Head::advance`] verifies the links.
    async fn read_after(&self, after: Sequence, limit: usize) -> Result<Vec<Record>>;

    /// Returns the records at `sequences`, in the same order. A missing record is corruption.
    async fn fetch(&self, sequences: &[Sequence]) -> Result<Vec<Record>>;

    /// Returns those of the ascending `sequences` whose private part passes `filter`. The filter
    /// may receive unverified bytes, so fetch the records before using their contents.
    async fn filter_by_payload(
        &self,
        sequences: Vec<Sequence>,
        filter: PayloadFilter,
    ) -> Result<Vec<Sequence>> {
        let mut matches = Vec::new();
        for batch in sequences.chunks(FILTER_BATCH_SIZE) {
            let records = self.fetch(batch).await?;
            let matching = records.iter().filter(|record| filter(record.stored_parts().1));
            matches.extend(matching.map(Record::sequence));
        }
        Ok(matches)
    }

    /// Like [`Self::read_after`], but returns only epoch starts and the owner's events that have
    /// no private part. A back end with no index of those events returns every record.
    async fn read_auth_events_after(&self, after: Sequence, limit: usize) -> Result<Vec<Record>> {
        self.read_after(after, limit).await
    }

    /// Performs the writes that were deferred to reduce latency. Call it soon after each write.
    async fn flush_deferred_writes(&self) -> Result<()> {
        Ok(())
    }

    /// Returns the paths of the files in which recovery has quarantined corrupt tails.
    fn list_quarantined_files(&self) -> Vec<String> {
        Vec::new()
    }
}

/// The head of a log, and the constraints on the next append.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LogEnd {
    pub head: Head,
    /// `Some` if events after `head` may have been lost. The next append must then start an epoch,
    /// so that their sequences are not reused.
    pub needs_epoch: Option<EpochCause>,
    /// The lowest sequence that the next event may have.
    pub min_next_sequence: Sequence,
}
